//! Changing the classes of a model, without the data that it was trained on.

use std::sync::Arc;

use cfk_core::{Error, Kind, Result, ensure};
use cfk_model::{ExemplarSettings, Exemplars, Features, Model, View};

use super::head::augmentation::Lessons;
use super::head::exemplars;
use super::head::fusion::{Fusion, Scorers};
use super::head::ridge::Fit;
use super::run::{Trained, label, training_rows};
use super::scenes::{self, FINDS_OBJECT, Scenes};
use super::session::inventory::Inventory;
use super::settings::training::{Method, Training};
use crate::device::engine::Engine;
use crate::input::source::Source;
use crate::job::options::Job;
use crate::job::pass::Pass;

impl Engine {
    /// A `model` that also knows the labelled `train` rows of `source`, or all if it has no split.
    /// They may show new objects or known ones. Its features stay as they are.
    ///
    /// # Errors
    /// [`Error::Model`] if it has a classifier and no exemplars; [`Error::Input`] or [`Error::File`]
    /// for a bad input, or for more than [`Exemplars::MOST_VIEWS`] in all; and [`Error::Cancelled`].
    ///
    /// # Examples
    /// ```
    /// use cfk::input::{Cloud, InMemory};
    /// use cfk::model::{Features, Model};
    /// use cfk::{Device, Engine, Job, Precision};
    ///
    /// let rod = |end| Cloud::new(&[[0.0; 3], end]);
    /// let rods = [rod([1.0, 0.0, 0.0])?, rod([0.0, 1.0, 0.0])?, rod([0.0, 0.0, 1.0])?];
    /// let engine = Engine::new(Device::Cpu, Precision::Fast)?;
    /// let mut model = Model::from(Features::Grid(Default::default()));
    /// for (rod, label) in rods.chunks(1).zip(["x", "y", "z"]) {
    ///     let source = InMemory::new(rod).with_labels(&[label])?;
    ///     model = engine.teach(&source, &model, Job::default())?.model;
    /// }
    /// let model = cfk::train::forget(&model, &["x"])?;
    /// assert_eq!(model.labels(), ["y", "z"]);
    /// assert_eq!(engine.encoder(&model)?.classify(&rods[2])?.label, "z");
    /// # Ok::<(), cfk::Error>(())
    /// ```
    pub fn teach(&self, source: &dyn Source, model: &Model, job: Job) -> Result<Trained> {
        let exemplars = exemplars_of(model)?;
        let (all, rows) = (source.rows(), &training_rows(source.rows())?);
        rows.iter().try_for_each(|&row| label(&all[row]).map(drop))?;
        let (known, most) = (exemplars.views.len(), Exemplars::MOST_VIEWS);
        ensure!(
            known + rows.len() <= most,
            Input,
            "a model keeps at most {most} views, and {} would be added to its {known}; teach \
             fewer, or train on all of them",
            rows.len()
        );
        let method = &Method::Fixed(model.features.clone());
        let source = &scenes::framed(source, rows, method, model.finds_object, job);
        let pass = Pass { source, rows, stage: "reading", job, peak: None };
        let inventory = Inventory::take(pass, method)?;
        job.overview.iter().for_each(|hear| hear(&inventory.overview(source, method.camera())));

        let (rows, job) = (&inventory.rows(), Job { skip_bad: None, ..job });
        let pass = Pass { rows, stage: "segmenting", job, ..pass };
        let scenes = &Scenes::survey(
            pass,
            method.masking_camera(),
            source.finds_object(),
            most - known - rows.len(),
        )?;
        let camera = method.camera().filter(|_| exemplars.settings.mirrored);
        let encoder = &self.encoder_within(&model.features.clone().into(), job.memory)?;
        let lessons = &Lessons::new(source, rows, scenes, camera);
        let vectors = exemplars::encode(encoder, &model.features, lessons, job)?;
        let views = exemplars::views(rows, |row| all[row].clone(), scenes);
        // A view that is taught again has its new label alone.
        let mut exemplars = exemplars::without_repeated(&exemplars, &vectors, views.len());
        exemplars::extend(&mut exemplars, views, &vectors, job.progress)?;

        let (mut taught, mut members) = (model.clone(), model.features.members().to_vec());
        if let Features::Cfk(cfk) = &mut members[0] {
            cfk.depth_range =
                cfk.depth_range.and_then(|own| inventory.depth_range(rows, Some(own)));
        }
        taught.features = Features::join(members)?;
        taught.finds_object = source.finds_object();
        let mut notices = Vec::from_iter(
            (taught.finds_object && !model.finds_object).then(|| FINDS_OBJECT.to_owned()),
        );
        notices.extend(refit(&mut taught, exemplars, job)?);
        let (mixtures, warnings) = Default::default();
        Ok(Trained { model: taught, inputs: rows.len(), mixtures, notices, warnings })
    }
}

/// A `model` without these classes. Nothing is left of their views but what its features learned.
///
/// # Errors
/// [`Error::Model`] if it has no exemplars, and [`Error::Input`] for a label that it does not know.
pub fn forget(model: &Model, labels: &[impl AsRef<str>]) -> Result<Model> {
    let exemplars = exemplars_of(model)?;
    let labels = Vec::from_iter(labels.iter().map(AsRef::as_ref));
    let known = exemplars.views_by_label();
    if let Some(unknown) = labels.iter().find(|label| !known.contains_key(*label)) {
        let known = Vec::from_iter(known.keys());
        return Err(Error::input(format!("the model has no class {unknown:?}; it has {known:?}")));
    }
    let is_kept = |view: usize| {
        let View { label, beside, .. } = &exemplars.views[view];
        label
            .iter()
            .chain(beside)
            .any(|own| known.contains_key(own.as_str()) && !labels.contains(&own.as_str()))
    };
    let mut model = model.clone();
    refit(&mut model, exemplars::filter(&exemplars, is_kept), Job::default())?;
    Ok(model)
}

/// The model's, or empty ones if it was never given labels.
fn exemplars_of(model: &Model) -> Result<Arc<Exemplars>> {
    model.validate()?;
    ensure!(
        model.can_be_taught(),
        Model,
        "the model keeps no exemplars, so its classes cannot be changed: it is from an earlier \
         release, of the paper preset, or of over {} rows; train it again with the tuned preset",
        Exemplars::MOST_VIEWS
    );
    let lengths = model.features.spans().into_iter().map(|span| span.len);
    let mirrored = model.features.kind() == Kind::Frames;
    let settings = ExemplarSettings { mirrored, ..Training::tuned().exemplar_settings() };
    let empty = || exemplars::empty(settings, lengths).into();
    Ok(model.exemplars.clone().unwrap_or_else(empty))
}

/// Gives `model` these exemplars and their head, and tells what the user should know of it.
fn refit(model: &mut Model, exemplars: Exemplars, job: Job) -> Result<Option<String>> {
    let (spans, settings) = (&model.features.spans(), exemplars.settings);
    let fit = Fit::of(&exemplars, spans, job.progress)?;
    let notice = fit.as_ref().and_then(Fit::notice);
    model.head = fit.map(|Fit { labels, scorers, held_out, .. }| {
        let held_out = &Vec::from_iter(&held_out);
        let fusion = Fusion::fit(spans, Scorers::Ridge, held_out, settings.learn_weights);
        fusion.head(labels, (Scorers::Ridge, scorers), held_out, settings.gamma)
    });
    model.exemplars = Some(exemplars.into());
    Ok(notice)
}
