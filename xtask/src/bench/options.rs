//! The arguments of `cargo xtask bench`.

use std::path::PathBuf;

/// Time the encoders beside PyTorch, scikit-image, VLFeat and scikit-learn, in one run.
#[derive(clap::Args)]
pub struct Bench {
    /// What to time.
    #[arg(default_values = ["frames", "sets", "clouds"])]
    pub suites: Vec<Suite>,
    /// Use real data: a folder with washington/, modelnet40/ and scenes/.
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Train and time a model for each of these numbers of Gaussians.
    #[arg(long, value_name = "M,…", value_delimiter = ',', default_value = "256")]
    pub gaussians: Vec<usize>,
    /// Time this model for frames, rather than train one.
    #[arg(long, value_name = "FILE", conflicts_with = "gaussians")]
    pub model: Option<PathBuf>,
    /// Leave out the detect suite's second race, whose peer needs PyTorch and DINOv2's weights.
    #[arg(long)]
    pub segment_only: bool,
    /// Encode this modality alone.
    #[arg(long, value_parser = ["rgb", "gray", "depth", "normals"])]
    pub modality: Option<String>,
    /// Time this precision alone.
    #[arg(long, value_parser = ["fast", "f32"])]
    pub precision: Option<String>,
    /// Hold both sides to AVX2, and leave out the GPU and whole processes.
    #[arg(long)]
    pub avx2: bool,
    /// Another build of cfk-gpu, for `train`, `teach` and `tuned-clouds` to compare with.
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Where the JSON goes [default: target/bench.json].
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Suite {
    Frames,
    Sets,
    Clouds,
    Detect,
    Tuned,
    Train,
    Teach,
    TunedClouds,
}
