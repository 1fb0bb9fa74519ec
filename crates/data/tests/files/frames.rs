//! Colour, depth and masks.

use std::io::Cursor;

use cfk_core::{Frame, Result};
use cfk_data::{Dataset, Images, Kind, ReadOptions, Source};
use exr::prelude::{Image, SpecificChannels, Vec2, WritableImage};
use image::codecs::png::PngEncoder;
use image::{DynamicImage, GrayImage, ImageBuffer, ImageEncoder, ImageFormat, Luma, RgbImage};
use ndarray::array;
use tiff::encoder::{TiffEncoder, colortype};
use tiff::tags::Tag;

use crate::{Folder, assert_refused, floats, npy, sample};

/// Loads a colour image, a depth image and a mask; an empty one is left out.
pub fn load(
    files: [&[u8]; 3],
    depth_extension: &str,
    images: Images,
    options: ReadOptions,
) -> Result<Frame> {
    let folder = Folder::new();
    let save = |name: &str, bytes: &[u8]| (!bytes.is_empty()).then(|| folder.write(name, bytes));
    let source = Source::Frame {
        color: save("color.png", files[0]),
        depth: save(&format!("depth.{depth_extension}"), files[1]),
        mask: save("mask.png", files[2]),
    };
    let data = Dataset::open(&source, Kind::Frames, options)?;
    data.frame(&data.rows[0], images)
}

fn frame(color: &[u8], depth: &[u8]) -> Result<Frame> {
    load([color, depth, &[]], "png", Images::Both, ReadOptions::default())
}

fn encode(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

pub fn depth_png(width: u32, height: u32, values: &[u16]) -> Vec<u8> {
    let values = values.iter().copied().cycle().take((width * height) as usize).collect();
    encode(ImageBuffer::<Luma<u16>, _>::from_vec(width, height, values).unwrap(), ImageFormat::Png)
}

fn picture(width: u32, height: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| [x as u8, y as u8, (40 * x + 7 * y) as u8].into())
}

/// A TIFF of one row, with the given photometric interpretation and palette.
fn tiff<C: colortype::ColorType>(
    values: &[C::Inner],
    interpretation: u16,
    palette: &[u16],
) -> Vec<u8>
where
    [C::Inner]: tiff::encoder::TiffValue,
{
    let mut bytes = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut bytes).unwrap();
    let mut image = encoder.new_image::<C>(values.len() as u32, 1).unwrap();
    image.encoder().write_tag(Tag::PhotometricInterpretation, interpretation).unwrap();
    if !palette.is_empty() {
        image.encoder().write_tag::<&[u16]>(Tag::ColorMap, palette).unwrap();
    }
    image.write_data(values).unwrap();
    bytes.into_inner()
}

#[test]
fn the_same_pixels_give_the_same_colour() {
    use ImageFormat::{Bmp, Png, Pnm, Tiff, WebP};
    let color = DynamicImage::from(picture(5, 4));
    let grey = DynamicImage::from(color.to_luma8());
    let check = |image: DynamicImage, expected: &DynamicImage, formats: &[ImageFormat]| {
        for &format in formats {
            let found = frame(&encode(image.clone(), format), &[]).unwrap().color.unwrap();
            assert_eq!(found.as_slice().unwrap(), expected.to_rgb8().as_raw(), "{format:?}");
        }
    };
    check(color.clone(), &color, &[Png, Tiff, Bmp, WebP, Pnm]);
    check(color.to_rgba8().into(), &color, &[Png, Tiff, Bmp, WebP]);
    check(color.to_rgb16().into(), &color, &[Png, Tiff]);
    check(grey.clone(), &grey, &[Png, Tiff, Bmp, WebP, Pnm]);
    check(grey.to_luma_alpha16().into(), &grey, &[Png]);
    let palette: Vec<u16> = (0..768).map(|at| (at % 256 + 10 * (at / 256)) % 256 * 257).collect();
    let found = frame(&tiff::<colortype::Gray8>(&[1, 2], 3, &palette), &[]).unwrap();
    assert_eq!(found.color.unwrap(), array![[[1, 11, 21], [2, 12, 22]]]);
}

