//! Teaching and forgetting, and the commands that look at a model.

use cfk::Model;
use cfk::input::Split;
use serde_json::{Value, json};

use crate::sandbox::{OBJECTS, SMALL, Sandbox};

/// Writes a manifest of those training rows of [`OBJECTS`] that are chosen.
fn list(sandbox: &Sandbox, name: &str, is_chosen: impl Fn(usize) -> bool) {
    let mut text = "color,depth,label,instance\n".to_owned();
    for (index, row) in OBJECTS.rows().into_iter().enumerate() {
        if row.split == Some(Split::Train) && is_chosen(index) {
            let [color, depth] = ["crop", "depthcrop"].map(|role| Sandbox::image(index, role));
            text += &format!("{color},{depth},{},{}\n", row.label.unwrap(), row.instance.unwrap());
        }
    }
    sandbox.write(name, text);
}

#[track_caller]
fn assert_same_answers(sandbox: &Sandbox, models: [&str; 2]) {
    let [one, other] =
        models.map(|own| sandbox.json(&format!("predict objects/manifest.csv -m {own}")));
    for (one, other) in one.iter().zip(&other) {
        let gap = |key: &str| (one[key].as_f64().unwrap() - other[key].as_f64().unwrap()).abs();
        assert!(
            one["label"] == other["label"] && gap("score").max(gap("probability")) < 0.03,
            "{one} {other}"
        );
    }
}

#[test]
fn teaching_and_forgetting_give_what_training_on_those_rows_does() {
    let sandbox = Sandbox::rendered();
    list(&sandbox, "first.csv", |row| row / 3 % 3 == 0 || row == 3);
    list(&sandbox, "rest.csv", |row| row / 3 % 3 > 0 && row > 3);
    list(&sandbox, "all.csv", |_| true);
    list(&sandbox, "kept.csv", |row| row / 3 % 3 > 0);
    sandbox.ok(&format!("train first.csv -o first {SMALL}"));
    sandbox.ok("train all.csv -o all --from first");
    sandbox.ok("teach rest.csv --model first -o taught");
    assert_same_answers(&sandbox, ["taught", "all"]);

    let shown = |model: &str| sandbox.json(&format!("inspect {model}")).remove(0);
    let labels = shown("taught")["labels"].as_array().unwrap().clone();
    let first = &OBJECTS.rows().swap_remove(0).label.unwrap();
    sandbox.ok("teach all.csv --model taught -o taught");
    assert_eq!(
        (labels.len(), &shown("taught")["views"][first]),
        (3, &json!(6)),
        "views count once"
    );

    sandbox.ok("train kept.csv -o kept --from first");
    sandbox.ok(&format!("forget {first} --model taught -o taught"));
    assert_eq!(
        shown("taught")["labels"],
        Value::from_iter(labels.into_iter().filter(|own| own != first))
    );
    assert_same_answers(&sandbox, ["taught", "kept"]);
    let before = sandbox.read("taught");
    sandbox.fails(&format!("forget {first} --model taught -o taught"), 1, &["no class", first]);
    sandbox.fails("teach rest.csv --model taught -o rest.csv", 1, &["would overwrite"]);
    assert!(before == sandbox.read("taught"));
}

#[test]
fn objects_can_be_taught_one_by_one() {
    let sandbox = Sandbox::rendered();
    list(&sandbox, "one.csv", |row| row / 3 % 3 == 0);
    sandbox.ok(&format!("train one.csv -o model {SMALL}"));
    let frame = |row| {
        format!(
            "--color {} --depth {}",
            Sandbox::image(row, "crop"),
            Sandbox::image(row, "depthcrop")
        )
    };
    sandbox.fails(&format!("teach {} -m model -o model", frame(3)), 1, &["no label"]);
    sandbox.ok(&format!("teach {} --label new -m model -o model", frame(3)));
    assert_eq!(sandbox.json(&format!("predict {} -m model", frame(4)))[0]["label"], "new");
    let before = Model::load(sandbox.join("model")).unwrap();
    sandbox.ok(&format!("teach {} --label renamed -m model -o model", frame(3)));
    sandbox.ok(&format!(
        "teach {} --label renamed -m model -o model --intrinsics 600,600,320,240",
        frame(4)
    ));
    let after = Model::load(sandbox.join("model")).unwrap();
    assert_eq!(
        (before.labels().len(), after.labels()),
        (2, &["mug", "renamed"].map(String::from)[..])
    );
    assert_eq!(before.features.camera(), after.features.camera());
}

#[test]
fn a_model_is_tested_as_it_would_be_after_its_training() {
    let sandbox = Sandbox::trained();
    let [own, anew] = ["--model model", SMALL]
        .map(|how| sandbox.json(&format!("eval objects/manifest.csv {how}")).remove(0));
    assert!(["accuracy", "train", "test"].iter().all(|key| own[key] == anew[key]), "{own} {anew}");
    sandbox.fails("eval objects/manifest.csv --model model --gaussians 3", 2, &["--gaussians"]);
    let [color, depth] = ["crop", "depthcrop"].map(|role| Sandbox::image(0, role));
    sandbox.write(
        "leak.csv",
        format!("color,depth,label,split\n{color},{depth},mug,train\n{color},{depth},mug,test\n"),
    );
    assert!(
        sandbox.json("eval leak.csv --model model")[0]["caveats"].to_string().contains("training")
    );
    sandbox.write("other.csv", format!("color,label\n{},other\n", Sandbox::image(0, "crop")));
    sandbox.fails("eval other.csv --model model", 1, &["nothing to test"]);
}

#[test]
fn compact_vectors_find_the_same_object_and_outlast_teaching() {
    let (sandbox, rows) = (Sandbox::trained(), OBJECTS.rows());
    let vectors = sandbox.encode("objects/manifest.csv --model model --compact");
    let mut cosines = vectors.dot(&vectors.t());
    assert!(vectors.ncols() <= 1024 && cosines.diag().iter().all(|own| (own - 1.0).abs() < 1e-5));
    cosines.diag_mut().fill(-1.0);
    let nearest =
        |row: usize| (0..27).max_by(|&a, &b| cosines[(row, a)].total_cmp(&cosines[(row, b)]));
    let found = (0..27).filter(|&row| rows[nearest(row).unwrap()].instance == rows[row].instance);
    assert!(found.count() >= 24);
    sandbox.ok(&format!("forget {} --model model -o model", rows[0].label.as_ref().unwrap()));
    assert_eq!(sandbox.encode("objects/manifest.csv --model model --compact"), vectors);
}
