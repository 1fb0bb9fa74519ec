//! From planes to a Fisher vector for each bin of the pyramid, and on to scores.

use std::sync::Arc;

use cfk_core::{
    Assignment, CfkModel, CfkSettings, Frame, FrameEncoder, Linear, ModalityModel, Planes, Result,
    Statistics,
};
use cfk_vision::prepare;
use ndarray::{Array1, ArrayView3, Axis};
use rayon::prelude::*;

use super::describe::{block_means, responses};
use super::fisher::Mixture;
use super::score::linear;
use crate::arrays::{fill_rows, narrow, project};
use crate::auxiliary::before_wall;

pub struct Encoder {
    pub model: CfkModel,
}

impl FrameEncoder for Encoder {
    fn batch_size(&self) -> usize {
        1
    }

    fn encode_planes(&self, planes: &[Planes], rows: &mut [f32]) -> Result<()> {
        fill_rows(planes, rows, self.model.row_len(), |planes| Ok(self.vectors(planes)?.concat()))
    }

    fn encode(&self, frames: &[Frame], rows: &mut [f32]) -> Result<()> {
        fill_rows(frames, rows, self.model.row_len(), |frame| {
            Ok(self.frame_vectors(frame)?.concat())
        })
    }

    fn score(&self, frames: &[Frame], scorers: &Arc<[Linear]>, scores: &mut [f32]) -> Result<()> {
        fill_rows(frames, scores, Linear::scores_len(scorers), |frame| {
            let parts = scorers.iter().zip(self.frame_vectors(frame)?);
            Ok(parts.flat_map(|(scorer, vector)| linear(scorer, &vector)).collect())
        })
    }
}

impl Encoder {
    /// One vector for each modality. The mask and the wall are the reference's own.
    pub fn frame_vectors(&self, frame: &Frame) -> Result<Vec<Vec<f64>>> {
        let (settings, modalities) = (&self.model.settings, self.model.modality_list());
        frame.validate(&modalities)?;
        let mut seen = frame.clone();
        if settings.masked {
            seen.depth = before_wall(frame, frame.camera_or(&settings.intrinsics))
                .map(|depth| narrow(&depth));
        }
        let unmasked = CfkSettings { masked: false, ..settings.clone() };
        self.vectors(&prepare::planes(&seen, &unmasked, &modalities)?)
    }

    fn vectors(&self, planes: &Planes) -> Result<Vec<Vec<f64>>> {
        let settings = &self.model.settings;
        self.model.modalities.par_iter().map(|part| vector(settings, part, planes)).collect()
    }
}

fn vector(settings: &CfkSettings, part: &ModalityModel, planes: &Planes) -> Result<Vec<f64>> {
    let input = planes.input(part.modality, settings.image_size)?;
    let mut descriptors = project(responses(input, settings.patch_size, &part.filters), &part.pca);
    if let Some(pca) = &part.blocks {
        descriptors = project(block_means(&descriptors), pca);
    }
    let places = if part.modality.is_shape() {
        places_by_rank(settings, planes.points(settings.image_size)?)
    } else {
        places_on_grid(descriptors.nrows().isqrt())
    };
    let mixture = Mixture::from(&part.gmm);
    let mut bins = vec![Statistics::zeros(settings.gaussians, settings.dimensions); 8];
    for quadrant in 0..4 {
        for band in 0..3 {
            let place = Place { quadrant, band };
            let members: Vec<usize> = (0..places.len()).filter(|&n| places[n] == place).collect();
            let (members, weights) =
                (descriptors.select(Axis(0), &members), Array1::ones(members.len()));
            let sums = mixture.statistics(&members, &weights, Assignment::Soft);
            for bin in [0, 1 + quadrant, 5 + band] {
                bins[bin] += &sums;
            }
        }
    }
    bins.truncate(if settings.pyramid { 8 } else { 1 });
    Ok(bins.iter().flat_map(|sums| mixture.fisher_vector(sums, &settings.fisher())).collect())
}

/// Where a descriptor lies: quadrants count in reading order, and bands from the top.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Place {
    quadrant: usize,
    band: usize,
}

fn places_on_grid(side: usize) -> Vec<Place> {
    let place = |row, column| Place {
        quadrant: 2 * (row * 2 / side) + column * 2 / side,
        band: row * 3 / side,
    };
    (0..side * side).map(|n| place(n / side, n % side)).collect()
}

/// Cuts the points at the descriptors' centres into equal counts: by Y, and then each half by X.
fn places_by_rank(settings: &CfkSettings, xyz: ArrayView3<f32>) -> Vec<Place> {
    let (span, step) =
        if settings.blocks { (settings.patch_size + 7, 2) } else { (settings.patch_size, 1) };
    let (side, centre) = ((settings.image_size - span) / step + 1, |at| span / 2 + step * at);
    // The sort is stable, so ties go by position.
    let sorted = |mut members: Vec<usize>, axis: usize| {
        let value = |n: &usize| xyz[[axis, centre(n / side), centre(n % side)]] + 0.0;
        members.sort_by(|a, b| value(a).total_cmp(&value(b)));
        members.into_iter().enumerate()
    };
    let count = side * side;
    let mut places = vec![Place { quadrant: 0, band: 0 }; count];
    for (rank, n) in sorted((0..count).collect(), 1) {
        places[n] = Place { quadrant: 2 * (rank * 2 / count), band: rank * 3 / count };
    }
    for left_quadrant in [0, 2] {
        let half: Vec<usize> =
            (0..count).filter(|&n| places[n].quadrant == left_quadrant).collect();
        let count = half.len();
        for (rank, n) in sorted(half, 0) {
            places[n].quadrant += rank * 2 / count;
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use cfk_vision::pyramid;
    use ndarray::Array3;
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    #[test]
    fn pyramid_cells_partition_the_descriptors_into_the_right_bins() {
        let rng = &mut Pcg64::seed_from_u64(0);
        for _ in 0..300 {
            let patch_size = rng.random_range(2..12);
            let blocks = rng.random();
            let image_size = patch_size + rng.random_range(if blocks { 11 } else { 2 }..30);
            let settings = CfkSettings { image_size, patch_size, blocks, ..CfkSettings::default() };
            // Few levels make many ties, among them −0 with +0.
            let levels = 10f32.powi(rng.random_range(-1..4));
            let xyz = Array3::from_shape_simple_fn((3, image_size, image_size), || {
                rng.random_range(-levels..levels).round()
            });
            let on_grid = (pyramid::grid_cells(&settings), places_on_grid(settings.lattice().side));
            let by_rank = (
                pyramid::point_cells(&settings, xyz.view()),
                places_by_rank(&settings, xyz.view()),
            );
            for (cells, places) in [on_grid, by_rank] {
                assert_eq!(cells.len(), places.len());
                for (cell, Place { quadrant, band }) in cells.into_iter().zip(places) {
                    let bins = (0..8).filter(|&bin| pyramid::BINS[bin].contains(&cell.into()));
                    assert_eq!(Vec::from_iter(bins), [0, 1 + quadrant, 5 + band], "{settings:?}");
                }
            }
        }
    }
}
