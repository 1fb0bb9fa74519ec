//! Images of numbers with a margin, so that loops over neighbours need no tests and vectorise.

use std::ops::{Index, IndexMut};

/// The cells of a grid in reading order, inside a frame of empty ones.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub rows: usize,
    pub columns: usize,
}

impl Layout {
    /// From a cell's index to that of the cell below.
    pub fn pitch(&self) -> usize {
        self.columns + 2
    }

    /// To the next cell across, and down.
    pub fn steps(&self) -> [usize; 2] {
        [1, self.pitch()]
    }

    pub fn len(&self) -> usize {
        (self.rows + 2) * self.pitch()
    }

    pub fn index(&self, row: usize, column: usize) -> usize {
        (row + 1) * self.pitch() + column + 1
    }

    /// The row and the column.
    #[inline]
    pub fn place(&self, index: usize) -> (usize, usize) {
        let (index, pitch) = (index as u32, self.pitch() as u32);
        ((index / pitch - 1) as usize, (index % pitch - 1) as usize)
    }

    /// The cells from one to the image's edge, without it: leftwards, rightwards, up or down.
    pub fn ray(&self, from: usize, side: usize) -> impl Iterator<Item = usize> + use<> {
        let ((row, column), pitch) = (self.place(from), self.pitch() as isize);
        let room = [column, self.columns - 1 - column, row, self.rows - 1 - row][side];
        let step = [-1, 1, -pitch, pitch][side];
        (1..room as isize + 1).map(move |count| from.wrapping_add_signed(count * step))
    }

    /// Makes a field from the values of each cell in `inputs`, which come from [`Field::here`],
    /// [`Field::before`] and [`Field::after`].
    #[inline(always)]
    pub fn map<const N: usize>(
        &self,
        inputs: [&[f32]; N],
        value: impl Fn([f32; N]) -> f32,
    ) -> Field {
        let mut field = Field::zeros(*self);
        let output = &mut field.values[self.pitch()..][..self.rows * self.pitch()];
        let inputs = inputs.map(|input| &input[..output.len()]);
        for at in 0..output.len() {
            output[at] = value(std::array::from_fn(|input| inputs[input][at]));
        }
        field
    }
}

/// A number for each index of a [`Layout`].
#[derive(Clone, Debug)]
pub struct Field {
    values: Vec<f32>,
    pitch: usize,
}

impl Field {
    pub fn zeros(layout: Layout) -> Self {
        Self { values: vec![0.0; layout.len()], pitch: layout.pitch() }
    }

    pub fn here(&self) -> &[f32] {
        self.after(0)
    }

    pub fn before(&self, step: usize) -> &[f32] {
        &self.values[self.pitch - step..]
    }

    pub fn after(&self, step: usize) -> &[f32] {
        &self.values[self.pitch + step..]
    }
}

impl Index<usize> for Field {
    type Output = f32;

    fn index(&self, index: usize) -> &f32 {
        &self.values[index]
    }
}

impl IndexMut<usize> for Field {
    fn index_mut(&mut self, index: usize) -> &mut f32 {
        &mut self.values[index]
    }
}
