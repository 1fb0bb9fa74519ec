//! Which files make a frame. They pair by name, never by their place in a listing.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cfk_core::{Error, Result};
use rayon::prelude::*;

use super::benchmarks;
use super::folder::Entry;
use super::header::Header;
use super::names::{
    Role, canonical, name_of, notice, shortenings, split_role, without_nouns, without_roles_of,
};
use crate::arrays::is_array_file;
use crate::content::extension;
use crate::picture::IMAGE_EXTENSIONS;
use crate::{Images, Row};

pub fn is_image(path: &Path) -> bool {
    IMAGE_EXTENSIONS.contains(&extension(path).as_str())
}

/// Whether a file is depth unless its name says otherwise.
fn holds_numbers(path: &Path) -> bool {
    is_array_file(path) || matches!(extension(path).as_str(), "exr" | "pcd")
}

pub fn is_frame_file(path: &Path) -> bool {
    is_image(path)
        || is_array_file(path)
        || extension(path) == "exr"
        || benchmarks::is_xyz_image(path)
}

pub fn is_named_as_depth(path: &Path) -> bool {
    named_role(&Entry::named_by_user(path)) == Some(Role::Depth)
}

/// The role that a word of a file's name gives it, or else its folders.
pub fn named_role(entry: &Entry) -> Option<Role> {
    split_role(&entry.stem()).0.or(entry.roles().last())
}

/// One row for each frame that has the `wanted` images, in the order of the frames' first files.
/// Those of the other files that `matters` picks are reported.
pub fn pair(
    entries: &[Entry],
    wanted: Images,
    matters: fn(&Entry) -> bool,
    notices: &mut Vec<String>,
) -> Result<Vec<Row>> {
    let mut frames = Frames::group(entries, Reading::Plain);
    if frames.left_out() > 0 {
        let other = Frames::group(entries, Reading::BesideLabels);
        frames = std::cmp::min_by_key(frames, other, Frames::left_out);
    }
    let nothing_pairs = frames.all.iter().all(|files| files.iter().flatten().count() == 1);
    if frames.left_out() > 0 && nothing_pairs && are_photos(entries) {
        frames = Frames::group(entries, Reading::Photos);
    }
    if let Some(clash) = frames.clash.take().filter(|_| frames.needs == Images::Both) {
        return Err(clash);
    }
    if frames.needs == Images::Color {
        refuse_unnamed_depth(&Vec::from_iter(frames.all.iter().filter_map(|[color, ..]| *color)))?;
    }
    let is_extra = frames.extra_image_test();
    let is_used = |files: &&Files| match (wanted, files) {
        _ if is_extra(files) => false,
        _ if frames.is_whole(files) => true,
        (Images::Color, [color, ..]) => color.is_some(),
        (Images::Depth, _) => has_depth(files),
        _ => false,
    };
    let (used, unpaired): (Vec<&Files>, Vec<&Files>) = frames.all.iter().partition(is_used);
    let unpaired = unpaired
        .into_iter()
        .flat_map(|files: &Files| *files)
        .flatten()
        .filter(|entry| matters(entry));
    let reason = "unpaired (no colour or depth image has the same name)";
    notices.extend(notice(reason, unpaired.map(|entry| &*entry.path)));
    let row = |files: &Files| {
        let first = files.iter().flatten().next()?;
        let [color, depth, mask] = files.map(|file| file.map(|file| file.path.clone()));
        let row = Row { color, depth, mask, ..first.labelled_row() }.named_after_first_file();
        Some(benchmarks::recognise(row, &first.path, &split_role(&first.stem()).1))
    };
    Ok(used.into_iter().filter_map(row).collect())
}

/// Whether words for roles are so rare that, where nothing pairs, they are there by chance, as in
/// `face_mask_1.jpg`.
fn are_photos(entries: &[Entry]) -> bool {
    let images = || entries.iter().filter(|entry| is_image(&entry.path));
    let named = images().filter(|entry| split_role(&entry.stem()).0.is_some()).count();
    named > 0
        && 2 * named <= images().count()
        && entries.iter().flat_map(Entry::roles).all(|role| role == Role::Mask)
}

/// Refuses a 16-bit grey image that is named like the partner of a picture, as `0_d.png` is beside
/// `0_rgb.png`, and `d/0.png` beside `rgb/0.png`.
fn refuse_unnamed_depth(pictures: &[&Entry]) -> Result<()> {
    let mut namesakes = HashMap::<_, Vec<&Path>>::new();
    let is_named_rgb = |folder: &Path| Role::of_folder(&name_of(folder)) == Some(Role::Color);
    let has_color_folder = pictures.iter().filter_map(|own| own.path.parent()).any(is_named_rgb);
    for entry in pictures {
        let mut folders = entry.path.ancestors().skip(1);
        let within = shortenings(&entry.stem()).into_iter().zip(std::iter::repeat(folders.next()));
        let across = has_color_folder.then(|| (format!("/{}", entry.stem()), folders.next()));
        within.chain(across).for_each(|key| namesakes.entry(key).or_default().push(&entry.path));
    }
    let clash =
        namesakes.into_par_iter().filter(|(_, paths)| paths.len() > 1).filter_map(|(_, paths)| {
            let (grey, others): (Vec<_>, Vec<_>) =
                paths.into_iter().partition(|path| Header::is_deep_grey(path));
            let grey = *grey.first()?;
            let is_partner = |other: &&Path| {
                other.parent() == grey.parent() || other.parent().is_some_and(is_named_rgb)
            };
            Some((grey, others.into_iter().find(is_partner)?))
        });
    let Some((grey, picture)) = clash.min() else { return Ok(()) };
    let cause = format!(
        "it is 16-bit grey, and could be a picture or the depth of {}; name depth like \
         x_depth.png or depth/x.png, or list the frames in a manifest",
        picture.display()
    );
    Err(Error::file(grey, cause))
}

