//! Each part's scorer by ridge regression on a model's exemplars.

use std::collections::{BTreeMap, BTreeSet};

use cfk_core::{Linear, Progress, Result, Row};
use cfk_learn::{Ridge, Truths};
use cfk_model::{ExemplarSettings, Exemplars, PartExemplars, Span, best, fuse};
use ndarray::{Array1, Array2, Axis, s};
use rayon::prelude::*;

use super::classes::Classes;
use super::folds;
use super::fusion::{CLASS_EVIDENCE, Fusion, HeldOut, Scorers};
use super::likeness::{likeness, without_taught_clutter};

/// The lead in score that usually makes a class e times as likely.
const USUAL_LEAD: f32 = 1.0 / 30.0;

/// The lead by which a mirror image is another class's, rather than merely unlike its own.
const CLEAR_LEAD: f32 = 0.1;

/// For each view that was held out, whether it was named rightly.
pub type Hits = BTreeMap<usize, bool>;

/// What is learned of the taught classes.
pub struct Fit {
    /// Distinct and sorted.
    pub labels: Vec<String>,
    /// One for each part.
    pub scorers: Vec<Linear>,
    /// Likewise.
    pub held_out: Vec<HeldOut>,
    /// The views that were held out, in that order. They are counted among the labelled ones.
    tested: Vec<usize>,
    /// The classes whose mirror images were left out.
    handed: Vec<String>,
}

impl Fit {
    /// `None` if there is nothing to tell apart.
    pub fn of(exemplars: &Exemplars, spans: &[Span], progress: Progress) -> Result<Option<Self>> {
        let sifted = without_taught_clutter(exemplars, spans);
        let regression = Regression::new(sifted.as_ref().unwrap_or(exemplars), spans);
        regression.map(|regression| regression.fit(progress)).transpose()
    }

    /// Under the fused score.
    pub fn hits(&self, spans: &[Span], settings: ExemplarSettings) -> Hits {
        let held_out = Vec::from_iter(&self.held_out);
        let fusion = Fusion::fit(spans, Scorers::Ridge, &held_out, settings.learn_weights);
        let tables = Vec::from_iter(held_out.iter().map(|part| part.table()));
        let scores = fuse(&tables, &fusion.weights(settings.gamma));
        let rows = scores.rows().into_iter().zip(&held_out[0].truths.classes);
        self.tested.iter().copied().zip(rows.map(|(own, &class)| best(own).0 == class)).collect()
    }

    /// What the user should know of it.
    pub fn notice(&self) -> Option<String> {
        let handed = Some(&self.handed).filter(|handed| !handed.is_empty())?;
        Some(format!("Mirror images are not used for {handed:?}, as they pass for other classes."))
    }
}

/// Exemplars of two or more classes, of which the last may be clutter.
struct Regression<'a> {
    exemplars: &'a Exemplars,
    spans: &'a [Span],
    /// The labels, without clutter.
    labels: Vec<String>,
    /// For each of them, whether there is clutter from its frames.
    beside_clutter: Vec<bool>,
    /// Each view's class.
    classes: Vec<usize>,
    /// Each view's weight, with a mean of 1 in its class.
    weights: Vec<f32>,
    /// What each class's mean weight adds to its score.
    offsets: Array1<f32>,
    /// The views that each fold holds out.
    folds: Vec<Vec<usize>>,
}

impl<'a> Regression<'a> {
    /// `None` if there is nothing to tell apart.
    fn new(exemplars: &'a Exemplars, spans: &'a [Span]) -> Option<Self> {
        let views = &exemplars.views;
        let taught = Vec::from_iter(views.iter().filter_map(|view| view.label.as_deref()));
        let labels = Some(Classes::new(&taught).labels).filter(|own| !own.is_empty())?;
        let class =
            |label: &Option<_>| label.as_ref().and_then(|own| labels.binary_search(own).ok());
        let classes =
            Vec::from_iter(views.iter().map(|own| class(&own.label).unwrap_or(labels.len())));
        let mut members = vec![Vec::new(); classes.iter().max().filter(|&&last| last > 0)? + 1];
        classes.iter().enumerate().for_each(|(view, &class)| members[class].push(view));

        let weight = |&view: &usize| views[view].weight.unwrap_or(1.0);
        let mean = |own: &Vec<usize>| own.iter().map(weight).sum::<f32>() / own.len() as f32;
        let means = Array1::from_iter(members.iter().map(mean));
        let weights = (0..views.len()).map(|view| weight(&view) / means[classes[view]]).collect();
        let logs = means.slice(s![..labels.len()]).ln();
        let offsets = USUAL_LEAD * (&logs - logs.mean()?);

        let beside = BTreeSet::from_iter(views.iter().flat_map(|view| &view.beside));
        let beside_clutter = labels.iter().map(|label| beside.contains(label)).collect();
        let rows = Vec::from_iter(views.iter().cloned().map(Row::from));
        let all = Classes { labels: vec![String::new(); members.len()], of_rows: classes };
        let likeness = &likeness(exemplars, spans, &members);
        let folds = folds::held_out(&Vec::from_iter(&rows), &all, likeness);
        Some(Self {
            exemplars,
            spans,
            labels,
            beside_clutter,
            classes: all.of_rows,
            weights,
            offsets,
            folds,
        })
    }

