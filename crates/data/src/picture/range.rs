//! From colour of any depth to 8 bits.

use cfk_core::{Result, ensure};
use image::{DynamicImage, RgbImage};

/// A 16-bit image that stays below this may be dark, or from a sensor of fewer bits.
const CLEARLY_16_BIT: u16 = 1 << 14;

/// The image with 8 bits a channel. `bits` are those that 16-bit or float pixels use.
///
/// # Errors
/// `Error::Input` if a value does not fit `bits`, or they are not given and the range is unclear.
pub fn to_rgb8(image: DynamicImage, bits: Option<u32>) -> Result<RgbImage> {
    let (width, height) = (image.width(), image.height());
    let values = match image.color().bytes_per_pixel() / image.color().channel_count() {
        1 => return Ok(image.into_rgb8()),
        2 => {
            let values = image.into_rgb16();
            let brightest = values.iter().copied().max().unwrap_or(0);
            // 8-bit values become 16-bit by repeating their byte.
            let is_widened = || values.iter().all(|value| value % 257 == 0);
            ensure!(
                bits.is_some() || brightest >= CLEARLY_16_BIT || is_widened(),
                Input(ColorBits),
                "it is a 16-bit image whose values reach only {brightest}, so its range is unclear"
            );
            rescale(&values, bits.unwrap_or(16))?
        }
        _ => {
            let values = image.into_rgb32f();
            let brightest = values.iter().copied().fold(0.0, f32::max);
            // Resampling overshoots white a little.
            if brightest < 2.0 {
                return Ok(DynamicImage::from(values).into_rgb8());
            }
            let Some(bits) = bits else {
                refuse!(ColorBits: "it is a float image whose values reach {brightest}, so its range is unclear")
            };
            rescale(&values, bits)?
        }
    };
    Ok(RgbImage::from_vec(width, height, values).expect("each value was kept"))
}

fn rescale<T: Copy + Into<f32>>(values: &[T], bits: u32) -> Result<Vec<u8>> {
    let white = (bits as f32).exp2() - 1.0;
    let brightest = values.iter().map(|&value| value.into()).fold(0.0, f32::max);
    ensure!(
        brightest <= white,
        Input(ColorBits),
        "its values reach {brightest}, which {bits} bits do not hold"
    );
    Ok(values.iter().map(|&value| (value.into() * 255.0 / white + 0.5) as u8).collect())
}
