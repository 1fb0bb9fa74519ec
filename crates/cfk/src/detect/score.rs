//! Precision and recall against labelled boxes.

use cfk_core::{Result, Row};
use cfk_model::Model;
use cfk_vision::iou;
use serde::Serialize;

use super::detector::Detection;
use super::frames::WholeFrames;
use crate::device::engine::Engine;
use crate::input::source::Source;
use crate::job::options::Job;

/// Drawn boxes are loose, and an object's own is tight.
pub(crate) const LEAST_IOU: f64 = 0.4;

/// Counts over frames. A taught object is found by a detection with its label whose box has an
/// intersection over union of at least 0.4 with its own. Every other detection with a label is false.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DetectionScore {
    /// The fraction of the detections with a label that are right.
    pub precision: f64,
    /// The fraction of the taught objects that were found.
    pub recall: f64,
    /// The harmonic mean of the two.
    pub f1: f64,
    /// Frames that were scored.
    pub frames: usize,
    /// Taught objects in them.
    pub objects: usize,
    /// Detections with a label.
    pub labelled: usize,
    /// Those that are right.
    pub right: usize,
}

impl DetectionScore {
    /// Adds a frame: what was found in it, the rows of its true boxes, and the labels that were taught.
    pub fn add<'a>(
        &mut self,
        found: &[Detection],
        truth: impl IntoIterator<Item = &'a Row>,
        taught: &[String],
    ) {
        let boxes = truth.into_iter().filter_map(|row| row.label.as_ref().zip(row.bounds));
        let mut missing = Vec::from_iter(boxes.filter(|(label, _)| taught.contains(label)));
        self.frames += 1;
        self.objects += missing.len();
        for (label, bounds) in
            found.iter().filter_map(|own| Some((own.label.as_ref()?, own.bounds)))
        {
            let is_it =
                |&(name, real): &(&String, _)| name == label && iou(real, bounds) >= LEAST_IOU;
            self.labelled += 1;
            if let Some(at) = missing.iter().position(is_it) {
                missing.remove(at);
                self.right += 1;
            }
        }
        let share = |of: usize| self.right as f64 / of.max(1) as f64;
        (self.precision, self.recall, self.f1) =
            (share(self.labelled), share(self.objects), 2.0 * share(self.labelled + self.objects));
    }
}

impl DetectionScore {
    /// Whether the `tested` among `rows` are all boxes, so that their frames can be searched.
    pub(crate) fn applies_to(rows: &[Row], tested: &[usize]) -> bool {
        tested.iter().all(|&row| rows[row].bounds.is_some())
    }
}

impl Engine {
    /// Detects in the whole frames of the `tested` rows of `source`, and scores that against their boxes.
    ///
    /// # Errors
    /// Those of [`detector`](Self::detector) and [`detect_source`](crate::Detector::detect_source).
    pub fn evaluate_detection(
        &self,
        source: &dyn Source,
        tested: &[usize],
        model: &Model,
        job: Job,
    ) -> Result<DetectionScore> {
        let (frames, mut score) = (&WholeFrames::new(source, tested), DetectionScore::default());
        self.detector(Some(model))?.detect_source(frames, job, |frame, _, found| {
            let truth = frames.boxes[frame].iter().map(|&row| &source.rows()[row]);
            score.add(&found.objects, truth, model.labels());
            Ok(())
        })?;
        Ok(score)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_found_once_by_its_label_and_an_overlap_of_two_fifths() {
        let found = |label: Option<&str>, width| Detection {
            label: label.map(Into::into),
            probability: None,
            bounds: [0, 0, width, 10],
            position: [0.0; 3],
            extent: [0.0; 3],
            axes: [[0.0; 3]; 3],
        };
        let row = |label: &str| {
            Row { label: Some(label.into()), ..Row::default() }.boxed([0, 0, 100, 10])
        };
        let (mug, can) = (Some("mug"), Some("can"));
        let all = [
            found(mug, 40),
            found(mug, 100),
            found(can, 39),
            found(None, 100),
            found(Some("cap"), 100),
        ];
        let mut score = DetectionScore::default();
        score.add(
            &all,
            &["mug", "can", "untaught"].map(row),
            &["can", "cap", "mug"].map(Into::into),
        );
        assert_eq!((score.precision, score.recall, score.f1), (0.25, 0.5, 1.0 / 3.0));
    }
}
