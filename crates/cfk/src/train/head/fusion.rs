//! How the parts' scores are weighted and calibrated, from those of held-out training rows.

use std::collections::BTreeSet;

use cfk_core::Linear;
use cfk_learn::Truths;
use cfk_model::{Calibration, Group, Head, Span, best, fuse};
use ndarray::{Array2, ArrayView2, aview1};
use serde::{Deserialize, Serialize};

/// The most that a class's held-out rows count for, in independent rows. They come from the
/// training scene, so however many there are, they show little of the next one.
pub const CLASS_EVIDENCE: f32 = 6.0;
/// Where the score that parts clutter from taught objects lies, from the one's median to the other's.
/// Objects in a scene are often partly hidden, and then score less.
const BOUNDARY: f32 = 0.35;
/// Quantiles of the best score that a model keeps.
const QUANTILES: usize = 100;

/// What ridge regression's scores are like before any row is held out.
mod usual {
    pub const LENGTH_FLOOR: f32 = 0.05;
    pub const INVERSE_TEMPERATURE: f32 = 7.0;
    /// The best scores of new views of objects that were taught by one view.
    pub const BEST_SCORES: [f32; 5] = [0.05, 0.08, 0.11, 0.15, 0.22];
    /// The median best score of clutter, as a fraction of that of taught objects.
    pub const CLUTTER: f32 = 0.2;
    /// How far the temperature and the best scores are trusted, in independent rows.
    pub const EVIDENCE: f32 = 3.0;
}

/// What one part's classifiers made of training rows that they had not seen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HeldOut {
    /// They are the same for all parts, and may be none.
    pub truths: Truths,
    /// `[rows, classes]`.
    pub scores: Vec<f32>,
    /// Likewise, of the views of clutter that were held out.
    pub clutter: Vec<f32>,
}

impl HeldOut {
    pub fn table(&self) -> ArrayView2<'_, f32> {
        let rows = self.truths.classes.len();
        ArrayView2::from_shape((rows, self.scores.len() / rows.max(1)), &self.scores)
            .expect("every row has a score for every class")
    }
}

/// What the parts' scorers are, which decides what is assumed of their scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scorers {
    Svm,
    Ridge,
}

/// A score for each group, which is a weighted mean of its parts', and the weighted mean of those.
pub struct Fusion {
    /// Each part's group, and its weight in that group's score.
    parts: Vec<(Group, f32)>,
    /// Each group, in order, and its weight in the fused score.
    groups: Vec<(Group, f32)>,
}

impl Fusion {
    /// The usual weights, which the held-out rows change if `learn` is set.
    pub fn fit(spans: &[Span], scorers: Scorers, held_out: &[&HeldOut], learn: bool) -> Self {
        let truths = &held_out[0].truths;
        let learn = learn && !truths.classes.is_empty();
        let fit = |scores: &[ArrayView2<f32>], usual: Vec<f32>| {
            let learned = learn.then(|| cfk_learn::calibrate(scores, truths, &usual, 0.0).0);
            let weights = learned.unwrap_or(usual);
            Vec::from_iter(weights.iter().map(|weight| weight / weights.iter().sum::<f32>()))
        };
        let usual = |part: usize| match scorers {
            Scorers::Svm => 1.0,
            Scorers::Ridge => spans[part].emphasis.fusion,
        };
        let mut fusion = Self::of_weights(spans, &vec![1.0; spans.len()]);
        let groups = Vec::from_iter(fusion.groups());
        for &group in &groups {
            let members = (0..spans.len()).filter(|&part| spans[part].group == group);
            let scores = Vec::from_iter(members.clone().map(|part| held_out[part].table()));
            let weights = fit(&scores, members.clone().map(usual).collect());
            members.zip(weights).for_each(|(part, weight)| fusion.parts[part].1 = weight);
        }
        let scores =
            Vec::from_iter(groups.iter().map(|&group| fused(held_out, &fusion.within(group))));
        let scores = Vec::from_iter(scores.iter().map(|own| own.view()));
        fusion.groups = groups.iter().copied().zip(fit(&scores, vec![1.0; groups.len()])).collect();
        fusion
    }

    /// The fusion in which the parts have these weights.
    pub fn of_weights(spans: &[Span], weights: &[f32]) -> Self {
        let parts = || spans.iter().map(|span| span.group).zip(weights.iter().copied());
        let total = |group| parts().filter(|own| own.0 == group).map(|own| own.1).sum::<f32>();
        let share = |(group, weight): (Group, f32)| (group, weight / total(group).max(1e-30));
        let groups = BTreeSet::from_iter(spans.iter().map(|span| span.group));
        let groups = groups.into_iter().map(|group| (group, total(group))).collect();
        Self { parts: parts().map(share).collect(), groups }
    }

    pub fn groups(&self) -> impl Iterator<Item = Group> {
        self.groups.iter().map(|&(group, _)| group)
    }

    /// Each part's weight in the score of `group`.
    pub fn within(&self, group: Group) -> Vec<f32> {
        self.parts.iter().map(|&(own, weight)| if own == group { weight } else { 0.0 }).collect()
    }

