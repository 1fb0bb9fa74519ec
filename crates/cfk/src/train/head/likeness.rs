//! Which taught views are nearly the same, from their vectors.

use cfk_model::{Emphasis, Exemplars, Span};
use ndarray::{Array1, Array2, Axis};

use super::exemplars;
use super::folds::Likeness;

/// The cosine, about the mean of all views, from which two of a class are near-duplicates.
const NEARLY_SAME: f32 = 0.8;
/// Clutter may be an object that was taught in another frame, or later. It is taken for that from
/// this cosine with one of its views, and from this fraction of the mean cosine between those.
const MAYBE_TAUGHT: [f32; 2] = [0.2, 0.8];
const POWER_ITERATIONS: usize = 30;

/// `members` has the views of each class.
pub fn likeness(exemplars: &Exemplars, spans: &[Span], members: &[Vec<usize>]) -> Likeness {
    // The weights for search stress colour and size, so views of one object stay on one side.
    let of_objects = cosines(exemplars, spans, |own| own.search);
    let (count, cosines) = (exemplars.views.len(), cosines(exemplars, spans, |own| own.fusion));
    let (mut originals, mut places) = (Vec::from_iter(0..count), vec![0.0; count]);
    for views in members {
        for (position, &view) in views.iter().enumerate() {
            // Only to an original, or a whole video would be one chain of duplicates.
            let is_same =
                |&&own: &&usize| originals[own] == own && cosines[(view, own)] > NEARLY_SAME;
            originals[view] = views[..position].iter().find(is_same).copied().unwrap_or(view);
        }
        let within = centred(of_objects.select(Axis(0), views).select(Axis(1), views));
        let mut axis = Array1::linspace(-1.0, 1.0, views.len());
        for _ in 0..POWER_ITERATIONS {
            axis = within.dot(&axis);
            axis /= axis.dot(&axis).sqrt().max(f32::MIN_POSITIVE);
        }
        views.iter().zip(axis).for_each(|(&view, place)| places[view] = place);
    }
    Likeness { originals, places: Some(places) }
}

/// The exemplars without the clutter that may be a taught object, if there is any such.
pub fn without_taught_clutter(exemplars: &Exemplars, spans: &[Span]) -> Option<Exemplars> {
    let is_taught = |view: usize| exemplars.views[view].label.is_some();
    let views = 0..exemplars.views.len();
    let cosines =
        (!views.clone().all(is_taught)).then(|| cosines(exemplars, spans, |own| own.fusion))?;
    let least = Vec::from_iter(views.clone().map(|view| {
        let is_like =
            |&own: &usize| own != view && exemplars.views[own].label == exemplars.views[view].label;
        let like = Array1::from_iter(views.clone().filter(is_like).map(|own| cosines[(view, own)]));
        MAYBE_TAUGHT[0].max(MAYBE_TAUGHT[1] * like.mean().unwrap_or_default())
    }));
    let resembles = |view, other: usize| is_taught(other) && cosines[(view, other)] > least[other];
    let is_kept = |view| is_taught(view) || !views.clone().any(|other| resembles(view, other));
    (!views.clone().all(is_kept)).then(|| exemplars::filter(exemplars, is_kept))
}

/// Of the views' parts side by side, each with one of its weights.
fn cosines(exemplars: &Exemplars, spans: &[Span], weight: fn(Emphasis) -> f32) -> Array2<f32> {
    let count = exemplars.views.len();
    let mut sum = Array2::<f32>::zeros((count, count));
    for (part, span) in exemplars.parts.iter().zip(spans) {
        let each = part.vectors.count() / count;
        let gram = Array2::from_shape_fn(sum.dim(), |(a, b)| part.product(a * each, b * each));
        let length = gram.diag().sum().max(f32::MIN_POSITIVE);
        sum.scaled_add(weight(span.emphasis), &(centred(gram) / length));
    }
    let lengths = sum.diag().mapv(|square| square.max(1e-20).sqrt());
    sum / &lengths / lengths.insert_axis(Axis(1))
}

/// The Gram matrix of the same vectors less their mean.
fn centred(gram: Array2<f32>) -> Array2<f32> {
    let means = gram.sum_axis(Axis(0)) / gram.nrows() as f32;
    gram - &means - means.view().insert_axis(Axis(1)) + means.mean().unwrap_or_default()
}
