//! Points and directions in the camera's frame.

pub type Vector = [f32; 3];

pub fn dot(a: Vector, b: Vector) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

pub fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

/// `from + distance · direction`.
pub fn along(from: Vector, direction: Vector, distance: f32) -> Vector {
    std::array::from_fn(|axis| from[axis] + distance * direction[axis])
}

pub fn length(vector: Vector) -> f32 {
    dot(vector, vector).sqrt()
}

pub fn unit(vector: Vector) -> Vector {
    along([0.0; 3], vector, length(vector).recip())
}
