//! Which files are read, and how.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cfk::formats::{self, Calibration, Dataset, Layout, ReadOptions};
use cfk::input::{Images, Intrinsics, Kind, Modality, Object, Objects, Row, Source, pixel_box};
use cfk::model::Requirements;
use cfk::{Error, Model, Result};
use clap::Args;

use super::parse::{choice, numbers};
use crate::terminal::Terminal;

#[derive(Args)]
pub struct DataArgs {
    /// A manifest (CSV), COCO annotations (JSON), a folder, or files
    #[arg(value_name = "DATA", required_unless_present_any = ["color", "depth"])]
    pub paths: Vec<PathBuf>,
    /// The colour image of a single frame
    #[arg(long, alias = "colour", value_name = "FILE", conflicts_with = "paths", help_heading = INPUT)]
    color: Option<PathBuf>,
    /// The depth image of a single frame
    #[arg(long, value_name = "FILE", conflicts_with = "paths", help_heading = INPUT)]
    depth: Option<PathBuf>,
    /// The mask of a single frame
    #[arg(long, value_name = "FILE", conflicts_with = "paths", help_heading = INPUT)]
    mask: Option<PathBuf>,
    /// Depth units per metre [default: 1000 for integers, 1 for floats]
    #[arg(long, value_name = "UNITS_PER_METRE", help_heading = INPUT)]
    depth_scale: Option<f32>,
    /// Depth is SUN RGB-D's: millimetres, rotated left by three bits
    #[arg(long, help_heading = INPUT)]
    sun_depth: bool,
    /// The bits that 16-bit colour images use, such as 12
    #[arg(long, alias = "colour-bits", value_name = "N", help_heading = INPUT)]
    color_bits: Option<u32>,
    /// The depth camera, as FX,FY,CX,CY or a camera file [default: the model's, or a Kinect's]
    #[arg(long, alias = "camera", value_name = "CAMERA", help_heading = INPUT)]
    intrinsics: Option<String>,
    /// Read arrays and depth images as point clouds, for `--method fisher`
    #[arg(long, help_heading = INPUT)]
    clouds: bool,
    /// Whether an array of [A, B, 3] points is A clouds, or one organised cloud
    #[arg(long, help_heading = INPUT, value_parser = choice([("batch", Layout::Batch), ("organised", Layout::Organised)]))]
    layout: Option<Layout>,
    /// Which level of folders holds the labels; 1 is directly in DATA
    #[arg(long, value_name = "N", help_heading = INPUT)]
    label_level: Option<usize>,
    /// Those that the model or the training uses, once that is known.
    #[arg(skip)]
    images: OnceLock<Images>,
    /// Values for each point of a .bin cloud
    #[arg(long, value_name = "N", help_heading = INPUT)]
    columns: Option<usize>,
    /// Points to sample from a mesh by area; 0 takes its vertices [default: the model's, or 2048]
    #[arg(long, value_name = "N", help_heading = INPUT)]
    mesh_samples: Option<usize>,
    /// That of the model, once one is read.
    #[arg(skip)]
    model_mesh_samples: OnceLock<Option<usize>>,
    /// Whether the model cuts objects out of whole frames, once one is read.
    #[arg(skip)]
    pub finds_object: OnceLock<bool>,
    /// That of a camera file, once it is scaled to the frames.
    #[arg(skip)]
    scaled_camera: OnceLock<Option<Intrinsics>>,
    /// Seeds every random choice
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,
}

const INPUT: &str = "Input";

impl DataArgs {
    pub fn source(&self) -> formats::Source {
        if self.paths.is_empty() {
            let [color, depth, mask] = [&self.color, &self.depth, &self.mask].map(Clone::clone);
            formats::Source::Frame { color, depth, mask }
        } else {
            formats::Source::Paths(self.paths.clone())
        }
    }

    /// Lists the inputs as `kind`, and passes on what was noticed about them.
    pub fn open(&self, kind: Kind, terminal: &Terminal) -> Result<Dataset> {
        let kind = if kind == Kind::Sets && self.clouds { Kind::Clouds } else { kind };
        let dataset = Dataset::open(&self.source(), kind, self.options()?)?;
        dataset.notices.iter().for_each(|notice| terminal.note(notice));
        Ok(dataset)
    }

    pub fn options(&self) -> Result<ReadOptions> {
        let mesh_samples = self.mesh_samples.or(self.model_mesh_samples.get().copied().flatten());
        let calibration = self.intrinsics.as_deref().map(read_calibration).transpose()?;
        Ok(ReadOptions {
            depth_scale: self.depth_scale,
            sun_depth: self.sun_depth,
            color_bits: self.color_bits,
            layout: self.layout,
            columns: self.columns,
            label_level: self.label_level,
            images: self.images.get().copied().unwrap_or(Images::Both),
            mesh_samples: mesh_samples.unwrap_or(ReadOptions::default().mesh_samples),
            seed: self.seed,
            intrinsics: calibration.map(|calibration| calibration.intrinsics),
            calibrated_size: calibration.and_then(|calibration| calibration.size),
        })
    }

