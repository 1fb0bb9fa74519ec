//! The presets: what every setting is unless it is given.

use cfk_model::{Features, Model};
use serde::{Deserialize, Serialize};

use super::training::{CfkTraining, Extras, Method, Training};

/// A whole set of defaults. [`Overrides`](crate::train::Overrides) changes some of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Preset {
    /// The settings of the paper.
    Paper,
    /// More accurate, faster on frames, and able to be taught more.
    #[default]
    Tuned,
}

impl Preset {
    /// All of them.
    pub const ALL: &[Self] = &[Self::Paper, Self::Tuned];

    /// The name that front ends use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Paper => "paper",
            Self::Tuned => "tuned",
        }
    }

    /// The training of frames under this preset, with nothing changed.
    pub fn training(self) -> Training {
        Training { extras: self.extras(), ..Method::Cfk(self.cfk()).into() }
    }

    /// Its sizes for frames.
    pub fn cfk(self) -> CfkTraining {
        match self {
            Self::Paper => CfkTraining::default(),
            Self::Tuned => CfkTraining::tuned(),
        }
    }

    /// What it adds to the paper's training, for any method.
    pub fn extras(self) -> Extras {
        match self {
            Self::Paper => Extras::default(),
            Self::Tuned => Extras::TUNED,
        }
    }

    /// The one that `model` was trained under.
    pub fn of(model: &Model) -> Self {
        let extras = Extras::deserialize(&model.training["settings"]["extras"]).unwrap_or_default();
        let adds = Extras { balanced: false, ..extras } != Extras::default();
        if adds || model.exemplars.is_some() {
            Self::Tuned
        } else {
            Self::of_features(&model.features)
        }
    }

    /// `Tuned` for features with cues, blocks or masks.
    pub(crate) fn of_features(features: &Features) -> Self {
        let is_tuned = match features {
            Features::Cfk(model) => model.settings.blocks || model.settings.masked,
            Features::Fisher(_) | Features::Grid(_) => false,
            Features::Cue(_) | Features::Joined(_) => true,
        };
        if is_tuned { Self::Tuned } else { Self::Paper }
    }
}
