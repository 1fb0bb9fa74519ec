//! The page of `detect`: masks, labels and distances, drawn on their frames.

use cfk::Frame;
use cfk::detect::{Detection, Detections};
use maud::{Markup, html};

use super::html::{document, section};
use super::picture::{Picture, category_colour};

/// The page holds no more, so that memory does not grow with a long run.
const MOST_FRAMES: usize = 24;

pub struct DetectionPage {
    /// Every so many frames are shown.
    step: usize,
    sections: Vec<Markup>,
    frames: usize,
    objects: usize,
    labelled: usize,
}

impl DetectionPage {
    pub const FILE: &str = "detections.html";

    /// Shows frames from all through a run of the `expected` length, or the first if that is 0.
    pub fn new(expected: usize) -> Self {
        let step = expected.div_ceil(MOST_FRAMES).max(1);
        Self { step, sections: Vec::new(), frames: 0, objects: 0, labelled: 0 }
    }

    pub fn add(&mut self, name: &str, frame: &Frame, found: &Detections) {
        let labelled = found.objects.iter().filter(|object| object.label.is_some()).count();
        if self.frames.is_multiple_of(self.step) && self.sections.len() < MOST_FRAMES {
            let note = format!("Objects: {}. With a label: {labelled}.", found.objects.len());
            let body = html! { .found { (drawing(name, frame, found)) (table(&found.objects)) } };
            self.sections.push(section(&format!("frame-{}", self.frames), name, &note, body));
        }
        self.frames += 1;
        self.objects += found.objects.len();
        self.labelled += labelled;
    }

    pub fn finish(self, remark: Option<&str>) -> Vec<u8> {
        let Self { frames, objects, labelled, sections, .. } = self;
        let summary = format!(
            "Frames: {frames}, of which {} shown. Objects: {objects}, of which {labelled} with a label. {}",
            sections.len(),
            remark.unwrap_or_default()
        );
        document(
            "Detected objects",
            summary.trim_end(),
            html! { @for section in sections { (section) } },
        )
    }
}

/// The names are text above the picture, so that they stay legible as it shrinks.
fn drawing(name: &str, frame: &Frame, found: &Detections) -> Markup {
    let (height, width) = (found.mask.nrows() as f32, found.mask.ncols() as f32);
    html! {
        .drawing {
            (Picture::objects(frame, found.mask.view()).photograph(&format!("The objects of {name}")))
            @for (number, object) in (1..found.objects.len() + 1).zip(&found.objects).rev() {
                @let [left, top, across, down] = object.bounds.map(|edge| edge as f32);
                @let (x, y) = (100.0 * (left + across / 2.0) / width, 100.0 * (top + down) / height);
                span .tag .named[object.label.is_some()] style=(format!("{};--x:{x:.1}%;--y:{y:.1}%", tint(number))) {
                    b { (number) }
                    @if let Some(label) = &object.label { i { " " (label) } }
                    small { " " (format!("{:.2} m", object.distance())) }
                }
            }
        }
    }
}

fn table(objects: &[Detection]) -> Markup {
    html! {
        @if !objects.is_empty() { .scroll { table.figures {
            thead { tr { th { "object" } th { "away, m" } th { "size, cm" } } }
            tbody { @for (number, object) in (1..).zip(objects) { tr {
                th {
                    span.tag style=(tint(number)) { b { (number) } } " "
                    @match &object.label { Some(label) => (label), None => em { "no label" } }
                    @if let Some(probability) = object.probability { em { (format!(" {:.0}%", 100.0 * probability)) } }
                }
                td { (format!("{:.2}", object.distance())) }
                td { (object.extent.map(|side| format!("{:.0}", 100.0 * side)).join("×")) }
            } } }
        } } }
    }
}

fn tint(number: usize) -> String {
    let [red, green, blue, _] = category_colour(number);
    format!("--tint:rgb({red} {green} {blue})")
}
