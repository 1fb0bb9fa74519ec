//! A model's extractors, and the parts that they give.

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use cfk_core::{
    CfkModel, Error, FisherModel, GridSettings, Intrinsics, Kind, Linear, Result, ensure,
};
use cfk_vision::check::{Check, Failure};

use crate::{CueModel, Extractor, Group, Requirements, Span};

/// From an input to its row: one [`Extractor`], or a method's followed by its cues'.
///
/// It is exhaustive on purpose: a new extractor must not fall into another's arm of a `match`.
#[derive(Clone, Debug, PartialEq)]
pub enum Features {
    /// Convolutional Fisher kernels, for frames.
    Cfk(CfkModel),
    /// A Fisher vector, for descriptor sets.
    Fisher(Box<FisherModel>),
    /// 3DmFV, for point clouds.
    Grid(GridSettings),
    /// A Fisher vector of one cue of frames or clouds.
    Cue(Box<CueModel>),
    /// One of the first three and then its cues.
    Joined(Joined),
}

/// A method's features and then those of cues for the same inputs; [`Features::join`] makes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Joined(Vec<Features>);

/// Some columns of a row, which have a name, are learned by themselves and have scores of their own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Part<'a> {
    /// A modality's, a method's or a cue's. No two parts of a model share one.
    pub name: &'static str,
    /// What it is fused with first.
    pub group: Group,
    /// Where it lies in a row.
    pub columns: Range<usize>,
    /// What fills it. The modalities share theirs.
    pub extractor: &'a dyn Extractor,
}

impl Features {
    /// The features whose row is those of `list`, one after another; the inverse of [`split`](Self::split).
    ///
    /// # Errors
    /// [`Error::Model`] unless they are one method and then distinct cues for its kind of input.
    pub fn join(list: impl IntoIterator<Item = Self>) -> Result<Self> {
        let mut members: Vec<Self> = Vec::new();
        let flat = list.into_iter().flat_map(|features| match features {
            Self::Joined(Joined(members)) => members,
            alone => vec![alone],
        });
        for next in flat {
            match (members.last_mut(), next) {
                (Some(Self::Cfk(cfk)), Self::Cfk(next)) if cfk.settings == next.settings => {
                    cfk.modalities.extend(next.modalities);
                    cfk.depth_range = cfk.depth_range.or(next.depth_range);
                }
                (_, next) => members.push(next),
            }
        }
        match members.len() {
            0 => Err(Error::Model("the model has no parts".into())),
            1 => Ok(members.remove(0)),
            _ => {
                let joined = Self::Joined(Joined(members));
                joined.validate_order().map(|()| joined)
            }
        }
    }

    /// The features of each part by itself.
    pub fn split(&self) -> Vec<Self> {
        match self {
            Self::Cfk(CfkModel { settings, modalities, depth_range }) => {
                let alone = |part: &cfk_core::ModalityModel| CfkModel {
                    settings: settings.clone(),
                    modalities: vec![part.clone()],
                    depth_range: depth_range.filter(|_| part.modality.is_shape()),
                };
                modalities.iter().map(alone).map(Self::Cfk).collect()
            }
            Self::Fisher(_) | Self::Grid(_) | Self::Cue(_) => vec![self.clone()],
            Self::Joined(Joined(members)) => members.iter().flat_map(Self::split).collect(),
        }
    }

    /// The features that are joined, or else these alone.
    pub fn members(&self) -> &[Self] {
        if let Self::Joined(Joined(members)) = self { members } else { slice::from_ref(self) }
    }

    /// The features without their cues.
    pub fn main(&self) -> &Self {
        &self.members()[0]
    }

    /// The extractor of the [`main`](Self::main) features.
    pub fn extractor(&self) -> &dyn Extractor {
        match self {
            Self::Cfk(model) => model,
            Self::Fisher(model) => &**model,
            Self::Grid(settings) => settings,
            Self::Cue(model) => &**model,
            Self::Joined(_) => self.main().extractor(),
        }
    }

