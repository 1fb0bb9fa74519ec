//! A whole model, from an input to its vector and its fused scores, with no backend's help.
//!
//! The cues have the constants that `docs/tuned.md` gives, which are those of a new model.

use cfk_core::{Cloud, Error, Frame, Result};
use cfk_model::{Cue, CueModel, Features, Head, Model};
use ndarray::{Array1, Array2};

use crate::arrays::narrow;
use crate::auxiliary;
use crate::encode::{clouds, fisher, frames, score};

/// What a model must make of one input.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The vectors of all parts, one after another.
    pub vector: Array1<f32>,
    /// Each class's fused score; none if the model has no head.
    pub scores: Array1<f32>,
}

impl Answer {
    /// For a model of frames.
    pub fn for_frame(model: &Model, frame: &Frame) -> Result<Self> {
        Self::new(model, |features| match features {
            Features::Cfk(model) => frames::Encoder { model: model.clone() }.frame_vectors(frame),
            Features::Cue(cue) => cue_vector(cue, describe_frame(&cue.cue, frame)),
            _ => Err(no_reference(features.method())),
        })
    }

    /// For a model of 3DmFV.
    pub fn for_cloud(model: &Model, cloud: &Cloud) -> Result<Self> {
        Self::new(model, |features| match features {
            Features::Grid(settings) => Ok(vec![clouds::Encoder::new(settings.grid).vector(cloud)]),
            Features::Cue(cue) => cue_vector(cue, describe_cloud(&cue.cue, cloud)),
            _ => Err(no_reference(features.method())),
        })
    }

    fn new(model: &Model, encode: impl Fn(&Features) -> Result<Vec<Vec<f64>>>) -> Result<Self> {
        let members = model.features.members().iter().map(encode);
        let parts = members.collect::<Result<Vec<_>>>()?.concat();
        let scores = model.head.as_ref().map(|head| fused(head, &parts)).unwrap_or_default();
        Ok(Self { vector: narrow(&Array1::from(parts.concat())), scores: narrow(&scores) })
    }
}

fn describe_frame(cue: &Cue, frame: &Frame) -> Option<Array2<f64>> {
    match cue {
        Cue::Tint(tint) => {
            let depth = frame.depth.as_ref().filter(|_| tint.camera.is_some());
            let object = depth.map(|depth| auxiliary::object_mask(depth, frame.mask.as_ref()));
            Some(auxiliary::tint(frame.color.as_ref()?, object.as_ref()))
        }
        Cue::Size(size) => auxiliary::size(frame, frame.camera_or(&size.camera)),
        _ => None,
    }
}

fn describe_cloud(cue: &Cue, cloud: &Cloud) -> Option<Array2<f64>> {
    match cue {
        Cue::Axes(_) => Some(auxiliary::axes(cloud)),
        Cue::Rings(_) => Some(auxiliary::rings(cloud)),
        _ => None,
    }
}

fn cue_vector(model: &CueModel, descriptors: Option<Array2<f64>>) -> Result<Vec<Vec<f64>>> {
    let descriptors = descriptors.ok_or_else(|| no_reference(model.cue.name()))?;
    let weights = Array1::ones(descriptors.nrows());
    Ok(vec![fisher::vector(&model.fisher, descriptors, &weights)])
}

fn fused(head: &Head, parts: &[Vec<f64>]) -> Array1<f64> {
    let mut fused = Array1::zeros(head.labels.len());
    for ((scorer, &weight), vector) in head.scorers.iter().zip(&head.fusion_weights).zip(parts) {
        fused += &(f64::from(weight) * score::linear(scorer, vector));
    }
    fused
}

fn no_reference(name: &str) -> Error {
    Error::Model(format!("the reference has no {name} for this input"))
}
