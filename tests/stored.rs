//! Models that users stored give the same answers for good.
//!
//! `models/<format version>/` holds models that were trained on generated data, each with the
//! vector and the class that the release which wrote it gave for one of `models/inputs/`.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use cfk::Model;
use cfk_reference::relative_error;
use safetensors::SafeTensors;
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// The mask is given because the automatic one may improve under an old model.
const MASKED_FRAME: &str = "--color mug_color.png --depth mug_depth.png --mask mug_mask.png";

/// A sandbox with the stored model `name`, its answers and all the inputs.
fn stored(name: &str) -> Sandbox {
    let (sandbox, models) =
        (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models"));
    for folder in [name, "inputs"] {
        for file in fs::read_dir(models.join(folder)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), sandbox.join(file.file_name())).unwrap();
        }
    }
    sandbox
}

#[track_caller]
fn check(name: &str, input: &str) {
    let sandbox = stored(name);
    let arguments = format!("{input} --model model.safetensors --precision f32");
    let error = relative_error(&sandbox.encode(&arguments), &sandbox.matrix("vector.npy"));
    assert!(error < 1e-3, "{name}: {error}");
    let expected: Value = serde_json::from_slice(&sandbox.read("class.json")).unwrap();
    let found = &sandbox.json(&format!("predict {arguments}"))[0];
    for (field, expected) in expected.as_object().unwrap() {
        match expected.as_f64() {
            Some(number) => {
                assert!((found[field].as_f64().unwrap() - number).abs() < 1e-3, "{found}")
            }
            None => assert_eq!(&found[field], expected),
        }
    }
}

#[test]
fn models_of_format_1_give_the_vectors_and_classes_that_they_always_have() {
    check("1/frames", "--color color.png --depth depth.png");
    check("1/tuned-frames", MASKED_FRAME);
    check("1/tuned-clouds", "cloud.npy");
    check("1/fisher", "set.npy");
}

#[test]
fn models_of_format_2_give_the_vectors_and_classes_that_they_always_have() {
    check("2/tuned-frames", MASKED_FRAME);
    check("2/tuned-clouds", "cloud.npy");
    check("2/fisher", "set.npy");
}

#[test]
fn models_of_format_3_give_the_vectors_and_classes_that_they_always_have_and_can_be_taught() {
    for (name, input) in [("3/tuned-frames", MASKED_FRAME), ("3/fisher", "set.npy")] {
        check(name, input);
        let (sandbox, model) = (stored(name), "--model model.safetensors");
        let compact = sandbox.encode(&format!("{input} {model} --compact --precision f32"));
        assert!(relative_error(&compact, &sandbox.matrix("compact.npy")) < 1e-3, "{name}");
        sandbox.ok(&format!("teach {input} --label new {model} -o taught"));
        assert_eq!(sandbox.json(&format!("predict {input} --model taught"))[0]["label"], "new");
    }
}

#[test]
fn a_model_without_exemplars_says_why_it_cannot_be_taught() {
    let (sandbox, words) = (stored("1/tuned-frames"), &["model.safetensors: ", "train it again"]);
    sandbox.fails(&format!("teach {MASKED_FRAME} --label a -m model.safetensors -o new"), 1, words);
    sandbox.fails("forget mug -m model.safetensors -o new", 1, words);
    assert_eq!(sandbox.json("inspect model.safetensors")[0]["teachable"], false);
}

#[test]
fn an_old_model_is_the_same_model_once_it_is_saved_again() {
    for name in ["1/frames", "1/tuned-frames", "1/tuned-clouds", "1/fisher"] {
        let old = Model::load(stored(name).join("model.safetensors")).unwrap();
        assert!(Model::from_bytes(&old.to_bytes().unwrap()).unwrap() == old, "{name}");
    }
}

