//! What an evaluation found.

use cfk_core::{Modality, ModalityModel};
use cfk_model::Features;
use serde::{Deserialize, Serialize, Serializer};

use super::accuracies::Accuracies;
use crate::detect::score::DetectionScore;

/// The whole result of [`Engine::evaluate`](crate::Engine::evaluate).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The figures, settings and counts.
    #[serde(flatten)]
    pub summary: Summary,
    /// The classes, which `confusion` and `outcomes` count from 0.
    pub labels: Vec<String>,
    /// For each class, up to two indices into [`Source::rows`](crate::input::Source::rows) that show it.
    pub examples: Vec<Vec<usize>>,
    /// `[truth][predicted]`: test rows, summed over the trials.
    pub confusion: Vec<Vec<usize>>,
    /// Every test row of every trial.
    pub outcomes: Vec<Outcome>,
    /// The filters of the first trial; empty unless the inputs are frames.
    pub filters: Vec<Filters>,
}

/// The part of an [`Evaluation`] that does not grow with the data.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The mean over the trials.
    pub accuracy: Accuracies,
    /// The sample standard deviation over the trials; empty for a single trial.
    pub deviation: Accuracies,
    /// How well whole frames were searched, where that was tested too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detection: Option<DetectionScore>,
    /// Training rows, averaged over the trials.
    #[serde(serialize_with = "whole_if_exact")]
    pub train: f64,
    /// Test rows, averaged over the trials.
    #[serde(serialize_with = "whole_if_exact")]
    pub test: f64,
    /// The number of classes.
    pub classes: usize,
    /// How the rows were divided.
    pub protocol: String,
    /// `cfk`, `fisher` or `3dmfv`.
    pub method: String,
    /// The device that did the work.
    pub backend: String,
    /// What the paper reports for this protocol, if it has it.
    pub paper: Option<Paper>,
    /// What a reader of the figures must know, each as a sentence.
    pub caveats: Vec<String>,
    /// Each trial that was run.
    pub trials: Vec<TrialResult>,
    /// One series for each setting that was varied.
    pub ablations: Vec<Series>,
    /// The training settings. One that is null does not apply, or is in [`TrialResult::chosen`].
    pub settings: serde_json::Value,
    /// Seconds by stage, in the order that the stages began; resumed work takes none.
    pub seconds: Vec<(String, f64)>,
}

/// The paper's figures for `colour` (its RGB), `shape` (its Depth) and `fused` (its Combine).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Paper {
    /// The mean over its trials.
    pub accuracy: Accuracies,
    /// Its deviation.
    pub deviation: Accuracies,
    /// Whether this run had the whole benchmark and all of its trials.
    pub comparable: bool,
}

/// The figures of one trial.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TrialResult {
    /// Its number in the protocol, from 1.
    pub number: usize,
    /// Its accuracies.
    pub accuracy: Accuracies,
    /// Training rows.
    pub train: usize,
    /// Test rows.
    pub test: usize,
    /// The classes that it trained on and could not test.
    pub untested: Vec<String>,
    /// The values that its classifier used, whether given, learned or by default, under plain names.
    pub chosen: Vec<(String, f32)>,
}

/// What the fused score made of one test row.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The trial's number.
    pub trial: usize,
    /// The index into [`Source::rows`](crate::input::Source::rows).
    pub row: usize,
    /// The row's name.
    pub input: String,
    /// The index of its label.
    pub truth: usize,
    /// The index of the label with the best score.
    pub predicted: usize,
    /// That score.
    pub score: f32,
}

/// One modality's k-means centroids, in whitened space as the paper's Figure 2 shows them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Filters {
    /// Whose they are.
    pub modality: Modality,
    /// `[filters, channels, side, side]`.
    pub shape: [usize; 4],
    /// The values, row-major.
    pub values: Vec<f32>,
}

impl Filters {
    /// Those of each modality that `features` have.
    pub(crate) fn of(features: &Features) -> Vec<Self> {
        let Features::Cfk(cfk) = features.main() else { return Vec::new() };
        let side = cfk.settings.patch_size;
        let own = |part: &ModalityModel| Self {
            modality: part.modality,
            shape: [cfk.settings.filters, part.modality.channels(), side, side],
            values: part.filters.centroids.iter().copied().collect(),
        };
        cfk.modalities.iter().map(own).collect()
    }
}

/// Accuracy as one setting varies.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Series {
    /// `gaussians`, `pyramid` (0 is without, 1 is with) or `gamma`.
    pub setting: String,
    /// In ascending order of value.
    pub points: Vec<Point>,
}

/// One value of an ablation's setting.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Point {
    /// The setting's value.
    pub value: f64,
    /// The mean over the trials.
    pub accuracy: Accuracies,
    /// The deviation over the trials; empty for a single trial.
    pub deviation: Accuracies,
}

fn whole_if_exact<S: Serializer>(count: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if count.fract() == 0.0 {
        serializer.serialize_u64(*count as u64)
    } else {
        serializer.serialize_f64(*count)
    }
}
