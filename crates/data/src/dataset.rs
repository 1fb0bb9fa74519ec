//! A list of inputs, and the loading of each.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cfk_core::{Cloud, DescriptorSet, Error, Frame, Intrinsics, Result, median_depth, memory};
use cfk_vision::Object;
use ndarray::Array2;

use crate::arrays::{self, Batch};
use crate::cache::Cache;
use crate::cloud::{self, Geometry};
use crate::picture::Threads;
use crate::render::Collection;
use crate::{
    Calibration, Images, Kind, Layout, ReadOptions, Row, Source, content, listing, picture,
};

/// Inputs of one kind, in a repeatable order. Rows are loaded one at a time, from any thread.
#[derive(Clone, Debug)]
pub struct Dataset {
    /// The inputs; they may be filtered and reordered.
    pub rows: Vec<Row>,
    /// What the user should be told, such as files that were left out.
    pub notices: Vec<String>,
    /// The manifests and annotations that the rows came from.
    pub manifests: Vec<PathBuf>,
    kind: Kind,
    options: ReadOptions,
    rendered: Option<Collection>,
    recent: Arc<Recent>,
    holds_crops: OnceLock<bool>,
}

/// The files that were read last, of those that hold several rows.
#[derive(Debug, Default)]
struct Recent {
    batches: Cache<PathBuf, Batch>,
    /// By the row's files and corner.
    frames: Cache<(Row, Images), Frame>,
}

const OPEN_BATCHES: usize = 4;
const KEPT_FRAME_BYTES: usize = 64 << 20;

impl Dataset {
    /// Lists at least one row. A bad input is an error only when its row is loaded.
    pub fn open(source: &Source, kind: Kind, options: ReadOptions) -> Result<Self> {
        options.validate()?;
        let is_organised = options.layout == Some(Layout::Organised);
        let kind = if kind == Kind::Sets && is_organised { Kind::Clouds } else { kind };
        let listing::Listing { mut rows, mut notices, manifests } =
            listing::list(source, kind, &options)?;
        if kind == Kind::Clouds && is_organised {
            rows = join_organised(rows);
        }
        // A mixture that is learned from these must know that its points were centred and scaled.
        let is_cloud = |row: &Row| row.path.as_deref().is_some_and(cloud::holds_only_points);
        let kind =
            if kind == Kind::Sets && rows.iter().all(is_cloud) { Kind::Clouds } else { kind };
        let back_projects = kind == Kind::Clouds && rows.iter().any(|row| row.path.is_none());
        if back_projects && options.intrinsics.is_none() {
            notices
                .push("depth is taken to come from a Kinect, as no intrinsics were given".into());
        }
        Ok(Self {
            rows,
            notices,
            manifests,
            kind,
            options,
            rendered: None,
            recent: Arc::default(),
            holds_crops: OnceLock::new(),
        })
    }

    /// Frames that have no files, and are rendered when they are loaded.
    pub fn rendered(collection: Collection) -> Result<Self> {
        collection.validate()?;
        Ok(Self {
            rows: collection.rows(),
            notices: Vec::new(),
            manifests: Vec::new(),
            kind: Kind::Frames,
            options: ReadOptions::default(),
            rendered: Some(collection),
            recent: Arc::default(),
            holds_crops: OnceLock::new(),
        })
    }

    /// What the rows were listed as.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// How the files are read.
    pub fn options(&self) -> &ReadOptions {
        &self.options
    }

    /// Checks, without reading them, that a row's files exist and are not empty.
    pub fn check(&self, row: &Row) -> Result<()> {
        let stored = row.files().filter(|_| self.rendered.is_none());
        stored.map(content::size_of_file).try_for_each(|size| size.map(drop))
    }

    /// Loads those of `images` that the row has, and its mask; of a row with bounds, that box.
    pub fn frame(&self, row: &Row, images: Images) -> Result<Frame> {
        match row.bounds {
            Some(bounds) => {
                self.object(row, &Object::Box(bounds), images).map_err(|error| row.blame(error))
            }
            None => self.whole_frame(row, images, Threads::Pool),
        }
    }

    /// Loads one object of a row's whole frame, which is kept for its other objects.
    pub fn object(&self, row: &Row, object: &Object, images: Images) -> Result<Frame> {
        // A box is in the colour image's pixels, even where only depth is wanted.
        let needed =
            if images == Images::Depth && row.color.is_some() { Images::Both } else { images };
        let load = || {
            let mut frame = self.whole_frame(row, needed, Threads::Caller)?;
            frame.uncropped_depth = median_depth(&frame);
            let bytes = frame.bytes();
            Ok((frame, bytes))
        };
        let frame = if self.rendered.is_some() {
            Arc::new(load()?.0)
        } else {
            let Row { color, depth, mask, corner, corner_file, .. } = row.clone();
            let files = Row { color, depth, mask, corner, corner_file, ..Row::default() };
            self.recent.frames.get(
                (files, needed),
                KEPT_FRAME_BYTES.min(memory::limit() / 8),
                load,
            )?
        };
        Ok(images.keep(object.crop(&frame)?))
    }

