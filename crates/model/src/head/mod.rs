//! From the scores of the parts to a class.

pub mod calibration;
pub mod prediction;

use cfk_core::{Linear, Result, ensure};
use ndarray::{Array, ArrayView, ArrayView2, Dimension};

use self::calibration::Calibration;
use self::prediction::{Prediction, best};
use crate::{Group, Part};

/// A model's classifier: linear scores for each part, their weighted sum, and its calibration.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Head {
    /// The classes, in the order of the scores.
    pub labels: Vec<String>,
    /// One for each [`Part`], in their order.
    pub scorers: Vec<Linear>,
    /// Each part's weight in the fused score.
    pub fusion_weights: Vec<f32>,
    /// Absent from an SVM for which no input could be held out, as with one example of each class.
    pub calibration: Option<Calibration>,
}

impl Head {
    /// A head whose parts count equally, with no calibration.
    pub fn new(labels: Vec<String>, scorers: Vec<Linear>) -> Self {
        let fusion_weights = vec![(scorers.len() as f32).recip(); scorers.len()];
        Self { labels, scorers, fusion_weights, calibration: None }
    }

    /// Scores that one input gives: parts × classes.
    pub fn scores_len(&self) -> usize {
        Linear::scores_len(&self.scorers)
    }

    /// The class of an input, from the `[parts, classes]` scores that the scorers gave its row.
    ///
    /// # Errors
    /// [`Error::Model`](cfk_core::Error::Model) if the scores overflow, or are not this head's.
    pub fn predict(&self, scores: &[f32]) -> Result<Prediction> {
        let (given, wanted) = (scores.len(), self.scorers.len() * self.labels.len());
        ensure!(
            given == wanted && given > 0,
            Model,
            "there are {given} scores, where {wanted} are wanted"
        );
        let table = ArrayView2::from_shape((self.scorers.len(), self.labels.len()), scores);
        let table = table.expect("the length was checked");
        let scores = fuse(&Vec::from_iter(table.rows()), &self.fusion_weights);
        let (class, score) = best(&scores);
        let finite = scores.iter().all(|score| score.is_finite());
        ensure!(finite, Model, "the classifier's scores overflow");
        let calibration = self.calibration.as_ref();
        Ok(Prediction {
            label: self.labels[class].clone(),
            score,
            probabilities: calibration.map(|known| known.probabilities(scores.view())),
            familiarity: calibration.map(|known| known.familiarity(score)),
            colour_only: false,
            scores,
        })
    }

    /// This head with all the weight on the `parts` of one `group`, if they have any.
    pub fn only(&self, group: Group, parts: &[Part]) -> Option<Self> {
        let weights = parts.iter().zip(&self.fusion_weights);
        let kept = Vec::from_iter(weights.map(|(part, own)| f32::from(part.group == group) * own));
        let total: f32 = kept.iter().sum();
        let fusion_weights = kept.iter().map(|weight| weight / total).collect();
        (total > 0.0).then(|| Self { fusion_weights, ..self.clone() })
    }

    /// Checks that each part has a scorer of its size, and a weight.
    pub(crate) fn validate(&self, parts: &[Part]) -> Result<()> {
        let (classes, scorers, weights) =
            (self.labels.len(), self.scorers.len(), self.fusion_weights.len());
        ensure!(classes > 0, Model, "the classifier has no classes");
        ensure!(
            scorers == parts.len() && weights == parts.len(),
            Model,
            "the classifier has {scorers} scorers and {weights} fusion weights for {} parts",
            parts.len()
        );
        for ((scorer, weight), part) in self.scorers.iter().zip(&self.fusion_weights).zip(parts) {
            let (name, len) = (part.name, part.columns.len());
            let (shape, biases) = (scorer.weights.shape(), scorer.bias.len());
            ensure!(
                shape == [classes, len] && biases == classes && scorer.weights.is_standard_layout(),
                Model,
                "the {name} classifier has {shape:?} weights and {biases} biases, \
                 where [{classes}, {len}] and {classes} are wanted"
            );
            let finite =
                scorer.bias.iter().chain([&scorer.scale, weight]).all(|value| value.is_finite())
                    && scorer.weights.fold(true, |all, weight| all & weight.is_finite());
            ensure!(finite, Model, "the {name} classifier holds a value that is not finite");
        }
        self.calibration.iter().try_for_each(Calibration::validate)
    }
}

/// The weighted sum of one or more parts' scores, which have one shape.
pub fn fuse<D: Dimension>(parts: &[ArrayView<f32, D>], weights: &[f32]) -> Array<f32, D> {
    let mut fused = Array::zeros(parts[0].raw_dim());
    parts.iter().zip(weights).for_each(|(scores, &weight)| fused.scaled_add(weight, scores));
    fused
}
