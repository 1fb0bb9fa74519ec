//! How the parts' scores are weighted and calibrated, from those of held-out training rows.

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::Part;
use crate::Calibration;
use crate::prediction::best;

/// The paper's weight of colour against shape.
const PAPER_GAMMA: f32 = 0.5;
/// Quantiles of the best score that a model keeps.
const QUANTILES: usize = 100;

/// What one part's classifiers made of training rows that they had not seen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HeldOut {
    /// The class of each such row. It is the same for all parts, and may be empty.
    pub truths: Vec<usize>,
    /// `[rows, classes]`.
    pub scores: Vec<f32>,
}

impl HeldOut {
    pub fn table(&self) -> ArrayView2<'_, f32> {
        let shape = (self.truths.len(), self.scores.len() / self.truths.len().max(1));
        ArrayView2::from_shape(shape, &self.scores).expect("every row has a score for every class")
    }
}

/// A colour score and a shape score, each a weighted mean of its parts', and their weighted mean.
/// Inputs other than frames have only the first.
pub struct Fusion {
    parts: Vec<Part>,
    /// Each part's weight in its side's score.
    weights: Vec<f32>,
    gamma: f32,
}

impl Fusion {
    /// Weights that are learned if `learn` is set and rows were held out, and otherwise equal.
    pub fn new(parts: Vec<Part>, held_out: &[&HeldOut], learn: bool) -> Self {
        let truths = &held_out[0].truths;
        let learn = learn && !truths.is_empty();
        let fit = |scores: &[ArrayView2<f32>]| {
            let equal = || vec![1.0; scores.len()];
            let weights = if learn { cfk_learn::calibrate(scores, truths).0 } else { equal() };
            Vec::from_iter(weights.iter().map(|weight| weight / weights.iter().sum::<f32>()))
        };
        let mut fusion = Self { weights: vec![0.0; parts.len()], parts, gamma: PAPER_GAMMA };
        for shape in [false, true] {
            let side = (0..held_out.len()).filter(|&part| fusion.parts[part].is_shape() == shape);
            let scores = Vec::from_iter(side.clone().map(|part| held_out[part].table()));
            if !scores.is_empty() {
                side.zip(fit(&scores)).for_each(|(part, weight)| fusion.weights[part] = weight);
            }
        }
        if learn && fusion.has_both_sides() {
            let sides = [1.0, 0.0].map(|gamma| fuse(held_out, &fusion.shares(Some(gamma))));
            fusion.gamma = fit(&sides.each_ref().map(|side| side.view()))[0];
        }
        fusion
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Each part's weight in the fused score, with colour's weight replaced by any `gamma`.
    pub fn shares(&self, gamma: Option<f32>) -> Vec<f32> {
        let gamma = gamma.unwrap_or(self.gamma);
        let sides = if self.has_both_sides() { [gamma, 1.0 - gamma] } else { [1.0; 2] };
        let share = |(part, weight): (&Part, &f32)| sides[usize::from(part.is_shape())] * weight;
        self.parts.iter().zip(&self.weights).map(share).collect()
    }

    fn has_both_sides(&self) -> bool {
        self.parts.iter().any(|part| part.is_shape() != self.parts[0].is_shape())
    }
}

/// The calibration of the scores that `shares` fuse, if any rows were held out.
pub fn calibration(held_out: &[&HeldOut], shares: &[f32]) -> Option<Calibration> {
    let truths = Some(&held_out[0].truths).filter(|truths| !truths.is_empty())?;
    let fused = fuse(held_out, shares);
    let mut bests = Vec::from_iter(fused.rows().into_iter().map(|scores| best(scores).1));
    bests.sort_unstable_by(f32::total_cmp);
    let count = bests.len().min(QUANTILES);
    Some(Calibration {
        sharpness: cfk_learn::calibrate(&[fused.view()], truths).0[0],
        best_scores: (0..count).map(|index| bests[index * bests.len() / count]).collect(),
    })
}

fn fuse(held_out: &[&HeldOut], shares: &[f32]) -> Array2<f32> {
    let mut fused = Array2::zeros(held_out[0].table().dim());
    held_out.iter().zip(shares).for_each(|(part, &share)| fused.scaled_add(share, &part.table()));
    fused
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Cue, Modality};

    #[test]
    fn learned_weights_go_to_the_parts_that_are_right() {
        let truths = Vec::from_iter((0..400).map(|row| row % 2));
        let part = |is_right: fn(usize) -> bool| {
            let lead = |row| if (truths[row] == 0) == is_right(row) { 1.0 } else { -1.0 };
            let scores = (0..400).flat_map(|row| [lead(row), -lead(row)]).collect();
            HeldOut { truths: truths.clone(), scores }
        };
        let (good, guess) = (part(|row| row % 19 > 0), part(|row| row % 4 < 2));
        let parts = [Part::Modality(Modality::Rgb), Part::Cue(Cue::Tint), Part::Cue(Cue::Size)];
        let fusion = |learn| Fusion::new(parts.to_vec(), &[&guess, &good, &guess], learn);
        assert_eq!(fusion(false).shares(None), [0.25, 0.25, 0.5]);
        assert!(fusion(true).shares(None)[1] > 0.6, "{:?}", fusion(true).shares(None));
        assert_eq!(fusion(true).shares(Some(0.25))[2], 0.75);
    }
}
