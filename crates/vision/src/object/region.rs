//! The part of a frame that shows one object.

use std::ops::Range;

use cfk_core::{Error, Result, ensure};
use ndarray::{Array2, Axis};

/// At least one pixel of an image. Sizes are (height, width).
#[derive(Clone, Debug)]
pub struct Region {
    rows: Range<usize>,
    columns: Range<usize>,
    size: (usize, usize),
}

impl Region {
    /// The part of an `[x, y, width, height]` box that lies in an image of `size`.
    pub fn of_box(bounds: [i32; 4], size: (usize, usize)) -> Result<Self> {
        let [x, y, width, height] = bounds;
        let span = |start: i32, len: i32, side: usize| {
            let inside = |at: i32| (at.max(0) as usize).min(side);
            inside(start)..inside(start.saturating_add(len))
        };
        let (rows, columns) = (span(y, height, size.0), span(x, width, size.1));
        ensure!(
            !rows.is_empty() && !columns.is_empty(),
            Input,
            "the box {bounds:?} (x, y, width, height) holds no pixel of the {}×{} image",
            size.1,
            size.0
        );
        Ok(Self { rows, columns, size })
    }

    /// The box round the true pixels.
    pub fn of_mask(mask: &Array2<bool>) -> Result<Self> {
        let span = |axis| {
            let marked = || mask.axis_iter(Axis(axis)).map(|line| line.iter().any(|&on| on));
            Some(marked().position(|on| on)?..marked().rposition(|on| on)? + 1)
        };
        let empty = || Error::input("the object's mask is empty");
        let (rows, columns) = span(0).zip(span(1)).ok_or_else(empty)?;
        Ok(Self { rows, columns, size: mask.dim() })
    }

    /// The region with this fraction of its extent more on each side, as far as the image reaches.
    pub fn widened(self, margin: f32) -> Self {
        let widen = |span: Range<usize>, side: usize| {
            let more = (margin * span.len() as f32).ceil() as usize;
            span.start.saturating_sub(more)..side.min(span.end + more)
        };
        Self {
            rows: widen(self.rows, self.size.0),
            columns: widen(self.columns, self.size.1),
            ..self
        }
    }

    /// The rows and columns of the same region in an image of another resolution.
    pub fn at(&self, (height, width): (usize, usize)) -> (Range<usize>, Range<usize>) {
        let scale = |span: &Range<usize>, from: usize, to: usize| {
            let len = ((span.len() * to + from / 2) / from).max(1);
            let start = ((span.start * to + from / 2) / from).min(to - len);
            start..start + len
        };
        (scale(&self.rows, self.size.0, height), scale(&self.columns, self.size.1, width))
    }
}
