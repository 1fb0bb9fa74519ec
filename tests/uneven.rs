//! Training data as people really collect it, under the default settings.

use cfk::formats::render::Collection;
use cfk::input::{DescriptorSet, InMemory, Input, Object};
use cfk::train::{Addition, MethodName, Overrides, Trained};
use cfk::{Frame, Job, Model, Prediction, Training};
use cfk_reference::samples;
use ndarray::{Array2, Array3, s};

use crate::sandbox::{OBJECTS, cpu, small_tuned_training};

fn train<I: Input>(inputs: &[I], labels: &[&str], training: &Training) -> Trained {
    let source = InMemory::new(inputs).with_labels(labels).unwrap();
    cpu().train(&source, training, Job::default()).unwrap()
}

fn classify<I: Input>(model: &Model, inputs: &[I]) -> Vec<Prediction> {
    cpu().encoder(model).unwrap().classify_batch(inputs).unwrap()
}

fn right<I: Input>(model: &Model, inputs: &[I], labels: &[&str]) -> usize {
    classify(model, inputs)
        .iter()
        .zip(labels)
        .filter(|(found, label)| found.label == **label)
        .count()
}

/// From -1 to 1.
fn noise(seed: usize, at: usize) -> f32 {
    let mixed =
        ((seed as u64) << 32 | at as u64).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (mixed >> 40) as f32 / (1 << 23) as f32 - 1.0
}

/// Noise about a mean that the class moves a little in every dimension.
fn sets(classes: &[usize], seed: usize) -> Vec<DescriptorSet<'static>> {
    let set = |(row, &class): (usize, &usize)| {
        let value =
            |(at, axis)| noise(seed + row, 100 * at + axis) + 0.16 * noise(class, 9000 + axis);
        DescriptorSet::new(Array2::from_shape_fn((20, 100), value)).unwrap()
    };
    classes.iter().enumerate().map(set).collect()
}

fn fisher(without: &[Addition]) -> Training {
    let mut overrides = Overrides::default();
    (overrides.method, overrides.gaussians) = (Some(MethodName::Fisher), Some(1));
    overrides.without = without.to_vec();
    overrides.training().unwrap()
}

#[test]
fn a_class_of_two_rows_is_found_beside_one_of_two_hundred() {
    let classes = Vec::from_iter((0..202).map(|row| usize::from(row >= 200)));
    let labels = Vec::from_iter(classes.iter().map(|&class| ["common", "rare"][class]));
    for (without, least) in [(&[][..], 85), (&[Addition::Exemplars], 70)] {
        let model = train(&sets(&classes, 0), &labels, &fisher(without)).model;
        for (class, label) in ["common", "rare"].into_iter().enumerate() {
            let found = right(&model, &sets(&[class; 100], 1000), &[label; 100]);
            assert!(found >= least, "without {without:?}: {found} of 100 {label}");
        }
    }
}

#[test]
fn a_large_class_is_thinned_so_that_a_rare_one_keeps_its_exemplars() {
    let set = |row: usize| {
        let value = |(at, axis)| noise(row, 4 * at + axis) + f32::from(row >= 2100 && axis == 0);
        DescriptorSet::new(Array2::from_shape_fn((8, 4), value)).unwrap()
    };
    let labels = [vec!["common"; 2100], vec!["rare"; 2]].concat();
    let Trained { model, notices, .. } =
        train(&Vec::from_iter((0..2102).map(set)), &labels, &fisher(&[]));
    assert!(notices[0].contains("1600 of 2102") && model.can_be_taught(), "{notices:?}");
    assert!(right(&model, &Vec::from_iter((2102..2152).map(set)), &["rare"; 50]) >= 40);
}

#[test]
fn rows_that_are_listed_twice_teach_what_they_do_once() {
    let classes = [0, 1].repeat(12);
    let (once, labels) = (sets(&classes, 0), ["a", "b"].repeat(12));
    let (twice, new) = ([once.clone(), once.clone()].concat(), sets(&classes, 1000));
    for without in [&[][..], &[Addition::Exemplars]] {
        let model = train(&twice, &labels.repeat(2), &fisher(without)).model;
        assert!(model.exemplars.iter().all(|own| own.views.len() == 24));
        let unknown = classify(&model, &new).into_iter().filter(|own| own.familiarity <= Some(0.1));
        assert!(unknown.count() <= 5, "without {without:?}");
    }
}