    /// The camera that was asked for, at the resolution of the frames.
    pub fn intrinsics(&self) -> Result<Option<Intrinsics>> {
        let options = self.options()?;
        let given = options.intrinsics;
        let scaled = || match options.calibrated_size {
            // What is wrong with the inputs is reported when they are opened for the work.
            Some(_) => Dataset::open(&self.source(), Kind::Frames, options).ok()?.camera(),
            None => None,
        };
        Ok(self.scaled_camera.get_or_init(scaled).or(given))
    }

    /// Gives `model` the camera that was asked for, and takes its sampling of meshes as the default.
    pub fn adopt(&self, model: &mut Model) -> Result<()> {
        self.model_mesh_samples.get_or_init(|| model.mesh_samples);
        self.finds_object.get_or_init(|| model.finds_object);
        if let Requirements::Frames { modalities, .. } = model.features.requirements() {
            self.use_only(&modalities);
        }
        if let Some(camera) = self.intrinsics()? {
            model.features.set_camera(camera);
        }
        Ok(())
    }

    /// Lists frames too that lack an image which `modalities`, if any are named, do not need.
    pub fn use_only(&self, modalities: &[Modality]) {
        if !modalities.is_empty() {
            self.images.get_or_init(|| Images::of(modalities));
        }
    }

    /// Every file that `dataset` is read from.
    pub fn files<'a>(&'a self, dataset: &'a Dataset) -> impl Iterator<Item = &'a Path> {
        let manifests = dataset.manifests.iter().map(PathBuf::as_path);
        let camera = self.intrinsics.as_deref().map(Path::new);
        manifests.chain(camera).chain(dataset.rows.iter().flat_map(Row::files))
    }
}

fn read_calibration(text: &str) -> Result<Calibration> {
    match numbers(text) {
        Some([fx, fy, cx, cy]) => {
            Ok(Calibration { intrinsics: Intrinsics { fx, fy, cx, cy }, size: None })
        }
        None if Path::new(text).exists() => formats::read_calibration(Path::new(text)),
        None => Err(Error::invalid_setting(format!(
            "--intrinsics {text} is neither four numbers, FX,FY,CX,CY, nor a file"
        ))),
    }
}

/// Fails if one of `outputs` is one of `inputs`, under any name.
pub fn refuse_overwriting<'a>(
    outputs: &[impl AsRef<Path>],
    inputs: impl IntoIterator<Item = &'a Path>,
) -> Result<()> {
    let existing: Vec<_> = outputs.iter().filter_map(|path| fs::canonicalize(path).ok()).collect();
    if existing.is_empty() {
        return Ok(());
    }
    let is_output =
        |input: &&Path| fs::canonicalize(input).is_ok_and(|path| existing.contains(&path));
    match inputs.into_iter().find(is_output) {
        Some(input) => Err(Error::file(input, "is an input, and the output would overwrite it")),
        None => Ok(()),
    }
}

#[derive(Args)]
#[command(next_help_heading = "Objects in a full camera frame (each gives one result)")]
pub struct ObjectArgs {
    /// An object's box in pixels of the colour image; may be repeated
    #[arg(long = "box", value_name = "X,Y,WIDTH,HEIGHT", allow_hyphen_values = true,
        value_parser = |text: &str| numbers::<f64, 4>(text).ok_or("give four numbers"))]
    boxes: Vec<[f64; 4]>,
    /// An object's mask; may be repeated. Masks come after boxes in the results
    #[arg(long = "object-mask", value_name = "FILE")]
    pub masks: Vec<PathBuf>,
}

impl ObjectArgs {
    /// Does `work` on the objects if there are any, and otherwise on the rows of `dataset`.
    /// Unless bad inputs are to be skipped, a missing file is found first.
    pub fn with_source<T>(
        &self,
        dataset: &Dataset,
        skip_bad: bool,
        work: impl FnOnce(&dyn Source) -> Result<T>,
    ) -> Result<T> {
        if !skip_bad {
            dataset.rows.iter().try_for_each(|row| dataset.check(row))?;
        }
        let boxes = self.boxes.iter().map(|&edges| {
            let bounds @ [x, y, width, height] = pixel_box(edges)?;
            Ok((format!("{x},{y},{width},{height}"), Object::Box(bounds)))
        });
        let masks = self
            .masks
            .iter()
            .map(|path| Ok((path.display().to_string(), Object::Mask(formats::read_mask(path)?))));
        let objects = boxes.chain(masks).collect::<Result<Vec<_>>>()?;
        if objects.is_empty() { work(dataset) } else { work(&Objects::new(dataset, objects)?) }
    }
}
