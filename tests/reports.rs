//! The files of a report, and the stages that it pictures.

use cfk::Model;
use cfk::input::DescriptorSet;
use cfk::model::{Assignment, Features};
use cfk::vision::prepare;
use ndarray::{Array2, Axis};
use serde_json::Value;

use crate::sandbox::{OBJECTS, Sandbox, cpu};

/// Labels that a page or a spreadsheet might run, in their sorted order.
pub const HOSTILE: [&str; 3] = [
    "\"><img src=x onerror=document.title=1>",
    "</title><script>document.title=1</script> & a name that is far too long for any one cell",
    "=1+1, 杯",
];

/// `sets.csv`, with three training sets of each label and one test set, of which the first
/// label's is like the second label's sets.
pub fn hostile_sets() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut manifest = csv::Writer::from_path(sandbox.join("sets.csv")).unwrap();
    manifest.write_record(["path", "label", "split"]).unwrap();
    for (class, item) in (0..12).map(|index| (index / 4, index % 4)) {
        let (split, like) = if item == 3 { ("test", class.max(1)) } else { ("train", class) };
        let value = |(row, column): (usize, usize)| {
            ((row * 7 + column * 3 + item) as f32).sin() + f32::from(column == like && row % 2 == 0)
        };
        let name = format!("=<i>{class}{item}.npy");
        sandbox.write_array(&name, &Array2::from_shape_fn((200, 3), value));
        manifest.write_record([&name, HOSTILE[class], split]).unwrap();
    }
    manifest.flush().unwrap();
    sandbox
}

const EVAL: &str = "eval sets.csv --method fisher --gaussians 2";

#[test]
fn the_files_agree_and_hold_no_formula() {
    let sandbox = hostile_sets();
    let printed = sandbox.json(&format!("{EVAL} --report new/out")).remove(0);
    let written: Value = serde_json::from_slice(&sandbox.read("new/out/report.json")).unwrap();
    assert_eq!(written["accuracy"], printed["accuracy"]);
    assert_eq!(written["examples"], serde_json::json!([[0, 2], [4, 6], [8, 10]]));
    let sheet = |name: &str| -> Vec<Vec<String>> {
        let mut reader = csv::Reader::from_path(sandbox.join("new/out").join(name)).unwrap();
        reader.deserialize().map(Result::unwrap).collect()
    };
    let [first, second, third] = [HOSTILE[0], HOSTILE[1], "'=1+1, 杯"];
    assert_eq!(sheet("results.csv"), [["result", "fused", &(2.0 / 3.0_f64).to_string(), ""]]);
    let classes = [[first, "1", "0", "0"], [second, "1", "1", "1"], [third, "1", "1", "1"]];
    assert_eq!(sheet("classes.csv"), classes);
    let confusion = [[first, "0", "1", "0"], [second, "0", "1", "0"], [third, "0", "0", "1"]];
    assert_eq!(sheet("confusion.csv"), confusion);
    assert_eq!(sheet("outcomes.csv")[0][..4], ["1", "'=<i>03.npy", first, second]);
    let page = String::from_utf8(sandbox.read("new/out/report.html")).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("<i>"));
    assert_eq!(sandbox.list("new/out").len(), 6);
}

#[test]
fn a_bad_destination_is_refused_before_the_work() {
    let sandbox = hostile_sets();
    // The work would fail on this file.
    sandbox.write("=<i>00.npy", "damaged");
    sandbox.write("taken", "a file");
    for line in [EVAL, "demo", "inspect sets.csv --method fisher"] {
        sandbox.fails(&format!("{line} --report taken/out"), 1, &["taken/out", "be written"]);
    }
    sandbox.write("classes.csv", sandbox.read("sets.csv"));
    sandbox.fails("eval classes.csv --method fisher --report .", 1, &["classes.csv", "an input"]);
    assert_eq!(sandbox.read("classes.csv"), sandbox.read("sets.csv"));

    sandbox.write("out/report.html", "earlier");
    sandbox.fails(&format!("{EVAL} --report out"), 1, &["00.npy"]);
    assert_eq!(sandbox.list("out"), ["report.html"]);
    assert_eq!(sandbox.read("out/report.html"), b"earlier");
}

#[test]
fn stages_assign_descriptors_as_the_kernel_does() {
    let features = Model::load(Sandbox::trained_as_paper().join("model")).unwrap().features;
    let Features::Cfk(model) = features else { panic!("frames train kernels") };
    let (engine, settings) = (cpu(), &model.settings);
    let planes = prepare::planes(&OBJECTS.frame(0), settings, &model.modality_list()).unwrap();
    let stages = engine.stages(&model, &planes).unwrap();
    assert_eq!(stages.len(), 4);
    for (stages, part) in stages.iter().zip(&model.modalities) {
        let responses = stages.responses.to_shape((settings.side().pow(2), settings.filters));
        let descriptors = (&responses.unwrap() - &part.pca.mean).dot(&part.pca.basis.t());
        for (row, &gaussian) in stages.gaussians.iter().enumerate().step_by(7) {
            let set = DescriptorSet::new(descriptors.row(row).insert_axis(Axis(0))).unwrap();
            let sums = engine.backend().statistics(&part.gmm, Assignment::Hard, &set).unwrap();
            assert_eq!(sums.mass[gaussian], 1.0, "{} {row}", part.modality);
        }
    }
}
