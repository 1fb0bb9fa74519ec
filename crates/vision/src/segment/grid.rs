//! The depth image as a coarse grid of surface elements.

use cfk_core::{Frame, Intrinsics};

use super::field::{Field, Layout};
use super::vector::Vector;

/// Cells to a radian, whatever the camera: one is 7 mm wide at a metre.
pub const CELLS_PER_RADIAN: f32 = 140.0;

/// About as many as a view of 100° by 80° has.
const MOST_CELLS: usize = 1 << 16;
/// The tangent of 68°. A surface that turns further from the camera may be a step.
const STEEPEST: f32 = 2.5;
/// Far away, noise would otherwise hide even the corner of a room.
const MOST_BEND_NOISE: f32 = 0.3;

/// A depth image in millimetres, and its camera with the principal point counted from its first pixel.
#[derive(Clone, Copy)]
pub struct DepthImage<'a> {
    pub values: &'a [f32],
    pub width: usize,
    pub camera: Intrinsics,
}

impl DepthImage<'_> {
    pub fn height(&self) -> usize {
        self.values.len() / self.width
    }
}

/// Lengths are metres. Pairs are across the image, and then down it.
pub struct Grid {
    pub layout: Layout,
    /// The side of a cell in pixels.
    pub stride: usize,
    /// The camera whose pixels are the cells.
    pub camera: Intrinsics,
    /// 0 in a hole.
    pub depth: Field,
    /// Inverse depth, which is linear on a plane and has the same noise at any distance.
    pub inverse: Field,
    /// The standard deviation of `inverse`.
    pub noise: f32,
    /// 1 where the surface goes on to the next cell, and 0 at a step or a hole.
    pub links: [Field; 2],
    /// The change of `inverse` from one cell to the next.
    pub slopes: [Field; 2],
    /// About the angle that the normal turns through over two cells: positive where it is convex.
    pub bends: [Field; 2],
}

impl Grid {
    pub fn new(image: DepthImage) -> Self {
        let Intrinsics { fx, fy, cx, cy } = image.camera;
        let least = (image.values.len() / MOST_CELLS).isqrt().max(1);
        let stride = (((fx * fy).sqrt() / CELLS_PER_RADIAN).round() as usize).max(least);
        let [rows, columns] = [image.height(), image.width].map(|side| side.div_ceil(stride));
        let (layout, side) = (Layout { rows, columns }, stride as f32);
        let [cx, cy] = [cx, cy].map(|centre| (centre + 0.5) / side - 0.5);
        let camera = Intrinsics { fx: fx / side, fy: fy / side, cx, cy };
        let depth = downsample(image, layout, stride);
        let inverse = layout.map([depth.here()], |[z]| if z > 0.0 { z.recip() } else { 0.0 });
        let noise = noise(layout, &inverse);
        let focal = [camera.fx, camera.fy];
        let links = [0, 1].map(|axis| links(layout, &inverse, axis, focal[axis], noise));
        let slopes = [0, 1].map(|axis| slopes(layout, &inverse, &links, axis));
        let bends = bends(layout, &camera, [&depth, &inverse], &links, &slopes);
        Self { layout, stride, camera, depth, inverse, noise, links, slopes, bends }
    }

    #[inline]
    pub fn point(&self, index: usize) -> Vector {
        let ((row, column), z) = (self.layout.place(index), self.depth[index]);
        let Intrinsics { fx, fy, cx, cy } = self.camera;
        [(column as f32 - cx) / fx * z, (row as f32 - cy) / fy * z, z]
    }

    /// The standard deviation of a depth.
    pub fn noise_at(&self, depth: f32) -> f32 {
        self.noise * depth * depth
    }

    /// About the standard deviation of a bend.
    pub fn bend_noise(&self, depth: f32) -> f32 {
        (self.noise * self.camera.fx * depth).min(MOST_BEND_NOISE)
    }

