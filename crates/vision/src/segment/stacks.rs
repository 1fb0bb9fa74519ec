//! Stacked objects whose sides are flush, and so have no crease between them there.

use super::graph::{Border, Graph, Region};
use super::grid::Grid;
use super::patches::Patches;
use super::vector::{Vector, along, dot};

/// Of a face whose plane may cut.
const LEAST_CELLS: f32 = 40.0;
/// The cells along which that face meets what stands on it.
const LEAST_CREASE: f32 = 5.0;

/// A convex object has nothing in front of any of its faces. Where a group of patches has, this
/// cuts its patches along that face's plane. `faces` are the regions before `graph` joined any.
///
/// Returns, if it cut any, the first patch of each patch's group.
pub fn cut(
    grid: &Grid,
    faces: &[Region],
    graph: &mut Graph,
    patches: &mut Patches,
) -> Option<Vec<u32>> {
    let groups = Vec::from_iter((0..patches.count as u32).map(|patch| graph.sets.find(patch)));
    let mut planes: Vec<Option<(f32, Vector, Vector)>> = vec![None; patches.count];
    for (patch, face) in faces.iter().enumerate().filter(|(_, face)| face.cells() >= LEAST_CELLS) {
        let (group, centre) = (groups[patch], face.centre);
        let (thickness, normal) = face.plane();
        let noise = grid.noise_at(centre[2]);
        let crease = |&(other, border): &(u32, Border)| {
            let height = dot(normal, along(faces[other as usize].centre, centre, -1.0));
            border.behind + border.concave * f32::from(height > 0.008 + 2.0 * noise)
        };
        let own = face.borders.iter().filter(|(other, _)| groups[*other as usize] == group);
        let crease: f32 = own.map(crease).sum();
        let best = &mut planes[group as usize];
        if thickness < 0.0015 + 1.5 * noise && crease > best.map_or(LEAST_CREASE, |best| best.0) {
            *best = Some((crease, normal, along(centre, normal, 0.003 + 2.0 * noise)));
        }
    }
    planes.iter().flatten().next()?;
    let is_above = |at: usize, patch: u32| {
        let plane = planes[groups[patch as usize] as usize];
        plane.is_some_and(|(_, normal, origin)| {
            dot(normal, along(grid.point(at), origin, -1.0)) > 0.0
        })
    };
    let mut firsts = groups.clone();
    let (mut upper_patches, mut upper_groups) =
        (vec![None; patches.count], vec![None; patches.count]);
    for (at, label) in patches.labels.iter_mut().enumerate() {
        if is_above(at, *label) {
            let group = groups[*label as usize];
            *label = *upper_patches[*label as usize].get_or_insert_with(|| {
                let new = firsts.len() as u32;
                firsts.push(*upper_groups[group as usize].get_or_insert(new));
                new
            });
        }
    }
    patches.count = firsts.len();
    Some(firsts)
}