    /// Scores held-out views, and then fits all of them.
    fn fit(&self, progress: Progress) -> Result<Fit> {
        let mirrors = &self.symmetric_classes()?;
        let (parts, taught) = (&self.exemplars.parts, self.labels.len());
        let fit = |(index, part): (usize, &PartExemplars)| {
            progress.report("classifier", index, parts.len())?;
            let (views, means) = (self.all_views(), self.means(part, mirrors));
            let Ridge { coefficients, bias } = self.solve(&means, &views)?;
            let mut of_vectors = Array2::zeros((part.vectors.count(), taught));
            for (vectors, row) in means.vectors.iter().zip(coefficients.rows()) {
                let share = &row / vectors.len() as f32;
                of_vectors.slice_mut(s![vectors.clone(), ..]).assign(&share);
            }
            let weights = cfk_learn::weighted_sums(&part.vectors, of_vectors.view());
            let scorer = Linear::new(weights.view(), bias + &self.offsets);
            Ok((scorer, self.hold_out(&means)?))
        };
        let (scorers, held_out) = parts.iter().enumerate().map(fit).collect::<Result<_>>()?;
        let is_taught = |view: &usize| self.classes[*view] < taught;
        let labelled = Vec::from_iter(self.all_views().into_iter().filter(is_taught));
        let tested =
            self.folds.iter().flatten().flat_map(|view| labelled.binary_search(view)).collect();
        let handed = self.labels.iter().zip(mirrors).filter(|(_, mirrors)| !**mirrors);
        let handed = handed.map(|(label, _)| label.clone()).collect();
        Ok(Fit { labels: self.labels.clone(), scorers, held_out, tested, handed })
    }

    /// For each class, whether its mirror images are of it. They are held out of a fit to the plain
    /// views, and a class keeps them unless that takes a third for other classes, or theirs for it.
    fn symmetric_classes(&self) -> Result<Vec<bool>> {
        let (views, classes) = (self.all_views(), self.labels.len() + 1);
        if !self.exemplars.settings.mirrored {
            return Ok(vec![true; classes]);
        }
        let score = |(part, span): (&PartExemplars, &Span)| {
            let means = self.means(part, &vec![false; classes]);
            let last = part.vectors.count() / views.len() - 1;
            let products = means.products(|view| means.vectors[view].start + last, &views, &views);
            Ok(span.emphasis.fusion * self.solve(&means, &views)?.scores(products.view()))
        };
        let scores = self.exemplars.parts.par_iter().zip(self.spans).map(score);
        let scores = scores.collect::<Result<Vec<_>>>()?.into_iter().reduce(|sum, own| sum + own);
        let total: f32 = self.spans.iter().map(|span| span.emphasis.fusion).sum();
        let mut confusion = Array2::<usize>::zeros((classes, classes));
        let rows = scores.iter().flat_map(|own| own.rows()).zip(&self.classes);
        for (scores, &class) in rows.filter(|&(_, &class)| class < self.labels.len()) {
            let (found, score) = best(scores);
            let is_clear = score - scores[class] > CLEAR_LEAD * total;
            confusion[(class, if is_clear { found } else { class })] += 1;
        }
        let (sizes, mut symmetric) = (confusion.sum_axis(Axis(1)), vec![true; classes]);
        for (class, row) in confusion.rows().into_iter().enumerate() {
            let mistakes = sizes[class] - row[class];
            if 3 * mistakes >= sizes[class].max(1) {
                let is_partner = |other: usize| other == class || 3 * row[other] >= mistakes;
                (0..classes).filter(|&own| is_partner(own)).for_each(|own| symmetric[own] = false);
            }
        }
        Ok(symmetric)
    }

