//! Learning one part's scorer as an SVM, and choosing its C by cross-validation.

use cfk_core::{Linear, Result};
use cfk_learn::{CompactRows, Example, Svm, SvmOptions, Truths};
use cfk_model::{Features, Model};
use ndarray::{Array1, aview1};
use serde::{Deserialize, Serialize};

use super::classes::{Classes, MOST_IMBALANCE};
use super::conditioning::Conditioning;
use super::fusion::{CLASS_EVIDENCE, HeldOut};
use crate::encode::pipeline::Output;
use crate::job::options::Job;
use crate::train::session::store::FeatureStore;
use crate::train::settings::training::Training;
use crate::train::trainer::Trainer;

/// What cross-validation tries, times the usual C.
const COST_FACTORS: [f32; 3] = [1.0, 0.2, 5.0];
/// What it tries as the score that a class gains, over its number of rows.
const HANDICAPS: [f32; 7] = [0.0, 0.25, 0.5, 1.0, 1.5, 2.2, 3.0];
/// Held-out vectors that share one reading of the weights.
const SCORED_AT_ONCE: usize = 16;

/// The C that a part is trained with, and what held-out rows scored under it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Validation {
    pub cost: f32,
    /// What is added to each class's score, if anything.
    pub offsets: Vec<f32>,
    pub held_out: HeldOut,
}

/// The vectors of one part's training rows.
pub struct Vectors<'a> {
    trainer: &'a Trainer<'a>,
    classes: &'a Classes,
    store: FeatureStore,
    conditioning: Option<Conditioning>,
    usual_cost: f32,
}

impl<'a> Vectors<'a> {
    /// Encodes whatever an earlier run has not.
    pub fn encode(trainer: &'a Trainer<'a>, classes: &'a Classes, model: &Model) -> Result<Self> {
        let (&Trainer { session, training, rows, .. }, key) = (trainer, trainer.key());
        let path = session.work.path(key, "vectors");
        let mut store = FeatureStore::open(&path, key, rows.len(), model.features.row_len())?;
        let encoder = session.encoder(model)?;
        let conditioning = match &model.features {
            Features::Grid(settings) => Some(Conditioning::learn(trainer, settings, &encoder)?),
            Features::Cfk(_) | Features::Fisher(_) | Features::Cue(_) | Features::Joined(_) => None,
        };
        trainer.stage("encoding", |job| {
            let pass = session.pass(&rows[store.filled()..], "encoding", job);
            encoder.stream(pass, Output::Vector, |_, row| match &conditioning {
                Some(conditioning) => store.append(&conditioning.apply(row)),
                None => store.append(row),
            })
        })?;
        let usual_cost = training.cost_for(&model.features);
        Ok(Self { trainer, classes, store, conditioning, usual_cost })
    }

    /// Scores held-out rows and, if the training asks for it, finds the C that does so best.
    pub fn validate(&self) -> Result<Validation> {
        let (training, folds) = (self.trainer.training, self.trainer.folds());
        let searches = training.extras.weights && training.cost.is_none() && !folds.is_empty();
        let mut tried = Vec::new();
        for factor in if searches { &COST_FACTORS[..] } else { &[1.0] } {
            let cost = factor * self.usual_cost;
            let held_out =
                self.trainer.stage("validation", |job| self.hold_out(&folds, cost, job))?;
            let loss =
                || cfk_learn::calibrate(&[held_out.table()], &held_out.truths, &[1.0], 0.0).1;
            let loss = if searches { loss() } else { 0.0 };
            tried.push((loss, Validation { cost, offsets: Vec::new(), held_out }));
        }
        let chosen = tried.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("one was tried").1;
        Ok(if training.extras.balanced && !folds.is_empty() {
            self.balance(chosen)
        } else {
            chosen
        })
    }

