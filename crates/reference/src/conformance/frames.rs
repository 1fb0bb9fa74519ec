//! Cases for descriptors, vectors and scores of frames.

use std::sync::Arc;

use cfk_core::{CfkModel, CfkSettings, Frame, Intrinsics, Linear, Modality, Pca, Planes, Result};
use cfk_vision::prepare;
use half::f16;
use half::slice::HalfFloatSliceExt;
use ndarray::{Array2, Array3};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::case::{Case, filled};
use super::properties::{SEEDS, repeatable};
use crate::samples::{self, DENSE, SPARSE};

impl Case {
    /// Each modality's descriptors of one frame's planes.
    pub fn descriptors(name: &str, model: CfkModel, planes: Planes) -> Self {
        Self::new(name, move |backend| {
            let describe = model.modalities.iter().map(|part| {
                let describer = backend.describer(&model.settings, &part.filters, &part.pca)?;
                let input = planes.input(part.modality, model.settings.image_size)?;
                Ok(describer.describe(input)?.into_iter().collect())
            });
            describe.collect()
        })
    }

    /// Each modality's vector of each frame's planes.
    pub fn planes(name: &str, model: CfkModel, planes: Vec<Planes>) -> Self {
        Self::new(name, move |backend| {
            let encoder = backend.frame_encoder(&model)?;
            let vectors = planes.len() * model.modalities.len();
            filled(vectors, model.settings.vector_len(), |rows| {
                encoder.encode_planes(&planes, rows)
            })
        })
    }

    /// Each modality's vector of each frame; by way of f16 if `as_f16`.
    pub fn frames(name: &str, model: CfkModel, frames: Vec<Frame>, as_f16: bool) -> Self {
        Self::new(name, move |backend| {
            let encoder = backend.frame_encoder(&model)?;
            filled(frames.len() * model.modalities.len(), model.settings.vector_len(), |rows| {
                if !as_f16 {
                    return encoder.encode(&frames, rows);
                }
                let mut narrow = vec![f16::NAN; rows.len()];
                encoder.encode_f16(&frames, &mut narrow)?;
                narrow.convert_to_f32_slice(rows);
                Ok(())
            })
        })
    }

    /// The scores of each frame.
    pub fn scores(name: &str, model: CfkModel, scorers: Arc<[Linear]>, frames: Vec<Frame>) -> Self {
        Self::new(name, move |backend| {
            let encoder = backend.frame_encoder(&model)?;
            filled(frames.len(), Linear::scores_len(&scorers), |scores| {
                encoder.score(&frames, &scorers, scores)
            })
        })
    }
}

pub fn descriptor_cases() -> Result<Vec<Case>> {
    let mut cases = Vec::from_iter(
        inputs()?.into_iter().map(|(name, model, planes)| Case::descriptors(name, model, planes)),
    );
    let mut model = usual_model();
    model.settings.dimensions = model.settings.filters;
    model.modalities.iter_mut().for_each(|part| part.pca = Pca::identity(model.settings.filters));
    let planes = samples::planes(&model.settings, 1);
    cases.push(Case::descriptors("responses, before PCA", model, planes));
    Ok(cases)
}

pub fn vector_cases() -> Result<Vec<Case>> {
    let usual = usual_model();
    let mut inputs = inputs()?;
    let with = |settings| CfkModel { settings, ..usual.clone() };
    let settings = || usual.settings.clone();
    let fitted = |gaussians, modalities: &[Modality], density| {
        samples::cfk_model(&CfkSettings { gaussians, ..settings() }, modalities, density, 2)
    };
    let variants = [
        ("dense posteriors", fitted(37, &Modality::ALL, DENSE)),
        ("one Gaussian", fitted(1, &[Modality::Rgb, Modality::Normals], SPARSE)),
        ("depth alone", fitted(16, &[Modality::Depth], SPARSE)),
        ("no pyramid", with(CfkSettings { pyramid: false, ..settings() })),
        ("alpha 1", with(CfkSettings { alpha: 1.0, ..settings() })),
    ];
    inputs.extend(variants.map(|(name, model)| (name, model, samples::planes(&settings(), 3))));
    let mut cases = Vec::from_iter(
        inputs.into_iter().map(|(name, model, planes)| Case::planes(name, model, vec![planes])),
    );
    cases.extend([
        Case::frames("frames of unequal size", usual.clone(), unequal_frames(), false),
        Case::frames(
            "a masked background",
            with(CfkSettings { masked: true, ..settings() }),
            unequal_frames(),
            false,
        ),
        Case::frames(
            "given masks",
            with(CfkSettings { masked: true, ..settings() }),
            Vec::from_iter(unequal_frames().into_iter().map(with_mask)),
            false,
        ),
        Case::frames("vectors in f16", usual.clone(), unequal_frames(), true),
        repeatable(&unequal_frames(), |frames| Case::frames("", usual.clone(), frames, false)),
    ]);
    for (image_size, dimensions) in [(17, 5), (36, 18), (45, 32)] {
        let sizes =
            CfkSettings { image_size, patch_size: 6, filters: 40, dimensions, ..settings() };
        let sizes = CfkSettings { blocks: true, ..sizes };
        let model = samples::cfk_model(&sizes, &[Modality::Rgb, Modality::Depth], SPARSE, 6);
        let planes = vec![samples::planes(&sizes, 7), samples::planes(&sizes, 8)];
        cases.push(Case::planes(&format!("blocks in {image_size} pixels"), model, planes));
    }
    cases.extend((0..SEEDS).map(random_frame));
    Ok(cases)
}

