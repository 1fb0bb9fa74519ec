//! Output arrays, and beside them the index of their inputs and the list of their parts.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use cfk_core::{Error, Result, ensure};
use cfk_model::{AtomicFile, Part};
use half::f16;
use half::vec::HalfFloatVecExt;
use ndarray::ArrayViewD;

use crate::Row;

/// Streams vectors to a `.npy` file, with their inputs and their parts in CSV files. Nothing takes the place of
/// an earlier output until [`finish`](Self::finish).
#[derive(Debug)]
pub struct FeatureWriter {
    values: BufWriter<File>,
    lines: csv::Writer<File>,
    features: AtomicFile,
    index: AtomicFile,
    parts: AtomicFile,
    dtype: Dtype,
    columns: usize,
    rows: usize,
}

impl FeatureWriter {
    /// Checks that `path` can be written, and that its disk has room for `expected_rows`.
    pub fn create(path: &Path, parts: &[Part], dtype: Dtype, expected_rows: usize) -> Result<Self> {
        let features = AtomicFile::create(path)?;
        let [index, list] = Self::side_paths(path).map(AtomicFile::create);
        let (index, list) = (index?, list?);
        let columns = parts.last().map_or(0, |part| part.columns.end);
        let needed = expected_rows as u64 * columns as u64 * dtype.size();
        let folder = features.path().parent().filter(|folder| !folder.as_os_str().is_empty());
        if let Ok(free) = fs4::available_space(folder.unwrap_or(Path::new(".")))
            && free < needed
        {
            let [needed, free] = [needed, free].map(|bytes| bytes as f64 / 1e6);
            let cause = format!("it needs {needed:.1} MB, and its disk has {free:.1} MB free");
            return Err(Error::file(path, cause));
        }
        let start = || {
            let mut values = BufWriter::with_capacity(1 << 18, features.file().try_clone()?);
            values.write_all(&npy_header(dtype, &[0, columns]))?;
            let mut lines = csv::Writer::from_writer(index.file().try_clone()?);
            lines.write_record(["row", "input", "label", "instance", "split"])?;
            writeln!(list.file(), "part,group,start,stop")?;
            for Part { name, group, columns, .. } in parts {
                writeln!(list.file(), "{name},{},{},{}", group.name(), columns.start, columns.end)?;
            }
            Ok((values, lines))
        };
        let (values, lines) = start().map_err(unwritable(path))?;
        Ok(Self { values, lines, features, index, parts: list, dtype, columns, rows: 0 })
    }

    /// Where the index and the list of parts go: `a.npy` has `a.index.csv` and `a.parts.csv`.
    pub fn side_paths(path: &Path) -> [PathBuf; 2] {
        let is_npy = path.extension().is_some_and(|extension| extension == "npy");
        ["index.csv", "parts.csv"].map(|end| {
            if is_npy { path.with_extension(end) } else { path.with_added_extension(end) }
        })
    }

    /// Appends a vector and its line of the index together, so that they cannot shift.
    pub fn push(&mut self, row: &Row, vector: &[f32]) -> Result<()> {
        match self.dtype {
            Dtype::F32 => self.append(row, vector),
            Dtype::F16 => self.push_f16(row, &Vec::from_f32_slice(vector)),
        }
    }

    /// Like [`push`](Self::push), for a vector that is already rounded.
    pub fn push_f16(&mut self, row: &Row, vector: &[f16]) -> Result<()> {
        ensure!(self.dtype == Dtype::F16, Setting, "float16 values were given for a float32 file");
        let overflows = vector.iter().fold(false, |any, value| any | value.is_infinite());
        ensure!(!overflows, Setting, "{} has values beyond float16; write f32", row.name);
        self.append(row, vector)
    }

    fn append<T: bytemuck::Pod>(&mut self, row: &Row, vector: &[T]) -> Result<()> {
        let (found, wanted) = (vector.len(), self.columns);
        ensure!(found == wanted, Input, "{} gave {found} values, not {wanted}", row.name);
        let written = self.values.write_all(bytemuck::cast_slice(vector));
        written.map_err(unwritable(self.features.path()))?;
        let (number, split) = (self.rows.to_string(), row.split.map(|split| split.to_string()));
        let cells = [
            Some(&number),
            Some(&row.name),
            row.label.as_ref(),
            row.instance.as_ref(),
            split.as_ref(),
        ];
        let cells = cells.map(|cell| csv_text(cell.map_or("", String::as_str)));
        self.lines
            .write_record(cells.iter().map(|cell| cell.as_bytes()))
            .map_err(|cause| unwritable(self.index.path())(cause.into()))?;
        self.rows += 1;
        Ok(())
    }

    /// Moves the files into place, and returns the number of rows.
    pub fn finish(mut self) -> Result<usize> {
        let mut complete = || {
            self.values.rewind()?;
            self.values.write_all(&npy_header(self.dtype, &[self.rows, self.columns]))?;
            self.values.flush()?;
            self.lines.flush()
        };
        complete().map_err(unwritable(self.features.path()))?;
        AtomicFile::commit_together(vec![self.features, self.index, self.parts])?;
        Ok(self.rows)
    }
}

/// The type of the values in a feature file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dtype {
    /// float32.
    #[default]
    F32,
    /// float16.
    F16,
}

impl Dtype {
    fn size(self) -> u64 {
        match self {
            Self::F32 => 4,
            Self::F16 => 2,
        }
    }
}

/// Writes a float32 `.npy` file, whole or not at all.
pub fn write_npy(path: &Path, array: ArrayViewD<f32>) -> Result<()> {
    let mut bytes = npy_header(Dtype::F32, array.shape());
    bytes.extend(array.iter().flat_map(|value| value.to_ne_bytes()));
    AtomicFile::create(path)?.finish_with(&bytes)
}

/// A CSV cell that a spreadsheet shows as text: one that would run as a formula gets a leading `'`.
pub fn csv_text(text: &str) -> Cow<'_, str> {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@'])
        && !text.parse().is_ok_and(f64::is_finite);
    if is_formula { format!("'{text}").into() } else { text.into() }
}

/// 128 bytes for any matrix, so that the final count of rows can overwrite the first.
fn npy_header(dtype: Dtype, shape: &[usize]) -> Vec<u8> {
    const PREFIX: usize = 10;
    let order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let sides: String = shape.iter().map(|side| format!("{side}, ")).collect();
    let size = dtype.size();
    let fields =
        format!("{{'descr': '{order}f{size}', 'fortran_order': False, 'shape': ({sides}), }}");
    let width = (PREFIX + fields.len() + 1).next_multiple_of(128) - PREFIX - 1;
    let padded = format!("{fields:width$}\n");
    [b"\x93NUMPY\x01\x00", &(padded.len() as u16).to_le_bytes()[..], padded.as_bytes()].concat()
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::io(path, "cannot be written", cause)
}
