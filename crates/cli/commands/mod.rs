//! One module for each verb.

mod demo;
mod detect;
mod devices;
mod encode;
mod eval;
mod explain;
mod inspect;
mod model_facts;
mod predict;
mod teach;
mod train;

use cfk::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::terminal::Terminal;

/// Fisher vectors for RGB-D images, descriptor sets and point clouds, on GPU and CPU.
#[derive(Parser)]
#[command(name = "cfk-gpu", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

const EXAMPLES: &str = "\
Examples:
  cfk-gpu demo
  cfk-gpu train objects/ -o objects.safetensors
  cfk-gpu predict --model objects.safetensors --color cup.png --depth cup_depth.png
  cfk-gpu detect --model objects.safetensors --color desk.png --depth desk_depth.png
  cfk-gpu encode clouds/ --method 3dmfv -o vectors.npy
  cfk-gpu eval manifest.csv

Results go to standard output, and progress and messages to standard error.
The exit code is 0 for success, 1 for a failure, 2 for wrong usage and 130 after Ctrl-C.";

#[derive(Subcommand)]
pub enum Command {
    /// Render a small RGB-D set, train on it, and test and detect objects that were not seen
    Demo(demo::Demo),
    /// Learn a model from frames, descriptor sets or point clouds
    Train(train::Train),
    /// Add objects to a model, or more views of those that it knows
    Teach(teach::Teach),
    /// Remove objects from a model
    Forget(teach::Forget),
    /// Write one vector for each input
    Encode(encode::Encode),
    /// Print the class of each input
    Predict(predict::Predict),
    /// Find, place and name the objects in whole camera frames
    Detect(detect::Detect),
    /// Train and test, or test a model, and print the accuracy
    Eval(eval::Eval),
    /// Show a model, or how inputs are read, and write their planes and vectors
    Inspect(inspect::Inspect),
    /// Write a page where a point is dragged round Gaussians, beside its Fisher vector
    Explain(explain::Explain),
    /// List the devices that can do the work, or check and time them
    Devices(devices::Devices),
    /// Print a script that completes commands and options in a shell
    #[command(after_help = "Example:\n  source <(cfk-gpu completions bash)")]
    Completions {
        /// The shell that will run the script
        shell: Shell,
    },
}

impl Command {
    pub fn run(self, terminal: &Terminal) -> Result<()> {
        match self {
            Self::Demo(demo) => demo.run(terminal),
            Self::Train(train) => train.run(terminal),
            Self::Teach(teach) => teach.run(terminal),
            Self::Forget(forget) => forget.run(terminal),
            Self::Encode(encode) => encode.run(terminal),
            Self::Predict(predict) => predict.run(terminal),
            Self::Detect(detect) => detect.run(terminal),
            Self::Eval(eval) => eval.run(terminal),
            Self::Inspect(inspect) => inspect.run(terminal),
            Self::Explain(explain) => explain.run(terminal),
            Self::Devices(devices) => devices.run(terminal),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "cfk-gpu", &mut script);
                terminal.print(String::from_utf8_lossy(&script))
            }
        }
    }
}
