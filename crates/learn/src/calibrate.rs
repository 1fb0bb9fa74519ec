//! Weights under which the softmax of held-out scores gives honest probabilities.

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

/// How strongly the weights are drawn towards their prior ratios, in rows' worth of evidence.
const PULL: f64 = 4.0;
/// The search moves the logs of the weights by no less than this.
const FINEST_STEP: f64 = 0.01;
/// Bounds those logs, where scores tell nothing and the best weight would be 0.
const LOG_LIMIT: f64 = 7.0;

/// The classes of held-out rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Truths {
    /// Each row's.
    pub classes: Vec<usize>,
    /// How much evidence each row is, where an independent one is 1.
    pub weights: Vec<f32>,
}

impl Truths {
    /// Rows that count alike.
    pub fn plain(classes: Vec<usize>) -> Self {
        Self { weights: vec![1.0; classes.len()], classes }
    }

    /// Rows of which no class's count for more than `most`.
    pub fn balanced(classes: Vec<usize>, most: f32) -> Self {
        let mut sizes = vec![0.0; classes.iter().max().map_or(0, |last| last + 1)];
        classes.iter().for_each(|&class| sizes[class] += 1.0);
        Self {
            weights: classes.iter().map(|&class| f32::min(most / sizes[class], 1.0)).collect(),
            classes,
        }
    }
}

/// A positive weight for each of some `[rows, classes]` scores, and the mean log loss of their
/// weighted sum against `truths`. The weights are drawn towards the ratios of `prior`, and by
/// `anchor`, in rows' worth of evidence, towards its size too.
pub fn calibrate(
    scores: &[ArrayView2<f32>],
    truths: &Truths,
    prior: &[f32],
    anchor: f32,
) -> (Vec<f32>, f64) {
    let evidence = f64::from(truths.weights.iter().sum::<f32>());
    let weights = |logs: &[f64]| {
        Vec::from_iter(logs.iter().zip(prior).map(|(log, prior)| log.exp() as f32 * prior))
    };
    let objective = |logs: &[f64]| {
        let mean = logs.iter().sum::<f64>() / logs.len() as f64;
        let spread: f64 = logs.iter().map(|log| (log - mean).powi(2)).sum();
        let penalty = PULL * spread + f64::from(anchor) * mean * mean;
        log_loss(scores, &weights(logs), truths, evidence) + penalty / evidence
    };
    let mut logs = vec![1.0; scores.len()];
    let (mut least, mut step) = (objective(&logs), 1.0);
    while step >= FINEST_STEP {
        let before = least;
        // Each weight by itself, and then all together.
        for (moved, change) in (0..=logs.len()).flat_map(|moved| [(moved, step), (moved, -step)]) {
            let mut tried = logs.clone();
            let range = if moved < logs.len() { moved..moved + 1 } else { 0..logs.len() };
            for log in &mut tried[range] {
                *log = (*log + change).clamp(-LOG_LIMIT, LOG_LIMIT);
            }
            let value = objective(&tried);
            if value < least - 1e-6 {
                (least, logs) = (value, tried);
            }
        }
        if least == before {
            step /= 2.0;
        }
    }
    (weights(&logs), log_loss(scores, &weights(&logs), truths, evidence))
}

fn log_loss(scores: &[ArrayView2<f32>], weights: &[f32], truths: &Truths, evidence: f64) -> f64 {
    let mut logits = Array2::zeros(scores[0].dim());
    scores.iter().zip(weights).for_each(|(part, &weight)| logits.scaled_add(weight, part));
    // As in Platt scaling: n rows without a mistake do not show that there will never be one.
    let doubt = 1.0 / (evidence as f32 + 2.0);
    let rows = logits.rows().into_iter().zip(&truths.classes).zip(&truths.weights);
    let losses = rows.map(|((row, &truth), weight)| {
        let best = row.fold(f32::NEG_INFINITY, |best, &logit| best.max(logit));
        let total = row.fold(0.0, |total, logit| total + (logit - best).exp());
        let target = (1.0 - doubt) * row[truth] + doubt * row.sum() / row.len() as f32;
        f64::from(weight * (total.ln() + (best - target)))
    });
    losses.sum::<f64>() / evidence
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    #[test]
    fn the_weights_that_made_the_labels_are_found() {
        let mut random = Pcg64::seed_from_u64(1);
        let mut draw = || Array2::from_shape_fn((6000, 4), |_| random.random_range(-1.0..1.0));
        let (strong, weak, noise) = (draw(), draw(), draw());
        // The best of the logits plus Gumbel noise is a draw from their softmax.
        let gumbel = noise.mapv(|value: f32| -(-(0.5 + 0.5 * value).ln()).ln());
        let drawn = 3.0 * &strong + &weak + gumbel;
        let best = |row: usize| (0..4).max_by(|&a, &b| drawn[[row, a]].total_cmp(&drawn[[row, b]]));
        let truths = Truths::plain((0..6000).filter_map(best).collect());
        let (weights, _) = calibrate(&[strong.view(), weak.view()], &truths, &[1.0; 2], 0.0);
        assert!((weights[0] - 3.0).abs() < 0.15 && (weights[1] - 1.0).abs() < 0.15, "{weights:?}");
    }

    #[test]
    fn a_few_rows_without_a_mistake_do_not_give_certainty() {
        let (weights, _) =
            calibrate(&[Array2::eye(2).view()], &Truths::plain(vec![0, 1]), &[1.0], 0.0);
        let probability = 1.0 / (1.0 + (-weights[0]).exp());
        assert!((probability - 0.875).abs() < 0.01, "{probability}");
    }
}
