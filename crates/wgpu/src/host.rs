//! Encoding inside a host's own command encoder, from images that are already on its device.

use std::ops::Range;

use cfk_core::{CfkModel, Error, Frame, Region, Result, ensure};
use cfk_shaders::Shader;
use wgpu::{Buffer, BufferUsages, CommandEncoder, Texture, TextureFormat, TextureUsages};

use crate::device::Outcome;
use crate::kernel::arguments;
use crate::prepare::{DevicePlanes, Images, Layout};
use crate::recording::{Pass, Recording};
use crate::{GpuBackend, frames};

/// Records the encoding of frames, with no read-back and no waiting.
pub struct FrameRecorder(frames::Encoder);

/// A frame, or one object in it. The images may differ in resolution, but not in shape.
#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceFrame<'a> {
    /// Needed by a model with `rgb` or `gray`.
    pub color: Option<DeviceImage<'a>>,
    /// Needed by a model with `depth` or `normals`. Zero, NaN and infinity are holes.
    pub depth: Option<DeviceImage<'a>>,
    /// The depth's units in a metre, such as 1,000 for millimetres. Needed with `depth`.
    pub depth_scale: Option<f32>,
    /// The object's `[x, y, width, height]` in the colour image, or in the depth image if there is
    /// none; any part outside is cut off. By default the whole frame.
    pub region: Option<[i32; 4]>,
    /// As [`Frame::corner`]. A frame with a region and no corner is the camera's full view.
    pub corner: Option<[f32; 2]>,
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
}

impl GpuBackend {
    /// Readies `model` for frames that are on the device.
    pub fn frame_recorder(&self, model: &CfkModel) -> Result<FrameRecorder> {
        model.validate()?;
        ensure!(
            !model.settings.masked,
            Setting,
            "the model masks the background, which needs the depth image in the host's memory"
        );
        Ok(FrameRecorder(frames::Encoder::new(self, model, None)?))
    }
}

impl FrameRecorder {
    /// Float32 values in one frame's vector.
    pub fn row_len(&self) -> usize {
        self.0.row_len
    }

    /// Records commands that write `[frames, row_len]` floats to `vectors` and `[frames]` words to
    /// `status`; both need the `COPY_DST` usage. A status is 0, or else has
    /// [`ALL_HOLES`](crate::ALL_HOLES) or [`TOO_FAR`](crate::TOO_FAR) set, and then that frame's
    /// vector means nothing. The first call also compiles the pipelines.
    pub fn record(
        &self,
        encoder: &mut CommandEncoder,
        frames: &[DeviceFrame],
        vectors: &Buffer,
        status: &Buffer,
    ) -> Result<()> {
        let row_bytes = 4 * self.row_len() as u64;
        for (name, buffer, each) in [("vector", vectors, row_bytes), ("status", status, 4)] {
            expect_buffer(name, buffer, BufferUsages::COPY_DST, each * frames.len() as u64)?;
        }
        let batcher = &self.0.batcher;
        batcher.each_batch(frames.len(), |workspace, batch| {
            let mut recording = Recording::new(&batcher.gpu, encoder, workspace);
            let planes = self.prepare(&mut recording, &frames[batch.clone()])?;
            let rows = self.0.record(&mut recording, &planes, batch.len())?;
            let (first, count) = (batch.start as u64, batch.len() as u64);
            encoder.copy_buffer_to_buffer(&rows, 0, vectors, first * row_bytes, count * row_bytes);
            match planes.status {
                Some(words) => {
                    encoder.copy_buffer_to_buffer(&words, 0, status, 4 * first, 4 * count)
                }
                None => encoder.clear_buffer(status, 4 * first, Some(4 * count)),
            }
            Ok(batch.end)
        })
    }

    fn prepare(&self, recording: &mut Recording, frames: &[DeviceFrame]) -> Outcome<DevicePlanes> {
        let frames::Encoder { settings, modalities, .. } = &self.0;
        let mut planes = DevicePlanes::default();
        if modalities.iter().any(|modality| !modality.is_shape()) {
            let color = self.unpack(recording, frames, false)?;
            planes.add_color(recording, settings, &color)?;
        }
        if modalities.iter().any(|modality| modality.is_shape()) {
            let depth = self.unpack(recording, frames, true)?;
            planes.add_shape(recording, settings, modalities, &depth)?;
        }
        Ok(planes)
    }

