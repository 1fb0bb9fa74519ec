//! `cfk-gpu detect`.

use std::fmt;
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use cfk::detect::{Detection, Detections, whole_frames};
use cfk::formats::{Dataset, Source};
use cfk::input::{Images, Kind};
use cfk::job::{AtomicFile, create_folder};
use cfk::{Detector, Error, Frame, Job, Result};
use clap::Args;
use image::{DynamicImage, GrayImage, ImageBuffer, ImageFormat, Luma};
use ndarray::Array2;
use serde::Serialize;

use crate::args::{DataArgs, JobArgs, load_model, refuse_overwriting};
use crate::hint::explain;
use crate::report::{Destination, DetectionPage};
use crate::terminal::{Terminal, plain};

/// How soon Ctrl-C is noticed while no line comes.
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(Args)]
#[command(after_help = "\
Each distinct frame gives one line: its name, and each object's label and distance, with tabs between
them. With - as DATA, each line of standard input names a colour and a depth file, with a tab or a
space between them, and is answered at once.

Examples:
  cfk-gpu detect --color desk.png --depth desk_depth.png --intrinsics camera.json --report found/
  cfk-gpu detect frames/ --model objects.safetensors --json --masks masks/
  camera | cfk-gpu detect - --model objects.safetensors --json")]
pub struct Detect {
    /// A model that names the objects; without one they have no labels
    #[arg(long, short, value_name = "MODEL")]
    model: Option<PathBuf>,
    /// Print each frame as a line of JSON, with boxes, positions and extents
    #[arg(long)]
    json: bool,
    /// Write <n>.png for the n-th line, from 0, which is k on the k-th object, from 1
    #[arg(long, value_name = "DIR")]
    masks: Option<PathBuf>,
    /// Write a page to this folder, with the objects drawn on their frames
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    job: JobArgs,
}

impl Detect {
    pub fn run(self, terminal: &Terminal) -> Result<()> {
        self.job.device.start_threads()?;
        let model = self.model.as_ref().map(|path| load_model(path, &self.data)).transpose()?;
        let is_stream = self.data.paths == [Path::new("-")];
        let dataset = (!is_stream).then(|| self.data.open(Kind::Frames, terminal)).transpose()?;
        let inputs = || {
            let files = dataset.iter().flat_map(|dataset| self.data.files(dataset));
            files.chain(self.model.as_deref())
        };
        let reserve = |folder| Destination::reserve(folder, [DetectionPage::FILE], inputs());
        let destination = self.report.as_deref().map(reserve).transpose()?;
        let rows = dataset.as_ref().map_or(Vec::new(), |dataset| whole_frames(&dataset.rows));
        if let Some(folder) = &self.masks {
            let paths = Vec::from_iter((0..rows.len()).map(|line| mask_path(folder, line)));
            refuse_overwriting(&paths, inputs())?;
            create_folder(folder).map_err(|cause| Error::io(folder, "cannot be written", cause))?;
        }
        if self.masks.is_some() || self.report.is_some() {
            terminal.outlast_reader();
        }
        let page = destination.as_ref().map(|_| DetectionPage::new(rows.len()));
        let mut output = Output { options: &self, terminal, page, lines: 0 };
        self.job.run(terminal, None, |engine, job| {
            let detector =
                engine.detector(model.as_ref()).map_err(|error| match (error, &self.model) {
                    (error @ Error::Model(_), Some(path)) => error.in_file(path),
                    (error, _) => error,
                })?;
            let Some(mut dataset) = dataset else { return self.serve(&detector, job, &mut output) };
            dataset.rows = rows;
            if job.skip_bad.is_none() {
                dataset.rows.iter().try_for_each(|row| dataset.check(row))?;
            }
            detector.detect_source(&dataset, job, |row, frame, found| {
                output.write(&dataset.rows[row].name, frame, &found)
            })
        })?;
        let report = destination.zip(output.page);
        report
            .map_or(Ok(()), |(destination, page)| destination.write([page.finish(None)], terminal))
    }

