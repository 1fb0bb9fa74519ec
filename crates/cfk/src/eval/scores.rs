//! From the scores of test rows to accuracies.

use cfk_core::{Kind, Result, Row};
use cfk_model::{Features, Group, Head, Span, best, fuse};
use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::accuracies::Accuracies;
use super::protocol::{Protocol, Trial};
use super::result::{Filters, Outcome, TrialResult};
use crate::detect::score::DetectionScore;
use crate::device::engine::Engine;
use crate::digest;
use crate::encode::pipeline::Output;
use crate::input::framed::Framed;
use crate::train::head::classes::Classes;
use crate::train::head::fusion::{Fusion, HeldOut, Scorers};
use crate::train::head::svm::Validation;
use crate::train::learner::Learner;
use crate::train::session::state::Session;
use crate::train::settings::training::{Extras, Training};
use crate::train::trainer::Trainer;

/// What one trial's classifiers make of its test rows.
pub struct TrialScores {
    /// The classes that were trained.
    pub labels: Vec<String>,
    /// For each test row, an index into `labels`.
    pub truths: Vec<usize>,
    pub parts: Vec<PartScores>,
    pub fusion: Fusion,
    pub detection: Option<DetectionScore>,
    spans: Vec<Span>,
    kind: Kind,
}

#[derive(Default, Serialize, Deserialize)]
pub struct PartScores {
    /// `[test rows, classes]`.
    scores: Vec<f32>,
    held_out: HeldOut,
    /// The C of an SVM.
    cost: Option<f32>,
    pub caveat: Option<String>,
    pub filters: Option<Filters>,
}

impl TrialScores {
    /// Trains on the trial's training rows, and only then reads its test rows. Where those are
    /// boxes, a `detector` also searches their frames.
    pub fn run(
        session: &Session,
        training: &Training,
        protocol: &Protocol,
        trial: &Trial,
        context: &str,
        detector: Option<&Engine>,
    ) -> Result<Self> {
        let class = |&row: &usize| protocol.class(&session.source.rows()[row]);
        let classes = Classes::new(&Vec::from_iter(trial.train.iter().map(class)));
        let learner = Learner::new(session, training, &trial.train, Some(&classes), context)?;
        let is_searched = session.inventory.has_depth()
            && DetectionScore::applies_to(session.source.rows(), &trial.test);
        let search = |engine: &Engine| {
            let model = learner.joined()?.model;
            session.stage("detection", "testing", |job| {
                engine.evaluate_detection(session.source, &trial.test, &model, job)
            })
        };
        let detection = detector.filter(|_| is_searched).map(search).transpose()?;
        let part = |(index, trainer): (usize, &Trainer)| {
            let key = digest::key((trainer.key(), session.inventory.digests(&trial.test)));
            let scores = session
                .work
                .value(key, "scores", || PartScores::run(&learner, index, &trial.test))?;
            session.work.discard(trainer.key(), "model");
            Ok(scores)
        };
        let parts: Vec<PartScores> =
            learner.trainers.iter().enumerate().map(part).collect::<Result<_>>()?;
        let truths = trial.test.iter().map(|row| position(&classes.labels, class(row))).collect();
        let (held_out, spans) =
            (Vec::from_iter(parts.iter().map(|part| &part.held_out)), learner.spans());
        let fusion = Fusion::fit(&spans, learner.scorers(), &held_out, training.extras.weights);
        let kind = session.source.kind();
        Ok(Self { labels: classes.labels.clone(), truths, parts, fusion, detection, spans, kind })
    }

    /// What a model's `head` made of rows with these `[rows, parts, classes]` scores.
    pub fn of_model(features: &Features, head: &Head, truths: Vec<usize>, scores: &[f32]) -> Self {
        let spans = features.spans();
        let part = |index| {
            let own = scores.chunks(head.labels.len()).skip(index).step_by(spans.len());
            PartScores { scores: own.flatten().copied().collect(), ..PartScores::default() }
        };
        Self {
            labels: head.labels.clone(),
            truths,
            parts: (0..spans.len()).map(part).collect(),
            fusion: Fusion::of_weights(&spans, &head.fusion_weights),
            detection: None,
            spans,
            kind: features.kind(),
        }
    }

    /// Leaves it to colour to name those of the `test` rows that are boxes without depth.
    pub fn without_flat_depth(mut self, test: &[usize], source: &Framed) -> Self {
        let shape =
            self.parts.iter_mut().zip(&self.spans).filter(|(_, own)| own.group == Group::Shape);
        for (part, _) in shape {
            let rows = part.scores.chunks_mut(self.labels.len()).zip(test);
            rows.filter(|&(_, &row)| source.lacks_depth(row))
                .for_each(|(scores, _)| scores.fill(0.0));
        }
        self
    }

    /// What became of each of the `trial`'s test rows. `labels` has at least its own, sorted.
    pub fn outcomes(
        &self,
        trial: &Trial,
        rows: &[Row],
        labels: &[String],
        gamma: Option<f32>,
    ) -> Vec<Outcome> {
        let index = |class: usize| position(labels, &self.labels[class]);
        let found = self.truths.iter().zip(self.predictions(&self.fusion.weights(gamma)));
        let outcome = |(&row, (&truth, (predicted, score))): (&usize, (&usize, (usize, f32)))| {
            let (input, truth, predicted) =
                (rows[row].name.clone(), index(truth), index(predicted));
            Outcome { trial: trial.number, row, input, truth, predicted, score }
        };
        trial.test.iter().zip(found).map(outcome).collect()
    }

    /// The figures and counts of the `trial`.
    pub fn result(&self, trial: &Trial, gamma: Option<f32>) -> TrialResult {
        let (train, test) = (trial.train.len(), trial.test.len());
        let untested = trial.untested.iter().map(|&label| label.into()).collect();
        let (accuracy, chosen) = (self.accuracies(gamma), self.chosen(gamma));
        TrialResult { number: trial.number, accuracy, train, test, untested, chosen }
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
        let costs =
            costs.filter_map(|(span, part)| Some((format!("cost of {}", span.name), part.cost?)));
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
    fn run(learner: &Learner, index: usize, test: &[usize]) -> Result<Self> {
        let trainer = &learner.trainers[index];
        let Extras { weights, balanced, .. } = trainer.training.extras;
        let (model, Validation { cost, held_out, .. }) =
            learner.part(index, weights || balanced)?;
        let (session, mut scores) = (trainer.session, Vec::new());
        trainer.stage("testing", |job| {
            let pass = session.pass(test, "testing", job);
            session.encoder(&model)?.stream(pass, Output::Scores, |_, row| {
                scores.extend_from_slice(row);
                Ok(())
            })
        })?;
        Ok(Self {
            scores,
            held_out,
            cost: (learner.scorers() == Scorers::Svm).then_some(cost),
            caveat: trainer.unconverged(&model),
            filters: Filters::of(&model.features).pop(),
        })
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