    /// Copies each frame's region of its colour or depth image into one buffer.
    fn unpack(
        &self,
        recording: &mut Recording,
        frames: &[DeviceFrame],
        depth: bool,
    ) -> Outcome<Images> {
        let mut layout = Layout::default();
        let mut crops = Vec::new();
        for frame in frames {
            let crop = frame.crop(depth)?;
            let (width, height) = (crop.columns.len(), crop.rows.len());
            let start = if depth {
                layout.push_depth(width, height, &self.0.settings, crop.corner)?
            } else {
                layout.push_color(width, height)?
            };
            crops.push((start, crop));
        }
        let pixels = recording.scratch("unpacked images", layout.words)?;
        for (start, crop) in crops {
            let (source, offset, row_stride) = crop.locate(recording)?;
            let (width, height) = (crop.columns.len(), crop.rows.len());
            let arguments = arguments![
                offset,
                row_stride,
                width,
                height,
                start,
                pixel_stride: crop.format.bytes(),
                blue_first: matches!(crop.format, PixelFormat::Bgr8 | PixelFormat::Bgra8),
                millimetres_per_unit: crop.millimetres_per_unit,
                source: &source,
                unpacked: &pixels,
            ];
            let entry = if depth { "unpack_depth" } else { "unpack_color" };
            recording.run(
                Shader::Unpack,
                &arguments,
                &[Pass::each(entry, 1, width * height, 256)],
            )?;
        }
        Ok(Images { layout, pixels })
    }
}

/// The checked part of one image that is to be encoded.
struct Crop<'a> {
    image: DeviceImage<'a>,
    format: PixelFormat,
    rows: Range<usize>,
    columns: Range<usize>,
    corner: Option<[f32; 2]>,
    millimetres_per_unit: f32,
}

impl<'a> DeviceFrame<'a> {
    fn crop(&self, depth: bool) -> Result<Crop<'a>> {
        let (name, image) = if depth { ("depth", self.depth) } else { ("colour", self.color) };
        let missing =
            || Error::Input(format!("the model needs a {name} image, and none was given"));
        let image = image.ok_or_else(missing)?;
        let [color_size, depth_size] = [self.color, self.depth].map(|image| Some(image?.size()));
        Frame::validate_shapes(color_size, depth_size, None)?;
        Frame { corner: self.corner, ..Frame::default() }.validate(&[])?;
        let format = image.checked_format(name)?;
        ensure!(format.is_depth() == depth, Input, "the {name} image has the format {format:?}");
        // The values never reach the CPU, where a wrongly assumed unit would be noticed.
        let scale = if depth { self.depth_scale } else { Some(1.0) };
        let no_unit = || Error::Setting("give the depth's units in a metre as depth_scale".into());
        let scale = scale.ok_or_else(no_unit)?;
        ensure!(
            scale.is_normal() && scale > 0.0,
            Setting,
            "the depth scale {scale} is not positive"
        );

        let bounds = self.region.unwrap_or([0, 0, i32::MAX, i32::MAX]);
        let region = Region::of_box(bounds, color_size.unwrap_or(image.size()))?;
        let (rows, columns) = region.at(image.size());
        let [x0, y0] = self.corner.unwrap_or_default();
        let moved = self.region.map(|_| [x0 + columns.start as f32, y0 + rows.start as f32]);
        let corner = moved.or(self.corner);
        Ok(Crop { image, format, rows, columns, corner, millimetres_per_unit: 1000.0 / scale })
    }
}

impl Crop<'_> {
    /// A buffer that holds the crop, its first byte there, and the bytes from row to row.
    fn locate(&self, recording: &mut Recording) -> Outcome<(Buffer, usize, usize)> {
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
        recording.encoder.copy_texture_to_buffer(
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
                    !format.is_depth() || (offset | stride).is_multiple_of(pixel),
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
                    other => Err(Error::Input(format!(
                        "the {name} texture is {other:?}, not 8-bit RGBA or BGRA, R16 or R32Float"
                    ))),
                }
            }
        }
    }
}

impl PixelFormat {
    fn bytes(self) -> usize {
        match self {
            Self::Depth16 => 2,
            Self::Rgb8 | Self::Bgr8 => 3,
            Self::Rgba8 | Self::Bgra8 | Self::Depth32 => 4,
        }
    }

    fn is_depth(self) -> bool {
        matches!(self, Self::Depth16 | Self::Depth32)
    }
}

fn expect_buffer(name: &str, buffer: &Buffer, usage: BufferUsages, bytes: u64) -> Result<()> {
    let size = buffer.size();
    ensure!(buffer.usage().contains(usage), Input, "the {name} buffer lacks {usage:?}");
    ensure!(size >= bytes, Input, "the {name} buffer has {size} bytes, and needs {bytes}");
    Ok(())
}
