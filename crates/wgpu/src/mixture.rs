//! Posteriors and their sums: the one kernel behind frames, sets, EM and k-means.

use cfk_core::fold::LogMixture;
use cfk_core::{Assignment, FisherSettings, Gmm, Precision};
use cfk_shaders::{HALF_SCALE, SLAB, Shader, Tiles};
use ndarray::{Array1, Array2, Axis, Zip};
use wgpu::Buffer;

use crate::device::Outcome;
use crate::expansion::{Expansion, greatest};
use crate::kernel::{Arguments, arguments};
use crate::product::{Weights, pad_rows, quads};
use crate::recording::{Pass, Recording};
use crate::vectors::Finisher;
use crate::{GpuBackend, Variant};

/// Words that the kernel keeps for each descriptor: its best term, whose that is, and the log of
/// the sum of all relative to it.
pub const NORMALISER_LEN: usize = 3;

/// A mixture on the device.
pub struct Mixture {
    tiles: Tiles,
    model: Arguments,
    gaussians: usize,
    dimensions: usize,
    /// Words in the sums of one chunk.
    pub record_len: usize,
    /// What was taken off every log term, to keep them small.
    pub log_offset: f64,
    /// Reads the records that this mixture writes.
    pub finisher: Finisher,
}

/// Descriptors on the device, and the chunks that they are summed in.
pub struct Chunked<'a> {
    /// `[rows, dimensions]`, each row padded to whole quads.
    pub descriptors: &'a Buffer,
    /// `[rows]`.
    pub weights: Option<&'a Buffer>,
    pub rows: usize,
    /// `[chunk_count]` pairs of rows, from and to.
    pub chunks: &'a Buffer,
    pub chunk_count: usize,
    /// No chunk has more rows.
    pub longest: usize,
}

/// What differs between the two variants of the kernel.
struct Form {
    weights: Weights,
    centres: Buffer,
    /// `[M]`: a log term is `constant + term_unit · measure`.
    constant: Array1<f64>,
    term_unit: f64,
    /// `[M]`: where in `centres` each tight Gaussian starts.
    tight_centres: Array1<f64>,
    /// `[M, D]`: the slope and intercept that turn what is summed into z.
    whitening: Array2<[f32; 2]>,
    sum_unit: f32,
}

impl Mixture {
    /// Uses matrix units if given an expansion, and float32 otherwise.
    pub fn new(
        backend: &GpuBackend,
        gmm: &Gmm,
        settings: &FisherSettings,
        expansion: Option<&Expansion>,
    ) -> Outcome<Self> {
        let (gaussians, dimensions) = gmm.means().dim();
        let variant = if expansion.is_some() { backend.variant } else { Variant::Portable };
        let tiles = backend.tiles(variant, gaussians);
        let mixture = LogMixture::new(gmm);
        let form = match expansion {
            Some(expansion) => Form::expanded(backend, tiles, &mixture, gmm, expansion)?,
            None => Form::direct(backend, tiles, &mixture, gmm)?,
        };
        let log_offset = greatest(&form.constant);
        // At either precision, since the fast one spends its tolerance on halves.
        let gaps = mixture.negligible_gaps(Precision::F32, settings.alpha);
        let gaussian_quads =
            quads([(form.constant - log_offset).view(), gaps.view(), form.tight_centres.view()]);
        let moments = 2 * dimensions.next_multiple_of(SLAB / 2);
        // The last slab holds the count, and keeps every record aligned for matrix stores.
        let record_len = gaussians.next_multiple_of(SLAB) * (moments + 1) + SLAB;
        let gpu = &backend.gpu;
        let model = arguments![
            gaussians,
            dimensions,
            record_len,
            hard: settings.assignment == Assignment::Hard,
            unit: form.term_unit as f32,
            far_term: expansion.map_or((mixture.far_term() - log_offset) as f32, |_| f32::MIN),
            weights: &gpu.table(&form.weights.words)?,
            gaussian_quads: &gpu.table(&gaussian_quads)?,
            centres: &form.centres,
        ];
        let finisher =
            Finisher::new(gpu, gmm, settings, &form.whitening, form.sum_unit, record_len)?;
        Ok(Self { tiles, model, gaussians, dimensions, record_len, log_offset, finisher })
    }

