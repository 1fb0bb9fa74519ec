//! Vertices and faces as stored, and the points that are drawn from them.

use cfk_core::{Cloud, Error, Result, ensure};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::header::ensure_point_count;
use crate::content::ensure_memory;

/// A mesh, or a cloud if it has no triangles.
#[derive(Debug, Default)]
pub struct Geometry {
    pub points: Vec<[f64; 3]>,
    pub triangles: Vec<[u32; 3]>,
}

impl From<Vec<[f64; 3]>> for Geometry {
    fn from(points: Vec<[f64; 3]>) -> Self {
        Self { points, triangles: Vec::new() }
    }
}

impl Geometry {
    /// A mesh in which each three points are a triangle.
    pub fn from_corners(points: Vec<[f64; 3]>) -> Self {
        let triangles = (0..(points.len() / 3) as u32).map(|at| [3 * at, 3 * at + 1, 3 * at + 2]);
        Self { triangles: triangles.collect(), points }
    }

    /// Adds a polygon as a fan of triangles.
    pub fn add_face(&mut self, corners: &[u32]) {
        if let [first, rest @ ..] = corners {
            self.triangles.extend(rest.windows(2).map(|edge| [*first, edge[0], edge[1]]));
        }
    }

    pub fn validated(self) -> Result<Self> {
        let count = self.points.len();
        ensure_point_count(count)?;
        ensure!(self.points.iter().any(Cloud::is_finite), Input, "the cloud has no finite points");
        if let Some(corner) = self.triangles.as_flattened().iter().find(|&&at| at as usize >= count)
        {
            refuse!("a face uses vertex {corner} (counting from 0), and there are only {count}");
        }
        Ok(self)
    }

    /// A mesh's finite vertices, or a cloud's points less those that mean no reading.
    pub fn into_points(mut self) -> Vec<[f64; 3]> {
        if self.triangles.is_empty() {
            return Cloud::readings(self.points);
        }
        self.points.retain(Cloud::is_finite);
        self.points
    }

    /// The cloud of its points, or of `samples` that are drawn from a mesh.
    pub fn into_cloud(self, samples: usize, seed: u64) -> Result<Cloud> {
        if self.triangles.is_empty() {
            return Cloud::of_all(&self.into_points());
        }
        let drawing = |error: Error| error.in_context(format_args!("to draw {samples} points"));
        ensure_memory(samples * Cloud::BYTES_PER_POINT).map_err(drawing)?;
        Cloud::of_all(&self.sample(samples, seed))
    }

    /// `count` points spread evenly by area, or the vertices if there is no area or `count` is 0.
    fn sample(self, count: usize, seed: u64) -> Vec<[f64; 3]> {
        let mut total = 0.0;
        let running_area = self.triangles.iter().map(|&triangle| {
            let [_, u, v] = self.corner_and_edges(triangle);
            let normal = [(1, 2), (2, 0), (0, 1)].map(|(a, b)| u[a] * v[b] - u[b] * v[a]);
            let area = normal.iter().map(|part| part * part).sum::<f64>().sqrt();
            total += if area.is_finite() { area } else { 0.0 };
            total
        });
        let running_area: Vec<f64> = running_area.collect();
        if count == 0 || total == 0.0 {
            return self.into_points();
        }
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let draw = |stratum: usize| {
            // One point in each equal share of the area leaves no part of the mesh bare by chance.
            let share = (stratum as f64 + random.random::<f64>()) / count as f64;
            let area = (share * total).min(total.next_down());
            let triangle = self.triangles[running_area.partition_point(|&end| end <= area)];
            let [corner, u, v] = self.corner_and_edges(triangle);
            let (a, b): (f64, f64) = random.random();
            let (a, b) = if a + b > 1.0 { (1.0 - a, 1.0 - b) } else { (a, b) };
            [0, 1, 2].map(|axis| corner[axis] + a * u[axis] + b * v[axis])
        };
        (0..count).map(draw).collect()
    }

    fn corner_and_edges(&self, triangle: [u32; 3]) -> [[f64; 3]; 3] {
        let [corner, second, third] = triangle.map(|at| self.points[at as usize]);
        let edge = |end: [f64; 3]| [0, 1, 2].map(|axis| end[axis] - corner[axis]);
        [corner, edge(second), edge(third)]
    }
}
