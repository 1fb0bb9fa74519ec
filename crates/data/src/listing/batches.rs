//! The rows of a file that holds several sets or clouds.

use std::path::Path;

use super::names::canonical;
use crate::arrays::{Batch, is_array_file, is_hdf5_file};
use crate::{Kind, Row, Split};

/// Where a row's label and split came from.
pub enum Origin {
    /// They stand, whatever the file says.
    Manifest,
    /// Its folders, if any. The name is the label of a batch that has no other, as in `<split>/<label>.npy`.
    Path(Option<String>),
}

/// A row for each item of a batch. An unreadable file stays one row, which fails when loaded.
pub fn split_batch(mut row: Row, kind: Kind, origin: Origin) -> Vec<Row> {
    let Some(path) = row.path.clone().filter(|path| is_array_file(path)) else { return vec![row] };
    let batch = Batch::open(&path, kind).ok();
    let Some((items, batch)) = batch.and_then(|batch| Some((batch.items()?, batch))) else {
        return vec![row];
    };
    let mut labels = batch.labels();
    match origin {
        Origin::Manifest => labels = labels.filter(|_| row.label.is_none()),
        Origin::Path(name) => {
            row.label = row.label.or(name);
            // A NumPy file of one class is better called by its name than by its number.
            let is_named = row.label.is_some() && !is_hdf5_file(&path);
            labels =
                labels.filter(|labels| !is_named || labels.iter().any(|label| *label != labels[0]));
            row.split = row.split.or(labels.as_ref().and_then(|_| split_in_name(&path)));
        }
    }
    let item = |item: usize| Row {
        name: format!("{}[{item}]", row.name),
        item: Some(item),
        label: labels.as_ref().map(|labels| canonical(&labels[item])).or(row.label.clone()),
        ..row.clone()
    };
    (0..items).map(item).collect()
}

/// As in ModelNet40's `ply_data_train0.h5`.
fn split_in_name(path: &Path) -> Option<Split> {
    path.file_stem()?.to_str()?.split(|letter: char| !letter.is_alphabetic()).find_map(Split::named)
}
