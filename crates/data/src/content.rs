//! The bytes and text of input files.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use cfk_core::{Error, Result, ensure, memory};
use memmap2::MmapOptions;

/// Below this many bytes, a read is quicker than a mapping.
const MAPPING_THRESHOLD: usize = 1 << 18;
/// Enough of a file to hold any header.
pub const HEAD: usize = 1 << 16;

/// An open file, any part of which can be looked at from any thread.
#[derive(Debug)]
pub struct Content {
    path: PathBuf,
    file: Mutex<File>,
    pub len: usize,
}

impl Content {
    pub fn open(path: &Path) -> Result<Self> {
        let len = size_of_file(path)?;
        let file = File::open(path).map_err(|cause| Error::file(path, cause))?;
        Ok(Self { path: path.to_owned(), file: Mutex::new(file), len })
    }

    /// Lends `parse` the bytes in `range`, which lies within the file.
    pub fn with<T>(
        &self,
        range: Range<usize>,
        parse: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let unreadable = |cause| Error::file(&self.path, cause);
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        if range.len() < MAPPING_THRESHOLD {
            let mut bytes = vec![0; range.len()];
            file.seek(SeekFrom::Start(range.start as u64)).map_err(unreadable)?;
            file.read_exact(&mut bytes).map_err(unreadable)?;
            drop(file);
            return parse(&bytes);
        }
        let whole = file.metadata().map_err(unreadable)?.len() >= range.end as u64;
        ensure!(whole, Input, "the file was cut short while it was being read");
        // SAFETY: the range is within the file, and the mapping is read-only and ends with this
        // call. Like any reader that maps, this relies on nobody rewriting the file meanwhile.
        let map =
            unsafe { MmapOptions::new().offset(range.start as u64).len(range.len()).map(&*file) };
        drop(file);
        parse(&map.map_err(unreadable)?)
    }
}

/// Parses a whole file, and blames it for any error.
pub fn parse_file<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let content = Content::open(path)?;
    content.with(0..content.len, parse).map_err(|error| error.in_file(path))
}

/// The start of a text file; empty if it cannot be read.
pub fn text_head(path: &Path) -> String {
    let head = |content: Content| {
        content.with(0..content.len.min(HEAD), |bytes| Ok(text(bytes).into_owned()))
    };
    Content::open(path).and_then(head).unwrap_or_default()
}

/// The size of a regular file that is not empty.
pub fn size_of_file(path: &Path) -> Result<usize> {
    match fs::metadata(path) {
        Err(cause) => Err(Error::file(path, cause)),
        Ok(found) if !found.is_file() => Err(Error::file(path, "it is not a regular file")),
        Ok(found) if found.len() == 0 => Err(Error::file(path, "the file is empty")),
        Ok(found) => usize::try_from(found.len()).map_err(|cause| Error::file(path, cause)),
    }
}

/// A file's extension, in lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// UTF-8, or what a byte-order mark says.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The lines that are not blank, trimmed, with their numbers from 1.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let end = if text.contains('\n') { '\n' } else { '\r' };
    (1..).zip(text.split(end).map(str::trim)).filter(|(_, line)| !line.is_empty())
}

/// Parses the next word of a file as `what`.
pub fn parse_word<T: FromStr>(word: Option<&str>, what: &str) -> Result<T> {
    let Some(word) = word else { refuse!("{what} is missing") };
    word.parse().map_err(|_| invalid(format_args!("{what} was expected, not {}", quote(word))))
}

/// Enough of a user's text to find it by.
pub fn quote(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}

/// An error about a file's contents.
pub fn invalid(cause: impl Display) -> Error {
    Error::input(cause)
}

/// Adds a line's number to an error.
pub fn on_line(number: usize) -> impl Fn(Error) -> Error {
    move |error| invalid(format_args!("line {number}: {error}"))
}

/// Fails where allocating `bytes` would pass the job's limit or end the process. It guards sizes
/// that the length of the file does not bound, such as those of compressed data.
pub fn ensure_memory(bytes: usize) -> Result<()> {
    memory::ensure_within_limit(bytes)?;
    let mut probe = Vec::<u8>::new();
    let granted = probe.try_reserve_exact(bytes).is_ok();
    // Without this, the unused allocation is optimised away.
    std::hint::black_box(&probe);
    ensure!(granted, Input, "it claims {} MB, more than the memory at hand", bytes >> 20);
    Ok(())
}

thread_local!(static CONTAINING: Cell<bool> = const { Cell::new(false) });

/// Runs another crate's decoder, of which some panic on damaged data.
pub fn contain_panic<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = CONTAINING.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(decode));
    CONTAINING.set(outer);
    outcome.unwrap_or_else(|_| refuse!("its compressed data is damaged"))
}

/// Keeps the process's panic hook from reporting a decoder's panic that becomes an error.
pub fn silence_contained_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !CONTAINING.get() {
            report(panic);
        }
    }));
}
