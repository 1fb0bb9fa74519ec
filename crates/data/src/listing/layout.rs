//! Which folders are labels, splits and kinds of image. A name alone does not tell, so each is
//! judged beside its siblings.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use cfk_core::{Error, Result, Setting};

use super::benchmarks;
use super::folder::Entry;
use super::names::{
    Meaning, Role, is_for_extras, is_images, notice, split_role, split_side, without_nouns,
};
use crate::{Row, Split};

/// Finds splits with more to their names: `seg_train` beside `seg_test`, but no lone `toy_train`.
pub fn find_splits(entries: &mut [Entry]) {
    judge_siblings(entries, 0, &|siblings, level| {
        let sides =
            Vec::from_iter(siblings.iter().map(|own| split_side(&own[0].folders[level].name)));
        let meaning = |(own, side): (&&mut [Entry], &Option<(Meaning, String)>)| {
            let (folder, parent) = (&own[0].folders[level], own[0].folders[..level].last());
            // Archives often unpack into a folder of their own name.
            let is_doubled =
                parent.is_some_and(|parent| parent.name == folder.name && parent.meaning.is_side());
            let has_partner = |(side, rest): &&(Meaning, String)| {
                sides.iter().flatten().any(|other| other.0 != *side && other.1 == *rest)
            };
            side.as_ref()
                .filter(|side| is_doubled || has_partner(side))
                .map_or(folder.meaning, |side| side.0)
        };
        siblings.iter().zip(&sides).map(meaning).collect()
    });
}

/// Finds the labels that are spelt like a split or a role.
pub fn find_labels(entries: &mut [Entry]) {
    judge_siblings(entries, 0, &|siblings, level| {
        let meaning = |(index, own): (usize, &&mut [Entry])| {
            if is_label(siblings, index, level) {
                Meaning::Name
            } else {
                own[0].folders[level].meaning
            }
        };
        siblings.iter().enumerate().map(meaning).collect()
    });
    // As in `{car,train,test}/1.png`, or `test/train/1.png` beside `train/car/2.png`.
    let depth = |entry: &Entry| entry.folders.len() - entry.roles().count();
    let is_labelled = |entry: &Entry| entry.names().next().is_some();
    let labelled =
        HashSet::<_>::from_iter(entries.iter().filter(|entry| is_labelled(entry)).map(depth));
    for entry in
        entries.iter_mut().filter(|entry| !is_labelled(entry) && labelled.contains(&depth(entry)))
    {
        if let Some(folder) = entry.folders.iter_mut().rfind(|folder| folder.meaning.is_side()) {
            folder.meaning = Meaning::Name;
        }
    }
    // Masks need a folder of images to belong to.
    if entries.iter().flat_map(Entry::roles).all(|role| role == Role::Mask) {
        let folders = entries.iter_mut().flat_map(|entry| &mut entry.folders);
        folders
            .filter(|folder| folder.meaning.role().is_some())
            .for_each(|folder| folder.meaning = Meaning::Name);
    }
}

/// Finds what lies beside splits that hold the labels, such as `seg_pred` or `unlabelled`.
pub fn find_asides(entries: &mut [Entry]) {
    judge_siblings(entries, 0, &|siblings, level| {
        let meanings = || siblings.iter().map(|own| own[0].folders[level].meaning);
        let has_label_within = |entry: &Entry| {
            entry.folders.iter().position(|own| own.meaning == Meaning::Name) > Some(level)
        };
        let splits = siblings.iter().zip(meanings());
        let splits =
            splits.filter(|(own, meaning)| meaning.is_side() && own.iter().any(has_label_within));
        let is_split = splits.count() > 1;
        meanings()
            .map(|own| if is_split && own == Meaning::Name { Meaning::Aside } else { own })
            .collect()
    });
}

/// The meanings of sibling folders at a level, from the files in each.
type Judge<'a> = &'a dyn Fn(&[&mut [Entry]], usize) -> Vec<Meaning>;

fn judge_siblings(entries: &mut [Entry], level: usize, judge: Judge) {
    let together = |a: &Entry, b: &Entry| {
        a.folders.get(level).map(|own| &own.name) == b.folders.get(level).map(|own| &own.name)
    };
    let siblings = entries.chunk_by_mut(together).filter(|own| own[0].folders.len() > level);
    let siblings = Vec::from_iter(siblings);
    for (meaning, own) in judge(&siblings, level).into_iter().zip(siblings) {
        own.iter_mut().for_each(|entry| entry.folders[level].meaning = meaning);
        judge_siblings(own, level + 1, judge);
    }
}

