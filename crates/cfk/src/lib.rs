//! Fisher vectors for RGB-D frames, descriptor sets and point clouds, on the GPU or the CPU.
//!
//! From a model file to a classified frame:
//!
//! ```no_run
//! use cfk::{Encoder, Frame, FrameExt, Model};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let encoder = Encoder::new(&Model::load("objects.safetensors")?)?;
//! let frame = Frame::default()
//!     .with_color_image(&image::open("color.png")?)?
//!     .with_depth_image(&image::open("depth.png")?, 1000.0)?;
//! println!("{}", encoder.classify(&frame)?.label);
//! # Ok(())
//! # }
//! ```
//!
//! An [`Engine`] is a device. It [trains](Engine::train) and [evaluates](Engine::evaluate) on a
//! [`input::Source`] of inputs, and makes an [`Encoder`] from a [`Model`]:
//!
//! ```
//! use cfk::ndarray::array;
//! use cfk::input::{DescriptorSet, InMemory};
//! use cfk::train::{FisherTraining, Method};
//! use cfk::{Device, Engine, Job, Precision};
//!
//! let sets = [
//!     DescriptorSet::new(array![[0.0, 1.0], [0.2, 0.9], [0.1, 1.2]])?,
//!     DescriptorSet::new(array![[1.0, 0.0], [0.8, 0.1]])?,
//! ];
//! let source = InMemory::new(&sets).with_labels(&["up", "right"])?;
//! let method = Method::Fisher(FisherTraining { gaussians: 1, ..Default::default() });
//! let engine = Engine::new(Device::Cpu, Precision::Fast)?;
//! let model = engine.train(&source, &method.into(), Job::default())?.model;
//! assert_eq!(engine.encoder(&model)?.classify(&sets[1])?.label, "right");
//! # Ok::<(), cfk::Error>(())
//! ```
//!
//! The cargo features `gpu` and `formats` are on by default. Without them there is no `gpu`
//! module and no wgpu, and no `formats` module and no decoders.

#![warn(clippy::missing_errors_doc, unnameable_types)]

pub mod backend;
pub mod detect;
pub mod device;
mod digest;
pub mod encode;
pub mod error;
pub mod eval;
pub mod input;
pub mod job;
pub mod model;
mod sync;
pub mod train;

pub use cfk_cpu as cpu;
#[cfg(feature = "formats")]
pub use cfk_data as formats;
pub use cfk_vision as vision;
#[cfg(feature = "gpu")]
pub use cfk_wgpu as gpu;
pub use ndarray;

#[doc(inline)]
pub use self::{
    detect::Detector,
    device::{Device, Engine, Precision},
    encode::Encoder,
    error::{Error, Result},
    input::{Frame, FrameExt},
    job::Job,
    model::{Model, Prediction},
    train::{Preset, Training},
};
// The first release's docs and examples take these from the root.
#[doc(hidden)]
pub use self::{
    eval::{Evaluation, Protocol},
    input::{Channels, Cloud, DescriptorSet, InMemory, Object, Raw, Source},
    job::{Progress, Step},
    model::{CfkSettings, Features},
    train::{CfkTraining, Extras, FisherTraining, Method},
};
