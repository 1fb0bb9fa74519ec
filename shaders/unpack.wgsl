// Copies a region of a host's image into the batch, in the form that image.wgsl describes.

struct Launch {
    first: u32,
    // In bytes: the region's first pixel, and the distances between its rows and its pixels.
    offset: u32,
    row_stride: u32,
    pixel_stride: u32,
    // The region's size. Only a mask's differs from the size that it gets in the batch.
    source_width: u32,
    source_height: u32,
    width: u32,
    height: u32,
    start: u32,
    blue_first: u32,
    millimetres_per_unit: f32,
}

@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> unpacked: array<u32>;

@compute @workgroup_size(WIDTH)
fn unpack_color(worker: Worker) {
    let bytes = 3u * launch.width * launch.height;
    let index = (launch.first + worker.group.x) * WIDTH + worker.thread;
    var word = 0u;
    for (var byte = 4u * index; byte < min(4u * index + 4u, bytes); byte++) {
        let channel = select(byte % 3u, 2u - byte % 3u, launch.blue_first != 0u);
        word |= source_bytes(address_of(byte / 3u) + channel, 1u) << (byte % 4u * 8u);
    }
    if 4u * index < bytes {
        unpacked[launch.start + index] = word;
    }
}

// Two bytes a pixel are an integer, and four are a float.
@compute @workgroup_size(WIDTH)
fn unpack_depth(worker: Worker) {
    let index = (launch.first + worker.group.x) * WIDTH + worker.thread;
    if index < launch.width * launch.height {
        var bits = source_bytes(address_of(index), launch.pixel_stride);
        if launch.pixel_stride == 2u {
            // The largest value means no reading, as 0 does.
            bits = bitcast<u32>(f32(select(bits, 0u, bits == 0xffffu)));
        }
        // Infinities, NaN and negative values are told by their bits: WGSL need not compute on them.
        let depth = select(0.0, bitcast<f32>(bits), bits < 0x7f800000u);
        unpacked[launch.start + index] = bitcast<u32>(depth * launch.millimetres_per_unit);
    }
}

// A mask takes the depth's resolution, by the nearest pixel, and a word for each.
@compute @workgroup_size(WIDTH)
fn unpack_mask(worker: Worker) {
    let index = (launch.first + worker.group.x) * WIDTH + worker.thread;
    if index < launch.width * launch.height {
        let x = (2u * (index % launch.width) + 1u) * launch.source_width / (2u * launch.width);
        let y = (2u * (index / launch.width) + 1u) * launch.source_height / (2u * launch.height);
        unpacked[launch.start + index] = source_bytes(address_of(y * launch.source_width + x), 1u);
    }
}

fn address_of(pixel: u32) -> u32 {
    return launch.offset + pixel / launch.source_width * launch.row_stride
        + pixel % launch.source_width * launch.pixel_stride;
}

fn source_bytes(address: u32, count: u32) -> u32 {
    return extractBits(source[address / 4u], address % 4u * 8u, 8u * count);
}
