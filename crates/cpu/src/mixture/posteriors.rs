//! The steps that take a tile of descriptors to their posteriors and into the sums.
//!
//! Each Gaussian has a bit mask over the tile's 64 descriptors. The [`Pruner`] marks the pairs that
//! may matter, or else all are marked. Those get an exact log term, and the pairs that do matter are
//! summed. Both steps work on x − mean, so no offset in the data costs precision.

use cfk_core::Assignment;
use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x16, mask32x16};

use super::parameters::Mixture;
use super::pruning::{self, Pruner, TileBound};
use super::sums::Sums;
use super::tile::{PerDescriptor, TILE_ROWS, TileColumn};
use crate::simd::{
    LANES, Vector, exp, floats, floats_mut, list_bits, list_bits_from, prefetch, sum_each,
    transpose,
};

/// The sparse posteriors of one tile.
#[derive(Default)]
pub struct Posteriors {
    /// For each Gaussian, the descriptors that are still in question.
    masks: Vec<u64>,
    /// How far below the best log term each Gaussian's is negligible.
    pub gaps: Vec<f32>,
    /// The Gaussians whose masks are not empty.
    active: Vec<u16>,
    /// For each active Gaussian: log terms, and then posteriors.
    terms: Vec<PerDescriptor>,
    /// For each Gaussian, Σ z² over the earlier stretches of a long descriptor.
    earlier: Vec<PerDescriptor>,
    /// The descriptors to evaluate, in fours that share a Gaussian; and then those to sum.
    quads: Vec<[u8; 4]>,
    owners: Vec<u16>,
}

impl Mixture {
    /// Σ z² of `COUNT` descriptors under one Gaussian, still spread over the lanes.
    #[inline(always)]
    fn distances<S: Simd, const COUNT: usize>(
        &self,
        simd: S,
        gaussian: usize,
        tile: &[TileColumn],
        members: [u8; COUNT],
    ) -> [f32x16<S>; COUNT] {
        let mut sums = [f32x16::splat(simd, 0.0); COUNT];
        for ([mean, inverse_sigma], column) in
            self.parameters(gaussian)[..tile.len()].iter().zip(tile)
        {
            for (sum, member) in sums.iter_mut().zip(members) {
                let z = (mean.load(simd) - column[usize::from(member) % TILE_ROWS].load(simd))
                    * inverse_sigma.load(simd);
                *sum = z.mul_add(z, *sum);
            }
        }
        sums
    }

    /// Clears the pairs that cannot come near the exact term of each descriptor's likeliest Gaussian.
    #[inline(always)]
    pub fn prune<S: Simd>(
        &self,
        simd: S,
        pruner: &Pruner,
        bounds: &[TileBound],
        count: usize,
        tile: &[TileColumn],
        posteriors: &mut Posteriors,
    ) {
        let (mut likeliest, mut reached) = ([0; TILE_ROWS], [0.0; TILE_ROWS]);
        for (likeliest, member) in likeliest.iter_mut().zip(0..count) {
            *likeliest = pruning::likeliest(simd, bounds, member);
        }
        let reached = &mut reached[..count];
        for ((reached, gaussian), member) in reached.iter_mut().zip(likeliest).zip(0..) {
            let [distance] = self.distances(simd, gaussian, tile, [member]);
            *reached = self.log_peaks[gaussian] - 0.5 * distance.reduce_sum();
        }
        pruner.candidates(simd, bounds, reached, &posteriors.gaps, &mut posteriors.masks);
    }

