//! The objects in a full camera frame.

use cfk_core::{Frame, Images, Kind, Result, Row, ensure};
use cfk_vision::Object;

use super::check::expect_kind;
use super::source::Source;

/// A [`Source`] with one row for each object in each frame of another.
pub struct Objects<'a> {
    frames: &'a dyn Source,
    objects: Vec<Object>,
    rows: Vec<Row>,
}

impl<'a> Objects<'a> {
    /// Takes objects with names; a row is called `frame[object]`.
    ///
    /// # Errors
    /// [`Error::Input`] unless `frames` holds whole frames.
    pub fn new(frames: &'a dyn Source, named: Vec<(String, Object)>) -> Result<Self> {
        expect_kind(Kind::Frames, frames.kind())?;
        let are_whole = frames.rows().iter().all(|row| row.bounds.is_none());
        ensure!(are_whole, Input, "the rows have boxes already, so they take no other objects");
        let (names, objects): (Vec<_>, _) = named.into_iter().unzip();
        let rows = frames.rows().iter().flat_map(|row| {
            names.iter().map(|name| Row { name: format!("{}[{name}]", row.name), ..row.clone() })
        });
        Ok(Self { frames, objects, rows: rows.collect() })
    }
}

impl Source for Objects<'_> {
    fn kind(&self) -> Kind {
        Kind::Frames
    }

    fn rows(&self) -> &[Row] {
        &self.rows
    }

    fn frame(&self, row: usize, images: Images) -> Result<Frame> {
        let count = self.objects.len();
        self.frames.object(row / count, &self.objects[row % count], images)
    }
}
