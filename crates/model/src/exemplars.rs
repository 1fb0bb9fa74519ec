//! What a model keeps of the views that it was taught, so that its head can be fitted again.

use std::collections::BTreeMap;

use cfk_core::{Quantised, Result, Row, ensure};
use serde::{Deserialize, Serialize};

use crate::Part;

/// The taught views, and their quantised vectors. No image can be made from those.
#[derive(Clone, Debug, PartialEq)]
pub struct Exemplars {
    /// How a head is fitted to them.
    pub settings: ExemplarSettings,
    /// In the order that they were taught.
    pub views: Vec<View>,
    /// One for each of the model's parts.
    pub parts: Vec<PartExemplars>,
}

/// How a head is fitted to [`Exemplars`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExemplarSettings {
    /// The ridge penalty, in units of the vectors' variance.
    pub penalty: f32,
    /// Whether each view is a frame that was augmented, and has a second vector for its mirror image.
    pub mirrored: bool,
    /// Whether held-out views decide the fusion weights.
    pub learn_weights: bool,
    /// The weight of colour against shape, if it is fixed.
    pub gamma: Option<f32>,
}

impl ExemplarSettings {
    /// The vectors that each part keeps of a view.
    pub fn vectors_of_a_view(&self) -> usize {
        1 + usize::from(self.mirrored)
    }
}

/// One taught input. The fields are those of its [`Row`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "the row's docs serve")]
pub struct View {
    /// `None` for clutter, which shows what to reject.
    pub label: Option<String>,
    /// For clutter, the classes that were taught in its frame.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub beside: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<f32>,
}

impl From<Row> for View {
    fn from(Row { label, instance, group, sequence, position, weight, .. }: Row) -> Self {
        Self { label, beside: Vec::new(), instance, group, sequence, position, weight }
    }
}

impl From<View> for Row {
    fn from(View { label, instance, group, sequence, position, weight, .. }: View) -> Self {
        Self { label, instance, group, sequence, position, weight, ..Self::default() }
    }
}

/// One part's vectors of the views.
#[derive(Clone, Debug, PartialEq)]
pub struct PartExemplars {
    /// Each view's, followed by its mirror image's if there are those.
    pub vectors: Quantised,
    /// The lower triangle of their Gram matrix, row by row. It is kept so that teaching a few more
    /// views takes time in proportion to the number of views, not to its square.
    pub gram: Vec<f32>,
}

impl PartExemplars {
    /// The dot product of two of the vectors.
    pub fn product(&self, one: usize, other: usize) -> f32 {
        let (row, column) = (one.max(other), one.min(other));
        self.gram[row * (row + 1) / 2 + column]
    }
}

impl Exemplars {
    /// The most views that a model keeps. Their memory and time grow with the square.
    pub const MOST_VIEWS: usize = 2000;

    /// The number of views of each class.
    pub fn views_by_label(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        let labels = self.views.iter().filter_map(|view| view.label.as_deref());
        labels.for_each(|label| *counts.entry(label).or_default() += 1);
        counts
    }

    /// Checks the settings, and the arrays against the views and the model's `parts`.
    pub(crate) fn validate(&self, parts: &[Part]) -> Result<()> {
        let (ExemplarSettings { penalty, gamma, .. }, views) = (self.settings, self.views.len());
        let is_positive = |value: f32| value > 0.0 && value.is_finite();
        let fits = |(PartExemplars { vectors, gram }, part): (&PartExemplars, &Part)| {
            let count = vectors.count();
            vectors.vector_len() == part.columns.len()
                && count == views * self.settings.vectors_of_a_view()
                && gram.len() == count * (count + 1) / 2
                && gram.iter().fold(true, |all, product| all & product.is_finite())
        };
        let usable = is_positive(penalty)
            && gamma.is_none_or(|gamma| (0.0..=1.0).contains(&gamma))
            && self.views.iter().filter_map(|view| view.weight).all(is_positive)
            && self.parts.len() == parts.len()
            && self.parts.iter().zip(parts).all(fits);
        ensure!(usable, Model, "the model's exemplars are damaged");
        Ok(())
    }
}
