//! 3DmFV. On a grid a posterior is a product of one factor an axis, so a column of Gaussians along
//! z is one vector, and it visits only the points that x and y leave within its reach.

use std::ops::Range;

use bytemuck::Zeroable;
use cfk_core::{Cloud, CloudEncoder, GridSettings, Precision, Result, limits};
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x8, f32x16};
use rayon::prelude::*;

use crate::mixture::fisher;
use crate::parallel::{self, Pool};
use crate::simd::{LANES, SimdLevel, Vector, exp, floats, list_bits_from};

/// Points in one task.
const TASK: usize = 1024;
/// Gaussians of a column in one vector.
const DEPTH: usize = 8;
/// A point's terms: the posterior, and then the mean and the variance term of each axis.
const TERMS: usize = 7;
const FIRST_VARIANCE_CHANNEL: usize = 11;

const _: () = assert!(limits::MAX_GRID <= LANES);

pub struct Clouds {
    level: SimdLevel,
    grid: usize,
    /// The posterior of a column below which a point's terms count as zero.
    negligible: f32,
    factors: Pool<Factors>,
}

/// Each point's posterior, z and z² − 1 along each axis.
#[derive(Default)]
struct Factors {
    /// `[x or y, position]`.
    across: Vec<Across>,
    /// `[vector of the column, point]`.
    along: Vec<[[f32; DEPTH]; 3]>,
}

/// The three factors of every point of a task, for one position along x or y.
type Across = [[Vector; TASK / LANES + 1]; 3];

/// The pooled terms of some Gaussians of one column.
#[derive(Clone, Copy, Zeroable)]
struct Pooled {
    max: [[f32; DEPTH]; TERMS],
    min: [[f32; DEPTH]; TERMS],
    sum: [[f32; DEPTH]; TERMS],
}

impl Clouds {
    pub fn new(level: SimdLevel, precision: Precision, settings: &GridSettings) -> Self {
        // The square root turns a lost fraction ε into an error of √ε. A few columns lie just out of a
        // point's reach, and z² multiplies their posteriors by about 30.
        let negligible = (precision.tolerance().powi(2) / 1000.0) as f32;
        Self { level, grid: settings.grid, negligible, factors: Pool::default() }
    }

    fn encode_cloud(&self, points: &[[f32; 3]], vector: &mut [f32]) -> Result<()> {
        self.write_channels(points, self.negligible, vector);
        // A channel that is nearly zero, as a flat cloud has, is scaled up from the faint terms alone.
        let gaussians = self.grid.pow(3);
        let strong = |channel: &[f32]| {
            channel.iter().map(|value| value.abs()).sum::<f32>() > 0.5 * (gaussians as f32).sqrt()
        };
        if !vector.chunks_exact(gaussians).all(strong) {
            self.write_channels(points, 0.0, vector);
        }
        vector
            .chunks_exact_mut(gaussians)
            .try_for_each(|channel| fisher::normalise(self.level, 0.5, true, channel))
    }

    /// Pools the terms, but for those of columns whose posterior is `negligible`.
    fn write_channels(&self, points: &[[f32; 3]], negligible: f32, vector: &mut [f32]) {
        let task = |range: Range<usize>| {
            let mut factors = self.factors.lend();
            dispatch!(self.level.level, simd => self.factor(simd, &points[range.clone()], negligible, &mut factors));
            self.pool(&factors, range.len(), negligible)
        };
        let merge = |pooled: &mut Vec<Pooled>, other: &Vec<Pooled>| {
            pooled.iter_mut().zip(other).for_each(|(pooled, other)| pooled.merge(other));
        };
        let pooled = parallel::reduce(0..points.len(), TASK, &task, &merge);

        let (grid, gaussians) = (self.grid, self.grid.pow(3));
        let prior = (gaussians as f32).recip();
        let scales = [prior, 2.0 * prior].map(|square| square.sqrt().recip());
        for (index, pooled) in pooled.iter().enumerate() {
            let (column, first) =
                (index / grid.div_ceil(DEPTH), index % grid.div_ceil(DEPTH) * DEPTH);
            let weight = [
                pooled.max[0].map(|max| max - prior),
                pooled.sum[0].map(|sum| sum - prior * points.len() as f32),
            ];
            let rest = [1..4, 4..7].map(|terms| {
                [&pooled.max, &pooled.min, &pooled.sum].map(|pool| &pool[terms.clone()])
            });
            let channels = weight.iter().chain(rest.into_iter().flatten().flatten());
            for (index, (channel, values)) in
                vector.chunks_exact_mut(gaussians).zip(channels).enumerate()
            {
                let scale = scales[usize::from(index >= FIRST_VARIANCE_CHANNEL)];
                channel[column * grid..][first..grid]
                    .iter_mut()
                    .zip(values)
                    .for_each(|(slot, value)| *slot = value * scale);
            }
        }
    }

