//! Weights under which the softmax of held-out scores gives honest probabilities.

use ndarray::{Array2, ArrayView2};

/// How strongly the weights are drawn towards being equal, in rows' worth of evidence.
const PULL: f64 = 4.0;
/// The search moves the logs of the weights by no less than this.
const FINEST_STEP: f64 = 0.01;
/// Bounds those logs, where scores tell nothing and the best weight would be 0.
const LOG_LIMIT: f64 = 7.0;

/// A positive weight for each of some `[rows, classes]` scores, and the mean log loss of their
/// weighted sum against `truths`.
pub fn calibrate(scores: &[ArrayView2<f32>], truths: &[usize]) -> (Vec<f32>, f64) {
    let objective = |logs: &[f64]| {
        let mean = logs.iter().sum::<f64>() / logs.len() as f64;
        let spread: f64 = logs.iter().map(|log| (log - mean).powi(2)).sum();
        log_loss(scores, logs, truths) + PULL * spread / truths.len() as f64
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
    (logs.iter().map(|log| log.exp() as f32).collect(), log_loss(scores, &logs, truths))
}

fn log_loss(scores: &[ArrayView2<f32>], logs: &[f64], truths: &[usize]) -> f64 {
    let mut logits = Array2::zeros(scores[0].dim());
    scores.iter().zip(logs).for_each(|(part, log)| logits.scaled_add(log.exp() as f32, part));
    // As in Platt scaling: n rows without a mistake do not show that there will never be one.
    let doubt = 1.0 / (truths.len() as f32 + 2.0);
    let losses = logits.rows().into_iter().zip(truths).map(|(row, &truth)| {
        let best = row.fold(f32::NEG_INFINITY, |best, &logit| best.max(logit));
        let total = row.fold(0.0, |total, logit| total + (logit - best).exp());
        let target = (1.0 - doubt) * row[truth] + doubt * row.sum() / row.len() as f32;
        f64::from(total.ln() + (best - target))
    });
    losses.sum::<f64>() / truths.len() as f64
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
        let truths: Vec<_> = (0..6000).filter_map(best).collect();
        let (weights, _) = calibrate(&[strong.view(), weak.view()], &truths);
        assert!((weights[0] - 3.0).abs() < 0.15 && (weights[1] - 1.0).abs() < 0.15, "{weights:?}");
    }

    #[test]
    fn a_few_rows_without_a_mistake_do_not_give_certainty() {
        let (weights, _) = calibrate(&[Array2::eye(2).view()], &[0, 1]);
        let probability = 1.0 / (1.0 + (-weights[0]).exp());
        assert!((probability - 0.875).abs() < 0.01, "{probability}");
    }
}
