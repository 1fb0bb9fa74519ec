//! Cutting one object out of a camera's frame.

use cfk_core::{Error, Frame, Result, median_depth};
use ndarray::{Array2, s};

use super::region::Region;

/// What a crop keeps on each side of an object, as a fraction of its extent, as people's boxes do.
pub(crate) const MARGIN: f32 = 0.1;

/// Where one object is in a frame.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Object {
    /// `[x, y, width, height]` in pixels of the colour image, or of the depth image if there is
    /// none, counted from 0. Any part outside the image is cut off.
    Box([i32; 4]),
    /// True on the object, and of the frame's shape. The object is the box round the true pixels.
    Mask(Array2<bool>),
}

impl Object {
    /// The object as a frame of its own, which knows where in the camera's view it lies.
    ///
    /// # Errors
    /// [`Error::Input`] if the frame is malformed, or the object has no pixel in it.
    pub fn crop(&self, frame: &Frame) -> Result<Frame> {
        let color_size = frame.color.as_ref().map(|color| (color.dim().0, color.dim().1));
        let depth_size = frame.depth.as_ref().map(Array2::dim);
        frame.validate(&[])?;
        let size =
            color_size.or(depth_size).ok_or_else(|| Error::input("the frame has no image"))?;
        let (region, mask) = match self {
            Self::Box(bounds) => (Region::of_box(*bounds, size)?, frame.mask.as_ref()),
            Self::Mask(mask) => {
                Frame::validate_shapes(color_size, depth_size, Some(mask.dim()))?;
                (Region::of_mask(mask)?, Some(mask))
            }
        };
        let (rows, columns) = region.at(depth_size.unwrap_or(size));
        let [x0, y0] = frame.corner.unwrap_or_default();
        let depth = frame.depth.as_ref().map(|own| own.slice(s![rows.clone(), columns.clone()]));
        let is_all_holes = !depth.iter().flatten().any(|&own| Frame::is_distance(own));
        let whole = || (frame.depth_unit_assumed || is_all_holes).then(|| median_depth(frame))?;
        Ok(Frame {
            color: frame.color.as_ref().map(|color| {
                let (rows, columns) = region.at(size);
                color.slice(s![rows, columns, ..]).to_owned()
            }),
            mask: mask.map(|mask| {
                let (rows, columns) = region.at(mask.dim());
                mask.slice(s![rows, columns]).to_owned()
            }),
            corner: Some([x0 + columns.start as f32, y0 + rows.start as f32]),
            depth: depth.map(|depth| depth.to_owned()),
            camera: frame.camera,
            uncropped_size: frame.uncropped_size.or(depth_size.filter(|_| frame.corner.is_none())),
            uncropped_depth: frame.uncropped_depth.or_else(whole),
            depth_unit_assumed: frame.depth_unit_assumed,
        })
    }
}

/// The object of an uncropped frame whose mask shows it to be a small part of that frame.
pub fn around_mask(frame: &Frame) -> Option<Frame> {
    let mask = frame.mask.as_ref().filter(|_| frame.corner.is_none())?;
    let color_size = frame.color.as_ref().map(|color| (color.dim().0, color.dim().1));
    let size = color_size
        .or(frame.depth.as_ref().map(Array2::dim))
        .filter(|_| frame.validate(&[]).is_ok())?;
    let region = Region::of_mask(mask).ok()?.widened(MARGIN);
    let (rows, columns) = region.at(mask.dim());
    if 2 * rows.len() * columns.len() > mask.len() {
        return None;
    }
    let (rows, columns) = region.at(size);
    let bounds = [columns.start, rows.start, columns.len(), rows.len()].map(|own| own as i32);
    Object::Box(bounds).crop(frame).ok()
}
