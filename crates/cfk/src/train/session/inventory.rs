//! The validation pass: one reading of all the inputs before training, so that a bad one is found at once.

use std::collections::BTreeMap;

use cfk_core::{
    DescriptorSet, Error, Frame, Images, Intrinsics, Kind, Modality, Result, Setting, Split,
    ensure, median_depth,
};
use cfk_model::Requirements;

use super::unchanged::Digests;
use crate::digest;
use crate::input::check::{self, check_depth_unit, check_kind, check_one, expect_kind};
use crate::input::source::{Source, load_descriptors};
use crate::job::overview::Overview;
use crate::job::pass::{Footprint, Pass};
use crate::train::settings::training::Method;

const WEIGHTS: std::ops::RangeInclusive<f32> = 1e-12..=1e12;

/// What is known of the rows that can be used.
pub struct Inventory {
    notes: BTreeMap<usize, Note>,
    /// The modalities to learn; none unless the inputs are frames.
    pub modalities: Vec<Modality>,
    /// Values in a descriptor; 0 for frames.
    pub dimensions: usize,
    /// Descriptors or points in an average row; 1 for frames.
    pub mean_count: usize,
    /// The greatest [`Footprint::peak`] among the rows.
    pub peak: usize,
}

#[derive(Default)]
struct Note {
    /// Of the decoded input, so that they also cover the options that it was read with.
    digests: Digests,
    /// The nearest and the farthest depth.
    extremes: Option<[f32; 2]>,
    camera: Option<Intrinsics>,
    median_depth: Option<f32>,
    uncropped_depth: Option<f32>,
    depth_unit_assumed: bool,
    modalities: Vec<Modality>,
    dimensions: usize,
    count: usize,
    peak: usize,
}

impl Footprint for Note {
    fn bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn peak(&self) -> usize {
        self.peak
    }
}

impl Inventory {
    pub fn take(pass: Pass, method: &Method) -> Result<Self> {
        let source = pass.source;
        let requirements = requirements(method, source.kind())?;

        let load = |row: usize| match source.kind() {
            _ if source.rows()[row].weight.is_some_and(|own| !WEIGHTS.contains(&own)) => {
                Err(Error::input(format!("its weight is not 0, or within {WEIGHTS:?}")))
            }
            Kind::Frames => {
                let images = requirements.as_ref().map_or(Images::Both, check::images);
                let frame = source.frame(row, images)?;
                requirements.iter().try_for_each(|wanted| check_one(wanted, &frame))?;
                if let Method::Cfk(cfk) = method
                    && images != Images::Color
                {
                    frame.validate_camera(&cfk.settings.intrinsics)?;
                }
                Note::of_frame(&frame, requirements.as_ref())
            }
            kind => {
                let set = load_descriptors(source, row)?;
                if kind == Kind::Sets {
                    requirements.iter().try_for_each(|wanted| check_one(wanted, &set))?;
                }
                Ok(Note::of_set(&set))
            }
        };
        let mut notes = BTreeMap::new();
        pass.each(load, |row, note| {
            notes.insert(row, note);
            Ok(())
        })?;
        reject_other_units(pass, &mut notes)?;
        Self::of_alike(pass, notes)
    }

    /// Rejects the rows that lack an image that others have, or differ from most in dimensions.
    fn of_alike(pass: Pass, mut notes: BTreeMap<usize, Note>) -> Result<Self> {
        let offered = |modality: &_| notes.values().any(|note| note.modalities.contains(modality));
        let modalities: Vec<_> = Modality::ALL.into_iter().filter(offered).collect();
        let mut all_dimensions: Vec<_> = notes.values().map(|note| note.dimensions).collect();
        all_dimensions.sort_unstable();
        let commonest = all_dimensions.chunk_by(usize::eq).max_by_key(|run| run.len());
        let dimensions = commonest.map_or(0, |run| run[0]);
        let unlike = |_: &usize, note: &mut Note| {
            note.modalities != modalities || note.dimensions != dimensions
        };
        for (row, note) in notes.extract_if(.., unlike) {
            let error = match note.modalities.first() {
                Some(own) => {
                    let image = if own.is_shape() { "colour" } else { "depth" };
                    Error::input(format!("it has no {image} image, and other frames do"))
                        .with_setting(Setting::Modalities)
                }
                None => Error::input(format!(
                    "its descriptors have {} dimensions, and other sets' have {dimensions}",
                    note.dimensions
                )),
            };
            pass.reject(row, error)?;
        }
        ensure!(!notes.is_empty(), Input, "there is no usable input");
        let peak = notes.values().map(|note| note.peak).max().unwrap_or(0);
        let mean_count = notes.values().map(|note| note.count).sum::<usize>() / notes.len();
        Ok(Self { notes, modalities, dimensions, mean_count, peak })
    }

    /// The usable rows, in order.
    pub fn rows(&self) -> Vec<usize> {
        self.notes.keys().copied().collect()
    }

    /// Whether depth is learned from.
    pub fn has_depth(&self) -> bool {
        self.modalities.iter().any(|modality| modality.is_shape())
    }

    /// The digest of each of `rows`.
    pub fn digests(&self, rows: &[usize]) -> Vec<u64> {
        rows.iter().map(|row| digest::key(self.notes[row].digests)).collect()
    }

    /// The digests of the pieces of `row`.
    pub fn pieces(&self, row: usize) -> Digests {
        self.notes[&row].digests
    }

