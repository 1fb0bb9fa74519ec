//! The weighted moments that each Gaussian accumulates, about its own mean.

use cfk_core::{OVERFLOW, Result, Statistics, ensure};
use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::parameters::Mixture;
use super::tile::{TILE_ROWS, TileColumn};
use crate::simd::{LANES, Vector, floats, floats_mut, runs};

/// With d = x − mean, and q a posterior times its descriptor's weight.
#[derive(Default)]
pub struct Sums {
    /// The sum of the descriptors' weights.
    pub count: f64,
    pub log_likelihood: f64,
    /// The weighted sum of the squares of all posteriors.
    pub sharpness: f32,
    /// `[M]`: Σ q.
    pub mass: Vec<f32>,
    /// `[M]`: the part of that from descriptors that are [exact](super::Source::exact).
    pub exact_mass: Vec<f32>,
    /// `[M, vectors]`: Σ q·d and Σ q·d².
    pub moments: Vec<[Vector; 2]>,
}

impl Sums {
    pub fn reset(&mut self, mixture: &Mixture) {
        (self.count, self.log_likelihood, self.sharpness) = (0.0, 0.0, 0.0);
        self.mass.clear();
        self.mass.resize(mixture.gaussians(), 0.0);
        self.exact_mass.clone_from(&self.mass);
        self.moments.clear();
        self.moments.resize(mixture.gaussians() * mixture.width, Default::default());
    }

    pub fn add(&mut self, other: &Self) {
        let add = |sums: &mut [f32], other: &[f32]| {
            sums.iter_mut().zip(other).for_each(|(sum, other)| *sum += other)
        };
        self.count += other.count;
        self.log_likelihood += other.log_likelihood;
        self.sharpness += other.sharpness;
        add(&mut self.mass, &other.mass);
        add(&mut self.exact_mass, &other.exact_mass);
        add(floats_mut(self.moments.as_flattened_mut()), floats(other.moments.as_flattened()));
    }

    /// Adds the `members` of a tile to one Gaussian's moments.
    #[inline(always)]
    pub fn add_moments<S: Simd>(
        &mut self,
        simd: S,
        mixture: &Mixture,
        gaussian: usize,
        tile: &[TileColumn],
        members: &[u8],
        posteriors: &[f32; TILE_ROWS],
    ) {
        let parameters = mixture.parameters(gaussian);
        let moments = &mut self.moments[gaussian * parameters.len()..][..parameters.len()];
        for (start, length) in runs(parameters.len(), if mixture.level.wide { 6 } else { 3 }) {
            match length {
                1 => add_run::<S, 1>(simd, start, parameters, tile, members, posteriors, moments),
                2 => add_run::<S, 2>(simd, start, parameters, tile, members, posteriors, moments),
                3 => add_run::<S, 3>(simd, start, parameters, tile, members, posteriors, moments),
                4 => add_run::<S, 4>(simd, start, parameters, tile, members, posteriors, moments),
                5 => add_run::<S, 5>(simd, start, parameters, tile, members, posteriors, moments),
                _ => add_run::<S, 6>(simd, start, parameters, tile, members, posteriors, moments),
            }
        }
    }

    /// Whether the mean terms of `count` descriptors are well below their noise, as those of the very
    /// set that the mixture was fitted to are.
    #[inline(always)]
    pub fn cancel<S: Simd>(&self, simd: S, mixture: &Mixture, count: usize) -> bool {
        let typical_share = self.sharpness / count as f32;
        let (mut terms, mut noise) = (f32x16::splat(simd, 0.0), 0.0);
        for (gaussian, moments) in self.moments.chunks(mixture.width).enumerate() {
            for ([first, _], [_, inverse_sigma]) in moments.iter().zip(mixture.parameters(gaussian))
            {
                terms = first.load(simd).abs().mul_add(inverse_sigma.load(simd), terms);
            }
            noise += self.mass[gaussian].min((self.mass[gaussian] * typical_share).sqrt());
        }
        terms.reduce_sum() < 0.4 * noise * mixture.dimensions as f32
    }

    /// The sums in units of σ.
    pub fn statistics(&self, mixture: &Mixture) -> Result<Statistics> {
        let mut statistics = Statistics::zeros(mixture.gaussians(), mixture.dimensions);
        (statistics.count, statistics.log_likelihood) = (self.count, self.log_likelihood);
        for (gaussian, moments) in self.moments.chunks(mixture.width).enumerate() {
            statistics.mass[gaussian] = self.mass[gaussian].into();
            for dimension in 0..mixture.dimensions {
                let (_, scale) = mixture.parameter(gaussian, dimension);
                let [first, second] = moments[dimension / LANES]
                    .each_ref()
                    .map(|vector| f64::from(vector.0[dimension % LANES]));
                statistics.first[[gaussian, dimension]] = first * f64::from(scale);
                statistics.second[[gaussian, dimension]] = second * f64::from(scale).powi(2);
            }
        }
        ensure!(statistics.second.iter().all(|sum| sum.is_finite()), Input, "{OVERFLOW}");
        Ok(statistics)
    }
}

#[inline(always)]
fn add_run<S: Simd, const LENGTH: usize>(
    simd: S,
    start: usize,
    parameters: &[[Vector; 2]],
    tile: &[TileColumn],
    members: &[u8],
    posteriors: &[f32; TILE_ROWS],
    moments: &mut [[Vector; 2]],
) {
    let (parameters, tile) = (&parameters[start..][..LENGTH], &tile[start..][..LENGTH]);
    let mut sums = [[f32x16::splat(simd, 0.0); 2]; LENGTH];
    for member in members.iter().copied().map(usize::from) {
        for (([first, second], column), [mean, _]) in sums.iter_mut().zip(tile).zip(parameters) {
            let offset = column[member % TILE_ROWS].load(simd) - mean.load(simd);
            let weighted = offset * posteriors[member % TILE_ROWS];
            *first += weighted;
            *second = weighted.mul_add(offset, *second);
        }
    }
    for (vector, &sum) in
        moments[start..][..LENGTH].as_flattened_mut().iter_mut().zip(sums.as_flattened())
    {
        vector.store(vector.load(simd) + sum);
    }
}
