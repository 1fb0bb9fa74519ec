//! Which numbers of a depth file are distances, and in what unit.

use std::io::Cursor;

use cfk_core::{Frame, Intrinsics, Result, Setting, memory};
use cfk_data::{Images, Kind, ReadOptions};
use exr::prelude::{AnyChannel, AnyChannels, FlatSamples, Image, WritableImage};
use ndarray::array;
use tiff::encoder::{TiffEncoder, colortype::Gray16};
use tiff::tags::Tag;

use crate::frames::{depth_png, load};
use crate::{Folder, assert_refused, floats, npy, npz};

fn read(extension: &str, bytes: &[u8], depth_scale: Option<f32>) -> Result<Frame> {
    let options = ReadOptions { depth_scale, ..ReadOptions::default() };
    load([&[], bytes, &[]], extension, Images::Both, options)
}

fn row(values: &[f32]) -> Vec<u8> {
    npy("<f4", &format!("1, {}", values.len()), &floats(values))
}

#[test]
fn a_renderer_s_background_is_a_hole() {
    for background in [1e10, f32::MAX, 65504.0, 1000.0, 65.535] {
        let found = read("npy", &row(&[0.5, 2.0, background]), None);
        assert_eq!(found.unwrap().depth.unwrap(), array![[500.0, 2000.0, 0.0]], "{background}");
    }
    let street = read("npy", &row(&[2.0, 80.0, 120.0]), None);
    assert_eq!(street.unwrap().depth.unwrap(), array![[2e3, 80e3, 120e3]]);
    let signed = npy("<i2", "1, 2", &[700_i16, i16::MAX].map(i16::to_le_bytes).concat());
    assert_eq!(read("npy", &signed, None).unwrap().depth.unwrap(), array![[700.0, 0.0]]);
}

#[test]
fn a_wrong_unit_is_refused_with_the_right_one() {
    let png = depth_png(1, 1, &[700]);
    for (scale, meant) in [(0.1, "give 10000"), (0.001, "give 1000"), (0.00025, "give 4000")] {
        let error = read("png", &png, Some(scale)).unwrap_err();
        assert!(error.to_string().ends_with(meant), "{error}");
    }
    let millimetres = row(&[700.0, 0.0]);
    assert_refused(read("npy", &millimetres, None), &["depth.npy", "700 m", "unit"]);
    assert_eq!(
        read("npy", &millimetres, Some(1000.0)).unwrap().depth.unwrap(),
        array![[700.0, 0.0]]
    );
}

#[test]
fn the_depth_is_found_among_an_exr_s_channels() {
    let depth = |names: &[&str]| {
        let channel = |(name, metres): (&&str, u8)| {
            AnyChannel::new(*name, FlatSamples::F32(vec![metres.into()]))
        };
        let channels = AnyChannels::sort(names.iter().zip(1..).map(channel).collect());
        let mut bytes = Cursor::new(Vec::new());
        Image::from_channels((1, 1), channels)
            .write()
            .non_parallel()
            .to_buffered(&mut bytes)
            .unwrap();
        read("exr", bytes.get_ref(), None).map(|frame| frame.depth.unwrap()[[0, 0]])
    };
    for names in [
        &["Depth.V", "Normal.X", "Normal.Y", "Normal.Z"][..],
        &["View.Depth.Z", "View.Mist.Z", "View.Combined.R", "View.Denoising Depth.Z"],
        &["Z", "N.X", "N.Y", "N.Z", "R", "G", "B"],
        &["Y", "A"],
    ] {
        assert_eq!(depth(names).unwrap(), 1000.0, "{names:?}");
    }
    assert_refused(depth(&["Normal.X", "Normal.Y", "Normal.Z"]), &["Normal.Z", "unclear"]);
    assert_refused(depth(&["left.Depth.Z", "right.Depth.Z"]), &["right.Depth.Z", "unclear"]);
}

