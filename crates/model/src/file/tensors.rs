//! The tensors of a file that is being written.

use std::borrow::Cow;

use bytemuck::Pod;
use cfk_core::{Gmm, Pca};
use ndarray::{ArrayRef, Dimension};
use safetensors::{Dtype, View};

/// The tensors of a file that is being written.
#[derive(Default)]
pub struct Tensors<'a>(pub Vec<(String, Tensor<'a>)>);

impl<'a> Tensors<'a> {
    pub fn add_pca(&mut self, prefix: &str, pca: Option<&'a Pca>) {
        if let Some(pca) = pca {
            self.add(prefix, "pca_mean", Dtype::F32, &pca.mean);
            self.add(prefix, "pca_basis", Dtype::F32, &pca.basis);
        }
    }

    pub fn add_mixture(&mut self, prefix: &str, pca: Option<&'a Pca>, gmm: &'a Gmm) {
        self.add_pca(prefix, pca);
        self.add(prefix, "weights", Dtype::F32, gmm.weights());
        self.add(prefix, "means", Dtype::F32, gmm.means());
        self.add(prefix, "variances", Dtype::F32, gmm.variances());
    }

    pub fn add<T: Pod, D: Dimension>(
        &mut self,
        prefix: &str,
        name: &str,
        dtype: Dtype,
        array: &'a ArrayRef<T, D>,
    ) {
        let bytes = match array.as_slice() {
            Some(values) => Cow::Borrowed(bytemuck::cast_slice(values)),
            None => array.iter().flat_map(bytemuck::bytes_of).copied().collect(),
        };
        self.0.push((
            format!("{prefix}{name}"),
            Tensor { dtype, shape: array.shape().into(), bytes },
        ));
    }

    pub fn add_flat<T: Pod>(&mut self, prefix: &str, name: &str, dtype: Dtype, values: &'a [T]) {
        let (shape, bytes) = (vec![values.len()], bytemuck::cast_slice(values).into());
        self.0.push((format!("{prefix}{name}"), Tensor { dtype, shape, bytes }));
    }
}

pub struct Tensor<'a> {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Cow<'a, [u8]>,
}

impl View for Tensor<'_> {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.bytes)
    }

    fn data_len(&self) -> usize {
        self.bytes.len()
    }
}
