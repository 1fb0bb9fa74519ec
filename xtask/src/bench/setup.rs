//! The backends, the program and the results that the suites share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use serde_json::json;

use super::options::Bench;
use crate::backends::Candidate;
use crate::corpus::Corpus;
use crate::peer::Peer;
use crate::shell::command;
use crate::table::{Report, Table};

/// What every suite works with.
pub struct Setup<'a> {
    pub options: &'a Bench,
    pub candidates: Vec<Candidate>,
    pub cli: PathBuf,
    pub report: Report<'a>,
}

impl Setup<'_> {
    pub fn train(&mut self, corpus: &Corpus, gaussians: usize) -> Result<PathBuf> {
        let start = Instant::now();
        let path = corpus
            .train(&self.cli, &["--preset", "paper", "--gaussians", &gaussians.to_string()])?;
        let mut table =
            Table::new(format!("`train` on {}", corpus.origin), ["Gaussians", "seconds"]);
        table.push(json!([gaussians, start.elapsed().as_secs_f64()]));
        self.report.add(&table)?;
        Ok(path)
    }

    pub fn peer(&self, mut peer: Peer) -> Peer {
        peer.avx2 = self.options.avx2;
        peer
    }

    /// The program on the CPU with a model, or nothing if it could not be held to the options.
    pub fn process(&self, verb: &str, model: &Path) -> Option<Command> {
        let precision = self.options.precision.as_deref().unwrap_or("fast");
        let mut process = command!(self.cli, verb, "--model", model, "--precision", precision);
        process.args(["--backend", "cpu"]);
        (!self.options.avx2).then_some(process)
    }
}
