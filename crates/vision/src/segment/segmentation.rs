//! The objects of a frame, with their masks.

use std::sync::LazyLock;

use cfk_core::{Error, Frame, Intrinsics, Modality, Result};
use ndarray::{Array2, s};

use super::grid::DepthImage;
use super::placement::Placement;
use super::stages::{Coarse, Labelled, label};
use super::support::Support;
use crate::object::crop::{MARGIN, Object};
use crate::object::region::Region;
use crate::object::silhouette::rescale;
use crate::sampling::scattered;

/// The pixels that an object is measured on.
const SAMPLES: usize = 512;
/// The most rows, and columns, whose ends are added to them.
const OUTLINE_LINES: usize = 64;
/// Where they are looked for in its box. A thin object fills little of that.
static PLACES: LazyLock<Vec<[f32; 2]>> = LazyLock::new(|| {
    (0..16 * SAMPLES).map(scattered).map(|[across, down, _]| [across as f32, down as f32]).collect()
});

/// The objects that a frame's depth shows, from the nearest to the farthest.
///
/// An object is from about 3 cm (at a metre) to 60 cm across. Tables, shelves, floors and walls are none.
#[derive(Clone, Debug)]
pub struct Segmentation {
    /// `[height, width]` of the colour image, or of the depth image if there is none: 0 outside the
    /// objects, and k on the k-th, from 1.
    pub labels: Array2<u16>,
    /// Each object's `[left, top, width, height]` in `labels`.
    pub boxes: Vec<[i32; 4]>,
    coarse: Vec<Coarse>,
    /// With the principal point counted from the depth image's first pixel.
    camera: Intrinsics,
    ground: Option<Support>,
}

impl Segmentation {
    /// Finds the objects. `usual` is the camera of a frame that has none of its own. Colour helps,
    /// and is not needed. The same frame always gives the same result.
    ///
    /// # Errors
    /// [`Error::Input`] if the frame is malformed or has no depth, or the camera cannot be its own.
    pub fn of(frame: &Frame, usual: &Intrinsics) -> Result<Self> {
        let missing = || Error::input("objects are found in a depth image, and the frame has none");
        let depth = frame.depth.as_ref().ok_or_else(missing)?.as_standard_layout();
        frame.validate(&[Modality::Depth])?;
        let (camera, (height, width)) = (frame.camera_or(usual), depth.dim());
        camera.validate()?;
        let corner = match (frame.corner, camera.validate_for((height, width))) {
            (None, Ok(())) => Some([0.0; 2]),
            (None, Err(misfit)) if Frame::is_sensor_sized((height, width)) => return Err(misfit),
            (corner, _) => corner,
        };
        let [cx, cy] = camera.origin(corner, width, height).map(|offset| -offset);
        let camera = Intrinsics { cx, cy, ..*camera };
        let values = depth.as_slice().expect("the layout is standard");
        let color = frame.color.as_ref().map(|color| color.view());
        let Labelled { labels, mut coarse, ground } =
            label(DepthImage { values, width, camera }, color);
        let mut labels = Array2::from_shape_vec((height, width), labels).expect("a label a pixel");
        let size = color.map(|color| (color.dim().0, color.dim().1));
        if let Some(size) = size.filter(|&size| size != labels.dim()) {
            labels = rescale(labels.view(), size);
        }
        let mut boxes = boxes(&labels, coarse.len());
        // A thin object may have lost every pixel to its neighbours, or to a coarser colour image.
        while let Some(lost) = boxes.iter().position(|bounds| bounds[2] <= 0) {
            labels.mapv_inplace(|label| label - u16::from(usize::from(label) > lost));
            boxes.remove(lost);
            coarse.remove(lost);
        }
        Ok(Self { labels, boxes, coarse, camera, ground })
    }

    /// The number of objects.
    pub fn len(&self) -> usize {
        self.boxes.len()
    }

    /// Whether there is no object.
    pub fn is_empty(&self) -> bool {
        self.boxes.is_empty()
    }

