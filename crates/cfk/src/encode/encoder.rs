//! From inputs to vectors and classes.

use std::borrow::Cow;
use std::slice;
use std::sync::{Mutex, OnceLock};

use cfk_core::{Error, Frame, Images, Kind, Planes, Precision, Result, ensure};
use cfk_model::{Group, Head, Model, Prediction, Requirements};
use cfk_vision::Object;
use half::f16;
use ndarray::{Array1, Array2};
use rayon::prelude::*;

use super::pipeline::{Output, Pipeline, Scratch, Value};
use crate::device::engine::Engine;
use crate::device::options::Device;
use crate::device::race::Demand;
use crate::device::work::{Subject, Work};
use crate::input::batch::{Batch, Input, name_of};
use crate::input::check::{self, check_batch, check_kind, check_one};
use crate::input::framed::{Framed, Framing};
use crate::input::source::Source;
use crate::job::options::Job;
use crate::job::pass::{Footprint, Pass};
use crate::sync::lock;

/// Sets or clouds of a source whose sizes stand for all.
const SIZED_ROWS: usize = 4;

/// A model that is ready on a device. It can be shared between threads.
///
/// Under [`Device::Auto`] each call is a job, and runs wholly on the backend that is faster for it.
/// A GPU is started once the calls so far would have repaid that.
///
/// ```
/// use cfk::input::Cloud;
/// use cfk::model::{Features, GridSettings};
///
/// let encoder = cfk::Encoder::new(&Features::Grid(GridSettings::default()).into())?;
/// let vector = encoder.encode(&Cloud::new(&[[0.0, 0.0, 0.0], [1.0, 2.0, 3.0]])?)?;
/// assert_eq!(vector.len(), encoder.row_len());
/// # Ok::<(), cfk::Error>(())
/// ```
pub struct Encoder {
    engine: Engine,
    subject: Subject,
    /// On the CPU under `auto`, and otherwise on the device that was asked for.
    usual: Pipeline,
    on_gpu: OnceLock<Pipeline>,
    /// The operations of all calls so far.
    history: Mutex<f64>,
    requirements: Requirements,
    head: Option<Head>,
    /// For boxes without depth.
    colour_head: Option<Head>,
    framing: Framing,
    row_len: usize,
}

impl Engine {
    /// Readies `model` on this device.
    ///
    /// # Errors
    /// Those of [`Model::validate`], and [`Error::Device`] if a GPU that was asked for fails its check.
    pub fn encoder(&self, model: &Model) -> Result<Encoder> {
        self.encoder_within(model, Job::default().memory)
    }

    /// `memory` bounds the check of a GPU.
    pub(crate) fn encoder_within(&self, model: &Model, memory: u64) -> Result<Encoder> {
        model.validate()?;
        let Model { features, head, .. } = model;
        let subject = Subject::of(model.clone());
        let (work, nothing) = subject.encoding(Output::Vector, 0, 1, memory);
        let cpu = &self.devices.cpu;
        let backend = match work.operations() > 0.0 {
            true => self.backend_for(&work, nothing)?,
            // Cues of frames are all that there is.
            false => cpu.clone(),
        };
        let colour_head = head.as_ref().and_then(|own| own.only(Group::Colour, &features.parts()));
        let framing = Framing {
            fills_depth: colour_head.is_some()
                && check::images(&features.requirements()) == Images::Both,
            finds_object: features.camera().filter(|_| model.finds_object),
        };
        Ok(Encoder {
            usual: subject.pipeline(&backend, cpu)?,
            engine: self.clone(),
            subject,
            on_gpu: OnceLock::new(),
            history: Mutex::default(),
            requirements: features.requirements(),
            head: head.clone(),
            colour_head,
            framing,
            row_len: features.row_len(),
        })
    }
}

impl Encoder {
    /// Readies `model` under [`Device::Auto`], at the default precision.
    /// [`Engine::encoder`] gives the choice of both.
    ///
    /// # Errors
    /// Those of [`Model::validate`].
    pub fn new(model: &Model) -> Result<Self> {
        Engine::new(Device::Auto, Precision::default())?.encoder(model)
    }

    /// Values in one input's vector.
    pub fn row_len(&self) -> usize {
        self.row_len
    }

    /// Checks that the model can take `input`, as every other method does first.
    ///
    /// # Errors
    /// [`Error::Input`] if it is of another kind or size, lacks an image, or seems to have another unit of depth.
    pub fn check<I: Input>(&self, input: &I) -> Result<()> {
        check_one(&self.requirements, input)
    }

