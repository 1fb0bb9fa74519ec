//! What is encoded.

pub(crate) mod depth;
pub(crate) mod frame;
pub mod neighbourhoods;
pub(crate) mod row;
pub(crate) mod sets;
