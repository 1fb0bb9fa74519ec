//! The shape around each point of a cloud, along and across the circles round its z axis.

use cfk_core::neighbourhoods::{MOMENTS, Radii, SCALES};
use cfk_core::{Kind, Result};
use cfk_vision::neighbourhoods::Measured;
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::descriptor::{CloudDescriptor, Descriptor, Inputs, Reader, Recipe};
use super::local_shape::{LocalShape, half_extent};
use crate::Group;

/// For each point: where it is, the cloud's extent, and its neighbourhoods.
/// A cloud's mirror images in x and y, and its turns about z, have the same descriptors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Rings {
    /// How the neighbourhoods are described.
    pub shape: LocalShape,
}

impl Descriptor for Rings {
    fn for_inputs(inputs: &Inputs) -> Option<Self> {
        (inputs.kind == Kind::Clouds).then(Self::default)
    }

    fn name(&self) -> &'static str {
        "rings"
    }

    fn description(&self) -> &'static str {
        "local shape along and across circles round the z axis"
    }

    fn group(&self) -> Group {
        Group::Shape
    }

    fn dimensions(&self) -> usize {
        4 + SCALES * MOMENTS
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

impl CloudDescriptor for Rings {
    fn radii(&self) -> Radii {
        self.shape.radii
    }

    fn describe(&self, Measured { points, moments }: Measured) -> Array2<f32> {
        let height = half_extent(points, 2);
        let reach = points.iter().map(|[x, y, _]| x.hypot(*y)).fold(0.0, f32::max);
        let mut values = Vec::with_capacity(points.len() * self.dimensions());
        for (&[x, y, z], moments) in points.iter().zip(moments) {
            let radius = (x * x + y * y).sqrt();
            values.extend([radius, z, reach, height]);
            let [x, y] = if radius > 0.0 { [x / radius, y / radius] } else { [1.0, 0.0] };
            let axes = [[x, y], [-y, x]];
            for sums in moments {
                values.extend(self.shape.values(sums, points.len(), axes, true));
            }
        }
        Array2::from_shape_vec((points.len(), self.dimensions()), values)
            .expect("a descriptor a point")
    }
}
