//! LAS 1.0 to 1.4, and its compressed form LAZ.

use std::io::Cursor;

use cfk_core::{Error, Result, ensure};
use laz::laszip::ChunkTable;
use laz::record::{
    LayeredPointRecordDecompressor, RecordDecompressor, SequentialPointRecordDecompressor,
};
use laz::{DecompressionSelection, LazItemType, LazVlr};
use rayon::prelude::*;

use super::header::{ensure_point_count, ensure_room};
use crate::content::{contain_panic, invalid};
use crate::scalar::{Scalar, unsigned_at};

/// Offsets in the public header block.
mod field {
    pub const VERSION: usize = 24;
    pub const MINOR_VERSION: usize = 25;
    pub const HEADER_SIZE: usize = 94;
    pub const POINTS_START: usize = 96;
    pub const RECORD_COUNT: usize = 100;
    pub const POINT_FORMAT: usize = 104;
    pub const POINT_SIZE: usize = 105;
    pub const LEGACY_POINT_COUNT: usize = 107;
    pub const SCALES: usize = 131;
    pub const OFFSETS: usize = 155;
    pub const POINT_COUNT: usize = 247;
}

pub fn parse(bytes: &[u8]) -> Result<Vec<[f64; 3]>> {
    ensure!(bytes.starts_with(b"LASF"), Input, "it is not a LAS or LAZ file");
    let start = unsigned_at(bytes, field::POINTS_START, 4)?;
    let Some(body) = bytes.get(start..).filter(|_| start >= field::OFFSETS + 24) else {
        refuse!("it is cut short or damaged: its points are said to start at byte {start}")
    };
    let count = match unsigned_at(bytes, field::LEGACY_POINT_COUNT, 4)? {
        0 if bytes[field::MINOR_VERSION] >= 4 => unsigned_at(bytes, field::POINT_COUNT, 8)?,
        count => count,
    };
    let withheld = match (bytes[field::POINT_FORMAT] & 0x3F, &bytes[field::VERSION..][..2]) {
        (6.., _) => 1 << 2,
        // LAS 1.0 has no flags: the whole byte is the class.
        (_, [1, 0]) => 0,
        _ => 1 << 7,
    };
    let mut points = if bytes[field::POINT_FORMAT] & 0xC0 == 0 {
        let size = unsigned_at(bytes, field::POINT_SIZE, 2)?;
        ensure!(size >= 20, Input, "its points are said to be only {size} bytes each");
        ensure_room(count, size, body)?;
        body.chunks(size).take(count).map(|record| position(record, withheld)).collect()
    } else {
        contain_panic(|| decompress(bytes, start, count, withheld))?
    };
    let [scales, offsets] = [field::SCALES, field::OFFSETS]
        .map(|start| [0, 1, 2].map(|axis| Scalar::F64.first(&bytes[start + 8 * axis..])));
    for point in &mut points {
        *point = [0, 1, 2].map(|axis| point[axis] * scales[axis] + offsets[axis]);
    }
    Ok(points)
}

/// A record's integer coordinates; NaN if it has the `withheld` flag, which means deleted.
fn position(record: &[u8], withheld: u8) -> [f64; 3] {
    const FLAGS: usize = 15;
    match record.get(FLAGS) {
        Some(flags) if flags & withheld != 0 => [f64::NAN; 3],
        _ => [0, 4, 8].map(|at| Scalar::I32.first(&record[at..])),
    }
}

