//! Pages that need no other file and no network, and the files that go beside them.

mod charts;
mod detection;
mod evaluation;
mod explanation;
mod html;
mod inspection;
mod picture;
mod reading;
mod sheets;

use std::io::Write;
use std::path::{Path, PathBuf};

use cfk::job::{AtomicFile, create_folder};
use cfk::{Error, Result};

pub use detection::DetectionPage;
pub use evaluation::{EVALUATION_FILES, files as evaluation};
pub use explanation::page as explanation;
pub use inspection::Inspection;

use crate::args::refuse_overwriting;
use crate::terminal::Terminal;

/// The paths of a page and of the files beside it, which were found to be writable.
pub struct Destination<const N: usize>([PathBuf; N]);

impl<const N: usize> Destination<N> {
    /// Makes `folder`, and leaves no temporary file in it for a long run to be killed over.
    pub fn reserve<'a>(
        folder: &Path,
        names: [&str; N],
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self> {
        let paths = names.map(|name| folder.join(name));
        refuse_overwriting(&paths, inputs)?;
        create_folder(folder).map_err(|cause| Error::io(folder, "cannot be written", cause))?;
        paths.iter().try_for_each(|path| AtomicFile::create(path).map(drop))?;
        Ok(Self(paths))
    }

    /// Writes every temporary file before it replaces any, so that a full disk leaves the old report whole.
    pub fn write(self, contents: [Vec<u8>; N], terminal: &Terminal) -> Result<()> {
        let write = |(path, bytes): (&PathBuf, &Vec<u8>)| {
            let output = AtomicFile::create(path)?;
            output.file().write_all(bytes).map_err(|cause| Error::file(path, cause))?;
            Ok(output)
        };
        let files = self.0.iter().zip(&contents).map(write).collect::<Result<Vec<_>>>()?;
        AtomicFile::commit_together(files)?;
        terminal.note(format_args!("wrote the report to {}", self.0[0].display()));
        Ok(())
    }
}
