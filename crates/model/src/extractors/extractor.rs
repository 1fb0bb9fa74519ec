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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// Its name.
    pub name: &'static str,
    /// What it is fused with first.
    pub group: Group,
    /// Its columns.
    pub len: usize,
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
