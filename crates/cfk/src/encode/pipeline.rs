//! A model on one backend: from checked inputs to their rows of vectors or scores.
//!
//! A frame goes through two stages. [`Pipeline::prepare`] is the host's, and runs on the threads
//! that load frames: it finds the object once, masks the depth and encodes the cues, which are too
//! small to repay a round trip. [`Pipeline::run`] gives a whole batch to the backend.

use std::slice;
use std::sync::Arc;

use cfk_core::{
    Backend, Cloud, CloudEncoder, DescriptorSet, Error, Frame, FrameEncoder, Intrinsics, Kind,
    Linear, Modality, Result, SetEncoder,
};
use cfk_model::cues::Reader;
use cfk_model::{Cue, Kernel, Model};
use cfk_vision::Silhouette;
use cfk_vision::neighbourhoods::Neighbourhoods;
use half::f16;
use half::slice::HalfFloatSliceExt;
use rayon::prelude::*;

use crate::input::batch::{Batch, cloud_as_set};
use crate::job::options::Job;

/// Clouds that are described at a time. Their descriptors are far larger than their vectors.
const CLOUDS: usize = 64;
/// The most frames in one call, as a multiple of those that keep the backend busy.
const MOST_BATCHES: usize = 8;

const SAME_KIND: &str = "joined features take one kind of input";

pub struct Pipeline {
    /// Absent if the host does everything.
    pub backend: Option<Arc<dyn Backend>>,
    /// Absent while a cue is trained by itself.
    main: Option<(Main, Member)>,
    cues: Vec<(Cue, Box<dyn SetEncoder>, Member)>,
    /// The camera, if the depth is masked.
    wall: Option<Intrinsics>,
    /// Those of the cues of frames.
    cue_modalities: Vec<Modality>,
}

enum Main {
    Frames(Box<dyn FrameEncoder>),
    Sets(Box<dyn SetEncoder>),
    Clouds(Box<dyn CloudEncoder>),
}

/// One extractor's columns of a row.
struct Member {
    row_len: usize,
    scorers: Option<Arc<[Linear]>>,
}

/// What to make of each input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Vector,
    /// The vector as `f16`.
    F16,
    /// `[parts, classes]`.
    Scores,
}

/// Memory that is kept from batch to batch. Fresh megabytes cost a page fault for every 4 KiB.
#[derive(Default)]
pub struct Scratch<V> {
    /// One member's columns.
    columns: Vec<V>,
    /// Vectors on their way to scores or to `f16`.
    vectors: Vec<f32>,
    neighbourhoods: Neighbourhoods,
}

impl Pipeline {
    pub fn new(model: &Model, backend: &Arc<dyn Backend>, host: &dyn Backend) -> Result<Self> {
        let (mut main, mut cues, mut wall) = (None, Vec::new(), None);
        let mut cue_modalities = Vec::new();
        let scorers = model.head.as_ref().map(|head| head.scorers.as_slice());
        for (extractor, scorers) in model.features.extractors_with(scorers) {
            let member = Member { row_len: extractor.row_len(), scorers };
            match extractor.kernel(&**backend, host)? {
                Kernel::Frames { encoder, wall: camera } => {
                    (main, wall) = (Some((Main::Frames(encoder), member)), camera)
                }
                Kernel::Sets(encoder) => main = Some((Main::Sets(encoder), member)),
                Kernel::Clouds(encoder) => main = Some((Main::Clouds(encoder), member)),
                Kernel::Cue(cue, encoder) => {
                    if let Reader::Frames(reader) = cue.reader() {
                        cue_modalities.extend(reader.modalities());
                    }
                    cues.push((cue, encoder, member));
                }
            }
        }
        let backend =
            (main.is_some() || model.features.kind() == Kind::Clouds).then(|| backend.clone());
        Ok(Self { backend, main, cues, wall, cue_modalities })
    }

    /// Values of `output` for one input.
    pub fn len(&self, output: Output) -> usize {
        let cues = self.cues.iter().map(|(.., member)| member.len(output));
        self.main_len(output) + cues.sum::<usize>()
    }

    /// The encoder of frames and the length of its vectors, if the model takes frames.
    pub fn frames(&self) -> Option<(&dyn FrameEncoder, usize)> {
        match &self.main {
            Some((Main::Frames(encoder), member)) => Some((&**encoder, member.row_len)),
            _ => None,
        }
    }

    /// The inputs in one call that keep the backend busy.
    pub fn usual_inputs(&self, output: Output, job: Job) -> usize {
        let most = self.most_inputs(output, job);
        self.frames().map_or(most, |(encoder, _)| encoder.batch_size().min(most))
    }

