//! Frames from the pixels that a program already holds.

use cfk_core::{DepthUnit, Error, Frame, Result, ensure};
use ndarray::{Array3, ArrayView2, ArrayView3, ShapeBuilder, s};

/// Ways to give a [`Frame`] its images, starting from `Frame::default()`.
///
/// A depth's unit is given as `units_per_metre`: 1000 for millimetres, 1 for metres.
///
/// ```
/// use cfk::input::{Channels, Raw};
/// use cfk::{Frame, FrameExt};
///
/// let (bgr, millimetres) = ([0_u8, 0, 255, 255, 0, 0], [700_u16, 710]);
/// let frame = Frame::default()
///     .with_raw_color(Raw { values: &bgr, width: 2, height: 1, stride: 6 }, Channels::Bgr)?
///     .with_raw_depth(Raw { values: &millimetres, width: 2, height: 1, stride: 2 }, 1000.0)?;
/// assert_eq!(frame.color.unwrap()[[0, 0, 0]], 255);
/// # Ok::<(), cfk::Error>(())
/// ```
pub trait FrameExt: Sized {
    /// Takes `[height, width, channels]` colour in any memory order.
    ///
    /// # Errors
    /// [`Error::Input`] if the array has another number of channels.
    fn with_color(self, pixels: ArrayView3<u8>, channels: Channels) -> Result<Self>;

    /// Takes `[height, width]` depth, in which 0, 65535, NaN and infinity, also a renderer's, are holes.
    ///
    /// # Errors
    /// [`Error::Setting`] unless `units_per_metre` is finite and at least 1.
    fn with_depth<T: Copy + Into<f64>>(
        self,
        pixels: ArrayView2<T>,
        units_per_metre: f64,
    ) -> Result<Self>;

    /// Takes interleaved colour, as a camera driver gives it.
    ///
    /// # Errors
    /// [`Error::Input`] if the values do not fill the rows.
    fn with_raw_color(self, raw: Raw<u8>, channels: Channels) -> Result<Self> {
        self.with_color(raw.view(channels.layout().0)?, channels)
    }

    /// Takes depth, as a camera driver gives it.
    ///
    /// # Errors
    /// As for [`with_raw_color`](Self::with_raw_color) and [`with_depth`](Self::with_depth).
    fn with_raw_depth<T: Copy + Into<f64>>(
        self,
        raw: Raw<T>,
        units_per_metre: f64,
    ) -> Result<Self> {
        self.with_depth(raw.view(1)?.slice_move(s![.., .., 0]), units_per_metre)
    }

    /// Takes colour from the `image` crate.
    ///
    /// # Errors
    /// [`Error::Input`] for 16-bit or float pixels whose range is unclear; make them 8-bit first.
    #[cfg(feature = "formats")]
    fn with_color_image(self, image: &image::DynamicImage) -> Result<Self> {
        self.with_raw_color(Raw::of(&cfk_data::to_rgb8(image.clone(), None)?), Channels::Rgb)
    }

    /// Takes 16-bit grey depth from the `image` crate.
    ///
    /// # Errors
    /// [`Error::Input`] for any other type of pixel, and those of [`with_depth`](Self::with_depth).
    #[cfg(feature = "formats")]
    fn with_depth_image(self, image: &image::DynamicImage, units_per_metre: f64) -> Result<Self> {
        let depth = image.as_luma16().ok_or_else(|| {
            let kind = image.color();
            Error::input(format!("the depth image is {kind:?}, not L16, so it holds no distances"))
        })?;
        self.with_raw_depth(Raw::of(depth), units_per_metre)
    }
}

impl FrameExt for Frame {
    fn with_color(self, pixels: ArrayView3<u8>, channels: Channels) -> Result<Self> {
        let ((height, width, found), (wanted, order)) = (pixels.dim(), channels.layout());
        ensure!(found == wanted, Input, "{channels:?} has {wanted} channels, not {found}");
        let mut color = Array3::zeros((height, width, 3));
        for (target, source) in order.into_iter().enumerate() {
            color.slice_mut(s![.., .., target]).assign(&pixels.slice(s![.., .., source]));
        }
        Ok(Self { color: Some(color), ..self })
    }

    fn with_depth<T: Copy + Into<f64>>(
        self,
        pixels: ArrayView2<T>,
        units_per_metre: f64,
    ) -> Result<Self> {
        let depth = DepthUnit::new(units_per_metre)?.convert(pixels)?;
        Ok(Self { depth: Some(depth), depth_unit_assumed: false, ..self })
    }
}

/// What the bytes of a colour pixel are. Alpha is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Channels {
    /// Red, green, blue.
    Rgb,
    /// Blue, green, red, as OpenCV has them.
    Bgr,
    /// Red, green, blue, alpha.
    Rgba,
    /// Blue, green, red, alpha.
    Bgra,
    /// One grey value.
    Gray,
}

impl Channels {
    /// Bytes in a pixel, and which of them are red, green and blue.
    fn layout(self) -> (usize, [usize; 3]) {
        match self {
            Self::Rgb => (3, [0, 1, 2]),
            Self::Bgr => (3, [2, 1, 0]),
            Self::Rgba => (4, [0, 1, 2]),
            Self::Bgra => (4, [2, 1, 0]),
            Self::Gray => (1, [0; 3]),
        }
    }
}

/// An image as one slice, row by row from the top.
#[derive(Clone, Copy, Debug)]
pub struct Raw<'a, T> {
    /// The values. The last row needs no padding.
    pub values: &'a [T],
    /// Pixels in a row.
    pub width: usize,
    /// Rows.
    pub height: usize,
    /// Values, not bytes, from the start of one row to the start of the next.
    pub stride: usize,
}

impl<'a, T> Raw<'a, T> {
    #[cfg(feature = "formats")]
    fn of<P: image::Pixel<Subpixel = T>>(image: &'a image::ImageBuffer<P, Vec<T>>) -> Self {
        let (width, height) = (image.width() as usize, image.height() as usize);
        Self { values: image.as_raw(), width, height, stride: image.sample_layout().height_stride }
    }

    fn view(self, channels: usize) -> Result<ArrayView3<'a, T>> {
        let Self { values, width, height, stride } = self;
        let shape = (height, width, channels).strides((stride, channels, 1));
        let rows_are_apart = stride / channels >= width && isize::try_from(stride).is_ok();
        ArrayView3::from_shape(shape, values).ok().filter(|_| rows_are_apart).ok_or_else(|| {
            Error::input(format!(
                "{} values with a stride of {stride} are not {height} rows of {width}×{channels}",
                values.len()
            ))
        })
    }
}
