//! The automatic mask: what stands in front of the background in a crop round one object.

use std::ops::Range;
use std::sync::OnceLock;

use cfk_core::Frame;
use ndarray::{Array2, ArrayView2, Axis, Zip, s};

use super::components::components;
use super::pixels::pixels;
use super::plane::{Pixel, Plane, PlaneFit};
use crate::depth::holes::fill_holes;
use crate::sampling::evenly;

/// How far in front of the background the object starts, as a fraction of the background's depth.
const LEAD: f64 = 0.012;
/// The border that is expected to show the background, as a fraction of each side.
const BORDER: usize = 8;
/// Anything under this fraction of the image is noise on a surface that fills it.
const LEAST_FRACTION: usize = 50;
/// The pixels that layers and planes are judged on.
const SAMPLES: usize = 1024;
/// A ratio of depths with next to nothing between them separates two layers.
const GAP: f64 = 1.15;
/// A surface that curves away from a plane is seen up to this fraction of its depth behind it.
const JUST_BEHIND: f64 = 0.05;

/// The object's pixels, unless nothing in the image can be told from it. `filled` keeps the depth
/// with its holes filled, if that was needed.
pub fn foreground(depth: ArrayView2<f32>, filled: &OnceLock<Array2<f32>>) -> Option<Array2<bool>> {
    let (interior, all) = (Interior::of(depth.dim()), pixels(depth, |_| true));
    let sample = Vec::from_iter(evenly(&all, all.len().min(SAMPLES)));
    let limit = far_limit(&sample, &interior)?;
    // A background that was removed, or is out of range, leaves an edge that is mostly holes.
    let holes = edge(depth.dim()).filter(|&place| !Frame::is_distance(depth[place])).count();
    let is_cut_out = holes > depth.nrows() + depth.ncols();
    let before_plane = || {
        let mut border = all;
        border.retain(|pixel| pixel[2] <= limit && interior.sides_outside(pixel) > 0);
        let plane = Plane::fit(&border, &PlaneFit::default())
            .filter(|plane| is_background(plane, depth, limit, &sample))?;
        let filled = filled.get_or_init(|| fill_holes(depth));
        let in_front = Zip::indexed(filled).map_collect(|(row, column), &depth| {
            let pixel = [column as f64, row as f64, depth.into()];
            pixel[2] <= limit && plane.lead(&pixel) > LEAD
        });
        main_pieces(&in_front, depth, &interior)
    };
    let near_layer = || (is_cut_out || limit.is_finite()).then(|| nearer_than(limit, depth));
    let object = (!is_cut_out).then(before_plane).flatten().or_else(near_layer)?;
    Some(with_enclosed(&object))
}

/// The image without its border.
struct Interior {
    rows: Range<usize>,
    columns: Range<usize>,
}

impl Interior {
    fn of((height, width): (usize, usize)) -> Self {
        let inner = |side: usize| side.div_ceil(BORDER)..side - side.div_ceil(BORDER);
        Self { rows: inner(height), columns: inner(width) }
    }

    /// 0 in the interior, 2 in a corner of the border, and 1 in the rest of it.
    fn sides_outside(&self, &[column, row, _]: &Pixel) -> usize {
        usize::from(!self.rows.contains(&(row as usize)))
            + usize::from(!self.columns.contains(&(column as usize)))
    }
}

fn edge((height, width): (usize, usize)) -> impl Iterator<Item = (usize, usize)> {
    let sides = (0..height).flat_map(move |row| [(row, 0), (row, width - 1)]);
    sides.chain((0..width).flat_map(move |column| [(0, column), (height - 1, column)]))
}

/// The depth in the first gap behind the front of the interior, or infinity if there is no gap.
fn far_limit(sample: &[Pixel], interior: &Interior) -> Option<f64> {
    let inner = sample.iter().filter(|pixel| interior.sides_outside(pixel) == 0);
    let mut inner = Vec::from_iter(inner.map(|pixel| pixel[2]));
    let quartile = inner.len().checked_sub(1)? / 4;
    let front = *inner.select_nth_unstable_by(quartile, f64::total_cmp).1;
    let mut behind = Vec::from_iter(sample.iter().map(|pixel| pixel[2]).filter(|&z| z >= front));
    behind.sort_unstable_by(f64::total_cmp);
    // A sensor scatters a few pixels between the two sides of a step.
    let strays = sample.len() / 100 + 1;
    let gap = behind.iter().zip(behind.iter().skip(strays)).find(|&(near, far)| *far > GAP * near);
    Some(gap.map_or(f64::INFINITY, |(near, _)| GAP * near))
}

