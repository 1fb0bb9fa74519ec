//! The names of what a user can choose, so that each front end can call them by its own.

use std::fmt;

macro_rules! settings {
    ($($setting:ident: $words:literal,)+) => {
        /// A choice that an [`Error`](crate::Error) is about, or that would mend it. It displays in plain words.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Setting {
            $(#[doc = concat!("In messages, \"", $words, "\".")] $setting,)+
        }

        impl fmt::Display for Setting {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.pad(match self {
                    $(Self::$setting => $words,)+
                })
            }
        }
    };
}

settings! {
    Method: "the method",
    Without: "leaving out additions",
    Modalities: "the choice of modalities",
    ImageSize: "the image size",
    PatchSize: "the patch size",
    Filters: "the number of filters",
    Dimensions: "the number of dimensions",
    Gaussians: "the number of Gaussians",
    Pyramid: "the choice of a pyramid",
    Patches: "the number of patches",
    Descriptors: "the number of descriptors for each Gaussian",
    Grid: "the grid",
    Alpha: "alpha",
    Convention: "the convention",
    Blocks: "the choice of gradient components",
    L2: "the choice of L2 normalisation",
    Assignment: "the assignment",
    EmSteps: "the number of EM steps",
    Cost: "C",
    Gamma: "gamma",
    Folds: "the number of folds",
    Intrinsics: "the camera",
    Images: "a frame's images",
    DepthScale: "the depth scale",
    SunDepth: "SUN RGB-D's encoding of depth",
    ColorBits: "the number of bits of colour",
    Layout: "the layout of an array of points",
    Columns: "the number of columns",
    MeshSamples: "the number of mesh samples",
    LabelLevel: "the level of the labels' folders",
    Clouds: "reading inputs as clouds",
    Kernels: "the choice of kernels",
    Memory: "the memory limit",
    Scratch: "the scratch folder",
}
