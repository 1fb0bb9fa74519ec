//! Features, their index, and rendered collections.

use cfk_core::GridSettings;
use cfk_model::{Features, Part};
use std::collections::BTreeSet;
use std::fs;

use cfk_core::Progress;
use cfk_data::render::Collection;
use cfk_data::{Dataset, Dtype, FeatureWriter, Images, Kind, Row, Split, read_trials, write_npy};
use ndarray::array;

use crate::{Folder, assert_refused};

fn read_back(folder: &Folder, name: &str) -> ndarray::Array2<f32> {
    let data = folder.open(name, Kind::Sets).unwrap();
    data.set(&data.rows[0]).unwrap().rows().to_owned()
}

/// One part of `len` columns.
fn parts(len: usize) -> Vec<Part<'static>> {
    static FEATURES: Features = Features::Grid(GridSettings { grid: 2 });
    let mut parts = FEATURES.parts();
    parts[0].columns = 0..len;
    parts
}

#[test]
fn features_have_the_rows_that_were_pushed_and_an_index_of_text() {
    for dtype in [Dtype::F32, Dtype::F16] {
        let folder = Folder::new();
        let mut writer = FeatureWriter::create(&folder.path("a.npy"), &parts(2), dtype, 5).unwrap();
        let row = |name: &str, label: &str| Row {
            name: name.into(),
            label: Some(label.into()),
            ..Row::default()
        };
        writer.push(&row("a,b.png", "=1+1"), &[1.0, -0.5]).unwrap();
        assert_refused(writer.push(&row("short.png", ""), &[1.0]), &["short.png"]);
        writer.push(&row("@c.png", "-1"), &[0.25, 3.0]).unwrap();
        assert_eq!(writer.finish().unwrap(), 2);
        assert_eq!(read_back(&folder, "a.npy"), array![[1.0, -0.5], [0.25, 3.0]]);
        let index = fs::read_to_string(folder.path("a.index.csv")).unwrap();
        assert_eq!(
            index,
            "row,input,label,instance,split\n0,\"a,b.png\",'=1+1,,\n1,'@c.png,-1,,\n"
        );
    }
}

#[test]
fn an_unfinished_or_impossible_output_leaves_the_old_one() {
    let folder = Folder::new();
    let (path, old) = (folder.path("a.npy"), array![[1.0, 2.0], [3.0, 4.0]]);
    write_npy(&path, old.t().into_dyn()).unwrap();
    let mut writer = FeatureWriter::create(&path, &parts(1), Dtype::F16, 1).unwrap();
    writer.push(&Row::default(), &[1.0]).unwrap();
    assert_refused(writer.push(&Row::default(), &[1e6]), &["float16"]);
    drop(writer);
    assert_refused(
        FeatureWriter::create(&path, &parts(1 << 28), Dtype::F32, 1 << 28),
        &["a.npy", "free"],
    );
    assert_refused(
        FeatureWriter::create(&folder.path("no/a.npy"), &parts(1), Dtype::F32, 1),
        &["cannot be written"],
    );
    assert_eq!(read_back(&folder, "a.npy"), old.t());
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 1);
}

#[test]
fn a_written_collection_reads_back_as_it_was_rendered() {
    let collection = Collection { categories: 14, instances: 29, frames: 60, seed: 3 };
    let folder = Folder::new();
    collection.write(&folder.path(""), Progress::default()).unwrap();
    let rendered = Dataset::rendered(collection).unwrap();
    for stored in ["", "manifest.csv"].map(|name| folder.open(name, Kind::Frames).unwrap()) {
        assert_eq!(stored.rows.len(), 60);
        for row in &rendered.rows {
            let file = format!("{}_crop.png", row.name);
            let twin = stored
                .rows
                .iter()
                .find(|twin| twin.files().any(|path| path.ends_with(&file)))
                .unwrap();
            assert_eq!((&twin.label, &twin.instance), (&row.label, &row.instance));
            let [a, b] = [rendered.frame(row, Images::Both), stored.frame(twin, Images::Both)]
                .map(Result::unwrap);
            assert_eq!((a.color, a.depth, a.mask, a.corner), (b.color, b.depth, b.mask, b.corner));
        }
    }
    let trials = read_trials(&folder.path("testinstance_ids.txt")).unwrap();
    assert_eq!(trials.iter().map(Vec::len).collect::<Vec<_>>(), [14; 10]);
}

#[test]
fn a_collection_of_washingtons_size_holds_out_one_object_of_each_category() {
    let rows = Collection { categories: 51, instances: 300, frames: 41_877, seed: 0 }.rows();
    let distinct = |part: fn(&Row) -> Option<&String>| {
        rows.iter().filter_map(part).collect::<BTreeSet<_>>().len()
    };
    assert_eq!(distinct(|row| Some(&row.name)), 41_877);
    assert_eq!(distinct(|row| row.instance.as_ref()), 300);
    assert_eq!(distinct(|row| row.label.as_ref().filter(|_| row.split == Some(Split::Train))), 51);
    assert_eq!(
        distinct(|row| row.instance.as_ref().filter(|_| row.split == Some(Split::Test))),
        51
    );
}

#[test]
fn runs_that_finish_together_leave_the_files_of_one() {
    let folder = Folder::new();
    for _ in 0..20 {
        let ready = std::sync::Barrier::new(3);
        let run = |number: u8| {
            let path = folder.path("a.npy");
            let mut writer = FeatureWriter::create(&path, &parts(1), Dtype::F32, 1).unwrap();
            let row = Row { name: format!("run {number}"), ..Row::default() };
            writer.push(&row, &[number.into()]).unwrap();
            ready.wait();
            writer.finish().unwrap();
        };
        std::thread::scope(|scope| {
            (0..3).for_each(|number| drop(scope.spawn(move || run(number))))
        });
        let index = fs::read_to_string(folder.path("a.index.csv")).unwrap();
        assert!(index.contains(&format!("run {}", read_back(&folder, "a.npy")[[0, 0]])), "{index}");
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 3);
    }
}

#[test]
#[cfg(unix)]
fn an_output_is_written_through_links_to_nothing() {
    let (folder, values) = (Folder::new(), array![[1.0, 2.0]]);
    let link = |name, target| std::os::unix::fs::symlink(target, folder.path(name)).unwrap();
    link("out", "disk/run");
    link("a.npy", "b.npy");
    link("b.npy", "out/c.npy");
    link("circle.npy", "circle.npy");
    cfk_model::create_folder(&folder.path("out/")).unwrap();
    write_npy(&folder.path("a.npy"), values.view().into_dyn()).unwrap();
    assert_eq!(read_back(&folder, "disk/run/c.npy"), values);
    assert!(folder.path("a.npy").is_symlink() && folder.path("b.npy").is_symlink());
    assert_refused(write_npy(&folder.path("circle.npy"), values.view().into_dyn()), &["written"]);
}
