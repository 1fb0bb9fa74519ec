//! Arrays as pictures that live inside a page.

use std::f32::consts::TAU;

use base64::prelude::{BASE64_STANDARD, Engine};
use cfk::eval::Filters;
use cfk::input::{Cloud, DescriptorSet, Images, Kind, Source};
use cfk::vision::rescale;
use cfk::{Frame, Result};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};
use maud::{Markup, html};
use ndarray::{Array2, ArrayView, ArrayView2, ArrayView3, Axis, Slice, Zip, s};

/// `[height, width]`: red, green, blue and opacity.
pub struct Picture(Array2<[u8; 4]>);

const CLEAR: [u8; 4] = [0; 4];
/// The style sheet has it too, for the legend.
const HOLE: [u8; 4] = [230, 0, 140, 255];
const OUTLINE: [u8; 4] = [255, 255, 0, 255];
/// The longest side of a picture that only reminds the reader of an input.
const THUMBNAIL: usize = 128;
/// That of a whole camera frame.
const PHOTOGRAPH: usize = 1000;

impl Picture {
    pub fn image(&self, description: &str) -> Markup {
        let (height, width) = self.0.dim();
        let (pixels, mut png) = (Vec::from_iter(self.0.iter().flatten().copied()), Vec::new());
        PngEncoder::new(&mut png)
            .write_image(&pixels, width as u32, height as u32, ExtendedColorType::Rgba8)
            .expect("a picture has pixels, and memory takes every byte");
        let data = BASE64_STANDARD.encode(png);
        html! { img src={ "data:image/png;base64," (data) } alt=(description); }
    }

    /// As a JPEG, which is a tenth the size for what a camera took.
    pub fn photograph(&self, description: &str) -> Markup {
        let (height, width) = self.0.dim();
        let pixels = Vec::from_iter(self.0.iter().flat_map(|pixel| &pixel[..3]).copied());
        let mut jpeg = Vec::new();
        JpegEncoder::new_with_quality(&mut jpeg, 88)
            .write_image(&pixels, width as u32, height as u32, ExtendedColorType::Rgb8)
            .expect("a picture has pixels, and memory takes every byte");
        let data = BASE64_STANDARD.encode(jpeg);
        html! { img src={ "data:image/jpeg;base64," (data) } alt=(description); }
    }

    /// A small picture of any input.
    pub fn thumbnail(source: &dyn Source, row: usize) -> Result<Self> {
        Ok(match source.kind() {
            Kind::Frames => Self::frame(&source.frame(row, Images::Both)?, THUMBNAIL),
            Kind::Sets => Self::descriptors(&source.set(row)?, THUMBNAIL),
            Kind::Clouds => Self::cloud(&source.cloud(row)?, OBLIQUE, 2 * THUMBNAIL),
        })
    }

    fn frame(frame: &Frame, side: usize) -> Self {
        match (&frame.color, &frame.depth) {
            (Some(color), _) => Self::color(color.view(), side),
            (None, Some(depth)) => Self::depth(depth.view(), side).0,
            (None, None) => Self(Array2::from_elem((1, 1), CLEAR)),
        }
    }

    /// `[height, width, 3]` colour, sampled to at most `side` pixels each way.
    pub fn color(color: ArrayView3<u8>, side: usize) -> Self {
        let step = color.dim().0.max(color.dim().1).div_ceil(side);
        let small = color.slice(s![..;step, ..;step, ..]).permuted_axes([2, 0, 1]);
        Self::planes(small.mapv(f32::from).view())
    }

    /// Depth with its holes marked, and the distances at the ends of [`depth_scale`](Self::depth_scale).
    pub fn depth(depth: ArrayView2<f32>, side: usize) -> (Self, [f32; 2]) {
        let step = depth.nrows().max(depth.ncols()).div_ceil(side);
        let small = depth.slice(s![..;step, ..;step]);
        let [near, far] = usual_range(small.iter().copied().filter(|&z| Frame::is_distance(z)));
        let span = (far - near).max(f32::MIN_POSITIVE);
        (
            Self(small.mapv(|z| if Frame::is_distance(z) { ramp((far - z) / span) } else { HOLE })),
            [near, far],
        )
    }

