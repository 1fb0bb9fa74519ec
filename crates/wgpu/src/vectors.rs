//! From records of sums to Fisher vectors or statistics.

use cfk_core::{FisherSettings, Gmm};
use cfk_shaders::{ABSENT, Shader, WIDTH};
use ndarray::Array2;
use wgpu::Buffer;

use crate::device::{Gpu, Outcome};
use crate::kernel::{Arguments, arguments};
use crate::recording::{Pass, Recording};

pub struct Finisher {
    model: Arguments,
    /// Gaussians times dimensions.
    terms: usize,
    pub vector_len: usize,
}

/// Where vectors go: `bins` of them side by side in each row of `rows`, from `offset` on.
pub struct Destination<'a> {
    pub rows: &'a Buffer,
    pub row_len: usize,
    pub offset: usize,
    pub bins: usize,
}

impl Finisher {
    /// The passes that give normalised vectors.
    pub const VECTORS: &[&str] = &["norms", "vectors"];
    /// The pass that gives Σ q, Σ q·z and Σ q·z² in the places of the three blocks.
    pub const STATISTICS: &[&str] = &["statistics"];

    pub fn new(
        gpu: &Gpu,
        gmm: &Gmm,
        settings: &FisherSettings,
        whitening: &Array2<[f32; 2]>,
        unit: f32,
        record_len: usize,
    ) -> Outcome<Self> {
        let (gaussians, dimensions) = gmm.means().dim();
        let terms = gaussians * dimensions;
        let mut vector_len = 0;
        let mut block = |present: bool, len: usize| {
            let start = if present { vector_len } else { ABSENT as usize };
            vector_len += usize::from(present) * len;
            start
        };
        let model = arguments![
            gaussians,
            dimensions,
            record_len,
            unit,
            alpha: settings.alpha,
            l2: settings.l2,
            variance_sign: settings.variance_sign(),
            weight_block: block(settings.has_weight_block(), gaussians),
            mean_block: block(settings.mean_block, terms),
            variance_block: block(settings.variance_block, terms),
            vector_len,
            priors: &gpu.table(&gmm.weights().to_vec())?,
            whitening: &gpu.table(&Vec::from_iter(whitening.iter().copied()))?,
        ];
        Ok(Self { model, terms, vector_len })
    }

    /// Writes one vector for each group of records.
    pub fn record(
        &self,
        recording: &mut Recording,
        entries: &[&'static str],
        records: &Buffer,
        groups: impl Iterator<Item = impl IntoIterator<Item = usize>>,
        destination: &Destination,
    ) -> Outcome<()> {
        let (mut ends, mut numbers) = (vec![0], Vec::new());
        for group in groups {
            numbers.extend(group);
            ends.push(numbers.len());
        }
        let vectors = ends.len() - 1;
        let members = ends.iter().map(|end| end + ends.len()).chain(numbers.iter().copied());
        // One workgroup must be able to combine the segments' norms.
        let segments = self.terms.div_ceil(4 * WIDTH).min(WIDTH);
        let &Destination { rows, row_len, offset, bins } = destination;
        let mut arguments = arguments![
            segments,
            records,
            rows,
            row_len,
            offset,
            bins,
            members: &recording.gpu.table(&Vec::from_iter(members.map(|word| word as u32)))?,
            log_squares: &recording.scratch("norms", vectors * segments)?,
        ];
        arguments.extend_from_slice(&self.model);
        let operations = self.terms / segments * 64 * numbers.len().div_ceil(vectors);
        let pass = |&entry| Pass::new(entry, vectors * segments, operations);
        recording.run(Shader::Vectors, &arguments, &Vec::from_iter(entries.iter().map(pass)))
    }
}
