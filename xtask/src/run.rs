//! `cargo xtask run`.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;

use crate::shell::{self, Finish, command};

/// Run an experiment on a data set, and write its report to target/reports/PROTOCOL.
#[derive(clap::Args)]
pub struct Run {
    /// A protocol of `cfk-gpu eval`, such as washington, washington-instance or 2d3d.
    protocol: String,
    /// The data set's folder or manifest.
    data: PathBuf,
    /// Passed on to `cfk-gpu eval`.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Result<()> {
        let mut eval = command!(shell::cli()?, "eval", self.data, "--protocol", self.protocol);
        let given =
            |option| self.arguments.iter().any(|each| each.to_string_lossy().starts_with(option));
        if !given("--report") {
            eval.arg("--report").arg(shell::target()?.join("reports").join(&self.protocol));
        }
        let splits = self.data.join("testinstance_ids.txt");
        if self.protocol == "washington" && !given("--splits") && splits.exists() {
            eval.arg("--splits").arg(splits);
        }
        eval.args(&self.arguments).finish()
    }
}
