//! A job that is stopped goes on from its finished work, and from no other.

use std::ops::ControlFlow;
use std::sync::Mutex;

use cfk::eval::Protocol;
use cfk::formats::Dataset;
use cfk::input::{InMemory, Kind};
use cfk::job::{Progress, Step};
use cfk::{Error, Job, Result};

use crate::sandbox::{OBJECTS, SMALL, Sandbox, cpu, small_training, small_tuned_training};

/// Runs `job` until it first reports the stage `stop`, and lists the stages that it reported.
fn run_until<T>(
    stop: &str,
    sandbox: &Sandbox,
    job: impl Fn(Job) -> Result<T>,
) -> (Result<T>, Vec<String>) {
    let stages = Mutex::new(Vec::new());
    let watch = |step: Step| {
        stages.lock().unwrap().push(step.stage.to_owned());
        let midway = step.done > 0 || !stop.ends_with("encoding");
        if step.stage == stop && midway {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let outcome =
        job(Job { progress: Progress::new(&watch), scratch: Some(sandbox), ..Job::default() });
    (outcome, stages.into_inner().unwrap())
}

#[test]
fn an_evaluation_that_is_stopped_in_every_stage_has_the_same_result() {
    let (sandbox, dataset) = (Sandbox::new(), Dataset::rendered(OBJECTS).unwrap());
    let evaluate =
        |job: Job| cpu().evaluate(&dataset, &small_training(), &Protocol::Split.into(), job);
    let expected = evaluate(Job::default()).unwrap();
    let stops = [
        "reading",
        "rgb: filters",
        "rgb: encoding",
        "gray: mixture",
        "gray: classifier",
        "depth: testing",
    ];
    for stop in stops {
        assert!(matches!(run_until(stop, &sandbox, evaluate).0, Err(Error::Cancelled)), "{stop}");
    }
    let (resumed, mut stages) = run_until("", &sandbox, evaluate);
    stages.dedup();
    assert_eq!(stages[..3], ["reading", "depth: testing", "normals: patches"]);
    let resumed = resumed.unwrap();
    assert_eq!((resumed.outcomes, resumed.filters), (expected.outcomes, expected.filters));
    assert!(sandbox.list("").is_empty());
}

#[test]
fn a_tuned_training_that_is_stopped_gives_the_same_model() {
    let (sandbox, dataset) = (Sandbox::new(), Dataset::rendered(OBJECTS).unwrap());
    let train = |job: Job| cpu().train(&dataset, &small_tuned_training(), job);
    for stop in ["size: descriptors", "gray: encoding", "classifier: similarities"] {
        assert!(matches!(run_until(stop, &sandbox, train).0, Err(Error::Cancelled)), "{stop}");
    }
    let (resumed, stages) = run_until("", &sandbox, train);
    assert!(stages.iter().all(|stage| !stage.ends_with("mixture")), "{stages:?}");
    assert!(resumed.unwrap() == train(Job::default()).unwrap());
}

#[test]
fn work_on_other_pixels_labels_or_settings_is_not_used() {
    let frames = Vec::from_iter((0..9).map(|row| OBJECTS.frame(row)));
    let mut retouched = frames.clone();
    retouched[8].color.as_mut().unwrap()[[0, 0, 0]] ^= 1;
    let (labels, swapped) = ([0, 0, 0, 1, 1, 1, 2, 2, 2], [0, 0, 1, 0, 1, 1, 2, 2, 2]);
    let sandbox = Sandbox::new();
    let starts_afresh = |frames: &[cfk::Frame], labels: [u8; 9], seed| {
        let source = InMemory::new(frames).with_labels(&labels).unwrap();
        let training = cfk::Training { seed, ..small_training() };
        let train = |job: Job| cpu().train(&source, &training, job);
        run_until("gray: filters", &sandbox, train).1.contains(&"rgb: encoding".to_owned())
    };
    assert!(starts_afresh(&frames, labels, 0));
    assert!(starts_afresh(&retouched, labels, 0));
    assert!(starts_afresh(&frames, swapped, 0));
    assert!(starts_afresh(&frames, labels, 1));
    assert!(!starts_afresh(&frames, labels, 0));
}

#[test]
fn validation_under_other_groups_is_not_used() {
    let (sandbox, mut dataset) = (Sandbox::new(), Dataset::rendered(OBJECTS).unwrap());
    let train = |dataset: &Dataset, job: Job| cpu().train(dataset, &small_training(), job);
    assert!(run_until("gray: filters", &sandbox, |job| train(&dataset, job)).0.is_err());
    dataset.rows.iter_mut().zip(0..).for_each(|(row, at)| row.group = Some((at % 3).to_string()));
    let resumed = run_until("", &sandbox, |job| train(&dataset, job)).0;
    assert!(resumed.unwrap() == train(&dataset, Job::default()).unwrap());
}

#[test]
fn a_training_that_is_killed_gives_the_same_model() {
    let sandbox = Sandbox::trained();
    let line = format!("train objects/manifest.csv -o resumed --scratch work {SMALL}");
    let mut child = sandbox.command(&line).stderr(std::process::Stdio::null()).spawn().unwrap();
    let has_begun =
        || sandbox.list("work").iter().any(|job| sandbox.list(&format!("work/{job}")).len() > 3);
    while !has_begun() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    sandbox.ok(&line);
    assert!(sandbox.read("resumed") == sandbox.read("model"));
    assert!(sandbox.list("work").is_empty());
}

#[test]
fn work_stays_until_the_model_is_saved() {
    let (sandbox, training) = (Sandbox::new(), small_training());
    let dataset = Dataset::rendered(OBJECTS).unwrap();
    let job = Job { scratch: Some(&sandbox), ..Default::default() };
    let engine = cpu();
    let unsaved = engine
        .train_and_keep(&dataset, &training, job, |model| model.save(sandbox.join("no/folder")));
    assert!(unsaved.is_err());
    assert_eq!(sandbox.list(".").len(), 1);
    engine.train(&dataset, &training, job).unwrap();
    assert_eq!(sandbox.list(".").len(), 0);
}

#[test]
fn an_image_that_is_edited_midway_stops_the_job_and_leaves_no_trace() {
    let sandbox = Sandbox::rendered();
    let dataset = Dataset::open(&sandbox.join("objects").into(), Kind::Frames, Default::default());
    let (dataset, scratch) = (dataset.unwrap(), sandbox.join("work"));
    let train = |job: Job| cpu().train(&dataset, &small_training(), job);
    let image = Sandbox::image(0, "crop");
    let (original, clean) = (sandbox.read(&image), train(Job::default()).unwrap());
    let mut edited = image::load_from_memory(&original).unwrap();
    edited.invert();
    let edit = |step: Step| {
        if step.stage == "rgb: mixture" {
            edited.save(sandbox.join(&image)).unwrap();
        }
        ControlFlow::Continue(())
    };
    let job = Job { scratch: Some(&scratch), ..Job::default() };
    let error = train(Job { progress: Progress::new(&edit), ..job }).unwrap_err().to_string();
    assert!(error.contains(&image) && error.contains("changed"), "{error}");
    sandbox.write(&image, original);
    assert!(train(job).unwrap() == clean);
}
