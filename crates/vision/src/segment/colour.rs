//! The colours of cells and regions.

use ndarray::ArrayView3;

use super::grid::Grid;

const BINS: usize = 7;
/// Added to the sum of a colour's channels, since the hues of dark pixels are mostly noise.
const DARK: f32 = 60.0;

/// The colour at the middle of each cell, from an image of any resolution.
pub struct Colours<'a> {
    image: Option<ArrayView3<'a, u8>>,
    rows: Vec<usize>,
    columns: Vec<usize>,
}

impl<'a> Colours<'a> {
    /// `size` is the depth image's.
    pub fn new(image: Option<ArrayView3<'a, u8>>, grid: &Grid, size: (usize, usize)) -> Self {
        let (height, width, _) = image.map_or((1, 1, 3), |image| image.dim());
        let middles = |cells: usize, from: usize, to: usize| {
            let middle = |cell: usize| ((2 * cell + 1) * grid.stride * to / (2 * from)).min(to - 1);
            (0..cells).map(middle).collect()
        };
        let rows = middles(grid.layout.rows, size.0, height);
        Self { image, rows, columns: middles(grid.layout.columns, size.1, width) }
    }

    pub fn at(&self, (row, column): (usize, usize)) -> Option<[f32; 3]> {
        let (image, y, x) = (self.image.as_ref()?, self.rows[row], self.columns[column]);
        let value = |channel| f32::from(image[[y, x, channel]]);
        Some([value(0), value(1), value(2)])
    }
}

/// From 0 for equal colours to nearly 1.
pub fn contrast(a: [f32; 3], b: [f32; 3]) -> f32 {
    let difference: f32 = (0..3).map(|at| (a[at] - b[at]).abs()).sum();
    difference / (a.iter().chain(&b).sum::<f32>() + 2.0 * DARK)
}

/// A histogram of chromaticity, which shading does not change.
#[derive(Clone, Debug)]
pub struct Histogram([f32; BINS * BINS]);

impl Histogram {
    pub const EMPTY: Self = Self([0.0; BINS * BINS]);

    pub fn push(&mut self, [red, green, blue]: [f32; 3]) {
        let scale = 9.0 / (red + green + blue + DARK);
        let place = |difference: f32| {
            let last = (BINS - 1) as f32;
            let place = (difference * scale + 0.5 * last).clamp(0.0, last - 1e-3);
            let bin = place as u8;
            (usize::from(bin), place - f32::from(bin))
        };
        let ((row, down), (column, across)) =
            (place(red - green), place(0.5 * (red + green) - blue));
        for (row, weight) in [(row, 1.0 - down), (row + 1, down)] {
            self.0[row * BINS + column] += weight * (1.0 - across);
            self.0[row * BINS + column + 1] += weight * across;
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, term)| *sum += term);
    }

    /// The histograms' intersection, from 0 to 1. Without colours, nothing tells two regions apart.
    pub fn overlap(&self, other: &Self) -> f32 {
        let [own, others] = [self, other].map(|all| all.0.iter().sum::<f32>());
        let shared: f32 = self.0.iter().zip(&other.0).map(|(a, b)| (a * others).min(b * own)).sum();
        if own > 0.0 { shared / (own * others) } else { 1.0 }
    }
}
