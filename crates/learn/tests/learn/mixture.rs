use std::ops::ControlFlow;

use cfk_core::{DescriptorSet, Gmm, Progress, Result};
use cfk_learn::{Descriptors, GmmFit, GmmOptions, em_step, fit_gmm};
use cfk_reference::relative_error;
use ndarray::{Array2, Axis, array};
use proptest::prelude::*;

use crate::{assert_refused, assert_same_on_any_threads, backend, blobs};

fn fit_with(data: &dyn Descriptors, options: &GmmOptions) -> Result<GmmFit> {
    fit_gmm(&backend(), data, options, Progress::default())
}

fn fit(points: Array2<f32>, gaussians: usize) -> Result<GmmFit> {
    fit_with(&DescriptorSet::new(points)?, &GmmOptions::new(gaussians, 0))
}

#[test]
fn separate_clusters_are_recovered_from_memory_or_a_stream() {
    let points = blobs(20_000, 4, 5, 30.0, 1);
    let set = DescriptorSet::new(points.view()).unwrap();
    for sample_bytes in [1 << 20, 1 << 12] {
        let fit = fit_with(&set, &GmmOptions { sample_bytes, ..GmmOptions::new(5, 0) }).unwrap();
        assert!(fit.converged);
        for cluster in 0..5 {
            let members = points.slice(ndarray::s![cluster..;5, ..]);
            let mean = members.mean_axis(Axis(0)).unwrap();
            let found =
                (0..5).find(|&index| relative_error(fit.gmm.means().row(index), &mean) < 1e-4);
            let found = found.expect("a Gaussian lies on each cluster");
            assert!((fit.gmm.weights()[found] - 0.2).abs() < 1e-4);
            assert!(
                relative_error(fit.gmm.variances().row(found), &members.var_axis(Axis(0), 0.0))
                    < 1e-3
            );
        }
    }
}

#[test]
fn an_offset_costs_no_precision() {
    let gmm = fit(array![[9999.0], [10001.0]], 1).unwrap().gmm;
    assert!(
        (gmm.means()[[0, 0]] - 10000.0).abs() < 1e-3
            && (gmm.variances()[[0, 0]] - 1.0).abs() < 1e-4,
        "{gmm:?}"
    );
}

#[test]
fn dimensions_of_any_scale_keep_their_variances() {
    let points = array![[1000.0, 1.0, 0.1, 7.0], [-1000.0, -1.0, -0.1, 7.0]];
    let gmm = fit(points, 1).unwrap().gmm;
    // The constant dimension has no scale of its own, and takes the widest one's floor.
    let ratios = gmm.variances() / array![1e6, 1.0, 0.01, 100.0];
    assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 1e-3), "{gmm:?}");
}

#[test]
fn repeated_points_get_the_floor() {
    let points =
        Array2::from_shape_fn((23, 2), |(row, at)| (row.saturating_sub(19) * (10 + at)) as f32);
    let floors = 1e-4 * points.var_axis(Axis(0), 0.0);
    let gmm = fit(points.clone(), 2).unwrap().gmm;
    let repeated = usize::from(gmm.weights()[1] > 0.5);
    assert!(relative_error(gmm.variances().row(repeated), &floors) < 1e-5, "{gmm:?}");
    let one_each = fit(points, 4).unwrap().gmm;
    assert!(
        relative_error(one_each.variances(), floors.broadcast((4, 2)).unwrap()) < 1e-5,
        "{one_each:?}"
    );
    assert_eq!(fit(array![[0.1], [0.1], [0.1]], 1).unwrap().gmm.variances(), array![[1e-4]]);
}

#[test]
fn distinct_points_are_counted_in_all_the_data() {
    let mut points = Array2::zeros((5000, 1));
    (points[[10, 0]], points[[20, 0]], points[[30, 0]]) = (1.0, 2.0, -0.0);
    let set = DescriptorSet::new(points).unwrap();
    let streamed = |gaussians| {
        fit_with(&set, &GmmOptions { sample_bytes: 0, ..GmmOptions::new(gaussians, 0) })
    };
    assert_refused(streamed(4), "4 Gaussians cannot be fitted to 3 distinct");
    assert_eq!(streamed(3).unwrap().gmm.gaussians(), 3);
}

#[test]
fn weights_count_as_copies() {
    let set = DescriptorSet::new(array![[0.0], [4.0], [100.0]]).unwrap();
    let set = set.with_weights(array![3.0, 1.0, 0.0]).unwrap();
    let gmm = fit_with(&set, &GmmOptions::new(1, 0)).unwrap().gmm;
    assert!(relative_error(&[gmm.means()[[0, 0]], gmm.variances()[[0, 0]]], &[1.0, 3.0]) < 1e-4);
}

#[test]
fn a_starved_gaussian_is_put_to_use() {
    let set = DescriptorSet::new(array![[-11.0], [-9.0], [9.0], [11.0]]).unwrap();
    let lost = Gmm::new(array![0.5, 0.5], array![[0.0], [1000.0]], array![[100.0], [1.0]]).unwrap();
    let (mut gmm, step) = em_step(&backend(), &lost, &set, 1e-3).unwrap();
    assert_eq!(step.restarted, 1);
    for _ in 0..30 {
        gmm = em_step(&backend(), &gmm, &set, 1e-3).unwrap().0;
    }
    assert!(relative_error(gmm.means(), &[-10.0, 10.0]) < 1e-4, "{gmm:?}");
}

#[test]
fn batches_and_threads_change_nothing() {
    let set = DescriptorSet::new(blobs(3000, 6, 4, 2.0, 2)).unwrap();
    for sample_bytes in [1 << 20, 1 << 12] {
        let options = GmmOptions { sample_bytes, ..GmmOptions::new(6, 3) };
        let batches: Vec<_> = set.chunks(7).collect();
        assert_eq!(fit_with(&batches, &options).unwrap(), fit_with(&set, &options).unwrap());
        assert_same_on_any_threads(|| fit_with(&set, &options).unwrap());
    }
}

#[test]
fn bad_input_and_cancellation_are_errors() {
    let options = GmmOptions::new(2, 0);
    let set = |columns| DescriptorSet::new(blobs(50, columns, 2, 1.0, 0)).unwrap();
    assert_refused(fit_with(&Vec::new(), &options), "no descriptors");
    assert_refused(fit_with(&vec![set(2), set(3)], &options), "50×3");
    assert_refused(fit_with(&set(2), &GmmOptions::new(0, 0)), "Gaussians is 0");
    let cancel = Progress::new(&|_| ControlFlow::Break(()));
    assert_refused(fit_gmm(&backend(), &set(2), &options, cancel), "cancelled");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_likelihood_does_not_fall_between_restarts(
        rows in 12..400_usize,
        columns in 1..20_usize,
        gaussians in 1..12_usize,
        spread in 0.0..8.0_f32,
        seed: u64,
    ) {
        let set = DescriptorSet::new(blobs(rows, columns, 3, spread, seed)).unwrap();
        let options = GmmOptions { tolerance: 0.0, max_steps: 20, ..GmmOptions::new(gaussians, seed) };
        let steps = fit_with(&set, &options).unwrap().steps;
        prop_assert!(steps.len() > 1);
        for [before, after] in steps.array_windows().filter(|[before, _]| before.restarted == 0) {
            let rounding = 1e-5 * (1.0 + before.log_likelihood.abs());
            prop_assert!(after.log_likelihood >= before.log_likelihood - rounding, "{steps:?}");
        }
    }
}
