//! 3DmFV. On a grid a posterior is a product of one factor an axis, so a column of Gaussians along
//! z is one vector, and it visits only the points that x and y leave within its reach.

use std::ops::Range;

use cfk_core::{Cloud, CloudEncoder, GridSettings, Result, limits};
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x8, f32x16};
use rayon::prelude::*;

use crate::parallel::{self, Pool};
use crate::simd::{LANES, SimdLevel, exp};
use crate::{CpuBackend, fisher};

/// Points in one task.
const TASK: usize = 1024;
/// Gaussians of a column in one vector.
const DEPTH: usize = 8;
/// A point's terms: the posterior, and then the mean and the variance term of each axis.
const TERMS: usize = 7;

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
    /// `[x or y, position, point]`.
    across: Vec<[f32; 3]>,
    /// `[vector of the column, point]`.
    along: Vec<[[f32; DEPTH]; 3]>,
}

/// The pooled terms of some Gaussians of one column.
#[derive(Clone, Copy)]
struct Pooled {
    max: [[f32; DEPTH]; TERMS],
    min: [[f32; DEPTH]; TERMS],
    sum: [[f32; DEPTH]; TERMS],
}

impl Clouds {
    pub fn new(backend: CpuBackend, settings: &GridSettings) -> Self {
        // The square root turns a lost share ε into an error of √ε. A few columns lie just out of a
        // point's reach, and z² multiplies their posteriors by about 30.
        let negligible = (backend.precision.tolerance().powi(2) / 1000.0) as f32;
        Self { level: backend.level, grid: settings.grid, negligible, factors: Pool::default() }
    }

    fn encode_cloud(&self, points: &[[f32; 3]], vector: &mut [f32]) -> Result<()> {
        let task = |range: Range<usize>| {
            let mut factors = self.factors.lend();
            dispatch!(self.level.level, simd => self.factor(simd, &points[range.clone()], &mut factors));
            dispatch!(self.level.level, simd => self.pool(simd, &factors, range.len()))
        };
        let merge = |pooled: &mut Vec<Pooled>, other: &Vec<Pooled>| {
            pooled.iter_mut().zip(other).for_each(|(pooled, other)| pooled.merge(other));
        };
        let pooled = parallel::reduce(0..points.len(), TASK, &task, &merge);

        // Constant factors cancel when each channel is normalised.
        let (grid, gaussians) = (self.grid, self.grid.pow(3));
        let prior = (gaussians as f32).recip();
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
            for (channel, values) in vector
                .chunks_exact_mut(gaussians)
                .zip(weight.iter().chain(rest.into_iter().flatten().flatten()))
            {
                channel[column * grid..][first..grid]
                    .iter_mut()
                    .zip(values)
                    .for_each(|(slot, value)| *slot = *value);
            }
        }
        vector
            .chunks_exact_mut(gaussians)
            .try_for_each(|channel| fisher::normalise(self.level, 0.5, true, channel))
    }

    #[inline(always)]
    fn factor<S: Simd>(&self, simd: S, points: &[[f32; 3]], factors: &mut Factors) {
        let (grid, count) = (self.grid, points.len());
        factors.across.resize(2 * grid * count, [0.0; 3]);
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
                    // The floor keeps products of three factors clear of subnormal numbers.
                    *density = exp((z * z * -0.5).max(-27.0));
                    total += *density;
                }
                let share = total.recip();
                for (position, &density) in densities[..grid].iter().enumerate() {
                    let z = scaled - centre(position);
                    let [posterior, z, excess] =
                        [(density * share).to_array(), z.to_array(), z.mul_sub(z, 1.0).to_array()];
                    if axis < 2 {
                        let slots = &mut factors.across[(axis * grid + position) * count + first..]
                            [..points.len()];
                        for (lane, slot) in (0..LANES).zip(slots) {
                            *slot = [posterior[lane], z[lane], excess[lane]];
                        }
                    } else {
                        let slots =
                            &mut factors.along[position / DEPTH * count + first..][..points.len()];
                        for (lane, slot) in (0..LANES).zip(slots) {
                            for (slot, values) in slot.iter_mut().zip([&posterior, &z, &excess]) {
                                slot[position % DEPTH] = values[lane];
                            }
                        }
                    }
                }
            }
        }
    }

    /// `[x, y, vector of the column]`.
    #[inline(always)]
    fn pool<S: Simd>(&self, simd: S, factors: &Factors, count: usize) -> Vec<Pooled> {
        let mut pooled = Vec::with_capacity(self.grid.pow(2) * self.grid.div_ceil(DEPTH));
        let (xs, ys) = factors.across.split_at(self.grid * count);
        let (mut slab, mut column) = ([0; TASK], [0; TASK]);
        for xs in xs.chunks_exact(count) {
            let slab = keep(0..count as u16, &mut slab, |point| xs[point][0] > self.negligible);
            for ys in ys.chunks_exact(count) {
                let near = keep(slab.iter().copied(), &mut column, |point| {
                    xs[point][0] * ys[point][0] > self.negligible
                });
                for zs in factors.along.chunks_exact(count) {
                    pooled.push(pool_column(simd, near, xs, ys, zs));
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

/// Filters without a branch to mispredict.
#[inline(always)]
fn keep(
    points: impl Iterator<Item = u16>,
    slots: &mut [u16; TASK],
    wanted: impl Fn(usize) -> bool,
) -> &[u16] {
    let mut count = 0;
    for point in points {
        slots[count % TASK] = point;
        count += usize::from(wanted(usize::from(point)));
    }
    &slots[..count]
}

#[inline(always)]
fn pool_column<S: Simd>(
    simd: S,
    near: &[u16],
    xs: &[[f32; 3]],
    ys: &[[f32; 3]],
    zs: &[[[f32; DEPTH]; 3]],
) -> Pooled {
    // A point that is out of reach adds a zero to the extremes.
    let extreme = if near.len() < xs.len() { 0.0 } else { f32::INFINITY };
    let mut pooled = Pooled {
        max: [[0.0; DEPTH]; TERMS],
        min: [[0.0; DEPTH]; TERMS],
        sum: [[0.0; DEPTH]; TERMS],
    };
    // Two passes, as AVX2 has no registers for all twenty results.
    for moment in 1..3 {
        let [mut max, mut min, mut sum] =
            [-extreme, extreme, 0.0].map(|start| [f32x8::splat(simd, start); 4]);
        for point in near.iter().copied().map(usize::from) {
            let (x, y, z) = (&xs[point], &ys[point], &zs[point]);
            let posterior = f32x8::load_array_ref(simd, &z[0]) * x[0] * y[0];
            let terms = [
                posterior * x[moment],
                posterior * y[moment],
                posterior * f32x8::load_array_ref(simd, &z[moment]),
            ];
            for (axis, term) in terms.into_iter().enumerate() {
                (max[axis], min[axis], sum[axis]) =
                    (max[axis].max(term), min[axis].min(term), sum[axis] + term);
            }
            (max[3], sum[3]) = (max[3].max(posterior), sum[3] + posterior);
        }
        for (index, term) in [3 * moment - 2, 3 * moment - 1, 3 * moment, 0].into_iter().enumerate()
        {
            (pooled.max[term], pooled.min[term], pooled.sum[term]) =
                (max[index].to_array(), min[index].to_array(), sum[index].to_array());
        }
    }
    pooled
}
