//! Naming the objects that were found.

use cfk_core::{Error, Frame, Result};
use cfk_model::Prediction;

use crate::encode::encoder::Encoder;

/// The familiarity up to which an object is taken for one that was not taught.
const UNKNOWN: f32 = 0.1;

/// The class of each crop, in one batch. One that is unknown, or cannot be classified, has none.
pub fn recognise(encoder: &Encoder, crops: &[Frame]) -> Result<Vec<Option<Prediction>>> {
    let is_known = |found: &Prediction| found.familiarity.is_none_or(|own| own > UNKNOWN);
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
