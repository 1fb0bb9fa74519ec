//! Point clouds and meshes.

mod geometry;
mod header;
mod las;
mod pcd;
mod ply;
mod raw;
mod table;
mod text_mesh;

use std::path::Path;

use cfk_core::{Frame, Intrinsics, Result, memory};
use cfk_vision::prepare;

pub use geometry::Geometry;
pub use header::{MAX_COLUMNS, ensure_point_count, find_axes};
pub use pcd::Pcd;
pub use table::looks_like_points;
pub use table::named_axes;

use crate::content::{extension, parse_file, size_of_file, text};

/// Extensions that mean a cloud or a mesh, and nothing else.
const OWN_EXTENSIONS: &[&str] =
    &["ply", "pcd", "off", "obj", "stl", "las", "laz", "xyz", "xyzn", "xyzrgb", "pts"];
/// Extensions of text that may or may not be a table of points.
pub const TEXT_EXTENSIONS: &[&str] = &["csv", "tsv", "txt", "asc"];

pub fn holds_only_points(path: &Path) -> bool {
    OWN_EXTENSIONS.contains(&extension(path).as_str())
}

/// Reads the format that the extension names; `columns` is for a `.bin`.
pub fn read(path: &Path, columns: Option<usize>) -> Result<Geometry> {
    memory::ensure_within_limit(size_of_file(path)?)?;
    parse_file(path, |bytes| match extension(path).as_str() {
        "ply" => ply::parse(bytes),
        "pcd" => Pcd::parse(bytes)?.points().map(Geometry::from),
        "las" | "laz" => las::parse(bytes).map(Geometry::from),
        "off" => text_mesh::parse_off(&text(bytes)),
        "obj" => text_mesh::parse_obj(&text(bytes)),
        "stl" => raw::parse_stl(bytes),
        "bin" => raw::parse_bin(bytes, path, columns).map(Geometry::from),
        other if OWN_EXTENSIONS.contains(&other) || TEXT_EXTENSIONS.contains(&other) => {
            table::parse(&text(bytes)).map(Geometry::from)
        }
        _ => refuse!(
            "its extension is none of npy, npz, h5, hdf5, bin, {}",
            [OWN_EXTENSIONS, TEXT_EXTENSIONS].concat().join(", ")
        ),
    })
}

/// The pixels of a frame that have a depth and are not masked out, in metres.
pub fn from_depth(frame: &Frame) -> Option<Geometry> {
    let depth = frame.depth.as_ref()?;
    let (height, width) = depth.dim();
    let camera = frame.camera;
    // An image that holds the given principal point is a full frame, not a crop.
    let is_full =
        camera.is_some_and(|camera| camera.cx < width as f32 && camera.cy < height as f32);
    let corner = frame.corner.or(is_full.then_some([0.0; 2]));
    let xyz = prepare::back_project(depth.view(), &camera.unwrap_or(Intrinsics::KINECT), corner);
    let on_object = |row: usize, column: usize| {
        frame
            .mask
            .as_ref()
            .is_none_or(|mask| mask[[row * mask.nrows() / height, column * mask.ncols() / width]])
    };
    let points = depth
        .indexed_iter()
        .filter(|&((row, column), &depth)| Frame::is_distance(depth) && on_object(row, column))
        .map(|((row, column), _)| {
            [0, 1, 2].map(|axis| f64::from(xyz[[axis, row, column]]) / 1000.0)
        });
    Some(points.collect::<Vec<_>>().into())
}
