//! The exact log terms of a tile of descriptors: those that the [`Pruner`] leaves, or else all.

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x16};

use super::parameters::Mixture;
use super::posteriors::Posteriors;
use super::pruning::{self, Pruner, TileBound};
use super::tile::{PerDescriptor, TILE_ROWS, TileColumn};
use crate::simd::{
    LANES, Vector, floats, floats_mut, list_bits, sum_fours, sum_to_four, transpose,
};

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
    /// Returns the number of terms that it worked out.
    #[inline(always)]
    pub fn evaluate<S: Simd>(
        &self,
        simd: S,
        tile: &[TileColumn],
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
            3 => self.evaluate_quads(simd, &tile[..3], quads, owners, terms),
            4 => self.evaluate_quads(simd, &tile[..4], quads, owners, terms),
            5 => self.evaluate_quads(simd, &tile[..5], quads, owners, terms),
            6 => self.evaluate_quads(simd, &tile[..6], quads, owners, terms),
            _ => self.evaluate_quads(simd, tile, quads, owners, terms),
        }
        4 * count
    }

    #[inline(always)]
    fn evaluate_quads<S: Simd>(
        &self,
        simd: S,
        tile: &[TileColumn],
        quads: &[[u8; 4]],
        owners: &[u16],
        terms: &mut [PerDescriptor],
    ) {
        const BATCH: usize = 32;
        // Short separate loops keep the slow ends of the sums from stalling the next products.
        let mut partial = [f32x16::splat(simd, 0.0); BATCH];
        let mut distances = [Vector::default(); BATCH / 4];
        for (owners, quads) in owners.chunks(BATCH).zip(quads.chunks(BATCH)) {
            for ((partial, &gaussian), &quad) in partial.iter_mut().zip(owners).zip(quads) {
                *partial = sum_to_four(self.distances(simd, gaussian.into(), tile, quad));
            }
            for (distances, &partial) in distances.iter_mut().zip(partial.as_chunks().0) {
                // An overflow must reach the sums, where it is reported, rather than vanish as −∞.
                distances.store(sum_fours(partial).min(f32::MAX));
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
