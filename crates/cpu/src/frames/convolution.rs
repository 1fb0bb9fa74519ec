//! Rectified filter responses by Winograd's F(3×3, 3×3).
//!
//! A filter is cut into 3×3 pieces. For each piece, a 3×3 tile of responses takes 25 products in
//! place of 81, and the pieces and channels are summed before the tile is transformed back.

use std::array::from_fn;

use cfk_core::fold::{Convolution, PATCH_VARIANCE_OFFSET};
use cfk_core::{CfkSettings, FilterBank};
use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16};
use ndarray::Axis;

use crate::simd::product::{ROWS, add_product, panels};
use crate::simd::{LANES, Vector, padded_rows, prefetch};

/// The side of a tile of responses, and of a piece of a filter.
pub const TILE: usize = 3;
/// Columns of responses that are made at once.
pub const GROUP: usize = TILE * ROWS;
/// The side of a transformed tile. Its points are 0, 1, −1, 2 and ∞.
const SPAN: usize = 5;
const POINTS: usize = SPAN * SPAN;
/// The most pieces side by side whose tiles are transformed together, as a brick.
const BRICK: usize = 3;
/// The tiles of pixels that a brick covers for a group.
const COVERED: usize = ROWS + BRICK - 1;
/// SIMD vectors of filters in a wide product tile.
const WIDE: usize = 2;

const FILTER_TRANSFORM: [[f64; TILE]; SPAN] = [
    [0.5, 0.0, 0.0],
    [-0.5, -0.5, -0.5],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 6.0, 1.0 / 3.0, 2.0 / 3.0],
    [0.0, 0.0, 1.0],
];

/// A filter bank, transformed.
pub struct Filters {
    /// `[vector of filters, point, piece]`, with pieces by channel, row and column.
    weights: Vec<Vector>,
    bias: Vec<Vector>,
    channels: usize,
    /// Pieces along a side of a filter.
    pieces: usize,
    image_size: usize,
    patch_size: usize,
}

/// A strip of [`TILE`] rows of patches, and the scratch space to convolve it.
#[derive(Default)]
pub struct Strip {
    /// `[channel, row, column % TILE, column / TILE]`, so that a vector holds one pixel of many tiles.
    pixels: Vec<f32>,
    /// For each group, what normalises each patch.
    scales: Vec<[[f32; GROUP]; TILE]>,
    /// Sums of pixels, and of their squares, down a patch's rows and channels.
    moments: [Vec<f64>; 2],
    /// `[point, piece]` after one spare. Only the first [`ROWS`] values of each count.
    tiles: Vec<[f32; COVERED]>,
    /// The points at which every tile is zero, as nearly all are on a wall or a saturated background.
    zeros: [bool; POINTS],
    /// `[tile, vector of filters]`.
    products: Vec<[Vector; POINTS]>,
}

impl Filters {
    pub fn new(settings: &CfkSettings, bank: &FilterBank) -> Self {
        let Convolution { weights: taps, bias } = Convolution::new(bank);
        let CfkSettings { image_size, patch_size, .. } = *settings;
        let (channels, pieces) = (taps.ncols() / patch_size.pow(2), patch_size.div_ceil(TILE));
        let depth = channels * pieces * pieces;
        let mut weights = vec![Vector::default(); bias.len().div_ceil(LANES) * POINTS * depth];
        for (filter, channel, top, left) in ndarray::indices((bias.len(), channels, pieces, pieces))
        {
            let piece: [[f64; TILE]; TILE] = from_fn(|row| {
                from_fn(|column| {
                    let (row, column) = (top * TILE + row, left * TILE + column);
                    let inside = row < patch_size && column < patch_size;
                    if inside {
                        taps[[filter, (channel * patch_size + row) * patch_size + column]]
                    } else {
                        0.0
                    }
                })
            });
            let dot = |a: [f64; TILE], b: [f64; TILE]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
            for point in 0..POINTS {
                let across = piece.map(|taps| dot(taps, FILTER_TRANSFORM[point % SPAN]));
                let piece = (channel * pieces + top) * pieces + left;
                let vector = &mut weights[(filter / LANES * POINTS + point) * depth + piece];
                vector.0[filter % LANES] = dot(across, FILTER_TRANSFORM[point / SPAN]) as f32;
            }
        }
        let bias = padded_rows(bias.view().insert_axis(Axis(0)));
        Self { weights, bias, channels, pieces, image_size, patch_size }
    }

    /// Groups across a strip.
    pub fn groups(&self) -> usize {
        (self.image_size + 1 - self.patch_size).div_ceil(GROUP)
    }

    /// The planes that the filters read.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// The pieces of a filter, in all its channels.
    fn depth(&self) -> usize {
        self.channels * self.pieces * self.pieces
    }

