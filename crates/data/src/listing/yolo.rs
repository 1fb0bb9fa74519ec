//! YOLO's labels: a text file of boxes for each image, and a list of the classes' names.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use cfk_core::{Error, Result, ensure, pixel_box};
use rayon::prelude::*;
use yaml_rust2::Yaml;

use super::folder::children;
use super::names::{Role, name_of, notice};
use super::{boxes, pairing};
use crate::content::{extension, lines, on_line, parse_file, parse_word, text, text_head};
use crate::{ReadOptions, Row};

/// The files that say where the objects in a folder's images are.
#[derive(Default)]
pub struct Labels {
    /// Each image's file of boxes.
    files: HashMap<PathBuf, PathBuf>,
    /// By folder: the file that names the classes in and below it, and what it says.
    classes: HashMap<PathBuf, (PathBuf, Classes)>,
}

#[derive(Default)]
struct Classes {
    names: BTreeMap<usize, String>,
    /// Whether the numbers after a box are points on the object, rather than those of an outline.
    have_keypoints: bool,
}

impl Labels {
    /// The labels among `files`, which are all that lie under `root`. Text beside the images is
    /// taken for boxes only with a list of classes.
    pub fn find(root: &Path, files: &[&Path]) -> Result<Option<Self>> {
        let texts = HashSet::<&Path>::from_iter(
            files.iter().copied().filter(|file| extension(file) == "txt"),
        );
        if texts.is_empty() {
            return Ok(None);
        }
        let mut labels = Self::default();
        for &image in files.iter().filter(|file| pairing::is_image(file)) {
            let mut places =
                [in_labels_folder(image), Some(image.with_extension("txt"))].into_iter().flatten();
            labels.files.extend(
                places.find(|file| texts.contains(&**file)).map(|file| (image.to_owned(), file)),
            );
        }
        if !labels.files.values().any(|file| starts_with_box(file)) {
            return Ok(None);
        }
        // One split may be given alone, without the list above it.
        let above = Vec::from_iter(root.parent().into_iter().flat_map(children));
        let candidates = files.iter().copied().chain(above.iter().map(PathBuf::as_path));
        for file in candidates.filter(|file| lists_classes(file)) {
            let (folder, own) = (file.parent().unwrap_or(root).to_owned(), Classes::read(file)?);
            match labels.classes.get(&folder) {
                Some((other, known)) if known.names != own.names => {
                    let cause =
                        format!("it and {} name different classes; remove one", name_of(other));
                    return Err(Error::file(file, cause));
                }
                Some(_) if !own.have_keypoints => {}
                _ => drop(labels.classes.insert(folder, (file.to_owned(), own))),
            }
        }
        let are_apart = labels.files.iter().any(|(image, file)| image.parent() != file.parent());
        Ok((are_apart || !labels.classes.is_empty()).then_some(labels))
    }

