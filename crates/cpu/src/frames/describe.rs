//! From planes to descriptors: convolution, PCA and local normalisation.
//!
//! The responses live only in cache. Each pixel keeps its projection and two moments, and the
//! normalisation is applied when a descriptor is read. Without a PCA the responses themselves are kept.

use std::array::from_fn;
use std::ops::Range;

use cfk_core::fold::{self, Projection, WINDOW_RADIUS};
use cfk_core::{CfkSettings, Describer, FilterBank, Pca, Result, ensure};
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};
use ndarray::{Array2, ArrayView3, Axis};
use rayon::prelude::*;

use super::convolution::{Filters, GROUP, Strip, TILE};
use crate::parallel::Pool;
use crate::simd::product::ROWS;
use crate::simd::{Arithmetic, Basis, LANES, SimdLevel, Vector, floats, padded_rows, sum_each};

/// One modality's filters and PCA.
pub struct Layer {
    level: SimdLevel,
    settings: CfkSettings,
    filters: Filters,
    filter_count: usize,
    /// None if the descriptors are the normalised responses themselves.
    basis: Option<Basis>,
    row_sums: Vec<Vector>,
    bias: Vec<Vector>,
    dimensions: usize,
    /// With room for the responses of one group, `[row, run, vector of filters]`.
    strips: Pool<(Strip, Vec<[Vector; ROWS]>)>,
    maps: Pool<Maps>,
}

/// An image's descriptors, before their normalisation. Rows are [`Layer::stride`] pixels apart.
#[derive(Default)]
pub struct Maps {
    /// `[pixel, vector]`; without a PCA, the responses as `[run of ROWS pixels, vector, pixel]`.
    projections: Vec<Vector>,
    /// Each pixel's mean response, and then its shift.
    shifts: Vec<f32>,
    /// Each pixel's mean squared response, and then its scale.
    scales: Vec<f32>,
}

impl Layer {
    pub fn new(
        level: SimdLevel,
        arithmetic: Arithmetic,
        settings: &CfkSettings,
        bank: &FilterBank,
        pca: &Pca,
    ) -> Self {
        let Projection { basis, row_sums, bias } = Projection::new(pca);
        Self {
            level,
            settings: settings.clone(),
            filters: Filters::new(settings, bank),
            filter_count: basis.ncols(),
            dimensions: basis.nrows(),
            basis: (*pca != Pca::identity(basis.ncols()))
                .then(|| Basis::new(level, arithmetic, basis.view())),
            row_sums: padded_rows(row_sums.view().insert_axis(Axis(0))),
            bias: padded_rows(bias.view().insert_axis(Axis(0))),
            strips: Pool::default(),
            maps: Pool::default(),
        }
    }

    /// Pixels from one row of the maps to the next.
    pub fn stride(&self) -> usize {
        self.filters.groups() * GROUP
    }

    /// Convolves and projects `planes`, whose shape has been checked.
    pub fn project(&self, planes: ArrayView3<f32>, maps: &mut Maps) {
        let planes = planes.as_standard_layout();
        let planes = planes.as_slice().expect("the layout is standard");
        let (pixels, strip) = (self.settings.side() * self.stride(), TILE * self.stride());
        maps.projections
            .resize(pixels.next_multiple_of(strip) * self.bias.len(), Vector::default());
        maps.shifts.resize(pixels, 0.0);
        maps.scales.resize(pixels, 0.0);
        let projections = maps.projections.par_chunks_mut(strip * self.bias.len());
        let strips =
            (projections, maps.shifts.par_chunks_mut(strip), maps.scales.par_chunks_mut(strip));
        strips.into_par_iter().enumerate().for_each(|(index, (projections, means, squares))| {
            dispatch!(self.level.level, simd => self.project_strip(simd, planes, index * TILE, projections, means, squares));
        });
    }

