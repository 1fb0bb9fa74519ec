//! From inputs to vectors and classes.

use std::slice;
use std::sync::Arc;

use cfk_core::{CloudEncoder, FrameEncoder, SetEncoder, ensure};
use half::f16;
use half::slice::HalfFloatSliceExt;
use ndarray::{Array1, Array2};

use crate::cue::CueEncoder;
use crate::input::{Batch, Demands, cloud_as_set};
use crate::job::{Footprint, Pass};
use crate::{
    Classifier, Device, Engine, Error, Features, Input, Job, Kind, Model, Planes, Precision,
    Prediction, Result, Source,
};

/// A model that is ready on a device. It can be shared between threads.
pub struct Encoder {
    kernel: Kernel,
    demands: Demands,
    classifier: Option<Arc<Classifier>>,
    row_len: usize,
}

enum Kernel {
    Frames(Box<dyn FrameEncoder>),
    Sets(Box<dyn SetEncoder>),
    Clouds(Box<dyn CloudEncoder>),
    Cue(CueEncoder),
    /// Each has its own heads of the classifier.
    Joined(Vec<Encoder>),
}

type Run<'a, V> = dyn Fn(Batch, &mut [V]) -> Result<()> + Sync + 'a;

/// What to make of each input.
#[derive(Clone, Copy)]
pub(crate) enum Output {
    Vector,
    /// `[heads, classes]`.
    Scores,
}

impl Engine {
    /// Readies `model` on this device.
    pub fn encoder(&self, model: &Model) -> Result<Encoder> {
        model.validate()?;
        self.encoder_of(&model.features, model.classifier.clone())
    }

    fn encoder_of(
        &self,
        features: &Features,
        classifier: Option<Arc<Classifier>>,
    ) -> Result<Encoder> {
        let backend = self.backend();
        let kernel = match features {
            Features::Cfk(cfk) => Kernel::Frames(backend.frame_encoder(cfk, classifier.clone())?),
            Features::Fisher(fisher) => Kernel::Sets(backend.set_encoder(fisher)?),
            Features::Grid(settings) => Kernel::Clouds(backend.cloud_encoder(settings)?),
            Features::Cue(model) => Kernel::Cue(CueEncoder::new(self, model)?),
            Features::Joined(members) => {
                let mut heads = classifier.iter().flat_map(|whole| &whole.heads).cloned();
                let member = |member: &Features| {
                    let own = classifier.as_ref().map(|whole| Classifier {
                        labels: whole.labels.clone(),
                        heads: heads.by_ref().take(member.parts().len()).collect(),
                        calibration: None,
                    });
                    self.encoder_of(member, own.map(Arc::new))
                };
                Kernel::Joined(members.iter().map(member).collect::<Result<_>>()?)
            }
        };
        let (demands, row_len) = (Demands::of(features), features.row_len());
        Ok(Encoder { kernel, demands, classifier, row_len })
    }
}

impl Encoder {
    /// Readies `model` on the best device, at the default precision.
    /// [`Engine::encoder`] gives the choice of both.
    pub fn new(model: &Model) -> Result<Self> {
        Engine::new(Device::Auto, Precision::default())?.encoder(model)
    }

    /// Values in one input's vector.
    pub fn row_len(&self) -> usize {
        self.row_len
    }

    /// Checks that the model can take `input`, as every other method does first.
    pub fn check<I: Input>(&self, input: &I) -> Result<()> {
        self.demands.check(I::batch(slice::from_ref(input)), |_, error| error)
    }

    /// The vector of one input.
    pub fn encode(&self, input: &impl Input) -> Result<Array1<f32>> {
        Ok(self.checked(slice::from_ref(input), Output::Vector)?.into())
    }

    /// The `[inputs, row_len]` vectors of many inputs.
    pub fn encode_batch(&self, inputs: &[impl Input]) -> Result<Array2<f32>> {
        let values = self.checked(inputs, Output::Vector)?;
        Ok(Array2::from_shape_vec((inputs.len(), self.row_len), values).expect("one row an input"))
    }

