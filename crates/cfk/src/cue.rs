//! From frames or clouds to the Fisher vectors of a cue.

use std::sync::Arc;

use cfk_core::{CueModel, CueSettings, SetEncoder};
use rayon::prelude::*;

use crate::input::Batch;
use crate::{Backend, Engine, Result};

/// Clouds that are described at a time. Their descriptors are far larger than their vectors.
const CLOUDS: usize = 64;

pub struct CueEncoder {
    settings: CueSettings,
    backend: Arc<dyn Backend>,
    sets: Box<dyn SetEncoder>,
    row_len: usize,
}

impl CueEncoder {
    pub fn new(engine: &Engine, model: &CueModel) -> Result<Self> {
        let (backend, row_len) = (engine.backend.clone(), model.fisher.vector_len());
        let sets = backend.set_encoder(&model.fisher)?;
        Ok(Self { settings: model.settings, backend, sets, row_len })
    }

    pub fn encode(&self, batch: Batch, rows: &mut [f32]) -> Result<()> {
        match batch {
            Batch::Frames(frames) => {
                let sets = frames.par_iter().map(|frame| self.settings.describe_frame(frame));
                self.sets.encode(&sets.collect::<Result<Vec<_>>>()?, rows)
            }
            Batch::Clouds(clouds) => {
                let mut runs = clouds.chunks(CLOUDS).zip(rows.chunks_mut(CLOUDS * self.row_len));
                runs.try_for_each(|(clouds, rows)| {
                    self.sets.encode(&self.settings.describe_clouds(&*self.backend, clouds)?, rows)
                })
            }
            Batch::Sets(_) => unreachable!("no cue is taken from descriptor sets"),
        }
    }
}
