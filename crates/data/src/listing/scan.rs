//! The inputs in the folders that a user gave.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cfk_core::{Error, Result, Setting};
use rayon::prelude::*;

use super::folder::{self, Entry};
use super::names::{Meaning, Role, name_of, notice};
use super::yolo::Labels;
use super::{benchmarks, layout, pairing};
use crate::arrays::{Batch, is_array_file};
use crate::cloud::{self, TEXT_EXTENSIONS};
use crate::content::{extension, lines, size_of_file, text_head};
use crate::picture::organised_with_color;
use crate::{Kind, ReadOptions};

/// The files of several folders that could be inputs, in order, and any boxes on them.
#[derive(Default)]
pub struct Scan {
    pub entries: Vec<Entry>,
    pub labels: Labels,
}

impl Scan {
    /// Several folders are read as their parent would be. `has_company` tells of further inputs.
    pub fn of(
        roots: &[&Path],
        has_company: bool,
        kind: Kind,
        options: &ReadOptions,
        notices: &mut Vec<String>,
    ) -> Result<Self> {
        let (mut scan, are_several) = (Self::default(), roots.len() > 1);
        let mut first_level = 0;
        for (index, root) in roots.iter().enumerate() {
            let names_a_part = match Meaning::of_folder(&name_of(root)) {
                Meaning::Role(Role::Color | Role::Depth) => true,
                meaning => has_company && meaning != Meaning::Name,
            };
            first_level = usize::from(names_a_part && !are_several);
            let entry = |(path, depth)| {
                // Beside other inputs, a folder is the label of the files directly in it.
                let counts = are_several || names_a_part || has_company && depth == 0;
                Entry { root: index, ..Entry::new(path, depth + usize::from(counts)) }
            };
            scan.add(root, folder::walk(root)?.into_iter().map(entry).collect(), kind, notices)?;
        }
        let entries = &mut scan.entries;
        layout::find_splits(entries);
        match options.label_level {
            _ if !scan.labels.is_empty() => {}
            Some(level) => layout::set_labels(entries, first_level + level - 1),
            None => {
                layout::find_labels(entries);
                // A folder that the user named is meant.
                if !are_several {
                    layout::find_asides(entries);
                }
                layout::check_labels(entries, are_several)?;
            }
        }
        layout::settle_splits(entries, notices);
        Ok(scan)
    }

    /// Takes those of `entries`, the files under `root`, that could be inputs of `kind`.
    fn add(
        &mut self,
        root: &Path,
        entries: Vec<Entry>,
        kind: Kind,
        notices: &mut Vec<String>,
    ) -> Result<()> {
        let files = Vec::from_iter(entries.iter().map(|entry| &*entry.path));
        let labels = if kind == Kind::Sets { None } else { Labels::find(root, &files)? };
        let those = |test: fn(&Path) -> bool| -> HashSet<PathBuf> {
            files.par_iter().filter(|file| test(file)).map(|&file| file.to_owned()).collect()
        };
        // Where a folder has nothing of the first choice, it is read as the next.
        let mut taken = match kind {
            Kind::Sets => those(is_array_file),
            Kind::Clouds if labels.is_none() => without_sidecars(those(is_cloud_file), &entries),
            Kind::Frames | Kind::Clouds => HashSet::new(),
        };
        if taken.is_empty() {
            taken = those(if kind == Kind::Sets {
                cloud::holds_only_points
            } else {
                pairing::is_frame_file
            });
        }
        if taken.is_empty() && kind == Kind::Frames {
            taken = those(|file| organised_with_color(file).is_some());
        }
        if taken.is_empty() {
            let what =
                ["colour or depth images", ".npy, .npz or HDF5 files", "point clouds or meshes"];
            let error = Error::file(root, format!("the folder holds no {}", what[kind as usize]));
            return Err(if kind == Kind::Sets {
                error.with_setting(Setting::Clouds)
            } else {
                error
            });
        }
        let labels = labels.unwrap_or_default();
        let read =
            HashSet::<&Path>::from_iter(taken.iter().chain(labels.sources()).map(PathBuf::as_path));
        let unread = files
            .iter()
            .copied()
            .filter(|file| !read.contains(file) && !benchmarks::is_sidecar(file));
        notices.extend(notice("not an input of this kind", unread));
        let taken = entries.into_iter().filter(|entry| taken.contains(&entry.path));
        self.entries.extend(
            taken.map(|entry| Entry { is_annotated: labels.annotates(&entry.path), ..entry }),
        );
        self.labels.absorb(labels);
        Ok(())
    }
}

pub fn is_cloud_file(path: &Path) -> bool {
    match extension(path).as_str() {
        _ if is_array_file(path) && pairing::is_named_as_depth(path) => {
            Batch::open(path, Kind::Clouds).is_ok_and(|batch| batch.resembles_points())
        }
        _ if is_array_file(path) => true,
        "bin" => !benchmarks::is_xyz_image(path),
        _ if benchmarks::is_sidecar(path) => false,
        text if TEXT_EXTENSIONS.contains(&text) => cloud::looks_like_points(&text_head(path)),
        _ => cloud::holds_only_points(path),
    }
}

/// Drops the tables that come with images: each one's pose or camera, and a recording's trajectory.
fn without_sidecars(mut clouds: HashSet<PathBuf>, entries: &[Entry]) -> HashSet<PathBuf> {
    let images = || entries.iter().filter(|entry| pairing::is_image(&entry.path));
    if images().next().is_some() {
        clouds.retain(|path| !is_small_matrix(path));
        let depths = images().filter(|entry| pairing::named_role(entry) == Some(Role::Depth));
        if 2 * clouds.len() <= depths.count() {
            clouds.retain(|path| cloud::holds_only_points(path));
        }
    }
    clouds
}

/// Whether a file is a table of the size of a pose or a camera matrix.
pub fn is_small_matrix(path: &Path) -> bool {
    const MOST_ROWS: usize = 4;
    const MOST_BYTES: usize = 2048;
    let rows = || match is_array_file(path) {
        true => Batch::open(path, Kind::Clouds)
            .and_then(|batch| batch.points(None, None))
            .map_or(0, |rows| rows.len()),
        false => lines(&text_head(path)).filter(|(_, line)| !line.starts_with('#')).count(),
    };
    !cloud::holds_only_points(path)
        && size_of_file(path).is_ok_and(|size| size <= MOST_BYTES)
        && rows() <= MOST_ROWS
}
