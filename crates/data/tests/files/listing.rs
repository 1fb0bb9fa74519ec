//! Folders, manifests and benchmark layouts.

use std::path::Path;

use cfk_core::Result;
use cfk_data::{Dataset, Images, Kind, ReadOptions, Row, Source, Split, read_trials};

use crate::{Folder, assert_refused, npy, npz, utf16};

fn list(files: &[&str], kind: Kind) -> Result<Dataset> {
    list_with(files, kind, ReadOptions::default())
}

pub fn list_with(files: &[&str], kind: Kind, options: ReadOptions) -> Result<Dataset> {
    let folder = Folder::new();
    for name in files {
        folder.write(
            name,
            if name.ends_with("npy") { npy("|u1", "2, 1, 3", &[0; 6]) } else { "1 2 3".into() },
        );
    }
    Dataset::open(&folder.path("").into(), kind, options)
}

/// A row as `label/instance/split: its files`.
pub fn summary(row: &Row) -> String {
    let split = row.split.map(|split| split.to_string());
    let known = [&row.label, &row.instance, &split].map(|part| part.as_deref().unwrap_or_default());
    let files: Vec<_> =
        row.files().map(|file| file.file_name().unwrap().to_str().unwrap()).collect();
    format!("{}: {}", known.join("/"), files.join(" + "))
}

#[track_caller]
pub fn check(files: &[&str], kind: Kind, expected: &[&str]) -> Dataset {
    let data = list(files, kind).unwrap();
    assert_eq!(data.rows.iter().map(summary).collect::<Vec<_>>(), expected);
    data
}

#[test]
fn the_usual_namings_pair() {
    for files in [
        ["cup/é 1_color.PNG", "cup/é 1_depth.png", "cup/é 1_mask.png"],
        ["cup/color_1.jpg", "cup/depth_1.npy", "cup/mask_1.png"],
        ["cup/frame-1.Color.png", "cup/frame-1.Depth.exr", "cup/frame-1.mask.png"],
        ["cup/1.png", "cup/1_depth.png", "cup/1_mask.png"],
        ["cup/xyz_crop.png", "cup/xyz_crop_depth.png", "cup/xyz_crop_mask.png"],
        ["cup/rgb01.png", "cup/depth01.png", "cup/mask01.png"],
        ["cup/depth_cam_rgb.png", "cup/depth_cam_depth.png", "cup/depth_cam_mask.png"],
        ["cup/rgb/1.jpg", "cup/depth/1.png", "cup/masks/1.bmp"],
        ["cup/rgb_images/1.jpg", "cup/depth_images/1.png", "cup/Mask Maps/1.bmp"],
        ["cup/colorImage0.png", "cup/depthImage0.png", "cup/maskImage0.png"],
        ["cup/frame_0.png", "cup/depth_map_0.png", "cup/mask_frame_0.png"],
        ["cup/cupColor.png", "cup/cupDepth.png", "cup/cupMask.png"],
        ["cup/杯子color.png", "cup/杯子depth.png", "cup/杯子mask.png"],
        ["cup/cafe\u{301}_color.png", "cup/café_depth.png", "cup/café_mask.png"],
        ["RGB/cup/1.jpg", "Depth/cup/1.png", "mask/cup/1.bmp"],
    ] {
        let names = files.map(|file| file.rsplit('/').next().unwrap()).join(" + ");
        let litter = [".DS_Store", "cup/._1.png", "cup/Thumbs.db", "__MACOSX/cup/1.png"];
        let data =
            check(&[&files[..], &litter].concat(), Kind::Frames, &[&format!("cup//: {names}")]);
        assert!(data.notices.is_empty());
    }
}

#[test]
fn an_unpaired_file_is_reported_and_shifts_nothing() {
    let files = ["a_color.png", "b_color.png", "b_depth.png", "c_depth.png"];
    let data = check(&files, Kind::Frames, &["//: b_color.png + b_depth.png"]);
    assert!(
        ["unpaired", "a_color.png", "c_depth.png"]
            .iter()
            .all(|word| data.notices[0].contains(word))
    );
    assert_refused(list(&["rgb/1.png", "depth/2.png"], Kind::Frames), &["unpaired", "2.png"]);
    assert_refused(list(&["a.png", "a.jpg", "a_depth.png"], Kind::Frames), &["a.png", "a.jpg"]);
    check(&["a.png", "a.jpg", "features.npy"], Kind::Frames, &["//: a.jpg", "//: a.png"]);
}

