//! Python's frames, descriptor sets and clouds as a [`Source`], converted as they are needed.

use std::collections::HashMap;

use cfk::formats::Dataset;
use cfk::formats::render::Collection;
use cfk::input::{
    Channels, Cloud, DepthUnit, DescriptorSet, Images, Intrinsics, Kind, Object, Row, Source,
    pixel_box,
};
use cfk::ndarray::{ArrayView3, Axis, Dimension, Ix1, Ix2};
use cfk::{Error, Frame, FrameExt};
use numpy::IntoPyArray;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};

use crate::arrays::{Held, Numbers, wide, with_view};
use crate::error::exception;
use crate::thread::on_this_thread;

/// A wider matrix is more likely a transposed cloud or a set of descriptors.
const MAX_CLOUD_COLUMNS: usize = 16;

/// The inputs of one call.
pub struct Inputs<'a> {
    kind: Kind,
    pub rows: Vec<Row>,
    views: Vec<View<'a>>,
}

impl Inputs<'_> {
    /// Gives `work` the items of `sequence` as inputs of one `kind`.
    pub fn with<T>(
        sequence: &Bound<PyAny>,
        kind: Kind,
        work: impl FnOnce(Inputs) -> PyResult<T>,
    ) -> PyResult<T> {
        let name = |index| format!("X[{index}]");
        let blame = |index, error: PyErr| {
            let py = sequence.py();
            PyErr::from_type(error.get_type(py), format!("{}: {}", name(index), error.value(py)))
        };
        let hold = |(index, item): (usize, PyResult<_>)| {
            Item::new(&item?, kind).map_err(|error| blame(index, error))
        };
        static COLLECT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let listed =
            COLLECT.import(sequence.py(), "cfk_gpu._inputs", "collect")?.call1((sequence,))?;
        let items: Vec<_> = listed.try_iter()?.enumerate().map(hold).collect::<PyResult<_>>()?;
        let views = items.iter().enumerate();
        let views = views.map(|(index, item)| item.view().map_err(|error| blame(index, error)));
        // Boxes of the same images are of one frame.
        let mut firsts = HashMap::new();
        let rows = items.iter().enumerate().map(|(index, item)| {
            let (bounds, item) = match item {
                Item::Frame { boxed: Some((bounds, images)), .. } => {
                    (Some(*bounds), Some(*firsts.entry(*images).or_insert(index)))
                }
                Item::Frame { .. } | Item::Rows { .. } => (None, None),
            };
            Row { name: name(index), bounds, item, ..Row::default() }
        });
        work(Inputs { kind, rows: rows.collect(), views: views.collect::<PyResult<_>>()? })
    }

    pub fn whole_frame(&self, row: usize) -> cfk::Result<Frame> {
        match &self.views[row] {
            View::Frame(frame) => frame.load(),
            View::Rows { .. } => Err(Error::input("it is not a frame")),
        }
    }

    /// The number of values to work on. Frames are resized, so even small ones count as many.
    pub fn values(&self) -> usize {
        let values = |view: &View| match view {
            View::Frame(_) => usize::MAX,
            View::Rows { values, .. } => values.shape().iter().product(),
        };
        self.views.iter().map(values).fold(0, usize::saturating_add)
    }
}

impl Source for Inputs<'_> {
    fn kind(&self) -> Kind {
        self.kind
    }

    fn rows(&self) -> &[Row] {
        &self.rows
    }

    fn frame(&self, row: usize, images: Images) -> cfk::Result<Frame> {
        match self.rows[row].bounds {
            Some(bounds) => self.object(row, &Object::Box(bounds), images),
            None => Ok(images.keep(self.whole_frame(row)?)),
        }
    }

    fn object(&self, row: usize, object: &Object, images: Images) -> cfk::Result<Frame> {
        Ok(images.keep(object.crop(&self.whole_frame(row)?)?))
    }

    fn set(&self, row: usize) -> cfk::Result<DescriptorSet<'_>> {
        let View::Rows { values, weights } = &self.views[row] else {
            return Err(Error::input("it is not a descriptor set"));
        };
        let set = DescriptorSet::new(values.floats())?;
        weights.iter().try_fold(set, |set, weights| set.with_weights(weights.floats()))
    }

    fn cloud(&self, row: usize) -> cfk::Result<Cloud> {
        match &self.views[row] {
            View::Rows { values, weights: None }
                if (3..=MAX_CLOUD_COLUMNS).contains(&values.shape()[1]) =>
            {
                let points: Vec<[f64; 3]> = with_view!(values, view => {
                    let point = |row| [0, 1, 2].map(|axis| wide(view[[row, axis]]));
                    (0..view.nrows()).map(point).collect()
                });
                Cloud::of_all(&Cloud::readings(points))
            }
            _ => Err(Error::input(format!(
                "it is not an array of points with 3 to {MAX_CLOUD_COLUMNS} columns"
            ))),
        }
    }
}

/// One input, whose arrays are kept alive.
enum Item<'py> {
    Frame {
        images: [Option<Held<'py>>; 3],
        /// Its box, and the addresses of its colour and depth.
        boxed: Option<([i32; 4], [usize; 2])>,
        corner: Option<[f32; 2]>,
        camera: Option<[f32; 4]>,
        depth_scale: Option<f64>,
    },
    Rows {
        values: Held<'py>,
        weights: Option<Held<'py>>,
    },
}

