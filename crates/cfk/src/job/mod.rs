//! How long work runs: progress, cancelling, memory, and outputs that appear whole or not at all.

pub(crate) mod options;
pub(crate) mod overview;
pub(crate) mod pass;

pub use cfk_core::{Progress, Step};
pub use cfk_model::{AtomicFile, create_folder};
pub use options::Job;
pub use overview::Overview;
