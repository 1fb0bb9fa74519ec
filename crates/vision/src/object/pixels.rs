//! Lists of a depth image's pixels.

use cfk_core::Frame;
use cfk_core::constants::BUILT_IN;
use ndarray::ArrayView2;

use super::plane::Pixel;

const MOST_PIXELS: usize = BUILT_IN.depth_sampling.listed;

/// The wanted pixels that are not holes; of many, an even sample.
pub fn pixels(depth: ArrayView2<f32>, wanted: impl Fn((usize, usize)) -> bool) -> Vec<Pixel> {
    let is_found = |&(at, &z): &((usize, usize), &f32)| wanted(at) && Frame::is_distance(z);
    let found = || depth.indexed_iter().filter(is_found);
    let pixel = |((row, column), &z): ((usize, usize), &f32)| [column as f64, row as f64, z.into()];
    let step = if depth.len() <= MOST_PIXELS { 1 } else { found().count() / MOST_PIXELS + 1 };
    if step > 1 {
        return found().step_by(step).map(pixel).collect();
    }
    // Row by row is several times faster than an indexed iterator.
    let mut pixels = Vec::with_capacity(depth.len().min(MOST_PIXELS));
    for (row, line) in depth.rows().into_iter().enumerate() {
        let all = line.into_iter().enumerate().map(|(column, z)| ((row, column), z));
        all.filter(is_found).for_each(|found| pixels.push(pixel(found)));
    }
    pixels
}
