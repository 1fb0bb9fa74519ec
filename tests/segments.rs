//! Segmentation of rendered scenes, whose truth is known.

use cfk::Frame;
use cfk::detect::Segmentation;
use cfk::formats::render::{Item, Tabletop};
use cfk::input::Intrinsics;
use ndarray::{Array2, Axis, aview1, s};

fn segment(frame: &Frame) -> Segmentation {
    Segmentation::of(frame, &Intrinsics::KINECT).unwrap()
}

/// Checks that there is one object for each item and no other, and returns each item's.
#[track_caller]
fn matched(found: &Segmentation, truth: &Array2<u16>, least_overlap: f64) -> Vec<usize> {
    let items = *truth.iter().max().unwrap();
    assert_eq!(found.len(), usize::from(items), "{:?}", found.boxes);
    let best = |item: u16| {
        let overlap = |object: u16| {
            let pixels = || found.labels.iter().zip(truth).map(|(&a, &b)| (a == object, b == item));
            let both = pixels().filter(|&(a, b)| a && b).count() as f64;
            both / pixels().filter(|&(a, b)| a || b).count() as f64
        };
        let overlaps = (1..=items).map(|object| (overlap(object), usize::from(object) - 1));
        let (overlap, object) = overlaps.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        assert!(overlap > least_overlap, "item {item}: {overlap}");
        object
    };
    (1..=items).map(best).collect()
}

#[track_caller]
fn check(items: Vec<Item>) {
    let (frame, truth) = Tabletop::new(items).render();
    matched(&segment(&frame), &truth, 0.8);
}

fn turned(turn: f32, mut item: Item) -> Item {
    item.turn = turn;
    item
}

fn three() -> Vec<Item> {
    vec![
        turned(30.0, Item::block([160.0, 110.0, 60.0], [-190.0, 0.0, 0.0], 0.0)),
        turned(-50.0, Item::block([200.0, 50.0, 120.0], [150.0, 0.0, 60.0], 0.3)),
        Item::can([80.0, 140.0, 80.0], [0.0, 0.0, -120.0], 0.6),
    ]
}

#[test]
fn positions_are_within_five_millimetres_and_extents_within_a_tenth_on_any_camera() {
    let wide = Intrinsics { fx: 210.0, fy: 210.0, cx: 160.0, cy: 120.0 };
    let fine = Intrinsics { fx: 920.0, fy: 900.0, cx: 500.0, cy: 290.0 };
    for (camera, size, distance) in [
        (Intrinsics::KINECT, (480, 640), 900.0),
        (wide, (240, 320), 650.0),
        (fine, (540, 960), 1300.0),
    ] {
        let mut scene = Tabletop::new(three());
        (scene.camera, scene.size, scene.distance) = (camera, size, distance);
        let (frame, truth) = scene.render();
        let (found, depth) = (segment(&frame), frame.depth.as_ref().unwrap());
        let sizes = [Some([0.16, 0.11, 0.06]), Some([0.2, 0.12, 0.05]), None];
        for ((item, object), size) in (1..).zip(matched(&found, &truth, 0.8)).zip(sizes) {
            let visible = depth.indexed_iter().filter(|&(at, &z)| truth[at] == item && z > 0.0);
            let points = Vec::from_iter(visible.map(|((row, column), z)| {
                let ray = [
                    (column as f32 - camera.cx) / camera.fx,
                    (row as f32 - camera.cy) / camera.fy,
                    1.0,
                ];
                ray.map(|part| part * z / 1000.0)
            }));
            let (points, place) = (Array2::from(points), found.placement(&frame, object));
            let error = points.mean_axis(Axis(0)).unwrap() - aview1(&place.position);
            assert!(error.pow2().sum().sqrt() < 0.005, "{camera:?}, item {item}: {error}");
            let visible = place.axes.map(|axis| {
                let along = points.dot(&aview1(&axis));
                along.fold(f32::MIN, |a, &b| a.max(b)) - along.fold(f32::MAX, |a, &b| a.min(b))
            });
            // All of a box's edges are in view, so its true size checks the axes too.
            for expected in [Some(visible), size].into_iter().flatten() {
                let is_right = place
                    .extent
                    .iter()
                    .zip(expected)
                    .all(|(own, real)| (own / real - 1.0).abs() < 0.1);
                assert!(is_right, "{camera:?}, item {item}: {:?} for {expected:?}", place.extent);
            }
        }
    }
}

#[test]
fn objects_that_touch_or_are_stacked_are_apart() {
    check(vec![
        Item::block([220.0, 60.0, 160.0], [0.0, 0.0, 0.0], 0.0),
        Item::can([70.0, 100.0, 70.0], [-30.0, 60.0, 0.0], 0.3),
        Item::can([80.0, 120.0, 80.0], [150.0, 0.0, 50.0], 0.6),
    ]);
}

