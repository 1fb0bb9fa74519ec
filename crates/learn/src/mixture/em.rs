//! One step of expectation-maximisation.

use cfk_core::{Assignment, Backend, DescriptorSet, Gmm, Result, Statistics, ensure};
use ndarray::{Array1, Array2, ArrayView1, Axis, Zip, aview1};

/// Improves `gmm` once on `set`. No variance ends below `least_variance`.
pub fn em_step(
    backend: &dyn Backend,
    gmm: &Gmm,
    set: &DescriptorSet,
    least_variance: f64,
) -> Result<(Gmm, EmStep)> {
    set.expect_dimensions(gmm.dimensions())?;
    let statistics = backend.statistics(gmm, Assignment::Soft, set)?;
    let floors = &vec![least_variance; gmm.dimensions()];
    Update::restarting_empty(floors, set.count()).apply(gmm, &statistics)
}

/// What one step of EM found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EmStep {
    /// The mean log-likelihood of a descriptor under the mixture that the step began with.
    pub log_likelihood: f64,
    /// Starved Gaussians that the step placed afresh. The next likelihood may then be lower.
    pub restarted: usize,
}

/// The M-step, with its guards.
#[derive(Clone, Copy)]
pub(crate) struct Update<'a> {
    /// For each dimension. They keep a Gaussian from collapsing onto repeated points.
    pub least_variances: &'a [f64],
    /// Is added to every variance.
    pub added_variance: f64,
    /// A Gaussian with a smaller fraction of the data is starved.
    pub least_prior: f64,
}

impl<'a> Update<'a> {
    /// Restarts only a Gaussian that holds next to none of the `count` descriptors, so that each
    /// of a few distinct points may keep one.
    pub fn restarting_empty(least_variances: &'a [f64], count: usize) -> Self {
        Self { least_variances, added_variance: 0.0, least_prior: 0.01 / count as f64 }
    }

    /// The likeliest mixture for `statistics` that were gathered under `gmm`.
    pub fn apply(self, gmm: &Gmm, statistics: &Statistics) -> Result<(Gmm, EmStep)> {
        let log_likelihood = statistics.log_likelihood / statistics.count;
        ensure!(
            log_likelihood.is_finite(),
            Input,
            "the descriptors' likelihood is {log_likelihood}"
        );
        let mass = statistics.mass.mapv(|mass| mass.max(f64::MIN_POSITIVE)).insert_axis(Axis(1));
        let old_variances = gmm.variances().mapv(f64::from);
        let shift = &statistics.first / &mass;
        let mut mixture = Mixture {
            priors: &statistics.mass / statistics.mass.sum(),
            means: gmm.means().mapv(f64::from) + &shift * old_variances.sqrt(),
            variances: (&statistics.second / &mass - shift.pow2()) * old_variances,
        };
        let starved: Vec<usize> = (0..gmm.gaussians())
            .filter(|&index| mixture.priors[index] < self.least_prior)
            .collect();
        mixture.restart(&starved);
        let gmm = Gmm::new(
            mixture.priors.mapv(|prior| prior as f32),
            mixture.means.mapv(|mean| mean as f32),
            Zip::from(&mixture.variances)
                .and_broadcast(aview1(self.least_variances))
                .map_collect(|variance, &least| (variance.max(least) + self.added_variance) as f32),
        )?;
        Ok((gmm, EmStep { log_likelihood, restarted: starved.len() }))
    }
}

/// A mixture in the making, which need not be valid yet.
struct Mixture {
    priors: Array1<f64>,
    means: Array2<f64>,
    variances: Array2<f64>,
}

impl Mixture {
    /// Gives each starved Gaussian half of the one with the most scatter, cut across its widest
    /// dimension.
    fn restart(&mut self, starved: &[usize]) {
        let mut scatter = self.variances.sum_axis(Axis(1)) * &self.priors;
        starved.iter().for_each(|&index| scatter[index] = f64::NEG_INFINITY);
        for &index in starved {
            let donor = position_of_largest(scatter.view());
            let (mean, variance) =
                (self.means.row(donor).to_owned(), self.variances.row(donor).to_owned());
            let widest = position_of_largest(variance.view());
            let offset = 0.5 * variance[widest].max(0.0).sqrt();
            let (prior, half) =
                (0.5 * (self.priors[donor] + self.priors[index]), 0.5 * scatter[donor]);
            for (gaussian, offset) in [(index, offset), (donor, -offset)] {
                self.means.row_mut(gaussian).assign(&mean);
                self.means[[gaussian, widest]] += offset;
                self.variances.row_mut(gaussian).assign(&variance);
                self.priors[gaussian] = prior;
                scatter[gaussian] = half;
            }
        }
    }
}

fn position_of_largest(values: ArrayView1<f64>) -> usize {
    (0..values.len()).max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(0)
}
