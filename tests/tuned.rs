//! The tuned preset, and what `predict` says of its confidence.

use cfk::device::EngineOptions;
use cfk::formats::Dataset;
use cfk::formats::render::Collection;
use cfk::input::{Cloud, InMemory, Input, Object};
use cfk::model::cues::Reader;
use cfk::model::{Features, GridSettings, Part};
use cfk::train::{Extras, Method};
use cfk::{Device, Engine, Frame, Job, Model, Precision, Training};
use cfk_reference::{Answer, relative_error, samples};
use ndarray::{Array2, s};

use crate::sandbox::{OBJECTS, SMALL, Sandbox, cpu, small_tuned_training};

fn tuned_model(collection: Collection) -> Model {
    let dataset = Dataset::rendered(collection).unwrap();
    cpu().train(&dataset, &small_tuned_training(), Job::default()).unwrap().model
}

/// Flat and tall clouds by turns.
fn cloud_model() -> Model {
    let cloud = |seed| {
        let stretch = [0.3, 3.0][seed as usize % 2];
        let points = samples::points(60, seed).into_iter().map(|[x, y, z]| [x, y, stretch * z]);
        Cloud::new(&Vec::from_iter(points)).unwrap()
    };
    let clouds = Vec::from_iter((0..6).map(cloud));
    let source = InMemory::new(&clouds).with_labels(&["flat", "tall"].repeat(3)).unwrap();
    let method = Method::Fixed(Features::Grid(GridSettings { grid: 2 }));
    let training = Training { extras: Extras::TUNED, ..method.into() };
    let model = cpu().train(&source, &training, Job::default()).unwrap().model;
    let encoder = cpu().encoder(&model).unwrap();
    let found = encoder.classify_batch(&[cloud(6), cloud(7)]).unwrap();
    assert_eq!([&found[0].label, &found[1].label], ["flat", "tall"]);
    let sure = |found: &cfk::Prediction| found.probabilities.as_ref().unwrap()[found.top(1)[0]];
    assert!(found.iter().all(|found| sure(found) > 0.7), "held-out rows were scored sensibly");
    model
}

fn assert_backends_match_the_reference<T: Input>(
    model: &Model,
    inputs: &[T],
    reference: fn(&Model, &T) -> cfk::Result<Answer>,
) {
    let model = Model::from_bytes(&model.to_bytes().unwrap()).unwrap();
    let answers = Vec::from_iter(inputs.iter().map(|input| reference(&model, input).unwrap()));
    let vectors = Vec::from_iter(answers.iter().map(|answer| answer.vector.view()));
    let vectors = ndarray::stack(ndarray::Axis(0), &vectors).unwrap();
    for device in [Device::Cpu, Device::Gpu] {
        for precision in [Precision::F32, Precision::Fast] {
            let encoder = Engine::open(&EngineOptions {
                device,
                precision,
                cache: None,
                ..Default::default()
            })
            .unwrap()
            .encoder(&model)
            .unwrap();
            let found = encoder.encode_batch(inputs).unwrap();
            for Part { name, columns, .. } in model.parts() {
                let part = s![.., columns];
                let error = relative_error(found.slice(part), vectors.slice(part));
                assert!(error <= precision.tolerance(), "{device:?} {precision:?} {name}: {error}");
            }
            for (found, expected) in encoder.classify_batch(inputs).unwrap().iter().zip(&answers) {
                assert!(relative_error(&found.scores, &expected.scores) <= precision.tolerance());
            }
        }
    }
}

fn part_names(model: &Model) -> String {
    Vec::from_iter(model.features.parts().into_iter().map(|part| part.name)).join(" ")
}

#[test]
fn tuned_frames_match_the_reference_with_and_without_masks() {
    let model = tuned_model(OBJECTS);
    assert_eq!(part_names(&model), "rgb gray depth normals tint size");
    let frames =
        [OBJECTS.frame(8), Frame { mask: None, ..OBJECTS.frame(17) }, samples::frame(1, 1, 0)];
    assert_backends_match_the_reference(&model, &frames, Answer::for_frame);
}

#[test]
fn a_frames_own_camera_takes_the_place_of_the_models() {
    let camera = cfk::input::Intrinsics { fx: 300.0, fy: 340.0, cx: 250.0, cy: 200.0 };
    let (mut model, plain) = (tuned_model(OBJECTS), OBJECTS.frame(8));
    let frames = [Frame { camera: Some(camera), ..plain.clone() }];
    assert_backends_match_the_reference(&model, &frames, Answer::for_frame);
    let found = cpu().encoder(&model).unwrap().encode(&frames[0]).unwrap();
    model.features.set_camera(camera);
    assert_eq!(found, cpu().encoder(&model).unwrap().encode(&plain).unwrap());
}

#[test]
fn tuned_clouds_match_the_reference() {
    let model = cloud_model();
    assert_eq!(part_names(&model), "3dmfv axes rings");
    let clouds = [samples::cloud(50, 9), samples::cloud(3000, 9)];
    assert_backends_match_the_reference(&model, &clouds, Answer::for_cloud);
}

