//! What `train` and `eval` say of their data.

use std::process::Stdio;

use crate::sandbox::{OBJECTS, SMALL, Sandbox};

#[test]
fn training_begins_with_what_it_understood() {
    let sandbox = Sandbox::rendered();
    let line = format!("train objects/manifest.csv -o model --preset paper {SMALL}");
    let said = sandbox.run(&format!("{line} --intrinsics 500,501,320,240"), 0).1;
    let trained =
        (0..27).filter(|&row| OBJECTS.rows()[row].split == Some(cfk::input::Split::Train));
    let mut depths = Vec::from_iter(trained.flat_map(|row| OBJECTS.frame(row).depth.unwrap()));
    depths.retain(|&depth| depth > 0.0);
    depths.sort_by(f32::total_cmp);
    let [near, far] = [depths[0], depths[depths.len() - 1]].map(|depth| depth / 1000.0);
    let label = OBJECTS.rows().swap_remove(0).label.unwrap();
    let lines = Vec::from_iter(said.lines());
    assert_eq!(lines[0], "read 18 frames, 18 with a mask");
    assert!(lines[1].starts_with("  classes: 3 (") && lines[1].contains(&format!("{label:?} 6")));
    assert_eq!(
        lines[2..4],
        ["  splits: train 18, test 9", "  modalities: rgb, gray, depth, normals"]
    );
    assert!(lines[4].starts_with(&format!("  depth: {near:.3} to {far:.3} m")), "{said}");
    assert_eq!(lines[5], "  camera: fx 500, fy 501, cx 320, cy 240");
}

#[test]
fn many_classes_take_one_short_line() {
    let sandbox = Sandbox::new();
    for (class, item) in (0..80).map(|index| (index / 2, index % 2)) {
        sandbox.write(&format!("d/{class:02}/{item}.xyz"), format!("0 0 0\n1 {class} {item}\n"));
    }
    let said = sandbox.run("eval d --method 3dmfv --preset paper --grid 2 --folds 2", 0).1;
    assert!(said.starts_with("read 80 clouds of 2 points on average\n  classes: 40 (\"00\" 2, "));
    assert!(said.contains("\"11\" 2, and 28 more with 2 to 2 each)\n  splits: none\n"), "{said}");
}

#[test]
fn sides_that_overlap_or_differ_get_a_caveat() {
    let sandbox = Sandbox::rendered();
    sandbox.write("copy.png", sandbox.read(&Sandbox::image(0, "crop")));
    let [color, mask] = ["crop", "maskcrop"].map(|role| move |row| Sandbox::image(row, role));
    let caveats = |test: String| {
        let train = [(0, "a"), (1, "a"), (9, "b"), (10, "b")]
            .map(|(row, label)| format!("{},{},{label},train,g{row}\n", color(row), mask(row)));
        let rows = train.concat() + &test;
        sandbox.write("list.csv", format!("color,mask,label,split,group\n{rows}"));
        let found =
            sandbox.json(&format!("eval list.csv --preset paper --modalities gray {SMALL}"));
        let all = found[0]["caveats"].as_array().unwrap().iter().map(|one| one.as_str().unwrap());
        Vec::from_iter(all.filter(|caveat| caveat.starts_with("Test rows")).map(String::from))
    };
    assert!(caveats(format!("{},{},a,test,new", color(2), mask(2))).is_empty());
    assert_eq!(
        caveats(format!("{},{},a,test,g9", color(2), mask(2))),
        ["Test rows whose group or instance is also in training: 1."]
    );
    assert_eq!(
        caveats("copy.png,,a,test,new".into()),
        [
            "Test rows whose input is also that of a training row: 1.",
            "Test rows that have no mask, though the training rows have masks: 1."
        ]
    );
}

#[test]
fn a_dump_is_whole_though_nobody_reads_what_is_printed() {
    let sandbox = Sandbox::rendered();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = sandbox.command("inspect objects --dump d").stdout(Stdio::from(writer)).status();
    assert!(status.unwrap().success());
    assert_eq!(sandbox.list("d").len(), 27);
}

#[test]
fn frames_without_depth_are_used_where_only_colour_is() {
    let sandbox = Sandbox::rendered();
    std::fs::remove_file(sandbox.join(Sandbox::image(0, "depthcrop"))).unwrap();
    let line = format!("train objects -o model --preset paper --modalities gray {SMALL}");
    sandbox.fails(&line, 0, &["read 27 frames"]);
    assert_eq!(sandbox.json("predict objects --model model").len(), 27);
}
