//! The steps that take a tile of descriptors to their posteriors and into the sums.
//!
//! Each Gaussian has a bit mask over the tile's 64 descriptors. The pruner marks the pairs that
//! may matter, or else all are marked. Those get an exact log term, and the pairs that do matter are
//! summed. Both steps work on x − mean, so no offset in the data costs precision.

use cfk_core::Assignment;
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, mask32x16};

use super::parameters::Mixture;
use super::sums::Sums;
use super::tile::{PerDescriptor, TILE_ROWS, TileColumn};
use crate::simd::{LANES, exp, floats, floats_mut, list_bits, list_bits_from, sum_each};

/// The sparse posteriors of one tile.
#[derive(Default)]
pub struct Posteriors {
    /// For each Gaussian, the descriptors that are still in question.
    pub masks: Vec<u64>,
    /// How far below the best log term each Gaussian's is negligible.
    pub gaps: Vec<f32>,
    /// The Gaussians whose masks are not empty.
    pub active: Vec<u16>,
    /// For each active Gaussian: log terms, and then posteriors.
    pub terms: Vec<PerDescriptor>,
    /// For each Gaussian, Σ z² over the earlier stretches of a long descriptor.
    pub earlier: Vec<PerDescriptor>,
    /// The descriptors to evaluate, in fours that share a Gaussian; and then those to sum.
    pub quads: Vec<[u8; 4]>,
    pub owners: Vec<u16>,
}

impl Mixture {
    /// Turns log terms into weighted posteriors and clears the negligible pairs. Returns each
    /// descriptor's best log term, and the sum of its terms relative to that one.
    #[inline(always)]
    pub fn softmax<S: Simd>(
        &self,
        simd: S,
        tile: &[TileColumn],
        weights: &PerDescriptor,
        sharpness: &mut f32,
        posteriors: &mut Posteriors,
    ) -> (PerDescriptor, PerDescriptor) {
        let mut best = [f32x16::splat(simd, f32::MIN); TILE_ROWS / LANES];
        for &gaussian in &posteriors.active {
            for (best, terms) in best.iter_mut().zip(&posteriors.terms[usize::from(gaussian)]) {
                *best = best.max(terms.load(simd));
            }
        }
        let mut stored = (PerDescriptor::default(), PerDescriptor::default());
        for (index, best) in best.iter_mut().enumerate() {
            stored.0[index].store(*best);
            let far = best.simd_lt(self.far_term) & best.simd_gt(f32::MIN);
            if far.any_true() {
                for lane in (0..LANES).filter(|&lane| far.test(lane)) {
                    self.compare_far(
                        tile,
                        index * LANES + lane,
                        stored.0[index].0[lane],
                        posteriors,
                    );
                }
                *best = far.select(f32x16::splat(simd, 0.0), *best);
            }
        }
        // Plain slices, or the compiler reads their lengths and places again after every store.
        let (masks, terms) = (&mut posteriors.masks[..], &posteriors.terms[..]);
        let (gaps, is_hard, mut taken) =
            (&posteriors.gaps[..], self.assignment == Assignment::Hard, 0);
        for gaussian in posteriors.active.iter().copied().map(usize::from) {
            let mut mask = 0;
            for (index, (terms, best)) in terms[gaussian].iter().zip(best).enumerate() {
                mask |= (best - terms.load(simd)).simd_le(gaps[gaussian]).to_bitmask()
                    << (index * LANES);
            }
            masks[gaussian] = mask & !taken;
            taken |= if is_hard { mask } else { 0 };
        }
        posteriors.list_active(simd);

        let (active, masks, terms) =
            (&posteriors.active[..], &posteriors.masks[..], &mut posteriors.terms[..]);
        let zero = f32x16::splat(simd, 0.0);
        for (index, (weights, best)) in weights.iter().zip(best).enumerate() {
            let (mut total, mut square) = (zero, zero);
            for gaussian in active.iter().copied().map(usize::from) {
                let kept =
                    mask32x16::from_bitmask(simd, masks[gaussian] >> (index * LANES) & 0xffff);
                let terms = &mut terms[gaussian][index];
                let relative = kept.select(exp(terms.load(simd) - best), zero);
                total += relative;
                // The floor keeps the square clear of subnormal numbers, which are slow.
                square = relative.mul_add(relative.max(1e-3), square);
                terms.store(relative);
            }
            stored.1[index].store(total);
            // The best term counts 1, so only the lanes past the last descriptor are raised.
            let scale = weights.load(simd) / total.max(1.0);
            *sharpness += (square * scale / total.max(1.0)).reduce_sum();
            for &gaussian in active {
                let terms = &mut terms[usize::from(gaussian)][index];
                terms.store(terms.load(simd) * scale);
            }
        }
        stored
    }