#[test]
fn a_clouds_cues_ignore_order_and_mirroring_and_its_rings_ignore_turns() {
    let (model, points) = (cloud_model(), samples::points(3000, 9));
    let change = |cue: &str, points: &[[f64; 3]], other: Vec<[f64; 3]>| {
        let alone = model.features.split().into_iter().find(|own| own.parts()[0].name == cue);
        let encoder = cpu().encoder(&alone.unwrap().into()).unwrap();
        let encode = |points| encoder.encode(&Cloud::new(points).unwrap()).unwrap();
        relative_error(&encode(&other), &encode(points))
    };
    let few = &points[..200];
    let moved = |to: fn(&[f64; 3]) -> [f64; 3]| few.iter().map(to).collect();
    for cue in ["axes", "rings"] {
        assert!(change(cue, &points, points.iter().copied().rev().collect()) < 1e-3);
        assert!(change(cue, few, moved(|&[x, y, z]| [-x, y, z])) < 1e-2);
        let turn = change(cue, few, moved(|&[x, y, z]| [0.6 * x - 0.8 * y, 0.8 * x + 0.6 * y, z]));
        assert_eq!(turn < 1e-2, cue == "rings", "{turn}");
        assert!(change(cue, few, vec![[0.0; 3]]).is_finite());
    }
}

#[test]
fn objects_are_known_without_their_masks_and_untaught_ones_are_less_familiar() {
    let all = Collection { categories: 6, instances: 24, frames: 96, seed: 2 };
    let mut dataset = Dataset::rendered(all.clone()).unwrap();
    let is_taught = |row: &cfk::input::Row| row.label.as_deref().is_some_and(|label| label < "c");
    for row in dataset.rows.iter_mut().filter(|row| !is_taught(row)) {
        row.split = Some(cfk::input::Split::Test);
    }
    let model = cpu().train(&dataset, &small_tuned_training(), Job::default()).unwrap().model;
    let encoder = cpu().encoder(&model).unwrap();
    let (mut right, mut familiarities) = (0, [Vec::new(), Vec::new()]);
    for (index, row) in dataset.rows.iter().enumerate() {
        if row.split == Some(cfk::input::Split::Test) {
            let found = encoder.classify(&Frame { mask: None, ..all.frame(index) }).unwrap();
            right += usize::from(Some(&found.label) == row.label.as_ref());
            familiarities[usize::from(is_taught(row))].push(found.familiarity.unwrap());
        }
    }
    assert!(10 * right >= 8 * familiarities[1].len(), "{right} of {}", familiarities[1].len());
    let [untaught, taught] = familiarities.map(|all| all.iter().sum::<f32>() / all.len() as f32);
    assert!(untaught < 0.5 * taught, "{untaught} and {taught}");
}

#[test]
fn an_object_in_a_wider_frame_is_classified_as_its_crop_is() {
    let (encoder, frame) = (cpu().encoder(&tuned_model(OBJECTS)).unwrap(), OBJECTS.frame(8));
    let mut mask = Array2::default(frame.depth.as_ref().unwrap().dim());
    mask.slice_mut(s![3..30, 4..28]).fill(true);
    let objects = [Object::Box([2, 2, 30, 30]), Object::Mask(mask)];
    let crops = objects.each_ref().map(|object| object.crop(&frame).unwrap());
    let found = encoder.classify_objects(&frame, &objects).unwrap();
    assert_eq!(found, encoder.classify_batch(&crops).unwrap());
    assert_ne!(found[0].scores, found[1].scores);
}

#[test]
fn the_commands_agree_on_a_tuned_model() {
    let (sandbox, tuned) = (Sandbox::rendered(), format!("{SMALL} --preset tuned"));
    sandbox.ok(&format!("train objects/manifest.csv -o model {tuned}"));
    sandbox.ok(&format!("train objects/manifest.csv -o again {tuned} --threads 1"));
    assert!(sandbox.read("model") == sandbox.read("again"));
    sandbox.ok("train objects/manifest.csv -o again --from model");
    let [model, again] = ["model", "again"].map(|name| Model::load(sandbox.join(name)).unwrap());
    assert!(model.features == again.features && model.head == again.head);

    let (lines, rows) =
        (sandbox.json("predict objects/manifest.csv --model model"), OBJECTS.rows());
    let tests =
        rows.iter().zip(&lines).filter(|(row, _)| row.split == Some(cfk::input::Split::Test));
    let right = tests.filter(|(row, line)| line["label"].as_str() == row.label.as_deref()).count();
    let summary = &sandbox.json(&format!("eval objects/manifest.csv {tuned} --report out"))[0];
    assert_eq!(summary["accuracy"]["fused"], right as f64 / 9.0);
    assert!(["tint", "size", "shape"].iter().all(|name| summary["accuracy"][name].is_number()));

    let [color, depth] = ["crop", "depthcrop"].map(|role| Sandbox::image(0, role));
    let frame = format!("--color {color} --depth {depth} --model model");
    sandbox.ok(&format!("inspect {frame} --dump dump --report out"));
    let dump = |Part { name, .. }| sandbox.matrix(&format!("dump/{name}.fisher.npy"));
    let dumped = Vec::from_iter(model.features.parts().into_iter().flat_map(dump));
    assert!(relative_error(&dumped, &sandbox.encode(&frame)) < 1e-5);
}

