//! Which rows train and which test.

use std::collections::{BTreeMap, BTreeSet};

use cfk_core::{Error, Result, Row, Split, ensure};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use crate::train::head::folds::groups;
use crate::train::settings::preset::Preset;

/// How the rows are divided into trials.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// One trial, by each row's own split.
    Split,
    /// Cross-validation in this many folds. Each group, by default an instance, is in one fold,
    /// and rows that are marked as test rows are in none.
    Folds(usize),
    /// The paper's category recognition on every fifth frame, with each trial's test instances.
    Washington(Vec<Vec<String>>),
    /// Instance recognition on every fifth frame: videos 1 and 4 train, and video 2 tests.
    WashingtonInstance,
    /// The paper's 2D3D experiment: every second view, and 10 draws of 82 of the 156 objects.
    TwoDThreeD,
}

pub struct Trial<'a> {
    pub number: usize,
    pub train: Vec<usize>,
    pub test: Vec<usize>,
    /// Classes with training rows and no test rows.
    pub untested: Vec<&'a str>,
    /// Test rows that are left out because their class has no training rows.
    pub untrained: usize,
}

type Sides = Vec<(usize, Split)>;

impl Protocol {
    /// The usual number of folds.
    pub const FOLDS: usize = 5;

    /// The rows' own split if they have one, and otherwise cross-validation.
    pub fn default_for(rows: &[Row]) -> Self {
        if rows.iter().any(|row| row.split.is_some()) {
            Self::Split
        } else {
            Self::Folds(Self::FOLDS)
        }
    }

    /// The name on the command line.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Split => "split",
            Self::Folds(_) => "folds",
            Self::Washington(_) => "washington",
            Self::WashingtonInstance => "washington-instance",
            Self::TwoDThreeD => "2d3d",
        }
    }

    /// The number of Gaussians that the paper uses with this protocol.
    pub fn gaussians(&self) -> usize {
        if *self == Self::TwoDThreeD { 128 } else { 256 }
    }

    /// The preset that it runs under unless another is named: the paper's for the paper's experiments.
    pub fn preset(&self) -> Option<Preset> {
        match self {
            Self::Split | Self::Folds(_) => None,
            Self::Washington(_) | Self::WashingtonInstance | Self::TwoDThreeD => {
                Some(Preset::Paper)
            }
        }
    }

    /// The class of a row that [`select`](Self::select) chose.
    pub(crate) fn class<'a>(&self, row: &'a Row) -> &'a str {
        let class = if *self == Self::WashingtonInstance { &row.instance } else { &row.label };
        class.as_deref().unwrap_or_default()
    }

    /// The rows that take part, checked to have what the protocol reads.
    pub(crate) fn select(&self, rows: &[Row]) -> Result<Vec<usize>> {
        let takes_part = |row: &Row| match self {
            Self::Split => row.split.is_some(),
            Self::Folds(_) => row.split != Some(Split::Test),
            Self::Washington(_) | Self::WashingtonInstance => {
                row.position.is_none_or(|n| n % 5 == 1)
            }
            Self::TwoDThreeD => row.position.is_none_or(|view| view % 2 == 0),
        };
        let lacks = |row: &Row| match self {
            Self::WashingtonInstance if row.sequence.is_none() => Some("video number in its name"),
            _ if row.label.is_none() => Some("label"),
            Self::Split | Self::Folds(_) => None,
            _ => row.instance.is_none().then_some("instance"),
        };
        let (name, mut selected) = (self.name(), Vec::new());
        for (index, row) in rows.iter().enumerate().filter(|(_, row)| takes_part(row)) {
            if let Some(field) = lacks(row) {
                let cause = format!("it has no {field}, which the protocol `{name}` needs");
                return Err(row.blame(Error::input(cause)));
            }
            selected.push(index);
        }
        ensure!(!selected.is_empty(), Input, "the data has no rows for the protocol `{name}`");
        Ok(selected)
    }

    /// Every trial over the `usable` rows, including any that has nothing to test.
    pub(crate) fn trials<'a>(
        &self,
        rows: &'a [Row],
        usable: &[usize],
        seed: u64,
    ) -> Result<Vec<Trial<'a>>> {
        let mut random = Pcg64::seed_from_u64(seed);
        let by = |side: &dyn Fn(&'a Row) -> Option<Split>| -> Sides {
            usable.iter().filter_map(|&row| Some((row, side(&rows[row])?))).collect()
        };
        let side = |test: bool| if test { Split::Test } else { Split::Train };
        let holding_out =
            |tested: BTreeSet<_>| by(&|row| Some(side(tested.contains(&object(row)))));
        let objects = objects(usable.iter().map(|&row| &rows[row]));
        let all_sides = match self {
            Self::Split => vec![by(&|row| row.split)],
            Self::Folds(count) => {
                let folds = folds(rows, usable, *count, &mut random)?;
                let fold =
                    |fold| folds.iter().map(|&(row, own)| (row, side(own == fold))).collect();
                (0..*count).map(fold).collect()
            }
            Self::Washington(trials) => {
                trials.iter().map(|named| holding_out(named_objects(&objects, named))).collect()
            }
            Self::WashingtonInstance => vec![by(&|row| match row.sequence {
                Some(1 | 4) => Some(Split::Train),
                Some(2) => Some(Split::Test),
                _ => None,
            })],
            Self::TwoDThreeD => {
                (0..10).map(|_| holding_out(drawn_objects(&objects, &mut random))).collect()
            }
        };
        Ok((1..).zip(all_sides).map(|(number, sides)| self.trial(number, rows, &sides)).collect())
    }

    fn trial<'a>(&self, number: usize, rows: &'a [Row], sides: &Sides) -> Trial<'a> {
        let on =
            |wanted| sides.iter().filter(move |(_, side)| *side == wanted).map(|&(row, _)| row);
        let class = |row: usize| self.class(&rows[row]);
        let trained: BTreeSet<_> = on(Split::Train).map(class).collect();
        let tested: BTreeSet<_> = on(Split::Test).map(class).collect();
        let (test, untrained): (_, Vec<_>) =
            on(Split::Test).partition(|&row| trained.contains(class(row)));
        let untested = trained.difference(&tested).copied().collect();
        let (train, untrained) = (on(Split::Train).collect(), untrained.len());
        Trial { number, train, test, untested, untrained }
    }
}

