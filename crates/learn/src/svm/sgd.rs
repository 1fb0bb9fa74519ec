//! Stochastic gradient descent on the primal, with a learning rate that falls as 1/t.
//!
//! At that rate the weights after t of n rows are `C·n / t` times the sum of the rows that were
//! inside the margin, so the decay needs no work on the weights.

use super::minibatch::{Method, Subproblem};

const PASSES: usize = 50;

/// The solver's state.
pub struct Sgd {
    /// C·n, the reciprocal of the regulariser's weight.
    total_cost: f64,
    /// `[classes]`: t, the rows seen.
    seen: Vec<f64>,
    passes: usize,
}

impl Sgd {
    pub fn new(examples: usize, classes: usize, cost: f64) -> Self {
        // Starting the clock a pass late tames the first steps.
        let seen = vec![examples as f64; classes];
        Self { total_cost: cost * examples as f64, seen, passes: 0 }
    }
}

impl Method for Sgd {
    fn wants(&self, _: usize, _: usize) -> bool {
        true
    }

    fn improve(&mut self, problem: &mut Subproblem, rows: &mut [usize]) {
        for &mut row in rows {
            if self.scale(problem.class) * problem.margin(row) < 1.0 {
                problem.step(row, problem.weight(row));
            }
            self.seen[problem.class] += 1.0;
        }
    }

    fn finish_pass(&mut self) -> f64 {
        self.passes += 1;
        self.passes as f64 / PASSES as f64
    }

    fn scale(&self, class: usize) -> f64 {
        self.total_cost / self.seen[class]
    }

    fn converged(&self) -> bool {
        true
    }
}
