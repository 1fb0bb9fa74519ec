//! What the stages of one part's training share.

use cfk_core::{Gmm, Result};
use cfk_learn::{Descriptors, GmmOptions};
use cfk_model::cues::Reader;
use cfk_model::{Features, Model, Span};
use rand::SeedableRng;
use rand::seq::index;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::head::classes::Classes;
use super::head::folds::{self, Likeness};
use super::plan::Plan;
use super::session::state::Session;
use super::settings::record::record;
use super::settings::training::Training;
use crate::digest;
use crate::job::options::Job;

/// Rows that filters and mixtures learn from. Each gives many descriptors, so more add only time.
pub const SAMPLED_ROWS: usize = 1000;

/// Learns one part. It is given training rows alone, and reads no others.
pub struct Trainer<'a> {
    pub session: &'a Session<'a>,
    pub training: &'a Training,
    pub rows: &'a [usize],
    /// `None` where the rows have no labels.
    pub classes: Option<&'a Classes>,
    pub plan: Plan<'a>,
    pub span: Span,
    /// Goes before the name of each stage.
    pub title: String,
}

impl<'a> Trainer<'a> {
    /// Digests all that decides this part's model.
    pub fn key(&self) -> u64 {
        let inputs = self.session.inventory.digests(self.rows);
        digest::key((
            self.session.recipe(self.training),
            inputs,
            self.classes,
            self.folds(),
            Vec::from_iter(self.weights().map(f32::to_bits)),
            self.span.name,
        ))
    }

    /// How much each row counts.
    pub(crate) fn weights(&self) -> impl Iterator<Item = f32> {
        self.rows.iter().map(|&row| self.session.source.rows()[row].weight.unwrap_or(1.0))
    }

    /// The positions among the rows that each fold of cross-validation holds out.
    pub(crate) fn folds(&self) -> Vec<Vec<usize>> {
        let rows = Vec::from_iter(self.rows.iter().map(|&row| &self.session.source.rows()[row]));
        let likeness = &Likeness::of_digests(&self.session.inventory.digests(self.rows));
        self.classes.map(|classes| folds::held_out(&rows, classes, likeness)).unwrap_or_default()
    }

    /// Up to [`SAMPLED_ROWS`] of the rows, in ascending order.
    pub(crate) fn sampled_rows(&self) -> Vec<usize> {
        let (all, mut random) = (self.rows, Pcg64::seed_from_u64(self.training.seed));
        let chosen = index::sample(&mut random, all.len(), all.len().min(SAMPLED_ROWS));
        let mut rows: Vec<_> = chosen.iter().map(|position| all[position]).collect();
        rows.sort_unstable();
        rows
    }

    pub fn stage<T>(&self, name: &str, stage: impl FnOnce(Job) -> Result<T>) -> Result<T> {
        self.session.stage(&self.title, name, stage)
    }

    /// The mixture, and how EM went.
    pub(crate) fn fit_mixture(
        &self,
        data: &dyn Descriptors,
        gaussians: usize,
        dimensions: usize,
    ) -> Result<(Gmm, MixtureFit)> {
        let Training { seed, em_steps, .. } = *self.training;
        // A user's descriptors may have a unit for each dimension.
        let shared_floor = !matches!(self.plan, Plan::Fisher(_));
        let options =
            GmmOptions { max_steps: em_steps, shared_floor, ..GmmOptions::new(gaussians, seed) };
        let placed;
        let backend = match self.plan.cue().map(|cue| cue.reader()) {
            // Three dimensions are less work than a round trip for each step.
            Some(Reader::Frames(_)) => self.session.host(),
            Some(Reader::Clouds(_)) | None => {
                placed = self
                    .session
                    .placement
                    .mixtures
                    .backend_for_mixture(gaussians, dimensions, 0)?;
                &*placed
            }
        };
        let fit =
            self.stage("mixture", |job| cfk_learn::fit_gmm(backend, data, &options, job.progress))?;
        let log_likelihoods = fit.steps.iter().map(|step| step.log_likelihood).collect();
        Ok((fit.gmm, MixtureFit { log_likelihoods, converged: fit.converged }))
    }
}

/// How EM went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MixtureFit {
    /// The mean log-likelihood of a descriptor at each step.
    pub log_likelihoods: Vec<f64>,
    /// Whether it stopped because the likelihood had settled.
    pub converged: bool,
}

impl MixtureFit {
    /// A model of `features` whose record this is, so that it is kept with the work.
    pub(crate) fn record_in(&self, features: Features) -> Model {
        let mut model = Model::from(features);
        model.training = record(self);
        model
    }
}