    pub fn absorb(&mut self, other: Self) {
        self.files.extend(other.files);
        self.classes.extend(other.classes);
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn annotates(&self, image: &Path) -> bool {
        self.files.contains_key(image)
    }

    /// Every file that is read.
    pub fn sources(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.values().chain(self.classes.values().map(|(file, _)| file))
    }

    /// A row for each box of each of `frames`.
    pub fn rows(
        &self,
        frames: &[Row],
        options: &ReadOptions,
        notices: &mut Vec<String>,
    ) -> Result<Vec<Row>> {
        let rows = frames.par_iter().map(|frame| self.rows_of(frame, options)).collect::<Vec<_>>();
        let rows = rows.into_iter().collect::<Result<Vec<_>>>()?;
        let bare = frames.iter().zip(&rows).filter(|(_, rows)| rows.is_empty());
        notices.extend(notice("with no box", bare.map(|(frame, _)| boxes::image_of(frame))));
        if self.classes.is_empty() {
            notices
                .push("no classes.txt or data.yaml names the classes, so their numbers do".into());
        }
        Ok(rows.concat())
    }

    fn rows_of(&self, frame: &Row, options: &ReadOptions) -> Result<Vec<Row>> {
        let image = boxes::image_of(frame);
        // An empty file marks an image of no object.
        let is_filled = |file: &&PathBuf| !file.metadata().is_ok_and(|found| found.len() == 0);
        let Some(file) = self.files.get(image).filter(is_filled) else { return Ok(Vec::new()) };
        let listed =
            file.ancestors().chain(image.ancestors()).find_map(|folder| self.classes.get(folder));
        let have_keypoints = listed.is_some_and(|(_, classes)| classes.have_keypoints);
        let size = boxes::size_of(frame, options)?;
        let row = |line: &str| {
            let (class, [left, top, width, height]) = parse_box(line, have_keypoints)?;
            let label = match listed.map(|(list, classes)| (list, classes.names.get(&class))) {
                Some((_, Some(name))) => name.clone(),
                Some((list, None)) => refuse!("{} names no class {class}", list.display()),
                None if self.classes.is_empty() => class.to_string(),
                None => refuse!("no list of classes lies in or above its folder"),
            };
            let in_pixels = size.map(|size| size.map(f64::from)).map(|[x, y]| {
                pixel_box([left * x, top * y, (width * x).max(1.0), (height * y).max(1.0)])
            });
            Ok(boxes::row(frame, &label, in_pixels.transpose()?))
        };
        parse_file(file, |bytes| {
            lines(&text(bytes)).map(|(number, line)| row(line).map_err(on_line(number))).collect()
        })
    }
}

/// `labels/train/x.txt` for `images/train/x.jpg`.
fn in_labels_folder(image: &Path) -> Option<PathBuf> {
    let is_for_images = |folder: &&Path| Role::of_folder(&name_of(folder)) == Some(Role::Color);
    let images = image.ancestors().skip(1).find(is_for_images)?;
    Some(
        images
            .with_file_name("labels")
            .join(image.strip_prefix(images).ok()?)
            .with_extension("txt"),
    )
}

fn starts_with_box(file: &Path) -> bool {
    let head = text_head(file);
    let words = Vec::from_iter(lines(&head).take(1).flat_map(|(_, line)| line.split_whitespace()));
    words.len() >= 5 && words.iter().all(|word| word.replace(',', ".").parse::<f64>().is_ok())
}

/// A class, and its `[left, top, width, height]` in fractions of the image.
fn parse_box(line: &str, have_keypoints: bool) -> Result<(usize, [f64; 4])> {
    let mut words = line.split_whitespace();
    let class = words.next().map(|word| {
        word.split_once('.')
            .filter(|(_, zeros)| zeros.bytes().all(|digit| digit == b'0'))
            .map_or(word, |(whole, _)| whole)
    });
    let class = parse_word(class, "a class's number")?;
    let numbers = words.map(|word| parse_word(Some(&word.replace(',', ".")), "a number"));
    let numbers = numbers.collect::<Result<Vec<f64>>>()?;
    let edges @ [left, top, width, height] = match numbers[..] {
        // A detector's confidence may follow.
        [x, y, width, height, ref rest @ ..] if rest.len() <= 1 || have_keypoints => {
            [x - width / 2.0, y - height / 2.0, width, height]
        }
        [_, _, _, _, _, _, ..] if numbers.len() % 2 == 0 => {
            let along = |axis| numbers.iter().copied().skip(axis).step_by(2);
            let [left, top] = [0, 1].map(|axis| along(axis).fold(f64::INFINITY, f64::min));
            let [right, bottom] = [0, 1].map(|axis| along(axis).fold(f64::NEG_INFINITY, f64::max));
            [left, top, right - left, bottom - top]
        }
        _ => refuse!(
            "its {} numbers after the class are neither a box nor an outline",
            numbers.len()
        ),
    };
    // Tools let a box reach a little over the border.
    let is_near = |edge: &f64| (-0.5..=1.5).contains(edge);
    ensure!(
        [left, top, left + width, top + height].iter().all(is_near) && width.min(height) >= 0.0,
        Input,
        "it is not a box in fractions of the image"
    );
    Ok((class, edges))
}

/// Whether a file is a data set's YAML, which stands for its folder.
pub fn is_description(file: &Path) -> bool {
    matches!(extension(file).as_str(), "yaml" | "yml")
        && text_head(file).lines().any(|line| line.starts_with("names"))
}

fn lists_classes(file: &Path) -> bool {
    let name = name_of(file).to_lowercase();
    matches!(name.as_str(), "classes.txt" | "_darknet.labels")
        || extension(file) == "names"
        || is_description(file)
}

impl Classes {
    fn read(file: &Path) -> Result<Self> {
        parse_file(file, |bytes| {
            let text = text(bytes);
            if !is_description(file) {
                let names = lines(&text).map(|(number, name)| (number - 1, name.into())).collect();
                return Ok(Self { names, have_keypoints: false });
            }
            let root = crate::yaml::load(&text)?.into_iter().next().unwrap_or(Yaml::Null);
            let number = |key: &Yaml| scalar(key)?.parse().ok();
            let names: Option<_> = match &root["names"] {
                Yaml::Array(names) => {
                    (0..).zip(names).map(|(class, name)| Some((class, scalar(name)?))).collect()
                }
                Yaml::Hash(names) => {
                    names.iter().map(|(class, name)| number(class).zip(scalar(name))).collect()
                }
                _ => None,
            };
            let Some(names) = names else { refuse!("its `names` is not a list of the classes") };
            Ok(Self { names, have_keypoints: !root["kpt_shape"].is_badvalue() })
        })
    }
}

fn scalar(value: &Yaml) -> Option<String> {
    match value {
        Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        Yaml::Boolean(truth) => Some(truth.to_string()),
        _ => None,
    }
}
