//! Training every part, and joining them under one head.

use std::collections::BTreeMap;

use cfk_core::{Error, Result, Row, Split};
use cfk_model::{Features, Model};
use serde::Deserialize;

use super::head::classes::Classes;
use super::head::fusion::Fusion;
use super::session::state::Session;
use super::session::unchanged::Unchanged;
use super::settings::record::record;
use super::settings::training::Training;
use super::trainer::{MixtureFit, Trainer};
use crate::device::engine::Engine;
use crate::input::source::Source;
use crate::job::options::Job;

/// A model, and how its training went.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Trained {
    /// The model. It has a classifier if the rows have two or more labels.
    pub model: Model,
    /// The number of rows that it was trained on.
    pub inputs: usize,
    /// For each of [`Features::parts`] whose mixture was learned, how EM went.
    pub mixtures: BTreeMap<String, MixtureFit>,
}

impl Engine {
    /// Trains on the `train` rows of `source` if it has a split, and otherwise on all of them.
    ///
    /// # Errors
    /// [`Error::Setting`] for a setting out of range or too little memory, and [`Error::Input`] or
    /// [`Error::File`] for a bad input, both before anything is learned; [`Error::File`] if the
    /// scratch folder is full; and [`Error::Cancelled`].
    ///
    /// # Examples
    /// ```
    /// use cfk::input::{Cloud, InMemory};
    /// use cfk::train::{MethodName, Overrides};
    /// use cfk::{Device, Engine, Job, Precision};
    ///
    /// let rods = [Cloud::new(&[[0.0; 3], [1.0, 0.0, 0.0]])?, Cloud::new(&[[0.0; 3], [0.0, 0.0, 1.0]])?];
    /// let source = InMemory::new(&rods).with_labels(&["lying", "upright"])?;
    /// let mut overrides = Overrides::default();
    /// overrides.method = Some(MethodName::Grid);
    /// let engine = Engine::new(Device::Cpu, Precision::Fast)?;
    /// let model = engine.train(&source, &overrides.training()?, Job::default())?.model;
    /// assert_eq!(engine.encoder(&model)?.classify(&rods[1])?.label, "upright");
    /// # Ok::<(), cfk::Error>(())
    /// ```
    pub fn train(&self, source: &dyn Source, training: &Training, job: Job) -> Result<Trained> {
        self.train_and_keep(source, training, job, |_| Ok(()))
    }

    /// Like [`train`](Self::train), and gives the model to `keep` before the finished work is
    /// removed. If it cannot be saved, the same job resumes at the end.
    ///
    /// # Errors
    /// As for [`train`](Self::train), and any from `keep`.
    pub fn train_and_keep(
        &self,
        source: &dyn Source,
        training: &Training,
        job: Job,
        keep: impl FnOnce(&Model) -> Result<()>,
    ) -> Result<Trained> {
        let all = source.rows();
        let wanted = all.iter().any(|row| row.split.is_some()).then_some(Split::Train);
        let rows: Vec<_> = (0..all.len()).filter(|&row| all[row].split == wanted).collect();
        cfk_core::ensure!(
            !rows.is_empty(),
            Input,
            "the data has no rows to train on: none of its {} rows has the split `train`, and {} have no split",
            all.len(),
            all.iter().filter(|row| row.split.is_none()).count()
        );
        let labelled = rows.iter().any(|&row| all[row].label.is_some());
        let labels = |rows: &[usize]| -> Result<Vec<_>> {
            rows.iter().filter(|_| labelled).map(|&row| label(&all[row])).collect()
        };
        labels(&rows)?;

        let source = &Unchanged::new(source);
        let session = Session::open(self, source, &rows, training, job)?;
        let rows = session.inventory.rows();
        let classes = Some(Classes::new(&labels(&rows)?)).filter(|found| found.labels.len() > 1);
        let trainers = Trainer::for_parts(&session, training, &rows, classes.as_ref(), "")?;
        let learned = trainers.iter().map(|trainer| trainer.model(true));
        let (parts, validations): (Vec<_>, Vec<_>) = learned.collect::<Result<_>>()?;
        let fit = |part: &Model| {
            let fit = MixtureFit::deserialize(&part.training).ok()?;
            Some((part.features.parts()[0].name.to_owned(), fit))
        };
        let (inputs, mixtures) = (rows.len(), parts.iter().filter_map(fit).collect());
        let scorers = parts
            .iter()
            .flat_map(|part| &part.head)
            .flat_map(|head| head.scorers.clone())
            .collect();
        let head = classes.as_ref().map(|classes| {
            let held_out = Vec::from_iter(validations.iter().map(|found| &found.held_out));
            let groups = Vec::from_iter(trainers.iter().map(|trainer| trainer.span.group));
            Fusion::fit(&groups, &held_out, training.extras.weights).head(
                classes.labels.clone(),
                scorers,
                &held_out,
                training.gamma,
            )
        });
        let mut model =
            Model::new(Features::join(parts.into_iter().map(|part| part.features))?, head);
        model.mesh_samples = source.mesh_samples();
        let costs = record(&Vec::from_iter(validations.iter().map(|found| found.cost)));
        model.training = serde_json::json!({
            "settings": record(training), "inputs": inputs, "mixtures": mixtures, "costs": costs,
        });
        keep(&model)?;
        session.finish();
        Ok(Trained { model, inputs, mixtures })
    }
}

pub(crate) fn label(row: &Row) -> Result<&str> {
    row.label.as_deref().ok_or_else(|| row.blame(Error::input("it has no label")))
}
