//! A camera frame, and the planes that are made from it.

use std::fmt;

use ndarray::{Array2, Array3, ArrayView3};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, ensure, limits};

/// A colour image, a depth image, or both. The images may differ in resolution, but not in shape.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// `[height, width, 3]`: red, green, blue.
    pub color: Option<Array3<u8>>,
    /// `[height, width]` in millimetres. A value that is not positive and finite is a hole.
    pub depth: Option<Array2<f32>>,
    /// `[height, width]`: true on the object.
    pub mask: Option<Array2<bool>>,
    /// The 0-based (x, y) of this crop's corner in the full depth image. Without one, the crop
    /// is taken to lie on the optical axis.
    pub corner: Option<[f32; 2]>,
    /// The camera that took it, where that is known. It takes the place of a model's camera.
    pub camera: Option<Intrinsics>,
    /// The median depth of the whole frame, if this is one object of it, and its unit was assumed or
    /// the object holds no depth.
    pub uncropped_depth: Option<f32>,
    /// The (height, width) of the whole depth image, if this is one object of it.
    pub uncropped_size: Option<(usize, usize)>,
    /// Whether the depth's unit was assumed from its number type, rather than given.
    pub depth_unit_assumed: bool,
}

impl Frame {
    /// Whether a depth value is a distance, rather than a hole.
    #[inline]
    pub fn is_distance(depth: f32) -> bool {
        depth > 0.0 && depth.is_finite()
    }

    /// The camera to measure with: the frame's own, or else `usual`.
    pub fn camera_or<'a>(&'a self, usual: &'a Intrinsics) -> &'a Intrinsics {
        self.camera.as_ref().unwrap_or(usual)
    }

    /// The memory that its images take.
    pub fn bytes(&self) -> usize {
        self.color.as_ref().map_or(0, |color| color.len())
            + self.depth.as_ref().map_or(0, |depth| depth.len() * size_of::<f32>())
            + self.mask.as_ref().map_or(0, |mask| mask.len())
    }

    /// Whether the frame has the image that `modality` is made from.
    pub fn offers(&self, modality: Modality) -> bool {
        if modality.is_shape() { self.depth.is_some() } else { self.color.is_some() }
    }

    /// Checks that the frame can give planes for all of `modalities`.
    ///
    /// # Errors
    /// [`Error::Input`] for an image that is missing, too large, of another shape or all holes.
    pub fn validate(&self, modalities: &[Modality]) -> Result<()> {
        if let Some(missing) = modalities.iter().find(|&&modality| !self.offers(modality)) {
            let image = if missing.is_shape() { "depth" } else { "colour" };
            return Err(Error::input(format!(
                "the model needs a {image} image, and none was given"
            )));
        }
        self.validate_sizes()?;
        if let Some(camera) = &self.camera {
            camera.validate().map_err(Error::input)?;
        }
        if let Some(corner) = self.corner {
            let near = corner.iter().all(|offset| offset.abs() <= 1e6);
            ensure!(near, Input, "the crop's corner {corner:?} is not a pixel position");
        }
        if let Some(depth) = self.depth.as_ref().filter(|_| modalities.iter().any(|m| m.is_shape()))
        {
            let farthest = farthest(depth);
            ensure!(farthest > 0.0, Input, "the depth image is all holes: it holds no distance");
            let most = limits::MAX_DEPTH;
            ensure!(
                farthest <= most,
                Input,
                "a depth of {farthest:e} mm is over the limit of {most:e}"
            );
        }
        Ok(())
    }

    fn validate_sizes(&self) -> Result<()> {
        if let Some(channels) = self.color.as_ref().map(|color| color.dim().2) {
            ensure!(channels == 3, Input, "the colour image has {channels} channels, not 3");
        }
        Self::validate_shapes(
            self.color.as_ref().map(|color| (color.dim().0, color.dim().1)),
            self.depth.as_ref().map(Array2::dim),
            self.mask.as_ref().map(Array2::dim),
        )
    }

    /// Whether images of these (height, width) can show the same view.
    pub fn have_one_shape(first: (usize, usize), second: (usize, usize)) -> bool {
        // Scaling rounds each side by up to half a pixel, and sensors pad: 1296×968 goes with 640×480.
        let rounding = (first.0 + first.1).max(second.0 + second.1) / 2;
        let (across, down) = (first.1 * second.0, second.1 * first.0);
        across.abs_diff(down) <= rounding + across.max(down) / 200
    }