#[test]
fn folders_give_labels_instances_and_splits() {
    let files = ["train/cup/red/1.png", "val/mask/1.png"];
    check(&files, Kind::Frames, &["cup/red/train: 1.png", "mask//test: 1.png"]);
    let files = ["bed/test/1.off", "bed/train/2.txt", "bed/val/3.off", "notes.md"];
    check(&files, Kind::Clouds, &["bed//test: 1.off", "bed//train: 2.txt"]);
    let data = check(&["test/bed.npy"], Kind::Clouds, &["bed//test: bed.npy"; 2]);
    assert!(data.rows[1].name.ends_with("bed.npy[1]"));
    assert_refused(list(&["a.off"], Kind::Frames), &["no colour or depth images"]);
}

#[test]
fn classes_may_be_named_train_or_mask() {
    check(&["car/1.png", "train/2.png"], Kind::Frames, &["car//: 1.png", "train//: 2.png"]);
    let files = ["test/car/1.png", "test/train/2.png", "train/car/3.png", "train/train/4.png"];
    let rows =
        ["car//test: 1.png", "train//test: 2.png", "car//train: 3.png", "train//train: 4.png"];
    check(&files, Kind::Frames, &rows);
    check(
        &["notes/1.png", "train/cup/2.png"],
        Kind::Frames,
        &["notes//: 1.png", "cup//train: 2.png"],
    );
    for files in [
        ["cup/rgb/1.jpg", "cup/depth/1.png", "mask/rgb/1.jpg", "mask/depth/1.png"],
        ["rgb/cup/1.jpg", "depth/cup/1.png", "rgb/mask/1.jpg", "depth/mask/1.png"],
    ] {
        check(&files, Kind::Frames, &["cup//: 1.jpg + 1.png", "mask//: 1.jpg + 1.png"]);
    }
}

#[test]
fn words_for_roles_that_are_there_by_chance_leave_photos_colour() {
    for name in ["depth of field.jpg", "face_mask_0.jpg"] {
        let data = check(&["a.jpg", name], Kind::Frames, &["//: a.jpg", &format!("//: {name}")]);
        assert!(data.rows.iter().all(|row| row.color.is_some()));
    }
}

#[test]
fn depth_that_does_not_pair_is_never_read_as_colour() {
    let folder = Folder::new();
    folder.write("aligned_depth/1.pgm", "P2 1 1 65535 700 ");
    let data = folder.open("", Kind::Frames).unwrap();
    assert_refused(data.frame(&data.rows[0], Images::Both), &["1.pgm", "read as colour"]);
}

#[test]
fn folders_side_by_side_give_the_rows_of_their_parent_or_are_refused() {
    let open = |files: &[&str]| {
        let folder = Folder::new();
        let root = |name: &&str| {
            folder.write(name, "1");
            folder.path(name.split('/').next().unwrap())
        };
        let roots = Source::Paths(files.iter().map(root).collect());
        let data = Dataset::open(&roots, Kind::Frames, ReadOptions::default());
        data.map(|data| data.rows.iter().map(summary).collect::<Vec<_>>())
    };
    for files in [
        &["test/cup/1.png", "train/cup/2.png", "val/cup/3.png"][..],
        &["ball/train/1.png", "cup/val/2.png"],
        &["ball/1.png", "cup/2.png"],
        &["ball/ball_1/ball_1_1_1_crop.png", "cup/cup_1/cup_1_1_1_crop.png"],
    ] {
        let parent = list(files, Kind::Frames).unwrap();
        assert_eq!(open(files).unwrap(), parent.rows.iter().map(summary).collect::<Vec<_>>());
    }
    assert_refused(open(&["ball/red/1.png", "cup/red/1.png"]), &["\"red\"", "one folder"]);
}

