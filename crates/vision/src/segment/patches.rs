//! Smooth patches of surface, which end at steps and creases.

use super::grid::Grid;
use crate::object::components::Sets;

/// The label of a hole, or of a cell that is in no patch yet.
pub const NONE: u32 = 0;
/// The bends, beyond their noise, at which a patch ends.
const CONCAVE: f32 = 0.08;
const CONVEX: f32 = 0.18;

/// A label for each cell.
pub struct Patches {
    pub labels: Vec<u32>,
    /// The labels in use, with [`NONE`].
    pub count: usize,
    /// For each cell, the one whose tangent plane stands for it. A cell on a crease has none of its own.
    pub anchors: Vec<u32>,
}

impl Patches {
    /// The connected regions that have no crease.
    pub fn smooth(grid: &Grid) -> Self {
        let (layout, pitch, [across, down]) = (grid.layout, grid.layout.pitch(), &grid.bends);
        let is_bent = layout.map([across.here(), down.here(), grid.depth.here()], |[a, b, z]| {
            let ((low, high), slack) =
                (if a < b { (a, b) } else { (b, a) }, 0.8 * grid.bend_noise(z));
            f32::from((z <= 0.0) | (low < -CONCAVE - slack) | (high > CONVEX + slack))
        });
        // A cell between two bent ones is left out too, which closes the narrow gaps in a crease.
        let [left_and_right, above_and_below] = [(1, 0), (pitch, 1)].map(|(step, axis)| {
            let links = &grid.links[axis];
            let inputs =
                [is_bent.before(step), is_bent.after(step), links.before(step), links.here()];
            layout.map(inputs, |[before, after, back, on]| back * before + on * after)
        });
        let inputs = [is_bent.here(), left_and_right.here(), above_and_below.here()];
        let is_smooth = layout.map(inputs, |[own, a, b]| f32::from(2.0 * own + a + b < 2.0));
        let anchors = (0..layout.len() as u32).collect();
        let mut patches = Self { labels: vec![NONE; layout.len()], count: 1, anchors };
        patches.add_regions(grid, |at| is_smooth[at] > 0.0);
        patches
    }

    /// Makes a patch of each connected region of wanted cells that are in none.
    pub fn add_regions(&mut self, grid: &Grid, is_wanted: impl Fn(usize) -> bool) {
        let (pitch, [across, down]) = (grid.layout.pitch(), &grid.links);
        let (mut sets, first, labels) = (Sets::default(), self.count as u32, &mut self.labels);
        for at in pitch..labels.len() - pitch {
            if labels[at] != NONE || !is_wanted(at) {
                continue;
            }
            let (left, above) = (labels[at - 1], labels[at - pitch]);
            let joins_left = left >= first && across[at - 1] > 0.0;
            let joins_above = above >= first && down[at - pitch] > 0.0;
            labels[at] = match (joins_left, joins_above) {
                (true, true) if left != above => first + sets.join(left - first, above - first),
                (true, _) => left,
                (false, true) => above,
                (false, false) => first + sets.add(),
            };
        }
        let (numbers, count) = sets.numbered();
        for label in labels.iter_mut().filter(|label| **label >= first) {
            *label = first + numbers[(*label - first) as usize];
        }
        self.count += count;
    }

    /// Each patch's cells.
    pub fn members(&self) -> Members {
        let mut ends = vec![0; self.count + 1];
        for run in self.labels.chunk_by(|a, b| a == b) {
            ends[run[0] as usize + 1] += run.len();
        }
        (1..ends.len()).for_each(|label| ends[label] += ends[label - 1]);
        let (mut cells, mut at) = (vec![0; self.labels.len()], 0);
        for run in self.labels.chunk_by(|a, b| a == b) {
            let end = &mut ends[run[0] as usize];
            cells[*end..][..run.len()].iter_mut().zip(at..).for_each(|(cell, at)| *cell = at);
            (*end, at) = (*end + run.len(), at + run.len() as u32);
        }
        Members { cells, ends }
    }
}

/// Cells, sorted by their labels.
pub struct Members {
    cells: Vec<u32>,
    ends: Vec<usize>,
}

impl Members {
    /// Of any label but [`NONE`].
    pub fn of(&self, label: usize) -> &[u32] {
        &self.cells[self.ends[label - 1]..self.ends[label]]
    }
}
