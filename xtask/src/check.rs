//! `cargo xtask check`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cfk_core::{Assignment, Cloud, Convention, DescriptorSet, FisherModel, FisherSettings};
use cfk_cpu::SimdLevel;
use cfk_data::{Kind, ReadOptions};
use cfk_model::Model;
use cfk_reference::conformance::{Case, Stage};
use cfk_reference::samples;
use cfk_wgpu::Variant;
use ndarray::{Axis, aview1, aview2};
use serde_json::json;

use crate::corpus::{self, Corpus};
use crate::peer::Peer;
use crate::shell::{self, Finish};
use crate::table::Table;
use crate::tally::Tally;
use crate::trained::{self, Preset, Subject};
use crate::{backends, vulkan};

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
    /// Check only trained models: both presets on Washington and ETH-80, on the cooperative
    /// kernels. Each is read from this folder, or else trained and left there.
    #[arg(long, value_name = "DIR", requires = "data", conflicts_with = "model")]
    trained: Option<PathBuf>,
    /// Test frames for each of those models.
    #[arg(long, default_value_t = trained::FRAMES, requires = "trained")]
    frames: usize,
}

impl Check {
    pub fn run(self) -> Result<()> {
        vulkan::ensure_adapter()?;
        if let Some((data, models)) = self.data.as_ref().zip(self.trained.as_ref()) {
            return self.trained_models(data, models);
        }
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
            cloud_formats(&mut tally, &data.join("cloud-formats"))?.print();
        }
        tally.errors("Other libraries", against_peers, &candidates).print();
        tally.conclude()
    }

    fn trained_models(&self, data: &Path, models: &Path) -> Result<()> {
        let mut backends = backends::variants(&backends::device(true)?)?;
        backends.retain(|backend| backend.variant() != Variant::Portable);
        ensure!(!backends.is_empty(), "this adapter has no cooperative matrices");
        fs::create_dir_all(models).with_context(|| models.display().to_string())?;
        let mut tally = Tally::default();
        for preset in [Preset::Tuned, Preset::Paper] {
            for (set, manifest) in [("eth80", corpus::ETH80), ("washington", corpus::WASHINGTON)] {
                let corpus = Corpus::of(Some(data.join(manifest)))?;
                let path = models.join(format!("{set}-{preset}.safetensors"));
                if !path.exists() {
                    trained::train(&corpus, &preset.training(), &path)?;
                }
                Subject::load(&path, &corpus, self.frames)?.check(&backends, &mut tally).print();
            }
        }
        tally.conclude()
    }

    fn real_cases(&self, data: &Path, against_peers: &mut Vec<Case>) -> Result<Vec<Case>> {
        let corpus = Corpus::open(Some(data))?;
        let trained = Model::load(match &self.model {
            Some(path) => path.clone(),
            // The paper's sizes, learned from fewer samples.
            None => corpus.train(
                &shell::cli()?,
                &["--preset=paper", "--patches=60000", "--descriptors=250"],
            )?,
        })?;
        let model = corpus::cfk_part(&trained)?;
        let scorers = trained.head.clone().context("the model has no classifier")?.scorers.into();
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
            Case::scores("scores of another frame", model.clone(), scorers, frames.split_off(1)),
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

/// Reads each file that the folder's `EXPECTED.tsv` lists.
fn cloud_formats(tally: &mut Tally, folder: &Path) -> Result<Table> {
    let list = folder.join("EXPECTED.tsv");
    let text = fs::read_to_string(&list).with_context(|| list.display().to_string())?;
    let mut table = Table::new("Cloud formats", ["file", "points", "centroid's error / extent"]);
    for line in text.lines().skip(1) {
        let [name, _, count, x, y, z] = line.split('\t').collect::<Vec<_>>()[..] else {
            bail!("{}: {line:?} does not have six columns", list.display());
        };
        let count: usize = count.parse()?;
        let error = centroid_error(&folder.join(name), count, [x.parse()?, y.parse()?, z.parse()?]);
        table.push(json!([name, count, tally.record(error.map_err(|e| format!("{name}: {e:#}")))]));
    }
    Ok(table)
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
