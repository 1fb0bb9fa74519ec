//! The object in a depth image, and the wall behind it.

use cfk_core::{Frame, Intrinsics};
use ndarray::{Array2, ArrayRef2};

use super::plane::{Pixel, Plane};
use super::sampling::{quantile, stratified};

/// Row and column.
type Place = (usize, usize);

/// The frame's own mask, or else the automatic one, or else the whole of `depth`.
pub fn object_mask(depth: &ArrayRef2<f32>, given: Option<&Array2<bool>>) -> Array2<bool> {
    let given = given.map(|mask| resized(mask, depth.dim()));
    let given = given.filter(|mask| mask.iter().any(|&on| on));
    given.or_else(|| automatic(depth)).unwrap_or_else(|| Array2::from_elem(depth.dim(), true))
}

/// The depth that a model which masks sees, if the frame has depth.
pub fn before_wall(frame: &Frame, camera: &Intrinsics) -> Option<Array2<f64>> {
    let depth = frame.depth.as_ref()?;
    let mask = object_mask(depth, frame.mask.as_ref());
    let area = mask.iter().filter(|&&on| on).count() as f64;
    let width = (area / f64::from(camera.fx) / f64::from(camera.fy)).sqrt();
    let (wall, filled) = (distance(depth, &mask) * (1.0 + width), filled(depth));
    let seen = |place| if mask[place] && filled[place] < wall { filled[place] } else { wall };
    Some(Array2::from_shape_fn(depth.dim(), seen))
}

/// The object's median depth, or else the background's.
pub fn distance(depth: &ArrayRef2<f32>, mask: &ArrayRef2<bool>) -> f64 {
    let median = |on| quantile(pixels(depth, |at| mask[at] == on).iter().map(|at| at[2]), 0.5);
    median(true).or(median(false)).unwrap_or_default()
}

/// A region's pixels that are not holes, thinned in a large image.
pub fn pixels(depth: &ArrayRef2<f32>, region: impl Fn(Place) -> bool) -> Vec<Pixel> {
    let places =
        Vec::from_iter(places(depth.dim()).filter(|&at| region(at) && !is_hole(depth[at])));
    let step = if depth.len() > 65_536 { places.len() / 65_536 + 1 } else { 1 };
    let pixel = |(v, u): Place| [u as f64, v as f64, depth[(v, u)].into()];
    places.into_iter().step_by(step).map(pixel).collect()
}

/// Nearest neighbour, by pixel centres.
pub fn resized(mask: &ArrayRef2<bool>, (height, width): Place) -> Array2<bool> {
    let source = |at, from, to| ((at as f64 + 0.5) * from as f64 / to as f64) as usize;
    Array2::from_shape_fn((height, width), |(v, u)| {
        mask[[source(v, mask.nrows(), height), source(u, mask.ncols(), width)]]
    })
}

/// In reading order.
pub fn places((height, width): Place) -> impl Iterator<Item = Place> {
    (0..height * width).map(move |index| (index / width, index % width))
}

fn automatic(depth: &ArrayRef2<f32>) -> Option<Array2<bool>> {
    let (height, width) = depth.dim();
    let all = pixels(depth, |_| true);
    let sample = stratified(&all, all.len().min(1024));
    let limit = far_limit(&sample, depth.dim())?;
    let edges = [depth.row(0), depth.row(height - 1), depth.column(0), depth.column(width - 1)];
    let holes = edges.iter().flatten().filter(|&&depth| is_hole(depth)).count();
    let is_cut_out = 2 * holes > edges.iter().map(|edge| edge.len()).sum();
    let is_border = |pixel: &Pixel| !is_interior(place_of(pixel), depth.dim());
    let border = Vec::from_iter(all.into_iter().filter(|at| is_border(at) && at[2] <= limit));
    let plane = Plane::ransac(&border)
        .filter(|plane| !is_cut_out && is_background(plane, &sample, depth, limit));
    let object = match plane.and_then(|plane| before_plane(depth, &plane, limit)) {
        Some(object) => object,
        None if is_cut_out || limit.is_finite() => near_layer(depth, limit),
        None => return None,
    };

    let (labels, mut is_open) = (components(&object), vec![false; depth.len()]);
    for (v, u) in places(depth.dim()).filter(|&at| !object[at]) {
        is_open[labels[(v, u)]] |= v == 0 || u == 0 || v == height - 1 || u == width - 1;
    }
    Some(labels.mapv(|label| !is_open[label]))
}

fn place_of(&[u, v, _]: &Pixel) -> Place {
    (v as usize, u as usize)
}

fn is_inner(at: usize, side: usize) -> bool {
    8 * at.min(side - 1 - at) >= side
}

fn is_interior((v, u): Place, (height, width): Place) -> bool {
    is_inner(v, height) && is_inner(u, width)
}

fn far_limit(sample: &[Pixel], size: Place) -> Option<f64> {
    let interior = sample.iter().filter(|pixel| is_interior(place_of(pixel), size));
    let front = quantile(interior.map(|pixel| pixel[2]), 0.25)?;
    let mut depths = Vec::from_iter(sample.iter().map(|at| at[2]).filter(|&z| z >= front));
    depths.sort_by(f64::total_cmp);
    let step = sample.len() / 100 + 1;
    let gap = (step..depths.len()).find(|&far| depths[far] > 1.15 * depths[far - step]);
    Some(gap.map_or(f64::INFINITY, |far| 1.15 * depths[far - step]))
}