#[test]
fn the_same_distances_give_the_same_depth() {
    let metres = [0.7, 0.701, f32::NAN];
    let mut exr = Cursor::new(Vec::new());
    let channels =
        SpecificChannels::build().with_channel("Z").with_pixel_fn(|Vec2(x, _)| (metres[x],));
    Image::from_channels((3, 1), channels).write().non_parallel().to_buffered(&mut exr).unwrap();
    let xyz = floats(&[9.0, 9.0, 0.7, 9.0, 9.0, 0.701, 0.0, 0.0, -1.0]);
    let plain = ReadOptions::default;
    for (extension, bytes, options) in [
        ("png", depth_png(3, 1, &[700, 701, 0]), plain()),
        (
            "png",
            depth_png(3, 1, &[3500, 3505, 0]),
            ReadOptions { depth_scale: Some(5000.0), ..plain() },
        ),
        (
            "png",
            depth_png(3, 1, &[700 << 3, 701 << 3, 0]),
            ReadOptions { sun_depth: true, ..plain() },
        ),
        ("png", depth_png(3, 1, &[700, 701, 65535]), plain()),
        ("tif", std::fs::read(sample("big.tif")).unwrap(), plain()),
        ("pgm", b"P2 3 1 4095 700 701 0 ".to_vec(), plain()),
        ("tif", tiff::<colortype::Gray16>(&[700, 701, 0], 1, &[]), plain()),
        ("tif", tiff::<colortype::Gray16>(&[700, 701, 0], 0, &[]), plain()),
        ("tif", tiff::<colortype::Gray32Float>(&[0.7, 0.701, f32::INFINITY], 1, &[]), plain()),
        ("exr", exr.into_inner(), plain()),
        ("npy", npy("<f4", "1, 3, 1", &floats(&metres)), plain()),
        ("bin", [&[1, 0, 0, 0, 3, 0, 0, 0, 3, 0, 0, 0], &xyz[..]].concat(), plain()),
    ] {
        let is_assumed = options == plain();
        let found = load([&[], &bytes, &[]], extension, Images::Both, options).unwrap();
        assert_eq!(found.depth.unwrap(), array![[700.0, 701.0, 0.0]], "{extension}");
        assert_eq!(found.depth_unit_assumed, is_assumed);
    }
}

#[test]
fn masks_of_one_or_eight_bits_agree() {
    let of_ones = encode(GrayImage::from_vec(2, 1, vec![0, 1]).unwrap(), ImageFormat::Png);
    for mask in [&b"P1 2 1 1 0 "[..], b"P2 2 1 255 0 255 ", &of_ones] {
        let found = load(
            [&[], &depth_png(2, 1, &[700]), mask],
            "png",
            Images::Both,
            ReadOptions::default(),
        );
        assert_eq!(found.unwrap().mask.unwrap(), array![[false, true]]);
    }
}

#[test]
fn an_exif_rotation_never_sets_colour_askew() {
    let stored = picture(8, 4);
    let turned = image::imageops::rotate90(&stored).into_raw();
    let color = |orientation: u8, depth: &[u8], images| {
        let mut bytes = Vec::new();
        let mut encoder = PngEncoder::new(&mut bytes);
        let exif = [
            b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0",
            &[orientation, 0, 0, 0, 0, 0, 0, 0][..],
        ];
        encoder.set_exif_metadata(exif.concat()).unwrap();
        stored.write_with_encoder(encoder).unwrap();
        let found = load([&bytes, depth, &[]], "png", images, ReadOptions::default());
        found.map(|frame| frame.color.unwrap().into_iter().collect::<Vec<u8>>())
    };
    for images in [Images::Both, Images::Color] {
        assert_eq!(color(6, &[], images).unwrap(), turned);
        assert_eq!(color(6, &depth_png(4, 8, &[700]), images).unwrap(), turned);
        assert_eq!(&color(6, &depth_png(8, 4, &[700]), images).unwrap(), stored.as_raw());
        assert_refused(color(3, &depth_png(8, 4, &[700]), images), &["color.png", "EXIF"]);
    }
}