    /// An object of the `frame` that was segmented, counted from 0, as a frame of its own with its mask.
    ///
    /// # Errors
    /// Those of [`Object::crop`].
    pub fn crop(&self, frame: &Frame, object: usize) -> Result<Frame> {
        let region = Region::of_box(self.boxes[object], self.labels.dim())?.widened(MARGIN);
        let (rows, columns) = region.at(self.labels.dim());
        let bounds = [columns.start, rows.start, columns.len(), rows.len()].map(|own| own as i32);
        let mask = self.labels.slice(s![rows, columns]).mapv(|own| usize::from(own) == object + 1);
        Ok(Frame { mask: Some(mask), ..Object::Box(bounds).crop(frame)? })
    }

    /// Every object's [`crop`](Self::crop).
    ///
    /// # Errors
    /// Those of [`Object::crop`].
    pub fn crops(&self, frame: &Frame) -> Result<Vec<Frame>> {
        (0..self.len()).map(|object| self.crop(frame, object)).collect()
    }

    /// Measures an object of the `frame` that was segmented.
    pub fn placement(&self, frame: &Frame, object: usize) -> Placement {
        let depth = frame.depth.as_ref().expect("the frame that was segmented has depth");
        let Intrinsics { fx, fy, cx, cy } = self.camera;
        let [left, top, width, height] = self.boxes[object].map(|edge| edge as f32);
        let scales =
            [1, 0].map(|axis| depth.shape()[axis] as f32 / self.labels.shape()[axis] as f32);
        let point = |across: f32, down: f32| {
            let (x, y) = (left + across, top + down);
            let [x, y, column, row] = [x, y, x * scales[0], y * scales[1]].map(|at| at as u32);
            if usize::from(*self.labels.get((y as usize, x as usize))?) != object + 1 {
                return None;
            }
            let z = 1e-3 * smoothed(depth, (row as usize, column as usize))?;
            Some([(column as f32 - cx) / fx * z, (row as f32 - cy) / fy * z, z])
        };
        let tries = PLACES.iter().take(2 * (width * height) as usize);
        let mut points =
            Vec::from_iter(tries.filter_map(|[x, y]| point(x * width, y * height)).take(SAMPLES));
        if points.is_empty() {
            points.push(self.coarse[object].centre);
        }
        // Extremes lie on the outline, where a surface that turns away has few pixels.
        let mut outline = Vec::new();
        for (lines, len, is_row) in [(height, width, true), (width, height, false)] {
            for line in (0..lines as u32).step_by((lines as usize).div_ceil(OUTLINE_LINES)) {
                let at = |along: u32| {
                    let [line, along] = [line, along].map(|pixel| pixel as f32 + 0.5);
                    if is_row { point(along, line) } else { point(line, along) }
                };
                let mut own = (0..len as u32).filter_map(at);
                outline.extend(own.next().into_iter().chain(own.next_back()));
            }
        }
        Placement::of(&points, outline, self.ground.as_ref())
    }