    /// Checks that the camera which would measure this object can have taken the whole frame. It is
    /// the frame's own, or else `usual`.
    ///
    /// # Errors
    /// [`Error::Input`] if its principal point is far from the middle of that frame.
    pub fn validate_camera(&self, usual: &Intrinsics) -> Result<()> {
        match self.uncropped_size.filter(|&size| Self::is_sensor_sized(size)) {
            Some(size) => self.camera_or(usual).validate_for(size),
            None => Ok(()),
        }
    }

    /// Whether an image of this (height, width) is as large as the coarsest depth sensor's.
    pub fn is_sensor_sized((height, width): (usize, usize)) -> bool {
        height * width >= 224 * 171
    }

    /// Checks that images of these (height, width) are within the limit, and of one shape.
    pub fn validate_shapes(
        color: Option<(usize, usize)>,
        depth: Option<(usize, usize)>,
        mask: Option<(usize, usize)>,
    ) -> Result<()> {
        let sizes = [("colour image", color), ("depth image", depth), ("mask", mask)];
        let mut first = None;
        for (name, (height, width)) in
            sizes.into_iter().filter_map(|(name, size)| Some((name, size?)))
        {
            let most = limits::MAX_PIXELS;
            ensure!(
                (1..=most).contains(&(height * width)),
                Input,
                "the {name} is {width}×{height}; it must have from 1 to {most} pixels"
            );
            let (other, other_height, other_width) = *first.get_or_insert((name, height, width));
            let advice = match name {
                "depth image" => "; register the depth to the colour image first",
                _ => "",
            };
            ensure!(
                Self::have_one_shape((height, width), (other_height, other_width)),
                Input,
                "the {other} is {other_width}×{other_height} and the {name} is {width}×{height}, \
                 which are different shapes{advice}"
            );
        }
        Ok(())
    }
}

/// The greatest distance, or 0.
fn farthest(depth: &Array2<f32>) -> f32 {
    let farther = |far: f32, z: f32| if (z > far) & (z < f32::INFINITY) { z } else { far };
    let Some(values) = depth.as_slice_memory_order() else {
        return depth.fold(0.0, |far, &z| farther(far, z));
    };
    // Separate maxima vectorise.
    let (chunks, rest) = values.as_chunks::<16>();
    let mut lanes = [0.0; 16];
    for chunk in chunks {
        lanes.iter_mut().zip(chunk).for_each(|(far, &z)| *far = farther(*far, z));
    }
    lanes.iter().chain(rest).fold(0.0, |far, &z| farther(far, z))
}

/// The median of an even sample of the frame's distances, in millimetres.
pub fn median_depth(frame: &Frame) -> Option<f32> {
    const SAMPLES: usize = 4096;
    let depth = frame.depth.as_ref()?;
    let every = |step: usize| {
        Vec::from_iter(depth.iter().step_by(step).copied().filter(|&z| Frame::is_distance(z)))
    };
    let mut sample = every((depth.len() / SAMPLES) | 1);
    if sample.len() < SAMPLES / 64 {
        // The sample says too little of an image that is nearly all holes.
        sample = every(1);
    }
    let middle = sample.len().checked_sub(1)? / 2;
    Some(*sample.select_nth_unstable_by(middle, f32::total_cmp).1)
}

/// A pinhole camera, in pixels of the full depth image, counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Intrinsics {
    /// The horizontal focal length.
    pub fx: f32,
    /// The vertical focal length.
    pub fy: f32,
    /// The principal point's column.
    pub cx: f32,
    /// The principal point's row.
    pub cy: f32,
}

impl Intrinsics {
    /// The Kinect that recorded the Washington set.
    pub const KINECT: Self = Self { fx: 570.3, fy: 570.3, cx: 319.0, cy: 239.0 };

    /// The (x, y) of a crop's first pixel relative to the principal point.
    pub fn origin(&self, corner: Option<[f32; 2]>, width: usize, height: usize) -> [f32; 2] {
        match corner {
            Some([x0, y0]) => [x0 - self.cx, y0 - self.cy],
            None => [width, height].map(|side| (1.0 - side as f32) / 2.0),
        }
    }

