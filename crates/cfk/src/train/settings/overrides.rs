//! From what a user asked for to whole settings. Every front end goes through this.

use cfk_core::{
    Assignment, CfkSettings, Convention, Error, FisherModel, FisherSettings, GridSettings,
    Intrinsics, Kind, Modality, Result, Setting, ensure,
};
use cfk_learn::Solver;
use cfk_model::Features;
use serde::Deserialize;

use super::preset::Preset;
use super::training::{CfkTraining, Extras, FisherTraining, Method, Training};

/// A preset, and the settings that replace its own. Whatever is `None` or empty is left to the preset.
///
/// ```
/// use cfk::train::{Method, Overrides, Preset};
///
/// let mut overrides = Overrides::from(Preset::Tuned);
/// overrides.gaussians = Some(32);
/// let Method::Cfk(cfk) = overrides.training()?.method else { unreachable!() };
/// assert_eq!((cfk.settings.gaussians, cfk.settings.filters), (32, 256));
/// # Ok::<(), cfk::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Overrides {
    /// By default that of [`from`](Self::from), or else [`Preset::default`].
    pub preset: Option<Preset>,
    /// What to leave out of the `tuned` preset.
    pub without: Vec<Addition>,
    /// By default that of [`from`](Self::from), or else `cfk`.
    pub method: Option<MethodName>,
    /// Features to keep, so that only a head is learned.
    #[serde(skip)]
    pub from: Option<Features>,
    /// See [`CfkTraining::modalities`].
    pub modalities: Vec<Modality>,
    /// See [`CfkSettings::image_size`].
    pub image_size: Option<usize>,
    /// See [`CfkSettings::patch_size`].
    pub patch_size: Option<usize>,
    /// See [`CfkSettings::filters`].
    pub filters: Option<usize>,
    /// See [`CfkSettings::pyramid`].
    pub pyramid: Option<bool>,
    /// See [`CfkTraining::patches`].
    pub patches: Option<usize>,
    /// See [`CfkTraining::descriptors_per_gaussian`].
    pub descriptors_per_gaussian: Option<usize>,
    /// The depth camera, wherever one is used.
    pub intrinsics: Option<Intrinsics>,
    /// Dimensions that PCA keeps. The preset's are lowered to the number of filters.
    pub dimensions: Option<usize>,
    /// Gaussians in a mixture.
    pub gaussians: Option<usize>,
    /// Lowers the preset's number of Gaussians, as a protocol may.
    pub most_gaussians: Option<usize>,
    /// See [`GridSettings::grid`]. With `fisher`, that grid is the mixture.
    pub grid: Option<usize>,
    /// The exponent of the power normalisation.
    pub alpha: Option<f32>,
    /// See [`FisherSettings::convention`].
    pub convention: Option<Convention>,
    /// See [`FisherSettings::weight_block`].
    pub weight_block: Option<bool>,
    /// See [`FisherSettings::mean_block`].
    pub mean_block: Option<bool>,
    /// See [`FisherSettings::variance_block`].
    pub variance_block: Option<bool>,
    /// See [`FisherSettings::l2`].
    pub l2: Option<bool>,
    /// See [`FisherSettings::assignment`].
    pub assignment: Option<Assignment>,
    /// See [`Training::seed`].
    pub seed: Option<u64>,
    /// See [`Training::em_steps`].
    pub em_steps: Option<usize>,
    /// See [`Training::cost`].
    pub cost: Option<f32>,
    /// See [`Training::solver`].
    pub solver: Option<Solver>,
    /// See [`Training::gamma`].
    pub gamma: Option<f32>,
    /// See [`Extras::balanced`].
    pub balanced: Option<bool>,
}

/// One of the methods, without its settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MethodName {
    /// Convolutional Fisher kernels, for frames.
    Cfk,
    /// A Fisher vector, for descriptor sets or clouds.
    Fisher,
    /// 3DmFV, for clouds.
    #[serde(rename = "3dmfv")]
    Grid,
}

impl MethodName {
    /// The name in files and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cfk => "cfk",
            Self::Fisher => "fisher",
            Self::Grid => "3dmfv",
        }
    }

    /// What it usually takes.
    pub fn kind(self) -> Kind {
        match self {
            Self::Cfk => Kind::Frames,
            Self::Fisher => Kind::Sets,
            Self::Grid => Kind::Clouds,
        }
    }
}

/// One thing that the `tuned` preset adds to the paper's method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Addition {
    /// The pooling layer over blocks of patches.
    Blocks,
    /// Depth without its background.
    Masks,
    /// See [`Extras::cues`].
    Cues,
    /// See [`Extras::copies`].
    Copies,
    /// See [`Extras::weights`].
    Weights,
    /// See [`Extras::exemplars`].
    Exemplars,
}

