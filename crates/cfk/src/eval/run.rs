//! Running an experiment's trials.

use cfk_core::{Modality, Result, ensure};

use super::ablation::Ablation;
use super::caveats::Coverage;
use super::protocol::{Protocol, Trial};
use super::result::{Evaluation, Outcome, Point, Series, Summary, TrialResult};
use super::scores::{TrialScores, mean_and_deviation, position};
use super::{mistakes, overlap};
use crate::device::engine::Engine;
use crate::input::source::Source;
use crate::job::options::Job;
use crate::train::head::classes::Classes;
use crate::train::session::state::Session;
use crate::train::session::unchanged::Unchanged;
use crate::train::settings::record::record;
use crate::train::settings::training::{Method, Training};

/// What to measure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Experiment {
    /// How the rows are divided.
    pub protocol: Protocol,
    /// Run only this many of the protocol's trials.
    pub trials: Option<usize>,
    /// Settings to vary as well.
    pub ablations: Vec<Ablation>,
}

impl From<Protocol> for Experiment {
    fn from(protocol: Protocol) -> Self {
        Self { protocol, trials: None, ablations: Vec::new() }
    }
}

impl Engine {
    /// Trains and tests once for each trial. Everything is learned anew from its training rows.
    ///
    /// # Errors
    /// As for [`train`](Self::train), and [`Error::Input`](crate::Error::Input) if the protocol finds
    /// nothing to test, or a row lacks what it reads.
    pub fn evaluate(
        &self,
        source: &dyn Source,
        training: &Training,
        experiment: &Experiment,
        job: Job,
    ) -> Result<Evaluation> {
        let (protocol, rows) = (&experiment.protocol, source.rows());
        let selected = protocol.select(rows)?;
        let source = &Unchanged::new(source);
        let session = Session::open(self, source, &selected, training, job)?;
        let usable = &session.inventory.rows();
        let mut trials = protocol.trials(rows, usable, training.seed)?;
        let planned = trials.len();
        let class = |&row: &usize| protocol.class(&rows[row]);
        let has_two_classes = |rows: &[usize]| rows.iter().any(|row| class(row) != class(&rows[0]));
        trials.retain(|trial| !trial.test.is_empty() && has_two_classes(&trial.train));
        let possible = trials.len();
        trials.truncate(experiment.trials.unwrap_or(planned));
        ensure!(
            !trials.is_empty(),
            Input,
            "the protocol `{}` finds nothing to test: a trial needs two classes with training \
             rows, and test rows in one of them",
            protocol.name()
        );
        let (selected, trials) = (selected.len(), trials.as_slice());
        for trial in
            trials.iter().filter(|_| session.inventory.modalities.iter().any(|m| m.is_shape()))
        {
            let range = session.inventory.depth_range(&trial.train, None);
            let check = |&row: &usize| {
                session
                    .inventory
                    .check_depth_unit(row, range)
                    .map_err(|error| rows[row].blame(error))
            };
            trial.test.iter().try_for_each(check)?;
        }
        let coverage = Coverage {
            protocol,
            training,
            rows,
            selected,
            usable,
            planned,
            possible,
            overlap: overlap::caveats(protocol, rows, &session.inventory, trials),
            trials,
        };
        let (paper, caveats) = coverage.assess();

        let run = Run { session: &session, protocol, trials };
        let modalities = &session.inventory.modalities;
        let variants =
            |&ablation: &Ablation| Ok((ablation, ablation.variants(training, modalities)?));
        let variants = experiment.ablations.iter().map(variants).collect::<Result<Vec<_>>>()?;
        let mut scores = run.scores(training, "")?;
        let series = |(ablation, variants)| run.series(ablation, variants, (training, &scores));
        let ablations = variants.into_iter().map(series).collect::<Result<_>>()?;

        let labels = Classes::new(&Vec::from_iter(usable.iter().map(class))).labels;
        let outcomes = run.outcomes(&scores, &labels, training.gamma);
        let mut confusion = vec![vec![0; labels.len()]; labels.len()];
        outcomes.iter().for_each(|outcome| confusion[outcome.truth][outcome.predicted] += 1);
        let accuracies =
            Vec::from_iter(scores.iter().map(|trial| trial.accuracies(training.gamma)));
        let (accuracy, deviation) = mean_and_deviation(&accuracies);
        let mean = |count: fn(&Trial) -> usize| {
            trials.iter().map(count).sum::<usize>() as f64 / trials.len() as f64
        };
        let summary = Summary {
            accuracy,
            deviation,
            detection: None,
            train: mean(|trial| trial.train.len()),
            test: mean(|trial| trial.test.len()),
            classes: labels.len(),
            protocol: protocol.name().into(),
            method: training.method.name().into(),
            backend: session.placement.encoding.name(),
            paper,
            caveats,
            trials: trials
                .iter()
                .zip(&scores)
                .map(|(trial, scores)| trial_result(trial, scores, training.gamma))
                .collect(),
            ablations,
            settings: record(&as_used(training, modalities)),
            seconds: session.finish(),
        };
        let filters = scores.swap_remove(0).parts.into_iter().filter_map(|part| part.filters);
        let examples = mistakes::examples(&labels, usable.iter().map(|row| (*row, class(row))));
        Ok(Evaluation {
            summary,
            labels,
            examples,
            confusion,
            outcomes,
            filters: filters.collect(),
        })
    }
}

