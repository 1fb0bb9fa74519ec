// The layout of a record: one chunk's sums of q·v, q·v² and q, and its count of descriptors.
// Here q is a posterior and v a descriptor, shifted and scaled as the variant sees fit.

// A slab holds this many dimensions' first moments, and then their second moments.
const SLAB_DIMENSIONS = SLAB / 2u;

// Values of one Gaussian.
fn moments_len() -> u32 {
    return ceil_div(launch.dimensions, SLAB_DIMENSIONS) * SLAB;
}

fn first_moment_at(record: u32, gaussian: u32, dimension: u32) -> u32 {
    return record * launch.record_len + gaussian * moments_len()
        + dimension / SLAB_DIMENSIONS * SLAB + dimension % SLAB_DIMENSIONS;
}

fn mass_at(record: u32, gaussian: u32) -> u32 {
    return first_moment_at(record, ceil_div(launch.gaussians, SLAB) * SLAB, 0u) + gaussian;
}

fn count_at(record: u32) -> u32 {
    return (record + 1u) * launch.record_len - 1u;
}
