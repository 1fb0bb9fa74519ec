//! Posteriors and their weighted sums: the one kernel behind frames, descriptor sets, EM and k-means.

use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::Zeroable;
use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::parameters::Mixture;
use super::posteriors::Posteriors;
use super::pruning::{Bounds, Pruner};
use super::sums::Sums;
use super::tile::{PerDescriptor, TILE_ROWS, TileColumn};
use crate::parallel::{self, Loan, Pool};
use crate::simd::{LANES, SimdLevel, floats, floats_mut};

/// The most descriptors in one task. A task streams the pruner's whole table once.
const TASK: usize = 2048;
/// Fewer descriptors than this do not pay for building a pruner.
const WORTH_PRUNING: usize = 48;

/// A mixture, and the tables for pruning it, which are built when they are first needed.
pub struct Accumulator {
    pub mixture: Mixture,
    pruner: OnceLock<Option<Pruner>>,
}

/// Descriptors that the kernel can read in any order.
pub trait Source: Sync {
    fn count(&self) -> usize;

    /// Writes one tile of descriptors, padded with zeros to whole vectors.
    fn read(&self, level: SimdLevel, range: Range<usize>, tile: &mut [TileColumn]);

    /// Writes the weights of the descriptors from `first`.
    fn weights(&self, _first: usize, weights: &mut [f32]) {
        weights.fill(1.0);
    }

    fn wants_likelihood(&self) -> bool {
        false
    }

    /// A mask of a tile's descriptors that are known to be free of the rounding that the others have.
    fn exact(&self, _range: Range<usize>) -> u64 {
        0
    }

    /// Whether the terms may cancel to less than their noise, so that no gap may be narrowed.
    fn may_cancel(&self) -> bool {
        false
    }
}

/// The kernel's buffers, which mixtures can share.
#[derive(Default)]
pub struct Buffers {
    scratch: Pool<Scratch>,
    sums: Pool<Sums>,
}

/// What one task works in.
#[derive(Default)]
struct Scratch {
    tiles: Vec<TileColumn>,
    weights: Vec<PerDescriptor>,
    bounds: Bounds,
    posteriors: Posteriors,
}

impl Accumulator {
    pub fn new(mixture: Mixture) -> Self {
        Self { mixture, pruner: OnceLock::new() }
    }

