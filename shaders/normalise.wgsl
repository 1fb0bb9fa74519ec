// Local normalisation. It is one shift and one scale a pixel, so it is applied after PCA.

struct Launch {
    first: u32,
    side: u32,
    quads: u32,
    // Whether descriptors go to `positions`, or keep the image's order.
    reorder: u32,
}

struct Pixel {
    mean: f32,
    variance: f32,
    shift: f32,
    spread: f32,
}

struct Output {
    row_sums: vec4f,
    bias: vec4f,
}

// [quads]
@group(0) @binding(1) var<storage, read> outputs: array<Output>;
// [frames, side², quads]
@group(0) @binding(2) var<storage, read> projected: array<vec4f>;
// [frames, side²]: the row of `described` that each pixel goes to.
@group(0) @binding(3) var<storage, read> positions: array<u32>;
@group(0) @binding(4) var<storage, read_write> pixels: array<Pixel>;
// One for each workgroup.
@group(0) @binding(5) var<storage, read_write> spread_sums: array<f32>;
@group(0) @binding(6) var<storage, read_write> described: array<vec4f>;

alias Partial = f32;

fn combine(a: f32, b: f32) -> f32 {
    return a + b;
}

@compute @workgroup_size(WIDTH)
fn shifts(worker: Worker) {
    let count = launch.side * launch.side;
    let place = place_of(worker, count);
    if place.index < count {
        pixels[place.item * count + place.index].shift = blur(place, false);
    }
}

@compute @workgroup_size(WIDTH)
fn spreads(worker: Worker) {
    let count = launch.side * launch.side;
    let place = place_of(worker, count);
    var spread = 0.0;
    if place.index < count {
        spread = sqrt(blur(place, true));
        pixels[place.item * count + place.index].spread = spread;
    }
    let sum = reduce(worker.thread, spread);
    if worker.thread == 0u {
        spread_sums[launch.first + worker.group.x] = sum;
    }
}

@compute @workgroup_size(WIDTH)
fn descriptors(worker: Worker) {
    let count = launch.side * launch.side;
    let place = place_of(worker, count);
    let groups = ceil_div(count, WIDTH);
    var sum = 0.0;
    for (var group = worker.thread; group < groups; group += WIDTH) {
        sum += spread_sums[place.item * groups + group];
    }
    let least = max(reduce(worker.thread, sum) / f32(count), MIN_SPREAD);
    let first = place.index - worker.thread;
    let values = min(WIDTH, count - first) * launch.quads;
    for (var value = worker.thread; value < values; value += WIDTH) {
        let at = place.item * count + first + value / launch.quads;
        let quad = value % launch.quads;
        let pixel = pixels[at];
        let centred = projected[at * launch.quads + quad] - pixel.shift * outputs[quad].row_sums;
        var row = at;
        if launch.reorder != 0u {
            row = positions[at];
        }
        described[row * launch.quads + quad] = centred / max(pixel.spread, least) + outputs[quad].bias;
    }
}

// The window's mean of the responses or, if `squared`, of the squares of the shifted responses.
fn blur(place: Place, squared: bool) -> f32 {
    let side = launch.side;
    let centre = vec2u(place.index % side, place.index / side);
    let low = max(centre, vec2u(WINDOW_RADIUS)) - WINDOW_RADIUS;
    let high = min(centre + WINDOW_RADIUS, vec2u(side - 1u));
    var sum = 0.0;
    var weights = 0.0;
    for (var y = low.y; y <= high.y; y++) {
        let row_weight = WINDOW[y + WINDOW_RADIUS - centre.y];
        for (var x = low.x; x <= high.x; x++) {
            let at = (place.item * side + y) * side + x;
            var value = pixels[at].mean;
            if squared {
                let offset = value - pixels[at].shift;
                value = pixels[at].variance + offset * offset;
            }
            let weight = row_weight * WINDOW[x + WINDOW_RADIUS - centre.x];
            sum += weight * value;
            weights += weight;
        }
    }
    return sum / weights;
}
