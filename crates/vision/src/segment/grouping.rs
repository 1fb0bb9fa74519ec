//! Which patches make one object.

use std::collections::BinaryHeap;

use super::graph::{Border, Graph, Region};
use super::grid::CELLS_PER_RADIAN;
use super::vector::{Vector, along, dot, length};

/// A region whose points are further from their mean than this, in metres, is background. It is
/// that of a board 0.6 m by 0.45 m.
const MOST_SPREAD: f32 = 0.22;
/// Of an object: about 3 cm square at a metre.
const LEAST_CELLS: f32 = 20.0;
/// Two tops that differ by less, in metres, are one rim.
const LEVEL: f32 = 0.012;

/// Joins the patches that meet at convex edges, as the faces of one object do. Two objects meet at
/// a concave edge or a step.
pub fn join_faces(graph: &mut Graph) {
    contract(graph, |graph, own, other, border| {
        let cells = graph.region(own).cells().min(graph.region(other).cells());
        let against = 1.5 * border.concave + 0.1 * border.steps() + 0.15 * cells.sqrt();
        if graph.is_plane(other) { 0.0 } else { border.convex - against }
    });
}

/// Joins the parts of objects that are not convex or are partly hidden, and returns the objects.
pub fn join_parts(graph: &mut Graph) -> Vec<u32> {
    contract(graph, |graph, own, other, border| {
        let (part, whole) = (graph.region(own), graph.region(other));
        let pair = Pair { part, whole, border, around: part.perimeter, up: graph.up };
        if is_background(part) {
            0.0
        } else if graph.is_plane(other) || is_background(whole) {
            // Last of all, once the part has had its chance to join an object.
            0.1 * f32::from(pair.extends_background())
        } else if pair.is_fragment(graph) || pair.is_one_colour() {
            border.contact()
        } else if pair.is_inset() || pair.is_foot() || pair.is_vessel() || pair.is_one_surface() {
            border.len() + border.continued
        } else {
            0.0
        }
    });
    graph.labels().filter(|&label| is_object(graph.region(label))).collect()
}

/// Greedy edge contraction: joins regions while any border scores above 0, the best first.
fn contract(graph: &mut Graph, score: impl Fn(&Graph, u32, u32, &Border) -> f32) {
    let best = |graph: &Graph, own: u32| {
        let borders = graph.region(own).borders.iter();
        let scores = borders.map(|(other, border)| (score(graph, own, *other, border), *other));
        // Positive floats order as their bits do.
        scores.filter(|(score, _)| *score > 0.0).map(|(score, to)| (score.to_bits(), own, to)).max()
    };
    loop {
        let mut queue = BinaryHeap::from_iter(graph.labels().filter_map(|own| best(graph, own)));
        if queue.is_empty() {
            return;
        }
        while let Some(queued @ (_, own, other)) = queue.pop() {
            let mut now = best(graph, own);
            if now == Some(queued) {
                let joined = graph.join(own, other);
                now = best(graph, joined);
            }
            queue.extend(now);
        }
    }
}

fn is_background(region: &Region) -> bool {
    region.spread > MOST_SPREAD
}

/// An object stands out from what is round it. The floor of a bin, or a wall between two objects, does not.
fn is_object(region: &Region) -> bool {
    let outline = region.outline();
    let is_floor = region.spread > 0.5 * MOST_SPREAD && outline.behind > 4.0 * outline.in_front;
    let raised = outline.in_front + outline.concave + outline.bridged;
    let stands_out = raised > 0.25 * (outline.len() + 0.5 * region.open()) || outline.len() == 0.0;
    region.cells() >= LEAST_CELLS && !is_background(region) && !is_floor && stands_out
}

/// A region, and a neighbour that it may be a part of.
struct Pair<'a> {
    part: &'a Region,
    whole: &'a Region,
    /// As the part sees it.
    border: &'a Border,
    /// The part's perimeter.
    around: f32,
    up: Vector,
}