    fn whole_frame(&self, row: &Row, images: Images, threads: Threads) -> Result<Frame> {
        if let Some((collection, index)) = self.rendered.as_ref().zip(row.item) {
            return Ok(images.keep(collection.frame(index)));
        }
        let mut frame = picture::read_frame(row, images, &self.options, threads)?;
        if let (None, Some(intrinsics)) = (frame.camera, self.options.intrinsics) {
            let calibration = Calibration { intrinsics, size: self.options.calibrated_size };
            let camera = match frame.depth.as_ref().filter(|_| frame.corner.is_none()) {
                Some(depth) => calibration.camera_for(depth.dim(), || self.holds_crops()),
                None => Ok(intrinsics),
            };
            frame.camera = Some(camera.map_err(|error| row.blame(error))?);
        }
        Ok(frame)
    }

    /// Whether an even sample of the depth images differ in shape, as crops do and whole frames do not.
    fn holds_crops(&self) -> bool {
        const SAMPLES: usize = 8;
        *self.holds_crops.get_or_init(|| {
            let sample = self.rows.iter().step_by(self.rows.len().div_ceil(SAMPLES).max(1));
            let size = |row: &Row| picture::depth_size(row.depth.as_ref()?, &self.options).ok();
            let sizes = Vec::from_iter(sample.filter(|row| row.bounds.is_none()).filter_map(size));
            sizes.iter().any(|&size| !Frame::have_one_shape(size, sizes[0]))
        })
    }

    /// The camera that was given, scaled as for the first frame. A model that is trained on these
    /// frames should keep this one.
    pub fn camera(&self) -> Option<Intrinsics> {
        let given = self.options.intrinsics?;
        let mut frames = self.rows.iter().filter(|row| row.depth.is_some());
        let first =
            frames.find_map(|row| self.whole_frame(row, Images::Depth, Threads::Caller).ok());
        Some(first.and_then(|frame| frame.camera).unwrap_or(given))
    }

    /// A batch stays open, so that each of its items does not parse or inflate its file again.
    fn batch(&self, path: &Path, item: Option<usize>) -> Result<Arc<Batch>> {
        let open = || Batch::open(path, self.kind);
        match item {
            Some(_) => self.recent.batches.get(path.to_owned(), OPEN_BATCHES, || Ok((open()?, 1))),
            None => open().map(Arc::new),
        }
    }

    /// Loads a descriptor set. A cloud's descriptors are its centred and scaled points.
    pub fn set(&self, row: &Row) -> Result<DescriptorSet<'static>> {
        let set = match row.path.as_deref().ok_or_else(|| row.blame(no_file("a set")))? {
            path if cloud::holds_only_points(path) => {
                DescriptorSet::new(Array2::from(self.cloud(row)?.points().to_vec()))
            }
            path => {
                self.batch(path, row.item)?.set(row.item, row.mask.as_deref(), self.options.layout)
            }
        };
        set.map_err(|error| row.blame(error))
    }

    /// Loads a cloud; a mesh is sampled by area.
    pub fn cloud(&self, row: &Row) -> Result<Cloud> {
        let cloud = self.geometry(row)?.into_cloud(self.options.mesh_samples, self.options.seed);
        cloud.map_err(|error| row.blame(error))
    }

    /// The readings or vertices of a cloud as they are stored; there is at least one.
    pub fn points(&self, row: &Row) -> Result<Vec<[f64; 3]>> {
        Ok(self.geometry(row)?.into_points())
    }

    fn geometry(&self, row: &Row) -> Result<Geometry> {
        let geometry = match row.path.as_deref() {
            Some(_) if row.mask.is_some() => {
                Err(Error::input("it is read as a cloud, which takes no weights or mask"))
            }
            Some(path) if arrays::is_array_file(path) => {
                let read = |batch: Arc<Batch>| batch.points(row.item, self.options.layout);
                match self.batch(path, row.item).and_then(read) {
                    Err(_) if row.item.is_none() && arrays::holds_depth(path) => {
                        self.back_project(&Row { depth: row.path.clone(), ..row.clone() })
                    }
                    points => points.map(Geometry::from),
                }
            }
            Some(path) => cloud::read(path, self.options.columns),
            None => self.back_project(row),
        };
        geometry.and_then(Geometry::validated).map_err(|error| row.blame(error))
    }

    fn back_project(&self, row: &Row) -> Result<Geometry> {
        let frame = self.frame(row, Images::Depth)?;
        frame.validate_camera(&Intrinsics::KINECT)?;
        cloud::from_depth(&frame).ok_or_else(|| no_file("a cloud"))
    }
}

/// One row for each array that was listed as a batch, and is one organised cloud.
fn join_organised(rows: Vec<Row>) -> Vec<Row> {
    let mut is_organised = false;
    let join = |row: Row| match (row.item, &row.path) {
        (Some(0), Some(path)) => {
            is_organised =
                Batch::open(path, Kind::Clouds).is_ok_and(|batch| batch.could_be_organised());
            Some(if is_organised {
                Row { item: None, ..row }.named_after_first_file()
            } else {
                row
            })
        }
        (Some(_), _) if is_organised => None,
        _ => Some(row),
    };
    rows.into_iter().filter_map(join).collect()
}

fn no_file(wanted: &str) -> Error {
    Error::input(format!("it has no file that {wanted} can be read from"))
}
