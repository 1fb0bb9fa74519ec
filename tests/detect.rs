//! `detect`, on rendered tables.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use cfk::formats::render::{Item, Tabletop};
use cfk::input::Intrinsics;
use cfk::{Frame, Model};
use image::{ImageBuffer, Luma, RgbImage};
use serde_json::{Value, json};

use crate::sandbox::{OBJECTS, Sandbox, cpu};

fn save(sandbox: &Sandbox, name: &str, frame: &Frame) {
    let (color, depth) = (frame.color.as_ref().unwrap(), frame.depth.as_ref().unwrap());
    let (height, width) = (depth.nrows() as u32, depth.ncols() as u32);
    let color = RgbImage::from_vec(width, height, color.iter().copied().collect());
    color.unwrap().save(sandbox.join(format!("{name}.png"))).unwrap();
    let depth = depth.iter().map(|&z| z as u16).collect();
    let depth = ImageBuffer::<Luma<u16>, Vec<_>>::from_vec(width, height, depth);
    depth.unwrap().save(sandbox.join(format!("{name}_depth.png"))).unwrap();
}

const CAMERA: &str = "--intrinsics 285,285,159.5,119.5";

/// Small frames: `two` has a box and, further away, a can; `bare` has nothing.
fn tables() -> Sandbox {
    let sandbox = Sandbox::new();
    let block = Item::block([150.0, 90.0, 80.0], [-120.0, 0.0, 80.0], 0.0);
    let can = Item::can([80.0, 130.0, 80.0], [120.0, 0.0, -100.0], 0.5);
    for (name, items) in [("two", vec![block, can]), ("bare", Vec::new())] {
        let mut scene = Tabletop::new(items);
        (scene.camera, scene.size) =
            (Intrinsics { fx: 285.0, fy: 285.0, cx: 159.5, cy: 119.5 }, (240, 320));
        save(&sandbox, name, &scene.render().0);
    }
    sandbox
}

#[test]
fn each_distinct_frame_gives_a_line_and_a_mask() {
    let sandbox = tables();
    let rows = "two.png,two_depth.png,0,0,9,9\nbare.png,bare_depth.png,0,0,9,9\ntwo.png,two_depth.png,5,5,9,9\n";
    sandbox.write("boxes.csv", format!("color,depth,left,top,width,height\n{rows}"));
    let lines = sandbox.json(&format!("detect boxes.csv {CAMERA} --masks masks --report page"));
    assert_eq!((lines.len(), &lines[0]["input"]), (2, &json!("two.png")));
    assert_eq!(lines[1], json!({"input": "bare.png", "objects": []}));
    assert_eq!(lines, sandbox.json(&format!("detect boxes.csv {CAMERA} --threads 1")));

    assert_eq!(sandbox.list("masks"), ["0.png", "1.png"]);
    let mask = image::open(sandbox.join("masks/0.png")).unwrap().into_luma8();
    let objects = lines[0]["objects"].as_array().unwrap();
    assert_eq!((objects.len(), mask.dimensions()), (2, (320, 240)));
    for ((number, object), x) in (1..).zip(objects).zip([-0.12, 0.12]) {
        let [left, top, width, height] =
            [0, 1, 2, 3].map(|at| object["box"][at].as_u64().unwrap() as u32);
        assert_eq!(mask[(left + width / 2, top + height / 2)].0, [number]);
        assert!(object["label"].is_null() && object["probability"].is_null());
        assert!((object["position"][0].as_f64().unwrap() - x).abs() < 0.02, "{object}");
    }
    let page = String::from_utf8(sandbox.read("page/detections.html")).unwrap();
    assert_eq!((page.matches("<img").count(), page.matches(" m</small>").count()), (2, 2));
}

#[test]
fn each_line_of_standard_input_is_answered_before_the_next() {
    let sandbox = tables();
    let mut command = sandbox.command(&format!("detect - --json --skip-bad {CAMERA}"));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for (line, objects, is_bad) in [
        ("two.png two_depth.png", 2, false),
        ("gone.png\ttwo_depth.png", 0, true),
        ("bare.png\tbare_depth.png\r", 0, false),
        ("two_depth.png", 2, false),
    ] {
        writeln!(child.stdin.as_mut().unwrap(), "{line}").unwrap();
        let answer: Value = serde_json::from_str(&answers.next().unwrap().unwrap()).unwrap();
        let found = (answer["objects"].as_array().unwrap().len(), answer["error"].is_string());
        assert_eq!(found, (objects, is_bad), "{line}: {answer}");
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_frame_that_cannot_be_measured_is_refused() {
    let sandbox = tables();
    sandbox.fails("detect --color two.png", 1, &["two.png", "depth image"]);
    sandbox.fails("detect --depth two_depth.png", 1, &["320×240", "--intrinsics"]);
    sandbox.write_array("floats.npy", &ndarray::Array2::from_elem((480, 640), 900.0));
    sandbox.fails("detect --depth floats.npy", 1, &["floats.npy", "--depth-scale"]);
    sandbox.write("0.png", sandbox.read("two.png"));
    sandbox.fails(
        &format!("detect --color 0.png --depth two_depth.png {CAMERA} --masks ."),
        1,
        &["an input"],
    );
}

#[test]
fn the_command_and_the_library_name_objects_alike() {
    let sandbox = Sandbox::trained();
    let (frame, _) = OBJECTS.tabletop(0).render();
    save(&sandbox, "table", &frame);
    let model = Model::load(sandbox.join("model")).unwrap();
    let detector = cpu().detector(Some(&model)).unwrap();
    let found = detector.detect(&frame).unwrap().objects;
    assert!(found.iter().any(|object| object.label.is_some()), "{found:?}");
    let printed = sandbox
        .json("detect --color table.png --depth table_depth.png --model model --backend cpu");
    let expected: Value = serde_json::from_str(&serde_json::to_string(&found).unwrap()).unwrap();
    assert_eq!(printed[0]["objects"], expected);
}
