//! Formats that are little more than a run of float32 values: STL, and lidar `.bin` scans.

use std::path::Path;

use cfk_core::{Result, ensure};

use super::geometry::Geometry;
use super::header::{MAX_COLUMNS, ensure_point_count, ensure_room};
use super::text_mesh;
use crate::content::{extension, text};
use crate::scalar::{Column, Scalar, gather_points, unsigned_at};

pub fn parse_stl(bytes: &[u8]) -> Result<Geometry> {
    const HEADER: usize = 84;
    const TRIANGLE: usize = 50;
    // Binary files may start with "solid" too, but their count has a byte that no text has.
    let has_control_bytes = bytes.iter().take(HEADER).skip(HEADER - 4).any(|&byte| byte < b'\t');
    let head = text(&bytes[..bytes.len().min(HEADER)]).trim_start().to_lowercase();
    if head.starts_with("solid") && !has_control_bytes {
        return text_mesh::parse_stl(&text(bytes));
    }
    let count = unsigned_at(bytes, HEADER - 4, 4)?;
    ensure_room(count, TRIANGLE, &bytes[HEADER..])?;
    ensure_point_count(3 * count)?;
    let triangles = bytes[HEADER..].chunks(TRIANGLE).take(count);
    // Each starts with its normal, which is not needed.
    let corners = triangles.flat_map(|triangle| triangle[12..48].chunks(12));
    let points = corners.map(|corner| [0, 4, 8].map(|at| Scalar::F32.first(&corner[at..])));
    Ok(Geometry::from_corners(points.collect()))
}

/// Rows of float32. Only a count before them (ScanObjectNN) or nuScenes' name says how long they are.
pub fn parse_bin(bytes: &[u8], path: &Path, columns: Option<usize>) -> Result<Vec<[f64; 3]>> {
    let is_nuscenes = extension(&path.with_extension("")) == "pcd";
    let (rows, columns) = match (counted_columns(bytes), columns.or(is_nuscenes.then_some(5))) {
        (Some(stated), Some(given)) if stated != given => {
            refuse!(Columns: "it starts with a count of points that have {stated} columns, not {given}")
        }
        (Some(stated), _) => (&bytes[4..], stated),
        (None, Some(given)) => (bytes, given),
        (None, None) => {
            refuse!(Columns: "it does not say how many float32 columns its points have")
        }
    };
    let size = rows.len();
    ensure!(
        size.is_multiple_of(4 * columns),
        Input(Columns),
        "its {size} bytes are not whole points of {columns} float32 columns"
    );
    let count = size / (4 * columns);
    ensure_point_count(count)?;
    Ok(gather_points(rows, Column::leading(Scalar::F32, 4 * columns), count))
}

/// The length of a row, if the first value, a float or an integer, counts the rows after it.
fn counted_columns(bytes: &[u8]) -> Option<usize> {
    /// A smaller number could well be a coordinate.
    const FEWEST: f64 = 16.0;
    let values = (bytes.len() as f64 - 4.0) / 4.0;
    let counts = [Scalar::F32, Scalar::U32].map(|scalar| scalar.first(bytes));
    let count = counts
        .into_iter()
        .find(|&count| count >= FEWEST && count.fract() == 0.0 && values % count == 0.0)?;
    Some((values / count) as usize).filter(|columns| (3..=MAX_COLUMNS).contains(columns))
}
