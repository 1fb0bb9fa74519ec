//! Tests of what is learned, on generated data whose answer is known.

mod mixture;
mod projections;
mod svm;

use cfk_core::Precision;
use cfk_cpu::CpuBackend;
use ndarray::Array2;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;

fn backend() -> CpuBackend {
    CpuBackend::new(Precision::Fast)
}

/// Independent standard normal values.
fn noise(rows: usize, columns: usize, seed: u64) -> Array2<f32> {
    let mut random = Pcg64::seed_from_u64(seed);
    Array2::from_shape_simple_fn((rows, columns), || random.sample(StandardNormal))
}

/// Points with unit noise round `clusters` centres of deviation `spread`, to which they belong in
/// turn.
fn blobs(rows: usize, columns: usize, clusters: usize, spread: f32, seed: u64) -> Array2<f32> {
    let centres = noise(clusters, columns, !seed) * spread;
    let mut points = noise(rows, columns, seed);
    points
        .indexed_iter_mut()
        .for_each(|((row, at), value)| *value += centres[[row % clusters, at]]);
    points
}

#[track_caller]
fn assert_same_on_any_threads<T: PartialEq + Send>(work: impl Fn() -> T + Sync) {
    let on = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(&work)
    };
    assert!(on(1) == on(3));
}

#[track_caller]
fn assert_refused<T>(result: cfk_core::Result<T>, expected: &str) {
    let message = result.err().expect("it was accepted").to_string();
    assert!(message.contains(expected), "{message}");
}
