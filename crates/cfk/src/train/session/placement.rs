//! Which device does each stage of a training. The choice is made once, and kept with the work.

use cfk_core::{Kind, Result};
use cfk_model::cues::Reader;
use serde::{Deserialize, Serialize};

use super::inventory::Inventory;
use super::work::Work;
use crate::device::engine::Engine;
use crate::device::options::Device;
use crate::device::race::Demand;
use crate::device::sizes::Sizes;
use crate::device::work::{Mixtures, Subject};
use crate::encode::pipeline::Output;
use crate::input::source::Source;
use crate::job::options::Job;
use crate::train::head::augmentation::COPIES;
use crate::train::plan::{Plan, cue_sample_len};
use crate::train::settings::training::{Method, Training};

/// An engine for each stage. None of them is [`Device::Auto`], so no size of a batch or of what is
/// left to do can change a stage's device.
pub struct Placement {
    /// Few steps over many patches: under `auto`, sending them takes longer than the CPU does.
    pub filters: Engine,
    pub mixtures: Engine,
    pub encoding: Engine,
    /// The devices, as far as they decide the bytes of a model.
    pub identity: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct OnGpu {
    mixtures: bool,
    encoding: bool,
}

impl Placement {
    pub fn new(
        engine: &Engine,
        (source, inventory): (&dyn Source, &Inventory),
        training: &Training,
        job: Job,
        work: &Work,
    ) -> Result<Self> {
        let mut on_gpu = work.value(0, "devices", || {
            Ok(match engine.device {
                Device::Auto => OnGpu::race(engine, source, inventory, training, job),
                Device::Gpu => OnGpu { mixtures: true, encoding: true },
                Device::Cpu => OnGpu::default(),
            })
        })?;
        let gpu = (on_gpu != OnGpu::default()).then(|| engine.devices.gpu_identity()).flatten();
        if gpu.is_none() {
            on_gpu = OnGpu::default();
        }
        let engine = engine.for_job();
        Ok(Self {
            identity: format!("{} {gpu:?} {on_gpu:?}", engine.devices.cpu.name()),
            filters: engine.settled(false),
            mixtures: engine.settled(on_gpu.mixtures),
            encoding: engine.settled(on_gpu.encoding),
        })
    }
}

impl OnGpu {
    /// Races generated models of the sizes that will be learned.
    fn race(
        engine: &Engine,
        source: &dyn Source,
        inventory: &Inventory,
        training: &Training,
        job: Job,
    ) -> Self {
        let rows = inventory.rows();
        let plans = Plan::all(training, source.kind(), &inventory.modalities);
        let modalities = plans.iter().filter(|plan| plan.modality().is_some());
        let mirrors = training.extras.copies && training.keeps_exemplars(rows.len());
        let passes = modalities.count() * if mirrors { COPIES } else { 1 };
        let mut sizes = vec![main_sizes(training, source.kind(), inventory)];
        // The Gaussians, dimensions and descriptors of each mixture that a GPU could learn.
        let mut mixtures = match (&training.method, &sizes[0]) {
            (Method::Cfk(cfk), Sizes::Frames(own, _)) => {
                let count = cfk.descriptors_per_gaussian.saturating_mul(own.gaussians);
                let count = count.min(rows.len() * own.lattice().side.pow(2));
                vec![(own.gaussians, own.dimensions, count); inventory.modalities.len()]
            }
            (Method::Fisher(_), &Sizes::Sets { gaussians, dimensions, .. }) => {
                vec![(gaussians, dimensions, rows.len() * inventory.mean_count)]
            }
            (Method::Cfk(_) | Method::Fisher(_) | Method::Fixed(_), _) => Vec::new(),
        };
        for cue in plans.iter().filter_map(Plan::cue) {
            match cue.reader() {
                Reader::Frames(_) => {}
                Reader::Clouds(_) => {
                    sizes.push(Sizes::cue(cue.clone()));
                    let count = cue_sample_len(cue).min(rows.len() * inventory.mean_count);
                    mixtures.push((cue.recipe().gaussians, cue.dimensions(), count));
                }
            }
        }

        let is_labelled = rows.iter().any(|&row| source.rows()[row].label.is_some());
        let (subject, inputs) = (Subject::stand_in(sizes, 0), rows.len() * passes.max(1));
        let (work, demand) =
            subject.encoding(Output::Vector, inputs, inventory.mean_count, job.memory);
        let encoding = is_labelled && engine.devices.faster_gpu(&work, demand).is_some();
        let mixtures = mixtures.first().is_some_and(|&(gaussians, dimensions, count)| {
            let (work, one) = Mixtures::new(gaussians, dimensions, count);
            let demand = Demand { calls: one.calls * mixtures.len() as f64, ..one };
            engine.devices.faster_gpu(&work, demand).is_some()
        });
        Self { mixtures, encoding }
    }
}

/// Modalities are encoded one at a time, and the first stands for all.
fn main_sizes(training: &Training, kind: Kind, inventory: &Inventory) -> Sizes {
    let first = || inventory.modalities[..1].to_vec();
    match &training.method {
        Method::Cfk(cfk) => Sizes::frames(&cfk.settings, first()),
        Method::Fisher(fisher) => Sizes::Sets {
            settings: cfk_core::FisherSettings {
                clouds: kind == Kind::Clouds,
                ..fisher.settings.clone()
            },
            gaussians: fisher.gaussians,
            dimensions: fisher.dimensions.unwrap_or(inventory.dimensions).min(inventory.dimensions),
            inputs: fisher.dimensions.map(|_| inventory.dimensions),
        },
        Method::Fixed(features) => Sizes::of(&features.split()[0]).remove(0),
    }
}