pub fn score_cases() -> Result<Vec<Case>> {
    let model = usual_model();
    let case = |classes, frames| {
        let scorers = samples::frame_scorers(&model, classes, 4);
        Case::scores(&format!("{classes} classes"), model.clone(), scorers, frames)
    };
    Ok(vec![
        case(2, unequal_frames()),
        case(51, unequal_frames()),
        repeatable(&unequal_frames(), |frames| case(5, frames)),
    ])
}

/// Models and planes that try every stage: odd sizes, and images that are hard to round well.
fn inputs() -> Result<Vec<(&'static str, CfkModel, Planes)>> {
    let sized = |name, sizes, modalities: &[Modality]| {
        let model = model(sizes, modalities);
        let planes = samples::planes(&model.settings, 5);
        (name, model, planes)
    };
    let usual = usual_model();
    let size = usual.settings.image_size;
    let drawn = |name, colour: fn(usize, usize) -> u8, depth: fn(usize, usize) -> f32| {
        let frame = Frame {
            color: Some(Array3::from_shape_fn((size, size, 3), |(y, x, _)| colour(y, x))),
            depth: Some(Array2::from_shape_fn((size, size), |(y, x)| depth(y, x))),
            ..Frame::default()
        };
        let planes = prepare::planes(&frame, &usual.settings, &Modality::ALL);
        planes.map(|planes| (name, usual.clone(), planes))
    };
    Ok(vec![
        ("odd sizes", usual.clone(), samples::planes(&usual.settings, 6)),
        sized("the smallest sizes", [4, 2, 3, 1, 2], &Modality::ALL),
        sized("an even patch", [22, 4, 16, 16, 8], &Modality::ALL),
        sized("a patch of 21", [31, 21, 9, 5, 3], &[Modality::Gray, Modality::Normals]),
        sized("the paper's widths", [25, 9, 128, 80, 256], &[Modality::Rgb, Modality::Depth]),
        sized("more filters than the paper's", [17, 5, 161, 131, 7], &[Modality::Gray]),
        drawn("a flat image", |_, _| 128, |_, _| 700.0)?,
        drawn("an even slope", |y, x| (40 + y + 2 * x) as u8, |y, x| (700 + 2 * y + x) as f32)?,
        drawn(
            "one far outlier",
            |y, x| if (y, x) == (11, 14) { 255 } else { (y * x % 3) as u8 },
            |y, x| if (y, x) == (11, 14) { 65_535.0 } else { (700 + y * x % 3) as f32 },
        )?,
        drawn(
            "fine detail on a large offset",
            |y, x| (250 + (y * y + x) % 5) as u8,
            |y, x| 60_000.0 + 0.25 * ((y * y + 3 * x) % 7) as f32,
        )?,
        drawn(
            "fine detail beside a deep step",
            |y, x| (y * x % 4 + 250 * usize::from(x > 12)) as u8,
            |y, x| (700 + y * x % 4 + 8000 * usize::from(x > 12)) as f32,
        )?,
    ])
}

fn usual_model() -> CfkModel {
    model([29, 7, 21, 11, 19], &Modality::ALL)
}

fn model(sizes: [usize; 5], modalities: &[Modality]) -> CfkModel {
    let [image_size, patch_size, filters, dimensions, gaussians] = sizes;
    let settings = CfkSettings {
        image_size,
        patch_size,
        filters,
        dimensions,
        gaussians,
        ..Default::default()
    };
    samples::cfk_model(&settings, modalities, SPARSE, 7)
}

fn with_mask(frame: Frame) -> Frame {
    let mask = frame.depth.as_ref().map(|depth| Array2::from_shape_fn(depth.dim(), |(y, x)| x > y));
    Frame { mask, ..frame }
}

fn unequal_frames() -> Vec<Frame> {
    let mut frames =
        [(20, 23), (71, 45), (29, 29)].map(|(rows, columns)| samples::frame(rows, columns, 8));
    frames[1].camera = Some(Intrinsics { fx: 210.0, fy: 260.0, cx: 128.0, cy: 96.0 });
    frames.into()
}

/// A frame of random size under a model of random sizes and modalities.
fn random_frame(seed: u64) -> Case {
    let rng = &mut Pcg64::seed_from_u64(seed);
    let (patch_size, filters) = (rng.random_range(2..12), rng.random_range(2..70));
    let settings = CfkSettings {
        image_size: patch_size + rng.random_range(2..30),
        patch_size,
        filters,
        dimensions: rng.random_range(1..=filters),
        gaussians: rng.random_range(1..70),
        pyramid: rng.random_bool(0.8),
        ..CfkSettings::default()
    };
    let chosen = rng.random_range(1..16);
    let modalities =
        Vec::from_iter(Modality::ALL.into_iter().filter(|&m| chosen >> m as u8 & 1 == 1));
    let model = samples::cfk_model(&settings, &modalities, rng.random_range(SPARSE..DENSE), seed);
    Case::planes(&format!("random, seed {seed}"), model, vec![samples::planes(&settings, seed)])
}
