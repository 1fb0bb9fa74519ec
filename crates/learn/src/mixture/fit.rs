//! Fitting a diagonal mixture: k-means and EM on growing samples, then EM on all the data.

use cfk_core::{
    Assignment, Backend, DescriptorSet, Gmm, Progress, Result, Statistics, ensure, limits,
};
use rand::SeedableRng;
use rand_pcg::Pcg64;

use crate::mixture::em::{EmStep, Update};
use crate::mixture::kmeans::{self, Candidates};
use crate::vectors::descriptors::{Batch, Descriptors, for_each_batch, for_each_row};
use crate::vectors::sample;

const KMEANS_STEPS: usize = 10;
/// The most steps of EM on each sample short of all the data.
const WARM_UP_STEPS: usize = 20;
/// On such a sample, a Gaussian is starved below this fraction of an even prior: it has fastened on a
/// stray point, and would never let go.
const STARVED: f64 = 0.02;

/// Fits a mixture to `data`, which is read once if it fits in the sample, and otherwise once more
/// for each step. How `data` is cut into sets makes no difference.
pub fn fit_gmm(
    backend: &dyn Backend,
    data: &dyn Descriptors,
    options: &GmmOptions,
    progress: Progress,
) -> Result<GmmFit> {
    options.validate()?;
    let gaussians = options.gaussians;
    let mut random = Pcg64::seed_from_u64(options.seed);
    let (sample, count) = sample::draw(data, options.sample_bytes, 4 * gaussians, &mut random)?;
    let set = sample.as_set()?;
    let streaming = set.count() < count;

    let mut candidates = Candidates::new(&set, gaussians);
    if streaming && candidates.count() < gaussians {
        for_each_row(data, |row, _| {
            candidates.offer(row);
            Ok(())
        })?;
    }
    let distinct = candidates.count();
    ensure!(
        distinct >= gaussians,
        Input,
        "{gaussians} Gaussians cannot be fitted to {distinct} distinct descriptors"
    );

    let floors = &options.least_variances(&sample);
    let update = options.update(floors, count);
    let prefixes = sample::growing_prefixes(&set, gaussians);
    let warm_ups = &prefixes[..prefixes.len() - usize::from(!streaming)];
    let report = |step| progress.report("mixture", step, options.max_steps);
    let centres = candidates.choose(&mut random);
    let mut gmm =
        kmeans::refine(backend, &prefixes[0], centres, update, KMEANS_STEPS, || report(0))?;

    for prefix in warm_ups {
        let update = Update { least_prior: STARVED / gaussians as f64, ..update };
        let expect = |gmm: &Gmm, _| {
            report(0)?;
            backend.statistics(gmm, Assignment::Soft, prefix)
        };
        gmm = iterate(gmm, update, WARM_UP_STEPS, options.tolerance, expect)?.gmm;
    }
    iterate(gmm, update, options.max_steps, options.tolerance, |gmm, step| {
        report(step)?;
        if !streaming {
            return backend.statistics(gmm, Assignment::Soft, &set);
        }
        let mut sum = Statistics::zeros(gaussians, gmm.dimensions());
        for_each_batch(data, |batch| {
            let batch = batch.as_set()?;
            batch.expect_dimensions(gmm.dimensions())?;
            sum += &backend.statistics(gmm, Assignment::Soft, &batch)?;
            report(step)
        })?;
        Ok(sum)
    })
}

/// Runs EM on `set`, starting from `gmm`.
pub fn refine_gmm(
    backend: &dyn Backend,
    gmm: Gmm,
    set: &DescriptorSet,
    options: &GmmOptions,
    progress: Progress,
) -> Result<GmmFit> {
    options.validate()?;
    set.expect_dimensions(gmm.dimensions())?;
    let mut random = Pcg64::seed_from_u64(options.seed);
    let (sample, count) = sample::draw(set, options.sample_bytes, 1, &mut random)?;
    let floors = &options.least_variances(&sample);
    let update = options.update(floors, count);
    iterate(gmm, update, options.max_steps, options.tolerance, |gmm, step| {
        progress.report("mixture", step, options.max_steps)?;
        backend.statistics(gmm, Assignment::Soft, set)
    })
}

