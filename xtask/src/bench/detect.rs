//! Segmentation beside Open3D, and all of `detect` beside Open3D and DINOv2.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cfk::detect::{Segmentation, whole_frames};
use cfk::{Device, Engine, Job, Model, Precision};
use cfk_core::{Images, Intrinsics, Kind};
use cfk_data::{Dataset, ReadOptions, read_intrinsics};
use serde_json::json;

use super::race::Race;
use super::setup::Setup;
use crate::peer::{self, Peer};
use crate::shell::{self, Finish, command};

/// Of each scene, evenly spaced.
const FRAMES: usize = 32;

pub fn run(setup: &mut Setup) -> Result<()> {
    let data = setup.options.data.as_deref().context("the detect suite needs --data")?;
    let [osd, table] =
        ["scenes/osd/scenes.csv", "scenes/table_1/boxes.csv"].map(|at| Scene::open(&data.join(at)));
    let (osd, table, mut race) = (osd?, table?, Race::new("Whole 640×480 frames"));

    let peer = setup.peer(Peer::open3d(false)?);
    for (work, scene) in [("segmenting OSD", &osd), ("segmenting table_1", &table)] {
        let load = |row| scene.frames.frame(row, Images::Both);
        let frames = scene.frames.rows.iter().map(load).collect::<Result<Vec<_>, _>>()?;
        let open3d = ("Open3D", scene.rate(&peer, "open3d_tabletop.py")?);
        race.time([work, "CPU, one thread"], open3d, frames.len(), || {
            frames.iter().try_for_each(|frame| Segmentation::of(frame, &scene.camera).map(drop))
        })?;
    }

    if !setup.options.segment_only {
        let scratch = shell::scratch()?;
        let trained = scratch.path().join("model.safetensors");
        if setup.options.model.is_none() {
            command!(
                setup.cli,
                "train",
                table.manifest,
                "-o",
                trained,
                "--intrinsics",
                table.camera_file
            )
            .finish()?;
        }
        let model = Model::load(setup.options.model.as_ref().unwrap_or(&trained))?;
        let rate = table.rate(&setup.peer(Peer::open3d(true)?), "open3d_dinov2.py")?;
        let detector = Engine::new(Device::Cpu, Precision::Fast)?.detector(Some(&model))?;
        let work = ["detecting in table_1, from files", "CPU"];
        race.time(work, ("Open3D, DINOv2-small", rate), table.frames.rows.len(), || {
            detector.detect_source(&table.frames, Job::default(), |_, _, _| Ok(()))
        })?;
    }
    setup.report.add(&race.0)
}

struct Scene {
    manifest: PathBuf,
    camera_file: PathBuf,
    camera: Intrinsics,
    frames: Dataset,
}

impl Scene {
    fn open(manifest: &Path) -> Result<Self> {
        let camera_file = manifest.with_file_name("camera.json");
        let camera = read_intrinsics(&camera_file)?;
        let options = ReadOptions { intrinsics: Some(camera), ..ReadOptions::default() };
        let mut frames = Dataset::open(&manifest.into(), Kind::Frames, options)?;
        let all = whole_frames(&frames.rows);
        frames.rows = all.iter().step_by(all.len().div_ceil(FRAMES)).cloned().collect();
        Ok(Self { manifest: manifest.into(), camera_file, camera, frames })
    }

    fn rate(&self, peer: &Peer, script: &str) -> Result<f64> {
        let Intrinsics { fx, fy, cx, cy } = self.camera;
        let frames = Vec::from_iter(self.frames.rows.iter().map(|row| [&row.color, &row.depth]));
        let path = peer.path("frames.json");
        fs::write(&path, json!({"camera": [fx, fy, cx, cy], "frames": frames}).to_string())?;
        peer::rate(peer.script(script).arg(path))
    }
}
