//! From manifests, annotations, folders and file names to rows. Nothing here loads more than a header.

mod batches;
mod benchmarks;
mod boxes;
mod coco;
mod folder;
mod header;
mod layout;
mod manifest;
mod names;
mod pairing;
mod scan;
mod yolo;

use std::path::{Path, PathBuf};

use cfk_core::{Error, Result, ensure};
use rayon::prelude::*;

use batches::{Origin, split_batch};
pub use benchmarks::read_trials;
use folder::Entry;
use names::{Meaning, canonical};
use scan::{Scan, is_cloud_file};

use crate::arrays::{Batch, holds_depth, is_array_file};
use crate::cloud::TEXT_EXTENSIONS;
use crate::content::{extension, text_head};
use crate::{Images, Kind, ReadOptions, Row, Split};

/// Where the inputs are.
#[derive(Clone, Debug)]
pub enum Source {
    /// Manifests, COCO annotations, folders and files, in any mix.
    Paths(Vec<PathBuf>),
    /// The images of one frame.
    Frame {
        /// The colour image.
        color: Option<PathBuf>,
        /// The depth image.
        depth: Option<PathBuf>,
        /// The mask.
        mask: Option<PathBuf>,
    },
}

impl Source {
    /// What the inputs seem to be, for when no model or method says.
    pub fn guess_kind(&self) -> Kind {
        guess(self)
    }
}

impl<P: AsRef<Path>> From<P> for Source {
    fn from(path: P) -> Self {
        Self::Paths(vec![path.as_ref().to_owned()])
    }
}

#[derive(Default)]
pub struct Listing {
    pub rows: Vec<Row>,
    pub notices: Vec<String>,
    pub manifests: Vec<PathBuf>,
}

pub fn list(source: &Source, kind: Kind, options: &ReadOptions) -> Result<Listing> {
    let mut listing = Listing::default();
    match source {
        Source::Frame { color, depth, mask } => {
            let (color, depth, mask) = (color.clone(), depth.clone(), mask.clone());
            ensure!(
                color.is_some() || depth.is_some(),
                Setting(Images),
                "a frame needs a colour or a depth image"
            );
            listing
                .rows
                .push(Row { color, depth, mask, ..Row::default() }.named_after_first_file());
        }
        Source::Paths(paths) => {
            ensure!(!paths.is_empty(), Setting, "no input was given");
            // Only depth can be a cloud.
            let images = if kind == Kind::Clouds { Images::Depth } else { options.images };
            listing.add_paths(paths, kind, &ReadOptions { images, ..options.clone() })?;
        }
    }
    ensure!(!listing.rows.is_empty(), Input, "no input is left: {}", listing.notices.join("; "));

    Ok(listing)
}

/// Frames where there are images, and otherwise clouds, or sets if an array is not of points.
pub fn guess(source: &Source) -> Kind {
    const SAMPLES: usize = 8;
    // Which folders are the labels does not matter here.
    let options = ReadOptions { label_level: Some(usize::MAX / 2), ..ReadOptions::default() };
    let rows = list(source, Kind::Clouds, &options).map_or(Vec::new(), |all| all.rows);
    if rows.first().is_none_or(|row| row.path.is_none()) {
        return Kind::Frames;
    }
    let mut files = rows.iter().filter_map(|row| row.path.as_deref()).take(SAMPLES);
    files.find_map(kind_of_file).unwrap_or(Kind::Clouds)
}

/// `None` for a file of arrays that is no input of any kind.
fn kind_of_file(path: &Path) -> Option<Kind> {
    let open = |kind| Batch::open(path, kind).ok();
    if !is_array_file(path) {
        return Some(Kind::Clouds);
    }
    let (sets, clouds) = (open(Kind::Sets), open(Kind::Clouds));
    match sets.as_ref().or(clouds.as_ref()) {
        Some(batch) if batch.resembles_points() && clouds.is_some() => Some(Kind::Clouds),
        _ if holds_depth(path) => Some(Kind::Frames),
        Some(_) if pairing::is_named_as_depth(path) => Some(Kind::Frames),
        batch => batch.map(|_| Kind::Sets),
    }
}

