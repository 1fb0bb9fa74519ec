//! All the parts of one training, with the kind of head that suits it.

use std::collections::HashMap;

use cfk_core::{Quantised, Result, Row};
use cfk_model::{Exemplars, Features, Group, Head, Model, Span};

use super::head::augmentation::Lessons;
use super::head::classes::Classes;
use super::head::exemplars;
use super::head::fusion::Scorers;
use super::head::ridge::{Fit, Hits};
use super::head::svm::Validation;
use super::plan::Plan;
use super::scenes::Scenes;
use super::session::state::Session;
use super::settings::training::Training;
use super::trainer::Trainer;

/// The fraction of the held-out views that masks must cost before they are given up. A background
/// tells objects apart in the training scene alone, so a small gain from it is none.
const MASKS_HARM: f32 = 0.08;

pub struct Learner<'a> {
    pub trainers: Vec<Trainer<'a>>,
    /// What the user should know of the choices that were made.
    pub notices: Vec<String>,
    /// Exemplars are fitted to all at once. SVMs are learned when they are asked for, since each
    /// may be as large as the memory.
    taught: Option<Taught>,
}

struct Taught {
    /// Each part's features.
    models: Vec<Model>,
    exemplars: Exemplars,
    fit: Option<Fit>,
}

impl<'a> Learner<'a> {
    pub fn new(
        session: &'a Session,
        training: &'a Training,
        rows: &'a [usize],
        classes: Option<&'a Classes>,
        context: &str,
    ) -> Result<Self> {
        let trainers = Trainer::for_parts(session, training, rows, classes, context)?;
        let mut learner = Self { trainers, notices: Vec::new(), taught: None };
        if let Some(classes) = classes.filter(|_| learner.trainers[0].keeps_exemplars()) {
            learner.taught = Some(learner.teach(classes, context)?);
        } else if classes.is_some() && training.keeps_exemplars(0) {
            learner.notices.push(format!(
                "The classifier is an SVM, which cannot be taught more, as there are over {} rows.",
                Exemplars::MOST_VIEWS
            ));
        }
        Ok(learner)
    }

    pub fn spans(&self) -> Vec<Span> {
        self.trainers.iter().map(|trainer| trainer.span).collect()
    }

    pub fn scorers(&self) -> Scorers {
        if self.taught.is_some() { Scorers::Ridge } else { Scorers::Svm }
    }

    /// A model of one part alone. An SVM holds inputs out only if `validate` is set.
    pub fn part(&self, index: usize, validate: bool) -> Result<(Model, Validation)> {
        let Some(Taught { models, fit, .. }) = &self.taught else {
            return self.trainers[index].model(validate);
        };
        let (mut model, mut validation) = (models[index].clone(), Validation::default());
        if let Some(Fit { labels, scorers, held_out, .. }) = fit {
            model.head = Some(Head::new(labels.clone(), vec![scorers[index].clone()]));
            validation.held_out = held_out[index].clone();
        }
        Ok((model, validation))
    }

    pub fn into_exemplars(self) -> Option<Exemplars> {
        self.taught.map(|taught| taught.exemplars)
    }

    fn teach(&mut self, classes: &Classes, context: &str) -> Result<Taught> {
        let &Trainer { session, training, rows, .. } = &self.trainers[0];
        let mut models: Vec<_> =
            self.trainers.iter().map(Trainer::features).collect::<Result<_>>()?;
        let title = &format!("{context}classifier");
        let scenes = &session.stage(title, "segmenting", |job| {
            let pass = session.pass(rows, "segmenting", job);
            Scenes::survey(
                pass,
                training.method.masking_camera().filter(|_| session.inventory.has_depth()),
                session.finds_object,
                Exemplars::MOST_VIEWS - rows.len(),
            )
        })?;
        let class = HashMap::<_, _>::from_iter(rows.iter().copied().zip(&classes.of_rows));
        let labelled = |row: usize| Row {
            label: Some(classes.labels[*class[&row]].clone()),
            ..session.source.rows()[row].clone()
        };
        let (views, settings) =
            (exemplars::views(rows, labelled, scenes), training.exemplar_settings());
        let camera = training.method.camera().filter(|_| settings.mirrored);
        let lessons = &Lessons::new(session.source, rows, scenes, camera);
        let gather = |vectors: &[Quantised]| {
            let mut all = exemplars::empty(settings, vectors.iter().map(Quantised::vector_len));
            session.stage(title, "classifier", |job| {
                exemplars::extend(&mut all, views.clone(), vectors, job.progress).map(|()| all)
            })
        };
        let encode = |part: usize, model: &Model| self.trainers[part].exemplars(model, lessons);
        let vectors = models.iter().enumerate().map(|(part, model)| encode(part, model));
        let mut vectors = vectors.collect::<Result<Vec<_>>>()?;
        let (mut exemplars, spans) = (gather(&vectors)?, &self.spans());
        let fit = |own: &Exemplars| {
            session.stage(title, "classifier", |job| Fit::of(own, spans, job.progress))
        };
        let mut fitted = fit(&exemplars)?;

        // Masks are tried against none only where there are mistakes enough to mend.
        let masked =
            Vec::from_iter((0..models.len()).filter(|&part| self.trainers[part].learns_masked()));
        let with = fitted.as_ref().map(|own| own.hits(spans, settings)).unwrap_or_default();
        if !masked.is_empty()
            && is_clear_gain(&with, &with.keys().map(|&view| (view, true)).collect())
        {
            let unmasked = Vec::from_iter(models.iter().map(without_masks));
            for &part in &masked {
                vectors[part] = encode(part, &unmasked[part])?;
            }
            let trial = gather(&vectors)?;
            // Views that only their masks tell apart have become duplicates.
            let tried = if trial.views == exemplars.views { fit(&trial)? } else { None };
            if tried.as_ref().is_some_and(|own| is_clear_gain(&with, &own.hits(spans, settings))) {
                (models, exemplars, fitted) = (unmasked, trial, tried);
                self.notices.push("Depth is not masked, as masks harmed held-out views.".into());
            }
        }
        self.notices.extend(fitted.as_ref().and_then(Fit::notice));
        Ok(Taught { models, exemplars, fit: fitted })
    }
}

impl Trainer<'_> {
    /// The vectors that exemplars keep of the `lessons`, under this part's `model`.
    fn exemplars(&self, model: &Model, lessons: &Lessons) -> Result<Quantised> {
        let encoder = &self.session.encoder(model)?;
        self.stage("encoding", |job| {
            Ok(exemplars::encode(encoder, &model.features, lessons, job)?.remove(0))
        })
    }

    fn learns_masked(&self) -> bool {
        self.span.group == Group::Shape
            && matches!(self.plan, Plan::Modality(cfk, _) if cfk.settings.masked)
    }
}

fn without_masks(model: &Model) -> Model {
    let mut model = model.clone();
    if let Features::Cfk(cfk) = &mut model.features {
        cfk.settings.masked = false;
    }
    model
}

/// Whether `after` names many more views rightly than `before`, and by McNemar's test not by chance.
fn is_clear_gain(before: &Hits, after: &Hits) -> bool {
    let count = |from: bool| {
        before.iter().filter(|&(view, &hit)| hit == from && after.get(view) == Some(&!from)).count()
            as f32
    };
    let (won, lost) = (count(false), count(true));
    won - lost > f32::max(MASKS_HARM * before.len() as f32, 2.0 * (won + lost).sqrt())
}
