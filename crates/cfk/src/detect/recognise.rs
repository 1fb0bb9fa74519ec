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
