//! A cheap, safe bound on every Gaussian's log term, which picks the few worth an exact one.
//!
//! Each value of a descriptor falls into one of 64 intervals. A table holds, for each dimension,
//! interval and Gaussian, the least that ½z² can be on that interval, rounded down to a byte. One
//! addition of 64 bytes then does the work of 128 multiply-adds. Every rounding and saturation
//! lowers the sum, so a Gaussian is never ruled out wrongly, whatever the model and the data.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i16x32, u8x64, u16x32, u32x16};

use crate::mixture::{BLOCK, Mixture};
use crate::simd::{LANES, Line, floats, floats_mut};

/// Gaussians in one row of the table.
const GROUP: usize = 64;
/// Steps of a bound in one unit of the log term.
const STEPS: f32 = 8.0;
/// Dimensions that are summed as bytes, before the sum is widened.
const RUN: usize = 8;
/// Runs whose tables are used together; they fit a level-2 cache.
const SLAB: usize = 10;
/// Intervals widen with distance from the mixture's mean, as floats do: they are the sign, the
/// exponent and this many leading bits of 1 + |u|.
const FRACTION_BITS: u32 = 3;
const PER_SIGN: usize = 32;
/// The u of one standard deviation of the mixture.
const UNITS_PER_SIGMA: f32 = 4.0;
/// With fewer Gaussians the bound costs more than it saves.
const LEAST_GAUSSIANS: usize = 24;
const MOST_TABLE_BYTES: usize = 1 << 27;

/// Byte 2i belongs to a group's Gaussian i and byte 2i + 1 to Gaussian 32 + i, so that a mask and
/// a shift widen them in order.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Row([u8; GROUP]);

/// One dimension's rows. The spare one keeps like intervals out of the same cache set.
type Column = [Row; 2 * PER_SIGN + 1];

/// For one descriptor and one group: at least how many steps each Gaussian's log term, plus the
/// gap that makes it negligible, lies below [`Screen::top`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Deficits([[i16; GROUP / 2]; 2]);

/// The tables for one mixture.
pub struct Screen {
    centre: Vec<Line>,
    scale: Vec<Line>,
    /// `[group, run]`.
    table: Vec<[Column; RUN]>,
    runs: usize,
    /// Each group's deficits at no distance.
    start: Vec<Deficits>,
    top: f32,
}

/// The bounds of some descriptors.
#[derive(Default)]
pub struct Bounds {
    /// `[descriptor, dimension]`.
    intervals: Vec<[u8; LANES]>,
    /// `[group, descriptor]`.
    deficits: Vec<Deficits>,
    count: usize,
}

impl Screen {
    /// Whether a mixture of this size gains from a screen.
    pub fn suits(gaussians: usize, dimensions: usize) -> bool {
        gaussians >= LEAST_GAUSSIANS
            && gaussians.div_ceil(GROUP) * dimensions * size_of::<Column>() <= MOST_TABLE_BYTES
    }

    #[inline(always)]
    pub fn new(mixture: &Mixture) -> Self {
        let (centre, scale) = centre_and_scale(mixture);
        let (groups, runs) =
            (mixture.gaussians().div_ceil(GROUP), mixture.dimensions.div_ceil(RUN));
        let mut table = bytemuck::zeroed_vec::<[Column; RUN]>(groups * runs);
        for (group, columns) in table.chunks_mut(runs).enumerate() {
            for (dimension, column) in
                columns.as_flattened_mut()[..mixture.dimensions].iter_mut().enumerate()
            {
                let (centre, scale) = (floats(&centre)[dimension], floats(&scale)[dimension]);
                let (mut means, mut slopes) = ([0.0; GROUP], [0.0; GROUP]);
                for (byte, (mean, slope)) in means.iter_mut().zip(&mut slopes).enumerate() {
                    let gaussian = group * GROUP + byte / 2 + byte % 2 * GROUP / 2;
                    if gaussian < mixture.gaussians() {
                        *mean = (floats(mixture.mean(gaussian))[dimension] - centre) * scale;
                        *slope = floats(mixture.inverse_sigma(gaussian))[dimension] / scale;
                    }
                }
                fill_column(column, &means, &slopes);
            }
        }

        let reach = |gaussian: usize| mixture.log_peaks[gaussian] + mixture.gaps[gaussian];
        let top = (0..mixture.gaussians()).map(reach).fold(f32::MIN, f32::max);
        let mut start = vec![Deficits([[i16::MAX; GROUP / 2]; 2]); groups];
        for (gaussian, deficit) in
            bytemuck::cast_slice_mut(&mut start)[..mixture.gaussians()].iter_mut().enumerate()
        {
            *deficit = ((top - reach(gaussian)) * STEPS) as i16;
        }
        Self { centre, scale, table, runs, start, top }
    }

