//! Files as users have them, made afresh by each test.

mod annotations;
mod arrays;
mod cameras;
mod clouds;
mod depth;
mod folders;
mod frames;
mod hdf5;
mod listing;
mod outputs;

use std::fmt::Debug;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use cfk_core::Result;
use cfk_data::{Dataset, Kind, ReadOptions};
use flate2::Compression;
use flate2::write::DeflateEncoder;
use rawzip::{CompressionMethod, ZipArchiveWriter};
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

fn npz(is_compressed: bool, arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = ZipArchiveWriter::new(Vec::new());
    for (name, bytes) in arrays {
        let method =
            if is_compressed { CompressionMethod::DEFLATE } else { CompressionMethod::STORE };
        let name = format!("{name}.npy");
        let (mut entry, config) =
            archive.new_file(name.as_str()).compression_method(method).start().unwrap();
        let sink: Box<dyn Write> = match is_compressed {
            true => Box::new(DeflateEncoder::new(&mut entry, Compression::fast())),
            false => Box::new(&mut entry),
        };
        let mut writer = config.wrap(sink);
        writer.write_all(bytes).unwrap();
        let (sink, descriptor) = writer.finish().unwrap();
        drop(sink);
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}

/// A file that `samples/make.py` wrote.
fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/samples").join(name)
}

fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}
