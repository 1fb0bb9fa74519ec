//! Cases for the statistics and vectors of descriptor sets.

use cfk_core::{Assignment, Convention, DescriptorSet, FisherModel, FisherSettings, Gmm, Result};
use ndarray::{Array1, Array2, Axis, arr1, array};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::case::{Case, filled};
use super::properties::{SEEDS, in_any_order, repeatable};
use crate::arrays::narrow;
use crate::samples::{self, DENSE, SPARSE};

type Set = DescriptorSet<'static>;

impl Case {
    /// The count, the likelihood and the three sums of one set.
    pub fn statistics(name: &str, gmm: Gmm, assignment: Assignment, set: Set) -> Self {
        Self::new(name, move |backend| {
            let sums = backend.statistics(&gmm, assignment, &set)?;
            let [count, likelihood] = [sums.count, sums.log_likelihood].map(|sum| arr1(&[sum]));
            let parts =
                [count, likelihood, sums.mass, sums.first.into_flat(), sums.second.into_flat()];
            Ok(parts.iter().map(|part| narrow(part).to_vec()).collect())
        })
    }

    /// The vector of each set.
    pub fn sets(name: &str, model: FisherModel, sets: Vec<Set>) -> Self {
        Self::new(name, move |backend| {
            let encoder = backend.set_encoder(&model)?;
            filled(sets.len(), model.vector_len(), |rows| encoder.encode(&sets, rows))
        })
    }
}

pub fn statistics_cases() -> Result<Vec<Case>> {
    let case = |(name, gmm, assignment, set)| Case::statistics(name, gmm, assignment, set);
    let gmm = samples::mixture(19, 11, SPARSE, 1);
    let on_any_threads = repeatable(&[samples::set(&gmm, 20_011, 2)], |mut sets| {
        case(("", gmm.clone(), Assignment::Soft, sets.remove(0)))
    });
    Ok(inputs()?.into_iter().map(case).chain([on_any_threads]).collect())
}

pub fn vector_cases() -> Result<Vec<Case>> {
    let usual = FisherSettings::default;
    let mut cases = Vec::from_iter(inputs()?.into_iter().map(|(name, gmm, assignment, set)| {
        let settings = FisherSettings { assignment, ..usual() };
        Case::sets(name, FisherModel { settings, pca: None, gmm }, vec![set])
    }));
    let gmm = samples::mixture(19, 11, SPARSE, 1);
    let sets = [1, 333, 7, 64, 2500].map(|count| samples::set(&gmm, count, 2));
    let model = |settings| FisherModel { settings, pca: None, gmm: gmm.clone() };
    let blocks = |weight, mean_block, variance_block| FisherSettings {
        weight_block: Some(weight),
        mean_block,
        variance_block,
        ..usual()
    };
    let skimage = |settings| FisherSettings { convention: Convention::Skimage, ..settings };
    let variants = [
        ("sets of unequal size", usual()),
        ("all three blocks", blocks(true, true, true)),
        ("the weight block alone", blocks(true, false, false)),
        ("the mean block alone", blocks(false, true, false)),
        ("the variance block alone", blocks(false, false, true)),
        ("scikit-image's convention", skimage(usual())),
        ("scikit-image's signs without weights", skimage(blocks(false, true, true))),
        ("alpha 0.3", FisherSettings { alpha: 0.3, ..usual() }),
        ("alpha 2", FisherSettings { alpha: 2.0, ..usual() }),
        ("no L2", FisherSettings { l2: false, ..usual() }),
        ("not normalised", raw()),
    ];
    cases.extend(variants.map(|(name, settings)| Case::sets(name, model(settings), sets.to_vec())));

    let pca = samples::pca(11, 45, 3);
    let lifted = DescriptorSet::new(sets[1].rows().dot(&pca.basis) + &pca.mean)?;
    cases.push(Case::sets("PCA", FisherModel { pca: Some(pca), ..model(usual()) }, vec![lifted]));
    cases.push(repeatable(&sets, |sets| Case::sets("", model(usual()), sets)));
    cases.extend([
        standard_normal("x = 2", &[2.0], raw(), &[2.0, 2.121_32])?,
        standard_normal("x = 2, scikit-image", &[2.0], skimage(raw()), &[0.0, 2.0, -2.121_32])?,
        standard_normal("x = 20", &[20.0], raw(), &[20.0, 282.1356])?,
        standard_normal("x = 40", &[40.0], raw(), &[40.0, 1130.6637])?,
        standard_normal("x = ±1, normalised", &[1.0, -1.0], usual(), &[0.0, 0.0])?,
    ]);
    cases.into_iter().map(Ok).chain((0..SEEDS).map(random_set)).collect()
}

fn raw() -> FisherSettings {
    FisherSettings { alpha: 1.0, l2: false, ..FisherSettings::default() }
}

/// A case that can be worked out on paper.
fn standard_normal(name: &str, x: &[f32], settings: FisherSettings, right: &[f32]) -> Result<Case> {
    let gmm = Gmm::new(array![1.0], array![[0.0]], array![[1.0]])?;
    let set = DescriptorSet::new(arr1(x).insert_axis(Axis(1)))?;
    let model = FisherModel { settings, pca: None, gmm };
    Ok(Case::sets(&format!("N(0, 1), {name}"), model, vec![set]).expecting(vec![right.to_vec()]))
}