    /// Bounds every Gaussian for each of the padded `rows`.
    #[inline(always)]
    pub fn bound<S: Simd>(&self, simd: S, rows: &[Line], bounds: &mut Bounds) {
        let width = self.centre.len();
        bounds.count = rows.len() / width;
        bounds.intervals.resize(rows.len(), [0; LANES]);
        bounds.deficits.resize(self.start.len() * bounds.count, Deficits::zeroed());
        for (intervals, row) in
            bounds.intervals.chunks_exact_mut(width).zip(rows.chunks_exact(width))
        {
            for ((intervals, line), (centre, scale)) in
                intervals.iter_mut().zip(row).zip(self.centre.iter().zip(&self.scale))
            {
                *intervals = interval_of((line.load(simd) - centre.load(simd)) * scale.load(simd));
            }
        }
        let groups = self.table.chunks(self.runs).zip(&self.start);
        for ((runs, start), deficits) in groups.zip(bounds.deficits.chunks_exact_mut(bounds.count))
        {
            for (slab, runs) in runs.chunks(SLAB).enumerate() {
                for (deficits, intervals) in
                    deficits.iter_mut().zip(bounds.intervals.chunks_exact(width))
                {
                    let [mut low, mut high] = [u16x32::splat(simd, 0); 2];
                    for (columns, intervals) in runs
                        .iter()
                        .zip(&intervals.as_flattened().as_chunks::<RUN>().0[slab * SLAB..])
                    {
                        let mut sum = u8x64::splat(simd, 0);
                        for (column, &interval) in columns.iter().zip(intervals) {
                            let row = &column[usize::from(interval) % (2 * PER_SIGN)];
                            sum = sum.saturating_add(u8x64::load_array_ref(simd, &row.0));
                        }
                        let pairs: u16x32<S> = sum.bitcast();
                        low += pairs;
                        high += pairs >> 8;
                    }
                    // The high bytes wrapped into `low` as well, and come out again exactly.
                    let halves = [low - (high << 8), high];
                    for (half, sum) in halves.into_iter().enumerate() {
                        let before = if slab == 0 { &start.0[half] } else { &deficits.0[half] };
                        let total = i16x32::load_array_ref(simd, before)
                            .saturating_add(sum.bitcast::<i16x32<S>>());
                        total.store_array(&mut deficits.0[half]);
                    }
                }
            }
        }
    }

