//! What is trained.

use std::path::PathBuf;

use cfk::{CfkSettings, CfkTraining, FisherSettings, FisherTraining, Method, Modality};
use cfk::{Result, Solver, Training};
use clap::{Args, ValueEnum};

use super::model::{FormArgs, MethodName};
use super::{DataArgs, choice, forbid};

#[derive(Args)]
#[command(next_help_heading = "Training")]
pub struct TrainingArgs {
    /// The defaults of the other options
    #[arg(long, value_enum, default_value_t = Preset::Paper)]
    preset: Preset,
    /// Keep this model's filters and mixtures, and train only a classifier
    #[arg(long, value_name = "MODEL")]
    pub from: Option<PathBuf>,
    /// Gaussians in a mixture [default: 256]
    #[arg(long, value_name = "M")]
    gaussians: Option<usize>,
    /// Dimensions that PCA keeps [default: 80 for cfk, no PCA for fisher]
    #[arg(long, alias = "pca", value_name = "D")]
    dimensions: Option<usize>,
    /// The most steps of EM
    #[arg(long, value_name = "N", default_value_t = Training::default().em_steps)]
    em_steps: usize,
    /// The SVM's C [default: 1.25 for cfk, 10 for fisher, 1.25 for 3dmfv]
    #[arg(long, value_name = "C")]
    cost: Option<f32>,
    /// Dual coordinate ascent, or the paper's primal stochastic gradient descent
    #[arg(long, default_value = "dual", value_parser = choice([
        ("dual", Solver::Dual), ("sgd", Solver::Sgd),
    ]))]
    solver: Solver,
    /// The weight of colour against shape in the fused score
    #[arg(long, value_name = "G", default_value_t = Training::default().gamma)]
    gamma: f32,
    #[command(flatten)]
    frames: FrameArgs,
    #[command(flatten)]
    form: FormArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Preset {
    /// The settings of the paper
    Paper,
}

#[derive(Args)]
#[command(next_help_heading = "Training on frames")]
struct FrameArgs {
    /// [default: all that the frames offer]
    #[arg(long, value_delimiter = ',', value_parser = choice(Modality::ALL.map(|m| (m.name(), m))))]
    modalities: Vec<Modality>,
    /// The side of the square that frames are resized to [default: 148]
    #[arg(long, value_name = "PIXELS")]
    image_size: Option<usize>,
    /// The side of a patch [default: 9]
    #[arg(long, value_name = "PIXELS")]
    patch_size: Option<usize>,
    /// Filters for each modality [default: 128]
    #[arg(long, value_name = "N")]
    filters: Option<usize>,
    /// Encode only the whole image, not the eight bins of the pyramid
    #[arg(long)]
    no_pyramid: bool,
    /// Patches that the filters are learned from [default: 400000]
    #[arg(long, value_name = "N")]
    patches: Option<usize>,
    /// Descriptors for each Gaussian that PCA and EM learn from [default: 1000]
    #[arg(long, value_name = "N")]
    descriptors: Option<usize>,
}

impl TrainingArgs {
    /// The checked settings. A mixture has `gaussians` unless the options say otherwise.
    pub fn training(&self, data: &DataArgs, gaussians: usize) -> Result<Training> {
        let Preset::Paper = self.preset;
        let Self { em_steps, cost, solver, gamma, .. } = *self;
        let method = self.method(data, self.gaussians.unwrap_or(gaussians))?;
        let training = Training { method, seed: data.seed, em_steps, cost, solver, gamma };
        training.validate()?;
        Ok(training)
    }

    fn method(&self, data: &DataArgs, gaussians: usize) -> Result<Method> {
        let (fixed, context) = match &self.from {
            Some(path) => (Some(self.form.load_features(path, data)?), "--from"),
            None => (self.form.unlearned()?, "a grid of Gaussians"),
        };
        if let Some(features) = fixed {
            self.frames.forbid(context)?;
            let mixture = [
                ("--gaussians", self.gaussians.is_some()),
                ("--dimensions", self.dimensions.is_some()),
            ];
            forbid(context, &mixture)?;
            return Ok(Method::Fixed(features));
        }
        if self.form.method == Some(MethodName::Fisher) {
            self.frames.forbid("fisher")?;
            let (settings, dimensions) =
                (self.form.fisher(&FisherSettings::default()), self.dimensions);
            return Ok(Method::Fisher(FisherTraining { settings, gaussians, dimensions }));
        }
        self.form.forbid_fisher("cfk")?;
        forbid("cfk", &[("--grid", self.form.grid.is_some())])?;
        let (given, paper) = (&self.frames, CfkTraining::default());
        let filters = given.filters.unwrap_or(paper.settings.filters);
        let settings = CfkSettings {
            image_size: given.image_size.unwrap_or(paper.settings.image_size),
            patch_size: given.patch_size.unwrap_or(paper.settings.patch_size),
            filters,
            dimensions: self.dimensions.unwrap_or(paper.settings.dimensions.min(filters)),
            gaussians,
            pyramid: !given.no_pyramid,
            alpha: self.form.alpha.unwrap_or(paper.settings.alpha),
            intrinsics: data.intrinsics()?.unwrap_or(paper.settings.intrinsics),
        };
        Ok(Method::Cfk(CfkTraining {
            settings,
            modalities: given.modalities.clone(),
            patches: given.patches.unwrap_or(paper.patches),
            descriptors_per_gaussian: given.descriptors.unwrap_or(paper.descriptors_per_gaussian),
        }))
    }
}

impl FrameArgs {
    fn forbid(&self, context: &str) -> Result<()> {
        let options = [
            ("--modalities", !self.modalities.is_empty()),
            ("--image-size", self.image_size.is_some()),
            ("--patch-size", self.patch_size.is_some()),
            ("--filters", self.filters.is_some()),
            ("--no-pyramid", self.no_pyramid),
            ("--patches", self.patches.is_some()),
            ("--descriptors", self.descriptors.is_some()),
        ];
        forbid(context, &options)
    }
}
