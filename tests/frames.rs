//! The commands on colour and depth images.

use cfk::model::Features;
use cfk::{Model, Precision};
use cfk_reference::{Reference, relative_error};
use image::{ImageBuffer, Luma, imageops};
use ndarray::{Array3, s};

use crate::sandbox::{OBJECTS, SMALL, Sandbox};

fn one_frame(row: usize) -> String {
    format!("--color {} --depth {}", Sandbox::image(row, "crop"), Sandbox::image(row, "depthcrop"))
}

#[test]
fn eval_agrees_with_train_and_predict() {
    let sandbox = Sandbox::trained();
    let lines = sandbox.json("predict objects/manifest.csv --model model");
    let rows = OBJECTS.rows();
    assert_eq!(lines.len(), rows.len());
    let right = |split| {
        let of_split = rows.iter().zip(&lines).filter(|(row, _)| row.split == Some(split));
        of_split.filter(|(row, line)| line["label"].as_str() == row.label.as_deref()).count()
    };
    assert_eq!(right(cfk::input::Split::Train), 18);
    assert!(right(cfk::input::Split::Test) >= 6);

    let summary = &sandbox.json(&format!("eval objects/manifest.csv {SMALL}"))[0];
    assert_eq!((summary["train"].as_u64(), summary["test"].as_u64()), (Some(18), Some(9)));
    assert_eq!(summary["accuracy"]["fused"], right(cfk::input::Split::Test) as f64 / 9.0);
    let names = ["rgb", "gray", "depth", "normals", "colour", "shape"];
    assert!(names.iter().all(|name| summary["accuracy"][name].is_number()));
    assert!(sandbox.list("cache/cfk-gpu").is_empty(), "finished work is removed");
}

#[test]
fn threads_and_memory_change_no_byte_and_the_seed_does() {
    let sandbox = Sandbox::trained();
    let train = |options| {
        sandbox.ok(&format!("train objects/manifest.csv -o again {SMALL} {options}"));
        sandbox.read("again")
    };
    assert!(train("--threads 1") == sandbox.read("model"));
    assert!(train("--threads 3 --memory 100M") == sandbox.read("model"));
    assert!(train("--seed 1") != sandbox.read("model"));
    let vectors = |options| sandbox.encode(&format!("objects --model model {options}"));
    assert_eq!(vectors("--threads 1 --memory 1M"), vectors("--threads 3"));
}

#[test]
fn dumped_vectors_match_the_reference_on_both_backends() {
    let sandbox = Sandbox::trained();
    let model = Model::load(sandbox.join("model")).unwrap();
    let reference = cfk::Engine::with_backend(Reference, Precision::F32).encoder(&model).unwrap();
    for backend in ["cpu", "gpu"] {
        let options = format!("--model model --backend {backend} --precision f32");
        sandbox.ok(&format!("inspect {} {options} --dump dump", one_frame(0)));
        let planes = |name: &str| {
            let values = sandbox.matrix(&format!("dump/{name}.npy"));
            Some(Array3::from_shape_fn((values.nrows(), 24, 24), |(c, y, x)| {
                values[[c, 24 * y + x]]
            }))
        };
        let inputs = cfk::input::Modality::ALL.map(|modality| planes(&format!("{modality}.input")));
        let expected =
            reference.encode_planes(&cfk::input::Planes { inputs, xyz: planes("xyz") }).unwrap();
        for (cfk::model::Part { name, columns, .. }, expected) in
            model.features.parts().into_iter().zip(expected.exact_chunks(560))
        {
            let found = sandbox.matrix(&format!("dump/{name}.fisher.npy"));
            assert_eq!(found.len(), columns.len());
            assert!(relative_error(&found, expected) < 1e-3, "{backend} {name}");
        }
    }
}

#[test]
fn halves_are_the_same_vectors_rounded() {
    let sandbox = Sandbox::trained_as_paper();
    let full = sandbox.encode("objects --model model");
    assert_eq!(full.dim(), (27, 4 * 560));
    let rounded = full.mapv(|value| half::f16::from_f32(value).to_f32());
    assert_eq!(sandbox.encode("objects --model model --dtype f16"), rounded);
}

#[test]
fn a_model_needs_only_its_own_images() {
    let sandbox = Sandbox::trained_as_paper();
    let color = Sandbox::image(0, "crop");
    sandbox.fails(
        &format!("predict --model model --color {color}"),
        1,
        &[&color, "needs a depth image"],
    );
    sandbox.ok(&format!("train objects -o gray --preset paper --modalities gray {SMALL}"));
    assert_eq!(sandbox.encode(&format!("--model gray --color {color}")).dim(), (1, 560));
}

#[test]
fn a_wrong_depth_unit_is_an_error_until_the_unit_is_given() {
    let sandbox = Sandbox::trained();
    let mut depth =
        image::open(sandbox.join(Sandbox::image(0, "depthcrop"))).unwrap().into_luma16();
    depth.iter_mut().for_each(|depth| *depth *= 5);
    depth.save(sandbox.join("tum.png")).unwrap();
    let frame = format!("--model model --color {} --depth tum.png", Sandbox::image(0, "crop"));
    for verb in ["predict", "encode -o out.npy", "inspect --dump dump"] {
        sandbox.fails(&format!("{verb} {frame}"), 1, &["--depth-scale"]);
    }
    let expected = sandbox.encode(&format!("--model model {}", one_frame(0)));
    assert_eq!(sandbox.encode(&format!("{frame} --depth-scale 5000")), expected);
    sandbox.ok(&format!("predict {frame} --depth-scale 1000"));
}

