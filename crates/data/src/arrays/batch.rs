//! The descriptor sets or clouds in an array file.

use std::path::Path;
use std::sync::OnceLock;

use cfk_core::{DescriptorSet, Kind, Result, Row, ensure, limits};
use ndarray::{Array1, Axis, Ix2};

use super::choice::{self, LABEL_NAMES, WEIGHT_NAMES};
use super::organised::is_grid;
use super::{Array, Element, is_hdf5_file, take_named};
use crate::Layout;
use crate::cloud::{MAX_COLUMNS, ensure_point_count, find_axes};
use crate::content::{ensure_memory, invalid};
use crate::scalar::gather_points;

/// One `[N, D]` array, one `[B, N, D]` array, or several `[N, D]` arrays of one file.
#[derive(Debug)]
pub struct Batch {
    arrays: Vec<Array>,
    weights: Option<Array>,
    labels: Option<Array>,
    looks_organised: OnceLock<bool>,
}

impl Batch {
    /// Finds the sets or the clouds, as `kind` says.
    pub fn open(path: &Path, kind: Kind) -> Result<Self> {
        let mut arrays = Array::all_in(path)?;
        // ScanObjectNN's `mask` numbers the parts of a shape, from -1.
        let is_segmentation =
            |array: &Array| array.is_named(&["mask"]) && array.header.element_size > 1;
        arrays.retain(|array| {
            !(kind == Kind::Clouds && is_hdf5_file(path) && is_segmentation(array))
        });
        Self::choose(arrays, kind).map_err(|error| error.in_file(path))
    }

    fn choose(mut arrays: Vec<Array>, kind: Kind) -> Result<Self> {
        let weights = take_named(&mut arrays, WEIGHT_NAMES);
        // Beside `z`, `y` is a coordinate.
        let may_have_labels =
            arrays.len() > 1 && !arrays.iter().any(|array| array.is_named(&["z"]));
        let labels = may_have_labels.then(|| take_named(&mut arrays, LABEL_NAMES)).flatten();
        let arrays = choice::values(arrays, kind)?;
        ensure!(
            arrays.len() == 1 || weights.is_none(),
            Input,
            "one array of weights cannot serve its {} arrays",
            arrays.len()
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
        Ok(Self { arrays, weights, labels, looks_organised: OnceLock::new() })
    }

    /// How many sets or clouds the file holds, unless it is a single one.
    pub fn items(&self) -> Option<usize> {
        match self.arrays[0].header.shape[..] {
            [items, _, _] => Some(items),
            _ => Some(self.arrays.len()).filter(|&items| items > 1),
        }
    }

    /// The label of each item, if the file has one for each.
    pub fn labels(&self) -> Option<Vec<String>> {
        let (labels, items) = (self.labels.as_ref()?, self.items()?);
        let is_one_each = matches!(labels.header.shape.strip_prefix(&[items]), Some([] | [1]));
        is_one_each.then(|| labels.read_labels().ok())?.filter(|labels| labels.len() == items)
    }

    /// Whether the file could be a cloud or a batch of them.
    pub fn resembles_points(&self) -> bool {
        let header = &self.arrays[0].header;
        matches!(header.element, Element::Record(_))
            || matches!(header.shape[..], [.., 3, _] | [.., _, 3..=MAX_COLUMNS])
    }

    /// One set, with the weights in `weights_file` or else the file's own.
    pub fn set(
        &self,
        item: Option<usize>,
        weights_file: Option<&Path>,
        layout: Option<Layout>,
    ) -> Result<DescriptorSet<'static>> {
        let (array, item) = self.locate(item)?;
        array.header.scalar()?;
        let [_, dimensions] = matrix_shape(array, item)?;
        if dimensions == 3 {
            self.check_layout(layout)?;
        }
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
        let separate = weights_file.map(|path| Array::only_in(path, WEIGHT_NAMES)).transpose()?;
        let Some(weights) = separate.as_ref().or(self.weights.as_ref()) else {
            return DescriptorSet::new(rows);
        };
        let weights = read_weights(weights, array, item, rows.nrows())?;
        // Padding may hold anything, NaN included.
        for (mut row, _) in
            rows.outer_iter_mut().zip(&weights).filter(|(_, weight)| **weight == 0.0)
        {
            row.fill(0.0);
        }
        DescriptorSet::new(rows)?.with_weights(weights)
    }

