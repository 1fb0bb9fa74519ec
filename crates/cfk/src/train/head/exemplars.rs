//! Adding views to a model's exemplars, and taking them out.

use std::collections::{BTreeSet, HashSet};

use cfk_core::{Progress, Quantised, Result, Row};
use cfk_model::{ExemplarSettings, Exemplars, Features, PartExemplars, View};

use super::augmentation::Lessons;
use crate::digest;
use crate::encode::encoder::Encoder;
use crate::encode::pipeline::Output;
use crate::input::source::Source;
use crate::job::options::Job;
use crate::job::pass::Pass;
use crate::train::scenes::Scenes;

/// For each part of `features`, the vectors that exemplars keep of the `lessons`.
pub fn encode(
    encoder: &Encoder,
    features: &Features,
    lessons: &Lessons,
    job: Job,
) -> Result<Vec<Quantised>> {
    let parts = features.parts();
    let mut all = Vec::from_iter(parts.iter().map(|part| Quantised::new(part.columns.len())));
    let (rows, mut mean) =
        (&Vec::from_iter(0..lessons.rows().len()), vec![0.0; features.row_len()]);
    let pass = Pass { source: lessons, rows, stage: "encoding", job, peak: None };
    encoder.stream(pass, Output::Vector, |row, vector: &[f32]| {
        let (count, is_last) = lessons.averaged(row);
        mean.iter_mut().zip(vector).for_each(|(mean, value)| *mean += value / count as f32);
        if is_last {
            all.iter_mut()
                .zip(&parts)
                .for_each(|(own, part)| own.push(&mean[part.columns.clone()]));
            mean.fill(0.0);
        }
        Ok(())
    })?;
    Ok(all)
}

/// The views of `rows`, as `labelled` gives each, and then those of the clutter in their `scenes`.
pub fn views(rows: &[usize], labelled: impl Fn(usize) -> Row, scenes: &Scenes) -> Vec<View> {
    let clutter = scenes.clutter.iter().map(|(rows, _)| {
        let beside = BTreeSet::from_iter(rows.iter().filter_map(|&row| labelled(row).label));
        View { beside: beside.into_iter().collect(), ..Row::default().into() }
    });
    rows.iter().map(|&row| labelled(row).into()).chain(clutter).collect()
}

/// The exemplars without the views that have the same `vectors` as any of `count` new ones.
pub fn without_repeated(exemplars: &Exemplars, vectors: &[Quantised], count: usize) -> Exemplars {
    let new = HashSet::<u64>::from_iter(keys(count, &Vec::from_iter(vectors)));
    let old = Vec::from_iter(exemplars.parts.iter().map(|part| &part.vectors));
    let old = keys(exemplars.views.len(), &old);
    filter(exemplars, |view| !new.contains(&old[view]))
}

/// Exemplars of no views yet, for parts of these lengths.
pub fn empty(settings: ExemplarSettings, lengths: impl Iterator<Item = usize>) -> Exemplars {
    let part = |len| PartExemplars { vectors: Quantised::new(len), gram: Vec::new() };
    Exemplars { settings, views: Vec::new(), parts: lengths.map(part).collect() }
}

/// Adds `views`, whose `vectors` [`encode`] made. One that is among them twice is added once.
pub fn extend(
    exemplars: &mut Exemplars,
    views: Vec<View>,
    vectors: &[Quantised],
    progress: Progress,
) -> Result<()> {
    let Exemplars { views: kept, parts, .. } = exemplars;
    let (mut known, count) = (HashSet::new(), views.len());
    let keys = keys(count, &Vec::from_iter(vectors));
    let new =
        Vec::from_iter((0..count).filter(|&view| known.insert((&views[view].label, keys[view]))));
    kept.extend(new.iter().map(|&view| views[view].clone()));
    for (part, vectors) in parts.iter_mut().zip(vectors) {
        let first = part.vectors.count();
        of_views(vectors, count, &new).for_each(|index| part.vectors.push_from(vectors, index));
        part.gram.extend(cfk_learn::gram_rows(&part.vectors, first, progress)?);
    }
    Ok(())
}

/// The exemplars of the views, by their index, that are to be kept.
pub fn filter(exemplars: &Exemplars, keep: impl Fn(usize) -> bool) -> Exemplars {
    let Exemplars { settings, views, parts } = exemplars;
    let kept = Vec::from_iter((0..views.len()).filter(|&view| keep(view)));
    let part = |part: &PartExemplars| {
        let indices = Vec::from_iter(of_views(&part.vectors, views.len(), &kept));
        let (mut vectors, mut gram) = (Quantised::new(part.vectors.vector_len()), Vec::new());
        for (position, &index) in indices.iter().enumerate() {
            vectors.push_from(&part.vectors, index);
            gram.extend(indices[..=position].iter().map(|&other| part.product(index, other)));
        }
        PartExemplars { vectors, gram }
    };
    let views = kept.iter().map(|&view| views[view].clone()).collect();
    Exemplars { settings: *settings, views, parts: parts.iter().map(part).collect() }
}

/// The indices among the `vectors` of `count` views that belong to the `chosen` ones.
fn of_views(vectors: &Quantised, count: usize, chosen: &[usize]) -> impl Iterator<Item = usize> {
    let each = vectors.count() / count.max(1);
    chosen.iter().flat_map(move |view| view * each..(view + 1) * each)
}

/// A digest of the vectors of each of `count` views.
fn keys(count: usize, parts: &[&Quantised]) -> Vec<u64> {
    let key = |view: usize| {
        let vectors = parts.iter().map(|part| {
            let (codes, scales) = part.vector(view * part.count() / count);
            (codes, bytemuck::cast_slice::<_, u8>(scales))
        });
        digest::key(Vec::from_iter(vectors))
    };
    (0..count).map(key).collect()
}
