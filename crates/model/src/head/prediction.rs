//! What a head makes of one input.

use ndarray::Array1;

/// What a head makes of one input.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The class with the best score.
    pub label: String,
    /// That score: a margin, which is positive where the classifier accepts the class.
    pub score: f32,
    /// The fused score of each of [the labels](crate::Head::labels).
    pub scores: Array1<f32>,
    /// The probability of each of them, given that the input is of one. Like `familiarity`, it is
    /// absent if the classifier has no [calibration](crate::Head::calibration).
    pub probabilities: Option<Array1<f32>>,
    /// The fraction of the held-out training rows whose best score was no higher. Near 0, the input is
    /// probably of a class that was not taught.
    pub familiarity: Option<f32>,
    /// Whether it is a box that holds no depth, so that colour alone decided.
    pub colour_only: bool,
}

impl Prediction {
    /// Up to `count` indices into [the labels](crate::Head::labels), the likeliest first.
    pub fn top(&self, count: usize) -> Vec<usize> {
        let mut classes = Vec::from_iter(0..self.scores.len());
        classes.sort_by(|&a, &b| self.scores[b].total_cmp(&self.scores[a]));
        classes.truncate(count);
        classes
    }
}

/// The first of the highest scores, and its position.
pub fn best<'a>(scores: impl IntoIterator<Item = &'a f32>) -> (usize, f32) {
    let higher = |best: (usize, f32), next: (usize, f32)| if next.1 > best.1 { next } else { best };
    scores.into_iter().copied().enumerate().fold((0, f32::NEG_INFINITY), higher)
}
