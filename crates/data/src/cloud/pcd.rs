//! The Point Cloud Library's PCD: text, binary, or compressed by LZF.

use cfk_core::{Result, ensure};

use super::header::{ensure_point_count, ensure_room, find_axes, split_header};
use crate::content::{invalid, lines, parse_word, quote, text};
use crate::lzf;
use crate::scalar::{Column, Scalar, gather_points, unsigned_at};

/// A file whose header has been read.
pub struct Pcd<'a> {
    header: Vec<Vec<String>>,
    body: &'a [u8],
}

impl<'a> Pcd<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        split_header(bytes, "DATA").map(|(header, body)| Self { header, body })
    }

    pub fn points(&self) -> Result<Vec<[f64; 3]>> {
        self.read(self.axes()?)
    }

    /// Each point, and after it its colour as the number `0xRRGGBB`, with any alpha above that.
    pub fn colored_points(&self) -> Result<Vec<[f64; 4]>> {
        let [x, y, z] = self.axes()?;
        let color = self.color().ok_or_else(|| invalid("its points have no field rgb or rgba"))?;
        self.read([x, y, z, color])
    }

    pub fn has_color(&self) -> bool {
        self.color().is_some()
    }

    /// The (height, width) of an organised cloud, which has a point for each pixel of an image.
    pub fn image_size(&self) -> Option<(usize, usize)> {
        let (height, width) = (self.number("HEIGHT", 0).ok()?, self.number("WIDTH", 0).ok()?);
        (height.min(width) > 1).then_some((height, width))
    }

    fn line(&self, key: &str) -> &[String] {
        let mut lines = self.header.iter().filter_map(|line| line.split_first());
        lines.find(|(first, _)| first.eq_ignore_ascii_case(key)).map_or(&[], |(_, rest)| rest)
    }

    fn word(&self, key: &str, at: usize) -> Option<&str> {
        self.line(key).get(at).map(String::as_str)
    }

    fn number(&self, key: &str, at: usize) -> Result<usize> {
        parse_word(self.word(key, at), &format!("a number for {key}"))
    }

    fn names(&self) -> &[String] {
        if self.line("FIELDS").is_empty() { self.line("COLUMNS") } else { self.line("FIELDS") }
    }

    fn axes(&self) -> Result<[usize; 3]> {
        find_axes(self.names().iter().map(String::as_str))
    }

    fn color(&self) -> Option<usize> {
        self.names().iter().position(|name| name == "rgb" || name == "rgba")
    }

    /// The values of some `fields` for every point.
    fn read<const N: usize>(&self, fields: [usize; N]) -> Result<Vec<[f64; N]>> {
        let count = match self.line("POINTS") {
            [] => self.number("WIDTH", 0)?.saturating_mul(self.number("HEIGHT", 0)?),
            _ => self.number("POINTS", 0)?,
        };
        let has_counts = !self.line("COUNT").is_empty();
        let repeats = |field| if has_counts { self.number("COUNT", field) } else { Ok(1) };
        let repeats = (0..self.names().len()).map(repeats).collect::<Result<Vec<_>>>()?;
        let are_single = fields.iter().all(|&field| repeats[field] == 1);
        ensure!(are_single, Input, "x, y, z and rgb must have a COUNT of 1");
        let sum = |values: &[usize]| values.iter().copied().fold(0, usize::saturating_add);

        let format = self.word("DATA", 0).unwrap_or_default();
        if format == "ascii" {
            ensure_room(count, 5, self.body)?;
            let places = fields.map(|field| sum(&repeats[..field]));
            return parse_text(&text(self.body), count, places, sum(&repeats));
        }
        let size = |field| Ok(self.number("SIZE", field)?.saturating_mul(repeats[field]));
        let sizes = (0..repeats.len()).map(size).collect::<Result<Vec<_>>>()?;
        let mut columns = [Column { scalar: Scalar::U32, start: 0, stride: sum(&sizes) }; N];
        for (at, (column, field)) in columns.iter_mut().zip(fields).enumerate() {
            // A colour is packed bytes, even where its type is said to be float.
            let class = if at < 3 { parse_word(self.word("TYPE", field), "a TYPE")? } else { 'u' };
            column.scalar = Scalar::new(class, sizes[field], false)?;
            column.start = sum(&sizes[..field]);
        }
        match format {
            "binary" => {
                ensure_room(count, sum(&sizes), self.body)?;
                Ok(gather_points(self.body, columns, count))
            }
            "binary_compressed" => {
                ensure_point_count(count)?;
                let body = decompress(self.body)?;
                ensure_room(count, sum(&sizes), &body)?;
                // Compressed files store one field of all the points, then the next.
                let by_field = |column: Column| Column {
                    start: column.start * count,
                    stride: column.scalar.size,
                    ..column
                };
                Ok(gather_points(&body, columns.map(by_field), count))
            }
            _ => refuse!("{} is not a kind of PCD DATA", quote(format)),
        }
    }
}

/// The words at `places` in each line: three coordinates, and perhaps a colour.
fn parse_text<const N: usize>(
    text: &str,
    count: usize,
    places: [usize; N],
    width: usize,
) -> Result<Vec<[f64; N]>> {
    let mut words = Vec::new();
    let parse_line = |(number, line)| {
        words.clear();
        words.extend(str::split_ascii_whitespace(line));
        let found = words.len();
        ensure!(found == width, Input, "line {number} of the data has {found} values, not {width}");
        let mut values = [0.0; N];
        for (at, (value, place)) in values.iter_mut().zip(places).enumerate() {
            let word = words[place];
            *value =
                if at < 3 { parse_word(Some(word), "a coordinate")? } else { packed_color(word)? };
        }
        Ok(values)
    };
    let points = lines(text).map(parse_line).collect::<Result<Vec<_>>>()?;
    let found = points.len();
    ensure!(found == count, Input, "its header claims {count} points, and it holds {found}");
    Ok(points)
}

/// Writers print the packed bytes as an integer, or as the float that has the same bits.
fn packed_color(word: &str) -> Result<f64> {
    let as_float = |_| parse_word(Some(word), "a colour").map(f32::to_bits);
    word.parse::<i64>().map(|bits| bits as u32).or_else(as_float).map(f64::from)
}

/// Two 32-bit sizes, then LZF.
fn decompress(body: &[u8]) -> Result<Vec<u8>> {
    let (stored, size) = (unsigned_at(body, 0, 4)?, unsigned_at(body, 4, 4)?);
    match body[8..].get(..stored) {
        Some(input) => lzf::decompress(input, size),
        None => refuse!("it is cut short: its header claims more compressed data than it holds"),
    }
}
