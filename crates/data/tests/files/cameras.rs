//! Camera files, and the images that they are for.

use cfk_core::{Intrinsics, Result};
use cfk_data::{
    Calibration, Dataset, Images, Kind, ReadOptions, read_calibration, read_intrinsics,
};

use crate::frames::depth_png;
use crate::{Folder, assert_refused};

const CAMERA: Intrinsics = Intrinsics { fx: 525.0, fy: 526.0, cx: 319.5, cy: 239.5 };

fn calibration(text: &str) -> Result<Calibration> {
    read_calibration(&Folder::new().write("camera", text))
}

#[test]
fn every_tool_s_camera_file_agrees() {
    let folder = Folder::new();
    for text in [
        "camera_matrix:\n  rows: 3\n  data: [525., 0, 319.5,\n    0, 5.26e+02, 239.5, 0, 0, 1]",
        "\u{feff}height: 480\r\nK: [525.0, 0.0, 319.5, 0.0, 526.0, 239.5, 0.0, 0.0, 1.0]\r\n---\r\n",
        "{\n\t\"intrinsic_matrix\" : [525, 0, 0, 0, 526, 0, 319.5, 239.5, 1]\n}",
        "{\"intrinsic\": {\"intrinsic_matrix\": [525, 0, 0, 0, 526, 0, 319.5, 239.5, 1]}}",
        "K: [500, 0, 300, 0, 500, 200, 0, 0, 1]\nP: [525, 0, 319.5, -40, 0, 526, 239.5, 0, 0, 0, 1, 0]",
        "k: [0, 0, 0, 0, 0, 0, 0, 0, 0]\np: [525, 0, 319.5, 0, 0, 526, 239.5, 0, 0, 0, 1, 0]",
        "K: [525, 0, 319.5, 0, 526, 239.5, 0, 0, 1]\nP: [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]",
        "%YAML:1.0\n---\ncamera_matrix: !!opencv-matrix\n  dt: d\n  data: [ 525., 0., 319.5, 0.,\n    526., 239.5, 0., 0., 1. ]",
        "%YAML:1.0\nCamera.fx: 525\nCamera.fy: 526\nCamera.cx: 319.5\nCamera.cy: 239.5",
        "%YAML:1.0\nCamera1.fx: 525\nCamera1.fy: 526\nCamera1.cx: 319.5\nCamera1.cy: 239.5",
        "525 0 319.5 0\n0 526 239.5 0\n0 0 1 0\n0 0 0 1\n",
        "# K\r\n5.25e+02, 0, 319.5\r\n0, 526, 239.5\r\n0, 0, 1",
        "fx_color = 1170\nfx_depth = 525\nfy_depth = 526\nmx_depth = 319.5\nmy_depth = 239.5\nsceneType = Office",
        r#"{"fx": "525", "fy": 526, "ppx": 319.5, "ppy": 239.5, "model": "none"}"#,
        r#"{"0": {"cam_K": [525, 0, 319.5, 0, 526, 239.5, 0, 0, 1]}, "1": {"cam_K": [[525, 0, 319.5], [0, 526, 239.5], [0, 0, 1]]}}"#,
    ] {
        let camera = read_intrinsics(&folder.write("camera", text)).unwrap();
        assert_eq!(camera, CAMERA, "{text}");
    }
    let uncalibrated = folder.write("camera", "K: [0, 0, 0, 0, 0, 0, 0, 0, 0]");
    assert_refused(read_intrinsics(&uncalibrated), &["camera", "pinhole"]);
}

#[test]
fn a_camera_file_cannot_exhaust_the_stack_or_the_memory() {
    let read = |text: String| read_intrinsics(&Folder::new().write("camera", text));
    assert_refused(read("- ".repeat(200_000)), &["camera", "levels deep"]);
    let double = |level| format!("a{}: &a{0} [*a{level}, *a{level}]\n", level + 1);
    let doubled = String::from_iter((0..64).map(double));
    assert_refused(read(format!("a0: &a0 [1]\n{doubled}")), &["camera", "aliases"]);
    assert_eq!(read("a: &a [5, 0, 3, 0, 5, 2, 0, 0, 1]\nK: *a".into()).unwrap().cx, 3.0);
}

#[test]
fn a_pose_or_a_pair_of_cameras_is_no_camera() {
    assert_refused(calibration("1 0 0 5\n0 1 0 6\n0 0 1 7\n0 0 0 1"), &["pinhole"]);
    let pair = "left: {fx: 5, fy: 5, cx: 3, cy: 2}\nright: {fx: 6, fy: 6, cx: 3, cy: 2}";
    assert_refused(calibration(pair), &["several cameras", "left", "right"]);
}

#[test]
fn ros_s_region_and_binning_change_the_camera() {
    let info = "width: 1920\nheight: 1080\nbinning_x: 2\nbinning_y: 2\n\
        K: [1050, 0, 959.5, 0, 1052, 539.5, 0, 0, 1]\nroi: {x_offset: 320, y_offset: 60, width: 1280, height: 960}";
    assert_eq!(
        calibration(info).unwrap(),
        Calibration { intrinsics: CAMERA, size: Some((480, 640)) }
    );
}

#[test]
fn a_camera_is_scaled_to_whole_frames_and_not_to_crops() {
    let camera = |calibrated_size, sizes: &[(u32, u32)]| {
        let folder = Folder::new();
        for (index, &(width, height)) in sizes.iter().enumerate() {
            folder.write(&format!("frames/{index}_depth.png"), depth_png(width, height, &[700]));
        }
        let options =
            ReadOptions { intrinsics: Some(CAMERA), calibrated_size, ..ReadOptions::default() };
        let data = Dataset::open(&folder.path("frames").into(), Kind::Frames, options)?;
        data.frame(&data.rows[0], Images::Both).map(|frame| frame.camera.unwrap())
    };
    let vga = Some((480, 640));
    assert_eq!(
        camera(vga, &[(80, 60)]).unwrap(),
        Intrinsics { fx: 65.625, fy: 65.75, cx: 39.5, cy: 29.5 }
    );
    assert_eq!(camera(vga, &[(80, 60), (70, 90)]).unwrap(), CAMERA);
    assert_eq!(camera(vga, &[(70, 90)]).unwrap(), CAMERA);
    assert_refused(camera(vga, &[(424, 240)]), &["0_depth.png", "424×240", "640×480"]);
    assert_refused(camera(None, &[(256, 192)]), &["0_depth.png", "256×192", "another size"]);
}

#[test]
fn the_size_of_the_image_is_found_under_each_tool_s_name() {
    let size = |text| calibration(&format!("K: [525, 526, 319.5, 239.5]\n{text}")).unwrap().size;
    for text in [
        "imageSize: [640, 480]",
        "image_size: [480, 640]",
        "image_shape: [480, 640, 3]",
        "resolution: [640, 480]",
        "image: {width: 640, height: 480}",
        "img_width: 640\nimg_height: 480",
        "Camera.cols: 640\nCamera.rows: 480",
    ] {
        assert_eq!(size(text), Some((480, 640)), "{text}");
    }
    assert_eq!(["size: [8, 6]", "rows: 6\ncols: 8"].map(size), [None; 2]);
}
