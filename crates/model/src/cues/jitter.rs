//! What the cues of frames share: fixed noise, which keeps a Gaussian from closing in on one value.

use std::sync::LazyLock;

use cfk_vision::sampling::scattered;

use super::descriptor::Recipe;

/// The points that there are.
pub const MOST: usize = 4096;

pub const RECIPE: Recipe = Recipe { gaussians: 64, widening: |_, _| 4.5 };

/// One of [`MOST`] fixed points with a logistic distribution of unit variance.
pub fn jitter(index: usize) -> [f64; 3] {
    static POINTS: LazyLock<Vec<[f64; 3]>> = LazyLock::new(|| {
        let logistic = |at: f64| (at / (1.0 - at)).ln() * 3_f64.sqrt() / std::f64::consts::PI;
        (0..MOST).map(|index| scattered(index).map(logistic)).collect()
    });
    POINTS[index]
}
