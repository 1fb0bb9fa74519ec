//! COCO's annotations: one JSON file that lists images, categories and boxes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use cfk_core::{Error, Result, ensure, pixel_box};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::folder::{Entry, children};
use super::names::{Meaning, Role, name_of, notice, spelling, split_side};
use super::{boxes, pairing};
use crate::content::{extension, invalid, parse_file, quote, text, text_head};
use crate::{ReadOptions, Row};

#[derive(Deserialize)]
struct Annotations {
    images: Vec<Image>,
    annotations: Vec<Annotation>,
    categories: Vec<Category>,
}

#[derive(Deserialize)]
struct Image {
    id: Value,
    file_name: String,
    #[serde(default)]
    width: Value,
    #[serde(default)]
    height: Value,
}

#[derive(Deserialize)]
struct Annotation {
    image_id: Value,
    category_id: Value,
    bbox: [f64; 4],
    #[serde(default)]
    iscrowd: Value,
}

#[derive(Deserialize)]
struct Category {
    id: Value,
    name: String,
}

/// Whether `path` is meant as annotations. Among other inputs, it may be a camera's file.
pub fn is_annotations(path: &Path, is_alone: bool) -> bool {
    let has_key =
        |head: String| ["\"images\"", "\"annotations\""].iter().any(|key| head.contains(key));
    extension(path) == "json" && (is_alone || has_key(text_head(path)))
}

/// The side of a split that the file's name gives, or else its folder's.
pub fn side(path: &Path) -> Option<Meaning> {
    path.ancestors().take(2).find_map(|own| Some(split_side(&name_of(own))?.0))
}

/// A row for each box, image by image.
pub fn read(path: &Path, options: &ReadOptions, notices: &mut Vec<String>) -> Result<Vec<Row>> {
    parse_file(path, |bytes| {
        let Annotations { images, annotations, categories } = serde_json::from_str(&text(bytes))
            .map_err(|cause| invalid(format_args!("it is not COCO's annotations: {cause}")))?;
        let image_at = index("image", images.iter().map(|image| &image.id))?;
        let category_at = index("category", categories.iter().map(|category| &category.id))?;
        if let Some(Category { id, .. }) = categories.iter().find(|own| own.name.trim().is_empty())
        {
            refuse!("the category {id} has no name");
        }
        let (mut drawn, mut unused) = (vec![Vec::new(); images.len()], 0);
        for (number, Annotation { image_id, category_id, bbox, iscrowd }) in (1..).zip(&annotations)
        {
            let (Some(&image), Some(&category)) =
                (image_at.get(&key(image_id)), category_at.get(&key(category_id)))
            else {
                refuse!(
                    "annotation {number} has the image {image_id} and the category {category_id}, and one is not listed"
                )
            };
            if matches!(key(iscrowd).as_str(), "1" | "true") || bbox[2].min(bbox[3]) == 0.0 {
                unused += 1;
                continue;
            }
            let bounds = pixel_box(*bbox)
                .map_err(|error| error.in_context(format_args!("annotation {number}")))?;
            drawn[image].push((categories[category].name.as_str(), bounds));
        }
        if unused > 0 {
            notices.push(format!(
                "{}: left out, crowds and boxes of no size: {unused}",
                path.display()
            ));
        }
        let (boxed, bare): (Vec<_>, Vec<_>) =
            images.iter().zip(drawn).partition(|(_, own)| !own.is_empty());
        ensure!(!boxed.is_empty(), Input, "it has no boxes");
        notices.extend(notice(
            "with no box",
            bare.iter().map(|(image, _)| Path::new(&image.file_name)),
        ));

        let names =
            Vec::from_iter(boxed.iter().map(|(image, _)| image.file_name.replace('\\', "/")));
        let folder = image_folder(path, &names)?;
        let files = Vec::from_iter(names.iter().map(|name| folder.join(name)));
        let frames = pairing::pair(
            &with_neighbours(&files),
            options.images,
            |entry| entry.is_annotated,
            notices,
        )?;
        let frame_of = HashMap::<_, _>::from_iter(
            frames.iter().flat_map(|frame| frame.files().map(move |file| (file, frame))),
        );
        let rows = boxed.par_iter().zip(&files).map(|((image, drawn), file)| {
            let Some(frame) = frame_of.get(&**file) else { return Ok(Vec::new()) };
            check_size(image, frame, options)?;
            Ok(drawn
                .iter()
                .map(|&(label, bounds)| boxes::row(frame, label, Some(bounds)))
                .collect())
        });
        Ok(rows.collect::<Vec<Result<_>>>().into_iter().collect::<Result<Vec<_>>>()?.concat())
    })
}

