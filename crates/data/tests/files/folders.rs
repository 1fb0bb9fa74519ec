//! Folders whose names could mean more than one thing.

use cfk_core::Setting;
use cfk_data::{Dataset, Images, Kind, ReadOptions, Source};
use image::{ImageBuffer, Luma, RgbImage};

use crate::listing::{check, list_with, summary};
use crate::{Folder, assert_refused, npy};

/// Every path that takes one name from each of `levels`.
fn tree(levels: &[&[&str]]) -> Vec<String> {
    levels.iter().fold(vec![String::new()], |paths, names| {
        let join = |path| {
            names
                .iter()
                .map(move |name| format!("{path}/{name}").trim_start_matches('/').to_owned())
        };
        paths.iter().flat_map(join).collect()
    })
}

fn open(levels: &[&[&str]], options: ReadOptions) -> cfk_core::Result<Dataset> {
    list_with(&Vec::from_iter(tree(levels).iter().map(String::as_str)), Kind::Frames, options)
}

/// Each row's `label/instance/split`, sorted.
#[track_caller]
fn places(levels: &[&[&str]], options: ReadOptions) -> Vec<String> {
    let place = |row| summary(row).split(':').next().unwrap().to_owned();
    let data = open(levels, options).unwrap();
    let mut places = Vec::from_iter(data.rows.iter().map(place));
    places.sort();
    places
}

#[test]
fn splits_may_have_more_to_their_names() {
    for splits in [
        ["seg_train", "seg_test"],
        ["seg_train/seg_train", "seg_test/seg_test"],
        ["training_set", "test_set"],
        ["train2017", "val2017"],
        ["TrainData", "TestData"],
        ["trainset", "testset"],
        ["Train Images", "Validation Images"],
    ] {
        let found = places(&[&splits, &["cat", "dog"], &["1.png"]], ReadOptions::default());
        assert_eq!(found, ["cat//test", "cat//train", "dog//test", "dog//train"], "{splits:?}");
    }
    let found = places(&[&["test_tube", "toy_train"], &["1.png"]], ReadOptions::default());
    assert_eq!(found, ["test_tube//", "toy_train//"]);
}

#[test]
fn a_folder_beside_the_splits_is_no_class() {
    let files = ["seg_pred/seg_pred/3.png", "seg_test/cat/2.png", "seg_train/cat/1.png"];
    let data = check(&files, Kind::Frames, &["cat//test: 2.png", "cat//train: 1.png"]);
    assert!(data.notices[0].contains("3.png"), "{:?}", data.notices);
}

#[test]
fn the_same_folders_under_each_parent_need_the_level_of_the_labels() {
    let levels: &[&[&str]] = &[&["day", "night"], &["cat", "dog"], &["1.png"]];
    let error = open(levels, ReadOptions::default()).unwrap_err();
    assert_eq!(error.setting(), Some(Setting::LabelLevel));
    assert_refused(Err::<(), _>(error), &["\"cat\"", "\"night\""]);
    let at = |level| places(levels, ReadOptions { label_level: Some(level), ..Default::default() });
    assert_eq!(at(1), ["day/cat/", "day/dog/", "night/cat/", "night/dog/"]);
    assert_eq!(at(2), ["cat//", "cat//", "dog//", "dog//"]);
    for counted in [["1", "2"], ["a", "b"], ["video_1", "video_2"]] {
        let found = places(&[&["cup", "mug"], &counted, &["1.png"]], ReadOptions::default());
        assert_eq!(found[3], format!("mug/{}/", counted[1]));
    }
}

#[test]
fn what_storage_systems_and_editors_leave_is_no_class() {
    let litter = [
        "@eaDir",
        "cup/@eaDir/1.png",
        "#recycle",
        "$RECYCLE.BIN",
        "lost+found",
        "@Recycle",
        "System Volume Information",
        ".ipynb_checkpoints",
        "~snapshot/cup",
    ];
    let mut files = tree(&[&litter, &["2.jpg"]]);
    files[1] = "cup/@eaDir/3.png/SYNOPHOTO_THUMB_M.jpg".into();
    files.push("cup/1.png".into());
    check(&Vec::from_iter(files.iter().map(String::as_str)), Kind::Frames, &["cup//: 1.png"]);
}

