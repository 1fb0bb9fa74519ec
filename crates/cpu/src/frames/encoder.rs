//! Convolutional Fisher kernels: the stages put together.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cfk_core::{
    CfkModel, CfkSettings, Frame, FrameEncoder, Linear, Modality, ModalityModel, Pca, Planes,
    Precision, Result, StageTime,
};
use cfk_vision::prepare;
use cfk_vision::pyramid::{self, CELLS};
use fearless_simd::dispatch;
use rayon::prelude::*;

use super::describe::{Layer, Maps};
use super::pooling::{PooledMaps, Pooling};
use crate::mixture::{Accumulator, Buffers, Mixture, Source, TILE_ROWS, TileColumn, fisher};
use crate::parallel::Pool;
use crate::score::score;
use crate::simd::{Arithmetic, SimdLevel, prefetch};

const STAGES: [&str; 4] =
    ["filters and PCA", "local normalisation and cuts", "posteriors and sums", "Fisher vectors"];

/// The pixels of each cell of the pyramid.
type Cells = [Vec<u32>; CELLS];

pub struct Frames {
    settings: CfkSettings,
    modalities: Vec<Modality>,
    kernels: Vec<Kernels>,
    grid_cells: Cells,
    /// Descriptors from one row of the lattice to the next.
    stride: usize,
    maps: Pool<(Maps, PooledMaps)>,
    buffers: Buffers,
    rows: Pool<Vec<f32>>,
}

struct Kernels {
    layer: Layer,
    pooling: Option<Pooling>,
    accumulator: Accumulator,
}

impl Kernels {
    fn new(
        level: SimdLevel,
        precision: Precision,
        settings: &CfkSettings,
        part: &ModalityModel,
    ) -> Self {
        let arithmetic = Arithmetic::choose(level, precision, settings.filters, &part.gmm);
        let pooling = (part.blocks.as_ref())
            .map(|second| Pooling::new(level, arithmetic, settings.side(), [&part.pca, second]));
        let pca = if pooling.is_some() { &Pca::identity(settings.filters) } else { &part.pca };
        Self {
            layer: Layer::new(level, arithmetic, settings, &part.filters, pca),
            pooling,
            accumulator: Accumulator::new(Mixture::new(
                level,
                precision,
                &part.gmm,
                &settings.fisher(),
            )),
        }
    }
}

impl Frames {
    pub fn new(level: SimdLevel, precision: Precision, model: &CfkModel) -> Self {
        let settings = model.settings.clone();
        let kernels: Vec<_> = (model.modalities.par_iter())
            .map(|part| Kernels::new(level, precision, &settings, part))
            .collect();
        let stride =
            if settings.blocks { settings.lattice().side } else { kernels[0].layer.stride() };
        Self {
            grid_cells: members(&pyramid::grid_cells(&settings), settings.lattice().side, stride),
            stride,
            modalities: model.modality_list(),
            settings,
            kernels,
            maps: Pool::default(),
            buffers: Buffers::default(),
            rows: Pool::default(),
        }
    }

    pub fn time_stages(&self, planes: &[Planes]) -> Result<Vec<StageTime>> {
        let mut times = STAGES.map(|stage| StageTime { stage, elapsed: Duration::ZERO });
        let mut vector = vec![0.0; self.settings.vector_len()];
        let mut start = Instant::now();
        let mut finished = |stage: usize| {
            times[stage].elapsed += std::mem::replace(&mut start, Instant::now()).elapsed()
        };
        for planes in planes {
            let point_cells = self.point_cells(planes)?;
            finished(1);
            for part in 0..self.kernels.len() {
                self.encode_part(part, planes, point_cells.as_ref(), &mut vector, &mut finished)?;
            }
        }
        Ok(times.into())
    }

    fn row_len(&self) -> usize {
        self.kernels.len() * self.settings.vector_len()
    }

    /// The 3D pyramid's cells, if the model uses them.
    fn point_cells(&self, planes: &Planes) -> Result<Option<Cells>> {
        if !(self.settings.pyramid && self.modalities.iter().any(|modality| modality.is_shape())) {
            return Ok(None);
        }
        let cells = pyramid::point_cells(&self.settings, planes.points(self.settings.image_size)?);
        Ok(Some(members(&cells, self.settings.lattice().side, self.stride)))
    }

    fn encode_row(&self, planes: &Planes, row: &mut [f32]) -> Result<()> {
        let point_cells = self.point_cells(planes)?;
        let vectors = row.par_chunks_mut(self.settings.vector_len()).enumerate();
        vectors.try_for_each(|(part, vector)| {
            self.encode_part(part, planes, point_cells.as_ref(), vector, &mut |_| ())
        })
    }

