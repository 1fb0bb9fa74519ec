// One axis of the blur that precedes the normals. It repeats the border and sums differences from
// the centre, so a flat surface stays exactly flat.

struct Launch {
    first: u32,
    most_pixels: u32,
    vertical: u32,
}

@group(0) @binding(2) var<storage, read> depths: array<f32>;
@group(0) @binding(3) var<storage, read_write> smoothed: array<f32>;

@compute @workgroup_size(WIDTH)
fn smooth_depth(worker: Worker) {
    let place = place_of(worker, launch.most_pixels);
    let image = images[place.item];
    if place.index >= image.width * image.height {
        return;
    }
    let pixel = vec2i(vec2u(place.index % image.width, place.index / image.width));
    let last = vec2i(vec2u(image.width, image.height)) - 1;
    let step = select(vec2i(1, 0), vec2i(0, 1), launch.vertical != 0u);
    let centre = depths[image.start + place.index];
    var change = 0.0;
    for (var tap = 0u; tap <= 2u * SMOOTHING_RADIUS; tap++) {
        let near = clamp(pixel + (i32(tap) - i32(SMOOTHING_RADIUS)) * step, vec2i(), last);
        change += SMOOTHING[tap] * (depths[word_at(image, vec2u(near))] - centre);
    }
    smoothed[image.start + place.index] = centre + change;
}
