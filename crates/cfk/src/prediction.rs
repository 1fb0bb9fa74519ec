//! What a classifier makes of one input.

use cfk_core::ensure;
use ndarray::{Array1, ArrayView2};

use crate::{Classifier, Result};

/// What a classifier makes of one input.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// The class with the best score.
    pub label: String,
    /// That score: a margin, which is positive where the classifier accepts the class.
    pub score: f32,
    /// The fused score of each of [`Classifier::labels`].
    pub scores: Array1<f32>,
    /// The probability of each of them, given that the input is of one. Like `familiarity`, it is
    /// absent if the classifier has no [calibration](Classifier::calibration).
    pub probabilities: Option<Array1<f32>>,
    /// The part of the held-out training rows whose best score was no higher. Near 0, the input is
    /// probably of a class that was not taught.
    pub familiarity: Option<f32>,
}

impl Prediction {
    /// Fuses `[heads, classes]` scores.
    pub(crate) fn new(classifier: &Classifier, scores: &[f32]) -> Result<Self> {
        let shape = (classifier.heads.len(), classifier.labels.len());
        let scores = classifier.fuse(ArrayView2::from_shape(shape, scores).expect("one per class"));
        let (class, score) = best(&scores);
        let finite = scores.iter().all(|score| score.is_finite());
        ensure!(finite, Model, "the classifier's scores overflow");
        let calibration = classifier.calibration.as_ref();
        Ok(Self {
            label: classifier.labels[class].clone(),
            score,
            probabilities: calibration.map(|known| known.probabilities(scores.view())),
            familiarity: calibration.map(|known| known.familiarity(score)),
            scores,
        })
    }

    /// Up to `count` indices into [`Classifier::labels`], the likeliest first.
    pub fn top(&self, count: usize) -> Vec<usize> {
        let mut classes = Vec::from_iter(0..self.scores.len());
        classes.sort_by(|&a, &b| self.scores[b].total_cmp(&self.scores[a]));
        classes.truncate(count);
        classes
    }
}

/// The first of the highest scores, and its position.
pub(crate) fn best<'a>(scores: impl IntoIterator<Item = &'a f32>) -> (usize, f32) {
    let higher = |best: (usize, f32), next: (usize, f32)| if next.1 > best.1 { next } else { best };
    scores.into_iter().copied().enumerate().fold((0, f32::NEG_INFINITY), higher)
}