/// A label and an instance; the instance's name alone may repeat across labels.
type Object<'a> = (&'a str, &'a str);

fn object(row: &Row) -> Object<'_> {
    (row.label.as_deref().unwrap_or_default(), row.instance.as_deref().unwrap_or_default())
}

/// The distinct objects of each label.
pub fn objects<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<Vec<Object<'a>>> {
    let sorted = Vec::from_iter(rows.map(object).collect::<BTreeSet<_>>());
    sorted.chunk_by(|a, b| a.0 == b.0).map(<[_]>::to_vec).collect()
}

/// The instances in `named`, less those that would leave their label nothing to train on.
fn named_objects<'a>(objects: &[Vec<Object<'a>>], named: &[String]) -> BTreeSet<Object<'a>> {
    let is_named = |(_, instance): &Object| named.iter().any(|name| name == instance);
    let testable = objects.iter().filter(|of_label| !of_label.iter().all(is_named));
    testable.flatten().copied().filter(is_named).collect()
}

/// A random 74 in 156 of the objects, in which each label with two or more is on both sides.
fn drawn_objects<'a>(objects: &[Vec<Object<'a>>], random: &mut Pcg64) -> BTreeSet<Object<'a>> {
    let quota = |objects: usize| (objects * 74 + 78) / 156;
    let (mut seen, mut drawn) = (0, BTreeSet::new());
    let mut objects = objects.to_vec();
    objects.shuffle(random);
    for mut of_label in objects.into_iter().filter(|of_label| of_label.len() > 1) {
        // Counting over all labels so far carries the rounding along, so the total is exact.
        seen += of_label.len();
        let count = quota(seen).saturating_sub(drawn.len()).clamp(1, of_label.len() - 1);
        of_label.shuffle(random);
        drawn.extend(&of_label[..count]);
    }
    drawn
}

/// Each row's fold. A group goes where its first row's class has the fewest rows so far.
fn folds(
    rows: &[Row],
    usable: &[usize],
    count: usize,
    random: &mut Pcg64,
) -> Result<Vec<(usize, usize)>> {
    let mut groups = groups(usable.iter().map(|&row| &rows[row]));
    groups.iter_mut().flatten().for_each(|position| *position = usable[*position]);
    let most = groups.len();
    ensure!(
        (2..=most).contains(&count),
        Setting(Folds),
        "{count} folds cannot be made: there must be at least 2, and the data has {most} groups"
    );
    groups.shuffle(random);
    let (mut sizes, mut class_sizes) = (vec![0; count], BTreeMap::new());
    let mut folds = Vec::new();
    for group in groups {
        let class_sizes =
            class_sizes.entry(&rows[group[0]].label).or_insert_with(|| vec![0; count]);
        let fold = (0..count).min_by_key(|&fold| (class_sizes[fold], sizes[fold])).unwrap_or(0);
        class_sizes[fold] += group.len();
        sizes[fold] += group.len();
        folds.extend(group.into_iter().map(|row| (row, fold)));
    }
    folds.sort_unstable();
    Ok(folds)
}
