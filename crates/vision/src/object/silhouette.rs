//! Which pixels of a frame show the object.

use std::sync::OnceLock;

use cfk_core::constants::{BUILT_IN, DepthSampling, expect_built_in};
use cfk_core::{Frame, Intrinsics, Result, ensure};
use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::foreground::foreground;
use super::pixels::pixels;
use super::plane::{Pixel, Plane, PlaneFit};
use crate::depth::holes::fill_holes;
use crate::sampling::evenly;

const SAMPLES: usize = BUILT_IN.depth_sampling.sampled;

/// How an object's [size](Silhouette::size) is measured.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Measurement {
    /// For the plane behind the object.
    pub plane: PlaneFit,
    /// The quantiles that stand for the object's least and greatest depth or height.
    pub quantiles: [f64; 2],
    /// The pixels that they are taken from.
    pub depth_sampling: DepthSampling,
}

impl Default for Measurement {
    fn default() -> Self {
        Self {
            plane: PlaneFit::default(),
            quantiles: [0.05, 0.95],
            depth_sampling: BUILT_IN.depth_sampling,
        }
    }
}

impl Measurement {
    /// Checks that a size can be measured with these values.
    pub fn validate(&self) -> Result<()> {
        let usable =
            self.plane.is_valid() && self.quantiles.iter().all(|at| (0.0..=1.0).contains(at));
        ensure!(usable, Model, "a size cannot be measured by {self:?}");
        expect_built_in("depth_sampling", &self.depth_sampling, &BUILT_IN.depth_sampling)
    }
}

/// The object in a depth image: at least one pixel.
#[derive(Clone, Debug)]
pub struct Silhouette<'a> {
    depth: ArrayView2<'a, f32>,
    /// True on the object, at the depth image's resolution.
    pub mask: Array2<bool>,
    /// Whether that is the frame's own mask.
    pub is_given: bool,
    // The wall and the size share these with each other, and with finding the mask.
    filled: OnceLock<Array2<f32>>,
    object: OnceLock<Vec<Pixel>>,
    distance: OnceLock<f64>,
}

impl<'a> Silhouette<'a> {
    /// The frame's mask. Without one, or if it is empty, what stands in front of the background;
    /// failing that, the whole image. `None` if the frame has no depth.
    pub fn of(frame: &'a Frame) -> Option<Self> {
        let depth = frame.depth.as_ref()?.view();
        let given = frame.mask.as_ref().map(|mask| rescale(mask.view(), depth.dim()));
        let (filled, object, distance) = Default::default();
        let given = given.filter(|mask| mask.iter().any(|&on| on));
        let (is_given, mask) = (given.is_some(), given.or_else(|| foreground(depth, &filled)));
        let mask = mask.unwrap_or_else(|| Array2::from_elem(depth.dim(), true));
        Some(Self { depth, mask, is_given, filled, object, distance })
    }

    /// The depth with a flat wall behind the object, as far back as the object is wide.
    pub fn before_wall(&self, camera: &Intrinsics) -> Array2<f32> {
        let area = self.mask.iter().filter(|&&on| on).count() as f32;
        let wall = self.distance() as f32 * (1.0 + (area / (camera.fx * camera.fy)).sqrt());
        let mut depth = self.filled.get().cloned().unwrap_or_else(|| fill_holes(self.depth));
        depth.zip_mut_with(&self.mask, |depth, &on| {
            *depth = if on { depth.min(wall) } else { wall };
        });
        depth
    }

