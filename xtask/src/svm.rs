//! `cargo xtask svm`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use cfk::train::FeatureStore;
use cfk_core::{Backend, CfkModel, CfkSettings, Linear, Precision, Progress};
use cfk_cpu::CpuBackend;
use cfk_data::{Images, Split, write_npy};
use cfk_learn::{Example, MemoryRows, Solver, SvmOptions, train_svm};
use cfk_model::Model;
use ndarray::{Array1, Array2, ArrayView2, aview1, s};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;
use serde_json::json;

use crate::corpus::{self, Corpus};
use crate::peer::Peer;
use crate::shell::{self, Finish};
use crate::table::Table;

/// Train the classifier beside liblinear, or time it on a large store.
#[derive(clap::Args)]
pub struct Svm {
    /// Use real data: a folder with washington/.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Encode the frames with this model, rather than train one.
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Only time training on this many generated vectors of 51 classes; each takes 338 kB of disk.
    #[arg(long, value_name = "ROWS", conflicts_with_all = ["data", "model"])]
    store: Option<usize>,
}

impl Svm {
    pub fn run(self) -> Result<()> {
        if let Some(rows) = self.store {
            return time_store(rows);
        }
        let (peer, corpus) = (Peer::liblinear()?, Corpus::open(self.data.as_deref())?);
        let trained = || corpus.train(&shell::cli()?, &["--preset=paper"]);
        let model = Model::load(self.model.map_or_else(trained, Ok)?)?;
        let model = corpus::cfk_part(&model)?;
        let mut table = Table::new(
            format!("SVMs on {}: liblinear on float32, the others on 8 bits", corpus.origin),
            ["modality", "solver", "seconds", "objective", "of liblinear's, %", "test accuracy, %"],
        );
        for part in &model.modalities {
            let model = CfkModel { modalities: vec![part.clone()], ..model.clone() };
            let train = Labelled::encode(&corpus, &model, Split::Train)?;
            let test = Labelled::encode(&corpus, &model, Split::Test)?;
            let runs = [
                ("liblinear -s 3", run_liblinear(&peer, &train, &test)?),
                ("dual", run_solver(Solver::Dual, &train, &test)?),
                ("sgd", run_solver(Solver::Sgd, &train, &test)?),
            ];
            for (solver, run) in &runs {
                let share = 100.0 * run.objective / runs[0].1.objective;
                let share = format!("{share:.1}");
                table.push(json!([
                    part.modality.name(),
                    solver,
                    run.seconds,
                    run.objective,
                    share,
                    run.accuracy
                ]));
            }
        }
        table.print();
        Ok(())
    }
}

struct Run {
    seconds: f64,
    objective: f64,
    accuracy: f64,
}

fn run_liblinear(peer: &Peer, train: &Labelled, test: &Labelled) -> Result<Run> {
    let [features, classes, weights] = ["x.npy", "y.npy", "w.f32"].map(|name| peer.path(name));
    write_npy(&features, train.features.view().into_dyn())?;
    write_npy(
        &classes,
        Array1::from_iter(train.classes.iter().map(|&class| class as f32)).view().into_dyn(),
    )?;
    let mut script = peer.script("linear_svm.py");
    script.args([&features, &classes, &weights]).arg(SvmOptions::default().cost.to_string());
    let seconds = script.text()?.trim().parse()?;
    let values =
        std::fs::read(weights)?.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect();
    let both = Array2::from_shape_vec((train.class_count, train.features.ncols() + 1), values)?;
    let (weights, bias) = (both.slice(s![.., ..-1]), both.slice(s![.., -1]).to_owned());
    let accuracy = test.accuracy(&(test.features.dot(&weights.t()) + &bias));
    Ok(Run { seconds, objective: train.objective(weights, &bias), accuracy })
}

fn run_solver(solver: Solver, train: &Labelled, test: &Labelled) -> Result<Run> {
    let examples = Vec::from_iter(train.classes.iter().zip(0..).map(|(&class, row)| Example {
        row,
        class,
        weight: 1.0,
    }));
    let (rows, options) = (train.compact()?, SvmOptions { solver, ..SvmOptions::default() });
    let start = Instant::now();
    let svm = train_svm(&rows, &examples, train.class_count, &options, Progress::default())?;
    let seconds = start.elapsed().as_secs_f64();
    let objective = train.objective(svm.weights.view(), &svm.bias);
    let mut scores = vec![0.0; test.classes.len() * train.class_count];
    let vectors = test.features.as_slice().context("the vectors are not row-major")?;
    cfk_cpu::score(&[Linear::new(svm.weights.view(), svm.bias)], vectors, &mut scores);
    let scores = Array2::from_shape_vec((test.classes.len(), train.class_count), scores)?;
    Ok(Run { seconds, objective, accuracy: test.accuracy(&scores) })
}

/// The vectors of one split.
struct Labelled {
    features: Array2<f32>,
    classes: Vec<usize>,
    class_count: usize,
}

