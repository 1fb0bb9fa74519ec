//! HDF5 files as h5py writes them.

use cfk_data::{Dataset, Kind, ReadOptions, Split};

use crate::{Folder, assert_refused, sample};

fn open(name: &str, kind: Kind) -> Dataset {
    Dataset::open(&sample(name).into(), kind, ReadOptions::default()).unwrap()
}

#[test]
fn a_compressed_batch_gives_its_clouds_and_labels() {
    for (name, labels, split) in [
        ("shapes_train0.h5", ["7", "30", "7"], Some(Split::Train)),
        ("named.hdf5", ["cup", "bowl", "café"], None),
    ] {
        let data = open(name, Kind::Clouds);
        assert_eq!(
            Vec::from_iter(data.rows.iter().map(|row| row.label.as_deref().unwrap())),
            labels
        );
        assert_eq!(data.rows[2].split, split);
        let values = data.rows.iter().flat_map(|row| data.points(row).unwrap().into_flattened());
        assert_eq!(Vec::from_iter(values), Vec::from_iter((0..36).map(f64::from)), "{name}");
    }
}

#[test]
fn features_are_read_and_their_places_are_not() {
    let data = open("patches.h5", Kind::Sets);
    assert_eq!(
        data.set(&data.rows[0]).unwrap().values(),
        (0..10_u8).map(f32::from).collect::<Vec<_>>()
    );
    let data = open("patches.h5", Kind::Clouds);
    assert_refused(data.cloud(&data.rows[0]), &["coords [2, 2], features [2, 5]"]);
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let (folder, bytes) = (Folder::new(), std::fs::read(sample("patches.h5")).unwrap());
    for length in [4, 200, bytes.len() - 1] {
        folder.write("a.h5", &bytes[..length]);
        let data = folder.open("a.h5", Kind::Sets).unwrap();
        assert_refused(data.set(&data.rows[0]), &["a.h5", "cut short"]);
    }
}