impl Pair<'_> {
    /// The edge of a table, or more of it beyond an object.
    fn extends_background(&self) -> bool {
        let Border { convex, concave, continued, .. } = *self.border;
        convex > 2.0 * concave + 0.2 * self.around
            || (continued > concave + 0.05 * self.around
                && continued > self.part.outline().in_front)
    }

    /// A speck, or a small part that hangs on more than it stands, like a handle or a stalk.
    fn is_fragment(&self, graph: &Graph) -> bool {
        const SPECK_CELLS: f32 = 12.0;
        const SQUARE_METRES: f32 = 0.002;
        let (cells, contact) = (self.part.cells(), self.border.contact());
        let area = cells * (self.part.centre[2] / CELLS_PER_RADIAN).powi(2);
        let planes = self.part.borders.iter().filter(|(label, _)| graph.is_plane(*label));
        let hangs = || planes.map(|(_, border)| border.touching()).sum::<f32>() < contact;
        // A handle may take some of the rim with it.
        let is_on_rim = || {
            3.0 * cells < self.whole.cells() && self.rise().abs() < LEVEL && self.likeness() > 0.7
        };
        let is_small = || area < SQUARE_METRES || (area < 2.0 * SQUARE_METRES && is_on_rim());
        self.is_smaller() && contact > 0.0 && (cells < SPECK_CELLS || (is_small() && hangs()))
    }

    /// A crease that the colour takes no notice of, as between a cap and its peak.
    fn is_one_colour(&self) -> bool {
        let touching = self.border.touching();
        self.is_smaller()
            && touching > 0.1 * self.around
            && self.border.contrast < 0.07 * touching
            && self.likeness() > 0.8
    }

    /// Surrounded and nowhere raised, like the bottom of a pot.
    fn is_inset(&self) -> bool {
        let len = self.border.len();
        len > 0.8 * self.around && self.border.in_front < 0.05 * len && self.rise() >= 0.0
    }

    /// Small, and under the middle of the whole, like a stem or the outside of a shallow bowl.
    fn is_foot(&self) -> bool {
        let Self { part, whole, border, .. } = self;
        let lift = dot(self.offset(), self.up);
        let aside = || length(along(self.offset(), self.up, -lift));
        let is_under_stem = || {
            lift > 0.0
                && 2.0 * part.cells() < whole.cells()
                && border.behind + border.concave > 0.2 * self.around
                && aside() < 1.2 * whole.deviations()[1]
        };
        let is_under_bowl = || {
            self.is_smaller()
                && is_hollow(whole)
                && whole.heights[0] + 0.01 < part.heights[1]
                && border.behind > 0.15 * self.around
                && length(self.offset()) < 2.2 * whole.deviations()[0]
        };
        // A piece of the table that shows beneath it is no foot.
        let is_upright = part.heights[1].abs() > 0.025;
        self.rise() > 0.0 && is_upright && (is_under_stem() || is_under_bowl())
    }

    /// The inside of a far wall, and the near wall that hides it: of one height and width, and
    /// nearer each other than two vessels can stand.
    fn is_vessel(&self) -> bool {
        let are_walls = || {
            let [inner, outer] = [self.part, self.whole].map(|wall| wall.deviations()[0]);
            outer > 0.5 * inner && length(self.offset()) < 3.0 * inner.max(outer)
        };
        is_hollow(self.part)
            && self.border.behind + self.border.concave > 0.1 * self.around
            && self.rise().abs() < LEVEL
            && are_walls()
    }

    /// Pieces that a nearer object or a run of holes divides.
    fn is_one_surface(&self) -> bool {
        let (border, side) = (self.border, self.part.cells().sqrt());
        let is_hidden = border.continued > 1.5 + 0.15 * side;
        let is_broken = border.bridged > 0.0
            && border.bridged + border.convex > border.concave + border.steps() + 0.25 * side;
        self.is_smaller()
            && ((is_hidden && self.likeness() > 0.35) || (is_broken && self.likeness() > 0.4))
    }

    fn is_smaller(&self) -> bool {
        self.part.cells() <= self.whole.cells()
    }

    fn likeness(&self) -> f32 {
        self.part.likeness(self.whole)
    }

    fn offset(&self) -> Vector {
        along(self.whole.centre, self.part.centre, -1.0)
    }

    /// How far the whole's top is above the part's.
    fn rise(&self) -> f32 {
        self.whole.heights[1] - self.part.heights[1]
    }
}

/// Concave from side to side, and smaller than a bin, whose contents would pass for its near wall.
fn is_hollow(region: &Region) -> bool {
    region.bend < -0.02 * region.smooth_cells && region.spread < 0.5 * MOST_SPREAD
}
