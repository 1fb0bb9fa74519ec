//! Which of a file's arrays are the ones to read.

use std::path::Path;

use cfk_core::{Kind, Result};

use super::{Array, Element, describe};

const DESCRIPTOR_NAMES: &[&str] = &[
    "descriptors",
    "descriptor",
    "descs",
    "desc",
    "des",
    "features",
    "feature",
    "feats",
    "feat",
    "embeddings",
    "embedding",
];
const POINT_NAMES: &[&str] =
    &["points", "xyz", "vertices", "verts", "pos", "positions", "coords", "coord"];
/// Names that say that an array is the main one, but not what it holds.
const PLAIN_NAMES: &[&str] = &["data", "x"];
/// What comes with points, and is no descriptor.
const ATTRIBUTE_NAMES: &[&str] = &[
    "normals",
    "normal",
    "colors",
    "colours",
    "color",
    "colour",
    "rgb",
    "faces",
    "triangles",
    "intensity",
    "labels",
    "label",
];
/// Where in an image each descriptor was found.
const PLACE_NAMES: &[&str] = &["keypoints", "kpts", "coords", "coordinates", "locations"];
pub const WEIGHT_NAMES: &[&str] = &["weights", "weight", "mask", "masks", "valid", "valid_mask"];
pub const LABEL_NAMES: &[&str] = &["label", "labels", "y"];
pub const DEPTH_NAMES: &[&str] = &["depth", "depths", "depth_map", "depthmap", "depth_image"];
pub const MASK_NAMES: &[&str] = &["mask", "masks"];
pub const CAMERA_NAMES: &[&str] = &["K", "intrinsics", "camera_matrix", "cam_K"];

/// Whether the file has an array that is named as a depth image.
pub fn holds_depth(path: &Path) -> bool {
    Array::all_in(path).is_ok_and(|arrays| arrays.iter().any(|array| array.is_named(DEPTH_NAMES)))
}

/// The array that holds descriptors or points, or the several that make a batch.
pub fn values(mut arrays: Vec<Array>, kind: Kind) -> Result<Vec<Array>> {
    match place_of_named(&arrays, kind) {
        Some(at) => {
            check_orientation(&arrays[at], &arrays, kind)?;
            Ok(vec![arrays.remove(at)])
        }
        None if is_series(&arrays) => Ok(arrays),
        None => refuse!(
            "no one array is known to hold its {wanted}; name the array to read `{wanted}`, \
             or number a batch's arrays; its arrays are {}",
            describe(&arrays),
            wanted = if kind == Kind::Clouds { "points" } else { "descriptors" },
        ),
    }
}

fn place_of_named(arrays: &[Array], kind: Kind) -> Option<usize> {
    let is_table = |array: &Array| {
        array.header.shape.len() > 1 || matches!(array.header.element, Element::Record(_))
    };
    let tables =
        || arrays.iter().enumerate().filter(|(_, array)| is_table(array) && !is_place(array));
    // Beside `z`, `x` is a coordinate.
    let plain = if arrays.iter().any(|array| array.is_named(&["z"])) {
        &PLAIN_NAMES[..1]
    } else {
        PLAIN_NAMES
    };
    // Points serve as descriptors only where nothing else could.
    let is_geometry =
        |array: &Array| array.is_named(POINT_NAMES) || array.is_named(ATTRIBUTE_NAMES);
    let choices: &[&[&str]] = match kind {
        Kind::Clouds => &[POINT_NAMES, plain],
        _ if tables().all(|(_, array)| is_geometry(array)) => &[POINT_NAMES],
        _ => &[DESCRIPTOR_NAMES, plain],
    };
    let named = |names| {
        Vec::from_iter(tables().filter(|(_, array)| array.is_named(names)).map(|(at, _)| at))
    };
    match choices.iter().map(|names| named(names)).find(|places| !places.is_empty())?[..] {
        [only] => Some(only),
        _ => None,
    }
}

fn is_place(array: &Array) -> bool {
    array.is_named(PLACE_NAMES) && array.header.shape.last() == Some(&2)
}

/// `arr_0` and `arr_1` are a batch; `corners` and `normals` are not. So is any one array.
fn is_series(arrays: &[Array]) -> bool {
    let likeness = |array: &Array| match array.header.shape[..] {
        [_, columns] => Some((columns, array.name.replace(char::is_numeric, ""))),
        _ => None,
    };
    match arrays {
        [] => false,
        [only] => !is_place(only),
        [first, rest @ ..] => {
            likeness(first).is_some() && rest.iter().all(|array| likeness(array) == likeness(first))
        }
    }
}

/// SuperPoint and its kin store descriptors as columns, which their keypoints give away.
fn check_orientation(values: &Array, arrays: &[Array], kind: Kind) -> Result<()> {
    let count = arrays.iter().find(|array| is_place(array)).map(|places| places.header.shape[0]);
    match values.header.shape[..] {
        [rows, columns] if kind == Kind::Sets && count == Some(columns) && rows != columns => {
            refuse!(
                "{} is {rows}×{columns} beside {columns} keypoints; transpose it, so that a row is a descriptor",
                values.name
            )
        }
        _ => Ok(()),
    }
}