    /// The inputs in one call whose results fit in the job's memory.
    pub fn most_inputs(&self, output: Output, job: Job) -> usize {
        let fit = |bytes: u64, len: usize| (bytes as usize / (size_of::<f32>() * len)).max(1);
        let Some((encoder, _)) = self.frames() else {
            return fit(job.batch_bytes(), self.len(Output::Vector));
        };
        // With cues, the backend's rows are copied.
        let len = self.len(output) + if self.cues.is_empty() { 0 } else { self.len(output) / 2 };
        (MOST_BATCHES * encoder.batch_size()).min(fit(job.output_bytes(), len))
    }

    /// The host's stage: the frame as the backend is to see it, and the end of its row.
    pub fn prepare<V: Value>(&self, mut frame: Frame, output: Output) -> Result<(Frame, Vec<V>)> {
        if !self.has_host_stage() {
            return Ok((frame, Vec::new()));
        }
        frame.validate(&self.cue_modalities)?;
        let is_wanted = self.wall.is_some() || self.cue_modalities.contains(&Modality::Depth);
        let silhouette = is_wanted.then(|| Silhouette::of(&frame)).flatten();
        let (mut tail, vectors) = (Vec::new(), &mut Vec::new());
        for (cue, encoder, member) in &self.cues {
            let Reader::Frames(reader) = cue.reader() else { unreachable!("{SAME_KIND}") };
            let (set, start) =
                (DescriptorSet::new(reader.describe(&frame, silhouette.as_ref()))?, tail.len());
            tail.resize(start + member.len(output), V::default());
            let rows = V::rows(&mut tail[start..], output);
            member.write(1, rows, vectors, |rows| encoder.encode(slice::from_ref(&set), rows))?;
        }
        if let Some((camera, silhouette)) = self.wall.zip(silhouette) {
            frame.depth = Some(silhouette.before_wall(frame.camera_or(&camera)));
        }
        Ok((frame, tail))
    }

    /// Both stages, for inputs that the caller holds.
    pub fn run_all<V: Value>(
        &self,
        batch: Batch,
        output: Output,
        values: &mut [V],
        scratch: &mut Scratch<V>,
    ) -> Result<()> {
        let (Batch::Frames(frames), true) = (batch, self.has_host_stage()) else {
            return self.run(batch, &[], output, values, scratch);
        };
        let (count, len) = (self.most_inputs(output, Job::default()), self.len(output));
        frames.chunks(count).zip(values.chunks_mut(count * len)).try_for_each(|(frames, values)| {
            let prepared = frames.par_iter().map(|frame| self.prepare(frame.clone(), output));
            let (frames, tails): (Vec<_>, Vec<_>) = prepared.collect::<Result<_>>()?;
            self.run(Batch::Frames(&frames), &tails, output, values, scratch)
        })
    }

    /// The backend's stage. Frames and their `tails` come from [`prepare`](Self::prepare).
    pub fn run<V: Value>(
        &self,
        batch: Batch,
        tails: &[Vec<V>],
        output: Output,
        values: &mut [V],
        scratch: &mut Scratch<V>,
    ) -> Result<()> {
        if self.cues.is_empty() {
            return self.run_main(batch, V::rows(values, output), &mut scratch.vectors);
        }
        let (len, main_len) = (self.len(output), self.main_len(output));
        scratch.columns.resize(batch.len() * main_len, V::default());
        self.run_main(batch, V::rows(&mut scratch.columns, output), &mut scratch.vectors)?;
        place(&scratch.columns, main_len, values, len, 0);
        for (row, tail) in values.chunks_mut(len).zip(tails) {
            row[len - tail.len()..].copy_from_slice(tail);
        }
        let Batch::Clouds(clouds) = batch else { return Ok(()) };
        let mut runs = clouds.chunks(CLOUDS).zip(values.chunks_mut(CLOUDS * len));
        runs.try_for_each(|(clouds, values)| self.run_cloud_cues(clouds, output, values, scratch))
    }

