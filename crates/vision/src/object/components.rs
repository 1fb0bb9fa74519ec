//! Connected components, by union-find.

use ndarray::{Array2, ArrayView2};

/// Disjoint sets of indices. A set is named by its least member.
#[derive(Clone, Debug, Default)]
pub struct Sets(Vec<u32>);

impl Sets {
    /// Each of `count` indices in a set of its own.
    pub fn new(count: usize) -> Self {
        Self((0..count as u32).collect())
    }

    /// Adds an index in a set of its own.
    pub fn add(&mut self) -> u32 {
        let index = self.0.len() as u32;
        self.0.push(index);
        index
    }

    pub fn find(&mut self, mut index: u32) -> u32 {
        while self.0[index as usize] != index {
            let grandparent = self.0[self.0[index as usize] as usize];
            self.0[index as usize] = grandparent;
            index = grandparent;
        }
        index
    }

    /// Returns the joined set.
    pub fn join(&mut self, a: u32, b: u32) -> u32 {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b) as usize] = a.min(b);
        a.min(b)
    }

    /// Each index's set, numbered from 0 in the order of their least members, and their count.
    pub fn numbered(mut self) -> (Vec<u32>, usize) {
        let mut count = 0;
        for index in 0..self.0.len() {
            let parent = self.0[index] as usize;
            self.0[index] = if parent == index { count } else { self.0[parent] };
            count += u32::from(parent == index);
        }
        (self.0, count as usize)
    }
}

/// Numbers the 4-connected regions of true pixels from 1, in reading order, with 0 elsewhere. Also
/// returns how many numbers are in use, with 0.
pub fn components(mask: ArrayView2<bool>) -> (Array2<u32>, usize) {
    let (mask, width) = (mask.as_standard_layout(), mask.ncols());
    let (mut labels, mut sets) = (vec![0; mask.len()], Sets::new(1));
    for (row, line) in mask.as_slice().expect("the layout is standard").chunks(width).enumerate() {
        let mut start = row * width;
        for run in line.chunk_by(|a, b| a == b) {
            if run[0] {
                let label = sets.add();
                labels[start..][..run.len()].fill(label);
                let above = if row > 0 { &labels[start - width..][..run.len()] } else { &[] };
                for other in above.chunk_by(|a, b| a == b).filter(|other| other[0] > 0) {
                    sets.join(label, other[0]);
                }
            }
            start += run.len();
        }
    }
    let (numbers, count) = sets.numbered();
    labels.iter_mut().for_each(|label| *label = numbers[*label as usize]);
    (Array2::from_shape_vec(mask.dim(), labels).expect("there is a label for each pixel"), count)
}