/// Settings of [`fit_gmm`] and [`refine_gmm`].
#[derive(Clone, Debug, PartialEq)]
pub struct GmmOptions {
    /// M.
    pub gaussians: usize,
    /// The most steps of EM over all the data.
    pub max_steps: usize,
    /// EM has converged when a step gains less log-likelihood than this, per descriptor and
    /// dimension.
    pub tolerance: f64,
    /// The least variance in each dimension, as a fraction of the data's in that dimension.
    pub variance_floor: f64,
    /// Whether the dimensions have one unit, so that the floor of the widest serves them all.
    pub shared_floor: bool,
    /// Is added to every variance, like scikit-learn's `reg_covar`.
    pub added_variance: f64,
    /// The size of the sample that is kept in memory.
    pub sample_bytes: usize,
    /// Decides the sample and the first centres.
    pub seed: u64,
}

impl GmmOptions {
    /// The default settings.
    pub fn new(gaussians: usize, seed: u64) -> Self {
        Self {
            gaussians,
            max_steps: 100,
            tolerance: 2.5e-4,
            variance_floor: 1e-4,
            shared_floor: false,
            added_variance: 0.0,
            sample_bytes: 128 << 20,
            seed,
        }
    }

    /// The M-step for `count` descriptors.
    fn update<'a>(&self, least_variances: &'a [f64], count: usize) -> Update<'a> {
        let update = Update::restarting_empty(least_variances, count);
        Update { added_variance: self.added_variance, ..update }
    }

    fn least_variances(&self, sample: &Batch) -> Vec<f64> {
        // The reciprocal of anything much smaller overflows float32 in the kernels.
        const TINY: f64 = 1e-30;
        // Beside the widest dimension, one with less of its variance holds only rounding errors.
        const ROUNDING: f64 = 1e-13;
        // Measured from one of the descriptors, constant data has a variance of exactly 0.
        let shifted = |dimension: usize, value| value - f64::from(sample.values[dimension]);
        let mean = sample.average(shifted);
        let variances = sample
            .average(|dimension, value| (shifted(dimension, value) - mean[dimension]).powi(2));
        let largest = variances.iter().copied().fold(0.0, f64::max);
        // A single point has no scale to take a fraction of.
        let largest = if largest > 0.0 { largest } else { 1.0 };
        let scale =
            |own| if self.shared_floor || own <= ROUNDING * largest { largest } else { own };
        variances.into_iter().map(|own| (self.variance_floor * scale(own)).max(TINY)).collect()
    }

    fn validate(&self) -> Result<()> {
        let Self { gaussians, tolerance, variance_floor, .. } = *self;
        let most = limits::MAX_GAUSSIANS;
        ensure!(
            (1..=most).contains(&gaussians),
            Setting,
            "the number of Gaussians is {gaussians}; it must be from 1 to {most}"
        );
        ensure!(tolerance >= 0.0, Setting, "the tolerance is {tolerance}; it must be 0 or more");
        ensure!(
            variance_floor > 0.0 && variance_floor <= 1.0,
            Setting,
            "the variance floor is {variance_floor}; it must be above 0 and at most 1"
        );
        let added = self.added_variance;
        ensure!(
            (0.0..=f64::MAX).contains(&added),
            Setting,
            "the added variance is {added}; it must be finite and not negative"
        );
        Ok(())
    }
}

/// A fitted mixture, and how EM got there.
#[derive(Clone, Debug, PartialEq)]
pub struct GmmFit {
    /// The mixture after the last step.
    pub gmm: Gmm,
    /// The steps that went over all the data.
    pub steps: Vec<EmStep>,
    /// Whether EM met the tolerance before it ran out of steps.
    pub converged: bool,
}

/// Runs EM, where `expect` is the E-step and is told the step's number.
fn iterate(
    gmm: Gmm,
    update: Update,
    max_steps: usize,
    tolerance: f64,
    expect: impl Fn(&Gmm, usize) -> Result<Statistics>,
) -> Result<GmmFit> {
    let least_gain = tolerance * gmm.dimensions() as f64;
    let mut fit = GmmFit { gmm, steps: Vec::new(), converged: false };
    while !fit.converged && fit.steps.len() < max_steps {
        let (gmm, step) = update.apply(&fit.gmm, &expect(&fit.gmm, fit.steps.len())?)?;
        fit.converged = fit.steps.last().is_some_and(|last| {
            last.restarted + step.restarted == 0
                && step.log_likelihood - last.log_likelihood < least_gain
        });
        fit.gmm = gmm;
        fit.steps.push(step);
    }
    Ok(fit)
}