    /// Gives each marked pair its exact log term, and the rest of its Gaussian's tile −∞.
    /// Returns the number of terms that it worked out. Meanwhile `upcoming` is brought into cache.
    #[inline(always)]
    pub fn evaluate<S: Simd>(
        &self,
        simd: S,
        tile: &[TileColumn],
        upcoming: [&[Vector]; 2],
        posteriors: &mut Posteriors,
    ) -> usize {
        posteriors.list_active(simd);
        let Posteriors { masks, active, terms, quads, owners, .. } = posteriors;
        let (terms, quads, owners) = (&mut terms[..], &mut quads[..], &mut owners[..]);
        let mut count = 0;
        for &gaussian in &*active {
            let mask = masks[usize::from(gaussian)];
            terms[usize::from(gaussian)] = [Vector([f32::NEG_INFINITY; LANES]); TILE_ROWS / LANES];
            owners[count..][..TILE_ROWS / 4].fill(gaussian);
            let slots = quads[count..].as_flattened_mut();
            let members = list_bits(simd, mask, slots);
            // Evaluating a member twice fills the last four harmlessly.
            slots[members..][..4].fill(mask.trailing_zeros() as u8);
            count += members.div_ceil(4);
        }
        let (quads, owners) = (&quads[..count], &owners[..count]);
        // A length that is known when compiling unrolls the products.
        match self.width {
            3 => self.evaluate_quads(simd, &tile[..3], upcoming, quads, owners, terms),
            4 => self.evaluate_quads(simd, &tile[..4], upcoming, quads, owners, terms),
            5 => self.evaluate_quads(simd, &tile[..5], upcoming, quads, owners, terms),
            6 => self.evaluate_quads(simd, &tile[..6], upcoming, quads, owners, terms),
            _ => self.evaluate_quads(simd, tile, upcoming, quads, owners, terms),
        }
        4 * count
    }

    #[inline(always)]
    fn evaluate_quads<S: Simd>(
        &self,
        simd: S,
        tile: &[TileColumn],
        upcoming: [&[Vector]; 2],
        quads: &[[u8; 4]],
        owners: &[u16],
        terms: &mut [PerDescriptor],
    ) {
        const BATCH: usize = 16;
        // Short separate loops keep the slow ends of the sums from stalling the next products.
        let mut partial = [[f32x16::splat(simd, 0.0); 4]; BATCH];
        let mut distances = [Vector::default(); BATCH / 4];
        let mut upcoming = upcoming.map(<[Vector]>::iter);
        for (owners, quads) in owners.chunks(BATCH).zip(quads.chunks(BATCH)) {
            for ((partial, &gaussian), &quad) in partial.iter_mut().zip(owners).zip(quads) {
                for line in upcoming.iter_mut().filter_map(Iterator::next) {
                    prefetch(simd, line);
                }
                *partial = self.distances(simd, gaussian.into(), tile, quad);
            }
            for (distances, &partial) in
                distances.iter_mut().zip(partial.as_flattened().as_chunks().0)
            {
                // An overflow must reach the sums, where it is reported, rather than vanish as −∞.
                distances.store(sum_each(partial).min(f32::MAX));
            }
            let distances = floats(&distances).as_chunks::<4>().0;
            for ((distances, &gaussian), quad) in distances.iter().zip(owners).zip(quads) {
                let gaussian = usize::from(gaussian);
                let values =
                    f32x4::load_array_ref(simd, distances).mul_add(-0.5, self.log_peaks[gaussian]);
                let slots = floats_mut(&mut terms[gaussian]);
                for (&member, term) in quad.iter().zip(values.to_array()) {
                    slots[usize::from(member) % TILE_ROWS] = term;
                }
            }
        }
    }

