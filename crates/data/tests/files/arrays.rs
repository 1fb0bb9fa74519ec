//! Descriptor sets and mixtures in NumPy's files.

use cfk_core::{DescriptorSet, Result};
use cfk_data::{Kind, read_gmm};
use half::f16;
use ndarray::array;

use crate::{Folder, assert_refused, floats, npy, npz};

fn sets(bytes: &[u8]) -> Result<Vec<DescriptorSet<'static>>> {
    let folder = Folder::new();
    folder.write("input.npy", bytes);
    let data = folder.open("input.npy", Kind::Sets)?;
    data.rows.iter().map(|row| data.set(row)).collect()
}

#[track_caller]
fn check(bytes: &[u8], expected: &[&[f32]]) {
    assert_eq!(
        sets(bytes).unwrap().iter().map(DescriptorSet::values).collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn every_type_and_byte_order_gives_the_same_value() {
    let little: [(&str, &[u8]); 7] = [
        ("u1", &[20]),
        ("i2", &20_i16.to_le_bytes()),
        ("u4", &20_u32.to_le_bytes()),
        ("i8", &20_i64.to_le_bytes()),
        ("f2", &f16::from_f32(20.0).to_le_bytes()),
        ("f4", &20_f32.to_le_bytes()),
        ("f8", &20_f64.to_le_bytes()),
    ];
    for (kind, bytes) in little {
        check(&npy(&format!("<{kind}"), "1, 1", bytes), &[&[20.0]]);
        let reversed: Vec<u8> = bytes.iter().rev().copied().collect();
        check(&npy(&format!(">{kind}"), "1, 1", &reversed), &[&[20.0]]);
    }
}

#[test]
fn a_batch_is_its_sets_in_either_memory_order_and_any_container() {
    let expected: &[&[f32]] = &[&[0.0, 1.0, 2.0, 3.0], &[4.0, 5.0, 6.0, 7.0]];
    for array in [
        npy("|u1", "2, 2, 2", &[0, 1, 2, 3, 4, 5, 6, 7]),
        npy("|u1 F", "2, 2, 2", &[0, 4, 2, 6, 1, 5, 3, 7]),
    ] {
        check(&array, expected);
        check(&npz(false, &[("any", array.clone())]), expected);
        check(&npz(true, &[("any", array)]), expected);
    }
}

#[test]
fn a_large_item_is_read_from_its_own_place() {
    let values: Vec<f32> = (0..200_000).map(|value| value as f32).collect();
    check(&npy("<f4", "2, 1000, 100", &floats(&values)), &[&values[..100_000], &values[100_000..]]);
}

#[test]
fn sets_of_unequal_size_keep_the_order_of_their_archive() {
    let arrays = [("set10", npy("|u1", "2, 1", &[1, 2])), ("set0", npy("|u1", "1, 1", &[3]))];
    check(&npz(false, &arrays), &[&[1.0, 2.0], &[3.0]]);
}

#[test]
fn arrays_with_unlike_names_are_not_a_batch() {
    let file = |name| {
        npz(false, &[("normals", npy("|u1", "1, 1", &[1])), (name, npy("|u1", "1, 1", &[2]))])
    };
    check(&file("vertices"), &[&[2.0]]);
    check(&file("pos"), &[&[2.0]]);
    assert_refused(sets(&file("corners")), &["normals [1, 1], corners [1, 1]"]);
}

#[test]
fn a_mask_weighs_descriptors_and_hides_padding() {
    let values = npy("<f4", "2, 2, 1", &floats(&[1.0, 2.0, 3.0, f32::NAN]));
    let file = npz(true, &[("descriptors", values), ("mask", npy("|b1", "2, 2", &[1, 1, 1, 0]))]);
    let second = &sets(&file).unwrap()[1];
    assert_eq!(
        (second.values(), second.weights().unwrap().to_vec()),
        (&[3.0, 0.0][..], vec![1.0, 0.0])
    );
}

#[test]
fn a_manifest_gives_a_set_its_weights() {
    let folder = Folder::new();
    folder.write("a.npy", npy("|u1", "2, 1", &[1, 2]));
    folder.write("w.npy", npy("<f4", "2,", &floats(&[0.5, 2.0])));
    folder.write("list.csv", "path,weights\na.npy,w.npy");
    let data = folder.open("list.csv", Kind::Sets).unwrap();
    assert_eq!(data.set(&data.rows[0]).unwrap().total_weight(), 2.5);
    let clouds = folder.open("list.csv", Kind::Clouds).unwrap();
    assert_refused(clouds.cloud(&clouds.rows[0]), &["a.npy", "no weights"]);
}

#[test]
fn unusable_arrays_are_refused_by_name() {
    let unclear =
        [("keypoints", npy("|u1", "1, 2", &[0; 2])), ("sift", npy("|u1", "1, 3", &[0; 3]))];
    let mut altered = npz(true, &[("a", npy("|u1", "1, 1", &[1]))]);
    altered.truncate(altered.len() - 30);
    for (bytes, cause) in [
        (npy("<f4", "0, 3", &[]), "empty"),
        (npy("<f4", "99999999999, 0, 3", &[]), "empty"),
        (npy("<f4", "2, 1", &floats(&[0.0, f32::NAN])), "row 1"),
        (npy("<f4", "3,", &[0; 12]), "[N, D]"),
        (npy("<f4", "4000000000, 4000000000, 80", &[0; 12]), "more than its"),
        (npy("|u1", "1, 9000", &[0; 9000]), "limit"),
        (npy("|O", "2,", b"pickle"), "pickled"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "cut short"),
        (npz(false, &unclear), "keypoints [1, 2], sift [1, 3]"),
        (altered, "damaged"),
    ] {
        assert_refused(sets(&bytes), &["input.npy", cause]);
    }
}

#[test]
fn mixtures_are_read_under_other_tools_names() {
    let folder = Folder::new();
    let read = |names: [&str; 3], shape, variances: Vec<u8>| {
        let arrays = [
            npy("<f4", "2,", &floats(&[0.25, 0.75])),
            npy("|u1", shape, &[1, 2, 3, 4, 5, 6]),
            variances,
        ];
        read_gmm(
            &folder
                .write("gmm.npz", npz(false, &names.into_iter().zip(arrays).collect::<Vec<_>>())),
        )
    };
    let (sklearn, vlfeat) =
        (["weights_", "means_", "covariances_"], ["priors", "means", "covariances"]);
    let diagonal = read(vlfeat, "2, 3", npy("|u1", "2, 3", &[7, 7, 7, 8, 8, 8])).unwrap();
    assert_eq!(diagonal.means(), array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    assert_eq!(read(sklearn, "2, 3", npy("|u1", "2,", &[7, 8])).unwrap(), diagonal);
    assert_refused(read(vlfeat, "3, 2", npy("|u1", "3, 2", &[1; 6])), &["gmm.npz", "3×2", "2×3"]);
    assert_refused(read(sklearn, "2, 3", npy("|u1", "2, 3, 3", &[1; 18])), &["diagonal"]);
}

#[cfg(unix)]
#[test]
fn the_last_of_more_than_four_billion_values_is_read() {
    use std::os::unix::fs::FileExt;
    let (folder, header) = (Folder::new(), npy("|u1", "4097, 1024, 1024", &[]));
    // The file is sparse, and takes no room.
    let file = std::fs::File::options().write(true).open(folder.write("a.npy", &header)).unwrap();
    file.write_all_at(&[7], header.len() as u64 + (4097 << 20) - 1).unwrap();
    let data = folder.open("a.npy", Kind::Sets).unwrap();
    assert_eq!(data.set(&data.rows[4096]).unwrap().values().last(), Some(&7.0));
}

#[test]
fn the_array_is_the_one_that_the_method_needs() {
    let table = |columns: usize, value| npy("|u1", &format!("1, {columns}"), &vec![value; columns]);
    let file =
        |name, places, columns| npz(false, &[(places, table(columns, 9)), (name, table(4, 1))]);
    check(&file("feats", "coords", 2), &[&[1.0; 4]]);
    check(&file("embeddings", "xyz", 3), &[&[1.0; 4]]);
    check(&file("x", "pos", 3), &[&[1.0; 4]]);
    assert_refused(sets(&file("fpfh", "points", 3)), &["points [1, 3], fpfh [1, 4]"]);
    assert_refused(sets(&file("attention", "coords", 2)), &["coords [1, 2], attention [1, 4]"]);
    assert_refused(sets(&file("features", "descriptors", 8)), &["descriptors [1, 8], features"]);
    let columns = [("keypoints", npy("|u1", "4, 2", &[0; 8])), ("descriptors", table(4, 1))];
    assert_refused(sets(&npz(false, &columns)), &["1×4", "transpose"]);

    let folder = Folder::new();
    folder.write("a.npz", file("features", "points", 3));
    let clouds = folder.open("a.npz", Kind::Clouds).unwrap();
    assert_eq!(clouds.points(&clouds.rows[0]).unwrap(), [[9.0; 3]]);
}

#[test]
fn a_batch_brings_its_labels() {
    let folder = Folder::new();
    let labels = |labels: Vec<u8>| {
        let arrays = [("data", npy("|u1", "2, 1, 3", &[1; 6])), ("label", labels)];
        folder.write("set/chair.npz", npz(false, &arrays));
        let rows = folder.open("set", Kind::Clouds).unwrap().rows;
        Vec::from_iter(rows.into_iter().map(|row| row.label.unwrap()))
    };
    assert_eq!(labels(npy("|u1", "2,", &[4, 5])), ["4", "5"]);
    assert_eq!(labels(npy("<U2", "2,", b"a\0\0\0b\0\0\0c\0\0\0\0\0\0\0")), ["ab", "c"]);
    assert_eq!(labels(npy("|u1", "2,", &[4, 4])), ["chair", "chair"]);
}
