//! Objects on a table, as a Kinect sees them: lit, noisy, and with holes in their depth.

use cfk_core::{Frame, Intrinsics};
use ndarray::{Array2, Array3};
use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use super::objects::{Object, paint, wave};
use super::solid::{Hit, Vector, along, dot, unit};

/// Renders `object` from `turn` degrees round it and `elevation` degrees above the table.
pub fn render(object: Object, turn: f32, elevation: f32, random: &mut Pcg64Mcg) -> Frame {
    let Intrinsics { fx: focal, cx, cy, .. } = Intrinsics::KINECT;
    let (width, height) = (random.random_range(88..104), random.random_range(88..104));
    let (target, radius) = bounds(&object);
    let distance = radius * focal / random.random_range(42.0..47.0);
    let view = View::of(target, distance, turn, elevation + random.random_range(-4.0..4.0));
    let objects = [Placed::new(object, [0.0; 3], 0.0)];
    let scene = Scene::new(&objects, view, random);
    let mut offset = |side: usize| random.random_range(-3..=3) as f32 - (side / 2) as f32;
    let (left, top) = (offset(width), offset(height));
    let camera = Intrinsics { cx: -left, cy: -top, ..Intrinsics::KINECT };
    let (frame, objects) = scene.photograph(&camera, (height, width), random);
    Frame { mask: Some(objects.mapv(|at| at > 0)), corner: Some([cx + left, cy + top]), ..frame }
}

/// Where a camera is, and its axes.
#[derive(Clone, Copy)]
pub struct View {
    eye: Vector,
    forward: Vector,
    right: Vector,
    down: Vector,
}

impl View {
    /// From `turn` degrees round the target and `elevation` degrees above it.
    pub fn of(target: Vector, distance: f32, turn: f32, elevation: f32) -> Self {
        let (sin_turn, cos_turn) = turn.to_radians().sin_cos();
        let (sin_up, cos_up) = elevation.to_radians().sin_cos();
        let forward = [-cos_up * sin_turn, -sin_up, -cos_up * cos_turn];
        let right = [cos_turn, 0.0, -sin_turn];
        let down = [sin_up * sin_turn, -cos_up, sin_up * cos_turn];
        Self { eye: along(target, forward, -distance), forward, right, down }
    }
}

/// An object, moved and turned about the vertical.
pub struct Placed {
    object: Object,
    place: Vector,
    /// The sine and the cosine.
    turn: (f32, f32),
    /// A sphere round it.
    bounds: (Vector, f32),
}

impl Placed {
    pub fn new(object: Object, place: Vector, degrees: f32) -> Self {
        let (middle, radius) = bounds(&object);
        let bounds = (along(place, middle, 1.0), 1.5 * radius);
        Self { object, place, turn: degrees.to_radians().sin_cos(), bounds }
    }

    /// A point of the scene in the object's own frame.
    fn local(&self, point: Vector) -> Vector {
        turned(along(point, self.place, -1.0), self.turn)
    }

    /// The nearest hit, and whether it has the accent colour.
    fn hit(&self, origin: Vector, ray: Vector) -> Option<(Hit, bool)> {
        let (offset, radius) = (along(self.bounds.0, origin, -1.0), self.bounds.1);
        if dot(offset, offset) - dot(offset, ray).powi(2) / dot(ray, ray) > radius * radius {
            return None;
        }
        let (origin, ray) = (self.local(origin), turned(ray, self.turn));
        let hits = self
            .object
            .solids
            .iter()
            .filter_map(|(solid, is_accent)| Some((solid.hit(origin, ray)?, *is_accent)));
        let ((distance, normal), is_accent) = hits.min_by(|a, b| a.0.0.total_cmp(&b.0.0))?;
        Some(((distance, turned(normal, (-self.turn.0, self.turn.1))), is_accent))
    }
}

fn turned([x, y, z]: Vector, (sin, cos): (f32, f32)) -> Vector {
    [cos * x + sin * z, y, cos * z - sin * x]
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

pub struct Scene<'a> {
    objects: &'a [Placed],
    view: View,
    light: Vector,
    brightness: f32,
    table: Vector,
    /// The z of a wall that faces the camera.
    pub wall: Option<f32>,
}

struct Sample {
    color: Vector,
    depth: f32,
    /// The cosine between the surface's normal and the line of sight.
    facing: f32,
    /// Counted from 1.
    object: u16,
}

impl<'a> Scene<'a> {
    pub fn new(objects: &'a [Placed], view: View, random: &mut Pcg64Mcg) -> Self {
        let sideways = along([0.0, 1.1, 0.0], view.right, random.random_range(-0.9..0.9));
        Self {
            objects,
            view,
            light: unit(along(sideways, view.forward, -0.7)),
            brightness: random.random_range(0.9..1.1),
            table: paint(
                random.random(),
                random.random_range(0.02..0.12),
                random.random_range(0.7..0.9),
            ),
            wall: None,
        }
    }

    /// The colour and depth, and each pixel's object from 1.
    pub fn photograph(
        &self,
        camera: &Intrinsics,
        (height, width): (usize, usize),
        random: &mut Pcg64Mcg,
    ) -> (Frame, Array2<u16>) {
        let View { forward, right, down, .. } = self.view;
        let mut color = Array3::zeros((height, width, 3));
        let (mut depth, mut objects) =
            (Array2::zeros((height, width)), Array2::zeros((height, width)));
        for row in 0..height {
            let start = along(forward, down, (row as f32 - camera.cy) / camera.fy);
            for column in 0..width {
                // The ray advances one unit along the optical axis, so distances along it are depths.
                let sample =
                    self.trace(along(start, right, (column as f32 - camera.cx) / camera.fx));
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
                objects[[row, column]] = sample.object;
            }
        }
        (Frame { color: Some(color), depth: Some(depth), ..Frame::default() }, objects)
    }

    fn trace(&self, ray: Vector) -> Sample {
        let eye = self.view.eye;
        let (mut depth, mut normal, mut part) = (-eye[1] / ray[1], [0.0, 1.0, 0.0], None);
        let wall = self.wall.map(|wall| (wall - eye[2]) / ray[2]);
        if let Some(wall) = wall.filter(|&wall| wall > 0.0 && !(0.0..wall).contains(&depth)) {
            (depth, normal) = (wall, [0.0, 0.0, 1.0]);
        }
        for (number, placed) in (1..).zip(self.objects) {
            if let Some((hit, is_accent)) = placed.hit(eye, ray).filter(|(hit, _)| hit.0 < depth) {
                (depth, normal, part) = (hit.0, unit(hit.1), Some((number, placed, is_accent)));
            }
        }
        let point = along(eye, ray, depth);
        let normal = along([0.0; 3], normal, -dot(normal, ray).signum());
        let lifted = along(point, normal, 0.5);
        let sunlight = dot(normal, self.light);
        let is_lit = sunlight > 0.0
            && self.objects.iter().all(|placed| placed.hit(lifted, self.light).is_none());
        let sunlight = if is_lit { sunlight } else { 0.0 };
        let facing = -dot(normal, ray);
        let (albedo, gloss) = match part {
            Some((_, placed, is_accent)) => {
                (placed.object.albedo(placed.local(point), is_accent), placed.object.gloss)
            }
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
            object: part.map_or(0, |(number, ..)| number),
        }
    }
}