    /// Adds each chunk's sums to its record, and gives the rows' normalisers.
    pub fn record(
        &self,
        recording: &mut Recording,
        input: &Chunked,
        records: &Buffer,
    ) -> Outcome<Buffer> {
        let &Chunked { descriptors, weights, rows, chunks, chunk_count, longest } = input;
        let Self { tiles, gaussians, dimensions, .. } = *self;
        let normalisers = recording.scratch("normalisers", NORMALISER_LEN * rows)?;
        let mut arguments = arguments![
            rows,
            descriptors,
            chunks,
            records,
            weighted: weights.is_some(),
            // Without weights nothing is read, but something must be bound.
            row_weights: weights.unwrap_or(chunks),
            row_normalisers: &normalisers,
        ];
        arguments.extend_from_slice(&self.model);
        let (per_pair, gaussian_tiles) = (3 * dimensions + 16, gaussians.div_ceil(tiles.columns));
        let passes = [
            Pass::new("normalisers", rows.div_ceil(tiles.rows), tiles.rows * gaussians * per_pair)
                .looping(gaussian_tiles * (dimensions * 3 / 2 + 64)),
            Pass::new("sums", chunk_count * gaussian_tiles, longest * tiles.columns * 2 * per_pair)
                .looping(longest.div_ceil(tiles.rows) * trips_per_tile(dimensions)),
        ];
        recording.run(Shader::Mixture(tiles), &arguments, &passes)?;
        Ok(normalisers)
    }
}

/// The rows to aim for in a chunk, so that one of three times as many is within any loop limit.
pub fn chunk_rows(backend: &GpuBackend, dimensions: usize) -> usize {
    let tiles = (backend.gpu.loop_limit / trips_per_tile(dimensions) / 3).max(1);
    backend.tuning.chunk.min(tiles.saturating_mul(SLAB))
}

/// The most loop iterations that a thread of `sums` spends on one tile of rows.
fn trips_per_tile(dimensions: usize) -> usize {
    10 * dimensions + 512
}

impl Form {
    fn direct(
        backend: &GpuBackend,
        tiles: Tiles,
        mixture: &LogMixture,
        gmm: &Gmm,
    ) -> Outcome<Self> {
        let mut weights = Weights::new(tiles);
        weights.push(gmm.means().mapv(f64::from).view());
        weights.push(mixture.inverse_sigma.view());
        let scales = mixture.inverse_sigma.iter().map(|&scale| scale as f32);
        let parameters = Vec::from_iter(gmm.means().iter().copied().chain(scales));
        Ok(Self {
            weights,
            centres: backend.gpu.table(&pad_rows(&parameters, gmm.dimensions()))?,
            constant: &mixture.log_peak - 0.5 * gmm.dimensions() as f64,
            term_unit: -0.5,
            tight_centres: Array1::zeros(gmm.gaussians()),
            whitening: mixture.inverse_sigma.mapv(|slope| [slope as f32, 0.0]),
            sum_unit: 1.0,
        })
    }

    fn expanded(
        backend: &GpuBackend,
        tiles: Tiles,
        mixture: &LogMixture,
        gmm: &Gmm,
        expansion: &Expansion,
    ) -> Outcome<Self> {
        let Expansion { origin, reach, slope, intercept, tight } = expansion;
        let mut weights = Weights::new(tiles);
        let term_unit = weights.push(expansion.factors().view());
        let mut centres = quads([origin.view(), reach.recip().view()]);
        let mut constant = &mixture.log_peak - 0.5 * intercept.pow2().sum_axis(Axis(1));
        let mut tight_centres = Array1::zeros(gmm.gaussians());
        for &gaussian in tight {
            (constant[gaussian], tight_centres[gaussian]) =
                (mixture.log_peak[gaussian], centres.len() as f64);
            let mean = gmm.means().row(gaussian).mapv(f64::from);
            centres.extend(quads([mean.view(), mixture.inverse_sigma.row(gaussian)]));
        }
        Ok(Self {
            weights,
            centres: backend.gpu.table(&centres)?,
            constant,
            tight_centres,
            term_unit,
            whitening: Zip::from(slope).and(intercept).map_collect(|&a, &b| [a as f32, b as f32]),
            sum_unit: HALF_SCALE.powi(-2),
        })
    }
}
