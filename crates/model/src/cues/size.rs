//! The physical size of a frame's object, which resizing discards.

use cfk_core::{Frame, Intrinsics, Modality, Result, ensure};
use cfk_vision::{Measurement, Silhouette};
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::descriptor::{Descriptor, FrameDescriptor, Inputs, Reader, Recipe};
use super::jitter::{self, jitter};
use crate::{Emphasis, Group};

/// Points around the logs of the object's height, width and length.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Size {
    /// The depth camera.
    pub camera: Intrinsics,
    /// How many there are.
    pub points: usize,
    /// In the log of a length. The points lie from the first to the second of these around the
    /// size, so that two sizes are the more alike the nearer they are.
    pub spreads: [f64; 2],
    /// The factor on the height, which changes far less with the view than an outline does.
    pub height_weight: f64,
    /// In millimetres, added to the height and the outline: depth cameras tell nothing smaller.
    pub floors: [f64; 3],
    /// How the lengths are measured.
    pub measurement: Measurement,
}

impl Descriptor for Size {
    fn for_inputs(inputs: &Inputs) -> Option<Self> {
        Some(Self {
            camera: inputs.camera?,
            points: 256,
            spreads: [0.1, 0.4],
            height_weight: 3.0,
            floors: [10.0, 1.0, 1.0],
            measurement: Measurement::default(),
        })
    }

    fn name(&self) -> &'static str {
        "size"
    }

    fn description(&self) -> &'static str {
        "the object's size in millimetres"
    }

    fn group(&self) -> Group {
        Group::Shape
    }

    fn dimensions(&self) -> usize {
        3
    }

    fn reader(&self) -> Reader<'_> {
        Reader::Frames(self)
    }

    fn emphasis(&self) -> Emphasis {
        Emphasis { fusion: 0.5, search: 3.0 }
    }

    fn recipe(&self) -> Recipe {
        jitter::RECIPE
    }

    fn set_camera(&mut self, camera: Intrinsics) {
        self.camera = camera;
    }

    fn validate(&self) -> Result<()> {
        let mut factors = self.spreads.iter().chain(&self.floors).chain([&self.height_weight]);
        let usable = (1..=jitter::MOST).contains(&self.points)
            && factors.all(|factor| (1e-6..=1e6).contains(factor));
        ensure!(usable, Model, "a size cannot be described by {self:?}");
        self.measurement.validate()?;
        self.camera.validate()
    }
}

impl FrameDescriptor for Size {
    fn modalities(&self) -> Vec<Modality> {
        vec![Modality::Depth]
    }

    fn describe(&self, frame: &Frame, silhouette: Option<&Silhouette>) -> Array2<f32> {
        let silhouette = silhouette.expect("a frame with depth has a silhouette");
        let size = silhouette.size(frame.camera_or(&self.camera), frame.corner, &self.measurement);
        let mut centre = [0, 1, 2].map(|axis| (size[axis] + self.floors[axis]).ln());
        centre[0] *= self.height_weight;
        let [least, most] = self.spreads;
        let point = |index| {
            let spread = least * (most / least).powf(index as f64 / self.points as f64);
            let noise = jitter(index);
            [0, 1, 2].map(|axis| (centre[axis] + spread * noise[axis]) as f32)
        };
        Vec::from_iter((0..self.points).map(point)).into()
    }
}
