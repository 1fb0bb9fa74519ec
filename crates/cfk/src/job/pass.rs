//! Streaming a source's inputs through loading, work and output, which overlap.

use std::ops::RangeInclusive;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use cfk_core::{Cloud, DescriptorSet, Error, Frame, Kind, Result, memory};
use ndarray::Array2;
use rayon::Scope;

use super::options::Job;
use crate::input::source::Source;
use crate::sync::lock;

/// A batch grows while it takes less than this. Between batches every thread and the device wait
/// for the slowest, and a GPU's pipeline drains.
const SHORT_ROUND: Duration = Duration::from_millis(50);

/// One pass over some rows of a source.
#[derive(Clone, Copy)]
pub(crate) struct Pass<'a> {
    pub source: &'a dyn Source,
    pub rows: &'a [usize],
    pub stage: &'a str,
    pub job: Job<'a>,
    /// The greatest [`Footprint::peak`] among the rows, if it is known.
    pub peak: Option<usize>,
}

impl Pass<'_> {
    /// Loads the rows in parallel, and hands each to `sink` in order, on the calling thread.
    pub fn each<T: Footprint>(
        self,
        load: impl Fn(usize) -> Result<T> + Sync,
        mut sink: impl FnMut(usize, T) -> Result<()>,
    ) -> Result<()> {
        const BATCH: usize = 256;
        let pass_on = |_: &mut Vec<usize>, loaded, output: &mut Vec<T>| {
            *output = loaded;
            Ok(())
        };
        self.batches(BATCH..=BATCH, load, pass_on, |rows, output| {
            rows.iter().zip(output.drain(..)).try_for_each(|(&row, input)| sink(row, input))
        })
    }

    /// Runs batches, of a size that grows within `sizes`, through three stages that overlap: while
    /// `work` has one, the next is loading, and `sink` has the rows and the output of the one before.
    /// `work` removes any row that it gives no output for.
    pub fn batches<T: Footprint, O: Send>(
        self,
        sizes: RangeInclusive<usize>,
        load: impl Fn(usize) -> Result<T> + Sync,
        mut work: impl FnMut(&mut Vec<usize>, Vec<T>, &mut Vec<O>) -> Result<()> + Send,
        mut sink: impl FnMut(&[usize], &mut Vec<O>) -> Result<()>,
    ) -> Result<()> {
        let (mut waiting, mut size) = (self.rows, *sizes.start());
        let mut loaded: Vec<(usize, Result<T>)> = Vec::new();
        let sampled = || self.source.mesh_samples().unwrap_or(0) * Cloud::BYTES_PER_POINT;
        let mut peak = self.peak.max((self.source.kind() != Kind::Frames).then(sampled));
        let limit = usize::try_from(self.job.memory).unwrap_or(usize::MAX);
        let load = |row| memory::within(limit, || load(row));
        let (mut finished, mut output, mut next_output) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            let left = waiting.len() + loaded.len() + finished.len();
            self.job.progress.report(self.stage, self.rows.len() - left, self.rows.len())?;
            if left == 0 {
                return Ok(());
            }
            peak = peak.max(loaded.iter().flat_map(|(_, input)| input).map(T::peak).max());
            // Until a frame's size is known, and where it is large, few are worked on at a time.
            let fitting = peak.map_or(1, |peak| self.job.memory / 4 / peak.max(1) as u64);
            let batch = size.min(usize::try_from(fitting).unwrap_or(size)).max(1);
            let (mut rows, inputs) = self.usable(std::mem::take(&mut loaded))?;
            let (mut worked, was_full, start) = (Ok(()), rows.len() >= size, Instant::now());
            let loader = Loader::new(&waiting[..batch.min(waiting.len())], &load, self.job);
            rayon::in_place_scope(|scope| {
                if !rows.is_empty() {
                    scope.spawn(|_| worked = work(&mut rows, inputs, &mut next_output));
                }
                for _ in 0..rayon::current_num_threads().min(loader.rows.len()) {
                    loader.spawn(scope);
                }
                if finished.is_empty() { Ok(()) } else { sink(&finished, &mut output) }
            })?;
            worked?;
            loaded = loader.finish();
            if was_full && start.elapsed() < SHORT_ROUND {
                size = (2 * size).min(*sizes.end());
            }
            waiting = &waiting[loaded.len()..];
            finished = rows;
            std::mem::swap(&mut output, &mut next_output);
        }
    }

    fn usable<T>(self, loaded: Vec<(usize, Result<T>)>) -> Result<(Vec<usize>, Vec<T>)> {
        let keep = |(row, input): (usize, Result<T>)| match input {
            Ok(input) => Some(Ok((row, input))),
            Err(error) => self.reject(row, error).err().map(Err),
        };
        loaded.into_iter().filter_map(keep).collect()
    }

    /// Names the row in `error`, and fails unless it is a bad input that may be left out.
    pub fn reject(self, row: usize, error: Error) -> Result<()> {
        let name = self.source.rows()[row].name_in(&error);
        match (error.in_input(Some(row), &name), self.job.skip_bad) {
            (error @ (Error::File { .. } | Error::Input { .. }), Some(skip)) => {
                skip(&error);
                Ok(())
            }
            (error, _) => Err(error),
        }
    }
}