impl Listing {
    fn add_paths(&mut self, paths: &[PathBuf], kind: Kind, options: &ReadOptions) -> Result<()> {
        let are_several = paths.len() > 1;
        let folders = Vec::from_iter(paths.iter().map(|path| folder_meant(path, are_several)));
        let roots = Vec::from_iter(folders.iter().flatten().copied());
        let Scan { entries, labels } =
            Scan::of(&roots, are_several, kind, options, &mut self.notices)?;
        if let [description] = paths
            && !description.is_dir()
            && !roots.is_empty()
            && labels.is_empty()
        {
            return Err(Error::file(description, "its folder holds no images with YOLO's labels"));
        }
        self.manifests.extend(labels.sources().cloned());
        let is_coco = |path: &Path| kind != Kind::Sets && coco::is_annotations(path, !are_several);
        let test = Some(Meaning::Split(Split::Test));
        let has_test = paths.iter().any(|path| is_coco(path) && coco::side(path) == test);

        let (mut scanned, mut root, mut waiting) = (entries.into_iter().peekable(), 0, Vec::new());
        for (path, folder) in paths.iter().zip(folders) {
            if folder.is_some() {
                waiting.extend(std::iter::from_fn(|| scanned.next_if(|entry| entry.root == root)));
                root += 1;
            } else if is_coco(path) || is_manifest(path, kind) {
                self.add_files(std::mem::take(&mut waiting), kind, options, &labels)?;
                self.manifests.push(path.clone());
                if is_coco(path) {
                    self.add_coco(
                        path,
                        coco::side(path).filter(|_| are_several),
                        has_test,
                        options,
                    )?;
                } else {
                    let rows = manifest::read(path, kind, &mut self.notices)?.into_par_iter();
                    self.rows.par_extend(
                        rows.flat_map_iter(|row| split_batch(row, kind, Origin::Manifest)),
                    );
                }
            } else {
                waiting.push(Entry::named_by_user(path));
            }
        }
        self.add_files(waiting, kind, options, &labels)
    }

    fn add_coco(
        &mut self,
        path: &Path,
        side: Option<Meaning>,
        has_test: bool,
        options: &ReadOptions,
    ) -> Result<()> {
        let split = match side {
            Some(Meaning::Validation) if has_test => {
                self.notices.extend(names::notice("in neither train nor test", [path].into_iter()));
                return Ok(());
            }
            Some(Meaning::Validation) => Some(Split::Test),
            Some(Meaning::Split(split)) => Some(split),
            _ => None,
        };
        let rows = coco::read(path, options, &mut self.notices)?;
        self.rows.extend(rows.into_iter().map(|row| Row { split, ..row }));
        Ok(())
    }

    fn add_files(
        &mut self,
        entries: Vec<Entry>,
        kind: Kind,
        options: &ReadOptions,
        labels: &yolo::Labels,
    ) -> Result<()> {
        let is_image = |entry: &Entry| match extension(&entry.path).as_str() {
            other if other == "bin" || is_array_file(&entry.path) => {
                pairing::is_named_as_depth(&entry.path) && !is_cloud_file(&entry.path)
            }
            _ => pairing::is_frame_file(&entry.path) || benchmarks::is_sidecar(&entry.path),
        };
        let has_boxes = entries.iter().any(|entry| entry.is_annotated);
        let are_images = || {
            entries.iter().all(|entry| is_image(entry) || scan::is_small_matrix(&entry.path))
                && entries.iter().any(is_image)
        };
        if kind == Kind::Frames || has_boxes || kind == Kind::Clouds && are_images() {
            let mut rows = pairing::pair(&entries, options.images, |_| true, &mut self.notices)?;
            if has_boxes {
                rows = labels.rows(&rows, options, &mut self.notices)?;
            }
            // Only depth can be a cloud, whatever its name.
            for row in rows.iter_mut().filter(|row| kind == Kind::Clouds && row.depth.is_none()) {
                row.depth = row.color.take();
            }
            self.rows.extend(rows);
            return Ok(());
        }
        let rows = |entry: &Entry| {
            let row = Row { path: Some(entry.path.clone()), ..entry.labelled_row() };
            let batch_label = entry.is_in_folder.then(|| canonical(&entry.stem()));
            split_batch(row.named_after_first_file(), kind, Origin::Path(batch_label))
        };
        self.rows.par_extend(entries.par_iter().flat_map_iter(rows));
        Ok(())
    }
}

/// `path` if it is a folder, or the folder of a YOLO data set's YAML file that is given alone.
fn folder_meant(path: &Path, has_company: bool) -> Option<&Path> {
    if !has_company && yolo::is_description(path) {
        return path.parent().filter(|folder| folder.is_dir()).or(Some(Path::new(".")));
    }
    path.is_dir().then_some(path)
}

fn is_manifest(path: &Path, kind: Kind) -> bool {
    TEXT_EXTENSIONS.contains(&extension(path).as_str())
        && !benchmarks::is_sidecar(path)
        && (kind != Kind::Clouds || manifest::has_header(&text_head(path)))
}