    /// The rows of pixels under a strip, and the length of each third of a row.
    fn strip_shape(&self) -> (usize, usize) {
        (
            TILE * self.pieces + SPAN - TILE,
            self.groups() * ROWS + self.pieces.next_multiple_of(BRICK),
        )
    }

    /// Readies `strip` for the patches from row `top` of `planes`. The border repeats as padding.
    #[inline(always)]
    pub fn load(&self, planes: &[f32], top: usize, strip: &mut Strip) {
        let (size, (rows, third)) = (self.image_size, self.strip_shape());
        let pixel_row = |channel: usize, row: usize| {
            &planes[(channel * size + row.min(size - 1)) * size..][..size]
        };
        strip.pixels.resize(self.channels * rows * TILE * third, 0.0);
        for (index, thirds) in strip.pixels.chunks_exact_mut(TILE * third).enumerate() {
            let pixel_row = pixel_row(index / rows, top + index % rows);
            for (phase, third) in (0..TILE).zip(thirds.chunks_exact_mut(third)) {
                let (tiles, rest) = pixel_row.as_chunks::<TILE>();
                third.iter_mut().zip(tiles).for_each(|(pixel, tile)| *pixel = tile[phase]);
                third[tiles.len()..].fill(*rest.get(phase).unwrap_or(&pixel_row[size - 1]));
            }
        }

        let (columns, count) =
            (self.groups() * GROUP, (self.channels * self.patch_size.pow(2)) as f64);
        strip.scales.resize(self.groups(), Default::default());
        for row in 0..TILE {
            for moments in &mut strip.moments {
                moments.clear();
                moments.resize(columns + self.patch_size, 0.0);
            }
            let [sums, squares] = &mut strip.moments;
            for index in 0..self.channels * self.patch_size {
                let pixel_row =
                    pixel_row(index / self.patch_size, top + row + index % self.patch_size);
                for ((sum, square), &pixel) in
                    sums.iter_mut().zip(squares.iter_mut()).zip(pixel_row)
                {
                    *sum += f64::from(pixel);
                    *square += f64::from(pixel) * f64::from(pixel);
                }
            }
            for (group, scales) in strip.scales.iter_mut().enumerate() {
                let sums = self.across_patches(&sums[group * GROUP..]);
                let squares = self.across_patches(&squares[group * GROUP..]);
                for ((scale, sum), square) in scales[row].iter_mut().zip(sums).zip(squares) {
                    let variance =
                        ((square - sum * sum * count.recip()) * (count - 1.0).recip()) as f32;
                    *scale = (variance.max(0.0) + PATCH_VARIANCE_OFFSET).sqrt().recip();
                }
            }
        }
    }

    #[inline(always)]
    fn across_patches(&self, columns: &[f64]) -> [f64; GROUP] {
        let mut sums = [0.0; GROUP];
        for window in columns.array_windows::<GROUP>().take(self.patch_size) {
            sums.iter_mut().zip(window).for_each(|(sum, column)| *sum += column);
        }
        sums
    }

    /// Writes the responses of one group of a loaded strip to [`TILE`] rows, each of which starts with
    /// `[run of ROWS patches, vector of filters]`. The padding of the last vector is zero.
    #[inline(always)]
    pub fn respond<S: Simd>(
        &self,
        simd: S,
        wide: bool,
        group: usize,
        strip: &mut Strip,
        rows: &mut [&mut [[Vector; ROWS]]; TILE],
    ) {
        let vectors = self.bias.len();
        strip.products.resize_with(ROWS * WIDE, Default::default);
        self.transform_tiles(simd, group, strip);
        for (zero, tiles) in strip.zeros.iter_mut().zip(strip.tiles[1..].chunks(self.depth())) {
            *zero = tiles.iter().all(|tiles| tiles[..ROWS].iter().all(|&value| value == 0.0));
        }
        let paired = if wide { vectors - vectors % WIDE } else { 0 };
        for first in (0..paired).step_by(WIDE) {
            self.respond_vectors::<S, WIDE>(simd, group, first, strip, rows);
        }
        for vector in paired..vectors {
            self.respond_vectors::<S, 1>(simd, group, vector, strip, rows);
        }
    }

