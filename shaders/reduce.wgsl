// A reduction over a workgroup, in a fixed order. The stage defines `Partial` and `combine`.

var<workgroup> tree: array<Partial, WIDTH>;

fn reduce(thread: u32, value: Partial) -> Partial {
    tree[thread] = value;
    for (var half = WIDTH / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if thread < half {
            tree[thread] = combine(tree[thread], tree[thread + half]);
        }
    }
    workgroupBarrier();
    return tree[0];
}
