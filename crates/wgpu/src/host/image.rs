//! A host's images on the device, and the parts of them that are encoded.

use std::ops::Range;

use cfk_core::{DepthUnit, Error, Frame, Result, ensure};
use cfk_vision::Region;
use wgpu::{Buffer, BufferUsages, Texture, TextureFormat, TextureUsages};

use crate::runtime::device::Outcome;
use crate::runtime::recording::Recording;

/// A frame, or one object in it. The images may differ in resolution, but not in shape.
#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceFrame<'a> {
    /// Needed by a model with `rgb` or `gray`.
    pub color: Option<DeviceImage<'a>>,
    /// Needed by a model with `depth` or `normals`. Zero, NaN, infinity and a 16-bit 65535 are holes.
    pub depth: Option<DeviceImage<'a>>,
    /// The depth's units in a metre, such as 1,000 for millimetres. Needed with `depth`.
    pub depth_scale: Option<f32>,
    /// The object's `[x, y, width, height]` in the colour image, or in the depth image if there is
    /// none; any part outside is cut off. By default the whole frame.
    pub region: Option<[i32; 4]>,
    /// As [`Frame::corner`]. A frame with a region and no corner is the camera's full view.
    pub corner: Option<[f32; 2]>,
}

/// A frame with one more image, which marks its object: see [`DeviceFrame::with_mask`].
#[derive(Clone, Copy, Debug)]
pub struct MaskedFrame<'a> {
    frame: DeviceFrame<'a>,
    mask: Option<DeviceImage<'a>>,
}

/// An image on the device.
#[derive(Clone, Copy, Debug)]
pub enum DeviceImage<'a> {
    /// Rows of pixels in a buffer that has the `STORAGE` usage.
    Buffer {
        /// Holds the pixels.
        buffer: &'a Buffer,
        /// Bytes before the first pixel.
        offset: u64,
        /// Bytes from one row to the next.
        stride: u32,
        /// Pixels in a row.
        width: u32,
        /// Rows.
        height: u32,
        /// What a pixel is.
        format: PixelFormat,
    },
    /// A 2D texture that has the `COPY_SRC` usage and a format that is a [`PixelFormat`]. Its bytes
    /// are taken as they are, whether it is marked as sRGB, normalised or integer.
    Texture(&'a Texture),
}

/// The bytes of a pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PixelFormat {
    /// Red, green, blue.
    Rgb8,
    /// Blue, green, red.
    Bgr8,
    /// Red, green, blue, and a byte that is ignored.
    Rgba8,
    /// Blue, green, red, and a byte that is ignored.
    Bgra8,
    /// Depth as an unsigned integer.
    Depth16,
    /// Depth as a float.
    Depth32,
    /// A mask's byte, which is not zero on the object.
    Mask8,
}

/// Which of a frame's images.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Color,
    Depth,
    Mask,
}

/// The checked part of one image that is to be encoded.
pub struct Crop<'a> {
    image: DeviceImage<'a>,
    pub format: PixelFormat,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub corner: Option<[f32; 2]>,
    pub millimetres_per_unit: f32,
}

impl<'a> DeviceFrame<'a> {
    /// Adds a mask that is not zero on the object. A model that masks the background, as `tuned`
    /// does, needs one with its depth; any other ignores it.
    pub fn with_mask(self, mask: DeviceImage<'a>) -> MaskedFrame<'a> {
        MaskedFrame { frame: self, mask: Some(mask) }
    }
}

impl<'a> From<DeviceFrame<'a>> for MaskedFrame<'a> {
    fn from(frame: DeviceFrame<'a>) -> Self {
        Self { frame, mask: None }
    }
}

impl<'a> MaskedFrame<'a> {
    pub(super) fn crop(&self, role: Role) -> Result<Crop<'a>> {
        let Self { frame, mask } = self;
        let images = [frame.color, frame.depth, *mask];
        let (name, image) = (["colour", "depth", "mask"][role as usize], images[role as usize]);
        let missing =
            || Error::input(format!("the model needs a {name} image, and none was given"));
        let image = image.ok_or_else(missing)?;
        let [color_size, depth_size, mask_size] = images.map(|image| Some(image?.size()));
        Frame::validate_shapes(color_size, depth_size, mask_size)?;
        Frame { corner: frame.corner, ..Frame::default() }.validate(&[])?;
        let format = image.checked_format(name)?;
        ensure!(format.role() == role, Input, "the {name} image has the format {format:?}");
        // The values never reach the CPU, where a wrongly assumed unit would be noticed.
        let scale = if role == Role::Depth { frame.depth_scale } else { Some(1.0) };
        let no_unit = || Error::invalid_setting("give the depth's units in a metre as depth_scale");
        let scale = scale.ok_or_else(no_unit)?;
        DepthUnit::new(scale.into())?;

        let bounds = frame.region.unwrap_or([0, 0, i32::MAX, i32::MAX]);
        let region = Region::of_box(bounds, color_size.or(depth_size).unwrap_or(image.size()))?;
        let (rows, columns) = region.at(image.size());
        let [x0, y0] = frame.corner.unwrap_or_default();
        let moved = frame.region.map(|_| [x0 + columns.start as f32, y0 + rows.start as f32]);
        let corner = moved.or(frame.corner);
        Ok(Crop { image, format, rows, columns, corner, millimetres_per_unit: 1000.0 / scale })
    }
}

