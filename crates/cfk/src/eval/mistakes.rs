//! Where an evaluation went wrong.

use std::cmp::Reverse;

use super::result::{Evaluation, Outcome};
use super::scores::position;

/// How one class fared under the fused score, summed over the trials.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassResult<'a> {
    /// The class.
    pub label: &'a str,
    /// Its test rows.
    pub tested: usize,
    /// Those of them that were given its label.
    pub correct: usize,
}

impl ClassResult<'_> {
    /// The fraction that was correct, if any was tested.
    pub fn accuracy(&self) -> Option<f64> {
        (self.tested > 0).then(|| self.correct as f64 / self.tested as f64)
    }
}

impl Evaluation {
    /// The result of each of the [`labels`](Self::labels).
    pub fn classes(&self) -> Vec<ClassResult<'_>> {
        let classes = self.labels.iter().zip(&self.confusion).enumerate();
        let classes = classes.map(|(class, (label, counts))| ClassResult {
            label,
            tested: counts.iter().sum(),
            correct: counts[class],
        });
        classes.collect()
    }

    /// The wrong outcomes, in a group for each pair of true and predicted class. The largest
    /// group comes first, and in each group the best score.
    pub fn mistakes(&self) -> Vec<Vec<&Outcome>> {
        let pair = |outcome: &Outcome| (outcome.truth, outcome.predicted);
        let mut wrong = Vec::from_iter(self.outcomes.iter().filter(|o| o.truth != o.predicted));
        wrong.sort_by(|a, b| pair(a).cmp(&pair(b)).then(b.score.total_cmp(&a.score)));
        let mut groups = Vec::from_iter(wrong.chunk_by(|a, b| pair(a) == pair(b)).map(Vec::from));
        groups.sort_by_key(|group| Reverse(group.len()));
        groups
    }
}

/// Two rows of each of `labels`, far apart in their order, from rows and their classes.
pub fn examples<'a>(
    labels: &[String],
    rows: impl Iterator<Item = (usize, &'a str)>,
) -> Vec<Vec<usize>> {
    let mut classes = vec![Vec::new(); labels.len()];
    rows.for_each(|(row, class)| classes[position(labels, class)].push(row));
    let spread =
        |rows: &Vec<usize>| rows.chunks(rows.len().div_ceil(2).max(1)).map(|run| run[0]).collect();
    classes.iter().map(spread).collect()
}

/// `[truth][predicted]` counts of the `outcomes`.
pub fn confusion(classes: usize, outcomes: &[Outcome]) -> Vec<Vec<usize>> {
    let mut confusion = vec![vec![0; classes]; classes];
    outcomes.iter().for_each(|outcome| confusion[outcome.truth][outcome.predicted] += 1);
    confusion
}
