//! The Python programs that cfk-gpu is compared with. They are part of this binary.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use cfk_core::{CfkModel, DescriptorSet, FisherModel, Planes};
use cfk_data::write_npy;
use cfk_model::{Features, Model};
use ndarray::{Axis, aview1};
use serde_json::Value;
use tempfile::TempDir;

use crate::shell::{self, ENVIRONMENT_PYTHON, Finish, command};

const SCRIPTS: [(&str, &str); 9] = [
    ("dinov2.py", include_str!("../../benches/peers/dinov2.py")),
    ("fisher.py", include_str!("../../benches/peers/fisher.py")),
    ("linear_svm.py", include_str!("../../benches/peers/linear_svm.py")),
    ("open3d_dinov2.py", include_str!("../../benches/peers/open3d_dinov2.py")),
    ("open3d_tabletop.py", include_str!("../../benches/peers/open3d_tabletop.py")),
    ("timing.py", include_str!("../../benches/peers/timing.py")),
    ("torch_3dmfv.py", include_str!("../../benches/peers/torch_3dmfv.py")),
    ("torch_cfk.py", include_str!("../../benches/peers/torch_cfk.py")),
    ("torch_cfk_gpu.py", include_str!("../../benches/peers/torch_cfk_gpu.py")),
];

/// What holds PyTorch and the matrix libraries to AVX2.
const AVX2: [(&str, &str); 4] = [
    ("ATEN_CPU_CAPABILITY", "avx2"),
    ("ONEDNN_MAX_CPU_ISA", "AVX2"),
    ("MKL_ENABLE_INSTRUCTIONS", "AVX2"),
    ("OPENBLAS_CORETYPE", "Haswell"),
];

/// An interpreter, and a folder with the scripts and their inputs.
pub struct Peer {
    python: PathBuf,
    folder: TempDir,
    pub avx2: bool,
}

impl Peer {
    /// For scikit-image, scikit-learn and VLFeat. PyPI's NumPy has OpenBLAS, which unlike MKL is
    /// fast on every maker's processors.
    pub fn scikit() -> Result<Self> {
        Self::new(|| pip("scikit", &["safetensors", "scikit-image~=0.26", "scikit-learn~=1.7"]))
    }

    /// For liblinear, by its authors' own binding.
    pub fn liblinear() -> Result<Self> {
        Self::new(|| pip("liblinear", &["liblinear-official~=2.50"]))
    }

    /// For Open3D, alone or before a pretrained network.
    pub fn open3d(with_network: bool) -> Result<Self> {
        let open3d = if cfg!(target_os = "linux") { "open3d-cpu" } else { "open3d" };
        Self::new(|| match with_network {
            true => pip("open3d-dinov2", &[open3d, "pillow", "torch", "transformers"]),
            false => pip("open3d", &[open3d, "pillow"]),
        })
    }

    /// For PyTorch.
    pub fn torch() -> Result<Self> {
        Self::new(|| with_torch("torch", &["numpy", "safetensors"]))
    }

    /// For pretrained networks in PyTorch.
    pub fn transformers() -> Result<Self> {
        Self::new(|| with_torch("transformers", &["numpy", "pillow", "transformers"]))
    }

    /// Uses the interpreter that `CFK_GPU_PYTHON` names, or else the one that `python` gives.
    pub fn new(python: impl FnOnce() -> Result<PathBuf>) -> Result<Self> {
        let python = env::var_os("CFK_GPU_PYTHON").map_or_else(python, |path| Ok(path.into()))?;
        let peer = Self { python, folder: shell::scratch()?, avx2: false };
        for (name, source) in SCRIPTS {
            fs::write(peer.path(name), source)?;
        }
        Ok(peer)
    }

    /// The place of a file that the peer reads or writes.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Saves `model` as the only one that the peer has.
    fn save(&self, features: Features) -> Result<PathBuf> {
        let path = self.path("model.safetensors");
        Model::from(features).save(&path)?;
        Ok(path)
    }

    /// Writes what the `torch_cfk` scripts read: a model, and a folder for each frame with its
    /// planes and its row of `vectors`.
    pub fn dump_frames(
        &self,
        model: &CfkModel,
        frames: &[Planes],
        vectors: &[f32],
    ) -> Result<Vec<PathBuf>> {
        let mut paths = vec![self.save(Features::Cfk(model.clone()))?];
        for (planes, row) in frames.iter().zip(vectors.chunks(model.row_len())) {
            let folder = self.path(&format!("frame-{}", paths.len()));
            fs::create_dir_all(&folder)?;
            let file = |name: &str| folder.join(format!("{name}.npy"));
            let parts = row.chunks(model.settings.vector_len());
            for (modality, vector) in model.modality_list().into_iter().zip(parts) {
                let input = planes.input(modality, model.settings.image_size)?;
                write_npy(&file(&format!("{modality}.input")), input.into_dyn())?;
                write_npy(&file(&format!("{modality}.fisher")), aview1(vector).into_dyn())?;
            }
            if let Some(xyz) = &planes.xyz {
                write_npy(&file("xyz"), xyz.view().into_dyn())?;
            }
            paths.push(folder);
        }
        Ok(paths)
    }

    /// Writes what `fisher.py` reads: a model, and sets of equal size.
    pub fn dump_sets<'a>(
        &self,
        model: &FisherModel,
        sets: impl IntoIterator<Item = &'a DescriptorSet<'static>>,
    ) -> Result<[PathBuf; 2]> {
        let rows: Vec<_> = sets.into_iter().map(DescriptorSet::rows).collect();
        let path = self.path("sets.npy");
        write_npy(&path, ndarray::stack(Axis(0), &rows)?.view().into_dyn())?;
        Ok([self.save(Features::Fisher(Box::new(model.clone())))?, path])
    }

    /// The command that runs one of the scripts.
    pub fn script(&self, name: &str) -> Command {
        let mut command = command!(self.python, self.path(name));
        // Some hosts set these for the sake of old OpenBLAS builds; they slow a current one.
        command.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE");
        command.envs(AVX2.into_iter().filter(|_| self.avx2));
        command
    }
}

/// Runs a script that times itself, and returns its inputs a second.
pub fn rate(script: &mut Command) -> Result<f64> {
    let line: Value = serde_json::from_str(&script.text()?)?;
    if let Some(error) = line["relative_error"].as_f64() {
        anyhow::ensure!(error < 0.1, "the peer computes something else: its error is {error:.1e}");
    }
    line["per_second"].as_f64().context("the peer printed no rate")
}

/// PyTorch's build on conda-forge is a tenth the size of PyPI's.
fn with_torch(name: &str, packages: &[&str]) -> Result<PathBuf> {
    if cfg!(windows) || !shell::has("micromamba") {
        return pip(name, &[packages, &["torch"]].concat());
    }
    let packages = [packages, &["python=3.12", "pytorch-cpu"]].concat();
    Ok(shell::conda(name, &packages)?.join(ENVIRONMENT_PYTHON))
}

fn pip(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let install = |prefix: &Path| {
        let python = shell::virtual_environment(prefix)?;
        command!(python, "-m", "pip", "install", "--quiet", "--no-compile").args(packages).finish()
    };
    Ok(shell::installed(name, packages, install)?.join(ENVIRONMENT_PYTHON))
}
