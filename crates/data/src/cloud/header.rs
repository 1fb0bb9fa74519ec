//! What the formats' headers have in common.

use cfk_core::{Cloud, Result, ensure, limits, memory};

/// A wider matrix is more likely a depth image or a set of descriptors than a cloud.
pub const MAX_COLUMNS: usize = 16;

/// Checks a count against the limit on points, and against that on memory.
pub fn ensure_point_count(count: usize) -> Result<()> {
    ensure_few_enough(count)?;
    memory::ensure_within_limit(count * Cloud::BYTES_PER_POINT)
}

fn ensure_few_enough(count: usize) -> Result<()> {
    let most = limits::MAX_POINTS;
    ensure!(count <= most, Input, "it claims {count} points, over the limit of {most}");
    Ok(())
}

/// Checks a header's claim of `count` records of at least `size` bytes against what follows it.
pub fn ensure_room(count: usize, size: usize, body: &[u8]) -> Result<()> {
    ensure_few_enough(count)?;
    ensure!(
        count.saturating_mul(size) <= body.len(),
        Input,
        "it is cut short: its header claims {count} records, more than {} bytes hold",
        body.len()
    );
    ensure_point_count(count)
}

/// Where x, y and z are among the names of a point's fields.
pub fn find_axes<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Result<[usize; 3]> {
    match ["x", "y", "z"].map(|axis| names.clone().position(|name| name.eq_ignore_ascii_case(axis)))
    {
        [Some(x), Some(y), Some(z)] => Ok([x, y, z]),
        _ => refuse!(
            "its points have the fields {:?}, not x, y and z",
            names.take(20).collect::<Vec<_>>()
        ),
    }
}

/// The words of each header line, up to the one that starts with `last`, and the bytes after it.
pub fn split_header<'a>(bytes: &'a [u8], last: &str) -> Result<(Vec<Vec<String>>, &'a [u8])> {
    let bytes = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes);
    let (mut lines, mut length) = (Vec::new(), 0);
    for line in bytes[..bytes.len().min(1 << 20)].split_inclusive(|&byte| byte == b'\n') {
        length += line.len();
        let words: Vec<_> =
            String::from_utf8_lossy(line).split_whitespace().map(str::to_lowercase).collect();
        let is_last = words.first().is_some_and(|word| word.eq_ignore_ascii_case(last));
        lines.push(words);
        if is_last {
            return Ok((lines, &bytes[length..]));
        }
    }
    refuse!("its header has no {last} line: it is cut short, or of another format")
}
