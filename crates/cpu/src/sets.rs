//! Fisher vectors of any descriptors.

use std::ops::Range;

use cfk_core::{DescriptorSet, FisherModel, FisherSettings, Precision, Result, SetEncoder};
use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use ndarray::Axis;
use rayon::prelude::*;

use crate::mixture::{Accumulator, Buffers, Mixture, Source, TILE_ROWS, TileColumn, fisher};
use crate::simd::product::ROWS;
use crate::simd::{Arithmetic, Basis, LANES, SimdLevel, Vector, padded_rows};

pub struct Sets {
    settings: FisherSettings,
    input_dimensions: usize,
    vector_len: usize,
    projection: Option<Projection>,
    accumulator: Accumulator,
    buffers: Buffers,
}

impl Sets {
    pub fn new(level: SimdLevel, precision: Precision, model: &FisherModel) -> Self {
        let projection = model.pca.as_ref().map(|pca| Projection {
            mean: padded_rows(pca.mean.view().insert_axis(Axis(0))),
            basis: Basis::new(level, Arithmetic::Float, pca.basis.mapv(f64::from).view()),
        });
        Self {
            settings: model.settings.clone(),
            input_dimensions: model.input_dimensions(),
            vector_len: model.vector_len(),
            projection,
            accumulator: Accumulator::new(Mixture::new(
                level,
                precision,
                &model.gmm,
                &model.settings,
            )),
            buffers: Buffers::default(),
        }
    }
}

impl SetEncoder for Sets {
    fn encode(&self, sets: &[DescriptorSet], rows: &mut [f32]) -> Result<()> {
        rows.par_chunks_mut(self.vector_len).zip(sets).try_for_each(|(vector, set)| {
            set.expect_dimensions(self.input_dimensions)?;
            let (mixture, projection) = (&self.accumulator.mixture, self.projection.as_ref());
            let accumulate = |may_cancel| {
                let descriptors = Descriptors { set, projection, likelihood: false, may_cancel };
                self.accumulator.accumulate(&descriptors, &self.buffers)
            };
            let mut sums = accumulate(false);
            // Gaps narrow from the second tile on.
            if set.count() > TILE_ROWS
                && dispatch!(mixture.level.level, simd => sums.cancel(simd, mixture, set.count()))
            {
                sums = accumulate(true);
            }
            fisher::write(mixture, &self.settings, &[&sums], 0.0, vector).map(drop)
        })
    }
}

/// A set as the mixture reads it.
pub struct Descriptors<'a, 'b> {
    pub set: &'a DescriptorSet<'b>,
    pub projection: Option<&'a Projection>,
    pub likelihood: bool,
    pub may_cancel: bool,
}

impl Source for Descriptors<'_, '_> {
    fn count(&self) -> usize {
        self.set.count()
    }

    fn read(&self, level: SimdLevel, range: Range<usize>, tile: &mut [TileColumn]) {
        let dimensions = self.set.dimensions();
        let values = &self.set.values()[range.start * dimensions..range.end * dimensions];
        match self.projection {
            Some(projection) => {
                dispatch!(level.level, simd => projection.apply(simd, values, dimensions, tile))
            }
            None => dispatch!(level.level, _ => transpose(values, dimensions, tile)),
        }
    }

    fn weights(&self, first: usize, weights: &mut [f32]) {
        match self.set.weights() {
            Some(given) => {
                weights.iter_mut().zip(first..).for_each(|(weight, index)| *weight = given[index])
            }
            None => weights.fill(1.0),
        }
    }

    fn wants_likelihood(&self) -> bool {
        self.likelihood
    }

    fn may_cancel(&self) -> bool {
        self.may_cancel
    }
}

/// PCA that subtracts the mean first, since descriptors may lie far from the origin.
pub struct Projection {
    mean: Vec<Vector>,
    basis: Basis,
}

impl Projection {
    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, values: &[f32], dimensions: usize, tile: &mut [TileColumn]) {
        let mut centred = vec![[Vector::default(); ROWS]; self.mean.len()];
        let mut projected = vec![Vector::default(); ROWS * tile.len()];
        for (first, values) in (0..).step_by(ROWS).zip(values.chunks(ROWS * dimensions)) {
            transpose(values, dimensions, &mut centred);
            for (vectors, mean) in centred.iter_mut().zip(&self.mean) {
                for vector in &mut vectors[..values.len() / dimensions] {
                    vector.store(vector.load(simd) - mean.load(simd));
                }
            }
            self.basis.project(&mut centred, &mut projected, &[]);
            for (member, vectors) in (first..TILE_ROWS).zip(projected.chunks(tile.len())) {
                tile.iter_mut().zip(vectors).for_each(|(column, vector)| column[member] = *vector);
            }
        }
    }
}

/// Transposes descriptors into a tile, padded with zeros.
#[inline(always)]
fn transpose<const LENGTH: usize>(
    values: &[f32],
    dimensions: usize,
    tile: &mut [[Vector; LENGTH]],
) {
    for (member, row) in (0..LENGTH).zip(values.chunks_exact(dimensions)) {
        let (vectors, rest) = row.as_chunks::<LANES>();
        tile.iter_mut().zip(vectors).for_each(|(column, vector)| column[member] = Vector(*vector));
        if let Some(column) = tile.get_mut(vectors.len()) {
            column[member] = Vector::default();
            column[member].0[..rest.len()].copy_from_slice(rest);
        }
    }
}
