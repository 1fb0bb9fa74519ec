//! A model: training, files, and encoding on any device.

use std::path::PathBuf;
use std::sync::OnceLock;

use cfk::input::{Kind, Object, Source, pixel_box};
use cfk::model::{Compact, FisherModel, FisherSettings};
use cfk::{Encoder, Job, Prediction};
use numpy::PyArray2;
use numpy::prelude::*;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyList;

use crate::cache::Cache;
use crate::error::exception;
use crate::inputs::Inputs;
use crate::lesson::{Lesson, Remarks};
use crate::mixture::Mixture;
use crate::parameters::Parameters;
use crate::runtime::{self, Target};
use crate::thread::on_this_thread;

/// A model, and its encoder on each device that it has been used on.
#[pyclass(frozen, module = "cfk_gpu._native")]
pub struct Model {
    pub model: cfk::Model,
    encoders: Cache<Target, Encoder>,
    compact: OnceLock<Compact>,
}

#[pymethods]
impl Model {
    #[new]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        on_this_thread(py, || cfk::Model::from_bytes(bytes)).map(Self::from)
    }

    fn __getnewargs__(&self, py: Python) -> PyResult<(Vec<u8>,)> {
        Ok((on_this_thread(py, || self.model.to_bytes())?,))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        on_this_thread(py, || cfk::Model::load(&path)).map(Self::from)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let saved = on_this_thread(py, || Ok(self.model.save(path)))?;
        saved.map_err(|error| PyOSError::new_err(error.to_string()))
    }

    #[staticmethod]
    fn train(
        inputs: &Bound<PyAny>,
        lesson: Lesson,
        parameters: &str,
        target: Target,
    ) -> PyResult<(Self, Remarks)> {
        let parameters = Parameters::parse(parameters).map_err(exception)?;
        let (training, kind) = parameters.training().map_err(exception)?;
        lesson.learn(inputs, kind, target, |engine, source, job| {
            engine.train(source, &training, Job { memory: parameters.memory, ..job })
        })
    }

    fn teach(
        &self,
        inputs: &Bound<PyAny>,
        lesson: Lesson,
        target: Target,
    ) -> PyResult<(Self, Remarks)> {
        lesson.learn(inputs, self.model.features.kind(), target, |engine, source, job| {
            engine.teach(source, &self.model, job)
        })
    }

    fn forget(&self, py: Python, labels: Vec<String>) -> PyResult<Self> {
        runtime::on_pool(py, |_| cfk::train::forget(&self.model, &labels)).map(Self::from)
    }

    /// A model that needs no training: a Fisher vector under `mixture`, or else 3DmFV.
    #[staticmethod]
    fn untrained(mixture: Option<Mixture>, parameters: &str) -> PyResult<Self> {
        let gmm = mixture.map(|mixture| mixture.gmm(None)).transpose()?;
        let Parameters { mut overrides, clouds, .. } =
            Parameters::parse(parameters).map_err(exception)?;
        if let Some(gmm) = gmm {
            let settings = FisherSettings { clouds, ..FisherSettings::default() };
            overrides.from = Some(FisherModel { settings, pca: None, gmm }.into());
        } else if overrides.training().map_err(exception)?.extras.cues {
            return Err(exception(cfk::Error::input(
                "this preset learns its cues from clouds, and X is empty",
            )));
        }
        let missing = || cfk::Error::invalid_setting("this method has to be fitted to inputs");
        let features = overrides.features().and_then(|features| features.ok_or_else(missing));
        Ok(cfk::Model::from(features.map_err(exception)?).into())
    }

    #[getter]
    fn parameters(&self) -> String {
        Parameters::of(&self.model)
    }

    #[getter]
    fn labels(&self) -> &[String] {
        self.model.labels()
    }

    #[getter]
    fn has_exemplars(&self) -> bool {
        self.model.exemplars.is_some()
    }

    /// Each part's name, and where its columns start and stop.
    #[getter]
    fn parts(&self) -> Vec<(&'static str, usize, usize)> {
        self.model
            .parts()
            .into_iter()
            .map(|part| (part.name, part.columns.start, part.columns.end))
            .collect()
    }

    #[getter]
    fn row_len(&self) -> usize {
        self.model.features.row_len()
    }

    /// `[inputs, row_len]` vectors.
    fn encode<'py>(&self, inputs: &Bound<'py, PyAny>, target: Target) -> PyResult<Table<'py>> {
        self.tabulate(inputs, target, self.row_len(), |encoder, source, job, write| {
            encoder.encode_source(source, job, write)
        })
    }

    /// Short vectors for search.
    fn compact<'py>(&self, inputs: &Bound<'py, PyAny>, target: Target) -> PyResult<Table<'py>> {
        let compact = self.compact.get_or_init(|| Compact::new(&self.model.features));
        self.tabulate(inputs, target, compact.vector_len(), |encoder, source, job, write| {
            encoder.encode_source(source, job, |row, vector| {
                write(row, &compact.apply(vector).to_vec())
            })
        })
    }

    /// For each input, what [`numbers`] gives.
    fn classify<'py>(&self, inputs: &Bound<'py, PyAny>, target: Target) -> PyResult<Table<'py>> {
        self.tabulate(inputs, target, 2 * self.labels().len() + 2, |encoder, source, job, write| {
            encoder.classify_source(source, job, |row, found| write(row, &numbers(found)))
        })
    }

    /// The same for each box of one frame.
    fn classify_boxes(
        &self,
        frame: &Bound<PyAny>,
        boxes: Vec<[f64; 4]>,
        target: Target,
    ) -> PyResult<Vec<Vec<f32>>> {
        let (py, objects) =
            (frame.py(), boxes.into_iter().map(|own| pixel_box(own).map(Object::Box)));
        let objects = objects.collect::<cfk::Result<Vec<_>>>().map_err(exception)?;
        let found = Inputs::with(PyList::new(py, [frame])?.as_any(), Kind::Frames, |inputs| {
            target.with_engine(py, |engine| {
                let encoder = self.encoders.get(py, target, |_| engine.encoder(&self.model))?;
                runtime::on_pool(py, |_| {
                    encoder.classify_objects(&inputs.whole_frame(0)?, &objects)
                })
            })
        })?;
        Ok(found.into_iter().map(numbers).collect())
    }
}

