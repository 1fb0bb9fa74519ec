//! The files in a folder, with the folders between.

use std::path::{Path, PathBuf};

use cfk_core::{Error, Result};
use walkdir::{DirEntry, WalkDir};

use super::names::{Meaning, Role, canonical, name_of, spelling};
use crate::Row;

/// What operating systems, storage servers, archivers and editors leave behind, in lower case.
const LITTER: [&str; 29] = [
    "__macosx",
    "icon\r",
    "network trash folder",
    "temporary items",
    "thevolumesettingsfolder",
    "thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "$recycle.bin",
    "system volume information",
    "found.000",
    "lost+found",
    "lost.dir",
    "@eadir",
    "@tmp",
    "@sharesnap",
    "@synoresource",
    "@recycle.bin",
    "#recycle",
    "#snapshot",
    "@recycle",
    "@recently-snapshot",
    "@__thumb",
    "@transcode",
    "~snapshot",
    "~snapsht",
    "__pycache__",
    "_vti_cnf",
    "captureone",
];

/// A file that may be an input.
#[derive(Clone)]
pub struct Entry {
    pub path: PathBuf,
    /// The last folders of the path, which can give it a label, an instance, a split or a role.
    pub folders: Vec<Folder>,
    /// Which of the folders that the user gave it lies in.
    pub root: usize,
    /// Whether it was found in a folder, rather than named by the user.
    pub is_in_folder: bool,
    /// Whether a file of boxes names it, so that it is no mask.
    pub is_annotated: bool,
}

#[derive(Clone)]
pub struct Folder {
    pub name: String,
    pub meaning: Meaning,
}

impl Folder {
    pub fn named(name: String) -> Self {
        Self { meaning: Meaning::of_folder(&name), name }
    }
}

impl Entry {
    /// The file at `path`, with its last `levels` folders.
    pub fn new(path: PathBuf, levels: usize) -> Self {
        let folders = path.ancestors().skip(1).take(levels);
        let mut folders = Vec::from_iter(folders.map(|folder| Folder::named(name_of(folder))));
        folders.reverse();
        Self { path, folders, root: 0, is_in_folder: true, is_annotated: false }
    }

    pub fn named_by_user(path: &Path) -> Self {
        let is_in_role = path.parent().and_then(|parent| Role::of_folder(&name_of(parent)));
        Self { is_in_folder: false, ..Self::new(path.to_owned(), is_in_role.is_some().into()) }
    }

    pub fn stem(&self) -> String {
        spelling(self.path.file_stem().unwrap_or_default())
    }

    /// The folders that name a label or an instance.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let named = self.folders.iter().filter(|folder| folder.meaning == Meaning::Name);
        named.map(|folder| folder.name.as_str())
    }

    /// The roles that its folders give it, outermost first.
    pub fn roles(&self) -> impl Iterator<Item = Role> {
        self.folders.iter().filter_map(|folder| folder.meaning.role())
    }

    /// The folder that it would lie in without those that give it a role.
    pub fn home(&self) -> PathBuf {
        let above = self.path.ancestors().nth(self.folders.len() + 1).unwrap_or(Path::new(""));
        let kept = self.folders.iter().filter(|folder| folder.meaning.role().is_none());
        kept.fold(above.to_owned(), |home, folder| home.join(&folder.name))
    }

    /// `<label>/[<instance>/]`, with a split at any level.
    pub fn labelled_row(&self) -> Row {
        let split = self.folders.iter().find_map(|folder| match folder.meaning {
            Meaning::Split(split) => Some(split),
            _ => None,
        });
        let mut names = self.names().filter(|_| self.is_in_folder).map(canonical);
        Row { label: names.next(), instance: names.next(), split, ..Row::default() }
    }
}

/// Every file under `root` that is not hidden, sorted by name, with its depth below it from 0.
pub fn walk(root: &Path) -> Result<Vec<(PathBuf, usize)>> {
    let mut files = Vec::new();
    let walker = WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name();
    for found in walker.into_iter().filter_entry(|found| !is_litter(found)) {
        match found {
            Ok(found) if found.file_type().is_dir() => {}
            Ok(found) => files.push((found.path().to_owned(), found.depth() - 1)),
            // A dangling link is one bad input, not a bad folder.
            Err(error) => match error.path() {
                Some(path) if path.is_symlink() && !path.exists() => {
                    files.push((path.to_owned(), error.depth().saturating_sub(1)));
                }
                path => {
                    let path = path.unwrap_or(root).to_owned();
                    let text = error.to_string();
                    return Err(match error.into_io_error() {
                        Some(cause) => Error::file(path, cause),
                        None => Error::file(path, text),
                    });
                }
            },
        }
    }
    Ok(files)
}

/// What lies directly in `folder` and is not hidden, sorted by name.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let listed = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let walker = WalkDir::new(listed).min_depth(1).max_depth(1).sort_by_file_name();
    let found = walker.into_iter().flatten().filter(|found| !is_litter(found));
    found.map(move |found| folder.join(found.file_name()))
}

fn is_litter(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().to_lowercase();
    // Lightroom's previews, and Hadoop's marks for folders.
    let has_litter_ending = [".lrdata", "_$folder$"].iter().any(|end| name.ends_with(end));
    name.starts_with('.') || has_litter_ending || LITTER.contains(&name.as_str())
}
