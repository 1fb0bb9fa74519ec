use cfk_core::{DescriptorSet, FilterBank, Pca, Progress, Result};
use cfk_learn::{Descriptors, Projected, fit_pca, learn_filters, project};
use cfk_reference::relative_error;
use ndarray::{Array2, Axis, array, s};

use crate::{assert_refused, assert_same_on_any_threads, backend, blobs, noise};

fn pca(data: &dyn Descriptors, dimensions: usize) -> Result<Pca> {
    fit_pca(data, dimensions, Progress::default())
}

fn filters(patches: &Array2<f32>, count: usize) -> Result<FilterBank> {
    learn_filters(&backend(), patches.clone(), count, 0, Progress::default())
}

fn covariance(rows: &Array2<f64>) -> Array2<f64> {
    let centred = rows - rows.mean_axis(Axis(0)).unwrap();
    centred.t().dot(&centred) / rows.nrows() as f64
}

#[test]
fn pca_finds_the_widest_uncorrelated_directions() {
    // Enough rows for two batches, which drift apart, far from the origin.
    let mut points = noise(120_000, 37, 0) + 1000.0;
    for (index, mut point) in points.rows_mut().into_iter().enumerate() {
        point[30] += 3.0 * (point[2] - 1000.0);
        point[20] += index as f32 / 4000.0;
    }
    let set = DescriptorSet::new(points).unwrap();
    let fitted = pca(&set, 3).unwrap();
    assert!(relative_error(&fitted.basis.dot(&fitted.basis.t()), &Array2::<f32>::eye(3)) < 1e-6);
    let projected = project(&fitted, &set).unwrap().rows().mapv(f64::from);
    assert!(projected.mean_axis(Axis(0)).unwrap().iter().all(|mean| mean.abs() < 1e-3));
    let found = covariance(&projected);
    assert!(relative_error(&found, &Array2::from_diag(&found.diag())) < 1e-5);
    // An even spread over 30 has a variance of 75; [[1, 3], [3, 10]] has an eigenvalue of 10.908.
    assert!(relative_error(found.diag(), &[76.0, 10.908, 1.0]) < 3e-3, "{found}");
    assert_eq!(pca(&set.chunks(999).collect::<Vec<_>>(), 3).unwrap(), fitted);
    assert_same_on_any_threads(|| pca(&set, 3).unwrap());
    assert_refused(pca(&set, 38), "38 of the descriptors' 37");
}

#[test]
fn pca_follows_weights_and_projection_keeps_them() {
    let set = DescriptorSet::new(array![[0.0, 0.0], [3.0, 4.0], [50.0, -9.0]]).unwrap();
    let set = set.with_weights(array![3.0, 1.0, 0.0]).unwrap();
    let fitted = pca(&set, 1).unwrap();
    assert!(relative_error(&fitted.mean, &[0.75, 1.0]) < 1e-6);
    assert!(relative_error(&fitted.basis, &[0.6, 0.8]) < 1e-6);
    let again = pca(&Projected { pca: &fitted, data: &set }, 1).unwrap();
    assert!(again.mean[0].abs() < 1e-6);
}

#[test]
fn filters_are_the_clusters_of_whitened_patches() {
    let patches = blobs(20_000, 25, 4, 20.0, 0) + 700.0;
    let bank = filters(&patches, 4).unwrap();
    let mut normalised = patches.mapv(f64::from);
    for mut patch in normalised.rows_mut() {
        patch -= patch.mean().unwrap();
        patch /= (patch.var(1.0) + 10.0).sqrt();
    }
    // ZCA is the symmetric matrix that turns the covariance plus ε into the identity.
    let (zca, identity) = (bank.zca.mapv(f64::from), Array2::<f64>::eye(25));
    let padded = covariance(&normalised) + 0.1 * &identity;
    assert!(relative_error(&zca.dot(&padded).dot(&zca), &identity) < 1e-4);
    assert!(relative_error(zca.t(), &zca) < 1e-6);
    let whitened = (normalised - bank.patch_mean.mapv(f64::from)).dot(&zca);
    for cluster in 0..4 {
        let mean = whitened
            .slice(s![cluster..;4, ..])
            .mean_axis(Axis(0))
            .unwrap()
            .mapv(|mean| mean as f32);
        assert!(
            bank.centroids.rows().into_iter().any(|centre| relative_error(centre, &mean) < 1e-3)
        );
    }
    assert_same_on_any_threads(|| filters(&patches, 4).unwrap());
}

#[test]
fn flat_patches_give_no_filters() {
    assert_refused(
        filters(&Array2::from_elem((100, 9), 7.0), 8),
        "8 filters cannot be learned from 1 distinct",
    );
}
