//! `cfk-gpu eval`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use cfk::eval::{Ablation, Evaluation, Experiment, Protocol};
use cfk::{Error, Result, formats};
use clap::{Args, ValueEnum};

use crate::args::{DataArgs, TrainingArgs, WorkArgs, choice, forbid, load_model};
use crate::report::{self, Destination, EVALUATION_FILES};
use crate::table;
use crate::terminal::Terminal;

#[derive(Args)]
#[command(after_help = "\
A run that is stopped resumes when the same command is given again.

Examples:
  cfk-gpu eval manifest.csv
  cfk-gpu eval manifest.csv --model objects.safetensors
  cfk-gpu eval objects/ --folds 3 --ablation gaussians --report report/
  cfk-gpu eval rgbd-dataset/ --protocol washington --splits testinstance_ids.txt
  cfk-gpu eval ModelNet40/ --method 3dmfv")]
pub struct Eval {
    /// Test this model on the test rows, and train nothing
    #[arg(long, short, value_name = "MODEL", conflicts_with_all = TrainingArgs::ids(),
        conflicts_with_all = ["protocol", "splits", "folds", "trials", "ablation"])]
    model: Option<PathBuf>,
    /// How rows are divided [default: `split` if the data has one, else `folds`]
    #[arg(long, value_name = "NAME")]
    protocol: Option<ProtocolName>,
    /// The `washington` protocol's testinstance_ids.txt
    #[arg(long, value_name = "FILE")]
    splits: Option<PathBuf>,
    /// The number of folds [default: 5]
    #[arg(long, value_name = "K")]
    folds: Option<usize>,
    /// Run only the first N trials or folds
    #[arg(long, value_name = "N")]
    trials: Option<NonZeroUsize>,
    /// Also vary these settings, one at a time
    #[arg(long, value_name = "SETTING", value_delimiter = ',',
        value_parser = choice(Ablation::ALL.map(|ablation| (ablation.name(), ablation))))]
    ablation: Vec<Ablation>,
    /// Write a page with pictures to this folder, and JSON and CSV beside it
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
    #[command(flatten)]
    output: ResultArgs,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    training: TrainingArgs,
    #[command(flatten)]
    work: WorkArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ProtocolName {
    /// The data's own `train` and `test` rows
    Split,
    /// Cross-validation that keeps each group, by default an instance, on one side
    Folds,
    /// The paper's Table 1: categories, every fifth frame, the 10 trials of --splits
    Washington,
    /// Instances: videos 1 and 4 against video 2
    WashingtonInstance,
    /// The paper's Table 2: 18 views, 82 against 74 objects, 10 trials, 128 Gaussians
    #[value(name = "2d3d")]
    TwoDThreeD,
}

impl Eval {
    pub fn run(self, terminal: &Terminal) -> Result<()> {
        self.work.job.device.start_threads()?;
        let protocol = self.protocol()?;
        let model = self.model.as_ref().map(|path| load_model(path, &self.data)).transpose()?;
        let training = self.training.training(&self.data, protocol.as_ref())?;
        let kind = model.as_ref().map_or(training.method.kind(), |own| own.features.kind());
        let dataset = self.data.open(kind, terminal)?;
        let reserve = |folder| {
            let others = self
                .splits
                .iter()
                .chain(&self.training.from)
                .chain(&self.model)
                .map(PathBuf::as_path);
            Destination::reserve(folder, EVALUATION_FILES, self.data.files(&dataset).chain(others))
        };
        let destination = self.report.as_deref().map(reserve).transpose()?;
        let experiment = Experiment {
            protocol: protocol.unwrap_or_else(|| Protocol::default_for(&dataset.rows)),
            trials: self.trials.map(usize::from),
            ablations: self.ablation,
        };
        let evaluate = |engine: &cfk::Engine, job: cfk::Job| match &model {
            Some(model) => engine.evaluate_model(&dataset, model, job),
            None => engine.evaluate(&dataset, &training, &experiment, job),
        };
        let evaluation = self.work.run(terminal, evaluate)?;
        // Neither a closed pipe nor a full disk may cost the other form of the result.
        let shown = self.output.show(&evaluation, terminal);
        if let Some(destination) = destination {
            destination.write(report::evaluation(&evaluation, &dataset), terminal)?;
        }
        shown
    }

    /// The protocol that the options name or imply.
    fn protocol(&self) -> Result<Option<Protocol>> {
        let implied = self.splits.as_ref().map(|_| ProtocolName::Washington);
        let name = self.protocol.or(implied).or(self.folds.map(|_| ProtocolName::Folds));
        let misplaced = [
            ("--splits", self.splits.is_some() && name != Some(ProtocolName::Washington)),
            ("--folds", self.folds.is_some() && name != Some(ProtocolName::Folds)),
        ];
        forbid("this protocol", &misplaced)?;
        let protocol = |name| match name {
            ProtocolName::Split => Ok(Protocol::Split),
            ProtocolName::Folds => Ok(Protocol::Folds(self.folds.unwrap_or(Protocol::FOLDS))),
            ProtocolName::Washington => {
                let missing = "--protocol washington needs --splits testinstance_ids.txt";
                let path = self.splits.as_ref().ok_or_else(|| Error::invalid_setting(missing))?;
                formats::read_trials(path).map(Protocol::Washington)
            }
            ProtocolName::WashingtonInstance => Ok(Protocol::WashingtonInstance),
            ProtocolName::TwoDThreeD => Ok(Protocol::TwoDThreeD),
        };
        name.map(protocol).transpose()
    }
}

/// How an evaluation is shown.
#[derive(Args)]
pub struct ResultArgs {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl ResultArgs {
    pub fn show(&self, evaluation: &Evaluation, terminal: &Terminal) -> Result<()> {
        let summary = &evaluation.summary;
        if !self.json {
            return terminal.print(table::summary(summary));
        }
        summary.caveats.iter().for_each(|caveat| terminal.note(caveat));
        terminal.print_json(summary)
    }
}
