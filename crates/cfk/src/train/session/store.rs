//! The feature store: one part's compact rows in a file, which a killed run can go on filling.
//!
//! The file is nothing but records, each a row and then its checksum. The checksum is seeded by
//! the caller's key and the row's place, so a row that is torn, lost in a power cut or left by
//! other work fails it, and nothing ever has to be flushed.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use cfk_core::{Error, Result, ensure};
use cfk_learn::{CompactRows, Group};
use memmap2::Mmap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

const CHECKSUM_BYTES: usize = size_of::<u64>();

/// Rows of features on disk, at a little over a byte a value.
#[derive(Debug)]
pub struct FeatureStore {
    path: PathBuf,
    file: File,
    key: u64,
    row_len: usize,
    capacity: usize,
    filled: usize,
}

#[expect(clippy::missing_errors_doc, reason = "it is exported only for the benchmarks")]
impl FeatureStore {
    /// Checks that `directory` has room for a store of this size. What its files hold counts as
    /// room, for they are an earlier run's work, to be continued or replaced.
    pub fn check_space(directory: &Path, rows: usize, row_len: usize) -> Result<()> {
        let entries = fs::read_dir(directory).map_err(|cause| Error::file(directory, cause))?;
        let held = entries.flatten().flat_map(|entry| entry.metadata()).map(|file| file.len());
        expect_room(directory, offset(rows, row_len).saturating_sub(held.sum()))
    }

    /// Opens or creates the store at `path` for `rows` rows, and keeps those at its start that
    /// were written whole under the same `key`.
    pub fn open(path: &Path, key: u64, rows: usize, row_len: usize) -> Result<Self> {
        let failed = |cause| Error::file(path, cause);
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
        let file = file.map_err(failed)?;
        // Where locks do not work, each run has a path of its own.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::file(path, "another run is using it"));
        }
        let mut store =
            Self { path: path.to_owned(), file, key, row_len, capacity: rows, filled: 0 };
        store.keep_intact_rows().map_err(failed)?;
        expect_room(path, offset(rows - store.filled, row_len))?;
        Ok(store)
    }

    /// The number of rows that it holds.
    pub fn filled(&self) -> usize {
        self.filled
    }

    /// Appends `[N, row_len]` values. They are written, not mapped, so a full disk is an error.
    pub fn append(&mut self, rows: &[f32]) -> Result<()> {
        let groups = Group::pack(rows, self.row_len)?;
        for row in groups.chunks_exact(Group::per_row(self.row_len)) {
            ensure!(self.filled < self.capacity, Input, "the store is for {} rows", self.capacity);
            self.write_row(bytemuck::cast_slice(row))
                .map_err(|cause| Error::file(&self.path, cause))?;
        }
        Ok(())
    }

    /// Maps the rows that it holds, of which about a quarter of `memory` bytes stay resident.
    pub fn map(&self, memory: u64) -> Result<StoredRows<'_>> {
        // SAFETY: the lock or the path keeps other runs from the file, and the borrow keeps this
        // one from changing it while it is mapped.
        let map =
            unsafe { Mmap::map(&self.file) }.map_err(|cause| Error::file(&self.path, cause))?;
        Ok(StoredRows { store: self, map, allowance: memory / 4, touched: AtomicU64::new(0) })
    }

    fn keep_intact_rows(&mut self) -> io::Result<()> {
        let mut record = vec![0; record_bytes(self.row_len)];
        let whole = self.file.metadata()?.len() / record.len() as u64;
        while self.filled < self.capacity.min(whole as usize) {
            self.file.read_exact(&mut record)?;
            let (row, checksum) = record.split_at(record.len() - CHECKSUM_BYTES);
            if checksum != self.next_checksum(row) {
                break;
            }
            self.filled += 1;
        }
        self.file.set_len(offset(self.filled, self.row_len))
    }

    fn write_row(&mut self, row: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(offset(self.filled, self.row_len)))?;
        self.file.write_all(row)?;
        self.file.write_all(&self.next_checksum(row))?;
        self.filled += 1;
        Ok(())
    }

    /// The checksum that `row` must have to be the next one.
    fn next_checksum(&self, row: &[u8]) -> [u8; CHECKSUM_BYTES] {
        let place = [self.row_len as u64, self.filled as u64];
        xxh3_64_with_seed(row, xxh3_64_with_seed(bytemuck::bytes_of(&place), self.key))
            .to_le_bytes()
    }
}

/// A store's rows, mapped into memory.
#[derive(Debug)]
pub struct StoredRows<'a> {
    store: &'a FeatureStore,
    map: Mmap,
    /// Bytes of the map that may be resident.
    allowance: u64,
    /// Bytes handed out since the pages were last given back.
    touched: AtomicU64,
}

