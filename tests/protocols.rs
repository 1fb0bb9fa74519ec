//! How rows are divided, and what the output admits.

use std::collections::BTreeSet;
use std::fs;

use cfk::Job;
use cfk::eval::{Ablation, Evaluation, Experiment, Protocol};
use cfk::input::{Cloud, InMemory, Row, Split};
use cfk::model::{Features, GridSettings};
use cfk::train::Method;
use cfk_reference::samples;

use crate::sandbox::{OBJECTS, SMALL, Sandbox, cpu, small_training};

/// Evaluates `protocol` on `rows`, with arbitrary clouds as their inputs.
fn divide(rows: &[Row], protocol: Protocol) -> Evaluation {
    let clouds: Vec<Cloud> = (0..rows.len()).map(|seed| samples::cloud(8, seed as u64)).collect();
    let mut source = InMemory::new(&clouds);
    source.rows_mut().clone_from_slice(rows);
    let training = Method::Fixed(Features::Grid(GridSettings { grid: 2 })).into();
    cpu().evaluate(&source, &training, &protocol.into(), Job::default()).unwrap()
}

fn row(label: usize, instance: usize) -> Row {
    Row { label: Some(label.to_string()), instance: Some(instance.to_string()), ..Row::default() }
}

/// Checks that in each trial the rows with one `key` are all tested, or none of them is.
fn assert_kept_together<K: Ord>(evaluation: &Evaluation, rows: &[Row], key: impl Fn(&Row) -> K) {
    for trial in &evaluation.summary.trials {
        let outcomes = evaluation.outcomes.iter().filter(|outcome| outcome.trial == trial.number);
        let tested: BTreeSet<_> = outcomes.map(|outcome| key(&rows[outcome.row])).collect();
        assert_eq!(rows.iter().filter(|row| tested.contains(&key(row))).count(), trial.test);
    }
}

#[test]
fn folds_test_every_row_once_and_keep_instances_or_groups_together() {
    let mut rows = Vec::from_iter((0..36).map(|index| row(index % 2, index / 6)));
    let evaluation = divide(&rows, Protocol::Folds(3));
    let tested: BTreeSet<_> = evaluation.outcomes.iter().map(|outcome| outcome.row).collect();
    assert_eq!((tested.len(), evaluation.outcomes.len()), (36, 36));
    assert_eq!(evaluation.confusion.iter().flatten().sum::<usize>(), 36);
    assert!(evaluation.summary.trials.iter().all(|trial| (trial.train, trial.test) == (24, 12)));
    assert_kept_together(&evaluation, &rows, |row| (row.label.clone(), row.instance.clone()));

    (0..).zip(&mut rows).for_each(|(index, row)| row.group = Some(format!("day {}", index / 9)));
    assert_kept_together(&divide(&rows, Protocol::Folds(3)), &rows, |row| row.group.clone());
}

#[test]
fn the_2d3d_protocol_has_the_paper_s_counts() {
    let view = |index: usize| Row {
        position: Some(index as u32 % 36),
        ..row(index / 36 % 14, index / 36)
    };
    let rows = Vec::from_iter((0..156 * 36).map(view));
    let evaluation = divide(&rows, Protocol::TwoDThreeD);
    let summary = &evaluation.summary;
    assert_eq!(summary.trials.len(), 10);
    assert!(summary.trials.iter().all(|trial| (trial.train, trial.test) == (1476, 1332)));
    assert!(summary.paper.as_ref().unwrap().comparable, "{:?}", summary.caveats);
    assert_kept_together(&evaluation, &rows, |row| {
        (row.instance.clone(), row.position.map(|view| view % 2))
    });
}

#[test]
fn a_partial_washington_set_runs_and_says_what_is_missing() {
    let sandbox = Sandbox::rendered();
    let [a, b, c] = [0, 3, 6].map(|row| OBJECTS.rows()[row].label.clone().unwrap());
    for gone in [format!("{b}/{b}_2"), format!("{b}/{b}_3")] {
        fs::remove_dir_all(sandbox.join("objects").join(gone)).unwrap();
    }
    fs::remove_file(sandbox.join(Sandbox::image(0, "maskcrop"))).unwrap();
    for role in ["crop", "depthcrop"] {
        let fifth = Sandbox::image(0, role);
        sandbox.write(
            &fifth.replace(&format!("_1_{role}"), &format!("_2_{role}")),
            sandbox.read(&fifth),
        );
    }
    let trials =
        [format!("{a}_1 {b}_1 {c}_2"), format!("{a}_7 {b}_1 {c}_9"), format!("{a}_2 {b}_5 {c}_9")];
    let trials = (1..)
        .zip(trials)
        .map(|(n, names)| format!("****** trial {n} ******\r\n{}\r\n", names.replace(' ', "\r\n")));
    sandbox.write("ids.txt", trials.collect::<String>());

    let line = format!("eval objects --protocol washington --splits ids.txt {SMALL}");
    let summary = &sandbox.json(&line)[0];
    let counts = |trial: &serde_json::Value| {
        ["number", "train", "test"].map(|key| trial[key].as_u64().unwrap())
    };
    assert_eq!(
        Vec::from_iter(summary["trials"].as_array().unwrap().iter().map(counts)),
        [[1, 15, 6], [3, 18, 3]]
    );
    assert_eq!((&summary["test"], &summary["paper"]["comparable"]), (&4.5.into(), &false.into()));
    let text = sandbox.ok(&format!("{line} --trials 1"));
    for words in [
        "91.2 ± 1.5",
        "3 of 51 categories",
        "21 of 41877",
        "not comparable",
        &format!("only one: 1 ({b})"),
    ] {
        assert!(text.contains(words), "{words}\n{text}");
    }

    let summary = &sandbox.json(&format!("eval objects --protocol washington-instance {SMALL}"))[0];
    assert_eq!(["classes", "train", "test"].map(|key| summary[key].as_u64().unwrap()), [7, 14, 7]);
}