#[test]
fn a_class_may_have_any_name() {
    let names: [&[&str]; 6] = [
        &["color", "train", "with_mask"],
        &["color", "train"],
        &["car", "test", "train"],
        &["cup", "depth"],
        &["with_mask", "without_mask"],
        &["color_pencil", "depth_gauge"],
    ];
    for classes in names {
        let expected = Vec::from_iter(classes.iter().map(|class| format!("{class}//")));
        for endings in [
            &["0.jpg"][..],
            &["0_color.png", "0_depth.png"],
            &["0.png", "0_depth.png", "0_mask.png"],
        ] {
            assert_eq!(
                places(&[classes, endings], ReadOptions::default()),
                expected,
                "{endings:?}"
            );
            let named = classes
                .iter()
                .flat_map(|class| endings.iter().map(move |end| format!("{class}/{class}_{end}")));
            let named = Vec::from_iter(named);
            let named = Vec::from_iter(named.iter().map(String::as_str));
            assert_eq!(places(&[&named], ReadOptions::default()), expected, "{named:?}");
            let data = open(&[&named], ReadOptions::default()).unwrap();
            assert!(
                data.rows
                    .iter()
                    .all(|row| row.color.is_some() && row.files().count() == endings.len()),
                "{named:?}"
            );
        }
    }
    let both = places(
        &[&["color", "depth", "mask"], &["0_rgb.png", "0_depth.png"]],
        ReadOptions::default(),
    );
    assert_eq!(both, ["color//", "depth//", "mask//"]);
    check(
        &["test/train/1.png", "train/car/2.png"],
        Kind::Frames,
        &["train//test: 1.png", "car//train: 2.png"],
    );
    check(&["depth/0.png", "ir/0.png", "rgb/0.png"], Kind::Frames, &["//: 0.png + 0.png"]);
}

#[test]
#[cfg(target_os = "linux")]
fn names_that_are_not_utf8_stay_distinct() {
    use std::os::unix::ffi::OsStrExt;
    let folder = Folder::new();
    for name in
        [&b"caf\xe9/\xe0_color.png"[..], b"caf\xe8/\xe0_color.png", b"caf\xe8/\xe1_color.png"]
    {
        let color = folder.path("").join(std::ffi::OsStr::from_bytes(name));
        let depth = [&name[..7], b"depth.png"].concat();
        std::fs::create_dir_all(color.parent().unwrap()).unwrap();
        std::fs::write(color, "1").unwrap();
        std::fs::write(folder.path("").join(std::ffi::OsStr::from_bytes(&depth)), "1").unwrap();
    }
    let rows = folder.open("", Kind::Frames).unwrap().rows;
    let labels = Vec::from_iter(rows.iter().map(|row| row.label.as_deref().unwrap()));
    assert_eq!(labels, ["caf%E8", "caf%E8", "caf%E9"]);
}

#[test]
fn poses_and_cameras_beside_frames_are_no_clouds() {
    let pose = "1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n".as_bytes();
    for (name, bytes) in [
        ("frame-0.pose.txt", pose.to_vec()),
        ("pose/0.txt", pose.to_vec()),
        ("frame-0.pose.npy", npy("|u1", "4, 4", &[1; 16])),
        ("groundtruth.txt", "0.1 1 2 3 0 0 0 1\n".repeat(50).into()),
    ] {
        let folder = Folder::new();
        for file in tree(&[&[
            "frame-0.color.png",
            "frame-0.depth.png",
            "frame-1.color.png",
            "frame-1.depth.png",
        ]]) {
            folder.write(&file, "1");
        }
        folder.write(name, bytes);
        assert_eq!(Source::from(folder.path("")).guess_kind(), Kind::Frames, "{name}");
        for kind in [Kind::Frames, Kind::Clouds] {
            let rows = folder.open("", kind).unwrap().rows;
            assert_eq!(summary(&rows[0]), "//: frame-0.color.png + frame-0.depth.png");
            assert_eq!(rows.len(), 2, "{name}");
        }
    }
    let folder = Folder::new();
    folder.write("scan.png", "1");
    folder.write("scan.txt", "1 2 3\n".repeat(9));
    assert_eq!(summary(&folder.open("", Kind::Clouds).unwrap().rows[0]), "//: scan.txt");
}

