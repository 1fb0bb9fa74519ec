// PCA of descriptor sets and of blocks, with the portable product.

struct Launch {
    first: u32,
    rows: u32,
    inputs: u32,
    dimensions: u32,
}

// Rows of all three are padded to whole quads.
@group(0) @binding(2) var<storage, read> mean: array<vec4f>;
@group(0) @binding(3) var<storage, read> given: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> projected: array<vec4f>;

@compute @workgroup_size(THREADS)
fn projection(member: Member) {
    let group = enter(member);
    let tiles = ceil_div(launch.dimensions, COLUMNS);
    let tile = group % tiles;
    let index = group / tiles * ROWS + row;
    let input_quads = ceil_div(launch.inputs, 4u);
    var sums = Sums();
    for (var slab = 0u; slab < ceil_div(launch.inputs, SLAB); slab++) {
        for (var quad = lane; quad < QUADS; quad += LANES) {
            let input = slab * QUADS + quad;
            var centred = vec4f();
            if index < launch.rows && input < input_quads {
                centred = given[index * input_quads + input] - mean[input];
            }
            stage(quad, centred);
        }
        multiply(&sums, Matrix(0u, launch.dimensions), slab, tile);
    }
    let quads = ceil_div(launch.dimensions, 4u);
    for (var block = 0u; block < blocks_in(tile, launch.dimensions); block++) {
        spill(&sums, block);
        for (var quad = lane; quad < QUADS; quad += LANES) {
            let output = quad_in_row(tile, block, quad);
            if index < launch.rows && output < quads {
                projected[index * quads + output] = spilled_quad(quad);
            }
        }
    }
}
