//! Everything that training learns: filters, PCA, mixtures and linear classifiers.
//!
//! This crate sees arrays, never files. Work is split by the sizes of the data alone, so a seed
//! gives the same bytes whatever the number of threads.

mod calibrate;
mod compact;
mod descriptors;
mod em;
mod filters;
mod kmeans;
mod linalg;
mod mixture;
mod pca;
mod sample;
mod standardise;
mod svm;

pub use calibrate::calibrate;
pub use compact::{CompactRows, Group, MemoryRows};
pub use descriptors::Descriptors;
pub use em::{EmStep, em_step};
pub use filters::learn_filters;
pub use mixture::{GmmFit, GmmOptions, fit_gmm, refine_gmm};
pub use pca::{Projected, fit_pca, project};
pub use standardise::{ColumnMoments, Standardiser};
pub use svm::{Example, Solver, Svm, SvmOptions, score_rows, svm_memory, train_svm};
