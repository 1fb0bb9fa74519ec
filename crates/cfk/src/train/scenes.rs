//! What whole frames teach beside their labelled boxes: how the segmenter cuts those objects out,
//! and what the rest of a scene looks like.

use std::collections::{HashMap, HashSet};

use cfk_core::{Frame, Images, Intrinsics, Result, Row, ensure};
use cfk_vision::sampling::{evenly, scattered};
use cfk_vision::{Object, Segmentation, overlap};

use super::settings::training::Method;
use crate::detect::frames::WholeFrames;
use crate::detect::score::LEAST_IOU;
use crate::input::framed::{Framed, Framing, is_whole, main_object, shown_object};
use crate::input::source::Source;
use crate::job::options::Job;
use crate::job::pass::{Footprint, Pass};

/// Rows that show whether a data set is of whole frames of one object.
const SURVEYED: usize = 10;
/// Views of clutter are at most this many, and half as many again as there are boxes.
const LEAST_CLUTTER: usize = 40;
/// Boxes of the background that are tried in each frame.
const TRIES: usize = 4;
/// The most of a view of clutter that may lie in a labelled box.
const MOST_OVERLAP: f64 = 0.2;

/// `source` as `method` is to learn from its `rows`. Objects are cut out of whole frames if those
/// show some, or if they were `found_before`.
pub fn framed<'a>(
    source: &'a dyn Source,
    rows: &[usize],
    method: &Method,
    found_before: bool,
    job: Job,
) -> Framed<'a> {
    let shows_objects = |camera: &Intrinsics| {
        let unmarked = rows.iter().filter(|&&row| source.rows()[row].bounds.is_none());
        let unmarked = Vec::from_iter(unmarked.filter(|&&row| source.rows()[row].label.is_some()));
        let surveyed = evenly(&unmarked, unmarked.len().min(SURVEYED));
        // A bad row is reported when all are read.
        let frames = surveyed.flat_map(|&row| source.frame(row, Images::Both)).filter(is_whole);
        let found = Vec::from_iter(frames.map(|frame| main_object(&frame, camera).is_some()));
        4 * found.iter().filter(|&&found| found).count() > 3 * found.len()
    };
    let finds_object = method.camera().filter(|_| found_before);
    let finds_object = finds_object.or_else(|| method.masking_camera().filter(shows_objects));
    Framed::new(source, Framing { fills_depth: true, finds_object }).for_training(job.memory / 16)
}

/// What to tell the user if [`framed`] cuts objects out.
pub const FINDS_OBJECT: &str =
    "The inputs are whole frames, so the object in the middle of each was cut out.";

/// What the frames of some rows hold.
#[derive(Default)]
pub struct Scenes {
    /// For a row that is a box, its object as the segmenter delivers it.
    pub segments: HashMap<usize, Frame>,
    /// Unlabelled objects and background, each with the rows that are taught in its frame.
    pub clutter: Vec<(Vec<usize>, Frame)>,
}

impl Footprint for Scenes {
    fn bytes(&self) -> usize {
        self.segments
            .values()
            .chain(self.clutter.iter().map(|(_, own)| own))
            .map(Frame::bytes)
            .sum()
    }
}

