//! What is trained.

use std::path::PathBuf;

use cfk::input::Modality;
use cfk::train::{Addition, CfkTraining, FisherTraining, Solver};
use cfk::{Error, Preset, Result, Training};
use clap::Args;

use super::data::DataArgs;
use super::model::FormArgs;
use super::parse::{choice, described};

#[derive(Args)]
#[command(next_help_heading = "Training")]
pub struct TrainingArgs {
    #[arg(long, value_parser = described([
        ("paper", Preset::Paper, "The settings of the paper"),
        ("tuned", Preset::Tuned, "More accurate, and faster on frames"),
    ]), help = format!(
        "The defaults of the other options [default: {}; with --from, tuned if that model has cues, blocks or masks]",
        Preset::default().name()))]
    preset: Option<Preset>,
    /// Leave these out of the tuned preset
    #[arg(long, value_delimiter = ',', value_name = "WHAT", value_parser = described([
        ("blocks", Addition::Blocks, "The second layer, over blocks of patches"),
        ("masks", Addition::Masks, "Depth without its background"),
        ("cues", Addition::Cues, "A frame's tint and size, or the shape around a cloud's points"),
        ("copies", Addition::Copies, "Training on mirrored and rescaled frames too"),
        ("weights", Addition::Weights, "Each part's C and weight, by cross-validation"),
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
    /// The SVM's C [default: 1.25 for cfk, 10 for fisher, 1.25 for 3dmfv; tuned: learned]
    #[arg(long, value_name = "C")]
    cost: Option<f32>,
    /// Dual coordinate ascent, or the paper's primal stochastic gradient descent [default: dual]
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
    /// The checked settings. A mixture has at most `most_gaussians` unless the options say otherwise.
    pub fn training(&self, data: &DataArgs, most_gaussians: Option<usize>) -> Result<Training> {
        let mut given = self.form.overrides(self.from.as_deref(), data)?;
        given.preset = self.preset;
        given.without = self.without.clone();
        given.gaussians = self.gaussians;
        given.most_gaussians = most_gaussians;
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