impl From<Preset> for Overrides {
    fn from(preset: Preset) -> Self {
        Self { preset: Some(preset), ..Self::default() }
    }
}

impl Overrides {
    /// The whole, checked settings of a training.
    ///
    /// # Errors
    /// [`Error::Setting`] for a setting that is out of range, or that would have no effect.
    pub fn training(&self) -> Result<Training> {
        // A mixture for descriptors is the same under every preset.
        let kept = self.from.as_ref().filter(|features| features.kind() != Kind::Sets);
        let preset = self.preset.or(kept.map(Preset::of_features)).unwrap_or_default();
        let is_paper = preset == Preset::Paper;
        forbid("the paper preset", &[(Setting::Without, is_paper && !self.without.is_empty())])?;
        let method = match (self.features()?, self.method) {
            (Some(features), _) => self.fixed(features)?,
            (None, Some(MethodName::Fisher)) => self.fisher()?,
            (None, Some(MethodName::Cfk) | None) => self.cfk(preset.cfk())?,
            (None, Some(MethodName::Grid)) => unreachable!("a grid needs no learning"),
        };
        let of_frames = [Addition::Blocks, Addition::Masks, Addition::Copies];
        ensure!(
            method.kind() == Kind::Frames || of_frames.into_iter().all(|own| self.keeps(own)),
            Setting(Without),
            "{} has no blocks, masks or copies to leave out",
            method.name()
        );
        // Whoever asks for a plain Fisher vector of points gets no other parts unasked.
        let takes_cues = self.preset.is_some() || method.name() != MethodName::Fisher.name();
        let (usual, extras) = (Training::from(method), preset.extras());
        let training = Training {
            seed: self.seed.unwrap_or(usual.seed),
            em_steps: self.em_steps.unwrap_or(usual.em_steps),
            cost: self.cost.or(usual.cost),
            solver: self.solver.unwrap_or(usual.solver),
            gamma: self.gamma.or(usual.gamma),
            extras: Extras {
                cues: extras.cues && takes_cues && self.keeps(Addition::Cues),
                copies: extras.copies && self.keeps(Addition::Copies),
                weights: extras.weights && self.keeps(Addition::Weights),
                exemplars: extras.exemplars && self.keeps(Addition::Exemplars),
                balanced: self.balanced.unwrap_or(extras.balanced),
            },
            method: usual.method,
        };
        training.validate().map(|()| training)
    }

    /// The features that need no learning, in the form that was asked for: those of
    /// [`from`](Self::from), or a grid of Gaussians. `None` if they have to be learned.
    ///
    /// # Errors
    /// As for [`training`](Self::training).
    pub fn features(&self) -> Result<Option<Features>> {
        let grid = self.grid.map_or_else(GridSettings::default, |grid| GridSettings { grid });
        let features = match (&self.from, self.method, self.grid) {
            (Some(kept), ..) => {
                let is_other = self.method.is_some_and(|asked| asked.name() != kept.method());
                let regrids = self.grid.is_some() && *kept.main() != Features::Grid(grid);
                let given = [(Setting::Method, is_other), (Setting::Grid, regrids)];
                forbid(&format!("this {} model", kept.method()), &given)?;
                kept.clone()
            }
            (None, Some(MethodName::Grid), _) => Features::Grid(grid),
            (None, Some(MethodName::Fisher), Some(_)) => FisherModel::on_grid(&grid)?.into(),
            (None, Some(MethodName::Cfk | MethodName::Fisher) | None, _) => return Ok(None),
        };
        let mut members = features.members().to_vec();
        self.reform(&mut members[0])?;
        let mut features = Features::join(members)?;
        self.intrinsics.into_iter().for_each(|camera| features.set_camera(camera));
        features.validate().map(|()| Some(features))
    }

    /// Changes the form of the method's vectors.
    fn reform(&self, main: &mut Features) -> Result<()> {
        match main {
            Features::Cfk(model) => {
                self.forbid_fisher("cfk")?;
                model.settings.alpha = self.alpha.unwrap_or(model.settings.alpha);
            }
            Features::Fisher(model) => model.settings = self.over(&model.settings),
            Features::Grid(_) | Features::Cue(_) | Features::Joined(_) => {
                self.forbid_fisher(main.method())?;
                forbid(main.method(), &[(Setting::Alpha, self.alpha.is_some())])?;
            }
        }
        Ok(())
    }

