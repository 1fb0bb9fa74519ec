//! Training every part, and joining them under one head.

use std::collections::BTreeMap;
use std::sync::Arc;

use cfk_core::{Error, Result, Row, Split, ensure};
use cfk_model::{Features, Model};
use serde::Deserialize;

use super::head::classes::{Classes, thinned};
use super::head::fusion::{Fusion, Scorers};
use super::learner::Learner;
use super::scenes::{self, FINDS_OBJECT};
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
    /// What the user should know of the choices that were made, each as a sentence.
    pub notices: Vec<String>,
    /// Likewise, of what may make the model worse than it could be.
    pub warnings: Vec<String>,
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
        let (all, rows) = (source.rows(), training_rows(source.rows())?);
        let labelled = rows.iter().any(|&row| all[row].label.is_some());
        let labels = |rows: &[usize]| -> Result<Vec<_>> {
            rows.iter().filter(|_| labelled).map(|&row| label(&all[row])).collect()
        };
        labels(&rows)?;

        let framed = scenes::framed(source, &rows, &training.method, false, job);
        let finds_object = framed.finds_object();
        let source = &Unchanged::new(&framed);
        let session = Session::open(self, source, finds_object, &rows, training, job)?;
        let mut rows = session.inventory.rows();
        let usable = rows.len();
        if training.keeps_exemplars(0) {
            rows = thinned(&rows, |row| all[row].label.as_deref().unwrap_or_default());
        }
        let classes = labelled.then_some(Classes::new(&labels(&rows)?));
        let learner = Learner::new(&session, training, &rows, classes.as_ref(), "")?;
        let mut trained = learner.joined()?;
        trained.model.exemplars = learner.into_exemplars().map(Arc::new);
        trained.model.finds_object = finds_object;
        trained.notices.extend(finds_object.then(|| FINDS_OBJECT.to_owned()));
        if rows.len() < usable {
            let notice = format!(
                "The largest classes were thinned, leaving {} of {usable} rows.",
                rows.len()
            );
            trained.notices.push(notice);
        }
        keep(&trained.model)?;
        session.finish();
        Ok(trained)
    }
}

impl Learner<'_> {
    /// All the parts under one head, without the exemplars.
    pub fn joined(&self) -> Result<Trained> {
        let &Trainer { session, training, rows, .. } = &self.trainers[0];
        let learned = (0..self.trainers.len()).map(|part| self.part(part, true));
        let (parts, validations): (Vec<_>, Vec<_>) = learned.collect::<Result<_>>()?;
        let fit = |part: &Model| {
            let fit = MixtureFit::deserialize(&part.training).ok()?;
            Some((part.features.parts()[0].name.to_owned(), fit))
        };
        let (inputs, mixtures) = (rows.len(), parts.iter().filter_map(fit).collect());
        let trained = self.trainers.iter().zip(&parts);
        let warnings = trained.filter_map(|(trainer, part)| trainer.unconverged(part)).collect();
        let scorers = self.scorers();
        let head = parts[0].head.as_ref().map(|first| {
            let linear = parts.iter().flat_map(|part| &part.head).map(|own| own.scorers[0].clone());
            let held_out = &Vec::from_iter(validations.iter().map(|found| &found.held_out));
            Fusion::fit(&self.spans(), scorers, held_out, training.extras.weights).head(
                first.labels.clone(),
                (scorers, linear.collect()),
                held_out,
                training.gamma,
            )
        });
        let mut model =
            Model::new(Features::join(parts.into_iter().map(|part| part.features))?, head);
        model.mesh_samples = session.source.mesh_samples();
        model.training = serde_json::json!({
            "settings": record(training), "inputs": inputs, "mixtures": mixtures,
        });
        if scorers == Scorers::Svm {
            model.training["costs"] =
                record(&Vec::from_iter(validations.iter().map(|own| own.cost)));
        }
        Ok(Trained { model, inputs, mixtures, notices: self.notices.clone(), warnings })
    }
}

/// The `train` rows if there is a split, and otherwise all, but for those that weigh nothing.
pub(crate) fn training_rows(all: &[Row]) -> Result<Vec<usize>> {
    let wanted = all.iter().any(|row| row.split.is_some()).then_some(Split::Train);
    let mut rows: Vec<_> = (0..all.len()).filter(|&row| all[row].split == wanted).collect();
    ensure!(
        !rows.is_empty(),
        Input,
        "the data has no rows to train on: none of its {} rows has the split `train`, and {} have no split",
        all.len(),
        all.iter().filter(|row| row.split.is_none()).count()
    );
    rows.retain(|&row| all[row].weight != Some(0.0));
    ensure!(!rows.is_empty(), Input, "the weight of every row is zero");
    Ok(rows)
}

pub(crate) fn label(row: &Row) -> Result<&str> {
    row.label.as_deref().ok_or_else(|| row.blame(Error::input("it has no label")))
}
