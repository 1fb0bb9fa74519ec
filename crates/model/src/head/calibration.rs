//! From fused scores to probabilities, and to how familiar an input is.

use cfk_core::{Result, ensure};
use ndarray::{Array1, ArrayView1};
use serde::{Deserialize, Serialize};

/// What cross-validation within the training rows showed of a classifier's fused scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    /// The factor on the scores before the softmax, from temperature scaling.
    pub inverse_temperature: f32,
    /// If present, scores are first divided by the hypotenuse of this and their length about their mean. All of them
    /// shrink in a new scene, by more than they become wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length_floor: Option<f32>,
    /// If known, the best score up to which an object in a scene is more likely clutter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clutter_score: Option<f32>,
    /// Evenly spaced quantiles of the held-out rows' best scores, in ascending order.
    pub best_scores: Vec<f32>,
}

impl Calibration {
    /// The usual [`familiarity`](Self::familiarity) up to which an input is called unknown.
    pub const UNKNOWN: f32 = 0.1;

    /// The probability of each class, given that the input is of one of them.
    pub fn probabilities(&self, scores: ArrayView1<f32>) -> Array1<f32> {
        let best = scores.fold(f32::NEG_INFINITY, |best, &score| best.max(score));
        let factor = self.inverse_temperature / self.divisor(scores);
        let odds = scores.mapv(|score| (factor * (score - best)).exp());
        &odds / odds.sum()
    }

    /// What the scores are divided by, before the temperature.
    pub fn divisor(&self, scores: ArrayView1<f32>) -> f32 {
        let length = || (scores.var(0.0) * scores.len() as f32).sqrt();
        self.length_floor.map_or(1.0, |floor| floor.hypot(length()))
    }

    /// The fraction of the held-out rows, all of known classes, whose best score was at most `score`.
    pub fn familiarity(&self, score: f32) -> f32 {
        self.best_scores.partition_point(|&known| known <= score) as f32
            / self.best_scores.len() as f32
    }

    /// Whether an object in a scene with this best `score` is one that was taught.
    pub fn is_taught(&self, score: f32) -> bool {
        self.clutter_score.map_or(self.familiarity(score) > Self::UNKNOWN, |most| score > most)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let usable = self.inverse_temperature > 0.0
            && self.inverse_temperature.is_finite()
            && self.length_floor.is_none_or(|floor| floor > 0.0 && floor.is_finite())
            && self.clutter_score.is_none_or(f32::is_finite)
            && !self.best_scores.is_empty()
            && self.best_scores.is_sorted();
        ensure!(usable, Model, "the classifier's calibration is damaged");
        Ok(())
    }
}
