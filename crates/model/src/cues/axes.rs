//! The shape around each point of a cloud, along the cloud's axes.

use cfk_core::neighbourhoods::{MOMENTS, Radii, SCALES};
use cfk_core::{Kind, Result};
use cfk_vision::neighbourhoods::Measured;
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::descriptor::{CloudDescriptor, Descriptor, Inputs, Reader, Recipe};
use super::local_shape::{LocalShape, half_extent};
use crate::Group;

/// For each point: where it is, the cloud's extent, and its neighbourhoods.
/// A cloud's mirror images in x and y have the same descriptors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Axes {
    /// How the neighbourhoods are described.
    pub shape: LocalShape,
}

impl Descriptor for Axes {
    fn for_inputs(inputs: &Inputs) -> Option<Self> {
        (inputs.kind == Kind::Clouds).then(Self::default)
    }

    fn name(&self) -> &'static str {
        "axes"
    }

    fn description(&self) -> &'static str {
        "local shape along x, y and z"
    }

    fn group(&self) -> Group {
        Group::Shape
    }

    fn dimensions(&self) -> usize {
        6 + SCALES * MOMENTS
    }

    fn reader(&self) -> Reader<'_> {
        Reader::Clouds(self)
    }

    fn recipe(&self) -> Recipe {
        LocalShape::RECIPE
    }

    fn validate(&self) -> Result<()> {
        self.shape.validate()
    }
}

impl CloudDescriptor for Axes {
    fn radii(&self) -> Radii {
        self.shape.radii
    }

    fn describe(&self, Measured { points, moments }: Measured) -> Array2<f32> {
        let [width, length, height] = [0, 1, 2].map(|axis| half_extent(points, axis));
        let mut values = Vec::with_capacity(points.len() * self.dimensions());
        for (&[x, y, z], moments) in points.iter().zip(moments) {
            values.extend([x.abs(), y.abs(), z, width, length, height]);
            let axes = [[x.signum(), 0.0], [0.0, y.signum()]];
            for sums in moments {
                values.extend(self.shape.values(sums, points.len(), axes, false));
            }
        }
        Array2::from_shape_vec((points.len(), self.dimensions()), values)
            .expect("a descriptor a point")
    }
}
