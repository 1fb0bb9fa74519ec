//! From a depth image to each pixel's object.

use ndarray::ArrayView3;

use super::colour::Colours;
use super::graph::{Graph, Region};
use super::grid::{DepthImage, Grid};
use super::patches::Patches;
use super::support::{self, Support};
use super::vector::Vector;
use super::{enclosed, grouping, growth, occlusion, stacks, upsample};

/// The objects of an image.
pub struct Labelled {
    /// Each pixel's object from 1, or 0.
    pub labels: Vec<u16>,
    pub coarse: Vec<Coarse>,
    pub ground: Option<Support>,
}

/// An object as the grid has it.
#[derive(Clone, Copy, Debug)]
pub struct Coarse {
    pub centre: Vector,
    /// Its least and greatest height above the ground.
    pub heights: [f32; 2],
}

pub fn label(image: DepthImage, color: Option<ArrayView3<u8>>) -> Labelled {
    let grid = Grid::new(image);
    let colours = Colours::new(color, &grid, (image.height(), image.width));
    let mut patches = Patches::smooth(&grid);
    let supports = support::separate(&grid, &mut patches);
    growth::grow(&grid, &supports, &mut patches);

    let mut graph = Graph::new(&grid, &patches, &supports, &colours);
    let mut faces = graph.regions.clone();
    grouping::join_faces(&mut graph);
    if let Some(groups) = stacks::cut(&grid, &faces, &mut graph, &mut patches) {
        graph = Graph::new(&grid, &patches, &supports, &colours);
        faces.clone_from(&graph.regions);
        for (patch, first) in (0..).zip(groups).filter(|(patch, first)| patch != first) {
            graph.join(first, patch);
        }
    }
    occlusion::link_hidden(&mut graph, &grid, &patches.labels, &faces, &supports);
    let mut objects = grouping::join_parts(&mut graph);
    objects.sort_by(|&a, &b| graph.region(a).centre[2].total_cmp(&graph.region(b).centre[2]));
    objects.truncate(u16::MAX.into());

    let mut numbers = vec![0; patches.count];
    objects
        .iter()
        .zip(1..=u16::MAX)
        .for_each(|(&region, number)| numbers[region as usize] = number);
    (0..patches.count)
        .for_each(|patch| numbers[patch] = numbers[graph.sets.find(patch as u32) as usize]);
    let mut cells = Vec::from_iter(patches.labels.iter().map(|&patch| numbers[patch as usize]));
    enclosed::fill(&grid, &mut cells, &mut patches.labels);
    Labelled {
        labels: upsample::upsample(image, &grid, &supports, &patches, &cells),
        coarse: objects
            .iter()
            .map(|&at| graph.region(at))
            .map(|&Region { centre, heights, .. }| Coarse { centre, heights })
            .collect(),
        ground: support::ground(&supports).copied(),
    }
}