#[test]
fn an_archive_gives_its_depth_and_its_camera() {
    let matrix = npy("|u1", "3, 3", &[100, 0, 2, 0, 50, 3, 0, 0, 1]);
    let file = npz(true, &[("K", matrix), ("depth", row(&[0.5, 2.0]))]);
    let frame = read("npz", &file, None).unwrap();
    assert_eq!(frame.depth.unwrap(), array![[500.0, 2000.0]]);
    assert_eq!(frame.camera, Some(Intrinsics { fx: 100.0, fy: 50.0, cx: 2.0, cy: 3.0 }));
    let folder = Folder::new();
    folder.write("a.npz", file);
    let data = folder.open("a.npz", Kind::Clouds).unwrap();
    assert_eq!(data.points(&data.rows[0]).unwrap()[1], [0.01, 0.0, 2.0]);
}

#[test]
fn an_organised_cloud_is_a_frame_with_its_camera() {
    let camera = Intrinsics { fx: 8.0, fy: 4.0, cx: 1.5, cy: 0.5 };
    let point = |at: u8, sign: f32| {
        let z = if at == 5 { f32::NAN } else { f32::from(1 + at) };
        let [x, y] = [
            (f32::from(at % 3) - camera.cx) / camera.fx,
            (f32::from(at / 3) - camera.cy) / camera.fy,
        ];
        [x * z, sign * y * z, z, f32::from_bits(0x00C8_6400 + u32::from(at))]
    };
    let header = "FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nWIDTH 3\nHEIGHT 2\nPOINTS 6\nDATA";
    let binary = |sign| {
        let values = Vec::from_iter((0..6).flat_map(|at| point(at, sign)));
        [format!("{header} binary\n").as_bytes(), &floats(&values)].concat()
    };
    let lines =
        (0..6).map(|at| point(at, 1.0)).map(|[x, y, z, rgb]| format!("{x} {y} {z} {rgb:e}\n"));
    let folder = Folder::new();
    folder.write("set/cup/a.pcd", binary(1.0));
    folder.write("set/cup/b.pcd", format!("{header} ascii\n{}", String::from_iter(lines)));
    folder.write("list.csv", "depth\nset/cup/a.pcd\nset/cup/b.pcd");
    for (source, index) in [("list.csv", 0), ("set", 1), ("set/cup/a.pcd", 0)] {
        let data = folder.open(source, Kind::Frames).unwrap();
        let frame = data.frame(&data.rows[index], Images::Both).unwrap();
        assert_eq!(frame.depth.unwrap(), array![[1e3, 2e3, 3e3], [4e3, 5e3, 0.0]]);
        assert_eq!(frame.color.unwrap().as_slice().unwrap()[12..15], [200, 100, 4]);
        assert_eq!((frame.camera, frame.corner), (Some(camera), Some([0.0; 2])));
    }
    assert_refused(read("pcd", &binary(-1.0), None), &["depth.pcd", "pinhole"]);
}

#[test]
fn an_image_over_the_memory_limit_is_refused_by_its_header() {
    let error =
        memory::within(100 << 20, || read("pgm", b"P5 4000 3000 65535 0", None)).unwrap_err();
    assert_eq!(error.setting(), Some(Setting::Memory), "{error}");
}

/// A TIFF with a page for each side and subfile type, in which 9999 means no data.
fn pages(pages: &[(u32, u32)]) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut bytes).unwrap();
    for &(side, kind) in pages {
        let mut page = encoder.new_image::<Gray16>(side, side).unwrap();
        page.encoder().write_tag(Tag::NewSubfileType, kind).unwrap();
        page.encoder().write_tag(Tag::GdalNodata, "9999").unwrap();
        page.write_data(&[700, 9999, 701, 702][..(side * side) as usize]).unwrap();
    }
    bytes.into_inner()
}

#[test]
fn a_tiff_has_one_page_beside_its_thumbnails_and_may_mark_its_holes() {
    for extras in [&[(2, 0)][..], &[(2, 0), (1, 0)], &[(2, 0), (1, 1), (2, 4)]] {
        let depth = read("tif", &pages(extras), None).unwrap().depth.unwrap();
        assert_eq!(depth, array![[700.0, 0.0], [701.0, 702.0]], "{extras:?}");
    }
    let stack = pages(&[(2, 0), (1, 1), (2, 0)]);
    assert_refused(read("tif", &stack, None), &["depth.tif", "several pages"]);
    let color = load([&stack, &[], &[]], "tif", Images::Both, ReadOptions::default());
    assert_refused(color, &["several pages"]);
}
