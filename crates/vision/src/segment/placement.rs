//! Where an object is, and how large.

use super::moments::Moments;
use super::support::Support;
use super::vector::{Vector, along, cross, dot, unit};

/// This fraction of the points at each end of an axis are taken for noise.
const STRAYS: usize = 300;
/// The first points, which decide how the box is turned.
const TURNED: usize = 384;
/// An object that comes this near to a support, in metres, stands on it.
const STANDING: f32 = 0.012;

/// The visible surface of an object, in metres in the camera's frame: x right, y down and z forward.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Placement {
    /// The mean of its points.
    pub position: [f32; 3],
    /// The sides of the oriented box round them, from the longest down.
    pub extent: [f32; 3],
    /// A unit vector along each of those sides.
    pub axes: [[f32; 3]; 3],
}

impl Placement {
    /// The box is upright on the ground, unless one on the principal axes is much smaller, as for
    /// something that leans. `sample` is even and not empty, and `points` are of the outline.
    pub(super) fn of(sample: &[Vector], mut points: Vec<Vector>, ground: Option<&Support>) -> Self {
        let mut moments = Moments::EMPTY;
        sample.iter().for_each(|&point| moments.push(point));
        points.extend(sample);
        let heights =
            ground.map(|ground| range(&points, ground.normal).map(|at| at + ground.distance));
        if let Some(ground) = ground {
            // Noise puts some of the table round an object's foot into its mask.
            let is_clear =
                |&point: &Vector| ground.height(point).abs() > 2.0 * ground.margin(point[2]);
            if 2 * points.iter().filter(|point| is_clear(point)).count() > points.len() {
                points.retain(is_clear);
            }
        }
        let points = points.as_slice();
        let side = |axis: Vector| {
            let [low, high] = range(points, axis);
            (high - low, axis)
        };
        let upright = ground.zip(heights).map(|(ground, [low, high])| {
            // Nor can its foot be told from the table.
            let height = if low.abs() < STANDING { high.max(0.0) } else { high - low };
            let [first, second] =
                least_rectangle(&points[..points.len().min(TURNED)], ground.normal).map(side);
            [first, second, (height, ground.normal)]
        });
        let principal = moments.axes().map(|(_, axis)| side(axis));
        // Seen from two sides, a box's points fit as well in one that is turned onto their diagonal.
        let volume =
            |sides: &[(f32, Vector); 3]| sides.iter().map(|side| side.0 + 0.01).product::<f32>();
        let mut sides = upright
            .filter(|upright| 0.6 * volume(upright) < volume(&principal))
            .unwrap_or(principal);
        sides.sort_by(|a, b| b.0.total_cmp(&a.0));
        Self {
            position: moments.mean(),
            extent: sides.map(|side| side.0),
            axes: sides.map(|side| side.1),
        }
    }
}

fn range(points: &[Vector], axis: Vector) -> [f32; 2] {
    let mut values = Vec::from_iter(points.iter().map(|&point| dot(point, axis)));
    let strays = values.len() / STRAYS;
    [strays, values.len() - 1 - strays]
        .map(|rank| *values.select_nth_unstable_by(rank, f32::total_cmp).1)
}

/// The axes of the rectangle of least perimeter round the points, as seen from above.
fn least_rectangle(points: &[Vector], up: Vector) -> [Vector; 2] {
    let across = unit(cross(up, if up[0].abs() < 0.7 { [1.0, 0.0, 0.0] } else { [0.0, 1.0, 0.0] }));
    let ahead = cross(up, across);
    let axes = |degrees: f32| {
        let (sin, cos) = degrees.to_radians().sin_cos();
        [(cos, sin), (-sin, cos)].map(|(a, b)| along(along([0.0; 3], across, a), ahead, b))
    };
    let length = |axis: Vector| {
        let values = points.iter().map(|&point| dot(point, axis));
        let (low, high) = values.fold((f32::MAX, f32::MIN), |(low, high), value| {
            (if value < low { value } else { low }, if value > high { value } else { high })
        });
        high - low
    };
    let best = |from: f32, step: f32, count: u8| {
        let angles = (0..count).map(|at| from + step * f32::from(at));
        let sizes = angles.map(|angle| (axes(angle).map(length).iter().sum::<f32>(), angle));
        sizes.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(from, |(_, angle)| angle)
    };
    axes(best(best(0.0, 7.5, 12) - 4.5, 1.5, 7))
}
