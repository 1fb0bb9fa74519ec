//! From frames or planes to vectors or scores, with nothing read back between the stages.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use cfk_core::pyramid::CELLS;
use cfk_core::{
    CfkModel, CfkSettings, Classifier, Error, Frame, FrameEncoder, Lattice, Modality, Planes,
    Result, StageTime,
};
use cfk_shaders::{Shader, WIDTH};
use half::f16;
use rayon::prelude::*;
use wgpu::Buffer;

use crate::GpuBackend;
use crate::blocks::Blocks;
use crate::describe::Stages;
use crate::device::Outcome;
use crate::kernel::arguments;
use crate::mixture::{Chunked, Mixture, chunk_rows};
use crate::prepare::DevicePlanes;
use crate::recording::{Pass, Recording};
use crate::scores::Scorer;
use crate::stream::Batcher;
use crate::vectors::{Destination, Finisher};

pub struct Encoder {
    pub batcher: Batcher,
    pub settings: CfkSettings,
    pub modalities: Vec<Modality>,
    pub row_len: usize,
    parts: Vec<(Stages, Option<Blocks>, Mixture)>,
    chunks_per_cell: usize,
    scorer: Option<Scorer>,
}

/// The row of each descriptor, and the rows of each chunk, when cells lie one after another.
struct Cells {
    positions: Buffer,
    chunks: Buffer,
}

impl Encoder {
    pub fn new(
        backend: &GpuBackend,
        model: &CfkModel,
        classifier: Option<Arc<Classifier>>,
    ) -> Outcome<Self> {
        let (gpu, settings, fisher) = (&backend.gpu, &model.settings, model.settings.fisher());
        let parts = model.modalities.par_iter().map(|part| {
            let stages = Stages::new(backend, settings, &part.filters, &part.pca)?;
            let blocks = |pca| Blocks::new(backend, settings, [&part.pca, pca]);
            let blocks = part.blocks.as_ref().map(blocks).transpose()?;
            let range = blocks.as_ref().map_or(&stages.range, |blocks| &blocks.range);
            let expansion = backend.expansion(&part.gmm, &fisher, Some(range));
            Ok((stages, blocks, Mixture::new(backend, &part.gmm, &fisher, expansion.as_ref())?))
        });
        let scorer = classifier.map(|given| Scorer::new(gpu, given, settings.vector_len()));
        Ok(Self {
            batcher: Batcher::new(gpu, backend.tuning.batch),
            settings: settings.clone(),
            modalities: model.modality_list(),
            row_len: model.row_len(),
            parts: parts.collect::<Outcome<_>>()?,
            chunks_per_cell: settings
                .lattice()
                .side
                .pow(2)
                .div_ceil(CELLS * chunk_rows(backend, settings.dimensions)),
            scorer: scorer.transpose()?,
        })
    }

    /// Gives the `[frames, row_len]` vectors of planes that were prepared for this model.
    pub fn record(
        &self,
        recording: &mut Recording,
        planes: &DevicePlanes,
        frames: usize,
    ) -> Outcome<Buffer> {
        let Self { row_len, chunks_per_cell, .. } = *self;
        let (bins, pixels) = (self.settings.bins(), self.settings.lattice().side.pow(2));
        let chunk_count = frames * CELLS * chunks_per_cell;
        // A cell lies within one band.
        let longest = pixels.div_ceil(3 * chunks_per_cell);
        let rows = recording.scratch("rows", frames * row_len)?;
        let cells = Cells {
            positions: recording.scratch("positions", frames * pixels)?,
            chunks: recording.scratch("chunks", 2 * chunk_count)?,
        };
        let mut cut_by_points = None;
        for (index, (&modality, (stages, blocks, mixture))) in
            self.modalities.iter().zip(&self.parts).enumerate()
        {
            let input = planes.inputs[modality as usize].as_ref().expect("it was prepared");
            let by_points = modality.is_shape();
            if cut_by_points.replace(by_points) != Some(by_points) {
                // The image grid is cut without reading the points, so any buffer will do.
                self.cut(
                    recording,
                    planes.xyz.as_ref().unwrap_or(input),
                    by_points,
                    &cells,
                    frames,
                )?;
            }
            let descriptors = &match blocks {
                Some(blocks) => {
                    let described = stages.record(recording, input, None, frames)?;
                    blocks.record(recording, &described, &cells.positions, frames)?
                }
                None => stages.record(recording, input, Some(&cells.positions), frames)?,
            };
            let records = recording.zeros("records", chunk_count * mixture.record_len)?;
            let chunks = &cells.chunks;
            let chunked = Chunked {
                descriptors,
                weights: None,
                rows: frames * pixels,
                chunks,
                chunk_count,
                longest,
            };
            mixture.record(recording, &chunked, &records)?;
            let groups = (0..frames * bins.len()).map(|vector| {
                let cells = bins[vector % bins.len()].iter();
                let firsts =
                    cells.map(move |cell| (vector / bins.len() * CELLS + cell) * chunks_per_cell);
                firsts.flat_map(|first| first..first + chunks_per_cell)
            });
            let offset = index * self.settings.vector_len();
            let destination = Destination { rows: &rows, row_len, offset, bins: bins.len() };
            mixture.finisher.record(
                recording,
                Finisher::VECTORS,
                &records,
                groups,
                &destination,
            )?;
        }
        Ok(rows)
    }

