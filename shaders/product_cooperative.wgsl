// The tile product on matrix units. A subgroup holds one SLAB × SLAB block of the result.
//
// Each operand is a high and a low half, so three products keep about 21 bits. Staged values must
// lie within ±1, and are multiplied by HALF_SCALE to keep their low halves from underflowing.

// A block is its high halves and then its low halves, each column by column.
@group(0) @binding(1) var<storage, read> weights: array<f16>;

// Fragments along one side of a block.
const ACROSS = SLAB / FRAGMENT;
// Rows of a fragment must start 16 bytes apart.
const STAGED_PITCH = SLAB + 8u;
const STAGED_LOW = ROWS * STAGED_PITCH;
const WEIGHTS_LOW = SLAB * SLAB;
// The driver chooses the subgroups' size, so there may be more of them; those only stage and spill.
const MULTIPLIERS = ROWS / SLAB * COLUMN_BLOCKS;

alias Sums = array<Sum, ACROSS * ACROSS>;

struct Member {
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
}

var<workgroup> staged: array<f16, 2u * STAGED_LOW>;

var<private> subgroup: u32;
var<private> own_row: u32;
var<private> own_block: u32;

fn enter(member: Member) -> u32 {
    subgroup = member.subgroup;
    own_row = subgroup % (ROWS / SLAB) * SLAB;
    own_block = subgroup / (ROWS / SLAB);
    return take_place(member.group, member.thread);
}

fn stage(quad: u32, values: vec4f) {
    let scaled = values * HALF_SCALE;
    // Rounded in integers, because a compiler may drop a conversion to f16 and back.
    let rounded = bitcast<vec4f>((bitcast<vec4u>(scaled) + 0x1000u) & vec4u(0xffffe000u));
    let at = row * STAGED_PITCH + 4u * quad;
    stage_halves(at, vec4h(rounded));
    stage_halves(at + STAGED_LOW, vec4h(scaled - rounded));
}

fn stage_halves(at: u32, halves: vec4h) {
    staged[at] = halves.x;
    staged[at + 1u] = halves.y;
    staged[at + 2u] = halves.z;
    staged[at + 3u] = halves.w;
}

fn multiply(sums: ptr<function, Sums>, matrix: Matrix, slab: u32, tile: u32) {
    workgroupBarrier();
    if own_block < blocks_in(tile, matrix.columns) {
        let first = block_index(matrix, slab, tile * COLUMN_BLOCKS + own_block) * 2u * WEIGHTS_LOW;
        for (var step = 0u; step < SLAB; step += FRAGMENT) {
            // The high halves, and then the low ones.
            var left: array<Left, 2u * ACROSS>;
            var right: array<Right, 2u * ACROSS>;
            for (var index = 0u; index < 2u * ACROSS; index++) {
                let low = index / ACROSS;
                let line = index % ACROSS * FRAGMENT;
                let at = low * STAGED_LOW + (own_row + line) * STAGED_PITCH + step;
                left[index] = coopLoadT<Left>(&staged[at], STAGED_PITCH);
                right[index] =
                    coopLoad<Right>(&weights[first + low * WEIGHTS_LOW + line * SLAB + step], SLAB);
            }
            // High by high, high by low, and low by high.
            for (var term = 0u; term < 3u; term++) {
                for (var fragment = 0u; fragment < ACROSS * ACROSS; fragment++) {
                    (*sums)[fragment] = coopMultiplyAdd(
                        left[term / 2u * ACROSS + fragment / ACROSS],
                        right[term % 2u * ACROSS + fragment % ACROSS],
                        (*sums)[fragment],
                    );
                }
            }
        }
    }
    workgroupBarrier();
}

fn spill(sums: ptr<function, Sums>, block: u32) {
    workgroupBarrier();
    if own_block == block {
        for (var fragment = 0u; fragment < ACROSS * ACROSS; fragment++) {
            let corner = corner_of(fragment);
            coopStoreT((*sums)[fragment], &spilled[(own_row + corner.y) * PITCH + corner.x], PITCH);
        }
    }
    workgroupBarrier();
}

// The column and row of a fragment's first value, among fragments that are one slab wide.
fn corner_of(fragment: u32) -> vec2u {
    return vec2u(fragment % ACROSS, fragment / ACROSS) * FRAGMENT;
}
