//! What an SVM is trained on, and what comes of it.

use ndarray::{Array1, Array2};

/// A row to train on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Example {
    /// Its index among the rows.
    pub row: usize,
    /// The index of its class.
    pub class: usize,
    /// The factor on its hinge loss.
    pub weight: f32,
}

/// Trained classifiers: a class scores `weights · row + bias`.
#[derive(Clone, Debug, PartialEq)]
pub struct Svm {
    /// `[classes, row length]`.
    pub weights: Array2<f32>,
    /// `[classes]`.
    pub bias: Array1<f32>,
    /// Passes made over the rows.
    pub passes: usize,
    /// Whether the solver met its own criterion before it ran out of passes.
    pub converged: bool,
}
