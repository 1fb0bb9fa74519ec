//! Products of a block of compact rows with the weights, and with itself.
//!
//! All of them walk along the rows a tile at a time. A tile of the block is unpacked once and
//! stays in cache while every class uses it.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use ndarray::Array2;
use rayon::prelude::*;

use crate::compact::Group;
use crate::linalg::{add_lower_gram, add_product, matrix};

/// Values of a row in one tile.
pub const TILE: usize = 4 * Group::LEN;
/// A row is divided among threads in at most this many strips, however many threads there are.
pub const STRIPS: usize = 16;
/// A full product beats single ones once more than one pair in this many is wanted.
const DENSE: usize = 3;

type Tile = [f32; TILE];

/// A class, and a row of a block.
#[derive(Clone, Copy)]
pub struct Pair {
    pub class: usize,
    pub row: usize,
}

/// Every class's weights.
pub struct Weights {
    classes: usize,
    row_len: usize,
    /// `[tiles, classes]`.
    tiles: Vec<Tile>,
}

impl Weights {
    pub fn zeros(classes: usize, row_len: usize) -> Self {
        Self { classes, row_len, tiles: bytemuck::zeroed_vec(row_len.div_ceil(TILE) * classes) }
    }

    /// One class's weights, in pieces that run on past the row's length.
    pub fn class_mut(&mut self, class: usize) -> impl Iterator<Item = &mut Tile> {
        self.tiles.iter_mut().skip(class).step_by(self.classes)
    }

    /// The `[classes, row length]` weights, each class's times its scale.
    pub fn into_array(mut self, scales: &[f32]) -> Array2<f32> {
        let row_len = self.row_len;
        let mut values = Vec::with_capacity(self.classes * row_len);
        for (class, scale) in scales.iter().enumerate() {
            values.extend(
                self.class_mut(class).flatten().take(row_len).map(|weight| *weight * scale),
            );
        }
        Array2::from_shape_vec((self.classes, row_len), values).expect("each class has a scale")
    }

    /// The `[rows, classes]` products of `block` with the weights.
    pub fn score_all(&self, block: &[&[Group]]) -> Vec<f32> {
        sum_over_tiles(block, &every_row(block), block.len() * self.classes, |index, rows, sums| {
            let weights = matrix(self.tile(index).as_flattened(), TILE);
            add_product(sums, matrix(rows.as_flattened(), TILE), weights.transpose());
        })
    }

    /// The product of each pair's row and class.
    pub fn score(&self, block: &[&[Group]], pairs: &[Pair]) -> Vec<f32> {
        if self.is_dense(block, pairs) {
            let all = self.score_all(block);
            return pairs.iter().map(|pair| all[pair.row * self.classes + pair.class]).collect();
        }
        let level = Level::new();
        sum_over_tiles(block, &rows_of(pairs), pairs.len(), |index, rows, sums| {
            dispatch!(level, simd => add_dots(simd, self.tile(index), rows, pairs, sums));
        })
    }

    /// Adds each pair's row, times its amount, to its class's weights.
    pub fn add(&mut self, block: &[&[Group]], pairs: &[Pair], amounts: &[f32]) {
        let dense = self.is_dense(block, pairs).then(|| {
            let mut dense = vec![0.0; self.classes * block.len()];
            for (pair, &amount) in pairs.iter().zip(amounts) {
                dense[pair.class * block.len() + pair.row] = amount;
            }
            dense
        });
        let (level, used, strip_len) = (Level::new(), rows_of(pairs), strip_len(block));
        let strips = self.tiles.par_chunks_mut(strip_len * self.classes);
        strips.enumerate().for_each_init(
            || bytemuck::zeroed_vec(block.len()),
            |rows, (strip, tiles)| {
                for (index, weights) in (strip * strip_len..).zip(tiles.chunks_mut(self.classes)) {
                    dispatch!(level, simd => unpack(simd, block, &used, index, rows));
                    match &dense {
                        Some(amounts) => add_product(
                            weights.as_flattened_mut(),
                            matrix(amounts, block.len()),
                            matrix(rows.as_flattened(), TILE),
                        ),
                        None => {
                            dispatch!(level, simd => add_rows(simd, weights, rows, pairs, amounts))
                        }
                    }
                }
            },
        );
    }

    fn tile(&self, index: usize) -> &[Tile] {
        &self.tiles[index * self.classes..][..self.classes]
    }

