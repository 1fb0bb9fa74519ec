// The mixture in float32. Every difference x − mean is formed before it is squared, so nothing
// cancels, however tight a Gaussian. The sums visit only the kept posteriors.
// `weights` holds the [dimensions, Gaussians] means and then the inverse deviations.

// [2, Gaussians, dimensions]: the same again, in the order that the sums read them.
@group(0) @binding(8) var<storage, read> centres: array<vec4f>;

// For each Gaussian of a block and each 32 rows, a bit for each row whose posterior is kept.
var<workgroup> kept_rows: array<u32, ROWS>;

// Adds Σ (z² − 1) for each Gaussian of the tile. Taking the 1 off keeps a long sum small.
fn measure(sums: ptr<function, Sums>, index: u32, tile: u32) {
    let quads = ceil_div(launch.dimensions, 4u);
    let slabs = ceil_div(launch.dimensions, SLAB);
    let means = Matrix(0u, launch.gaussians);
    for (var slab = 0u; slab < slabs; slab++) {
        for (var quad = lane; quad < min(QUADS, quads - slab * QUADS); quad += LANES) {
            stage(quad, descriptors[index * quads + slab * QUADS + quad]);
        }
        workgroupBarrier();
        if own_block < blocks_in(tile, launch.gaussians) {
            let steps = min(SLAB, launch.dimensions - slab * SLAB);
            let expected = outer(vec4f(f32(steps)), vec4f(1.0));
            (*sums).upper -= expected;
            (*sums).lower -= expected;
            let first_mean = own_weights(means, slab, tile);
            let first_scale = own_weights(means, slabs + slab, tile);
            for (var step = 0u; step < steps; step++) {
                let mean = weights[first_mean + step * QUADS];
                let scale = weights[first_scale + step * QUADS];
                (*sums).upper += squares(staged_column(own_row, step), mean, scale);
                (*sums).lower += squares(staged_column(own_row + 4u, step), mean, scale);
            }
        }
        workgroupBarrier();
    }
}

// No Gaussian is too tight for `measure`.
fn tight_terms(index: u32, four: u32) -> vec4f {
    return vec4f();
}

// The terms of Gaussians 4 · four and on, less that of `best`. The difference of two z is formed
// from the differences of the parameters, so what Gaussians share cancels exactly.
fn far_terms(index: u32, four: u32, best: u32) -> vec4f {
    let quads = ceil_div(launch.dimensions, 4u);
    let scales = launch.gaussians * quads;
    var terms = gaussian_quads[four].log_peak - gaussian_quads[best / 4u].log_peak[best % 4u];
    for (var slot = 0u; slot < min(4u, launch.gaussians - min(4u * four, launch.gaussians)); slot++) {
        var excess = vec4f();
        for (var quad = 0u; quad < quads; quad++) {
            let own = (4u * four + slot) * quads + quad;
            let other = best * quads + quad;
            let offset = descriptors[index * quads + quad] - centres[other];
            let change = offset * (centres[scales + own] - centres[scales + other])
                + (centres[other] - centres[own]) * centres[scales + own];
            excess += change * (change + 2.0 * offset * centres[scales + other]);
        }
        terms[slot] -= 0.5 * total_of(excess);
    }
    return select(vec4f(LOWEST), max(terms, vec4f(LOWEST)), within(four, launch.gaussians));
}

fn squares(x: vec4f, mean: vec4f, scale: vec4f) -> mat4x4f {
    let a = (x.x - mean) * scale;
    let b = (x.y - mean) * scale;
    let c = (x.z - mean) * scale;
    let d = (x.w - mean) * scale;
    return mat4x4f(a * a, b * b, c * c, d * d);
}

@compute @workgroup_size(THREADS)
fn sums(member: Member) {
    let task = begin_task(member);
    let quads = ceil_div(launch.dimensions, 4u);
    for (var start = task.start; start < task.end; start += ROWS) {
        var measured = Sums();
        measure(&measured, min(start + row, task.end - 1u), task.tile);
        for (var block = 0u; block < blocks_in(task.tile, launch.gaussians); block++) {
            spill(&measured, block);
            for (var quad = lane; quad < QUADS; quad += LANES) {
                set_spilled(row, quad, posteriors(task, start + row, block, quad));
            }
            workgroupBarrier();
            if thread < ROWS {
                kept_rows[thread] = find_kept(thread % SLAB, thread / SLAB * 32u);
            }
            workgroupBarrier();
            let first = 4u * quad_in_row(task.tile, block, 0u);
            let items = min(SLAB, launch.gaussians - first) * quads;
            for (var item = thread; item < items; item += THREADS) {
                accumulate(task.record, start, first + item / quads, item % quads);
            }
        }
    }
}

fn find_kept(column: u32, first_row: u32) -> u32 {
    var bits = 0u;
    for (var bit = 0u; bit < 32u; bit++) {
        bits |= u32(spilled[(first_row + bit) * PITCH + column] > 0.0) << bit;
    }
    return bits;
}

// Adds the spilled rows' share to four dimensions of one Gaussian, with v = x − mean.
fn accumulate(record: u32, start: u32, gaussian: u32, quad: u32) {
    let quads = ceil_div(launch.dimensions, 4u);
    let column = gaussian % SLAB;
    var mass = 0.0;
    var first = vec4f();
    var second = vec4f();
    for (var word = 0u; word < ROWS / 32u; word++) {
        for (var bits = kept_rows[word * SLAB + column]; bits != 0u; bits &= bits - 1u) {
            let kept = word * 32u + firstTrailingBit(bits);
            let posterior = spilled[kept * PITCH + column];
            let v = descriptors[(start + kept) * quads + quad] - centres[gaussian * quads + quad];
            mass += posterior;
            first += posterior * v;
            second += posterior * v * v;
        }
    }
    if mass > 0.0 {
        let at = first_moment_at(record, gaussian, 4u * quad);
        add_to_record(at, first);
        add_to_record(at + SLAB_DIMENSIONS, second);
        if quad == 0u {
            records[mass_at(record, gaussian)] += mass;
        }
    }
}

fn add_to_record(at: u32, values: vec4f) {
    records[at] += values.x;
    records[at + 1u] += values.y;
    records[at + 2u] += values.z;
    records[at + 3u] += values.w;
}
