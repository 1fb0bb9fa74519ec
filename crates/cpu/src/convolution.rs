//! Rectified filter responses by Winograd's F(3×3, 3×3).
//!
//! A filter is cut into 3×3 pieces. For each piece, a 3×3 tile of responses takes 25 products in
//! place of 81, and the pieces and channels are summed before the tile is transformed back.

use cfk_core::fold::{Convolution, PATCH_VARIANCE_OFFSET};
use cfk_core::{CfkSettings, FilterBank};
use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use ndarray::{Array2, Axis};

use crate::product::{Panels, ROWS};
use crate::simd::{LANES, Line, floats, padded_rows};

/// The side of a tile of responses, and of a piece of a filter.
pub const TILE: usize = 3;
/// Columns of responses that are made at once.
pub const GROUP: usize = TILE * ROWS;
/// The side of a transformed tile. Its points are 0, 1, −1, 2 and ∞.
const SPAN: usize = 5;
/// Panels of filters in a wide product tile.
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
    /// For each of the 25 points, `[channel, piece row, piece column]` × filters.
    points: Vec<Panels>,
    /// Where each row of those panels finds its [`ROWS`] values among a point's transformed tiles.
    sources: Vec<usize>,
    bias: Vec<Line>,
    channels: usize,
    pieces: usize,
    image_size: usize,
    patch_size: usize,
}

/// A strip of [`TILE`] rows of patches, and the room to convolve it.
#[derive(Default)]
pub struct Strip {
    /// `[channel, row, column % TILE, column / TILE]`, so that a vector holds one pixel of many tiles.
    pixels: Vec<f32>,
    /// `[TILE, columns]`: what normalises each patch.
    scales: Vec<f32>,
    /// Sums of pixels, and of their squares, down a patch's rows and channels.
    moments: [Vec<f64>; 2],
    /// `[point, channel, piece row]`, a tile to a lane.
    tiles: Vec<Line>,
    /// `[tile, panel, point]`.
    products: Vec<[Line; SPAN * SPAN]>,
    /// `[TILE, GROUP, filters]`.
    responses: Vec<Line>,
}

impl Filters {
    pub fn new(settings: &CfkSettings, bank: &FilterBank) -> Self {
        let Convolution { weights, bias } = Convolution::new(bank);
        let CfkSettings { image_size, patch_size, .. } = *settings;
        let (channels, pieces) = (weights.ncols() / patch_size.pow(2), patch_size.div_ceil(TILE));
        let depth = channels * pieces * pieces;
        let transformed = |point: usize| {
            let (down, across) = (FILTER_TRANSFORM[point / SPAN], FILTER_TRANSFORM[point % SPAN]);
            let mut sums = Array2::zeros((weights.nrows(), depth));
            for (tap, weights) in weights.columns().into_iter().enumerate() {
                let (channel, row, column) =
                    (tap / patch_size.pow(2), tap / patch_size % patch_size, tap % patch_size);
                let piece = (channel * pieces + row / TILE) * pieces + column / TILE;
                sums.column_mut(piece)
                    .scaled_add(down[row % TILE] * across[column % TILE], &weights);
            }
            Panels::new(sums.view())
        };
        Self {
            points: (0..SPAN * SPAN).map(transformed).collect(),
            sources: (0..depth).map(|piece| piece / pieces * LANES + piece % pieces).collect(),
            bias: padded_rows(bias.view().insert_axis(Axis(0))),
            channels,
            pieces,
            image_size,
            patch_size,
        }
    }

    /// Groups across a strip.
    pub fn groups(&self) -> usize {
        (self.image_size + 1 - self.patch_size).div_ceil(GROUP)
    }

    /// Values in a patch's channels, as planes.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// The rows of pixels under a strip, and the length of each third of a row.
    fn strip_shape(&self) -> (usize, usize) {
        (TILE * self.pieces + SPAN - TILE, self.groups() * ROWS + LANES)
    }

