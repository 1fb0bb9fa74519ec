//! Surfaces that go on behind something nearer.

use super::graph::{Border, Graph, Region};
use super::grid::Grid;
use super::patches::NONE;
use super::support::Support;
use super::vector::{Vector, along, dot, length};

/// In metres.
const WIDEST_OCCLUDER: f32 = 0.25;
/// A smaller patch has no reliable plane.
const LEAST_CELLS: f32 = 12.0;
/// The cosine between the normals of two pieces of one surface.
const PARALLEL: f32 = 0.95;

/// Follows each patch's plane rightwards and down where something hides it, and records in the
/// graph where it comes out as another. `faces` are the regions before the graph joined any.
pub fn link_hidden(
    graph: &mut Graph,
    grid: &Grid,
    labels: &[u32],
    faces: &[Region],
    supports: &[Support],
) {
    let normals = Vec::from_iter(faces.iter().enumerate().map(|(label, face)| {
        let support = supports.get(label.wrapping_sub(1)).map(|support| support.normal);
        (face.cells() >= LEAST_CELLS).then(|| face.plane().1).or(support)
    }));
    for (at, &label) in
        labels.iter().enumerate().filter(|(_, label)| **label as usize > supports.len())
    {
        let Some(normal) = normals[label as usize] else { continue };
        for (side, step) in [1, 3].into_iter().zip(grid.layout.steps()) {
            if labels[at + step] != label
                && let Some(other) = follow(grid, labels, &normals, (at, normal), side)
            {
                let [own, other] = [label, other].map(|patch| graph.sets.find(patch));
                if own != other {
                    graph.meet(own, other, Border { continued: 1.0, ..Border::default() });
                }
            }
        }
    }
}

/// The patch that carries on the plane through a cell, after cells that are in front of it.
fn follow(
    grid: &Grid,
    labels: &[u32],
    normals: &[Option<Vector>],
    (at, normal): (usize, Vector),
    side: usize,
) -> Option<u32> {
    let (start, mut is_hidden) = (grid.point(at), false);
    let slack = 0.004 + 2.0 * grid.noise_at(start[2]);
    let reach = (WIDEST_OCCLUDER * grid.camera.fx / start[2]) as usize;
    let cells = grid.layout.ray(at, side).take(reach).filter(|&other| labels[other] != NONE);
    for (count, other) in cells.enumerate() {
        let offset = along(grid.point(other), start, -1.0);
        let (height, gap) = (dot(normal, offset), length(offset));
        let tolerance = slack + 0.05 * gap;
        if height > tolerance {
            is_hidden = true;
        } else if is_hidden {
            let beyond = normals[labels[other] as usize]?;
            let is_level = dot(beyond, offset).abs().max(-height) < tolerance;
            return (is_level && dot(normal, beyond) > PARALLEL && gap < WIDEST_OCCLUDER)
                .then_some(labels[other]);
        } else if count > 0 {
            // The first cell may be on the crease at the foot of what hides it.
            break;
        }
    }
    None
}
