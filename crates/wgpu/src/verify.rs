//! The check of a driver against a trusted backend, before any vector is believed.

use cfk_core::{
    Backend, CfkModel, CfkSettings, Error, FilterBank, Gmm, Modality, ModalityModel, Pca, Planes,
    Precision, Result, ensure,
};
use ndarray::{Array, Array1, Array2, Axis, ShapeBuilder};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

use crate::{GpuBackend, Variant};

impl GpuBackend {
    /// Encodes a small frame here and on `trusted`. If the cooperative kernels fail or disagree,
    /// gives the portable ones and a message that says so. If those do too, fails.
    pub fn verified(self, trusted: &dyn Backend) -> Result<(Self, Option<String>)> {
        let trial = Trial::new(trusted)?;
        let name = self.gpu.report.name.clone();
        let (backend, message) = match trial.run(&self) {
            Ok(()) => return Ok((self, None)),
            Err(fault) => (
                self.with(self.precision, Variant::Portable, self.tuning)?,
                format!("the {} kernels failed their check on {name} ({fault})", self.variant),
            ),
        };
        if self.variant == Variant::Portable || trial.run(&backend).is_err() {
            return Err(Error::Device(message));
        }
        Ok((backend, Some(format!("{message}; using the slower portable ones"))))
    }
}

struct Trial {
    model: CfkModel,
    planes: Planes,
    expected: Array1<f32>,
}

impl Trial {
    /// The paper's widths on a small image, so that the very pipelines of a real model are tried.
    fn new(trusted: &dyn Backend) -> Result<Self> {
        let settings = CfkSettings { image_size: 20, gaussians: 128, ..CfkSettings::default() };
        let CfkSettings { image_size, patch_size, filters, dimensions, gaussians, .. } = settings;
        let patch_len = patch_size * patch_size;
        let bank = FilterBank {
            patch_mean: noise(patch_len, 1) * 0.1,
            zca: Array2::eye(patch_len),
            centroids: noise((filters, patch_len), 2),
        };
        let pca = Pca { mean: noise(filters, 3), basis: noise((dimensions, filters), 4) };
        let depth = noise((1, image_size, image_size), 5) * 30.0 + 700.0;
        let descriptors = trusted.describer(&settings, &bank, &pca)?.describe(depth.view())?;
        let count = descriptors.nrows() as f32;
        let (mean, sigma) =
            (descriptors.sum_axis(Axis(0)) / count, descriptors.std_axis(Axis(0), 0.0));
        let gmm = Gmm::new(
            Array1::from_elem(gaussians, 1.0 / gaussians as f32),
            noise((gaussians, dimensions), 6) * 0.5 * &sigma + mean,
            ((noise((gaussians, dimensions), 7) * 0.2 + 1.0) * sigma).pow2(),
        )?;
        let part =
            ModalityModel { modality: Modality::Depth, filters: bank, pca, blocks: None, gmm };
        let model = CfkModel { settings, modalities: vec![part], depth_range: None };
        let xyz = Some(noise((3, image_size, image_size), 8));
        let planes = Planes { inputs: [None, None, Some(depth), None], xyz };
        let expected = encode(trusted, &model, &planes)?;
        Ok(Self { model, planes, expected })
    }

    fn run(&self, backend: &GpuBackend) -> Result<()> {
        let difference = encode(backend, &self.model, &self.planes)? - &self.expected;
        let error =
            f64::from(difference.dot(&difference) / self.expected.dot(&self.expected)).sqrt();
        // The trusted backend may itself be as far off as the fast precision allows.
        let allowed = backend.precision.tolerance() + Precision::Fast.tolerance();
        ensure!(error <= allowed, Device, "a vector has a relative error of {error:.1e}");
        Ok(())
    }
}

fn encode(backend: &dyn Backend, model: &CfkModel, planes: &Planes) -> Result<Array1<f32>> {
    let mut row = vec![0.0; model.row_len()];
    backend.frame_encoder(model, None)?.encode_planes(std::slice::from_ref(planes), &mut row)?;
    Ok(row.into())
}

/// Values spread evenly over ±1.
fn noise<S: ShapeBuilder>(shape: S, seed: u64) -> Array<f32, S::Dim> {
    let mut generator = Pcg32::seed_from_u64(seed);
    Array::from_shape_simple_fn(shape, || generator.random_range(-1.0..1.0))
}

#[cfg(test)]
mod tests {
    use cfk_reference::Reference;

    use super::*;
    use crate::GpuOptions;

    #[test]
    fn cooperative_kernels_that_fail_give_way_to_the_portable_ones() {
        // A device without the feature stands in for a driver that cannot compile them.
        let adapter = crate::adapter::ranked().into_iter().next().expect("an adapter");
        let (device, queue) =
            pollster::block_on(adapter.request_device(&Default::default())).unwrap();
        let sound =
            GpuBackend::on_device(&adapter, &device, &queue, &GpuOptions::default()).unwrap();
        let faulty = GpuBackend { variant: Variant::Cooperative16, ..sound };
        let (backend, message) = faulty.verified(&Reference).unwrap();
        assert_eq!(backend.variant(), Variant::Portable);
        assert!(message.unwrap().starts_with("the cooperative 16×16 kernels failed their check"));

        let mut trial = Trial::new(&Reference).unwrap();
        trial.expected *= 1.03;
        assert!(trial.run(&backend).unwrap_err().to_string().contains("relative error of 2.9e-2"));
    }
}
