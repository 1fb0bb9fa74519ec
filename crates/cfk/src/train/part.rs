//! The parts of a row, each of which is learned by itself and has a classifier of its own.

use crate::{Cue, Features, Kind, Method, Modality, Training};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Modality(Modality),
    /// The whole vector of the method of this name.
    Whole(&'static str),
    Cue(Cue),
}

impl Part {
    /// What `training` learns from inputs of `kind`, which have `modalities` if they are frames.
    pub fn all(training: &Training, kind: Kind, modalities: &[Modality]) -> Vec<Self> {
        let mut parts = Vec::from_iter(modalities.iter().copied().map(Self::Modality));
        if parts.is_empty() {
            parts.push(Self::Whole(training.method.name()));
        }
        let has = |shape| modalities.iter().any(|modality| modality.is_shape() == shape);
        let wanted = |&cue: &Cue| match (&training.method, cue) {
            (Method::Fixed(kept @ Features::Joined(_)), _) => kept.cue(cue).is_some(),
            _ if !training.extras.cues => false,
            (_, Cue::Tint | Cue::Size) => has(cue == Cue::Size),
            (Method::Fixed(kept), Cue::Axes | Cue::Rings) => kept.kind() == Kind::Clouds,
            (_, Cue::Axes | Cue::Rings) => kind == Kind::Clouds,
        };
        parts.extend(Cue::ALL.into_iter().filter(wanted).map(Self::Cue));
        parts
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Modality(modality) => modality.name(),
            Self::Whole(method) => method,
            Self::Cue(cue) => cue.name(),
        }
    }

    /// Whether it counts towards a frame's shape score, rather than its colour score.
    pub fn is_shape(self) -> bool {
        match self {
            Self::Modality(modality) => modality.is_shape(),
            other => other == Self::Cue(Cue::Size),
        }
    }
}
