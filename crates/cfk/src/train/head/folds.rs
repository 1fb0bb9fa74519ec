//! Dividing rows for cross-validation, so that a group is never on both sides.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use cfk_core::Row;

use super::classes::Classes;

const MOST_FOLDS: usize = 5;
/// Once this many rows have been held out, further folds would add only time.
const ENOUGH_ROWS: usize = 2000;

/// The positions in `rows` of each group's rows: by default an instance's, or else one row.
pub fn groups<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<Vec<usize>> {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Group<'a> {
        Named(&'a str),
        /// An instance's name alone may repeat across labels.
        Instance(Option<&'a str>, &'a str),
        Alone(usize),
    }
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for (position, row) in rows.enumerate() {
        let group = match row {
            Row { group: Some(name), .. } => Group::Named(name),
            Row { instance: Some(name), label, .. } => Group::Instance(label.as_deref(), name),
            _ => Group::Alone(position),
        };
        groups.entry(group).or_default().push(position);
    }
    groups.into_values().collect()
}

/// What the inputs themselves tell of which rows belong together.
pub struct Likeness {
    /// For each row, the position of the first that it is a duplicate or near-duplicate of.
    pub originals: Vec<usize>,
    /// If known, each row's place on the axis along which its class varies most.
    pub places: Option<Vec<f32>>,
}

impl Likeness {
    /// Rows with the same digest are duplicates.
    pub fn of_digests(digests: &[u64]) -> Self {
        let mut firsts = HashMap::new();
        let original = |(position, digest)| *firsts.entry(digest).or_insert(position);
        Self { originals: digests.iter().enumerate().map(original).collect(), places: None }
    }

    /// Joins the units that hold duplicates of each other.
    fn join(&self, units: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
        let (mut joined, mut homes) = (Vec::<Vec<usize>>::new(), HashMap::<usize, usize>::new());
        for mut unit in units {
            let earlier = unit.iter().filter_map(|&row| homes.get(&self.originals[row]).copied());
            let earlier = BTreeSet::from_iter(earlier);
            let home = earlier.first().copied().unwrap_or(joined.len());
            joined.push(Vec::new());
            earlier.into_iter().skip(1).for_each(|other| unit.append(&mut joined[other]));
            homes.extend(unit.iter().map(|&row| (self.originals[row], home)));
            joined[home].extend(unit);
        }
        joined.retain(|unit| !unit.is_empty());
        joined
    }
}

