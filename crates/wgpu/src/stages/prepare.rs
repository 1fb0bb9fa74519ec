//! From raw images to planes on the device: hole filling, normals and resizing.

use bytemuck::{Pod, Zeroable};
use cfk_core::{CfkSettings, Frame, Intrinsics, Modality, Planes, Result, ensure};
use cfk_shaders::Shader;
use cfk_vision::prepare;
use rayon::prelude::*;
use wgpu::Buffer;

use crate::runtime::device::Outcome;
use crate::runtime::kernel::arguments;
use crate::runtime::recording::{Pass, Recording};

/// The longest side whose squared distances fit the shaders' integers.
const MAX_SIDE: usize = i16::MAX as usize;

/// A batch's planes: `[frames, channels, size, size]` for each modality that was prepared.
#[derive(Default)]
pub struct DevicePlanes {
    pub inputs: [Option<Buffer>; 4],
    pub xyz: Option<Buffer>,
    /// `[frames]`, where depth was prepared.
    pub status: Option<Buffer>,
}

/// A batch's colour or depth images, laid out as `image.wgsl` describes.
pub struct Images {
    pub layout: Layout,
    pub pixels: Buffer,
}

/// Depth images without their holes.
pub struct Filled {
    pub depths: Buffer,
    /// As large, and free for other use.
    spare: Buffer,
    /// `[frames]`.
    pub status: Buffer,
}

pub struct Layout {
    /// What one buffer can hold.
    most_bytes: usize,
    images: Vec<Image>,
    pub words: usize,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Image {
    start: u32,
    width: u32,
    height: u32,
    origin: [f32; 2],
    focal_lengths: [f32; 2],
}

impl DevicePlanes {
    pub fn upload(
        recording: &mut Recording,
        settings: &CfkSettings,
        modalities: &[Modality],
        batch: &[Planes],
    ) -> Outcome<Self> {
        let size = settings.image_size;
        let mut planes = Self::default();
        for &modality in modalities {
            let inputs: Result<Vec<_>> =
                batch.iter().map(|one| one.input(modality, size)).collect();
            planes.inputs[modality as usize] =
                Some(recording.upload_arrays(modality.name(), inputs?)?);
        }
        if modalities.iter().any(|modality| modality.is_shape()) {
            let points: Result<Vec<_>> = batch.iter().map(|one| one.points(size)).collect();
            planes.xyz = Some(recording.upload_arrays("xyz", points?)?);
        }
        Ok(planes)
    }

    /// Uploads validated frames, and prepares them.
    pub fn from_frames(
        recording: &mut Recording,
        settings: &CfkSettings,
        modalities: &[Modality],
        frames: &[Frame],
    ) -> Outcome<Self> {
        let mut planes = Self::default();
        let most_bytes = recording.gpu.largest_buffer();
        if modalities.iter().any(|modality| !modality.is_shape()) {
            let images = frames.iter().filter_map(|frame| Some(frame.color.as_ref()?.view()));
            let mut layout = Layout::new(most_bytes);
            for (height, width, _) in images.clone().map(|image| image.dim()) {
                layout.push_color(width, height)?;
            }
            let pixels = recording.upload_arrays("colour images", images)?;
            planes.add_color(recording, settings, &Images { layout, pixels })?;
        }
        if modalities.iter().any(|modality| modality.is_shape()) {
            let seen = frames.par_iter().filter_map(|frame| prepare::seen_depth(frame, settings));
            let seen: Vec<_> = seen.collect();
            let images = seen.iter().map(|image| image.view());
            let mut layout = Layout::new(most_bytes);
            for (image, frame) in images.clone().zip(frames) {
                let camera = frame.camera_or(&settings.intrinsics);
                layout.push_depth(image.ncols(), image.nrows(), camera, frame.corner)?;
            }
            let pixels = recording.upload_arrays("depth images", images)?;
            planes.add_shape(recording, settings, modalities, &Images { layout, pixels })?;
        }
        Ok(planes)
    }

    /// Prepares `rgb` and `gray`.
    pub fn add_color(
        &mut self,
        recording: &mut Recording,
        settings: &CfkSettings,
        color: &Images,
    ) -> Outcome<()> {
        let resizer = Resizer::new(recording, settings, &color.layout)?;
        let [rgb, gray] = resizer.run(recording, "resize_color", &color.pixels, ["rgb", "gray"])?;
        self.inputs[Modality::Rgb as usize] = Some(rgb);
        self.inputs[Modality::Gray as usize] = Some(gray);
        Ok(())
    }