    /// One cloud. Where `layout` makes the whole array one, there is no `item`.
    pub fn points(&self, item: Option<usize>, layout: Option<Layout>) -> Result<Vec<[f64; 3]>> {
        let (rows, columns) = match self.arrays[0].header.shape[..] {
            [rows, columns, 3..=MAX_COLUMNS] => (rows, columns),
            _ => return self.points_of(item),
        };
        if layout == Some(Layout::Organised) {
            ensure_point_count(rows.saturating_mul(columns))?;
            let mut points = Vec::new();
            for row in 0..rows {
                points.extend(self.points_of(Some(row))?);
            }
            return Ok(points);
        }
        self.check_layout(layout)?;
        self.points_of(item)
    }

    /// Refuses what could be one organised cloud, unless `layout` says what it is.
    fn check_layout(&self, layout: Option<Layout>) -> Result<()> {
        let [rows, columns, _] = self.arrays[0].header.shape[..] else { return Ok(()) };
        let looks_organised = || {
            self.labels.is_none()
                && is_grid(rows, |row| self.stored_points(Some(row))).unwrap_or(false)
        };
        ensure!(
            layout.is_some() || !self.looks_organised.get_or_init(looks_organised),
            Input(Layout),
            "its points lie on a grid, so it could be one organised cloud of {columns}×{rows}, or {rows} clouds"
        );
        Ok(())
    }

    /// Whether it is `[A, B, 3]` or a little wider, as an organised cloud is.
    pub fn could_be_organised(&self) -> bool {
        matches!(self.arrays[0].header.shape[..], [_, _, 3..=MAX_COLUMNS])
    }

    /// The points that the file's mask leaves.
    fn points_of(&self, item: Option<usize>) -> Result<Vec<[f64; 3]>> {
        let mut points = self.stored_points(item)?;
        if let Some(mask) = &self.weights {
            let (array, item) = self.locate(item)?;
            let mask = read_weights(mask, array, item, points.len())?;
            ensure!(
                mask.iter().all(|&weight| weight >= 0.0),
                Input,
                "its mask has negative values"
            );
            let mut mask = mask.into_iter();
            points.retain(|_| mask.next() != Some(0.0));
        }
        Ok(points)
    }

    /// The first three columns, the rows of a 3×N matrix, or the fields x, y and z.
    fn stored_points(&self, item: Option<usize>) -> Result<Vec<[f64; 3]>> {
        let (array, item) = self.locate(item)?;
        if let Element::Record(fields) = &array.header.element {
            let columns =
                find_axes(fields.iter().map(|(name, _)| name.as_str()))?.map(|at| fields[at].1);
            return array.with_bytes(item, |bytes| {
                let count = bytes.len() / array.header.element_size.max(1);
                ensure_point_count(count)?;
                Ok(gather_points(bytes, columns, count))
            });
        }
        array.header.scalar()?;
        let (count, along) = match matrix_shape(array, item)? {
            [count, 3..=MAX_COLUMNS] => (count, Axis(0)),
            [3, count] if count > MAX_COLUMNS => (count, Axis(1)),
            _ => refuse!(
                Images: "its shape is {:?}, where a cloud has 3 to {MAX_COLUMNS} columns",
                array.header.shape
            ),
        };
        ensure_point_count(count)?;
        let matrix =
            array.read(item, |value| value)?.into_dimensionality::<Ix2>().map_err(invalid)?;
        Ok(matrix.axis_iter(along).map(|point| [point[0], point[1], point[2]]).collect())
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

/// A weight for each of the `count` descriptors or points in `values`, or in one item of it.
fn read_weights(
    weights: &Array,
    values: &Array,
    item: Option<usize>,
    count: usize,
) -> Result<Array1<f32>> {
    let found = &weights.header.shape;
    let wanted = &[&values.header.shape[..usize::from(item.is_some())], &[count]].concat()[..];
    let fits = matches!(found.strip_prefix(wanted), Some([] | [1]));
    ensure!(fits, Input, "the weights have the shape {found:?}, where {wanted:?} is wanted");
    Ok(weights.read(item, |weight| weight as f32)?.into_iter().collect())
}
