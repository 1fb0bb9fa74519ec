// The weighted moments of the neighbours of each point of a sample, at each radius.

struct Launch {
    first: u32,
    // Points in a sample: a multiple of WIDTH.
    count: u32,
    radius_count: u32,
}

// [samples, count, 3]
@group(0) @binding(1) var<storage, read> points: array<f32>;
@group(0) @binding(2) var<storage, read> radii: array<f32>;
// [samples, count, radii, 10]
@group(0) @binding(3) var<storage, read_write> sums: array<f32>;

var<workgroup> staged: array<vec3f, WIDTH>;

// One thread sums one point's neighbours at one radius.
@compute @workgroup_size(WIDTH)
fn neighbourhoods(worker: Worker) {
    let place = place_of(worker, launch.count * launch.radius_count);
    let first = place.item * launch.count;
    let centre = point_at(first + place.index / launch.radius_count);
    let scale = 1.0 / radii[place.index % launch.radius_count];
    var weight = 0.0;
    var moments = mat3x3f();
    for (var start = 0u; start < launch.count; start += WIDTH) {
        workgroupBarrier();
        staged[worker.thread] = point_at(first + start + worker.thread);
        workgroupBarrier();
        for (var neighbour = 0u; neighbour < WIDTH; neighbour++) {
            let offset = (staged[neighbour] - centre) * scale;
            let share = max(0.0, 1.0 - dot(offset, offset));
            let weighted = share * offset;
            weight += share;
            moments += mat3x3f(weighted, weighted * offset, weighted.xxy * offset.yzz);
        }
    }
    let at = 10u * (first * launch.radius_count + place.index);
    sums[at] = weight;
    for (var value = 0u; value < 9u; value++) {
        sums[at + 1u + value] = moments[value / 3u][value % 3u];
    }
}

fn point_at(index: u32) -> vec3f {
    return vec3f(points[3u * index], points[3u * index + 1u], points[3u * index + 2u]);
}
