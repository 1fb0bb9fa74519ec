//! What the CPU, the GPU and the reference each implement.
//!
//! Outputs are one row for each input, one after another. Callers pass validated models and
//! outputs of exactly that length; any number of inputs is accepted. On one machine a row's bytes
//! depend on its input alone, not on the batch or the number of threads.

use std::sync::Arc;
use std::time::Duration;

use half::f16;
use half::slice::HalfFloatSliceExt;
use ndarray::{Array2, ArrayView3, Axis};

use crate::neighbourhoods::{Radii, Sample};
use crate::{
    Assignment, CfkModel, CfkSettings, Cloud, DescriptorSet, FilterBank, FisherModel, Frame, Gmm,
    GridSettings, Linear, Pca, Planes, Result, Statistics,
};

/// A device with the kernels, at a precision that was chosen when it was opened.
pub trait Backend: Send + Sync {
    /// The device and the kernel variant, for people to read.
    fn name(&self) -> String;

    /// Whether the kernels run on the calling threads, so that a tiny call costs no round trip.
    fn runs_on_host(&self) -> bool {
        false
    }

    /// Readies `model` for frames.
    fn frame_encoder(&self, model: &CfkModel) -> Result<Box<dyn FrameEncoder>>;

    /// Readies the stages up to PCA alone. The descriptors have as many dimensions as `pca` has
    /// outputs, so [`Pca::identity`] gives the normalised responses.
    fn describer(
        &self,
        settings: &CfkSettings,
        filters: &FilterBank,
        pca: &Pca,
    ) -> Result<Box<dyn Describer>>;

    /// Readies `model` for descriptor sets.
    fn set_encoder(&self, model: &FisherModel) -> Result<Box<dyn SetEncoder>>;

    /// Readies 3DmFV for clouds.
    fn cloud_encoder(&self, settings: &GridSettings) -> Result<Box<dyn CloudEncoder>>;

    /// Writes [`SUMS`](crate::neighbourhoods::SUMS) moments for each sample.
    fn neighbourhoods(&self, samples: &[Sample], radii: &Radii, sums: &mut [f32]) -> Result<()>;

    /// Posteriors and their weighted sums: the E-step of EM and, with hard assignment and equal
    /// variances and weights, of k-means.
    fn statistics(
        &self,
        gmm: &Gmm,
        assignment: Assignment,
        set: &DescriptorSet,
    ) -> Result<Statistics>;
}

/// From frames to rows of [`CfkModel::row_len`] values, or to scores.
pub trait FrameEncoder: Send + Sync {
    /// The number of frames in a call that keeps the device busy.
    fn batch_size(&self) -> usize;

    /// Encodes prepared planes.
    fn encode_planes(&self, planes: &[Planes], rows: &mut [f32]) -> Result<()>;

    /// Prepares and encodes frames.
    fn encode(&self, frames: &[Frame], rows: &mut [f32]) -> Result<()>;

    /// Like [`encode`](Self::encode), rounded to f16.
    fn encode_f16(&self, frames: &[Frame], rows: &mut [f16]) -> Result<()> {
        let mut wide = vec![0.0; rows.len()];
        self.encode(frames, &mut wide)?;
        rows.convert_from_f32_slice(&wide);
        Ok(())
    }

    /// Writes the `[frames, modalities, classes]` scores of one scorer for each modality. It is a
    /// fast path: a device sends back no vectors, and keeps the weights while the `Arc` is the same.
    fn score(&self, frames: &[Frame], scorers: &Arc<[Linear]>, scores: &mut [f32]) -> Result<()>;
}

/// The time that one stage took for a whole batch.
#[derive(Clone, Debug)]
pub struct StageTime {
    /// The stage's name.
    pub stage: &'static str,
    /// The time spent in it.
    pub elapsed: Duration,
}

/// From one modality's planes to descriptors.
pub trait Describer: Send + Sync {
    /// Turns `[channels, size, size]` planes into `[side², dimensions]` descriptors, row by row
    /// of the image.
    fn describe(&self, planes: ArrayView3<f32>) -> Result<Array2<f32>>;

    /// Only those rows of [`describe`](Self::describe), each below side².
    fn describe_at(&self, planes: ArrayView3<f32>, places: &[usize]) -> Result<Array2<f32>> {
        Ok(self.describe(planes)?.select(Axis(0), places))
    }
}

/// From descriptor sets to rows of [`FisherModel::vector_len`] values.
pub trait SetEncoder: Send + Sync {
    /// Encodes sets, which may differ in size.
    fn encode(&self, sets: &[DescriptorSet], rows: &mut [f32]) -> Result<()>;
}

/// From clouds to rows of [`GridSettings::vector_len`] values.
pub trait CloudEncoder: Send + Sync {
    /// Encodes clouds, which may differ in size.
    fn encode(&self, clouds: &[Cloud], rows: &mut [f32]) -> Result<()>;
}