/// The positions among the training `rows` that each fold holds out.
///
/// A class's groups go to the folds in runs, in the order of their names. Neighbouring frames thus
/// stay together, and a fold has the same video of every object. A class without groups is halved
/// across its widest axis, so that what is held out is as new as its rows allow.
pub fn held_out(rows: &[&Row], classes: &Classes, likeness: &Likeness) -> Vec<Vec<usize>> {
    let (groups, class_of) = (groups(rows.iter().copied()), &classes.of_rows);
    let mut groups_with = vec![Vec::new(); classes.labels.len()];
    for (index, group) in groups.iter().enumerate() {
        group.iter().for_each(|&row| groups_with[class_of[row]].push(index));
    }
    groups_with.iter_mut().for_each(Vec::dedup);
    // What is kept together, by class; the last list is of groups with several classes.
    let mixed = classes.labels.len();
    let mut units = vec![Vec::new(); mixed + 1];
    for group in groups {
        // A class that lies in one group can be validated only on its other videos or rows.
        let (mut alone, together): (Vec<_>, Vec<_>) =
            group.into_iter().partition(|&row| groups_with[class_of[row]].len() == 1);
        alone.sort_by_key(|&row| (class_of[row], rows[row].sequence, rows[row].position));
        for of_class in alone.chunk_by(|&a, &b| class_of[a] == class_of[b]) {
            let has_videos =
                of_class.iter().any(|&row| rows[row].sequence != rows[of_class[0]].sequence);
            let runs =
                of_class.chunk_by(|&a, &b| has_videos && rows[a].sequence == rows[b].sequence);
            units[class_of[of_class[0]]].extend(runs.map(<[_]>::to_vec));
        }
        if let Some(&first) = together.first() {
            let is_mixed = together.iter().any(|&row| class_of[row] != class_of[first]);
            units[if is_mixed { mixed } else { class_of[first] }].push(together);
        }
    }
    let mut counts = Vec::new();
    for of_class in units.iter_mut().filter(|own| !own.is_empty()) {
        let places = likeness.places.as_ref().filter(|_| of_class.iter().all(|own| own.len() == 1));
        *of_class = likeness.join(std::mem::take(of_class));
        if let Some(places) = places {
            of_class.sort_by(|a, b| places[a[0]].total_cmp(&places[b[0]]));
        }
        counts.push(if places.is_some() { 2 } else { of_class.len() });
    }
    counts.sort_unstable();
    let count = counts[counts.len() / 2].clamp(2, MOST_FOLDS);
    let mut folds = vec![Vec::new(); count];
    for of_class in &units {
        for (index, unit) in of_class.iter().enumerate() {
            folds[index * count / of_class.len()].extend(unit);
        }
    }
    let mut held = 0;
    for fold in &mut folds {
        let mut left = vec![0; classes.labels.len()];
        class_of.iter().for_each(|&class| left[class] += 1);
        fold.iter().for_each(|&row| left[class_of[row]] -= 1);
        fold.retain(|&row| left[class_of[row]] > 0 && held < ENOUGH_ROWS);
        fold.sort_unstable();
        held += fold.len();
    }
    folds.retain(|fold| !fold.is_empty());
    folds
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a label's letter, and then its group if it has one.
    fn folds(words: &str) -> Vec<Vec<usize>> {
        let (labels, groups): (Vec<_>, Vec<_>) = words.split(' ').map(|w| w.split_at(1)).unzip();
        let group = |name: &&str| (!name.is_empty()).then(|| name.to_string());
        let rows: Vec<_> =
            groups.iter().map(|g| Row { group: group(g), ..Row::default() }).collect();
        held_out(&Vec::from_iter(&rows), &Classes::new(&labels), &distinct(rows.len()))
    }

    fn distinct(rows: usize) -> Likeness {
        Likeness::of_digests(&Vec::from_iter(0..rows as u64))
    }

    #[test]
    fn duplicates_and_like_rows_are_held_out_together() {
        let row = Row::default();
        let (rows, classes) = ([&row; 6], &Classes::new(&["a"; 6]));
        let twice = Likeness::of_digests(&[7, 8, 9, 7, 8, 9]);
        assert_eq!(held_out(&rows, classes, &twice), [[0, 3], [1, 4], [2, 5]]);
        let places = Some(vec![-1.0, 2.0, -3.0, 1.0, 3.0, -2.0]);
        assert_eq!(
            held_out(&rows, classes, &Likeness { places, ..distinct(6) }),
            [[0, 2, 5], [1, 3, 4]]
        );
    }

    #[test]
    fn a_group_is_held_out_whole_even_if_it_has_several_classes() {
        assert_eq!(folds("a1 a2 a1 b4 b3 b4"), [vec![0, 2, 4], vec![1, 3, 5]]);
        assert_eq!(folds("a1 b1 b2 a2"), [[0, 1], [2, 3]]);
    }

    #[test]
    fn a_class_of_one_instance_is_held_out_video_by_video() {
        let row =
            |video| Row { instance: Some("a".into()), sequence: Some(video), ..Row::default() };
        let rows = [1, 4, 4, 4, 1].map(row);
        let folds = held_out(&rows.each_ref(), &Classes::new(&["a"; 5]), &distinct(5));
        assert_eq!(folds, [&[0, 4][..], &[1, 2, 3]]);
    }

    #[test]
    fn every_fold_leaves_every_class_something_to_train_on() {
        assert_eq!(folds("a1 a1 b2 b2 c"), [[0, 2], [1, 3]]);
        assert!(folds("a b").is_empty());
    }
}