#[test]
fn depth_under_an_unknown_name_is_not_a_second_picture() {
    let open = |color: &str, grey: &str| {
        let folder = Folder::new();
        RgbImage::new(2, 2).save(folder.write(color, "")).unwrap();
        ImageBuffer::from_pixel(2, 2, Luma([700_u16])).save(folder.write(grey, "")).unwrap();
        folder.open("", Kind::Frames)
    };
    for [color, grey] in [
        ["0_rgb.png", "0_d.png"],
        ["0.jpg", "0_range.tif"],
        ["c0.png", "z0.png"],
        ["pcd0100r.png", "pcd0100d.png"],
        ["rgb/0.png", "d/0.png"],
    ] {
        assert_refused(open(color, grey), &[color, grey, "16-bit grey"]);
    }
    for [color, grey] in [["0.png", "1.png"], ["cat/0.png", "xray/0.png"]] {
        assert_eq!(open(color, grey).unwrap().rows.len(), 2);
    }
}

#[test]
fn further_images_of_a_frame_are_no_frames() {
    for files in
        [["0_rgb.png", "0_seg.png"], ["color_0.png", "ir_0.png"], ["rgb/0.png", "normals/0.png"]]
    {
        let picture = files[0].rsplit('/').next().unwrap();
        let data = check(&files, Kind::Frames, &[&format!("//: {picture}")]);
        assert!(data.notices[0].contains(files[1]));
    }
}

#[test]
fn a_folder_of_organised_clouds_is_one_of_frames() {
    let folder = Folder::new();
    let header =
        "FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F U\nWIDTH 2\nHEIGHT 2\nPOINTS 4\nDATA ascii\n";
    folder.write("cup/a.pcd", format!("{header}0 0 1 9\n0.01 0 1 9\n0 0.01 1 9\n0.01 0.01 1 9\n"));
    let data = folder.open("", Kind::Frames).unwrap();
    assert_eq!(summary(&data.rows[0]), "cup//: a.pcd");
    let frame = data.frame(&data.rows[0], Images::Both).unwrap();
    assert_eq!((frame.color.unwrap()[[0, 0, 2]], frame.depth.unwrap()[[1, 1]]), (9, 1000.0));
}

#[test]
fn a_frame_needs_only_the_images_that_are_used() {
    let files = ["a_color.png", "a_depth.png", "a_normals.png", "b_color.png", "c_depth.png"];
    let rows = |files: &[&str], images| {
        let data = list_with(files, Kind::Frames, ReadOptions { images, ..Default::default() });
        Vec::from_iter(data.unwrap().rows.iter().map(summary))
    };
    let pair = "//: a_color.png + a_depth.png";
    assert_eq!(rows(&files, Images::Both), [pair]);
    assert_eq!(rows(&files, Images::Color), [pair, "//: b_color.png"]);
    assert_eq!(rows(&files, Images::Depth), [pair, "//: c_depth.png"]);
    let files = ["cup/0.png", "cup/0_depth.png", "cup/0_ir.png", "cup/1.png", "mug/photo.jpg"];
    assert_eq!(
        rows(&files, Images::Color),
        ["cup//: 0.png + 0_depth.png", "cup//: 1.png", "mug//: photo.jpg"]
    );
}
