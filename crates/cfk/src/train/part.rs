//! Training one part: its pipeline, and then its scorer.

use cfk_core::{Quantised, Result, ensure};
use cfk_learn::GmmOptions;
use cfk_model::{Features, Group, Head, Model};

use super::extractors::{cues, frames};
use super::head::classes::Classes;
use super::head::svm::{Validation, Vectors};
use super::plan::Plan;
use super::session::state::Session;
use super::session::store::FeatureStore;
use super::settings::training::Training;
use super::trainer::Trainer;

const SVM_CONVERGED: &str = "svm_converged";

impl<'a> Trainer<'a> {
    /// One trainer for each part, once the memory and the disk are known to suffice.
    pub fn for_parts(
        session: &'a Session,
        training: &'a Training,
        rows: &'a [usize],
        classes: Option<&'a Classes>,
        context: &str,
    ) -> Result<Vec<Self>> {
        let (kind, inventory) = (session.source.kind(), &session.inventory);
        let trainer = |plan: Plan<'a>| {
            let span = plan.span(kind, inventory.dimensions);
            Self {
                session,
                training,
                rows,
                classes,
                plan,
                span,
                title: format!("{context}{}", span.name),
            }
        };
        let trainers = Vec::from_iter(
            Plan::all(training, kind, &inventory.modalities).into_iter().map(trainer),
        );
        let lengths = &Vec::from_iter(trainers.iter().map(|trainer| trainer.span.len));
        trainers.iter().try_for_each(|trainer| trainer.check_resources(lengths))?;
        Ok(trainers)
    }

    /// A model of this part alone, with no head.
    pub fn features(&self) -> Result<Model> {
        let mut model =
            self.session.work.model(self.key(), "features", || self.learn_features())?;
        if let Features::Cfk(cfk) = &mut model.features {
            let range = self.session.inventory.depth_range(self.rows, cfk.depth_range);
            cfk.depth_range = range.filter(|_| self.span.group == Group::Shape);
        }
        Ok(model)
    }

    /// A model of this part alone, with an SVM if there are classes to tell apart. Inputs are held
    /// out only if `validate` is set.
    pub fn model(&self, validate: bool) -> Result<(Model, Validation)> {
        let (work, key, model) = (&self.session.work, self.key(), self.features()?);
        let cost = self.training.cost_for(&model.features);
        let mut validation = Validation { cost, ..Validation::default() };
        let Some(classes) = self.classes.filter(|classes| classes.labels.len() > 1) else {
            return Ok((model, validation));
        };
        // A resumed run may need the vectors for both steps, for the second or for neither.
        let (encode, mut vectors) = (|| Vectors::encode(self, classes, &model), None);
        if validate {
            validation = work.value(key, "validation", || vectors.insert(encode()?).validate())?;
        }
        let model = work.model(key, "model", || {
            let (scorer, converged) = vectors.map_or_else(encode, Ok)?.scorer(&validation)?;
            let mut model = model.clone();
            model.head = Some(Head::new(classes.labels.clone(), vec![scorer]));
            model.training[SVM_CONVERGED] = converged.into();
            Ok(model)
        })?;
        work.discard(key, "vectors");
        Ok((model, validation))
    }

    /// What to tell the user of a [`model`](Self::model) whose solver ran out of passes.
    pub fn unconverged(&self, model: &Model) -> Option<String> {
        (model.training[SVM_CONVERGED] == false).then(|| {
            format!(
                "The SVM of {} stopped at its limit of passes before it converged; a smaller C, \
                 or normalised vectors, would let it.",
                self.span.name
            )
        })
    }

    /// Whether the head is fitted to exemplars, rather than as SVMs.
    pub fn keeps_exemplars(&self) -> bool {
        self.classes.is_some() && self.training.keeps_exemplars(self.rows.len())
    }

    fn learn_features(&self) -> Result<Model> {
        match &self.plan {
            Plan::Modality(cfk, modality) => self.learn_modality(cfk, *modality),
            Plan::Fisher(fisher) => self.learn_fisher(fisher),
            Plan::Cue(cue) => self.learn_cue(cue),
            Plan::Kept(features) => Ok(features.clone().into()),
        }
    }

    /// `lengths` are those of all the parts, whose scorers are held until the end.
    fn check_resources(&self, lengths: &[usize]) -> Result<()> {
        let row_len: usize = lengths.iter().sum();
        let (inventory, rows) = (&self.session.inventory, self.rows.len());
        let mut needed = match &self.plan {
            Plan::Modality(cfk, _) => frames::sample_memory(cfk, &inventory.modalities, rows),
            Plan::Fisher(fisher) => GmmOptions::new(fisher.gaussians, 0).sample_bytes as u64,
            Plan::Cue(cue) => cues::sample_memory(cue),
            Plan::Kept(_) => 0,
        };
        if let Some(classes) = self.classes {
            let (classes, len) = (classes.labels.len(), self.span.len);
            let scorers = (classes * row_len * size_of::<half::f16>()) as u64;
            if self.keeps_exemplars() {
                // Each is held twice while the model is saved, as are the scorers.
                let vectors = rows * self.training.exemplar_settings().vectors_of_a_view();
                let bytes =
                    |&len| Quantised::new(len).vector_bytes() + vectors * size_of::<f32>() / 2;
                let kept = vectors * lengths.iter().map(bytes).sum::<usize>();
                let solving = classes * len * size_of::<f32>() + 5 * rows * rows * size_of::<f64>();
                needed = needed.max(solving as u64) + 2 * (kept as u64 + scorers);
            } else {
                needed = needed.max(cfk_learn::svm_memory(rows, len, classes)) + scorers;
                FeatureStore::check_space(self.session.work.folder(), rows, len)?;
            }
        }
        // The rest is for batches in flight, the encoder's buffers and the program itself.
        let (needed, allowed) =
            (needed + needed / 4 + inventory.peak as u64 + (64 << 20), self.session.job.memory);
        ensure!(
            needed <= allowed,
            Setting(Memory),
            "this training needs {}M of memory, and the limit is {}M",
            needed.div_ceil(1 << 20),
            allowed >> 20
        );
        Ok(())
    }
}
