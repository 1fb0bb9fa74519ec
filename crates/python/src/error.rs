//! The library's errors as Python's exceptions.

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// The command line's options that messages mention, and what they are called here.
const OPTIONS: [(&str, &str); 3] =
    [("--depth-scale", "depth_scale"), ("--modalities", "modalities"), ("--memory", "max_memory")];

pub fn exception(error: cfk::Error) -> PyErr {
    let rename = |message: String, (option, name)| message.replace::<&str>(option, name);
    let message = OPTIONS.into_iter().fold(error.to_string(), rename);
    match error {
        cfk::Error::Device(_) => PyRuntimeError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}
