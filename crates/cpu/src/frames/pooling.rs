//! The pooling layer: average pooling of normalised maps, and a second PCA.
//!
//! Pooling and PCA are both linear, so the first PCA is applied to sums of [`STEP`]² responses
//! rather than to each.

use std::array::from_fn;

use cfk_core::Pca;
use cfk_core::fold::Projection;
use cfk_vision::blocks::{self, SQUARE, SQUARES, STEP};
use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use ndarray::{Axis, s};
use rayon::prelude::*;

use super::describe::{Layer, Maps};
use crate::simd::product::ROWS;
use crate::simd::{Arithmetic, Basis, LANES, SimdLevel, Vector, padded_rows};

/// Neighbouring windows share their sums over tiles of [`STEP`]² descriptors. A square has this
/// many tiles a side.
const TILES: usize = SQUARE / STEP;
const _: () = assert!(STEP == 2, "a tile is what `Layer::sum_square` sums");
/// Tiles, or windows, in one task.
const TASK: usize = 16 * ROWS;

pub struct Pooling {
    level: SimdLevel,
    /// Pooling windows along a side.
    count: usize,
    /// SIMD vectors in a pixel's responses.
    response_vectors: usize,
    /// Takes a tile's sum.
    first: Basis,
    /// Takes the squares' sums, each padded to whole vectors.
    second: Basis,
    bias: Vec<Vector>,
}

/// An image's pooled descriptors. They are in reading order.
#[derive(Default)]
pub struct PooledMaps {
    tiles: Vec<Vector>,
    projections: Vec<Vector>,
    exact_tiles: Vec<bool>,
    /// Whether each was made in float32 throughout.
    pub exact_windows: Vec<bool>,
}

impl Pooling {
    /// For maps of `side`² normalised responses.
    pub fn new(
        level: SimdLevel,
        arithmetic: Arithmetic,
        side: usize,
        [first, second]: [&Pca; 2],
    ) -> Self {
        let (dimensions, filters) = first.basis.dim();
        let width = dimensions.next_multiple_of(LANES);
        let (first, second) =
            (Projection::new(first), Projection::new(&blocks::padded(second, width)));
        let mut bias = second.bias;
        for square in second.basis.axis_chunks_iter(Axis(1), width) {
            bias += &square.slice(s![.., ..dimensions]).dot(&first.bias);
        }
        Self {
            level,
            count: blocks::count(side),
            response_vectors: filters.div_ceil(LANES),
            first: Basis::new(level, arithmetic, first.basis.view()),
            second: Basis::new(level, arithmetic, (second.basis / (SQUARE * SQUARE) as f64).view()),
            bias: padded_rows(bias.view().insert_axis(Axis(0))),
        }
    }

    pub fn project(&self, layer: &Layer, maps: &Maps, pooled: &mut PooledMaps) {
        let vectors = self.bias.len();
        let room = |side: usize| (side * side).next_multiple_of(ROWS) * vectors;
        pooled.tiles.resize(room(self.tiles()), Vector::default());
        pooled.projections.resize(room(self.count), Vector::default());
        pooled.exact_tiles.resize(pooled.tiles.len() / vectors, false);
        pooled.exact_windows.resize(pooled.projections.len() / vectors, false);
        let PooledMaps { tiles, projections, exact_tiles, exact_windows } = pooled;
        let tasks = tiles.par_chunks_mut(TASK * vectors).zip(exact_tiles.par_chunks_mut(TASK));
        tasks.enumerate().for_each(|(task, (sums, exact))| {
            dispatch!(self.level.level, simd => self.project_tiles(simd, layer, maps, task * TASK, sums, exact));
        });
        let tasks =
            projections.par_chunks_mut(TASK * vectors).zip(exact_windows.par_chunks_mut(TASK));
        tasks.enumerate().for_each(|(task, (projections, exact))| {
            dispatch!(self.level.level, simd => self.project_windows(simd, tiles, task * TASK, projections, exact));
            for (exact, (row, column)) in exact.iter_mut().zip(places(task * TASK, self.count)) {
                let is_exact = |row| !exact_tiles[row * self.tiles() + column..][..2 * TILES].contains(&false);
                *exact = *exact && (row..row + 2 * TILES).all(is_exact);
            }
        });
    }

