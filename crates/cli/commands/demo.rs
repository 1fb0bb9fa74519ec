//! `cfk-gpu demo`.

use std::path::PathBuf;

use cfk::detect::DetectionScore;
use cfk::formats::Dataset;
use cfk::formats::render::Collection;
use cfk::job::Progress;
use cfk::train::Overrides;
use cfk::{Engine, Job, Model, Result};
use clap::Args;

use super::eval::ResultArgs;
use crate::args::JobArgs;
use crate::report::{self, Destination, DetectionPage, EVALUATION_FILES};
use crate::table;
use crate::terminal::Terminal;

const TABLES: usize = 3;

#[derive(Args)]
#[command(after_help = "\
The last instance of each category is held out for the test, and then detected on crowded tables.

Examples:
  cfk-gpu demo
  cfk-gpu demo --render objects/
  cfk-gpu demo --render large/ --categories 51 --instances 300 --frames 41877")]
pub struct Demo {
    /// Only write the frames to this folder, in the Washington layout, with manifest.csv
    #[arg(long, value_name = "DIR")]
    render: Option<PathBuf>,
    /// Where the page with pictures goes, and the JSON and CSV beside it
    #[arg(long, value_name = "DIR", default_value = "cfk-gpu-demo", conflicts_with = "render")]
    report: PathBuf,
    /// Kinds of object
    #[arg(long, value_name = "N", default_value_t = 8)]
    categories: usize,
    /// Objects in all
    #[arg(long, value_name = "N", default_value_t = 40)]
    instances: usize,
    /// Frames in all
    #[arg(long, value_name = "N", default_value_t = 240)]
    frames: usize,
    /// Seeds the objects and the training
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    output: ResultArgs,
    #[command(flatten)]
    job: JobArgs,
}

impl Demo {
    pub fn run(self, terminal: &Terminal) -> Result<()> {
        self.job.device.start_threads()?;
        let Self { categories, instances, frames, seed, .. } = self;
        let collection = Collection { categories, instances, frames, seed };
        if let Some(folder) = &self.render {
            collection.write(folder, Progress::new(&|step| terminal.step(step)))?;
            terminal.note(format_args!("wrote {frames} frames to {}", folder.display()));
            return Ok(());
        }
        let dataset = Dataset::rendered(collection.clone())?;
        let destination = Destination::reserve(&self.report, EVALUATION_FILES, [])?;
        let scene = Destination::reserve(&self.report, [DetectionPage::FILE], [])?;
        let mut overrides = Overrides::default();
        overrides.seed = Some(seed);
        let training = overrides.training()?;
        let (mut evaluation, (page, score)) = self.job.run(terminal, None, |engine, job| {
            terminal.note(format_args!("rendering {frames} frames of {instances} objects"));
            let model = engine.train(&dataset, &training, job)?.model;
            let evaluation =
                engine.evaluate_model(&dataset, &model, Job { overview: None, ..job })?;
            Ok((evaluation, detect(engine, &model, &collection)?))
        })?;
        terminal.note(format_args!("trained and tested on {}", evaluation.summary.backend));
        let generated = "The frames are generated; the test objects were not seen in training.";
        evaluation.summary.caveats.push(generated.into());
        evaluation.summary.detection = Some(score);
        let shown = self.output.show(&evaluation, terminal);
        destination.write(report::evaluation(&evaluation, &dataset), terminal)?;
        let remark = format!(
            "The frames are generated, and their objects were not seen in training. {}",
            table::detection(&score)
        );
        scene.write([page.finish(Some(&remark))], terminal).and(shown)
    }
}

/// Detects on crowded tables, of held-out objects and some of no class.
fn detect(
    engine: &Engine,
    model: &Model,
    collection: &Collection,
) -> Result<(DetectionPage, DetectionScore)> {
    let detector = engine.detector(Some(model))?;
    let (mut page, mut score) = (DetectionPage::new(TABLES), DetectionScore::default());
    for index in 0..TABLES {
        let table = collection.tabletop(index);
        let (frame, truth) = table.render();
        let found = detector.detect(&frame)?;
        score.add(&found.objects, &table.rows(&truth), model.labels());
        page.add(&format!("Table {}", index + 1), &frame, &found);
    }
    Ok((page, score))
}
