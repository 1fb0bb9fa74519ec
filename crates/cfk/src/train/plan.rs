//! The parts that a training will make, each of which is learned by itself.

use cfk_core::{Intrinsics, Kind, Modality};
use cfk_model::cues::Inputs;
use cfk_model::{Cue, Emphasis, Features, Group, Span};

use super::settings::training::{CfkTraining, FisherTraining, Method, Training};

/// Where one part's pipeline comes from.
#[derive(Clone, Debug)]
pub enum Plan<'a> {
    Modality(&'a CfkTraining, Modality),
    Fisher(&'a FisherTraining),
    Cue(Cue),
    /// One part of features that were given.
    Kept(Features),
}

impl<'a> Plan<'a> {
    /// What `training` makes of inputs of `kind`, which have `modalities` if they are frames.
    pub fn all(training: &'a Training, kind: Kind, modalities: &[Modality]) -> Vec<Self> {
        let (mut plans, kind): (Vec<_>, _) = match &training.method {
            Method::Cfk(cfk) => {
                (modalities.iter().map(|&own| Self::Modality(cfk, own)).collect(), kind)
            }
            Method::Fisher(fisher) => (vec![Self::Fisher(fisher)], kind),
            Method::Fixed(kept) => {
                (kept.split().into_iter().map(Self::Kept).collect(), kept.kind())
            }
        };
        if training.extras.cues && plans.iter().all(|plan| plan.cue().is_none()) {
            let inputs = match plans[0].modality() {
                Some((_, camera)) => Inputs::frames(modalities, camera),
                None => Inputs::of_kind(kind),
            };
            plans.extend(Cue::all_for(&inputs).into_iter().map(Self::Cue));
        }
        plans
    }

    /// Its name, group and greatest length, for inputs of `kind` whose descriptors have `dimensions`.
    pub fn span(&self, kind: Kind, dimensions: usize) -> Span {
        match self {
            &Self::Modality(cfk, modality) => {
                Span::of_modality(modality, cfk.settings.vector_len())
            }
            Self::Fisher(fisher) => Span {
                name: "fisher",
                group: if kind == Kind::Clouds { Group::Shape } else { Group::Descriptors },
                len: fisher
                    .settings
                    .vector_len(fisher.gaussians, fisher.dimensions.unwrap_or(dimensions)),
                emphasis: Emphasis::USUAL,
            },
            Self::Cue(cue) => Span::of_cue(cue, 2 * cue.recipe().gaussians * cue.dimensions()),
            Self::Kept(features) => features.extractor().spans()[0],
        }
    }

    /// Its modality and the camera, if it is one.
    pub fn modality(&self) -> Option<(Modality, Intrinsics)> {
        match self {
            Self::Modality(cfk, modality) => Some((*modality, cfk.settings.intrinsics)),
            Self::Kept(Features::Cfk(cfk)) => {
                Some((cfk.modalities[0].modality, cfk.settings.intrinsics))
            }
            Self::Fisher(_) | Self::Cue(_) | Self::Kept(_) => None,
        }
    }

    /// Its cue, if it is one.
    pub fn cue(&self) -> Option<&Cue> {
        match self {
            Self::Cue(cue) => Some(cue),
            Self::Kept(Features::Cue(model)) => Some(&model.cue),
            Self::Modality(..) | Self::Fisher(_) | Self::Kept(_) => None,
        }
    }
}

/// The descriptors that a cue's mixture learns from, given enough.
pub fn cue_sample_len(cue: &Cue) -> usize {
    const DESCRIPTORS_PER_GAUSSIAN: usize = 1000;
    cue.recipe().gaussians * DESCRIPTORS_PER_GAUSSIAN
}
