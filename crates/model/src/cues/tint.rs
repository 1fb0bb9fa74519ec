//! The absolute colours of a frame's object, which patch normalisation discards.

use cfk_core::{Frame, Intrinsics, Modality, Result, ensure};
use cfk_vision::sampling::evenly;
use cfk_vision::{Silhouette, rescale};
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::descriptor::{Descriptor, FrameDescriptor, Inputs, Reader, Recipe};
use super::jitter::{self, jitter};
use crate::{Emphasis, Group};

/// The red, green and blue of pixels on the object, or else in the middle of the image.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Tint {
    /// The depth camera, if the frames have depth. Without it no object is looked for.
    pub camera: Option<Intrinsics>,
    /// Pixels that are sampled.
    pub pixels: usize,
    /// The deviation of their jitter, in levels of 255.
    pub spread: f64,
    /// The fraction of each side that lies before the middle of the image, and after it.
    pub margin: f64,
}

impl Descriptor for Tint {
    fn for_inputs(inputs: &Inputs) -> Option<Self> {
        let has_colour = inputs.modalities.iter().any(|modality| !modality.is_shape());
        has_colour.then_some(Self {
            camera: inputs.camera,
            pixels: 1024,
            spread: 2.0,
            margin: 0.25,
        })
    }

    fn name(&self) -> &'static str {
        "tint"
    }

    fn description(&self) -> &'static str {
        "the object's absolute colour"
    }

    fn group(&self) -> Group {
        Group::Colour
    }

    fn dimensions(&self) -> usize {
        3
    }

    fn reader(&self) -> Reader<'_> {
        Reader::Frames(self)
    }

    fn emphasis(&self) -> Emphasis {
        Emphasis { fusion: 0.3, search: 2.0 }
    }

    fn recipe(&self) -> Recipe {
        jitter::RECIPE
    }

    fn set_camera(&mut self, camera: Intrinsics) {
        self.camera = self.camera.and(Some(camera));
    }

    fn validate(&self) -> Result<()> {
        let usable = (1..=jitter::MOST).contains(&self.pixels)
            && (0.0..=255.0).contains(&self.spread)
            && (0.0..0.5).contains(&self.margin);
        ensure!(usable, Model, "a tint cannot be described by {self:?}");
        self.camera.iter().try_for_each(Intrinsics::validate)
    }
}

impl FrameDescriptor for Tint {
    fn modalities(&self) -> Vec<Modality> {
        [Modality::Rgb].into_iter().chain(self.camera.map(|_| Modality::Depth)).collect()
    }

    fn describe(&self, frame: &Frame, silhouette: Option<&Silhouette>) -> Array2<f32> {
        let color = frame.color.as_ref().expect("the frame was validated");
        let (height, width, _) = color.dim();
        let silhouette = self.camera.and(silhouette);
        let mask = silhouette.map(|silhouette| rescale(silhouette.mask.view(), (height, width)));
        let marked = mask.iter().flatten().zip(0_u32..).filter(|(on, _)| **on);
        let mut places: Vec<_> = marked.map(|(_, place)| place).collect();
        if places.is_empty() {
            let margin = |side: usize| (self.margin * side as f64) as usize;
            let middle = |side: usize| margin(side)..side - margin(side);
            let row = |row| middle(width).map(move |column| (row * width + column) as u32);
            places.extend(middle(height).flat_map(row));
        }
        let pixel = |(index, place): (usize, u32)| {
            let (row, column, noise) =
                (place as usize / width, place as usize % width, jitter(index));
            [0, 1, 2]
                .map(|at| (f64::from(color[[row, column, at]]) + self.spread * noise[at]) as f32)
        };
        Vec::from_iter(evenly(&places, self.pixels).enumerate().map(pixel)).into()
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, Axis};

    use super::*;

    #[test]
    fn the_tint_is_of_the_object_or_else_of_the_middle() {
        let frame = Frame {
            color: Some(Array3::from_shape_fn((40, 40, 3), |(row, _, channel)| {
                (if row < 10 { 200 } else { 50 }) + 10 * channel as u8
            })),
            depth: Some(Array2::from_elem((20, 20), 700.0)),
            mask: Some(Array2::from_shape_fn((20, 20), |(row, _)| row < 5)),
            ..Frame::default()
        };
        let tint = Tint::for_inputs(&Inputs::frames(&Modality::ALL, Intrinsics::KINECT)).unwrap();
        for (silhouette, red) in [(Silhouette::of(&frame), 200.0), (None, 50.0)] {
            let mean = tint.describe(&frame, silhouette.as_ref()).mean_axis(Axis(0)).unwrap();
            assert_eq!(mean.round().to_vec(), [red, red + 10.0, red + 20.0]);
        }
    }
}