    fn is_dense(&self, block: &[&[Group]], pairs: &[Pair]) -> bool {
        pairs.len() * DENSE > block.len() * self.classes
    }
}

/// The `[rows, rows]` products of a block's rows with one another.
pub fn gram(block: &[&[Group]]) -> Vec<f32> {
    let size = block.len();
    let lower = sum_over_tiles(block, &every_row(block), size * size, |_, rows, sums| {
        add_lower_gram(sums, matrix(rows.as_flattened(), TILE));
    });
    let entry = |row: usize, column: usize| lower[row.max(column) * size + row.min(column)];
    (0..size * size).map(|at| entry(at / size, at % size)).collect()
}

/// Has `add` build up `len` sums from each tile's index and its unpacked `used` rows.
fn sum_over_tiles(
    block: &[&[Group]],
    used: &[usize],
    len: usize,
    add: impl Fn(usize, &[Tile], &mut [f32]) + Sync,
) -> Vec<f32> {
    let (level, tiles, strip_len) = (Level::new(), tile_count(block), strip_len(block));
    let sum_strip = |rows: &mut Vec<Tile>, first: usize| {
        let mut sums = vec![0.0; len];
        for index in first..tiles.min(first + strip_len) {
            dispatch!(level, simd => unpack(simd, block, used, index, rows));
            add(index, rows, &mut sums);
        }
        sums
    };
    let firsts = (0..tiles).into_par_iter().step_by(strip_len);
    let strips: Vec<_> = firsts.map_init(|| bytemuck::zeroed_vec(block.len()), sum_strip).collect();
    (0..len).map(|at| strips.iter().map(|sums| sums[at]).sum()).collect()
}

fn tile_count(block: &[&[Group]]) -> usize {
    (block[0].len() * Group::LEN).div_ceil(TILE)
}

fn strip_len(block: &[&[Group]]) -> usize {
    tile_count(block).div_ceil(STRIPS)
}

fn every_row(block: &[&[Group]]) -> Vec<usize> {
    (0..block.len()).collect()
}

fn rows_of(pairs: &[Pair]) -> Vec<usize> {
    let mut rows: Vec<usize> = pairs.iter().map(|pair| pair.row).collect();
    rows.sort_unstable();
    rows.dedup();
    rows
}

#[inline(always)]
fn unpack<S: Simd>(_: S, block: &[&[Group]], used: &[usize], index: usize, rows: &mut [Tile]) {
    for &row in used {
        let mut groups = block[row][index * (TILE / Group::LEN)..].iter();
        for values in rows[row].as_chunks_mut().0 {
            match groups.next() {
                Some(group) => group.unpack(values),
                None => values.fill(0.0),
            }
        }
    }
}

#[inline(always)]
fn add_dots<S: Simd>(simd: S, weights: &[Tile], rows: &[Tile], pairs: &[Pair], sums: &mut [f32]) {
    // Independent sums hide the latency of a multiply-add.
    const CHAINS: usize = 4;
    let lanes = S::f32s::LEN;
    for (pair, sum) in pairs.iter().zip(sums) {
        let (weights, row) = (&weights[pair.class], &rows[pair.row]);
        let mut chains = [S::f32s::splat(simd, 0.0); CHAINS];
        for (weights, row) in
            weights.chunks_exact(CHAINS * lanes).zip(row.chunks_exact(CHAINS * lanes))
        {
            for (chain, sum) in chains.iter_mut().enumerate() {
                let weights = S::f32s::from_slice(simd, &weights[chain * lanes..][..lanes]);
                *sum = weights
                    .mul_add(S::f32s::from_slice(simd, &row[chain * lanes..][..lanes]), *sum);
            }
        }
        *sum += ((chains[0] + chains[1]) + (chains[2] + chains[3])).reduce_sum();
    }
}

#[inline(always)]
fn add_rows<S: Simd>(
    simd: S,
    weights: &mut [Tile],
    rows: &[Tile],
    pairs: &[Pair],
    amounts: &[f32],
) {
    let lanes = S::f32s::LEN;
    for (pair, &amount) in pairs.iter().zip(amounts) {
        let row = rows[pair.row].chunks_exact(lanes);
        for (weights, row) in weights[pair.class].chunks_exact_mut(lanes).zip(row) {
            let sum =
                S::f32s::from_slice(simd, row).mul_add(amount, S::f32s::from_slice(simd, weights));
            sum.store_slice(weights);
        }
    }
}
