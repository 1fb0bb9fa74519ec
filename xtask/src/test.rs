//! `cargo xtask test`.

use anyhow::{Result, ensure};
use cfk_wgpu::Variant;

use crate::shell::{self, Finish};
use crate::vulkan;

/// Run all tests, with the real shaders; on lavapipe where there is no GPU.
#[derive(clap::Args)]
pub struct Test {
    /// Fail if the adapter has no cooperative matrices, rather than test the portable shaders alone.
    #[arg(long)]
    require_cooperative: bool,
    /// Passed on to `cargo test`.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

impl Test {
    pub fn run(self) -> Result<()> {
        vulkan::ensure_adapter()?;
        let adapter = cfk_wgpu::adapters().remove(0);
        eprintln!("The shaders run on {} ({}).", adapter.name, adapter.driver);
        let mut test = shell::cargo("test");
        if adapter.variants == [Variant::Portable] {
            ensure!(!self.require_cooperative, "this adapter has no cooperative matrices");
            eprintln!("It has no cooperative matrices, so only the portable shaders are tested.");
            test.env("CFK_GPU_TEST_PORTABLE_ONLY", "1");
        }
        test.args(["--release", "--workspace", "--no-fail-fast"]).args(self.arguments).finish()
    }
}