    /// Readies `strip` for the patches from row `top` of `planes`. The border repeats as padding.
    #[inline(always)]
    pub fn load(&self, planes: &[f32], top: usize, strip: &mut Strip) {
        let (size, (rows, third)) = (self.image_size, self.strip_shape());
        let line = |channel: usize, row: usize| {
            &planes[(channel * size + row.min(size - 1)) * size..][..size]
        };
        strip.pixels.resize(self.channels * rows * TILE * third, 0.0);
        for (index, thirds) in strip.pixels.chunks_exact_mut(TILE * third).enumerate() {
            let line = line(index / rows, top + index % rows);
            for (phase, third) in thirds.chunks_exact_mut(third).enumerate() {
                for (tile, pixel) in third.iter_mut().enumerate() {
                    *pixel = line[(tile * TILE + phase).min(size - 1)];
                }
            }
        }

        let (columns, count) =
            (self.groups() * GROUP, (self.channels * self.patch_size.pow(2)) as f64);
        strip.scales.resize(TILE * columns, 0.0);
        for (row, scales) in strip.scales.chunks_exact_mut(columns).enumerate() {
            for moments in &mut strip.moments {
                moments.clear();
                moments.resize(columns + self.patch_size, 0.0);
            }
            let [sums, squares] = &mut strip.moments;
            for index in 0..self.channels * self.patch_size {
                let line = line(index / self.patch_size, top + row + index % self.patch_size);
                for ((sum, square), &pixel) in sums.iter_mut().zip(squares.iter_mut()).zip(line) {
                    *sum += f64::from(pixel);
                    *square += f64::from(pixel) * f64::from(pixel);
                }
            }
            for (group, scales) in scales.as_chunks_mut::<GROUP>().0.iter_mut().enumerate() {
                let [sums, squares] =
                    [&sums, &squares].map(|moments| self.across_patches(&moments[group * GROUP..]));
                for ((scale, sum), square) in scales.iter_mut().zip(sums).zip(squares) {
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

    /// The `[TILE, GROUP, filters]` responses of one group of a loaded strip; padding is zero.
    #[inline(always)]
    pub fn respond<'a, S: Simd>(
        &self,
        simd: S,
        wide: bool,
        group: usize,
        strip: &'a mut Strip,
    ) -> &'a [Line] {
        let panels = self.bias.len();
        strip.products.resize(ROWS * WIDE, Default::default());
        strip.responses.resize(TILE * GROUP * panels, Line::default());
        self.transform_tiles(simd, group, strip);
        let paired = if wide { panels - panels % WIDE } else { 0 };
        for first in (0..paired).step_by(WIDE) {
            self.respond_panels::<S, WIDE>(simd, group, first, strip);
        }
        for panel in paired..panels {
            self.respond_panels::<S, 1>(simd, group, panel, strip);
        }
        &strip.responses
    }

    #[inline(always)]
    fn transform_tiles<S: Simd>(&self, simd: S, group: usize, strip: &mut Strip) {
        let ((rows, third), per_point) = (self.strip_shape(), self.channels * self.pieces);
        strip.tiles.resize(SPAN * SPAN * per_point, Line::default());
        // Filters sum to zero, so taking a nearby pixel off changes nothing but the rounding.
        let offset =
            strip.pixels[rows / 2 * TILE * third + group * ROWS + ROWS / 2 + self.pieces / 2];
        for index in 0..per_point {
            let top = index / self.pieces * rows + index % self.pieces * TILE;
            let mut across = [[f32x16::splat(simd, 0.0); SPAN]; SPAN];
            for (row, values) in across.iter_mut().enumerate() {
                for (column, value) in values.iter_mut().enumerate() {
                    let at =
                        ((top + row) * TILE + column % TILE) * third + group * ROWS + column / TILE;
                    *value = f32x16::from_slice(simd, &strip.pixels[at..at + LANES]) - offset;
                }
                *values = into_points(*values);
            }
            for column in 0..SPAN {
                for (row, value) in into_points(column_of(&across, column)).into_iter().enumerate()
                {
                    strip.tiles[(row * SPAN + column) * per_point + index].store(value);
                }
            }
        }
    }

    #[inline(always)]
    fn respond_panels<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        group: usize,
        first: usize,
        strip: &mut Strip,
    ) {
        let products = &mut strip.products[..ROWS * WIDTH];
        let tiles = strip.tiles.chunks_exact(self.channels * self.pieces).map(floats);
        for (point, (panels, tiles)) in (0..SPAN * SPAN).zip(self.points.iter().zip(tiles)) {
            let left = |inner: usize| {
                *tiles[self.sources[inner]..].first_chunk().expect("a line holds a group's tiles")
            };
            for (products, sum) in
                products.iter_mut().zip(panels.tile::<S, WIDTH>(simd, first, left).as_flattened())
            {
                products[point].store(*sum);
            }
        }

        let (panels, columns) = (self.bias.len(), strip.scales.len() / TILE);
        for (index, products) in products.iter().enumerate() {
            let (left, panel) = (index / WIDTH * TILE, first + index % WIDTH);
            let mut across = [[f32x16::splat(simd, 0.0); TILE]; SPAN];
            for (across, [a, b, c, d, e]) in across.iter_mut().zip(products.as_chunks().0) {
                *across = from_points([
                    a.load(simd),
                    b.load(simd),
                    c.load(simd),
                    d.load(simd),
                    e.load(simd),
                ]);
            }
            for column in 0..TILE {
                for (row, value) in from_points(column_of(&across, column)).into_iter().enumerate()
                {
                    let scale = strip.scales[row * columns + group * GROUP + left + column];
                    let response = value.mul_add(scale, self.bias[panel].load(simd)).abs();
                    strip.responses[(row * GROUP + left + column) * panels + panel].store(response);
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
fn into_points<S: Simd>([a, b, c, d, e]: [f32x16<S>; SPAN]) -> [f32x16<S>; SPAN] {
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
