//! A header that claims too much is refused before memory is taken for it.

use std::process::Command;

use crate::sandbox::Sandbox;

#[test]
fn oversized_headers_are_refused_under_a_cap_of_1_gb() {
    let sandbox = Sandbox::new();
    let files: [(&str, &[u8]); 18] = [
        (
            "a.png",
            b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\xea\x60\0\0\xea\x60\x08\x02\0\0\0\x0f\xb0\xe2\x15\0\0\0\0IDAT",
        ),
        ("a.ppm", b"P6 60000 60000 255 0"),
        ("a.bmp", b"BM\0\0\0\0\0\0\0\0\x1a\0\0\0\x0c\0\0\0\x60\xea\x60\xea\x01\0\x18\0"),
        ("a.webp", b"RIFF\x12\0\0\0WEBPVP8L\x05\0\0\0\x2f\x7f\xfe\x9f\x0f\0"),
        (
            "a.jpg",
            b"\xff\xd8\xff\xc0\0\x0b\x08\xea\x60\xea\x60\x01\x01\x11\0\xff\xda\0\x08\x01\x01\0\0\x3f\0",
        ),
        ("a.tif", &tiff()),
        ("a.exr", &exr()),
        ("sharedImage_xyz_1.bin", &words(&[60_000, 60_000, 3])),
        (
            "a.npy",
            b"\x93NUMPY\x01\0\x40\0{'descr':'<f4','fortran_order':False,'shape':(200000000,3),}   \n",
        ),
        (
            "a.ply",
            b"ply\nformat ascii 1.0\nelement vertex 200000000\n\
              property float x\nproperty float y\nproperty float z\nend_header\n",
        ),
        ("a.pcd", b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 200000000\nDATA binary\n"),
        ("a.off", b"OFF\n200000000 0 0\n"),
        ("a.pts", b"200000000\n1 2 3\n"),
        ("a.stl", &[vec![0; 80], words(&[1 << 26])].concat()),
        ("a.las", &las()),
        ("b.pcd", &[&b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 200000000\nDATA binary_compressed\n"[..], &words(&[4, 2_400_000_000, 0])].concat()),
        ("a.laz", &laz()),
        ("a.npz", &npz()),
    ];
    for (name, bytes) in files {
        sandbox.write(name, bytes);
        let capped = r#"ulimit -v 1048576 && exec "$0" inspect --threads 1 "$1""#;
        let output = Command::new("sh")
            .args(["-c", capped, env!("CARGO_BIN_EXE_cfk-gpu"), name])
            .current_dir(&*sandbox)
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{name}: {message}");
        assert!(message.contains(name) && message.contains("claims"), "{name}: {message}");
    }
}

fn words(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn tiff() -> Vec<u8> {
    // Width, height, grey, and the offset and length of a strip.
    let tags = [(256, 4, 60_000), (257, 4, 60_000), (262, 3, 1), (273, 4, 8), (279, 4, 1)];
    let entries = tags.map(|(tag, kind, value)| words(&[kind << 16 | tag, 1, value]));
    [&b"II*\0\x08\0\0\0\x05\0"[..], &entries.concat(), &[0; 4]].concat()
}

fn exr() -> Vec<u8> {
    let window = words(&[16, 0, 0, 59_999, 59_999]);
    let parts: [&[u8]; 8] = [
        b"\x76\x2f\x31\x01\x02\0\0\0channels\0chlist\0\x13\0\0\0Z\0",
        &words(&[2, 0, 1, 1]),
        b"\0compression\0compression\0\x01\0\0\0\0",
        b"dataWindow\0box2i\0",
        &window,
        b"displayWindow\0box2i\0",
        &window,
        b"\0",
    ];
    parts.concat()
}

fn las() -> Vec<u8> {
    let mut header = vec![0; 227];
    header[..4].copy_from_slice(b"LASF");
    // The header's size, the points' offset, a point's size, and their count.
    [header[94], header[96], header[105]] = [227, 227, 20];
    header[107..111].copy_from_slice(&words(&[200_000_000]));
    header
}

/// A table of no chunks follows the record that describes the compression.
fn laz() -> Vec<u8> {
    let mut header = las();
    [header[100], header[104]] = [1, 0x80];
    header[96..100].copy_from_slice(&words(&[321]));
    let mut record = vec![0; 94];
    record[2..16].copy_from_slice(b"laszip encoded");
    // Its length, the compressor, the points in a chunk, and one item of 20 bytes.
    [record[20], record[54], record[66], record[86]] = [40, 2, 100, 1];
    [record[88], record[90], record[92]] = [6, 20, 2];
    [header, record, words(&[329, 0, 0, 0, 0, 0])].concat()
}

/// One deflated entry of two bytes, which is said to hold 4 GB.
fn npz() -> Vec<u8> {
    let entry = [&b"\x14\0\0\0\x08\0"[..], &words(&[0, 0, 2, 4_000_000_000, 5])].concat();
    let local = [&b"PK\x03\x04"[..], &entry, b"a.npy\x03\0"].concat();
    let central = [&b"PK\x01\x02\x14\0"[..], &entry, &[0; 14], b"a.npy"].concat();
    let end = words(&[0, 0x1_0001, central.len() as u32, local.len() as u32]);
    [&local[..], &central, b"PK\x05\x06", &end, &[0; 2]].concat()
}
