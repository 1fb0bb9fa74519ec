//! NumPy arrays, read where they lie.

use cfk::ndarray::{Array1, ArrayView, CowArray, Dimension, Ix2, Zip};
use numpy::prelude::*;
use numpy::{Element, PyArray, PyUntypedArray};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

/// An array of one of the types that are read without a conversion by NumPy.
pub enum Numbers<'a, D: Dimension> {
    F32(ArrayView<'a, f32, D>),
    F64(ArrayView<'a, f64, D>),
    U8(ArrayView<'a, u8, D>),
    U16(ArrayView<'a, u16, D>),
}

/// Evaluates `$body` with the view that `$numbers` holds, whatever its type.
macro_rules! with_view {
    ($numbers:expr, $view:ident => $body:expr) => {
        match $numbers {
            $crate::arrays::Numbers::F32($view) => $body,
            $crate::arrays::Numbers::F64($view) => $body,
            $crate::arrays::Numbers::U8($view) => $body,
            $crate::arrays::Numbers::U16($view) => $body,
        }
    };
}
pub(crate) use with_view;

impl<D: Dimension> Numbers<'_, D> {
    pub fn shape(&self) -> &[usize] {
        with_view!(self, view => view.shape())
    }

    /// The values as float32, which are copied only if they are of another type.
    pub fn floats(&self) -> CowArray<'_, f32, D> {
        match self {
            Self::F32(view) => view.view().into(),
            Self::F64(view) => view.mapv(|value| value as f32).into(),
            Self::U8(view) => view.mapv(f32::from).into(),
            Self::U16(view) => view.mapv(f32::from).into(),
        }
    }
}

impl Numbers<'_, Ix2> {
    /// The rows less `origin`, as float32. Float64 values far from 0 then keep their detail.
    pub fn floats_from(&self, origin: Option<&Array1<f64>>) -> CowArray<'_, f32, Ix2> {
        let fitting = |origin: &&Array1<f64>| origin.len() == self.shape()[1];
        let Some(origin) = origin.filter(fitting) else { return self.floats() };
        with_view!(self, view => {
            let pairs = Zip::from(view).and_broadcast(origin);
            pairs.map_collect(|&value, origin| (wide(value) - origin) as f32).into()
        })
    }
}

pub fn wide(value: impl Into<f64>) -> f64 {
    value.into()
}

/// Keeps an array, or its conversion, alive for as long as it is read.
pub struct Held<'py> {
    array: Bound<'py, PyUntypedArray>,
    /// Whether it was given as floating-point numbers.
    pub is_float: bool,
}

/// Takes anything that NumPy makes an array of real numbers of.
impl<'py> FromPyObject<'_, 'py> for Held<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array = match object.cast_exact::<PyUntypedArray>() {
            Ok(array) => array.to_owned(),
            Err(_) => {
                let numpy = object.py().import("numpy")?;
                if numpy.getattr("ma")?.call_method1("is_masked", (object,))?.is_truthy()? {
                    return Err(PyTypeError::new_err("masked values must be filled or removed"));
                }
                numpy.call_method1("asarray", (object,))?.cast_into()?
            }
        };
        let dtype = array.dtype();
        let direct = array.is_aligned() && dtype.is_native_byteorder() != Some(false);
        let array = match (dtype.kind(), dtype.itemsize()) {
            (b'f', 4 | 8) | (b'u', 1 | 2) if direct => array,
            (b'b', _) => array.call_method1("astype", ("uint8",))?.cast_into()?,
            (b'f' | b'u' | b'i', _) => array.call_method1("astype", ("float64",))?.cast_into()?,
            _ => return Err(PyTypeError::new_err(format!("numbers are wanted, not {dtype}"))),
        };
        Ok(Self { array, is_float: dtype.kind() == b'f' })
    }
}

impl Held<'_> {
    pub fn dimensions(&self) -> usize {
        self.array.ndim()
    }

    /// An `[H, W, 1]` array as `[H, W]`, and any other as it is.
    pub fn without_lone_channel(mut self) -> PyResult<Self> {
        if matches!(self.array.shape(), [_, _, 1]) {
            self.array = self.array.call_method1("squeeze", (2,))?.cast_into()?;
        }
        Ok(self)
    }

    /// The array, if it has `D` dimensions. `wanted` describes it, for the error.
    pub fn numbers<D: Dimension + 'static>(&self, wanted: &str) -> PyResult<Numbers<'_, D>> {
        let numbers = (self.view().map(Numbers::F32))
            .or_else(|| self.view().map(Numbers::F64))
            .or_else(|| self.view().map(Numbers::U8))
            .or_else(|| self.view().map(Numbers::U16));
        numbers.ok_or_else(|| self.unlike(wanted))
    }

    pub fn unlike(&self, wanted: &str) -> PyErr {
        let shape = self.array.shape();
        PyValueError::new_err(format!("{wanted} is wanted, not this one of shape {shape:?}"))
    }

    pub fn view<T: Element + 'static, D: Dimension + 'static>(
        &self,
    ) -> Option<ArrayView<'_, T, D>> {
        let array = self.array.cast::<PyArray<T, D>>().ok()?;
        // SAFETY: the array is aligned and outlives the view, and this module writes to no input.
        // As with NumPy's own functions, other threads must leave it alone during the call.
        // Tracked borrows would take time quadratic in the number of slices of one array.
        Some(unsafe { array.as_array() })
    }
}
