//! From frames and the boxes that a labelling tool drew on them to rows.

use std::path::Path;

use cfk_core::{Error, Result};
use image::metadata::Orientation;

use super::header::Header;
use super::names::canonical;
use crate::picture::{Threads, read_frame};
use crate::{Images, ReadOptions, Row};

/// The image that a frame's boxes were drawn on.
pub fn image_of(frame: &Row) -> &Path {
    frame.color.as_ref().or(frame.depth.as_ref()).expect("a frame has an image")
}

/// The row of one box, as a manifest would give it.
pub fn row(frame: &Row, label: &str, bounds: Option<[i32; 4]>) -> Row {
    let Row { name, color, depth, mask, split, sequence, position, .. } = frame.clone();
    let label = Some(canonical(label.trim()));
    let row = Row { name, color, depth, mask, split, sequence, position, label, ..Row::default() };
    bounds.into_iter().fold(row, Row::boxed)
}

/// The width and height that a frame's boxes refer to; `None` if its rows will fail when loaded.
pub fn size_of(frame: &Row, options: &ReadOptions) -> Result<Option<[u32; 2]>> {
    let header = frame.color.as_deref().and_then(Header::read);
    match header {
        Some(Header { size, orientation: Orientation::NoTransforms, .. }) => Ok(Some(size)),
        Some(_) if frame.depth.is_some() || frame.mask.is_some() => Err(Error::file(
            image_of(frame),
            "it has an EXIF orientation, and depth or a mask beside it, so it is unclear whether its \
             boxes are on the image as stored or as shown; save it without the tag",
        )),
        Some(Header { size: [width, height], orientation, .. }) => {
            // EXIF's orientations from 5 up exchange the sides.
            Ok(Some(if orientation.to_exif() >= 5 { [height, width] } else { [width, height] }))
        }
        None => Ok(decoded_size(frame, options)),
    }
}

fn decoded_size(frame: &Row, options: &ReadOptions) -> Option<[u32; 2]> {
    let images = if frame.color.is_some() { Images::Color } else { Images::Depth };
    let frame = read_frame(frame, images, options, Threads::Caller).ok()?;
    let color = frame.color.as_ref().map(|color| (color.dim().0, color.dim().1));
    let (height, width) = color.or(frame.depth.map(|depth| depth.dim()))?;
    Some([width as u32, height as u32])
}