    #[inline(always)]
    fn factor<S: Simd>(
        &self,
        simd: S,
        points: &[[f32; 3]],
        negligible: f32,
        factors: &mut Factors,
    ) {
        let (grid, count) = (self.grid, points.len());
        factors.across.resize_with(2 * grid, Across::zeroed);
        factors.along.resize(grid.div_ceil(DEPTH) * count, [[0.0; DEPTH]; 3]);
        let centre = |position: usize| (2 * position + 1) as f32 - grid as f32;
        for (first, points) in (0..).step_by(LANES).zip(points.chunks(LANES)) {
            for axis in 0..3 {
                let mut scaled = [0.0; LANES];
                scaled
                    .iter_mut()
                    .zip(points)
                    .for_each(|(scaled, point)| *scaled = point[axis] * grid as f32);
                let scaled = f32x16::load_array(simd, scaled);
                let mut densities = [f32x16::splat(simd, 0.0); LANES];
                let mut total = f32x16::splat(simd, 0.0);
                for (position, density) in densities[..grid].iter_mut().enumerate() {
                    let z = scaled - centre(position);
                    // The floor keeps the products clear of subnormal numbers, which are slow.
                    *density = exp(z * z * -0.5).max(negligible * 1e-3);
                    total += *density;
                }
                let inverse_total = total.recip();
                for (position, &density) in densities[..grid].iter().enumerate() {
                    let z = scaled - centre(position);
                    let mut stored = [Vector::default(); 3];
                    stored
                        .iter_mut()
                        .zip([density * inverse_total, z, z.mul_sub(z, 1.0)])
                        .for_each(|(lanes, factor)| lanes.store(factor));
                    if axis < 2 {
                        let slots = &mut factors.across[axis * grid + position];
                        slots
                            .iter_mut()
                            .zip(stored)
                            .for_each(|(slots, lanes)| slots[first / LANES] = lanes);
                    } else {
                        let slots =
                            &mut factors.along[position / DEPTH * count + first..][..points.len()];
                        for (lane, slot) in (0..LANES).zip(slots) {
                            slot.iter_mut()
                                .zip(&stored)
                                .for_each(|(slot, lanes)| slot[position % DEPTH] = lanes.0[lane]);
                        }
                    }
                }
            }
        }
    }

    /// `[x, y, vector of the column]`.
    fn pool(&self, factors: &Factors, count: usize, negligible: f32) -> Vec<Pooled> {
        let mut pooled = bytemuck::zeroed_vec(self.grid.pow(2) * self.grid.div_ceil(DEPTH));
        let mut columns = pooled.iter_mut();
        let (xs, ys) = factors.across.split_at(self.grid);
        let mut near = [0; TASK];
        for xs in xs {
            for ys in ys {
                let listed = dispatch!(self.level.level, simd => list_near(simd, [xs, ys], count, negligible, &mut near));
                for zs in factors.along.chunks_exact(count) {
                    let (near, column) =
                        (&near[..listed], columns.next().expect("every column has a place"));
                    // Kernels of their own, or the compiler keeps the running pools in memory.
                    dispatch!(self.level.level, simd => pool_column::<_, 1>(simd, near, [xs, ys], zs, column));
                    dispatch!(self.level.level, simd => pool_column::<_, 2>(simd, near, [xs, ys], zs, column));
                }
            }
        }
        pooled
    }
}

