//! Splits a whole RGB-D frame into objects, with no model.

mod colour;
mod enclosed;
mod field;
mod graph;
mod grid;
mod grouping;
mod growth;
mod moments;
mod occlusion;
mod patches;
pub mod placement;
pub mod segmentation;
mod stacks;
mod stages;
mod support;
mod upsample;
mod vector;
