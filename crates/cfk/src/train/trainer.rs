//! Training on one list of rows, one part of the vector at a time.

use std::cell::Cell;
use std::sync::Arc;

use cfk_core::{Head, ensure};
use cfk_learn::{Descriptors, Example, GmmOptions, Projected, SvmOptions};

use super::clouds::Conditioning;
use super::session::{Session, recipe};
use super::{MixtureFit, frames, record, work};
use crate::encoder::Output;
use crate::input::load_descriptors;
use crate::store::FeatureStore;
use crate::{
    Classifier, DescriptorSet, Features, FisherModel, FisherSettings, FisherTraining, Gmm, Job,
    Kind, Method, Modality, Model, Result, Training,
};

/// Learns one part: a modality of frames, or the whole vector of another method.
/// It is given training rows alone, and reads no others.
pub struct Trainer<'a> {
    pub session: &'a Session<'a>,
    pub training: &'a Training,
    pub rows: &'a [usize],
    /// `None` where there are fewer than two classes.
    pub classes: Option<&'a Classes>,
    pub modality: Option<Modality>,
    /// Goes before the name of each stage.
    pub title: String,
}

/// The labels of training rows.
#[derive(Hash)]
pub struct Classes {
    /// Distinct and sorted.
    pub labels: Vec<String>,
    /// For each row, an index into `labels`.
    of_rows: Vec<usize>,
}

impl Classes {
    pub fn new(of_rows: &[&str]) -> Self {
        let mut labels = of_rows.to_vec();
        labels.sort_unstable();
        labels.dedup();
        let of_rows = of_rows.iter().map(|label| labels.partition_point(|other| other < label));
        Self { of_rows: of_rows.collect(), labels: labels.iter().map(|&l| l.into()).collect() }
    }
}

impl<'a> Trainer<'a> {
    /// One trainer for each part, once the memory and the disk are known to suffice.
    pub fn for_parts(
        session: &'a Session,
        training: &'a Training,
        rows: &'a [usize],
        classes: Option<&'a Classes>,
        context: &str,
    ) -> Result<Vec<Self>> {
        let trainer = |modality: Option<Modality>| {
            let part = modality.map_or(training.method.name(), Modality::name);
            Self { session, training, rows, classes, modality, title: format!("{context}{part}") }
        };
        let trainers = match session.survey.modalities.as_slice() {
            [] => vec![trainer(None)],
            modalities => modalities.iter().map(|&modality| trainer(Some(modality))).collect(),
        };
        trainers[0].check_resources()?;
        Ok(trainers)
    }

    /// Digests all that decides this part's model.
    pub fn key(&self) -> u64 {
        let Session { engine, survey, .. } = self.session;
        let inputs = survey.digests(self.rows);
        work::key((recipe(engine, self.training), inputs, self.classes, self.modality))
    }

    /// A model of this part alone.
    pub fn model(&self) -> Result<Model> {
        let (work, key) = (&self.session.work, self.key());
        let model = work.model(key, "model", || {
            let mut model = work.model(key, "features", || self.learn_features())?;
            if let Features::Cfk(cfk) = &mut model.features {
                let shape = self.modality.is_some_and(Modality::is_shape);
                let range = self.session.survey.depth_range(self.rows, cfk.depth_range);
                cfk.depth_range = range.filter(|_| shape);
            }
            let classifier = self.classes.map(|classes| self.learn_classifier(&model, classes));
            Ok(Model { classifier: classifier.transpose()?.map(Arc::new), ..model })
        })?;
        work.discard(key, "vectors");
        Ok(model)
    }

    pub fn stage<T>(&self, name: &str, stage: impl FnOnce(Job) -> Result<T>) -> Result<T> {
        self.session.stage(&self.title, name, stage)
    }

    fn learn_features(&self) -> Result<Model> {
        match (&self.training.method, self.modality) {
            (Method::Cfk(cfk), modality) => {
                self.learn_modality(cfk, modality.expect("frames have modalities"))
            }
            (Method::Fisher(fisher), _) => self.learn_fisher(fisher),
            (Method::Fixed(features), modality) => {
                let mut features = features.clone();
                if let Features::Cfk(cfk) = &mut features {
                    cfk.modalities.retain(|part| Some(part.modality) == modality);
                }
                Ok(features.into())
            }
        }
    }

    fn learn_fisher(&self, fisher: &FisherTraining) -> Result<Model> {
        let data = &Passes { trainer: self, made: Cell::new(0) };
        let fit_pca = |kept| self.stage("PCA", |job| cfk_learn::fit_pca(data, kept, job.progress));
        let pca = fisher.dimensions.map(fit_pca).transpose()?;
        let (gmm, training) = match &pca {
            Some(pca) => self.fit_mixture(&Projected { pca, data }, fisher.gaussians)?,
            None => self.fit_mixture(data, fisher.gaussians)?,
        };
        let clouds = self.session.source.kind() == Kind::Clouds;
        let settings = FisherSettings { clouds, ..fisher.settings.clone() };
        Ok(Model {
            features: FisherModel { settings, pca, gmm }.into(),
            classifier: None,
            mesh_samples: None,
            training,
        })
    }

