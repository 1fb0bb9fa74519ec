//! What a [`Model`] is made of: named [`Part`]s, their extractors and settings, and one [`Head`].
//!
//! ```
//! use cfk::model::{Features, GridSettings, Model};
//!
//! let model = Model::from(Features::Grid(GridSettings { grid: 4 }));
//! let part = &model.parts()[0];
//! assert_eq!((part.name, part.columns.clone()), ("3dmfv", 0..1280));
//! ```

pub use cfk_core::{
    Assignment, CfkModel, CfkSettings, Convention, FilterBank, FisherModel, FisherSettings, Gmm,
    GridSettings, Lattice, Linear, ModalityModel, Pca, Quantised, constants,
};
pub use cfk_model::{
    Calibration, Compact, Cue, CueModel, Emphasis, ExemplarSettings, Exemplars, Extractor,
    FORMAT_VERSION, Features, Group, Head, Joined, Kernel, Model, Part, PartExemplars, Prediction,
    Requirements, Span, View, cues,
};