    /// The a, b and c of the inverse depth a·column + b·row + c on a cell's tangent plane.
    #[inline]
    pub fn tangent(&self, index: usize) -> [f32; 3] {
        let ((row, column), [a, b]) = (self.layout.place(index), &self.slopes);
        [a[index], b[index], self.inverse[index] - a[index] * column as f32 - b[index] * row as f32]
    }

    /// The four cells round one, each with whether the surface goes on to it.
    #[inline]
    pub fn neighbours(&self, index: usize) -> [(usize, bool); 4] {
        let ([across, down], pitch) = (&self.links, self.layout.pitch());
        [
            (index - 1, across[index - 1] > 0.0),
            (index + 1, across[index] > 0.0),
            (index - pitch, down[index - pitch] > 0.0),
            (index + pitch, down[index] > 0.0),
        ]
    }
}

/// Each cell's mean depth. A cell on a step takes the side that has more of it.
fn downsample(image: DepthImage, layout: Layout, stride: usize) -> Field {
    /// A cell whose depths differ by this fraction is on a step.
    const STEP: f32 = 0.03;
    let mut depth = Field::zeros(layout);
    let mut totals = [(); 4].map(|()| vec![0.0; image.width]);
    for (row, band) in image.values.chunks(stride * image.width).enumerate() {
        let [sums, counts, least, most] = totals.each_mut().map(|all| &mut all[..image.width]);
        [&mut *sums, counts, most].into_iter().for_each(|all| all.fill(0.0));
        least.fill(f32::MAX);
        for line in band.chunks_exact(image.width) {
            for (at, &z) in line.iter().enumerate() {
                let is_valid = (z > 0.0) & (z < f32::INFINITY);
                let (low, high) = if is_valid { (z, z) } else { (f32::MAX, 0.0) };
                sums[at] += high;
                counts[at] += f32::from(is_valid);
                least[at] = if low < least[at] { low } else { least[at] };
                most[at] = if high > most[at] { high } else { most[at] };
            }
        }
        for column in 0..layout.columns {
            let span = column * stride..image.width.min((column + 1) * stride);
            let (mut sum, mut count, mut near, mut far) = (0.0, 0.0, f32::MAX, 0.0);
            for at in span.clone() {
                (sum, count) = (sum + sums[at], count + counts[at]);
                near = if least[at] < near { least[at] } else { near };
                far = if most[at] > far { most[at] } else { far };
            }
            if far - near > STEP * near {
                let mut sides = [(0.0, 0.0); 2];
                let pixels = band.chunks_exact(image.width).flat_map(|line| &line[span.clone()]);
                for &z in pixels.filter(|&&z| Frame::is_distance(z)) {
                    let side = &mut sides[usize::from(2.0 * z > near + far)];
                    *side = (side.0 + z, side.1 + 1.0);
                }
                // A steep surface has no empty range of depths, and is averaged whole.
                let means = sides.map(|(sum, count)| sum / count);
                if means[1] - means[0] > 0.7 * (far - near) {
                    (sum, count) = sides[usize::from(sides[1].1 > sides[0].1)];
                }
            }
            if count > 0.0 {
                depth[layout.index(row, column)] = 1e-3 * sum / count;
            }
        }
    }
    depth
}

/// From second differences, most of which are on smooth surfaces.
fn noise(layout: Layout, inverse: &Field) -> f32 {
    /// A third of a millimetre at a metre: no real surface is smoother.
    const LEAST: f32 = 3e-4;
    let pitch = layout.pitch();
    let cells = (2 * pitch..layout.len() - 2 * pitch).step_by((layout.len() / 1500) | 1);
    let differences = cells.filter_map(|at| {
        // Neighbouring cells share much of their error.
        let step = if at % 2 == 0 { 2 } else { 2 * pitch };
        let [before, here, after] = [at - step, at, at + step].map(|at| inverse[at]);
        (before * here * after > 0.0).then(|| (before + after - 2.0 * here).abs())
    });
    let mut differences = Vec::from_iter(differences);
    let Some(last) = differences.len().checked_sub(1) else { return LEAST };
    let median = *differences.select_nth_unstable_by(last / 2, f32::total_cmp).1;
    (median / (0.6745 * 6_f32.sqrt())).max(LEAST)
}

