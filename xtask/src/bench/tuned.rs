//! `predict` with the tuned preset, beside a pretrained network.

use anyhow::{Context, Result};

use super::race::Race;
use super::setup::Setup;
use crate::corpus::Corpus;
use crate::peer::{self, Peer};
use crate::shell::Finish;

/// The network's time does not depend on the pixels, so a few batches tell its rate.
const PEER_CROPS: usize = 48;

pub fn run(setup: &mut Setup, corpus: &Corpus) -> Result<()> {
    let model = corpus.train(&setup.cli, &["--preset", "tuned"])?;
    let mut predict = setup.process("predict", &model).context("`tuned` cannot be held to AVX2")?;
    predict.arg(&corpus.manifest);
    let crops = corpus.test_rows(PEER_CROPS)?.into_iter().flat_map(|row| &row.color);
    let peer = Peer::transformers()?;
    let rival = ("DINOv2-small, 154 px", peer::rate(peer.script("dinov2.py").args(crops))?);

    let count = corpus.dataset.rows.len();
    let mut race = Race::new(&format!("The tuned preset on {}", corpus.origin));
    race.time([&format!("`predict`, {count} frames"), "process"], rival, count, || predict.text())?;
    setup.report.add(&race.0)
}
