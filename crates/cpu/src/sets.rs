//! Fisher vectors of any descriptors.

use std::ops::Range;

use cfk_core::{DescriptorSet, FisherModel, FisherSettings, Result, SetEncoder};
use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use ndarray::Axis;
use rayon::prelude::*;

use crate::block::{BLOCK, Shelf};
use crate::mixture::{Buffers, Mixture, Source};
use crate::product::{Basis, ROWS};
use crate::simd::{LANES, Line, SimdLevel, padded_rows};
use crate::{CpuBackend, fisher};

pub struct Sets {
    settings: FisherSettings,
    input_dimensions: usize,
    vector_len: usize,
    projection: Option<Projection>,
    mixture: Mixture,
    buffers: Buffers,
}

impl Sets {
    pub fn new(backend: CpuBackend, model: &FisherModel) -> Self {
        let projection = model.pca.as_ref().map(|pca| Projection {
            mean: padded_rows(pca.mean.view().insert_axis(Axis(0))),
            basis: Basis::new(pca.basis.mapv(f64::from).view()),
        });
        Self {
            settings: model.settings.clone(),
            input_dimensions: model.input_dimensions(),
            vector_len: model.vector_len(),
            projection,
            mixture: Mixture::new(backend, &model.gmm, &model.settings),
            buffers: Buffers::default(),
        }
    }
}

impl SetEncoder for Sets {
    fn encode(&self, sets: &[DescriptorSet], rows: &mut [f32]) -> Result<()> {
        rows.par_chunks_mut(self.vector_len).zip(sets).try_for_each(|(vector, set)| {
            set.expect_dimensions(self.input_dimensions)?;
            let rows = Rows { set, projection: self.projection.as_ref(), likelihood: false };
            fisher::write(
                &self.mixture,
                &self.settings,
                &[&self.mixture.accumulate(&rows, &self.buffers)],
                vector,
            )
        })
    }
}

/// A set as the mixture reads it.
pub struct Rows<'a, 'b> {
    pub set: &'a DescriptorSet<'b>,
    pub projection: Option<&'a Projection>,
    pub likelihood: bool,
}

impl Source for Rows<'_, '_> {
    fn count(&self) -> usize {
        self.set.count()
    }

    fn read(&self, level: SimdLevel, range: Range<usize>, shelves: &mut [Shelf]) {
        let dimensions = self.set.dimensions();
        let values = &self.set.values()[range.start * dimensions..range.end * dimensions];
        match self.projection {
            Some(projection) => {
                dispatch!(level.level, simd => projection.apply(simd, level.wide, values, dimensions, shelves))
            }
            None => dispatch!(level.level, _ => shelve(values, dimensions, shelves)),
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
}

/// PCA that subtracts the mean first, since descriptors may lie far from the origin.
pub struct Projection {
    mean: Vec<Line>,
    basis: Basis,
}

impl Projection {
    #[inline(always)]
    fn apply<S: Simd>(
        &self,
        simd: S,
        wide: bool,
        values: &[f32],
        dimensions: usize,
        shelves: &mut [Shelf],
    ) {
        let mut centred = vec![[Line::default(); ROWS]; self.mean.len()];
        let mut projected = vec![Line::default(); ROWS * shelves.len()];
        for (first, values) in (0..).step_by(ROWS).zip(values.chunks(ROWS * dimensions)) {
            shelve(values, dimensions, &mut centred);
            for (lines, mean) in centred.iter_mut().zip(&self.mean) {
                for line in &mut lines[..values.len() / dimensions] {
                    line.store(line.load(simd) - mean.load(simd));
                }
            }
            self.basis.project(simd, wide, &centred, &mut projected);
            for (member, lines) in (first..BLOCK).zip(projected.chunks(shelves.len())) {
                shelves.iter_mut().zip(lines).for_each(|(shelf, line)| shelf[member] = *line);
            }
        }
    }
}

/// Deals each row's lines out to the shelves, padded with zeros.
#[inline(always)]
fn shelve<const LENGTH: usize>(values: &[f32], dimensions: usize, shelves: &mut [[Line; LENGTH]]) {
    for (member, row) in (0..LENGTH).zip(values.chunks_exact(dimensions)) {
        let (lines, rest) = row.as_chunks::<LANES>();
        shelves.iter_mut().zip(lines).for_each(|(shelf, line)| shelf[member] = Line(*line));
        if let Some(shelf) = shelves.get_mut(lines.len()) {
            shelf[member] = Line::default();
            shelf[member].0[..rest.len()].copy_from_slice(rest);
        }
    }
}