fn is_background(plane: &Plane, sample: &[Pixel], depth: &ArrayRef2<f32>, limit: f64) -> bool {
    let size = depth.dim();
    let is_inlier = |pixel: &&Pixel| plane.residual(**pixel).abs() < 0.008;
    let fraction = |zone: &dyn Fn(Place) -> bool| {
        let zone = || sample.iter().filter(|pixel| zone(place_of(pixel)));
        zone().filter(is_inlier).count() as f64 / zone().count() as f64
    };
    let interior = fraction(&|at| is_interior(at, size));
    let border = fraction(&|at| !is_interior(at, size));
    let corners = fraction(&|(v, u)| !is_inner(v, size.0) && !is_inner(u, size.1));
    let behind = sample.iter().filter(|&&at| (0.008..0.05).contains(&-plane.residual(at))).count();
    6 * behind < sample.iter().filter(is_inlier).count()
        && (border > 2.0 * interior
            || (border > interior
                && corners > 0.25
                && !(interior > 0.5 && has_outline(depth, plane, limit))))
}

fn has_outline(depth: &ArrayRef2<f32>, plane: &Plane, limit: f64) -> bool {
    let is_far = Array2::from_shape_fn(depth.dim(), |(v, u)| {
        let z = f64::from(depth[(v, u)]);
        let is_inlier = plane.residual([u as f64, v as f64, z]).abs() < 0.008;
        (!is_hole(depth[(v, u)]) && (z > limit || is_inlier)).then_some(z > limit)
    });
    [is_far.view(), is_far.t()].iter().any(|image| {
        let alternating = image.rows().into_iter().filter(|line| {
            let mut runs = Vec::from_iter(line.iter().flatten());
            runs.dedup();
            runs.len() >= 3
        });
        3 * alternating.count() > image.nrows()
    })
}

fn before_plane(depth: &ArrayRef2<f32>, plane: &Plane, limit: f64) -> Option<Array2<bool>> {
    let (size, filled) = (depth.dim(), filled(depth));
    let foreground = Array2::from_shape_fn(size, |(v, u)| {
        filled[(v, u)] <= limit && plane.residual([u as f64, v as f64, filled[(v, u)]]) > 0.012
    });
    let labels = components(&foreground);
    let (mut whole, mut interior) = (vec![0; depth.len()], vec![0; depth.len()]);
    for place in places(size).filter(|&at| foreground[at]) {
        whole[labels[place]] += 1;
        interior[labels[place]] += usize::from(is_interior(place, size));
    }
    let best = (0..depth.len()).filter(|&label| interior[label] > 0);
    let best = best.max_by_key(|&label| (interior[label], label))?;
    let groups =
        components(&Array2::from_shape_fn(size, |at| foreground[at] || is_hole(depth[at])));
    let object = Array2::from_shape_fn(size, |at| {
        let is_linked = groups[at] == groups[(best / size.1, best % size.1)];
        labels[at] == best || (is_linked && 2 * interior[labels[at]] > whole[labels[at]])
    });
    (100 * object.iter().filter(|&&on| on).count() >= 2 * depth.len()).then_some(object)
}

fn near_layer(depth: &ArrayRef2<f32>, limit: f64) -> Array2<bool> {
    Array2::from_shape_fn(depth.dim(), |(v, u)| {
        let meets_layer = |down: isize, across: isize| {
            let place =
                |step| (v.wrapping_add_signed(down * step), u.wrapping_add_signed(across * step));
            let first = (0..).map_while(|step| depth.get(place(step))).find(|&&z| !is_hole(z));
            first.is_some_and(|&z| f64::from(z) <= limit)
        };
        (meets_layer(0, -1) && meets_layer(0, 1)) || (meets_layer(-1, 0) && meets_layer(1, 0))
    })
}

/// Labels each 4-connected region of equal values with the index of its first pixel, by passing the
/// least label on to neighbours until none changes.
fn components(image: &ArrayRef2<bool>) -> Array2<usize> {
    let mut labels = Array2::from_shape_fn(image.dim(), |(v, u)| v * image.ncols() + u);
    let pairs =
        places(image.dim()).flat_map(|(v, u)| [(v + 1, u), (v, u + 1)].map(|to| [(v, u), to]));
    let mut pairs = Vec::from_iter(pairs.filter(|&[a, b]| image.get(a) == image.get(b)));
    while pairs.iter().any(|&[a, b]| labels[a] != labels[b]) {
        for &[a, b] in &pairs {
            labels[a] = labels[a].min(labels[b]);
            labels[b] = labels[a];
        }
        pairs.reverse();
    }
    labels
}

/// Gives each hole the nearest depth, by search; of several, the leftmost and then the uppermost.
fn filled(depth: &ArrayRef2<f32>) -> Array2<f64> {
    // A pixel with no hole beside it has a neighbour that is nearer to any hole.
    let is_shore = |&(v, u): &Place| {
        let around = [(v.wrapping_sub(1), u), (v + 1, u), (v, u.wrapping_sub(1)), (v, u + 1)];
        !is_hole(depth[(v, u)])
            && around.iter().any(|&at| depth.get(at).is_some_and(|&z| is_hole(z)))
    };
    let shore = Vec::from_iter(places(depth.dim()).filter(is_shore));
    Array2::from_shape_fn(depth.dim(), |(v, u)| {
        let rank = |&(y, x): &Place| (y.abs_diff(v).pow(2) + x.abs_diff(u).pow(2), x, y);
        let nearest = is_hole(depth[(v, u)]).then(|| shore.iter().copied().min_by_key(rank));
        depth[nearest.flatten().unwrap_or((v, u))].into()
    })
}

fn is_hole(depth: f32) -> bool {
    !depth.is_finite() || depth <= 0.0
}