    /// Each extractor, with those of `scorers`, one a part, that are for its parts.
    pub fn extractors_with<'a>(
        &'a self,
        scorers: Option<&'a [Linear]>,
    ) -> impl Iterator<Item = (&'a dyn Extractor, Option<Arc<[Linear]>>)> {
        let mut scorers = scorers.map(|scorers| scorers.iter().cloned());
        self.members().iter().map(Self::extractor).map(move |extractor| {
            (extractor, scorers.as_mut().map(|rest| rest.take(extractor.spans().len()).collect()))
        })
    }

    /// The parts, in the order of their columns.
    pub fn parts(&self) -> Vec<Part<'_>> {
        let (mut parts, mut end) = (Vec::new(), 0);
        for extractor in self.members().iter().map(Self::extractor) {
            for Span { name, group, len, .. } in extractor.spans() {
                parts.push(Part { name, group, columns: end..end + len, extractor });
                end += len;
            }
        }
        parts
    }

    /// The parts, without their places.
    pub fn spans(&self) -> Vec<Span> {
        self.members().iter().flat_map(|member| member.extractor().spans()).collect()
    }

    /// Values in one input's row.
    pub fn row_len(&self) -> usize {
        self.members().iter().map(|member| member.extractor().row_len()).sum()
    }

    /// The method's name in files and on the command line.
    pub fn method(&self) -> &'static str {
        self.extractor().method()
    }

    /// What the method needs of its inputs.
    pub fn requirements(&self) -> Requirements {
        self.extractor().requirements()
    }

    /// What the method takes.
    pub fn kind(&self) -> Kind {
        self.requirements().kind()
    }

    /// Whether a frame's mask, or the one that is guessed, has a say in its vector.
    pub fn applies_masks(&self) -> bool {
        let has_depth =
            |modalities: Vec<cfk_core::Modality>| modalities.iter().any(|own| own.is_shape());
        self.members().iter().any(|member| match member {
            Self::Cfk(model) => model.settings.masked && has_depth(model.modality_list()),
            Self::Cue(model) => {
                matches!(model.cue.reader(), crate::cues::Reader::Frames(cue) if has_depth(cue.modalities()))
            }
            _ => false,
        })
    }

    /// The depth camera, if they are of frames.
    pub fn camera(&self) -> Option<Intrinsics> {
        if let Self::Cfk(model) = self.main() { Some(model.settings.intrinsics) } else { None }
    }

    /// Replaces the depth camera, wherever one is used.
    pub fn set_camera(&mut self, camera: Intrinsics) {
        match self {
            Self::Cfk(model) => model.settings.intrinsics = camera,
            Self::Fisher(_) | Self::Grid(_) => {}
            Self::Cue(model) => model.cue.set_camera(camera),
            Self::Joined(Joined(members)) => {
                members.iter_mut().for_each(|own| own.set_camera(camera))
            }
        }
    }

    /// Checks the settings, and every array against them.
    ///
    /// # Errors
    /// As for [`Model::validate`](crate::Model::validate).
    pub fn validate(&self) -> Result<()> {
        self.members().iter().try_for_each(|member| member.extractor().validate())
    }

    /// Tries every kernel that these features and a head's `scorers` run on a backend.
    ///
    /// # Errors
    /// If a kernel fails, or gives wrong numbers.
    pub fn check(&self, check: Check, scorers: Option<&[Linear]>) -> Result<(), Failure> {
        self.extractors_with(scorers)
            .try_for_each(|(own, scorers)| own.check(check, scorers.as_ref()))
    }

    fn validate_order(&self) -> Result<()> {
        // A part's length is known only once its settings are valid.
        self.validate()?;
        let is_cue = |member: &Self| matches!(member, Self::Cue(_));
        let mut names = Vec::from_iter(self.parts().iter().map(|part| part.name));
        names.sort_unstable();
        let is_well_joined = !is_cue(self.main())
            && self.members()[1..]
                .iter()
                .all(|member| is_cue(member) && member.kind() == self.kind())
            && names.is_sorted_by(|a, b| a < b);
        ensure!(
            is_well_joined,
            Model,
            "the features are not a method and then distinct cues of its kind"
        );
        Ok(())
    }
}

impl From<FisherModel> for Features {
    fn from(model: FisherModel) -> Self {
        Self::Fisher(Box::new(model))
    }
}

impl From<CueModel> for Features {
    fn from(model: CueModel) -> Self {
        Self::Cue(Box::new(model))
    }
}
