//! How a long job runs.

use std::path::Path;

use cfk_core::{Error, Progress};

use super::overview::Overview;

/// How a long job runs. Nothing here changes a vector or a model.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// Hears how far the job is, and can cancel it.
    pub progress: Progress<'a>,
    /// Hears of each input that cannot be used, which is then left out. Without it, the first
    /// such input ends the job.
    pub skip_bad: Option<&'a (dyn Fn(&Error) + Sync)>,
    /// Hears what a training or an evaluation understood of its data, before it learns anything.
    pub overview: Option<&'a (dyn Fn(&Overview) + Sync)>,
    /// The bytes of memory that the job may use. For training, too few are an error before the
    /// work starts; encoding sizes its batches by it, and holds the model besides. A file
    /// that would take more than this is refused before it is decoded.
    pub memory: u64,
    /// Where training keeps its features and finished stages, so that the same job resumes after
    /// it was stopped. Without one they go to a temporary folder, and nothing resumes.
    pub scratch: Option<&'a Path>,
}

impl Default for Job<'_> {
    fn default() -> Self {
        Self {
            progress: Progress::default(),
            skip_bad: None,
            overview: None,
            memory: 2 << 30,
            scratch: None,
        }
    }
}

impl Job<'_> {
    /// The bytes of inputs, or of vectors, at which a batch is full. Three batches are in flight.
    pub(crate) fn batch_bytes(&self) -> u64 {
        (rayon::current_num_threads() as u64 * (16 << 20)).min(self.memory / 32)
    }

    /// The most bytes of results in a batch of frames. Two are in flight.
    pub(crate) fn output_bytes(&self) -> u64 {
        self.memory / 8
    }
}