    fn cut(
        &self,
        recording: &mut Recording,
        xyz: &Buffer,
        by_points: bool,
        cells: &Cells,
        frames: usize,
    ) -> Outcome<()> {
        let Lattice { side, margin, step } = self.settings.lattice();
        let arguments = arguments![
            side,
            by_points,
            xyz,
            size: self.settings.image_size,
            margin,
            spacing: step,
            chunks_per_cell: self.chunks_per_cell,
            positions: &cells.positions,
            chunks: &cells.chunks,
        ];
        // Five selections of seven bytes, and the ordering, each scan the points and the digits.
        let trips = 38 * (side * side / WIDTH + WIDTH);
        let pass = Pass::each("cuts", frames, WIDTH, 64 * trips).looping(trips);
        recording.run(Shader::Cuts, &arguments, &[pass])
    }

    fn record_frames(&self, recording: &mut Recording, frames: &[Frame]) -> Outcome<Buffer> {
        let checks: Vec<_> =
            frames.par_iter().map(|frame| frame.validate(&self.modalities)).collect();
        checks.into_iter().collect::<Result<()>>()?;
        let planes =
            DevicePlanes::from_frames(recording, &self.settings, &self.modalities, frames)?;
        self.record(recording, &planes, frames.len())
    }

    fn record_planes(&self, recording: &mut Recording, batch: &[Planes]) -> Outcome<Buffer> {
        let planes = DevicePlanes::upload(recording, &self.settings, &self.modalities, batch)?;
        self.record(recording, &planes, batch.len())
    }

    fn read_rows(&self, recording: &mut Recording, rows: &Buffer, batch: Range<usize>) -> usize {
        recording.read_back(rows, batch.len() * self.row_len);
        batch.end
    }
}

impl FrameEncoder for Encoder {
    fn batch_size(&self) -> usize {
        // Two submissions let one be read back while the other runs.
        2 * self.batcher.size()
    }

    fn encode_planes(&self, planes: &[Planes], rows: &mut [f32]) -> Result<()> {
        self.batcher.fill_rows(planes.len(), rows, |recording, batch| {
            let vectors = self.record_planes(recording, &planes[batch.clone()])?;
            Ok(self.read_rows(recording, &vectors, batch))
        })
    }

    fn encode(&self, frames: &[Frame], rows: &mut [f32]) -> Result<()> {
        self.batcher.fill_rows(frames.len(), rows, |recording, batch| {
            let vectors = self.record_frames(recording, &frames[batch.clone()])?;
            Ok(self.read_rows(recording, &vectors, batch))
        })
    }

    fn encode_f16(&self, frames: &[Frame], rows: &mut [f16]) -> Result<()> {
        self.batcher.fill_rows(frames.len(), rows, |recording, batch| {
            let vectors = self.record_frames(recording, &frames[batch.clone()])?;
            let pairs = batch.len() * self.row_len / 2;
            let narrowed = recording.scratch("halves", pairs)?;
            let arguments = arguments![pairs, rows: &vectors, narrowed: &narrowed];
            recording.run(Shader::Halves, &arguments, &[Pass::each("halves", 1, pairs, 16)])?;
            recording.read_back(&narrowed, pairs);
            Ok(batch.end)
        })
    }

    fn score(&self, frames: &[Frame], scores: &mut [f32]) -> Result<()> {
        let missing = || Error::Model("the model has no classifier".into());
        let scorer = self.scorer.as_ref().ok_or_else(missing)?;
        self.batcher.stream(
            frames.len(),
            |recording, batch| {
                let vectors = self.record_frames(recording, &frames[batch.clone()])?;
                scorer.record(recording, &vectors, batch.len())?;
                Ok(batch.end)
            },
            |delivery| {
                scorer.finish(bytemuck::cast_slice(delivery.bytes), delivery.inputs.start, scores);
                Ok(())
            },
        )
    }

    fn time_stages(&self, planes: &[Planes]) -> Result<Vec<StageTime>> {
        let tick = f64::from(self.batcher.gpu.queue.get_timestamp_period()) * 1e-9;
        let mut times: Vec<StageTime> = Vec::new();
        self.batcher.stream(
            planes.len(),
            |recording, batch| {
                let planes = &planes[batch.clone()];
                recording.timed(|recording| self.record_planes(recording, planes).map(drop))?;
                Ok(batch.end)
            },
            |delivery| {
                let stamps: Vec<u64> = bytemuck::pod_collect_to_vec(delivery.bytes);
                for (&stage, pair) in delivery.stages.iter().zip(stamps.windows(2)) {
                    let elapsed =
                        Duration::from_secs_f64(pair[1].saturating_sub(pair[0]) as f64 * tick);
                    match times.iter_mut().find(|time| time.stage == stage) {
                        Some(time) => time.elapsed += elapsed,
                        None => times.push(StageTime { stage, elapsed }),
                    }
                }
                Ok(())
            },
        )?;
        Ok(times)
    }
}
