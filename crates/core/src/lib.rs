//! The types and traits that every part of cfk-gpu agrees on: inputs, settings, learned parameters,
//! errors and the [`Backend`] trait.
//!
//! This crate knows no device, no file and no image algorithm.

mod backend;
mod error;
mod input;
pub mod limits;
pub mod memory;
mod parameters;
mod progress;
mod setting;

pub use backend::{Backend, CloudEncoder, Describer, FrameEncoder, SetEncoder, StageTime};
pub use error::{Error, InputId, OVERFLOW, Result, within};
pub use input::depth::DepthUnit;
pub use input::frame::{Frame, Intrinsics, Modality, Planes, median_depth};
pub use input::neighbourhoods;
pub use input::row::{Images, Kind, MESH_SAMPLES, Row, Split, pixel_box};
pub use input::sets::{Cloud, DescriptorSet};
pub use parameters::gmm::{Gmm, Statistics};
pub use parameters::learned::{CfkModel, FilterBank, FisherModel, ModalityModel, Pca};
pub use parameters::linear::Linear;
pub use parameters::quantised::Quantised;
pub use parameters::settings::{
    Assignment, CfkSettings, Convention, FisherSettings, GridSettings, Lattice, Precision,
};
pub use parameters::{constants, fold};
pub use progress::{Progress, Step};
pub use setting::Setting;
