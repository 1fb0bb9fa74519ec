//! What the names of files and folders say, whatever the layout.

use std::ffi::OsStr;
use std::ops::Range;
use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use crate::Split;

/// What a folder says of the files in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    /// Their label, or below that their instance.
    Name,
    Split(Split),
    Validation,
    /// They lie beside the splits, and in none of them.
    Aside,
    Role(Role),
    Nothing,
}

impl Meaning {
    /// What a folder's name would mean on its own.
    pub fn of_folder(name: &str) -> Self {
        Self::of_side(name).or(Role::of_folder(name).map(Self::Role)).unwrap_or(Self::Name)
    }

    fn of_side(word: &str) -> Option<Self> {
        let is_validation =
            ["val", "valid", "validation"].iter().any(|own| word.eq_ignore_ascii_case(own));
        Split::named(word).map(Self::Split).or(is_validation.then_some(Self::Validation))
    }

    /// Whether it is a side of a split.
    pub fn is_side(self) -> bool {
        matches!(self, Self::Split(_) | Self::Validation)
    }

    pub fn role(self) -> Option<Role> {
        if let Self::Role(role) = self { Some(role) } else { None }
    }
}

/// The side that a word of `name` gives, and the other words: `seg_train`, `val2017` or `testset`.
pub fn split_side(name: &str) -> Option<(Meaning, String)> {
    words(name).find_map(|at| {
        let word = name[at.clone()].to_lowercase();
        let mut bare =
            ["", "set", "data", "dataset"].iter().filter_map(|noun| word.strip_suffix(noun));
        let side = bare.find_map(Meaning::of_side)?;
        Some((side, [&name[..at.start], &name[at.end..]].concat().to_lowercase()))
    })
}

/// What a file is to its frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Color,
    Depth,
    Mask,
}

/// Words that say nothing of a file's role, as in `depth_map` or `colorImage`.
const NOUNS: [&str; 4] = ["image", "img", "map", "frame"];
const JOINERS: [char; 4] = ['_', '-', '.', ' '];

impl Role {
    pub fn of_folder(name: &str) -> Option<Self> {
        Self::of_word(&name.replace(JOINERS, "")).or(is_images(name).then_some(Self::Color))
    }

    pub fn of_word(word: &str) -> Option<Self> {
        let word = singular(word);
        match NOUNS.iter().find_map(|noun| word.strip_suffix(noun)).unwrap_or(&word) {
            "color" | "colour" | "rgb" => Some(Self::Color),
            "depth" => Some(Self::Depth),
            "mask" => Some(Self::Mask),
            _ => None,
        }
    }
}

/// Whether a folder is called `images`, which no class is.
pub fn is_images(name: &str) -> bool {
    matches!(singular(name).as_str(), "image" | "img")
}

/// Whether a folder has a usual name for images that come with a picture and are not read.
pub fn is_for_extras(name: &str) -> bool {
    const WORDS: [&str; 12] = [
        "annotation",
        "disparity",
        "flow",
        "gt",
        "infrared",
        "instance",
        "ir",
        "label",
        "normal",
        "seg",
        "segmentation",
        "semantic",
    ];
    WORDS.contains(&singular(name).as_str())
}

fn singular(word: &str) -> String {
    word.to_lowercase().trim_end_matches('s').into()
}

pub fn name_of(path: &Path) -> String {
    spelling(path.file_name().unwrap_or_default())
}

/// A name as text. A byte that is not UTF-8 is written as `%E9`, so that names stay distinct.
pub fn spelling(name: &OsStr) -> String {
    let mut text = String::new();
    for chunk in name.as_encoded_bytes().utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
    }
    text
}

/// One spelling of a name's accents, which macOS stores differently from other systems.
pub fn canonical(name: &str) -> String {
    name.nfc().collect()
}