#[test]
fn files_keep_the_order_that_they_were_given_in() {
    let paths = ["b_depth.png", "a_color.png", "b_color.png", "a_depth.png"].map(Into::into);
    let data =
        Dataset::open(&Source::Paths(paths.into()), Kind::Frames, ReadOptions::default()).unwrap();
    assert_eq!(
        data.rows.iter().map(|row| &row.name).collect::<Vec<_>>(),
        ["b_color.png", "a_color.png"]
    );
    assert_refused(data.check(&data.rows[0]), &["b_color.png"]);
}

#[test]
fn benchmark_layouts_are_recognised_under_any_folder() {
    let stem = "set/bell_pepper/bell_pepper_2/bell_pepper_2_4";
    let files = [
        "11_crop.png",
        "11_depthcrop.png",
        "11_loc.txt",
        "6.png",
        "6_depth.png",
        "6_loc.txt",
        "6_mask.png",
    ]
    .map(|end| format!("{stem}_{end}"));
    let data = list(&files.each_ref().map(String::as_str), Kind::Frames).unwrap();
    let [cropped, whole] = &data.rows[..] else { panic!("{:?}", data.rows) };
    assert!(summary(cropped).starts_with("bell_pepper/bell_pepper_2/:"));
    assert_eq!((cropped.sequence, cropped.position, &cropped.mask), (Some(4), Some(11), &None));
    assert_eq!(
        (cropped.corner_file.is_some(), &whole.corner_file, whole.corner),
        (true, &None, Some([0.0; 2]))
    );

    let files = ["set/cup/2/sharedImage_color_00035.png", "set/cup/2/sharedImage_xyz_00035.bin"];
    let expected = "cup/2/: sharedImage_color_00035.png + sharedImage_xyz_00035.bin";
    assert_eq!(check(&files, Kind::Frames, &[expected]).rows[0].position, Some(35));
    let files = ["fruit/apple_1_1_1_crop.png", "fruit/apple_1_1_1_loc.txt"];
    check(&files, Kind::Frames, &["fruit/apple_1/: apple_1_1_1_crop.png + apple_1_1_1_loc.txt"]);
    check(&["dog/photo_2024_5_17.png"], Kind::Frames, &["dog//: photo_2024_5_17.png"]);
}

#[test]
fn the_kind_is_guessed_from_the_files() {
    let folder = Folder::new();
    let table = |columns: usize| npy("|u1", &format!("20, {columns}"), &vec![0; 20 * columns]);
    folder.write("slides/a.npz", npz(false, &[("coords", table(2)), ("scores", table(1))]));
    folder.write("slides/b.npz", npz(false, &[("coords", table(2)), ("features", table(20))]));
    assert_eq!(Source::from(folder.path("slides")).guess_kind(), Kind::Sets);
    for (name, bytes, kind) in [
        ("a.png", vec![0], Kind::Frames),
        ("a.csv", "color,label\na.png,cup".into(), Kind::Frames),
        ("b.csv", "x,y,z,color\n1,2,3,red".into(), Kind::Clouds),
        ("c.csv", "X (m),Y (m),Z (m),Color\n1,2,3,red".into(), Kind::Clouds),
        ("d.csv", "Depth\nX\tY\tZ\n1\t2\t3".into(), Kind::Clouds),
        ("e.csv", "image,x,y,width,height\na.png,1,2,3,4".into(), Kind::Frames),
        ("a.npz", npz(false, &[("feats", table(16)), ("coords", table(2))]), Kind::Sets),
        ("a.npy", npy("|u1", "20, 3", &[0; 60]), Kind::Clouds),
        ("b.npy", npy("|u1", "20, 20", &[0; 400]), Kind::Sets),
        ("b_depth.npy", npy("|u1", "20, 20", &[0; 400]), Kind::Frames),
    ] {
        assert_eq!(Source::from(folder.write(name, bytes)).guess_kind(), kind, "{name}");
    }
}

