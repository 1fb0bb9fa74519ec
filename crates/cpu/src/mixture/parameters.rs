//! A Gaussian mixture, laid out for the kernels.

use std::f32::consts::LN_2;

use cfk_core::fold::LogMixture;
use cfk_core::{Assignment, FisherSettings, Gmm, Precision};

use crate::simd::{LANES, SimdLevel, Vector, padded_rows};

/// A mixture laid out for the kernel.
pub struct Mixture {
    pub level: SimdLevel,
    pub dimensions: usize,
    /// SIMD vectors in a descriptor.
    pub width: usize,
    pub weights: Vec<f32>,
    pub log_peaks: Vec<f32>,
    /// How far below the best log term each Gaussian's is negligible, while it has no mass.
    pub gaps: Vec<f32>,
    /// The power that errors are raised to. Above ½, the largest values rule and errors count less.
    alpha: f32,
    /// `[M, vectors]`: the mean and 1/σ.
    parameters: Vec<[Vector; 2]>,
    /// A descriptor whose best log term is below this needs float64.
    pub far_term: f32,
    pub assignment: Assignment,
}

impl Mixture {
    pub fn new(
        level: SimdLevel,
        precision: Precision,
        gmm: &Gmm,
        settings: &FisherSettings,
    ) -> Self {
        let (folded, means) = (LogMixture::new(gmm), padded_rows(gmm.means().view()));
        let narrow =
            |values: &ndarray::Array1<f64>| values.iter().map(|&value| value as f32).collect();
        Self {
            level,
            dimensions: gmm.dimensions(),
            width: gmm.dimensions().div_ceil(LANES),
            weights: gmm.weights().to_vec(),
            log_peaks: narrow(&folded.log_peak),
            gaps: match settings.assignment {
                Assignment::Soft => narrow(&folded.negligible_gaps(precision, settings.alpha)),
                Assignment::Hard => vec![0.0; gmm.gaussians()],
            },
            alpha: settings.alpha.min(0.5),
            parameters: means
                .into_iter()
                .zip(padded_rows(folded.inverse_sigma.view()))
                .map(Into::into)
                .collect(),
            far_term: folded.far_term() as f32,
            assignment: settings.assignment,
        }
    }

    #[inline(always)]
    pub fn gaussians(&self) -> usize {
        self.weights.len()
    }

    /// Narrows the gaps of Gaussians that have gathered `mass` of a task's `weight`, in a set of `count`.
    ///
    /// A loss ε from a mean term v costs about ε·v^(α − 1) after the power, not ε^α. For a fraction f of
    /// the weight, v is about f, or √(f / count) if the terms cancel down to their noise.
    #[inline(always)]
    pub fn narrow_gaps(&self, mass: &[f32], weight: f32, count: usize, gaps: &mut Vec<f32>) {
        let (inverse_weight, log_count) = (weight.max(1e-30).recip(), (count as f32).ln());
        // A term that is left out lies far from the mean, and with few dimensions its z² is large.
        let log_square = (32.0 / self.dimensions as f32).ln_1p();
        gaps.clear();
        gaps.extend_from_slice(&self.gaps);
        for (gap, mass) in gaps.iter_mut().zip(mass) {
            // A float's bits are a lower bound on its logarithm.
            let bits = (mass * inverse_weight).abs().to_bits() as i32 - 1.0_f32.to_bits() as i32;
            let log_fraction = bits.min(0) as f32 * (LN_2 / (1 << 23) as f32);
            let log_term = log_fraction.min(0.5 * (log_fraction - log_count));
            *gap = gap.min(self.alpha * *gap - (1.0 - self.alpha) * (log_term - log_square));
        }
    }

    /// One Gaussian's mean and 1/σ, vector by vector.
    #[inline(always)]
    pub fn parameters(&self, gaussian: usize) -> &[[Vector; 2]] {
        &self.parameters[gaussian * self.width..][..self.width]
    }

    /// One Gaussian's mean and 1/σ in one dimension.
    #[inline(always)]
    pub fn parameter(&self, gaussian: usize, dimension: usize) -> (f32, f32) {
        let [mean, inverse_sigma] = &self.parameters(gaussian)[dimension / LANES];
        (mean.0[dimension % LANES], inverse_sigma.0[dimension % LANES])
    }
}
