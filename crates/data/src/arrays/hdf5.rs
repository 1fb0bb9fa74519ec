//! The datasets of an HDF5 file, described as NumPy's arrays are.

use std::fmt;
use std::path::Path;

use cfk_core::{Error, Result, ensure, memory};
use hdf5_reader::{
    ByteOrder, Dataset, Datatype, FilterRegistry, H5Type, Hdf5File, OpenOptions, SliceInfo,
    SliceInfoElem,
};

use super::header::{Element, Header};
use crate::content::{contain_panic, invalid};
use crate::lzf;
use crate::scalar::{Column, Scalar};

/// Groups may link to each other in a circle.
const MOST_GROUPS: usize = 4096;
/// A dataset that was never written takes no room, whatever its shape. Real data does.
const MOST_COMPRESSION: usize = 4096;
/// h5py's own filter, whose third parameter is the size of a chunk.
const LZF: u16 = 32000;

pub struct Stored(Box<Dataset>);

/// Each dataset with its path, numbered ones in their order. Links to other files are not followed.
pub fn list(path: &Path, file_size: usize) -> Result<Vec<(String, Header, Stored)>> {
    let mut found = contain_panic(|| {
        let file = Hdf5File::open_with_options(path, options()).map_err(damaged)?;
        let (mut waiting, mut found) =
            (vec![(String::new(), file.root_group().map_err(damaged)?)], Vec::new());
        let mut seen = vec![waiting[0].1.address()];
        while let Some((prefix, group)) = waiting.pop() {
            let (groups, datasets) = group.members().map_err(damaged)?;
            for group in groups {
                if !seen.contains(&group.address()) {
                    seen.push(group.address());
                    waiting.push((format!("{prefix}{}/", group.name()), group));
                }
            }
            ensure!(seen.len() <= MOST_GROUPS, Input, "it has more than {MOST_GROUPS} groups");
            for dataset in datasets {
                let (name, header) = (format!("{prefix}{}", dataset.name()), header(&dataset)?);
                ensure!(
                    header.data.end / MOST_COMPRESSION <= file_size,
                    Input,
                    "{name} claims the shape {:?}, more than the file holds",
                    header.shape
                );
                found.push((name, header, Stored(Box::new(dataset))));
            }
        }
        Ok(found)
    })?;
    found.sort_by(|(first, ..), (second, ..)| (first.len(), first).cmp(&(second.len(), second)));
    Ok(found)
}

fn options() -> OpenOptions {
    let mut filters = FilterRegistry::new();
    filters.register(
        LZF,
        Box::new(|filter, chunk, _| {
            let size = filter.client_data.get(2).map_or(0, |&size| size as usize);
            lzf::decompress(chunk, size)
                .map_err(|error| hdf5_reader::error::Error::InvalidData(error.to_string()))
        }),
    );
    let usual = OpenOptions::default();
    let (cached, largest) = (usual.chunk_cache_bytes, usual.max_chunk_bytes);
    // The items of a batch share chunks, and a few files are open at once.
    usual
        .with_chunk_cache_bytes(cached.min(memory::limit() / 8))
        .with_max_chunk_bytes(largest.min(memory::limit()))
        .with_filter_registry(filters)
}

fn header(dataset: &Dataset) -> Result<Header> {
    let shape = Vec::from_iter(dataset.shape().iter().map(|&side| side as usize));
    let element_size = dataset.raw_element_size().map_err(damaged)?;
    let element = match (scalar(dataset.dtype()), dataset.dtype()) {
        (Some(scalar), _) => Element::Number(scalar),
        (_, Datatype::Compound { fields, .. }) => {
            let columns = fields.iter().filter_map(|field| {
                let (scalar, start) = (scalar(&field.datatype)?, field.byte_offset as usize);
                let column = Column { scalar, start, stride: element_size };
                (start + scalar.size <= element_size).then(|| (field.name.clone(), column))
            });
            Element::Record(columns.collect())
        }
        _ => Element::Other("text or references".into()),
    };
    let size = shape.iter().copied().fold(element_size, usize::saturating_mul);
    Ok(Header { shape, fortran_order: false, element, element_size, data: 0..size })
}

fn scalar(datatype: &Datatype) -> Option<Scalar> {
    let (class, size, order) = match *datatype {
        Datatype::FixedPoint { size, signed, byte_order } => {
            (if signed { 'i' } else { 'u' }, size, byte_order)
        }
        Datatype::FloatingPoint { size, byte_order } => ('f', size, byte_order),
        // h5py's booleans.
        Datatype::Enum { ref base, .. } => return scalar(base),
        _ => return None,
    };
    Scalar::new(class, size.into(), order == ByteOrder::BigEndian).ok()
}

impl Stored {
    /// The elements as stored: all, or those of one item along the first axis.
    pub fn bytes(&self, item: Option<usize>, element_size: usize) -> Result<Vec<u8>> {
        contain_panic(|| match (item, element_size) {
            (None, _) => self.0.read_raw_bytes().map_err(damaged),
            (Some(item), 1) => self.item::<1>(item),
            (Some(item), 2) => self.item::<2>(item),
            (Some(item), 4) => self.item::<4>(item),
            (Some(item), 8) => self.item::<8>(item),
            _ => refuse!("a batch must hold plain numbers"),
        })
    }

    pub fn strings(&self) -> Result<Vec<String>> {
        contain_panic(|| self.0.read_strings().map_err(damaged))
    }

    fn item<const N: usize>(&self, item: usize) -> Result<Vec<u8>> {
        let mut selection = SliceInfo::all(self.0.ndim());
        selection.selections[0] = SliceInfoElem::Index(item as u64);
        let elements = self.0.read_slice::<Undecoded<N>>(&selection).map_err(damaged)?;
        Ok(Vec::from_iter(elements.iter().map(|element| element.0)).into_flattened())
    }
}

impl fmt::Debug for Stored {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.0.name())
    }
}

/// An element's bytes, so that one decoder serves every format, float16 included.
#[derive(Clone)]
struct Undecoded<const N: usize>([u8; N]);

impl<const N: usize> H5Type for Undecoded<N> {
    fn hdf5_type() -> Datatype {
        Datatype::Opaque { size: N as u32, tag: String::new() }
    }

    fn from_bytes(bytes: &[u8], _: &Datatype) -> hdf5_reader::error::Result<Self> {
        let short = || hdf5_reader::error::Error::InvalidData("an element is cut short".into());
        bytes.first_chunk().copied().map(Self).ok_or_else(short)
    }

    fn element_size(_: &Datatype) -> usize {
        N
    }
}

fn damaged(cause: impl fmt::Display) -> Error {
    invalid(format_args!("the HDF5 file is cut short, damaged or of an unknown kind: {cause}"))
}
