//! Data augmentation: altered training frames, which teach the classifier what does not change a class.

use cfk_core::{Frame, Images, Intrinsics, Kind, Result, Row};
use ndarray::{Array, Axis, Dimension};

use crate::input::source::Source;
use crate::train::scenes::Scenes;

/// One way to alter a frame.
#[derive(Clone, Copy)]
enum Change {
    /// Adds this fraction of each side at both its ends, or else cuts it off.
    Margin(f32),
    /// Takes the object of a box as the segmenter delivers it.
    Segment,
    /// Keeps the left half, as when the rest is hidden or out of view.
    Half,
}

/// What is made of each view. The second half of either list is mirrored first.
const OF_CROPS: &[Change] =
    &[Change::Margin(0.0), Change::Margin(-0.075), Change::Margin(0.075), Change::Margin(0.0)];
const OF_BOXES: &[Change] = &[
    Change::Margin(0.0),
    Change::Segment,
    Change::Half,
    Change::Margin(0.0),
    Change::Segment,
    Change::Half,
];
/// The frames that are usually made of one view.
pub const COPIES: usize = OF_CROPS.len();

/// The views that are taught, which are some rows of a source and then any clutter, each as one
/// input or as its copies.
pub struct Lessons<'a> {
    source: &'a dyn Source,
    views: &'a [usize],
    scenes: &'a Scenes,
    /// If there are copies: a frame with no camera of its own is mirrored about this one's axis.
    camera: Option<Intrinsics>,
    rows: Vec<Row>,
    /// For each row, its view, and which of that view's copies it is.
    copies: Vec<(usize, usize)>,
}

impl<'a> Lessons<'a> {
    pub fn new(
        source: &'a dyn Source,
        views: &'a [usize],
        scenes: &'a Scenes,
        camera: Option<Intrinsics>,
    ) -> Self {
        let mut lessons =
            Self { source, views, scenes, camera, rows: Vec::new(), copies: Vec::new() };
        for (view, &row) in
            views.iter().chain(scenes.clutter.iter().map(|(rows, _)| &rows[0])).enumerate()
        {
            for copy in 0..lessons.changes(view).len() {
                lessons.rows.push(Row { name: source.rows()[row].name.clone(), ..Row::default() });
                lessons.copies.push((view, copy));
            }
        }
        lessons
    }

    /// The consecutive rows whose vectors are averaged with that of `row`, and whether it is their last.
    pub fn averaged(&self, row: usize) -> (usize, bool) {
        let (view, copy) = self.copies[row];
        let count = self.changes(view).len().div_ceil(2);
        (count, (copy + 1) % count == 0)
    }

    fn changes(&self, view: usize) -> &'static [Change] {
        match (self.camera, self.views.get(view)) {
            (None, _) => &[Change::Margin(0.0)],
            // There are many views of clutter, which need no copies beside their mirror images.
            (_, None) => &[Change::Margin(0.0); 2],
            (_, Some(row)) if self.scenes.segments.contains_key(row) => OF_BOXES,
            _ => OF_CROPS,
        }
    }

    fn view(&self, view: usize, images: Images) -> Result<Frame> {
        match self.views.get(view) {
            Some(&row) => self.source.frame(row, images),
            None => Ok(images.keep(self.scenes.clutter[view - self.views.len()].1.clone())),
        }
    }
}

impl Source for Lessons<'_> {
    fn kind(&self) -> Kind {
        self.source.kind()
    }

    fn rows(&self) -> &[Row] {
        &self.rows
    }

    fn frame(&self, row: usize, images: Images) -> Result<Frame> {
        let (view, copy) = self.copies[row];
        let changes = self.changes(view);
        let mut frame = match changes[copy] {
            Change::Segment => images.keep(self.scenes.segments[&self.views[view]].clone()),
            Change::Margin(_) | Change::Half => self.view(view, images)?,
        };
        if let Some(camera) = self.camera.as_ref().filter(|_| 2 * copy >= changes.len()) {
            frame = mirror(frame, camera);
        }
        Ok(match changes[copy] {
            Change::Segment => frame,
            Change::Margin(margin) => with_margins(frame, [[margin; 2]; 2]),
            Change::Half => with_margins(frame, [[0.0; 2], [0.0, -0.5]]),
        })
    }

    fn set(&self, row: usize) -> Result<cfk_core::DescriptorSet<'_>> {
        self.source.set(self.views[row])
    }

    fn cloud(&self, row: usize) -> Result<cfk_core::Cloud> {
        self.source.cloud(self.views[row])
    }
}

