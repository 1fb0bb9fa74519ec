//! Whole commands with the tuned preset, beside another build of the program.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use ndarray::Array3;
use serde_json::json;

use super::setup::Setup;
use crate::corpus::{self, Corpus};
use crate::shell::{self, Finish, command};
use crate::table::Table;
use crate::timing::{PEERS_RULE, fastest};

const VIEWS: usize = 5;
const CLOUDS: usize = 1024;

pub fn train(setup: &mut Setup, corpus: &Corpus) -> Result<()> {
    let model = corpus.scratch.path().join("tuned.safetensors");
    compare(setup, &format!("`train`, tuned, on {}", corpus.origin), |cli| {
        let start = Instant::now();
        train_tuned(cli, &corpus.manifest, &model).text()?;
        Ok(Some(start.elapsed().as_secs_f64()))
    })
}

pub fn teach(setup: &mut Setup, corpus: &Corpus) -> Result<()> {
    let [views, model, taught] = ["views", "tuned.safetensors", "taught.safetensors"]
        .map(|name| corpus.scratch.path().join(name));
    fs::create_dir_all(views.join("new"))?;
    for (index, row) in corpus.test_rows(VIEWS)?.into_iter().enumerate() {
        for (image, suffix) in row.color.iter().zip([""]).chain(row.depth.iter().zip(["_depth"])) {
            let copy = views.join(format!("new/{index}{suffix}"));
            fs::copy(image, copy.with_extension(image.extension().unwrap_or_default()))?;
        }
    }
    compare(setup, &format!("`teach` {VIEWS} views to a model of {}", corpus.origin), |cli| {
        // Older builds lack the command.
        if !command!(cli, "help", "teach").output()?.status.success() {
            return Ok(None);
        }
        train_tuned(cli, &corpus.manifest, &model).text()?;
        let mut teach = command!(cli, "teach", views, "--model", model, "-o", taught);
        teach.args(["--label", "new", "--backend", "cpu"]);
        fastest(PEERS_RULE, || teach.text()).map(Some)
    })
}

pub fn clouds(setup: &mut Setup) -> Result<()> {
    let (data, scratch) = (setup.options.data.as_deref(), shell::scratch()?);
    let [folder, model] = ["clouds", "tuned.safetensors"].map(|name| scratch.path().join(name));
    // Two classes, so that nearly all the time of `predict` is encoding.
    for (label, clouds) in corpus::clouds(data, CLOUDS)?.chunks(CLOUDS / 2).enumerate() {
        let array =
            Array3::from_shape_fn((clouds.len(), clouds[0].len(), 3), |(cloud, point, axis)| {
                clouds[cloud][point][axis] as f32
            });
        let class = folder.join(format!("class-{label}"));
        fs::create_dir_all(&class)?;
        cfk_data::write_npy(&class.join("clouds.npy"), array.view().into_dyn())?;
    }
    // Both read the same model, which must be in the older one's format.
    let trainer = setup.options.baseline.as_ref().unwrap_or(&setup.cli);
    train_tuned(trainer, &folder, &model).args(["--method", "3dmfv"]).text()?;
    let origin = if data.is_some() { "ModelNet40" } else { "generated" };
    compare(setup, &format!("`predict`, tuned, on {CLOUDS} {origin} clouds"), |cli| {
        let mut predict = command!(cli, "predict", folder, "--model", model, "--backend", "cpu");
        fastest(PEERS_RULE, || predict.text()).map(Some)
    })
}

fn train_tuned(cli: &Path, data: &Path, model: &Path) -> Command {
    command!(cli, "train", data, "-o", model, "--preset", "tuned", "--backend", "cpu")
}

/// Reports the `seconds` of this build, and those of the baseline if there is one.
fn compare(
    setup: &mut Setup,
    title: &str,
    seconds: impl Fn(&Path) -> Result<Option<f64>>,
) -> Result<()> {
    let ours = seconds(&setup.cli)?;
    let baseline = setup.options.baseline.as_deref().map(seconds).transpose()?.flatten();
    let mut table = Table::new(title, ["seconds", "baseline, seconds", "ratio"]);
    table.push(json!([ours, baseline, baseline.zip(ours).map(|(baseline, ours)| baseline / ours)]));
    setup.report.add(&table)
}