    #[inline(always)]
    fn project_strip<S: Simd>(
        &self,
        simd: S,
        planes: &[f32],
        top: usize,
        projections: &mut [Vector],
        means: &mut [f32],
        squares: &mut [f32],
    ) {
        let ((strip, responses), stride) = (&mut *self.strips.lend(), self.stride());
        let vectors = self.filter_count.div_ceil(LANES);
        responses.resize_with(TILE * TILE * vectors, Default::default);
        self.filters.load(planes, top, strip);
        for group in 0..self.filters.groups() {
            let (target, start) = match self.basis {
                Some(_) => (&mut responses[..], 0),
                None => (projections.as_chunks_mut().0, group * TILE * vectors),
            };
            let mut rows = target.chunks_exact_mut(target.len() / TILE);
            let mut rows = from_fn(|_| &mut rows.next().expect("a strip is whole")[start..]);
            self.filters.respond(simd, self.level.wide, group, strip, &mut rows);
            let firsts = (0..means.len() / stride * TILE)
                .map(|run| run / TILE * stride + group * GROUP + run % TILE * ROWS);
            for (run, first) in firsts.clone().enumerate() {
                let responses = &rows[run / TILE][run % TILE * vectors..][..vectors];
                let moments = self.moments(simd, responses);
                means[first..][..ROWS].copy_from_slice(&moments[..ROWS]);
                squares[first..][..ROWS].copy_from_slice(&moments[ROWS..2 * ROWS]);
            }
            if let Some(basis) = &self.basis {
                for (first, responses) in firsts.zip(responses.chunks_exact_mut(vectors)) {
                    basis.project(responses, &mut projections[first * self.bias.len()..], &[]);
                }
            }
        }
    }

    /// The mean response of each pixel of a run, and then the mean squares.
    #[inline(always)]
    fn moments<S: Simd>(&self, simd: S, responses: &[[Vector; ROWS]]) -> [f32; LANES] {
        let mut moments = [f32x16::splat(simd, 0.0); LANES];
        for vectors in responses {
            for (pixel, vector) in vectors.iter().enumerate() {
                moments[pixel] += vector.load(simd);
                moments[ROWS + pixel] =
                    vector.load(simd).mul_add(vector.load(simd), moments[ROWS + pixel]);
            }
        }
        (sum_each(moments) * (self.filter_count as f32).recip()).to_array()
    }

    /// Turns the moments of projected maps into shifts and scales.
    pub fn normalise(&self, maps: &mut Maps) {
        dispatch!(self.level.level, _ => normalise(maps, self.settings.side(), self.stride()));
    }

    /// Writes the descriptor of one pixel of normalised maps.
    #[inline(always)]
    pub fn read<'a, S: Simd>(
        &self,
        simd: S,
        maps: &Maps,
        pixel: usize,
        descriptor: impl Iterator<Item = &'a mut Vector>,
    ) {
        let (width, shift, scale) = (self.bias.len(), maps.shifts[pixel], maps.scales[pixel]);
        if self.basis.is_none() {
            for (vector, run) in descriptor.zip(self.run(maps, pixel)) {
                vector.store((run[pixel % ROWS].load(simd) - shift) * scale);
            }
            return;
        }
        let terms = maps.projections[pixel * width..].iter().zip(&self.row_sums).zip(&self.bias);
        for (vector, ((projection, row_sum), bias)) in descriptor.zip(terms) {
            let shifted = row_sum.load(simd).mul_add(-shift, projection.load(simd));
            vector.store(shifted.mul_add(scale, bias.load(simd)));
        }
    }

    /// Writes the sum of the normalised responses of the 2×2 pixels from `corner`, which is even. The
    /// layer must have no PCA.
    #[inline(always)]
    pub fn sum_square<'a, S: Simd>(
        &self,
        simd: S,
        maps: &Maps,
        corner: usize,
        sum: impl Iterator<Item = &'a mut Vector>,
    ) {
        let (below, left) = (corner + self.stride(), corner % ROWS / 2 * 2);
        let pixels = [corner, corner + 1, below, below + 1];
        let scales = pixels.map(|pixel| maps.scales[pixel]);
        let shift: f32 = pixels.iter().map(|&pixel| maps.shifts[pixel] * maps.scales[pixel]).sum();
        for (vector, (upper, lower)) in
            sum.zip(self.run(maps, corner).iter().zip(self.run(maps, below)))
        {
            let mut sum = f32x16::splat(simd, -shift);
            for (response, scale) in
                [&upper[left], &upper[left + 1], &lower[left], &lower[left + 1]]
                    .into_iter()
                    .zip(scales)
            {
                sum = response.load(simd).mul_add(scale, sum);
            }
            vector.store(sum);
        }
    }

    /// The part of the maps that holds about these pixels.
    pub fn around<'a>(&self, maps: &'a Maps, pixels: Range<usize>) -> &'a [Vector] {
        let vectors = pixels.start * self.bias.len()..pixels.end * self.bias.len();
        maps.projections.get(vectors).unwrap_or_default()
    }

    /// The responses of the run that has `pixel`, if the layer has no PCA.
    #[inline(always)]
    fn run<'a>(&self, maps: &'a Maps, pixel: usize) -> &'a [[Vector; ROWS]] {
        &maps.projections.as_chunks().0[pixel / ROWS * self.bias.len()..][..self.bias.len()]
    }
}

