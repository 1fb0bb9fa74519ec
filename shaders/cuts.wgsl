// The pyramid's cells, one workgroup a frame. Equal-count cuts are found by radix selection, and
// then each descriptor gets a row such that the cells lie one after another.

struct Launch {
    first: u32,
    size: u32,
    side: u32,
    margin: u32,
    spacing: u32,
    chunks_per_cell: u32,
    // Whether the points are cut, rather than the image grid.
    by_points: u32,
}

// [frames, 3, size, size]
@group(0) @binding(1) var<storage, read> xyz: array<f32>;
// [frames, side²]
@group(0) @binding(2) var<storage, read_write> positions: array<u32>;
// [frames, CELLS, chunks_per_cell]: rows, from and to.
@group(0) @binding(3) var<storage, read_write> chunks: array<vec2u>;

const X = 0u;
const Y = 1u;
const BOTH_HALVES = 2u;

// A value, as an integer of the same order, and its position, which breaks ties.
alias Key = vec2u;

var<workgroup> histogram: array<atomic<u32>, WIDTH>;
// [CELLS, threads]: how many of each thread's descriptors are in a cell, and then where they start.
var<workgroup> starts: array<u32, CELLS * WIDTH>;
var<workgroup> cell_sizes: array<u32, CELLS>;

var<private> frame: u32;
// The first keys of the middle band, the lower half and the lowest band.
var<private> y_cuts: array<Key, 3>;
// The first key of each half's right side.
var<private> x_cuts: array<Key, 2>;

@compute @workgroup_size(WIDTH)
fn cuts(worker: Worker) {
    frame = launch.first + worker.group.x;
    let thread = worker.thread;
    let count = launch.side * launch.side;
    if launch.by_points != 0u {
        let upper = ceil_div(count, 2u);
        for (var cut = 0u; cut < 3u; cut++) {
            y_cuts[cut] = select_key(thread, Y, BOTH_HALVES, ceil_div((2u + cut) * count, 6u));
        }
        for (var half = 0u; half < 2u; half++) {
            let members = select(upper, count - upper, half == 1u);
            x_cuts[half] = select_key(thread, X, half, ceil_div(members, 2u));
        }
    }

    let run = ceil_div(count, WIDTH);
    let end = min((thread + 1u) * run, count);
    for (var cell = 0u; cell < CELLS; cell++) {
        starts[cell * WIDTH + thread] = 0u;
    }
    for (var index = thread * run; index < end; index++) {
        starts[cell_of(index) * WIDTH + thread]++;
    }
    workgroupBarrier();
    if thread < CELLS {
        var size = 0u;
        for (var at = thread * WIDTH; at < (thread + 1u) * WIDTH; at++) {
            let members = starts[at];
            starts[at] = size;
            size += members;
        }
        cell_sizes[thread] = size;
    }
    workgroupBarrier();
    var start = frame * count;
    let parts = launch.chunks_per_cell;
    for (var cell = 0u; cell < CELLS; cell++) {
        starts[cell * WIDTH + thread] += start;
        for (var part = thread; part < parts; part += WIDTH) {
            let span = vec2u(part, part + 1u) * cell_sizes[cell] / parts;
            chunks[(frame * CELLS + cell) * parts + part] = start + span;
        }
        start += cell_sizes[cell];
    }
    for (var index = thread * run; index < end; index++) {
        let at = cell_of(index) * WIDTH + thread;
        positions[frame * count + index] = starts[at];
        starts[at]++;
    }
}

fn cell_of(index: u32) -> u32 {
    if launch.by_points == 0u {
        let row = index / launch.side;
        let slab = row * 2u / launch.side + row * 3u / launch.side;
        return 2u * slab + index % launch.side * 2u / launch.side;
    }
    let y = key_of(Y, index);
    let half = reaches(y, y_cuts[1]);
    let slab = reaches(y, y_cuts[0]) + half + reaches(y, y_cuts[2]);
    return 2u * slab + reaches(key_of(X, index), x_cuts[half]);
}

fn key_of(axis: u32, index: u32) -> Key {
    let centre = vec2u(index % launch.side, index / launch.side) * launch.spacing + launch.margin;
    let at = ((3u * frame + axis) * launch.size + centre.y) * launch.size + centre.x;
    let bits = bitcast<u32>(xyz[at]);
    // −0 and +0 get the same key.
    return Key(select(bits | 0x80000000u, ~bits, bits > 0x80000000u), index);
}

fn reaches(key: Key, cut: Key) -> u32 {
    return u32(key.x > cut.x || (key.x == cut.x && key.y >= cut.y));
}

// The key of that rank within a half, found a byte at a time: four of value, three of position.
fn select_key(thread: u32, axis: u32, half: u32, rank: u32) -> Key {
    var found = Key();
    var known = Key();
    var remaining = rank;
    for (var byte = 0u; byte < 7u; byte++) {
        let word = byte / 4u;
        let shift = select(24u, 48u, word == 1u) - 8u * byte;
        atomicStore(&histogram[thread], 0u);
        workgroupBarrier();
        for (var index = thread; index < launch.side * launch.side; index += WIDTH) {
            let key = key_of(axis, index);
            if all((key & known) == found)
                && (half == BOTH_HALVES || reaches(key_of(Y, index), y_cuts[1]) == half) {
                atomicAdd(&histogram[(key[word] >> shift) & 255u], 1u);
            }
        }
        workgroupBarrier();
        var digit = 0u;
        for (; digit < 255u; digit++) {
            let members = atomicLoad(&histogram[digit]);
            if remaining < members {
                break;
            }
            remaining -= members;
        }
        workgroupBarrier();
        found[word] |= digit << shift;
        known[word] |= 255u << shift;
    }
    return found;
}
