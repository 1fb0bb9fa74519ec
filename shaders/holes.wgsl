// Gives each hole the depth of the nearest pixel that has one; of several as near, the leftmost
// and then the uppermost. This is also where unusable depth is noticed.

struct Launch {
    first: u32,
    most_columns: u32,
    most_pixels: u32,
}

@group(0) @binding(2) var<storage, read> depths: array<u32>;
// For each pixel, the row of the nearest distance in its own column, or ABSENT.
@group(0) @binding(3) var<storage, read_write> nearest_rows: array<u32>;
@group(0) @binding(4) var<storage, read_write> filled: array<f32>;
@group(0) @binding(5) var<storage, read_write> status: array<atomic<u32>>;

@compute @workgroup_size(WIDTH)
fn columns(worker: Worker) {
    let place = place_of(worker, launch.most_columns);
    let image = images[place.item];
    if place.index >= image.width {
        return;
    }
    var above = ABSENT;
    for (var y = 0u; y < image.height; y++) {
        let at = word_at(image, vec2u(place.index, y));
        // Positive and finite, told by the bits: WGSL need not compare NaN rightly.
        above = select(above, y, depths[at] - 1u < 0x7f7fffffu);
        nearest_rows[at] = above;
    }
    var below = ABSENT;
    for (var rest = image.height; rest > 0u; rest--) {
        let y = rest - 1u;
        let at = word_at(image, vec2u(place.index, y));
        above = nearest_rows[at];
        below = select(below, y, above == y);
        if below != ABSENT && (above == ABSENT || below - y < y - above) {
            nearest_rows[at] = below;
        }
    }
}

@compute @workgroup_size(WIDTH)
fn fill(worker: Worker) {
    let place = place_of(worker, launch.most_pixels);
    let image = images[place.item];
    if place.index >= image.width * image.height {
        return;
    }
    let pixel = vec2u(place.index % image.width, place.index / image.width);
    let farthest = max(pixel.x, image.width - 1u - pixel.x);
    var best = Nearest(ABSENT, vec2u());
    for (var reach = 0u; reach <= farthest && reach * reach <= best.square; reach++) {
        // A column left of the image wraps round to one far right of it.
        best = nearer(best, image, pixel, pixel.x - reach);
        best = nearer(best, image, pixel, pixel.x + reach);
    }
    var depth = bitcast<f32>(depths[word_at(image, best.pixel)]);
    if best.square == ABSENT || depth > MAX_DEPTH {
        atomicOr(&status[place.item], select(TOO_FAR, ALL_HOLES, best.square == ABSENT));
        depth = MAX_DEPTH;
    }
    filled[word_at(image, pixel)] = depth;
}

struct Nearest {
    square: u32,
    pixel: vec2u,
}

fn nearer(best: Nearest, image: Image, pixel: vec2u, column: u32) -> Nearest {
    if column >= image.width {
        return best;
    }
    let source = vec2u(column, nearest_rows[word_at(image, vec2u(column, pixel.y))]);
    let offset = vec2i(source) - vec2i(pixel);
    let square = u32(dot(offset, offset));
    let wins = square < best.square || (square == best.square && column < best.pixel.x);
    if source.y != ABSENT && wins {
        return Nearest(square, source);
    }
    return best;
}
