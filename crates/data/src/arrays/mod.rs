//! NumPy's `.npy` and `.npz` files.

mod batch;
mod gmm;
mod header;

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use cfk_core::{Error, Result, ensure};
use flate2::bufread::DeflateDecoder;
use ndarray::{ArrayD, IxDyn, ShapeBuilder};
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveEntryWayfinder};

pub use batch::Batch;
pub use gmm::read_gmm;
pub use header::{Element, Header};

use crate::content::{Content, HEAD, ensure_memory, extension, invalid};

/// The most that deflate can shrink anything by.
const DEFLATE_RATIO: usize = 1032;

pub fn is_array_file(path: &Path) -> bool {
    matches!(extension(path).as_str(), "npy" | "npz")
}

/// One array of a file. Only the part that is asked for is read.
#[derive(Debug)]
pub struct Array {
    /// Its name in a `.npz`.
    pub name: String,
    pub header: Header,
    content: Arc<Content>,
    place: Place,
}

#[derive(Debug)]
enum Place {
    /// The offset of its header in the file.
    Plain(usize),
    /// A compressed batch is kept once inflated, as its items are read one by one.
    Deflated(ZipArchiveEntryWayfinder, OnceLock<Result<Vec<u8>, String>>),
}

impl Array {
    /// The arrays of a file, in its order.
    pub fn all_in(path: &Path) -> Result<Vec<Self>> {
        let content = Arc::new(Content::open(path)?);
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
                Ok(vec![Self { name: String::new(), header, content, place: Place::Plain(0) }])
            }
            None => content.with(0..content.len, |bytes| Self::all_in_zip(bytes, &content)),
        });
        arrays.map_err(|error| error.in_file(path))
    }

    /// The array of a file that must hold just one.
    pub fn only_in(path: &Path) -> Result<Self> {
        let [array] = Self::all_in(path)?.try_into().map_err(|arrays: Vec<_>| {
            Error::file(path, format!("one array is wanted, and it holds {}", describe(&arrays)))
        })?;
        Ok(array)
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
                    let place = Place::Plain(entry.compressed_data_range().0 as usize);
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
                        Place::Deflated(record.wayfinder(), OnceLock::new()),
                    )
                }
                _ => refuse!("{name} is compressed by a method other than deflate"),
            };
            let header = header.map_err(|error| invalid(format_args!("{name}: {error}")))?;
            arrays.push(Self { name: name.into(), header, content: content.clone(), place });
        }
        Ok(arrays)
    }

    /// The array, or one item along its first axis, with each value passed through `convert`.
    pub fn read<T>(&self, item: Option<usize>, convert: impl Fn(f64) -> T) -> Result<ArrayD<T>> {
        let scalar = self.header.scalar()?;
        let values = self.with_bytes(item, |bytes| Ok(scalar.all(bytes, convert)))?;
        let shape = IxDyn(&self.header.shape[usize::from(item.is_some())..]);
        ArrayD::from_shape_vec(shape.set_f(self.header.fortran_order), values).map_err(invalid)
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
            Place::Plain(offset) => {
                self.content.with(offset + range.start..offset + range.end, parse)
            }
            Place::Deflated(entry, _) if item.is_none() => parse(&self.inflate(*entry)?[range]),
            Place::Deflated(entry, kept) => {
                let bytes =
                    kept.get_or_init(|| self.inflate(*entry).map_err(|error| error.to_string()));
                parse(&bytes.as_ref().map_err(invalid)?[range])
            }
        }
    }

    fn inflate(&self, entry: ZipArchiveEntryWayfinder) -> Result<Vec<u8>> {
        let size = self.header.data.end;
        ensure_memory(size)?;
        self.content.with(0..self.content.len, |bytes| {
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
    let position =
        |name: &&str| arrays.iter().position(|array| array.name.eq_ignore_ascii_case(name));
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
