//! Mixtures that other tools have fitted.

use std::path::Path;

use cfk_core::{Gmm, Result, ensure, limits};
use ndarray::Ix2;

use super::{Array, describe, take_named};
use crate::content::invalid;

const WEIGHTS: &[&str] = &["weights", "weights_", "priors"];
const MEANS: &[&str] = &["means", "means_", "mu"];
const VARIANCES: &[&str] = &["variances", "covariances", "covariances_", "covars", "covars_"];

/// Reads a `.npz` of `[M]` weights and `[M, D]` means and variances, under the names that
/// scikit-learn or VLFeat give them. Spherical `[M]` variances are widened.
pub fn read_gmm(path: &Path) -> Result<Gmm> {
    from_arrays(Array::all_in(path)?).map_err(|error| error.in_file(path))
}

fn from_arrays(mut arrays: Vec<Array>) -> Result<Gmm> {
    let contents = describe(&arrays);
    let mut read = |names: &[&str]| {
        let Some(array) = take_named(&mut arrays, names) else {
            refuse!("it has no array named {}; its arrays are {contents}", names.join(" or "))
        };
        let (shape, most) =
            (&array.header.shape, limits::MAX_GAUSSIANS.max(limits::MAX_DIMENSIONS));
        let name = &array.name;
        ensure!(
            shape.len() <= 2,
            Input,
            "{name} has the shape {shape:?}; only diagonal mixtures are read"
        );
        let fits = shape.iter().all(|&side| side <= most);
        ensure!(fits, Input, "{name} has the shape {shape:?}, over the limit of {most} a side");
        array.read(None, |value| value as f32)
    };
    let (weights, means, variances) = (read(WEIGHTS)?, read(MEANS)?, read(VARIANCES)?);
    let shape = means.shape().to_vec();
    let Ok(means) = means.into_dimensionality::<Ix2>() else {
        refuse!("the means have the shape {shape:?}, where Gaussians × dimensions is wanted")
    };
    let variances = match variances.shape() {
        &[gaussians] => {
            ndarray::Array2::from_shape_fn((gaussians, means.ncols()), |(at, _)| variances[[at]])
        }
        _ => variances.into_dimensionality().map_err(invalid)?,
    };
    let [means, variances] =
        [means, variances].map(|matrix| matrix.as_standard_layout().into_owned());
    Gmm::new(weights.into_iter().collect(), means, variances)
}
