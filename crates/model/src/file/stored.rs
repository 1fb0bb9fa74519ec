//! The tensors of a file that is being read.

use bytemuck::Pod;
use cfk_core::{Error, Gmm, Pca, Result, ensure};
use ndarray::{Array, ArrayD, Dimension, Ix1};
use safetensors::{Dtype, SafeTensors};

/// The tensors of a file that is being read.
pub struct Stored<'a>(pub SafeTensors<'a>);

impl Stored<'_> {
    pub fn optional_pca(&self, prefix: &str) -> Result<Option<Pca>> {
        self.0.tensor(&format!("{prefix}pca_basis")).is_ok().then(|| self.pca(prefix)).transpose()
    }

    pub fn pca(&self, prefix: &str) -> Result<Pca> {
        Ok(Pca { mean: self.floats(prefix, "pca_mean")?, basis: self.floats(prefix, "pca_basis")? })
    }

    pub fn gmm(&self, prefix: &str) -> Result<Gmm> {
        Gmm::new(
            self.floats(prefix, "weights")?,
            self.floats(prefix, "means")?,
            self.floats(prefix, "variances")?,
        )
    }

    /// Float64 is accepted because that is what NumPy and scikit-learn save.
    pub fn floats<D: Dimension>(&self, prefix: &str, name: &str) -> Result<Array<f32, D>> {
        let name = &format!("{prefix}{name}");
        if self.0.tensor(name).is_ok_and(|tensor| tensor.dtype() == Dtype::F64) {
            return Ok(self.array::<f64, D>(name, Dtype::F64)?.mapv(|value| value as f32));
        }
        self.array(name, Dtype::F32)
    }

    pub fn flat<T: Pod>(&self, prefix: &str, name: &str, dtype: Dtype) -> Result<Vec<T>> {
        Ok(self.array::<T, Ix1>(&format!("{prefix}{name}"), dtype)?.into_raw_vec_and_offset().0)
    }

    pub fn array<T: Pod, D: Dimension>(&self, name: &str, dtype: Dtype) -> Result<Array<T, D>> {
        let tensor = self
            .0
            .tensor(name)
            .map_err(|_| Error::Model(format!("the tensor {name} is missing")))?;
        ensure!(
            tensor.dtype() == dtype,
            Model,
            "{name} is {}, where {dtype} is wanted",
            tensor.dtype()
        );
        ArrayD::from_shape_vec(tensor.shape(), bytemuck::pod_collect_to_vec(tensor.data()))
            .and_then(ArrayD::into_dimensionality)
            .map_err(|_| {
                let (shape, axes) = (tensor.shape(), D::NDIM.unwrap_or_default());
                Error::Model(format!("{name} is {shape:?}, where {axes} axes are wanted"))
            })
    }
}
