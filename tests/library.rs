//! The library inside another program.

use cfk::error::Setting;
use cfk::input::{Channels, Cloud, InMemory, Modality, Object, Raw};
use cfk::model::{CfkSettings, Features, GridSettings};
use cfk::vision::prepare;
use cfk::{Error, Frame, FrameExt, Job, Model};
use cfk_reference::samples;
use ndarray::{Array2, Array3, s};

use crate::sandbox::{OBJECTS, Sandbox, cpu, small_training};

fn small_model() -> Model {
    let dataset = cfk::formats::Dataset::rendered(OBJECTS).unwrap();
    cpu().train(&dataset, &small_training(), Job::default()).unwrap().model
}

#[test]
fn arrays_images_and_padded_buffers_give_the_same_frame() {
    let color =
        Array3::from_shape_fn((2, 3, 3), |(y, x, channel)| (100 * y + 10 * x + channel) as u8);
    let depth = Array2::from_shape_fn((2, 3), |(y, x)| (700 + 3 * y + x) as u16);
    let from_arrays = Frame::default()
        .with_color(color.view(), Channels::Rgb)
        .and_then(|frame| frame.with_depth(depth.mapv(|z| f64::from(z) / 1000.0).view(), 1.0));

    let color_image = image::RgbImage::from_vec(3, 2, color.iter().copied().collect()).unwrap();
    let depth_image =
        image::ImageBuffer::<image::Luma<u16>, _>::from_vec(3, 2, depth.iter().copied().collect());
    let from_images = Frame::default()
        .with_color_image(&color_image.clone().into())
        .and_then(|frame| frame.with_depth_image(&depth_image.unwrap().into(), 1000.0));

    let bgra = [
        2, 1, 0, 9, 12, 11, 10, 9, 22, 21, 20, 9, 9, 102, 101, 100, 9, 112, 111, 110, 9, 122, 121,
        120, 9,
    ];
    let quarters: [u16; 7] = [2800, 2804, 2808, 9, 2812, 2816, 2820];
    let raw = |values, stride| Raw { values, width: 3, height: 2, stride };
    let from_buffers =
        Frame::default().with_raw_color(raw(&bgra[..], 13), Channels::Bgra).and_then(|frame| {
            frame.with_raw_depth(Raw { values: &quarters, width: 3, height: 2, stride: 4 }, 4000.0)
        });

    for frame in [from_arrays, from_images, from_buffers].map(Result::unwrap) {
        assert_eq!(
            (frame.color.unwrap(), frame.depth.unwrap()),
            (color.clone(), depth.mapv(f32::from))
        );
    }
    for stride in [0, 11, 14, usize::MAX] {
        let frame = Frame::default().with_raw_color(raw(&bgra[..], stride), Channels::Bgra);
        assert!(matches!(frame, Err(Error::Input { .. })), "{stride}");
    }
    let picture = Frame::default().with_depth_image(&color_image.into(), 1000.0);
    assert!(picture.unwrap_err().to_string().contains("holds no distances"));
}

#[test]
fn a_hole_never_blends_into_a_distance() {
    let frame = Frame::default().with_depth(ndarray::array![[0_u16, 1000]].view(), 1000.0).unwrap();
    let planes = prepare::planes(&frame, &CfkSettings::default(), &[Modality::Depth]).unwrap();
    let depth = planes.input(Modality::Depth, 148).unwrap();
    assert!(depth.iter().all(|depth| (depth - 1000.0).abs() < 1e-3));
}

#[test]
fn an_encoder_is_shared_between_threads() {
    let encoder = &cpu().encoder(&small_model()).unwrap();
    let frames = Vec::from_iter((0..6).map(|row| OBJECTS.frame(row)));
    let together = encoder.classify_batch(&frames).unwrap();
    std::thread::scope(|scope| {
        for (frame, expected) in frames.iter().zip(together) {
            scope.spawn(move || assert_eq!(encoder.classify(frame).unwrap(), expected));
        }
    });
}

#[test]
fn unfit_inputs_are_typed_errors() {
    let encoder = cpu().encoder(&small_model()).unwrap();
    let holes = Frame { depth: Some(Array2::zeros((9, 9))), ..samples::frame(9, 9, 0) };
    let message = encoder.encode_batch(&[OBJECTS.frame(0), holes]).unwrap_err().to_string();
    assert!(message.starts_with("input 1: ") && message.contains("all holes"), "{message}");
    assert!(matches!(encoder.encode(&Frame::default()), Err(Error::Input { .. })));
    assert!(matches!(encoder.classify(&samples::cloud(9, 0)), Err(Error::Input { .. })));
    assert_eq!(encoder.encode_batch(&[] as &[Frame]).unwrap().dim(), (0, encoder.row_len()));
}

