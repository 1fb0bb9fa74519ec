//! What a trial's test rows share with its training rows, and how they differ from them.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use cfk_core::Row;

use super::protocol::{Protocol, Trial};
use crate::train::session::inventory::Inventory;

/// A sentence for each way in which the sides of `trials` make a figure misleading.
pub fn caveats(
    protocol: &Protocol,
    rows: &[Row],
    inventory: &Inventory,
    trials: &[Trial],
) -> Vec<String> {
    // Either image makes a copy, whatever mask or corner goes with it. So does another box of one file.
    let inputs = |row: usize| {
        let Row { color, depth, bounds, .. } = &rows[row];
        let file = bounds.and(color.as_ref().or(depth.as_ref())).map(crate::digest::key);
        inventory.pieces(row).contents.into_iter().chain([file]).flatten()
    };
    // Where a class is one object, that object has to be on both sides.
    let mut objects = HashMap::<_, HashSet<_>>::new();
    for row in inventory.rows().into_iter().map(|row| &rows[row]) {
        objects.entry(protocol.class(row)).or_default().extend(&row.instance);
    }
    let group = |row: usize| match &rows[row] {
        Row { group: Some(name), .. } => Some((None, name)),
        row @ Row { instance: Some(name), .. } if objects[protocol.class(row)].len() > 1 => {
            Some((Some(&row.label), name))
        }
        _ => None,
    };
    let masked =
        |side: &[usize]| side.iter().filter(|&&row| inventory.pieces(row).mask.is_some()).count();
    let unlike = |with: &[usize], without: &[usize]| masked(with) > 0 && masked(without) == 0;
    let total = |count: &dyn Fn(&Trial) -> usize| trials.iter().map(count).sum::<usize>();
    let are_frames = !inventory.modalities.is_empty();
    let tests_if = |trial: &Trial, holds: bool| usize::from(are_frames && holds) * trial.test.len();
    let counted = [
        (total(&|trial| shared(trial, inputs)), "whose input is also that of a training row"),
        (total(&|trial| shared(trial, group)), "whose group or instance is also in training"),
        (
            total(&|trial| tests_if(trial, unlike(&trial.train, &trial.test))),
            "that have no mask, though the training rows have masks",
        ),
        (
            total(&|trial| tests_if(trial, unlike(&trial.test, &trial.train))),
            "of a split in which only test rows have masks",
        ),
    ];
    let counted = counted.into_iter().filter(|&(count, _)| count > 0);
    counted.map(|(count, which)| format!("Test rows {which}: {count}.")).collect()
}

/// The number of test rows that have one of their `keys` in common with a training row.
fn shared<K: IntoIterator<Item: Eq + Hash>>(trial: &Trial, keys: impl Fn(usize) -> K) -> usize {
    let trained = HashSet::<_>::from_iter(trial.train.iter().flat_map(|&row| keys(row)));
    trial
        .test
        .iter()
        .filter(|&&row| keys(row).into_iter().any(|key| trained.contains(&key)))
        .count()
}
