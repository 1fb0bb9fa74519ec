//! Scoring on the device, so that only scores are read back.

use std::ops::Range;
use std::sync::Arc;

use cfk_core::Classifier;
use cfk_shaders::{Shader, WIDTH};
use wgpu::Buffer;

use crate::device::{Gpu, Outcome};
use crate::kernel::arguments;
use crate::recording::{Pass, Recording};

/// Values of a vector that one workgroup multiplies.
const SEGMENT_LEN: usize = 64 * WIDTH;

pub struct Scorer {
    classifier: Arc<Classifier>,
    vector_len: usize,
    /// The weights, in as many pieces as the limit on a buffer's size calls for.
    pieces: Vec<Piece>,
}

struct Piece {
    head: usize,
    classes: Range<usize>,
    weights: Buffer,
}

impl Scorer {
    pub fn new(gpu: &Gpu, classifier: Arc<Classifier>, vector_len: usize) -> Outcome<Self> {
        let step = (gpu.largest_buffer() / (2 * vector_len)).max(1);
        let mut pieces = Vec::new();
        for (head, given) in classifier.heads.iter().enumerate() {
            let values = given.weights.as_slice().expect("a valid classifier is row-major");
            for (index, values) in values.chunks(step * vector_len).enumerate() {
                let classes = index * step..index * step + values.len() / vector_len;
                pieces.push(Piece { head, classes, weights: gpu.table(values)? });
            }
        }
        Ok(Self { classifier, vector_len, pieces })
    }

    /// Reads back the `[frames, heads, classes, segments]` partial products of `rows`.
    pub fn record(&self, recording: &mut Recording, rows: &Buffer, frames: usize) -> Outcome<()> {
        let (segments, scores_len) = (self.segments(), self.classifier.scores_len());
        let products = recording.scratch("products", frames * scores_len * segments)?;
        // A vector has a mean and a variance block, so its length is even.
        let pairs = self.vector_len / 2;
        for Piece { head, classes, weights } in &self.pieces {
            let arguments = arguments![
                frames,
                segments,
                scores_len,
                weights,
                rows,
                classes: classes.len(),
                row_len: self.classifier.heads.len() * pairs,
                offset: head * pairs,
                vector_len: pairs,
                first_score: head * self.classifier.labels.len() + classes.start,
                products: &products,
            ];
            let groups = frames.div_ceil(4) * classes.len().div_ceil(4) * segments;
            recording.run(
                Shader::Scores,
                &arguments,
                &[Pass::new("scores", groups, 64 * SEGMENT_LEN)],
            )?;
        }
        recording.read_back(&products, frames * scores_len * segments);
        Ok(())
    }

    /// Turns what [`record`](Self::record) read back into the scores of frames from `first` on.
    pub fn finish(&self, products: &[f32], first: usize, scores: &mut [f32]) {
        let heads = self.classifier.heads.iter();
        let terms = heads.flat_map(|head| head.bias.iter().map(|bias| (head.scale, bias))).cycle();
        let scores = scores[first * self.classifier.scores_len()..].iter_mut();
        for ((score, parts), (scale, bias)) in
            scores.zip(products.chunks(self.segments())).zip(terms)
        {
            *score = scale * parts.iter().sum::<f32>() + bias;
        }
    }

    fn segments(&self) -> usize {
        self.vector_len.div_ceil(SEGMENT_LEN)
    }
}
