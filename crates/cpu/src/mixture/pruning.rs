//! Pruning by an upper bound on every Gaussian's log term, which leaves few to evaluate exactly.
//!
//! Each value of a descriptor falls into one of 64 intervals. A table holds, for each dimension,
//! interval and Gaussian, the least that ½z² can be on that interval, rounded down to a byte. One
//! addition of 64 bytes then does the work of 128 multiply-adds. Every rounding and saturation
//! lowers the sum, so a Gaussian is never ruled out wrongly, whatever the model and the data.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i16x32, u8x64, u16x32, u32x16};

use super::parameters::Mixture;
use super::tile::{TILE_ROWS, TileColumn};
use crate::simd::{LANES, Vector, floats, floats_mut, prefetch};

/// Gaussians in one row of the table.
const GROUP: usize = 64;
/// Gaussians in one vector of 16-bit sums.
const I16_LANES: usize = 32;
const I16_VECTORS: usize = GROUP / I16_LANES;
/// The most steps of a bound in one unit of the log term. Rounding loses half a step a dimension.
const MOST_STEPS: f32 = 8.0;
/// Dimensions that are summed as bytes, before the sum is widened.
const RUN: usize = 8;
/// Intervals widen with distance from the mixture's mean, as floats do: they are the sign, the
/// exponent and this many leading bits of 1 + |u|.
const FRACTION_BITS: u32 = 3;
const PER_SIGN: usize = 32;
/// The u of one standard deviation of the mixture.
const UNITS_PER_SIGMA: f32 = 3.0;
const MOST_TABLE_BYTES: usize = 1 << 27;

/// Byte 2i belongs to Gaussian i and byte 2i + 1 to Gaussian 32 + i, so that they widen in order.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Row([u8; GROUP]);

/// One dimension's rows. The spare one keeps like intervals out of the same cache set.
type Column = [Row; 2 * PER_SIGN + 1];

/// The table from one vector's columns on, in pairs of bytes. No 16-bit offset leads out of it, so a
/// row is found with neither a mask nor a check.
type Window = [u16; (1 << 16) + I16_LANES];

/// For one descriptor and one group: at least how many steps each Gaussian's log term, plus the
/// gap that makes it negligible, lies below [`Pruner::top`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct GroupBound([[i16; I16_LANES]; I16_VECTORS]);

/// One group's bounds for each descriptor of a tile.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct TileBound([GroupBound; TILE_ROWS]);

/// The tables for one mixture.
pub struct Pruner {
    centre: Vec<Vector>,
    scale: Vec<Vector>,
    /// `[group, vector]`, and padding for the last [`Window`].
    table: Vec<[Column; LANES]>,
    /// Each group's bounds at no distance.
    start: Vec<GroupBound>,
    top: f32,
    steps: f32,
    /// The gaps that `start` allows for.
    gaps: Vec<f32>,
}

/// The bounds of some descriptors.
#[derive(Default)]
pub struct Bounds {
    /// `[vector, descriptor]`: where each value's row lies in the vector's [`Window`].
    offsets: Vec<[u16; LANES]>,
    /// `[tile, group]`.
    tiles: Vec<TileBound>,
    groups: usize,
}

impl Pruner {
    /// Whether pruning is faster than evaluating every pair, if it leaves so many for each descriptor.
    pub fn pays(mixture: &Mixture, candidates: usize) -> bool {
        let (gaussians, width) = (mixture.gaussians(), mixture.width);
        let rows = gaussians.div_ceil(GROUP) * width * LANES;
        // In cycles for one descriptor, as measured with AVX-512.
        let pruned = 50 + rows * 3 / 2 + candidates * (width + 4);
        let dense = gaussians * (mixture.dimensions + 4) / LANES;
        rows * size_of::<Column>() <= MOST_TABLE_BYTES
            && (pruned < dense || mixture.level.always_prunes)
    }