#[test]
fn a_box_on_another_is_apart_where_their_fronts_are_flush() {
    check(vec![
        Item::block([260.0, 70.0, 160.0], [0.0, 0.0, 0.0], 0.0),
        Item::block([120.0, 80.0, 100.0], [-20.0, 70.0, 30.0], 0.5),
    ]);
}

#[test]
fn a_bowl_and_a_cup_are_whole() {
    check(vec![
        Item::cup([110.0, 80.0, 110.0], 1.5, [-130.0, 0.0, 0.0], 0.0),
        Item::cup([85.0, 100.0, 85.0], 1.0, [90.0, 0.0, 40.0], 0.5),
    ]);
}

#[test]
fn the_pieces_of_a_partly_hidden_object_are_one() {
    check(vec![
        Item::block([280.0, 70.0, 70.0], [0.0, 0.0, -40.0], 0.0),
        Item::can([70.0, 260.0, 70.0], [0.0, 0.0, 80.0], 0.5),
    ]);
}

#[test]
fn a_shelf_is_no_object_and_what_it_holds_is() {
    let shelf = Item::block([2000.0, 120.0, 250.0], [0.0, 0.0, -325.0], 0.1);
    let can = Item::can([80.0, 100.0, 80.0], [100.0, 120.0, -300.0], 0.5);
    let (frame, truth) = Tabletop::new(vec![three().remove(0), can, shelf]).render();
    matched(&segment(&frame), &truth.mapv(|item| item % 3), 0.8);
}

#[test]
fn objects_are_found_with_no_plane_no_colour_or_a_band_of_holes() {
    let (frame, truth) = Tabletop::new(three()).render();
    let mut floating = frame.clone();
    floating.depth.as_mut().unwrap().zip_mut_with(&truth, |z, &item| *z *= f32::from(item > 0));
    matched(&segment(&floating), &truth, 0.8);
    matched(&segment(&Frame { color: None, ..frame.clone() }), &truth, 0.8);
    let mut shiny = frame;
    shiny.depth.as_mut().unwrap().slice_mut(s![100..220, 314..326]).fill(f32::NAN);
    matched(&segment(&shiny), &truth, 0.8);
}

#[test]
fn masks_and_boxes_have_the_resolution_of_the_colour() {
    let (mut frame, truth) = Tabletop::new(three()).render();
    frame.depth = frame.depth.map(|depth| depth.slice(s![..;2, ..;2]).to_owned());
    frame.camera = Some(Intrinsics { fx: 285.15, fy: 285.15, cx: 159.5, cy: 119.5 });
    let found = segment(&frame);
    let crop = found.crop(&frame, matched(&found, &truth, 0.8)[2]).unwrap();
    crop.validate(&cfk::input::Modality::ALL).unwrap();
    let [mask, color, depth] =
        [crop.mask.unwrap().ncols(), crop.color.unwrap().dim().1, crop.depth.unwrap().ncols()];
    assert_eq!((mask, color / 2), (color, depth));
}

#[test]
fn the_main_object_is_the_one_on_the_stand_in_the_middle() {
    let items = vec![
        Item::can([260.0, 50.0, 260.0], [0.0, 0.0, 0.0], 0.1),
        Item::block([70.0, 90.0, 70.0], [0.0, 50.0, 0.0], 0.5),
        Item::block([150.0, 200.0, 100.0], [330.0, 0.0, 0.0], 0.8),
    ];
    let (frame, truth) = Tabletop::new(items).render();
    let found = segment(&frame);
    assert_eq!(found.main_object(), Some(matched(&found, &truth, 0.8)[1]));
}

#[test]
fn a_bare_table_has_no_object_and_any_depth_image_has_a_result() {
    assert!(segment(&Tabletop::new(Vec::new()).render().0).is_empty());
    let cameras = [1.0, 570.0, 1e6].map(|f| Intrinsics { fx: f, fy: 570.0, cx: 3.0, cy: 3.0 });
    for (size, camera) in [(1, 1), (1, 90), (90, 1), (7, 9), (61, 83)]
        .into_iter()
        .flat_map(|size| cameras.map(|camera| (size, camera)))
    {
        for scale in [1e-30, 1.0, 1000.0] {
            let depth = Array2::from_shape_fn(size, |(v, u)| {
                scale * (700 + (v / 25 * 7 + u / 30) * 97 % 200 + v * u % 3) as f32
            });
            let frame = Frame { depth: Some(depth), camera: Some(camera), ..Frame::default() };
            let found = segment(&frame);
            assert_eq!(found.labels.dim(), size);
            assert!((0..found.len()).all(|at| found.placement(&frame, at).position[2] >= 0.0));
        }
    }
}