/// Decodes the chunks in parallel. The laz crate allocates by whatever sizes a file claims, so
/// each is checked here first.
fn decompress(bytes: &[u8], start: usize, count: usize, withheld: u8) -> Result<Vec<[f64; 3]>> {
    const UNCHUNKED: usize = 1;
    ensure_point_count(count)?;
    let description = compression_record(bytes)?;
    let layout = LazVlr::from_buffer(description).map_err(damaged)?;
    if unsigned_at(description, 0, 2)? == UNCHUNKED {
        return decompress_chunk(&bytes[start..], count, &layout, withheld);
    }
    let table_start = match unsigned_at(bytes, start, 8)? {
        // A writer that could not seek put the table's place at the end.
        usize::MAX => unsigned_at(bytes, bytes.len() - 8, 8)?,
        place => place,
    };
    let chunk_count = unsigned_at(bytes, table_start.saturating_add(4), 4)?;
    ensure_room(chunk_count, 20, bytes)?;
    let table = ChunkTable::read(
        &mut &mut Cursor::new(&bytes[table_start..]),
        layout.uses_variable_size_chunks(),
    );
    let (mut rest, mut left, mut chunks) = (&bytes[start + 8..], count, Vec::new());
    for entry in table.map_err(damaged)?.as_ref() {
        let most = if layout.uses_variable_size_chunks() {
            entry.point_count
        } else {
            layout.chunk_size().into()
        };
        let points = left.min(most as usize);
        let chunk = rest
            .split_off(..entry.byte_count as usize)
            .ok_or_else(|| damaged("a chunk is cut short"))?;
        chunks.push((chunk, points));
        left -= points;
    }
    ensure!(left == 0, Input, "its header claims {count} points, and it holds {}", count - left);
    let decode =
        |(chunk, points)| contain_panic(|| decompress_chunk(chunk, points, &layout, withheld));
    let decoded: Vec<_> = chunks.into_par_iter().map(decode).collect();
    Ok(decoded.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

/// The variable-length record that says how the points were compressed.
fn compression_record(bytes: &[u8]) -> Result<&[u8]> {
    const RECORD_HEADER: usize = 54;
    let mut start = unsigned_at(bytes, field::HEADER_SIZE, 2)?;
    for _ in 0..unsigned_at(bytes, field::RECORD_COUNT, 4)? {
        let end = start + RECORD_HEADER + unsigned_at(bytes, start + 20, 2)?;
        if let Some(record) =
            bytes.get(start..end).filter(|record| record[2..].starts_with(b"laszip encoded"))
        {
            return Ok(&record[RECORD_HEADER..]);
        }
        start = end;
    }
    refuse!("its points are compressed, and it has no LASzip record")
}

fn decompress_chunk(
    chunk: &[u8],
    count: usize,
    layout: &LazVlr,
    withheld: u8,
) -> Result<Vec<[f64; 3]>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let source = Cursor::new(chunk);
    let first_item = layout.items().first().map(|item| item.item_type());
    let mut decoder: Box<dyn RecordDecompressor<_>> = match first_item {
        Some(LazItemType::Point10) => Box::new(SequentialPointRecordDecompressor::new(source)),
        Some(LazItemType::Point14) => Box::new(LayeredPointRecordDecompressor::new(source)),
        _ => return Err(damaged("its records do not start with a position")),
    };
    let plausible = layout.items().len() <= 8 && layout.items_size() <= 1024;
    ensure!(plausible, Input, "its points are over the limit of 1024 bytes each");
    decoder.set_fields_from(layout.items()).map_err(damaged)?;
    decoder.set_selection(DecompressionSelection::base().decompress_z().decompress_flags());
    let mut record = vec![0; decoder.record_size()];
    if first_item == Some(LazItemType::Point14) {
        check_layers(chunk, record.len())?;
    }
    let next_point = |_| {
        decoder.decompress_next(&mut record).map_err(damaged)?;
        Ok(position(&record, withheld))
    };
    (0..count).map(next_point).collect()
}

/// A layered chunk holds one plain point, a count, and the sizes of its layers: x and y, z, the
/// class, and the flags.
fn check_layers(chunk: &[u8], point_size: usize) -> Result<()> {
    let size = |layer: usize| unsigned_at(chunk, point_size + 4 + 4 * layer, 4);
    let fits = size(0)?.max(size(1)?).max(size(3)?) <= chunk.len();
    if fits { Ok(()) } else { Err(damaged("a layer is larger than its chunk")) }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    invalid(format_args!("its compressed points are cut short or damaged: {cause}"))
}
