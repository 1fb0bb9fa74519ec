//! The plane that an object stands on or before, found among pixels that may show other things too.

use cfk_core::Intrinsics;
use serde::{Deserialize, Serialize};

use crate::sampling::{evenly, scattered};

/// How a plane is fitted by RANSAC.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PlaneFit {
    /// The most pixels that it is fitted to.
    pub pixels: usize,
    /// With fewer pixels there is no plane.
    pub least_pixels: usize,
    /// Planes through three pixels that are tried.
    pub hypotheses: usize,
    /// How far along its ray an inlier may lie from the plane, as a fraction of its depth.
    pub tolerance: f64,
    /// Least-squares fits to the inliers that follow.
    pub refinements: usize,
}

impl Default for PlaneFit {
    fn default() -> Self {
        Self { pixels: 512, least_pixels: 16, hypotheses: 128, tolerance: 0.008, refinements: 2 }
    }
}

impl PlaneFit {
    /// Whether a fit can be made with these values, and ends soon.
    pub fn is_valid(&self) -> bool {
        [self.pixels, self.least_pixels, self.hypotheses]
            .iter()
            .all(|count| (3..=1 << 16).contains(count))
            && (0.0..1.0).contains(&self.tolerance)
            && self.refinements <= 64
    }
}

/// A pixel's column and row, and its depth.
pub type Pixel = [f64; 3];

/// A plane as a camera sees it: 1/depth is linear in the column and the row.
#[derive(Clone, Copy, Debug)]
pub struct Plane([f64; 3]);

impl Plane {
    /// The plane that most of `pixels` lie on, unless they are too few or all in a line.
    pub fn fit(pixels: &[Pixel], fit: &PlaneFit) -> Option<Self> {
        let pixels: Vec<_> = evenly(pixels, pixels.len().min(fit.pixels)).collect();
        if pixels.len() < fit.least_pixels {
            return None;
        }
        let hypothesis = |index| {
            Self::through(scattered(index).map(|at| &pixels[(at * pixels.len() as f64) as usize]))
        };
        // A misfit only grows, so most hypotheses are given up after a few pixels.
        let misfit_under = |bound: f64, plane: &Self| {
            pixels.iter().try_fold(0.0, |sum, pixel| {
                Some(sum + plane.lead(pixel).powi(2).min(fit.tolerance.powi(2)))
                    .filter(|&sum| sum < bound)
            })
        };
        let better = |best: (f64, Option<Self>), plane| {
            misfit_under(best.0, &plane).map_or(best, |misfit| (misfit, Some(plane)))
        };
        let rough =
            (0..fit.hypotheses).filter_map(hypothesis).fold((f64::INFINITY, None), better).1?;
        (0..fit.refinements).try_fold(rough, |plane, _| {
            Self::through(pixels.iter().filter(|pixel| plane.lead(pixel).abs() < fit.tolerance))
        })
    }

    /// The a, b and c of 1/depth = a·column + b·row + c.
    pub fn coefficients(&self) -> [f64; 3] {
        self.0
    }

    /// How far a pixel is in front of the plane, as a fraction of the plane's depth on its ray.
    pub fn lead(&self, [column, row, depth]: &Pixel) -> f64 {
        let [across, down, first] = self.0;
        1.0 - depth * (across * column + down * row + first)
    }

    /// The camera's distance from the plane; times a pixel's lead, it is the pixel's height above
    /// it. `origin` is the first pixel's place relative to the principal point.
    pub fn distance(&self, camera: &Intrinsics, origin: [f32; 2]) -> f64 {
        let ([across, down, first], [left, top]) = (self.0, origin.map(f64::from));
        let sideways = (across * f64::from(camera.fx)).hypot(down * f64::from(camera.fy));
        sideways.hypot(first - across * left - down * top).recip()
    }

    /// Least squares.
    fn through<'a>(pixels: impl IntoIterator<Item = &'a Pixel>) -> Option<Self> {
        let mut sums = [0.0; 9];
        for &[x, y, depth] in pixels {
            let w = depth.recip();
            let terms = [1.0, x, y, w, x * x, x * y, y * y, x * w, y * w];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        let [_, x, y, w, xx, xy, yy, xw, yw] = sums.map(|sum| sum / sums[0]);
        let (xx, xy, yy, xw, yw) = (xx - x * x, xy - x * y, yy - y * y, xw - x * w, yw - y * w);
        let determinant = xx * yy - xy * xy;
        let (across, down) = ((xw * yy - yw * xy) / determinant, (yw * xx - xw * xy) / determinant);
        (determinant > 1e-3).then_some(Self([across, down, w - across * x - down * y]))
    }
}