#[test]
fn encode_says_which_columns_belong_to_which_part() {
    let sandbox = stored("1/tuned-frames");
    let vectors = sandbox.encode(&format!("{MASKED_FRAME} --model model.safetensors"));
    let expected = "part,group,start,stop\nrgb,colour,0,560\ngray,colour,560,1120\n\
        depth,shape,1120,1680\nnormals,shape,1680,2240\ntint,colour,2240,2624\nsize,shape,2624,3008\n";
    assert_eq!(String::from_utf8(sandbox.read("out.parts.csv")).unwrap(), expected);
    assert_eq!(vectors.ncols(), 3008);
}

/// Writes `edited`: the sandbox's model with one setting of one member of its features replaced.
fn edit(sandbox: &Sandbox, member: usize, setting: &str, value: Value) {
    let bytes = sandbox.read("model.safetensors");
    let metadata = SafeTensors::read_metadata(&bytes).unwrap().1;
    let mut header: Value =
        serde_json::from_str(&metadata.metadata().as_ref().unwrap()["cfk-gpu"]).unwrap();
    header.as_object_mut().unwrap().remove("checksum");
    *header.pointer_mut(&format!("/features/members/{member}/settings/{setting}")).unwrap() = value;
    let metadata = HashMap::from([("cfk-gpu".to_owned(), header.to_string())]);
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    sandbox.write("edited", safetensors::serialize(tensors, Some(metadata)).unwrap());
}

#[test]
fn a_cue_s_constants_are_read_from_the_model_and_change_its_part_alone() {
    let frames = [
        (1, "tint", "pixels", json!(100)),
        (1, "tint", "spread", json!(20.0)),
        (2, "size", "points", json!(50)),
        (2, "size", "spreads/1", json!(0.2)),
        (2, "size", "height_weight", json!(2.5)),
        (2, "size", "floors/0", json!(50.0)),
        (2, "size", "measurement/quantiles/1", json!(0.3)),
        (2, "size", "measurement/plane/least_pixels", json!(60_000)),
    ];
    let clouds = [
        (1, "axes", "shape/radii/0", json!(0.2)),
        (1, "axes", "shape/density_factor", json!(0.2)),
        (2, "rings", "shape/variance_floor", json!(0.02)),
        (2, "rings", "shape/covariance_factor", json!(1.0)),
    ];
    for (name, input, edits) in
        [("2/tuned-frames", MASKED_FRAME, &frames[..]), ("2/tuned-clouds", "cloud.npy", &clouds)]
    {
        let sandbox = stored(name);
        let (model, before) =
            (Model::load(sandbox.join("model.safetensors")).unwrap(), sandbox.matrix("vector.npy"));
        for (member, changed, setting, value) in edits {
            edit(&sandbox, *member, setting, value.clone());
            let after = sandbox.encode(&format!("{input} --model edited --precision f32"));
            for part in model.parts() {
                let columns = ndarray::s![.., part.columns];
                let error = relative_error(after.slice(columns), before.slice(columns));
                assert_eq!(
                    error > 1e-3,
                    part.name == *changed,
                    "{setting} moves {} by {error}",
                    part.name
                );
            }
        }
    }
}

#[test]
fn a_constant_that_cannot_be_honoured_is_refused_by_name() {
    for (name, member, setting, value, word) in [
        ("2/tuned-frames", 0, "constants/block_step", json!(0), "block_step is 0"),
        ("2/tuned-frames", 0, "constants/window_sigma", json!(2.0), "window_sigma is 2"),
        ("2/tuned-frames", 1, "pixels", json!(1_000_000), "pixels: 1000000"),
        ("2/tuned-frames", 2, "measurement/depth_sampling/sampled", json!(7), "depth_sampling"),
        ("2/tuned-clouds", 1, "shape/points", json!(2048), "points is 2048"),
        ("2/tuned-clouds", 2, "shape/radii/3", json!(5.0), "radii"),
    ] {
        let sandbox = stored(name);
        edit(&sandbox, member, setting, value);
        sandbox.fails("encode cloud.npy --model edited -o out.npy", 1, &["edited: ", word]);
    }
}
