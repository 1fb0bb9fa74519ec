//! k-means, as hard assignment under a mixture of equal spheres.

use std::collections::HashSet;

use cfk_core::{Assignment, Backend, DescriptorSet, Gmm, Result};
use ndarray::{Array1, Array2, Axis};
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand_pcg::Pcg64;
use rayon::prelude::*;

use crate::mixture::em::Update;

/// Moves `[K, D]` centres by up to `steps` of Lloyd's steps, and returns the clusters' priors,
/// means and variances. `after_step` may cancel.
pub fn refine(
    backend: &dyn Backend,
    set: &DescriptorSet,
    mut centres: Array2<f32>,
    update: Update,
    steps: usize,
    mut after_step: impl FnMut() -> Result<()>,
) -> Result<Gmm> {
    let (clusters, dimensions) = centres.dim();
    // The radius changes no assignment, but the kernels are fastest when it is the clusters' own.
    let spread = centres.var_axis(Axis(0), 0.0).sum() / dimensions as f32;
    let least = update.least_variances.iter().copied().fold(0.0, f64::max);
    let mut variance = spread.max(least as f32);
    let mut step = 0;
    loop {
        let weights = Array1::from_elem(clusters, 1.0 / clusters as f32);
        let spheres =
            Gmm::new(weights, centres, Array2::from_elem((clusters, dimensions), variance))?;
        let statistics = backend.statistics(&spheres, Assignment::Hard, set)?;
        let (moved, _) = update.apply(&spheres, &statistics)?;
        after_step()?;
        step += 1;
        if step >= steps || moved.means() == spheres.means() {
            return Ok(moved);
        }
        centres = moved.means().clone();
        variance = moved.weights().dot(moved.variances()).sum() / dimensions as f32;
    }
}

/// Distinct points, among which the first centres are chosen.
pub struct Candidates {
    clusters: usize,
    points: Vec<Vec<f32>>,
    seen: HashSet<Vec<u32>>,
}

impl Candidates {
    /// Gathers enough of the first distinct points of `set` to seed `clusters` clusters.
    pub fn new(set: &DescriptorSet, clusters: usize) -> Self {
        let mut candidates = Self { clusters, points: Vec::new(), seen: HashSet::new() };
        set.values().chunks_exact(set.dimensions()).for_each(|point| candidates.offer(point));
        candidates
    }

    /// Takes `point` if it is new and there is room.
    pub fn offer(&mut self, point: &[f32]) {
        // Seeding costs clusters × candidates distances, so many clusters get few candidates each.
        let room = (2 * self.clusters).max(2048);
        // Adding zero makes −0 equal to +0.
        let bits = || point.iter().map(|value| (value + 0.0).to_bits()).collect();
        if self.count() < room && self.seen.insert(bits()) {
            self.points.push(point.to_vec());
        }
    }

    /// The number of points held. Below the number of clusters, it is all that were offered.
    pub fn count(&self) -> usize {
        self.points.len()
    }

    /// Chooses `[clusters, D]` centres by greedy k-means++: each is the best of a few points drawn
    /// by their squared distance from the centres so far.
    pub fn choose(self, random: &mut Pcg64) -> Array2<f32> {
        let trials = (512 / self.clusters).clamp(1, 8);
        let mut nearest = vec![f64::from(f32::MAX); self.count()];
        let mut centres = Vec::with_capacity(self.clusters);
        for cluster in 0..self.clusters {
            // Distinct points can still be too close for their distance to be above zero.
            let drawn = WeightedIndex::new(&nearest).map_or(vec![cluster], |odds| {
                odds.sample_iter(&mut *random).take(trials).collect()
            });
            let outcomes = drawn.into_iter().map(|centre| {
                let nearer = |(point, &nearest): (&Vec<f32>, &f64)| {
                    f64::from(squared_distance(point, &self.points[centre])).min(nearest)
                };
                let distances: Vec<f64> =
                    self.points.par_iter().zip(&nearest).with_min_len(512).map(nearer).collect();
                (distances.iter().sum::<f64>(), centre, distances)
            });
            let (_, centre, distances) =
                outcomes.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is at least one trial");
            centres.push(&self.points[centre]);
            nearest = distances;
        }
        Array2::from_shape_fn((self.clusters, centres[0].len()), |(centre, at)| centres[centre][at])
    }
}

fn squared_distance(left: &[f32], right: &[f32]) -> f32 {
    // Separate running sums let the loop vectorise.
    let mut sums = [0.0; 8];
    let square = |(left, right): (&f32, &f32)| (left - right) * (left - right);
    let (left, right) = (left.as_chunks::<8>(), right.as_chunks::<8>());
    for (left, right) in left.0.iter().zip(right.0) {
        sums.iter_mut().zip(left.iter().zip(right)).for_each(|(sum, pair)| *sum += square(pair));
    }
    sums.iter().sum::<f32>() + left.1.iter().zip(right.1).map(square).sum::<f32>()
}
