//! What to train, and how.

use cfk_core::{
    CfkSettings, Error, FisherSettings, Kind, Modality, Result, Setting, ensure, limits,
};
use cfk_learn::Solver;
use cfk_model::{ExemplarSettings, Exemplars, Features, Model};
use serde::{Deserialize, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

use super::record::record;

/// All that decides which model a data set gives. The default is the `tuned` preset for
/// frames, and `Training::from(method)` has the paper's classifier.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Training {
    /// From inputs to vectors.
    pub method: Method,
    /// Seeds every random choice.
    pub seed: u64,
    /// The most steps of EM.
    pub em_steps: usize,
    /// The SVM's C: by default 1.25 for 3DmFV, else 10 over a normalised vector's squared length.
    /// Ridge regression's penalty is in inverse proportion to it, and the usual one at 1.25.
    pub cost: Option<f32>,
    /// How the SVM is solved. [`Solver::Sgd`] also asks for an SVM in place of exemplars.
    pub solver: Solver,
    /// The weight of the colour score against the shape score, from 0 to 1. By default it is a
    /// half, unless it is [learned](Extras::weights).
    pub gamma: Option<f32>,
    /// What is added to the paper's training.
    pub extras: Extras,
}

/// What the `tuned` preset adds to the paper's training. The default is none of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extras {
    /// Adds each [`Cue`](cfk_model::Cue) that the inputs have to the row.
    pub cues: bool,
    /// Data augmentation: exemplars include each frame at other scales, and its mirror image
    /// unless that passes for another class.
    pub copies: bool,
    /// Learns each part's weight in the fused score, and an SVM's C, by cross-validation within the
    /// training rows.
    pub weights: bool,
    /// Keeps [`Exemplars`] of up to [`Exemplars::MOST_VIEWS`] rows, and fits the head to them by
    /// ridge regression, under which no class gains by having more rows.
    #[serde(default)]
    pub exemplars: bool,
    /// Takes that gain from an SVM's classes too.
    #[serde(default)]
    pub balanced: bool,
}

impl Extras {
    /// All of it.
    pub const TUNED: Self =
        Self { cues: true, copies: true, weights: true, exemplars: true, balanced: true };
}

impl Default for Training {
    fn default() -> Self {
        Self::tuned()
    }
}

impl From<Method> for Training {
    fn from(method: Method) -> Self {
        let em_steps = cfk_learn::GmmOptions::new(1, 0).max_steps;
        let (solver, extras) = Default::default();
        Self { method, seed: 0, em_steps, cost: None, solver, gamma: None, extras }
    }
}

impl Training {
    /// The `tuned` preset for frames. For another method, give its training [`Extras::TUNED`].
    pub fn tuned() -> Self {
        Self { extras: Extras::TUNED, ..Method::Cfk(CfkTraining::tuned()).into() }
    }

    /// Checks every setting against its range.
    ///
    /// # Errors
    /// [`Error::Setting`], which names the first that is out of it.
    pub fn validate(&self) -> Result<()> {
        let (gamma, cost) = (self.gamma.unwrap_or_default(), self.cost);
        ensure!(
            (0.0..=1.0).contains(&gamma),
            Setting(Gamma),
            "gamma is {gamma}; it must be from 0 to 1"
        );
        ensure!(self.em_steps > 0, Setting(EmSteps), "EM must take at least one step");
        if let Some(cost) = cost {
            ensure!(
                cost > 0.0 && cost.is_finite(),
                Setting(Cost),
                "C is {cost}; it must be positive"
            );
        }
        match &self.method {
            Method::Cfk(cfk) => cfk.validate(),
            Method::Fisher(fisher) => fisher.validate(),
            Method::Fixed(Features::Cue(_)) => {
                Err(Error::invalid_setting("a cue is trained only beside a method"))
            }
            Method::Fixed(features) => features.validate(),
        }
    }

    pub(crate) fn keeps_exemplars(&self, rows: usize) -> bool {
        self.extras.exemplars && self.solver == Solver::Dual && rows <= Exemplars::MOST_VIEWS
    }

    pub(crate) fn exemplar_settings(&self) -> ExemplarSettings {
        ExemplarSettings {
            // Below this, rounding in the Gram matrix could outweigh it.
            penalty: (0.25 / self.cost.unwrap_or(1.25)).clamp(1e-3, 1e6),
            mirrored: self.extras.copies && self.method.kind() == Kind::Frames,
            learn_weights: self.extras.weights,
            gamma: self.gamma,
        }
    }

    pub(crate) fn cost_for(&self, features: &Features) -> f32 {
        self.cost.unwrap_or(match features {
            Features::Cfk(model) => 10.0 / model.settings.bins().len() as f32,
            // The best in cross-validation within ModelNet40's training shapes.
            Features::Grid(_) => 1.25,
            Features::Fisher(_) | Features::Cue(_) | Features::Joined(_) => 10.0,
        })
    }
}

