//! A folder of finished stages, from which a job that was stopped resumes.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use cfk_core::{Error, Result, Setting};
use cfk_model::{AtomicFile, Model, create_folder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

const PREFIX: &str = "cfk-work-";

/// One job's folder. Each file's name holds a key, which digests all that went into it.
pub struct Work {
    folder: PathBuf,
    hold: Hold,
}

enum Hold {
    /// The folder outlives a failure, and this lock keeps other processes out of it.
    Lasting {
        _lock: File,
    },
    /// The folder outlives a failure, on a file system without locks, as NFS and Lustre can be.
    /// Finished stages appear whole and can be shared; what is filled in place goes in `own`.
    Shared {
        own: TempDir,
    },
    Temporary {
        _folder: TempDir,
    },
}

impl Drop for Work {
    /// Removes the folder of a job that failed before it had anything to keep but its lock and its
    /// choice of devices.
    fn drop(&mut self) {
        let is_file = |entry: &fs::DirEntry| entry.path().is_file();
        if fs::read_dir(&self.folder).is_ok_and(|all| all.flatten().filter(is_file).count() <= 2) {
            self.finish();
        }
    }
}

impl Work {
    /// Opens the folder of the job `key`, or a temporary one while the same job runs elsewhere.
    pub fn open(scratch: Option<&Path>, key: u64) -> Result<Self> {
        Self::open_with(scratch, key, File::try_lock)
    }

    fn open_with(
        scratch: Option<&Path>,
        key: u64,
        try_lock: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<Self> {
        let root = scratch.map_or_else(std::env::temp_dir, Path::to_owned);
        let open = || {
            if scratch.is_some() {
                let folder = root.join(format!("{PREFIX}{key:016x}"));
                create_folder(&root)?;
                create_folder(&folder)?;
                let lock = File::create(folder.join("lock"))?;
                match try_lock(&lock) {
                    Ok(()) => return Ok(Self { folder, hold: Hold::Lasting { _lock: lock } }),
                    Err(TryLockError::WouldBlock) => {}
                    Err(TryLockError::Error(_)) => {
                        let own = TempDir::new_in(&folder)?;
                        return Ok(Self { folder, hold: Hold::Shared { own } });
                    }
                }
            }
            let folder = TempDir::with_prefix_in(PREFIX, &root)?;
            Ok(Self { folder: folder.path().to_owned(), hold: Hold::Temporary { _folder: folder } })
        };
        open().map_err(|cause: std::io::Error| {
            Error::io(&root, "cannot hold the work", cause).with_setting(Setting::Scratch)
        })
    }

    /// The folder that this run alone writes to.
    pub fn folder(&self) -> &Path {
        match &self.hold {
            Hold::Shared { own } => {
                // A twin that shares the folder removes it when it has finished.
                let _ = create_folder(own.path());
                own.path()
            }
            Hold::Lasting { .. } | Hold::Temporary { .. } => &self.folder,
        }
    }

    /// A file that is filled in place.
    pub fn path(&self, key: u64, name: &str) -> PathBuf {
        self.folder().join(format!("{key:016x}.{name}"))
    }

    fn kept_path(&self, key: u64, name: &str) -> PathBuf {
        self.folder.join(format!("{key:016x}.{name}"))
    }

    /// The model that was kept under this name, or else the one that `make` gives.
    pub fn model(
        &self,
        key: u64,
        name: &str,
        make: impl FnOnce() -> Result<Model>,
    ) -> Result<Model> {
        let path = self.kept_path(key, name);
        Model::load(&path).or_else(|_| {
            let model = make()?;
            self.keep(&path, || model.to_bytes())?;
            Ok(model)
        })
    }

    /// Like [`model`](Self::model), for plain values.
    pub fn value<T: Serialize + DeserializeOwned>(
        &self,
        key: u64,
        name: &str,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let path = self.kept_path(key, name);
        if let Some(kept) = fs::read(&path).ok().and_then(|text| serde_json::from_slice(&text).ok())
        {
            return Ok(kept);
        }
        let value = make()?;
        self.keep(&path, || serde_json::to_vec(&value).map_err(|cause| Error::file(&path, cause)))?;
        Ok(value)
    }

    fn keep(&self, path: &Path, bytes: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        match self.hold {
            Hold::Lasting { .. } | Hold::Shared { .. } => {
                create_folder(self.folder()).map_err(|cause| Error::file(path, cause))?;
                AtomicFile::create(path)?.finish_with(&bytes()?)
            }
            Hold::Temporary { .. } => Ok(()),
        }
    }

    /// Frees the disk of a stage that no later one needs. Failing to do so loses nothing.
    pub fn discard(&self, key: u64, name: &str) {
        let _ = [self.path(key, name), self.kept_path(key, name)].map(fs::remove_file);
    }

    /// Removes the folder, once the job has its result.
    pub fn finish(&self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_locks_runs_share_finished_stages_and_nothing_else() {
        let scratch = tempfile::tempdir().unwrap();
        let unsupported =
            |_: &File| Err(TryLockError::Error(std::io::ErrorKind::Unsupported.into()));
        let open = || Work::open_with(Some(scratch.path()), 1, unsupported).unwrap();
        let (first, twin) = (open(), open());
        assert_ne!(first.path(2, "vectors"), twin.path(2, "vectors"));
        assert_eq!(first.value(2, "stage", || Ok(5)).unwrap(), 5);
        assert_eq!(twin.value(2, "stage", || Ok(6)).unwrap(), 5);
        first.finish();
        assert_eq!(twin.value(3, "stage", || Ok(7)).unwrap(), 7);
        twin.finish();
        drop((first, twin));
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    }
}