    #[inline(always)]
    pub fn new(mixture: &Mixture) -> Self {
        let (centre, scale) = centre_and_scale(mixture);
        let reach = |gaussian: usize| mixture.log_peaks[gaussian] + mixture.gaps[gaussian];
        let top = (0..mixture.gaussians()).map(reach).fold(f32::MIN, f32::max);
        // Saturated runs must still rule out the tightest Gaussian for a descriptor of the widest.
        let span = top - mixture.log_peaks.iter().copied().fold(f32::MAX, f32::min)
            + mixture.dimensions as f32;
        let capacity = (mixture.dimensions.div_ceil(RUN) * 255).min(i16::MAX as usize);
        let steps = (capacity as f32 / span).min(MOST_STEPS);
        let groups = mixture.gaussians().div_ceil(GROUP);
        let padding = size_of::<Window>() / size_of::<[Column; LANES]>();
        let mut table = bytemuck::zeroed_vec::<[Column; LANES]>(groups * mixture.width + padding);
        for (group, columns) in table.chunks_mut(mixture.width).take(groups).enumerate() {
            for (dimension, column) in
                columns.as_flattened_mut()[..mixture.dimensions].iter_mut().enumerate()
            {
                let (centre, scale) = (floats(&centre)[dimension], floats(&scale)[dimension]);
                let (mut means, mut slopes) = ([0.0; GROUP], [0.0; GROUP]);
                for (index, gaussian) in (0..GROUP).zip(group * GROUP..mixture.gaussians()) {
                    let (mean, inverse_sigma) = mixture.parameter(gaussian, dimension);
                    let byte = index % I16_LANES * 2 + index / I16_LANES;
                    (means[byte], slopes[byte]) = ((mean - centre) * scale, inverse_sigma / scale);
                }
                fill_column(column, &means, &slopes, steps);
            }
        }

        let mut start = vec![GroupBound([[i16::MAX; I16_LANES]; I16_VECTORS]); groups];
        for (gaussian, bound) in
            bytemuck::cast_slice_mut(&mut start)[..mixture.gaussians()].iter_mut().enumerate()
        {
            *bound = ((top - reach(gaussian)) * steps) as i16;
        }
        Self { centre, scale, table, start, top, steps, gaps: mixture.gaps.clone() }
    }

    /// Bounds every Gaussian for each of `count` descriptors. It goes vector by vector, so that the
    /// part of the table in use stays in cache, and meanwhile fetches the next part.
    #[inline(always)]
    pub fn bound<S: Simd>(&self, simd: S, tiles: &[TileColumn], count: usize, bounds: &mut Bounds) {
        let width = self.centre.len();
        bounds.groups = self.start.len();
        bounds.offsets.resize(width * count, Default::default());
        let needed = count.div_ceil(TILE_ROWS) * bounds.groups;
        bounds.tiles.resize_with(bounds.tiles.len().max(needed), TileBound::zeroed);
        for (vector, offsets) in bounds.offsets.chunks_exact_mut(count).enumerate() {
            let (centre, scale) = (self.centre[vector].load(simd), self.scale[vector].load(simd));
            for (offsets, tile) in offsets.chunks_mut(TILE_ROWS).zip(tiles.chunks(width)) {
                for (offsets, values) in offsets.iter_mut().zip(&tile[vector]) {
                    *offsets = row_offsets((values.load(simd) - centre) * scale);
                }
            }
        }
        for group in 0..bounds.groups {
            for (vector, offsets) in bounds.offsets.chunks_exact(count).enumerate() {
                let rest: &[u16] = bytemuck::cast_slice(&self.table[group * width + vector..]);
                let window = rest.first_chunk().expect("the table is padded");
                let start = (vector == 0).then_some(&self.start[group]);
                let mut next = self.table[group * width + vector + 1].as_flattened().iter();
                let tiles = bounds.tiles[group..].iter_mut().step_by(bounds.groups);
                for (tile, offsets) in tiles.zip(offsets.chunks(TILE_ROWS)) {
                    for (bound, offsets) in tile.0.iter_mut().zip(offsets) {
                        if let Some(row) = next.next() {
                            prefetch(simd, row);
                        }
                        add_rows(simd, window, offsets, start, bound);
                    }
                }
            }
        }
    }

