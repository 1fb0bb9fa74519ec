//! Filters from patches: contrast normalisation, ZCA whitening and k-means.

use cfk_core::fold::PATCH_VARIANCE_OFFSET;
use cfk_core::{Backend, DescriptorSet, FilterBank, Pca, Progress, Result, ensure};
use ndarray::{Array2, ArrayViewMut1, Axis};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;

use crate::mixture::em::Update;
use crate::mixture::kmeans::{self, Candidates};
use crate::projection::linalg::principal_axes;
use crate::projection::pca::{Projector, mean_and_covariance};
use crate::vectors::sample::growing_prefixes;

/// Added to each eigenvalue, so that whitening does not amplify noise.
const ZCA_EPSILON: f64 = 0.1;
/// k-means steps on the shortest prefix of the patches, where the centroids move most.
const FIRST_STEPS: usize = 16;
/// k-means steps on all the patches.
const FINAL_STEPS: usize = 2;
/// Patches in one task.
const ROWS: usize = 512;

/// Learns `filters` filters from `[N, P]` raw patches, in any order.
pub fn learn_filters(
    backend: &dyn Backend,
    mut patches: Array2<f32>,
    filters: usize,
    seed: u64,
    progress: Progress,
) -> Result<FilterBank> {
    let (count, len) = patches.dim();
    ensure!(filters > 0 && len > 1, Setting, "{filters} filters of {len} values cannot be learned");
    if !patches.is_standard_layout() {
        patches = patches.as_standard_layout().into_owned();
    }
    let mut random = Pcg64::seed_from_u64(seed);
    shuffle(values(&mut patches), len, &mut random);
    values(&mut patches).par_chunks_exact_mut(len).for_each(normalise);

    let whitening = fit_zca(&DescriptorSet::new(patches.view())?, progress)?;
    let projector = Projector::new(&whitening);
    values(&mut patches).par_chunks_mut(ROWS * len).for_each(|rows| {
        let normalised = rows.to_vec();
        rows.fill(0.0);
        projector.add(normalised, rows);
    });

    let whitened = DescriptorSet::new(patches)?;
    let candidates = Candidates::new(&whitened, filters);
    let distinct = candidates.count();
    ensure!(
        distinct >= filters,
        Input,
        "{filters} filters cannot be learned from {distinct} distinct patches"
    );
    let mut centroids = candidates.choose(&mut random);
    // Only the means are kept, so any floor on the scale of whitened patches will do.
    let floors = &vec![1e-4; len];
    let update = Update::restarting_empty(floors, count);
    let prefixes = growing_prefixes(&whitened, filters);
    let steps = |stage: usize| match stage {
        0 => FIRST_STEPS,
        _ if stage + 1 < prefixes.len() => 2 * FINAL_STEPS,
        _ => FINAL_STEPS,
    };
    let total = prefixes.iter().enumerate().map(|(stage, set)| steps(stage) * set.count()).sum();
    let mut done = 0;
    for (stage, prefix) in prefixes.iter().enumerate() {
        let report = || {
            done += prefix.count();
            progress.report("filters", done, total)
        };
        centroids = kmeans::refine(backend, prefix, centroids, update, steps(stage), report)?
            .means()
            .clone();
    }
    Ok(FilterBank {
        patch_mean: whitening.mean,
        zca: whitening.basis.t().as_standard_layout().into_owned(),
        centroids,
    })
}

fn values(patches: &mut Array2<f32>) -> &mut [f32] {
    patches.as_slice_mut().expect("the patches were made row-major")
}

fn shuffle(rows: &mut [f32], len: usize, random: &mut Pcg64) {
    for last in 1..rows.len() / len {
        let other = random.random_range(0..=last);
        if other < last {
            let (before, after) = rows.split_at_mut(last * len);
            before[other * len..][..len].swap_with_slice(&mut after[..len]);
        }
    }
}

fn normalise(patch: &mut [f32]) {
    let len = patch.len() as f32;
    let mut patch = ArrayViewMut1::from(patch);
    // Depth is far larger than its detail, which a plain sum would round away.
    patch -= patch[0];
    patch -= patch.sum() / len;
    patch /= (patch.dot(&patch) / (len - 1.0) + PATCH_VARIANCE_OFFSET).sqrt();
}

/// The projection that whitens `patches` and turns them as little as it can.
fn fit_zca(patches: &DescriptorSet, progress: Progress) -> Result<Pca> {
    let (mean, covariance) = mean_and_covariance(patches, |_| progress.report("filters", 0, 1))?;
    let (variances, axes) = principal_axes(&covariance)?;
    let whitened = &axes / &(variances + ZCA_EPSILON).sqrt().insert_axis(Axis(1));
    Ok(Pca { mean, basis: axes.t().dot(&whitened).mapv(|value| value as f32) })
}
