//! From sums to a normalised Fisher vector.

use std::f32::consts::FRAC_1_SQRT_2;

use cfk_core::{FisherSettings, OVERFLOW, Result, ensure};
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use super::parameters::Mixture;
use super::sums::Sums;
use crate::simd::{LANES, SimdLevel};

/// Writes the vector of the descriptors in all of `cells`. Returns an estimate of its relative error
/// after a square root, if each value of the inexact descriptors is off by `rounding`, all in one way.
pub fn write(
    mixture: &Mixture,
    settings: &FisherSettings,
    cells: &[&Sums],
    rounding: f32,
    vector: &mut [f32],
) -> Result<f32> {
    let error = dispatch!(mixture.level.level, simd => gradient(simd, mixture, settings, cells, rounding, vector));
    normalise(mixture.level, settings.alpha, settings.l2, vector)?;
    Ok(error)
}

#[inline(always)]
fn gradient<S: Simd>(
    simd: S,
    mixture: &Mixture,
    settings: &FisherSettings,
    cells: &[&Sums],
    rounding: f32,
    vector: &mut [f32],
) -> f32 {
    let (gaussians, dimensions) = (mixture.gaussians(), mixture.dimensions);
    let inverse_count = cells.iter().map(|cell| cell.count).sum::<f64>().recip() as f32;
    let (by_weight, rest) =
        vector.split_at_mut(usize::from(settings.has_weight_block()) * gaussians);
    let (by_mean, by_variance) =
        rest.split_at_mut(usize::from(settings.mean_block) * gaussians * dimensions);
    let [mut squared_error, mut squared_length] = [f32x16::splat(simd, 0.0); 2];
    for (gaussian, &weight) in mixture.weights.iter().enumerate() {
        let mass: f32 = cells.iter().map(|cell| cell.mass[gaussian]).sum();
        let exact_mass: f32 = cells.iter().map(|cell| cell.exact_mass[gaussian]).sum();
        let scale = inverse_count / weight.sqrt();
        if let Some(term) = by_weight.get_mut(gaussian) {
            *term = (mass * inverse_count - weight) / weight.sqrt();
        }
        for (index, [_, inverse_sigma]) in mixture.parameters(gaussian).iter().enumerate() {
            let [mut first, mut second] = [f32x16::splat(simd, 0.0); 2];
            for cell in cells {
                let moments = &cell.moments[gaussian * mixture.width + index];
                first += moments[0].load(simd);
                second += moments[1].load(simd);
            }
            let inverse_sigma = inverse_sigma.load(simd);
            let place = gaussian * dimensions + index * LANES
                ..gaussian * dimensions + dimensions.min((index + 1) * LANES);
            let mean_term = first * inverse_sigma * scale;
            let variance_term = (second * inverse_sigma).mul_sub(inverse_sigma, mass)
                * (scale * FRAC_1_SQRT_2 * settings.variance_sign());
            if rounding > 0.0 {
                // A change δ moves √v by δ / 2√v, or by √δ where v is smaller.
                let change = inverse_sigma * (rounding * (mass - exact_mass).max(0.0) * scale);
                squared_error += change * change / mean_term.abs().mul_add(4.0, change).max(1e-30);
                let lengths = mean_term.abs() + variance_term.abs();
                squared_length +=
                    inverse_sigma.simd_gt(0.0).select(lengths, f32x16::splat(simd, 0.0));
            }
            store_prefix(mean_term, by_mean.get_mut(place.clone()));
            store_prefix(variance_term, by_variance.get_mut(place));
        }
    }
    (squared_error.reduce_sum() / squared_length.reduce_sum().max(1e-30)).sqrt()
}

#[inline(always)]
fn store_prefix<S: Simd>(terms: f32x16<S>, place: Option<&mut [f32]>) {
    match place {
        Some(place) if place.len() == LANES => terms.store_slice(place),
        Some(place) => place.copy_from_slice(&terms.to_array()[..place.len()]),
        None => {}
    }
}

/// Applies sign · |·|^`alpha` and, if asked, scales to unit length. Zeros stay zeros.
pub fn normalise(level: SimdLevel, alpha: f32, l2: bool, vector: &mut [f32]) -> Result<()> {
    let length = dispatch!(level.level, _ => power(alpha, vector)).sqrt();
    ensure!(length.is_finite(), Input, "{OVERFLOW}");
    if l2 {
        let scale = length.max(1e-12).recip() as f32;
        dispatch!(level.level, _ => vector.iter_mut().for_each(|value| *value *= scale));
    }
    Ok(())
}

/// Returns the sum of the results' squares.
#[inline(always)]
fn power(alpha: f32, vector: &mut [f32]) -> f64 {
    if alpha == 0.5 {
        vector.iter_mut().for_each(|value| *value = value.abs().sqrt().copysign(*value));
    } else if alpha != 1.0 {
        let raised = vector.iter_mut().filter(|value| **value != 0.0 && value.is_finite());
        raised.for_each(|value| *value = value.abs().powf(alpha).copysign(*value));
    }
    let square = |value: &f32| f64::from(*value).powi(2);
    let (chunks, rest) = vector.as_chunks::<LANES>();
    let mut squares = [0.0; LANES];
    for chunk in chunks {
        squares.iter_mut().zip(chunk).for_each(|(sum, value)| *sum += square(value));
    }
    squares.into_iter().chain(rest.iter().map(square)).sum()
}
