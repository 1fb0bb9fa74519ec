//! Camera files, and the images that their values are for.

mod document;

use std::collections::HashMap;
use std::path::Path;

use cfk_core::{Frame, Intrinsics, Result, ensure};
use serde_json::Value;

use crate::arrays::{Array, CAMERA_NAMES, is_array_file};
use crate::content::{invalid, parse_file, quote, text};

// Names are compared in lower case, without `_` or ORB-SLAM's `Camera.`. The earliest counts.
/// ROS's projection is that of the rectified image, which depth is.
const MATRICES: &[&str] = &[
    "projectionmatrix",
    "p",
    "cameramatrix",
    "k",
    "intrinsicmatrix",
    "camk",
    "intrinsics",
    "mcalibrationdepthintrinsic",
];
const SCALARS: [&[&str]; 4] = [
    &["fxdepth", "fx", "flx"],
    &["fydepth", "fy", "fly"],
    &["mxdepth", "cx", "ppx"],
    &["mydepth", "cy", "ppy"],
];
const WIDTHS: &[&str] = &[
    "width",
    "imagewidth",
    "imgwidth",
    "imwidth",
    "framewidth",
    "w",
    "depthwidth",
    "mdepthwidth",
    "resolutionx",
    "resx",
];
const HEIGHTS: &[&str] = &[
    "height",
    "imageheight",
    "imgheight",
    "imheight",
    "frameheight",
    "h",
    "depthheight",
    "mdepthheight",
    "resolutiony",
    "resy",
];
/// Members that hold both sides.
const SIZES: &[&str] = &[
    "intrinsicmatrixreferencedimensions",
    "resolution",
    "imagesize",
    "imgsize",
    "imsize",
    "framesize",
    "imageshape",
    "imgshape",
    "size",
    "image",
];

/// What a camera file says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Calibration {
    /// The camera.
    pub intrinsics: Intrinsics,
    /// The (height, width) of the image that it is for, where that is known.
    pub size: Option<(usize, usize)>,
}

/// Reads a camera file of ROS, OpenCV, Open3D, RealSense, BOP or ScanNet, or a bare matrix.
pub fn read_calibration(path: &Path) -> Result<Calibration> {
    if is_array_file(path) {
        let intrinsics = from_array(&Array::only_in(path, CAMERA_NAMES)?);
        return Ok(Calibration {
            intrinsics: intrinsics.map_err(|error| error.in_file(path))?,
            size: None,
        });
    }
    parse_file(path, |bytes| {
        find(&document::parse(&text(bytes))?)?.ok_or_else(|| {
            invalid("it has no camera_matrix, K or intrinsic_matrix that lists numbers, nor fx, fy, cx and cy")
        })
    })
}

/// The camera that [`read_calibration`] finds, at the size that the file is for.
pub fn read_intrinsics(path: &Path) -> Result<Intrinsics> {
    read_calibration(path).map(|calibration| calibration.intrinsics)
}

pub fn from_array(array: &Array) -> Result<Intrinsics> {
    let shape = &array.header.shape;
    let is_small = array.header.data.len() <= 16 * size_of::<f64>();
    ensure!(is_small, Input, "an array of the shape {shape:?} is not a pinhole camera matrix");
    from_matrix(&Vec::from_iter(array.read(None, |value| value)?))
}

impl Calibration {
    /// The camera of a depth image of this (height, width), which has no corner and so may be a
    /// whole frame at any resolution, or a crop. `is_among_crops` is asked only where that matters.
    pub(crate) fn camera_for(
        &self,
        size: (usize, usize),
        is_among_crops: impl Fn() -> bool,
    ) -> Result<Intrinsics> {
        let Self { intrinsics, .. } = *self;
        let Some(stated) = self.size else {
            // The principal point still tells the shape of the image that it is for.
            let shape = |height: f32, width: f32| (width / height).ln();
            let is_same_view =
                (shape(intrinsics.cy, intrinsics.cx) - shape(size.0 as f32, size.1 as f32)).abs()
                    < 0.05;
            let fits = intrinsics.validate_for(size);
            let is_wrong =
                fits.is_err() && is_same_view && Frame::is_sensor_sized(size) && !is_among_crops();
            return if is_wrong { fits.map(|()| intrinsics) } else { Ok(intrinsics) };
        };
        let could_be_crop = size.0 <= stated.0 && size.1 <= stated.1;
        if size == stated || could_be_crop && is_among_crops() {
            return Ok(intrinsics);
        }
        if Frame::have_one_shape(size, stated) {
            return Ok(intrinsics.resized(stated, size));
        }
        ensure!(
            could_be_crop && !Frame::is_sensor_sized(size),
            Input(Intrinsics),
            "the depth image is {}×{} and the camera is for {}×{}, which is another shape; \
             give the camera of this image or, if it is a crop, its corner",
            size.1,
            size.0,
            stated.1,
            stated.0
        );
        Ok(intrinsics)
    }
}

/// The camera that `value` describes, or the only one among its members.
fn find(value: &Value) -> Result<Option<Calibration>> {
    let Some(members) = value.as_object() else { return Ok(None) };
    let fields = Fields::of(value);
    if let Some(intrinsics) = fields.intrinsics()? {
        return Ok(Some(fields.delivered(intrinsics)));
    }
    let mut found: Option<(&str, Calibration)> = None;
    for (name, member) in members {
        let Some(own) = find(member)? else { continue };
        let (other, first) = *found.get_or_insert((name, own));
        ensure!(
            own == first,
            Input,
            "it holds several cameras, such as {} and {}; keep one",
            quote(other),
            quote(name)
        );
    }
    Ok(found.map(|(_, found)| Calibration {
        size: found.size.or(fields.size(&found.intrinsics)),
        ..found
    }))
}

