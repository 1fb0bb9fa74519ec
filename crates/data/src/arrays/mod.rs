//! Files of arrays: NumPy's `.npy` and `.npz`, and HDF5.

mod batch;
mod choice;
mod gmm;
mod hdf5;
mod header;
mod organised;

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use cfk_core::{Error, Result, ensure, memory};
use flate2::bufread::DeflateDecoder;
use ndarray::{ArrayD, IxDyn, ShapeBuilder};
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveEntryWayfinder};

pub use batch::Batch;
pub use choice::{CAMERA_NAMES, DEPTH_NAMES, MASK_NAMES, holds_depth};
pub use gmm::read_gmm;
pub use header::{Element, Header};

use crate::content::{Content, HEAD, ensure_memory, extension, invalid};

/// The most that deflate can shrink anything by.
const DEFLATE_RATIO: usize = 1032;

/// Whether the extension is that of a NumPy or HDF5 file.
pub fn is_array_file(path: &Path) -> bool {
    matches!(extension(path).as_str(), "npy" | "npz") || is_hdf5_file(path)
}

pub fn is_hdf5_file(path: &Path) -> bool {
    matches!(extension(path).as_str(), "h5" | "hdf5" | "he5" | "hdf")
}

/// One array of a file. Only the part that is asked for is read.
#[derive(Debug)]
pub struct Array {
    /// Its name in a `.npz`, or its path in an HDF5 file.
    pub name: String,
    pub header: Header,
    place: Place,
}

#[derive(Debug)]
enum Place {
    /// The offset of its header in the file.
    Plain(Arc<Content>, usize),
    /// A compressed batch is kept once inflated, as its items are read one by one.
    Deflated(Arc<Content>, ZipArchiveEntryWayfinder, OnceLock<Result<Vec<u8>, String>>),
    Hdf5(hdf5::Stored),
}

impl Array {
    /// The arrays of a file, in its order.
    pub fn all_in(path: &Path) -> Result<Vec<Self>> {
        let content = Arc::new(Content::open(path)?);
        if is_hdf5_file(path) {
            let array = |(name, header, stored)| Self { name, header, place: Place::Hdf5(stored) };
            let found = hdf5::list(path, content.len).map_err(|error| error.in_file(path))?;
            return Ok(found.into_iter().map(array).collect());
        }
        let header = content.with(0..content.len.min(512), |head| match head.starts_with(b"PK") {
            true => Ok(None),
            false if Header::length(head)? <= head.len() => {
                Header::parse(head, content.len).map(Some)
            }
            false => content
                .with(0..content.len.min(HEAD), |head| Header::parse(head, content.len).map(Some)),
        });
        let arrays = header.and_then(|header| match header {
            Some(header) => {
                Ok(vec![Self { name: String::new(), header, place: Place::Plain(content, 0) }])
            }
            None => content.with(0..content.len, |bytes| Self::all_in_zip(bytes, &content)),
        });
        arrays.map_err(|error| error.in_file(path))
    }

    /// The only array of a file, or the only one that has one of `names`.
    pub fn only_in(path: &Path, names: &[&str]) -> Result<Self> {
        Self::take_only(&mut Self::all_in(path)?, names).map_err(|error| error.in_file(path))
    }

    /// Removes the only one of `arrays`, or the only one that has one of `names`.
    pub fn take_only(arrays: &mut Vec<Self>, names: &[&str]) -> Result<Self> {
        let is_wanted = |array: &Self| arrays.len() == 1 || array.is_named(names);
        match (arrays.iter().position(is_wanted), arrays.iter().rposition(is_wanted)) {
            (Some(first), Some(last)) if first == last => Ok(arrays.remove(first)),
            _ => refuse!(
                "one array is wanted, alone or named `{}`, and it holds {}",
                names[0],
                describe(arrays)
            ),
        }
    }

    /// Whether its name, without any groups and in any letter case, is one of `names`.
    pub fn is_named(&self, names: &[&str]) -> bool {
        let own = self.name.rsplit('/').next().unwrap_or_default();
        names.iter().any(|name| own.eq_ignore_ascii_case(name))
    }

    fn all_in_zip(bytes: &[u8], content: &Arc<Content>) -> Result<Vec<Self>> {
        let archive = ZipArchive::from_slice(bytes).map_err(damaged)?;
        let (mut entries, mut arrays) = (archive.entries(), Vec::new());
        while let Some(record) = entries.next_entry().map_err(damaged)? {
            let name = String::from_utf8_lossy(record.file_path().as_bytes()).into_owned();
            let Some(name) = name.strip_suffix(".npy") else { continue };
            let entry = archive.get_entry(record.wayfinder()).map_err(damaged)?;
            let (header, place) = match record.compression_method() {
                CompressionMethod::STORE => {
                    let place =
                        Place::Plain(content.clone(), entry.compressed_data_range().0 as usize);
                    (Header::parse(entry.data(), entry.data().len()), place)
                }
                CompressionMethod::DEFLATE => {
                    let size = record.uncompressed_size_hint() as usize;
                    let possible = size / DEFLATE_RATIO <= entry.data().len();
                    ensure!(
                        possible,
                        Input,
                        "{name} claims {size} bytes, more than the file holds"
                    );
                    let mut head = Vec::new();
                    let inflating = DeflateDecoder::new(entry.data());
                    inflating.take(4096).read_to_end(&mut head).map_err(damaged)?;
                    (
                        Header::parse(&head, size),
                        Place::Deflated(content.clone(), record.wayfinder(), OnceLock::new()),
                    )
                }
                _ => refuse!("{name} is compressed by a method other than deflate"),
            };
            let header = header.map_err(|error| invalid(format_args!("{name}: {error}")))?;
            arrays.push(Self { name: name.into(), header, place });
        }
        Ok(arrays)
    }

