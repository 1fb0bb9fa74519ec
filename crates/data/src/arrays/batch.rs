//! The descriptor sets or clouds in an array file.

use std::path::Path;

use cfk_core::{DescriptorSet, Result, Row, ensure, limits};
use ndarray::{Array1, Axis, Ix2};

use super::{Array, Element, describe, take_named};
use crate::cloud::{ensure_point_count, find_axes};
use crate::content::{ensure_memory, invalid};
use crate::scalar::gather_points;

const VALUE_NAMES: &[&str] = &[
    "descriptors",
    "features",
    "points",
    "xyz",
    "vertices",
    "verts",
    "data",
    "pos",
    "positions",
    "coords",
    "x",
];
const WEIGHT_NAMES: &[&str] = &["weights", "weight", "mask", "masks"];
/// A wider matrix is more likely a depth image or a set of descriptors than a cloud.
const MAX_CLOUD_COLUMNS: usize = 16;

/// One `[N, D]` array, one `[B, N, D]` array, or several `[N, D]` arrays of a `.npz`.
#[derive(Debug)]
pub struct Batch {
    arrays: Vec<Array>,
    weights: Option<Array>,
}

impl Batch {
    pub fn open(path: &Path) -> Result<Self> {
        Self::choose(Array::all_in(path)?).map_err(|error| error.in_file(path))
    }

    fn choose(mut arrays: Vec<Array>) -> Result<Self> {
        let weights = take_named(&mut arrays, WEIGHT_NAMES);
        if arrays.len() > 1
            && let Some(named) = take_named(&mut arrays, VALUE_NAMES)
        {
            arrays = vec![named];
        }
        let width = |array: &Array| match array.header.shape[..] {
            [_, columns] => Some(columns),
            _ => None,
        };
        // `arr_0` and `arr_1` are a batch; `corners` and `normals` are not.
        let series = |array: &Array| array.name.replace(char::is_numeric, "");
        let is_clear = match &arrays[..] {
            [] => false,
            [_] => true,
            [first, rest @ ..] => {
                weights.is_none()
                    && width(first).is_some()
                    && rest.iter().all(|array| width(array) == width(first))
                    && rest.iter().all(|array| series(array) == series(first))
            }
        };
        ensure!(
            is_clear,
            Input,
            "name the array to read `descriptors` or `points`, or number a batch's arrays; \
             its arrays are {}",
            describe(&arrays)
        );
        if let shape @ [items, rows, columns] = &arrays[0].header.shape[..] {
            arrays[0].header.scalar()?;
            // An empty array could otherwise claim any number of items.
            ensure!(
                *items.min(rows).min(columns) > 0,
                Input,
                "it is empty: its shape is {shape:?}"
            );
            ensure_memory(items.saturating_mul(2 * size_of::<Row>()))?;
        }
        Ok(Self { arrays, weights })
    }

    /// How many sets or clouds the file holds, unless it is a single one.
    pub fn items(&self) -> Option<usize> {
        match self.arrays[0].header.shape[..] {
            [items, _, _] => Some(items),
            _ => Some(self.arrays.len()).filter(|&items| items > 1),
        }
    }

    /// Whether the file could be a cloud or a batch of them.
    pub fn resembles_points(&self) -> bool {
        let header = &self.arrays[0].header;
        matches!(header.element, Element::Record(_))
            || matches!(header.shape[..], [.., 3, _] | [.., _, 3..=MAX_CLOUD_COLUMNS])
    }

    /// One set, with the weights in `weights_file` or else the file's own.
    pub fn set(
        &self,
        item: Option<usize>,
        weights_file: Option<&Path>,
    ) -> Result<DescriptorSet<'static>> {
        let (array, item) = self.locate(item)?;
        array.header.scalar()?;
        let [_, dimensions] = matrix_shape(array, item)?;
        let most = limits::MAX_DIMENSIONS;
        ensure!(
            dimensions <= most,
            Input,
            "it has {dimensions} dimensions, over the limit of {most}"
        );
        let mut rows = array
            .read(item, |value| value as f32)?
            .into_dimensionality::<Ix2>()
            .map_err(invalid)?;
        let separate = weights_file.map(Array::only_in).transpose()?;
        let Some(weights) = separate.as_ref().or(self.weights.as_ref()) else {
            return DescriptorSet::new(rows);
        };
        let weights = read_weights(weights, array, item)?;
        // Padding may hold anything, NaN included.
        for (mut row, _) in
            rows.outer_iter_mut().zip(&weights).filter(|(_, weight)| **weight == 0.0)
        {
            row.fill(0.0);
        }
        DescriptorSet::new(rows)?.with_weights(weights)
    }

    /// One cloud: the first three columns, the rows of a 3×N matrix, or the fields x, y and z.
    pub fn points(&self, item: Option<usize>) -> Result<Vec<[f64; 3]>> {
        let (array, item) = self.locate(item)?;
        if let Element::Record(fields) = &array.header.element {
            let columns =
                find_axes(fields.iter().map(|(name, _)| name.as_str()))?.map(|at| fields[at].1);
            return array.with_bytes(item, |bytes| {
                let count = bytes.len() / array.header.element_size;
                ensure_point_count(count)?;
                Ok(gather_points(bytes, columns, count))
            });
        }
        array.header.scalar()?;
        let (count, along) = match matrix_shape(array, item)? {
            [count, 3..=MAX_CLOUD_COLUMNS] => (count, Axis(0)),
            [3, count] if count > MAX_CLOUD_COLUMNS => (count, Axis(1)),
            _ => refuse!(
                Images: "its shape is {:?}, where a cloud has 3 to {MAX_CLOUD_COLUMNS} columns",
                array.header.shape
            ),
        };
        ensure_point_count(count)?;
        let matrix =
            array.read(item, |value| value)?.into_dimensionality::<Ix2>().map_err(invalid)?;
        let points = matrix.axis_iter(along).map(|point| [point[0], point[1], point[2]]);
        match &self.weights {
            Some(mask) if along == Axis(0) => {
                let mask = read_weights(mask, array, item)?;
                Ok(points
                    .zip(mask)
                    .filter(|(_, weight)| *weight != 0.0)
                    .map(|(point, _)| point)
                    .collect())
            }
            _ => Ok(points.collect()),
        }
    }

    /// The array that holds an item, and the item's place along its first axis.
    fn locate(&self, item: Option<usize>) -> Result<(&Array, Option<usize>)> {
        match (&self.arrays[..], item) {
            ([array], item) => Ok((array, item)),
            (arrays, Some(item)) if item < arrays.len() => Ok((&arrays[item], None)),
            _ => refuse!("the file has changed since it was listed"),
        }
    }
}

fn matrix_shape(array: &Array, item: Option<usize>) -> Result<[usize; 2]> {
    match (&array.header.shape[..], item) {
        (&[rows, columns], None) | (&[_, rows, columns], Some(_)) => Ok([rows, columns]),
        (shape, _) => refuse!("its shape is {shape:?}, where [N, D] or [B, N, D] is wanted"),
    }
}

/// A weight for each row of `values`, or of one item of it.
fn read_weights(weights: &Array, values: &Array, item: Option<usize>) -> Result<Array1<f32>> {
    let (found, shape) = (&weights.header.shape, &values.header.shape);
    let wanted = &shape[..shape.len() - 1];
    let fits = matches!(found.strip_prefix(wanted), Some([] | [1]));
    ensure!(fits, Input, "the weights have the shape {found:?}, where {wanted:?} is wanted");
    Ok(weights.read(item, |weight| weight as f32)?.into_iter().collect())
}