    /// Each part's weight in the fused score. Any `gamma` is that of colour against shape.
    pub fn weights(&self, gamma: Option<f32>) -> Vec<f32> {
        let groups = match (gamma, self.groups.as_slice()) {
            (Some(gamma), [(Group::Colour, _), (Group::Shape, _)]) => {
                &[(Group::Colour, gamma), (Group::Shape, 1.0 - gamma)]
            }
            (_, learned) => learned,
        };
        let of_group =
            |group| groups.iter().find(|(own, _)| *own == group).map_or(0.0, |own| own.1);
        self.parts.iter().map(|&(group, weight)| of_group(group) * weight).collect()
    }

    /// The calibrated head of the parts' `linear` scorers.
    pub fn head(
        &self,
        labels: Vec<String>,
        (scorers, linear): (Scorers, Vec<Linear>),
        held_out: &[&HeldOut],
        gamma: Option<f32>,
    ) -> Head {
        let mut head = Head::new(labels, linear);
        head.fusion_weights = self.weights(gamma);
        let fused = fused(held_out, &head.fusion_weights);
        let clutter = Vec::from_iter(held_out.iter().map(|part| aview1(&part.clutter)));
        let clutter = fuse(&clutter, &head.fusion_weights).to_vec();
        let clutter = clutter.chunks(head.labels.len()).map(|scores| (best(scores).1, 1.0));
        let clutter = quantiles(clutter.collect());
        head.calibration = calibration(fused, &held_out[0].truths, scorers);
        if let (Some(own), Scorers::Ridge) = (&mut head.calibration, scorers) {
            let high = own.best_scores[QUANTILES / 2];
            let low = clutter.map_or(usual::CLUTTER * high, |all| all[QUANTILES / 2]);
            own.clutter_score = Some(low + BOUNDARY * (high - low));
        }
        head
    }
}

/// Temperature scaling of the fused scores, and the quantiles of the best.
fn calibration(mut scores: Array2<f32>, truths: &Truths, scorers: Scorers) -> Option<Calibration> {
    let bests = scores.rows().into_iter().map(|row| best(row).1);
    let mut bests = Vec::from_iter(bests.zip(truths.weights.iter().copied()));
    let (inverse_temperature, length_floor, anchor) = match scorers {
        Scorers::Svm => (1.0, None, 0.0),
        Scorers::Ridge => {
            let weight = usual::EVIDENCE / usual::BEST_SCORES.len() as f32;
            bests.extend(usual::BEST_SCORES.map(|score| (score, weight)));
            (usual::INVERSE_TEMPERATURE, Some(usual::LENGTH_FLOOR), usual::EVIDENCE)
        }
    };
    let mut calibration = Calibration {
        inverse_temperature,
        length_floor,
        clutter_score: None,
        best_scores: quantiles(bests)?,
    };
    if !truths.classes.is_empty() {
        for mut row in scores.rows_mut() {
            row /= calibration.divisor(row.view());
        }
        calibration.inverse_temperature =
            cfk_learn::calibrate(&[scores.view()], truths, &[inverse_temperature], anchor).0[0];
    }
    Some(calibration)
}

/// Evenly spaced ones of scores with weights, if there are any.
fn quantiles(mut scores: Vec<(f32, f32)>) -> Option<Vec<f32>> {
    scores.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut total = 0.0;
    for (_, weight) in &mut scores {
        total += *weight;
        *weight = total;
    }
    let quantile = |index| {
        let below = total * index as f32 / QUANTILES as f32;
        scores.get(scores.partition_point(|&(_, sum)| sum <= below)).map(|&(score, _)| score)
    };
    (0..QUANTILES).map(quantile).collect()
}

fn fused(held_out: &[&HeldOut], weights: &[f32]) -> Array2<f32> {
    fuse(&Vec::from_iter(held_out.iter().map(|part| part.table())), weights)
}

#[cfg(test)]
mod tests {
    use cfk_core::Modality;

    use super::*;

    #[test]
    fn learned_weights_go_to_the_parts_that_are_right() {
        let truths = Vec::from_iter((0..400).map(|row| row % 2));
        let part = |is_right: fn(usize) -> bool| {
            let lead = |row| if (truths[row] == 0) == is_right(row) { 1.0 } else { -1.0 };
            let scores = (0..400).flat_map(|row| [lead(row), -lead(row)]).collect();
            HeldOut { truths: Truths::plain(truths.clone()), scores, clutter: Vec::new() }
        };
        let (good, guess) = (part(|row| row % 19 > 0), part(|row| row % 4 < 2));
        let parts =
            [Modality::Rgb, Modality::Gray, Modality::Depth].map(|own| Span::of_modality(own, 1));
        let fusion = |learn| Fusion::fit(&parts, Scorers::Svm, &[&guess, &good, &guess], learn);
        assert_eq!(fusion(false).weights(None), [0.25, 0.25, 0.5]);
        assert!(fusion(true).weights(None)[1] > 0.6, "{:?}", fusion(true).weights(None));
        assert_eq!(fusion(true).weights(Some(0.25))[2], 0.75);
    }
}