    /// Writes the descriptor of one window.
    #[inline(always)]
    pub fn read<'a, S: Simd>(
        &self,
        simd: S,
        pooled: &PooledMaps,
        window: usize,
        descriptor: impl Iterator<Item = &'a mut Vector>,
    ) {
        let terms = pooled.projections[window * self.bias.len()..].iter().zip(&self.bias);
        for (vector, (projection, bias)) in descriptor.zip(terms) {
            vector.store(projection.load(simd) + bias.load(simd));
        }
    }

    /// Tiles along a side.
    fn tiles(&self) -> usize {
        self.count + 2 * TILES - 1
    }

    /// Writes the projected sums of the tiles from `start` on.
    #[inline(always)]
    fn project_tiles<S: Simd>(
        &self,
        simd: S,
        layer: &Layer,
        maps: &Maps,
        start: usize,
        sums: &mut [Vector],
        exact: &mut [bool],
    ) {
        let mut inputs = vec![[Vector::default(); ROWS]; self.response_vectors];
        let mut places = places(start, self.tiles());
        for (first, sums) in (start..).step_by(ROWS).zip(sums.chunks_mut(ROWS * self.bias.len())) {
            for (input, (row, column)) in (0..ROWS).zip(&mut places) {
                let corner = (row * layer.stride() + column) * STEP;
                layer.sum_square(
                    simd,
                    maps,
                    corner,
                    inputs.iter_mut().map(|inputs| &mut inputs[input]),
                );
            }
            // The responses are too many for a core's own cache, so those of the next row of tiles are
            // fetched while these are projected.
            let pixel = |tile: usize| (tile + self.tiles()) * STEP * layer.stride() / self.tiles();
            let arithmetic = self.first.project(
                &mut inputs,
                sums,
                layer.around(maps, pixel(first)..pixel(first + ROWS)),
            );
            exact[first - start..][..ROWS].fill(arithmetic == Arithmetic::Float);
        }
    }

    /// Writes the projections of the windows from `start` on.
    #[inline(always)]
    fn project_windows<S: Simd>(
        &self,
        simd: S,
        tiles: &[Vector],
        start: usize,
        projections: &mut [Vector],
        exact: &mut [bool],
    ) {
        let (vectors, across) = (self.bias.len(), self.tiles());
        let mut inputs = vec![[Vector::default(); ROWS]; SQUARES * vectors];
        let mut places = places(start, self.count);
        for (outputs, exact) in projections.chunks_mut(ROWS * vectors).zip(exact.chunks_mut(ROWS)) {
            for (input, (row, column)) in (0..ROWS).zip(&mut places) {
                for (square, inputs) in inputs.chunks_exact_mut(vectors).enumerate() {
                    let corner = (row + square / 2 * TILES) * across + column + square % 2 * TILES;
                    let members: [_; TILES * TILES] = from_fn(|tile| {
                        &tiles[(corner + tile / TILES * across + tile % TILES) * vectors..]
                            [..vectors]
                    });
                    for (vector, inputs) in (0..vectors).zip(inputs) {
                        let mut sum = members[0][vector].load(simd);
                        for member in &members[1..] {
                            sum += member[vector].load(simd);
                        }
                        inputs[input].store(sum);
                    }
                }
            }
            exact.fill(self.second.project(&mut inputs, outputs, &[]) == Arithmetic::Float);
        }
    }
}

/// The rows and columns of a square of `side`, in reading order from `start`. The last row repeats.
fn places(start: usize, side: usize) -> impl Iterator<Item = (usize, usize)> {
    (start..).map(move |place| ((place / side).min(side - 1), place % side))
}
