//! Centring and scaling features for the SVM, in a way that folds back into its weights.

use ndarray::{Array1, ArrayView1, Axis};

use crate::Svm;

/// Added to each column's variance, as a part of the mean variance, so that a column which hardly
/// varies is not scaled up without limit.
const DAMPING: f64 = 0.1;

/// The means and variances of the columns of some rows.
#[derive(Clone, Debug)]
pub struct ColumnMoments {
    count: f64,
    sums: Array1<f64>,
    squares: Array1<f64>,
}

impl ColumnMoments {
    /// The moments of no rows.
    pub fn new(row_len: usize) -> Self {
        Self { count: 0.0, sums: Array1::zeros(row_len), squares: Array1::zeros(row_len) }
    }

    /// Takes in one row.
    pub fn add(&mut self, row: ArrayView1<f32>) {
        let row = row.mapv(f64::from);
        self.count += 1.0;
        self.squares += &row.pow2();
        self.sums += &row;
    }

    /// What centres the columns and evens out their variances, while keeping the variances' sum.
    pub fn standardiser(&self) -> Standardiser {
        let means = &self.sums / self.count;
        // The floor leaves identical rows unscaled.
        let variances = (&self.squares / self.count - means.pow2()).mapv_into(|v| v.max(1e-12));
        let damping = DAMPING * variances.sum() / variances.len() as f64;
        let gains = (&variances + damping).recip();
        let level = variances.sum() / variances.dot(&gains);
        Standardiser {
            means: means.mapv(|mean| mean as f32),
            scales: gains.mapv(|gain| (gain * level).sqrt() as f32),
        }
    }
}

/// A shift and a scale for each column.
#[derive(Clone, Debug)]
pub struct Standardiser {
    means: Array1<f32>,
    scales: Array1<f32>,
}

impl Standardiser {
    /// One row, standardised.
    pub fn apply(&self, row: ArrayView1<f32>) -> Array1<f32> {
        (&row - &self.means) * &self.scales
    }

    /// Makes classifiers of standardised rows give the same scores for the rows as they were.
    pub fn fold_into(&self, svm: &mut Svm) {
        svm.weights *= &self.scales;
        svm.bias -= &(&svm.weights * &self.means).sum_axis(Axis(1));
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn folded_weights_score_plain_rows_as_the_others_scored_standardised_ones() {
        let rows = [[1.0, 10.0, 3.0], [2.0, 30.0, 3.0], [6.0, 20.0, 3.0]];
        let mut moments = ColumnMoments::new(3);
        rows.iter().for_each(|row| moments.add(row.into()));
        let standardiser = moments.standardiser();
        let standard = rows.map(|row| standardiser.apply((&row).into()));
        let scatter: f32 = standard.iter().map(|row| row.dot(row)).sum();
        assert!((scatter - 214.0).abs() < 1e-3, "{scatter}");

        let svm = Svm {
            weights: array![[0.5, -1.0, 2.0]],
            bias: array![0.25],
            passes: 1,
            converged: true,
        };
        let mut folded = svm.clone();
        standardiser.fold_into(&mut folded);
        for (row, standard) in rows.iter().zip(&standard) {
            let expected = svm.weights.dot(standard) + &svm.bias;
            let found = folded.weights.dot(&ArrayView1::from(row)) + &folded.bias;
            assert!((found[0] - expected[0]).abs() < 1e-4, "{found} and {expected}");
        }
    }
}
