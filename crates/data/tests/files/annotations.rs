//! Boxes from COCO's and YOLO's files give the rows of a manifest.

use cfk_data::{Dataset, Kind, ReadOptions, Row, Source, Split};
use image::RgbImage;
use serde_json::{Value, json};

use crate::{Folder, assert_refused};

/// A folder with a 40×20 image under each name.
fn images(names: &[&str]) -> Folder {
    let folder = Folder::new();
    names.iter().for_each(|name| RgbImage::new(40, 20).save(folder.write(name, "")).unwrap());
    folder
}

fn manifest(folder: &Folder, rows: &str) -> Vec<Row> {
    folder
        .write(".list.csv", format!("color,depth,mask,left,top,width,height,label,split\n{rows}"));
    folder.open(".list.csv", Kind::Frames).unwrap().rows
}

fn coco(file: &str) -> Value {
    json!({
        "images": [{ "id": 7, "file_name": file, "width": 40, "height": 20 }, { "id": 8, "file_name": "bare.png" }],
        "categories": [{ "id": 3, "name": "cup" }, { "id": 1, "name": "ball" }],
        "annotations": [
            { "image_id": 7, "category_id": 1, "bbox": [4.4, 2, 10, 8.2] },
            { "image_id": 7, "category_id": 3, "bbox": [0, 0, 40, 20], "iscrowd": 1 },
            { "image_id": "7", "category_id": 3, "bbox": [20, 10, 20, 10], "iscrowd": 0 },
        ],
    })
}

#[test]
fn coco_is_read_where_its_tools_put_the_images() {
    for (file, name, [color, depth, mask]) in [
        ("a.json", "0_rgb.png", ["0_rgb.png", "0_depth.png", "0_mask.png"]),
        ("a.json", "rgb\\0.png", ["rgb/0.png", "depth/0.png", "masks/0.png"]),
        ("a.json", "mask_0.png", ["mask_0.png", "", ""]),
        ("labels.json", "0.png", ["data/0.png", "data/0_depth.png", ""]),
        ("annotations/instances_train2017.json", "0.png", ["train2017/0.png", "", ""]),
        (
            "annotations/instances_default.json",
            "0.png",
            ["images/default/0.png", "depth/default/0.png", ""],
        ),
    ] {
        let folder = images(&Vec::from_iter(
            [color, depth, mask].into_iter().filter(|name| !name.is_empty()),
        ));
        folder.write(file, format!("\u{feff}{}", coco(name)));
        let data = folder.open(file, Kind::Frames).unwrap();
        let frame = format!("{color},{depth},{mask}");
        assert_eq!(
            data.rows,
            manifest(&folder, &format!("{frame},4,2,10,8,ball,\n{frame},20,10,20,10,cup,")),
            "{name}"
        );
        assert!(data.notices[0].contains("crowds") && data.notices[1].contains("bare.png"));
        assert_eq!(Source::from(folder.path(file)).guess_kind(), Kind::Frames);
    }
}

#[test]
fn several_coco_files_are_the_sides_that_they_are_named_for() {
    let folder = images(&["train/0.png", "valid/1.png"]);
    let files = [("train", "0.png"), ("valid", "1.png")].map(|(side, name)| {
        folder.write(&format!("{side}/_annotations.coco.json"), coco(name).to_string())
    });
    let data = Dataset::open(&Source::Paths(files.into()), Kind::Frames, ReadOptions::default());
    let splits = Vec::from_iter(data.unwrap().rows.iter().map(|row| row.split.unwrap()));
    assert_eq!(splits, [Split::Train, Split::Train, Split::Test, Split::Test]);
}

