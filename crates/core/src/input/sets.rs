//! Descriptor sets and point clouds, which are valid by construction.

use ndarray::{ArrayBase, ArrayView1, ArrayView2, CowArray, CowRepr, Ix1, Ix2, s};
use rayon::prelude::*;

use crate::{Error, Result, ensure, limits};

/// At least one finite descriptor, in row-major order, with optional weights.
#[derive(Clone, Debug)]
pub struct DescriptorSet<'a> {
    // These are `CowArray`s, spelled out because that alias is not covariant in its lifetime.
    rows: ArrayBase<CowRepr<'a, f32>, Ix2, f32>,
    weights: Option<ArrayBase<CowRepr<'a, f32>, Ix1, f32>>,
}

impl<'a> DescriptorSet<'a> {
    /// Takes `[N, D]` descriptors, and copies them only if they are not row-major.
    ///
    /// # Errors
    /// [`Error::Input`] if there are none, or they are too wide, too large or not finite.
    pub fn new(rows: impl Into<CowArray<'a, f32, Ix2>>) -> Result<Self> {
        let mut rows = rows.into();
        let (count, dimensions) = rows.dim();
        ensure!(count > 0, Input, "the set is empty: its shape is 0×{dimensions}");
        let most = limits::MAX_DIMENSIONS;
        ensure!(
            (1..=most).contains(&dimensions),
            Input,
            "descriptors have {dimensions} dimensions; they must have from 1 to {most}"
        );
        if !rows.is_standard_layout() {
            rows = rows.as_standard_layout().into_owned().into();
        }
        let set = Self { rows, weights: None };
        let usable = |value: &f32| value.abs() <= limits::MAX_MAGNITUDE;
        // The fold has no early exit, which lets it vectorise.
        if !set.values().iter().fold(true, |all, value| all & usable(value)) {
            let at = set.values().iter().take_while(|value| usable(value)).count();
            return Err(Error::input(format!(
                "row {} (counting from 0) holds {:e}; descriptors must be finite and within ±{:e}",
                at / dimensions,
                set.values()[at],
                limits::MAX_MAGNITUDE
            )));
        }
        Ok(set)
    }

    /// Gives each descriptor a weight; a mask is weights of 0 and 1.
    ///
    /// # Errors
    /// [`Error::Input`] unless each has one that is finite and not negative, and one is positive.
    pub fn with_weights(self, weights: impl Into<CowArray<'a, f32, Ix1>>) -> Result<Self> {
        let weights = weights.into();
        let (given, count) = (weights.len(), self.count());
        ensure!(given == count, Input, "there are {given} weights for {count} descriptors");
        for (row, weight) in weights.iter().enumerate() {
            ensure!(
                (0.0..=limits::MAX_MAGNITUDE).contains(weight),
                Input,
                "the weight of row {row} (counting from 0) is {weight}; it must be finite and not negative"
            );
        }
        ensure!(
            weights.iter().any(|&weight| weight > 0.0),
            Input,
            "every descriptor's weight is 0"
        );
        Ok(Self { weights: Some(weights), ..self })
    }

    /// The number of descriptors.
    pub fn count(&self) -> usize {
        self.rows.nrows()
    }

    /// Values in one descriptor.
    pub fn dimensions(&self) -> usize {
        self.rows.ncols()
    }

    /// The `[N, D]` descriptors.
    pub fn rows(&self) -> ArrayView2<'_, f32> {
        self.rows.view()
    }

    /// The descriptors, one after another.
    pub fn values(&self) -> &[f32] {
        self.rows.as_slice().expect("the constructor makes the rows contiguous")
    }

    /// The `[N]` weights, if any were given.
    pub fn weights(&self) -> Option<ArrayView1<'_, f32>> {
        self.weights.as_ref().map(|weights| weights.view())
    }

    /// The sum of the weights, or the count where there are none.
    pub fn total_weight(&self) -> f64 {
        let sum =
            |weights: ArrayView1<f32>| weights.fold(0.0, |sum, &weight| sum + f64::from(weight));
        self.weights().map_or(self.count() as f64, sum)
    }

    /// The same set, borrowed.
    pub fn view(&self) -> DescriptorSet<'_> {
        DescriptorSet { rows: self.rows().into(), weights: self.weights().map(Into::into) }
    }

    /// Consecutive runs of at most `rows` descriptors, less any run whose weights are all 0.
    pub fn chunks(&self, rows: usize) -> impl Iterator<Item = DescriptorSet<'_>> {
        (0..self.count())
            .step_by(rows)
            .map(move |start| start..self.count().min(start + rows))
            .map(|run| DescriptorSet {
                rows: self.rows.slice(s![run.clone(), ..]).into(),
                weights: self.weights.as_ref().map(|weights| weights.slice(s![run]).into()),
            })
            .filter(|chunk| chunk.total_weight() > 0.0)
    }

    /// Checks that the descriptors have the `wanted` number of dimensions.
    pub fn expect_dimensions(&self, wanted: usize) -> Result<()> {
        let (count, found) = self.rows.dim();
        ensure!(
            found == wanted,
            Input,
            "the set is {count}×{found}, and the model takes N×{wanted}"
        );
        Ok(())
    }
}

