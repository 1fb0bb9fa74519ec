//! The `cfk-gpu` command.

fn main() {}