/// The members of one object.
struct Fields<'a>(HashMap<String, &'a Value>);

impl<'a> Fields<'a> {
    fn of(value: &'a Value) -> Self {
        let plain = |name: &str| {
            name.to_lowercase()
                .trim_start_matches("camera.")
                .trim_start_matches("camera1.")
                .replace('_', "")
        };
        Self(
            value
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| (plain(name), value))
                .collect(),
        )
    }

    fn number(&self, names: &[&str]) -> Option<f64> {
        names.iter().find_map(|name| number(self.0.get(*name)?))
    }

    fn intrinsics(&self) -> Result<Option<Intrinsics>> {
        let matrices =
            Vec::from_iter(MATRICES.iter().filter_map(|name| entries(self.0.get(*name)?)));
        // ROS fills with zeros what it does not know.
        let is_set = |matrix: &&Vec<f64>| matrix.len() >= 4 && matrix[0] != 0.0;
        match (matrices.iter().find(is_set), SCALARS.map(|names| self.number(names))) {
            (Some(matrix), _) => from_matrix(matrix).map(Some),
            (_, [Some(fx), Some(fy), Some(cx), Some(cy)]) => {
                from_matrix(&[fx, fy, cx, cy]).map(Some)
            }
            _ => matrices.last().map(|matrix| from_matrix(matrix)).transpose(),
        }
    }

    /// The (height, width) of the image that `camera` is for.
    fn size(&self, camera: &Intrinsics) -> Option<(usize, usize)> {
        let whole = |[height, width]: [f64; 2]| {
            let is_side = |side: f64| (1.0..=1e6).contains(&side);
            (is_side(height) && is_side(width)).then_some((height as usize, width as usize))
        };
        let sides = |heights: &[&str], widths: &[&str]| {
            whole([self.number(heights)?, self.number(widths)?])
        };
        let named = sides(HEIGHTS, WIDTHS);
        let listed = |member: &Value| match entries(member).as_deref() {
            // OpenCV lists the width first and NumPy the height; the principal point tells which.
            Some(&[a, b] | &[a, b, 1.0 | 3.0]) => {
                whole(if (a > b) == (camera.cx > camera.cy) { [b, a] } else { [a, b] })
            }
            _ if member.is_object() => Fields::of(member).size(camera),
            _ => None,
        };
        let counted = sides(&["rows"], &["cols"]);
        let mut sizes = SIZES.iter().filter_map(|name| listed(self.0.get(*name)?)).chain(counted);
        // A chessboard has a size too.
        named.or(sizes.find(|size| size.0 as f32 > camera.cy && size.1 as f32 > camera.cx))
    }

    /// The camera of the images that are delivered: ROS cuts out a region, and then bins it.
    fn delivered(&self, mut intrinsics: Intrinsics) -> Calibration {
        let mut size = self.size(&intrinsics);
        if let Some(region) = self.0.get("roi").map(|region| Self::of(region))
            && let Some(region_size) = region.size(&intrinsics)
        {
            intrinsics.cx -= region.number(&["xoffset"]).unwrap_or(0.0) as f32;
            intrinsics.cy -= region.number(&["yoffset"]).unwrap_or(0.0) as f32;
            size = Some(region_size);
        }
        let [down, across] = ["binningy", "binningx"]
            .map(|name| (self.number(&[name]).unwrap_or(1.0) as usize).max(1));
        if (down, across) != (1, 1) {
            intrinsics = intrinsics.resized((down, across), (1, 1));
            size = size.map(|(height, width)| (height.div_ceil(down), width.div_ceil(across)));
        }
        Calibration { intrinsics, size }
    }
}

/// The numbers in a list, a list of rows, or OpenCV's `data`.
fn entries(matrix: &Value) -> Option<Vec<f64>> {
    let rows = matrix.get("data").unwrap_or(matrix).as_array()?;
    let cells =
        rows.iter().flat_map(|row| row.as_array().map_or(std::slice::from_ref(row), Vec::as_slice));
    cells.map(number).collect()
}

/// RealSense's tools quote their numbers.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

fn from_matrix(matrix: &[f64]) -> Result<Intrinsics> {
    // Open3D and Apple list a matrix by columns, and the rest by rows; the zeros tell which this is.
    let [fx, fy, cx, cy] = match *matrix {
        [fx, fy, cx, cy]
        | [fx, _, cx, 0.0, fy, cy, 0.0, 0.0, 1.0]
        | [fx, 0.0, 0.0, _, fy, 0.0, cx, cy, 1.0]
        | [fx, _, cx, _, 0.0, fy, cy, _, 0.0, 0.0, 1.0, _]
        | [fx, _, cx, _, 0.0, fy, cy, _, 0.0, 0.0, 1.0, _, 0.0, 0.0, 0.0, 1.0]
            // A pose, or values in fractions of the image, would be smaller.
            if fx.min(fy) > 1.0 && cx.max(cy) > 1.0 =>
        {
            [fx, fy, cx, cy].map(|value| value as f32)
        }
        _ => refuse!("{:?} is not a pinhole camera matrix in pixels", &matrix[..matrix.len().min(16)]),
    };
    let camera = Intrinsics { fx, fy, cx, cy };
    camera.validate().map_err(invalid)?;
    Ok(camera)
}