/// Each label's score, then each one's probability, the familiarity, and 1 if colour alone decided.
/// What an uncalibrated model lacks is NaN.
fn numbers(found: Prediction) -> Vec<f32> {
    let probabilities = found.probabilities.unwrap_or_else(|| found.scores.mapv(|_| f32::NAN));
    let last = [found.familiarity.unwrap_or(f32::NAN), f32::from(found.colour_only)];
    found.scores.into_iter().chain(probabilities).chain(last).collect()
}

type Table<'py> = Bound<'py, PyArray2<f32>>;
type WriteRow<'a> = &'a mut dyn FnMut(usize, &[f32]) -> cfk::Result<()>;

impl Model {
    /// An array with a row for each input, which `stream` fills.
    fn tabulate<'py>(
        &self,
        inputs: &Bound<'py, PyAny>,
        target: Target,
        columns: usize,
        stream: impl Fn(&Encoder, &dyn Source, Job, WriteRow) -> cfk::Result<()> + Sync,
    ) -> PyResult<Table<'py>> {
        let py = inputs.py();
        Inputs::with(inputs, self.model.features.kind(), |inputs| {
            // Through Python, so that too large an array is a `MemoryError`.
            static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
            let shape = (inputs.rows.len(), columns);
            let table: Table =
                EMPTY.import(py, "numpy", "empty")?.call1((shape, "f"))?.cast_into()?;
            let mut borrowed = table.readwrite();
            let values = borrowed.as_slice_mut()?;
            target.with_engine(py, |engine| {
                let encoder = self.encoders.get(py, target, |_| engine.encoder(&self.model))?;
                runtime::sized(py, inputs.values(), |progress| {
                    stream(
                        &encoder,
                        &inputs,
                        Job { progress, ..Job::default() },
                        &mut |row, found| {
                            values[row * columns..][..columns].copy_from_slice(found);
                            Ok(())
                        },
                    )
                })
            })?;
            Ok(table)
        })
    }
}

impl From<cfk::Model> for Model {
    fn from(model: cfk::Model) -> Self {
        Self { model, encoders: Cache::new(), compact: OnceLock::new() }
    }
}
