//! Naming the objects that were found.

use cfk_core::{Error, Frame, Result};
use cfk_model::Prediction;
use cfk_vision::overlap;

use crate::encode::encoder::Encoder;

/// The class of each crop, in one batch. One that is unknown, or cannot be classified, has none.
pub fn recognise(encoder: &Encoder, crops: &[Frame]) -> Result<Vec<Option<Prediction>>> {
    let calibration = encoder.head()?.calibration.as_ref();
    let is_known = |found: &Prediction| calibration.is_none_or(|own| own.is_taught(found.score));
    match encoder.classify_batch(crops) {
        Ok(all) => Ok(all.into_iter().map(|found| Some(found).filter(is_known)).collect()),
        Err(Error::Input { .. }) if crops.len() == 1 => Ok(vec![None]),
        Err(Error::Input { .. }) => {
            let (first, second) = crops.split_at(crops.len() / 2);
            Ok([recognise(encoder, first)?, recognise(encoder, second)?].concat())
        }
        Err(other) => Err(other),
    }
}

/// Non-maximum suppression: of two objects of one class that lie mostly in one box, the one with
/// the lower score is a piece of the other, and loses its class.
pub fn suppress(boxes: &[[i32; 4]], predictions: &mut [Option<Prediction>]) {
    for object in 0..boxes.len() {
        let Some(own) = &predictions[object] else { continue };
        let is_whole = |(other, &bounds): (&Option<Prediction>, _)| {
            let is_better =
                |other: &Prediction| other.label == own.label && other.score > own.score;
            other.as_ref().is_some_and(is_better) && overlap(bounds, boxes[object]) > 0.7
        };
        if predictions.iter().zip(boxes).any(is_whole) {
            predictions[object] = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use cfk_core::Precision;
    use cfk_vision::samples;

    use super::*;
    use crate::device::engine::Engine;
    use crate::device::options::Device;
    use crate::input::source::InMemory;
    use crate::job::options::Job;
    use crate::train::settings::overrides::Overrides;

    #[test]
    fn a_crop_that_cannot_be_classified_costs_the_others_nothing() {
        let mut crops = Vec::from_iter((0..6).map(|seed| samples::frame(30, 30, seed)));
        let source = InMemory::new(&crops).with_labels(&["a", "b"].repeat(3)).unwrap();
        let small = Overrides {
            image_size: Some(24),
            patch_size: Some(5),
            filters: Some(12),
            dimensions: Some(7),
            gaussians: Some(3),
            patches: Some(2000),
            ..Overrides::default()
        };
        let engine = Engine::new(Device::Cpu, Precision::Fast).unwrap();
        let trained = engine.train(&source, &small.training().unwrap(), Job::default()).unwrap();
        let encoder = engine.encoder(&trained.model).unwrap();
        let mut expected = recognise(&encoder, &crops).unwrap();
        assert!(expected.iter().flatten().count() > 1);
        (crops[4], expected[4]) = (Frame::default(), None);
        assert_eq!(recognise(&encoder, &crops).unwrap(), expected);
    }
}
