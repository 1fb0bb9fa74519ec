// The tile product in float32. A thread holds eight rows by four columns of the result.

@group(0) @binding(1) var<storage, read> weights: array<vec4f>;

const STAGED_PITCH = SLAB + 1u;
const BLOCK_QUADS = SLAB * QUADS;

// Each of a matrix's four vectors is one row's four columns.
struct Sums {
    upper: mat4x4f,
    lower: mat4x4f,
}

alias Member = Worker;

var<workgroup> staged: array<f32, ROWS * STAGED_PITCH>;

var<private> own_row: u32;
var<private> own_block: u32;
var<private> own_quad: u32;

fn enter(member: Member) -> u32 {
    own_quad = member.thread % QUADS;
    own_row = member.thread / QUADS % (ROWS / 8u) * 8u;
    own_block = member.thread / ROWS;
    return take_place(member.group, member.thread);
}

fn stage(quad: u32, values: vec4f) {
    let at = row * STAGED_PITCH + 4u * quad;
    staged[at] = values.x;
    staged[at + 1u] = values.y;
    staged[at + 2u] = values.z;
    staged[at + 3u] = values.w;
}

fn multiply(sums: ptr<function, Sums>, matrix: Matrix, slab: u32, tile: u32) {
    workgroupBarrier();
    if own_block < blocks_in(tile, matrix.columns) {
        let first = own_weights(matrix, slab, tile);
        for (var step = 0u; step < SLAB; step++) {
            let right = weights[first + step * QUADS];
            (*sums).upper += outer(staged_column(own_row, step), right);
            (*sums).lower += outer(staged_column(own_row + 4u, step), right);
        }
    }
    workgroupBarrier();
}

fn spill(sums: ptr<function, Sums>, block: u32) {
    workgroupBarrier();
    if own_block == block {
        spill_rows(own_row, (*sums).upper);
        spill_rows(own_row + 4u, (*sums).lower);
    }
    workgroupBarrier();
}

fn spill_rows(first: u32, rows: mat4x4f) {
    set_spilled(first, own_quad, rows[0]);
    set_spilled(first + 1u, own_quad, rows[1]);
    set_spilled(first + 2u, own_quad, rows[2]);
    set_spilled(first + 3u, own_quad, rows[3]);
}

fn own_weights(matrix: Matrix, slab: u32, tile: u32) -> u32 {
    return block_index(matrix, slab, tile * COLUMN_BLOCKS + own_block) * BLOCK_QUADS + own_quad;
}

// One value of each of four rows.
fn staged_column(first_row: u32, step: u32) -> vec4f {
    let at = first_row * STAGED_PITCH + step;
    return vec4f(
        staged[at],
        staged[at + STAGED_PITCH],
        staged[at + 2u * STAGED_PITCH],
        staged[at + 3u * STAGED_PITCH],
    );
}

fn outer(left: vec4f, right: vec4f) -> mat4x4f {
    return mat4x4f(left.x * right, left.y * right, left.z * right, left.w * right);
}
