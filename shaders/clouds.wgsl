// 3DmFV. On a grid a posterior is the product of one factor for each axis, so a point costs
// 3 · grid exponentials. The constant factors of the terms are left out: normalisation undoes them.

struct Launch {
    first: u32,
    grid: u32,
    // Whether the records hold earlier points of the same cloud.
    continued: u32,
}

// [points, 3]
@group(0) @binding(1) var<storage, read> points: array<f32>;
// The points, from and to, that go into each record.
@group(0) @binding(2) var<storage, read> chunks: array<vec2u>;
// Each cloud's records, from and to.
@group(0) @binding(3) var<storage, read> spans: array<vec2u>;
// [chunks, CHANNELS, grid³]
@group(0) @binding(4) var<storage, read_write> records: array<f32>;
// [clouds, CHANNELS, grid³]
@group(0) @binding(5) var<storage, read_write> rows: array<f32>;

const STAGED_POINTS = 64u;
// A coordinate times the grid follows its factors. The odd length also avoids bank conflicts.
const AXIS_LEN = MAX_GRID + 1u;

var<workgroup> axes: array<f32, STAGED_POINTS * 3u * AXIS_LEN>;

alias Partial = f32;

fn combine(a: f32, b: f32) -> f32 {
    return a + b;
}

// One thread pools one Gaussian's terms over one chunk.
@compute @workgroup_size(WIDTH)
fn pool(worker: Worker) {
    let grid = launch.grid;
    let gaussians = grid * grid * grid;
    let place = place_of(worker, gaussians);
    let cell = vec3u(place.index / grid / grid, place.index / grid, place.index) % grid;
    let centre = vec3f(centre_of(cell.x), centre_of(cell.y), centre_of(cell.z));
    let prior = 1.0 / f32(gaussians);
    let chunk = chunks[place.item];
    var weight = vec2f(LOWEST, 0.0);
    var mean = mat3x3f(vec3f(LOWEST), vec3f(-LOWEST), vec3f());
    var variance = mean;
    for (var start = chunk.x; start < chunk.y; start += STAGED_POINTS) {
        let count = min(STAGED_POINTS, chunk.y - start);
        workgroupBarrier();
        if worker.thread < 3u * count {
            stage_axis(worker.thread * AXIS_LEN, points[3u * start + worker.thread]);
        }
        workgroupBarrier();
        for (var point = 0u; point < select(0u, count, place.index < gaussians); point++) {
            let at = (3u * point + vec3u(0u, 1u, 2u)) * AXIS_LEN;
            let q = axes[at.x + cell.x] * axes[at.y + cell.y] * axes[at.z + cell.z];
            let scaled = vec3f(axes[at.x + MAX_GRID], axes[at.y + MAX_GRID], axes[at.z + MAX_GRID]);
            let z = scaled - centre;
            weight = vec2f(max(weight.x, q - prior), weight.y + (q - prior));
            mean = pooled(mean, q * z);
            variance = pooled(variance, q * (z * z - 1.0));
        }
    }
    if place.index < gaussians {
        keep(place, 0u, weight.x);
        keep(place, 1u, weight.y);
        for (var value = 0u; value < 9u; value++) {
            keep(place, 2u + value, mean[value / 3u][value % 3u]);
            keep(place, 11u + value, variance[value / 3u][value % 3u]);
        }
    }
}

// One workgroup merges and normalises one channel of one cloud.
@compute @workgroup_size(WIDTH)
fn channels(worker: Worker) {
    let group = launch.first + worker.group.x;
    let gaussians = launch.grid * launch.grid * launch.grid;
    let channel = group % CHANNELS;
    let span = spans[group / CHANNELS];
    var magnitudes = 0.0;
    for (var gaussian = worker.thread; gaussian < gaussians; gaussian += WIDTH) {
        var value = records[record_at(span.x, channel, gaussian)];
        for (var record = span.x + 1u; record < span.y; record++) {
            value = merge(channel, value, records[record_at(record, channel, gaussian)]);
        }
        rows[group * gaussians + gaussian] = value;
        magnitudes += abs(value);
    }
    let squared_norm = max(reduce(worker.thread, magnitudes), 1e-30);
    for (var gaussian = worker.thread; gaussian < gaussians; gaussian += WIDTH) {
        let value = rows[group * gaussians + gaussian];
        rows[group * gaussians + gaussian] = sign(value) * sqrt(abs(value) / squared_norm);
    }
}

// A Gaussian's position along an axis, in standard deviations.
fn centre_of(cell: u32) -> f32 {
    return f32(2u * cell + 1u) - f32(launch.grid);
}

// Some centre is always within one deviation, so the total cannot underflow.
fn stage_axis(first: u32, coordinate: f32) {
    let scaled = coordinate * f32(launch.grid);
    var total = 0.0;
    for (var cell = 0u; cell < launch.grid; cell++) {
        let z = scaled - centre_of(cell);
        axes[first + cell] = exp(-0.5 * z * z);
        total += axes[first + cell];
    }
    for (var cell = 0u; cell < launch.grid; cell++) {
        axes[first + cell] /= total;
    }
    axes[first + MAX_GRID] = scaled;
}

// The maxima, the minima and the sums.
fn pooled(so_far: mat3x3f, terms: vec3f) -> mat3x3f {
    return mat3x3f(max(so_far[0], terms), min(so_far[1], terms), so_far[2] + terms);
}

fn merge(channel: u32, a: f32, b: f32) -> f32 {
    switch channel {
        case 0u, 2u, 3u, 4u, 11u, 12u, 13u: {
            return max(a, b);
        }
        case 5u, 6u, 7u, 14u, 15u, 16u: {
            return min(a, b);
        }
        default: {
            return a + b;
        }
    }
}

fn keep(place: Place, channel: u32, value: f32) {
    let at = record_at(place.item, channel, place.index);
    records[at] = select(value, merge(channel, records[at], value), launch.continued != 0u);
}

fn record_at(record: u32, channel: u32, gaussian: u32) -> u32 {
    return (record * CHANNELS + channel) * launch.grid * launch.grid * launch.grid + gaussian;
}