    /// For the block of descriptors from `first`, marks in each Gaussian's mask those for which it
    /// may matter, given a log term that each descriptor is known to reach.
    #[inline(always)]
    pub fn candidates<S: Simd>(
        &self,
        simd: S,
        bounds: &Bounds,
        first: usize,
        reached: &[f32],
        masks: &mut [u64],
    ) {
        let mut limits = [0; BLOCK];
        for (limit, reached) in limits.iter_mut().zip(reached) {
            // The margin covers the rounding of the exact terms.
            *limit = ((self.top - reached + 1e-4 * (self.top.abs() + reached.abs())) * STEPS + 1.0)
                as i16;
        }
        for (deficits, masks) in
            bounds.deficits.chunks_exact(bounds.count).zip(masks.chunks_mut(GROUP))
        {
            let mut beyond = [[[0; GROUP / 2]; 2]; BLOCK / 16];
            let quarters = deficits[first..][..reached.len()].chunks(16).zip(limits.chunks(16));
            for (beyond, (deficits, limits)) in beyond.iter_mut().zip(quarters) {
                let mut bits = [i16x32::splat(simd, 0); 2];
                for (deficits, &limit) in deficits.iter().zip(limits).rev() {
                    for (bits, deficits) in bits.iter_mut().zip(&deficits.0) {
                        *bits = *bits + *bits
                            - i16x32::load_array_ref(simd, deficits).simd_gt(limit).to_vector();
                    }
                }
                *beyond = [bits[0].to_array(), bits[1].to_array()];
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
    /// The Gaussian with the highest bound for one descriptor. It is padding only if all tie.
    #[inline(always)]
    pub fn likeliest<S: Simd>(&self, simd: S, descriptor: usize) -> usize {
        let (mut least, mut halves) = (i16x32::splat(simd, i16::MAX), i16x32::splat(simd, 0));
        let mut index = halves;
        for deficits in self.deficits[descriptor..].iter().step_by(self.count) {
            for deficits in &deficits.0 {
                let deficits = i16x32::load_array_ref(simd, deficits);
                halves = deficits.simd_lt(least).select(index, halves);
                least = least.min(deficits);
                index += 1;
            }
        }
        let lane =
            least.simd_eq(least.reduce_min()).to_bitmask().trailing_zeros() as usize % (GROUP / 2);
        halves[lane] as usize * (GROUP / 2) + lane
    }
}

/// What maps a descriptor to u: the mixture's mean, and the inverse of its spread.
fn centre_and_scale(mixture: &Mixture) -> (Vec<Line>, Vec<Line>) {
    let mut moments = vec![[0.0_f64; 3]; mixture.dimensions];
    for (gaussian, &weight) in mixture.weights.iter().enumerate() {
        let parameters =
            floats(mixture.mean(gaussian)).iter().zip(floats(mixture.inverse_sigma(gaussian)));
        for ([sum, square, within], (&mean, &inverse_sigma)) in moments.iter_mut().zip(parameters) {
            *sum += f64::from(weight) * f64::from(mean);
            *square += f64::from(weight) * f64::from(mean).powi(2);
            *within += f64::from(weight) / f64::from(inverse_sigma).powi(2);
        }
    }
    let total: f64 = mixture.weights.iter().copied().map(f64::from).sum();
    let [mut centre, mut scale] = [(); 2].map(|()| vec![Line::default(); mixture.width]);
    for ((centre, scale), [sum, square, within]) in
        floats_mut(&mut centre).iter_mut().zip(floats_mut(&mut scale)).zip(moments)
    {
        *centre = (sum / total) as f32;
        *scale = UNITS_PER_SIGMA / (within + (square - sum * sum / total).max(0.0)).sqrt() as f32;
    }
    (centre, scale)
}

#[inline(always)]
fn interval_of<S: Simd>(u: f32x16<S>) -> [u8; LANES] {
    let magnitude =
        ((u.abs() + 1.0).bitcast::<u32x16<S>>() - 1.0_f32.to_bits()) >> (23 - FRACTION_BITS);
    let negative = u.bitcast::<u32x16<S>>() >> 31;
    let wide = magnitude.min(PER_SIGN as u32 - 1) | negative << PER_SIGN.ilog2();
    let mut narrow = [0; LANES];
    narrow.iter_mut().zip(wide.to_array()).for_each(|(narrow, wide)| *narrow = wide as u8);
    narrow
}

/// `means` are in units of u, and `slopes` turn those into z.
#[inline(always)]
fn fill_column(column: &mut Column, means: &[f32; GROUP], slopes: &[f32; GROUP]) {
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
            // Adding 2²³ leaves the whole part in the low bits, which vectorises where a cast does not.
            let steps = (z * z * (0.5 * STEPS * (1.0 - SLACK))).min(255.0).floor();
            *byte = (steps + 8_388_608.0).to_bits() as u8;
        }
    }
}
