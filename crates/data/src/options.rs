//! What files do not say about themselves.

use cfk_core::{DepthUnit, Images, Intrinsics, Result, Setting, ensure, limits, within};

/// What files do not say about themselves.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadOptions {
    /// Depth units in a metre. Without it, integers are millimetres and floats are metres.
    pub depth_scale: Option<f32>,
    /// Whether 16-bit depth is SUN RGB-D's: millimetres, rotated left by three bits.
    pub sun_depth: bool,
    /// The bits that 16-bit or float colour uses, such as 12 where white is 4095.
    pub color_bits: Option<u32>,
    /// What an array of `[A, B, 3]` points is. Without it, a batch, unless it looks organised.
    pub layout: Option<Layout>,
    /// Float32 values for each point of a `.bin`.
    pub columns: Option<usize>,
    /// Which level of folders holds the labels, where 1 is directly in the given folder.
    pub label_level: Option<usize>,
    /// The images that will be used. A frame that lacks only another is listed too.
    pub images: Images,
    /// Points drawn from a mesh; 0 takes its vertices.
    pub mesh_samples: usize,
    /// Seeds the sampling of meshes.
    pub seed: u64,
    /// The camera of the depth images that do not state their own.
    pub intrinsics: Option<Intrinsics>,
    /// The (height, width) that `intrinsics` are for. They are scaled to whole frames of another size.
    pub calibrated_size: Option<(usize, usize)>,
}

/// What the first two axes of an array of points are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Clouds, and the points of each.
    Batch,
    /// The rows and columns of one organised cloud.
    Organised,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            depth_scale: None,
            sun_depth: false,
            color_bits: None,
            layout: None,
            columns: None,
            label_level: None,
            images: Images::Both,
            mesh_samples: cfk_core::MESH_SAMPLES,
            seed: 0,
            intrinsics: None,
            calibrated_size: None,
        }
    }
}

impl ReadOptions {
    pub(crate) fn validate(&self) -> Result<()> {
        if let Some(scale) = self.depth_scale {
            DepthUnit::new(scale.into())?;
            ensure!(
                !self.sun_depth,
                Setting(DepthScale),
                "SUN RGB-D's depth has a unit of its own, and takes no scale"
            );
        }
        if let Some(bits) = self.color_bits {
            within(Setting::ColorBits, bits, 8..=16)?;
        }
        if let Some(columns) = self.columns {
            within(Setting::Columns, columns, 3..=limits::MAX_DIMENSIONS)?;
        }
        within(Setting::LabelLevel, self.label_level.unwrap_or(1), 1..=255)?;
        within(Setting::MeshSamples, self.mesh_samples, 0..=limits::MAX_POINTS)?;
        self.intrinsics.as_ref().map_or(Ok(()), Intrinsics::validate)
    }
}
