//! Short vectors for search.

use std::ops::Range;

use ndarray::Array1;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Features, Part};

/// From a row to a unit vector of at most [`MOST_VALUES`](Self::MOST_VALUES), whose cosines
/// say how alike inputs are. It depends on the features alone, so teaching leaves it as it is.
///
/// ```
/// use cfk_model::{Compact, Features};
///
/// let features = Features::Grid(Default::default());
/// let compact = Compact::new(&features).apply(&vec![1.0; features.row_len()]);
/// assert!(compact.len() <= 1024 && (compact.dot(&compact) - 1.0).abs() < 1e-5);
/// ```
#[derive(Clone, Debug)]
pub struct Compact {
    /// Each part's columns in a row, those in a compact vector, and its weight.
    parts: Vec<(Range<usize>, Range<usize>, f32)>,
    /// One for each column of a row.
    signs: Vec<f32>,
}

impl Compact {
    /// The longest that a compact vector is.
    pub const MOST_VALUES: usize = 1024;

    /// For rows of `features`.
    pub fn new(features: &Features) -> Self {
        let spans = features.spans();
        let total: f32 = spans.iter().map(|span| span.emphasis.search).sum();
        let (mut parts, mut from, mut to) = (Vec::new(), 0, 0);
        for span in spans {
            // Lengths in proportion to the weights give the least noise in a cosine.
            let weight = span.emphasis.search / total;
            let len = span.len.min((weight * Self::MOST_VALUES as f32) as usize);
            parts.push((from..from + span.len, to..to + len, weight));
            (from, to) = (from + span.len, to + len);
        }
        let words = (0_u64..).map(|index| xxh3_64(&index.to_le_bytes()));
        let signs =
            words.flat_map(|word| (0..64).map(move |bit| 1.0 - 2.0 * (word >> bit & 1) as f32));
        Self { parts, signs: signs.take(from).collect() }
    }

    /// Values in a compact vector.
    pub fn vector_len(&self) -> usize {
        self.parts.last().map_or(0, |(_, columns, _)| columns.end)
    }

    /// The parts of the same `features`, with their columns in a compact vector.
    pub fn parts<'a>(&self, features: &'a Features) -> Vec<Part<'a>> {
        let parts = features.parts().into_iter().zip(&self.parts);
        parts.map(|(part, (_, columns, _))| Part { columns: columns.clone(), ..part }).collect()
    }

    /// Hashes each part of `row`, and gives it its weight.
    ///
    /// # Panics
    /// If `row` is shorter than those of the features.
    pub fn apply(&self, row: &[f32]) -> Array1<f32> {
        let mut compact = vec![0.0; self.vector_len()];
        for (from, to, weight) in &self.parts {
            let (sums, len) = (&mut compact[to.clone()], to.len());
            for (values, signs) in
                row[from.clone()].chunks(len).zip(self.signs[from.clone()].chunks(len))
            {
                let terms = values.iter().zip(signs).map(|(value, sign)| value * sign);
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            }
            scale_to(sums, weight.sqrt());
        }
        // A part may be all zeros.
        scale_to(&mut compact, 1.0);
        compact.into()
    }
}

fn scale_to(vector: &mut [f32], length: f32) {
    let norm = vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    if norm > 0.0 {
        vector.iter_mut().for_each(|value| *value = (f64::from(*value) / norm) as f32 * length);
    }
}