/// A frame's file for each [`Role`].
type Files<'a> = [Option<&'a Entry>; 3];

/// An array that only lies among the images, such as their features, is not their depth.
fn has_depth([color, depth, _]: &Files) -> bool {
    let is_stray = |entry: &Entry| {
        color.is_none() && is_array_file(&entry.path) && named_role(entry) != Some(Role::Depth)
    };
    depth.is_some_and(|depth| !is_stray(depth))
}

/// How words for roles in the names of files are taken.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Plain,
    /// A word of the file's label is part of its name, as in `with_mask/with_mask_1.jpg`.
    BesideLabels,
    /// Every image is colour.
    Photos,
}

struct Frames<'a> {
    all: Vec<Files<'a>>,
    /// The images of a whole frame of this set.
    needs: Images,
    /// An error about two files that claim one role in one frame.
    clash: Option<Error>,
}

impl<'a> Frames<'a> {
    fn group(entries: &'a [Entry], reading: Reading) -> Self {
        let folder_roles = || entries.iter().flat_map(Entry::roles);
        let has_color_folder = folder_roles().any(|role| role == Role::Color);
        let has_image_folders = folder_roles().any(|role| role != Role::Mask);
        let (mut all, mut places, mut clash) = (Vec::<Files>::new(), HashMap::new(), None);
        for entry in entries.iter().filter(|entry| !benchmarks::is_sidecar(&entry.path)) {
            let labels = entry.names().filter(|_| reading == Reading::BesideLabels).take(1);
            let whole = labels.fold(entry.stem(), |stem, label| without_roles_of(label, stem));
            let (named, stem) = match split_role(&whole) {
                (Some(Role::Mask), _) if entry.is_annotated => (None, whole),
                split => split,
            };
            let role = match entry.roles().last().filter(|_| has_image_folders) {
                Some(role) if role != Role::Color && (has_color_folder || named.is_none()) => role,
                _ if holds_numbers(&entry.path) => named.unwrap_or(Role::Depth),
                _ if reading == Reading::Photos && is_image(&entry.path) => Role::Color,
                _ => named.unwrap_or(Role::Color),
            };
            let place = places.entry(frame_name(entry, &stem)).or_insert(all.len());
            // Such as a.png and a.jpg, which are two frames unless there is something to pair with.
            if let Some(rival) = all.get(*place).and_then(|files| files[role as usize]) {
                if clash.is_none() && rival.path != entry.path {
                    let cause = format!(
                        "it and {} could be the same image of one frame; remove one, or use a manifest",
                        name_of(&entry.path)
                    );
                    clash = Some(Error::file(&rival.path, cause));
                }
                *place = all.len();
            }
            all.resize_with(all.len().max(*place + 1), Files::default);
            all[*place][role as usize] = Some(entry);
        }
        let needs = match (all.iter().any(|[color, ..]| color.is_some()), all.iter().any(has_depth))
        {
            (true, true) => Images::Both,
            (true, false) => Images::Color,
            (false, _) => Images::Depth,
        };
        Self { all, needs, clash }
    }

    fn is_whole(&self, [color, depth, _]: &Files) -> bool {
        (color.is_some() || self.needs == Images::Depth)
            && (depth.is_some() || self.needs == Images::Color)
    }

    fn left_out(&self) -> usize {
        self.all.iter().filter(|files| !self.is_whole(files)).flatten().flatten().count()
    }

    /// Tells of a further image of a frame that has its picture, such as `0_normals.png` beside
    /// `0_rgb.png`, or `ir/0.png` beside `rgb/0.png`.
    fn extra_image_test(&self) -> impl Fn(&Files) -> bool {
        let is_sure = |&[color, depth, _]: &Files<'a>| {
            color.filter(|own| depth.is_some() || named_role(own) == Some(Role::Color))
        };
        // Whether each frame's picture lies in a folder for its role.
        let named = |own: &Entry| {
            (frame_name(own, &split_role(&own.stem()).1), own.roles().next().is_some())
        };
        let known = HashMap::<_, _>::from_iter(self.all.iter().filter_map(is_sure).map(named));
        move |&[color, depth, _]| {
            let is_unsure =
                |own: &&Entry| own.is_in_folder && !own.is_annotated && named_role(own).is_none();
            let Some(own) = color.filter(|_| depth.is_none()).filter(is_unsure) else {
                return false;
            };
            let (home, name) = frame_name(own, &own.stem());
            let mut shorter =
                shortenings(&own.stem()).into_iter().filter(|stem| *stem != own.stem());
            shorter.any(|stem| known.contains_key(&frame_name(own, &stem)))
                || home
                    .parent()
                    .is_some_and(|above| known.get(&(above.to_owned(), name)) == Some(&true))
        }
    }
}

/// What the files of one frame share. `stem` is the file's, less the word for its role.
fn frame_name(entry: &Entry, stem: &str) -> (PathBuf, String) {
    (entry.home(), canonical(&without_nouns(stem)))
}

/// Whether a file could be the depth or the mask of a picture.
pub fn could_be_partner(entry: &Entry) -> bool {
    holds_numbers(&entry.path) || named_role(entry).is_some_and(|role| role != Role::Color)
}
