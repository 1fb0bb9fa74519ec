//! An object on a table, as a Kinect sees it: lit, cropped, noisy, and with holes in its depth.

use cfk_core::{Frame, Intrinsics};
use ndarray::{Array2, Array3};
use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use super::objects::{Object, paint, wave};
use super::solid::{Vector, along, dot, unit};

/// Renders `object` from `turn` degrees round it and `elevation` degrees above the table.
pub fn render(object: &Object, turn: f32, elevation: f32, random: &mut Pcg64Mcg) -> Frame {
    let Intrinsics { fx: focal, cx, cy, .. } = Intrinsics::KINECT;
    let (width, height) = (random.random_range(88..104), random.random_range(88..104));
    let (target, radius) = bounds(object);
    let distance = radius * focal / random.random_range(42.0..47.0);
    let (sin_turn, cos_turn) = turn.to_radians().sin_cos();
    let (sin_up, cos_up) = (elevation + random.random_range(-4.0..4.0)).to_radians().sin_cos();
    let forward = [-cos_up * sin_turn, -sin_up, -cos_up * cos_turn];
    let right = [cos_turn, 0.0, -sin_turn];
    let down = [sin_up * sin_turn, -cos_up, sin_up * cos_turn];
    let sideways = along([0.0, 1.1, 0.0], right, random.random_range(-0.9..0.9));
    let scene = Scene {
        object,
        eye: along(target, forward, -distance),
        light: unit(along(sideways, forward, -0.7)),
        brightness: random.random_range(0.9..1.1),
        table: paint(
            random.random(),
            random.random_range(0.02..0.12),
            random.random_range(0.7..0.9),
        ),
    };
    let mut offset = |side: usize| random.random_range(-3..=3) as f32 - (side / 2) as f32;
    let (left, top) = (offset(width), offset(height));

    let mut color = Array3::zeros((height, width, 3));
    let (mut depth, mut mask) = (Array2::zeros((height, width)), Array2::default((height, width)));
    for row in 0..height {
        let start = along(forward, down, (row as f32 + top) / focal);
        for column in 0..width {
            // The ray advances one unit along the optical axis, so distances along it are depths.
            let sample = scene.trace(along(start, right, (column as f32 + left) / focal));
            let noise =
                random.random::<u64>().to_le_bytes().map(|byte| f32::from(byte) / 255.0 - 0.5);
            for channel in 0..3 {
                color[[row, column, channel]] =
                    (255.0 * sample.color[channel] + 7.0 * noise[channel]) as u8;
            }
            // A depth camera loses surfaces that it sees edge on, and its error grows with Z².
            let is_hole = sample.facing < 0.22 + 0.25 * noise[3] || noise[4] + noise[5] > 0.92;
            let error = (noise[6] + noise[7]) * 3e-6 * sample.depth * sample.depth;
            depth[[row, column]] =
                if is_hole { 0.0 } else { f32::from((sample.depth + error) as u16) };
            mask[[row, column]] = sample.is_object;
        }
    }
    let corner = Some([cx + left, cy + top]);
    Frame { color: Some(color), depth: Some(depth), mask: Some(mask), corner, ..Frame::default() }
}

/// The middle of the object, and about how far it reaches from there.
fn bounds(object: &Object) -> (Vector, f32) {
    let reach = |axis: usize| {
        object
            .solids
            .iter()
            .map(|(solid, _)| solid.centre[axis].abs() + solid.reach(axis))
            .fold(0.0, f32::max)
    };
    let middle = reach(1) / 2.0;
    ([0.0, middle, 0.0], middle.hypot(reach(0).max(reach(2))))
}

struct Scene<'a> {
    object: &'a Object,
    eye: Vector,
    light: Vector,
    brightness: f32,
    table: Vector,
}

struct Sample {
    color: Vector,
    depth: f32,
    /// The cosine between the surface's normal and the line of sight.
    facing: f32,
    is_object: bool,
}

impl Scene<'_> {
    fn trace(&self, ray: Vector) -> Sample {
        let (mut depth, mut normal, mut part) = (-self.eye[1] / ray[1], [0.0, 1.0, 0.0], None);
        for (solid, is_accent) in &self.object.solids {
            if let Some(hit) = solid.hit(self.eye, ray).filter(|hit| hit.0 < depth) {
                (depth, normal, part) = (hit.0, unit(hit.1), Some(*is_accent));
            }
        }
        let point = along(self.eye, ray, depth);
        let normal = along([0.0; 3], normal, -dot(normal, ray).signum());
        let lifted = along(point, normal, 0.5);
        let sunlight = dot(normal, self.light);
        let is_lit = sunlight > 0.0
            && self.object.solids.iter().all(|(solid, _)| solid.hit(lifted, self.light).is_none());
        let sunlight = if is_lit { sunlight } else { 0.0 };
        let facing = -dot(normal, ray);
        let (albedo, gloss) = match part {
            Some(is_accent) => (self.object.albedo(point, is_accent), self.object.gloss),
            None => {
                let grain = 1.0 + 0.025 * wave(0.05 * point[0] + 0.3 * wave(0.006 * point[2]));
                (self.table.map(|value| value * grain), 0.0)
            }
        };
        let mirrored = dot(along(ray, normal, 2.0 * facing), self.light).max(0.0);
        let highlight = gloss * sunlight * mirrored.powi(16);
        let shade = self.brightness * (0.36 + 0.1 * normal[1] + 0.16 * facing + 0.45 * sunlight);
        Sample {
            color: albedo.map(|value| value * shade + highlight),
            depth,
            facing,
            is_object: part.is_some(),
        }
    }
}