impl CloudEncoder for Clouds {
    fn encode(&self, clouds: &[Cloud], rows: &mut [f32]) -> Result<()> {
        let vectors = rows.par_chunks_mut(GridSettings { grid: self.grid }.vector_len());
        vectors
            .zip(clouds)
            .try_for_each(|(vector, cloud)| self.encode_cloud(cloud.points(), vector))
    }
}

impl Pooled {
    #[inline(always)]
    fn put<S: Simd>(&mut self, term: usize, Running { max, min, sum }: Running<S>) {
        (self.max[term], self.min[term], self.sum[term]) =
            (max.to_array(), min.to_array(), sum.to_array());
    }

    fn merge(&mut self, other: &Self) {
        fn combine(
            into: &mut [[f32; DEPTH]],
            other: &[[f32; DEPTH]],
            pool: impl Fn(f32, f32) -> f32,
        ) {
            into.as_flattened_mut()
                .iter_mut()
                .zip(other.as_flattened())
                .for_each(|(into, &other)| *into = pool(*into, other));
        }
        combine(&mut self.max, &other.max, f32::max);
        combine(&mut self.min, &other.min, f32::min);
        combine(&mut self.sum, &other.sum, |sum, other| sum + other);
    }
}

/// Lists the points whose posterior for one column is not negligible, and returns their number.
#[inline(always)]
fn list_near<S: Simd>(
    simd: S,
    [xs, ys]: [&Across; 2],
    count: usize,
    negligible: f32,
    near: &mut [u16; TASK],
) -> usize {
    let mut listed = 0;
    let words = xs[0].as_chunks::<4>().0.iter().zip(ys[0].as_chunks::<4>().0);
    for (first, (xs, ys)) in (0..count).step_by(64).zip(words) {
        let mut mask = 0;
        for (index, (x, y)) in xs.iter().zip(ys).enumerate() {
            mask |=
                (x.load(simd) * y.load(simd)).simd_gt(negligible).to_bitmask() << (index * LANES);
        }
        let present = u64::MAX >> (first + 64).saturating_sub(count);
        listed += list_bits_from(simd, mask & present, first as u16, &mut near[listed..]);
    }
    listed
}

/// Pools the weight and mean terms (`MOMENT` 1) or the variance terms (2), as AVX2 has no
/// registers for all twenty results.
#[inline(always)]
fn pool_column<S: Simd, const MOMENT: usize>(
    simd: S,
    near: &[u16],
    [xs, ys]: [&Across; 2],
    zs: &[[[f32; DEPTH]; 3]],
    pooled: &mut Pooled,
) {
    // A point that is out of reach adds a zero to the extremes.
    let extreme = if near.len() < zs.len() { 0.0 } else { f32::INFINITY };
    let start = || Running {
        max: f32x8::splat(simd, -extreme),
        min: f32x8::splat(simd, extreme),
        sum: f32x8::splat(simd, 0.0),
    };
    let (mut by_x, mut by_y, mut by_z, mut by_weight) = (start(), start(), start(), start());
    for point in near.iter().map(|&point| usize::from(point) % TASK) {
        let (z, factor) =
            (&zs[point], |factors: &Across, index: usize| floats(&factors[index])[point]);
        let posterior = f32x8::load_array_ref(simd, &z[0]) * factor(xs, 0) * factor(ys, 0);
        by_x.add(posterior * factor(xs, MOMENT));
        by_y.add(posterior * factor(ys, MOMENT));
        by_z.add(posterior * f32x8::load_array_ref(simd, &z[MOMENT]));
        if MOMENT == 1 {
            by_weight.add(posterior);
        }
    }
    pooled.put(3 * MOMENT - 2, by_x);
    pooled.put(3 * MOMENT - 1, by_y);
    pooled.put(3 * MOMENT, by_z);
    if MOMENT == 1 {
        (pooled.max[0], pooled.sum[0]) = (by_weight.max.to_array(), by_weight.sum.to_array());
    }
}

/// One term's pools, in registers.
struct Running<S: Simd> {
    max: f32x8<S>,
    min: f32x8<S>,
    sum: f32x8<S>,
}

impl<S: Simd> Running<S> {
    #[inline(always)]
    fn add(&mut self, term: f32x8<S>) {
        self.max = self.max.max(term);
        self.min = self.min.min(term);
        self.sum += term;
    }
}