/// Mixtures and sets that try the posteriors and their sums.
fn inputs() -> Result<Vec<(&'static str, Gmm, Assignment, Set)>> {
    let drawn = |name, gmm: Gmm, count| {
        let set = samples::set(&gmm, count, 4);
        (name, gmm, Assignment::Soft, set)
    };
    let mixture = |gaussians, dimensions| samples::mixture(gaussians, dimensions, SPARSE, 5);
    let usual = mixture(37, 13);
    let set = samples::set(&usual, 701, 6);
    let given = |name, set| (name, usual.clone(), Assignment::Soft, set);
    let (priors, means, variances) = (usual.weights(), usual.means(), usual.variances());
    let changed = |means, variances| Gmm::new(priors.clone(), means, variances);
    let by_gaussian =
        |value: fn(usize) -> f32| Array1::from_shape_fn(37, value).insert_axis(Axis(1));

    let weights = Array1::from_shape_fn(701, |n| (n % 5) as f32 * 0.7);
    let mask = Array1::from_shape_fn(701, |n| f32::from(n >= 600));
    let mut outlying = set.rows().to_owned();
    outlying.row_mut(350).mapv_inplace(|value| 3000.0 * value);
    let (mut alike_means, mut alike_variances) = (means.clone(), variances.clone());
    alike_means.column_mut(5).fill(0.25);
    alike_variances.column_mut(5).fill(1e-4);
    let alike = changed(alike_means, alike_variances)?;
    let mut far_in_common = set.rows().to_owned();
    far_in_common.column_mut(5).assign(&Array1::geomspace(0.25, 1e3, 701).unwrap_or_default());
    let far_in_common = DescriptorSet::new(far_in_common)?;
    let mut rare = priors.clone();
    rare[3] = 1e-9;
    let rare = Gmm::new(&rare / rare.sum(), means.clone(), variances.clone())?;
    let twins = Gmm::new(
        array![0.5, 0.5],
        means.select(Axis(0), &[0, 0]),
        variances.select(Axis(0), &[0, 0]),
    )?;
    let two_sides = by_gaussian(|k| if k % 2 == 0 { 1000.0 } else { -1000.0 });
    let widths = by_gaussian(|k| 10f32.powi(-((k % 5) as i32)));
    Ok(vec![
        given("odd sizes", set.clone()),
        drawn("the paper's widths", mixture(256, 80), 515),
        drawn("dense posteriors", samples::mixture(70, 24, DENSE, 7), 515),
        drawn("one Gaussian", mixture(1, 7), 300),
        drawn("4,096 Gaussians", mixture(4096, 5), 130),
        drawn("one dimension", mixture(9, 1), 300),
        drawn("two dimensions", mixture(33, 2), 300),
        drawn("1,025 dimensions", mixture(17, 1025), 70),
        drawn("2,048 dimensions, dense", samples::mixture(5, 2048, DENSE, 8), 40),
        drawn("one descriptor", usual.clone(), 1),
        drawn("70,001 descriptors", mixture(5, 3), 70_001),
        drawn("a Gaussian with a prior of 1e-9", rare, 300),
        drawn("tight Gaussians far from 0", changed(0.1 * means + 1e4, 0.01 * variances)?, 300),
        drawn("two groups far apart", changed(means + two_sides, variances.clone())?, 300),
        drawn("variances that span 1e4", changed(means.clone(), variances * widths)?, 300),
        drawn("values near 1e6", changed(1e6 * means, 1e12 * variances)?, 300),
        drawn("values near 1e-6", changed(1e-6 * means, 1e-12 * variances)?, 300),
        given("a far outlier", DescriptorSet::new(outlying)?),
        ("far outliers in a dimension that all share", alike, Assignment::Soft, far_in_common),
        given("weights", set.clone().with_weights(weights.clone())?),
        given("a mask", set.clone().with_weights(mask)?),
        ("hard assignment", usual.clone(), Assignment::Hard, set.clone()),
        (
            "hard assignment far from a peak that is high",
            Gmm::new(Array1::ones(1), Array2::zeros((1, 512)), Array2::from_elem((1, 512), 1e-8))?,
            Assignment::Hard,
            DescriptorSet::new(Array2::from_elem((2, 512), 3e-4))?,
        ),
        ("hard assignment with ties", twins, Assignment::Hard, set.clone()),
        (
            "hard assignment with weights",
            usual.clone(),
            Assignment::Hard,
            set.with_weights(weights)?,
        ),
    ])
}

/// A set of random shape under random settings, shuffled after the reference has seen it.
fn random_set(seed: u64) -> Result<Case> {
    let rng = &mut Pcg64::seed_from_u64(seed);
    let [gaussians, dimensions, count] = [150, 150, 900].map(|most| rng.random_range(1..most));
    let settings = FisherSettings {
        convention: if rng.random() { Convention::Vlfeat } else { Convention::Skimage },
        variance_block: rng.random_bool(0.8),
        alpha: rng.random_range(0.5..1.0),
        l2: rng.random(),
        assignment: if rng.random_bool(0.8) { Assignment::Soft } else { Assignment::Hard },
        ..FisherSettings::default()
    };
    let gmm = samples::mixture(gaussians, dimensions, rng.random_range(SPARSE..DENSE), seed);
    let set = samples::set(&gmm, count, seed);
    let weights = Array1::from_shape_simple_fn(count, || rng.random_range(0.1..2.0));
    let model = FisherModel { settings, pca: None, gmm };
    in_any_order(count, seed, |name, order| {
        let set = DescriptorSet::new(set.rows().select(Axis(0), order))?;
        Ok(Case::sets(name, model.clone(), vec![set.with_weights(weights.select(Axis(0), order))?]))
    })
}