fn is_label(siblings: &[&mut [Entry]], index: usize, level: usize) -> bool {
    let meaning_of = |files: &[Entry]| files[0].folders[level].meaning;
    let (own, meaning) = (&*siblings[index], meaning_of(siblings[index]));
    let name = &own[0].folders[level].name;
    let others = || siblings.iter().filter(|other| other[0].folders[level].name != *name);
    let is_alike = |other: &[Entry]| match meaning_of(other) {
        Meaning::Role(_) => meaning.role().is_some(),
        other => other.is_side() && meaning.is_side(),
    };
    let is_beside_labels = || {
        let depths = BTreeSet::from_iter(own.iter().map(|entry| entry.folders.len()));
        let could_be_label = |other: &[Entry]| {
            !is_alike(other) && (meaning.is_side() || !is_for_extras(&other[0].folders[level].name))
        };
        let mut files = others().filter(|other| could_be_label(other)).flat_map(|other| &**other);
        files.any(|entry| depths.contains(&entry.folders.len()))
    };
    match meaning {
        Meaning::Role(_) if !is_images(name) && others().next().is_some() => {
            let mut frames = HashMap::<_, [bool; 3]>::new();
            for (frame, role) in own.iter().map(|entry| frame_within(entry, level)) {
                let roles = frames.entry(frame).or_default();
                role.into_iter().for_each(|role| roles[role as usize] = true);
            }
            let mut of_other_roles =
                others().filter(|other| is_alike(other)).flat_map(|other| &**other);
            frames.values().any(|&[color, depth, _]| color && depth)
                || is_beside_labels()
                    && !of_other_roles
                        .any(|entry| frames.contains_key(&frame_within(entry, level).0))
        }
        Meaning::Split(_) | Meaning::Validation => {
            !others().any(|other| is_alike(other)) && is_beside_labels()
        }
        _ => false,
    }
}

/// A file's frame and role, by the folders below `level` and its own name.
fn frame_within(entry: &Entry, level: usize) -> ((Vec<&str>, String), Option<Role>) {
    let (inner, (named, stem)) = (&entry.folders[level + 1..], split_role(&entry.stem()));
    let plain = inner.iter().filter(|folder| folder.meaning.role().is_none());
    let role = inner.iter().find_map(|folder| folder.meaning.role()).or(named);
    ((plain.map(|folder| folder.name.as_str()).collect(), without_nouns(&stem)), role)
}

/// Takes the folders at `level`, from 0, for the labels, whatever they are called.
pub fn set_labels(entries: &mut [Entry], level: usize) {
    for (at, folder) in entries.iter_mut().flat_map(|entry| entry.folders.iter_mut().enumerate()) {
        if at == level {
            folder.meaning = Meaning::Name;
        } else if at < level && folder.meaning == Meaning::Name {
            folder.meaning = Meaning::Nothing;
        }
    }
}

/// Refuses `<label>/<instance>/` where the inner folders could as well be the labels.
pub fn check_labels(entries: &[Entry], are_roots_labels: bool) -> Result<()> {
    let mut parents = BTreeMap::<_, BTreeMap<_, _>>::new();
    for entry in entries {
        let mut names = entry.names();
        let Some((outer, inner)) = names.next().zip(names.next()) else { continue };
        if is_of_benchmark(entry) || entry.folders.iter().any(|own| own.meaning == Meaning::Aside) {
            continue;
        }
        if are_roots_labels && entry.folders[0].meaning == Meaning::Name {
            let cause = format!(
                "beside other folders, either it or its folder {inner:?} could be the label; \
                 give the one folder that holds the labels' folders, or a manifest"
            );
            return Err(Error::file(root_of(entry), cause).with_setting(Setting::LabelLevel));
        }
        parents.entry(inner).or_default().entry(outer).or_insert(entry);
    }
    let names = parents.len();
    parents.retain(|_, parents| parents.len() > 1);
    let shared = Vec::from_iter(parents.keys().copied());
    if shared.len() < 2 || 2 * shared.len() < names || are_counted(&shared) {
        return Ok(());
    }
    let (outer, entries): (Vec<&str>, Vec<&Entry>) = parents[shared[0]].iter().unzip();
    let cause = format!(
        "{:?} and {:?} lie in several folders, such as {:?} and {:?}, so either level could be the labels",
        shared[0], shared[1], outer[0], outer[1]
    );
    let root = root_of(entries[0]).parent().unwrap_or(Path::new("."));
    Err(Error::file(root, cause).with_setting(Setting::LabelLevel))
}

/// The outermost of a file's folders.
fn root_of(entry: &Entry) -> &Path {
    entry.path.ancestors().nth(entry.folders.len()).unwrap_or(&entry.path)
}

/// Whether `names` only count objects, as `1` and `2`, `a` and `b`, or `video1` and `video2` do.
fn are_counted(names: &[&str]) -> bool {
    let word = |name: &str| name.replace(char::is_numeric, "").to_lowercase();
    let first = word(names[0]);
    let counts_classes = ["class", "label", "category"].iter().any(|noun| first.starts_with(noun));
    names.iter().all(|name| name.len() == 1)
        || !counts_classes && names.iter().all(|name| word(name) == first)
}

/// Whether a benchmark's naming says which object a file shows.
fn is_of_benchmark(entry: &Entry) -> bool {
    let stem = split_role(&entry.stem()).1;
    benchmarks::recognise(Row::default(), &entry.path, &stem).instance.is_some()
}

/// Leaves out what is in no split. A validation folder is the test split, unless there is another.
pub fn settle_splits(entries: &mut Vec<Entry>, notices: &mut Vec<String>) {
    const TEST: Meaning = Meaning::Split(Split::Test);
    let is_in = |entry: &Entry, meaning| entry.folders.iter().any(|own| own.meaning == meaning);
    let has_test = entries.iter().any(|entry| is_in(entry, TEST));
    let unused = entries.extract_if(.., |entry| {
        is_in(entry, Meaning::Aside) || has_test && is_in(entry, Meaning::Validation)
    });
    let unused = Vec::from_iter(unused);
    notices.extend(notice("in neither train nor test", unused.iter().map(|entry| &*entry.path)));
    let folders = entries.iter_mut().flat_map(|entry| &mut entry.folders);
    folders.filter(|own| own.meaning == Meaning::Validation).for_each(|own| own.meaning = TEST);
}