/// Tools write one id as a number here and as text there.
fn key(id: &Value) -> String {
    match id {
        Value::String(text) => text.clone(),
        other => other.to_string().trim_end_matches(".0").into(),
    }
}

fn index<'a>(what: &str, ids: impl Iterator<Item = &'a Value>) -> Result<HashMap<String, usize>> {
    let mut positions = HashMap::new();
    for (position, id) in ids.enumerate() {
        ensure!(
            positions.insert(key(id), position).is_none(),
            Input,
            "it lists the {what} {id} twice"
        );
    }
    Ok(positions)
}

/// Boxes that were drawn before an image was resized or turned would show something else.
fn check_size(image: &Image, frame: &Row, options: &ReadOptions) -> Result<()> {
    let stated = [&image.width, &image.height].map(|side| key(side).parse().unwrap_or(0));
    match boxes::size_of(frame, options)? {
        Some(size @ [width, height]) if size != stated && !stated.contains(&0) => {
            let [stated_width, stated_height] = stated;
            let cause = format!(
                "it is {width}×{height}, and its boxes were drawn on {stated_width}×{stated_height}"
            );
            Err(Error::file(boxes::image_of(frame), cause))
        }
        _ => Ok(()),
    }
}

/// Where the images' `names` start from: the file's own folder, or one where COCO, CVAT or FiftyOne has them.
fn image_folder(path: &Path, names: &[String]) -> Result<PathBuf> {
    let own = path.parent().unwrap_or(Path::new(""));
    let holds_images = |folder: &Path| names.iter().any(|name| folder.join(name).is_file());
    if holds_images(own) {
        return Ok(own.to_owned());
    }
    let above = own.file_name().and(own.parent()).map_or_else(|| own.join(".."), Path::to_owned);
    let stem = spelling(path.file_stem().unwrap_or_default());
    // `instances_train2017.json` is for `train2017`.
    let is_subset =
        |folder: &PathBuf| format!("_{stem}").ends_with(&format!("_{}", name_of(folder)));
    let is_for_images = |folder: &PathBuf| {
        let name = name_of(folder);
        Role::of_folder(&name) == Some(Role::Color) || name == "data" || name == "JPEGImages"
    };
    let mut places = Vec::from_iter(children(own).chain(children(&above)));
    places.retain(|folder| is_subset(folder) || is_for_images(folder));
    let within =
        Vec::from_iter(places.iter().flat_map(|folder| children(folder)).filter(is_subset));
    places.extend(within.into_iter().chain([above.clone()]));
    places.retain(|folder| holds_images(folder));
    if places.iter().any(is_subset) {
        places.retain(is_subset);
    }
    match &places[..] {
        [only] => Ok(only.clone()),
        [] => refuse!(
            "its images, such as {}, are not in its folder or in an images folder beside it",
            quote(&names[0])
        ),
        [one, other, ..] => refuse!(
            "its images could be those in {} or in {}; move it into the right one",
            one.display(),
            other.display()
        ),
    }
}

/// The `images`, and the depth images and masks that lie where their partners could.
fn with_neighbours(images: &[PathBuf]) -> Vec<Entry> {
    let role_of = |folder: &Path| Role::of_folder(&name_of(folder));
    // How many folders up `rgb` is, as in `rgb/x.png` or `images/train/x.png`.
    let levels = |folder: &Path| {
        let level = folder.ancestors().take(3).position(|own| role_of(own) == Some(Role::Color));
        level.map_or(0, |level| level + 1)
    };
    let mut listed = HashSet::new();
    let mut entries = Vec::new();
    for image in images.iter().filter(|&image| listed.insert(image)) {
        let levels = image.parent().map_or(0, levels);
        entries.push(Entry { is_annotated: true, ..Entry::new(image.clone(), levels) });
    }
    let mut folders = BTreeSet::new();
    for folder in BTreeSet::from_iter(images.iter().filter_map(|image| image.parent())) {
        let levels = levels(folder);
        let above = folder.ancestors().nth(levels).unwrap_or(folder);
        let inner = PathBuf::from_iter(folder.strip_prefix(above).into_iter().flatten().skip(1));
        let beside =
            children(above).filter(|other| role_of(other).is_some_and(|role| role != Role::Color));
        folders.extend(beside.map(|other| (other.join(&inner), levels.max(1))));
        folders.insert((folder.to_owned(), levels));
    }
    for (folder, levels) in &folders {
        let files =
            children(folder).filter(|file| pairing::is_frame_file(file) && !listed.contains(file));
        entries
            .extend(files.map(|file| Entry::new(file, *levels)).filter(pairing::could_be_partner));
    }
    entries
}