    /// The vector of one input.
    ///
    /// # Errors
    /// Those of [`check`](Self::check); [`Error::Input`] if the vector overflows; and
    /// [`Error::Device`] if a GPU fails and the CPU may not take over.
    pub fn encode(&self, input: &impl Input) -> Result<Array1<f32>> {
        Ok(self.single(input, Output::Vector)?.0.into())
    }

    /// The `[inputs, row_len]` vectors of many inputs.
    ///
    /// # Errors
    /// As for [`encode`](Self::encode). The error names the first bad input.
    pub fn encode_batch(&self, inputs: &[impl Input]) -> Result<Array2<f32>> {
        let (values, _) = self.framed(inputs, Output::Vector, true)?;
        Ok(Array2::from_shape_vec((inputs.len(), self.row_len), values).expect("one row an input"))
    }

    /// The vector of a frame that [`prepare::planes`](cfk_vision::prepare::planes) has prepared.
    /// Cues are not made from planes, and are left out.
    ///
    /// # Errors
    /// [`Error::Input`] if the model does not take frames, or these planes.
    pub fn encode_planes(&self, planes: &Planes) -> Result<Array1<f32>> {
        let pipeline = self.pipeline(Output::Vector, 1, 1, Job::default())?;
        let Some((encoder, len)) = pipeline.frames() else {
            return Err(Error::input("the model does not take frames"));
        };
        let mut row = vec![0.0; len];
        encoder.encode_planes(slice::from_ref(planes), &mut row)?;
        Ok(row.into())
    }

    /// The class of one input.
    ///
    /// # Errors
    /// As for [`encode`](Self::encode), and [`Error::Model`] if the model has no head.
    pub fn classify(&self, input: &impl Input) -> Result<Prediction> {
        let (scores, flat) = self.single(input, Output::Scores)?;
        self.prediction(&scores, !flat.is_empty())
    }

    /// The classes of many inputs.
    ///
    /// # Errors
    /// As for [`classify`](Self::classify). The error names the first bad input.
    pub fn classify_batch(&self, inputs: &[impl Input]) -> Result<Vec<Prediction>> {
        let (scores, flat) = self.framed(inputs, Output::Scores, true)?;
        let rows = scores.chunks(self.len(Output::Scores)?).enumerate();
        rows.map(|(index, scores)| self.prediction(scores, flat.contains(&index))).collect()
    }

    /// The class of each object. One that holds no depth is [classified by its
    /// colour](Prediction::colour_only).
    ///
    /// # Errors
    /// Those of [`Object::crop`] and of [`classify_batch`](Self::classify_batch).
    pub fn classify_objects(&self, frame: &Frame, objects: &[Object]) -> Result<Vec<Prediction>> {
        let crops = objects.iter().map(|object| object.crop(frame));
        self.classify_batch(&crops.collect::<Result<Vec<_>>>()?)
    }

    /// Hands `sink` each row's index and vector, in order, in memory that does not grow with the
    /// number of rows. Loading, encoding and `sink` overlap.
    ///
    /// # Errors
    /// The first bad input's, as in a batch, unless the job skips those; any from `sink`;
    /// and [`Error::Cancelled`].
    pub fn encode_source(
        &self,
        source: &dyn Source,
        job: Job,
        sink: impl FnMut(usize, &[f32]) -> Result<()>,
    ) -> Result<()> {
        let rows = &Vec::from_iter(0..source.rows().len());
        let source = &Framed::new(source, self.framing(Output::Vector));
        self.stream(Pass { source, rows, stage: "encoding", job, peak: None }, Output::Vector, sink)
    }

    /// Like [`encode_source`](Self::encode_source), rounded to f16. For frames a GPU does the
    /// rounding, so that it sends back half as much.
    ///
    /// # Errors
    /// As for [`encode_source`](Self::encode_source).
    pub fn encode_source_f16(
        &self,
        source: &dyn Source,
        job: Job,
        sink: impl FnMut(usize, &[f16]) -> Result<()>,
    ) -> Result<()> {
        let rows = &Vec::from_iter(0..source.rows().len());
        let source = &Framed::new(source, self.framing(Output::Vector));
        self.stream(Pass { source, rows, stage: "encoding", job, peak: None }, Output::F16, sink)
    }

    /// Like [`encode_source`](Self::encode_source), for classes.
    ///
    /// # Errors
    /// As for [`encode_source`](Self::encode_source), and [`Error::Model`] if the model has no head.
    pub fn classify_source(
        &self,
        source: &dyn Source,
        job: Job,
        mut sink: impl FnMut(usize, Prediction) -> Result<()>,
    ) -> Result<()> {
        let rows = &Vec::from_iter(0..source.rows().len());
        let source = &self.frame_source(source);
        let pass = Pass { source, rows, stage: "predicting", job, peak: None };
        self.stream(pass, Output::Scores, |row, scores| {
            sink(row, self.prediction(scores, source.lacks_depth(row))?)
        })
    }

