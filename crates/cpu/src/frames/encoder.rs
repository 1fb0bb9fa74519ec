//! Convolutional Fisher kernels: the stages put together.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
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

/// The largest estimated error of a vector that integers may leave. Real errors reach 1.5 times it.
const MOST_ROUNDING_ERROR: f32 = 4e-3;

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
    fastest: Layers,
    /// In float32, for the frames on which the fastest round too coarsely.
    exact: OnceLock<Layers>,
    part: ModalityModel,
    accumulator: Accumulator,
}

/// From planes to descriptors.
struct Layers {
    layer: Layer,
    pooling: Option<Pooling>,
    /// How far integers move each value of a descriptor; 0 in float32.
    rounding: f32,
}

impl Kernels {
    fn new(
        level: SimdLevel,
        precision: Precision,
        settings: &CfkSettings,
        part: &ModalityModel,
    ) -> Self {
        // A lower power than the square root would magnify the rounding beyond its estimate.
        let arithmetic = if settings.alpha < 0.5 {
            Arithmetic::Float
        } else {
            Arithmetic::fastest(level, precision)
        };
        Self {
            fastest: Layers::new(level, arithmetic, settings, part),
            exact: OnceLock::new(),
            part: part.clone(),
            accumulator: Accumulator::new(Mixture::new(
                level,
                precision,
                &part.gmm,
                &settings.fisher(),
            )),
        }
    }
}

impl Layers {
    fn new(
        level: SimdLevel,
        arithmetic: Arithmetic,
        settings: &CfkSettings,
        part: &ModalityModel,
    ) -> Self {
        let pooling = (part.blocks.as_ref())
            .map(|second| Pooling::new(level, arithmetic, settings.side(), [&part.pca, second]));
        let pca = if pooling.is_some() { &Pca::identity(settings.filters) } else { &part.pca };
        // Normalised responses have about unit variance.
        let rounding = match arithmetic {
            Arithmetic::Float => 0.0,
            Arithmetic::Integer => Arithmetic::INTEGER_ERROR * (settings.filters as f32).sqrt(),
        };
        Self {
            layer: Layer::new(level, arithmetic, settings, &part.filters, pca),
            pooling,
            rounding,
        }
    }
}

impl Frames {
    pub fn new(level: SimdLevel, precision: Precision, model: &CfkModel) -> Self {
        let settings = model.settings.clone();
        let kernels: Vec<_> = (model.modalities.par_iter())
            .map(|part| Kernels::new(level, precision, &settings, part))
            .collect();
        let stride = if settings.blocks {
            settings.lattice().side
        } else {
            kernels[0].fastest.layer.stride()
        };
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
        let Kernels { fastest, exact, part: model, accumulator } = &self.kernels[part];
        let mut encode =
            |layers| self.encode_with(layers, part, planes, point_cells, vector, finished);
        // Rounding shows where terms cancel, as when a mixture was fitted to copies of this very frame.
        if encode(fastest)? > MOST_ROUNDING_ERROR {
            let level = accumulator.mixture.level;
            encode(
                exact.get_or_init(|| Layers::new(level, Arithmetic::Float, &self.settings, model)),
            )?;
        }
        Ok(())
    }

    /// Returns an estimate of the relative error that the layers' rounding leaves in the vector.
    fn encode_with(
        &self,
        Layers { layer, pooling, rounding }: &Layers,
        part: usize,
        planes: &Planes,
        point_cells: Option<&Cells>,
        vector: &mut [f32],
        finished: &mut dyn FnMut(usize),
    ) -> Result<f32> {
        let (modality, accumulator) = (self.modalities[part], &self.kernels[part].accumulator);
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
        let write = |(vector, cells): (_, &&[usize])| {
            let cells: Vec<_> = cells.iter().map(|&cell| &*sums[cell]).collect();
            fisher::write(&accumulator.mixture, &fisher, &cells, *rounding, vector)
        };
        let vectors = vector.par_chunks_mut(vector.len() / bins.len()).zip(bins);
        let errors: Vec<f32> = vectors.map(write).collect::<Result<_>>()?;
        finished(3);
        Ok((errors.iter().map(|error| error * error).sum::<f32>() / bins.len() as f32).sqrt())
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

    fn exact(&self, range: Range<usize>) -> u64 {
        let Some((_, maps)) = self.pooling else { return 0 };
        let windows = self.pixels[range].iter();
        windows.rfold(0, |mask, &window| mask << 1 | u64::from(maps.exact_windows[window as usize]))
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

#[cfg(test)]
mod tests {
    use cfk_core::{Describer, Gmm};
    use cfk_reference::samples::{self, SPARSE};
    use ndarray::{Axis, array};

    use super::*;

    #[test]
    fn a_frame_whose_terms_cancel_is_encoded_again_in_float32() -> Result<()> {
        let (level, usual) = (SimdLevel::best(), CfkSettings::default());
        let settings = CfkSettings {
            image_size: 30,
            filters: 40,
            dimensions: 20,
            gaussians: 1,
            pyramid: false,
            ..usual
        };
        let mut model = samples::cfk_model(&settings, &[Modality::Gray], SPARSE, 1);
        let planes = [1, 2].map(|seed| samples::planes(&settings, seed));
        let part = &mut model.modalities[0];
        let layer = Layers::new(level, Arithmetic::Float, &settings, part).layer;
        let own = layer.describe(planes[0].input(Modality::Gray, settings.image_size)?)?;
        let (mean, variance) = (own.mean_axis(Axis(0)).unwrap(), 1.1 * own.var_axis(Axis(0), 0.0));
        part.gmm = Gmm::new(array![1.0], mean.insert_axis(Axis(0)), variance.insert_axis(Axis(0)))?;

        let [mut fast, mut exact] = [(); 2].map(|()| vec![0.0; 2 * model.row_len()]);
        Frames::new(level, Precision::Fast, &model).encode_planes(&planes, &mut fast)?;
        Frames::new(level, Precision::F32, &model).encode_planes(&planes, &mut exact)?;
        let other = model.row_len();
        assert_eq!(fast[..other], exact[..other]);
        assert_eq!(fast[other..] != exact[other..], level.has_integer_dot());
        Ok(())
    }
}