    /// What was understood. `camera` is for frames that have none of their own.
    pub fn overview(&self, source: &dyn Source, camera: Option<Intrinsics>) -> Overview {
        let (rows, notes) = (source.rows(), || self.notes.values());
        let mut classes = BTreeMap::new();
        for label in self.notes.keys().flat_map(|&row| &rows[row].label) {
            *classes.entry(label.clone()).or_default() += 1;
        }
        let with_depth = notes().filter(|note| note.extremes.is_some());
        let mut cameras = Vec::from_iter(with_depth.filter_map(|note| note.camera.or(camera)));
        cameras.sort_by_key(|own| [own.fx, own.fy, own.cx, own.cy].map(f32::to_bits));
        cameras.dedup();
        let metres = |range: [f32; 2]| range.map(|millimetres| millimetres / 1000.0);
        Overview {
            kind: source.kind(),
            rows: self.notes.len(),
            classes,
            splits: [Some(Split::Train), Some(Split::Test), None]
                .map(|split| rows.iter().filter(|row| row.split == split).count()),
            modalities: self.modalities.clone(),
            masks: notes().filter(|note| note.digests.mask.is_some()).count(),
            shape: self.modalities.is_empty().then_some([self.mean_count, self.dimensions]),
            depth: notes().filter_map(|note| note.extremes).reduce(enclose).map(metres),
            median_depth: self.depth_range(&self.rows(), None).map(metres),
            cameras,
        }
    }

    /// Checks the depth unit of `row` as a model with this `range` would.
    pub fn check_depth_unit(&self, row: usize, range: Option<[f32; 2]>) -> Result<()> {
        let note = &self.notes[&row];
        let depth = note.median_depth.filter(|_| note.depth_unit_assumed);
        check_depth_unit(depth, note.uncropped_depth, range)
    }

    /// The least and greatest of `known` and the median depths of `rows`.
    pub fn depth_range(&self, rows: &[usize], known: Option<[f32; 2]>) -> Option<[f32; 2]> {
        let depths = rows.iter().filter_map(|row| self.notes[row].median_depth);
        depths.map(|depth| [depth; 2]).chain(known).reduce(enclose)
    }
}

fn enclose(a: [f32; 2], b: [f32; 2]) -> [f32; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}

/// Rejects the frames whose depth seems to be in another unit than most. One of them would widen
/// the model's range of depths until no wrong unit was noticed.
fn reject_other_units(pass: Pass, notes: &mut BTreeMap<usize, Note>) -> Result<()> {
    const FACTOR: f32 = 100.0;
    let mut depths: Vec<_> = notes.values().filter_map(|note| note.median_depth).collect();
    depths.sort_unstable_by(f32::total_cmp);
    let Some(&usual) = depths.get(depths.len().saturating_sub(1) / 2) else { return Ok(()) };
    let is_far_off = |depth: f32| (depth / usual).max(usual / depth) >= FACTOR;
    let is_suspect = |_: &usize, note: &mut Note| {
        note.depth_unit_assumed && note.median_depth.is_some_and(is_far_off)
    };
    notes.extract_if(.., is_suspect).try_for_each(|(row, note)| {
        let cause = format!(
            "its depth reads as about {:.1} mm, and other frames' as {usual:.1} mm, so their units \
             probably differ; save all in one unit",
            note.median_depth.unwrap_or_default()
        );
        pass.reject(row, Error::input(cause).with_setting(Setting::DepthScale))
    })
}

/// What `method` requires of each input, unless the inputs decide that.
fn requirements(method: &Method, kind: Kind) -> Result<Option<Requirements>> {
    let requirements = match method {
        Method::Fixed(features) => features.requirements(),
        Method::Cfk(cfk) if !cfk.modalities.is_empty() => Requirements::Frames {
            modalities: cfk.modalities.clone(),
            depth_range: None,
            camera: None,
        },
        Method::Cfk(_) => return expect_kind(Kind::Frames, kind).map(|()| None),
        Method::Fisher(_) if kind == Kind::Clouds => return Ok(None),
        Method::Fisher(_) => return expect_kind(Kind::Sets, kind).map(|()| None),
    };
    check_kind(&requirements, kind)?;
    Ok(Some(requirements))
}

impl Note {
    fn of_frame(frame: &Frame, requirements: Option<&Requirements>) -> Result<Self> {
        let used = |modality: &Modality| match requirements {
            Some(Requirements::Frames { modalities, .. }) => modalities.contains(modality),
            _ => frame.offers(*modality),
        };
        let modalities: Vec<_> = Modality::ALL.into_iter().filter(used).collect();
        ensure!(!modalities.is_empty(), Input, "the frame has no image");
        frame.validate(&modalities)?;
        let distances = frame.depth.iter().flatten().filter(|&&depth| Frame::is_distance(depth));
        Ok(Self {
            digests: Digests::of_frame(frame),
            extremes: distances.map(|&depth| [depth; 2]).reduce(enclose),
            camera: frame.camera,
            median_depth: median_depth(frame),
            uncropped_depth: frame.uncropped_depth,
            depth_unit_assumed: frame.depth_unit_assumed,
            modalities,
            dimensions: 0,
            count: 1,
            peak: frame.peak(),
        })
    }

    fn of_set(set: &DescriptorSet) -> Self {
        Self {
            digests: Digests::of_set(set),
            dimensions: set.dimensions(),
            count: set.count(),
            ..Self::default()
        }
    }
}
