//! Where the object is in a frame.

pub mod components;
pub mod crop;
pub mod foreground;
pub mod pixels;
pub mod plane;
pub mod region;
pub mod silhouette;
