//! From the scores of test rows to accuracies.

use cfk_core::{Kind, Result};
use cfk_model::{Features, Group, Span, best, fuse};
use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::accuracies::Accuracies;
use super::protocol::{Protocol, Trial};
use super::result::Filters;
use crate::digest;
use crate::encode::pipeline::Output;
use crate::train::head::classes::Classes;
use crate::train::head::fusion::{Fusion, HeldOut};
use crate::train::session::state::Session;
use crate::train::settings::training::Training;
use crate::train::trainer::Trainer;

/// What one trial's classifiers make of its test rows.
pub struct TrialScores {
    /// The classes that were trained.
    pub labels: Vec<String>,
    /// For each test row, an index into `labels`.
    pub truths: Vec<usize>,
    pub parts: Vec<PartScores>,
    pub fusion: Fusion,
    spans: Vec<Span>,
    kind: Kind,
}

#[derive(Serialize, Deserialize)]
pub struct PartScores {
    /// `[test rows, classes]`.
    scores: Vec<f32>,
    held_out: HeldOut,
    cost: f32,
    pub filters: Option<Filters>,
}

impl TrialScores {
    /// Trains on the trial's training rows, and only then reads its test rows.
    pub fn run(
        session: &Session,
        training: &Training,
        protocol: &Protocol,
        trial: &Trial,
        context: &str,
    ) -> Result<Self> {
        let class = |&row: &usize| protocol.class(&session.source.rows()[row]);
        let classes = Classes::new(&Vec::from_iter(trial.train.iter().map(class)));
        let trainers =
            Trainer::for_parts(session, training, &trial.train, Some(&classes), context)?;
        let part = |trainer: &Trainer| {
            let key = digest::key((trainer.key(), session.inventory.digests(&trial.test)));
            let scores =
                session.work.value(key, "scores", || PartScores::run(trainer, &trial.test))?;
            session.work.discard(trainer.key(), "model");
            Ok(scores)
        };
        let parts: Vec<PartScores> = trainers.iter().map(part).collect::<Result<_>>()?;
        let truths = trial.test.iter().map(|row| position(&classes.labels, class(row))).collect();
        let held_out = Vec::from_iter(parts.iter().map(|part| &part.held_out));
        let spans = Vec::from_iter(trainers.iter().map(|trainer| trainer.span));
        let groups = Vec::from_iter(spans.iter().map(|span| span.group));
        let fusion = Fusion::fit(&groups, &held_out, training.extras.weights);
        Ok(Self {
            labels: classes.labels,
            truths,
            parts,
            fusion,
            spans,
            kind: session.source.kind(),
        })
    }

    /// The accuracy of each part, of colour and of shape, and of all fused with `gamma`.
    pub fn accuracies(&self, gamma: Option<f32>) -> Accuracies {
        let (spans, are_frames) = (&self.spans, self.kind == Kind::Frames);
        let mut parts = Vec::from_iter(spans.iter().filter(|_| are_frames || spans.len() > 1));
        parts.sort_by_key(|span| span.group);
        let alone =
            |span: &Span| (span.name, spans.iter().map(|other| f32::from(other == span)).collect());
        let groups = self.fusion.groups().filter(|_| are_frames);
        let groups = groups.map(|group| (group.name(), self.fusion.within(group)));
        let accuracy = |(name, weights): (&'static str, Vec<f32>)| {
            let predictions = self.predictions(&weights).into_iter().zip(&self.truths);
            let right = predictions.filter(|&((class, _), &truth)| class == truth).count();
            (name, right as f64 / self.truths.len() as f64)
        };
        let fused = ("fused", self.fusion.weights(gamma));
        parts.into_iter().map(alone).chain(groups).chain([fused]).map(accuracy).collect()
    }

    /// The values that the classifier used.
    pub fn chosen(&self, gamma: Option<f32>) -> Vec<(String, f32)> {
        let weights = Vec::from_iter(self.spans.iter().zip(self.fusion.weights(gamma)));
        let colour = weights.iter().filter(|(span, _)| span.group == Group::Colour);
        let gamma = ("gamma".into(), colour.map(|(_, weight)| weight).sum());
        let costs = self.spans.iter().zip(&self.parts);
        let costs = costs.map(|(span, part)| (format!("cost of {}", span.name), part.cost));
        let weights = weights
            .iter()
            .map(|(span, weight)| (format!("fusion weight of {}", span.name), *weight));
        costs.chain(weights).chain((self.fusion.groups().count() > 1).then_some(gamma)).collect()
    }

    /// Each test row's best class and its score, when the parts have these fusion weights.
    pub fn predictions(&self, weights: &[f32]) -> Vec<(usize, f32)> {
        let shape = (self.truths.len(), self.labels.len());
        let tables = self.parts.iter().map(|part| {
            ArrayView2::from_shape(shape, &part.scores)
                .expect("every row has a score for every class")
        });
        fuse(&Vec::from_iter(tables), weights).rows().into_iter().map(best).collect()
    }
}

impl PartScores {
    fn run(trainer: &Trainer, test: &[usize]) -> Result<Self> {
        let (model, validation) = trainer.model(trainer.training.extras.weights)?;
        let (session, held_out, mut scores) = (trainer.session, validation.held_out, Vec::new());
        trainer.stage("testing", |job| {
            let pass = session.pass(test, "testing", job);
            session.encoder(&model)?.stream(pass, Output::Scores, |_, row| {
                scores.extend_from_slice(row);
                Ok(())
            })
        })?;
        let Features::Cfk(cfk) = &model.features else {
            return Ok(Self { scores, held_out, cost: validation.cost, filters: None });
        };
        let (part, side) = (&cfk.modalities[0], cfk.settings.patch_size);
        let filters = Filters {
            modality: part.modality,
            shape: [cfk.settings.filters, part.modality.channels(), side, side],
            values: part.filters.centroids.iter().copied().collect(),
        };
        Ok(Self { scores, held_out, cost: validation.cost, filters: Some(filters) })
    }
}

/// The index of `label` among sorted `labels`.
pub fn position(labels: &[String], label: &str) -> usize {
    labels.partition_point(|other| other.as_str() < label)
}

/// The mean of each accuracy, and its sample deviation if there are several trials.
pub fn mean_and_deviation(trials: &[Accuracies]) -> (Accuracies, Accuracies) {
    let names = || trials.iter().take(1).flat_map(Accuracies::names);
    let values = |name| ndarray::Array1::from_iter(trials.iter().map(|trial| trial[name]));
    let means = names().filter_map(|name| Some((name, values(name).mean()?)));
    let deviations = names().filter(|_| trials.len() > 1).map(|name| (name, values(name).std(1.0)));
    (means.collect(), deviations.collect())
}