    /// Logit adjustment: gives the scores of small classes what held-out rows show that their noise
    /// costs them. Weighting the rows would change nothing where they are separable.
    fn balance(&self, Validation { cost, held_out, .. }: Validation) -> Validation {
        let sizes = self.sizes();
        let rarities = sizes.recip() - sizes.recip().mean().unwrap_or_default();
        let truths = &Truths::balanced(held_out.truths.classes.clone(), CLASS_EVIDENCE);
        let tried = HANDICAPS.map(|handicap| {
            let offsets = handicap * &rarities;
            let scores = &held_out.table() + &offsets;
            (cfk_learn::calibrate(&[scores.view()], truths, &[1.0], 0.0).1, offsets, scores)
        });
        let least = tried.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        let (_, offsets, scores) = least.expect("some were tried");
        let held_out = HeldOut { scores: scores.into_iter().collect(), ..held_out };
        Validation { cost, offsets: offsets.to_vec(), held_out }
    }

    /// Trains on all the rows, and tells whether the solver converged.
    pub fn scorer(&self, Validation { cost, offsets, .. }: &Validation) -> Result<(Linear, bool)> {
        let mut svm = self.trainer.stage("classifier", |job| self.train(&[], *cost, job))?;
        if let Some(conditioning) = &self.conditioning {
            conditioning.fold_into(&mut svm);
        }
        if !offsets.is_empty() {
            svm.bias += &aview1(offsets);
        }
        Ok((Linear::new(svm.weights.view(), svm.bias), svm.converged))
    }

    fn sizes(&self) -> Array1<f32> {
        let mut sizes = Array1::zeros(self.classes.labels.len());
        self.classes.of_rows.iter().for_each(|&class| sizes[class] += 1.0);
        sizes
    }

    fn hold_out(&self, folds: &[Vec<usize>], cost: f32, job: Job) -> Result<HeldOut> {
        let (mut held_out, mut values) = (HeldOut::default(), Vec::new());
        for fold in folds {
            let Svm { weights, bias, .. } = self.train(fold, cost, job)?;
            let scorers = [Linear::new(weights.view(), bias)];
            drop(weights);
            let vectors = self.store.map(job.memory)?;
            let fitting = job.batch_bytes() as usize / (size_of::<f32>() * vectors.row_len());
            let size = fitting.clamp(1, SCORED_AT_ONCE);
            for (done, batch) in (0..).step_by(size).zip(fold.chunks(size)) {
                job.progress.report("scoring", done, fold.len())?;
                cfk_learn::unpack_rows(&vectors, batch, &mut values)?;
                let start = held_out.scores.len();
                held_out.scores.resize(start + batch.len() * Linear::scores_len(&scorers), 0.0);
                cfk_cpu::score(&scorers, &values, &mut held_out.scores[start..]);
            }
        }
        let classes = folds.iter().flatten().map(|&row| self.classes.of_rows[row]);
        Ok(HeldOut { truths: Truths::plain(classes.collect()), ..held_out })
    }

    /// Trains without the rows at these sorted positions.
    fn train(&self, without: &[usize], cost: f32, job: Job) -> Result<Svm> {
        let (sizes, balances) = (self.sizes(), self.trainer.training.extras.balanced);
        // Where rows overlap, a class that is outnumbered by more is best never predicted.
        let least = f32::from(balances) * sizes.fold(0.0, |most: f32, &own| most.max(own))
            / MOST_IMBALANCE as f32;
        let weights = self.trainer.weights().zip(&self.classes.of_rows);
        let weights = weights.map(|(weight, &class)| weight * f32::max(least / sizes[class], 1.0));
        let rows = self.classes.of_rows.iter().zip(weights).enumerate();
        let kept = rows.filter(|(row, _)| without.binary_search(row).is_err());
        let examples =
            Vec::from_iter(kept.map(|(row, (&class, weight))| Example { row, class, weight }));
        let Training { seed, solver, .. } = *self.trainer.training;
        let options = SvmOptions { cost, solver, seed, memory: job.memory };
        let (vectors, count) = (self.store.map(job.memory)?, self.classes.labels.len());
        cfk_learn::train_svm(&vectors, &examples, count, &options, job.progress)
    }
}