    /// Gives every pair of the first `count` descriptors its log term. A lane holds a descriptor, so
    /// there are no lists and no sums across lanes.
    #[inline(always)]
    pub fn evaluate_all<S: Simd>(
        &self,
        simd: S,
        tile: &[TileColumn],
        count: usize,
        posteriors: &mut Posteriors,
    ) {
        posteriors.list_active(simd);
        posteriors.terms.fill(PerDescriptor::default());
        let zero = f32x16::splat(simd, 0.0);
        let mut values = [PerDescriptor::default(); LANES];
        posteriors.earlier.clear();
        for (index, column) in tile.iter().enumerate() {
            // One running sum over thousands of dimensions would round too coarsely.
            if index > 0 && index % LANES == 0 {
                posteriors.earlier.resize(self.gaussians(), PerDescriptor::default());
                move_into(&mut posteriors.earlier, &mut posteriors.terms);
            }
            for (quarter, vectors) in column.as_chunks::<LANES>().0.iter().enumerate() {
                let mut square = [zero; LANES];
                for (row, vector) in square.iter_mut().zip(vectors) {
                    *row = vector.load(simd);
                }
                for (values, &row) in values.iter_mut().zip(&transpose(square)) {
                    values[quarter].store(row);
                }
            }
            let values = &values[..LANES.min(self.dimensions - index * LANES)];
            for (gaussian, terms) in posteriors.terms.iter_mut().enumerate() {
                let [mean, inverse_sigma] = &self.parameters(gaussian)[index];
                let mut sums = [zero; TILE_ROWS / LANES];
                for ((values, &mean), &inverse_sigma) in
                    values.iter().zip(&mean.0).zip(&inverse_sigma.0)
                {
                    for (sum, values) in sums.iter_mut().zip(values) {
                        let z = (values.load(simd) - mean) * inverse_sigma;
                        *sum = z.mul_add(z, *sum);
                    }
                }
                for (terms, sum) in terms.iter_mut().zip(sums) {
                    terms.store(terms.load(simd) + sum);
                }
            }
        }
        move_into(&mut posteriors.terms, &mut posteriors.earlier);
        let lanes = f32x16::from_fn(simd, |lane| lane as f32);
        for (terms, &log_peak) in posteriors.terms.iter_mut().zip(&self.log_peaks) {
            for (quarter, terms) in terms.iter_mut().enumerate() {
                let present = (lanes + (quarter * LANES) as f32).simd_lt(count as f32);
                let values = terms.load(simd).min(f32::MAX).mul_add(-0.5, log_peak);
                terms.store(present.select(values, f32x16::splat(simd, f32::NEG_INFINITY)));
            }
        }
    }

    /// Turns log terms into weighted posteriors and clears the negligible pairs. Returns each
    /// descriptor's best log term, and the sum of its terms relative to that one.
    #[inline(always)]
    pub fn softmax<S: Simd>(
        &self,
        simd: S,
        tile: &[TileColumn],
        weights: &PerDescriptor,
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
        let mut taken = 0;
        for gaussian in posteriors.active.iter().copied().map(usize::from) {
            let mut mask = 0;
            for (index, (terms, best)) in posteriors.terms[gaussian].iter().zip(best).enumerate() {
                mask |= (best - terms.load(simd)).simd_le(posteriors.gaps[gaussian]).to_bitmask()
                    << (index * LANES);
            }
            posteriors.masks[gaussian] = mask & !taken;
            taken |= if self.assignment == Assignment::Hard { mask } else { 0 };
        }
        posteriors.list_active(simd);

        let mut totals = [f32x16::splat(simd, 0.0); TILE_ROWS / LANES];
        for gaussian in posteriors.active.iter().copied().map(usize::from) {
            for (index, terms) in posteriors.terms[gaussian].iter_mut().enumerate() {
                let kept = mask32x16::from_bitmask(
                    simd,
                    posteriors.masks[gaussian] >> (index * LANES) & 0xffff,
                );
                let relative =
                    kept.select(exp(terms.load(simd) - best[index]), f32x16::splat(simd, 0.0));
                totals[index] += relative;
                terms.store(relative);
            }
        }
        for (index, weights) in weights.iter().enumerate() {
            stored.1[index].store(totals[index]);
            // The best term counts 1, so only the lanes past the last descriptor are raised.
            let scale = weights.load(simd) / totals[index].max(1.0);
            for &gaussian in &posteriors.active {
                let terms = &mut posteriors.terms[usize::from(gaussian)][index];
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

/// Adds `terms` to `sums`, and leaves them zero.
#[inline(always)]
fn move_into(sums: &mut [PerDescriptor], terms: &mut [PerDescriptor]) {
    let terms = floats_mut(terms.as_flattened_mut());
    floats_mut(sums.as_flattened_mut())
        .iter_mut()
        .zip(terms)
        .for_each(|(sum, term)| *sum += std::mem::take(term));
}

impl Posteriors {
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
    fn list_active<S: Simd>(&mut self, simd: S) {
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
