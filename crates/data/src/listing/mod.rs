//! From manifests, folders and file names to rows. Nothing here loads more than a header.

mod batches;
mod benchmarks;
mod folder;
mod manifest;
mod names;
mod pairing;

use std::path::{Path, PathBuf};

use cfk_core::{Error, Result, Setting, ensure};
use rayon::prelude::*;

use names::{canonical, notice};

use batches::{Origin, split_batch};
pub use benchmarks::read_trials;
use folder::Entry;

use crate::arrays::{Batch, holds_depth, is_array_file};
use crate::cloud::{self, TEXT_EXTENSIONS};
use crate::content::{extension, text_head};

use crate::{Kind, Row};

/// Where the inputs are.
#[derive(Clone, Debug)]
pub enum Source {
    /// Manifests, folders and files, in any mix.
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

pub fn list(source: &Source, kind: Kind) -> Result<Listing> {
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
            let mut scans = listing.scan_folders(paths, kind)?.into_iter();
            let mut entries = Vec::new();
            for path in paths {
                if path.is_dir() {
                    entries.extend(scans.next().into_iter().flatten());
                } else if is_manifest(path, kind) {
                    listing.add_files(std::mem::take(&mut entries), kind)?;
                    let rows = manifest::read(path, kind, &mut listing.notices)?.into_par_iter();
                    listing.rows.par_extend(
                        rows.flat_map_iter(|row| split_batch(row, kind, Origin::Manifest)),
                    );
                    listing.manifests.push(path.clone());
                } else {
                    entries.push(Entry::named_by_user(path));
                }
            }
            listing.add_files(entries, kind)?;
        }
    }
    ensure!(!listing.rows.is_empty(), Input, "no input is left: {}", listing.notices.join("; "));

    Ok(listing)
}

/// Frames where there are images, and otherwise clouds, or sets if an array is not of points.
pub fn guess(source: &Source) -> Kind {
    let first_row = |kind| list(source, kind).ok()?.rows.into_iter().next();
    let Some(path) = first_row(Kind::Clouds).and_then(|row| row.path) else { return Kind::Frames };
    let open = || Batch::open(&path, Kind::Sets).or_else(|_| Batch::open(&path, Kind::Clouds));
    match is_array_file(&path).then(open) {
        Some(Err(_)) if holds_depth(&path) => Kind::Frames,
        Some(Ok(batch)) if !batch.resembles_points() => {
            if pairing::is_named_as_depth(&path) || holds_depth(&path) {
                Kind::Frames
            } else {
                Kind::Sets
            }
        }
        _ => Kind::Clouds,
    }
}

impl Listing {
    /// The inputs in each of `paths` that is a folder.
    fn scan_folders(&mut self, paths: &[PathBuf], kind: Kind) -> Result<Vec<Vec<Entry>>> {
        let roots: Vec<_> = paths.iter().filter(|path| path.is_dir()).collect();
        let mut scans = Vec::new();
        for root in &roots {
            let mut entries = self.scan(root, kind, paths.len() > 1)?;
            if roots.len() > 1 {
                folder::label_by_root(root, &mut entries)?;
            }
            scans.push(entries);
        }
        folder::settle_validation(&mut scans, &mut self.notices);
        Ok(scans)
    }

    /// The files under `root` that could be inputs of `kind`.
    fn scan(&mut self, root: &Path, kind: Kind, is_one_of_several: bool) -> Result<Vec<Entry>> {
        let entries = folder::walk(root, is_one_of_several)?;
        // Where a folder has nothing of the first choice, it is read as the next.
        let choices: &[fn(&Path) -> bool] = match kind {
            Kind::Frames => &[pairing::is_frame_file],
            Kind::Sets => &[is_array_file, cloud::holds_only_points],
            Kind::Clouds => &[is_cloud_file, pairing::is_frame_file],
        };
        let Some(wanted) =
            choices.iter().find(|wanted| entries.iter().any(|entry| wanted(&entry.path)))
        else {
            let what =
                ["colour or depth images", ".npy, .npz or HDF5 files", "point clouds or meshes"];
            let error = Error::file(root, format!("the folder holds no {}", what[kind as usize]));
            return Err(if kind == Kind::Sets {
                error.with_setting(Setting::Clouds)
            } else {
                error
            });
        };
        let (taken, others): (Vec<_>, Vec<_>) =
            entries.into_par_iter().partition(|entry| wanted(&entry.path));
        let unread =
            others.iter().map(|entry| &*entry.path).filter(|path| !benchmarks::is_sidecar(path));
        self.notices.extend(notice("not an input of this kind", unread));
        Ok(taken)
    }

    fn add_files(&mut self, entries: Vec<Entry>, kind: Kind) -> Result<()> {
        let is_image = |entry: &Entry| match extension(&entry.path).as_str() {
            "npy" | "npz" | "bin" => {
                pairing::is_named_as_depth(&entry.path) && !is_cloud_file(&entry.path)
            }
            _ => pairing::is_frame_file(&entry.path) || benchmarks::is_sidecar(&entry.path),
        };
        if kind == Kind::Frames || kind == Kind::Clouds && entries.iter().all(is_image) {
            let mut rows = pairing::pair(&entries, &mut self.notices)?;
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

fn is_manifest(path: &Path, kind: Kind) -> bool {
    TEXT_EXTENSIONS.contains(&extension(path).as_str())
        && !benchmarks::is_sidecar(path)
        && (kind != Kind::Clouds || manifest::has_header(&text_head(path)))
}

fn is_cloud_file(path: &Path) -> bool {
    match extension(path).as_str() {
        "npy" | "npz" if pairing::is_named_as_depth(path) => {
            Batch::open(path, Kind::Clouds).is_ok_and(|batch| batch.resembles_points())
        }
        _ if is_array_file(path) => true,
        "bin" => !benchmarks::is_xyz_image(path),
        _ if benchmarks::is_sidecar(path) => false,
        text if TEXT_EXTENSIONS.contains(&text) => cloud::looks_like_points(&text_head(path)),
        _ => cloud::holds_only_points(path),
    }
}