impl<'py> Item<'py> {
    fn new(item: &Bound<'py, PyAny>, kind: Kind) -> PyResult<Self> {
        if kind == Kind::Frames {
            if !item.hasattr("_images")? {
                let given = item.get_type().name()?;
                return Err(PyTypeError::new_err(format!("a Frame is wanted, not {given}")));
            }
            let images = item.call_method0("_images")?;
            let image = |index| images.get_item(index)?.extract::<Option<Held>>();
            let plane = |index| image(index)?.map(Held::without_lone_channel).transpose();
            let address = |name| item.getattr(name).map(|image| image.as_ptr().addr());
            let addresses = [address("color")?, address("depth")?];
            let edges: Option<[f64; 4]> = item.getattr("box")?.extract()?;
            let bounds = edges.map(pixel_box).transpose().map_err(exception)?;
            return Ok(Self::Frame {
                boxed: bounds.map(|bounds| (bounds, addresses)),
                images: [image(0)?, plane(1)?, plane(2)?],
                camera: item.call_method0("_camera")?.extract()?,
                corner: item.getattr("corner")?.extract()?,
                depth_scale: item.getattr("depth_scale")?.extract()?,
            });
        }
        if let Some(pair) = item.cast::<PyTuple>().ok().filter(|tuple| tuple.len() == 2) {
            let values = pair.get_item(0)?.extract::<Held>()?;
            if values.dimensions() == 2 {
                return Ok(Self::Rows { values, weights: pair.get_item(1)?.extract()? });
            }
        }
        Ok(Self::Rows { values: item.extract()?, weights: None })
    }

    fn view(&self) -> PyResult<View<'_>> {
        fn optional<'a, D: Dimension + 'static>(
            held: &'a Option<Held>,
            wanted: &str,
        ) -> PyResult<Option<Numbers<'a, D>>> {
            held.as_ref().map(|held| held.numbers(wanted)).transpose()
        }
        Ok(match self {
            Self::Rows { values, weights } => View::Rows {
                values: values.numbers("an [N, D] array")?,
                weights: optional(weights, "an [N] array of weights")?,
            },
            Self::Frame { images: [color, depth, mask], corner, camera, depth_scale, .. } => {
                View::Frame(Box::new(FrameView {
                    color: color.as_ref().map(color_view).transpose()?,
                    depth: optional(depth, "an [H, W] array of depth")?,
                    mask: optional(mask, "an [H, W] array for the mask")?,
                    corner: *corner,
                    camera: camera.map(|[fx, fy, cx, cy]| Intrinsics { fx, fy, cx, cy }),
                    depth_scale: *depth_scale,
                    depth_is_float: depth.as_ref().is_some_and(|depth| depth.is_float),
                }))
            }
        })
    }
}

fn color_view<'a>(color: &'a Held) -> PyResult<ArrayView3<'a, u8>> {
    let gray = || color.view::<u8, Ix2>().map(|gray| gray.insert_axis(Axis(2)));
    color.view().or_else(gray).ok_or_else(|| color.unlike("a uint8 [H, W, 3] array of colour"))
}

/// One input, which any thread can read.
enum View<'a> {
    Frame(Box<FrameView<'a>>),
    Rows { values: Numbers<'a, Ix2>, weights: Option<Numbers<'a, Ix1>> },
}

struct FrameView<'a> {
    color: Option<ArrayView3<'a, u8>>,
    depth: Option<Numbers<'a, Ix2>>,
    mask: Option<Numbers<'a, Ix2>>,
    corner: Option<[f32; 2]>,
    camera: Option<Intrinsics>,
    depth_scale: Option<f64>,
    depth_is_float: bool,
}

impl FrameView<'_> {
    fn load(&self) -> cfk::Result<Frame> {
        let mask = self.mask.as_ref().map(|mask| mask.floats());
        let mask = mask.map(|mask| mask.as_standard_layout().mapv(|value| value != 0.0));
        let mut frame =
            Frame { mask, corner: self.corner, camera: self.camera, ..Frame::default() };
        if let Some(color) = self.color {
            let channels = match color.dim().2 {
                1 => Channels::Gray,
                4 => Channels::Rgba,
                _ => Channels::Rgb,
            };
            frame = frame.with_color(color, channels)?;
        }
        if let Some(Numbers::U8(_)) = self.depth {
            let cause = "its depth is 8-bit, which holds no distances; use 16-bit or float depth";
            return Err(Error::input(cause));
        }
        if let Some(depth) = &self.depth {
            let unit = DepthUnit::given_or_assumed(self.depth_scale, self.depth_is_float)
                .map_err(Error::input)?;
            frame.depth = Some(with_view!(depth, view => unit.convert(view.view()))?);
        }
        Ok(Frame { depth_unit_assumed: self.depth_scale.is_none(), ..frame })
    }
}

/// Rendered frames: for each, the fields of a `Frame`, a label and the name of the object.
#[pyfunction]
#[expect(clippy::type_complexity)]
pub fn render(
    py: Python<'_>,
    categories: usize,
    instances: usize,
    frames: usize,
    seed: u64,
) -> PyResult<Vec<(Bound<'_, PyDict>, Option<String>, Option<String>)>> {
    let collection = Collection { categories, instances, frames, seed };
    let dataset = Dataset::rendered(collection).map_err(exception)?;
    let render = |row: &Row| {
        py.check_signals()?;
        let frame = on_this_thread(py, || dataset.frame(row, Images::Both))?;
        let fields = PyDict::new(py);
        fields.set_item("color", frame.color.map(|color| color.into_pyarray(py)))?;
        let millimetres = frame.depth.map(|depth| depth.mapv(|depth| depth.round() as u16));
        fields.set_item("depth", millimetres.map(|depth| depth.into_pyarray(py)))?;
        fields.set_item("mask", frame.mask.map(|mask| mask.into_pyarray(py)))?;
        fields.set_item("corner", frame.corner.map(|[x, y]| (x, y)))?;
        Ok((fields, row.label.clone(), row.instance.clone()))
    };
    dataset.rows.iter().map(render).collect()
}
