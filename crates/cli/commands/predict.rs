//! `cfk-gpu predict`.

use std::path::PathBuf;

use cfk::{Prediction, Result};
use clap::Args;
use serde::Serialize;

use crate::args::{DataArgs, JobArgs, ObjectArgs, load_model};
use crate::terminal::{Terminal, plain};

#[derive(Args)]
#[command(after_help = "\
Each line has the input, its label and the score, with tabs between them.

Examples:
  cfk-gpu predict --model objects.safetensors --color cup.png --depth cup_depth.png
  cfk-gpu predict frames/ --model objects.safetensors --json
  cfk-gpu predict --model objects.safetensors --color desk.png --depth desk_depth.png \\
      --box 212,140,90,110 --box 380,200,70,64")]
pub struct Predict {
    /// A model that was trained on labels
    #[arg(long, short, value_name = "MODEL")]
    model: PathBuf,
    /// Print each result as a line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    objects: ObjectArgs,
    #[command(flatten)]
    job: JobArgs,
}

#[derive(Serialize)]
struct Line<'a> {
    input: &'a str,
    label: &'a str,
    score: f32,
}

impl Predict {
    pub fn run(self, terminal: &Terminal) -> Result<()> {
        self.job.device.start_threads()?;
        let model = load_model(&self.model, &self.data)?;
        let dataset = self.data.open(model.features.kind(), terminal)?;
        self.objects.with_source(&dataset, self.job.skip_bad, |source| {
            let print = |row: usize, Prediction { label, score, .. }| {
                let input = &source.rows()[row].name;
                if self.json {
                    terminal.print_json(&Line { input, label: &label, score })
                } else {
                    terminal.print(format_args!("{}\t{}\t{score:.4}", plain(input), plain(&label)))
                }
            };
            self.job.run(terminal, None, |engine, job| {
                let classified = engine.encoder(&model)?.classify_source(source, job, print);
                classified.map_err(|error| match error {
                    cfk::Error::Model(_) => error.in_file(&self.model),
                    other => other,
                })
            })
        })
    }
}
