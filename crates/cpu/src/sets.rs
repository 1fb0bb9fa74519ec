//! Fisher vectors of any descriptors.

use std::ops::Range;

use cfk_core::{DescriptorSet, FisherModel, FisherSettings, Result, SetEncoder};
use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use rayon::prelude::*;

use crate::mixture::{Buffers, Mixture, Source};
use crate::product::{Panels, ROWS};
use crate::simd::{Line, SimdLevel, floats_mut};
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
            mean: pca.mean.to_vec(),
            basis: Panels::new(pca.basis.mapv(f64::from).view()),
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

    fn read(&self, level: SimdLevel, range: Range<usize>, rows: &mut [Line]) {
        let (dimensions, width) = (self.set.dimensions(), rows.len() / range.len());
        let values = &self.set.values()[range.start * dimensions..range.end * dimensions];
        if let Some(projection) = self.projection {
            return dispatch!(level.level, simd => projection.apply(simd, level.wide, values, rows));
        }
        for (row, values) in rows.chunks_exact_mut(width).zip(values.chunks_exact(dimensions)) {
            row[width - 1] = Line::default();
            floats_mut(row)[..dimensions].copy_from_slice(values);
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
    mean: Vec<f32>,
    basis: Panels,
}

impl Projection {
    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, wide: bool, values: &[f32], rows: &mut [Line]) {
        let (dimensions, width) = (self.mean.len(), self.basis.count());
        let (mut centred, mut projected) =
            (vec![0.0; ROWS * dimensions], vec![Line::default(); ROWS * width]);
        for (values, rows) in values.chunks(ROWS * dimensions).zip(rows.chunks_mut(ROWS * width)) {
            for (centred, values) in
                centred.chunks_exact_mut(dimensions).zip(values.chunks_exact(dimensions))
            {
                centred
                    .iter_mut()
                    .zip(values)
                    .zip(&self.mean)
                    .for_each(|((centred, value), mean)| *centred = value - mean);
            }
            self.basis.multiply(
                simd,
                wide,
                std::array::from_fn(|row| &centred[row * dimensions..]),
                &mut projected,
            );
            rows.copy_from_slice(&projected[..rows.len()]);
        }
    }
}