/// Adds these fractions of the height above and below, and of the width to the left and right, by
/// repeating the border. A frame that could not be used like that is left as it is.
fn with_margins(frame: Frame, margins: [[f32; 2]; 2]) -> Frame {
    if margins == [[0.0; 2]; 2] || frame.bytes() > cfk_core::limits::MAX_PIXELS {
        return frame;
    }
    let (height, width) = frame.depth.as_ref().map_or((0, 0), |depth| depth.dim());
    let shift = |axis: usize, side: usize| (margins[axis][0] * side as f32).round();
    let altered = Frame {
        color: frame.color.as_ref().map(|own| pad(own, margins)),
        depth: frame.depth.as_ref().map(|own| pad(own, margins)),
        mask: frame.mask.as_ref().map(|own| pad(own, margins)),
        corner: frame.corner.map(|[x, y]| [x - shift(1, width), y - shift(0, height)]),
        ..frame
    };
    let modalities = cfk_core::Modality::ALL.into_iter().filter(|&own| altered.offers(own));
    if altered.validate(&Vec::from_iter(modalities)).is_ok() { altered } else { frame }
}

fn pad<T: Copy, D: Dimension>(image: &Array<T, D>, margins: [[f32; 2]; 2]) -> Array<T, D> {
    let [rows, columns] = [0, 1].map(|axis| {
        let side = image.shape()[axis] as isize;
        let [before, after] = margins[axis].map(|own| (own * side as f32).round() as isize);
        Vec::from_iter((-before..side + after).map(|at| at.clamp(0, side - 1) as usize))
    });
    let (mut shape, width) = (image.raw_dim(), image.shape()[1]);
    let (image, channels) = (image.as_standard_layout(), image.shape()[2..].iter().product());
    let values = image.as_slice().expect("the layout is standard");
    let mut padded = Vec::with_capacity(rows.len() * columns.len() * channels);
    for row in &rows {
        let pixel = |column| &values[(row * width + column) * channels..][..channels];
        columns.iter().for_each(|column| padded.extend_from_slice(pixel(column)));
    }
    (shape[0], shape[1]) = (rows.len(), columns.len());
    Array::from_shape_vec(shape, padded).expect("every pixel was written")
}

fn mirror(frame: Frame, camera: &Intrinsics) -> Frame {
    let camera = *frame.camera_or(camera);
    let last_column = frame.depth.as_ref().map_or(0.0, |depth| depth.ncols() as f32 - 1.0);
    Frame {
        color: frame.color.map(flip),
        depth: frame.depth.map(flip),
        mask: frame.mask.map(flip),
        corner: frame.corner.map(|[x0, y0]| [2.0 * camera.cx - x0 - last_column, y0]),
        ..frame
    }
}

fn flip<T: Clone, D: Dimension>(mut image: Array<T, D>) -> Array<T, D> {
    image.invert_axis(Axis(1));
    image.as_standard_layout().into_owned()
}

#[cfg(test)]
mod tests {
    use ndarray::{array, s};

    use super::*;
    use cfk_vision::prepare::back_project;

    #[test]
    fn a_mirrored_frame_shows_the_mirrored_points() {
        let (camera, depth) = (Intrinsics::KINECT, array![[700.0, 710.0, 730.0]]);
        let frame = Frame { depth: Some(depth), corner: Some([400.0, 100.0]), ..Frame::default() };
        let points =
            |frame: Frame| back_project(frame.depth.unwrap().view(), &camera, frame.corner);
        let (plain, mut mirrored) = (points(frame.clone()), points(mirror(frame, &camera)));
        mirrored.index_axis_mut(Axis(0), 0).mapv_inplace(|x| -x);
        assert_eq!(mirrored.slice(s![.., .., ..;-1]), plain);
    }

    #[test]
    fn a_margin_repeats_the_border_or_cuts_it_off() {
        let depth = Some(array![[1.0, 2.0, 3.0, 4.0]]);
        let frame = Frame { depth, corner: Some([9.0, 9.0]), ..Frame::default() };
        let [wider, narrower] =
            [0.25, -0.25].map(|margin| with_margins(frame.clone(), [[margin; 2]; 2]));
        assert_eq!(wider.depth.unwrap(), array![[1.0, 1.0, 2.0, 3.0, 4.0, 4.0]]);
        assert_eq!(
            (narrower.depth.unwrap(), narrower.corner),
            (array![[2.0, 3.0]], Some([10.0, 9.0]))
        );
    }
}