#[test]
fn what_the_data_or_the_options_leave_out_is_not_learned() {
    let sandbox = Sandbox::rendered();
    let train = format!("train objects/manifest.csv -o model {SMALL}");
    for (options, parts) in [
        ("--modalities gray", "gray tint"),
        ("--modalities depth", "depth size"),
        (
            "--modalities gray,depth --without cues,blocks,masks,copies,weights,exemplars",
            "gray depth",
        ),
    ] {
        sandbox.ok(&format!("{train} --preset tuned {options}"));
        assert_eq!(part_names(&Model::load(sandbox.join("model")).unwrap()), parts);
    }
    let tuned = Model::load(sandbox.join("model")).unwrap();
    sandbox.ok(&format!("{train} --preset paper --modalities gray,depth"));
    let paper = Model::load(sandbox.join("model")).unwrap();
    assert!(
        paper.features == tuned.features && paper.head == tuned.head,
        "the same without its additions"
    );
    sandbox.fails(&format!("{train} --preset paper --without cues"), 2, &["--without"]);
}

#[test]
fn predict_gives_probabilities_the_top_labels_and_unknown() {
    let sandbox = Sandbox::trained();
    let predict = "predict objects/manifest.csv --model model";
    let lines = sandbox.json(&format!("{predict} --top 9 --unknown=0.7"));
    for (line, plain) in lines.iter().zip(sandbox.json(predict)) {
        let top = line["top"].as_array().unwrap();
        let shares = Vec::from_iter(top.iter().map(|one| one["probability"].as_f64().unwrap()));
        assert!(shares.len() == 3 && shares.is_sorted_by(|a, b| a >= b));
        assert!((shares.iter().sum::<f64>() - 1.0).abs() < 1e-5);
        assert_eq!(
            (&top[0]["label"], &top[0]["probability"]),
            (&plain["label"], &plain["probability"])
        );
        let unknown = line["familiarity"].as_f64().unwrap() <= 0.7;
        assert!(line["unknown"] == unknown && (line["label"] == "unknown") == unknown);
    }
    assert!([true, false].iter().all(|&is| lines.iter().any(|line| line["unknown"] == is)));
    assert!(
        sandbox.ok(&format!("{predict} --top 2")).lines().all(|line| line.split('\t').count() == 7)
    );
    sandbox.fails(&format!("{predict} --unknown=2"), 2, &["from 0 to 1"]);
}

#[test]
fn one_example_of_each_class_gives_an_svm_no_made_up_confidence() {
    let sandbox = Sandbox::rendered();
    let [first, second] = [0, 26].map(|row| Sandbox::image(row, "crop"));
    sandbox.write("two.csv", format!("color,label\n{first},a\n{second},b\n"));
    sandbox.ok(&format!("train two.csv -o model {SMALL} --preset paper"));
    let lines = sandbox.json("predict two.csv --model model");
    assert!(lines[0]["label"] == "a" && lines[1]["label"] == "b");
    assert!(lines[0]["probability"].is_null() && lines[0]["familiarity"].is_null());
    sandbox.fails("predict two.csv --model model --unknown", 1, &["tuned preset"]);
}

#[test]
fn the_loader_threads_make_the_row_that_its_parts_make_by_themselves() {
    let (model, engine) = (tuned_model(OBJECTS), cpu());
    let frames = [OBJECTS.frame(8), Frame { mask: None, ..OBJECTS.frame(17) }];
    let (encoder, source) = (engine.encoder(&model).unwrap(), InMemory::new(&frames));
    let by_parts = |frame: &Frame| {
        let mut row = Vec::new();
        for member in model.features.members() {
            let (backend, mut own) = (engine.backend(), vec![0.0; member.row_len()]);
            match member {
                Features::Cfk(cfk) => backend
                    .frame_encoder(cfk)
                    .unwrap()
                    .encode(std::slice::from_ref(frame), &mut own),
                Features::Cue(cue) => {
                    let Reader::Frames(reader) = cue.cue.reader() else {
                        panic!("a cue of clouds")
                    };
                    let set = reader.describe_frame(frame).unwrap();
                    backend.set_encoder(&cue.fisher).unwrap().encode(&[set], &mut own)
                }
                other => panic!("{} is no part of a frame's row", other.method()),
            }
            .unwrap();
            row.extend(own);
        }
        row
    };
    let expected = frames.each_ref().map(by_parts);
    assert!(encoder.encode_batch(&frames).unwrap().as_slice().unwrap() == expected.concat());
    let mut halves = Vec::new();
    let keep = |_, row: &[half::f16]| {
        halves.extend_from_slice(row);
        Ok(())
    };
    encoder.encode_source_f16(&source, Job::default(), keep).unwrap();
    assert!(halves.into_iter().eq(expected.concat().into_iter().map(half::f16::from_f32)));
}