#[test]
fn weights_favour_a_class_and_leave_rows_out() {
    let (inputs, labels) = (sets(&[0, 0, 1, 1, 2], 0), ["a", "a", "b", "b", "c"]);
    let lead = |weight, without: &[Addition]| -> cfk::Result<f32> {
        let mut source = InMemory::new(&inputs).with_labels(&labels).unwrap();
        let weights = [weight, weight, 1.0, 1.0, 0.0];
        source.rows_mut().iter_mut().zip(weights).for_each(|(row, own)| row.weight = Some(own));
        let model = cpu().train(&source, &fisher(without), Job::default())?.model;
        assert_eq!(model.labels(), ["a", "b"]);
        Ok(classify(&model, &inputs[4..])[0].scores[0])
    };
    for without in [&[][..], &[Addition::Exemplars]] {
        assert!(lead(0.01, without).unwrap() < lead(1.0, without).unwrap() - 0.02);
        assert!(lead(-1.0, without).unwrap_err().to_string().contains("its weight"));
    }
}

#[test]
fn an_svm_that_runs_out_of_passes_says_so() {
    let huge =
        |row: usize| DescriptorSet::new(Array2::from_elem((1, 1), noise(0, row).powi(9))).unwrap();
    let (inputs, mut training) =
        (Vec::from_iter((0..12).map(huge)), fisher(&[Addition::Exemplars]));
    training.cost = Some(1e12);
    training.extras = Default::default();
    let Trained { warnings, .. } = train(&inputs, &["a", "b"].repeat(6), &training);
    assert!(warnings.len() == 1 && warnings[0].contains("before it converged"), "{warnings:?}");
}

/// A bright arrow on noise, in the colour `tint`.
fn arrow(seed: usize, points_left: bool, tint: [f32; 3]) -> Frame {
    let pixel = |(y, x, channel): (usize, usize, usize)| {
        let along = if points_left { x } else { 39 - x } as f32 + 2.0 * noise(seed, 0);
        let across = (y as f32 - 20.0 + 2.0 * noise(seed, 1)).abs();
        let is_on =
            (5.0..35.0).contains(&along) && across < if along < 20.0 { along - 5.0 } else { 3.0 };
        (30.0 + 10.0 * noise(seed, 40 * y + x) + f32::from(is_on) * tint[channel]) as u8
    };
    Frame { color: Some(Array3::from_shape_fn((40, 40, 3), pixel)), ..Frame::default() }
}

