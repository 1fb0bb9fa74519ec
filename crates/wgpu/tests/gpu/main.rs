//! The real shaders against the reference. These fail, rather than skip, without an adapter.

mod conformance;

use std::sync::LazyLock;

use cfk_core::Precision;
use cfk_wgpu::{GpuBackend, GpuOptions, Tuning, Variant};

/// Set this for a driver that has no cooperative matrices.
const WAIVER: &str = "CFK_GPU_TEST_PORTABLE_ONLY";

fn options() -> GpuOptions {
    GpuOptions { allow_software: true, bounds_checks: true, ..GpuOptions::default() }
}

/// A backend on one shared device, so that each pipeline is compiled once.
fn backend(precision: Precision, variant: Variant, tuning: Tuning) -> GpuBackend {
    static SHARED: LazyLock<GpuBackend> = LazyLock::new(|| GpuBackend::open(&options()).unwrap());
    SHARED.with(precision, variant, tuning).unwrap()
}

fn portable() -> GpuBackend {
    backend(Precision::F32, Variant::Portable, Tuning::default())
}

/// The adapter's variants, which must include a cooperative one unless that is waived.
fn variants() -> Vec<Variant> {
    let adapter = portable().adapter();
    assert!(
        adapter.variants.len() > 1 || std::env::var_os(WAIVER).is_some(),
        "{adapter:?} has no cooperative matrices; set {WAIVER}=1 to test without them"
    );
    adapter.variants
}
