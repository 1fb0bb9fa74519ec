//! The moments of the neighbourhoods of clouds' points, with one point in each lane.

use cfk_core::neighbourhoods::{MOMENTS, POINTS, Radii, SCALES, SUMS, Sample};
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};
use rayon::prelude::*;

use crate::simd::{LANES, SimdLevel, Vector, floats_mut, list_bits_from};

/// A point, and its place in the sample.
type Centre = ([f32; 3], usize);
/// One coordinate of every point.
type Coordinates = [Vector; POINTS / LANES];

pub fn sums(level: SimdLevel, samples: &[Sample], radii: &Radii, sums: &mut [f32]) {
    sums.par_chunks_mut(SUMS).zip(samples).for_each(|(sums, sample)| {
        let points = sample.points().first_chunk().expect("a sample is padded");
        let mut centres = Vec::from_iter(points.iter().copied().zip(0..));
        dispatch!(level.level, _ => cluster(&mut centres));
        let mut coordinates = [[Vector::default(); POINTS / LANES]; 3];
        for (axis, values) in coordinates.iter_mut().enumerate() {
            floats_mut(values).iter_mut().zip(points).for_each(|(value, point)| *value = point[axis]);
        }
        for centres in centres.as_chunks().0 {
            dispatch!(level.level, simd => sum_cluster(simd, centres, points, &coordinates, radii, sums));
        }
    });
}

/// Orders points as the leaves of a k-d tree, so that each [`LANES`] of them lie close together.
#[inline(always)]
fn cluster(centres: &mut [Centre]) {
    for size in (1..=(POINTS / LANES).ilog2()).rev().map(|level| LANES << level) {
        for node in centres.chunks_mut(size) {
            let [low, high] = bounding_box(node);
            let extent = |axis: usize| high[axis] - low[axis];
            let widest = (0..3).max_by(|&a, &b| extent(a).total_cmp(&extent(b))).unwrap_or(0);
            // Coordinates are above −2, and positive floats are in the order of their bits.
            node.select_nth_unstable_by_key(size / 2, |(point, _)| (point[widest] + 2.0).to_bits());
        }
    }
}

#[inline(always)]
fn bounding_box(centres: &[Centre]) -> [[f32; 3]; 2] {
    let [mut low, mut high] = [centres[0].0; 2];
    for (point, _) in centres {
        for axis in 0..3 {
            low[axis] = if point[axis] < low[axis] { point[axis] } else { low[axis] };
            high[axis] = if point[axis] > high[axis] { point[axis] } else { high[axis] };
        }
    }
    [low, high]
}

/// The squared distance of every point from the box around `centres`.
#[inline(always)]
fn distances<S: Simd>(simd: S, centres: &[Centre], coordinates: &[Coordinates; 3]) -> Coordinates {
    let [low, high] = bounding_box(centres);
    let mut squares = [Vector::default(); POINTS / LANES];
    for (axis, values) in coordinates.iter().enumerate() {
        for (square, values) in squares.iter_mut().zip(values) {
            let outside = values.load(simd) - values.load(simd).max(low[axis]).min(high[axis]);
            square.store(outside.mul_add(outside, square.load(simd)));
        }
    }
    squares
}

#[inline(always)]
fn sum_cluster<S: Simd>(
    simd: S,
    centres: &[Centre; LANES],
    points: &[[f32; 3]; POINTS],
    coordinates: &[Coordinates; 3],
    radii: &Radii,
    sums: &mut [f32],
) {
    let [centres_x, centres_y, centres_z] =
        [0, 1, 2].map(|axis| Vector(centres.map(|(at, _)| at[axis])));
    let (distances, mut near) = (distances(simd, centres, coordinates), [0; POINTS]);
    for (index, radius) in radii.iter().copied().enumerate() {
        let (zero, square) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, radius * radius));
        let mut count = 0;
        for (first, distances) in (0..).step_by(64).zip(distances.as_chunks::<4>().0) {
            let mut mask = 0;
            for (quarter, distances) in distances.iter().enumerate() {
                mask |= distances.load(simd).simd_lt(square).to_bitmask() << (quarter * LANES);
            }
            count += list_bits_from(simd, mask, first, &mut near[count..]);
        }
        let mut moments = [zero; MOMENTS];
        for point in near[..count].iter().map(|&point| &points[usize::from(point) % POINTS]) {
            // From the neighbour to the centre, and not yet in radii; the scales below mend both.
            let x = centres_x.load(simd) - point[0];
            let y = centres_y.load(simd) - point[1];
            let z = centres_z.load(simd) - point[2];
            let w = (square - x.mul_add(x, y.mul_add(y, z * z))).max(zero);
            let (wx, wy, wz) = (w * x, w * y, w * z);
            moments = [
                moments[0] + w,
                moments[1] + wx,
                moments[2] + wy,
                moments[3] + wz,
                wx.mul_add(x, moments[4]),
                wy.mul_add(y, moments[5]),
                wz.mul_add(z, moments[6]),
                wx.mul_add(y, moments[7]),
                wx.mul_add(z, moments[8]),
                wy.mul_add(z, moments[9]),
            ];
        }
        for (moment, degree) in [0, 1, 1, 1, 2, 2, 2, 2, 2, 2].into_iter().enumerate() {
            let mut vector = Vector::default();
            vector.store(moments[moment] * (-radius).powi(-2 - degree));
            for ((_, place), sum) in centres.iter().zip(vector.0) {
                sums[(place * SCALES + index) * MOMENTS + moment] = sum;
            }
        }
    }
}