/// Names the first few of `paths`, which are left out for one `reason`.
pub fn notice<'a>(reason: &str, paths: impl Iterator<Item = &'a Path>) -> Option<String> {
    const NAMED: usize = 10;
    let names: Vec<_> = paths.map(Path::to_string_lossy).collect();
    let more = match names.len().saturating_sub(NAMED) {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let named = names[..names.len().min(NAMED)].join(", ");
    (!names.is_empty()).then(|| format!("left out, {reason}: {named}{more}"))
}

/// The benchmarks' own words for roles, and the name that the frame's other files share.
fn benchmark_role(stem: &str) -> Option<(Role, String)> {
    let crop = |word, role| Some((role, format!("{}crop", stem.strip_suffix(word)?)));
    let xyz =
        || Some((Role::Depth, format!("sharedImage_{}", stem.strip_prefix("sharedImage_xyz_")?)));
    crop("depthcrop", Role::Depth).or_else(|| crop("maskcrop", Role::Mask)).or_else(xyz)
}

/// The role that a file's name gives it, and the name without that word. The last word counts
/// first, then the first: `depth_camera_1_color` is colour.
pub fn split_role(stem: &str) -> (Option<Role>, String) {
    if let Some((role, rest)) = benchmark_role(stem) {
        return (Some(role), rest);
    }
    match role_words(stem).max_by_key(|(_, word)| (word.end == stem.len(), word.start == 0)) {
        Some((role, word)) => (Some(role), without_word(stem, word)),
        None => (None, stem.into()),
    }
}

/// `stem` with one word disarmed for each role that `label` has a word for.
pub fn without_roles_of(label: &str, mut stem: String) -> String {
    for (role, _) in role_words(label) {
        let own = role_words(&stem).find(|(own, _)| *own == role);
        own.into_iter().for_each(|(_, word)| stem.replace_range(word, "label"));
    }
    stem
}

/// `stem` itself, and less its first or its last word: what it may share with a partner.
pub fn shortenings(stem: &str) -> Vec<String> {
    let ends = [words(stem).next(), words(stem).last()].into_iter().flatten();
    let shorter = ends.map(|word| without_word(stem, word)).filter(|rest| !rest.is_empty());
    let mut all = Vec::from_iter(shorter.chain([stem.into()]));
    all.dedup();
    all
}

fn without_word(stem: &str, word: Range<usize>) -> String {
    match (stem[..word.start].trim_end_matches(JOINERS), &stem[word.end..]) {
        ("", after) => after.trim_start_matches(JOINERS).into(),
        (before, after) => format!("{before}{after}"),
    }
}

fn role_words(name: &str) -> impl Iterator<Item = (Role, Range<usize>)> {
    words(name).filter_map(|at| Some((Role::of_word(&name[at.clone()])?, at)))
}

fn words(name: &str) -> impl Iterator<Item = Range<usize>> {
    let places = runs(name).scan(0, |end, (word, run)| {
        let start = std::mem::replace(end, *end + run.len());
        Some(start..start + word.len())
    });
    places.filter(|word| !word.is_empty())
}

/// What is left to tell frames apart, so that `color_image_1` pairs with `depth_map_1`.
pub fn without_nouns(stem: &str) -> String {
    let kept = runs(stem).map(|(word, run)| match NOUNS.contains(&singular(word).as_str()) {
        true => run[word.len()..].trim_start_matches(JOINERS),
        false => run,
    });
    kept.collect::<String>().trim_end_matches(JOINERS).into()
}

/// Each word of a name, alone and with any character that ends it. A word also ends where a capital
/// follows a small letter, and where a script without letter case begins or ends.
fn runs(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    let ends_word = |letter: char| !letter.is_alphabetic();
    let is_cased = |letter: char| letter.is_lowercase() || letter.is_uppercase();
    let is_cut = move |before: char, after: char| {
        ends_word(before)
            || before.is_lowercase() && after.is_uppercase()
            || after.is_alphabetic() && is_cased(before) != is_cased(after)
    };
    std::iter::from_fn(move || {
        let mut pairs = rest.chars().zip(rest.char_indices().skip(1));
        let cut = pairs.find(|&(before, (_, after))| is_cut(before, after));
        let (run, after) = rest.split_at(cut.map_or(rest.len(), |(_, (at, _))| at));
        rest = after;
        (!run.is_empty()).then(|| (run.trim_end_matches(ends_word), run))
    })
}
