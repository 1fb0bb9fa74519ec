//! Files as users have them, made afresh by each test.

mod arrays;
mod clouds;
mod frames;
mod listing;
mod outputs;

use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;

use cfk_core::Result;
use cfk_data::{Dataset, Kind, ReadOptions};
use tempfile::TempDir;

/// A scratch folder.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    fn open(&self, name: &str, kind: Kind) -> Result<Dataset> {
        Dataset::open(&self.path(name).into(), kind, ReadOptions::default())
    }
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, words: &[&str]) {
    let message = result.expect_err("the input should be refused").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

/// A `.npy` file. `kind` is a type such as `<f4` or a list of fields, with ` F` for Fortran order.
fn npy(kind: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let (kind, is_fortran) = kind.strip_suffix(" F").map_or((kind, "False"), |kind| (kind, "True"));
    let kind = if kind.starts_with('[') { kind.into() } else { format!("'{kind}'") };
    let header =
        format!("{{'descr': {kind}, 'fortran_order': {is_fortran}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}
