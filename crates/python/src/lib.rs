//! `cfk_gpu._native`: NumPy arrays in and out of the library. `_native.pyi` has the signatures.

mod arrays;
mod cache;
mod detect;
mod error;
mod inputs;
mod lesson;
mod mixture;
mod model;
mod parameters;
mod runtime;
mod thread;

// The caches rely on the GIL to keep a fork from finding them locked.
#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::detect::Detector;
    #[pymodule_export]
    use crate::inputs::render;
    #[pymodule_export]
    use crate::mixture::{fisher_vector, fit_gmm};
    #[pymodule_export]
    use crate::model::Model;
}
