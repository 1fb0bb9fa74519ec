//! Gives the cells on creases and edges to the patches beside them.

use super::grid::Grid;
use super::patches::{NONE, Patches};
use super::support::Support;

/// Each cell joins the neighbour whose tangent plane passes nearest to it. What no patch reaches,
/// such as a thin part, becomes a patch of its own.
pub fn grow(grid: &Grid, supports: &[Support], patches: &mut Patches) {
    let Patches { labels, anchors, .. } = patches;
    let mut open =
        Vec::from_iter((0..labels.len()).filter(|&at| labels[at] == NONE && grid.depth[at] > 0.0));
    let mut joined = Vec::new();
    // Good fits go first, so that a patch does not get round a crease before its neighbour is there.
    for metres in [0.002, 0.002, 0.004, 0.008, 0.016, 0.016] {
        open.retain(|&at| {
            let (inverse, mut best) = (grid.inverse[at], None);
            let mut least = metres * inverse * inverse + 2.0 * grid.noise;
            for (other, is_linked) in grid.neighbours(at) {
                let error = match labels[other] as usize {
                    0 => continue,
                    plane if plane <= supports.len() => {
                        let lead = supports[plane - 1].lead(grid, at).abs();
                        if lead < 1.0 { 0.0 } else { continue }
                    }
                    _ if is_linked => {
                        let (row, column) = grid.layout.place(at);
                        let tangent = grid.tangent(anchors[other] as usize);
                        (tangent[0] * column as f32 + tangent[1] * row as f32 + tangent[2]
                            - inverse)
                            .abs()
                    }
                    _ => continue,
                };
                if error < least {
                    (least, best) = (error, Some(other));
                }
            }
            joined.extend(best.map(|other| (at, other)));
            best.is_none()
        });
        for (at, other) in joined.drain(..) {
            (labels[at], anchors[at]) = (labels[other], anchors[other]);
        }
    }
    patches.add_regions(grid, |at| grid.depth[at] > 0.0);
}
