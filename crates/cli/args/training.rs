//! What is trained.

use std::path::PathBuf;

use cfk::eval::Protocol;
use cfk::input::Modality;
use cfk::train::{Addition, CfkTraining, FisherTraining, Solver};
use cfk::{Error, Preset, Result, Training};
use clap::{Args, Command, Id};

use super::data::DataArgs;
use super::model::FormArgs;
use super::parse::{choice, described};

#[derive(Args)]
#[command(next_help_heading = "Training")]
pub struct TrainingArgs {
    #[arg(long, value_parser = described([
        ("paper", Preset::Paper, "The settings of the paper"),
        ("tuned", Preset::Tuned, "More accurate, faster on frames, and able to be taught more"),
    ]), help = format!(
        "The defaults of the other options [default: {}; paper for the paper's protocols; with --from, that model's]",
        Preset::default().name()))]
    preset: Option<Preset>,
    /// Leave these out of the tuned preset
    #[arg(long, value_delimiter = ',', value_name = "WHAT", value_parser = described([
        ("blocks", Addition::Blocks, "The second layer, over blocks of patches"),
        ("masks", Addition::Masks, "Depth without its background"),
        ("cues", Addition::Cues, "A frame's tint and size, or the shape around a cloud's points"),
        ("copies", Addition::Copies, "Training on mirrored frames too"),
        ("weights", Addition::Weights, "Each part's weight, by cross-validation"),
        ("exemplars", Addition::Exemplars, "Ridge regression on views that the model keeps, in place of an SVM"),
    ]))]
    without: Vec<Addition>,
    /// Keep this model's filters and mixtures, and train only a classifier
    #[arg(long, value_name = "MODEL")]
    pub from: Option<PathBuf>,
    #[arg(long, value_name = "M", help = format!("Gaussians in a mixture [fisher: {}; cfk, {}]",
        FisherTraining::default().gaussians, by_preset(|cfk| cfk.settings.gaussians)))]
    gaussians: Option<usize>,
    #[arg(long, alias = "pca", value_name = "D", help = format!(
        "Dimensions that PCA keeps [fisher: no PCA; cfk, {}]", by_preset(|cfk| cfk.settings.dimensions)))]
    dimensions: Option<usize>,
    #[arg(long, value_name = "N", help = format!("The most steps of EM [default: {}]", Training::default().em_steps))]
    em_steps: Option<usize>,
    /// The classifier's C; a larger one fits more closely [default: 1.25; for an SVM, 10 for fisher, and learned under tuned]
    #[arg(long, value_name = "C")]
    cost: Option<f32>,
    /// For an SVM: dual coordinate ascent, or the paper's stochastic gradient descent, which also asks for an SVM [default: dual]
    #[arg(long, value_parser = choice([
        ("dual", Solver::Dual), ("sgd", Solver::Sgd),
    ]))]
    solver: Option<Solver>,
    /// The weight of colour against shape in the fused score [default: 0.5; tuned: learned]
    #[arg(long, value_name = "G")]
    gamma: Option<f32>,
    #[command(flatten)]
    frames: FrameArgs,
    #[command(flatten)]
    form: FormArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Training on frames")]
struct FrameArgs {
    /// [default: all that the frames offer]
    #[arg(long, value_delimiter = ',', value_parser = choice(Modality::ALL.map(|m| (m.name(), m))))]
    modalities: Vec<Modality>,
    #[arg(long, value_name = "PIXELS", help = format!(
        "The side of the square that frames are resized to [{}]", by_preset(|cfk| cfk.settings.image_size)))]
    image_size: Option<usize>,
    #[arg(long, value_name = "PIXELS", help = format!(
        "The side of a patch [{}]", by_preset(|cfk| cfk.settings.patch_size)))]
    patch_size: Option<usize>,
    #[arg(long, value_name = "N", help = format!(
        "Filters for each modality [{}]", by_preset(|cfk| cfk.settings.filters)))]
    filters: Option<usize>,
    /// Encode only the whole image, not the eight bins of the pyramid
    #[arg(long)]
    no_pyramid: bool,
    #[arg(long, value_name = "N", help = format!(
        "Patches that the filters are learned from [{}]", by_preset(|cfk| cfk.patches)))]
    patches: Option<usize>,
    #[arg(long, value_name = "N", help = format!(
        "Descriptors for each Gaussian that PCA and EM learn from [{}]", by_preset(|cfk| cfk.descriptors_per_gaussian)))]
    descriptors: Option<usize>,
}

impl TrainingArgs {
    /// The ids of its options.
    pub fn ids() -> Vec<Id> {
        let command = Self::augment_args(Command::new(""));
        command.get_arguments().map(|option| option.get_id().clone()).collect()
    }

    /// The checked settings. A `protocol` has defaults of its own.
    pub fn training(&self, data: &DataArgs, protocol: Option<&Protocol>) -> Result<Training> {
        let mut given = self.form.overrides(self.from.as_deref(), data)?;
        given.preset =
            self.preset.or(protocol.and_then(Protocol::preset).filter(|_| self.from.is_none()));
        given.without = self.without.clone();
        given.gaussians = self.gaussians;
        given.most_gaussians = protocol.map(Protocol::gaussians);
        given.dimensions = self.dimensions;
        given.seed = Some(data.seed);
        given.em_steps = self.em_steps;
        given.cost = self.cost;
        given.solver = self.solver;
        given.gamma = self.gamma;
        given.modalities = self.frames.modalities.clone();
        data.use_only(&given.modalities);
        given.image_size = self.frames.image_size;
        given.patch_size = self.frames.patch_size;
        given.filters = self.frames.filters;
        given.pyramid = self.frames.no_pyramid.then_some(false);
        given.patches = self.frames.patches;
        given.descriptors_per_gaussian = self.frames.descriptors;
        given.training().map_err(|mut error| {
            if let (Error::Setting { cause, .. }, Some(_)) = (&mut error, &self.from) {
                cause.insert_str(0, "with --from, ");
            }
            error
        })
    }
}

/// A size under each preset, for the help.
fn by_preset(size: fn(CfkTraining) -> usize) -> String {
    let each =
        Preset::ALL.iter().map(|preset| format!("{}: {}", preset.name(), size(preset.cfk())));
    Vec::from_iter(each).join(", ")
}
