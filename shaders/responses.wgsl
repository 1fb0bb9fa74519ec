// Patch normalisation, the filters and PCA in one pass. Of the responses, only their mean and
// variance at each pixel are stored, which is all that local normalisation needs.

struct Launch {
    first: u32,
    size: u32,
    side: u32,
    channels: u32,
    patch_len: u32,
    filters: u32,
    dimensions: u32,
    basis_block: u32,
    // These bring a normalised patch and a response within ±1, and the units undo that.
    patch_scale: f32,
    response_scale: f32,
    response_unit: f32,
    projection_unit: f32,
}

// Each value's distance from the patch's first, padded with zeros to whole slabs.
@group(0) @binding(2) var<storage, read> taps: array<vec4u>;
@group(0) @binding(3) var<storage, read> filter_bias: array<vec4f>;
// [frames, channels, size, size]
@group(0) @binding(4) var<storage, read> planes: array<f32>;
// [frames, side², dimensions]
@group(0) @binding(5) var<storage, read_write> projected: array<vec4f>;
// [frames, side²]: the responses' mean and variance, and room for local normalisation.
@group(0) @binding(6) var<storage, read_write> pixels: array<vec4f>;

@compute @workgroup_size(THREADS)
fn responses(member: Member) {
    let group = enter(member);
    let count = launch.side * launch.side;
    let output_tiles = ceil_div(launch.dimensions, COLUMNS);
    let row_tiles = ceil_div(count, ROWS);
    let output_tile = group % output_tiles;
    let frame = group / output_tiles / row_tiles;
    let index = group / output_tiles % row_tiles * ROWS + row;
    let pixel = min(index, count - 1u);
    let corner = (frame * launch.channels * launch.size + pixel / launch.side) * launch.size
        + pixel % launch.side;
    let scale = launch.patch_scale * inverseSqrt(patch_variance(corner) + PATCH_VARIANCE_OFFSET);

    var projection = Sums();
    var total = vec4f();
    var squares = vec4f();
    for (var tile = 0u; tile < ceil_div(launch.filters, COLUMNS); tile++) {
        var filtered = Sums();
        for (var slab = 0u; slab < ceil_div(launch.patch_len, SLAB); slab++) {
            for (var quad = lane; quad < QUADS; quad += LANES) {
                stage(quad, scale * patch_quad(corner, slab * QUADS + quad));
            }
            multiply(&filtered, Matrix(0u, launch.filters), slab, tile);
        }
        for (var block = 0u; block < blocks_in(tile, launch.filters); block++) {
            spill(&filtered, block);
            for (var quad = lane; quad < QUADS; quad += LANES) {
                let bias = filter_bias[quad_in_row(tile, block, quad)];
                let response = abs(launch.response_unit * spilled_quad(quad) + bias);
                total += response;
                squares += response * response;
                stage(quad, launch.response_scale * response);
            }
            let basis = Matrix(launch.basis_block, launch.dimensions);
            multiply(&projection, basis, tile * COLUMN_BLOCKS + block, output_tile);
        }
    }

    let moments = row_moments(total, squares) / f32(launch.filters);
    let at = frame * count + index;
    if index < count && lane == 0u && output_tile == 0u {
        pixels[at] = vec4f(moments.x, max(moments.y - moments.x * moments.x, 0.0), 0.0, 0.0);
    }
    let quads = ceil_div(launch.dimensions, 4u);
    for (var block = 0u; block < blocks_in(output_tile, launch.dimensions); block++) {
        spill(&projection, block);
        for (var quad = lane; quad < QUADS; quad += LANES) {
            let output = quad_in_row(output_tile, block, quad);
            if index < count && output < quads {
                projected[at * quads + output] = launch.projection_unit * spilled_quad(quad);
            }
        }
    }
}

// Four of a patch's values less its first. The filters sum to zero, so that changes no response,
// and it keeps a millimetre of detail from drowning in a metre of depth.
fn patch_quad(corner: u32, quad: u32) -> vec4f {
    let at = corner + taps[quad];
    return vec4f(planes[at.x], planes[at.y], planes[at.z], planes[at.w]) - planes[corner];
}

fn patch_variance(corner: u32) -> f32 {
    var total = vec4f();
    var squares = vec4f();
    for (var quad = lane; quad < ceil_div(launch.patch_len, 4u); quad += LANES) {
        let values = patch_quad(corner, quad);
        total += values;
        squares += values * values;
    }
    let moments = row_moments(total, squares);
    let count = f32(launch.patch_len);
    return max(moments.y - moments.x * moments.x / count, 0.0) / (count - 1.0);
}
