//! `cargo xtask check`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cfk_core::{Assignment, Cloud, Convention, DescriptorSet, FisherModel, FisherSettings, Model};
use cfk_cpu::SimdLevel;
use cfk_data::{Kind, ReadOptions};
use cfk_reference::conformance::{Case, Stage};
use cfk_reference::samples;
use ndarray::{Axis, aview1, aview2};
use serde_json::{Value, json};

use crate::backends::{self, Candidate};
use crate::corpus::{self, Corpus};
use crate::peer::Peer;
use crate::shell::{self, Finish};
use crate::table::Table;
use crate::vulkan;

/// Hold every stage of every backend, SIMD level and shader variant to the float64 reference,
/// to VLFeat and to scikit-image.
#[derive(clap::Args)]
pub struct Check {
    /// Also check real data: a folder with washington/, modelnet40/ and cloud-formats/.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Use this model on the real frames, rather than train one.
    #[arg(long, value_name = "FILE", requires = "data")]
    model: Option<PathBuf>,
}

impl Check {
    pub fn run(self) -> Result<()> {
        vulkan::ensure_adapter()?;
        let mut candidates =
            Vec::from_iter(SimdLevel::available().into_iter().flat_map(backends::cpu));
        candidates.extend(backends::gpu(&backends::device(true)?)?);
        let mut tally = Tally::default();
        for stage in Stage::ALL {
            tally.errors(&format!("{stage:?}, generated"), stage.cases()?, &candidates).print();
        }
        let gmm = samples::mixture(40, 30, 0.4, 0);
        let set = samples::set(&gmm, 3000, 0);
        let model = FisherModel { settings: FisherSettings::default(), pca: None, gmm };
        let mut against_peers = peer_cases("generated", &model, &set)?;
        if let Some(data) = &self.data {
            let cases = self.real_cases(data, &mut against_peers)?;
            tally.errors("Real data", cases, &candidates).print();
            tally.cloud_formats(&data.join("cloud-formats"))?.print();
        }
        tally.errors("Other libraries", against_peers, &candidates).print();
        tally.conclude()
    }

    fn real_cases(&self, data: &Path, against_peers: &mut Vec<Case>) -> Result<Vec<Case>> {
        let corpus = Corpus::open(Some(data))?;
        let trained = Model::load(match &self.model {
            Some(path) => path.clone(),
            // The paper's sizes, learned from fewer samples.
            None => corpus.train(&shell::cli()?, &["--patches=60000", "--descriptors=250"])?,
        })?;
        let model = corpus::cfk_part(&trained)?;
        let classifier = trained.classifier.clone().context("the model has no classifier")?;
        let (mut frames, mut planes) = corpus.test_frames(model, 2)?;
        let (fisher, mut sets) = corpus::descriptor_sets(model, &planes[..1])?;
        against_peers.extend(peer_cases("a Washington frame", &fisher, &sets[0])?);
        let clouds = corpus::clouds(Some(data), 8)?;
        let clouds = clouds.iter().map(|points| Cloud::new(points)).collect::<Result<_, _>>()?;
        Ok(vec![
            Case::descriptors(
                "descriptors of a Washington frame",
                model.clone(),
                planes[0].clone(),
            ),
            Case::statistics("their statistics", fisher.gmm, Assignment::Soft, sets.remove(0)),
            Case::planes("its vectors", model.clone(), vec![planes.remove(0)]),
            Case::scores("scores of another frame", model.clone(), classifier, frames.split_off(1)),
            Case::clouds("ModelNet40 clouds", 8, clouds),
        ])
    }
}

/// Cases that expect what VLFeat and scikit-image make of `set`.
fn peer_cases(
    origin: &str,
    model: &FisherModel,
    set: &DescriptorSet<'static>,
) -> Result<Vec<Case>> {
    let peer = Peer::scikit()?;
    let inputs = peer.dump_sets(model, [set])?;
    let case = |(library, convention)| {
        let vectors =
            peer.script("fisher.py").arg(library).args(&inputs).arg("--vectors").text()?;
        let settings = FisherSettings { convention, ..FisherSettings::default() };
        let model = FisherModel { settings, ..model.clone() };
        Ok(Case::sets(&format!("{library}, {origin}"), model, vec![set.clone()])
            .expecting(serde_json::from_str(&vectors)?))
    };
    [("vlfeat", Convention::Vlfeat), ("scikit-image", Convention::Skimage)]
        .map(case)
        .into_iter()
        .collect()
}

/// What has passed and failed so far.
#[derive(Default)]
pub struct Tally {
    passed: usize,
    failures: Vec<String>,
}

impl Tally {
    /// Runs each case on each candidate.
    pub fn errors(
        &mut self,
        title: &str,
        cases: impl IntoIterator<Item = Case>,
        candidates: &[Candidate],
    ) -> Table {
        let names = candidates.iter().map(|candidate| candidate.name.as_str());
        let mut table =
            Table::new(format!("{title}: relative L2 error"), ["case"].into_iter().chain(names));
        for case in cases {
            let errors = candidates
                .iter()
                .map(|each| self.record(case.check(&*each.backend, each.precision)));
            table.push([json!(case.name)].into_iter().chain(errors).collect());
        }
        table
    }

    /// Counts a result, and returns its cell.
    pub fn record(&mut self, result: Result<f64, String>) -> Value {
        self.passed += usize::from(result.is_ok());
        result.map_or_else(
            |failure| {
                self.failures.push(failure);
                json!("FAILED")
            },
            Value::from,
        )
    }

    /// Reads each file that the folder's `EXPECTED.tsv` lists.
    fn cloud_formats(&mut self, folder: &Path) -> Result<Table> {
        let list = folder.join("EXPECTED.tsv");
        let text = fs::read_to_string(&list).with_context(|| list.display().to_string())?;
        let mut table =
            Table::new("Cloud formats", ["file", "points", "centroid's error / extent"]);
        for line in text.lines().skip(1) {
            let [name, _, count, x, y, z] = line.split('\t').collect::<Vec<_>>()[..] else {
                bail!("{}: {line:?} does not have six columns", list.display());
            };
            let count: usize = count.parse()?;
            let error =
                centroid_error(&folder.join(name), count, [x.parse()?, y.parse()?, z.parse()?]);
            table.push(json!([
                name,
                count,
                self.record(error.map_err(|e| format!("{name}: {e:#}")))
            ]));
        }
        Ok(table)
    }

    /// Prints the failures and the counts, and fails if anything did.
    pub fn conclude(self) -> Result<()> {
        println!();
        self.failures.iter().for_each(|failure| println!("FAILED {failure}"));
        println!("{} passed, {} failed", self.passed, self.failures.len());
        ensure!(self.failures.is_empty(), "not every check passed");
        Ok(())
    }
}

fn centroid_error(path: &Path, count: usize, centroid: [f64; 3]) -> Result<f64> {
    // A .bin file does not say how many columns it has.
    let columns =
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"kitti"));
    let columns = columns.then_some(4);
    let dataset =
        corpus::open(path, Kind::Clouds, ReadOptions { columns, ..ReadOptions::default() })?;
    let points = dataset.points(&dataset.rows[0])?;
    ensure!(points.len() == count, "{} points were read, not {count}", points.len());
    let offsets = &aview2(&points) - &aview1(&centroid);
    let shift = offsets.sum_axis(Axis(0)) / count as f64;
    let error =
        shift.dot(&shift).sqrt() / offsets.abs().fold(0.0, |most, &offset| offset.max(most));
    ensure!(error <= 1e-5, "the centroid is off by {shift}");
    Ok(error)
}
