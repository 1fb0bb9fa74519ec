// From records of sums to normalised Fisher vectors, or to the statistics that EM needs.
// A vector is shared among `segments` workgroups.

struct Launch {
    first: u32,
    segments: u32,
    gaussians: u32,
    dimensions: u32,
    record_len: u32,
    // What a record's moments are multiplied by.
    unit: f32,
    alpha: f32,
    l2: u32,
    variance_sign: f32,
    // Where each block starts in a vector, or ABSENT.
    weight_block: u32,
    mean_block: u32,
    variance_block: u32,
    // `bins` vectors lie side by side in each row of the output, from `offset` on.
    vector_len: u32,
    bins: u32,
    row_len: u32,
    offset: u32,
}

@group(0) @binding(1) var<storage, read> priors: array<f32>;
// [Gaussians, dimensions]: the a and b for which z = a · v + b.
@group(0) @binding(2) var<storage, read> whitening: array<vec2f>;
@group(0) @binding(3) var<storage, read> records: array<f32>;
// Vector i sums the records whose numbers are members[members[i]..members[i + 1]].
@group(0) @binding(4) var<storage, read> members: array<u32>;
// [vectors, segments]: log₂ of the sum of squares. Logarithms let any power stay in range.
@group(0) @binding(5) var<storage, read_write> log_squares: array<f32>;
@group(0) @binding(6) var<storage, read_write> rows: array<f32>;

const LEAST_NORMAL = 1.17549435e-38f;

alias Partial = f32;

fn combine(a: f32, b: f32) -> f32 {
    return max(a, b) + log2(1.0 + exp2(-abs(a - b)));
}

@compute @workgroup_size(WIDTH)
fn norms(worker: Worker) {
    let threads = launch.segments * WIDTH;
    let place = place_of(worker, threads);
    var log_square = LOWEST;
    for (var index = place.index; index < launch.gaussians * launch.dimensions; index += threads) {
        let terms = gradient(place.item, index);
        let counted = (positions_of(index) != vec3u(ABSENT)) & (abs(terms) >= vec3f(LEAST_NORMAL));
        let logs = select(vec3f(LOWEST), 2.0 * launch.alpha * log2(abs(terms)), counted);
        log_square = combine(log_square, combine(logs.x, combine(logs.y, logs.z)));
    }
    log_square = reduce(worker.thread, log_square);
    if worker.thread == 0u {
        log_squares[launch.first + worker.group.x] = log_square;
    }
}

@compute @workgroup_size(WIDTH)
fn vectors(worker: Worker) {
    let threads = launch.segments * WIDTH;
    let place = place_of(worker, threads);
    var log_norm = 0.0;
    if launch.l2 != 0u {
        var log_square = LOWEST;
        if worker.thread < launch.segments {
            log_square = log_squares[place.item * launch.segments + worker.thread];
        }
        log_norm = 0.5 * reduce(worker.thread, log_square);
    }
    for (var index = place.index; index < launch.gaussians * launch.dimensions; index += threads) {
        var terms = gradient(place.item, index);
        if launch.l2 != 0u || launch.alpha != 1.0 {
            let powered = sign(terms) * exp2(launch.alpha * log2(abs(terms)) - log_norm);
            terms = select(powered, vec3f(), abs(terms) < vec3f(LEAST_NORMAL));
        }
        store(place.item, index, terms);
    }
}

@compute @workgroup_size(WIDTH)
fn statistics(worker: Worker) {
    let threads = launch.segments * WIDTH;
    let place = place_of(worker, threads);
    for (var index = place.index; index < launch.gaussians * launch.dimensions; index += threads) {
        store(place.item, index, gather(place.item, index).xyz);
    }
}

// Σ q, Σ q·z, Σ q·z² and the count, for one dimension of one Gaussian.
fn gather(vector: u32, index: u32) -> vec4f {
    let gaussian = index / launch.dimensions;
    var sums = vec4f();
    for (var member = members[vector]; member < members[vector + 1u]; member++) {
        let record = members[member];
        let at = first_moment_at(record, gaussian, index % launch.dimensions);
        sums += vec4f(
            records[mass_at(record, gaussian)],
            records[at],
            records[at + SLAB_DIMENSIONS],
            records[count_at(record)],
        );
    }
    let a = whitening[index].x;
    let b = whitening[index].y;
    let first = a * (launch.unit * sums.y);
    let second = a * (a * (launch.unit * sums.z));
    return vec4f(sums.x, first + b * sums.x, second + b * (2.0 * first + b * sums.x), sums.w);
}

// The weight, mean and variance terms.
fn gradient(vector: u32, index: u32) -> vec3f {
    let sums = gather(vector, index);
    let prior = priors[index / launch.dimensions];
    let variance = launch.variance_sign * sqrt(0.5) * (sums.z - sums.x);
    return vec3f(sums.x - sums.w * prior, sums.y, variance) / (sums.w * sqrt(prior));
}

// Where the three terms go in a vector. A Gaussian's first dimension carries its weight term.
fn positions_of(index: u32) -> vec3u {
    let starts = vec3u(launch.weight_block, launch.mean_block, launch.variance_block);
    let present = (starts != vec3u(ABSENT)) & vec3(index % launch.dimensions == 0u, true, true);
    return select(vec3u(ABSENT), starts + vec3u(index / launch.dimensions, index, index), present);
}

fn store(vector: u32, index: u32, terms: vec3f) {
    let start = vector / launch.bins * launch.row_len + launch.offset
        + vector % launch.bins * launch.vector_len;
    let positions = positions_of(index);
    for (var block = 0u; block < 3u; block++) {
        if positions[block] != ABSENT {
            rows[start + positions[block]] = terms[block];
        }
    }
}