    fn fixed(&self, features: Features) -> Result<Method> {
        let context =
            if self.from.is_some() { "features that are kept" } else { "a grid of Gaussians" };
        self.forbid_frames(context)?;
        let has_cues = features.members().len() > 1;
        let changes_kept = self.from.is_some()
            && !(self.keeps(Addition::Blocks)
                && self.keeps(Addition::Masks)
                && (!has_cues || self.keeps(Addition::Cues)));
        ensure!(
            !changes_kept,
            Setting(Without),
            "blocks, masks and cues cannot be left out of {context}"
        );
        forbid(
            context,
            &[
                (Setting::Gaussians, self.gaussians.is_some()),
                (Setting::Dimensions, self.dimensions.is_some()),
            ],
        )?;
        Ok(Method::Fixed(features))
    }

    fn fisher(&self) -> Result<Method> {
        self.forbid_frames("fisher")?;
        let usual = FisherTraining::default();
        Ok(Method::Fisher(FisherTraining {
            settings: self.over(&usual.settings),
            gaussians: self.gaussians_or(usual.gaussians),
            dimensions: self.dimensions.or(usual.dimensions),
        }))
    }

    fn cfk(&self, preset: CfkTraining) -> Result<Method> {
        self.forbid_fisher("cfk")?;
        forbid("cfk", &[(Setting::Grid, self.grid.is_some())])?;
        let usual = preset.settings;
        let filters = self.filters.unwrap_or(usual.filters);
        let settings = CfkSettings {
            image_size: self.image_size.unwrap_or(usual.image_size),
            patch_size: self.patch_size.unwrap_or(usual.patch_size),
            filters,
            dimensions: self.dimensions.unwrap_or(usual.dimensions.min(filters)),
            gaussians: self.gaussians_or(usual.gaussians),
            pyramid: self.pyramid.unwrap_or(usual.pyramid),
            alpha: self.alpha.unwrap_or(usual.alpha),
            intrinsics: self.intrinsics.unwrap_or(usual.intrinsics),
            masked: usual.masked && self.keeps(Addition::Masks),
            blocks: usual.blocks && self.keeps(Addition::Blocks),
            constants: usual.constants,
        };
        Ok(Method::Cfk(CfkTraining {
            settings,
            modalities: self.modalities.clone(),
            patches: self.patches.unwrap_or(preset.patches),
            descriptors_per_gaussian: self
                .descriptors_per_gaussian
                .unwrap_or(preset.descriptors_per_gaussian),
        }))
    }

    fn over(&self, base: &FisherSettings) -> FisherSettings {
        FisherSettings {
            convention: self.convention.unwrap_or(base.convention),
            weight_block: self.weight_block.or(base.weight_block),
            mean_block: self.mean_block.unwrap_or(base.mean_block),
            variance_block: self.variance_block.unwrap_or(base.variance_block),
            alpha: self.alpha.unwrap_or(base.alpha),
            l2: self.l2.unwrap_or(base.l2),
            assignment: self.assignment.unwrap_or(base.assignment),
            clouds: base.clouds,
        }
    }

    fn gaussians_or(&self, usual: usize) -> usize {
        self.gaussians.unwrap_or(usual.min(self.most_gaussians.unwrap_or(usual)))
    }

    fn keeps(&self, addition: Addition) -> bool {
        !self.without.contains(&addition)
    }

    fn forbid_frames(&self, context: &str) -> Result<()> {
        let given = [
            (Setting::Modalities, !self.modalities.is_empty()),
            (Setting::ImageSize, self.image_size.is_some()),
            (Setting::PatchSize, self.patch_size.is_some()),
            (Setting::Filters, self.filters.is_some()),
            (Setting::Pyramid, self.pyramid.is_some()),
            (Setting::Patches, self.patches.is_some()),
            (Setting::Descriptors, self.descriptors_per_gaussian.is_some()),
        ];
        forbid(context, &given)
    }

    fn forbid_fisher(&self, context: &str) -> Result<()> {
        let given = [
            (Setting::Convention, self.convention == Some(Convention::Skimage)),
            (
                Setting::Blocks,
                self.weight_block.or(self.mean_block).or(self.variance_block).is_some(),
            ),
            (Setting::L2, self.l2.is_some()),
            (Setting::Assignment, self.assignment.is_some()),
        ];
        forbid(context, &given)
    }
}

/// Fails if any of the settings was given, since it would have no effect in this `context`.
fn forbid(context: &str, settings: &[(Setting, bool)]) -> Result<()> {
    let Some(&(setting, _)) = settings.iter().find(|(_, given)| *given) else { return Ok(()) };
    Err(Error::invalid_setting(format!("{setting} does not apply to {context}"))
        .with_setting(setting))
}