/// How inputs become vectors.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "name", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    /// Learns convolutional Fisher kernels for frames.
    Cfk(CfkTraining),
    /// Learns a mixture for descriptor sets or clouds.
    Fisher(FisherTraining),
    /// Keeps these features, and learns only a classifier: 3DmFV, or those of another model.
    #[serde(serialize_with = "describe_features")]
    Fixed(Features),
}

impl Method {
    /// The name in files and on the command line.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Cfk(_) => "cfk",
            Self::Fisher(_) => "fisher",
            Self::Fixed(features) => features.method(),
        }
    }

    /// The camera of frames that have none of their own.
    pub(crate) fn camera(&self) -> Option<cfk_core::Intrinsics> {
        match self {
            Self::Cfk(cfk) => Some(cfk.settings.intrinsics),
            Self::Fixed(features) => features.camera(),
            Self::Fisher(_) => None,
        }
    }

    /// Its camera, if it tells objects from their background by depth.
    pub(crate) fn masking_camera(&self) -> Option<cfk_core::Intrinsics> {
        let masks = match self {
            Self::Cfk(CfkTraining { settings, modalities, .. }) => {
                settings.masked
                    && (modalities.is_empty() || modalities.iter().any(|own| own.is_shape()))
            }
            Self::Fixed(features) => features.main().applies_masks(),
            Self::Fisher(_) => false,
        };
        self.camera().filter(|_| masks)
    }

    /// What it takes. A mixture is learned from clouds as well as from sets.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Cfk(_) => Kind::Frames,
            Self::Fisher(_) => Kind::Sets,
            Self::Fixed(features) => features.kind(),
        }
    }
}

/// Records the settings, and a digest in place of the arrays.
fn describe_features<S: Serializer>(features: &Features, serializer: S) -> Result<S::Ok, S::Error> {
    let bytes = Model::from(features.clone()).to_bytes().map_err(serde::ser::Error::custom)?;
    let settings = match features.main() {
        Features::Cfk(model) => record(&model.settings),
        Features::Fisher(model) => record(&model.settings),
        Features::Grid(settings) => record(settings),
        Features::Cue(_) | Features::Joined(_) => serde_json::Value::Null,
    };
    let digest = format!("{:016x}", xxh3_64(&bytes));
    serde_json::json!({ "settings": settings, "digest": digest }).serialize(serializer)
}

/// How convolutional Fisher kernels are learned. The default is the paper's.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CfkTraining {
    /// Sizes and preprocessing.
    pub settings: CfkSettings,
    /// Which modalities to learn; if empty, all that the frames offer.
    pub modalities: Vec<Modality>,
    /// Patches to learn each modality's filters from.
    pub patches: usize,
    /// Descriptors for each Gaussian to learn PCA and the mixture from.
    pub descriptors_per_gaussian: usize,
}

impl Default for CfkTraining {
    fn default() -> Self {
        Self {
            settings: CfkSettings::default(),
            modalities: Vec::new(),
            patches: 400_000,
            descriptors_per_gaussian: 1000,
        }
    }
}

impl CfkTraining {
    /// The `tuned` preset's: smaller images and patches, more filters, blocks, and depth without its background.
    pub fn tuned() -> Self {
        let settings = CfkSettings {
            image_size: 72,
            patch_size: 6,
            filters: 256,
            dimensions: 96,
            gaussians: 64,
            masked: true,
            blocks: true,
            ..CfkSettings::default()
        };
        Self { settings, patches: 200_000, ..Self::default() }
    }

    fn validate(&self) -> Result<()> {
        let (patches, filters) = (self.patches, self.settings.filters);
        ensure!(
            patches >= filters,
            Setting(Patches),
            "{patches} patches are too few for {filters} filters"
        );
        ensure!(
            self.descriptors_per_gaussian > 0,
            Setting(Descriptors),
            "a Gaussian needs descriptors"
        );
        self.settings.validate()
    }
}

/// How a Fisher vector of descriptor sets or clouds is learned.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FisherTraining {
    /// Blocks and normalisation.
    pub settings: FisherSettings,
    /// Gaussians in the mixture.
    pub gaussians: usize,
    /// Dimensions that PCA keeps; without them there is no PCA.
    pub dimensions: Option<usize>,
}

impl Default for FisherTraining {
    fn default() -> Self {
        Self { settings: FisherSettings::default(), gaussians: 256, dimensions: None }
    }
}

impl FisherTraining {
    fn validate(&self) -> Result<()> {
        cfk_core::within(Setting::Gaussians, self.gaussians, 1..=limits::MAX_GAUSSIANS)?;
        let dimensions = self.dimensions.unwrap_or(1);
        cfk_core::within(Setting::Dimensions, dimensions, 1..=limits::MAX_DIMENSIONS)?;
        self.settings.validate()
    }
}