    #[inline(always)]
    fn transform_tiles<S: Simd>(&self, simd: S, group: usize, strip: &mut Strip) {
        let (rows, third) = self.strip_shape();
        strip.tiles.resize(1 + POINTS * self.depth(), [0.0; COVERED]);
        // Filters sum to zero, so taking a nearby pixel off changes nothing but the rounding.
        let offset =
            strip.pixels[rows / 2 * TILE * third + group * ROWS + ROWS / 2 + self.pieces / 2];
        let bricks = self.pieces.div_ceil(BRICK);
        for brick in 0..self.channels * self.pieces * bricks {
            let (line, left) = (brick / bricks, brick % bricks * BRICK);
            let (channel, top) = (line / self.pieces, line % self.pieces);
            let corner = (channel * rows + top * TILE) * TILE * third + group * ROWS + left;
            let mut across = [[f32x8::splat(simd, 0.0); SPAN]; SPAN];
            for (row, values) in across.iter_mut().enumerate() {
                for (column, value) in values.iter_mut().enumerate() {
                    let at = corner + (row * TILE + column % TILE) * third + column / TILE;
                    *value = f32x8::from_slice(simd, &strip.pixels[at..at + COVERED]) - offset;
                }
                *values = into_points(*values);
            }
            for column in 0..SPAN {
                let values = into_points(column_of(&across, column));
                // Each further piece starts a tile later. What comes before falls on spare values.
                for piece in 0..BRICK.min(self.pieces - left) {
                    for (row, value) in values.iter().enumerate() {
                        let slot = 1 + (row * SPAN + column) * self.depth() + line * self.pieces;
                        let at = (slot + left + piece) * COVERED - piece;
                        value.store_slice(&mut strip.tiles.as_flattened_mut()[at..at + COVERED]);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn respond_vectors<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        group: usize,
        first: usize,
        strip: &mut Strip,
        rows: &mut [&mut [[Vector; ROWS]]; TILE],
    ) {
        let products = &mut strip.products[..ROWS * WIDTH];
        let tiles = &strip.tiles[1..];
        let weights = panels::<_, WIDTH>(&self.weights, first, tiles.len());
        let (mut step, depth) = (0, self.depth());
        for point in 0..POINTS {
            // The responses may go to maps that are not in cache.
            let (run, vector) = (point / WIDTH, first + point % WIDTH);
            if let Some(row) = rows.get(run / TILE) {
                for response in &row[run % TILE * self.bias.len() + vector] {
                    prefetch(simd, response);
                }
            }
            let mut sums = [[f32x16::splat(simd, 0.0); WIDTH]; ROWS];
            let end = (step + depth).min(tiles.len());
            step = if strip.zeros[point] { end } else { step };
            while step < end {
                add_product(
                    simd,
                    &mut sums,
                    |tile| tiles[step][tile],
                    |vector| weights[vector][step],
                );
                step += 1;
            }
            for (products, sum) in products.iter_mut().zip(sums.as_flattened()) {
                products[point].store(*sum);
            }
        }

        let (vectors, scales) = (self.bias.len(), &strip.scales[group]);
        for (index, products) in products.iter().enumerate() {
            let (left, vector) = (index / WIDTH * TILE, first + index % WIDTH);
            let bias = self.bias[vector].load(simd);
            let mut down = [[f32x16::splat(simd, 0.0); TILE]; SPAN];
            for (column, down) in down.iter_mut().enumerate() {
                let [a, b, c, d, e] =
                    column_of(bytemuck::cast_ref::<_, [[Vector; SPAN]; SPAN]>(products), column);
                *down = from_points([
                    a.load(simd),
                    b.load(simd),
                    c.load(simd),
                    d.load(simd),
                    e.load(simd),
                ]);
            }
            for (row, scales) in scales.iter().enumerate() {
                let run = &mut rows[row][left / ROWS * vectors + vector];
                for (column, value) in from_points(column_of(&down, row)).into_iter().enumerate() {
                    run[left % ROWS + column]
                        .store(value.mul_add(scales[left + column], bias).abs());
                }
            }
        }
    }
}

#[inline(always)]
fn column_of<T: Copy, const N: usize>(
    [a, b, c, d, e]: &[[T; N]; SPAN],
    column: usize,
) -> [T; SPAN] {
    [a[column], b[column], c[column], d[column], e[column]]
}

/// Written as differences of neighbours, which float32 takes exactly on a smooth surface.
#[inline(always)]
fn into_points<S: Simd>([a, b, c, d, e]: [f32x8<S>; SPAN]) -> [f32x8<S>; SPAN] {
    let (near, far) = (d - c, d - b);
    [
        (a - c).mul_add(2.0, far),
        b.mul_add(-2.0, near),
        (b - c).mul_add(2.0, near),
        far,
        far.mul_add(-2.0, e - c),
    ]
}

#[inline(always)]
fn from_points<S: Simd>([a, b, c, d, e]: [f32x16<S>; SPAN]) -> [f32x16<S>; TILE] {
    let (sum, difference) = (b + c, b - c);
    [a + sum + d, d.mul_add(2.0, difference), d.mul_add(4.0, sum + e)]
}