fn links(layout: Layout, inverse: &Field, axis: usize, focal: f32, noise: f32) -> Field {
    let step = layout.steps()[axis];
    let change = layout.map([inverse.here(), inverse.after(step)], |[here, next]| next - here);
    let (steepest, slack) = (STEEPEST / focal, 4.0 * noise);
    let inputs = [inverse.here(), inverse.after(step), change.before(step), change.after(step)];
    layout.map(inputs, |[here, next, before, after]| {
        let change = next - here;
        let is_gentle = change.abs() < steepest * here + slack;
        // A surface at a grazing angle changes by much the same at each cell.
        let is_like = |other: f32| (change - other).abs() < 0.3 * change.abs();
        f32::from((here * next > 0.0) & (is_gentle | is_like(before) | is_like(after)))
    })
}

/// A Sobel filter that reaches over no step.
fn slopes(layout: Layout, inverse: &Field, links: &[Field; 2], axis: usize) -> Field {
    let (step, side) = (layout.steps()[axis], layout.steps()[1 - axis]);
    let (along, beside) = (&links[axis], &links[1 - axis]);
    let rough = layout.map(
        [
            inverse.before(step),
            inverse.here(),
            inverse.after(step),
            along.before(step),
            along.here(),
        ],
        |[before, here, after, back, on]| {
            (back * (here - before) + on * (after - here)) / (back + on + 1e-6)
        },
    );
    layout.map(
        [rough.before(side), rough.here(), rough.after(side), beside.before(side), beside.here()],
        |[before, here, after, back, on]| (back * before + here + on * after) / (back + 1.0 + on),
    )
}

fn bends(
    layout: Layout,
    camera: &Intrinsics,
    [depth, inverse]: [&Field; 2],
    links: &[Field; 2],
    slopes: &[Field; 2],
) -> [Field; 2] {
    let (mut u, mut v) = (Field::zeros(layout), Field::zeros(layout));
    for row in 0..layout.rows {
        for (column, at) in (layout.index(row, 0)..).take(layout.columns).enumerate() {
            (u[at], v[at]) = (column as f32 - camera.cx, row as f32 - camera.cy);
        }
    }
    // The tangent plane is (fx·a, fy·b, c) · point = 1, for slopes a and b.
    let [a, b] = slopes.each_ref().map(Field::here);
    let c =
        layout.map([inverse.here(), a, b, u.here(), v.here()], |[w, a, b, u, v]| w - a * u - b * v);
    let scale = layout.map([a, b, c.here()], |[a, b, c]| {
        ((camera.fx * a).powi(2) + (camera.fy * b).powi(2) + c * c + 1e-12).sqrt().recip()
    });
    let normal = [(a, camera.fx), (b, camera.fy), (c.here(), 1.0)].map(|(part, focal)| {
        layout.map([part, scale.here()], |[part, scale]| -focal * part * scale)
    });
    let [x, y] = [(&u, camera.fx.recip()), (&v, camera.fy.recip())]
        .map(|(ray, angle)| layout.map([ray.here(), depth.here()], |[ray, z]| ray * angle * z));
    [0, 1].map(|axis| {
        let (step, links) = (layout.steps()[axis], &links[axis]);
        let [nx, ny, nz] = &normal;
        let inputs = [nx, ny, nz, &x, &y, depth].map(|field| [field.here(), field.after(step)]);
        let inputs: [_; 12] = std::array::from_fn(|at| inputs[at / 2][at % 2]);
        let turns = layout.map(inputs, |values| {
            let [nx, ny, nz, x, y, z] =
                std::array::from_fn(|at| values[2 * at + 1] - values[2 * at]);
            (nx * x + ny * y + nz * z) / (x * x + y * y + z * z + 1e-12).sqrt()
        });
        let inputs = [turns.before(step), turns.here(), links.before(step), links.here()];
        layout.map(inputs, |[before, after, back, on]| back * before + on * after)
    })
}
