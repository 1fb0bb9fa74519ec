//! Telling one organised cloud of `[H, W, 3]` from a batch of `[B, N, 3]`.

use cfk_core::Result;

/// Whether the points lie on a grid: along both axes, those that are farther apart in the array are
/// farther apart in space, by steps of like size. `row` reads one of the `rows` along the first axis.
pub fn is_grid(rows: usize, row: impl Fn(usize) -> Result<Vec<[f64; 3]>>) -> Result<bool> {
    const LEAST_STRIDE: usize = 4;
    const STRIDE: usize = 8;
    let Some(last_start) = rows.checked_sub(LEAST_STRIDE + 1) else { return Ok(false) };
    let stride = STRIDE.min(rows - 1);
    let (mut across, mut down) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    // Some rows of an image are all holes.
    for start in [1, 2, 3].map(|quarter| (quarter * last_start / 4).min(rows - 1 - stride)) {
        let first = row(start)?;
        if first.len() <= LEAST_STRIDE {
            return Ok(false);
        }
        for (at, step) in [1, stride].into_iter().enumerate() {
            across[at].extend(distances(&first, &first[step.min(first.len() - 1)..]));
            down[at].extend(distances(&first, &row(start + step)?));
        }
    }
    let [across, down] = [across, down].map(|steps| steps.map(median));
    let grows = |[near, far]: [f64; 2]| far >= 2.0 * near;
    Ok(grows(across) && grows(down) && (0.05..20.0).contains(&(across[0] / down[0])))
}

/// Between the points at the same place in each list, where both are readings.
fn distances(first: &[[f64; 3]], second: &[[f64; 3]]) -> impl Iterator<Item = f64> {
    let readings = first.iter().zip(second).filter(|(a, b)| **a != [0.0; 3] && **b != [0.0; 3]);
    readings
        .map(|(a, b)| (a[0] - b[0]).hypot(a[1] - b[1]).hypot(a[2] - b[2]))
        .filter(|distance| distance.is_finite())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
