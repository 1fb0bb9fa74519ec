//! Every stage of every variant against the reference.

use cfk_core::{Backend, Precision};
use cfk_reference::conformance::Stage;
use cfk_wgpu::{Tuning, Variant};

use crate::{backend, portable, variants};

#[test]
fn the_portable_kernels_conform() {
    for stage in Stage::ALL {
        stage.assert_conforms(&[(&portable(), Precision::F32)]);
    }
}

#[test]
fn the_cooperative_kernels_run_and_conform() {
    for variant in variants().into_iter().filter(|&variant| variant != Variant::Portable) {
        let backend = backend(Precision::Fast, variant, Tuning::default());
        // The other stages share their kernels with the portable variant.
        for stage in [Stage::Descriptors, Stage::Statistics, Stage::Frames, Stage::Sets] {
            let before = backend.cooperative_dispatches();
            stage.assert_conforms(&[(&backend as &dyn Backend, Precision::Fast)]);
            assert!(backend.cooperative_dispatches() > before, "{stage:?} did not run {variant}");
        }
    }
}
