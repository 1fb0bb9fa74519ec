//! The header of a `.npy` file: a Python dictionary with `descr`, `fortran_order` and `shape`.

use std::ops::Range;

use cfk_core::{Result, ensure};

use crate::content::{invalid, parse_word, quote};
use crate::scalar::{Column, Scalar, unsigned_at};

#[derive(Debug)]
pub struct Header {
    pub shape: Vec<usize>,
    pub fortran_order: bool,
    pub element: Element,
    pub element_size: usize,
    /// Where the elements are, counted from the start of the header.
    pub data: Range<usize>,
}

#[derive(Debug)]
pub enum Element {
    Number(Scalar),
    /// The numeric fields of a structured array.
    Record(Vec<(String, Column)>),
    /// Text, objects and the like, by NumPy's name for them.
    Other(String),
}

impl Header {
    /// The length of the header that starts `bytes`.
    pub fn length(bytes: &[u8]) -> Result<usize> {
        Ok(Self::dictionary(bytes)?.end)
    }

    /// Parses the start of a file of `file_size` bytes, and checks that the file holds the rest.
    pub fn parse(bytes: &[u8], file_size: usize) -> Result<Self> {
        let range = Self::dictionary(bytes)?;
        let Some(text) = bytes.get(range.clone()) else {
            refuse!("its header claims {} bytes: it is cut short or damaged", range.len())
        };
        let text = String::from_utf8_lossy(text).replace('"', "'");
        let value = |key: &str| match text.rsplit_once(&format!("'{key}'")) {
            Some((_, rest)) => Ok(rest.trim_start_matches([':', ' '])),
            None => refuse!("its header has no {key}"),
        };
        let shape = tuple(value("shape")?)?;
        let fortran_order = value("fortran_order")?.starts_with("True");
        let (element, element_size) = match value("descr")? {
            list if list.starts_with('[') => record(list)?,
            name => plain(name.split('\'').nth(1).unwrap_or(name))?,
        };
        let size = shape.iter().fold(element_size, |size, &side| size.saturating_mul(side));
        let data = range.end..range.end.saturating_add(size);
        ensure!(
            data.end <= file_size,
            Input,
            "its header claims the shape {shape:?}, more than its {file_size} bytes hold"
        );
        Ok(Self { shape, fortran_order, element, element_size, data })
    }

    /// The type of an array of plain numbers.
    pub fn scalar(&self) -> Result<Scalar> {
        match &self.element {
            Element::Number(scalar) => Ok(*scalar),
            Element::Record(_) => refuse!("it holds records, where plain numbers are wanted"),
            Element::Other(name) if name.contains('O') => refuse!(
                "it holds pickled Python objects, which are not safe to read; \
                 save sets of unequal size with numpy.savez(file, *sets)"
            ),
            Element::Other(name) => refuse!("it holds {}, not integers or floats", quote(name)),
        }
    }

    fn dictionary(bytes: &[u8]) -> Result<Range<usize>> {
        ensure!(bytes.starts_with(b"\x93NUMPY"), Input, "it is not a NumPy .npy or .npz file");
        let width = if unsigned_at(bytes, 6, 1)? == 1 { 2 } else { 4 };
        Ok(8 + width..unsigned_at(bytes, 8, width)?.saturating_add(8 + width))
    }
}

/// The sides in the `(2, 3)` that starts `text`.
fn tuple(text: &str) -> Result<Vec<usize>> {
    let inside = text.strip_prefix('(').and_then(|rest| rest.split_once(')'));
    let (inside, _) = inside.ok_or_else(|| invalid("the shape in its header is damaged"))?;
    // Python 2 wrote long integers with an L.
    let sides = inside.split([',', ' ', 'L']).filter(|side| !side.is_empty());
    sides.map(|side| parse_word(Some(side), "a side of its shape")).collect()
}

/// A type such as `<f4`, and its size.
fn plain(name: &str) -> Result<(Element, usize)> {
    let mut letters = name.trim_start_matches(['<', '>', '|', '=']).chars();
    let class = letters.next().ok_or_else(|| invalid("the type in its header is damaged"))?;
    let digits = letters.as_str().split('[').next().unwrap_or_default();
    let size = usize::from(digits.parse::<u16>().unwrap_or(0));
    Ok(match Scalar::new(if class == 'b' { 'u' } else { class }, size, name.starts_with('>')) {
        Ok(scalar) => (Element::Number(scalar), size),
        Err(_) => (Element::Other(name.into()), if class == 'U' { 4 * size } else { size }),
    })
}

/// A list such as `[('x', '<f4'), ('rgb', '|u1', (3,))]`, and the size of a record.
fn record(list: &str) -> Result<(Element, usize)> {
    let (mut fields, mut offset) = (Vec::new(), 0_usize);
    for field in list.split("('").skip(1) {
        let [name, ", ", kind, rest, ..] = field.split('\'').collect::<Vec<_>>()[..] else {
            refuse!("its records are nested, or their description is damaged")
        };
        let (element, size) = plain(kind)?;
        let repeats = rest.strip_prefix(", ").map(tuple).transpose()?.unwrap_or_default();
        if let (Element::Number(scalar), []) = (element, &repeats[..]) {
            fields.push((name.to_owned(), scalar, offset));
        }
        offset = offset.saturating_add(repeats.into_iter().fold(size, usize::saturating_mul));
    }
    let columns = fields
        .into_iter()
        .map(|(name, scalar, start)| (name, Column { scalar, start, stride: offset }));
    Ok((Element::Record(columns.collect()), offset))
}
