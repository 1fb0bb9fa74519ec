//! Everything that training learns: filters, PCA, mixtures and linear classifiers.
//!
//! This crate sees arrays, never files. Work is split by the sizes of the data alone, so a seed
//! gives the same bytes whatever the number of threads.

mod calibrate;
mod mixture;
mod projection;
mod ridge;
mod svm;
mod vectors;

pub use calibrate::{Truths, calibrate};
pub use mixture::em::{EmStep, em_step};
pub use mixture::fit::{GmmFit, GmmOptions, fit_gmm, refine_gmm};
pub use projection::filters::learn_filters;
pub use projection::pca::{Projected, fit_pca, project};
pub use ridge::products::{gram_rows, weighted_sums};
pub use ridge::solve::Ridge;
pub use svm::standardise::{ColumnMoments, Standardiser};
pub use svm::{Example, Solver, Svm, SvmOptions, svm_memory, train_svm};
pub use vectors::compact::{CompactRows, Group, MemoryRows, unpack_rows};
pub use vectors::descriptors::Descriptors;
