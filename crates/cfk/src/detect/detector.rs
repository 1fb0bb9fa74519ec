//! From a frame to labelled objects.

use std::ops::RangeInclusive;

use cfk_core::{
    Error, Frame, Images, Intrinsics, Kind, Modality, Precision, Result, Setting, ensure,
    median_depth,
};
use cfk_model::{Model, Requirements};
use cfk_vision::Segmentation;
use ndarray::Array2;
use serde::Serialize;

use super::recognise::{recognise, suppress};
use crate::device::engine::Engine;
use crate::device::options::Device;
use crate::encode::encoder::Encoder;
use crate::input::check::expect_kind;
use crate::input::source::Source;
use crate::job::options::Job;
use crate::job::pass::{Footprint, Pass};

/// The median depths, in millimetres, of frames in which objects can be made out.
const WORKING_DEPTHS: RangeInclusive<f32> = 50.0..=20_000.0;

/// Finds the objects in whole RGB-D frames and, with a model, names them. It can be shared between threads.
///
/// ```no_run
/// # fn main() -> cfk::Result<()> {
/// # let frame = cfk::Frame::default();
/// let detector = cfk::Detector::new(Some(&cfk::Model::load("objects.safetensors")?))?;
/// for object in detector.detect(&frame)?.objects {
///     println!("{:?} at {:?}", object.label, object.position);
/// }
/// # Ok(())
/// # }
/// ```
pub struct Detector {
    encoder: Option<Encoder>,
    modalities: Vec<Modality>,
    /// For frames that have none of their own.
    camera: Intrinsics,
}

/// The objects of one frame, from the nearest to the farthest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Detections {
    /// What was found.
    pub objects: Vec<Detection>,
    /// `[height, width]` of the colour image, or of the depth image if there is none: 0 outside the
    /// objects, and k on the k-th, from 1.
    pub mask: Array2<u16>,
}

/// One object. Lengths are metres in the camera's frame: x right, y down and z forward.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Detection {
    /// Its class. There is none for what was not taught, and without a model.
    pub label: Option<String>,
    /// That label's probability, if the model is calibrated.
    pub probability: Option<f32>,
    /// `[left, top, width, height]` in pixels of [the mask](Detections::mask).
    #[serde(rename = "box")]
    pub bounds: [i32; 4],
    /// The mean of its visible points.
    pub position: [f32; 3],
    /// The sides of the oriented box round those points, from the longest down.
    pub extent: [f32; 3],
    /// A unit vector along each of those sides.
    pub axes: [[f32; 3]; 3],
}

impl Detection {
    /// From the camera, in metres.
    pub fn distance(&self) -> f32 {
        self.position.iter().map(|part| part * part).sum::<f32>().sqrt()
    }
}

impl Engine {
    /// Readies a detector that classifies on this device. Without a model it gives no labels.
    ///
    /// # Errors
    /// Those of [`encoder`](Self::encoder), and [`Error::Model`] unless the model classifies frames.
    pub fn detector(&self, model: Option<&Model>) -> Result<Detector> {
        let Some(model) = model else {
            return Ok(Detector {
                encoder: None,
                modalities: Vec::new(),
                camera: Intrinsics::KINECT,
            });
        };
        let Requirements::Frames { modalities, camera, .. } = model.features.requirements() else {
            return Err(Error::Model(
                "the model is not of frames, so it cannot name their objects".into(),
            ));
        };
        ensure!(model.head.is_some(), Model, "the model has no classifier to name objects with");
        let (encoder, camera) = (Some(self.encoder(model)?), camera.unwrap_or(Intrinsics::KINECT));
        Ok(Detector { encoder, modalities, camera })
    }
}

impl Detector {
    /// Readies it under [`Device::Auto`], at the default precision.
    ///
    /// # Errors
    /// Those of [`Engine::detector`], which gives the choice of both.
    pub fn new(model: Option<&Model>) -> Result<Self> {
        Engine::new(Device::Auto, Precision::default())?.detector(model)
    }

    /// The objects of one frame. One that cannot be classified is left without a label.
    ///
    /// # Errors
    /// [`Error::Input`] if the frame has no depth, lacks an image that the model needs, or does not
    /// suit its camera or its assumed unit; and [`Error::Device`] as for [`Encoder::encode`].
    pub fn detect(&self, frame: &Frame) -> Result<Detections> {
        let mut found = [self.find(frame)?];
        self.name(found.iter_mut())?;
        let [Found { detections, .. }] = found;
        Ok(detections)
    }

