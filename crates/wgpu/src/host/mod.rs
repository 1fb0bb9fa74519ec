//! Encoding inside a host's own command encoder, from images that are already on its device.

mod image;
mod place;
mod wall;

use std::ops::Range;

use cfk_core::{CfkModel, Error, Result, ensure};
use cfk_model::{Features, Model};
use wgpu::{Buffer, BufferUsages, CommandEncoder};

use self::image::{Crop, Role, expect_buffer};
pub use self::image::{DeviceFrame, DeviceImage, MaskedFrame, PixelFormat};
use self::place::Place;
use self::wall::Wall;
use crate::backend::GpuBackend;
use crate::encoders::frames;
use crate::runtime::device::Outcome;
use crate::runtime::recording::Recording;
use crate::stages::prepare::{DevicePlanes, Images, Layout};

/// The longest side of a mask that `unpack_mask` can rescale in 32 bits.
const MAX_MASK_SIDE: usize = u16::MAX as usize;

/// Records the encoding of frames, with no read-back and no waiting.
pub struct FrameRecorder {
    encoder: frames::Encoder,
    /// For a model that masks the background.
    wall: Option<Wall>,
}

impl GpuBackend {
    /// Readies `model` for frames that are on the device.
    pub fn frame_recorder(&self, model: &CfkModel) -> Result<FrameRecorder> {
        model.validate()?;
        let wall = model.settings.masked.then(|| Wall::new(&self.context.gpu)).transpose()?;
        Ok(FrameRecorder { encoder: frames::Encoder::new(&self.context, model)?, wall })
    }

    /// The [`frame_recorder`](Self::frame_recorder) of a model as it is loaded or trained.
    /// Its cues are left out: see [`FrameRecorder::columns`].
    pub fn model_recorder(&self, model: &Model) -> Result<FrameRecorder> {
        let Features::Cfk(main) = model.features.main() else {
            let method = model.features.method();
            return Err(Error::Model(format!(
                "the model is for the {method} method, not for frames"
            )));
        };
        self.frame_recorder(main)
    }
}

impl FrameRecorder {
    /// Float32 values in one frame's vector.
    pub fn row_len(&self) -> usize {
        self.encoder.row_len
    }

    /// The columns of the model's row that a vector holds: those of the modalities. Any that
    /// follow belong to its cues, which need the images in the host's memory.
    pub fn columns(&self) -> Range<usize> {
        0..self.row_len()
    }

    /// Records commands that write `[frames, row_len]` floats to `vectors` and `[frames]` words to
    /// `status`; both need the `COPY_DST` usage. A status is 0, or else has
    /// [`ALL_HOLES`](crate::ALL_HOLES), [`TOO_FAR`](crate::TOO_FAR) or
    /// [`EMPTY_MASK`](crate::EMPTY_MASK) set, and then that frame's vector means nothing. The first
    /// call also compiles the pipelines. The frames are [`DeviceFrame`]s or [`MaskedFrame`]s.
    pub fn record<'a>(
        &self,
        encoder: &mut CommandEncoder,
        frames: &[impl Into<MaskedFrame<'a>> + Copy],
        vectors: &Buffer,
        status: &Buffer,
    ) -> Result<()> {
        let frames = Vec::from_iter(frames.iter().map(|&frame| frame.into()));
        let row_bytes = 4 * self.row_len() as u64;
        for (name, buffer, each) in [("vector", vectors, row_bytes), ("status", status, 4)] {
            expect_buffer(name, buffer, BufferUsages::COPY_DST, each * frames.len() as u64)?;
        }
        let batcher = &self.encoder.batcher;
        batcher.each_batch(frames.len(), |workspace, batch| {
            let mut recording = Recording::new(&batcher.gpu, encoder, workspace);
            let planes = self.prepare(&mut recording, &frames[batch.clone()])?;
            let rows = self.encoder.record(&mut recording, &planes, batch.len())?;
            let encoder = recording.commands()?;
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

    fn prepare(&self, recording: &mut Recording, frames: &[MaskedFrame]) -> Outcome<DevicePlanes> {
        let frames::Encoder { settings, modalities, .. } = &self.encoder;
        let mut planes = DevicePlanes::default();
        if modalities.iter().any(|modality| !modality.is_shape()) {
            let (color, _) = self.unpack(recording, frames, Role::Color)?;
            planes.add_color(recording, settings, &color)?;
        }
        if modalities.iter().any(|modality| modality.is_shape()) {
            let (depth, places) = self.unpack(recording, frames, Role::Depth)?;
            let mut status = None;
            if let Some(wall) = &self.wall {
                let masks = recording.scratch("unpacked masks", depth.layout.words)?;
                for (frame, &place) in frames.iter().zip(&places) {
                    let crop = frame.crop(Role::Mask)?;
                    check_mask_side(&crop)?;
                    place.fill(recording, "unpack_mask", &crop, &masks)?;
                }
                status = Some(wall.record(recording, settings, &depth, &places, &masks)?);
            }
            planes.add_shape(recording, settings, modalities, &depth)?;
            planes.status = status.or(planes.status);
        }
        Ok(planes)
    }

    /// Copies each frame's region of its colour or depth image into one buffer.
    fn unpack(
        &self,
        recording: &mut Recording,
        frames: &[MaskedFrame],
        role: Role,
    ) -> Outcome<(Images, Vec<Place>)> {
        let crops = frames.iter().map(|frame| frame.crop(role)).collect::<Result<Vec<_>>>()?;
        let (mut layout, mut places) = (Layout::new(recording.gpu.largest_buffer()), Vec::new());
        for crop in &crops {
            let (width, height) = (crop.columns.len(), crop.rows.len());
            let start = match role {
                Role::Color => layout.push_color(width, height)?,
                _ => layout.push_depth(
                    width,
                    height,
                    &self.encoder.settings.intrinsics,
                    crop.corner,
                )?,
            };
            places.push(Place { start, width, height });
        }
        let pixels = recording.scratch("unpacked images", layout.words)?;
        let entry = if role == Role::Color { "unpack_color" } else { "unpack_depth" };
        for (place, crop) in places.iter().zip(&crops) {
            place.fill(recording, entry, crop, &pixels)?;
        }
        Ok((Images { layout, pixels }, places))
    }
}

fn check_mask_side(mask: &Crop) -> Result<()> {
    let side = mask.rows.len().max(mask.columns.len());
    ensure!(side <= MAX_MASK_SIDE, Input, "a mask's side of {side} is over {MAX_MASK_SIDE}");
    Ok(())
}
