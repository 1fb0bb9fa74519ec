use cfk_core::{Linear, Progress, Result};
use cfk_learn::{Example, Group, MemoryRows, Solver, Svm, SvmOptions, train_svm, unpack_rows};
use cfk_reference::relative_error;
use ndarray::{Array1, Array2, ArrayView1, Axis, concatenate};

use crate::{assert_refused, assert_same_on_any_threads, blobs, noise};

/// Overlapping classes with a common offset, of which every other row is trained on.
struct Problem {
    features: Array2<f32>,
    rows: MemoryRows,
    examples: Vec<Example>,
}

const CLASSES: usize = 7;

impl Problem {
    fn new(examples: usize, row_len: usize) -> Self {
        let features =
            (blobs(2 * examples, row_len, CLASSES, 0.4, 0) + 0.5) / (row_len as f32).sqrt();
        let mut rows = MemoryRows::new(row_len);
        rows.push(features.as_slice().unwrap()).unwrap();
        let examples = (0..2 * examples).step_by(2).map(|row| Example {
            row,
            class: row % CLASSES,
            weight: 1.0,
        });
        Self { features, rows, examples: examples.collect() }
    }

    fn train(&self, options: SvmOptions) -> Result<Svm> {
        train_svm(&self.rows, &self.examples, CLASSES, &options, Progress::default())
    }

    /// The objective of `svm` as a multiple of a lower bound on the best, which plain dual
    /// coordinate ascent in float64 gives.
    fn excess(&self, svm: &Svm, cost: f64) -> f64 {
        let ones = Array2::ones((self.features.nrows(), 1));
        let features = concatenate![Axis(1), self.features, ones].mapv(f64::from);
        let found = concatenate![Axis(1), svm.weights, svm.bias.view().insert_axis(Axis(1))]
            .mapv(f64::from);
        let (mut objective, mut bound) = (0.0, 0.0);
        for (class, found) in found.rows().into_iter().enumerate() {
            let signed = |example: &Example| {
                &features.row(example.row) * if example.class == class { 1.0 } else { -1.0 }
            };
            let signed: Vec<_> = self.examples.iter().map(signed).collect();
            let loss: f64 = signed.iter().map(|row| (1.0 - row.dot(&found)).max(0.0)).sum();
            objective += 0.5 * found.dot(&found) + cost * loss;
            let (mut alphas, mut weights) = (vec![0.0; signed.len()], Array1::zeros(found.len()));
            for (row, alpha) in (0..300).flat_map(|_| signed.iter().zip(0..)) {
                let best =
                    (alphas[alpha] + (1.0 - row.dot(&weights)) / row.dot(row)).clamp(0.0, cost);
                weights.scaled_add(best - std::mem::replace(&mut alphas[alpha], best), row);
            }
            bound += alphas.iter().sum::<f64>() - 0.5 * weights.dot(&weights);
        }
        objective / bound
    }
}

#[test]
fn the_dual_solver_ends_within_two_percent_of_the_best() {
    for (examples, row_len, cost) in
        [(60, 1100, 1.25), (300, 3, 1.25), (700, 530, 10.0), (1300, 20, 0.1)]
    {
        let problem = Problem::new(examples, row_len);
        let svm = problem.train(SvmOptions { cost, ..SvmOptions::default() }).unwrap();
        let excess = problem.excess(&svm, cost.into());
        assert!((0.999..1.02).contains(&excess), "{excess} on {examples}×{row_len}");
    }
}

#[test]
fn sgd_comes_close_on_an_easy_problem() {
    let problem = Problem::new(600, 40);
    let options = SvmOptions { cost: 0.1, solver: Solver::Sgd, ..SvmOptions::default() };
    let excess = problem.excess(&problem.train(options).unwrap(), 0.1);
    assert!((0.999..1.05).contains(&excess), "{excess}");
}

#[test]
fn threads_change_nothing() {
    let problem = Problem::new(600, 2100);
    assert_same_on_any_threads(|| problem.train(SvmOptions::default()).unwrap());
}

#[test]
fn stored_rows_score_as_their_features_do() {
    let problem = Problem::new(150, 9000);
    let (weights, bias) = (noise(3, 9000, 1), Array1::from(vec![0.5, -1.0, 2.0]));
    let scorer = Linear::new(weights.view(), bias.clone());
    let indices: Vec<usize> = (10..300).rev().collect();
    let (mut values, mut found) = (Vec::new(), vec![0.0; 3 * indices.len()]);
    unpack_rows(&problem.rows, &indices, &mut values).unwrap();
    cfk_cpu::score(&[scorer], &values, &mut found);
    let expected = problem.features.select(Axis(0), &indices).dot(&weights.t()) + bias;
    assert!(relative_error(&found, &expected) < 1e-2);
    assert_refused(unpack_rows(&problem.rows, &[300], &mut values), "300 rows");
}

#[test]
fn small_values_survive_beside_large_ones() {
    let mut row = noise(3, Group::LEN, 0);
    row *= &ArrayView1::from(&[1e9, 1e-9, 0.0]).insert_axis(Axis(1));
    let groups = Group::pack(row.as_slice().unwrap(), row.len()).unwrap();
    for (group, expected) in groups.iter().zip(row.rows()) {
        let mut found = [f32::NAN; Group::LEN];
        group.unpack(&mut found);
        let half_step = expected.fold(0.0, |most, value| value.abs().max(most)) / 253.9;
        assert!(
            found
                .iter()
                .zip(expected)
                .all(|(found, expected)| (found - expected).abs() <= half_step)
        );
    }
}

#[test]
fn bad_input_is_refused() {
    let mut problem = Problem::new(10, 4);
    assert_refused(problem.rows.push(&[0.0, f32::NAN, 0.0, 0.0]), "NaN");
    assert_refused(problem.rows.push(&[0.0; 5]), "not whole rows");
    assert_refused(problem.train(SvmOptions { cost: 0.0, ..SvmOptions::default() }), "cost is 0");
    assert_refused(
        problem.train(SvmOptions { memory: 1000, ..SvmOptions::default() }),
        "MiB of memory",
    );
    problem.examples[0].class = CLASSES;
    assert_refused(problem.train(SvmOptions::default()), "7 classes");
}
