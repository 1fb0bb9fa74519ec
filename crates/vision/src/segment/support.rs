//! Support planes: tables, shelves, floors and walls.

use super::grid::Grid;
use super::patches::{Members, NONE, Patches};
use super::vector::{Vector, along, dot, length};
use crate::object::plane::{Pixel, Plane, PlaneFit};
use crate::sampling::evenly;

/// How far a table may depart from its plane, in metres, beside the sensor's noise.
const FLATNESS: f32 = 0.002;
/// Cells. A smaller patch is noise, and is given up.
const LEAST_PATCH: usize = 4;
/// The cells of a patch that may start a plane.
const LEAST_PLANE: usize = 150;
const MOST_PLANES: usize = 8;
/// The patches that are tried, from the largest down.
const MOST_FITS: usize = 16;
/// A plane this long, in metres, is not the side of an object.
const LEAST_LENGTH: f32 = 0.6;
/// Between pieces of one plane, in metres.
const WIDEST_GAP: f32 = 0.2;
/// The cells that a patch is judged by.
const SAMPLES: usize = 256;

/// A plane that is no object.
#[derive(Clone, Copy, Debug)]
pub struct Support {
    /// The a, b and c of its inverse depth a·column + b·row + c.
    pub slopes: [f32; 3],
    /// A unit vector, on the camera's side.
    pub normal: Vector,
    /// From the camera.
    pub distance: f32,
    /// The standard deviation of its cells' inverse depth.
    pub noise: f32,
}

impl Support {
    fn new(plane: &Plane, grid: &Grid, cells: &[Pixel]) -> Self {
        let slopes @ [a, b, c] = plane.coefficients().map(|value| value as f32);
        let camera = grid.camera;
        let away = [a * camera.fx, b * camera.fy, c + a * camera.cx + b * camera.cy];
        let mut errors =
            Vec::from_iter(cells.iter().map(|cell| (plane.lead(cell) / cell[2]).abs()));
        let noise = 1.48 * *errors.select_nth_unstable_by(cells.len() / 2, f64::total_cmp).1 as f32;
        let distance = length(away).recip();
        Self { slopes, normal: along([0.0; 3], away, -distance), distance, noise }
    }

    pub fn height(&self, point: Vector) -> f32 {
        dot(self.normal, point) + self.distance
    }

    /// At a place in the grid.
    pub fn inverse_depth(&self, row: f32, column: f32) -> f32 {
        self.slopes[0] * column + self.slopes[1] * row + self.slopes[2]
    }

    /// How much the inverse depth of a point on the plane may differ from the plane's.
    pub fn tolerance(&self, inverse_depth: f32) -> f32 {
        FLATNESS * inverse_depth / self.distance + 2.5 * self.noise
    }

    /// The same as a height, at a depth.
    pub fn margin(&self, depth: f32) -> f32 {
        self.tolerance(depth.recip()) * depth * self.distance
    }

    /// How far a cell is in front of the plane, in tolerances.
    pub fn lead(&self, grid: &Grid, at: usize) -> f32 {
        let ((row, column), inverse) = (grid.layout.place(at), grid.inverse[at]);
        (inverse - self.inverse_depth(row as f32, column as f32)) / self.tolerance(inverse)
    }
}

/// The plane that says which way is up: the largest that could be a table or a floor under an
/// upright camera, or else the largest.
pub fn ground(supports: &[Support]) -> Option<&Support> {
    supports.iter().find(|support| support.normal[1] < -0.5).or(supports.first())
}

/// Finds the planes, and gives their cells the labels from 1. The other patches follow them.
pub fn separate(grid: &Grid, patches: &mut Patches) -> Vec<Support> {
    let members = patches.members();
    let mut order =
        Vec::from_iter((1..patches.count).filter(|&at| members.of(at).len() >= LEAST_PATCH));
    order.sort_by_key(|&patch| std::cmp::Reverse(members.of(patch).len()));
    let (mut supports, mut owners) = (Vec::new(), vec![None; patches.count]);
    for &patch in order.iter().take(MOST_FITS) {
        if owners[patch].is_some() || supports.len() == MOST_PLANES {
            continue;
        }
        let Some(support) = fit(grid, members.of(patch)) else { continue };
        let free = order.iter().copied().filter(|&other| other != patch && owners[other].is_none());
        let coplanar = gather(&support, grid, &members, patch, free);
        if is_large(grid, &members, &coplanar) {
            coplanar.iter().for_each(|&patch| owners[patch] = Some(supports.len()));
            supports.push(support);
        }
    }
    patches.labels.fill(NONE);
    patches.count = supports.len() + 1;
    for patch in order {
        let cells = members.of(patch).iter().map(|&at| at as usize);
        if let Some(plane) = owners[patch] {
            let flat = cells.filter(|&at| supports[plane].lead(grid, at) < 1.5);
            flat.for_each(|at| patches.labels[at] = plane as u32 + 1);
        } else {
            cells.for_each(|at| patches.labels[at] = patches.count as u32);
            patches.count += 1;
        }
    }
    supports
}

