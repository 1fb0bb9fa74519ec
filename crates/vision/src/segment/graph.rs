//! Regions of the grid, and how each meets its neighbours.

use super::colour::{Colours, Histogram, contrast};
use super::grid::Grid;
use super::moments::Moments;
use super::patches::{NONE, Patches};
use super::support::{Support, ground};
use super::vector::{Vector, along, dot};
use crate::object::components::Sets;

/// Holes are looked across for this many cells.
const WIDEST_HOLE: usize = 12;
/// A lesser difference in depth across holes, in metres, is no step.
const LEAST_STEP: f32 = 0.03;
/// The least concave bend that counts against joining two patches.
const CREASE: f32 = 0.1;

/// Regions by their labels. The support planes come first, after the unused [`NONE`].
pub struct Graph {
    pub regions: Vec<Region>,
    /// The regions that labels now belong to.
    pub sets: Sets,
    /// The ground's normal, or zeros if there is none.
    pub up: Vector,
    planes: usize,
}

/// One patch, or several that were joined. That of a plane is empty.
#[derive(Clone, Debug)]
pub struct Region {
    moments: Moments,
    pub centre: Vector,
    /// The root mean square distance from the centre.
    pub spread: f32,
    /// The sum of the bends across its smooth cells.
    pub bend: f32,
    pub smooth_cells: f32,
    /// Its least and greatest height above the ground.
    pub heights: [f32; 2],
    colours: Histogram,
    /// In sides of cells.
    pub perimeter: f32,
    pub borders: Vec<(u32, Border)>,
}

/// Pairs of neighbouring cells, counted by how they meet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Border {
    /// Or flat.
    pub convex: f32,
    pub concave: f32,
    /// This side hides the other.
    pub in_front: f32,
    pub behind: f32,
    /// At about one depth, with holes between.
    pub bridged: f32,
    /// Rows and columns on which one surface goes on as the other, behind a third.
    pub continued: f32,
    /// The sum of the differences in colour where they touch.
    pub contrast: f32,
}

impl Border {
    pub fn touching(&self) -> f32 {
        self.convex + self.concave
    }

    pub fn contact(&self) -> f32 {
        self.touching() + self.bridged
    }

    pub fn steps(&self) -> f32 {
        self.in_front + self.behind
    }

    pub fn len(&self) -> f32 {
        self.contact() + self.steps()
    }

    pub fn add(&mut self, other: &Self) {
        self.convex += other.convex;
        self.concave += other.concave;
        self.in_front += other.in_front;
        self.behind += other.behind;
        self.bridged += other.bridged;
        self.continued += other.continued;
        self.contrast += other.contrast;
    }

    fn reversed(self) -> Self {
        Self { in_front: self.behind, behind: self.in_front, ..self }
    }

    /// Of two cells that the surface runs between, along an axis.
    fn of_crease(grid: &Grid, colours: &Colours, cells: [usize; 2], axis: usize) -> Self {
        let bend = grid.bends[axis][cells[0]].min(grid.bends[axis][cells[1]]);
        let concave = f32::from(bend < -CREASE - grid.bend_noise(grid.depth[cells[0]]));
        let [a, b] = cells.map(|at| colours.at(grid.layout.place(at)));
        let contrast = a.zip(b).map_or(1.0, |(a, b)| contrast(a, b));
        Self { convex: 1.0 - concave, concave, contrast, ..Self::default() }
    }

    fn of_gap(grid: &Grid, [own, other]: [usize; 2], has_holes: bool) -> Self {
        let (mut border, rise) = (Self::default(), grid.depth[other] - grid.depth[own]);
        if has_holes && rise.abs() < LEAST_STEP + 4.0 * grid.noise_at(grid.depth[own]) {
            border.bridged = 1.0;
        } else if rise > 0.0 {
            border.in_front = 1.0;
        } else {
            border.behind = 1.0;
        }
        border
    }
}

impl Region {
    const EMPTY: Self = Self {
        moments: Moments::EMPTY,
        centre: [0.0; 3],
        spread: 0.0,
        bend: 0.0,
        smooth_cells: 0.0,
        heights: [f32::MAX, f32::MIN],
        colours: Histogram::EMPTY,
        perimeter: 0.0,
        borders: Vec::new(),
    };

    pub fn cells(&self) -> f32 {
        self.moments.count as f32
    }

    /// All of its borders as one.
    pub fn outline(&self) -> Border {
        let mut outline = Border::default();
        self.borders.iter().for_each(|(_, border)| outline.add(border));
        outline
    }

    /// The part of its perimeter that faces the image's edge, or a wide hole.
    pub fn open(&self) -> f32 {
        self.perimeter - self.outline().len()
    }

    /// Along its principal axes, from the greatest down.
    pub fn deviations(&self) -> [f32; 3] {
        self.moments.axes().map(|(deviation, _)| deviation)
    }

