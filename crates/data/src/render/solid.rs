//! The solids that objects are built from, and where a ray meets them.

/// x and z lie in the table, and y is up.
pub type Vector = [f32; 3];

pub fn dot(a: Vector, b: Vector) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// `from + distance · direction`.
pub fn along(from: Vector, direction: Vector, distance: f32) -> Vector {
    [0, 1, 2].map(|axis| from[axis] + distance * direction[axis])
}

pub fn unit(vector: Vector) -> Vector {
    along([0.0; 3], vector, dot(vector, vector).sqrt().recip())
}

/// A shape that spans −1 to 1 on each axis. Cones and tubes have the given radius at the top.
#[derive(Clone, Copy)]
pub enum Shape {
    Ball,
    Block,
    Cone(f32),
    /// A cone without its top, such as a cup.
    Tube(f32),
    /// An open band that stands on its edge, such as a handle.
    Ring,
}

/// A shape, stretched and moved.
#[derive(Clone, Copy)]
pub struct Solid {
    pub shape: Shape,
    pub centre: Vector,
    pub half_size: Vector,
}

/// The distance along a ray, and a normal there of any length and sign.
pub type Hit = (f32, Vector);

impl Solid {
    /// How far it extends from its centre along an axis.
    pub fn reach(&self, axis: usize) -> f32 {
        match self.shape {
            Shape::Cone(top) | Shape::Tube(top) if axis != 1 => self.half_size[axis] * top.max(1.0),
            _ => self.half_size[axis],
        }
    }

    /// The nearest hit in front of `origin`.
    #[inline]
    pub fn hit(&self, origin: Vector, direction: Vector) -> Option<Hit> {
        let shrink = |vector: Vector| [0, 1, 2].map(|axis| vector[axis] / self.half_size[axis]);
        let (origin, direction) = (shrink(along(origin, self.centre, -1.0)), shrink(direction));
        let stand = |[x, y, z]: Vector| [x, z, y];
        let (distance, normal) = match self.shape {
            Shape::Ball => ball(origin, direction),
            Shape::Block => block(origin, direction),
            Shape::Cone(top) => {
                lid(origin, direction, top).or_else(|| wall(origin, direction, top))
            }
            Shape::Tube(top) => wall(origin, direction, top),
            Shape::Ring => wall(stand(origin), stand(direction), 1.0)
                .map(|(distance, normal)| (distance, stand(normal))),
        }?;
        (distance > 0.0).then(|| (distance, shrink(normal)))
    }
}

/// The roots of a·t² + 2·b·t + c, the lesser first.
fn roots(a: f32, b: f32, c: f32) -> Option<[f32; 2]> {
    let square = b * b - a * c;
    (square > 0.0).then(|| [-1.0, 1.0].map(|sign| (sign * a.signum() * square.sqrt() - b) / a))
}

fn ball(origin: Vector, direction: Vector) -> Option<Hit> {
    let [near, _] =
        roots(dot(direction, direction), dot(origin, direction), dot(origin, origin) - 1.0)?;
    Some((near, along(origin, direction, near)))
}

fn block(origin: Vector, direction: Vector) -> Option<Hit> {
    let face =
        |axis: usize, side: f32| (side * direction[axis].signum() - origin[axis]) / direction[axis];
    let (near, far) =
        ([0, 1, 2].map(|axis| face(axis, -1.0)), [0, 1, 2].map(|axis| face(axis, 1.0)));
    let entry = near[0].max(near[1]).max(near[2]);
    (entry < far[0].min(far[1]).min(far[2]))
        .then(|| (entry, near.map(|near| f32::from(near == entry))))
}

fn lid(origin: Vector, direction: Vector, radius: f32) -> Option<Hit> {
    let distance = (1.0 - origin[1]) / direction[1];
    let [x, _, z] = along(origin, direction, distance);
    (x * x + z * z < radius * radius).then_some((distance, [0.0, 1.0, 0.0]))
}

fn wall(origin: Vector, direction: Vector, top: f32) -> Option<Hit> {
    let slope = (top - 1.0) / 2.0;
    let radius = |height: f32| 1.0 + slope * (height + 1.0);
    let (start, growth) = (radius(origin[1]), slope * direction[1]);
    let flat = |a: Vector, b: Vector| a[0] * b[0] + a[2] * b[2];
    let (a, b) =
        (flat(direction, direction) - growth * growth, flat(origin, direction) - start * growth);
    roots(a, b, flat(origin, origin) - start * start)?.into_iter().find_map(|distance| {
        let [x, y, z] = along(origin, direction, distance);
        (distance > 0.0 && y.abs() <= 1.0).then_some((distance, [x, -slope * radius(y), z]))
    })
}