/// At least one point, centred on the mean and scaled into the unit sphere.
#[derive(Clone, Debug)]
pub struct Cloud(Vec<[f32; 3]>);

impl Cloud {
    /// The memory that reading a point, scaling it and encoding it take.
    pub const BYTES_PER_POINT: usize = size_of::<[f64; 3]>() + 2 * size_of::<[f32; 3]>();

    /// Centres and scales `points` in float64, so that map coordinates keep their detail.
    /// Points that all coincide end up at the origin.
    ///
    /// Sensors write (0, 0, 0) where they have no reading, so that point is left out if it is
    /// repeated, or lies far from a hundred or more others.
    ///
    /// # Errors
    /// [`Error::Input`] if there are none or too many, or one is not finite.
    pub fn new(points: &[[f64; 3]]) -> Result<Self> {
        if !origin_means_no_reading(points) {
            return Self::of_all(points);
        }
        Self::of_all(&Vec::from_iter(points.iter().copied().filter(|point| *point != [0.0; 3])))
    }

    /// Whether a point is finite. Some writers put float32's largest value for infinity.
    pub fn is_finite(point: &[f64; 3]) -> bool {
        point.iter().all(|value| value.is_finite() && !(3.4e38..3.41e38).contains(&value.abs()))
    }

    /// `points`, less those that mean no reading: any that is not [finite](Self::is_finite), and the
    /// origin where [`new`](Self::new) leaves it out.
    pub fn readings(mut points: Vec<[f64; 3]>) -> Vec<[f64; 3]> {
        points.retain(Self::is_finite);
        if origin_means_no_reading(&points) {
            points.retain(|point| *point != [0.0; 3]);
        }
        points
    }

    /// As [`new`](Self::new), for points that no sensor measured, such as a mesh's: all are kept.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn of_all(points: &[[f64; 3]]) -> Result<Self> {
        let (count, most) = (points.len(), limits::MAX_POINTS);
        ensure!(count > 0, Input, "the cloud has no points");
        ensure!(count <= most, Input, "the cloud has {count} points, over the limit of {most}");
        let first = points[0];
        let mut shift = [0.0; 3];
        for (row, point) in points.iter().enumerate() {
            let usable = point.iter().all(|value| value.abs() < 1e100);
            ensure!(
                usable,
                Input,
                "point {row} (counting from 0) is {point:?}, which is not a position"
            );
            shift = std::array::from_fn(|axis| shift[axis] + (point[axis] - first[axis]));
        }
        let shift = shift.map(|sum| sum / count as f64);
        let centred =
            |point: &[f64; 3]| [0, 1, 2].map(|axis| point[axis] - first[axis] - shift[axis]);
        let square =
            |point: &[f64; 3]| centred(point).iter().map(|value| value * value).sum::<f64>();
        let radius = points.iter().map(square).fold(0.0, f64::max).sqrt();
        let scale = if radius > 0.0 { radius.recip() } else { 0.0 };
        let scaled = |point| centred(point).map(|value| (value * scale) as f32);
        Ok(Self(points.par_iter().with_min_len(1 << 16).map(scaled).collect()))
    }

    /// The scaled points.
    pub fn points(&self) -> &[[f32; 3]] {
        &self.0
    }
}

fn origin_means_no_reading(points: &[[f64; 3]]) -> bool {
    let others = || points.iter().filter(|point| **point != [0.0; 3]);
    match points.len() - others().count() {
        0 => false,
        1 if points.len() > 100 => {
            let spans = [0, 1, 2].map(|axis| {
                let widen = |(low, high): (f64, f64), point: &[f64; 3]| {
                    (low.min(point[axis]), high.max(point[axis]))
                };
                others().fold((f64::INFINITY, f64::NEG_INFINITY), widen)
            });
            let size = spans.iter().map(|(low, high)| high - low).fold(0.0, f64::max);
            spans.iter().any(|&(low, high)| low.max(-high) > size)
        }
        zeros => zeros > 1 && zeros < points.len(),
    }
}