    /// `source` as this model's head can take it.
    pub(crate) fn frame_source<'a>(&self, source: &'a dyn Source) -> Framed<'a> {
        Framed::new(source, self.framing)
    }

    pub(crate) fn stream<V: Value>(
        &self,
        pass: Pass,
        output: Output,
        sink: impl FnMut(usize, &[V]) -> Result<()>,
    ) -> Result<()> {
        let source = pass.source;
        self.len(output)?;
        check_kind(&self.requirements, source.kind())?;
        match source.kind() {
            Kind::Frames => {
                let pipeline = self.pipeline(output, pass.rows.len(), 1, pass.job)?;
                let load = |row| {
                    let frame = source.frame(row, check::images(&self.requirements))?;
                    self.check(&frame)?;
                    pipeline.prepare(frame, output)
                };
                self.stream_on(pipeline, pass, output, load, sink)
            }
            Kind::Sets => self.stream_ragged(pass, output, |row| source.set(row), sink),
            Kind::Clouds => self.stream_ragged(pass, output, |row| source.cloud(row), sink),
        }
    }

    /// The size of a job of sets or clouds is known only from their own sizes, so the first few are
    /// loaded before the backend is chosen.
    fn stream_ragged<I: Input + Footprint, V: Value>(
        &self,
        pass: Pass,
        output: Output,
        load: impl Fn(usize) -> Result<I> + Sync,
        sink: impl FnMut(usize, &[V]) -> Result<()>,
    ) -> Result<()> {
        let load = |row| load(row).and_then(|input| self.check(&input).map(|()| input));
        let sized = if self.engine.device == Device::Auto { SIZED_ROWS } else { 0 };
        let sized = &pass.rows[..sized.min(pass.rows.len())];
        let first: Vec<_> = sized.par_iter().map(|&row| (row, load(row))).collect();
        let usable = first.iter().flat_map(|(_, input)| input);
        let counts =
            Vec::from_iter(usable.map(|input| I::batch(slice::from_ref(input)).mean_count()));
        let count = counts.iter().sum::<usize>() / counts.len().max(1);
        let pipeline = self.pipeline(output, pass.rows.len(), count, pass.job)?;
        let first = Mutex::new(first);
        let load = |row| {
            let early = lock(&first).extract_if(.., |(own, _)| *own == row).next();
            early.map_or_else(|| load(row), |(_, input)| input).map(|input| (input, Vec::new()))
        };
        self.stream_on(pipeline, pass, output, load, sink)
    }

    /// `load` gives a checked input, and the end of its row if the host makes that.
    fn stream_on<I: Input + Footprint, V: Value>(
        &self,
        pipeline: &Pipeline,
        pass: Pass,
        output: Output,
        load: impl Fn(usize) -> Result<(I, Vec<V>)> + Sync,
        mut sink: impl FnMut(usize, &[V]) -> Result<()>,
    ) -> Result<()> {
        let (len, mut scratch) = (pipeline.len(output), Scratch::default());
        let work = |rows: &mut Vec<usize>, loaded: Vec<(I, Vec<V>)>, values: &mut Vec<V>| {
            let (inputs, tails): (Vec<_>, Vec<_>) = loaded.into_iter().unzip();
            let mut run = |inputs: &[I], tails: &[Vec<V>], values: &mut [V]| {
                pipeline.run(I::batch(inputs), tails, output, values, &mut scratch)
            };
            values.resize(inputs.len() * len, V::default());
            let outcome = run(&inputs, &tails, values);
            if !matches!(outcome, Err(Error::Input { .. })) {
                return outcome;
            }
            // Only the kernel can tell that an input overflows; going one by one finds which.
            for (at, row) in std::mem::take(rows).into_iter().enumerate() {
                match run(&inputs[at..=at], &tails[at..=at], &mut values[rows.len() * len..][..len])
                {
                    Ok(()) => rows.push(row),
                    Err(error) => pass.reject(row, error)?,
                }
            }
            Ok(())
        };
        let batch =
            pipeline.usual_inputs(output, pass.job)..=pipeline.most_inputs(output, pass.job);
        let mut any = pass.rows.is_empty();
        pass.batches(batch, load, work, |rows, values| {
            any = true;
            rows.iter().zip(values.chunks(len)).try_for_each(|(&row, values)| sink(row, values))
        })?;
        ensure!(any, Input, "there is no usable input");
        Ok(())
    }

    /// No depth is made up for a vector, which a user may keep.
    fn framing(&self, output: Output) -> Framing {
        Framing {
            fills_depth: self.framing.fills_depth && output == Output::Scores,
            ..self.framing
        }
    }

    fn single(&self, input: &impl Input, output: Output) -> Result<(Vec<f32>, Vec<usize>)> {
        self.framed(slice::from_ref(input), output, false)
    }

    /// The `output` of inputs that are treated as in a [`Framed`] source, and which of them are
    /// boxes without depth. Errors name an input if it is one of a `batch`.
    fn framed<I: Input>(
        &self,
        inputs: &[I],
        output: Output,
        batch: bool,
    ) -> Result<(Vec<f32>, Vec<usize>)> {
        let Batch::Frames(frames) = I::batch(inputs) else {
            return Ok((self.checked(inputs, output, batch)?, Vec::new()));
        };
        let framing = self.framing(output);
        let (mut frames, mut flat) = (Cow::Borrowed(frames), Vec::new());
        for index in 0..frames.len() {
            let (framed, is_flat) = framing.apply(&frames[index]);
            framed.into_iter().for_each(|framed| frames.to_mut()[index] = framed);
            flat.extend(is_flat.then_some(index));
        }
        Ok((self.checked(&frames, output, batch)?, flat))
    }

    fn checked<I: Input>(&self, inputs: &[I], output: Output, batch: bool) -> Result<Vec<f32>> {
        if let ([input], false) = (inputs, batch) {
            return self.check(input).and_then(|()| self.run(inputs, output));
        }
        check_batch(&self.requirements, I::batch(inputs))?;
        self.run(inputs, output).map_err(|error| {
            // As in a source, going one by one finds the input that overflows.
            let suspects = if matches!(error, Error::Input { .. }) { inputs } else { &[] };
            let fault = |(index, input)| {
                Some(
                    self.run(slice::from_ref(input), output)
                        .err()?
                        .in_input(Some(index), &name_of(index)),
                )
            };
            suspects.iter().enumerate().find_map(fault).unwrap_or(error)
        })
    }

    fn run<I: Input>(&self, inputs: &[I], output: Output) -> Result<Vec<f32>> {
        let batch = I::batch(inputs);
        let mut values = vec![0.0; inputs.len() * self.len(output)?];
        let pipeline = self.pipeline(output, inputs.len(), batch.mean_count(), Job::default())?;
        pipeline.run_all(batch, output, &mut values, &mut Scratch::default())?;
        Ok(values)
    }

    /// The model on the backend that does a whole job, of inputs of `count` descriptors or points.
    fn pipeline(&self, output: Output, inputs: usize, count: usize, job: Job) -> Result<&Pipeline> {
        let faster = match self.engine.device {
            Device::Auto => self.faster(output, inputs, count, job)?,
            Device::Gpu | Device::Cpu => None,
        };
        let pipeline = faster.unwrap_or(&self.usual);
        pipeline.backend.iter().for_each(|backend| self.engine.ran(backend));
        Ok(pipeline)
    }

    fn faster(
        &self,
        output: Output,
        inputs: usize,
        count: usize,
        job: Job,
    ) -> Result<Option<&Pipeline>> {
        let (work, call) = self.subject.encoding(output, inputs, count, job.memory);
        let operations = call.inputs * work.operations();
        // Earlier calls count as repeats of this one: as many again are likely to follow.
        let calls = {
            let mut history = lock(&self.history);
            *history += operations;
            *history / operations.max(1.0)
        };
        let (devices, ready) = (&self.engine.devices, self.on_gpu.get());
        let demand = Demand { calls, is_ready: ready.is_some(), ..call };
        let Some(gpu) = devices.faster_gpu(&work, demand) else { return Ok(None) };
        if ready.is_none() {
            // Not made within the lock, as rayon's threads may meanwhile take up another call.
            let _ = self.on_gpu.set(self.subject.pipeline(&gpu, &devices.cpu)?);
        }
        Ok(self.on_gpu.get())
    }

    fn len(&self, output: Output) -> Result<usize> {
        match output {
            Output::Vector | Output::F16 => Ok(self.row_len),
            Output::Scores => Ok(self.head()?.scores_len()),
        }
    }

    pub(crate) fn head(&self) -> Result<&Head> {
        let missing = "the model has no classifier: it was not trained on two or more labels";
        self.head.as_ref().ok_or_else(|| Error::Model(missing.into()))
    }

    fn prediction(&self, scores: &[f32], lacks_depth: bool) -> Result<Prediction> {
        let colour = self.colour_head.as_ref().filter(|_| lacks_depth);
        let mut prediction = colour.unwrap_or(self.head()?).predict(scores)?;
        prediction.colour_only = colour.is_some();
        Ok(prediction)
    }
}
