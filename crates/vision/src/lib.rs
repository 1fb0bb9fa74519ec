//! The image and geometry algorithms of cfk-gpu, and the generated inputs that backends are checked on.
//!
//! This crate knows no device and no file.

pub mod neighbourhoods;
pub mod prepare;
pub mod sampling;

mod depth;
mod layout;
mod object;
mod segment;
mod trial;

pub use layout::{blocks, pyramid};
pub use object::crop::{Object, around_mask};
pub use object::plane::PlaneFit;
pub use object::region::Region;
pub use object::silhouette::{Measurement, Silhouette, rescale};
pub use segment::placement::Placement;
pub use segment::segmentation::{Segmentation, iou, overlap};
pub use trial::{check, samples};
