//! Telling one organised cloud of `[H, W, 3]` from a batch of `[B, N, 3]`.

use cfk_core::Result;

const LEAST_STRIDE: usize = 4;
const STRIDE: usize = 8;

type Point = [f64; 3];

/// Whether the points lie on a grid. `row` reads one of the `rows` along the first axis.
pub fn is_grid(rows: usize, row: impl Fn(usize) -> Result<Vec<Point>>) -> Result<bool> {
    if rows <= LEAST_STRIDE {
        return Ok(false);
    }
    let stride = STRIDE.min(rows - 1);
    // Some rows of an image are all holes.
    let starts = [1, 2, 3].map(|quarter| quarter * (rows - stride) / 4);
    let sample = |start: usize| Ok([row(start)?, row(start + 1)?, row(start + stride)?]);
    let samples = starts.into_iter().map(sample).collect::<Result<Vec<_>>>()?;
    // However rough the surface, a camera's rays are regular, and so are a height map's x and y.
    Ok(samples[0][0].len() > LEAST_STRIDE
        && (steps_grow(&samples, stride, 2.0, |point| point)
            || steps_grow(&samples, stride, 3.5, |[x, y, z]| [x / z, y / z, 0.0])
            || steps_grow(&samples, stride, 3.5, |[x, y, _]| [x, y, 0.0])))
}

/// Whether, as `view` shows them, points that are `stride` apart along either axis lie `factor`
/// times as far apart as neighbours do, and neighbours about as far along both.
fn steps_grow(
    samples: &[[Vec<Point>; 3]],
    stride: usize,
    factor: f64,
    view: fn(Point) -> Point,
) -> bool {
    let step = |row: usize, column: usize| {
        let distances = samples.iter().flat_map(|rows| {
            let others = &rows[row];
            distances(&rows[0], &others[column.min(others.len() - 1)..], view)
        });
        median(distances.collect())
    };
    let (across, down) = (step(0, 1), step(1, 0));
    (0.05..20.0).contains(&(across / down))
        && step(0, stride) >= factor * across
        && step(2, 0) >= factor * down
}

/// Between the points at the same place in each list, where both are readings.
fn distances(
    first: &[Point],
    second: &[Point],
    view: fn(Point) -> Point,
) -> impl Iterator<Item = f64> {
    let readings = first.iter().zip(second).filter(|(a, b)| **a != [0.0; 3] && **b != [0.0; 3]);
    readings
        .map(move |(a, b)| (view(*a), view(*b)))
        .map(|(a, b)| (a[0] - b[0]).hypot(a[1] - b[1]).hypot(a[2] - b[2]))
        .filter(|distance| distance.is_finite())
}

fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    if values.is_empty() {
        f64::NAN
    } else {
        *values.select_nth_unstable_by(middle, f64::total_cmp).1
    }
}
