//! Testing a model that is already trained.

use std::collections::BTreeSet;
use std::time::Instant;

use cfk_core::{Result, Split, ensure};
use cfk_model::Model;

use super::accuracies::Accuracies;
use super::protocol::{Protocol, Trial};
use super::result::{Evaluation, Filters, Summary};
use super::scores::TrialScores;
use super::{mistakes, overlap};
use crate::detect::score::DetectionScore;
use crate::device::engine::Engine;
use crate::encode::pipeline::Output;
use crate::input::source::Source;
use crate::job::options::Job;
use crate::job::pass::Pass;
use crate::train::head::classes::Classes;
use crate::train::run::label;
use crate::train::session::inventory::Inventory;
use crate::train::settings::training::Method;

impl Engine {
    /// Scores `model` on the `test` rows of `source`, or on all if it has no split. Rows of classes
    /// that the model does not know are left out, with a caveat.
    ///
    /// # Errors
    /// [`Error::Model`](crate::Error::Model) if it has no classifier;
    /// [`Error::Input`](crate::Error::Input) or [`Error::File`](crate::Error::File) for a bad input,
    /// or if there is nothing to test; and [`Error::Cancelled`](crate::Error::Cancelled).
    pub fn evaluate_model(
        &self,
        source: &dyn Source,
        model: &Model,
        job: Job,
    ) -> Result<Evaluation> {
        let (start, encoder, all) = (Instant::now(), self.encoder(model)?, source.rows());
        let head = encoder.head()?;
        let wanted = all.iter().any(|row| row.split.is_some()).then_some(Split::Test);
        let mut rows = Vec::from_iter((0..all.len()).filter(|&row| all[row].split == wanted));
        rows.iter().try_for_each(|&row| label(&all[row]).map(drop))?;
        let class =
            |row: usize| head.labels.iter().position(|own| Some(own) == all[row].label.as_ref());
        let untrained = rows.extract_if(.., |&mut row| class(row).is_none()).count();
        ensure!(
            !rows.is_empty(),
            Input,
            "there is nothing to test: the data has no test rows of the model's classes, {:?}",
            head.labels
        );

        let (source, method) =
            (&encoder.frame_source(source), &Method::Fixed(model.features.clone()));
        let pass = Pass { source, rows: &rows, stage: "reading", job, peak: None };
        let inventory = Inventory::take(pass, method)?;
        job.overview.iter().for_each(|hear| hear(&inventory.overview(source, method.camera())));
        let (mut test, mut scores) = (Vec::new(), Vec::new());
        let pass = Pass { rows: &inventory.rows(), stage: "testing", ..pass };
        encoder.stream(pass, Output::Scores, |row, own| {
            test.push(row);
            scores.extend_from_slice(own);
            Ok(())
        })?;
        let truths = Vec::from_iter(test.iter().filter_map(|&row| class(row)));
        let tested = BTreeSet::from_iter(truths.iter().copied());
        let untested = (0..head.labels.len()).filter(|class| !tested.contains(class));
        let untested = untested.map(|class| head.labels[class].as_str()).collect();
        let scores = TrialScores::of_model(&model.features, head, truths, &scores);
        let scores = scores.without_flat_depth(&test, source);
        let trial = Trial { number: 1, train: Vec::new(), test, untested, untrained };

        let counted = [
            (rows.len() - trial.test.len(), "Bad inputs that were skipped"),
            (untrained, "Test rows that were left out because the model does not know their class"),
            (trial.untested.len(), "Classes not tested, because they have no test rows"),
        ];
        let counted = counted.into_iter().filter(|&(count, _)| count > 0);
        let mut caveats = Vec::from_iter(counted.map(|(count, what)| format!("{what}: {count}.")));
        // The training rows may be gone, or bad; those that can be read show what the sides share.
        let trained = (0..all.len()).filter(|&row| all[row].split == Some(Split::Train));
        let both = &Vec::from_iter(trained.chain(trial.test.iter().copied()));
        if both.len() > trial.test.len() {
            let job = Job { skip_bad: Some(&|_| ()), ..job };
            let read = Inventory::take(Pass { rows: both, stage: "reading", job, ..pass }, method)?;
            let (train, test) = read.rows().into_iter().partition(|&row| all[row].split != wanted);
            let sides = Trial { number: 1, train, test, untested: Vec::new(), untrained };
            caveats.extend(overlap::caveats(&Protocol::Split, all, &read, &[sides]));
        }
        if wanted.is_none() {
            caveats.push("The data has no split, so the model may have been trained on it.".into());
        }
        let mut result = scores.result(&trial, None);
        let taught = model.exemplars.as_ref().map(|own| own.views_by_label().values().sum());
        result.train = taught.unwrap_or(model.training["inputs"].as_u64().unwrap_or(0) as usize);
        // Objects of classes that it does not know count as clutter.
        let is_searched = inventory.has_depth() && DetectionScore::applies_to(all, &trial.test);
        let search = || self.evaluate_detection(source, &trial.test, model, job);
        let detection = is_searched.then(search).transpose()?;
        let summary = Summary {
            accuracy: result.accuracy.clone(),
            deviation: Accuracies::new(),
            detection,
            train: result.train as f64,
            test: result.test as f64,
            classes: head.labels.len(),
            protocol: "model".into(),
            method: model.features.method().into(),
            backend: self.name(),
            paper: None,
            caveats,
            trials: vec![result],
            ablations: Vec::new(),
            settings: model.training["settings"].clone(),
            seconds: vec![("testing".into(), start.elapsed().as_secs_f64())],
        };
        let labels = Classes::new(&Vec::from_iter(head.labels.iter().map(String::as_str))).labels;
        let outcomes = scores.outcomes(&trial, all, &labels, None);
        let shown = outcomes.iter().map(|own| (own.row, labels[own.truth].as_str()));
        Ok(Evaluation {
            summary,
            examples: mistakes::examples(&labels, shown),
            confusion: mistakes::confusion(labels.len(), &outcomes),
            labels,
            outcomes,
            filters: Filters::of(&model.features),
        })
    }
}
