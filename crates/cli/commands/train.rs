//! `cfk-gpu train`.

use std::path::PathBuf;

use cfk::job::AtomicFile;
use cfk::train::{MixtureFit, Trained};
use cfk::{Model, Result};
use clap::Args;

use crate::args::{DataArgs, TrainingArgs, WorkArgs, refuse_overwriting};
use crate::terminal::Terminal;

#[derive(Args)]
#[command(after_help = "\
Where the data has a split, only its `train` rows are used. Without labels, the model can encode
and has no classifier.

Examples:
  cfk-gpu train objects/ -o objects.safetensors
  cfk-gpu train new-objects/ --from objects.safetensors -o new.safetensors
  cfk-gpu train sift/ --method fisher --gaussians 64 --dimensions 64 -o sift.safetensors
  cfk-gpu train ModelNet40/ --method 3dmfv -o shapes.safetensors")]
pub struct Train {
    /// The model file to write
    #[arg(long, short, value_name = "MODEL")]
    output: PathBuf,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    training: TrainingArgs,
    #[command(flatten)]
    work: WorkArgs,
}

impl Train {
    pub fn run(self, terminal: &Terminal) -> Result<()> {
        self.work.job.device.start_threads()?;
        let training = self.training.training(&self.data, None)?;
        let dataset = self.data.open(training.method.kind(), terminal)?;
        let inputs = self.data.files(&dataset).chain(self.training.from.as_deref());
        refuse_overwriting(&[&self.output], inputs)?;
        // The temporary file is made again after the work, so that a kill in between leaves none behind.
        drop(AtomicFile::create(&self.output)?);

        let unsplit = dataset.rows.iter().filter(|row| row.split.is_none()).count();
        if (1..dataset.rows.len()).contains(&unsplit) {
            terminal.note(format_args!(
                "rows left out, as they have no split and others do: {unsplit}"
            ));
        }

        let Trained { model, inputs, mixtures, notices, warnings, .. } =
            self.work.run(terminal, |engine, job| {
                engine.train_and_keep(&dataset, &training, job, |model| model.save(&self.output))
            })?;

        for (part, MixtureFit { log_likelihoods, converged, .. }) in mixtures {
            let (steps, last) =
                (log_likelihoods.len(), log_likelihoods.last().unwrap_or(&f64::NAN));
            let ending = if converged { "converged" } else { "stopped" };
            terminal.note(format_args!(
                "{part}: EM {ending} after {steps} steps at a mean log-likelihood of {last:.4}"
            ));
        }
        notices.iter().chain(&warnings).for_each(|notice| terminal.note(notice));
        let classes = classes(&model);
        terminal.note(format_args!("wrote {}: {inputs} inputs, {classes}", self.output.display()));
        Ok(())
    }
}

/// What a model that was written can tell apart.
pub fn classes(model: &Model) -> String {
    match model.labels().len() {
        0 => "no classifier, which takes two or more labels".into(),
        1 => "1 class".into(),
        count => format!("{count} classes"),
    }
}