    /// Prepares `depth` and the points, and `normals` if they are among `modalities`.
    pub fn add_shape(
        &mut self,
        recording: &mut Recording,
        settings: &CfkSettings,
        modalities: &[Modality],
        depth: &Images,
    ) -> Outcome<()> {
        let layout = &depth.layout;
        let resizer = Resizer::new(recording, settings, layout)?;
        let (frames, images) = (layout.images.len(), &resizer.images);
        let most_pixels = layout.most(|image| image.width * image.height);
        let Filled { depths: filled, spare, status } = depth.fill_holes(recording)?;
        let [xyz, plane] = resizer.run(recording, "resize_points", &filled, ["xyz", "depth"])?;
        (self.xyz, self.status) = (Some(xyz), Some(status));
        self.inputs[Modality::Depth as usize] = Some(plane);
        if modalities.contains(&Modality::Normals) {
            for (vertical, depths, smoothed) in [(false, &filled, &spare), (true, &spare, &filled)]
            {
                let arguments = arguments![most_pixels, vertical, images, depths, smoothed];
                let pass = Pass::each("smooth_depth", frames, most_pixels, 128);
                recording.run(Shader::Smooth, &arguments, &[pass])?;
            }
            let [normals, _] =
                resizer.run(recording, "resize_normals", &filled, ["normals", "depth"])?;
            self.inputs[Modality::Normals as usize] = Some(normals);
        }
        Ok(())
    }
}

impl Images {
    /// For depth images.
    pub fn fill_holes(&self, recording: &mut Recording) -> Outcome<Filled> {
        let (layout, frames) = (&self.layout, self.layout.images.len());
        let most_columns = layout.most(|image| image.width);
        let most_rows = layout.most(|image| image.height);
        let most_pixels = layout.most(|image| image.width * image.height);
        let filled = recording.scratch("filled depth", layout.words)?;
        let spare = recording.scratch("nearest rows", layout.words)?;
        let status = recording.zeros("status", frames)?;
        let arguments = arguments![
            most_columns,
            most_pixels,
            images: &recording.gpu.table(&layout.images)?,
            depths: &self.pixels,
            nearest_rows: &spare,
            filled: &filled,
            status: &status,
        ];
        let passes = [
            Pass::each("columns", frames, most_columns, 16 * most_rows).looping(2 * most_rows + 2),
            // At worst, every pixel searches its whole row.
            Pass::each("fill", frames, most_pixels, 16 * most_columns),
        ];
        recording.run(Shader::Holes, &arguments, &passes)?;
        Ok(Filled { depths: filled, spare, status })
    }
}

struct Resizer<'a> {
    settings: &'a CfkSettings,
    layout: &'a Layout,
    images: Buffer,
}

impl<'a> Resizer<'a> {
    fn new(recording: &Recording, settings: &'a CfkSettings, layout: &'a Layout) -> Outcome<Self> {
        Ok(Self { settings, layout, images: recording.gpu.table(&layout.images)? })
    }

    /// Gives three planes and one plane for each image, in the working buffers of these names.
    fn run(
        &self,
        recording: &mut Recording,
        entry: &'static str,
        pixels: &Buffer,
        names: [&'static str; 2],
    ) -> Outcome<[Buffer; 2]> {
        let (frames, size) = (self.layout.images.len(), self.settings.image_size);
        let planes = recording.scratch(names[0], 3 * frames * size * size)?;
        let single_plane = recording.scratch(names[1], frames * size * size)?;
        let arguments = arguments![
            size,
            pixels,
            images: &self.images,
            planes: &planes,
            single_plane: &single_plane,
        ];
        let reach = |side: u32| 2 * side.div_ceil(size as u32);
        let footprint = self.layout.most(|image| reach(image.width) * reach(image.height));
        let pass = Pass::each(entry, frames, size * size, 128 * footprint).looping(2 * footprint);
        recording.run(Shader::Resize, &arguments, &[pass])?;
        Ok([planes, single_plane])
    }
}

impl Layout {
    pub fn new(most_bytes: usize) -> Self {
        Self { most_bytes, images: Vec::new(), words: 0 }
    }

    /// Adds a colour image, and returns its first word.
    pub fn push_color(&mut self, width: usize, height: usize) -> Result<usize> {
        self.push(width, height, 3, [0.0; 2], [0.0; 2])
    }

    /// Adds a depth image, and returns its first word.
    pub fn push_depth(
        &mut self,
        width: usize,
        height: usize,
        camera: &Intrinsics,
        corner: Option<[f32; 2]>,
    ) -> Result<usize> {
        self.push(width, height, 4, camera.origin(corner, width, height), [camera.fx, camera.fy])
    }

    fn push(
        &mut self,
        width: usize,
        height: usize,
        bytes: usize,
        origin: [f32; 2],
        focal_lengths: [f32; 2],
    ) -> Result<usize> {
        ensure!(
            width.max(height) <= MAX_SIDE,
            TooLarge,
            "an image is {width}×{height}, and the shaders take sides of up to {MAX_SIDE}"
        );
        let (needed, most) = ((bytes * width * height).next_multiple_of(16), self.most_bytes);
        ensure!(
            needed <= most,
            TooLarge,
            "an image takes {needed} bytes, and a buffer holds {most}"
        );
        let start = self.words;
        self.images.push(Image {
            start: start as u32,
            width: width as u32,
            height: height as u32,
            origin,
            focal_lengths,
        });
        self.words += (bytes * width * height).div_ceil(4);
        Ok(start)
    }

    fn most(&self, measure: impl Fn(&Image) -> u32) -> usize {
        self.images.iter().map(measure).max().unwrap_or(0) as usize
    }
}