impl Labelled {
    fn encode(corpus: &Corpus, model: &CfkModel, split: Split) -> Result<Self> {
        let dataset = &corpus.dataset;
        let mut labels = Vec::from_iter(dataset.rows.iter().map(|row| &row.label));
        labels.sort();
        labels.dedup();
        let rows = Vec::from_iter(dataset.rows.iter().filter(|row| row.split == Some(split)));
        let frames = rows.iter().map(|row| dataset.frame(row, Images::Both));
        let frames = frames.collect::<Result<Vec<_>, _>>()?;
        let mut values = vec![0.0; rows.len() * model.row_len()];
        CpuBackend::new(Precision::Fast).frame_encoder(model)?.encode(&frames, &mut values)?;
        Ok(Self {
            features: Array2::from_shape_vec((rows.len(), model.row_len()), values)?,
            classes: rows
                .iter()
                .map(|row| labels.partition_point(|&label| label < &row.label))
                .collect(),
            class_count: labels.len(),
        })
    }

    fn compact(&self) -> Result<MemoryRows> {
        let mut rows = MemoryRows::new(self.features.ncols());
        rows.push(self.features.as_slice().context("the features are not row-major")?)?;
        Ok(rows)
    }

    /// The sum of all classes' objectives, on the features before they were rounded.
    fn objective(&self, weights: ArrayView2<f32>, bias: &Array1<f32>) -> f64 {
        let scores = self.features.dot(&weights.t()) + bias;
        let losses = scores.indexed_iter().map(|((row, class), &score)| {
            f64::from(if self.classes[row] == class { 1.0 - score } else { 1.0 + score }).max(0.0)
        });
        let squares = weights.iter().chain(bias).map(|&weight| f64::from(weight).powi(2));
        0.5 * squares.sum::<f64>() + f64::from(SvmOptions::default().cost) * losses.sum::<f64>()
    }

    fn accuracy(&self, scores: &Array2<f32>) -> f64 {
        let rows = scores.rows().into_iter().zip(&self.classes);
        let right =
            rows.filter(|(scores, class)| scores.iter().all(|&score| score <= scores[**class]));
        100.0 * right.count() as f64 / self.classes.len() as f64
    }
}

const CLASSES: usize = 51;
const OBJECTS: usize = 5 * CLASSES;

fn time_store(rows: usize) -> Result<()> {
    const MEMORY: u64 = 2 << 30;
    let scratch = shell::scratch()?;
    let store = generate(&scratch.path().join("vectors"), rows)?;
    let examples =
        Vec::from_iter((0..rows).map(|row| Example { row, class: row % CLASSES, weight: 1.0 }));
    let options = SvmOptions { memory: MEMORY, ..SvmOptions::default() };
    let start = Instant::now();
    let svm = train_svm(&store.map(MEMORY)?, &examples, CLASSES, &options, Progress::default())?;
    let mut table =
        Table::new("SVMs on generated vectors", ["rows", "features", "passes", "seconds"]);
    table.push(json!([rows, svm.weights.ncols(), svm.passes, start.elapsed().as_secs_f64()]));
    table.print();
    Ok(())
}

/// Vectors like those of objects on a turntable: each is a sum of random patterns that it shares
/// with all, with its class, with its object, with unrelated objects and with nearby views.
fn generate(path: &Path, rows: usize) -> Result<FeatureStore> {
    const VIEWS: usize = 12;
    let settings = CfkSettings::default();
    let len = settings.vector_len();
    let mut random = Pcg64::seed_from_u64(0);
    let amplitude = (3.0 * settings.bins().len() as f32 / len as f32).sqrt();
    let noise = Vec::from_iter((0..4 * len).map(|_| random.random_range(-amplitude..amplitude)));
    // Shifted copies of one stretch of noise are as good as independent.
    let pattern = |kind: usize, index: usize| {
        let start = Pcg64::seed_from_u64((index << 8 | kind) as u64).random_range(..3 * len);
        aview1(&noise[start..][..len])
    };
    let vector = |row: usize| {
        let (object, turn) = (row % OBJECTS, (VIEWS * row) as f32 / rows as f32);
        let view = object * (VIEWS + 1) + turn as usize;
        let shares = [
            (pattern(0, 0), 0.15),
            (pattern(1, row % CLASSES), 0.05),
            (pattern(2, object), 0.1),
            (pattern(3, object % 7), 0.1),
            (pattern(4, object % 23), 0.1),
            (pattern(5, view), 0.2 * (1.0 - turn.fract())),
            (pattern(5, view + 1), 0.2 * turn.fract()),
            (pattern(6, row), 0.3),
        ];
        let mut vector = Array1::zeros(len);
        shares.iter().for_each(|(pattern, share)| vector.scaled_add(f32::sqrt(*share), pattern));
        vector.to_vec()
    };
    let mut store = FeatureStore::open(path, 0, rows, len)?;
    while store.filled() < rows {
        let batch = store.filled()..rows.min(store.filled() + 16);
        batch
            .into_par_iter()
            .map(vector)
            .collect::<Vec<_>>()
            .iter()
            .try_for_each(|vector| store.append(vector))?;
    }
    Ok(store)
}