    /// In millimetres: the object's height above the plane behind it, and its outline's standard
    /// deviations along its short and long axes. With no plane in view, the height is that above
    /// the object's own far side.
    pub fn size(
        &self,
        camera: &Intrinsics,
        corner: Option<[f32; 2]>,
        how: &Measurement,
    ) -> [f64; 3] {
        let object = self.object();
        let height = match Plane::fit(&self.pixels(false), &how.plane) {
            Some(plane) => {
                let origin = camera.origin(corner, self.depth.ncols(), self.depth.nrows());
                let lead = quantile(object, how.quantiles[1], |pixel| plane.lead(pixel));
                lead.map(|lead| lead * plane.distance(camera, origin))
            }
            None => {
                let [near, far] = how.quantiles.map(|at| quantile(object, at, |&[.., z]| z));
                far.zip(near).map(|(far, near)| far - near)
            }
        };
        let [across, down] = [camera.fx, camera.fy].map(|f| self.distance() / f64::from(f));
        let mut sums = [0.0; 6];
        for ((row, column), _) in self.mask.indexed_iter().filter(|(_, on)| **on) {
            let (x, y) = (column as f64 * across, row as f64 * down);
            let terms = [1.0, x, y, x * x, x * y, y * y];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        let [_, x, y, xx, xy, yy] = sums.map(|sum| sum / sums[0]);
        let (xx, xy, yy) = (xx - x * x, xy - x * y, yy - y * y);
        let (mean, skew) = (f64::midpoint(xx, yy), (0.5 * (xx - yy)).hypot(xy));
        let [short, long] = [mean - skew, mean + skew].map(|variance| variance.max(0.0).sqrt());
        [height.unwrap_or_default().max(0.0), short, long]
    }

    /// The object's median depth, or the background's if the object is all holes.
    fn distance(&self) -> f64 {
        let median = |pixels: &[Pixel]| quantile(pixels, 0.5, |&[.., depth]| depth);
        *self.distance.get_or_init(|| {
            median(self.object()).or_else(|| median(&self.pixels(false))).unwrap_or_default()
        })
    }

    fn object(&self) -> &[Pixel] {
        self.object.get_or_init(|| self.pixels(true))
    }

    fn pixels(&self, on_object: bool) -> Vec<Pixel> {
        pixels(self.depth, |place| self.mask[place] == on_object)
    }
}

/// A mask at another resolution.
pub fn rescale<T: Copy + Default>(
    mask: ArrayView2<T>,
    (height, width): (usize, usize),
) -> Array2<T> {
    let nearest = |at: usize, from: usize, to: usize| (2 * at + 1) * to / (2 * from);
    let columns = Vec::from_iter((0..width).map(|column| nearest(column, width, mask.ncols())));
    let mut rescaled = Array2::default((height, width));
    for (row, mut line) in rescaled.rows_mut().into_iter().enumerate() {
        let source = mask.row(nearest(row, height, mask.nrows()));
        line.iter_mut().zip(&columns).for_each(|(on, &column)| *on = source[column]);
    }
    rescaled
}

fn quantile(pixels: &[Pixel], fraction: f64, value: impl Fn(&Pixel) -> f64) -> Option<f64> {
    let sample = evenly(pixels, pixels.len().min(SAMPLES));
    let mut values: Vec<_> = sample.map(|pixel| value(&pixel)).collect();
    let rank = (fraction * values.len().checked_sub(1)? as f64) as usize;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAMERA: Intrinsics = Intrinsics::KINECT;
    const CORNER: [f32; 2] = [350.0, 180.0];

    fn is_lid((row, column): (usize, usize)) -> bool {
        (20..50).contains(&row) && (15..75).contains(&column)
    }

    /// A lid 40 mm above a tilted table, with a dent down to the table, holes and some clutter.
    fn scene() -> Frame {
        let depth = Array2::from_shape_fn((70, 90), |place @ (row, column)| {
            let y = (row as f32 + CORNER[1] - CAMERA.cy) / CAMERA.fy;
            let is_dent = (30..36).contains(&row) && (40..46).contains(&column);
            let is_raised = (is_lid(place) && !is_dent) || (row < 6 && column < 30);
            let distance = if is_raised { 460.0 } else { 500.0 };
            if row % 10 == 3 && column % 10 == 2 { 0.0 } else { distance / (0.6 * y + 0.8) }
        });
        Frame { depth: Some(depth), corner: Some(CORNER), ..Frame::default() }
    }

    #[test]
    fn the_object_is_found_from_depth_as_a_mask_of_any_resolution_gives_it() {
        let expected = Array2::from_shape_fn((70, 90), is_lid);
        let doubled = Array2::from_shape_fn((140, 180), |(y, x)| is_lid((y / 2, x / 2)));
        for mask in [None, Some(doubled), Some(Array2::default((70, 90)))] {
            assert_eq!(Silhouette::of(&Frame { mask, ..scene() }).unwrap().mask, expected);
        }
    }

    #[test]
    fn an_object_whose_background_was_removed_is_all_that_is_left() {
        let (mut frame, expected) = (scene(), Array2::from_shape_fn((70, 90), is_lid));
        let depth = frame.depth.as_mut().unwrap();
        depth.zip_mut_with(&expected, |depth, &on| *depth *= f32::from(on));
        assert_eq!(Silhouette::of(&frame).unwrap().mask, expected);
    }

    #[test]
    fn a_large_image_with_one_distance_keeps_it() {
        let depth = Array2::from_shape_fn((480, 640), |at| 700.0 * f32::from(at == (201, 333)));
        let frame = Frame { depth: Some(depth), ..Frame::default() };
        assert_eq!(Silhouette::of(&frame).unwrap().before_wall(&CAMERA)[[201, 333]], 700.0);
    }

    #[test]
    fn the_size_is_in_millimetres() {
        let frame = scene();
        let found =
            Silhouette::of(&frame).unwrap().size(&CAMERA, frame.corner, &Measurement::default());
        let pixel = f64::from(frame.depth.unwrap()[[35, 20]] / CAMERA.fx);
        let expected = [40.0, 30.0 * pixel / 12_f64.sqrt(), 60.0 * pixel / 12_f64.sqrt()];
        for (found, expected) in found.into_iter().zip(expected) {
            assert!((found / expected - 1.0).abs() < 0.005, "{found} and {expected}");
        }
    }

    #[test]
    fn the_background_leaves_no_trace_on_the_wall() {
        let mask = Some(Array2::from_shape_fn((70, 90), is_lid));
        let (plain, mut cluttered) = (Frame { mask: mask.clone(), ..scene() }, scene());
        cluttered.depth.as_mut().unwrap().row_mut(60).fill(300.0);
        let walled = |frame| Silhouette::of(&frame).unwrap().before_wall(&CAMERA);
        assert_eq!(walled(plain), walled(Frame { mask, ..cluttered }));
    }

    #[test]
    fn an_image_with_nothing_in_front_is_all_object() {
        for size in [(1, 1), (1, 40), (2, 2), (30, 30)] {
            let frame = Frame { depth: Some(Array2::from_elem(size, 700.0)), ..Frame::default() };
            let silhouette = Silhouette::of(&frame).unwrap();
            assert!(silhouette.mask.iter().all(|&on| on));
            assert_eq!(silhouette.size(&CAMERA, None, &Measurement::default())[0], 0.0);
        }
    }
}
