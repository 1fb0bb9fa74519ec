//! PCA of rows that are on the device.

use cfk_core::Pca;
use cfk_shaders::{Shader, Tiles};
use wgpu::Buffer;

use crate::device::Outcome;
use crate::kernel::{Arguments, arguments};
use crate::product::{Weights, quads};
use crate::recording::{Pass, Recording};
use crate::{GpuBackend, Variant};

pub struct Projection {
    tiles: Tiles,
    model: Arguments,
    inputs: usize,
    dimensions: usize,
}

impl Projection {
    /// Always in float32, since nothing bounds the values that it is given.
    pub fn new(backend: &GpuBackend, pca: &Pca) -> Outcome<Self> {
        let (dimensions, inputs) = pca.basis.dim();
        let tiles = backend.tiles(Variant::Portable, dimensions);
        let mut weights = Weights::new(tiles);
        weights.push(pca.basis.mapv(f64::from).view());
        let model = arguments![
            inputs,
            dimensions,
            weights: &backend.gpu.table(&weights.words)?,
            mean: &backend.gpu.table(&quads([pca.mean.mapv(f64::from).view()]))?,
        ];
        Ok(Self { tiles, model, inputs, dimensions })
    }

    pub fn record(
        &self,
        recording: &mut Recording,
        given: &Buffer,
        rows: usize,
    ) -> Outcome<Buffer> {
        let Self { tiles, inputs, dimensions, .. } = *self;
        let projected = recording.scratch("projected", rows * dimensions.next_multiple_of(4))?;
        let mut arguments = arguments![rows, given, projected: &projected];
        arguments.extend_from_slice(&self.model);
        let groups = rows.div_ceil(tiles.rows) * dimensions.div_ceil(tiles.columns);
        let pass = Pass::new("projection", groups, tiles.rows * tiles.columns * inputs);
        recording.run(Shader::Projection(tiles), &arguments, &[pass])?;
        Ok(projected)
    }
}