    /// Answers each line of standard input before the next is read.
    fn serve(&self, detector: &Detector, job: Job, output: &mut Output) -> Result<()> {
        let (sender, lines) = mpsc::sync_channel(0);
        std::thread::spawn(move || io::stdin().lines().try_for_each(|line| sender.send(line)));
        let options = self.data.options()?;
        while !output.terminal.interrupted() {
            let line = match lines.recv_timeout(PATIENCE) {
                Ok(line) => line.map_err(|cause| Error::file("standard input", cause))?,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            };
            let paths = paths_of(&line);
            let Some(&name) = paths.first() else { continue };
            let detect = || {
                let dataset = Dataset::open(&source_of(&paths)?, Kind::Frames, options.clone())?;
                let [row] = dataset.rows.as_slice() else {
                    return Err(Error::file(name, "is not one frame"));
                };
                if let Some(folder) = &self.masks {
                    refuse_overwriting(&[mask_path(folder, output.lines)], row.files())?;
                }
                let frame = dataset.frame(row, Images::Both)?;
                Ok((detector.detect(&frame).map_err(|error| row.blame(error))?, frame))
            };
            match (detect(), job.skip_bad) {
                (Ok((found, frame)), _) => output.write(name, &frame, &found)?,
                // Whoever sent the line is waiting for an answer.
                (Err(error @ (Error::File { .. } | Error::Input { .. })), Some(skip)) => {
                    skip(&error);
                    output.print(&Line {
                        input: name,
                        objects: &[],
                        error: Some(explain(&error)),
                    })?;
                }
                (Err(error), _) => return Err(error),
            }
        }
        Err(Error::Cancelled)
    }
}

/// Tabs allow spaces in the names.
fn paths_of(line: &str) -> Vec<&str> {
    let separator = if line.contains('\t') { '\t' } else { ' ' };
    line.split(separator).filter(|path| !path.is_empty()).collect()
}

fn source_of(paths: &[&str]) -> Result<Source> {
    match paths {
        [file] => Ok(Source::from(file)),
        [color, depth] => {
            Ok(Source::Frame { color: Some(color.into()), depth: Some(depth.into()), mask: None })
        }
        _ => Err(Error::input(format!(
            "the line {:?} is not a colour and a depth file; put a tab between names that have spaces",
            paths.join(" ")
        ))),
    }
}

/// Everywhere that results go.
struct Output<'a> {
    options: &'a Detect,
    terminal: &'a Terminal,
    page: Option<DetectionPage>,
    lines: usize,
}

impl Output<'_> {
    fn write(&mut self, input: &str, frame: &Frame, found: &Detections) -> Result<()> {
        // The mask is there by the time that its line can be read.
        if let Some(folder) = &self.options.masks {
            let png = mask_png(&found.mask, found.objects.len());
            AtomicFile::create(mask_path(folder, self.lines))?.finish_with(&png)?;
        }
        self.page.iter_mut().for_each(|page| page.add(input, frame, found));
        self.print(&Line { input, objects: &found.objects, error: None })
    }

    fn print(&mut self, line: &Line) -> Result<()> {
        self.lines += 1;
        if self.options.json { self.terminal.print_json(line) } else { self.terminal.print(line) }
    }
}

#[derive(Serialize)]
struct Line<'a> {
    input: &'a str,
    objects: &'a [Detection],
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&plain(self.input))?;
        self.objects.iter().try_for_each(|object| {
            let label = plain(object.label.as_deref().unwrap_or("?"));
            write!(formatter, "\t{label}\t{:.2} m", object.distance())
        })
    }
}

fn mask_path(folder: &Path, line: usize) -> PathBuf {
    folder.join(format!("{line}.png"))
}

/// Of 8 bits, unless there are too many objects for that.
fn mask_png(mask: &Array2<u16>, objects: usize) -> Vec<u8> {
    let (height, width) = (mask.nrows() as u32, mask.ncols() as u32);
    let image: Option<DynamicImage> = if objects <= u8::MAX.into() {
        GrayImage::from_vec(width, height, mask.iter().map(|&at| at as u8).collect())
            .map(Into::into)
    } else {
        ImageBuffer::<Luma<u16>, _>::from_vec(width, height, mask.iter().copied().collect())
            .map(Into::into)
    };
    let mut png = Cursor::new(Vec::new());
    let image = image.expect("a mask has a value for each pixel");
    image.write_to(&mut png, ImageFormat::Png).expect("memory takes every byte");
    png.into_inner()
}
