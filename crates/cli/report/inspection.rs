//! The page that shows what the encoder makes of an input.

use cfk::encode::Stages;
use cfk::input::{DescriptorSet, Images, Input, Kind, Modality, Planes, Source};
use cfk::model::{CfkSettings, Features, FisherModel, GridSettings};
use cfk::vision::{prepare, pyramid};
use cfk::{Engine, Frame, Result};
use maud::{Markup, html};
use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::html::{document, figure};
use super::picture::{OBLIQUE, Picture, View};
use super::reading;

/// The most inputs on a page.
const INPUTS: usize = 8;
/// The response maps that are shown of each modality.
const RESPONSES: usize = 6;
/// The longest side of the picture of a cloud or a set.
const SIDE: usize = 512;

/// The name and the number of rows of each block of 3DmFV's channels.
const CHANNELS: [(&str, usize); 8] = [
    ("max weight", 1),
    ("sum weight", 1),
    ("max mean", 3),
    ("min mean", 3),
    ("sum mean", 3),
    ("max variance", 3),
    ("min variance", 3),
    ("sum variance", 3),
];

const VIEWS: [(&str, View); 3] = [
    ("along x", [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]),
    ("along y", [[1.0, 0.0, 0.0], [0.0, 0.0, 1.0], [0.0, -1.0, 0.0]]),
    ("along z", [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]),
];

pub struct Inspection<'a> {
    pub engine: &'a Engine,
    pub source: &'a dyn Source,
    pub features: Option<&'a Features>,
    /// Whether the model looks at masks, if there is one.
    pub applies_masks: Option<bool>,
    /// For frames, where there are no `features`.
    pub settings: &'a CfkSettings,
}

impl Inspection<'_> {
    pub fn page(&self) -> Result<Vec<u8>> {
        let rows = self.source.rows();
        let input = |index: usize| match self.source.kind() {
            Kind::Frames => {
                let frame = self.source.frame(index, Images::Both)?;
                Ok(html! { (reading::frame(&frame, self.applies_masks)) (self.frame(&frame)?) })
            }
            Kind::Sets => self.set(&self.source.set(index)?),
            Kind::Clouds => self.cloud(index),
        };
        let body = html! { @for (index, row) in rows.iter().enumerate().take(INPUTS) { section {
            h2 { (row.name) }
            @if let Some(label) = &row.label { p.note { "Label: " (label) } }
            (input(index).map_err(|error| row.blame(error))?)
        } } };
        let mut summary = match (self.features, self.source.kind()) {
            (Some(features), _) => format!("Through the method {}.", features.method()),
            (None, Kind::Clouds) => "Through the method 3dmfv.".into(),
            (None, Kind::Frames) => "Give --model to see responses and Gaussians too.".into(),
            (None, Kind::Sets) => "Give --model to see Fisher vectors too.".into(),
        };
        if rows.len() > INPUTS {
            summary += &format!(" These are the first {INPUTS} of {} inputs.", rows.len());
        }
        Ok(document("What the encoder sees", &summary, body))
    }

    fn frame(&self, frame: &Frame) -> Result<Markup> {
        let Some(Features::Cfk(model)) = self.features else {
            let offered = Vec::from_iter(Modality::ALL.into_iter().filter(|&m| frame.offers(m)));
            let planes = prepare::planes(frame, self.settings, &offered)?;
            return Ok(
                html! { @for one in offered { (modality(self.settings, &planes, one, None)?) } },
            );
        };
        let planes = prepare::planes(frame, &model.settings, &model.modality_list())?;
        Ok(html! { @for stages in &self.engine.stages(model, &planes)? {
            (modality(&model.settings, &planes, stages.modality, Some(stages))?)
        } })
    }

    fn set(&self, set: &DescriptorSet) -> Result<Markup> {
        let caption = format!("{} descriptors (rows) of {} values", set.count(), set.dimensions());
        Ok(html! { .beside {
            .set { (figure(Picture::descriptors(set, SIDE).image(&caption), &caption)) }
            @if let Some(features) = self.features { (self.vector(features, set)?) }
        } })
    }

    fn cloud(&self, row: usize) -> Result<Markup> {
        let (cloud, grid) = (self.source.cloud(row)?, Features::Grid(GridSettings::default()));
        let view = |caption: &str, view, side| {
            figure(Picture::cloud(&cloud, view, side).image(caption), caption)
        };
        Ok(html! { .beside {
            .cloud {
                (view(&format!("{} points, with z up", cloud.points().len()), OBLIQUE, SIDE))
                @for (caption, axes) in VIEWS { (view(caption, axes, SIDE / 2)) }
            }
            (self.vector(self.features.unwrap_or(&grid), &cloud)?)
        } })
    }

    /// The vector as an image, with a column for each Gaussian and a row for each term.
    fn vector(&self, features: &Features, input: &impl Input) -> Result<Markup> {
        let vector = self.engine.encoder(&features.clone().into())?.encode(input)?;
        let blocks = match features {
            Features::Fisher(model) => fisher_blocks(model, vector),
            Features::Cue(model) => fisher_blocks(&model.fisher, vector),
            Features::Grid(_) => grid_blocks(vector),
            Features::Cfk(_) | Features::Joined(_) => {
                unreachable!("this is the main part of a set or a cloud")
            }
        };
        let terms: usize = blocks.iter().map(|(_, block)| block.nrows()).sum();
        Ok(html! { figure.vector {
            @for (name, block) in &blocks { div style={ "--rows:" (block.nrows()) } {
                span { (name) }
                (Picture::signed(block.view()).image(name))
            } }
            figcaption {
                "The vector as a " (terms) "×" (blocks[0].1.ncols()) " image, with a column for \
                 each Gaussian. Orange is above zero and blue below; each row has its own scale."
            }
        } })
    }
}