    fn hold_out(&self, means: &Means) -> Result<HeldOut> {
        let score = |fold: &Vec<usize>| {
            let mut kept = self.all_views();
            kept.retain(|view| fold.binary_search(view).is_err());
            let products = means.products(|view| means.vectors[view].start, fold, &kept);
            Ok(self.solve(means, &kept)?.scores(products.view()) + &self.offsets)
        };
        let scores = self.folds.par_iter().map(score).collect::<Result<Vec<_>>>()?;
        let (mut held_out, mut classes) = (HeldOut::default(), Vec::new());
        for (&view, scores) in
            self.folds.iter().flatten().zip(scores.iter().flat_map(|own| own.rows()))
        {
            if self.classes[view] < self.labels.len() {
                classes.push(self.classes[view]);
                held_out.scores.extend(scores);
            } else {
                held_out.clutter.extend(scores);
            }
        }
        Ok(HeldOut { truths: Truths::balanced(classes, CLASS_EVIDENCE), ..held_out })
    }

    /// Clutter counts only against the classes that were taught beside it. It keeps those from
    /// claiming their whole scene, and may hold unlabelled objects of the others.
    fn solve(&self, means: &Means, views: &[usize]) -> Result<Ridge> {
        let (taught, has_bias) = (self.labels.len(), self.beside_clutter.contains(&false));
        let fit = |views: &[usize]| {
            let classes = Vec::from_iter(views.iter().map(|&view| self.classes[view]));
            let weights = Vec::from_iter(views.iter().map(|&view| self.weights[view]));
            let penalty = self.exemplars.settings.penalty;
            Ridge::fit(means.gram(views).view(), &classes, taught, &weights, penalty, has_bias)
        };
        let mut ridge = fit(views)?;
        let labelled =
            Vec::from_iter((0..views.len()).filter(|&at| self.classes[views[at]] < taught));
        if has_bias && labelled.len() < views.len() {
            let plain = fit(&Vec::from_iter(labelled.iter().map(|&at| views[at])))?;
            for class in (0..taught).filter(|&class| !self.beside_clutter[class]) {
                let mut own = ridge.coefficients.column_mut(class);
                own.fill(0.0);
                labelled
                    .iter()
                    .zip(plain.coefficients.column(class))
                    .for_each(|(&at, &value)| own[at] = value);
                ridge.bias[class] = plain.bias[class];
            }
        }
        Ok(ridge)
    }

    /// `mirrors` says for each class whether its mirror images count.
    fn means<'p>(&self, part: &'p PartExemplars, mirrors: &[bool]) -> Means<'p> {
        let each = part.vectors.count() / self.classes.len();
        let vectors = |(view, &class): (usize, &usize)| {
            view * each..view * each + if mirrors[class] { each } else { 1 }
        };
        Means { part, vectors: self.classes.iter().enumerate().map(vectors).collect() }
    }

    fn all_views(&self) -> Vec<usize> {
        (0..self.classes.len()).collect()
    }
}

/// One part's examples: for each view, the mean of some of its vectors. A mean teaches as much as
/// its vectors would, in equations of half the size.
struct Means<'a> {
    part: &'a PartExemplars,
    vectors: Vec<std::ops::Range<usize>>,
}

impl Means<'_> {
    fn gram(&self, views: &[usize]) -> Array2<f32> {
        let mut gram = Array2::zeros((views.len(), views.len()));
        for (row, &view) in views.iter().enumerate() {
            let own = &self.vectors[view];
            for (column, &other) in views[..=row].iter().enumerate() {
                let sum: f32 = own.clone().map(|vector| self.product(vector, other)).sum();
                gram[(row, column)] = sum / own.len() as f32;
                gram[(column, row)] = gram[(row, column)];
            }
        }
        gram
    }

    /// The products of one `vector` of each `tested` view with the examples of `views`.
    fn products(
        &self,
        vector: impl Fn(usize) -> usize,
        tested: &[usize],
        views: &[usize],
    ) -> Array2<f32> {
        let product =
            |(row, column): (usize, usize)| self.product(vector(tested[row]), views[column]);
        Array2::from_shape_fn((tested.len(), views.len()), product)
    }

    fn product(&self, vector: usize, view: usize) -> f32 {
        let own = &self.vectors[view];
        own.clone().map(|other| self.part.product(vector, other)).sum::<f32>() / own.len() as f32
    }
}
