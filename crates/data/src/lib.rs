//! The file formats and data set layouts of cfk-gpu.
//!
//! A [`Dataset`] lists inputs without loading them, and then loads any row from any thread.
//! A parser takes bytes and fails with `Error::Input`; its caller adds the file's name.

/// Returns early with an `Error::Input`. A leading `Columns:` names the setting that would mend it.
macro_rules! refuse {
    ($setting:ident: $($message:tt)+) => {
        return Err(cfk_core::Error::input(format!($($message)+)).with_setting(cfk_core::Setting::$setting))
    };
    ($($message:tt)+) => {
        return Err(cfk_core::Error::input(format!($($message)+)))
    };
}

mod arrays;
mod cache;
mod camera;
mod cloud;
mod content;
mod dataset;
mod features;
mod listing;
mod lzf;
mod options;
mod picture;
pub mod render;
mod scalar;
mod yaml;

pub use arrays::{is_array_file, read_gmm};
pub use camera::{Calibration, read_calibration, read_intrinsics};
pub use cfk_core::{Images, Kind, Row, Split};
pub use content::silence_contained_panics;
pub use dataset::Dataset;
pub use features::{Dtype, FeatureWriter, csv_text, write_npy};
pub use listing::{Source, read_trials};
pub use options::{Layout, ReadOptions};
pub use picture::{read_mask, to_rgb8};
