//! Finding the objects in a frame.

use cfk::input::{Images, Kind, Source};
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;

use crate::cache::Cache;
use crate::inputs::Inputs;
use crate::model::Model;
use crate::runtime::{self, Target};

/// A model, if there is one, and its detector on each device that it has been used on.
#[pyclass(frozen, module = "cfk_gpu._native")]
pub struct Detector {
    model: Option<Py<Model>>,
    detectors: Cache<Target, cfk::Detector>,
}

#[pymethods]
impl Detector {
    #[new]
    fn new(model: Option<Py<Model>>) -> Self {
        Self { model, detectors: Cache::new() }
    }

    fn __getnewargs__(&self) -> (Option<&Py<Model>>,) {
        (self.model.as_ref(),)
    }

    /// The frame's objects as JSON, and their mask.
    fn detect<'py>(
        &self,
        frame: &Bound<'py, PyAny>,
        target: Target,
    ) -> PyResult<(String, Bound<'py, PyArray2<u16>>)> {
        let (py, model) = (frame.py(), self.model.as_ref().map(|own| &own.get().model));
        let frames = pyo3::types::PyList::new(py, [frame])?;
        let found = Inputs::with(frames.as_any(), Kind::Frames, |inputs| {
            target.with_engine(py, |engine| {
                let detector = self.detectors.get(py, target, |_| engine.detector(model))?;
                runtime::on_pool(py, |_| detector.detect(&inputs.frame(0, Images::Both)?))
            })
        })?;
        let objects = serde_json::to_string(&found.objects).expect("objects have only string keys");
        Ok((objects, found.mask.into_pyarray(py)))
    }
}
