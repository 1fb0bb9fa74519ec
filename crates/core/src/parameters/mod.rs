//! What decides a vector or a score: constants, settings and learned arrays.

pub mod constants;
pub mod fold;
pub(crate) mod gmm;
pub(crate) mod learned;
pub(crate) mod linear;
pub(crate) mod quantised;
pub(crate) mod settings;