    /// The vector of a frame that [`prepare::planes`](crate::prepare::planes) has prepared.
    /// Cues are not made from planes, and are left out.
    pub fn encode_planes(&self, planes: &Planes) -> Result<Array1<f32>> {
        let Kernel::Frames(encoder) = &self.main().kernel else {
            return Err(Error::Input("the model does not take frames".into()));
        };
        let mut row = vec![0.0; self.main().row_len];
        encoder.encode_planes(slice::from_ref(planes), &mut row)?;
        Ok(row.into())
    }

    /// The class of one input.
    pub fn classify(&self, input: &impl Input) -> Result<Prediction> {
        self.prediction(&self.checked(slice::from_ref(input), Output::Scores)?)
    }

    /// The classes of many inputs.
    pub fn classify_batch(&self, inputs: &[impl Input]) -> Result<Vec<Prediction>> {
        let scores = self.checked(inputs, Output::Scores)?;
        scores.chunks(self.len(Output::Scores)?).map(|scores| self.prediction(scores)).collect()
    }

    /// Hands `sink` each row's index and vector, in order, in memory that does not grow with the
    /// number of rows. Loading, encoding and `sink` overlap.
    pub fn encode_source(
        &self,
        source: &dyn Source,
        job: Job,
        sink: impl FnMut(usize, &[f32]) -> Result<()>,
    ) -> Result<()> {
        let rows = &Vec::from_iter(0..source.rows().len());
        self.stream(Pass { source, rows, stage: "encoding", job, peak: None }, Output::Vector, sink)
    }

    /// Like [`encode_source`](Self::encode_source), rounded to halves. For frames a GPU does the
    /// rounding, which halves what it sends back.
    pub fn encode_source_f16(
        &self,
        source: &dyn Source,
        job: Job,
        sink: impl FnMut(usize, &[f16]) -> Result<()>,
    ) -> Result<()> {
        let rows = &Vec::from_iter(0..source.rows().len());
        let run = |batch: Batch, halves: &mut [f16]| match (&self.kernel, batch) {
            (Kernel::Frames(encoder), Batch::Frames(frames)) => encoder.encode_f16(frames, halves),
            _ => {
                let mut values = vec![0.0; halves.len()];
                self.run(batch, Output::Vector, &mut values)?;
                halves.convert_from_f32_slice(&values);
                Ok(())
            }
        };
        self.stream_with(
            Pass { source, rows, stage: "encoding", job, peak: None },
            self.row_len,
            &run,
            sink,
        )
    }

    /// Like [`encode_source`](Self::encode_source), for classes.
    pub fn classify_source(
        &self,
        source: &dyn Source,
        job: Job,
        mut sink: impl FnMut(usize, Prediction) -> Result<()>,
    ) -> Result<()> {
        let rows = &Vec::from_iter(0..source.rows().len());
        let pass = Pass { source, rows, stage: "predicting", job, peak: None };
        self.stream(pass, Output::Scores, |row, scores| sink(row, self.prediction(scores)?))
    }

    pub(crate) fn stream(
        &self,
        pass: Pass,
        output: Output,
        sink: impl FnMut(usize, &[f32]) -> Result<()>,
    ) -> Result<()> {
        let run = |batch: Batch, values: &mut [f32]| self.run(batch, output, values);
        self.stream_with(pass, self.len(output)?, &run, sink)
    }

    /// Has `run` make `len` values of each input.
    fn stream_with<V: Copy + Default + Send>(
        &self,
        pass: Pass,
        len: usize,
        run: &Run<V>,
        sink: impl FnMut(usize, &[V]) -> Result<()>,
    ) -> Result<()> {
        let (source, images) = (pass.source, self.demands.images());
        self.demands.check_kind(source.kind())?;
        match source.kind() {
            Kind::Frames => self.stream_of(pass, |row| source.frame(row, images), len, run, sink),
            Kind::Sets => self.stream_of(pass, |row| source.set(row), len, run, sink),
            Kind::Clouds => self.stream_of(pass, |row| source.cloud(row), len, run, sink),
        }
    }

