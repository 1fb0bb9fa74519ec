//! Masks at the size of the depth image, decided pixel by pixel only along their borders.

use cfk_core::Frame;

use super::grid::{DepthImage, Grid};
use super::patches::{NONE, Patches};
use super::support::Support;

/// A pixel that is further than this fraction of its depth from every surface is in no object.
const STRAY: f32 = 0.04;
/// The cost of being judged by a cell's depth, where its tangent plane curves away.
const UNTILTED: f32 = 0.003;

/// Each pixel's object, given each cell's.
pub fn upsample(
    image: DepthImage,
    grid: &Grid,
    supports: &[Support],
    patches: &Patches,
    objects: &[u16],
) -> Vec<u16> {
    let (layout, stride, pitch) = (grid.layout, grid.stride, grid.layout.pitch());
    let (mut labels, mut rivals) = (vec![0; image.values.len()], Rivals::default());
    let side = (stride as f32).recip();
    let in_cells = |pixel: usize| (pixel as i32 as f32 + 0.5) * side - 0.5;
    let band = stride * image.width;
    let mut is_mixed = vec![false; layout.columns];
    for (row, (labels, depths)) in
        labels.chunks_mut(band).zip(image.values.chunks(band)).enumerate()
    {
        let first = layout.index(row, 0);
        // The cell itself comes first, and then the nearest.
        let around = [first, first - pitch, first + pitch].map(|at| [at, at - 1, at + 1]);
        is_mixed.fill(false);
        for &other in around.as_flattened() {
            let pairs = objects[first..].iter().zip(&objects[other..]);
            is_mixed
                .iter_mut()
                .zip(pairs)
                .for_each(|(is_mixed, (own, other))| *is_mixed |= own != other);
        }
        for (column, (&is_mixed, &own)) in is_mixed.iter().zip(&objects[first..]).enumerate() {
            if own == 0 && !is_mixed {
                continue;
            }
            let columns = column * stride..image.width.min((column + 1) * stride);
            let lines = labels.chunks_exact_mut(image.width).zip(depths.chunks_exact(image.width));
            if !is_mixed {
                lines.for_each(|(labels, _)| labels[columns.clone()].fill(own));
                continue;
            }
            rivals.gather(
                around.as_flattened().iter().map(|at| at + column),
                grid,
                supports,
                patches,
                objects,
            );
            let in_holes = if patches.labels[first + column] == NONE { own } else { 0 };
            for (y, (labels, depths)) in (row * stride..).zip(lines) {
                for x in columns.clone() {
                    labels[x] = match Frame::is_distance(depths[x]) {
                        true => rivals.nearest(in_cells(y), in_cells(x), 1e3 / depths[x]),
                        false => in_holes,
                    };
                }
            }
        }
    }
    labels
}

/// The surfaces round a cell.
#[derive(Default)]
struct Rivals {
    support: Option<Support>,
    surfaces: Vec<Surface>,
}

struct Surface {
    patch: u32,
    object: u16,
    tangent: [f32; 3],
    inverse_depth: f32,
}

impl Rivals {
    fn gather(
        &mut self,
        cells: impl Iterator<Item = usize>,
        grid: &Grid,
        supports: &[Support],
        patches: &Patches,
        objects: &[u16],
    ) {
        self.support = None;
        self.surfaces.clear();
        for at in cells.filter(|&at| patches.labels[at] != NONE) {
            let patch = patches.labels[at];
            if let Some(support) = supports.get(patch as usize - 1) {
                self.support.get_or_insert(*support);
            } else if self.surfaces.iter().all(|known| known.patch != patch) {
                let tangent = grid.tangent(patches.anchors[at] as usize);
                self.surfaces.push(Surface {
                    patch,
                    object: objects[at],
                    tangent,
                    inverse_depth: grid.inverse[at],
                });
            }
        }
    }

    /// The object of the surface that passes nearest to a pixel.
    fn nearest(&self, row: f32, column: f32, inverse_depth: f32) -> u16 {
        let (mut least, mut best) = (STRAY * inverse_depth, 0);
        if let Some(support) = &self.support {
            let lead = (inverse_depth - support.inverse_depth(row, column)).abs();
            if lead < 0.7 * support.tolerance(inverse_depth) {
                return 0;
            }
            // A support's plane is known far better than a tangent.
            least = least.min(3.0 * lead);
        }
        for surface @ Surface { tangent: [a, b, c], .. } in &self.surfaces {
            let untilted = (surface.inverse_depth - inverse_depth).abs() + UNTILTED * inverse_depth;
            let error = (a * column + b * row + c - inverse_depth).abs().min(untilted);
            if error < least {
                (least, best) = (error, surface.object);
            }
        }
        best
    }
}