    /// The colours of depth, from near to far.
    pub fn depth_scale() -> Self {
        Self(Array2::from_shape_fn((1, 64), |(_, step)| ramp(1.0 - step as f32 / 63.0)))
    }

    /// Draws the edge of `mask`, in yellow with black inside it so that it shows on any colour.
    pub fn outlined(mut self, mask: ArrayView2<bool>) -> Self {
        let mask = rescale(mask, self.0.dim());
        let width = mask.nrows().max(mask.ncols()).div_ceil(256) as isize;
        for ((row, column), pixel) in self.0.indexed_iter_mut().filter(|(at, _)| mask[*at]) {
            let is_inside = |(down, right): (isize, isize)| {
                let at = (row.wrapping_add_signed(down), column.wrapping_add_signed(right));
                mask.get(at) == Some(&true)
            };
            let is_near_edge = |reach: isize| {
                ![(reach, 0), (-reach, 0), (0, reach), (0, -reach)].into_iter().all(is_inside)
            };
            if is_near_edge(width) {
                *pixel = OUTLINE;
            } else if is_near_edge(2 * width) {
                *pixel = opaque(|_| 0.0);
            }
        }
        self
    }

    /// One or three `[height, width]` planes, from 0 to 255.
    pub fn planes(planes: ArrayView3<f32>) -> Self {
        Self(planes.map_axis(Axis(0), |pixel| opaque(|channel| pixel[channel % pixel.len()])))
    }

    /// From dark to bright, over the range of all but the most extreme values. NaN is clear.
    pub fn heat(values: ArrayView2<f32>) -> Self {
        let [low, high] = usual_range(values.iter().copied().filter(|value| !value.is_nan()));
        let span = (high - low).max(f32::MIN_POSITIVE);
        Self(values.mapv(|value| if value.is_nan() { CLEAR } else { ramp((value - low) / span) }))
    }

    /// Orange above zero and blue below, fading into the page near it. Each row has its own scale.
    pub fn signed(values: ArrayView2<f32>) -> Self {
        let mut pixels = Array2::from_elem(values.dim(), CLEAR);
        for (mut pixels, values) in pixels.rows_mut().into_iter().zip(values.rows()) {
            let scale = 255.0 / peak(values);
            pixels.zip_mut_with(&values, |pixel, &value| {
                let [red, green, blue] = if value > 0.0 { [232, 96, 28] } else { [40, 120, 230] };
                *pixel = [red, green, blue, (value.abs() * scale) as u8];
            });
        }
        Self(pixels)
    }

    /// A row for each descriptor, sampled to at most `side` rows and columns.
    pub fn descriptors(set: &DescriptorSet, side: usize) -> Self {
        let [rows, columns] = [set.count(), set.dimensions()].map(|len| len.div_ceil(side));
        Self::heat(set.rows().slice(s![..;rows, ..;columns]))
    }

    /// Each in its [`category_colour`].
    pub fn categories(categories: ArrayView2<usize>) -> Self {
        Self(categories.mapv(category_colour))
    }

    /// A frame, dimmed, with each object of `mask` tinted and outlined in its [`category_colour`].
    pub fn objects(frame: &Frame, mask: ArrayView2<u16>) -> Self {
        let mut picture = Self::frame(frame, PHOTOGRAPH);
        let mask = rescale(mask, picture.0.dim());
        for ((row, column), pixel) in picture.0.indexed_iter_mut() {
            let (object, under) = (mask[(row, column)], pixel.map(f32::from));
            let around = [
                (row.wrapping_sub(2), column),
                (row + 2, column),
                (row, column.wrapping_sub(2)),
                (row, column + 2),
            ];
            let opacity =
                if around.iter().all(|&at| mask.get(at) == Some(&object)) { 0.3 } else { 1.0 };
            let tint = (object > 0).then(|| category_colour(object.into()).map(f32::from));
            *pixel = opaque(|at| {
                tint.map_or(0.7 * under[at], |tint| under[at] + opacity * (tint[at] - under[at]))
            });
        }
        picture
    }

