//! Checks, benchmarks and data set runs.

fn main() {}
