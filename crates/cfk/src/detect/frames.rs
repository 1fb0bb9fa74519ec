//! The whole frames that rows are boxes of.

use std::collections::HashMap;

use cfk_core::{Frame, Images, Kind, Result, Row};
use cfk_vision::Object;

use crate::input::source::Source;

/// One row for each distinct frame of `rows`, in order, without a box, a mask or a label.
pub fn whole_frames(rows: &[Row]) -> Vec<Row> {
    by_frame(rows, 0..rows.len()).iter().map(|own| whole_frame(&rows[own[0]])).collect()
}

/// The distinct frames that some rows of a source are boxes of.
pub struct WholeFrames<'a> {
    source: &'a dyn Source,
    /// For each frame, its rows in that source.
    pub boxes: Vec<Vec<usize>>,
    rows: Vec<Row>,
}

impl<'a> WholeFrames<'a> {
    pub fn new(source: &'a dyn Source, chosen: &[usize]) -> Self {
        let boxes = by_frame(source.rows(), chosen.iter().copied());
        let rows = boxes.iter().map(|own| whole_frame(&source.rows()[own[0]])).collect();
        Self { source, boxes, rows }
    }
}

impl Source for WholeFrames<'_> {
    fn kind(&self) -> Kind {
        Kind::Frames
    }

    fn rows(&self) -> &[Row] {
        &self.rows
    }

    fn frame(&self, frame: usize, images: Images) -> Result<Frame> {
        let all = &Object::Box([0, 0, i32::MAX, i32::MAX]);
        Ok(Frame { mask: None, ..self.source.object(self.boxes[frame][0], all, images)? })
    }
}

/// For each distinct frame, those of the `chosen` among `rows` that are of it.
fn by_frame(rows: &[Row], chosen: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let (mut frames, mut places) = (Vec::new(), HashMap::new());
    for row in chosen {
        let Row { name, color, depth, item, .. } = whole_frame(&rows[row]);
        let place = *places.entry((name, color, depth, item)).or_insert(frames.len());
        frames.resize(frames.len().max(place + 1), Vec::new());
        frames[place].push(row);
    }
    frames
}

fn whole_frame(row: &Row) -> Row {
    let whole = Row { bounds: None, mask: None, label: None, ..row.clone() };
    if row.bounds.is_some() { whole.named_after_first_file() } else { whole }
}
