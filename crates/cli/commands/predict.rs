//! `cfk-gpu predict`.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use cfk::{Error, Prediction, Result};
use clap::Args;
use serde::Serialize;

use crate::args::{DataArgs, JobArgs, ObjectArgs, load_model};
use crate::terminal::{Terminal, plain};

#[derive(Args)]
#[command(after_help = "\
Each line has the input, its label and the score, with tabs between them. With --top, each of the
likeliest labels and its probability follow.

Examples:
  cfk-gpu predict --model objects.safetensors --color cup.png --depth cup_depth.png
  cfk-gpu predict frames/ --model objects.safetensors --json
  cfk-gpu predict frames/ --model objects.safetensors --top 3 --unknown=0.2
  cfk-gpu predict --model objects.safetensors --color desk.png --depth desk_depth.png \\
      --box 212,140,90,110 --box 380,200,70,64")]
pub struct Predict {
    /// A model that was trained on labels
    #[arg(long, short, value_name = "MODEL")]
    model: PathBuf,
    /// Print each result as a line of JSON
    #[arg(long)]
    json: bool,
    /// Also give the K likeliest labels, with their probabilities
    #[arg(long, value_name = "K")]
    top: Option<NonZeroUsize>,
    /// Answer "unknown" where the score is as low as that of this part of the known objects
    #[arg(long, value_name = "PART", num_args = 0..=1, require_equals = true, default_missing_value = "0.1")]
    unknown: Option<f32>,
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
    probability: Option<f32>,
    familiarity: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unknown: Option<bool>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    colour_only: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    top: Vec<Candidate<'a>>,
}

#[derive(Serialize)]
struct Candidate<'a> {
    label: &'a str,
    score: f32,
    probability: Option<f32>,
}

impl Predict {
    pub fn run(self, terminal: &Terminal) -> Result<()> {
        if let Some(part) = self.unknown.filter(|part| !(0.0..=1.0).contains(part)) {
            return Err(Error::invalid_setting(format!(
                "--unknown is {part}; it must be from 0 to 1"
            )));
        }
        self.job.device.start_threads()?;
        let model = load_model(&self.model, &self.data)?;

        if self.unknown.is_some()
            && model.head.as_ref().is_some_and(|own| own.calibration.is_none())
        {
            let cause = "--unknown needs a calibrated model: train it with the tuned preset";
            return Err(Error::file(&self.model, cause));
        }
        let labels = model.labels();
        let dataset = self.data.open(model.features.kind(), terminal)?;
        self.objects.with_source(&dataset, self.job.skip_bad, |source| {
            let print = |row: usize, prediction| {
                let line = self.line(&source.rows()[row].name, labels, &prediction);
                if line.colour_only && !self.json {
                    terminal
                        .note(format_args!("{}: no depth, so colour alone decided", line.input));
                }
                if self.json {
                    terminal.print_json(&line)
                } else {
                    terminal.print(format_args!("{line}"))
                }
            };
            self.job.run(terminal, None, |engine, job| {
                let classified = engine.encoder(&model)?.classify_source(source, job, print);
                classified.map_err(|error| match error {
                    Error::Model(_) => error.in_file(&self.model),
                    other => other,
                })
            })
        })
    }

    fn line<'a>(&self, input: &'a str, labels: &'a [String], found: &Prediction) -> Line<'a> {
        let candidate = |class: usize| Candidate {
            label: &labels[class],
            score: found.scores[class],
            probability: found.probabilities.as_ref().map(|all| all[class]),
        };
        let Candidate { label, score, probability } = candidate(found.top(1)[0]);
        let familiarity = found.familiarity;
        let unknown = self.unknown.zip(familiarity).map(|(most, found)| found <= most);
        let (label, probability) =
            if unknown == Some(true) { ("unknown", None) } else { (label, probability) };
        let top = found.top(self.top.map_or(0, usize::from)).into_iter().map(candidate).collect();
        Line {
            input,
            label,
            score,
            probability,
            familiarity,
            unknown,
            colour_only: found.colour_only,
            top,
        }
    }
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}\t{}\t{:.4}", plain(self.input), plain(self.label), self.score)?;
        self.top.iter().try_for_each(|Candidate { label, probability, .. }| {
            let probability = probability.map_or("-".into(), |known| format!("{known:.4}"));
            write!(formatter, "\t{}\t{probability}", plain(label))
        })
    }
}