impl Scenes {
    /// Looks at the frames of which the rows of `pass` are boxes or, if the source `finds_object`,
    /// the main objects. It keeps up to `room` views of clutter.
    pub fn survey(
        pass: Pass,
        camera: Option<Intrinsics>,
        finds_object: bool,
        room: usize,
    ) -> Result<Self> {
        let (all, mut scenes) = (pass.source.rows(), Self::default());
        let Some(camera) = camera else { return Ok(scenes) };
        let is_part = |&row: &usize| {
            let Row { bounds, mask, corner, corner_file, .. } = &all[row];
            bounds.is_some()
                || finds_object && mask.is_none() && corner.is_none() && corner_file.is_none()
        };
        // Another split's boxes in the same frame are no clutter, and teach nothing.
        let frames =
            &WholeFrames::new(pass.source, &Vec::from_iter((0..all.len()).filter(is_part)));
        let taught = HashSet::<usize>::from_iter(pass.rows.iter().copied().filter(is_part));
        let is_used = |&frame: &usize| frames.boxes[frame].iter().any(|row| taught.contains(row));
        let used = &Vec::from_iter((0..frames.boxes.len()).filter(is_used));
        let room = room.min(LEAST_CLUTTER + taught.len() / 2);
        let look = |index: usize| {
            let number = used.partition_point(|&earlier| earlier < index);
            let quota = room * (number + 1) / used.len() - room * number / used.len();
            let (frame, rows) = (&frames.frame(index, Images::Both)?, &frames.boxes[index]);
            let found = &Segmentation::of(frame, &camera)?;
            let shown =
                || shown_object(found).filter(|_| Frame::is_sensor_sized(found.labels.dim()));
            let bounds = |row: usize| all[row].bounds.or_else(|| Some(found.boxes[shown()?]));
            let boxes = Vec::from_iter(rows.iter().filter_map(|&row| Some((row, bounds(row)?))));
            let mut own = Self::of_frame(frame, found, &boxes, number, quota)?;
            let taught = Vec::from_iter(rows.iter().copied().filter(|row| taught.contains(row)));
            own.clutter.iter_mut().for_each(|(beside, _)| beside.clone_from(&taught));
            Ok(own)
        };
        let (mut bytes, allowed) = (0, pass.job.memory / 2);
        Pass { source: frames, rows: used, peak: None, ..pass }.each(look, |_, own| {
            bytes += own.bytes() as u64;
            ensure!(
                bytes <= allowed,
                Setting(Memory),
                "the objects in these frames take over {}M, which is half of the memory limit",
                allowed >> 20
            );
            scenes
                .segments
                .extend(own.segments.into_iter().filter(|(row, _)| taught.contains(row)));
            scenes.clutter.extend(own.clutter);
            Ok(())
        })?;
        Ok(scenes)
    }

    /// The `number`-th frame, which has these rows and boxes.
    fn of_frame(
        frame: &Frame,
        found: &Segmentation,
        boxes: &[(usize, [i32; 4])],
        number: usize,
        quota: usize,
    ) -> Result<Self> {
        let mut scenes = Self::default();
        if boxes.is_empty() {
            return Ok(scenes);
        }
        for &(row, bounds) in boxes {
            if let Some((object, _)) = found.best_match(bounds).filter(|&(_, iou)| iou >= LEAST_IOU)
            {
                scenes.segments.insert(row, found.crop(frame, object)?);
            }
        }

        let is_apart = |own: [i32; 4]| {
            boxes.iter().all(|&(_, labelled)| overlap(own, labelled) < MOST_OVERLAP)
        };
        let objects = (0..found.len()).filter(|&object| is_apart(found.boxes[object]));
        let objects = objects.map(|object| found.crop(frame, object));
        let (height, width) = found.labels.dim();
        let background = (TRIES * number..TRIES * (number + 1)).map(|index| {
            let ([x, y, _], [.., across, down]) = (scattered(index), boxes[index % boxes.len()].1);
            let start = |place: f64, side: usize, len: i32| {
                (place * (side as f64 - f64::from(len)).max(0.0)) as i32
            };
            [start(x, width, across), start(y, height, down), across, down]
        });
        let background =
            background.filter(|&own| is_apart(own)).map(|own| Object::Box(own).crop(frame));
        let mut clutter = objects.chain(background).collect::<Result<Vec<_>>>()?;
        clutter.retain(|own| cfk_core::median_depth(own).is_some());
        // The unit was checked on the boxes, and the background may lie far behind those.
        clutter.iter_mut().for_each(|own| own.depth_unit_assumed = false);
        // Each frame starts at another place in its list, which is in order of distance.
        let (count, start) = (clutter.len(), scattered(number)[2]);
        let chosen = (0..quota.min(count))
            .map(|at| ((at as f64 + start) * count as f64 / quota.min(count) as f64) as usize);
        scenes.clutter = chosen.map(|index| (Vec::new(), clutter[index].clone())).collect();
        Ok(scenes)
    }
}