#[test]
fn a_bad_frame_is_the_same_error_in_a_batch_and_in_a_source() {
    let encoder = cpu().encoder(&small_model()).unwrap();
    let far = OBJECTS.frame(1).depth.map(|depth| depth * 1000.0);
    let frames =
        [OBJECTS.frame(0), Frame { depth: far, depth_unit_assumed: true, ..OBJECTS.frame(1) }];
    let in_batch = encoder.encode_batch(&frames).unwrap_err();
    let in_source = encoder.encode_source(&InMemory::new(&frames), Job::default(), |_, _| Ok(()));
    assert_eq!(format!("{in_batch:?}"), format!("{:?}", in_source.unwrap_err()));
    let Error::Input { input: Some(input), cause, setting, .. } = in_batch else {
        panic!("{in_batch}")
    };
    assert_eq!((input.index, setting), (Some(1), Some(Setting::DepthScale)));
    assert!(cause.contains("unit") && !cause.contains("--"), "{cause}");
}

#[test]
fn the_unit_of_a_far_box_is_judged_on_its_frame() {
    let encoder = cpu().encoder(&small_model()).unwrap();
    let mut frame = Frame { depth_unit_assumed: true, ..OBJECTS.frame(1) };
    frame.depth.as_mut().unwrap().slice_mut(s![..8, ..8]).fill(9000.0);
    let far = [Object::Box([0, 0, 8, 8])];
    assert_eq!(encoder.classify_objects(&frame, &far).unwrap().len(), 1);
    frame.depth = frame.depth.map(|depth| depth * 10.0);
    let error = encoder.classify_objects(&frame, &far).unwrap_err();
    assert_eq!(error.setting(), Some(Setting::DepthScale));
}

#[test]
fn a_failed_write_keeps_the_system_s_error() {
    let error = small_model().save(Sandbox::new().join("absent/model")).unwrap_err();
    let source = std::error::Error::source(&error).and_then(|source| source.downcast_ref());
    assert_eq!(source.map(std::io::Error::kind), Some(std::io::ErrorKind::NotFound), "{error}");
}

#[test]
fn a_box_cuts_the_same_region_from_images_of_two_resolutions() {
    let frame = Frame {
        color: samples::frame(60, 80, 0).color,
        corner: None,
        mask: None,
        ..samples::frame(30, 40, 0)
    };
    let crop = Object::Box([20, -5, 30, 25]).crop(&frame).unwrap();
    assert_eq!(crop.color.unwrap(), frame.color.as_ref().unwrap().slice(s![..20, 20..50, ..]));
    assert_eq!(crop.depth.unwrap().dim(), (10, 15));
    assert_eq!(crop.corner, Some([10.0, 0.0]));
    for (width, height) in (1..40).flat_map(|width| (1..30).map(move |height| (width, height))) {
        Object::Box([41, 31, width, height]).crop(&frame).unwrap().validate(&[]).unwrap();
    }
    assert!(Object::Mask(Array2::from_elem((30, 40), false)).crop(&frame).is_err());
    assert!(Object::Mask(Array2::from_elem((30, 30), true)).crop(&frame).is_err());
}

#[test]
fn more_than_2_to_the_31_values_stream_through() {
    let model = Model::from(Features::Grid(GridSettings { grid: 16 }));
    let encoder = cpu().encoder(&model).unwrap();
    let mut clouds = vec![Cloud::new(&[[0.0; 3]]).unwrap(); (1 << 31) / encoder.row_len() + 1];
    clouds.push(samples::cloud(50, 0));
    let (mut values, mut last) = (0_u64, Vec::new());
    let keep_last = |row, vector: &[f32]| {
        values += vector.len() as u64;
        if row + 1 == clouds.len() {
            last = vector.to_vec();
        }
        Ok(())
    };
    encoder.encode_source(&InMemory::new(&clouds), Job::default(), keep_last).unwrap();
    assert!(values > 1 << 31);
    assert_eq!(last, encoder.encode(&samples::cloud(50, 0)).unwrap().to_vec());
}