#[test]
fn unusable_images_are_refused_by_name() {
    let (png, jpeg) =
        (encode(picture(64, 32), ImageFormat::Png), encode(picture(64, 32), ImageFormat::Jpeg));
    assert_eq!(frame(&jpeg, &depth_png(32, 16, &[700])).unwrap().color.unwrap().dim(), (32, 64, 3));
    assert_refused(
        frame(&png, &depth_png(32, 32, &[700])),
        &["color.png", "64×32", "32×32", "register"],
    );
    assert_eq!(frame(&png[..png.len() - 12], &[]).unwrap().color, frame(&png, &[]).unwrap().color);
    assert_refused(frame(&png[..png.len() - 24], &[]), &["color.png", "cut short"]);
    assert_refused(frame(&png[..png.len() / 2], &[]), &["color.png", "cut short"]);
    assert_refused(frame(&jpeg[..jpeg.len() - 40], &[]), &["color.png", "cut short"]);
    let table_at = jpeg.windows(2).position(|marker| marker == [0xFF, 0xDB]).unwrap();
    let padded = [&jpeg[..table_at], &[0; 16], &jpeg[table_at..]].concat();
    assert_eq!(frame(&padded, &[]).unwrap().color, frame(&jpeg, &[]).unwrap().color);
    let mut enlarged = jpeg.clone();
    let size_at = 5 + jpeg.windows(2).position(|marker| marker == [0xFF, 0xC0]).unwrap();
    enlarged[size_at] = 1;
    assert_refused(frame(&enlarged, &[]), &["color.png", "cut short"]);
    assert_refused(frame(b"P6 60000 60000 255 0", &[]), &["color.png", "60000×60000"]);
    assert_refused(frame(&png, &depth_png(64, 32, &[0])), &["depth.png", "all holes"]);
    let colourised = encode(DynamicImage::from(picture(4, 4)).to_rgb16(), ImageFormat::Png);
    for depth in [&png[..], &jpeg, &colourised, b"P2 1 1 255 70 "] {
        assert_refused(frame(&[], depth), &["depth.png", "holds no distances"]);
    }
}

#[test]
fn a_palette_with_a_stray_byte_is_refused() {
    let chunk = |name: &[u8], data: &[u8]| {
        let mut crc = flate2::Crc::new();
        crc.update(&[name, data].concat());
        [&(data.len() as u32).to_be_bytes(), name, data, &crc.sum().to_be_bytes()].concat()
    };
    let grey = encode(GrayImage::new(1, 1), ImageFormat::Png);
    let header = chunk(b"IHDR", &[0, 0, 0, 1, 0, 0, 0, 1, 8, 3, 0, 0, 0]);
    let file = [&grey[..8], &header, &chunk(b"PLTE", &[0; 4]), &grey[33..]].concat();
    assert_refused(frame(&file, &[]), &["color.png", "damaged"]);
}

#[test]
fn an_xyz_image_gives_its_z_in_metres() {
    let header = [1, 2, 3].map(i32::to_le_bytes).concat();
    let bytes = [header, floats(&[0.1, 0.2, 0.5, 0.0, 0.0, 0.0])].concat();
    let frame = load([&[], &bytes, &[]], "bin", Images::Both, ReadOptions::default());
    assert_eq!(frame.unwrap().depth.unwrap(), array![[500.0, 0.0]]);
}

