//! What every cue answers.

use cfk_core::neighbourhoods::Radii;
use cfk_core::{Backend, Cloud, DescriptorSet, Frame, Intrinsics, Kind, Modality, Result};
use cfk_vision::Silhouette;
use cfk_vision::neighbourhoods::{Measured, Neighbourhoods};
use ndarray::Array2;
use rayon::prelude::*;

use crate::{Emphasis, Group};

/// A cue's settings, which a model stores whole.
pub trait Descriptor: Send + Sync + 'static {
    /// The settings of a new model, if `inputs` have this cue.
    fn for_inputs(inputs: &Inputs) -> Option<Self>
    where
        Self: Sized;

    /// The name of its part and its tensors.
    fn name(&self) -> &'static str;

    /// What it measures, in a few words for a reader of results.
    fn description(&self) -> &'static str;

    /// What it is fused with first.
    fn group(&self) -> Group;

    /// How much it counts beside the other parts.
    fn emphasis(&self) -> Emphasis {
        Emphasis::USUAL
    }

    /// Values in a descriptor.
    fn dimensions(&self) -> usize;

    /// What it is taken from, and how.
    fn reader(&self) -> Reader<'_>;

    /// How its mixture is learned.
    fn recipe(&self) -> Recipe;

    /// Replaces the depth camera, if it uses one.
    fn set_camera(&mut self, _camera: Intrinsics) {}

    /// Checks that descriptors can be taken with these settings, which may come from any file.
    fn validate(&self) -> Result<()>;
}

/// A cue, as the kind of input that it reads.
#[derive(Clone, Copy)]
pub enum Reader<'a> {
    /// It reads frames, on the host.
    Frames(&'a dyn FrameDescriptor),
    /// It reads the neighbourhoods of clouds, which a backend measures.
    Clouds(&'a dyn CloudDescriptor),
}

/// A cue of frames.
pub trait FrameDescriptor: Sync {
    /// Modalities that are made from the images that it reads.
    fn modalities(&self) -> Vec<Modality>;

    /// The `[N, dimensions]` descriptors of a frame that was validated for those modalities, and
    /// whose `silhouette` was found if one of them is of depth.
    fn describe(&self, frame: &Frame, silhouette: Option<&Silhouette>) -> Array2<f32>;

    /// Validates `frame`, finds its object and describes it.
    fn describe_frame(&self, frame: &Frame) -> Result<DescriptorSet<'static>> {
        let modalities = self.modalities();
        frame.validate(&modalities)?;
        let has_depth = modalities.iter().any(|modality| modality.is_shape());
        DescriptorSet::new(
            self.describe(frame, has_depth.then(|| Silhouette::of(frame)).flatten().as_ref()),
        )
    }
}

/// A cue of clouds.
pub trait CloudDescriptor: Sync {
    /// The radii that the neighbourhoods must be measured at.
    fn radii(&self) -> Radii;

    /// The `[points, dimensions]` descriptors of a cloud.
    fn describe(&self, cloud: Measured) -> Array2<f32>;

    /// The descriptors of each cloud that was measured.
    fn describe_all(&self, measured: &Neighbourhoods) -> Result<Vec<DescriptorSet<'static>>> {
        measured.clouds().map(|cloud| DescriptorSet::new(self.describe(cloud))).collect()
    }

    /// Measures `clouds` on `backend`, and describes them.
    fn describe_clouds(
        &self,
        backend: &dyn Backend,
        clouds: &[Cloud],
    ) -> Result<Vec<DescriptorSet<'static>>> {
        let mut measured = Neighbourhoods::default();
        measured.measure(backend, clouds, &self.radii())?;
        self.describe_all(&measured)
    }
}

/// What a training's inputs offer.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Inputs<'a> {
    /// What they are.
    pub kind: Kind,
    /// The modalities that are learned, if they are frames.
    pub modalities: &'a [Modality],
    /// The depth camera, if one of those is of depth.
    pub camera: Option<Intrinsics>,
}

impl<'a> Inputs<'a> {
    /// Frames with these modalities.
    pub fn frames(modalities: &'a [Modality], camera: Intrinsics) -> Self {
        let has_depth = modalities.iter().any(|modality| modality.is_shape());
        Self { kind: Kind::Frames, modalities, camera: has_depth.then_some(camera) }
    }

    /// Inputs with no modalities.
    pub fn of_kind(kind: Kind) -> Self {
        Self { kind, modalities: &[], camera: None }
    }
}

/// How a cue's mixture is learned.
#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    /// Its Gaussians, given enough descriptors.
    pub gaussians: usize,
    /// From the numbers of Gaussians and of training inputs to a factor on the variances that EM
    /// found. A Gaussian that fits only a few inputs fits them so well that their gradients cancel,
    /// and a wider one still tells which inputs lie in it.
    pub widening: fn(usize, usize) -> f32,
}
