//! What an image says of itself before its pixels.

use std::path::Path;

use image::metadata::Orientation;
use image::{ColorType, ImageDecoder, ImageReader};

use crate::content::{contain_panic, extension, size_of_file};

pub struct Header {
    /// The width and height as stored.
    pub size: [u32; 2],
    pub orientation: Orientation,
    color: ColorType,
}

impl Header {
    /// `None` for what only a full reading can judge.
    pub fn read(path: &Path) -> Option<Self> {
        let read = || {
            size_of_file(path).ok()?;
            let reader = ImageReader::open(path).ok()?.with_guessed_format().ok()?;
            let mut decoder = reader.into_decoder().ok()?;
            let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
            Some(Self {
                size: decoder.dimensions().into(),
                orientation,
                color: decoder.color_type(),
            })
        };
        contain_panic(|| Ok(read())).ok()?
    }

    pub fn is_deep_grey(path: &Path) -> bool {
        // Photographs are spared the reading.
        !matches!(extension(path).as_str(), "jpg" | "jpeg")
            && Self::read(path).is_some_and(|header| header.color == ColorType::L16)
    }
}