fn sample(cells: &[u32], most: usize) -> impl Iterator<Item = usize> {
    evenly(cells, cells.len().min(most)).map(|at| at as usize)
}

fn fit(grid: &Grid, cells: &[u32]) -> Option<Support> {
    if cells.len() < LEAST_PLANE {
        return None;
    }
    let pixel = |at| {
        let (row, column) = grid.layout.place(at);
        [column as f64, row as f64, grid.depth[at].into()]
    };
    let pixels = Vec::from_iter(sample(cells, SAMPLES).map(pixel));
    let tolerance = (0.005 + 3.0 * f64::from(grid.noise) * pixels[pixels.len() / 2][2]).min(0.05);
    let plane =
        Plane::fit(&pixels, &PlaneFit { hypotheses: 16, tolerance, ..PlaneFit::default() })?;
    let inliers = pixels.iter().filter(|pixel| plane.lead(pixel).abs() < tolerance).count();
    let support = Support::new(&plane, grid, &pixels);
    (2 * inliers > pixels.len() && support.noise < 4.0 * grid.noise + 0.002).then_some(support)
}

/// A patch and those of `others` that lie in its plane, each near one before it. Far from a wall,
/// its plane passes through objects by chance.
fn gather(
    support: &Support,
    grid: &Grid,
    members: &Members,
    patch: usize,
    others: impl Iterator<Item = usize>,
) -> Vec<usize> {
    let points = |patch: usize, most| sample(members.of(patch), most).map(|at| grid.point(at));
    let (mut patches, mut known) = (vec![patch], Vec::from_iter(points(patch, SAMPLES)));
    for other in others.filter(|&other| holds(support, grid, members.of(other))) {
        let is_near = |point: Vector| {
            let reach = WIDEST_GAP + 0.05 * point[2];
            known
                .iter()
                .map(|&own| along(own, point, -1.0))
                .any(|gap| dot(gap, gap) < reach * reach)
        };
        if points(other, 4 + members.of(other).len() / 64).any(is_near) {
            patches.push(other);
            known.extend(points(other, members.of(other).len().div_ceil(16).min(SAMPLES)));
        }
    }
    patches
}

/// Whether a patch lies in the plane.
fn holds(support: &Support, grid: &Grid, cells: &[u32]) -> bool {
    let near = sample(cells, 8).filter(|&at| support.lead(grid, at).abs() < 1.5).count();
    let slopes = sample(cells, 8).map(|at| grid.slopes.each_ref().map(|slopes| slopes[at]));
    let [a, b] = slopes
        .fold([0.0; 2], |[a, b], [across, down]| [a + across, b + down])
        .map(|sum| sum / cells.len().min(8) as f32);
    let tilt =
        (a - support.slopes[0]).hypot(b - support.slopes[1]) * grid.camera.fx * support.distance;
    4 * near >= 3 * cells.len().min(8) && tilt < 0.5
}

/// About the greatest distance between two points.
fn span(points: &[Vector]) -> f32 {
    let farthest = |from: Vector| {
        let distances = points.iter().map(|&point| (length(along(point, from, -1.0)), point));
        distances.max_by(|a, b| a.0.total_cmp(&b.0)).expect("a patch has cells")
    };
    farthest(farthest(points[0]).1).0
}

/// Whether coplanar patches are longer than an object, or fill the view from side to side.
fn is_large(grid: &Grid, members: &Members, patches: &[usize]) -> bool {
    let largest = members.of(patches[0]).len();
    // The sides of boxes in a row are coplanar too, but a plane that objects divide leaves the view.
    let reach = |patch: usize| {
        let mut sides = 0_u8;
        for at in sample(members.of(patch), SAMPLES) {
            let ((row, column), layout) = (grid.layout.place(at), grid.layout);
            let [across, down] = [(column, layout.columns), (row, layout.rows)]
                .map(|(at, side)| u8::from(10 * at < side) | u8::from(10 * at >= 9 * side) << 1);
            sides |= across | down << 2;
        }
        sides
    };
    let (mut points, mut sides, mut cells) = (Vec::new(), 0, 0);
    for &patch in patches.iter().take_while(|&&patch| 8 * members.of(patch).len() > largest) {
        let reached = reach(patch);
        if patch == patches[0] || reached != 0 {
            points.extend(sample(members.of(patch), SAMPLES).map(|at| grid.point(at)));
            (sides, cells) = (sides | reached, cells + members.of(patch).len());
        }
    }
    let fills_view = sides.count_ones() >= 3 && 5 * cells > grid.layout.len();
    let leaves_view = sides.count_ones() >= 2 && 10 * cells > grid.layout.len();
    let least = if leaves_view { 0.7 * LEAST_LENGTH } else { LEAST_LENGTH };
    let own = &points[..largest.min(SAMPLES)];
    fills_view || (span(&points) > least && span(own) > 0.5 * LEAST_LENGTH)
}
