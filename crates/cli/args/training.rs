//! What is trained.

use std::path::PathBuf;

use cfk::{CfkSettings, CfkTraining, FisherSettings, FisherTraining, Method, Modality};
use cfk::{Extras, Features, Kind, Result, Solver, Training};
use clap::{Args, ValueEnum};

use super::model::{FormArgs, MethodName};
use super::{DataArgs, choice, forbid};

#[derive(Args)]
#[command(next_help_heading = "Training")]
pub struct TrainingArgs {
    /// The defaults of the other options [default: paper; tuned if the model in --from has cues, blocks or masks]
    #[arg(long)]
    preset: Option<Preset>,
    /// Leave these out of the tuned preset
    #[arg(long, value_delimiter = ',', value_name = "WHAT")]
    without: Vec<Addition>,
    /// Keep this model's filters and mixtures, and train only a classifier
    #[arg(long, value_name = "MODEL")]
    pub from: Option<PathBuf>,
    /// Gaussians in a mixture [default: 256; tuned cfk: 64]
    #[arg(long, value_name = "M")]
    gaussians: Option<usize>,
    /// Dimensions that PCA keeps [default: 80 for cfk, 96 tuned, no PCA for fisher]
    #[arg(long, alias = "pca", value_name = "D")]
    dimensions: Option<usize>,
    /// The most steps of EM
    #[arg(long, value_name = "N", default_value_t = Training::default().em_steps)]
    em_steps: usize,
    /// The SVM's C [default: 1.25 for cfk, 10 for fisher, 1.25 for 3dmfv; tuned: learned]
    #[arg(long, value_name = "C")]
    cost: Option<f32>,
    /// Dual coordinate ascent, or the paper's primal stochastic gradient descent
    #[arg(long, default_value = "dual", value_parser = choice([
        ("dual", Solver::Dual), ("sgd", Solver::Sgd),
    ]))]
    solver: Solver,
    /// The weight of colour against shape in the fused score [default: 0.5; tuned: learned]
    #[arg(long, value_name = "G")]
    gamma: Option<f32>,
    #[command(flatten)]
    frames: FrameArgs,
    #[command(flatten)]
    form: FormArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Preset {
    /// The settings of the paper
    Paper,
    /// More accurate, and faster on frames
    Tuned,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Addition {
    /// The second layer, over blocks of patches
    Blocks,
    /// Depth without its background
    Masks,
    /// A frame's tint and size, or the shape around a cloud's points
    Cues,
    /// Training on mirrored and rescaled frames too
    Copies,
    /// Each part's C and weight, by cross-validation
    Weights,
}

#[derive(Args)]
#[command(next_help_heading = "Training on frames")]
struct FrameArgs {
    /// [default: all that the frames offer]
    #[arg(long, value_delimiter = ',', value_parser = choice(Modality::ALL.map(|m| (m.name(), m))))]
    modalities: Vec<Modality>,
    /// The side of the square that frames are resized to [default: 148; tuned: 72]
    #[arg(long, value_name = "PIXELS")]
    image_size: Option<usize>,
    /// The side of a patch [default: 9; tuned: 6]
    #[arg(long, value_name = "PIXELS")]
    patch_size: Option<usize>,
    /// Filters for each modality [default: 128; tuned: 256]
    #[arg(long, value_name = "N")]
    filters: Option<usize>,
    /// Encode only the whole image, not the eight bins of the pyramid
    #[arg(long)]
    no_pyramid: bool,
    /// Patches that the filters are learned from [default: 400000; tuned: 200000]
    #[arg(long, value_name = "N")]
    patches: Option<usize>,
    /// Descriptors for each Gaussian that PCA and EM learn from [default: 1000]
    #[arg(long, value_name = "N")]
    descriptors: Option<usize>,
}

impl TrainingArgs {
    /// The checked settings. A mixture has at most `gaussians` unless the options say otherwise.
    pub fn training(&self, data: &DataArgs, gaussians: usize) -> Result<Training> {
        let fixed = match &self.from {
            Some(path) => Some(self.form.load_features(path, data)?),
            None => self.form.unlearned()?,
        };
        let has_cues = matches!(fixed, Some(Features::Joined(_)));
        let is_tuned = |cfk: &CfkSettings| cfk.blocks || cfk.masked;
        let looks_tuned =
            has_cues || matches!(&fixed, Some(Features::Cfk(own)) if is_tuned(&own.settings));
        let tuned = self.preset.map_or(looks_tuned, |preset| preset == Preset::Tuned);
        forbid("the paper preset", &[("--without", !tuned && !self.without.is_empty())])?;
        let has = |addition| tuned && !self.without.contains(&addition);
        let (cues, copies, weights) =
            (has(Addition::Cues), has(Addition::Copies), has(Addition::Weights));
        let is_left_out = |addition| self.from.is_some() && self.without.contains(&addition);
        let kept = [
            ("--without blocks", is_left_out(Addition::Blocks)),
            ("--without masks", is_left_out(Addition::Masks)),
            ("--without cues", is_left_out(Addition::Cues) && has_cues),
        ];
        forbid("--from", &kept)?;
        let mut cfk = if tuned { CfkTraining::tuned() } else { CfkTraining::default() };
        cfk.settings.gaussians = cfk.settings.gaussians.min(gaussians);
        cfk.settings.masked = has(Addition::Masks);
        cfk.settings.blocks = has(Addition::Blocks);
        let method = self.method(data, fixed, cfk, gaussians)?;
        let Self { em_steps, cost, solver, gamma, .. } = *self;
        let of_frames =
            self.without.iter().any(|a| !matches!(a, Addition::Cues | Addition::Weights));
        let refused = of_frames && method.kind() != Kind::Frames;
        forbid(method.name(), &[("--without blocks, masks or copies", refused)])?;
        let extras = Extras { cues, copies, weights };
        let training = Training { method, seed: data.seed, em_steps, cost, solver, gamma, extras };
        training.validate()?;
        Ok(training)
    }

    fn method(
        &self,
        data: &DataArgs,
        fixed: Option<Features>,
        preset: CfkTraining,
        gaussians: usize,
    ) -> Result<Method> {
        let context = if self.from.is_some() { "--from" } else { "a grid of Gaussians" };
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
            let gaussians = self.gaussians.unwrap_or(gaussians);
            return Ok(Method::Fisher(FisherTraining { settings, gaussians, dimensions }));
        }
        self.form.forbid_fisher("cfk")?;
        forbid("cfk", &[("--grid", self.form.grid.is_some())])?;
        let given = &self.frames;
        let filters = given.filters.unwrap_or(preset.settings.filters);
        let settings = CfkSettings {
            image_size: given.image_size.unwrap_or(preset.settings.image_size),
            patch_size: given.patch_size.unwrap_or(preset.settings.patch_size),
            filters,
            dimensions: self.dimensions.unwrap_or(preset.settings.dimensions.min(filters)),
            gaussians: self.gaussians.unwrap_or(preset.settings.gaussians),
            pyramid: !given.no_pyramid,
            alpha: self.form.alpha.unwrap_or(preset.settings.alpha),
            intrinsics: data.intrinsics()?.unwrap_or(preset.settings.intrinsics),
            ..preset.settings
        };
        Ok(Method::Cfk(CfkTraining {
            settings,
            modalities: given.modalities.clone(),
            patches: given.patches.unwrap_or(preset.patches),
            descriptors_per_gaussian: given.descriptors.unwrap_or(preset.descriptors_per_gaussian),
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
