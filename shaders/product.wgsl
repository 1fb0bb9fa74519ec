// The tile product: a workgroup multiplies ROWS rows by COLUMNS columns of a matrix in `weights`.
//
// Rows go in and results come out through workgroup memory, a slab of 32 values at a time, and a
// row's slab is shared among LANES threads in quads of four values. A variant supplies:
//
//   Sums, Member, enter(member)            a thread's accumulators and its built-in values
//   stage(quad, values)                    puts four values of this thread's row into the slab
//   multiply(&sums, matrix, slab, tile)    sums += staged slab · that slab and tile of the matrix
//   spill(&sums, block)                    puts one slab of the result into `spilled`

const QUADS = SLAB / 4u;
const LANES = THREADS / ROWS;
const COLUMN_BLOCKS = COLUMNS / SLAB;
// One quad of padding spreads the rows over the memory banks.
const PITCH = SLAB + 4u;

// Blocks of SLAB × SLAB values in `weights`, row by row.
struct Matrix {
    first_block: u32,
    columns: u32,
}

var<workgroup> spilled: array<f32, ROWS * PITCH>;

var<private> thread: u32;
var<private> row: u32;
var<private> lane: u32;

// Returns the workgroup's number.
fn take_place(group: vec3u, index: u32) -> u32 {
    thread = index;
    row = index / LANES;
    lane = index % LANES;
    return launch.first + group.x;
}

fn block_index(matrix: Matrix, slab: u32, column_block: u32) -> u32 {
    return matrix.first_block + slab * ceil_div(matrix.columns, SLAB) + column_block;
}

// How many blocks of a tile lie within `columns`.
fn blocks_in(tile: u32, columns: u32) -> u32 {
    return min(COLUMN_BLOCKS, ceil_div(columns, SLAB) - tile * COLUMN_BLOCKS);
}

// The position in a whole row of a quad of a tile's block.
fn quad_in_row(tile: u32, block: u32, quad: u32) -> u32 {
    return (tile * COLUMN_BLOCKS + block) * QUADS + quad;
}

// Which values of the quad at that position lie within `count`.
fn within(quad: u32, count: u32) -> vec4<bool> {
    return 4u * quad + vec4u(0u, 1u, 2u, 3u) < vec4u(count);
}

fn spilled_quad(quad: u32) -> vec4f {
    let at = row * PITCH + 4u * quad;
    return vec4f(spilled[at], spilled[at + 1u], spilled[at + 2u], spilled[at + 3u]);
}

fn set_spilled(of_row: u32, quad: u32, values: vec4f) {
    let at = of_row * PITCH + 4u * quad;
    spilled[at] = values.x;
    spilled[at + 1u] = values.y;
    spilled[at + 2u] = values.z;
    spilled[at + 3u] = values.w;
}

// Afterwards `spilled_quad(other)` is what lane `other` of this row gave.
fn share_in_row(values: vec4f) {
    workgroupBarrier();
    set_spilled(row, lane, values);
    workgroupBarrier();
}

// The sums of `values` and of their squares over a row's lanes and their quads.
fn row_moments(values: vec4f, squares: vec4f) -> vec2f {
    share_in_row(vec4f(total_of(values), total_of(squares), 0.0, 0.0));
    var moments = vec2f();
    for (var other = 0u; other < LANES; other++) {
        moments += spilled_quad(other).xy;
    }
    return moments;
}
