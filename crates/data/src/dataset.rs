//! A list of inputs, and the loading of each.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cfk_core::{Cloud, DescriptorSet, Error, Frame, Result, median_depth};
use cfk_vision::Object;
use ndarray::Array2;

use crate::arrays::{self, Batch};
use crate::cache::Cache;
use crate::cloud::{self, Geometry};
use crate::picture::Threads;
use crate::render::Collection;
use crate::{Images, Kind, ReadOptions, Row, Source, content, listing, picture};

/// Inputs of one kind, in a repeatable order. Rows are loaded one at a time, from any thread.
#[derive(Clone, Debug)]
pub struct Dataset {
    /// The inputs; they may be filtered and reordered.
    pub rows: Vec<Row>,
    /// What the user should be told, such as files that were left out.
    pub notices: Vec<String>,
    /// The manifests that the rows came from.
    pub manifests: Vec<PathBuf>,
    kind: Kind,
    options: ReadOptions,
    rendered: Option<Collection>,
    recent: Arc<Recent>,
}

/// The files that were read last, of those that hold several rows.
#[derive(Debug)]
struct Recent {
    batches: Cache<PathBuf, Batch>,
    /// By the row's files and corner.
    frames: Cache<(Row, Images), Frame>,
}

impl Default for Recent {
    fn default() -> Self {
        const BATCHES: usize = 4;
        const FRAME_BYTES: usize = 64 << 20;
        Self { batches: Cache::new(BATCHES), frames: Cache::new(FRAME_BYTES) }
    }
}

impl Dataset {
    /// Lists at least one row. A bad input is an error only when its row is loaded.
    pub fn open(source: &Source, kind: Kind, options: ReadOptions) -> Result<Self> {
        options.validate()?;
        let listing::Listing { rows, mut notices, manifests } = listing::list(source, kind)?;
        // A mixture that is learned from these must know that its points were centred and scaled.
        let is_cloud = |row: &Row| row.path.as_deref().is_some_and(cloud::holds_only_points);
        let kind =
            if kind == Kind::Sets && rows.iter().all(is_cloud) { Kind::Clouds } else { kind };
        let back_projects = kind == Kind::Clouds && rows.iter().any(|row| row.path.is_none());
        if back_projects && options.intrinsics.is_none() {
            notices
                .push("depth is taken to come from a Kinect, as no intrinsics were given".into());
        }
        Ok(Self { rows, notices, manifests, kind, options, rendered: None, recent: Arc::default() })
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
            frame.uncropped_depth = median_depth(&frame).filter(|_| frame.depth_unit_assumed);
            let bytes = frame.bytes();
            Ok((frame, bytes))
        };
        let frame = if self.rendered.is_some() {
            Arc::new(load()?.0)
        } else {
            let Row { color, depth, mask, corner, corner_file, .. } = row.clone();
            let files = Row { color, depth, mask, corner, corner_file, ..Row::default() };
            self.recent.frames.get((files, needed), load)?
        };
        Ok(images.keep(object.crop(&frame)?))
    }

    fn whole_frame(&self, row: &Row, images: Images, threads: Threads) -> Result<Frame> {
        match self.rendered.as_ref().zip(row.item) {
            Some((collection, index)) => Ok(images.keep(collection.frame(index))),
            None => picture::read_frame(row, images, &self.options, threads),
        }
    }

    /// A batch stays open, so that each of its items does not parse or inflate its file again.
    fn batch(&self, path: &Path, item: Option<usize>) -> Result<Arc<Batch>> {
        match item {
            Some(_) => self.recent.batches.get(path.to_owned(), || Ok((Batch::open(path)?, 1))),
            None => Batch::open(path).map(Arc::new),
        }
    }

    /// Loads a descriptor set. A cloud's descriptors are its centred and scaled points.
    pub fn set(&self, row: &Row) -> Result<DescriptorSet<'static>> {
        let set = match row.path.as_deref().ok_or_else(|| row.blame(no_file("a set")))? {
            path if cloud::holds_only_points(path) => {
                DescriptorSet::new(Array2::from(self.cloud(row)?.points().to_vec()))
            }
            path => self.batch(path, row.item)?.set(row.item, row.mask.as_deref()),
        };
        set.map_err(|error| row.blame(error))
    }

    /// Loads a cloud; a mesh is sampled by area.
    pub fn cloud(&self, row: &Row) -> Result<Cloud> {
        let points = self.geometry(row)?.sample(self.options.mesh_samples, self.options.seed);
        Cloud::new(&points).map_err(|error| row.blame(error))
    }

    /// The finite points or vertices of a cloud as they are stored; there is at least one.
    pub fn points(&self, row: &Row) -> Result<Vec<[f64; 3]>> {
        Ok(self.geometry(row)?.finite_points())
    }

    fn geometry(&self, row: &Row) -> Result<Geometry> {
        let geometry = match row.path.as_deref() {
            Some(_) if row.mask.is_some() => {
                Err(Error::input("it is read as a cloud, which takes no weights or mask"))
            }
            Some(path) if arrays::is_array_file(path) => {
                self.batch(path, row.item)?.points(row.item).map(Geometry::from)
            }
            Some(path) => cloud::read(path, self.options.columns),
            None => {
                let frame = self.frame(row, Images::Depth)?;
                cloud::from_depth(&frame, self.options.intrinsics).ok_or_else(|| no_file("a cloud"))
            }
        };
        geometry.and_then(Geometry::validated).map_err(|error| row.blame(error))
    }
}

fn no_file(wanted: &str) -> Error {
    Error::input(format!("it has no file that {wanted} can be read from"))
}