#[test]
fn a_manifest_s_box_is_that_part_of_its_frame() {
    let folder = Folder::new();
    folder.write("c.png", encode(picture(8, 4), ImageFormat::Png));
    folder.write("d.png", depth_png(4, 2, &[0, 700, 701, 702, 0, 900, 901, 4000]));
    let open = |rows: &[&str]| {
        let rows: String = rows.iter().map(|row| format!("c.png,d.png,{row}\n")).collect();
        folder.write("m.csv", format!("color,depth,left,top,width,height\n{rows}"));
        folder.open("m.csv", Kind::Frames)
    };
    let data = open(&["3.625,1.5,4.25,2", ",,,", "0,0,2,4"]).unwrap();
    let [part, whole, holes] =
        [0, 1, 2].map(|row| data.frame(&data.rows[row], Images::Both).unwrap());
    assert!(data.rows[0].name.ends_with("c.png[4,2,4,2]"));
    assert_eq!((part.depth.unwrap(), part.corner), (array![[901.0, 4000.0]], Some([2.0, 1.0])));
    assert_eq!(part.color.unwrap(), whole.color.unwrap().slice(ndarray::s![2.., 4.., ..]));
    assert_eq!(part.uncropped_depth, Some(702.0));
    assert_eq!(holes.depth.unwrap(), array![[0.0], [0.0]]);
    assert_refused(open(&["1,2,3,"]), &["line 2", "only three of left"]);
    assert_refused(open(&["0.5,0.5,0.2,0.3"]), &["line 2", "fractions"]);
    assert_refused(open(&["1.024,2,3,4"]), &["line 2", "thousands"]);
}

#[test]
fn a_sensor_s_padding_is_no_other_shape() {
    Frame::validate_shapes(Some((968, 1296)), Some((480, 640)), None).unwrap();
    assert_refused(
        Frame::validate_shapes(Some((720, 1280)), Some((480, 640)), None),
        &["register"],
    );
}

#[test]
fn a_jpeg_needs_all_its_scans_but_no_end_marker() {
    let progressive = std::fs::read(sample("progressive.jpg")).unwrap();
    for jpeg in [&encode(picture(64, 32), ImageFormat::Jpeg), &progressive] {
        let whole = frame(jpeg, &[]).unwrap().color;
        assert_eq!(frame(&jpeg[..jpeg.len() - 2], &[]).unwrap().color, whole);
        assert_eq!(frame(&[jpeg, &b"trailer"[..]].concat(), &[]).unwrap().color, whole);
    }
    let last_scan = progressive.windows(2).rposition(|marker| marker == [0xFF, 0xDA]).unwrap();
    for length in [last_scan, progressive.len() - 12] {
        assert_refused(frame(&progressive[..length], &[]), &["color.png", "cut short"]);
    }
}

#[test]
fn colour_of_fewer_than_16_bits_keeps_its_range_when_they_are_given() {
    let read = |values: &[u16], color_bits| {
        let options = ReadOptions { color_bits, ..ReadOptions::default() };
        let found = load([&depth_png(3, 1, values), &[], &[]], "png", Images::Both, options);
        found.map(|frame| Vec::from_iter(frame.color.unwrap().into_iter().step_by(3)))
    };
    assert_eq!(read(&[0, 1606, 4095], Some(12)).unwrap(), [0, 100, 255]);
    assert_eq!(read(&[0, 1606, 4095], Some(16)).unwrap(), [0, 6, 16]);
    assert_refused(read(&[0, 1606, 4095], None), &["color.png", "4095", "range"]);
    assert_refused(read(&[0, 1606, 4095], Some(10)), &["color.png", "10 bits"]);
    let grey = frame(&tiff::<colortype::Gray32Float>(&[0.2], 1, &[]), &[]);
    assert_eq!(grey.unwrap().color.unwrap(), array![[[51, 51, 51]]]);
    let floats = image::Rgb32FImage::from_pixel(1, 1, [0.0, 100.0, 255.0].into());
    assert_refused(frame(&encode(floats, ImageFormat::Tiff), &[]), &["color.png", "255", "range"]);
}

#[test]
fn an_exr_s_data_is_checked_and_not_only_its_window() {
    let mut exr = encode(image::Rgb32FImage::new(2, 2), ImageFormat::OpenExr);
    let name = b"dataWindow\0box2i\0";
    let window = exr.windows(name.len()).position(|bytes| bytes == name).unwrap() + name.len() + 4;
    exr[window + 8..][..4].copy_from_slice(&80_000_000_i32.to_le_bytes());
    assert_refused(frame(&exr, &[]), &["color.png", "80000001×2"]);
}
