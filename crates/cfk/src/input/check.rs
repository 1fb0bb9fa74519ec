//! Holding inputs to what a model requires.

use cfk_core::{Error, Images, Kind, Result, Setting, median_depth};
use cfk_model::Requirements;
use rayon::prelude::*;

use super::batch::{Batch, Input, name_of};

/// The images that are worth decoding.
pub fn images(requirements: &Requirements) -> Images {
    match requirements {
        Requirements::Frames { modalities, .. } => Images::of(modalities),
        Requirements::Sets { .. } | Requirements::Clouds => Images::Both,
    }
}

/// Checks every input of `batch`, and says which one is bad.
pub fn check_batch(requirements: &Requirements, batch: Batch) -> Result<()> {
    check_kind(requirements, batch.kind())?;
    let fault = |index| {
        Some(check_at(requirements, batch, index).err()?.in_input(Some(index), &name_of(index)))
    };
    // A frame's check reads every pixel.
    let first = match batch {
        Batch::Frames([_, _, ..]) => (0..batch.len()).into_par_iter().find_map_first(fault),
        _ => (0..batch.len()).find_map(fault),
    };
    first.map_or(Ok(()), Err)
}

pub fn check_one<I: Input>(requirements: &Requirements, input: &I) -> Result<()> {
    let batch = I::batch(std::slice::from_ref(input));
    check_kind(requirements, batch.kind())?;
    check_at(requirements, batch, 0)
}

fn check_at(requirements: &Requirements, batch: Batch, index: usize) -> Result<()> {
    match (requirements, batch) {
        (Requirements::Frames { modalities, depth_range, camera }, Batch::Frames(frames)) => {
            frames[index].validate(modalities)?;
            if let Some(camera) = camera.filter(|_| Images::of(modalities) != Images::Color) {
                frames[index].validate_camera(&camera)?;
            }
            let is_checked = depth_range.is_some() && frames[index].depth_unit_assumed;
            let depth = is_checked.then(|| median_depth(&frames[index])).flatten();
            check_depth_unit(depth, frames[index].uncropped_depth, *depth_range)
        }
        (Requirements::Sets { dimensions }, Batch::Sets(sets)) => {
            sets[index].expect_dimensions(*dimensions)
        }
        // A cloud is valid by construction.
        _ => Ok(()),
    }
}

/// A cloud's points also serve as descriptors of three dimensions.
pub fn check_kind(requirements: &Requirements, given: Kind) -> Result<()> {
    if *requirements == (Requirements::Sets { dimensions: 3 }) && given == Kind::Clouds {
        return Ok(());
    }
    expect_kind(requirements.kind(), given)
}

pub fn expect_kind(wanted: Kind, given: Kind) -> Result<()> {
    let name = |kind| match kind {
        Kind::Frames => "frames",
        Kind::Sets => "descriptor sets",
        Kind::Clouds => "point clouds",
    };
    cfk_core::ensure!(wanted == given, Input, "{} are wanted, not {}", name(wanted), name(given));
    Ok(())
}

/// The usual wrong units are off by 4 (RealSense L515), 5 (TUM), 8 (SUN), 10 or 1,000.
const DEPTH_MARGIN: f32 = 3.0;

/// Checks a median `depth` whose unit was only assumed against the `range` of a model's training.
/// An object may lie at any distance, so one that is out of range is judged by its whole frame.
pub fn check_depth_unit(
    depth: Option<f32>,
    uncropped: Option<f32>,
    range: Option<[f32; 2]>,
) -> Result<()> {
    let Some([nearest, farthest]) = range else { return Ok(()) };
    let plausible = nearest / DEPTH_MARGIN..=farthest * DEPTH_MARGIN;
    match depth.filter(|depth| !plausible.contains(depth)).map(|own| uncropped.unwrap_or(own)) {
        Some(depth) if !plausible.contains(&depth) => Err(Error::input(format!(
            "the depth reads as about {depth:.1} mm, and the model was trained on {nearest:.1} to \
             {farthest:.1} mm, so its unit is probably not the assumed one"
        ))
        .with_setting(Setting::DepthScale)),
        _ => Ok(()),
    }
}