    /// The mixture, and a record of its [`MixtureFit`].
    pub(super) fn fit_mixture(
        &self,
        data: &dyn Descriptors,
        gaussians: usize,
    ) -> Result<(Gmm, serde_json::Value)> {
        let Training { seed, em_steps, .. } = *self.training;
        let options = GmmOptions { max_steps: em_steps, ..GmmOptions::new(gaussians, seed) };
        let backend = self.session.engine.backend();
        let fit =
            self.stage("mixture", |job| cfk_learn::fit_gmm(backend, data, &options, job.progress))?;
        let log_likelihoods = fit.steps.iter().map(|step| step.log_likelihood).collect();
        Ok((fit.gmm, record(&MixtureFit { log_likelihoods, converged: fit.converged })))
    }

    fn learn_classifier(&self, model: &Model, classes: &Classes) -> Result<Classifier> {
        let (session, key) = (self.session, self.key());
        let path = session.work.path(key, "vectors");
        let mut store = FeatureStore::open(&path, key, self.rows.len(), model.features.row_len())?;
        let encoder = session.engine.encoder(model)?;
        let conditioning = match &model.features {
            Features::Grid(settings) => Some(Conditioning::learn(self, settings, &encoder)?),
            _ => None,
        };
        self.stage("encoding", |job| {
            let pass = session.pass(&self.rows[store.filled()..], "encoding", job);
            encoder.stream(pass, Output::Vector, |_, row| match &conditioning {
                Some(conditioning) => store.append(&conditioning.apply(row)),
                None => store.append(row),
            })
        })?;
        let examples: Vec<_> = classes
            .of_rows
            .iter()
            .enumerate()
            .map(|(row, &class)| Example { row, class })
            .collect();
        let Training { seed, solver, .. } = *self.training;
        let mut svm = self.stage("classifier", |job| {
            let cost = self.training.cost_for(&model.features);
            let options = SvmOptions { cost, solver, seed, memory: job.memory };
            let (vectors, count) = (store.map(job.memory)?, classes.labels.len());
            cfk_learn::train_svm(&vectors, &examples, count, &options, job.progress)
        })?;
        if let Some(conditioning) = conditioning {
            conditioning.fold_into(&mut svm);
        }
        let heads = vec![Head::new(svm.weights.view(), svm.bias, 1.0)];
        Ok(Classifier { labels: classes.labels.clone(), heads })
    }

    fn check_resources(&self) -> Result<()> {
        let (survey, rows) = (&self.session.survey, self.rows.len());
        let (part_len, mut needed) = match &self.training.method {
            Method::Cfk(cfk) => {
                (cfk.settings.vector_len(), frames::sample_memory(cfk, &survey.modalities, rows))
            }
            Method::Fisher(FisherTraining { settings, gaussians, dimensions }) => {
                let len = settings.vector_len(*gaussians, dimensions.unwrap_or(survey.dimensions));
                (len, GmmOptions::new(*gaussians, 0).sample_bytes as u64)
            }
            Method::Fixed(features) => (features.parts()[0].1, 0),
        };
        if let Some(classes) = self.classes {
            let classes = classes.labels.len();
            let halves = survey.modalities.len().max(1) * classes * part_len;
            needed = needed.max(cfk_learn::svm_memory(rows, part_len, classes)) + 2 * halves as u64;
            FeatureStore::check_space(self.session.work.folder(), rows, part_len)?;
        }
        // The rest is for batches in flight, the encoder's buffers and the program itself.
        let (needed, allowed) = (needed + needed / 4 + (64 << 20), self.session.job.memory);
        ensure!(
            needed <= allowed,
            Setting,
            "this training needs {}M of memory, and --memory allows {}M",
            needed.div_ceil(1 << 20),
            allowed >> 20
        );
        Ok(())
    }
}

/// The training rows, which are read again for each pass of PCA or EM.
struct Passes<'a> {
    trainer: &'a Trainer<'a>,
    made: Cell<usize>,
}

impl Descriptors for Passes<'_> {
    fn visit(&self, visitor: &mut dyn FnMut(&DescriptorSet) -> Result<()>) -> Result<()> {
        let Trainer { session, rows, title, .. } = self.trainer;
        self.made.update(|made| made + 1);
        let (source, stage) = (session.source, format!("{title}: pass {}", self.made.get()));
        let pass = session.pass(rows, &stage, session.job);
        pass.each(|row| load_descriptors(source, row), |_, set| visitor(&set))
    }
}