#[test]
fn trials_are_read_with_either_line_end() {
    let text = "****** trial 1 ******\napple_3\nball_1\n\n\n****** trial 2 ******\napple_1\n\n";
    for text in [text.into(), text.replace('\n', "\r\n")] {
        let trials = read_trials(&Folder::new().write("ids.txt", text)).unwrap();
        assert_eq!(trials, [&["apple_3", "ball_1"][..], &["apple_1"]]);
    }
}

fn manifest(bytes: impl AsRef<[u8]>) -> Result<Vec<Row>> {
    let folder = Folder::new();
    folder.write("list.csv", bytes);
    let relative = |row: Row| {
        let color = row.color.map(|path| path.strip_prefix(folder.path("")).unwrap().to_owned());
        Row { name: String::new(), color, ..row }
    };
    Ok(folder.open("list.csv", Kind::Frames)?.rows.into_iter().map(relative).collect())
}

#[test]
fn manifests_as_spreadsheets_save_them_give_the_clean_rows() {
    let expected = [Row {
        color: Some(Path::new("a/b c.png").into()),
        corner: Some([2.5, 3.0]),
        label: Some("café".into()),
        split: Some(Split::Test),
        ..Row::default()
    }];
    for text in [
        "color,x0,y0,label,split\na/b c.png,2.5,3,café,test",
        "\u{feff}color,x0,y0,label,split\r\n\r\n,,,,\r\na\\b c.png,2.5,3,cafe\u{301},test\r\n",
        "sep=;\nDepth;;;;\n Colour ;X0;Y0;LABEL;Split \na/b c.png;2,5;3;café;Test;",
        "split\tlabel\tnote\tcolor path\tx0\ty0\ntest\tcafé\ta, b\t\"a/b c.png\"\t2.5\t3",
        "image,x0,y0,class,split,note\na/b c.png,2.5,3,café,test,\"two,\nlines.\"",
        "Colour Image,x0,y0,label,category,split\na/b c.png,2.5,3,café,drink,test",
        "color, x0, y0, label, split\na/b c.png, 2.5, 3, \"café\", test",
    ] {
        assert_eq!(manifest(text).unwrap(), expected, "{text}");
        assert_eq!(
            manifest(utf16(text.trim_start_matches('\u{feff}'))).unwrap(),
            expected,
            "{text}"
        );
    }
}

#[test]
fn ambiguous_manifests_name_the_cause() {
    for (text, cause) in [
        (&b"a.png,cup"[..], "no header"),
        (b"color,label", "no rows"),
        (b"color,rgb\na,b", "two columns"),
        (b"path\na.npy", "no color or depth column"),
        (b"color,label\na,b.png,cup", "line 2"),
        (b"color,label\r\n\r\na,b.png,cup\r\n", "line 3"),
        (b"color,note\na.png,\"big\nb.png,small", "line 2: the cell"),
        (b"note,color\n\"big,a.png\n\"small\",b.png", "quote"),
        (b"color,label\n,cup", "no input file"),
        (b"color,label\na.png,\"cup\nb.png,cup", "quote"),
        (b"color,label\na.png,caf\xe9", "UTF-8"),
        (b"color,label\na.png,cup\nb.png,Cup", "letter case"),
        (b"color,split\na.png,dev", "\"dev\""),
        (b"color;x0;y0\na.png;1.266;0", "thousands"),
        (b"color,x0,y0\na.png,1,", "x0 and y0"),
    ] {
        assert_refused(manifest(text), &["list.csv", cause]);
    }
}

#[test]
fn a_row_that_starts_like_a_comment_is_kept() {
    let rows = manifest("label,color\n# pencils\n# 2,a.png").unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(summary)), ["# 2//: a.png"]);
    assert_eq!(manifest("color\n# 1.png\n# pencils\n2.png").unwrap().len(), 2);
}

#[test]
fn a_manifests_rows_keep_the_numbers_in_a_benchmarks_names() {
    let rows = manifest("color\na/food_bag_1_4_11_crop.png\nsharedImage_color_00007.png").unwrap();
    assert_eq!(
        (rows[0].sequence, rows[0].position, rows[1].position),
        (Some(4), Some(11), Some(7))
    );
}
