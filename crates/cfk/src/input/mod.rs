//! Frames, descriptor sets and clouds, and the sources that list them.

pub(crate) mod batch;
pub(crate) mod check;
pub(crate) mod framed;
pub(crate) mod objects;
pub(crate) mod pixels;
pub(crate) mod source;

pub use batch::{Batch, Input};
pub use cfk_core::{
    Cloud, DepthUnit, DescriptorSet, Frame, Images, Intrinsics, Kind, Modality, Planes, Row, Split,
    limits, median_depth, pixel_box,
};
pub use cfk_vision::Object;
pub use objects::Objects;
pub use pixels::{Channels, FrameExt, Raw};
pub use source::{InMemory, Source};
