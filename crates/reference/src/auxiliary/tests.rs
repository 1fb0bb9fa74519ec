//! Holds the product's masks and descriptors of frames, which no backend changes, to the reference.
//! Those of clouds are conformance cases.

use cfk_core::{Frame, Intrinsics, Modality};
use cfk_model::cues::size::Size;
use cfk_model::cues::tint::Tint;
use cfk_model::cues::{Descriptor, FrameDescriptor, Inputs};
use cfk_vision::Silhouette;
use ndarray::{Array2, ArrayRef2, s};

use super::frames::{size, tint};
use super::mask::{before_wall, object_mask};
use crate::samples;

/// Unequal focal lengths tell the two axes apart.
const CAMERA: Intrinsics = Intrinsics { fx: 525.0, fy: 610.0, cx: 300.0, cy: 255.0 };

/// Frames that take every branch of the definitions, and whether each has an object to be found.
fn frames() -> Vec<(String, Frame, bool)> {
    let usual = samples::frame(70, 93, 1);
    let with_depth = |change: &dyn Fn(&mut Array2<f32>)| {
        let mut frame = usual.clone();
        frame.depth.iter_mut().for_each(change);
        frame
    };
    let with_mask = |size, on: fn((usize, usize)) -> bool| Frame {
        mask: Some(Array2::from_shape_fn(size, on)),
        ..usual.clone()
    };
    let on_a_wall = |raised: fn(usize, usize) -> bool| {
        let depth = |(v, u)| if raised(v, u) { 800.0 } else { 900.0 + 0.25 * u as f32 };
        Frame { depth: Some(Array2::from_shape_fn((70, 93), depth)), ..usual.clone() }
    };
    let cut_out = with_depth(&|depth| depth.mapv_inplace(|z| z * f32::from(z < 665.0)));
    let in_holes = with_depth(&|depth| depth.slice_mut(s![30..40, 30..40]).fill(f32::NAN));
    let mask = Array2::from_shape_fn((70, 93), |(v, u)| v / 10 == 3 && u / 10 == 3);
    let hand = with_depth(&|depth| {
        *depth = Array2::from_shape_fn((70, 93), |(v, u)| match (v, u % 36) {
            (45..60, 5..25) => 780.0,
            (30.., _) | (_, ..21) => 820.0,
            (20.., _) | (_, ..25) => 0.0,
            _ => 1200.0 + 20.0 * u as f32,
        });
    });
    let mut in_pieces = on_a_wall(|v, u| (25..40).contains(&v) && u % 30 > 12);
    in_pieces.depth.iter_mut().for_each(|depth| depth.slice_mut(s![30..35, 28..45]).fill(0.0));
    let named = [
        ("no corner", Frame { corner: None, ..usual.clone() }, true),
        ("thinned pixels", samples::frame(330, 450, 2), true),
        (
            "colour at another resolution",
            Frame { color: samples::frame(140, 186, 1).color, ..usual.clone() },
            true,
        ),
        ("clutter on the border", with_depth(&|z| z.slice_mut(s![..7, ..40]).fill(500.0)), true),
        ("a removed background", cut_out, true),
        ("a ring", on_a_wall(|v, u| (12..20).contains(&v.abs_diff(35).max(u.abs_diff(40)))), true),
        ("an arch on the edge", on_a_wall(|v, u| (12..20).contains(&v.max(u.abs_diff(40)))), true),
        (
            "twins that touch at a corner",
            on_a_wall(|v, u| v / 20 == u / 20 && (20..60).contains(&v)),
            true,
        ),
        ("a hand that fills the border", hand, true),
        ("pieces with holes between them", in_pieces, true),
        ("a speck", on_a_wall(|v, u| v / 11 == 3 && u / 11 == 3), false),
        ("a speck of over 2%", on_a_wall(|v, u| v / 12 == 3 && u / 12 == 3), true),
        ("a bare wall", on_a_wall(|_, _| false), false),
        ("a slanted mask", with_mask((70, 93), |(v, u)| (2 * v).abs_diff(u + 20) < 15), true),
        ("a finer mask", with_mask((140, 186), |(v, u)| v > 51 && (u + v) / 90 == 1), true),
        ("a coarser mask", with_mask((35, 47), |(v, u)| v < 21 && u > 2 * v), true),
        ("an empty mask", with_mask((70, 93), |_| false), true),
        ("a full mask", with_mask((70, 93), |_| true), false),
        ("an object of holes", Frame { mask: Some(mask), ..in_holes }, true),
        ("one pixel", samples::frame(1, 1, 3), false),
        ("one row", samples::frame(1, 50, 3), false),
    ];
    let random = (0..12).map(|seed| {
        let frame = samples::frame(31 + 7 * seed, 120 - 6 * seed, seed as u64);
        (format!("seed {seed}"), frame, true)
    });
    named
        .into_iter()
        .map(|(name, frame, found)| (name.into(), frame, found))
        .chain(random)
        .collect()
}

/// Value by value: a norm would hide a single wrong pixel or descriptor.
#[track_caller]
fn assert_close(name: &str, found: &ArrayRef2<f32>, expected: &ArrayRef2<f64>) {
    assert_eq!(found.dim(), expected.dim(), "{name}");
    for ((place, &found), &expected) in found.indexed_iter().zip(expected) {
        let error = (f64::from(found) - expected).abs() / expected.abs().max(1.0);
        assert!(error < 1e-6, "{name}, at {place:?}: {found} for {expected}");
    }
}

#[test]
fn masks_and_walls_match_the_reference() {
    for (name, frame, has_object) in frames() {
        let found = Silhouette::of(&frame).unwrap();
        let expected = object_mask(frame.depth.as_ref().unwrap(), frame.mask.as_ref());
        assert_eq!(expected.iter().any(|on| !on), has_object, "{name}");
        assert!(found.mask == expected, "{name}");
        assert_close(&name, &found.before_wall(&CAMERA), &before_wall(&frame, &CAMERA).unwrap());
    }
}

#[test]
fn tints_and_sizes_match_the_reference() {
    let [colour, both] =
        [&[Modality::Rgb][..], &Modality::ALL].map(|all| Inputs::frames(all, CAMERA));
    for (name, frame, _) in frames() {
        let check = |cue: &dyn FrameDescriptor, expected: Array2<f64>| {
            assert_close(&name, &cue.describe_frame(&frame).unwrap().rows(), &expected);
        };
        let color = frame.color.as_ref().unwrap();
        let object = object_mask(frame.depth.as_ref().unwrap(), frame.mask.as_ref());
        check(&Tint::for_inputs(&colour).unwrap(), tint(color, None));
        check(&Tint::for_inputs(&both).unwrap(), tint(color, Some(&object)));
        check(&Size::for_inputs(&both).unwrap(), size(&frame, &CAMERA).unwrap());
    }
}
