//! Outputs that appear whole or not at all.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use cfk_core::{Error, Result};
use tempfile::NamedTempFile;

const PREFIX: &str = ".cfk-draft-";

/// A file that takes the place of its target only on [`commit`](Self::commit).
///
/// Create it before the work starts, so that an unwritable target is found early.
#[derive(Debug)]
pub struct AtomicFile {
    target: PathBuf,
    temporary: NamedTempFile,
}

impl AtomicFile {
    /// Opens a hidden temporary file beside `path`.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        // `file_name` overlooks a final separator, which the renaming would not.
        let ends_with =
            |name: &OsStr| path.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes());
        if !path.file_name().is_some_and(ends_with) {
            return Err(Error::file(path, "cannot be written: it names a folder, not a file"));
        }
        let unwritable = |cause| Error::io(path, "cannot be written", cause);
        // Resolving a link keeps the link and replaces what it points to.
        let target = follow_links(path);
        let previous = match fs::metadata(&target) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => None,
            found => Some(found.map_err(unwritable)?),
        };
        if previous.as_ref().is_some_and(|previous| !previous.is_file()) {
            return Err(Error::file(path, "cannot be written: it is not a regular file"));
        }
        let folder = &folder_of(&target);
        remove_abandoned(folder);
        let temporary = tempfile::Builder::new()
            .prefix(PREFIX)
            .make_in(folder, |temporary| File::create_new(temporary))
            .map_err(unwritable)?;
        // Where locks do not work, nobody can take the file for abandoned either.
        let _ = temporary.as_file().try_lock();
        if let Some(previous) = previous {
            temporary.as_file().set_permissions(previous.permissions()).map_err(unwritable)?;
        }
        Ok(Self { target, temporary })
    }

    /// The path that the file will have.
    pub fn path(&self) -> &Path {
        &self.target
    }

    /// The temporary file, to write to.
    pub fn file(&self) -> &File {
        self.temporary.as_file()
    }

    /// Writes `bytes` and commits.
    pub fn finish_with(self, bytes: &[u8]) -> Result<()> {
        self.file().write_all(bytes).map_err(|cause| Error::file(&self.target, cause))?;
        self.commit()
    }

    /// Flushes the temporary file to disk and moves it into place.
    pub fn commit(self) -> Result<()> {
        self.sync()?;
        self.persist()
    }

    /// Commits files that belong together, of which the first is the main one. Neither a kill nor
    /// another run with the same outputs leaves it beside files that are not its own.
    pub fn commit_together(files: Vec<Self>) -> Result<()> {
        let Some((main, others)) = files.split_first() else { return Ok(()) };
        files.iter().try_for_each(Self::sync)?;
        let _turn = take_turn(&folder_of(&main.target))
            .map_err(|cause| Error::io(&main.target, "cannot be written", cause))?;
        for Self { target, .. } in others {
            match fs::remove_file(target) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {}
                removed => {
                    removed.map_err(|cause| Error::io(target, "cannot be written", cause))?
                }
            }
        }
        files.into_iter().try_for_each(Self::persist)
    }

    fn sync(&self) -> Result<()> {
        self.file().sync_all().map_err(|cause| Error::file(&self.target, cause))
    }

    fn persist(self) -> Result<()> {
        self.temporary
            .persist(&self.target)
            .map_err(|cause| Error::file(&self.target, cause.error))?;
        Ok(())
    }
}

/// Makes a folder for outputs, with those above it, also where `path` is a link to nothing yet.
pub fn create_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(follow_links(path.components().as_path()))
}

/// Where writing to `path` would land. That need not exist; a circle of links is left to fail.
fn follow_links(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), next);
    chain.take(MOST_LINKS).last().expect("the chain starts with the path")
}

fn folder_of(target: &Path) -> PathBuf {
    Path::new(".").join(target.parent().unwrap_or(target))
}

/// A file whose existence keeps others from committing in `folder`, which works without locks too.
fn take_turn(folder: &Path) -> io::Result<NamedTempFile> {
    const POLLS_A_SECOND: u32 = 100;
    /// A turn lasts a few renamings, so one of this many seconds is that of a killed process.
    const PATIENCE: u32 = 30;
    let name = format!("{PREFIX}turn");
    let mut builder = tempfile::Builder::new();
    builder.prefix(&name).rand_bytes(0);
    let mut polls = 0;
    loop {
        match builder.make_in(folder, |turn| File::create_new(turn)) {
            Ok(turn) => {
                let _ = turn.as_file().lock();
                turn.as_file().set_len(1)?;
                return Ok(turn);
            }
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => polls += 1,
            Err(cause) => return Err(cause),
        }
        thread::sleep(Duration::from_secs(1) / POLLS_A_SECOND);
        if polls % (PATIENCE * POLLS_A_SECOND) == 0 {
            fs::remove_file(folder.join(&name))?;
        } else if polls % POLLS_A_SECOND == 0 {
            remove_abandoned(folder);
        }
    }
}

/// Frees the disk of what killed processes left. A living one locks its file before it writes.
fn remove_abandoned(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_temporary = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
        if is_temporary
            && File::open(entry.path()).is_ok_and(|temporary| temporary.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
