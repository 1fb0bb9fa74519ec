//! The models of cfk-gpu. A [`Model`] is a list of named [`Part`]s, whose vectors follow one another
//! in a row, and one [`Head`], which turns a row into a class.
//!
//! Each kind of [`Extractor`] has a module in `extractors`, and each cue one in [`cues`].
//! This crate knows no device.

mod compact;
pub mod cues;
mod exemplars;
mod extractors;
mod features;
mod file;
mod group;
mod head;
mod model;

pub use compact::Compact;
pub use cues::Cue;
pub use exemplars::{ExemplarSettings, Exemplars, PartExemplars, View};
pub use extractors::cue::CueModel;
pub use extractors::extractor::{Emphasis, Extractor, Kernel, Requirements, Span};
pub use features::{Features, Joined, Part};
pub use file::atomic::{AtomicFile, create_folder};
pub use file::format::FORMAT_VERSION;
pub use group::Group;
pub use head::calibration::Calibration;
pub use head::prediction::{Prediction, best};
pub use head::{Head, fuse};
pub use model::Model;