impl StoredRows<'_> {
    /// Gives the pages back to the system's cache whenever the allowance has been handed out.
    fn account_for(&self, bytes: usize) {
        // A fault also maps the pages around it.
        const NEIGHBOURS: u64 = 64 << 10;
        let touched = self.touched.fetch_add(bytes as u64 + NEIGHBOURS, Ordering::Relaxed);
        if touched.min(self.map.len() as u64) > self.allowance {
            self.touched.store(0, Ordering::Relaxed);
            // SAFETY: the map is of a file and read-only, so dropped pages come back the same.
            #[cfg(unix)]
            let _ = unsafe { self.map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }
}

impl CompactRows for StoredRows<'_> {
    fn count(&self) -> usize {
        self.store.filled
    }

    fn row_len(&self) -> usize {
        self.store.row_len
    }

    fn row(&self, index: usize) -> &[Group] {
        let record = record_bytes(self.store.row_len);
        self.account_for(record);
        bytemuck::cast_slice(&self.map[index * record..][..record - CHECKSUM_BYTES])
    }
}

fn record_bytes(row_len: usize) -> usize {
    Group::per_row(row_len) * size_of::<Group>() + CHECKSUM_BYTES
}

fn offset(rows: usize, row_len: usize) -> u64 {
    (rows as u64).saturating_mul(record_bytes(row_len) as u64)
}

fn expect_room(path: &Path, needed: u64) -> Result<()> {
    let free = fs4::available_space(path).map_err(|cause| Error::file(path, cause))?;
    if needed > free {
        let (needed, free) = (needed.div_ceil(1 << 20), free >> 20);
        let cause =
            format!("the features need {needed} MiB more of this disk, which has {free} MiB free");
        return Err(Error::file(path, cause));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use cfk_learn::MemoryRows;

    use super::*;

    const ROW_LEN: usize = 300;

    fn values(rows: std::ops::Range<usize>) -> Vec<f32> {
        (rows.start * ROW_LEN..rows.end * ROW_LEN).map(|at| (at as f32).sin()).collect()
    }

    /// Opens the store, fills it to five rows, and tells how many it found there.
    fn complete(path: &Path, key: u64) -> usize {
        let mut store = FeatureStore::open(path, key, 5, ROW_LEN).unwrap();
        let found = store.filled();
        store.append(&values(found..5)).unwrap();
        found
    }

    #[test]
    fn mapped_rows_are_those_appended_under_any_allowance() {
        let directory = tempfile::tempdir().unwrap();
        let mut store = FeatureStore::open(&directory.path().join("rows"), 1, 5, ROW_LEN).unwrap();
        assert_eq!(store.map(0).unwrap().count(), 0);
        let mut expected = MemoryRows::new(ROW_LEN);
        expected.push(&values(0..5)).unwrap();
        store.append(&values(0..2)).unwrap();
        store.append(&values(2..5)).unwrap();
        assert!(store.append(&values(5..6)).is_err());
        for memory in [0, u64::MAX] {
            let mapped = store.map(memory).unwrap();
            let rows: Vec<_> = (0..mapped.count()).map(|index| mapped.row(index)).collect();
            assert_eq!(rows, (0..5).map(|index| expected.row(index)).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_cut_or_damaged_file_is_continued_to_the_same_bytes() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("rows");
        assert_eq!(complete(&path, 1), 0);
        let whole = fs::read(&path).unwrap();
        for at in (0..whole.len()).step_by(97) {
            let mut damaged = whole.clone();
            damaged[at] ^= 1;
            for left in [&whole[..at], &damaged] {
                fs::write(&path, left).unwrap();
                assert_eq!(complete(&path, 1), at / record_bytes(ROW_LEN));
                assert_eq!(fs::read(&path).unwrap(), whole);
            }
        }
        assert_eq!(complete(&path, 1), 5);
        assert_eq!(complete(&path, 2), 0, "rows of other work are not kept");
    }

    #[test]
    fn a_store_in_use_or_too_large_for_the_disk_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("rows");
        let _first = FeatureStore::open(&path, 1, 5, ROW_LEN).unwrap();
        let error = FeatureStore::open(&path, 1, 5, ROW_LEN).unwrap_err();
        assert!(error.to_string().contains("another run"), "{error}");
        let error = FeatureStore::check_space(directory.path(), 1 << 40, 1 << 20).unwrap_err();
        assert!(error.to_string().contains("MiB free"), "{error}");
    }
}