#[test]
fn intrinsics_are_kept_in_the_model_and_can_be_replaced() {
    let sandbox = Sandbox::rendered();
    sandbox
        .ok(&format!("train objects -o model --preset paper {SMALL} --intrinsics 300,310,160,120"));
    let Features::Cfk(model) = Model::load(sandbox.join("model")).unwrap().features else {
        panic!()
    };
    assert_eq!(
        model.settings.intrinsics,
        cfk::input::Intrinsics { fx: 300.0, fy: 310.0, cx: 160.0, cy: 120.0 }
    );
    sandbox.write(
        "camera.json",
        r#"{"width": 320, "height": 240, "intrinsic_matrix": [300, 0, 0, 0, 310, 0, 160, 120, 1]}"#,
    );
    let vector = |camera| sandbox.encode(&format!("--model model {} {camera}", one_frame(0)));
    assert_eq!(vector(""), vector("--intrinsics camera.json"));
    assert_ne!(vector(""), vector("--intrinsics 900,900,160,120"));
}

#[test]
fn from_keeps_the_features_and_learns_new_classes() {
    let sandbox = Sandbox::trained();
    sandbox.ok("demo --render more --categories 4 --instances 4 --frames 8 --seed 2");
    sandbox.ok("train more --from model -o taught");
    assert_eq!(sandbox.encode("more --model taught"), sandbox.encode("more --model model"));
    let lines = sandbox.json("predict more --model taught");
    assert_eq!(lines.len(), 8);
    for line in lines {
        assert!(
            line["input"].as_str().unwrap().contains(line["label"].as_str().unwrap()),
            "{line}"
        );
    }
    sandbox.fails("train more --from model -o taught --gaussians 3", 2, &["--gaussians", "--from"]);
}

#[test]
fn each_box_or_mask_of_a_camera_frame_gives_its_crop_s_vector() {
    let sandbox = Sandbox::trained_as_paper();
    let (mut color, mut depth) = (image::RgbImage::new(640, 480), ImageBuffer::new(640, 480));
    let (mut manifest, mut boxes) = ("color,depth,x0,y0\n".to_owned(), String::new());
    for (row, x, y) in [(0, 10, 20), (4, 330, 220)] {
        let names = ["crop", "depthcrop"].map(|role| Sandbox::image(row, role));
        let [own_color, own_depth] =
            names.each_ref().map(|name| image::open(sandbox.join(name)).unwrap());
        let (width, height) = (own_color.width(), own_color.height());
        imageops::replace(&mut color, &own_color.into_rgb8(), x, y);
        imageops::replace(&mut depth, &own_depth.into_luma16(), x, y);
        manifest += &format!("{},{x},{y}\n", names.join(","));
        boxes += &format!(" --box {x},{y},{width},{height}");
        let mut mask = image::GrayImage::new(640, 480);
        imageops::replace(&mut mask, &ImageBuffer::from_pixel(width, height, Luma([1])), x, y);
        mask.save(sandbox.join("mask.png")).unwrap();
    }
    color.save(sandbox.join("color.png")).unwrap();
    depth.save(sandbox.join("depth.png")).unwrap();
    sandbox.write("crops.csv", manifest);

    let expected = sandbox.encode("crops.csv --model model");
    let frame = "--model model --color color.png --depth depth.png";
    let found = sandbox.encode(&format!("{frame} {boxes} --object-mask mask.png"));
    assert_eq!(found.slice(s![..2, ..]), expected);
    assert_eq!(found.row(2), expected.row(1));
    assert_eq!(sandbox.json(&format!("predict {frame} {boxes}")).len(), 2);
    let rows = boxes.replace(" --box ", "\ncolor.png,depth.png,");
    sandbox.write("boxes.csv", format!("color,depth,left,top,width,height{rows}"));
    assert_eq!(sandbox.encode("boxes.csv --model model"), expected);
    sandbox.fails(
        &format!("predict {frame} --box 700,0,9,9"),
        1,
        &["color.png[700,0,9,9]", "640×480"],
    );
}

#[test]
fn a_frame_is_never_measured_with_another_image_s_camera() {
    let sandbox = Sandbox::trained();
    let wall = |x: u32, y: u32| Luma([700 + (x / 8 + y % 5) as u16]);
    ImageBuffer::from_fn(320, 180, wall).save(sandbox.join("depth.png")).unwrap();
    image::RgbImage::new(320, 180).save(sandbox.join("color.png")).unwrap();
    let frame = "--color color.png --depth depth.png";
    let object = format!("--model model {frame} --box 10,20,60.2,50");
    sandbox.fails(&format!("predict {object}"), 1, &["320×180", "Kinect", "--intrinsics"]);

    sandbox.write(
        "camera.json",
        r#"{"width": 1280, "height": 720, "fx": 920, "fy": 924, "ppx": 641.5, "ppy": 361.5}"#,
    );
    let vector = |camera| sandbox.encode(&format!("{object} --intrinsics {camera}"));
    assert_eq!(vector("camera.json"), vector("230,231,160,90"));
    sandbox.ok(&format!(
        "train {frame} -o scaled {SMALL} --modalities normals --intrinsics camera.json"
    ));
    let kept = sandbox.encode(&format!("--model scaled {frame}"));
    assert_eq!(
        kept,
        sandbox.encode(&format!("--model scaled {frame} --intrinsics 230,231,160,90"))
    );
}

#[test]
fn a_frame_over_the_memory_limit_is_refused() {
    let sandbox = Sandbox::trained();
    sandbox.write("depth.pgm", "P5 4000 3000 65535 0");
    let command = "predict --model model --depth depth.pgm --memory 100M";
    sandbox.fails(command, 1, &["depth.pgm", "4000×3000", "100M", "--memory"]);
}
