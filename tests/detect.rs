//! `detect`, on rendered tables.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use cfk::formats::render::{Item, Tabletop};
use cfk::input::Intrinsics;
use cfk::{Frame, Model};
use image::{ImageBuffer, Luma, RgbImage};
use serde_json::{Value, json};

use crate::sandbox::{OBJECTS, SMALL, Sandbox, cpu};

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
        save(&sandbox, name, &small_table(items).render().0);
    }
    sandbox
}

fn small_table(items: Vec<Item>) -> Tabletop {
    let mut scene = Tabletop::new(items);
    (scene.camera, scene.size) =
        (Intrinsics { fx: 285.0, fy: 285.0, cx: 159.5, cy: 119.5 }, (240, 320));
    scene
}

/// A red `box`, a green `can`, or else a blue cup that has no label, at `x` and turned by `turn`.
fn item(name: &str, x: f32, turn: f32) -> Item {
    let mut item = match name {
        "box" => Item::block([130.0, 90.0, 70.0], [x, 0.0, 0.0], 0.0),
        "can" => Item::can([70.0, 130.0, 70.0], [x, 0.0, 0.0], 0.35),
        _ => Item::cup([100.0, 80.0, 100.0], 0.3, [x, 0.0, 0.0], 0.65),
    };
    (item.label, item.turn) = ((name != "cup").then(|| name.into()), turn);
    item
}

/// The labels that `model` gives the objects of a new table, from left to right.
fn named(sandbox: &Sandbox, names: &[&str]) -> Value {
    let items = names.iter().zip([-190.0, 0.0, 190.0]).map(|(name, x)| item(name, x, 0.4));
    save(sandbox, "new", &small_table(items.collect()).render().0);
    let line = sandbox.json("detect --color new.png --depth new_depth.png --model model").remove(0);
    let mut objects = line["objects"].as_array().unwrap().clone();
    objects.sort_by_key(|object| object["box"][0].as_i64());
    objects.iter().map(|object| object["label"].clone()).collect()
}

#[test]
fn whole_frames_of_one_object_teach_it_without_boxes() {
    let sandbox = Sandbox::new();
    for (name, view) in
        ["box", "can"].into_iter().flat_map(|name| (0..3).map(move |view| (name, view)))
    {
        std::fs::create_dir_all(sandbox.join("objects").join(name)).unwrap();
        let scene = small_table(vec![item(name, 60.0 * view as f32 - 60.0, 0.3 * view as f32)]);
        save(&sandbox, &format!("objects/{name}/{view}"), &scene.render().0);
    }
    let said = sandbox.run(&format!("train objects -o model {SMALL} {CAMERA}"), 0).1;
    assert!(said.contains("was cut out"), "{said}");
    assert_eq!(named(&sandbox, &["can", "box"]), json!(["can", "box"]));
    assert_eq!(named(&sandbox, &["cup", "can"])[1], "can");
    let vectors = sandbox.encode("objects --model model --compact");
    assert!(
        vectors.row(0).dot(&vectors.row(3)) < 0.6,
        "the vectors are of the objects, not of the table"
    );
    save(&sandbox, "bare", &small_table(Vec::new()).render().0);
    let bare = "teach --color bare.png --depth bare_depth.png --label box -m model -o model";
    sandbox.fails(bare, 1, &["bare.png", "no object"]);
    let lines = sandbox.json("predict objects --model model");
    assert!(lines.iter().all(|line| line["familiarity"].as_f64() > Some(0.3)), "{lines:?}");
}

#[test]
fn boxes_teach_what_to_reject_until_that_is_taught_too() {
    let (sandbox, mut rows) =
        (Sandbox::new(), "color,depth,left,top,width,height,label,split\n".to_owned());
    for view in 0..6 {
        let mut names = ["box", "can", "cup"];
        names.rotate_left(view % 3);
        let items = names
            .iter()
            .zip([-180.0, 0.0, 180.0])
            .map(|(name, x)| item(name, x, 0.15 * view as f32));
        let scene = small_table(items.collect());
        let (frame, truth) = scene.render();
        save(&sandbox, &view.to_string(), &frame);
        for row in scene.rows(&truth) {
            let Some((label, [x, y, width, height])) = row.label.zip(row.bounds) else { continue };
            let split = if view < 5 { "train" } else { "test" };
            rows +=
                &format!("{view}.png,{view}_depth.png,{x},{y},{width},{height},{label},{split}\n");
        }
    }
    sandbox.write("boxes.csv", rows);
    sandbox.ok(&format!("train boxes.csv -o model {SMALL} {CAMERA}"));
    assert_eq!(named(&sandbox, &["can", "cup", "box"]), json!(["can", null, "box"]));
    for how in ["--model model", &format!("{SMALL} {CAMERA}")] {
        let found = &sandbox.json(&format!("eval boxes.csv {how}"))[0]["detection"];
        assert!(found["f1"] == 1.0 && found["objects"] == 2, "{found}");
    }
    save(&sandbox, "cup", &small_table(vec![item("cup", 0.0, 0.0)]).render().0);
    sandbox.ok("teach --color cup.png --depth cup_depth.png --label cup -m model -o model");
    assert_eq!(named(&sandbox, &["can", "cup", "box"]), json!(["can", "cup", "box"]));
    sandbox.ok("forget box can cup -m model -o model");
    assert_eq!(sandbox.json("inspect model")[0]["clutter_views"], 0);
}

#[test]
fn boxes_before_a_far_wall_can_be_taught() {
    let sandbox = Sandbox::new();
    let mut frame = small_table(vec![item("box", -100.0, 0.3), item("can", 100.0, 0.0)]).render().0;
    frame.depth.as_mut().unwrap().slice_mut(ndarray::s![.., 240..]).fill(9000.0);
    frame.depth.as_mut().unwrap().slice_mut(ndarray::s![..80, ..]).fill(9000.0);
    frame.depth.as_mut().unwrap().slice_mut(ndarray::s![170.., ..]).fill(9000.0);
    save(&sandbox, "room", &frame);
    let rows =
        "room.png,room_depth.png,95,85,60,70,box\nroom.png,room_depth.png,170,85,50,70,can\n";
    sandbox.write("boxes.csv", format!("color,depth,left,top,width,height,label\n{rows}"));
    sandbox.ok(&format!("train boxes.csv -o model {SMALL} {CAMERA}"));
    assert!(sandbox.json("inspect model")[0]["clutter_views"].as_u64() > Some(0));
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
fn masks_and_the_page_are_whole_though_nobody_reads_what_is_printed() {
    let sandbox = tables();
    sandbox.write("lines", "two.png two_depth.png\nbare.png bare_depth.png\n");
    for (data, out) in [("two.png two_depth.png bare.png bare_depth.png", "a"), ("-", "b")] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let lines = std::fs::File::open(sandbox.join("lines")).unwrap();
        let line = format!("detect {data} {CAMERA} --masks {out} --report {out}");
        assert!(
            sandbox.command(&line).stdin(lines).stdout(writer).output().unwrap().status.success()
        );
        assert_eq!(sandbox.list(out), ["0.png", "1.png", "detections.html"], "{data}");
    }
}

#[test]
fn a_frame_that_cannot_be_measured_is_refused() {
    let sandbox = tables();
    sandbox.fails("detect --color two.png", 1, &["two.png", "depth image"]);
    sandbox.fails("detect --depth two_depth.png", 1, &["320×240", "--intrinsics"]);
    sandbox.write("box.csv", "depth,left,top,width,height\ntwo_depth.png,9,9,40,40");
    sandbox.fails("inspect box.csv --dump planes", 1, &["320×240", "--intrinsics"]);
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