    /// The sums over all of `source`.
    pub fn accumulate<'a>(&self, source: &dyn Source, buffers: &'a Buffers) -> Loan<'a, Sums> {
        let pruner = (source.count() >= WORTH_PRUNING)
            .then(|| self.pruner.get_or_init(|| self.paying_pruner(buffers)).as_ref())
            .flatten();
        let task = |range: Range<usize>| {
            let mut sums = buffers.sums.lend();
            self.sum_task(source, range, pruner, &mut buffers.scratch.lend(), &mut sums);
            sums
        };
        parallel::reduce(0..source.count(), TASK, &task, &|sums, other| sums.add(other))
    }

    /// A pruner, if it pays on descriptors like the mixture's own. That the choice depends on the
    /// mixture alone keeps the sums the same on any threads.
    fn paying_pruner(&self, buffers: &Buffers) -> Option<Pruner> {
        let mixture = &self.mixture;
        let pruner = Pruner::pays(mixture, 2)
            .then(|| dispatch!(mixture.level.level, _ => Pruner::new(mixture)))?;
        let (scratch, sums) = (&mut buffers.scratch.lend(), &mut buffers.sums.lend());
        let evaluated =
            self.sum_task(&Typical(mixture), 0..TILE_ROWS, Some(&pruner), scratch, sums);
        Pruner::pays(mixture, evaluated / TILE_ROWS).then_some(pruner)
    }

    /// Replaces `sums` with those of `task`, and returns the number of terms that the pruner left.
    fn sum_task(
        &self,
        source: &dyn Source,
        task: Range<usize>,
        pruner: Option<&Pruner>,
        scratch: &mut Scratch,
        sums: &mut Sums,
    ) -> usize {
        let mixture = &self.mixture;
        let (Scratch { tiles, weights, bounds, posteriors }, level) =
            (scratch, mixture.level.level);
        sums.reset(mixture);
        weights.clear();
        weights.resize(task.len().div_ceil(TILE_ROWS), PerDescriptor::default());
        source.weights(task.start, &mut floats_mut(weights.as_flattened_mut())[..task.len()]);
        sums.count = dispatch!(level, simd => total_weight(simd, weights));

        // Without pruning, a tile is used as soon as it is read, while it is in cache.
        let needed = if pruner.is_some() { weights.len() } else { 1 } * mixture.width;
        tiles.resize_with(tiles.len().max(needed), TileColumn::zeroed);
        let ranges =
            task.clone().step_by(TILE_ROWS).map(|first| first..task.end.min(first + TILE_ROWS));
        if let Some(pruner) = pruner {
            for (members, tile) in ranges.clone().zip(tiles.chunks_mut(mixture.width)) {
                source.read(mixture.level, members, tile);
            }
            dispatch!(level, simd => pruner.bound(simd, tiles, task.len(), bounds));
        }
        let mut evaluated = 0;
        for (index, (members, weights)) in ranges.zip(&*weights).enumerate() {
            let (count, exact) = (members.len(), source.exact(members.clone()));
            let tile = &mut tiles[pruner.map_or(0, |_| index * mixture.width)..][..mixture.width];
            posteriors.reset(mixture.gaussians(), count);
            let mass = if source.may_cancel() { &[] } else { &sums.mass[..] };
            dispatch!(level, _ => mixture.narrow_gaps(mass, sums.count as f32, source.count(), &mut posteriors.gaps));
            if let Some(pruner) = pruner {
                dispatch!(level, simd => mixture.prune(simd, pruner, bounds.tile(index), count, tile, posteriors));
                evaluated += dispatch!(level, simd => mixture.evaluate(simd, tile, posteriors));
            } else {
                source.read(mixture.level, members, tile);
                dispatch!(level, simd => mixture.evaluate_all(simd, tile, count, posteriors));
            }
            let (best, totals) = dispatch!(level, simd => mixture.softmax(simd, tile, weights, &mut sums.sharpness, posteriors));
            dispatch!(level, simd => mixture.add_moments(simd, tile, posteriors, sums));
            if exact != 0 {
                dispatch!(level, simd => posteriors.add_mass(simd, exact, &mut sums.exact_mass));
            }
            if source.wants_likelihood() {
                let terms = floats(weights)[..count].iter().zip(floats(&best)).zip(floats(&totals));
                let logs = terms.map(|((&weight, &best), total)| {
                    f64::from(weight) * f64::from(best + total.ln())
                });
                sums.log_likelihood += logs.sum::<f64>();
            }
        }
        evaluated
    }
}

#[inline(always)]
fn total_weight<S: Simd>(simd: S, weights: &[PerDescriptor]) -> f64 {
    let mut total = 0.0;
    for [a, b, c, d] in weights {
        total +=
            f64::from((a.load(simd) + b.load(simd) + c.load(simd) + d.load(simd)).reduce_sum());
    }
    total
}

/// One tile of descriptors, each a standard deviation from a Gaussian's mean in every dimension.
struct Typical<'a>(&'a Mixture);

impl Source for Typical<'_> {
    fn count(&self) -> usize {
        TILE_ROWS
    }

    fn read(&self, _: SimdLevel, range: Range<usize>, tile: &mut [TileColumn]) {
        tile.fill(TileColumn::zeroed());
        for (member, dimension) in ndarray::indices((range.len(), self.0.dimensions)) {
            let (mean, inverse_sigma) =
                self.0.parameter(member * self.0.gaussians() / TILE_ROWS, dimension);
            // Fibonacci hashing stands in for a random sign.
            let hash =
                ((dimension * TILE_ROWS + member) as u32).wrapping_pow(2).wrapping_mul(0x9e37_79b9);
            let sign = if hash >> 31 == 0 { 1.0 } else { -1.0 };
            tile[dimension / LANES][member].0[dimension % LANES] = mean + sign / inverse_sigma;
        }
    }
}