impl Crop<'_> {
    /// A buffer that holds the crop, its first byte there, and the bytes from row to row.
    pub fn locate(&self, recording: &mut Recording) -> Outcome<(Buffer, usize, usize)> {
        let Self { rows, columns, format, .. } = self;
        let texture = match self.image {
            DeviceImage::Texture(texture) => texture,
            DeviceImage::Buffer { buffer, offset, stride, .. } => {
                let stride = stride as usize;
                let first = offset as usize + rows.start * stride + columns.start * format.bytes();
                return Ok((buffer.clone(), first, stride));
            }
        };
        let alignment = wgpu::COPY_BYTES_PER_ROW_ALIGNMENT as usize;
        let stride = (columns.len() * format.bytes()).next_multiple_of(alignment);
        let buffer = recording.scratch("texels", rows.len() * stride / 4)?;
        let origin = wgpu::Origin3d { x: columns.start as u32, y: rows.start as u32, z: 0 };
        let layout = wgpu::TexelCopyBufferLayout {
            bytes_per_row: Some(stride as u32),
            ..Default::default()
        };
        let (width, height) = (columns.len() as u32, rows.len() as u32);
        recording.commands()?.copy_texture_to_buffer(
            wgpu::TexelCopyTextureInfo { origin, ..texture.as_image_copy() },
            wgpu::TexelCopyBufferInfo { buffer: &buffer, layout },
            wgpu::Extent3d { width, height, depth_or_array_layers: 1 },
        );
        Ok((buffer, 0, stride))
    }
}

impl DeviceImage<'_> {
    /// (height, width).
    fn size(self) -> (usize, usize) {
        match self {
            Self::Buffer { width, height, .. } => (height as usize, width as usize),
            Self::Texture(texture) => (texture.height() as usize, texture.width() as usize),
        }
    }

    /// Checks here what wgpu would only report, by a panic, when the host finishes its encoder.
    fn checked_format(self, name: &str) -> Result<PixelFormat> {
        match self {
            Self::Buffer { buffer, offset, stride, width, height, format } => {
                let (pixel, stride) = (format.bytes() as u64, u64::from(stride));
                let row = u64::from(width) * pixel;
                ensure!(
                    stride >= row,
                    Input,
                    "{name} rows of {row} bytes cannot lie {stride} apart"
                );
                ensure!(
                    format.role() != Role::Depth || (offset | stride).is_multiple_of(pixel),
                    Input,
                    "the depth's offset {offset} and stride {stride} must be multiples of {pixel}"
                );
                let end = offset.saturating_add(u64::from(height - 1) * stride + row);
                ensure!(end <= 1 << 32, Input, "the {name} image ends past 4 GiB of its buffer");
                expect_buffer(name, buffer, BufferUsages::STORAGE, end.next_multiple_of(4))?;
                Ok(format)
            }
            Self::Texture(texture) => {
                ensure!(
                    texture.usage().contains(TextureUsages::COPY_SRC)
                        && texture.sample_count() == 1,
                    Input,
                    "the {name} texture must have the COPY_SRC usage and one sample a pixel"
                );
                match texture.format().remove_srgb_suffix() {
                    TextureFormat::Rgba8Unorm | TextureFormat::Rgba8Uint => Ok(PixelFormat::Rgba8),
                    TextureFormat::Bgra8Unorm => Ok(PixelFormat::Bgra8),
                    TextureFormat::R16Uint | TextureFormat::R16Unorm => Ok(PixelFormat::Depth16),
                    TextureFormat::R32Float => Ok(PixelFormat::Depth32),
                    TextureFormat::R8Unorm | TextureFormat::R8Uint => Ok(PixelFormat::Mask8),
                    other => Err(Error::input(format!(
                        "the {name} texture is {other:?}, not 8-bit RGBA or BGRA, R8, R16 or R32Float"
                    ))),
                }
            }
        }
    }
}

impl PixelFormat {
    pub(super) fn bytes(self) -> usize {
        match self {
            Self::Mask8 => 1,
            Self::Depth16 => 2,
            Self::Rgb8 | Self::Bgr8 => 3,
            Self::Rgba8 | Self::Bgra8 | Self::Depth32 => 4,
        }
    }

    fn role(self) -> Role {
        match self {
            Self::Rgb8 | Self::Bgr8 | Self::Rgba8 | Self::Bgra8 => Role::Color,
            Self::Depth16 | Self::Depth32 => Role::Depth,
            Self::Mask8 => Role::Mask,
        }
    }
}

pub fn expect_buffer(name: &str, buffer: &Buffer, usage: BufferUsages, bytes: u64) -> Result<()> {
    let size = buffer.size();
    ensure!(buffer.usage().contains(usage), Input, "the {name} buffer lacks {usage:?}");
    ensure!(size >= bytes, Input, "the {name} buffer has {size} bytes, and needs {bytes}");
    Ok(())
}
