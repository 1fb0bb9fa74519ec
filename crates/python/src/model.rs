//! A model: training, files, and encoding on any device.

use std::path::PathBuf;

use cfk::input::Source;
use cfk::model::{FisherModel, FisherSettings};
use cfk::{Encoder, Job};
use numpy::PyArray2;
use numpy::prelude::*;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::cache::Cache;
use crate::error::exception;
use crate::inputs::Inputs;
use crate::mixture::Mixture;
use crate::parameters::Parameters;
use crate::runtime::{self, Target};
use crate::thread::on_this_thread;

/// A model, and its encoder on each device that it has been used on.
#[pyclass(frozen, module = "cfk_gpu._native")]
pub struct Model {
    pub model: cfk::Model,
    encoders: Cache<Target, Encoder>,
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
        labels: Option<Vec<String>>,
        parameters: &str,
        target: Target,
    ) -> PyResult<Self> {
        let (py, parameters) = (inputs.py(), Parameters::parse(parameters).map_err(exception)?);
        let (training, kind) = parameters.training().map_err(exception)?;
        let memory = parameters.memory;
        let trained = Inputs::with(inputs, kind, |mut inputs| {
            for (row, label) in inputs.rows.iter_mut().zip(labels.into_iter().flatten()) {
                row.label = Some(label);
            }
            target.with_engine(py, |engine| {
                runtime::on_pool(py, |progress| {
                    engine.train(&inputs, &training, Job { progress, memory, ..Job::default() })
                })
            })
        })?;
        Ok(trained.model.into())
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

    /// `[inputs, labels]` fused scores.
    fn score<'py>(&self, inputs: &Bound<'py, PyAny>, target: Target) -> PyResult<Table<'py>> {
        self.tabulate(inputs, target, self.labels().len(), |encoder, source, job, write| {
            encoder.classify_source(source, job, |row, found| write(row, &found.scores.to_vec()))
        })
    }

    /// `[inputs, labels]` probabilities.
    fn probabilities<'py>(
        &self,
        inputs: &Bound<'py, PyAny>,
        target: Target,
    ) -> PyResult<Table<'py>> {
        self.tabulate(inputs, target, self.labels().len(), |encoder, source, job, write| {
            let missing = "the model is not calibrated: fit it to two or more examples of a class";
            encoder.classify_source(source, job, |row, found| match found.probabilities {
                Some(probabilities) => write(row, &probabilities.to_vec()),
                None => Err(cfk::Error::Model(missing.into())),
            })
        })
    }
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
        stream: fn(&Encoder, &dyn Source, Job, WriteRow) -> cfk::Result<()>,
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
        Self { model, encoders: Cache::new() }
    }
}
