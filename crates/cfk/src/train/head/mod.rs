//! Fitting the head: each part's scorer, and their fusion and calibration on held-out inputs.

pub(crate) mod augmentation;
pub(crate) mod classes;
pub(crate) mod conditioning;
pub(crate) mod exemplars;
pub(crate) mod folds;
pub(crate) mod fusion;
pub(crate) mod likeness;
pub(crate) mod ridge;
pub(crate) mod svm;
