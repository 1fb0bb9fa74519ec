//! `cfk-gpu devices`.

use cfk::cpu::SimdLevel;
use cfk::{Result, gpu};
use clap::Args;
use serde_json::json;

use crate::terminal::Terminal;

#[derive(Args)]
pub struct Devices {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

impl Devices {
    pub fn run(self, terminal: &Terminal) -> Result<()> {
        let simd: Vec<_> = SimdLevel::available().iter().map(|level| level.name()).collect();
        let (threads, adapters) = (rayon::current_num_threads(), gpu::adapters());
        let auto = if adapters.iter().any(|adapter| adapter.hardware) { "gpu" } else { "cpu" };
        if self.json {
            let cpu = json!({ "threads": threads, "simd": simd });
            return terminal.print_json(&json!({ "cpu": cpu, "gpu": adapters, "auto": auto }));
        }
        terminal.print(format_args!("cpu   {threads} threads; {}", simd.join(", ")))?;
        for gpu::AdapterReport { name, api, driver, hardware, variants, .. } in &adapters {
            let kind = if *hardware { "hardware" } else { "software" };
            let variants = Vec::from_iter(variants.iter().map(ToString::to_string)).join(", ");
            terminal.print(format_args!("gpu   {name} ({kind}, {api}, {driver}); {variants}"))?;
        }
        if adapters.is_empty() {
            terminal.print("gpu   none found")?;
        }
        terminal.print(format_args!("auto  {auto}"))
    }
}
