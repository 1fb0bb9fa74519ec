//! `cargo xtask bench`.

mod baseline;
mod clouds;
mod detect;
mod frames;
mod options;
mod race;
mod sets;
mod setup;
mod tuned;

use anyhow::{Context, Result};
use cfk_cpu::SimdLevel;
use cfk_model::Model;

pub use self::options::Bench;
use self::options::Suite;
use self::setup::Setup;
use crate::backends::{self, Candidate, precision_name};
use crate::corpus::Corpus;
use crate::shell;
use crate::table::Report;

impl Bench {
    pub fn run(self) -> Result<()> {
        let json = self.json.clone().unwrap_or(shell::target()?.join("bench.json"));
        let (candidates, cli) = (self.candidates()?, shell::cli()?);
        let mut setup = Setup { options: &self, candidates, cli, report: Report::new(&json)? };
        let wanted = |suite| self.suites.contains(&suite);
        if [Suite::Frames, Suite::Sets, Suite::Tuned, Suite::Train, Suite::Teach]
            .into_iter()
            .any(wanted)
        {
            let corpus = Corpus::open(self.data.as_deref())?;
            if wanted(Suite::Frames) || wanted(Suite::Sets) {
                self.run_paper(&mut setup, &corpus)?;
            }
            if wanted(Suite::Tuned) {
                tuned::run(&mut setup, &corpus)?;
            }
            if wanted(Suite::Train) {
                baseline::train(&mut setup, &corpus)?;
            }
            if wanted(Suite::Teach) {
                baseline::teach(&mut setup, &corpus)?;
            }
        }
        if wanted(Suite::Clouds) {
            clouds::run(&mut setup)?;
        }
        if wanted(Suite::Detect) {
            detect::run(&mut setup)?;
        }
        if wanted(Suite::TunedClouds) {
            baseline::clouds(&mut setup)?;
        }
        eprintln!("\nThe figures are in {}", json.display());
        Ok(())
    }

    /// The suites that share a model of the paper's settings.
    fn run_paper(&self, setup: &mut Setup, corpus: &Corpus) -> Result<()> {
        for &gaussians in &self.gaussians {
            let mut model = Model::load(match &self.model {
                Some(path) => path.clone(),
                None => setup.train(corpus, gaussians)?,
            })?;
            if let Some(modality) = &self.modality {
                frames::keep_modality(&mut model, modality)?;
            }
            if self.suites.contains(&Suite::Frames) {
                frames::run(setup, corpus, &model)?;
            }
            if self.suites.contains(&Suite::Sets) {
                sets::run(setup, corpus, &model)?;
            }
        }
        Ok(())
    }

    /// The best SIMD level, and a hardware GPU if there is one; a software adapter is never timed.
    fn candidates(&self) -> Result<Vec<Candidate>> {
        let mut levels = SimdLevel::available().into_iter();
        let level = levels.find(|level| !self.avx2 || level.name() == "avx2");
        let mut all = Vec::from(backends::cpu(level.context("this processor has no AVX2")?));
        if !self.avx2 && backends::has_gpu() {
            all.extend(backends::gpu(&backends::device(false)?)?);
        }
        all.retain(|each| {
            self.precision.iter().all(|name| *name == precision_name(each.precision))
        });
        Ok(all)
    }
}
