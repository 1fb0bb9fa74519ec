//! Cells that belong to the object round them.

use super::grid::Grid;
use super::patches::NONE;

/// Adds to each object the holes between two of its cells, as on a shiny surface, and the floor of
/// a container, which is level with the table.
pub fn fill(grid: &Grid, objects: &mut [u16], patches: &mut [u32]) {
    let mut votes = vec![0_u16; objects.len()];
    let mut filled = Vec::new();
    for at in (0..objects.len()).filter(|&at| objects[at] > 0) {
        for (side, step) in [1, 3].into_iter().zip(grid.layout.steps()) {
            if objects[at + step] > 0 {
                continue;
            }
            let (mut gap, longest) =
                (grid.layout.ray(at, side), (0.3 * grid.camera.fx / grid.depth[at]) as usize);
            let Some(end) = gap.by_ref().take(longest).find(|&other| objects[other] > 0) else {
                continue;
            };
            if objects[end] != objects[at] {
                continue;
            }
            let gap = (at + step..end).step_by(step);
            let is_holes = gap.clone().all(|other| patches[other] == NONE);
            // What shows through a handle lies well behind both of its sides.
            let links = &grid.links[side / 2];
            if is_holes || links[at] + links[end - step] > 0.0 {
                for other in gap {
                    if is_holes || std::mem::replace(&mut votes[other], objects[at]) == objects[at]
                    {
                        filled.push((other, at));
                    }
                }
            }
        }
    }
    for (at, source) in filled {
        objects[at] = objects[source];
        if patches[at] != NONE {
            patches[at] = patches[source];
        }
    }
}