    /// For one tile of descriptors, marks in each Gaussian's mask those for which it
    /// may matter, given a log term that each descriptor is known to reach and the present `gaps`.
    #[inline(always)]
    pub fn candidates<S: Simd>(
        &self,
        simd: S,
        bounds: &[TileBound],
        reached: &[f32],
        gaps: &[f32],
        masks: &mut [u64],
    ) {
        let mut limits = [0; TILE_ROWS];
        for (limit, reached) in limits.iter_mut().zip(reached) {
            // The margin covers the rounding of the exact terms.
            let below = self.top - reached + 1e-4 * (self.top.abs() + reached.abs());
            *limit = whole_part((below * self.steps + 1.0).min(i16::MAX.into()).max(0.0)) as i16;
        }
        let groups = bounds.iter().zip(masks.chunks_mut(GROUP));
        for ((bound, masks), (gaps, widest)) in
            groups.zip(gaps.chunks(GROUP).zip(self.gaps.chunks(GROUP)))
        {
            let mut narrowed = [[0; I16_LANES]; I16_VECTORS];
            for ((steps, gap), widest) in
                narrowed.as_flattened_mut().iter_mut().zip(gaps).zip(widest)
            {
                *steps = whole_part((widest - gap) * self.steps) as i16;
            }
            let mut beyond = [[[0; I16_LANES]; I16_VECTORS]; TILE_ROWS / 16];
            let quarters = bound.0[..reached.len()].chunks(16).zip(limits.chunks(16));
            for (beyond, (bound, limits)) in beyond.iter_mut().zip(quarters) {
                let mut bits = [i16x32::splat(simd, 0); I16_VECTORS];
                for (bound, &limit) in bound.iter().zip(limits).rev() {
                    for ((bits, bound), narrowed) in bits.iter_mut().zip(&bound.0).zip(&narrowed) {
                        let bound = i16x32::load_array_ref(simd, bound)
                            .saturating_add(i16x32::load_array_ref(simd, narrowed));
                        *bits = *bits + *bits - bound.simd_gt(limit).to_vector();
                    }
                }
                beyond.iter_mut().zip(bits).for_each(|(beyond, bits)| *beyond = bits.to_array());
            }
            for (gaussian, mask) in masks.iter_mut().enumerate().take(GROUP) {
                let quarter = |index: usize| {
                    u64::from(beyond[index].as_flattened()[gaussian] as u16) << (16 * index)
                };
                *mask &= !(quarter(0) | quarter(1) | quarter(2) | quarter(3));
            }
        }
    }
}

impl Bounds {
    /// Those of one tile, for each group.
    pub fn tile(&self, index: usize) -> &[TileBound] {
        &self.tiles[index * self.groups..][..self.groups]
    }
}

/// The Gaussian with the highest bound for one descriptor of a tile; of several, the first.
#[inline(always)]
pub fn likeliest<S: Simd>(simd: S, bounds: &[TileBound], member: usize) -> usize {
    let mut gaussians = i16x32::from_fn(simd, |lane| lane as i16);
    let (mut least, mut holders) = (i16x32::splat(simd, i16::MAX), gaussians);
    for group in bounds {
        for bound in &group.0[member].0 {
            let bound = i16x32::load_array_ref(simd, bound);
            holders = bound.simd_lt(least).select(gaussians, holders);
            least = least.min(bound);
            gaussians += I16_LANES as i16;
        }
    }
    least.simd_eq(least.reduce_min()).select(holders, gaussians).reduce_min() as usize
}

/// Adds the rows that one vector of a descriptor picks.
#[inline(always)]
fn add_rows<S: Simd>(
    simd: S,
    window: &Window,
    offsets: &[u16; LANES],
    start: Option<&GroupBound>,
    bound: &mut GroupBound,
) {
    let mut runs = [u8x64::splat(simd, 0); LANES / RUN];
    // The loop is bound by its loads, so one fetches four offsets.
    let fours: [u64; LANES / 4] = bytemuck::cast(*offsets);
    for dimension in (0..LANES).step_by(2) {
        let row = |dimension: usize| -> &[u8; GROUP] {
            let offset = (fours[dimension / 4] >> (dimension % 4 * 16)) as u16;
            let row: &[u16; I16_LANES] = window[offset.into()..].first_chunk().unwrap();
            bytemuck::cast_ref(row)
        };
        // Entries are below 128, so a pair needs no saturation, which some cores do slowly.
        let pair = u8x64::load_array_ref(simd, row(dimension))
            + u8x64::load_array_ref(simd, row(dimension + 1));
        runs[dimension / RUN] = runs[dimension / RUN].saturating_add(pair);
    }
    let (one, other): (u16x32<S>, u16x32<S>) = (runs[0].bitcast(), runs[1].bitcast());
    let high = (one >> 8) + (other >> 8);
    let before = start.unwrap_or(bound).0;
    for ((bound, before), sum) in
        bound.0.iter_mut().zip(&before).zip([one + other - (high << 8), high])
    {
        *bound = i16x32::load_array_ref(simd, before)
            .saturating_add(sum.bitcast::<i16x32<S>>())
            .to_array();
    }
}

