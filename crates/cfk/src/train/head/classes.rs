//! The classes of a training.

use cfk_model::Exemplars;
use cfk_vision::sampling::evenly;

/// The most that one class's rows outweigh another's in a balanced training.
pub const MOST_IMBALANCE: usize = 15;
/// No class is thinned to fewer rows.
const ENOUGH_ROWS: usize = 200;

/// The labels of training rows.
#[derive(Hash)]
pub struct Classes {
    /// Distinct and sorted.
    pub labels: Vec<String>,
    /// For each row, an index into `labels`.
    pub of_rows: Vec<usize>,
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

/// `rows` with their largest classes thinned evenly, where that makes a very uneven set small enough
/// for exemplars. An SVM would hardly find its rare classes.
pub fn thinned<'a>(rows: &[usize], label: impl Fn(usize) -> &'a str) -> Vec<usize> {
    let mut sorted = rows.to_vec();
    sorted.sort_by_key(|&row| label(row));
    let classes = Vec::from_iter(sorted.chunk_by(|&a, &b| label(a) == label(b)));
    let sizes = || classes.iter().map(|own| own.len());
    let is_uneven = sizes().max() > sizes().min().map(|least| MOST_IMBALANCE * least);
    // Some room is left for clutter, and for teaching.
    let room = Exemplars::MOST_VIEWS * 4 / 5;
    let fits = |&most: &usize| sizes().map(|size| size.min(most)).sum::<usize>() <= room;
    let is_needed = is_uneven && rows.len() > Exemplars::MOST_VIEWS;
    let Some(most) = (ENOUGH_ROWS..=room).rev().find(fits).filter(|_| is_needed) else {
        return rows.to_vec();
    };
    let mut kept = Vec::from_iter(classes.iter().flat_map(|own| evenly(own, own.len().min(most))));
    kept.sort_unstable();
    kept.dedup();
    kept
}