    /// The deviation from its plane, and that plane's normal on the camera's side.
    pub fn plane(&self) -> (f32, Vector) {
        let [.., (thickness, normal)] = self.moments.axes();
        (thickness, along([0.0; 3], normal, -dot(normal, self.centre).signum()))
    }

    /// How alike two regions' colours are, from 0 to 1.
    pub fn likeness(&self, other: &Self) -> f32 {
        self.colours.overlap(&other.colours)
    }

    fn update(&mut self) {
        (self.centre, self.spread) = (self.moments.mean(), self.moments.spread());
    }

    fn border(&mut self, other: u32) -> &mut Border {
        let at = self.borders.iter().rposition(|&(label, _)| label == other).unwrap_or_else(|| {
            self.borders.push((other, Border::default()));
            self.borders.len() - 1
        });
        &mut self.borders[at].1
    }
}

impl Graph {
    pub fn new(grid: &Grid, patches: &Patches, supports: &[Support], colours: &Colours) -> Self {
        let (labels, planes, ground) = (&patches.labels, supports.len(), ground(supports));
        let (regions, sets) = (vec![Region::EMPTY; patches.count], Sets::new(patches.count));
        let mut graph = Self { regions, sets, planes, up: ground.map_or([0.0; 3], |on| on.normal) };
        for (at, &label) in labels.iter().enumerate().filter(|(_, label)| **label as usize > planes)
        {
            let (region, point) = (&mut graph.regions[label as usize], grid.point(at));
            region.moments.push(point);
            if patches.anchors[at] as usize == at {
                region.bend += grid.bends[0][at];
                region.smooth_cells += 1.0;
            }
            let height = ground.map_or(0.0, |ground| ground.height(point));
            region.heights = [region.heights[0].min(height), region.heights[1].max(height)];
            // A large patch's colours are known well enough from some of its cells.
            if (region.moments.count < 48.0 || at % 5 == 0)
                && let Some(colour) = colours.at(grid.layout.place(at))
            {
                region.colours.push(colour);
            }
            for (side, (next, is_linked)) in grid.neighbours(at).into_iter().enumerate() {
                if labels[next] == label {
                    continue;
                }
                let mut beyond = grid.layout.ray(at, side).take(WIDEST_HOLE);
                let Some(other) = beyond.find(|&other| labels[other] != NONE) else {
                    graph.regions[label as usize].perimeter += 1.0;
                    continue;
                };
                // A border between two patches is counted from the first of them.
                if labels[other] != label && (at < other || graph.is_plane(labels[other])) {
                    let border = match is_linked {
                        true => Border::of_crease(grid, colours, [at, other], side / 2),
                        false => Border::of_gap(grid, [at, other], other != next),
                    };
                    graph.meet(label, labels[other], border);
                }
            }
        }
        graph.regions.iter_mut().filter(|region| region.cells() > 0.0).for_each(Region::update);
        graph
    }

    pub fn region(&self, label: u32) -> &Region {
        &self.regions[label as usize]
    }

    pub fn is_plane(&self, label: u32) -> bool {
        label as usize <= self.planes
    }

    /// The regions that are no plane, and have not been joined to another.
    pub fn labels(&self) -> impl Iterator<Item = u32> {
        let labels = self.planes as u32 + 1..self.regions.len() as u32;
        labels.filter(|&label| self.region(label).cells() > 0.0)
    }

    /// Adds to the border between two regions, as the first sees it. Planes keep no borders.
    pub fn meet(&mut self, own: u32, other: u32, border: Border) {
        for (own, other, border) in [(own, other, border), (other, own, border.reversed())] {
            if !self.is_plane(own) {
                let region = &mut self.regions[own as usize];
                region.border(other).add(&border);
                region.perimeter += border.len();
            }
        }
    }

    /// Returns the label of the two together.
    pub fn join(&mut self, a: u32, b: u32) -> u32 {
        let kept = self.sets.join(a, b);
        let gone = a + b - kept;
        let other = std::mem::replace(&mut self.regions[gone as usize], Region::EMPTY);
        for &(neighbour, border) in &other.borders {
            let region = &mut self.regions[neighbour as usize];
            region.borders.retain(|&(label, _)| label != gone);
            region.perimeter -= border.len();
            if neighbour != kept {
                self.meet(kept, neighbour, border);
            }
        }
        let region = &mut self.regions[kept as usize];
        region.moments.add(&other.moments);
        region.colours.add(&other.colours);
        region.bend += other.bend;
        region.smooth_cells += other.smooth_cells;
        region.perimeter += other.open();
        let ([low, high], [other_low, other_high]) = (region.heights, other.heights);
        region.heights = [low.min(other_low), high.max(other_high)];
        region.update();
        kept
    }
}
