// Bilinear, antialiased resizing of colour, points or normals. Points and normals are worked out
// from the depth as they are read, so they are never stored at the native size.

struct Launch {
    first: u32,
    size: u32,
}

@group(0) @binding(2) var<storage, read> pixels: array<u32>;
// [frames, 3, size, size]
@group(0) @binding(3) var<storage, read_write> planes: array<f32>;
// [frames, size, size]: the luma of colour, or the depth of points.
@group(0) @binding(4) var<storage, read_write> single_plane: array<f32>;

const COLOR = 0u;
const POINTS = 1u;
const NORMALS = 2u;

@compute @workgroup_size(WIDTH)
fn resize_color(worker: Worker) {
    resize(worker, COLOR);
}

@compute @workgroup_size(WIDTH)
fn resize_points(worker: Worker) {
    resize(worker, POINTS);
}

@compute @workgroup_size(WIDTH)
fn resize_normals(worker: Worker) {
    resize(worker, NORMALS);
}

// Both means are taken of differences from their first value. Equal values then stay exactly
// equal, which keeps a flat image flat and lets ties in the 3D cuts go by position.
fn resize(worker: Worker, kind: u32) {
    let area = launch.size * launch.size;
    let place = place_of(worker, area);
    if place.index >= area {
        return;
    }
    let image = images[place.item];
    let across = footprint(place.index % launch.size, image.width);
    let down = footprint(place.index / launch.size, image.height);
    var rows = Mean();
    for (var y = down.first; y <= down.last; y++) {
        var row = Mean();
        for (var x = across.first; x <= across.last; x++) {
            add(&row, source(kind, image, vec2u(x, y)), weight_of(across, x));
        }
        add(&rows, row.first + row.change / row.weight, weight_of(down, y));
    }
    let value = rows.first + rows.change / rows.weight;
    for (var channel = 0u; channel < 3u; channel++) {
        planes[(3u * place.item + channel) * area + place.index] = value[channel];
    }
    if kind != NORMALS {
        let luma = dot(value, vec3f(LUMA[0], LUMA[1], LUMA[2]));
        single_plane[place.item * area + place.index] = select(value.z, luma, kind == COLOR);
    }
}

struct Mean {
    first: vec3f,
    change: vec3f,
    weight: f32,
}

fn add(mean: ptr<function, Mean>, value: vec3f, weight: f32) {
    (*mean).first = select((*mean).first, value, (*mean).weight == 0.0);
    (*mean).change += weight * (value - (*mean).first);
    (*mean).weight += weight;
}

// An output pixel's triangle over the source, in units of 1 / (2 · size) source pixels.
struct Footprint {
    centre: i32,
    radius: i32,
    first: u32,
    last: u32,
}

fn footprint(output: u32, extent: u32) -> Footprint {
    let size = i32(launch.size);
    let centre = i32((2u * output + 1u) * extent);
    let radius = 2 * max(i32(extent), size);
    let first = u32(max(centre - radius + size, 0) / (2 * size));
    let last = u32((centre + radius - size - 1) / (2 * size));
    return Footprint(centre, radius, first, min(last, extent - 1u));
}

fn weight_of(triangle: Footprint, input: u32) -> f32 {
    let distance = abs(i32((2u * input + 1u) * launch.size) - triangle.centre);
    return f32(triangle.radius - distance) / f32(triangle.radius);
}

fn source(kind: u32, image: Image, pixel: vec2u) -> vec3f {
    switch kind {
        case COLOR: {
            let byte = 3u * (pixel.y * image.width + pixel.x) + vec3u(0u, 1u, 2u);
            let at = image.start + byte / 4u;
            let words = vec3u(pixels[at.x], pixels[at.y], pixels[at.z]);
            return vec3f((words >> (byte % 4u * 8u)) & vec3u(255u));
        }
        case POINTS: {
            return point(image, pixel);
        }
        default: {
            return normal(image, pixel);
        }
    }
}

fn point(image: Image, pixel: vec2u) -> vec3f {
    let ray = (vec2f(pixel) + vec2f(image.left, image.top)) / vec2f(image.fx, image.fy);
    return vec3f(ray, 1.0) * bitcast<f32>(pixels[word_at(image, pixel)]);
}

// The tangents are central differences, one-sided at the border.
fn normal(image: Image, pixel: vec2u) -> vec3f {
    let low = max(pixel, vec2u(1u)) - 1u;
    let high = min(pixel + 1u, vec2u(image.width, image.height) - 1u);
    let u = point(image, vec2u(high.x, pixel.y)) - point(image, vec2u(low.x, pixel.y));
    let v = point(image, vec2u(pixel.x, high.y)) - point(image, vec2u(pixel.x, low.y));
    let n = cross(u, v);
    return (n / max(length(n), 1e-30) + 1.0) * 127.5;
}
