//! `cfk-gpu teach` and `cfk-gpu forget`.

use std::path::{Path, PathBuf};

use cfk::job::AtomicFile;
use cfk::train::Trained;
use cfk::{Error, Model, Result};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use super::train::classes;
use crate::args::{DataArgs, JobArgs, refuse_overwriting};
use crate::terminal::Terminal;

#[derive(Args)]
#[command(after_help = "\
The data that the model was trained on is not needed. Where the data has a split, only its `train`
rows are used.

Examples:
  cfk-gpu teach more-objects/ --model objects.safetensors -o objects.safetensors
  cfk-gpu teach --color cup.png --depth cup_depth.png --label cup --model objects.safetensors -o new.safetensors")]
pub struct Teach {
    #[command(flatten)]
    files: ModelFiles,
    /// The label of all the inputs, in place of their own
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    label: Option<String>,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    job: JobArgs,
}

#[derive(Args)]
#[command(after_help = "\
Example:
  cfk-gpu forget cup 'red ball' --model objects.safetensors -o objects.safetensors")]
pub struct Forget {
    /// The classes to remove
    #[arg(value_name = "LABEL", required = true)]
    labels: Vec<String>,
    #[command(flatten)]
    files: ModelFiles,
}

#[derive(Args)]
struct ModelFiles {
    /// A model of the tuned preset
    #[arg(long, short, value_name = "MODEL")]
    model: PathBuf,
    /// The model file to write; it may be MODEL
    #[arg(long, short, value_name = "MODEL2")]
    output: PathBuf,
}

impl Teach {
    pub fn run(self, terminal: &Terminal) -> Result<()> {
        self.job.device.start_threads()?;
        let ModelFiles { model: path, output } = &self.files;
        // The frames carry any camera that was given, and the model keeps its own.
        let model = Model::load(path)?;
        self.data.adopt(&mut model.clone())?;
        let mut dataset = self.data.open(model.features.kind(), terminal)?;
        refuse_overwriting(&[output], self.data.files(&dataset))?;
        drop(AtomicFile::create(output)?);
        if let Some(label) = &self.label {
            dataset.rows.iter_mut().for_each(|row| row.label = Some(label.clone()));
        }
        let Trained { model, inputs, notices, .. } =
            self.job.run(terminal, None, |engine, job| {
                engine.teach(&dataset, &model, job).map_err(|error| of_model(error, path))
            })?;
        model.save(output)?;
        notices.iter().for_each(|notice| terminal.note(notice));
        let (output, classes) = (output.display(), classes(&model));
        terminal.note(format_args!("wrote {output}: {inputs} inputs taught, {classes}"));
        Ok(())
    }
}

impl Forget {
    pub fn run(self, terminal: &Terminal) -> Result<()> {
        let ModelFiles { model: path, output } = &self.files;
        let model = cfk::train::forget(&Model::load(path)?, &self.labels);
        let model = model.map_err(|error| of_model(error, path))?;
        model.save(output)?;
        terminal.note(format_args!("wrote {}: {}", output.display(), classes(&model)));
        Ok(())
    }
}

fn of_model(error: Error, path: &Path) -> Error {
    if matches!(error, Error::Model(_)) { error.in_file(path) } else { error }
}