/// In a tight crop the border's plane may be a part of the object. The background is seen round the
/// object rather than in the middle, and does not curve away behind its plane.
fn is_background(plane: &Plane, depth: ArrayView2<f32>, limit: f64, sample: &[Pixel]) -> bool {
    let (interior, tolerance) = (Interior::of(depth.dim()), PlaneFit::default().tolerance);
    let (mut seen, mut inliers, mut just_behind) = ([0; 3], [0; 3], 0);
    for pixel in sample {
        let (zone, lead) = (interior.sides_outside(pixel), plane.lead(pixel));
        seen[zone] += 1;
        inliers[zone] += usize::from(lead.abs() < tolerance);
        just_behind += usize::from(-JUST_BEHIND < lead && lead <= -tolerance);
    }
    // The inliers' fractions of the border and of the interior, over a common denominator.
    let (border, inner) = ((inliers[1] + inliers[2]) * seen[0], inliers[0] * (seen[1] + seen[2]));
    let is_flat_object = || 2 * inliers[0] > seen[0] && has_outline(plane, limit, depth);
    let is_wide = || 4 * inliers[2] > seen[2] && !is_flat_object();
    6 * just_behind < inliers.iter().sum() && (border > 2 * inner || (border > inner && is_wide()))
}

/// Whether the plane and what lies beyond `limit` alternate along many rows or columns, as they do
/// across fingers or a board. The edge of a table crosses each line once.
fn has_outline(plane: &Plane, limit: f64, depth: ArrayView2<f32>) -> bool {
    let tolerance = PlaneFit::default().tolerance;
    // For each line, whether the far layer was the last seen, and how many runs there were.
    let mut lines = [depth.nrows(), depth.ncols()].map(|count| vec![(None, 0); count]);
    Zip::indexed(depth).for_each(|(row, column), &z| {
        let is_far = f64::from(z) > limit;
        let lead = plane.lead(&[column as f64, row as f64, z.into()]);
        if !is_hole(z) && (is_far || lead.abs() < tolerance) {
            for (lines, at) in lines.iter_mut().zip([row, column]) {
                let (last, runs) = &mut lines[at];
                *runs += usize::from(last.replace(is_far) != Some(is_far));
            }
        }
    });
    lines.iter().any(|lines| 3 * lines.iter().filter(|(_, runs)| *runs > 2).count() > lines.len())
}

/// The component with the most of the interior, and those mostly in the interior that only holes
/// separate from it.
fn main_pieces(
    in_front: &Array2<bool>,
    depth: ArrayView2<f32>,
    interior: &Interior,
) -> Option<Array2<bool>> {
    let (pieces, count) = components(in_front.view());
    let areas = |pieces: ArrayView2<u32>| {
        let mut areas = vec![0; count];
        pieces.for_each(|&piece| areas[piece as usize] += 1);
        areas
    };
    let whole = areas(pieces.view());
    let inner = areas(pieces.slice(s![interior.rows.clone(), interior.columns.clone()]));
    let main = (1..count).filter(|&piece| inner[piece] > 0).max_by_key(|&piece| inner[piece])?;
    let mut kept = Vec::from_iter((0..count).map(|at| at > 0 && 2 * inner[at] > whole[at]));
    kept[main] = true;
    if kept.iter().filter(|&&on| on).count() > 1 {
        let bridged = Zip::from(in_front).and(depth).map_collect(|on, &z| on | is_hole(z));
        let mut groups = vec![0; count];
        Zip::from(&pieces)
            .and(&components(bridged.view()).0)
            .for_each(|&piece, &group| groups[piece as usize] = group);
        kept.iter_mut().zip(&groups).for_each(|(on, &group)| *on &= group == groups[main]);
    }
    let area: usize = whole.iter().zip(&kept).filter(|(_, on)| **on).map(|(area, _)| area).sum();
    (area * LEAST_FRACTION >= depth.len()).then(|| pieces.mapv(|piece| kept[piece as usize]))
}