    /// Redoes the terms of a far descriptor in float64, relative to the best of them.
    #[cold]
    fn compare_far(
        &self,
        tile: &[TileColumn],
        member: usize,
        rough_best: f32,
        posteriors: &mut Posteriors,
    ) {
        let exact = |gaussian: usize| {
            if rough_best - floats(&posteriors.terms[gaussian])[member]
                > self.gaps[gaussian] + 1e-4 * rough_best.abs()
            {
                return f64::NEG_INFINITY;
            }
            let square = |dimension: usize| {
                let (mean, inverse_sigma) = self.parameter(gaussian, dimension);
                let value = tile[dimension / LANES][member].0[dimension % LANES];
                ((f64::from(value) - f64::from(mean)) * f64::from(inverse_sigma)).powi(2)
            };
            f64::from(self.log_peaks[gaussian])
                - 0.5 * (0..self.dimensions).map(square).sum::<f64>()
        };
        let terms: Vec<f64> =
            posteriors.active.iter().map(|&gaussian| exact(gaussian.into())).collect();
        let best = terms.iter().copied().fold(f64::MIN, f64::max);
        for (&gaussian, term) in posteriors.active.iter().zip(terms) {
            floats_mut(&mut posteriors.terms[usize::from(gaussian)])[member] = (term - best) as f32;
        }
    }

    #[inline(always)]
    pub fn add_moments<S: Simd>(
        &self,
        simd: S,
        tile: &[TileColumn],
        posteriors: &mut Posteriors,
        sums: &mut Sums,
    ) {
        let Posteriors { masks, active, terms, quads, .. } = posteriors;
        // The masses and the lists come first, so that the products need not wait for them.
        let (slots, mut listed) = (quads.as_flattened_mut(), 0);
        for active in active.chunks(LANES) {
            let mut masses = [f32x16::splat(simd, 0.0); LANES];
            for (mass, &gaussian) in masses.iter_mut().zip(active) {
                let [a, b, c, d] = &terms[usize::from(gaussian)];
                *mass = a.load(simd) + b.load(simd) + (c.load(simd) + d.load(simd));
                listed += list_bits(simd, masks[usize::from(gaussian)], &mut slots[listed..]);
            }
            for (mass, &gaussian) in sum_each(masses).to_array().into_iter().zip(active) {
                sums.mass[usize::from(gaussian)] += mass;
            }
        }
        let mut slots = &slots[..];
        for gaussian in active.iter().copied().map(usize::from) {
            let members;
            (members, slots) = slots.split_at(masks[gaussian].count_ones() as usize);
            sums.add_moments(
                simd,
                self,
                gaussian,
                tile,
                members,
                bytemuck::cast_ref(&terms[gaussian]),
            );
        }
    }
}

impl Posteriors {
    /// Adds to each Gaussian's mass the posteriors of the descriptors in `members`.
    #[inline(always)]
    pub fn add_mass<S: Simd>(&self, simd: S, members: u64, masses: &mut [f32]) {
        let zero = f32x16::splat(simd, 0.0);
        for gaussian in self.active.iter().copied().map(usize::from) {
            let mut mass = zero;
            for (index, terms) in self.terms[gaussian].iter().enumerate() {
                let chosen = mask32x16::from_bitmask(simd, members >> (index * LANES) & 0xffff);
                mass += chosen.select(terms.load(simd), zero);
            }
            masses[gaussian] += mass.reduce_sum();
        }
    }

    /// Puts every pair of `gaussians` and `count` descriptors in question.
    pub fn reset(&mut self, gaussians: usize, count: usize) {
        self.masks.clear();
        self.masks.resize(gaussians, u64::MAX >> (TILE_ROWS - count));
        self.terms.resize(gaussians, PerDescriptor::default());
        self.quads.resize(gaussians * TILE_ROWS / 4 + 1, [0; 4]);
        self.owners.resize(gaussians * TILE_ROWS / 4, 0);
    }

    /// Goes through a bit set, as a branch for each Gaussian would often be mispredicted.
    #[inline(always)]
    pub fn list_active<S: Simd>(&mut self, simd: S) {
        self.active.resize(self.masks.len().next_multiple_of(64), 0);
        let mut count = 0;
        for (first, masks) in (0..).step_by(64).zip(self.masks.chunks(64)) {
            let bits = (0..)
                .zip(masks)
                .fold(0, |bits, (index, &mask): (u64, _)| bits | u64::from(mask != 0) << index);
            count += list_bits_from(simd, bits, first, &mut self.active[count..]);
        }
        self.active.truncate(count);
    }
}