    /// Hands `sink` each row's index, frame and objects, in order, in memory that does not grow with
    /// the number of rows. Decoding, classifying and `sink` overlap. For rows that are boxes, list
    /// their [`whole_frames`](super::whole_frames).
    ///
    /// # Errors
    /// The first bad frame's, unless the job skips those; any from `sink`; and [`Error::Cancelled`].
    pub fn detect_source(
        &self,
        source: &dyn Source,
        job: Job,
        mut sink: impl FnMut(usize, &Frame, Detections) -> Result<()>,
    ) -> Result<()> {
        expect_kind(Kind::Frames, source.kind())?;
        let rows = &Vec::from_iter(0..source.rows().len());
        let load = |row| {
            let frame = source.frame(row, Images::Both)?;
            Ok(Loaded { found: self.find(&frame)?, frame })
        };
        let work = |_: &mut Vec<usize>, loaded, output: &mut Vec<Loaded>| {
            *output = loaded;
            self.name(output.iter_mut().map(|loaded| &mut loaded.found))
        };
        let (threads, mut any) = (rayon::current_num_threads(), rows.is_empty());
        let pass = Pass { source, rows, stage: "detecting", job, peak: None };
        pass.batches(threads..=4 * threads, load, work, |rows, output| {
            any = true;
            let mut all = rows.iter().zip(output.drain(..));
            all.try_for_each(|(&row, Loaded { frame, found })| sink(row, &frame, found.detections))
        })?;
        ensure!(any, Input, "there is no usable input");
        Ok(())
    }

    fn find(&self, frame: &Frame) -> Result<Found> {
        let segmentation = Segmentation::of(frame, &self.camera)?;
        check_unit(frame)?;
        let measure = |(object, &bounds)| {
            let place = segmentation.placement(frame, object);
            let (position, extent, axes) = (place.position, place.extent, place.axes);
            Detection { label: None, probability: None, bounds, position, extent, axes }
        };
        let objects = Vec::from_iter(segmentation.boxes.iter().enumerate().map(measure));
        let mut crops = Vec::new();
        if let Some(encoder) = &self.encoder {
            frame.validate(&self.modalities)?;
            crops = segmentation.crops(frame)?;
            // What is wrong with every object is wrong with their frame.
            if !crops.is_empty() && crops.iter().all(|crop| encoder.check(crop).is_err()) {
                encoder.check(frame)?;
            }
        }
        Ok(Found { detections: Detections { objects, mask: segmentation.labels }, crops })
    }

    fn name<'a>(&self, frames: impl Iterator<Item = &'a mut Found>) -> Result<()> {
        let (mut objects, mut crops) = (Vec::new(), Vec::new());
        for found in frames {
            objects.push(&mut found.detections.objects);
            crops.append(&mut found.crops);
        }
        let Some(encoder) = self.encoder.as_ref().filter(|_| !crops.is_empty()) else {
            return Ok(());
        };
        let mut predictions = recognise(encoder, &crops)?.into_iter();
        for objects in objects {
            let boxes = Vec::from_iter(objects.iter().map(|object| object.bounds));
            let mut own = Vec::from_iter(predictions.by_ref().take(objects.len()));
            suppress(&boxes, &mut own);
            for (object, prediction) in objects.iter_mut().zip(own) {
                let Some(prediction) = prediction else { continue };
                let best = prediction.top(1)[0];
                object.probability = prediction.probabilities.map(|all| all[best]);
                object.label = Some(prediction.label);
            }
        }
        Ok(())
    }
}

/// Thresholds are in metres, so under a wrong unit nothing would be found, and nothing said.
fn check_unit(frame: &Frame) -> Result<()> {
    match frame.depth_unit_assumed.then(|| median_depth(frame)).flatten() {
        Some(depth) if !WORKING_DEPTHS.contains(&depth) => Err(Error::input(format!(
            "the depth reads as about {depth:.1} mm, so its unit is probably not the assumed one"
        ))
        .with_setting(Setting::DepthScale)),
        _ => Ok(()),
    }
}

/// A frame's objects, and their crops until they are named.
struct Found {
    detections: Detections,
    crops: Vec<Frame>,
}

struct Loaded {
    frame: Frame,
    found: Found,
}

impl Footprint for Loaded {
    fn bytes(&self) -> usize {
        let crops: usize = self.found.crops.iter().map(Frame::bytes).sum();
        self.frame.bytes() + self.found.detections.mask.len() * size_of::<u16>() + crops
    }

    fn peak(&self) -> usize {
        self.frame.peak()
    }
}