#[test]
fn coco_that_does_not_fit_names_the_cause() {
    let folder = images(&["0.png"]);
    for (place, value, cause) in [
        ("/images/0/width", json!(80), "drawn on 80×20"),
        ("/images/0/file_name", json!("gone.png"), "gone.png"),
        ("/images/1/id", json!(7), "twice"),
        ("/annotations/0/category_id", json!(2), "annotation 1"),
        ("/annotations/0/bbox", json!([0.1, 0.1, 0.5, 0.5]), "fractions"),
        ("/categories/0/name", json!(" "), "no name"),
        ("/annotations", json!([]), "no boxes"),
        ("/categories", json!(null), "not COCO"),
    ] {
        let mut broken = coco("0.png");
        *broken.pointer_mut(place).unwrap() = value;
        folder.write("a.json", broken.to_string());
        assert_refused(folder.open("a.json", Kind::Frames), &[cause]);
    }
}

const BOXES: &str = "1 0.225 0.3 0.25 0.4\r\n\r\n0 0.5 0.5 1 0.5 1 1 0.75 1\r\n";

#[test]
fn yolo_is_read_in_each_of_its_layouts() {
    let (list, map) = ("names: ['cup', ball]", "nc: 2\nnames:\n  1: ball\n  0: cup\n");
    for ([color, depth], labels, (names, text), split) in [
        (
            ["images/train/0.png", "depth/train/0.png"],
            "labels/train/0.txt",
            ("data.yaml", map),
            "train",
        ),
        (["valid/images/0.png", ""], "valid/labels/0.txt", ("data.yaml", list), "test"),
        (["images/mask_0.png", ""], "labels/mask_0.txt", ("labels/classes.txt", "cup\nball\n"), ""),
        (["0_color.png", "0_depth.png"], "0_color.txt", ("classes.txt", "\u{feff}cup\r\nball"), ""),
        (["obj_data/0.png", ""], "obj_data/0.txt", ("obj.names", "cup\nball"), ""),
    ] {
        let folder =
            images(&Vec::from_iter([color, depth].into_iter().filter(|name| !name.is_empty())));
        folder.write(labels, BOXES);
        folder.write(names, text);
        let frame = format!("{color},{depth},");
        let expected = manifest(
            &folder,
            &format!("{frame},4,2,10,8,ball,{split}\n{frame},20,10,20,10,cup,{split}"),
        );
        for data in ["", names].into_iter().filter(|name| name.is_empty() || name.ends_with("yaml"))
        {
            let data = folder.open(data, Kind::Frames).unwrap();
            assert_eq!((&data.rows, &data.notices[..]), (&expected, &[][..]), "{labels}");
        }
        assert_eq!(Source::from(folder.path("")).guess_kind(), Kind::Frames);
    }
}

#[test]
fn yolo_reports_images_without_boxes_and_refuses_what_is_no_box() {
    let folder = images(&["images/0.png", "images/1.png", "images/2.png"]);
    folder.write("labels/0.txt", "1 0.5 0.5 0.5 0.5 0.93");
    folder.write("labels/1.txt", "");
    let data = folder.open("", Kind::Frames).unwrap();
    assert_eq!(
        (data.rows[0].label.as_deref(), data.rows[0].bounds),
        (Some("1"), Some([10, 5, 20, 10]))
    );
    assert!(["no box", "1.png", "2.png"].iter().all(|word| data.notices[0].contains(word)));
    folder.write("classes.txt", "cup\nball");
    for (line, cause) in [
        ("2 0.5 0.5 0.5 0.5", "no class 2"),
        ("0 20 10 8 8", "fractions"),
        ("0 0.5 0.5 0.5", "neither"),
        ("cup 0.5 0.5 0.5 0.5", "\"cup\""),
    ] {
        folder.write("labels/1.txt", format!("\n{line}"));
        assert_refused(folder.open("", Kind::Frames), &["1.txt", "line 2", cause]);
    }
    folder.write("data.yaml", "names: [ball, cup]");
    assert_refused(folder.open("", Kind::Frames), &["data.yaml", "classes.txt", "different"]);
}

#[test]
fn text_beside_images_is_no_box_without_a_list_of_classes() {
    let folder = images(&["cat/0.png"]);
    folder.write("cat/0.txt", BOXES);
    let rows = folder.open("", Kind::Frames).unwrap().rows;
    assert_eq!((rows[0].label.as_deref(), rows[0].bounds), (Some("cat"), None));
}