#[test]
fn left_and_right_arrows_are_told_apart_even_when_one_is_taught_later() {
    let arrows = |seeds: std::ops::Range<usize>| {
        Vec::from_iter(seeds.map(|seed| arrow(seed, seed % 2 == 0, [200.0; 3])))
    };
    let (labels, new) = (["left", "right"].repeat(6), arrows(20..32));
    let Trained { model, notices, .. } =
        train(&arrows(0..8), &labels[..8], &small_tuned_training());
    assert!(notices[0].contains(r#"["left", "right"]"#), "{notices:?}");
    assert_eq!(right(&model, &new, &labels), 12);

    let (left, one) = (cfk::train::forget(&model, &["right"]).unwrap(), arrows(9..10));
    let source = InMemory::new(&one).with_labels(&["right"]).unwrap();
    assert_eq!(
        right(&cpu().teach(&source, &left, Job::default()).unwrap().model, &new, &labels),
        12
    );
}

#[test]
fn a_colour_that_held_only_in_training_does_not_outvote_the_shape() {
    let tints = [[200.0, 120.0, 120.0], [120.0, 160.0, 200.0]];
    let frames = |seeds: std::ops::Range<usize>, swapped| {
        Vec::from_iter(seeds.map(|seed| {
            let mut frame = arrow(seed, true, tints[(seed + swapped) % 2]);
            frame.color.iter_mut().filter(|_| seed % 2 == 1).for_each(|own| own.swap_axes(0, 1));
            frame
        }))
    };
    let labels = ["left", "up"].repeat(15);
    let model = train(&frames(0..30, 0), &labels, &small_tuned_training()).model;
    assert_eq!(right(&model, &frames(40..50, 1), &labels), 10);
}

#[test]
fn classes_that_differ_in_colour_alone_are_told_apart() {
    let tints = [[200.0, 140.0, 140.0], [140.0, 170.0, 140.0]];
    let frames = |seeds: std::ops::Range<usize>| {
        Vec::from_iter(seeds.map(|seed| arrow(seed, noise(seed, 2) > 0.0, tints[seed % 2])))
    };
    let labels = ["red", "green"].repeat(10);
    assert_eq!(
        right(
            &train(&frames(0..12), &labels[..12], &small_tuned_training()).model,
            &frames(20..40),
            &labels
        ),
        20
    );
}

#[test]
fn masks_are_given_up_where_the_class_lies_outside_them() {
    let frame = |seed: usize| {
        let depth = Array2::from_shape_fn((32, 32), |(y, x)| {
            let ridges = ([x, y][seed % 2] / 4 % 2) as f32 * 30.0;
            let is_object = (10..22).contains(&x) && (10..22).contains(&y);
            3.0 * noise(seed, 32 * y + x) + if is_object { 700.0 } else { 800.0 + ridges }
        });
        Frame {
            mask: Some(depth.mapv(|own| own < 750.0)),
            depth: Some(depth),
            corner: Some([300.0, 220.0]),
            ..Frame::default()
        }
    };
    let (labels, mut training) = (["across", "down"].repeat(15), small_tuned_training());
    training.extras.cues = false;
    let Trained { model, notices, .. } =
        train(&Vec::from_iter((0..30).map(frame)), &labels, &training);
    assert!(notices[0].contains("not masked"), "{notices:?}");
    assert_eq!(right(&model, &Vec::from_iter((40..50).map(frame)), &labels), 10);
}

#[test]
fn one_view_of_each_object_gives_probabilities_and_unknown() {
    let all = Collection { categories: 6, instances: 6, frames: 36, seed: 3 };
    let (rows, frames) = (all.rows(), Vec::from_iter((0..36).map(|at| all.frame(at))));
    let labels = Vec::from_iter((0..36).map(|at| rows[at].label.as_deref().unwrap()));
    let firsts = [0, 6, 12, 18];
    let model = train(
        &firsts.map(|own| frames[own].clone()),
        &firsts.map(|own| labels[own]),
        &small_tuned_training(),
    )
    .model;
    let found = classify(&model, &frames);
    let mean = |all: &[Prediction]| {
        all.iter().map(|own| own.familiarity.unwrap()).sum::<f32>() / all.len() as f32
    };
    assert!(right(&model, &frames[..24], &labels) >= 21);
    assert!(found.iter().all(|own| (own.probabilities.as_ref().unwrap().sum() - 1.0).abs() < 1e-5));
    assert!(found[..24].iter().all(|own| own.familiarity > Some(0.1)));
    assert!(mean(&found[24..]) + 0.25 < mean(&found[..24]), "untaught objects are less familiar");
}

#[test]
fn an_uncropped_frame_with_a_mask_is_its_object_and_a_box_without_depth_its_colour() {
    let (rows, crops) = (OBJECTS.rows(), Vec::from_iter((0..27).map(|row| OBJECTS.frame(row))));
    let labels = Vec::from_iter(rows.iter().map(|row| row.label.as_deref().unwrap()));
    let encoder = cpu().encoder(&train(&crops, &labels, &small_tuned_training()).model).unwrap();
    for row in [0, 3, 6] {
        let Frame { color: Some(color), depth: Some(depth), mask: Some(mask), .. } = &crops[row]
        else {
            panic!()
        };
        let mut whole = Frame {
            corner: None,
            mask: Some(Array2::default((480, 640))),
            ..samples::frame(480, 640, 0)
        };
        let ((height, width), [x, y]) = (depth.dim(), [250, 150]);
        whole.color.as_mut().unwrap().slice_mut(s![y..y + height, x..x + width, ..]).assign(color);
        whole.depth.as_mut().unwrap().slice_mut(s![y..y + height, x..x + width]).assign(depth);
        whole.mask.as_mut().unwrap().slice_mut(s![y..y + height, x..x + width]).assign(mask);
        let found = encoder.classify(&whole).unwrap();
        let crop = cfk::vision::around_mask(&whole).unwrap();
        assert!(crop.depth.as_ref().unwrap().len() < 2 * depth.len() && found.label == labels[row]);
        assert_eq!(found, encoder.classify(&crop).unwrap());

        whole.depth.as_mut().unwrap().slice_mut(s![y..y + height, x..x + width]).fill(0.0);
        let boxes = [[x, y, width, height], [0, 0, 50, 50]]
            .map(|own| Object::Box(own.map(|edge| edge as i32)));
        let found = encoder.classify_objects(&whole, &boxes).unwrap();
        assert!(found[0].colour_only && !found[1].colour_only && found[0].label == labels[row]);
        assert!(
            encoder.encode(&boxes[0].crop(&whole).unwrap()).is_err(),
            "no vector has made-up depth"
        );
    }
}