    fn stream_of<I: Input + Footprint, V: Copy + Default + Send>(
        &self,
        pass: Pass,
        load: impl Fn(usize) -> Result<I> + Sync,
        len: usize,
        run: &Run<V>,
        mut sink: impl FnMut(usize, &[V]) -> Result<()>,
    ) -> Result<()> {
        let fit = |bytes: u64, values: usize| (bytes as usize / (size_of::<f32>() * values)).max(1);
        let batch = match &self.main().kernel {
            Kernel::Frames(encoder) => encoder.batch_size().min(fit(pass.job.memory / 8, len)),
            _ => fit(pass.job.batch_bytes(), self.row_len),
        };
        let load = |row| load(row).and_then(|input| self.check(&input).map(|()| input));
        let work = |rows: &mut Vec<usize>, inputs: Vec<I>, values: &mut Vec<V>| {
            values.resize(inputs.len() * len, V::default());
            let outcome = run(I::batch(&inputs), values);
            if !matches!(outcome, Err(Error::Input(_))) {
                return outcome;
            }
            // Only the kernel can tell that an input overflows; going one by one finds which.
            for (row, input) in std::mem::take(rows).into_iter().zip(inputs.chunks(1)) {
                match run(I::batch(input), &mut values[rows.len() * len..][..len]) {
                    Ok(()) => rows.push(row),
                    Err(error) => pass.reject(row, error)?,
                }
            }
            Ok(())
        };
        let mut any = pass.rows.is_empty();
        pass.batches(batch, load, work, |rows, values| {
            any = true;
            rows.iter().zip(values.chunks(len)).try_for_each(|(&row, values)| sink(row, values))
        })?;
        ensure!(any, Input, "there is no usable input");
        Ok(())
    }

    fn checked<I: Input>(&self, inputs: &[I], output: Output) -> Result<Vec<f32>> {
        self.demands.check(I::batch(inputs), |index, error| match inputs.len() {
            1 => error,
            _ => Error::Input(format!("input {index}: {error}")),
        })?;
        let mut values = vec![0.0; inputs.len() * self.len(output)?];
        self.run(I::batch(inputs), output, &mut values)?;
        Ok(values)
    }

    fn run(&self, batch: Batch, output: Output, values: &mut [f32]) -> Result<()> {
        match (&self.kernel, batch, output) {
            (Kernel::Frames(encoder), Batch::Frames(frames), Output::Vector) => {
                encoder.encode(frames, values)
            }
            (Kernel::Frames(encoder), Batch::Frames(frames), Output::Scores) => {
                encoder.score(frames, values)
            }
            (Kernel::Joined(members), ..) => {
                let (len, mut start) = (self.len(output)?, 0);
                members.iter().try_for_each(|member| {
                    let own_len = member.len(output)?;
                    let mut own = vec![0.0; batch.len() * own_len];
                    member.run(batch, output, &mut own)?;
                    for (row, own) in values.chunks_mut(len).zip(own.chunks(own_len)) {
                        row[start..start + own_len].copy_from_slice(own);
                    }
                    start += own_len;
                    Ok(())
                })
            }
            (_, _, Output::Scores) => {
                let mut vectors = vec![0.0; batch.len() * self.row_len];
                self.run(batch, Output::Vector, &mut vectors)?;
                cfk_cpu::score(self.classifier()?, &vectors, values);
                Ok(())
            }
            (Kernel::Sets(encoder), Batch::Sets(sets), _) => encoder.encode(sets, values),
            (Kernel::Sets(encoder), Batch::Clouds(clouds), _) => {
                let sets = clouds.iter().map(cloud_as_set).collect::<Result<Vec<_>>>()?;
                encoder.encode(&sets, values)
            }
            (Kernel::Clouds(encoder), Batch::Clouds(clouds), _) => encoder.encode(clouds, values),
            (Kernel::Cue(encoder), ..) => encoder.encode(batch, values),
            _ => unreachable!("the kind of the inputs was checked against the model's demands"),
        }
    }

    /// The encoder without its cues.
    fn main(&self) -> &Self {
        if let Kernel::Joined(members) = &self.kernel { &members[0] } else { self }
    }

    fn len(&self, output: Output) -> Result<usize> {
        match output {
            Output::Vector => Ok(self.row_len),
            Output::Scores => Ok(self.classifier()?.scores_len()),
        }
    }

    fn classifier(&self) -> Result<&Classifier> {
        let missing = "the model has no classifier: it was not trained on two or more labels";
        self.classifier.as_deref().ok_or_else(|| Error::Model(missing.into()))
    }

    fn prediction(&self, scores: &[f32]) -> Result<Prediction> {
        Prediction::new(self.classifier()?, scores)
    }
}
