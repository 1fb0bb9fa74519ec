//! Results on standard output; progress and messages on standard error; Ctrl-C.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cfk::job::Step;
use cfk::{Error, Result};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use serde::Serialize;

/// Where standard error is a log rather than a terminal, progress is a line this often.
const LOG_INTERVAL: Duration = Duration::from_secs(15);

pub struct Terminal {
    bar: ProgressBar,
    last_logged: Mutex<Instant>,
    interrupted: Arc<AtomicBool>,
    outlasts_reader: AtomicBool,
}

impl Terminal {
    pub fn new() -> Self {
        let template = "{msg} [{wide_bar}] {human_pos}/{human_len}, {eta} left";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::no_length().with_style(style.progress_chars("=> "));
        let interrupted = Arc::new(AtomicBool::new(false));
        let flag = interrupted.clone();
        // The first signal lets the job stop at its next step and remove its temporary files. Without a
        // handler the signal ends the process, which still leaves every output whole.
        let _ = ctrlc::set_handler(move || {
            if flag.swap(true, Ordering::Relaxed) {
                std::process::exit(130);
            }
        });
        Self {
            bar,
            last_logged: Mutex::new(Instant::now()),
            interrupted,
            outlasts_reader: false.into(),
        }
    }

    pub fn interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    /// Shows a step, and stops the job after Ctrl-C.
    pub fn step(&self, Step { stage, done, total }: Step) -> ControlFlow<()> {
        if self.bar.message() != stage {
            self.bar.set_message(stage.to_owned());
            self.bar.reset();
        }
        self.bar.set_length(total);
        self.bar.set_position(done);
        if let Ok(mut last) = self.last_logged.try_lock()
            && self.bar.is_hidden()
            && (1..total).contains(&done)
            && last.elapsed() > LOG_INTERVAL
        {
            *last = Instant::now();
            self.note(format_args!(
                "{stage} {done}/{total}, {} left",
                HumanDuration(self.bar.eta())
            ));
        }
        if self.interrupted() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Takes the progress bar off the screen.
    pub fn clear(&self) {
        self.bar.set_message("");
        self.bar.finish_and_clear();
    }

    /// For a job that also writes files: a closed pipe then ends only its printing.
    pub fn outlast_reader(&self) {
        self.outlasts_reader.store(true, Ordering::Relaxed);
    }

    /// Writes a line of results. A closed pipe cancels the job, unless that outlasts its reader.
    pub fn print(&self, line: impl Display) -> Result<()> {
        let write = || writeln!(io::stdout(), "{line}");
        let written = if io::stdout().is_terminal() { self.bar.suspend(write) } else { write() };
        written.or_else(|cause| match cause.kind() {
            ErrorKind::BrokenPipe if self.outlasts_reader.load(Ordering::Relaxed) => Ok(()),
            ErrorKind::BrokenPipe => Err(Error::Cancelled),
            _ => Err(Error::file("standard output", cause)),
        })
    }

    pub fn print_json(&self, value: &impl Serialize) -> Result<()> {
        self.print(serde_json::to_string(value).expect("results have only string keys"))
    }

    /// Writes a message. There is nowhere to report that this failed.
    pub fn note(&self, message: impl Display) {
        let _ = self.bar.suspend(|| writeln!(io::stderr(), "{}", plain(&message.to_string())));
    }
}

/// A user's text with its control characters spelled out, so that it stays one field of one line.
pub fn plain(text: &str) -> String {
    let spell = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(spell).collect()
}
