//! Whole frames of several objects, with the truth about each pixel.

use cfk_core::{Frame, Intrinsics, Row};
use cfk_vision::Region;
use ndarray::Array2;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::objects::Object;
use super::scene::{Placed, Scene, View};
use super::solid::Shape;

/// Objects on a table before a wall. Lengths are millimetres: x is to the right, y up from the
/// table, and z towards the camera.
pub struct Tabletop {
    /// What is in the scene.
    pub items: Vec<Item>,
    /// The camera, which looks at the origin.
    pub camera: Intrinsics,
    /// The frame's height and width.
    pub size: (usize, usize),
    /// From the camera to the origin.
    pub distance: f32,
    /// The camera's angle above the table, in degrees.
    pub elevation: f32,
    /// Decides the light and the noise.
    pub seed: u64,
}

/// One object of a [`Tabletop`].
#[derive(Clone)]
pub struct Item {
    /// Its category, if it has one.
    pub label: Option<String>,
    /// The middle of its base.
    pub place: [f32; 3],
    /// About the vertical, in degrees.
    pub turn: f32,
    object: Object,
}

impl Item {
    /// A box of a width, height and depth. `hue` runs from 0 to 1.
    pub fn block(size: [f32; 3], place: [f32; 3], hue: f32) -> Self {
        Self::plain(Shape::Block, size, place, hue)
    }

    /// An upright cylinder.
    pub fn can(size: [f32; 3], place: [f32; 3], hue: f32) -> Self {
        Self::plain(Shape::Cone(1.0), size, place, hue)
    }

    /// An open vessel, whose rim is `flare` times as wide as its base.
    pub fn cup(size: [f32; 3], flare: f32, place: [f32; 3], hue: f32) -> Self {
        Self::plain(Shape::Tube(flare), size, place, hue)
    }

    fn plain(shape: Shape, size: [f32; 3], place: [f32; 3], hue: f32) -> Self {
        Self { label: None, place, turn: 0.0, object: Object::plain(shape, size, hue) }
    }
}

impl Tabletop {
    /// As a Kinect sees `items` from 0.9 m, 40° above the table.
    pub fn new(items: Vec<Item>) -> Self {
        let (camera, size) = (Intrinsics::KINECT, (480, 640));
        Self { items, camera, size, distance: 900.0, elevation: 40.0, seed: 0 }
    }

    /// Packs objects round the origin, where they hide and nearly touch each other.
    pub(super) fn crowded(
        objects: impl Iterator<Item = (Object, Option<String>)>,
        random: &mut Pcg64Mcg,
    ) -> Self {
        let mut items: Vec<Item> = Vec::new();
        for (object, label) in objects {
            let mut places = (0..).map(|attempt| {
                let reach = 150.0 + attempt as f32;
                [1.5, 0.0, 0.9].map(|side| side * reach * random.random_range(-1.0..1.0))
            });
            let is_free = |[x, _, z]: &[f32; 3]| {
                items.iter().all(|Item { place, object: other, .. }| {
                    (x - place[0]).hypot(z - place[2]) > object.footprint() + other.footprint()
                })
            };
            let place = places.find(is_free).expect("the table has no end");
            items.push(Item { label, place, turn: random.random_range(0.0..360.0), object });
        }
        Self { distance: 750.0, seed: random.random(), ..Self::new(items) }
    }

    /// The label and the box of each item that shows in the image that [`render`](Self::render) gives.
    pub fn rows(&self, items: &Array2<u16>) -> Vec<Row> {
        let row = |(number, item): (u16, &Item)| {
            let (rows, columns) =
                Region::of_mask(&items.mapv(|at| at == number)).ok()?.at(items.dim());
            let bounds = [columns.start, rows.start, columns.len(), rows.len()].map(|at| at as i32);
            Some(Row { label: item.label.clone(), ..Row::default() }.boxed(bounds))
        };
        (1..).zip(&self.items).filter_map(row).collect()
    }

    /// The frame, and an image that is k on the k-th item, from 1, and 0 elsewhere.
    pub fn render(&self) -> (Frame, Array2<u16>) {
        let place = |item: &Item| Placed::new(item.object.clone(), item.place, item.turn);
        let objects = Vec::from_iter(self.items.iter().map(place));
        let random = &mut Pcg64Mcg::seed_from_u64(self.seed);
        let view = View::of([0.0; 3], self.distance, 0.0, self.elevation);
        let mut scene = Scene::new(&objects, view, random);
        scene.wall = Some(-450.0);
        let (frame, objects) = scene.photograph(&self.camera, self.size, random);
        (Frame { camera: Some(self.camera), ..frame }, objects)
    }
}
