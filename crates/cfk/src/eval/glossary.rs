//! What each score of a result stands for.

use cfk_core::{Intrinsics, Kind, Modality};
use cfk_model::cues::Inputs;
use cfk_model::{Cue, Group};

use super::result::Summary;

impl Summary {
    /// A sentence on what the score `name` of [`accuracy`](Self::accuracy) is made from.
    pub fn explain(&self, name: &str) -> String {
        let inputs =
            [Inputs::frames(&Modality::ALL, Intrinsics::KINECT), Inputs::of_kind(Kind::Clouds)];
        let cues = Vec::from_iter(inputs.iter().flat_map(Cue::all_for));
        let modalities = Modality::ALL.map(|own| (own.name(), own.into(), description(own)));
        let cues = cues.iter().map(|cue| (cue.name(), cue.group(), cue.description()));
        let mut parts = Vec::<(_, Group, _)>::from_iter(modalities.into_iter().chain(cues));
        parts.retain(|(part, ..)| self.accuracy.get(part).is_some());
        let members = parts.iter().filter(|(_, group, _)| group.name() == name);
        let members = Vec::from_iter(members.map(|&(part, ..)| part));
        match parts.iter().find(|(part, ..)| *part == name) {
            Some((.., description)) => format!("From {description} alone."),
            None if name == "fused" => "From all parts together: the model's answer.".into(),
            None if members.is_empty() => format!("From the {name} vector alone."),
            None => format!("From the parts of {name} together: {}.", members.join(", ")),
        }
    }
}

fn description(modality: Modality) -> &'static str {
    match modality {
        Modality::Rgb => "patterns in the colour image",
        Modality::Gray => "patterns of brightness",
        Modality::Depth => "patterns in the depth image",
        Modality::Normals => "patterns in the directions of surfaces",
    }
}