impl Describer for Layer {
    fn describe(&self, planes: ArrayView3<f32>) -> Result<Array2<f32>> {
        self.describe_at(planes, &Vec::from_iter(0..self.settings.side().pow(2)))
    }

    fn describe_at(&self, planes: ArrayView3<f32>, places: &[usize]) -> Result<Array2<f32>> {
        let (size, side) = (self.settings.image_size, self.settings.side());
        let shape = [self.filters.channels(), size, size];
        ensure!(
            planes.shape() == shape,
            Input,
            "the planes are {:?}, not {shape:?}",
            planes.shape()
        );
        let mut maps = self.maps.lend();
        self.project(planes, &mut maps);
        self.normalise(&mut maps);
        let mut descriptors = Vec::with_capacity(places.len() * self.dimensions);
        let mut descriptor = self.bias.clone();
        dispatch!(self.level.level, simd => for place in places {
            self.read(simd, &maps, place / side * self.stride() + place % side, descriptor.iter_mut());
            descriptors.extend_from_slice(&floats(&descriptor)[..self.dimensions]);
        });
        Ok(Array2::from_shape_vec((places.len(), self.dimensions), descriptors)
            .expect("every place was written"))
    }
}

#[inline(always)]
fn normalise(maps: &mut Maps, side: usize, stride: usize) {
    let shifts = blur(&maps.shifts, side, stride);
    for ((square, &mean), &shift) in maps.scales.iter_mut().zip(&maps.shifts).zip(&shifts) {
        *square = (*square - mean * mean).max(0.0) + (mean - shift) * (mean - shift);
    }
    let mut spreads = blur(&maps.scales, side, stride);
    spreads.iter_mut().for_each(|spread| *spread = spread.sqrt());
    let total: f64 = spreads.chunks(stride).map(|row| f64::from(row.iter().sum::<f32>())).sum();
    let least = ((total / (side * side) as f64) as f32).max(fold::MIN_SPREAD);
    maps.scales
        .iter_mut()
        .zip(spreads)
        .for_each(|(scale, spread)| *scale = spread.max(least).recip());
    maps.shifts = shifts;
}

/// The Gaussian mean around each pixel, of those inside the image. The padding becomes zero.
#[inline(always)]
fn blur(plane: &[f32], side: usize, stride: usize) -> Vec<f32> {
    let window = fold::window();
    let inside = |centre: usize| {
        WINDOW_RADIUS.saturating_sub(centre)..window.len().min(side + WINDOW_RADIUS - centre)
    };
    let inverse_totals: Vec<f32> =
        (0..side).map(|centre| window[inside(centre)].iter().sum::<f32>().recip()).collect();
    let mut blurred = vec![0.0; plane.len()];
    let mut down = vec![0.0; side + 2 * WINDOW_RADIUS];
    for (row, blurred) in blurred.chunks_exact_mut(stride).enumerate() {
        down.fill(0.0);
        for tap in inside(row) {
            let (weight, source) = (
                window[tap] * inverse_totals[row],
                &plane[(row + tap - WINDOW_RADIUS) * stride..][..side],
            );
            down[WINDOW_RADIUS..]
                .iter_mut()
                .zip(source)
                .for_each(|(sum, value)| *sum += weight * value);
        }
        for (tap, weight) in window.into_iter().enumerate() {
            blurred[..side]
                .iter_mut()
                .zip(&down[tap..])
                .for_each(|(sum, value)| *sum += weight * value);
        }
        blurred.iter_mut().zip(&inverse_totals).for_each(|(sum, scale)| *sum *= scale);
    }
    blurred
}
