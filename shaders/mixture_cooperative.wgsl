// The mixture on matrix units. With v = (x − origin) / reach, which lies within ±1, the log terms
// are [v, v²] · weights and the sums are posteriorsᵀ · [v, v²]. That expansion cancels, so the host
// uses it only for a mixture whose error it can bound.

struct Axes {
    origin: vec4f,
    inverse_reach: vec4f,
}

// One for each four dimensions; then the same of each tight Gaussian's mean and deviation.
@group(0) @binding(8) var<storage, read> centres: array<Axes>;

const POSTERIOR_PITCH = COLUMNS + 8u;
// A subgroup sums this many of the tile's Gaussians.
const OWN_GAUSSIANS = COLUMNS / MULTIPLIERS;
const OWN_FRAGMENTS = OWN_GAUSSIANS / FRAGMENT * ACROSS;

// A subgroup's sums of one slab of moments.
alias Moments = array<Sum, OWN_FRAGMENTS>;

// Posteriors times HALF_SCALE.
var<workgroup> halves: array<f16, ROWS * POSTERIOR_PITCH>;

fn measure(sums: ptr<function, Sums>, index: u32, tile: u32) {
    for (var slab = 0u; slab < moments_len() / SLAB; slab++) {
        stage_moments(index, slab);
        multiply(sums, Matrix(0u, launch.gaussians), slab, tile);
    }
}

// A few Gaussians are too tight and far from the origin for the expansion, and get −z²/2 directly.
fn tight_terms(index: u32, four: u32) -> vec4f {
    let quads = ceil_div(launch.dimensions, 4u);
    var starts = vec4u(gaussian_quads[four].tight_centre);
    var terms = vec4f();
    while any(starts != vec4u()) {
        let start = max(max(starts.x, starts.y), max(starts.z, starts.w));
        var squares = vec4f();
        for (var quad = 0u; quad < quads; quad++) {
            let z = whiten(index, quad, centres[start + quad]);
            squares += z * z;
        }
        terms = select(terms, vec4f(-0.5 * total_of(squares)), starts == vec4u(start));
        starts = select(starts, vec4u(), starts == vec4u(start));
    }
    return terms;
}

// No row that is given to this variant is far.
fn far_terms(index: u32, four: u32, best: u32) -> vec4f {
    return vec4f();
}

fn whiten(index: u32, quad: u32, axes: Axes) -> vec4f {
    let x = descriptors[index * ceil_div(launch.dimensions, 4u) + quad];
    return (x - axes.origin) * axes.inverse_reach;
}

fn stage_moments(index: u32, slab: u32) {
    let quads = ceil_div(launch.dimensions, 4u);
    for (var quad = lane; quad < QUADS / 2u; quad += LANES) {
        let input = slab * QUADS / 2u + quad;
        var v = vec4f();
        if input < quads {
            v = whiten(index, input, centres[input]);
        }
        stage(quad, v);
        stage(quad + QUADS / 2u, v * v);
    }
}

// The first RESIDENT slabs of sums stay in registers for the whole chunk; any others are added to
// the record after each tile of rows.
@compute @workgroup_size(THREADS)
fn sums(member: Member) {
    let task = begin_task(member);
    let slabs = moments_len() / SLAB;
    let own_first = task.tile * COLUMNS + subgroup * OWN_GAUSSIANS;
    let multiplies = subgroup < MULTIPLIERS && own_first < launch.gaussians;
    let own_sums = first_moment_at(task.record, own_first, 0u);
    let columns = blocks_in(task.tile, launch.gaussians) * SLAB;
    var resident: array<Moments, RESIDENT>;
    var mass = 0.0;
    for (var start = task.start; start < task.end; start += ROWS) {
        let index = min(start + row, task.end - 1u);
        keep_posteriors(task, start, index);
        if thread < columns {
            // Summing the rounded posteriors lets their rounding cancel when the sums are centred.
            var tile_mass = 0.0;
            for (var other = 0u; other < ROWS; other++) {
                tile_mass += f32(halves[other * POSTERIOR_PITCH + thread]);
            }
            mass += tile_mass;
        }
        for (var slab = 0u; slab < RESIDENT; slab++) {
            if slab < slabs {
                // Matrix units may truncate as they add, so each tile's sum starts from zero.
                var moments = Moments();
                accumulate(&moments, index, slab, multiplies);
                for (var fragment = 0u; fragment < OWN_FRAGMENTS; fragment++) {
                    resident[slab][fragment] = resident[slab][fragment] + moments[fragment];
                }
            }
        }
        for (var slab = RESIDENT; slab < slabs; slab++) {
            var moments = Moments();
            accumulate(&moments, index, slab, multiplies);
            if multiplies {
                add_to_record(&moments, own_sums + slab * SLAB);
            }
            storageBarrier();
        }
    }
    for (var slab = 0u; slab < RESIDENT; slab++) {
        if multiplies && slab < slabs {
            var moments = resident[slab];
            add_to_record(&moments, own_sums + slab * SLAB);
        }
    }
    if thread < columns {
        records[mass_at(task.record, task.tile * COLUMNS + thread)] += mass / HALF_SCALE;
    }
}

fn keep_posteriors(task: Task, start: u32, index: u32) {
    var measured = Sums();
    measure(&measured, index, task.tile);
    for (var block = 0u; block < blocks_in(task.tile, launch.gaussians); block++) {
        spill(&measured, block);
        for (var quad = lane; quad < QUADS; quad += LANES) {
            let rounded = vec4h(HALF_SCALE * posteriors(task, start + row, block, quad));
            let at = row * POSTERIOR_PITCH + block * SLAB + 4u * quad;
            halves[at] = rounded.x;
            halves[at + 1u] = rounded.y;
            halves[at + 2u] = rounded.z;
            halves[at + 3u] = rounded.w;
        }
    }
    workgroupBarrier();
}

fn accumulate(moments: ptr<function, Moments>, index: u32, slab: u32, multiplies: bool) {
    stage_moments(index, slab);
    workgroupBarrier();
    if multiplies {
        for (var step = 0u; step < ROWS; step += FRAGMENT) {
            var shares: array<Left, OWN_GAUSSIANS / FRAGMENT>;
            for (var line = 0u; line < OWN_GAUSSIANS / FRAGMENT; line++) {
                let at = step * POSTERIOR_PITCH + subgroup * OWN_GAUSSIANS + line * FRAGMENT;
                // Loading by columns transposes the posteriors.
                shares[line] = coopLoad<Left>(&halves[at], POSTERIOR_PITCH);
            }
            // The high halves, and then the low ones.
            for (var part = 0u; part < 2u * ACROSS; part++) {
                let at = part / ACROSS * STAGED_LOW + step * STAGED_PITCH + part % ACROSS * FRAGMENT;
                let right = coopLoadT<Right>(&staged[at], STAGED_PITCH);
                for (var line = 0u; line < OWN_GAUSSIANS / FRAGMENT; line++) {
                    let fragment = line * ACROSS + part % ACROSS;
                    (*moments)[fragment] = coopMultiplyAdd(shares[line], right, (*moments)[fragment]);
                }
            }
        }
    }
    workgroupBarrier();
}

fn add_to_record(moments: ptr<function, Moments>, first: u32) {
    let pitch = moments_len();
    for (var fragment = 0u; fragment < OWN_FRAGMENTS; fragment++) {
        let corner = corner_of(fragment);
        let at = first + corner.y * pitch + corner.x;
        let sum = coopLoadT<Sum>(&records[at], pitch) + (*moments)[fragment];
        coopStoreT(sum, &records[at], pitch);
    }
}
