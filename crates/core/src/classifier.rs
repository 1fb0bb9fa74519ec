//! Linear classifiers, one for each part of a row of features, and the fusion of their scores.

use half::f16;
use half::slice::HalfFloatSliceExt;
use ndarray::{ArcArray2, Array1, Array2, ArrayView2, Axis};

use crate::{Calibration, Result, ensure};

/// One-against-rest linear classifiers whose scores are fused by a weighted sum.
#[derive(Clone, Debug, PartialEq)]
pub struct Classifier {
    /// The classes, in the order of the scores.
    pub labels: Vec<String>,
    /// One head for each of [`Features::parts`](crate::Features::parts), in that order.
    pub heads: Vec<Head>,
    /// Absent where no training row could be held out, as with one example of each class.
    pub calibration: Option<Calibration>,
}

/// The classifier of one part: a class scores `scale · (weights · vector) + bias`.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    /// `[classes, part length]`, row-major. Scoring is bound by memory, so they are kept as halves.
    pub weights: ArcArray2<f16>,
    /// The factor that lets the weights use the range of a half.
    pub scale: f32,
    /// `[classes]`.
    pub bias: Array1<f32>,
    /// This head's weight in the fused score.
    pub share: f32,
}

impl Head {
    /// Packs `[classes, part length]` weights.
    pub fn new(weights: ArrayView2<f32>, bias: Array1<f32>, share: f32) -> Self {
        let scale = weights.fold(f32::MIN_POSITIVE, |largest, weight| largest.max(weight.abs()));
        let mut packed = Array2::from_elem(weights.dim(), f16::ZERO);
        for (mut packed, row) in packed.rows_mut().into_iter().zip(weights.rows()) {
            let scaled: Vec<f32> = row.iter().map(|weight| weight / scale).collect();
            packed
                .as_slice_mut()
                .expect("a new array is row-major")
                .convert_from_f32_slice(&scaled);
        }
        Self { weights: packed.into(), scale, bias, share }
    }
}

impl Classifier {
    /// Scores that one input gives: heads × classes.
    pub fn scores_len(&self) -> usize {
        self.heads.len() * self.labels.len()
    }

    /// Fuses one input's `[heads, classes]` scores into `[classes]`.
    pub fn fuse(&self, scores: ArrayView2<f32>) -> Array1<f32> {
        let mut fused = Array1::zeros(self.labels.len());
        for (head, scores) in self.heads.iter().zip(scores.axis_iter(Axis(0))) {
            fused.scaled_add(head.share, &scores);
        }
        fused
    }

    /// Checks that there is one head, of the right size, for each of the named part lengths.
    pub fn validate(&self, parts: &[(&str, usize)]) -> Result<()> {
        let (classes, heads) = (self.labels.len(), self.heads.len());
        ensure!(classes > 0, Model, "the classifier has no classes");
        ensure!(
            heads == parts.len(),
            Model,
            "the classifier has {heads} heads for {} parts",
            parts.len()
        );
        for (head, &(name, len)) in self.heads.iter().zip(parts) {
            let (shape, biases) = (head.weights.shape(), head.bias.len());
            ensure!(
                shape == [classes, len] && biases == classes && head.weights.is_standard_layout(),
                Model,
                "the {name} classifier has {shape:?} weights and {biases} biases, \
                 where [{classes}, {len}] and {classes} are wanted"
            );
            let finite =
                head.bias.iter().chain([&head.scale, &head.share]).all(|value| value.is_finite())
                    && head.weights.fold(true, |all, weight| all & weight.is_finite());
            ensure!(finite, Model, "the {name} classifier holds a value that is not finite");
        }
        self.calibration.iter().try_for_each(Calibration::validate)
    }
}