    /// Lets the brightness of the middle of a larger picture show through.
    pub fn over(mut self, under: &Self) -> Self {
        let (side, margin) = (self.0.nrows(), (under.0.nrows() + 1 - self.0.nrows()) / 2);
        let middle = under.0.slice_each_axis(|_| Slice::from(margin..margin + side));
        Zip::from(&mut self.0).and(middle).for_each(|pixel, &[_, green, _, _]| {
            *pixel = opaque(|channel| 0.6 * f32::from(pixel[channel]) + 0.4 * f32::from(green));
        });
        self
    }

    /// A tile for each filter, stretched about middle grey.
    pub fn filters(filters: &Filters) -> Self {
        let [count, _, side, _] = filters.shape;
        let bank = ArrayView::from_shape(filters.shape, &filters.values).expect("its own shape");
        let (columns, pitch) = ((2 * count).isqrt(), side + 1);
        let shape = (count.div_ceil(columns) * pitch - 1, columns * pitch - 1);
        let mut pixels = Array2::from_elem(shape, CLEAR);
        for (index, filter) in bank.outer_iter().enumerate() {
            let (top, left) = (index / columns * pitch, index % columns * pitch);
            let tile = Self::planes((&filter * (127.5 / peak(filter)) + 127.5).view());
            pixels.slice_mut(s![top..top + side, left..left + side]).assign(&tile.0);
        }
        Self(pixels)
    }

    /// The nearest points, seen with `view` as the right, up and near directions.
    pub fn cloud(cloud: &Cloud, view: View, side: usize) -> Self {
        let dot = (side / cloud.points().len().isqrt() / 2).clamp(2, side / 64);
        let mut nearness = Array2::from_elem((side, side), f32::NAN);
        for point in cloud.points() {
            let [right, up, near]: [f32; 3] =
                view.map(|axis| axis.iter().zip(point).map(|(a, b)| a * b).sum());
            let place = |offset: f32| ((offset + 1.0) / 2.0 * (side - dot) as f32) as usize;
            let (top, left) = (place(-up), place(right));
            for pixel in (0..dot * dot).map(|index| (top + index / dot, left + index % dot)) {
                nearness[pixel] = f32::max(nearness[pixel], near);
            }
        }
        // The ends of the ramp would be lost on a dark or a light page.
        Self(nearness.mapv(|near| if near.is_nan() { CLEAR } else { ramp(0.5 + 0.4 * near) }))
    }
}

/// Three orthonormal directions: right, up and towards the viewer.
pub type View = [[f32; 3]; 3];

/// From above one corner, with z up.
pub const OBLIQUE: View = [[0.8, 0.6, 0.0], [-0.168, 0.224, 0.96], [0.576, -0.768, 0.28]];

/// The first and the last percentile.
fn usual_range(values: impl Iterator<Item = f32>) -> [f32; 2] {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_unstable_by(f32::total_cmp);
    [1, 99].map(|rank| sorted.get(sorted.len() * rank / 100).map_or(0.0, |&at| at))
}

/// A hue for each category, far from those of its neighbours in number.
pub fn category_colour(category: usize) -> [u8; 4] {
    let hue = 0.58 + category as f32 * 0.381_966;
    opaque(|channel| 150.0 + 95.0 * (TAU * (hue - channel as f32 / 3.0)).cos())
}

fn ramp(position: f32) -> [u8; 4] {
    const STOPS: [[f32; 3]; 4] =
        [[24.0, 20.0, 70.0], [38.0, 104.0, 190.0], [52.0, 190.0, 160.0], [250.0, 232.0, 110.0]];
    let position = position.clamp(0.0, 1.0) * 3.0;
    let stop = (position as usize).min(2);
    let (from, to, share) = (STOPS[stop], STOPS[stop + 1], position - stop as f32);
    opaque(|channel| from[channel] + share * (to[channel] - from[channel]))
}

fn opaque(channel: impl Fn(usize) -> f32) -> [u8; 4] {
    [channel(0) as u8, channel(1) as u8, channel(2) as u8, u8::MAX]
}

fn peak<'a>(values: impl IntoIterator<Item = &'a f32>) -> f32 {
    values.into_iter().fold(1e-30, |peak, value| value.abs().max(peak))
}