fn modality(
    settings: &CfkSettings,
    planes: &Planes,
    modality: Modality,
    stages: Option<&Stages>,
) -> Result<Markup> {
    let (size, side) = (settings.image_size, settings.lattice().side);
    let input = planes.input(modality, size)?;
    let picture = match modality {
        Modality::Depth => Picture::heat((-&input.index_axis(Axis(0), 0)).view()),
        _ => Picture::planes(input),
    };
    let (cut, cells) = if modality.is_shape() {
        ("pyramid cells, cut in 3D", pyramid::point_cells(settings, planes.points(size)?))
    } else {
        ("pyramid cells", pyramid::grid_cells(settings))
    };
    let cells =
        Array2::from_shape_fn((side, side), |(row, column)| cells[row * side + column].into());
    let show = |picture: &Picture, caption: &str| figure(picture.image(caption), caption);
    Ok(html! {
        h3 { (modality) }
        .stages {
            .gallery {
                (show(&picture, &format!("input, {size}×{size}{}", if modality.is_shape() { ", holes filled" } else { "" })))
                @if settings.pyramid { (show(&Picture::categories(cells.view()).over(&picture), cut)) }
                @if let Some(stages) = stages {
                    (show(&Picture::categories(stages.gaussians.view()), "likeliest Gaussian"))
                }
            }
            @if let Some(stages) = stages { .gallery.small {
                @for (filter, map) in stages.responses.axis_iter(Axis(2)).enumerate().take(RESPONSES) {
                    (show(&Picture::heat(map), &format!("response {filter}")))
                }
            } }
        }
    })
}

type Blocks = Vec<(&'static str, Array2<f32>)>;

fn grid_blocks(vector: Array1<f32>) -> Blocks {
    let shape = (GridSettings::CHANNELS, vector.len() / GridSettings::CHANNELS);
    let (image, mut next) = (vector.into_shape_with_order(shape).expect("whole channels"), 0);
    let block = |(name, rows)| {
        next += rows;
        (name, image.slice(s![next - rows..next, ..]).to_owned())
    };
    CHANNELS.map(block).into()
}

fn fisher_blocks(FisherModel { settings, gmm, .. }: &FisherModel, vector: Array1<f32>) -> Blocks {
    let blocks = [
        ("weight", 1, settings.has_weight_block()),
        ("mean", gmm.dimensions(), settings.mean_block),
        ("variance", gmm.dimensions(), settings.variance_block),
    ];
    let mut rest = vector.as_slice().expect("a new vector is contiguous");
    let block = |(name, terms, _): (&'static str, usize, bool)| {
        let block = ArrayView2::from_shape((gmm.gaussians(), terms), rest).expect("whole blocks");
        rest = &rest[block.len()..];
        (name, block.t().to_owned())
    };
    blocks.into_iter().filter(|&(_, _, present)| present).map(block).collect()
}