/// What maps a descriptor to u: the mixture's mean, and the inverse of its spread.
fn centre_and_scale(mixture: &Mixture) -> (Vec<Vector>, Vec<Vector>) {
    let mut moments = vec![[0.0_f64; 3]; mixture.dimensions];
    for (gaussian, &weight) in mixture.weights.iter().enumerate() {
        for (dimension, [sum, square, within]) in moments.iter_mut().enumerate() {
            let (mean, inverse_sigma) = mixture.parameter(gaussian, dimension);
            *sum += f64::from(weight) * f64::from(mean);
            *square += f64::from(weight) * f64::from(mean).powi(2);
            *within += f64::from(weight) / f64::from(inverse_sigma).powi(2);
        }
    }
    let total: f64 = mixture.weights.iter().copied().map(f64::from).sum();
    let [mut centre, mut scale] = [(); 2].map(|()| vec![Vector::default(); mixture.width]);
    for ((centre, scale), [sum, square, within]) in
        floats_mut(&mut centre).iter_mut().zip(floats_mut(&mut scale)).zip(moments)
    {
        *centre = (sum / total) as f32;
        *scale = UNITS_PER_SIGMA / (within + (square - sum * sum / total).max(0.0)).sqrt() as f32;
    }
    (centre, scale)
}

#[inline(always)]
fn row_offsets<S: Simd>(u: f32x16<S>) -> [u16; LANES] {
    let magnitude =
        ((u.abs() + 1.0).bitcast::<u32x16<S>>() - 1.0_f32.to_bits()) >> (23 - FRACTION_BITS);
    let negative = u.bitcast::<u32x16<S>>() >> 31;
    let interval = magnitude.min(PER_SIGN as u32 - 1) | negative << PER_SIGN.ilog2();
    let columns = u32x16::from_fn(u.simd, |lane| (lane * size_of::<Column>() / 2) as u32);
    let (low, high) = (columns + (interval << I16_LANES.ilog2())).split();
    low.narrow(high).to_array()
}

/// `means` are in units of u, and `slopes` turn those into z.
#[inline(always)]
fn fill_column(column: &mut Column, means: &[f32; GROUP], slopes: &[f32; GROUP], steps: f32) {
    // Far more than the rounding of u, of the means and of the products below.
    const SLACK: f32 = 1e-4;
    let edge = |step: usize| {
        f32::from_bits(1.0_f32.to_bits() + ((step as u32) << (23 - FRACTION_BITS))) - 1.0
    };
    for (interval, row) in column[..2 * PER_SIGN].iter_mut().enumerate() {
        let step = interval % PER_SIGN;
        let (near, far) = (
            edge(step) - SLACK,
            if step + 1 < PER_SIGN { edge(step + 1) + SLACK } else { f32::MAX },
        );
        let (low, high) = if interval < PER_SIGN { (near, far) } else { (-far, -near) };
        for ((byte, mean), slope) in row.0.iter_mut().zip(means).zip(slopes) {
            let z = (low - mean).max(mean - high).max(0.0) * slope;
            *byte = whole_part((z * z * (0.5 * steps * (1.0 - SLACK))).min(127.0)) as u8;
        }
    }
}

/// Its low 16 bits are the whole part of a small positive number. This vectorises where a cast does not.
#[inline(always)]
fn whole_part(value: f32) -> u32 {
    (value.floor() + 8_388_608.0).to_bits()
}
