//! The same three points in every cloud format, and clouds that are damaged.

use std::io::Cursor;

use cfk_core::{Cloud, Intrinsics, Result, Setting, memory};
use cfk_data::{Dataset, Kind, Layout, ReadOptions};
use laz::{LasZipCompressor, LazItemRecordBuilder, LazVlrBuilder};

use crate::{Folder, assert_refused, floats, npy, utf16};

const POINTS: [[f32; 3]; 3] = [[1.5, 2.0, -3.0], [4.0, 5.25, 6.0], [7.0, 8.0, 9.0]];
const LINES: &str = "1.5 2 -3\n4 5.25 6\n7 8 9\n";
const PCD: &str = "# .PCD\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nPOINTS 3\nDATA";

fn open(name: &str, bytes: impl AsRef<[u8]>, options: ReadOptions) -> (Folder, Dataset) {
    let folder = Folder::new();
    let data = Dataset::open(&folder.write(name, bytes).into(), Kind::Clouds, options).unwrap();
    (folder, data)
}

fn points(name: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<[f64; 3]>> {
    let (_folder, data) = open(name, bytes, ReadOptions::default());
    data.points(&data.rows[0])
}

#[track_caller]
fn check(name: &str, bytes: impl AsRef<[u8]>) {
    let shown = String::from_utf8_lossy(bytes.as_ref()).into_owned();
    assert_eq!(
        points(name, bytes).expect(&shown),
        POINTS.map(|point| point.map(f64::from)),
        "{shown}"
    );
}

fn ply(format: &str, vertices: usize, body: &[u8]) -> Vec<u8> {
    let header = format!(
        "ply\r\nformat {format} 1.0\r\nelement face 1\r\nproperty list uchar uchar vertex_indices\r\n\
         element vertex {vertices}\r\nproperty float x\r\nproperty float y\r\nproperty float z\r\nend_header\r\n"
    );
    [header.as_bytes(), body].concat()
}

fn las(point_format: u8, is_compressed: bool, claimed: u32) -> Vec<u8> {
    flagged_las(point_format, is_compressed, claimed, 0)
}

/// The second point has the given `flags`.
fn flagged_las(point_format: u8, is_compressed: bool, claimed: u32, flags: u8) -> Vec<u8> {
    let items = LazItemRecordBuilder::default_for_point_format_id(point_format, 0).unwrap();
    let layout = LazVlrBuilder::new(items).with_fixed_chunk_size(2).build();
    let size = layout.items_size() as usize;
    let mut file = vec![0; 227 + 54];
    layout.write_to(&mut file).unwrap();
    let start = file.len();
    for (offset, field) in [
        (0, &b"LASF"[..]),
        (94, &[227]),
        (96, &(start as u32).to_le_bytes()),
        (100, &[1]),
        (104, &[point_format | u8::from(is_compressed) << 7, size as u8]),
        (107, &claimed.to_le_bytes()),
        (131, &[0.25, 0.25, 0.25, 1.0, 1.0, 1.0].map(f64::to_le_bytes).concat()),
        (229, b"laszip encoded"),
        (247, &[(start - 281) as u8]),
    ] {
        file[offset..][..field.len()].copy_from_slice(field);
    }
    let record = |point: [f32; 3]| {
        [
            point.map(|value| (4.0 * (value - 1.0)) as i32).map(i32::to_le_bytes).concat(),
            vec![0; size - 12],
        ]
        .concat()
    };
    let mut records = POINTS.map(record).concat();
    records[size + 15] = flags;
    if !is_compressed {
        return [file, records].concat();
    }
    let mut output = Cursor::new(file);
    output.set_position(start as u64);
    let mut compressor = LasZipCompressor::new(output, layout).unwrap();
    compressor.compress_many(&records).unwrap();
    compressor.done().unwrap();
    compressor.into_inner().into_inner()
}

#[test]
fn every_format_gives_the_same_points() {
    let little = floats(POINTS.as_flattened());
    let big: Vec<u8> = POINTS.as_flattened().iter().flat_map(|value| value.to_be_bytes()).collect();
    let by_axis = floats(&[1.5, 4.0, 7.0, 2.0, 5.25, 8.0, -3.0, 6.0, 9.0]);
    let prefixed =
        |word: &str| LINES.lines().map(|line| format!("{word} {line}\n")).collect::<String>();
    check("a.PLY", ply("ascii", 3, format!("3 0 1 2\n{LINES}").as_bytes()));
    check("a.ply", ply("binary_little_endian", 3, &[&[3, 0, 1, 2], &little[..]].concat()));
    check("a.ply", ply("binary_big_endian", 3, &[&[3, 0, 1, 2], &big[..]].concat()));
    check(
        "a.pcd",
        format!("{} ascii\n{LINES}nan nan nan", PCD.replace("POINTS 3", "WIDTH 2\nHEIGHT 2")),
    );
    check("a.pcd", [format!("{PCD} binary\n").as_bytes(), &little].concat());
    let compressed = [&[38, 0, 0, 0, 36, 0, 0, 0, 31], &by_axis[..32], &[3], &by_axis[32..]];
    check(
        "a.pcd",
        [format!("{PCD} binary_compressed\n").as_bytes(), &compressed.concat()].concat(),
    );
    check("a.off", format!("OFF3 1 0\n{LINES}3 0 1 2"));
    check("a.off", format!("COFF\n# a comment\n\n3 1 0\n{LINES}3 0 1 2 255 0 0"));
    check("a.obj", format!("{}vn 0 0 1\nf 1//1 -2//1 \\\n3//1", prefixed("v")));
    check(
        "a.stl",
        format!(
            "solid a\nfacet normal 0 0 1\nouter loop\n{}endloop\nendfacet\nendsolid",
            prefixed("vertex")
        ),
    );
    check(
        "a.stl",
        [format!("{:80}", "solid").as_bytes(), &[1, 0, 0, 0], &[0; 12], &little, &[0; 2]].concat(),
    );
    check("a.pcd.bin", POINTS.map(|[x, y, z]| floats(&[x, y, z, 9.0, 9.0])).concat());
    check("a.npy", npy("<f4 F", "3, 3", &by_axis));
    check("a.npy", npy("[('x', '<f4'), ('y', '<f4'), ('z', '<f4')]", "3,", &little));
    check("a.las", las(1, false, 3));
    check("a.laz", las(1, true, 3));
    check("a.laz", las(7, true, 3));
}

#[test]
fn tables_as_people_save_them_give_the_same_points() {
    for table in [
        LINES,
        "3\n1.5 2 -3 0\n4 5.25 6 0\n7 8 9 0",
        "\u{feff}X,Y,Z\r\n1.5, 2, -3\r\n,,\r\n4,5.25,6\r\n7,8,9\r\n\r\n",
        "Survey of 2024;;\n Z ; y ; X \nm;m;m\n-3;2;1,5\n6;5,25;4\n9;8;7",
        "\tx (m)\ty (m)\tz (m)\n0\t1.5\t2\t-3\n1\t4\t5.25\t6\n2\t7\t8\t9",
        "Survey 2024 03\nX,Y,Z\n1.5,2,-3\n4,5.25,6\n7,8,9",
        "2024,,\nx,y,z\n1.5,2,-3\n4,5.25,6\n7,8,9",
        "//X Y Z color\n1,5 2 -3 red\n# checked\n4 5,25 6 red\n7 8 9 red",
        "name,x,y,z\r\"a,b\",\"1.5\",2,-3\rc,4,5.25,6\rd,7,8,9",
    ] {
        check("a.csv", table);
        check("a.txt", utf16(table.trim_start_matches('\u{feff}')));
    }
}

#[test]
fn damaged_and_ambiguous_clouds_are_refused() {
    for (name, bytes, cause) in [
        ("a.xyz", "1 2 3\n4 5".into(), "line 2"),
        ("a.csv", "1,2,x\n4,5,6".into(), "line 1"),
        ("a.csv", "1,2,3\n#DIV/0!,5,6".into(), "#DIV/0!"),
        ("a.csv", "x,y,z\n1,5,2,5,3,5".into(), "6 values"),
        ("a.csv", "1,234;2,345;3".into(), "decimals or thousands"),
        ("a.csv", "id,a,b,c\n1,2,3,4".into(), "does not name columns"),
        ("a.csv", "x_n,y_n,z_n,x_pos,y_pos,z_pos\n0,0,1,1,2,3".into(), "does not name columns"),
        ("a.csv", "0,1,2\n1.5,2,3".into(), "pandas"),
        ("a.pts", format!("4\n{LINES}").into(), "claims 4 points"),
        ("a.xyz", "nan nan nan".into(), "no finite points"),
        ("a.off", format!("OFF\n3 1 0\n{LINES}3 0 1 3").into(), "vertex 3"),
        ("a.off", "OFF\n200000000 0 0\n".into(), "cut short"),
        ("a.stl", "solid a\nvertex 1 2 3".into(), "cut short"),
        ("a.stl", [&[0; 80][..], &[0, 0, 0, 1]].concat(), "cut short"),
        ("a.ply", ply("binary_little_endian", 200_000_000, &[0; 40]), "cut short"),
        ("a.ply", ply("ascii", 1 << 40, b"0"), "limit"),
        ("a.pcd", format!("{PCD} binary\n0").into(), "cut short"),
        (
            "a.pcd",
            [format!("{PCD} binary_compressed\n").as_bytes(), &[0, 0, 0, 0, 0, 0, 0, 255]].concat(),
            "cut short",
        ),
        ("a.las", las(1, false, 200_000_000), "cut short"),
        ("a.laz", las(7, true, 200_000_000), "claims"),
        ("a.npy", npy("|u1", "20, 20", &[1; 400]), "3 to 16 columns"),
        ("a.bin", vec![0; 20], "how many float32 columns"),
        ("a.csv", "700,".repeat(40).into(), "depth image"),
        (
            "a.txt",
            String::from_iter((0..8).map(|row| format!("{row} 5 6 7\n"))).into(),
            "rows' numbers",
        ),
    ] {
        assert_refused(points(name, bytes), &[name, cause]);
    }
}

#[test]
fn compressed_pcd_repeats_earlier_bytes() {
    // One float, then 32 bytes copied from four bytes back.
    let body = [&[8, 0, 0, 0, 36, 0, 0, 0, 3], &floats(&[2.5])[..], &[7 << 5, 23, 3]].concat();
    let file = [format!("{PCD} binary_compressed\n").as_bytes(), &body].concat();
    assert_eq!(points("a.pcd", file).unwrap(), [[2.5; 3]; 3]);
}

#[test]
fn the_columns_of_a_scan_can_be_given() {
    let values: Vec<f32> = (0..12).map(|value| value as f32).collect();
    let (_folder, data) =
        open("a.bin", floats(&values), ReadOptions { columns: Some(6), ..ReadOptions::default() });
    assert_eq!(data.points(&data.rows[0]).unwrap(), [[0.0, 1.0, 2.0], [6.0, 7.0, 8.0]]);
}

#[test]
fn map_coordinates_give_the_cloud_at_the_origin() {
    let cloud = |east: f64, north: f64| {
        let line = |[x, y, z]: [f32; 3]| {
            format!("{} {} {z}\n", f64::from(x) / 64.0 + east, f64::from(y) / 64.0 + north)
        };
        let (_folder, data) = open("a.xyz", POINTS.map(line).concat(), ReadOptions::default());
        data.cloud(&data.rows[0]).unwrap().points().to_vec()
    };
    assert_eq!(cloud(665_187.0, 5_648_349.0), cloud(0.0, 0.0));
}

#[test]
fn meshes_are_sampled_by_area_and_by_seed() {
    // The triangle at z = 9 has three times the area of the one at z = 0.
    let mesh = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 9\nv 3 0 9\nv 0 1 9\nf 1 2 3\nf 4 5 6";
    let sample = |seed| {
        let (_folder, data) =
            open("a.obj", mesh, ReadOptions { mesh_samples: 400, seed, ..ReadOptions::default() });
        data.cloud(&data.rows[0]).unwrap().points().to_vec()
    };
    assert_eq!(sample(1).iter().filter(|point| point[2] > 0.0).count(), 300);
    assert_eq!(sample(1), sample(1));
    assert_ne!(sample(1), sample(2));
}

#[test]
fn a_depth_image_is_a_cloud_in_metres() {
    let intrinsics = Some(Intrinsics { fx: 100.0, fy: 50.0, cx: 0.0, cy: 0.0 });
    let image = b"P2 2 2 65535 1000 0 0 2000 ";
    let (_folder, data) =
        open("a.pgm", image, ReadOptions { intrinsics, ..ReadOptions::default() });
    assert_eq!(data.points(&data.rows[0]).unwrap(), [[0.0, 0.0, 1.0], [0.02, 0.04, 2.0]]);
}

#[test]
fn points_that_mean_no_reading_are_left_out() {
    for (name, format, is_compressed, withheld) in [
        ("a.las", 1, false, 0x80),
        ("a.las", 7, false, 4),
        ("a.laz", 1, true, 0x80),
        ("a.laz", 7, true, 4),
    ] {
        let found = points(name, flagged_las(format, is_compressed, 3, withheld)).unwrap();
        assert_eq!(found, [[1.5, 2.0, -3.0], [7.0, 8.0, 9.0]], "{name}, format {format}");
    }
    let cloud = |name, text: String| {
        let (_folder, data) =
            open(name, text, ReadOptions { mesh_samples: 0, ..ReadOptions::default() });
        data.cloud(&data.rows[0]).unwrap().points().to_vec()
    };
    assert_eq!(
        cloud("a.xyz", format!("0 0 0\n{LINES}0 -0 0\n3.4028235e38 1 1")),
        cloud("a.xyz", LINES.into())
    );
    assert_eq!(cloud("a.xyz", format!("0 0 0\n{LINES}")).len(), 4);
    assert_eq!(points("a.xyz", format!("0 0 0\n0 0 0\n{LINES}")).unwrap().len(), 3);
    assert_eq!(cloud("a.obj", "v 0 0 0\nv 0 0 0\nv 1 0 0\nf 1 2 3".into()).len(), 3);
    let beside_origin = |distance: f64| {
        let points = (0..200).map(|at| [f64::from(at) / 1000.0, 0.0, distance]).chain([[0.0; 3]]);
        Cloud::new(&Vec::from_iter(points)).unwrap().points().len()
    };
    assert_eq!([0.8, 0.1].map(beside_origin), [200, 201]);
}

#[test]
fn a_count_before_the_rows_gives_their_length() {
    let values = Vec::from_iter([599.0].into_iter().chain((0..599 * 11).map(|at| at as f32)));
    let found = points("a.bin", floats(&values)).unwrap();
    assert_eq!((found.len(), found[1]), (599, [11.0, 12.0, 13.0]));
    let (_folder, data) =
        open("a.bin", floats(&values), ReadOptions { columns: Some(5), ..ReadOptions::default() });
    assert_refused(data.points(&data.rows[0]), &["a.bin", "11 columns, not 5"]);
}

#[test]
fn an_organised_array_is_one_cloud_when_told_so() {
    let sizes = |point: fn(u16) -> [f32; 3], layout| {
        let file = npy("<f4", "12, 16, 3", &floats(&Vec::from_iter((0..192).flat_map(point))));
        let (_folder, data) = open("a.npy", file, ReadOptions { layout, ..ReadOptions::default() });
        data.rows.iter().map(|row| Ok(data.points(row)?.len())).collect::<Result<Vec<_>>>()
    };
    let grid = |at: u16| [f32::from(at % 16), f32::from(at / 16), 80.0];
    assert_refused(sizes(grid, None), &["a.npy", "organised cloud of 16×12"]);
    let rough = |at: u16| {
        let depth = 2.0 + f32::from(at).powi(2).sin();
        [f32::from(at % 16) / 500.0, f32::from(at / 16) / 500.0, 1.0].map(|ray| ray * depth)
    };
    assert_refused(sizes(rough, None), &["organised"]);
    assert_eq!(sizes(grid, Some(Layout::Organised)).unwrap(), [192]);
    assert_eq!(sizes(grid, Some(Layout::Batch)).unwrap(), [16; 12]);
    let scattered = |at: u16| [1.0, 2.0, 3.0].map(|axis| (f32::from(at).powi(2) * axis).sin());
    assert_eq!(sizes(scattered, None).unwrap(), [16; 12]);

    let file = npy("<f4", "12, 16, 3", &floats(&Vec::from_iter((0..192).flat_map(grid))));
    let folder = Folder::new();
    let source = folder.write("a.npy", file).into();
    let sets = |layout| {
        Dataset::open(&source, Kind::Sets, ReadOptions { layout, ..ReadOptions::default() })
            .unwrap()
    };
    let [unsaid, batch, organised] = [None, Some(Layout::Batch), Some(Layout::Organised)].map(sets);
    assert_refused(unsaid.set(&unsaid.rows[0]), &["organised"]);
    assert_eq!(batch.set(&batch.rows[0]).unwrap().count(), 16);
    assert_eq!((organised.kind(), organised.rows.len()), (Kind::Clouds, 1));
}

#[test]
fn samples_over_the_memory_limit_are_never_drawn() {
    let options = ReadOptions { mesh_samples: 200_000_000, ..ReadOptions::default() };
    let (_folder, data) = open("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3", options);
    let error = memory::within(200 << 20, || data.cloud(&data.rows[0])).unwrap_err();
    assert_eq!(error.setting(), Some(Setting::Memory), "{error}");
}
