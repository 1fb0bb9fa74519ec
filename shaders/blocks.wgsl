// The second layer's input: the mean descriptor of each of the four squares of each block.

struct Launch {
    first: u32,
    // Descriptors, and blocks, along a side.
    side: u32,
    count: u32,
    // The side of a square, and the distance between blocks.
    square: u32,
    spacing: u32,
    quads: u32,
}

// [frames, side², quads]
@group(0) @binding(1) var<storage, read> described: array<vec4f>;
// [frames, count²]: the row of `means` that each block goes to.
@group(0) @binding(2) var<storage, read> positions: array<u32>;
// [frames · count², 4, quads]
@group(0) @binding(3) var<storage, read_write> means: array<vec4f>;

@compute @workgroup_size(WIDTH)
fn blocks(worker: Worker) {
    let total = launch.count * launch.count;
    let width = 4u * launch.quads;
    let place = place_of(worker, total * width);
    if place.index >= total * width {
        return;
    }
    let block = place.index / width;
    let which = place.index % width / launch.quads;
    let corner = vec2u(block % launch.count, block / launch.count) * launch.spacing
        + vec2u(which % 2u, which / 2u) * launch.square;
    var sum = vec4f();
    for (var y = corner.y; y < corner.y + launch.square; y++) {
        for (var x = corner.x; x < corner.x + launch.square; x++) {
            let row = (place.item * launch.side + y) * launch.side + x;
            sum += described[row * launch.quads + place.index % launch.quads];
        }
    }
    means[positions[place.item * total + block] * width + place.index % width] =
        sum / f32(launch.square * launch.square);
}
