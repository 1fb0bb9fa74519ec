// What every shader starts with. Each declares its own `Launch`, whose `first` is the number of
// this dispatch's first workgroup: long work is split into several dispatches.

@group(0) @binding(0) var<uniform> launch: Launch;

const LOWEST = -3e38f;

struct Worker {
    @builtin(workgroup_id) group: vec3u,
    @builtin(local_invocation_index) thread: u32,
}

// A frame, set or cloud of the batch, and a position within it.
struct Place {
    item: u32,
    index: u32,
}

// Where a thread works when each item has `count` threads, rounded up to whole workgroups.
fn place_of(worker: Worker, count: u32) -> Place {
    let group = launch.first + worker.group.x;
    let groups = ceil_div(count, WIDTH);
    return Place(group / groups, group % groups * WIDTH + worker.thread);
}

fn ceil_div(count: u32, step: u32) -> u32 {
    return (count + step - 1u) / step;
}

fn total_of(quad: vec4f) -> f32 {
    return (quad.x + quad.y) + (quad.z + quad.w);
}
