//! What the trainings of one job share: the checked inputs, the work folder and the clock.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::time::Instant;

use cfk_core::{Backend, Progress, Result, Step};
use cfk_model::Model;

use super::inventory::Inventory;
use super::placement::Placement;
use super::unchanged::Unchanged;
use super::work::Work;
use crate::device::engine::Engine;
use crate::digest;
use crate::encode::encoder::Encoder;
use crate::input::source::Source;
use crate::job::options::Job;
use crate::job::pass::Pass;
use crate::train::settings::record::record;
use crate::train::settings::training::Training;

pub struct Session<'a> {
    pub placement: Placement,
    /// How the engine was asked for.
    request: String,
    pub source: &'a dyn Source,
    /// Whether the source cuts objects out of whole frames.
    pub finds_object: bool,
    pub inventory: Inventory,
    pub job: Job<'a>,
    pub work: Work,
    seconds: RefCell<Vec<(String, f64)>>,
}

impl<'a> Session<'a> {
    /// Reads `rows` once, and opens the work that an earlier run of the same job left.
    pub fn open(
        engine: &'a Engine,
        source: &'a Unchanged<'a>,
        finds_object: bool,
        rows: &[usize],
        training: &Training,
        job: Job<'a>,
    ) -> Result<Self> {
        training.validate()?;
        let start = Instant::now();
        let inventory = Inventory::take(
            Pass { source, rows, stage: "reading", job, peak: None },
            &training.method,
        )?;
        let seconds = RefCell::new(vec![("reading".to_owned(), start.elapsed().as_secs_f64())]);
        if let Some(hear) = job.overview {
            hear(&inventory.overview(source, training.method.camera()));
        }
        let request = format!("{:?}", (engine.device, engine.devices.kernels, engine.precision()));
        let settings = record(training).to_string();
        let key = digest::key((&request, settings, inventory.digests(&inventory.rows())));
        let work = Work::open(job.scratch, key)?;
        let placement = Placement::new(engine, (source, &inventory), training, job, &work)?;
        // From here on a row that went missing would shift the others against their labels.
        let job = Job { skip_bad: None, ..job };
        Ok(Self { placement, request, source, finds_object, inventory, job, work, seconds })
    }

    /// All but the inputs that decides the bytes of a model.
    pub fn recipe(&self, training: &Training) -> String {
        format!("{} {} {}", self.request, self.placement.identity, record(training))
    }

    pub fn encoder(&self, model: &Model) -> Result<Encoder> {
        self.placement.encoding.encoder_within(model, self.job.memory)
    }

    /// For work on one input at a time, of which a GPU would send back far more than is kept.
    pub fn host(&self) -> &dyn Backend {
        &*self.placement.encoding.devices.cpu
    }

    pub fn pass<'p>(&'p self, rows: &'p [usize], stage: &'p str, job: Job<'p>) -> Pass<'p> {
        Pass { source: self.source, rows, stage, job, peak: Some(self.inventory.peak) }
    }

    /// Runs `stage`, adds its time to the total of that `name`, and puts `title` before its steps.
    pub fn stage<T>(
        &self,
        title: &str,
        name: &str,
        stage: impl FnOnce(Job) -> Result<T>,
    ) -> Result<T> {
        let progress = self.job.progress;
        let titled = |step: Step| {
            let stage = format!("{title}: {}", step.stage);
            match progress.report(&stage, step.done as usize, step.total as usize) {
                Ok(()) => ControlFlow::Continue(()),
                Err(_) => ControlFlow::Break(()),
            }
        };
        let start = Instant::now();
        let outcome = stage(Job { progress: Progress::new(&titled), ..self.job });
        let (elapsed, mut seconds) = (start.elapsed().as_secs_f64(), self.seconds.borrow_mut());
        match seconds.iter_mut().find(|(known, _)| known == name) {
            Some((_, total)) => *total += elapsed,
            None => seconds.push((name.to_owned(), elapsed)),
        }
        outcome.map_err(|error| error.in_context(title))
    }

    /// Removes the work, and gives the seconds by stage.
    pub fn finish(self) -> Vec<(String, f64)> {
        self.work.finish();
        self.seconds.into_inner()
    }
}