    fn run_main(&self, batch: Batch, rows: Rows, vectors: &mut Vec<f32>) -> Result<()> {
        let Some((kernel, member)) = &self.main else { return Ok(()) };
        let outcome = match (kernel, batch) {
            (Main::Frames(encoder), Batch::Frames(frames)) => match rows {
                Rows::Vectors(rows) => encoder.encode(frames, rows),
                Rows::F16(rows) => encoder.encode_f16(frames, rows),
                Rows::Scores(rows) => encoder.score(frames, member.scorers(), rows),
            },
            (Main::Sets(encoder), Batch::Sets(sets)) => {
                member.write(sets.len(), rows, vectors, |rows| encoder.encode(sets, rows))
            }
            (Main::Sets(encoder), Batch::Clouds(clouds)) => {
                let sets = clouds.iter().map(cloud_as_set).collect::<Result<Vec<_>>>()?;
                member.write(sets.len(), rows, vectors, |rows| encoder.encode(&sets, rows))
            }
            (Main::Clouds(encoder), Batch::Clouds(clouds)) => {
                member.write(clouds.len(), rows, vectors, |rows| encoder.encode(clouds, rows))
            }
            (Main::Frames(_) | Main::Sets(_) | Main::Clouds(_), _) => {
                unreachable!("the kind of the inputs was checked against the model's")
            }
        };
        // Where the CPU may not take the input, it is a failure of the device like any other.
        outcome.map_err(|error| match error {
            Error::TooLarge(cause) => Error::Device(cause),
            other => other,
        })
    }

    fn run_cloud_cues<V: Value>(
        &self,
        clouds: &[Cloud],
        output: Output,
        values: &mut [V],
        Scratch { columns, vectors, neighbourhoods }: &mut Scratch<V>,
    ) -> Result<()> {
        let backend = self.backend.as_deref().expect("cues of clouds run on the backend");
        let (mut start, mut measured) = (self.main_len(output), None);
        for (cue, encoder, member) in &self.cues {
            let Reader::Clouds(reader) = cue.reader() else { unreachable!("{SAME_KIND}") };
            let radii = reader.radii();
            if measured.replace(radii) != Some(radii) {
                neighbourhoods.measure(backend, clouds, &radii)?;
            }
            let (sets, own_len) = (reader.describe_all(neighbourhoods)?, member.len(output));
            columns.resize(sets.len() * own_len, V::default());
            let rows = V::rows(columns, output);
            member.write(sets.len(), rows, vectors, |rows| encoder.encode(&sets, rows))?;
            place(columns, own_len, values, self.len(output), start);
            start += own_len;
        }
        Ok(())
    }

    fn has_host_stage(&self) -> bool {
        self.wall.is_some() || !self.cue_modalities.is_empty()
    }

    fn main_len(&self, output: Output) -> usize {
        self.main.as_ref().map_or(0, |(_, member)| member.len(output))
    }
}

impl Member {
    fn len(&self, output: Output) -> usize {
        match output {
            Output::Vector | Output::F16 => self.row_len,
            Output::Scores => Linear::scores_len(self.scorers()),
        }
    }

    /// Fills `count` rows from the vectors that `encode` writes.
    fn write(
        &self,
        count: usize,
        rows: Rows,
        vectors: &mut Vec<f32>,
        encode: impl FnOnce(&mut [f32]) -> Result<()>,
    ) -> Result<()> {
        if let Rows::Vectors(rows) = rows {
            return encode(rows);
        }
        vectors.resize(count * self.row_len, 0.0);
        encode(vectors)?;
        match rows {
            Rows::Vectors(_) => {}
            Rows::F16(rows) => (rows.par_chunks_mut(self.row_len))
                .zip(vectors.par_chunks(self.row_len))
                .for_each(|(row, vector)| row.convert_from_f32_slice(vector)),
            Rows::Scores(rows) => cfk_cpu::score(self.scorers(), vectors, rows),
        }
        Ok(())
    }

    fn scorers(&self) -> &Arc<[Linear]> {
        self.scorers.as_ref().expect("scores are asked only of a model with a head")
    }
}

/// Augmented rows of `own_len` values into rows of `len`, from the column `start`.
fn place<V: Value>(columns: &[V], own_len: usize, values: &mut [V], len: usize, start: usize) {
    /// Values that are worth another thread.
    const RUN: usize = 1 << 16;
    if own_len > 0 {
        let rows = values.par_chunks_mut(len).zip(columns.par_chunks(own_len));
        rows.with_min_len(RUN.div_ceil(own_len))
            .for_each(|(row, own)| row[start..start + own_len].copy_from_slice(own));
    }
}

/// Where an [`Output`] goes.
pub enum Rows<'a> {
    Vectors(&'a mut [f32]),
    F16(&'a mut [f16]),
    Scores(&'a mut [f32]),
}

/// The type of an [`Output`]'s values.
pub trait Value: Copy + Default + Send + Sync {
    fn rows(values: &mut [Self], output: Output) -> Rows<'_>;
}

impl Value for f32 {
    fn rows(values: &mut [Self], output: Output) -> Rows<'_> {
        if output == Output::Scores { Rows::Scores(values) } else { Rows::Vectors(values) }
    }
}

impl Value for f16 {
    fn rows(values: &mut [Self], _: Output) -> Rows<'_> {
        Rows::F16(values)
    }
}
