//! What every extractor answers.

use std::fmt::Debug;
use std::sync::Arc;

use cfk_core::{
    Backend, CloudEncoder, FrameEncoder, Intrinsics, Kind, Linear, Modality, Result, SetEncoder,
};
use cfk_vision::check::{Check, Failure};

use crate::{Cue, Group};

/// A way from an input to one or more parts of its row.
pub trait Extractor: Debug + Send + Sync {
    /// The method's name in files and on the command line.
    fn method(&self) -> &'static str;

    /// The parts that it fills, in order.
    fn spans(&self) -> Vec<Span>;

    /// What it needs of an input.
    fn requirements(&self) -> Requirements;

    /// Checks its settings, and every array against them.
    fn validate(&self) -> Result<()>;

    /// Readies it on `backend`, or on `host` where the work is less than a round trip.
    fn kernel(&self, backend: &dyn Backend, host: &dyn Backend) -> Result<Kernel>;

    /// Tries what its [`kernel`](Self::kernel) runs on the backend, with a scorer for each part.
    fn check(&self, check: Check, scorers: Option<&Arc<[Linear]>>) -> Result<(), Failure>;

    /// Values in all its parts.
    fn row_len(&self) -> usize {
        self.spans().iter().map(|span| span.len).sum()
    }
}

/// A part, before it has a place in a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    /// Its name.
    pub name: &'static str,
    /// What it is fused with first.
    pub group: Group,
    /// Its columns.
    pub len: usize,
    /// How much it counts beside the other parts.
    pub emphasis: Emphasis,
}

/// How much a part counts, where a usual one counts 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Emphasis {
    /// In its group's score, until held-out rows show better.
    pub fusion: f32,
    /// In the cosine of [compact](crate::Compact) vectors. Users store those, so it never changes.
    pub search: f32,
}

impl Emphasis {
    /// That of a usual part.
    pub const USUAL: Self = Self { fusion: 1.0, search: 1.0 };
}

impl Span {
    /// The part of a modality, which has `len` columns.
    pub fn of_modality(modality: Modality, len: usize) -> Self {
        let (fusion, search) = match modality {
            Modality::Rgb => (0.5, 2.0),
            Modality::Gray => (1.5, 1.0),
            Modality::Depth => (1.0, 0.5),
            Modality::Normals => (1.0, 1.0),
        };
        let emphasis = Emphasis { fusion, search };
        Self { name: modality.name(), group: modality.into(), len, emphasis }
    }

    /// The part of a cue, which has `len` columns.
    pub fn of_cue(cue: &Cue, len: usize) -> Self {
        Self { name: cue.name(), group: cue.group(), len, emphasis: cue.emphasis() }
    }
}

/// What an extractor needs of its inputs.
#[derive(Clone, Debug, PartialEq)]
pub enum Requirements {
    /// Frames.
    Frames {
        /// They must have the images that these are made from.
        modalities: Vec<Modality>,
        /// The median depths in training, against which an assumed unit is checked.
        depth_range: Option<[f32; 2]>,
        /// What measures a frame that has no camera of its own, if that is to be checked.
        camera: Option<Intrinsics>,
    },
    /// Descriptor sets.
    Sets {
        /// Values in a descriptor.
        dimensions: usize,
    },
    /// Point clouds.
    Clouds,
}

impl Requirements {
    /// The kind of input.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Frames { .. } => Kind::Frames,
            Self::Sets { .. } => Kind::Sets,
            Self::Clouds => Kind::Clouds,
        }
    }
}

/// An extractor that is ready on a backend.
pub enum Kernel {
    /// It takes frames.
    Frames {
        /// From frames to vectors or scores.
        encoder: Box<dyn FrameEncoder>,
        /// The camera, if the caller must first put the object before a wall.
        wall: Option<Intrinsics>,
    },
    /// It takes descriptor sets, or the points of clouds.
    Sets(Box<dyn SetEncoder>),
    /// It takes clouds.
    Clouds(Box<dyn CloudEncoder>),
    /// It takes the descriptors of this cue.
    Cue(Cue, Box<dyn SetEncoder>),
}