#[test]
fn nothing_that_is_learned_depends_on_a_test_frame() {
    let mut frames = Vec::from_iter((0..27).map(|row| OBJECTS.frame(row)));
    let first_test = OBJECTS.rows().iter().position(|row| row.split == Some(Split::Test)).unwrap();
    let evaluate = |frames: &[cfk::Frame]| {
        let mut source = InMemory::new(frames);
        source.rows_mut().clone_from_slice(&OBJECTS.rows());
        cpu().evaluate(&source, &small_training(), &Protocol::Split.into(), Job::default()).unwrap()
    };
    let before = evaluate(&frames);
    frames[first_test + 1..].fill(samples::frame(40, 50, 1));
    frames.iter_mut().for_each(|frame| frame.depth_unit_assumed = false);
    let after = evaluate(&frames);
    assert_eq!((before.filters.len(), &before.filters), (4, &after.filters));
    assert_eq!(before.outcomes[0], after.outcomes[0]);
    assert_ne!(before.outcomes[1].score, after.outcomes[1].score);
}

#[test]
fn each_point_of_an_ablation_is_what_that_setting_gives_alone() {
    let dataset = cfk::formats::Dataset::rendered(OBJECTS).unwrap();
    let mut training = small_training();
    let Method::Cfk(cfk) = &mut training.method else { unreachable!() };
    cfk.modalities = vec![cfk::input::Modality::Gray, cfk::input::Modality::Depth];
    cfk.descriptors_per_gaussian = 10;
    let experiment = Experiment { ablations: Ablation::ALL.into(), ..Protocol::Split.into() };
    let summary = cpu().evaluate(&dataset, &training, &experiment, Job::default()).unwrap().summary;
    let [gaussians, pyramid, gamma] = [0, 1, 2].map(|series| &summary.ablations[series].points);
    assert_eq!(
        Vec::from_iter(gaussians.iter().map(|point| point.value)),
        [16.0, 32.0, 64.0, 128.0, 256.0]
    );
    assert_eq!(pyramid[1].accuracy, summary.accuracy);
    let fused = [0, 5, 10].map(|tenths| gamma[tenths].accuracy["fused"]);
    assert_eq!(fused, ["shape", "fused", "colour"].map(|name| summary.accuracy[name]));

    let Method::Cfk(cfk) = &mut training.method else { unreachable!() };
    cfk.settings.pyramid = false;
    let flat =
        cpu().evaluate(&dataset, &training, &Protocol::Split.into(), Job::default()).unwrap();
    assert_eq!(pyramid[0].accuracy, flat.summary.accuracy);
}

#[test]
fn folds_leave_the_test_split_alone() {
    let mut rows = Vec::from_iter((0..36).map(|index| row(index % 2, index / 6)));
    rows[24..].iter_mut().for_each(|row| row.split = Some(Split::Test));
    let evaluation = divide(&rows, Protocol::Folds(2));
    assert!(evaluation.outcomes.iter().all(|outcome| outcome.row < 24));
    assert!(evaluation.summary.trials.iter().all(|trial| trial.train + trial.test == 24));
    assert!(evaluation.summary.caveats.iter().any(|caveat| caveat.ends_with("alone: 12.")));
}

#[test]
fn test_frames_may_lie_farther_away_only_if_the_unit_is_given_and_copies_are_reported() {
    let mut rows = OBJECTS.rows();
    let mut frames = Vec::from_iter((0..rows.len()).map(|index| OBJECTS.frame(index)));
    for (frame, row) in frames.iter_mut().zip(&rows) {
        frame.depth_unit_assumed = true;
        if row.split == Some(Split::Test) {
            frame.depth = frame.depth.take().map(|depth| 8.0 * depth);
        }
    }
    frames.push(frames[0].clone());
    rows.push(Row { split: Some(Split::Test), ..rows[0].clone() });
    let evaluate = |frames: &[cfk::Frame]| {
        let mut source = InMemory::new(frames);
        source.rows_mut().clone_from_slice(&rows);
        cpu().evaluate(&source, &small_training(), &Protocol::Split.into(), Job::default())
    };
    assert_eq!(evaluate(&frames).unwrap_err().setting(), Some(cfk::error::Setting::DepthScale));
    frames.iter_mut().for_each(|frame| frame.depth_unit_assumed = false);
    let summary = evaluate(&frames).unwrap().summary;
    assert_eq!(summary.test, 10.0);
    assert_eq!(
        summary.caveats,
        [
            "Test rows whose input is also that of a training row: 1.",
            "Test rows whose group or instance is also in training: 1."
        ]
    );
}
