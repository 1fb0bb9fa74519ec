//! From one modality's planes to descriptors: filters, local normalisation and PCA.

use cfk_core::fold::{self, Convolution, Projection};
use cfk_core::{CfkSettings, Describer, FilterBank, Pca, Result, ensure};
use cfk_shaders::{SLAB, Shader, Tiles, WIDTH};
use ndarray::{Array1, Array2, ArrayView2, ArrayView3, Axis, s};
use wgpu::Buffer;

use crate::GpuBackend;
use crate::device::Outcome;
use crate::kernel::{Arguments, arguments};
use crate::product::{Weights, power_of_two_above, quads};
use crate::recording::{Pass, Recording};
use crate::stream::Batcher;

pub struct Stages {
    batcher: Batcher,
    tiles: Tiles,
    /// What both shaders need of the model.
    model: Arguments,
    planes_shape: [usize; 3],
    pixels: usize,
    dimensions: usize,
    /// Multiply-adds for one pixel and one tile of dimensions.
    operations: usize,
    /// `[dimensions]`: the least and greatest values that any image can give.
    pub range: [Array1<f64>; 2],
}

impl Stages {
    pub fn new(
        backend: &GpuBackend,
        settings: &CfkSettings,
        bank: &FilterBank,
        pca: &Pca,
    ) -> Outcome<Self> {
        let (convolution, projection) = (Convolution::new(bank), Projection::new(pca));
        let (filters, patch_len) = convolution.weights.dim();
        let dimensions = projection.basis.nrows();
        let (size, side, patch) = (settings.image_size, settings.side(), settings.patch_size);
        let channels = patch_len / (patch * patch);
        let tiles = backend.tiles(backend.variant, filters);

        // A normalised patch is shorter than √P, so two of its values differ by less than √(2P).
        let patch_norm = (patch_len as f64).sqrt();
        let patch_reach = power_of_two_above(2f64.sqrt() * patch_norm);
        let responses = patch_norm * row_norms(convolution.weights.view()) + convolution.bias.abs();
        let response_reach = power_of_two_above(responses.fold(1e-20, |most, &r| r.max(most)));
        let reach = reach(projection.basis.view());

        let mut weights = Weights::new(tiles);
        let response_unit = patch_reach * weights.push(convolution.weights.view());
        let basis_block = weights.blocks();
        let projection_unit = response_reach * weights.push(projection.basis.view());
        let mut taps = Vec::from_iter((0..patch_len).map(|tap| {
            ((tap / (patch * patch) * size + tap / patch % patch) * size + tap % patch) as u32
        }));
        taps.resize(patch_len.next_multiple_of(SLAB), 0);
        let gpu = &backend.gpu;
        let model = arguments![
            size,
            side,
            channels,
            patch_len,
            filters,
            dimensions,
            basis_block,
            quads: dimensions.div_ceil(4),
            patch_scale: patch_reach.recip() as f32,
            response_scale: response_reach.recip() as f32,
            response_unit: response_unit as f32,
            projection_unit: projection_unit as f32,
            weights: &gpu.table(&weights.words)?,
            taps: &gpu.table(&taps)?,
            filter_bias: &gpu.table(&quads([convolution.bias.view()]))?,
            outputs: &gpu.table(&quads([projection.row_sums.view(), projection.bias.view()]))?,
        ];
        Ok(Self {
            batcher: Batcher::new(gpu, 1),
            tiles,
            model,
            planes_shape: [channels, size, size],
            pixels: side * side,
            dimensions,
            operations: filters * (patch_len + tiles.columns),
            range: [&projection.bias - &reach, &projection.bias + &reach],
        })
    }

    /// Gives the descriptors of `[frames, channels, size, size]` planes, padded to whole quads:
    /// each in the row that `positions` names for it, or else in the image's order.
    pub fn record(
        &self,
        recording: &mut Recording,
        planes: &Buffer,
        positions: Option<&Buffer>,
        frames: usize,
    ) -> Outcome<Buffer> {
        let Self { tiles, pixels, dimensions, .. } = *self;
        let values = frames * pixels * dimensions.next_multiple_of(4);
        let described = recording.scratch("descriptors", values)?;
        let mut arguments = arguments![
            planes,
            reorder: positions.is_some(),
            positions: positions.unwrap_or(planes),
            described: &described,
            projected: &recording.scratch("projected", values)?,
            pixels: &recording.scratch("pixels", 4 * frames * pixels)?,
            spread_sums: &recording.scratch("spreads", frames * pixels.div_ceil(WIDTH))?,
        ];
        arguments.extend_from_slice(&self.model);
        let groups = frames * pixels.div_ceil(tiles.rows) * dimensions.div_ceil(tiles.columns);
        let responses = Pass::new("responses", groups, tiles.rows * self.operations);
        recording.run(Shader::Responses(tiles), &arguments, &[responses])?;
        let blur = 8 * fold::window().len().pow(2);
        let passes = [("shifts", blur), ("spreads", blur), ("descriptors", 8 * dimensions)]
            .map(|(entry, operations)| Pass::each(entry, frames, pixels, operations));
        recording.run(Shader::Normalise, &arguments, &passes)?;
        Ok(described)
    }
}

impl Describer for Stages {
    fn describe(&self, planes: ArrayView3<f32>) -> Result<Array2<f32>> {
        let (found, wanted) = (planes.shape(), self.planes_shape);
        ensure!(found == wanted, Input, "the planes are {found:?}, not {wanted:?}");
        let width = self.dimensions.next_multiple_of(4);
        let mut values = vec![0.0; self.pixels * width];
        self.batcher.fill_rows(1, &mut values, |recording, inputs| {
            let planes = recording.upload_arrays("planes", [planes])?;
            let described = self.record(recording, &planes, None, 1)?;
            recording.read_back(&described, self.pixels * width);
            Ok(inputs.end)
        })?;
        let padded = ArrayView2::from_shape((self.pixels, width), &values);
        Ok(padded.expect("the length was made to fit").slice(s![.., ..self.dimensions]).to_owned())
    }
}

/// The most that each row of `basis` can make of one pixel's normalised responses.
pub fn reach(basis: ArrayView2<f64>) -> Array1<f64> {
    // A pixel's own responses are part of the spread that divides them, which bounds the result.
    let window_sum = f64::from(fold::window().iter().sum::<f32>());
    window_sum * (basis.ncols() as f64).sqrt() * row_norms(basis)
}

fn row_norms(matrix: ArrayView2<f64>) -> Array1<f64> {
    matrix.map_axis(Axis(1), |row| row.dot(&row).sqrt())
}