/// The pixels up to a depth, and the holes between two of them in a row or a column. Other holes
/// are the shadow that the object casts on the background.
fn nearer_than(limit: f64, depth: ArrayView2<f32>) -> Array2<bool> {
    let is_near = |z: f32| !is_hole(z) && f64::from(z) <= limit;
    let mut near = depth.mapv(is_near);
    for axis in [Axis(0), Axis(1)] {
        Zip::from(near.lanes_mut(axis)).and(depth.lanes(axis)).for_each(|mut near, depth| {
            let mut start = None;
            for (at, &z) in depth.iter().enumerate().filter(|&(_, &z)| !is_hole(z)) {
                if let Some(start) = start.filter(|_| is_near(z)) {
                    (start..at).for_each(|hole| near[hole] = true);
                }
                start = is_near(z).then_some(at + 1);
            }
        });
    }
    near
}

/// Adds what the object cuts off from the image's edge, like the bottom of a bowl.
fn with_enclosed(object: &Array2<bool>) -> Array2<bool> {
    let (regions, count) = components(object.mapv(|on| !on).view());
    let mut is_open = vec![false; count];
    edge(object.dim()).for_each(|place| is_open[regions[place] as usize] = !object[place]);
    regions.mapv(|region| !is_open[region as usize])
}

fn is_hole(depth: f32) -> bool {
    !Frame::is_distance(depth)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: (usize, usize) = (120, 80);

    /// The mask of an object, given by its depth, before a background.
    #[track_caller]
    fn check(object: impl Fn(f32, f32) -> Option<f32>, background: impl Fn(f32, f32) -> f32) {
        let at = |(row, column): (usize, usize)| (column as f32, row as f32);
        let depth = Array2::from_shape_fn(SIZE, |place| {
            let (x, y) = at(place);
            object(x, y).unwrap_or_else(|| background(x, y))
        });
        let expected = Array2::from_shape_fn(SIZE, |place| object(at(place).0, at(place).1));
        let found = foreground(depth.view(), &OnceLock::new());
        let found = found.unwrap_or_else(|| Array2::from_elem(SIZE, true));
        let wrong = found.iter().zip(&expected).filter(|(on, z)| **on != z.is_some()).count();
        assert_eq!(wrong, 0);
    }

    /// Three fingers reach the top and the sides, and a thumb lies in front of the flat palm.
    fn hand(x: f32, y: f32) -> Option<f32> {
        let is_thumb = (x - 40.0).hypot(y - 85.0) < 18.0;
        (y > 55.0 || x % 32.0 < 16.0).then_some(if is_thumb { 785.0 } else { 820.0 + 0.1 * x })
    }

    #[test]
    fn a_hand_that_fills_the_border_is_kept_whole() {
        check(hand, |_, _| 3200.0);
        check(hand, |x, y| if x < 50.0 { 1170.0 + y } else { 3200.0 });
        check(hand, |x, _| if x % 32.0 < 22.0 { 0.0 } else { 3200.0 });
    }

    #[test]
    fn a_round_object_that_touches_every_side_keeps_its_rim() {
        let egg = |x: f32, y: f32| {
            let inside = 1.0 - ((x - 39.5) / 42.0).powi(2) - ((y - 59.5) / 63.0).powi(2);
            (inside > 0.0).then(|| 800.0 - 50.0 * inside.sqrt())
        };
        check(egg, |x, y| 1500.0 + 300.0 * (0.2 * x).sin() * (0.3 * y).cos());
    }

    #[test]
    fn a_cylinder_that_fills_the_crop_is_all_object() {
        let can = |x: f32, _| Some(800.0 - 50.0 * (1.0 - ((x - 39.5) / 40.0).powi(2)).sqrt());
        check(can, |_, _| unreachable!());
    }

    #[test]
    fn pieces_that_holes_separate_are_one_object() {
        // The middle of these holes is nearest to the wall, so filling them joins nothing.
        let depth = Array2::from_shape_fn(SIZE, |(row, column)| match (row, column) {
            (45..75, 30..50) => 0.0,
            (25..45 | 75..100, 30..50) => 760.0,
            _ => 800.0,
        });
        let found = foreground(depth.view(), &OnceLock::new()).unwrap();
        assert!(found.iter().zip(&depth).all(|(&on, &z)| z == 0.0 || on == (z == 760.0)));
        let cut_out = |x: f32, y: f32| (x > 20.0 && x < 60.0 && y > 9.0 && y < 99.0).then_some(y);
        check(|x, y| cut_out(x, y).map(|y| 700.0 * f32::from(y % 30.0 > 5.0)), |_, _| 0.0);
    }
}
