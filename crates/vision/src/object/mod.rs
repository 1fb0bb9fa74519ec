//! Where the object is in a frame.

pub mod crop;
pub mod plane;
pub mod region;
pub mod silhouette;
