//! A folder of its own for each test, and the data that tests share.

use std::fs;
use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use cfk::formats::render::Collection;
use cfk::formats::write_npy;
use cfk::model::CfkSettings;
use cfk::train::{CfkTraining, Extras, Method};
use cfk::{Device, Engine, Precision, Training};
use ndarray::{Array, Array2, ArrayRef, Dimension};
use serde_json::Value;
use tempfile::TempDir;

/// Sizes at which training takes a moment.
pub const SMALL: &str = "--image-size 24 --patch-size 5 --filters 12 --dimensions 7 --gaussians 5 \
                         --patches 2000 --descriptors 200";
/// Three categories of three objects, of which the third is the test split.
pub const OBJECTS: Collection = Collection { categories: 3, instances: 9, frames: 27, seed: 1 };

/// [`SMALL`], for the library.
pub fn small_training() -> Training {
    let settings = CfkSettings {
        image_size: 24,
        patch_size: 5,
        filters: 12,
        dimensions: 7,
        gaussians: 5,
        ..CfkSettings::default()
    };
    let (patches, descriptors_per_gaussian) = (2000, 200);
    Method::Cfk(CfkTraining { settings, patches, descriptors_per_gaussian, ..Default::default() })
        .into()
}

/// The tuned preset at those sizes.
pub fn small_tuned_training() -> Training {
    let mut training = Training { extras: Extras::TUNED, ..small_training() };
    if let Method::Cfk(cfk) = &mut training.method {
        (cfk.settings.masked, cfk.settings.blocks) = (true, true);
    }
    training
}

pub fn cpu() -> Engine {
    Engine::new(Device::Cpu, Precision::Fast).unwrap()
}

pub struct Sandbox(TempDir);

impl Deref for Sandbox {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.path()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With [`OBJECTS`] in `objects/`, and a small `model` that was trained on their manifest.
    pub fn trained() -> Self {
        let sandbox = Self::rendered();
        sandbox.ok(&format!("train objects/manifest.csv -o model {SMALL}"));
        sandbox
    }

    /// The same under the paper's preset, whose vectors are those of the modalities alone.
    pub fn trained_as_paper() -> Self {
        let sandbox = Self::rendered();
        sandbox.ok(&format!("train objects/manifest.csv -o model --preset paper {SMALL}"));
        sandbox
    }

    pub fn rendered() -> Self {
        let sandbox = Self::new();
        OBJECTS.write(&sandbox.join("objects"), cfk::job::Progress::default()).unwrap();
        sandbox
    }

    /// The path of one file of a row of [`OBJECTS`], such as its `depthcrop`.
    pub fn image(row: usize, role: &str) -> String {
        let row = OBJECTS.rows().swap_remove(row);
        format!("objects/{}/{}/{}_{role}.png", row.label.unwrap(), row.instance.unwrap(), row.name)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cfk-gpu"));
        command.args(line.split_whitespace()).current_dir(&**self);
        command.env("XDG_CACHE_HOME", self.join("cache"));
        command
    }

    /// Checks the exit code, and gives standard output and standard error.
    #[track_caller]
    pub fn run(&self, line: &str, code: i32) -> (String, String) {
        let output = self.command(line).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert_eq!(output.status.code(), Some(code), "{line}\n{out}{err}");
        (out, err)
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line, 0).0
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Vec<Value> {
        let lines = self.ok(&format!("{line} --json"));
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Checks that the command ends with `code`, and says each of `words`.
    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, words: &[&str]) {
        let message = self.run(line, code).1;
        assert!(words.iter().all(|word| message.contains(word)), "{line}\n{message}");
    }

    /// The vectors that `encode` writes for these arguments.
    #[track_caller]
    pub fn encode(&self, arguments: &str) -> Array2<f32> {
        self.ok(&format!("encode {arguments} -o out.npy"));
        self.matrix("out.npy")
    }

    /// Reads a `.npy` file, with all axes after the first as one.
    pub fn matrix(&self, name: &str) -> Array2<f32> {
        let bytes = self.read(name);
        let (header, values) = bytes.split_at(128);
        let header = String::from_utf8_lossy(header);
        let rows = header.split(['(', ',']).find_map(|word| word.parse().ok()).unwrap();
        let values: Vec<f32> = if header.contains("f2") {
            values.as_chunks().0.iter().map(|&half| half::f16::from_ne_bytes(half).into()).collect()
        } else {
            values.as_chunks().0.iter().map(|&float| f32::from_ne_bytes(float)).collect()
        };
        Array::from_shape_vec((rows, values.len() / rows), values).unwrap()
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.join(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.join(name).parent().unwrap()).unwrap();
        fs::write(self.join(name), contents).unwrap();
    }

    pub fn write_array(&self, name: &str, array: &ArrayRef<f32, impl Dimension>) {
        self.write(name, "");
        write_npy(&self.join(name), array.view().into_dyn()).unwrap();
    }

    /// The sorted names in a folder.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.join(folder)).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}