    /// The object whose box overlaps `bounds` most, and their [`iou`].
    pub fn best_match(&self, bounds: [i32; 4]) -> Option<(usize, f64)> {
        let overlaps = self.boxes.iter().map(|&own| iou(own, bounds)).enumerate();
        overlaps.filter(|&(_, iou)| iou > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// What a frame of one object is meant to show: the largest thing near the middle or, if that
    /// is a stand such as a turntable, the thing on it.
    pub fn main_object(&self) -> Option<usize> {
        let (height, width) = (self.labels.nrows() as f32, self.labels.ncols() as f32);
        let prominence = |object: usize| {
            let [left, top, across, down] = self.boxes[object].map(|edge| edge as f32);
            let offset =
                ((left + across / 2.0) / width - 0.5).hypot((top + down / 2.0) / height - 0.5);
            (across * down).sqrt() * (-(offset / 0.2).powi(2)).exp()
        };
        let most_prominent = |objects: &mut dyn Iterator<Item = usize>| {
            objects.max_by(|&a, &b| prominence(a).total_cmp(&prominence(b)))
        };
        let mut main = most_prominent(&mut (0..self.len()))?;
        while let Some(above) =
            most_prominent(&mut (0..self.len()).filter(|&at| self.is_stand(main, at)))
        {
            main = above;
        }
        Some(main)
    }

    /// Whether `upper` rests on a wider `lower`, and is too large to be its lid or its knob.
    fn is_stand(&self, lower: usize, upper: usize) -> bool {
        let ([left, top, width, height], [x, y, across, down]) =
            (self.boxes[lower], self.boxes[upper]);
        let ([_, surface], [foot, head]) = (self.coarse[lower].heights, self.coarse[upper].heights);
        let is_over = (left..left + width).contains(&(x + across / 2))
            && (top - 2..top + height).contains(&(y + down));
        is_over
            && across < width
            && 25 * across * down > width * height
            && foot > surface - 0.03
            && head > surface
    }
}

/// The intersection over union of two `[left, top, width, height]`.
pub fn iou(a: [i32; 4], b: [i32; 4]) -> f64 {
    let [a, b, common] = areas(a, b);
    common / (a + b - common).max(1.0)
}

/// The fraction of the smaller of two `[left, top, width, height]` that lies in the other.
pub fn overlap(a: [i32; 4], b: [i32; 4]) -> f64 {
    let [a, b, common] = areas(a, b);
    common / a.min(b).max(1.0)
}

/// Of each box, and of their intersection.
fn areas(a: [i32; 4], b: [i32; 4]) -> [f64; 3] {
    let [a, b] = [a, b].map(|bounds| bounds.map(f64::from));
    let shared = |axis: usize| {
        ((a[axis] + a[axis + 2]).min(b[axis] + b[axis + 2]) - a[axis].max(b[axis])).max(0.0)
    };
    [a[2] * a[3], b[2] * b[3], shared(0) * shared(1)]
}

/// A pixel's depth, averaged with the pairs of opposite neighbours that are in line with it. Noise
/// would make an object seem larger.
fn smoothed(depth: &Array2<f32>, (row, column): (usize, usize)) -> Option<f32> {
    let own = *depth.get((row, column)).filter(|&&z| Frame::is_distance(z))?;
    let at = |down, across| {
        depth.get((row.wrapping_add_signed(down), column.wrapping_add_signed(across)))
    };
    let (mut sum, mut count) = (own, 1.0);
    for (down, across) in [(0, 1), (1, 0), (1, 1), (1, -1)] {
        if let (Some(a), Some(b)) = (at(down, across), at(-down, -across))
            && (a + b - 2.0 * own).abs() < 0.02 * own
        {
            (sum, count) = (sum + a + b, count + 2.0);
        }
    }
    Some(sum / count)
}

/// That of an object with no pixel has no width.
fn boxes(labels: &Array2<u16>, count: usize) -> Vec<[i32; 4]> {
    /// Most runs of this many pixels have one label, which a vector comparison finds.
    const RUN: usize = 16;
    let mut edges = vec![[i32::MAX, i32::MAX, 0, 0]; count + 1];
    for (y, line) in (0..).zip(labels.rows()) {
        let mut cover = |label: u16, x: i32, len: usize| {
            let [left, top, right, _] = edges[usize::from(label)];
            edges[usize::from(label)] = [left.min(x), top.min(y), right.max(x + len as i32), y + 1];
        };
        for (x, run) in
            (0..).step_by(RUN).zip(line.to_slice().expect("the layout is standard").chunks(RUN))
        {
            if run.iter().fold(0, |any, label| any | label) == 0 {
                continue;
            }
            run.chunk_by(|a, b| a == b).fold(x, |x, part| {
                cover(part[0], x, part.len());
                x + part.len() as i32
            });
        }
    }
    edges[1..]
        .iter()
        .map(|&[left, top, right, bottom]| [left, top, right - left, bottom - top])
        .collect()
}
