//! Frames as a classifier is to see them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use cfk_core::{Cloud, DescriptorSet, Frame, Images, Intrinsics, Kind, Result, Row, ensure};
use cfk_vision::{Object, Segmentation};

use super::source::Source;
use crate::sync::lock;

/// What is done to a frame, beside [cropping it to its mask](cfk_vision::around_mask) if it is uncropped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Framing {
    /// Gives a box that holds no depth a flat one, so that it can be encoded with the rest.
    pub fills_depth: bool,
    /// Cuts the [`main_object`] out of a whole frame, which has this camera unless it has its own.
    pub finds_object: Option<Intrinsics>,
}

impl Framing {
    /// The frame as it is to be seen, unless that is as it is, and whether its depth was made up.
    pub fn apply(&self, frame: &Frame) -> (Option<Frame>, bool) {
        let found = || main_object(frame, self.finds_object.as_ref()?);
        let cropped = cfk_vision::around_mask(frame).or_else(found);
        let seen = cropped.as_ref().unwrap_or(frame);
        match seen.depth.as_ref().zip(seen.uncropped_depth) {
            Some((depth, distance))
                if self.fills_depth && seen.color.is_some() && lacks_depth(seen) =>
            {
                (Some(Frame { depth: Some(depth.mapv(|_| distance)), ..seen.clone() }), true)
            }
            _ => (cropped, false),
        }
    }
}

/// Whether it is all that a camera saw, with nothing to say where in it an object is.
pub fn is_whole(frame: &Frame) -> bool {
    let is_sensor = |(height, width)| width > height && Frame::is_sensor_sized((height, width));
    frame.mask.is_none()
        && frame.corner.is_none()
        && frame.depth.as_ref().is_some_and(|own| is_sensor(own.dim()))
}

/// The crop of the [`shown_object`] of a whole frame.
pub fn main_object(frame: &Frame, camera: &Intrinsics) -> Option<Frame> {
    let found = Segmentation::of(Some(frame).filter(|own| is_whole(own))?, camera).ok()?;
    found.crop(frame, shown_object(&found)?).ok()
}

/// The object that a frame is meant to show, if that is near its middle and a small part of it.
pub fn shown_object(found: &Segmentation) -> Option<usize> {
    let (object, (height, width)) = (found.main_object()?, found.labels.dim());
    let [left, top, across, down] = found.boxes[object].map(|edge| edge as usize);
    let is_central =
        |start: usize, len: usize, side: usize| (start + len / 2).abs_diff(side / 2) < side / 3;
    let is_shown = is_central(left, across, width) && is_central(top, down, height);
    (is_shown && 3 * across * down < width * height).then_some(object)
}

fn lacks_depth(frame: &Frame) -> bool {
    frame.uncropped_depth.is_some()
        && !frame.depth.iter().flatten().any(|&own| Frame::is_distance(own))
}

/// A source under a [`Framing`].
pub struct Framed<'a> {
    source: &'a dyn Source,
    framing: Framing,
    /// The rows so far whose depth was made up.
    flat: Mutex<BTreeSet<usize>>,
    /// Present in training, which reads each row many times, and must not take a room for an object.
    kept: Option<Mutex<Kept>>,
}

/// Frames that were cut out of larger ones.
struct Kept {
    frames: HashMap<usize, (Images, Frame)>,
    /// The bytes that are left for more.
    room: u64,
}

impl<'a> Framed<'a> {
    pub fn new(source: &'a dyn Source, framing: Framing) -> Self {
        Self { source, framing, flat: Mutex::default(), kept: None }
    }

    /// For training: keeps this many bytes of the objects that are cut out of larger frames.
    pub fn for_training(self, bytes: u64) -> Self {
        Self { kept: Some(Mutex::new(Kept { frames: HashMap::new(), room: bytes })), ..self }
    }

    /// Whether whole frames are cut to their object.
    pub fn finds_object(&self) -> bool {
        self.framing.finds_object.is_some()
    }

    /// Whether a row that was loaded is a box without depth.
    pub fn lacks_depth(&self, row: usize) -> bool {
        lock(&self.flat).contains(&row)
    }

    fn load(&self, row: usize, mut images: Images) -> Result<Frame> {
        // An object is found by its depth, and a box without depth is known by its colour.
        if self.framing.finds_object.is_some() {
            images = Images::Both;
        }
        let mut frame = self.source.frame(row, images)?;
        if self.framing.fills_depth && images == Images::Depth && lacks_depth(&frame) {
            frame = self.source.frame(row, Images::Both)?;
        }
        let (framed, is_flat) = self.framing.apply(&frame);
        if is_flat {
            lock(&self.flat).insert(row);
        }
        let Some(kept) = &self.kept else { return Ok(framed.unwrap_or(frame)) };
        ensure!(
            self.framing.finds_object.is_none() || framed.is_some() || !is_whole(&frame),
            Input,
            "no object was found in the middle of this whole frame, as in the others; give its box or its mask"
        );
        let is_cut = framed.is_some() || self.rows()[row].bounds.is_some();
        let (frame, Kept { frames, room }) = (framed.unwrap_or(frame), &mut *lock(kept));
        if let Some(left) = room.checked_sub(frame.bytes() as u64).filter(|_| is_cut) {
            *room = left;
            frames.insert(row, (images, frame.clone()));
        }
        Ok(frame)
    }
}

impl Source for Framed<'_> {
    fn kind(&self) -> Kind {
        self.source.kind()
    }

    fn rows(&self) -> &[Row] {
        self.source.rows()
    }

    fn frame(&self, row: usize, images: Images) -> Result<Frame> {
        let serves = |(own, _): &&(Images, Frame)| *own == images || *own == Images::Both;
        let kept = self
            .kept
            .as_ref()
            .and_then(|kept| Some(lock(kept).frames.get(&row).filter(serves)?.1.clone()));
        Ok(images.keep(kept.map_or_else(|| self.load(row, images), Ok)?))
    }

    fn object(&self, row: usize, object: &Object, images: Images) -> Result<Frame> {
        self.source.object(row, object, images)
    }

    fn set(&self, row: usize) -> Result<DescriptorSet<'_>> {
        self.source.set(row)
    }

    fn cloud(&self, row: usize) -> Result<Cloud> {
        self.source.cloud(row)
    }

    fn mesh_samples(&self) -> Option<usize> {
        self.source.mesh_samples()
    }
}
