//! Where and how the work runs.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use cfk::backend::Backend;
use cfk::cpu::CpuBackend;
use cfk::device::{EngineOptions, Kernels};
use cfk::job::{Overview, Progress};
use cfk::{Device, Engine, Error, Job, Precision, Result};
use clap::Args;

use super::parse::choice;
use crate::hint::explain;
use crate::terminal::Terminal;

#[derive(Args)]
#[command(next_help_heading = "Device")]
pub struct DeviceArgs {
    /// `auto` takes the faster of a hardware GPU and the CPU for the job; `gpu` takes a software adapter too
    #[arg(long, default_value = "auto", value_parser = choice([
        ("auto", Device::Auto), ("gpu", Device::Gpu), ("cpu", Device::Cpu),
    ]))]
    backend: Device,
    /// Force one variant of the GPU's kernels, also on a software adapter, or fail
    #[arg(long, default_value = "auto", value_parser = choice([
        ("auto", Kernels::Auto), ("portable", Kernels::Portable), ("cooperative", Kernels::Cooperative),
    ]))]
    kernels: Kernels,
    #[command(flatten)]
    pub compute: ComputeArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Device")]
pub struct ComputeArgs {
    /// `fast` has a relative error of at most 1e-2, and `f32` of 1e-3
    #[arg(long, default_value = "fast", value_parser = choice([
        ("fast", Precision::Fast), ("f32", Precision::F32),
    ]))]
    pub precision: Precision,
    /// CPU threads [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl ComputeArgs {
    /// Must come before any parallel work.
    pub fn start_threads(&self) -> Result<()> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads.map_or(0, usize::from));
        pool.build_global().map_err(|cause| Error::invalid_setting(format!("--threads: {cause}")))
    }
}

impl DeviceArgs {
    /// Must come before any parallel work.
    pub fn start_threads(&self) -> Result<()> {
        self.compute.start_threads()
    }

    /// Does `work` on the device, and passes on what there is to say about it.
    pub fn run<T>(
        &self,
        terminal: &Terminal,
        work: impl FnOnce(&Engine) -> Result<T>,
    ) -> Result<T> {
        let (device, kernels, precision) = (self.backend, self.kernels, self.compute.precision);
        let engine =
            Engine::open(&EngineOptions { device, kernels, precision, ..Default::default() })?;
        let outcome = work(&engine);
        terminal.clear();
        pass_on_notices(&engine, terminal);
        if outcome.is_ok() && engine.name() != CpuBackend::new(precision).name() {
            terminal.note(format_args!("ran on {}", engine.name()));
        }
        outcome
    }
}

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct JobArgs {
    /// Report each input that cannot be used, and go on without it
    #[arg(long)]
    pub skip_bad: bool,

    #[arg(long, value_name = "SIZE", help = format!("The most memory for training, and for batches beside the model, such as 800M or 8G [default: {}G]", Job::default().memory >> 30), value_parser = parse_size)]
    memory: Option<u64>,
    #[command(flatten)]
    pub device: DeviceArgs,
}

impl JobArgs {
    /// Does `work` with progress and Ctrl-C.
    pub fn run<T>(
        &self,
        terminal: &Terminal,
        scratch: Option<&Path>,
        work: impl FnOnce(&Engine, Job) -> Result<T>,
    ) -> Result<T> {
        let skip = |error: &Error| terminal.note(format_args!("skipped {}", explain(error)));
        let skip_bad = self.skip_bad.then_some(&skip as _);
        let tell =
            |found: &Overview| found.to_string().lines().for_each(|line| terminal.note(line));
        self.device.run(terminal, |engine| {
            let show = |step: cfk::job::Step| {
                pass_on_notices(engine, terminal);
                terminal.step(step)
            };
            let progress = Progress::new(&show);
            let memory = self.memory.unwrap_or(Job::default().memory);
            work(engine, Job { progress, skip_bad, overview: Some(&tell), memory, scratch })
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct WorkArgs {
    /// Where vectors and finished stages wait, so that a stopped run resumes when it is
    /// repeated [default: cfk-gpu in the user's cache folder]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    #[command(flatten)]
    pub job: JobArgs,
}

impl WorkArgs {
    pub fn run<T>(
        &self,
        terminal: &Terminal,
        work: impl FnOnce(&Engine, Job) -> Result<T>,
    ) -> Result<T> {
        self.job.run(terminal, self.scratch.clone().or_else(cache_folder).as_deref(), work)
    }
}

fn pass_on_notices(engine: &Engine, terminal: &Terminal) {
    engine.take_notices().into_iter().for_each(|notice| terminal.note(notice));
}

/// The temporary folder is often in memory, and is shared with other users.
fn cache_folder() -> Option<PathBuf> {
    cfk::device::cache_folder().filter(|folder| fs::create_dir_all(folder).is_ok())
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    let text = text.to_ascii_uppercase();
    let text = text.trim_end_matches('B').trim_end_matches('I');
    let scaled = |(power, unit): (i32, char)| {
        Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * 1024_f64.powi(power))
    };
    let bytes = (1..).zip("KMGT".chars()).find_map(scaled).or_else(|| text.parse().ok());
    let bytes = bytes.filter(|&bytes| bytes >= f64::from(1 << 20));
    bytes.map(|bytes| bytes as u64).ok_or("give a size of at least 1M, such as 800M or 8G")
}