    /// Encodes one modality, and calls `finished` with the index of each of [`STAGES`].
    fn encode_part(
        &self,
        part: usize,
        planes: &Planes,
        point_cells: Option<&Cells>,
        vector: &mut [f32],
        finished: &mut dyn FnMut(usize),
    ) -> Result<()> {
        let (modality, Kernels { layer, pooling, accumulator }) =
            (self.modalities[part], &self.kernels[part]);
        let (maps, pooled) = &mut *self.maps.lend();
        layer.project(planes.input(modality, self.settings.image_size)?, maps);
        finished(0);
        layer.normalise(maps);
        if let Some(pooling) = pooling {
            pooling.project(layer, maps, pooled);
        }
        let (maps, pooling) = (&*maps, pooling.as_ref().map(|pooling| (pooling, &*pooled)));
        finished(1);
        let cells = point_cells.filter(|_| modality.is_shape()).unwrap_or(&self.grid_cells);
        let accumulate = |pixels: &Vec<u32>| {
            accumulator.accumulate(&Cell { layer, maps, pooling, pixels }, &self.buffers)
        };
        let sums: Vec<_> = cells.par_iter().map(accumulate).collect();
        finished(2);
        let (bins, fisher) = (self.settings.bins(), self.settings.fisher());
        vector.par_chunks_mut(vector.len() / bins.len()).zip(bins).try_for_each(
            |(vector, cells)| {
                let cells: Vec<_> = cells.iter().map(|&cell| &*sums[cell]).collect();
                fisher::write(&accumulator.mixture, &fisher, &cells, vector)
            },
        )?;
        finished(3);
        Ok(())
    }
}

impl FrameEncoder for Frames {
    fn batch_size(&self) -> usize {
        rayon::current_num_threads().clamp(8, 16)
    }

    fn encode_planes(&self, planes: &[Planes], rows: &mut [f32]) -> Result<()> {
        rows.par_chunks_mut(self.row_len())
            .zip(planes)
            .try_for_each(|(row, planes)| self.encode_row(planes, row))
    }

    fn encode(&self, frames: &[Frame], rows: &mut [f32]) -> Result<()> {
        rows.par_chunks_mut(self.row_len()).zip(frames).try_for_each(|(row, frame)| {
            self.encode_row(&prepare::planes(frame, &self.settings, &self.modalities)?, row)
        })
    }

    fn score(&self, frames: &[Frame], scorers: &Arc<[Linear]>, scores: &mut [f32]) -> Result<()> {
        let (mut rows, batch) = (self.rows.lend(), self.batch_size());
        for (frames, scores) in
            frames.chunks(batch).zip(scores.chunks_mut(batch * Linear::scores_len(scorers)))
        {
            rows.resize(frames.len() * self.row_len(), 0.0);
            self.encode(frames, &mut rows)?;
            score(scorers, &rows, scores);
        }
        Ok(())
    }
}

/// Lists each cell's pixels in narrow upright strips: neighbours favour the same Gaussians, so a
/// compact tile has few.
fn members(cells: &[u8], side: usize, stride: usize) -> Cells {
    const STRIP: usize = 8;
    let mut members = Cells::default();
    for left in (0..side).step_by(STRIP) {
        for (row, cells) in cells.chunks(side).enumerate() {
            for (column, &cell) in cells.iter().enumerate().skip(left).take(STRIP) {
                members[usize::from(cell)].push((row * stride + column) as u32);
            }
        }
    }
    members
}

struct Cell<'a> {
    layer: &'a Layer,
    maps: &'a Maps,
    pooling: Option<(&'a Pooling, &'a PooledMaps)>,
    pixels: &'a [u32],
}

impl Source for Cell<'_> {
    fn count(&self) -> usize {
        self.pixels.len()
    }

    fn read(&self, level: SimdLevel, range: Range<usize>, tile: &mut [TileColumn]) {
        /// Descriptors between asking for one and reading it.
        const AHEAD: usize = 24;
        dispatch!(level.level, simd => for (member, index) in (0..TILE_ROWS).zip(range) {
            let descriptor = tile.iter_mut().map(|column| &mut column[member]);
            let pixel = self.pixels[index] as usize;
            if let Some((pooling, maps)) = self.pooling {
                pooling.read(simd, maps, pixel, descriptor);
                continue;
            }
            if let Some(&later) = self.pixels.get(index + AHEAD) {
                for vector in self.layer.around(self.maps, later as usize..later as usize + 1) {
                    prefetch(simd, vector);
                }
            }
            self.layer.read(simd, self.maps, pixel, descriptor);
        });
    }
}