    /// The array, or one item along its first axis, with each value passed through `convert`.
    pub fn read<T>(&self, item: Option<usize>, convert: impl Fn(f64) -> T) -> Result<ArrayD<T>> {
        let scalar = self.header.scalar()?;
        let sides = &self.header.shape[usize::from(item.is_some())..];
        let size = sides.iter().copied().fold(size_of::<T>(), usize::saturating_mul);
        memory::ensure_within_limit(size)?;
        let values = self.with_bytes(item, |bytes| Ok(scalar.all(bytes, convert)))?;
        let shape = IxDyn(sides);
        ArrayD::from_shape_vec(shape.set_f(self.header.fortran_order), values).map_err(invalid)
    }

    /// Each element as text, if they are whole numbers or strings.
    fn read_labels(&self) -> Result<Vec<String>> {
        let size = self.header.element_size.max(1);
        let strings = |decode: fn(&[u8]) -> String| {
            self.with_bytes(None, |bytes| Ok(bytes.chunks(size).map(decode).collect()))
        };
        let labels: Vec<String> = match (&self.header.element, &self.place) {
            (Element::Other(_), Place::Hdf5(stored)) => stored.strings()?,
            (Element::Other(kind), _) if kind.starts_with("|S") => {
                strings(|bytes| String::from_utf8_lossy(bytes).into_owned())?
            }
            (Element::Other(kind), _) if kind.starts_with("<U") => strings(|bytes| {
                bytes
                    .as_chunks()
                    .0
                    .iter()
                    .filter_map(|code| char::from_u32(u32::from_le_bytes(*code)))
                    .collect()
            })?,
            _ => {
                let numbers = self.read(None, |number| number)?;
                ensure!(
                    numbers.iter().all(|number| number.fract() == 0.0),
                    Input,
                    "they are not whole numbers"
                );
                numbers.iter().map(f64::to_string).collect()
            }
        };
        Ok(labels.iter().map(|label| label.trim_matches(['\0', ' ']).to_owned()).collect())
    }

    /// Lends `parse` the elements of the array or of one item, in the array's own order.
    fn with_bytes<T>(
        &self,
        item: Option<usize>,
        parse: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let Header { ref shape, fortran_order, element_size, ref data, .. } = self.header;
        let items = shape.first().copied().unwrap_or(0);
        let range = match item {
            Some(item) if item >= items => refuse!("the file holds only {items} items"),
            Some(item) if !fortran_order => {
                let size = data.len() / items;
                data.start + item * size..data.start + (item + 1) * size
            }
            _ => data.clone(),
        };
        let parse = |bytes: &[u8]| match item.filter(|_| fortran_order && element_size > 0) {
            Some(item) => {
                let elements = bytes.chunks(element_size).skip(item).step_by(items);
                parse(&elements.flatten().copied().collect::<Vec<u8>>())
            }
            None => parse(bytes),
        };
        match &self.place {
            Place::Plain(content, offset) => {
                content.with(offset + range.start..offset + range.end, parse)
            }
            Place::Deflated(content, entry, _) if item.is_none() => {
                parse(&self.inflate(content, *entry)?[range])
            }
            Place::Deflated(content, entry, kept) => {
                memory::ensure_within_limit(data.end)?;
                let bytes = kept.get_or_init(|| {
                    self.inflate(content, *entry).map_err(|error| error.to_string())
                });
                parse(&bytes.as_ref().map_err(invalid)?[range])
            }
            Place::Hdf5(stored) => {
                ensure_memory(range.len().saturating_mul(2))?;
                let bytes = stored.bytes(item, element_size)?;
                ensure!(bytes.len() == range.len(), Input, "its data does not fill its shape");
                parse(&bytes)
            }
        }
    }

    fn inflate(&self, content: &Content, entry: ZipArchiveEntryWayfinder) -> Result<Vec<u8>> {
        let size = self.header.data.end;
        ensure_memory(size)?;
        content.with(0..content.len, |bytes| {
            let archive = ZipArchive::from_slice(bytes).map_err(damaged)?;
            let entry = archive.get_entry(entry).map_err(damaged)?;
            let mut inflating = entry.verifying_reader(DeflateDecoder::new(entry.data()));
            let mut bytes = vec![0; size];
            inflating.read_exact(&mut bytes).map_err(damaged)?;
            // The checksum is verified on reaching the end.
            std::io::copy(&mut inflating, &mut std::io::sink()).map_err(damaged)?;
            Ok(bytes)
        })
    }
}

/// Removes the array that has the earliest of `names`, in any letter case.
fn take_named(arrays: &mut Vec<Array>, names: &[&str]) -> Option<Array> {
    let position = |name: &&str| arrays.iter().position(|array| array.is_named(&[name]));
    names.iter().find_map(position).map(|at| arrays.remove(at))
}

/// The names and shapes of the first few arrays.
fn describe(arrays: &[Array]) -> String {
    let each = |array: &Array| format!("{} {:?}", array.name, array.header.shape);
    let list: Vec<_> = arrays.iter().take(8).map(each).collect();
    if list.is_empty() { "none".into() } else { list.join(", ").trim().into() }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    invalid(format_args!("the archive is cut short or damaged: {cause}"))
}