/// Loads the first of some rows, and as many after it as fill a batch.
///
/// Each row is a task of its own. A thread that waits within the backend takes up other tasks, and
/// one that loaded a whole batch would keep the device idle for as long.
struct Loader<'a, T, L> {
    rows: &'a [usize],
    load: &'a L,
    most_bytes: u64,
    state: Mutex<Loading<T>>,
}

struct Loading<T> {
    /// One for each row that was begun.
    inputs: Vec<Option<Result<T>>>,
    bytes: u64,
}

impl<'a, T: Footprint, L: Fn(usize) -> Result<T> + Sync> Loader<'a, T, L> {
    fn new(rows: &'a [usize], load: &'a L, job: Job) -> Self {
        let state = Mutex::new(Loading { inputs: Vec::new(), bytes: 0 });
        Self { rows, load, most_bytes: job.batch_bytes(), state }
    }

    fn spawn<'s>(&'s self, scope: &Scope<'s>) {
        scope.spawn(move |scope| {
            let position = {
                let Loading { inputs, bytes } = &mut *lock(&self.state);
                if inputs.len() == self.rows.len() || *bytes > self.most_bytes {
                    return;
                }
                inputs.push(None);
                inputs.len() - 1
            };
            let input = (self.load)(self.rows[position]);
            let mut state = lock(&self.state);
            state.bytes += input.as_ref().map_or(0, T::bytes) as u64;
            state.inputs[position] = Some(input);
            drop(state);
            self.spawn(scope);
        });
    }

    fn finish(self) -> Vec<(usize, Result<T>)> {
        let inputs = std::mem::take(&mut lock(&self.state).inputs);
        self.rows.iter().copied().zip(inputs.into_iter().flatten()).collect()
    }
}

/// Something loaded, whose size counts against a batch.
pub(crate) trait Footprint: Send {
    fn bytes(&self) -> usize;

    /// The bytes that decoding and preparing it take, where that is far more than it holds.
    fn peak(&self) -> usize {
        0
    }
}

/// An input with the end of its row.
impl<I: Footprint, V: Send> Footprint for (I, Vec<V>) {
    fn bytes(&self) -> usize {
        self.0.bytes() + size_of_val(self.1.as_slice())
    }

    fn peak(&self) -> usize {
        self.0.peak()
    }
}

impl Footprint for Frame {
    fn bytes(&self) -> usize {
        Frame::bytes(self)
    }

    fn peak(&self) -> usize {
        // Colour is widened to floats, and depth becomes points and normals at its own size.
        self.color.as_ref().map_or(0, |color| 6 * color.len())
            + self.depth.as_ref().map_or(0, |depth| 10 * depth.bytes())
    }
}

impl Footprint for DescriptorSet<'_> {
    fn bytes(&self) -> usize {
        size_of_val(self.values())
    }
}

impl Footprint for Cloud {
    fn bytes(&self) -> usize {
        size_of_val(self.points())
    }

    fn peak(&self) -> usize {
        self.points().len() * Self::BYTES_PER_POINT
    }
}

impl Footprint for Array2<f32> {
    fn bytes(&self) -> usize {
        self.len() * size_of::<f32>()
    }
}