    /// The same camera for its image resized from one (height, width) to another.
    #[must_use]
    pub fn resized(&self, from: (usize, usize), to: (usize, usize)) -> Self {
        let axis = |focal: f32, centre: f32, from: usize, to: usize| {
            let scale = to as f64 / from as f64;
            // It is the image's edge, half a pixel before the first, that stays in place.
            ((f64::from(focal) * scale) as f32, ((f64::from(centre) + 0.5) * scale - 0.5) as f32)
        };
        let ((fx, cx), (fy, cy)) =
            (axis(self.fx, self.cx, from.1, to.1), axis(self.fy, self.cy, from.0, to.0));
        Self { fx, fy, cx, cy }
    }

    /// Checks that this camera can have taken a whole image of this (height, width).
    ///
    /// # Errors
    /// [`Error::Input`] if the principal point is far from its middle.
    pub fn validate_for(&self, (height, width): (usize, usize)) -> Result<()> {
        // The default is right for one size alone; a calibration may be well off centre.
        let (whose, slack) = match *self == Self::KINECT {
            true => ("a Kinect's camera is assumed", 0.05),
            false => ("the camera is for another size", 0.2),
        };
        let Self { cx, cy, .. } = *self;
        let is_central = |centre: f32, side: usize| (centre / side as f32 - 0.5).abs() <= slack;
        ensure!(
            is_central(cx, width) && is_central(cy, height),
            Input(Intrinsics),
            "the depth image is {width}×{height}, and {whose}, with its centre at ({cx}, {cy}); \
             give the intrinsics of the camera that took it"
        );
        Ok(())
    }

    /// Checks that the values can be a camera's.
    pub fn validate(&self) -> Result<()> {
        let Self { fx, fy, cx, cy } = *self;
        ensure!(
            [fx, fy].iter().all(|f| (1.0..=1e6).contains(f))
                && [cx, cy].iter().all(|c| c.abs() <= 1e6),
            Setting(Intrinsics),
            "fx = {fx}, fy = {fy}, cx = {cx}, cy = {cy} are not a camera's intrinsics in pixels"
        );
        Ok(())
    }
}

/// One view of a frame, with filters, a mixture and a classifier of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Modality {
    /// Red, green and blue, from 0 to 255.
    Rgb,
    /// Luma, from 0 to 255.
    Gray,
    /// Millimetres, with the holes filled.
    Depth,
    /// Unit surface normals, mapped to 0 to 255.
    Normals,
}

impl Modality {
    /// All four, in the order that they have in a row of features.
    pub const ALL: [Self; 4] = [Self::Rgb, Self::Gray, Self::Depth, Self::Normals];

    /// The name used in files and on the command line.
    pub fn name(self) -> &'static str {
        ["rgb", "gray", "depth", "normals"][self as usize]
    }

    /// The number of planes.
    pub fn channels(self) -> usize {
        match self {
            Self::Rgb | Self::Normals => 3,
            Self::Gray | Self::Depth => 1,
        }
    }

    /// Whether it comes from the depth image, and so uses the 3D pyramid.
    pub fn is_shape(self) -> bool {
        matches!(self, Self::Depth | Self::Normals)
    }
}

impl fmt::Display for Modality {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// A frame as the encoder sees it.
#[derive(Clone, Debug, Default)]
pub struct Planes {
    /// `[channels, size, size]` for each of [`Modality::ALL`] that was prepared.
    pub inputs: [Option<Array3<f32>>; 4],
    /// `[3, size, size]`: the points that the 3D pyramid cuts. Present with a shape modality.
    pub xyz: Option<Array3<f32>>,
}

impl Planes {
    /// One modality's planes, checked to be of side `size`.
    pub fn input(&self, modality: Modality, size: usize) -> Result<ArrayView3<'_, f32>> {
        checked(&self.inputs[modality as usize], modality.name(), [modality.channels(), size, size])
    }

    /// The points, checked to be of side `size`.
    pub fn points(&self, size: usize) -> Result<ArrayView3<'_, f32>> {
        checked(&self.xyz, "xyz", [3, size, size])
    }
}

fn checked<'a>(
    planes: &'a Option<Array3<f32>>,
    name: &str,
    shape: [usize; 3],
) -> Result<ArrayView3<'a, f32>> {
    let planes =
        planes.as_ref().ok_or_else(|| Error::input(format!("there are no {name} planes")))?;
    ensure!(
        planes.shape() == shape,
        Input,
        "the {name} planes are {:?}, not {shape:?}",
        planes.shape()
    );
    Ok(planes.view())
}
