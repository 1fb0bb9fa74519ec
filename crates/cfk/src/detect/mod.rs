//! Finding, measuring and naming the objects in a whole camera frame.

pub(crate) mod detector;
pub(crate) mod frames;
pub(crate) mod recognise;
pub(crate) mod score;

pub use cfk_vision::{Placement, Segmentation, iou};
pub use detector::{Detection, Detections, Detector};
pub use frames::whole_frames;
pub use score::DetectionScore;