/// `training` with what it left to the data or to another setting.
fn as_used(training: &Training, modalities: &[Modality]) -> Training {
    let mut used = training.clone();
    match &mut used.method {
        Method::Cfk(cfk) => cfk.modalities = modalities.to_vec(),
        Method::Fisher(own) => own.settings.weight_block = Some(own.settings.has_weight_block()),
        Method::Fixed(_) => {}
    }
    used
}

fn trial_result(trial: &Trial, scores: &TrialScores, gamma: Option<f32>) -> TrialResult {
    let (train, test) = (trial.train.len(), trial.test.len());
    let untested = trial.untested.iter().map(|&label| label.into()).collect();
    let (accuracy, chosen) = (scores.accuracies(gamma), scores.chosen(gamma));
    TrialResult { number: trial.number, accuracy, train, test, untested, chosen }
}

struct Run<'a> {
    session: &'a Session<'a>,
    protocol: &'a Protocol,
    trials: &'a [Trial<'a>],
}

impl Run<'_> {
    fn scores(&self, training: &Training, variant: &str) -> Result<Vec<TrialScores>> {
        let run = |(index, trial)| {
            let context = match self.trials.len() {
                1 => variant.to_owned(),
                count => format!("{variant}trial {index} of {count}, "),
            };
            TrialScores::run(self.session, training, self.protocol, trial, &context)
        };
        (1..).zip(self.trials).map(run).collect()
    }

    fn series(
        &self,
        ablation: Ablation,
        variants: Vec<(f64, Training)>,
        (training, scores): (&Training, &[TrialScores]),
    ) -> Result<Series> {
        let point = |(value, variant): (f64, Training)| {
            let retrain = || self.scores(&variant, &format!("{} {value}, ", ablation.name()));
            let own = (variant.method != training.method).then(retrain).transpose()?;
            let trials = own.as_deref().unwrap_or(scores).iter();
            let accuracies: Vec<_> = trials.map(|trial| trial.accuracies(variant.gamma)).collect();
            let (accuracy, deviation) = mean_and_deviation(&accuracies);
            Ok(Point { value, accuracy, deviation })
        };
        let points = variants.into_iter().map(point).collect::<Result<_>>()?;
        Ok(Series { setting: ablation.name().into(), points })
    }

    fn outcomes(
        &self,
        scores: &[TrialScores],
        labels: &[String],
        gamma: Option<f32>,
    ) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for (trial, scores) in self.trials.iter().zip(scores) {
            let index = |class: usize| position(labels, &scores.labels[class]);
            let found = scores.truths.iter().zip(scores.predictions(&scores.fusion.weights(gamma)));
            for (&row, (&truth, (predicted, score))) in trial.test.iter().zip(found) {
                let input = self.session.source.rows()[row].name.clone();
                let (truth, predicted) = (index(truth), index(predicted));
                outcomes.push(Outcome { trial: trial.number, row, input, truth, predicted, score });
            }
        }
        outcomes
    }
}
