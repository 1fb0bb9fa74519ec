//! Data augmentation: altered training frames, which teach the classifier what does not change a class.

use cfk_core::{Frame, Images, Intrinsics, Kind, Result, Row};
use ndarray::{Array, Array3, Axis, Dimension};

use crate::input::source::Source;
use crate::train::plan::Plan;
use crate::train::settings::training::Training;

/// One way to alter a frame.
#[derive(Clone, Copy)]
pub struct Augmentation {
    mirror: bool,
    /// The fraction of each side of the colour image that is added at both its ends, or else cut off.
    margin: f32,
}

impl Augmentation {
    /// Those that `plan` is trained on. Mirroring leaves a frame's cues as they are.
    pub fn all(training: &Training, plan: &Plan) -> &'static [Self] {
        const ALL: &[Augmentation] = &[
            Augmentation { mirror: true, margin: 0.0 },
            Augmentation { mirror: false, margin: -0.075 },
            Augmentation { mirror: true, margin: 0.075 },
        ];
        match plan.modality().filter(|_| training.extras.copies) {
            Some((modality, _)) if modality.is_shape() => &ALL[..1],
            Some(_) => ALL,
            None => &[],
        }
    }
}

/// The frames of a source, each altered in the same way.
pub struct Augmented<'a> {
    source: &'a dyn Source,
    /// Frames are mirrored about its axis.
    camera: Intrinsics,
    augmentation: Augmentation,
}

impl<'a> Augmented<'a> {
    /// `source` under each augmentation that `plan` is trained on.
    pub fn all(source: &'a dyn Source, training: &Training, plan: &Plan) -> Vec<Self> {
        let augmented =
            |&augmentation| Some(Self { source, camera: plan.modality()?.1, augmentation });
        Augmentation::all(training, plan).iter().filter_map(augmented).collect()
    }
}

impl Source for Augmented<'_> {
    fn kind(&self) -> Kind {
        Kind::Frames
    }

    fn rows(&self) -> &[Row] {
        self.source.rows()
    }

    fn frame(&self, row: usize, images: Images) -> Result<Frame> {
        let mut frame = self.source.frame(row, images)?;
        if self.augmentation.margin != 0.0 {
            let color = frame.color.map(|color| with_margin(&color, self.augmentation.margin));
            frame = Frame { color, ..Frame::default() };
        }
        Ok(if self.augmentation.mirror { mirror(frame, &self.camera) } else { frame })
    }
}

/// What is added repeats the border.
fn with_margin(color: &Array3<u8>, margin: f32) -> Array3<u8> {
    let (height, width, _) = color.dim();
    // An image near the limit on pixels cannot grow.
    let margin =
        if 2 * height * width > cfk_core::limits::MAX_PIXELS { margin.min(0.0) } else { margin };
    let sources = |side: usize| {
        let (added, side) = ((margin * side as f32).round() as isize, side as isize);
        Vec::from_iter((-added..side + added).map(|at| at.clamp(0, side - 1) as usize))
    };
    let (rows, columns) = (sources(height), sources(width));
    Array3::from_shape_fn((rows.len(), columns.len(), 3), |(y, x, c)| {
        color[[rows[y], columns[x], c]]
    })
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
        let color = Array3::from_shape_fn((1, 4, 3), |(_, column, _)| column as u8);
        let row = |margin| with_margin(&color, margin).slice(s![0, .., 0]).to_vec();
        assert_eq!((row(0.25), row(-0.25)), (vec![0, 0, 1, 2, 3, 3], vec![1, 2]));
    }
}
