//! Holding a source to its word that a row always gives the same input.

use std::hash::Hash;
use std::sync::OnceLock;

use cfk_core::{Cloud, DescriptorSet, Frame, Images, Intrinsics, Kind, Result, Row, ensure};
use cfk_vision::Object;
use ndarray::{ArrayRef, Dimension, aview2};
use xxhash_rust::xxh3::Xxh3;

use crate::input::source::Source;

/// A digest of each piece of an input that was loaded.
#[derive(Clone, Copy, Default, Hash)]
pub struct Digests {
    /// A frame's colour and depth, or the values of a set or a cloud.
    pub contents: [Option<u64>; 2],
    /// A frame's mask, or a set's weights.
    pub mask: Option<u64>,
    /// Where a depth image lies before its camera.
    place: Option<u64>,
}

impl Digests {
    pub fn of_frame(frame: &Frame) -> Self {
        let camera =
            frame.camera.iter().flat_map(|&Intrinsics { fx, fy, cx, cy }| [fx, fy, cx, cy]);
        let place = ndarray::Array1::from_iter(frame.corner.into_iter().flatten().chain(camera));
        Self {
            contents: [frame.color.as_deref().map(digest), frame.depth.as_deref().map(digest)],
            mask: frame.mask.as_deref().map(digest),
            place: frame.depth.is_some().then(|| digest(&place)),
        }
    }

    pub fn of_set(set: &DescriptorSet) -> Self {
        let mask = set.weights().map(|weights| digest(&weights));
        Self { contents: [Some(digest(&set.rows())), None], mask, place: None }
    }

    fn of_cloud(cloud: &Cloud) -> Self {
        Self { contents: [Some(digest(&aview2(cloud.points()))), None], ..Self::default() }
    }
}

fn digest<T: bytemuck::NoUninit, D: Dimension>(array: &ArrayRef<T, D>) -> u64 {
    let mut hash = Xxh3::new();
    array.shape().hash(&mut hash);
    let array = array.as_standard_layout();
    hash.update(bytemuck::cast_slice(array.as_slice().expect("the layout is standard")));
    hash.digest()
}

/// A source that fails on a row that differs from when it was first loaded. Finished work is named
/// after that first reading, so work on anything else would be resumed under a false name.
pub struct Unchanged<'a> {
    source: &'a dyn Source,
    first: Vec<[OnceLock<u64>; 4]>,
}

impl<'a> Unchanged<'a> {
    pub fn new(source: &'a dyn Source) -> Self {
        Self { source, first: source.rows().iter().map(|_| Default::default()).collect() }
    }

    fn checked<T>(&self, row: usize, input: T, digests: fn(&T) -> Digests) -> Result<T> {
        let Digests { contents: [one, other], mask, place } = digests(&input);
        let mut pieces = self.first[row].iter().zip([one, other, mask, place]);
        ensure!(
            pieces.all(|(first, now)| now.is_none_or(|now| *first.get_or_init(|| now) == now)),
            Input,
            "it changed after the job first read it; run the job again"
        );
        Ok(input)
    }
}

impl Source for Unchanged<'_> {
    fn kind(&self) -> Kind {
        self.source.kind()
    }

    fn rows(&self) -> &[Row] {
        self.source.rows()
    }

    fn frame(&self, row: usize, images: Images) -> Result<Frame> {
        self.checked(row, self.source.frame(row, images)?, Digests::of_frame)
    }

    fn object(&self, row: usize, object: &Object, images: Images) -> Result<Frame> {
        self.source.object(row, object, images)
    }

    fn set(&self, row: usize) -> Result<DescriptorSet<'_>> {
        self.checked(row, self.source.set(row)?, Digests::of_set)
    }

    fn cloud(&self, row: usize) -> Result<Cloud> {
        self.checked(row, self.source.cloud(row)?, Digests::of_cloud)
    }

    fn mesh_samples(&self) -> Option<usize> {
        self.source.mesh_samples()
    }
}
