//! One input of a data set.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::{Error, Frame, Modality, Result, Setting, ensure};

/// The points that are drawn from a mesh, unless another number is asked for.
pub const MESH_SAMPLES: usize = 2048;

/// A frame, descriptor set or cloud: where it is stored, and what is known about it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    /// What outputs and messages call it: its first file, as `a.npy[3]` for one of a batch, and
    /// `a.png[10,20,64,48]` for a box.
    pub name: String,
    /// The colour image.
    pub color: Option<PathBuf>,
    /// The depth image.
    pub depth: Option<PathBuf>,
    /// The mask of a frame, or the weights of a descriptor set.
    pub mask: Option<PathBuf>,
    /// The 0-based (x, y) of a crop's corner in the full depth image.
    pub corner: Option<[f32; 2]>,
    /// A file that holds the corner.
    pub corner_file: Option<PathBuf>,
    /// The row is this `[left, top, width, height]` of its frame, in pixels of the colour image,
    /// or of the depth image if there is none.
    pub bounds: Option<[i32; 4]>,
    /// The file of a descriptor set or cloud.
    pub path: Option<PathBuf>,
    /// Which one it is, where its file holds several.
    pub item: Option<usize>,
    /// The class.
    pub label: Option<String>,
    /// The physical object. Two labels may each have an instance of the same name.
    pub instance: Option<String>,
    /// Rows that cross-validation keeps together, where a manifest names them.
    pub group: Option<String>,
    /// How much it counts in training a classifier, if not 1. At 0 it is left out.
    pub weight: Option<f32>,
    /// The side of a given split.
    pub split: Option<Split>,
    /// Which recording of its instance it is from, such as a video.
    pub sequence: Option<u32>,
    /// Its number in that recording: a frame of a video, or a view on a turntable.
    pub position: Option<u32>,
}

impl Row {
    /// Every file that the row is read from.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        [&self.path, &self.color, &self.depth, &self.mask, &self.corner_file]
            .into_iter()
            .filter_map(Option::as_deref)
    }

    /// Puts the row's name on an error about its contents.
    pub fn blame(&self, error: Error) -> Error {
        let name = self.name_in(&error);
        error.in_input(None, &name)
    }

    /// What `error` should call the row: by its depth image where that is at fault.
    pub fn name_in(&self, error: &Error) -> String {
        match &self.depth {
            Some(depth) if error.setting() == Some(Setting::DepthScale) => {
                depth.display().to_string()
            }
            _ => self.name.clone(),
        }
    }

    /// Sets the name to that of the first of its [`files`](Self::files).
    pub fn named_after_first_file(self) -> Self {
        let name = self.files().next().map(|file| file.display().to_string());
        Self { name: name.unwrap_or_default(), ..self }
    }

    /// The row of one box of this frame.
    pub fn boxed(self, bounds: [i32; 4]) -> Self {
        let [left, top, width, height] = bounds;
        let name = format!("{}[{left},{top},{width},{height}]", self.name);
        Self { name, bounds: Some(bounds), ..self }
    }
}

/// Rounds each edge of a `[left, top, width, height]` to a pixel.
///
/// # Errors
/// [`Error::Input`] if the numbers are not a box in pixels.
pub fn pixel_box(edges: [f64; 4]) -> Result<[i32; 4]> {
    let [left, top, width, height] = edges;
    let is_box = width > 0.0 && height > 0.0 && edges.iter().all(|edge| edge.is_finite());
    ensure!(is_box, Input, "the box {edges:?} (left, top, width, height) holds no pixel");
    let are_fractions = edges.iter().all(|&edge| edge <= 1.0) && width.min(height) < 1.0;
    ensure!(!are_fractions, Input, "the box {edges:?} is in fractions of the image, not pixels");
    let span = |start: f64, len: f64| {
        let [first, end] = [start, start + len].map(|edge| (edge + 0.5).floor());
        (first as i32, ((end - first) as i32).max(1))
    };
    let ((left, width), (top, height)) = (span(left, width), span(top, height));
    Ok([left, top, width, height])
}

/// A side of a split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Split {
    /// Rows to learn from.
    Train,
    /// Rows to measure on.
    Test,
}

impl Split {
    /// The side that `word` names, in any letter case.
    pub fn named(word: &str) -> Option<Self> {
        match word.to_lowercase().as_str() {
            "train" | "training" => Some(Self::Train),
            "test" | "testing" => Some(Self::Test),
            _ => None,
        }
    }
}

impl fmt::Display for Split {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(["train", "test"][*self as usize])
    }
}

/// What the rows of a data set are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Colour and depth images.
    Frames,
    /// Sets of descriptors.
    Sets,
    /// Point clouds and meshes.
    Clouds,
}

/// Which images of a frame to load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Images {
    /// The colour image alone.
    Color,
    /// The depth image alone.
    Depth,
    /// Colour and depth.
    Both,
}

impl Images {
    /// The images that `modalities` are made from.
    pub fn of(modalities: &[Modality]) -> Self {
        match modalities.iter().filter(|modality| modality.is_shape()).count() {
            0 => Self::Color,
            shapes if shapes == modalities.len() => Self::Depth,
            _ => Self::Both,
        }
    }

    /// Drops the other image from `frame`.
    pub fn keep(self, frame: Frame) -> Frame {
        match self {
            Self::Color => Frame { depth: None, ..frame },
            Self::Depth => Frame { color: None, ..frame },
            Self::Both => frame,
        }
    }
}
