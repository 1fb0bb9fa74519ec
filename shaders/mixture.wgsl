// Posteriors and their sums, for frames, descriptor sets, EM and k-means.
//
// As in attention kernels, the log terms are worked out twice rather than stored: `normalisers`
// keeps three numbers a descriptor, and the variant's `sums` turns each tile of terms into
// posteriors in workgroup memory. A workgroup owns the sums that it adds to, so none are atomic.

struct Launch {
    first: u32,
    rows: u32,
    gaussians: u32,
    dimensions: u32,
    record_len: u32,
    hard: u32,
    weighted: u32,
    // What the variant's `measure` is multiplied by to give a log term.
    unit: f32,
    // A row whose best term is below this has its terms compared by `far_terms`.
    far_term: f32,
}

struct FourGaussians {
    log_peak: vec4f,
    // How far below the best a term may lie before it is left out.
    negligible_gap: vec4f,
    // Where in `centres` a Gaussian that `tight_terms` serves starts; 0 for any other.
    tight_centre: vec4f,
}

struct Normaliser {
    best_term: f32,
    best_gaussian: u32,
    // Kept apart from the best term, which for an outlier is large enough to swallow it.
    log_total: f32,
}

@group(0) @binding(2) var<storage, read> gaussian_quads: array<FourGaussians>;
// [rows, dimensions], with each row padded to whole quads.
@group(0) @binding(3) var<storage, read> descriptors: array<vec4f>;
@group(0) @binding(4) var<storage, read> row_weights: array<f32>;
// The rows, from and to, that go into each record.
@group(0) @binding(5) var<storage, read> chunks: array<vec2u>;
@group(0) @binding(6) var<storage, read_write> row_normalisers: array<Normaliser>;
@group(0) @binding(7) var<storage, read_write> records: array<f32>;

@compute @workgroup_size(THREADS)
fn normalisers(member: Member) {
    let index = enter(member) * ROWS + row;
    let source = min(index, launch.rows - 1u);
    var best = Running(LOWEST, 0u, 0.0);
    for (var tile = 0u; tile < ceil_div(launch.gaussians, COLUMNS); tile++) {
        var measured = Sums();
        measure(&measured, source, tile);
        for (var block = 0u; block < blocks_in(tile, launch.gaussians); block++) {
            spill(&measured, block);
            for (var quad = lane; quad < QUADS; quad += LANES) {
                let four = quad_in_row(tile, block, quad);
                best = merge(best, summarise(log_terms(source, four, quad), 4u * four));
            }
        }
    }
    best = merge_row(best);
    // For a far row that was only roughly the best, and is now what the others are measured from.
    let far = best.term < launch.far_term;
    var refined = Running(LOWEST, 0u, 0.0);
    for (var four = lane; far && 4u * four < launch.gaussians; four += LANES) {
        refined = merge(refined, summarise(far_terms(source, four, best.gaussian), 4u * four));
    }
    refined = merge_row(refined);
    if far {
        best = Running(best.term, refined.gaussian, refined.total);
    }
    if lane == 0u && index < launch.rows {
        let log_total = select(log(best.total), 0.0, launch.hard != 0u);
        row_normalisers[index] = Normaliser(best.term, best.gaussian, log_total);
    }
}

// Gives every lane of a row the merger of what all of them found.
fn merge_row(own: Running) -> Running {
    share_in_row(vec4f(own.term, f32(own.gaussian), own.total, 0.0));
    var merged = Running(LOWEST, 0u, 0.0);
    for (var other = 0u; other < LANES; other++) {
        let given = spilled_quad(other);
        merged = merge(merged, Running(given.x, u32(given.y), given.z));
    }
    return merged;
}

// The best of some terms, and the sum of their exponentials relative to it.
struct Running {
    term: f32,
    gaussian: u32,
    total: f32,
}

fn summarise(terms: vec4f, first: u32) -> Running {
    let best = max(max(terms.x, terms.y), max(terms.z, terms.w));
    let tied = select(vec4u(3u), vec4u(0u, 1u, 2u, 3u), terms == vec4f(best));
    return Running(best, first + min(min(tied.x, tied.y), tied.z), total_of(exp(terms - best)));
}

fn merge(a: Running, b: Running) -> Running {
    let ratio = exp(-abs(a.term - b.term));
    if b.term > a.term || (b.term == a.term && b.gaussian < a.gaussian) {
        return Running(b.term, b.gaussian, b.total + ratio * a.total);
    }
    return Running(a.term, a.gaussian, a.total + ratio * b.total);
}

// The terms of row `index` for the spilled quad, which belongs to Gaussians 4 · four and on.
fn log_terms(index: u32, four: u32, quad: u32) -> vec4f {
    let rest = gaussian_quads[four].log_peak + tight_terms(index, four);
    let terms = fma(vec4f(launch.unit), spilled_quad(quad), rest);
    return select(vec4f(LOWEST), max(terms, vec4f(LOWEST)), within(four, launch.gaussians));
}

// What a workgroup of `sums` does: one tile of Gaussians over one chunk of rows.
struct Task {
    record: u32,
    tile: u32,
    start: u32,
    end: u32,
}

fn begin_task(member: Member) -> Task {
    let group = enter(member);
    let tiles = ceil_div(launch.gaussians, COLUMNS);
    let record = group / tiles;
    let chunk = chunks[record];
    if thread == 0u && group % tiles == 0u {
        records[count_at(record)] += f32(chunk.y - chunk.x);
    }
    return Task(record, group % tiles, chunk.x, chunk.y);
}

// The weighted posteriors of the spilled quad of row `index`; zeros past the task's end.
fn posteriors(task: Task, index: u32, block: u32, quad: u32) -> vec4f {
    if index >= task.end {
        return vec4f();
    }
    let four = quad_in_row(task.tile, block, quad);
    let normaliser = row_normalisers[index];
    let is_best = 4u * four + vec4u(0u, 1u, 2u, 3u) == vec4u(normaliser.best_gaussian);
    // The two passes are compiled apart and may round apart, so the best is known by its number.
    var below = normaliser.best_term - log_terms(index, four, quad);
    if normaliser.best_term < launch.far_term {
        below = -far_terms(index, four, normaliser.best_gaussian);
    }
    let gap = select(max(below, vec4f()), vec4f(), is_best);
    let kept = is_best | (vec4(launch.hard == 0u) & (gap < gaussian_quads[four].negligible_gap));
    var weight = 1.0;
    if launch.weighted != 0u {
        weight = row_weights[index];
    }
    return select(vec4f(), weight * exp(-gap - normaliser.log_total), kept);
}
