//! What is known of the inputs that a model learns from.

use cfk::input::{Kind, Source};
use cfk::train::Trained;
use cfk::{Engine, Job};
use pyo3::prelude::*;

use crate::inputs::Inputs;
use crate::runtime::{self, Target};

/// Labels, groups and weights: of each, one for each input or none.
#[derive(FromPyObject)]
pub struct Lesson(Vec<String>, Vec<String>, Vec<f32>);

/// A training's notices and its warnings.
pub type Remarks = (Vec<String>, Vec<String>);

impl Lesson {
    /// Runs `learn` on the `inputs`, which are of one `kind`.
    pub fn learn<M: From<cfk::Model>>(
        self,
        inputs: &Bound<PyAny>,
        kind: Kind,
        target: Target,
        learn: impl FnOnce(&Engine, &dyn Source, Job) -> cfk::Result<Trained> + Send,
    ) -> PyResult<(M, Remarks)> {
        let (py, Self(labels, groups, weights)) = (inputs.py(), self);
        let Trained { model, notices, warnings, .. } = Inputs::with(inputs, kind, |mut inputs| {
            for (index, row) in inputs.rows.iter_mut().enumerate() {
                row.label = labels.get(index).cloned();
                row.group = groups.get(index).cloned();
                row.weight = weights.get(index).copied();
            }
            target.with_engine(py, |engine| {
                runtime::on_pool(py, |progress| {
                    learn(engine, &inputs, Job { progress, ..Job::default() })
                })
            })
        })?;
        Ok((model.into(), (notices, warnings)))
    }
}
