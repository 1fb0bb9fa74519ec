//! `xtask hardware`: all that is to be learned from five minutes on a GPU.

use std::io::read_to_string;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use cfk_core::{Backend, CfkModel, CfkSettings, Modality, Planes, Precision};
use cfk_reference::conformance::{Case, Stage};
use cfk_reference::{Reference, samples};
use cfk_wgpu::{GpuBackend, Tuning};
use serde_json::{Value, json};

use crate::backends;
use crate::bench::stage_times;
use crate::check::Tally;
use crate::peer::Peer;
use crate::shell::SYSTEM_PYTHON;
use crate::table::{Report, Table};

/// Check and time a GPU. The built binary needs no checkout, cargo or network for this.
#[derive(clap::Args)]
pub struct Hardware {
    /// Where the JSON goes.
    #[arg(long, value_name = "FILE", default_value = "hardware.json")]
    json: PathBuf,
    /// Start nothing after this long. The checks and the sweep may each take a quarter of it.
    #[arg(long, default_value_t = 280)]
    seconds: u32,
    /// Try the command itself on a software adapter, with a small model and the peer on the CPU.
    #[arg(long)]
    rehearse: bool,
}

/// The peer's options, with those that are likely to be fastest and quick to start first.
const PEER_VARIANTS: [&str; 7] = [
    "--batch 32 --half",
    "--batch 32 --half --compile",
    "--batch 32",
    "--batch 128 --half",
    "--batch 8 --half",
    "--batch 128 --half --compile",
    "--batch 32 --compile",
];

impl Hardware {
    pub fn run(self) -> Result<()> {
        let (start, quarter) = (Instant::now(), Duration::from_secs(self.seconds.into()) / 4);
        let device = backends::device(self.rehearse)?;
        let mut report = Report::new(&self.json)?;
        let mut tally = Tally::default();
        let candidates = backends::gpu(&device)?;
        for stage in Stage::ALL {
            let deadline = Instant::now() + quarter / Stage::ALL.len() as u32;
            let cases = stage.cases()?;
            let title = format!("{stage:?}, as many of {} cases as time allows", cases.len());
            let cases = cases.into_iter().take_while(|_| Instant::now() < deadline);
            report.add(&tally.errors(&title, cases, &candidates))?;
        }

        let paper = CfkSettings::default();
        let small =
            CfkSettings { image_size: 20, filters: 32, dimensions: 16, gaussians: 32, ..paper };
        let settings = if self.rehearse { small } else { paper };
        let model = samples::cfk_model(&settings, &Modality::ALL, samples::SPARSE, 0);
        let planes = samples::planes(&settings, 1);
        let best = sweep(&device, &model, &planes, start + 2 * quarter, &mut tally, &mut report)?;

        let peer = Peer::new(|| Ok(SYSTEM_PYTHON.into()))?;
        let inputs = peer.dump_frame(&Reference, &model, &planes)?;
        let header = ["options", "frames a second", "relative error", "our best over it", "fault"];
        let mut table =
            Table::new("PyTorch, planes on the device to vectors on the device", header);
        for options in PEER_VARIANTS {
            let mut script = peer.script("torch_cfk.py");
            script.args(&inputs).args(options.split(' '));
            script.args(["--device", if self.rehearse { "cpu" } else { "cuda" }]);
            table.push(match json_before(start + 4 * quarter, &mut script) {
                Ok(line) => {
                    let ratio = line["per_second"].as_f64().map(|rate| best / rate);
                    json!([options, line["per_second"], line["relative_error"], ratio])
                }
                Err(fault) => json!([options, null, null, null, format!("{fault:#}")]),
            });
        }
        report.add(&table)?;
        tally.conclude()
    }
}

/// Checks and times each variant with each tuning, and returns the best rate of a right one.
fn sweep(
    device: &GpuBackend,
    model: &CfkModel,
    planes: &Planes,
    deadline: Instant,
    tally: &mut Tally,
    report: &mut Report,
) -> Result<f64> {
    let case = Case::planes("the timed frame", model.clone(), vec![planes.clone()]);
    let header =
        ["variant", "tuning", "relative error", "frames a second", "with transfers", "ms a frame"];
    let mut table = Table::new("Sweep on a generated frame, by timestamp queries", header);
    let mut best = 0.0;
    for tuning in Tuning::sweep() {
        for variant in device.adapter().variants {
            let measure = || {
                ensure!(tuning == Tuning::default() || Instant::now() < deadline, "out of time");
                let backend = device.with(Precision::Fast, variant, tuning)?;
                let encoder = backend.frame_encoder(model, None)?;
                let batch = vec![planes.clone(); encoder.batch_size()];
                let stages = stage_times(&*encoder, &batch)?;
                let (mut rows, start) = (vec![1.0; batch.len() * model.row_len()], Instant::now());
                encoder.encode_planes(&batch, &mut rows)?;
                let with_transfers = batch.len() as f64 / start.elapsed().as_secs_f64();
                Ok((case.check(&backend, Precision::Fast), stages, with_transfers))
            };
            table.push(match measure() {
                Ok((error, stages, with_transfers)) => {
                    let rate = 1e3 / stages.iter().map(|(_, time)| time).sum::<f64>();
                    best = if error.is_ok() { rate.max(best) } else { best };
                    let stages = Value::from_iter(
                        stages.into_iter().map(|(name, time)| (name, (time * 1e5).round() / 1e5)),
                    );
                    json!([variant, tuning, tally.record(error), rate, with_transfers, stages])
                }
                Err(fault) => json!([variant, tuning, format!("not run: {fault:#}")]),
            });
        }
    }
    report.add(&table)?;
    Ok(best)
}

/// The JSON that a script prints, unless it fails or has to be ended at the deadline.
fn json_before(deadline: Instant, script: &mut Command) -> Result<Value> {
    ensure!(Instant::now() < deadline, "out of time");
    let mut child = script.stdout(Stdio::piped()).spawn().context("Python does not start")?;
    while child.try_wait()?.is_none() {
        if Instant::now() > deadline {
            child.kill()?;
            bail!("out of time");
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    let status = child.wait()?;
    ensure!(status.success(), "it ended with {status}; it needs torch, numpy and safetensors");
    Ok(serde_json::from_str(&read_to_string(child.stdout.context("it has no output")?)?)?)
}
