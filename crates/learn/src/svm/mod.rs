//! One-against-rest linear SVMs with the hinge loss, all classes at once.
//!
//! Each class minimises `½ (|w|² + b²) + C Σ max(0, 1 − y (w·x + b))`.

mod dual;
mod minibatch;
mod problem;
mod products;
mod sgd;
pub mod standardise;

use cfk_core::{Progress, Result, ensure};
use serde::{Deserialize, Serialize};

use self::dual::Dual;
use self::minibatch::{LAYOUTS, minibatch_rows};
pub use self::problem::{Example, Svm};
use self::products::{STRIPS, TILE};
use self::sgd::Sgd;
use crate::vectors::compact::expect_row;
use crate::vectors::compact::{CompactRows, Group};

/// Trains a classifier for each of `classes` on the `examples` among `rows`.
pub fn train_svm(
    rows: &dyn CompactRows,
    examples: &[Example],
    classes: usize,
    options: &SvmOptions,
    progress: Progress,
) -> Result<Svm> {
    let SvmOptions { cost, solver, seed, memory } = *options;
    ensure!(
        cost > 0.0 && cost.is_finite(),
        Setting,
        "the cost is {cost}; it must be positive and finite"
    );
    ensure!(!examples.is_empty(), Input, "there are no examples to train a classifier on");
    for &Example { row, class, .. } in examples {
        expect_row(rows, row)?;
        ensure!(
            class < classes,
            Input,
            "row {row} is of class {class}, and there are {classes} classes"
        );
    }
    let needed = svm_memory(examples.len(), rows.row_len(), classes);
    ensure!(
        needed <= memory,
        Setting,
        "training {classes} classes on {} features needs {} MiB of memory, and {} MiB are allowed",
        rows.row_len(),
        needed.div_ceil(1 << 20),
        memory >> 20
    );
    let (count, cost) = (examples.len(), f64::from(cost));
    let method: &mut dyn minibatch::Method = match solver {
        Solver::Dual => &mut Dual::new(examples, classes, cost, seed),
        Solver::Sgd => &mut Sgd::new(count, classes, cost),
    };
    minibatch::train(rows, examples, classes, method, seed, progress)
}

/// Settings of [`train_svm`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SvmOptions {
    /// C, the cost of a unit of hinge loss.
    pub cost: f32,
    /// How the objective is minimised.
    pub solver: Solver,
    /// Decides the order of the rows.
    pub seed: u64,
    /// Bytes that may be used. Too few is an error, never another result.
    pub memory: u64,
}

impl Default for SvmOptions {
    fn default() -> Self {
        Self { cost: 1.25, solver: Solver::default(), seed: 0, memory: u64::MAX }
    }
}

/// A way to minimise the SVM's objective.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Solver {
    /// Dual coordinate ascent, until the duality gap is small.
    #[default]
    Dual,
    /// The paper's stochastic gradient descent on the primal, for a fixed number of passes.
    Sgd,
}

/// The bytes that [`train_svm`] needs, one minibatch of rows included.
pub fn svm_memory(examples: usize, row_len: usize, classes: usize) -> u64 {
    let minibatch = minibatch_rows(examples);
    // The weights are copied once at the end, to be put in order.
    let weights = 2 * classes * row_len.next_multiple_of(TILE);
    let grams = LAYOUTS * examples * minibatch;
    let partial_sums = STRIPS * minibatch * (minibatch + classes + TILE);
    let floats = (weights + grams + partial_sums) * size_of::<f32>();
    let rows = minibatch * Group::per_row(row_len) * size_of::<Group>();
    (floats + rows + examples * classes * size_of::<dual::Variable>()) as u64
}
