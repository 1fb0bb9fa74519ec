//! Running an experiment's trials.

use std::collections::BTreeSet;

use cfk_core::{Modality, Result, Split, ensure};

use super::ablation::Ablation;
use super::caveats::Coverage;
use super::protocol::{Protocol, Trial};
use super::result::{Evaluation, Point, Series, Summary};
use super::scores::{TrialScores, mean_and_deviation};
use super::{mistakes, overlap};
use crate::device::engine::Engine;
use crate::input::framed::Framed;
use crate::input::source::Source;
use crate::job::options::Job;
use crate::train::head::classes::{Classes, thinned};
use crate::train::scenes::{self, FINDS_OBJECT};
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
        let untested = Vec::from_iter(
            selected.iter().copied().filter(|&row| rows[row].split != Some(Split::Test)),
        );
        let framed = &scenes::framed(source, &untested, &training.method, false, job);
        let finds_object = framed.finds_object();
        let source = &Unchanged::new(framed);
        let session = Session::open(self, source, finds_object, &selected, training, job)?;
        let usable = &session.inventory.rows();
        let mut trials = protocol.trials(rows, usable, training.seed)?;
        let planned = trials.len();
        let class = |&row: &usize| protocol.class(&rows[row]);
        let has_two_classes = |rows: &[usize]| rows.iter().any(|row| class(row) != class(&rows[0]));
        trials.retain(|trial| !trial.test.is_empty() && has_two_classes(&trial.train));
        for trial in trials.iter_mut().filter(|_| training.keeps_exemplars(0)) {
            trial.train = thinned(&trial.train, |row| class(&row));
        }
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
        for trial in trials.iter().filter(|_| session.inventory.has_depth()) {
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
        let (paper, mut caveats) = coverage.assess();
        caveats.extend(finds_object.then(|| FINDS_OBJECT.to_owned()));

        let run = Run { engine: self, session: &session, framed, protocol, trials };
        let modalities = &session.inventory.modalities;
        let variants =
            |&ablation: &Ablation| Ok((ablation, ablation.variants(training, modalities)?));
        let variants = experiment.ablations.iter().map(variants).collect::<Result<Vec<_>>>()?;
        let mut scores = run.scores(training, "")?;
        let series = |(ablation, variants)| run.series(ablation, variants, (training, &scores));
        let ablations = variants.into_iter().map(series).collect::<Result<_>>()?;

        let labels = Classes::new(&Vec::from_iter(usable.iter().map(class))).labels;
        let outcomes = trials.iter().zip(&scores);
        let outcomes = Vec::from_iter(
            outcomes.flat_map(|(trial, own)| own.outcomes(trial, rows, &labels, training.gamma)),
        );
        let confusion = mistakes::confusion(labels.len(), &outcomes);
        let parts = scores.iter().flat_map(|trial| &trial.parts);
        caveats.extend(BTreeSet::from_iter(parts.filter_map(|part| part.caveat.clone())));
        let accuracies =
            Vec::from_iter(scores.iter().map(|trial| trial.accuracies(training.gamma)));
        let (accuracy, deviation) = mean_and_deviation(&accuracies);
        let mean = |count: fn(&Trial) -> usize| {
            trials.iter().map(count).sum::<usize>() as f64 / trials.len() as f64
        };
        let summary = Summary {
            accuracy,
            deviation,
            detection: scores[0].detection,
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
                .map(|(trial, scores)| scores.result(trial, training.gamma))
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

struct Run<'a> {
    engine: &'a Engine,
    session: &'a Session<'a>,
    framed: &'a Framed<'a>,
    protocol: &'a Protocol,
    trials: &'a [Trial<'a>],
}

impl Run<'_> {
    fn scores(&self, training: &Training, variant: &str) -> Result<Vec<TrialScores>> {
        let run = |(index, trial): (usize, &Trial)| {
            let context = match self.trials.len() {
                1 => variant.to_owned(),
                count => format!("{variant}trial {index} of {count}, "),
            };
            // The frames of a fold's test rows would hold its training rows too.
            let detector =
                (*self.protocol == Protocol::Split && variant.is_empty()).then_some(self.engine);
            let scores =
                TrialScores::run(self.session, training, self.protocol, trial, &context, detector)?;
            Ok(scores.without_flat_depth(&trial.test, self.framed))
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
}
