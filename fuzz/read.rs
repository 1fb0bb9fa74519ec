//! Gives each input to the reader that `FORMAT` names, as a file. Any error is a pass.

#![no_main]

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use cfk_core::memory;
use cfk_data::{Dataset, Images, Kind, ReadOptions, Source};

static FORMAT: LazyLock<String> =
    LazyLock::new(|| env::var("FORMAT").expect("FORMAT names the reader; see fuzz/run"));

/// Large inputs are slow, and an allocation far past this is a finding.
const MEMORY: usize = 128 << 20;
const PICTURE: &str = "P2 2 2 255 0 0 0 0 ";

libfuzzer_sys::fuzz_target!(init: set_up(), |bytes: &[u8]| memory::within(MEMORY, || read(bytes)));

fn set_up() {
    // libFuzzer's hook would end the process even at a panic that the reader turns into an error.
    cfk_data::silence_contained_panics();
    // Handing work to other threads would cost more than the parsing.
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
}

fn read(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let save = |name: &str| -> PathBuf {
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        path
    };
    match FORMAT.as_str() {
        "manifest" => drop(open(&save("list.csv").into(), Kind::Frames)),
        "coco" => {
            fs::write(folder.path().join("a.pgm"), PICTURE).unwrap();
            drop(open(&save("boxes.json").into(), Kind::Frames));
        }
        "yolo" => {
            // Each input is tried as an image's boxes, and as either list of classes.
            fs::write(folder.path().join("a.pgm"), PICTURE).unwrap();
            for name in ["a.txt", "classes.txt", "data.yaml"] {
                fs::write(folder.path().join("a.txt"), "0 0.5 0.5 1 1").unwrap();
                fs::write(folder.path().join("classes.txt"), "cup").unwrap();
                save(name);
                drop(open(&folder.path().into(), Kind::Frames));
            }
        }
        "model" => drop(cfk_model::Model::from_bytes(bytes)),
        "camera" => drop(cfk_data::read_intrinsics(&save("camera"))),
        "trials" => drop(cfk_data::read_trials(&save("trials"))),
        "image" => {
            // A .bin is an xyz image; the others are known by their contents.
            let is_xyz = bytes.get(8..12) == Some(&[3, 0, 0, 0]);
            read_images(&save(if is_xyz { "image.bin" } else { "image" }));
        }
        "npy" | "npz" | "h5" => {
            let path = save(&format!("array.{}", *FORMAT));
            drop(cfk_data::read_gmm(&path));
            read_images(&path);
            read_items(&path, Kind::Sets);
            read_items(&path, Kind::Clouds);
        }
        "pcd" => {
            let path = save("cloud.pcd");
            read_images(&path);
            read_items(&path, Kind::Clouds);
        }
        extension => read_items(&save(&format!("cloud.{extension}")), Kind::Clouds),
    }
}

fn open(source: &Source, kind: Kind) -> Option<Dataset> {
    let columns = (*FORMAT == "bin").then_some(4);
    Dataset::open(source, kind, ReadOptions { mesh_samples: 8, columns, ..ReadOptions::default() })
        .ok()
}

fn read_items(path: &Path, kind: Kind) {
    let Some(data) = open(&path.into(), kind) else { return };
    for row in data.rows.iter().take(4) {
        if kind == Kind::Sets { drop(data.set(row)) } else { drop(data.cloud(row)) }
    }
}

fn read_images(path: &Path) {
    let file = || Some(path.to_owned());
    for (color, depth, mask) in [(file(), None, file()), (None, file(), None)] {
        let data = open(&Source::Frame { color, depth, mask }, Kind::Frames).unwrap();
        drop(data.frame(&data.rows[0], Images::Both));
    }
}
