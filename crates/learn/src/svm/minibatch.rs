//! The loop that both solvers share.
//!
//! The weights are far larger than any cache, so they are read and written once for a minibatch of
//! rows, not once for a row. Within the minibatch, the rows' products with one another tell how each
//! step moves the other scores, which makes the steps exactly those of a row-by-row solver.

use cfk_core::{Progress, Result};
use ndarray::{Array1, Array2, ArrayViewMut1};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::problem::{Example, Svm};
use super::products::{Weights, gram};
use crate::vectors::compact::CompactRows;

/// Rows in a minibatch.
pub const MINIBATCH_ROWS: usize = 128;
/// Passes take turns among this many random divisions into minibatches. A fresh one for each pass would
/// need fresh Gram matrices; with only one, weight is slow to move between minibatches.
pub const LAYOUTS: usize = 3;

/// Rows in a minibatch, out of `examples`. A few are one minibatch, which is then solved outright.
pub fn minibatch_rows(examples: usize) -> usize {
    if examples <= 4 * MINIBATCH_ROWS { examples } else { MINIBATCH_ROWS }
}

/// A solver: it chooses the steps, and knows when to stop.
pub trait Method {
    /// Whether this pass is to look at an example for a class.
    fn wants(&self, example: usize, class: usize) -> bool;

    /// Takes steps on the wanted `rows` of a minibatch, whose order is free.
    fn improve(&mut self, problem: &mut Subproblem, rows: &mut [usize]);

    /// Ends a pass, and tells what part of the work is done: 1 when all of it is.
    fn finish_pass(&mut self) -> f64;

    /// The factor that turns the sum of a class's steps into its weights.
    fn scale(&self, class: usize) -> f64;

    /// Whether it finished by its own criterion.
    fn converged(&self) -> bool;
}

/// Runs `method` over the examples until it is done.
pub fn train(
    rows: &dyn CompactRows,
    examples: &[Example],
    classes: usize,
    method: &mut dyn Method,
    seed: u64,
    progress: Progress,
) -> Result<Svm> {
    let mut random = Pcg64::seed_from_u64(seed);
    let size = minibatch_rows(examples.len());
    let layouts = if size == examples.len() { 1 } else { LAYOUTS };
    let mut layouts: Vec<_> =
        (0..layouts).map(|_| Minibatch::divide(examples.len(), size, &mut random)).collect();
    let mut trainer = Trainer {
        rows,
        examples,
        weights: Weights::zeros(classes, rows.row_len()),
        bias: vec![0.0; classes],
    };
    let (mut passes, mut done) = (0, 0.0);
    while done < 1.0 {
        let turn = passes % layouts.len();
        layouts[turn].shuffle(&mut random);
        for minibatch in &mut layouts[turn] {
            progress.report("classifier", (100.0 * done) as usize, 100)?;
            trainer.visit(minibatch, method);
        }
        done = method.finish_pass().max(done);
        passes += 1;
    }
    let scales: Vec<f32> = (0..classes).map(|class| method.scale(class) as f32).collect();
    let bias = Array1::from_shape_fn(classes, |class| trainer.bias[class] * scales[class]);
    Ok(Svm {
        weights: trainer.weights.into_array(&scales),
        bias,
        passes,
        converged: method.converged(),
    })
}

struct Minibatch {
    /// Indices of examples.
    members: Vec<usize>,
    /// `[members, members]`, once it has been needed.
    gram: Option<Vec<f32>>,
}

impl Minibatch {
    fn divide(examples: usize, size: usize, random: &mut Pcg64) -> Vec<Self> {
        let mut order: Vec<usize> = (0..examples).collect();
        order.shuffle(random);
        order.chunks(size).map(|members| Self { members: members.to_vec(), gram: None }).collect()
    }
}

struct Trainer<'a> {
    rows: &'a dyn CompactRows,
    examples: &'a [Example],
    weights: Weights,
    bias: Vec<f32>,
}

impl Trainer<'_> {
    fn visit(&mut self, minibatch: &mut Minibatch, method: &mut dyn Method) {
        let (members, size) = (&minibatch.members, minibatch.members.len());
        let shape = (size, self.bias.len());
        let wanted = Array2::from_shape_fn(shape, |(row, class)| method.wants(members[row], class));
        if !wanted.iter().any(|&wanted| wanted) {
            return;
        }
        let rows: Vec<_> =
            members.iter().map(|&member| self.rows.row(self.examples[member].row)).collect();
        // The bias is the weight of a feature that is 1 in every row.
        let gram = minibatch
            .gram
            .get_or_insert_with(|| gram(&rows).iter().map(|product| product + 1.0).collect());
        let products = self.weights.score(&rows, &wanted);

        let mut amounts = Array2::zeros(shape);
        for (class, bias) in self.bias.iter_mut().enumerate() {
            let scores = products.column(class).iter().map(|product| product + *bias).collect();
            let steps = amounts.column_mut(class);
            let mut problem =
                Subproblem { class, members, examples: self.examples, gram, scores, steps };
            let mut wanted: Vec<usize> = (0..size).filter(|&row| wanted[[row, class]]).collect();
            method.improve(&mut problem, &mut wanted);
            *bias += problem.steps.sum();
        }
        self.weights.add(&rows, &amounts);
    }
}

/// One class on one minibatch.
pub struct Subproblem<'a> {
    /// The class's index.
    pub class: usize,
    /// The index of the example in each row.
    pub members: &'a [usize],
    examples: &'a [Example],
    gram: &'a [f32],
    scores: Vec<f32>,
    /// How much of each row is to be added to the weights.
    steps: ArrayViewMut1<'a, f32>,
}

impl Subproblem<'_> {
    /// A wanted row's score, times its label of ±1.
    pub fn margin(&self, row: usize) -> f64 {
        self.label(row) * f64::from(self.scores[row])
    }

    /// The factor on a row's loss.
    pub fn weight(&self, row: usize) -> f64 {
        f64::from(self.examples[self.members[row]].weight)
    }

    /// A row's squared length, which is at least 1.
    pub fn squared_norm(&self, row: usize) -> f64 {
        f64::from(self.gram[row * (self.members.len() + 1)])
    }

    /// Adds `amount` times the row, times its label, to the weights.
    pub fn step(&mut self, row: usize, amount: f64) {
        let amount = (amount * self.label(row)) as f32;
        self.steps[row] += amount;
        let products = &self.gram[row * self.members.len()..];
        for (score, product) in self.scores.iter_mut().zip(products) {
            *score += amount * product;
        }
    }

    fn label(&self, row: usize) -> f64 {
        if self.examples[self.members[row]].class == self.class { 1.0 } else { -1.0 }
    }
}
