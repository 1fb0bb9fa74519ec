//! From the numbers that a camera or a renderer stores to millimetres and holes.

use ndarray::{Array2, ArrayView2};

use crate::{Error, Result, Setting, ensure, limits};

/// What 16-bit cameras store where they have no reading, or one past their range.
const SATURATED: f64 = 65535.0;
/// The same in signed 16 bits, which only counts where nothing is larger.
const SATURATED_SIGNED: f64 = 32767.0;
/// In millimetres. No depth camera sees this far.
const HORIZON: f32 = 50_000.0;

/// The unit of stored depth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DepthUnit {
    millimetres: f64,
    is_assumed: bool,
}

impl DepthUnit {
    /// The unit of which `per_metre` make a metre.
    ///
    /// # Errors
    /// [`Error::Setting`] unless that is finite and at least 1.
    pub fn new(per_metre: f64) -> Result<Self> {
        let (scale, is_positive) = (per_metre as f32, per_metre > 0.0 && per_metre.is_finite());
        ensure!(
            is_positive,
            Setting(DepthScale),
            "the depth scale {scale} is not positive and finite"
        );
        // Cameras' units run from 0.05 mm to a centimetre.
        let (unit, meant, whose) = match per_metre > 0.02 {
            true => ("millimetres", 1000.0 / per_metre, "BOP"),
            false => ("metres", 1.0 / per_metre, "RealSense"),
        };
        ensure!(
            per_metre >= 1.0,
            Setting(DepthScale),
            "the depth scale is the units in a metre, and {scale} is less than one; \
             if a unit is {scale} {unit}, as {whose} states it, give {meant:.0}"
        );
        Ok(Self { millimetres: 1000.0 / per_metre, is_assumed: false })
    }

    /// The unit of which `per_metre` make a metre, or else metres for floats and millimetres for integers.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn given_or_assumed(per_metre: Option<f64>, is_float: bool) -> Result<Self> {
        let millimetres = if is_float { 1000.0 } else { 1.0 };
        per_metre.map_or(Ok(Self { millimetres, is_assumed: true }), Self::new)
    }

    /// `stored` in millimetres, with 0 for every value that means no reading.
    ///
    /// # Errors
    /// [`Error::Input`] if metres were assumed, and no camera would have measured such distances.
    pub fn convert<T: Copy + Into<f64>>(self, stored: ArrayView2<T>) -> Result<Array2<f32>> {
        let scaled = |value: f64| (value * self.millimetres) as f32;
        let mut depth = stored.as_standard_layout().mapv(|value| {
            let (value, depth) = (value.into(), scaled(value.into()));
            let is_reading = value != SATURATED && depth > 0.0 && depth < limits::MAX_DEPTH;
            if is_reading { depth } else { 0.0 }
        });
        let farthest = farthest_before(&depth, f32::INFINITY);
        // A renderer fills the background with its far plane.
        let is_far_plane = || {
            let scene = farthest_before(&depth, farthest);
            scene > 0.0 && farthest >= 10.0 * scene
        };
        // Millimetres are often turned into float metres, holes and all.
        let is_saturated =
            farthest == scaled(SATURATED_SIGNED) || (farthest - SATURATED as f32).abs() < 0.02;
        if is_saturated || farthest >= 2.0 * HORIZON && is_far_plane() {
            depth.mapv_inplace(|depth| if depth == farthest { 0.0 } else { depth });
        }
        if self.is_assumed && self.millimetres == 1000.0 && farthest > HORIZON {
            let nearest = depth.iter().copied().filter(|&depth| depth > 0.0).reduce(f32::min);
            if let Some(metres) =
                nearest.filter(|&depth| depth > HORIZON).map(|depth| depth / 1000.0)
            {
                let cause = format!(
                    "floats are taken for metres, which puts its nearest point {metres:.0} m away, \
                     so its unit is probably not the assumed one"
                );
                return Err(Error::input(cause).with_setting(Setting::DepthScale));
            }
        }
        Ok(depth)
    }
}

/// Positive floats order as their bits do, and a maximum of integers vectorises.
fn farthest_before(depth: &Array2<f32>, bound: f32) -> f32 {
    let bits = |depth: f32| if depth < bound { depth.to_bits() } else { 0 };
    f32::from_bits(depth.fold(0, |far, &depth| bits(depth).max(far)))
}
