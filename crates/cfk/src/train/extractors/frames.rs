//! Learning one modality's filters, PCA and mixture from a sample of the training frames.

use std::sync::OnceLock;

use cfk_core::{CfkModel, Describer, DescriptorSet, Images, Modality, ModalityModel, Pca, Result};
use cfk_model::{Features, Model};
use cfk_vision::blocks::{self, SQUARES};
use cfk_vision::prepare;
use ndarray::{Array2, Array3, ArrayView3, s};
use rand::seq::index;
use rand_pcg::Pcg64;

use crate::job::options::Job;
use crate::train::settings::training::CfkTraining;
use crate::train::trainer::{SAMPLED_ROWS, Trainer};

/// The most that a [`Sampler`] keeps of its frames' planes.
const KEPT_BYTES: usize = 64 << 20;

impl Trainer<'_> {
    pub(crate) fn learn_modality(&self, cfk: &CfkTraining, modality: Modality) -> Result<Model> {
        let (host, settings) = (self.session.host(), &cfk.settings);
        let (side, patch) = (settings.side(), settings.patch_size);
        let sampler = Sampler::new(self, cfk, modality);
        let filters = self.stage("filters", |job| {
            let shape = (cfk.patches, modality.channels() * patch * patch);
            let patches = sampler.gather("patches", job, shape, side, |planes, places| {
                let corners = places.iter().map(|place| (place / side, place % side));
                let (planes, size) = (planes.as_standard_layout(), settings.image_size);
                let pixels = planes.as_slice().expect("the layout is standard");
                let mut values = Vec::with_capacity(places.len() * shape.1);
                for (y, x) in corners {
                    for plane in pixels.chunks(size * size) {
                        for row in y..y + patch {
                            values.extend_from_slice(&plane[row * size + x..][..patch]);
                        }
                    }
                }
                Ok(Array2::from_shape_vec((places.len(), shape.1), values).expect("whole patches"))
            })?;
            let seed = self.training.seed;
            let engine = &self.session.placement.filters;
            let backend = engine.backend_for_mixture(settings.filters, shape.1, shape.0)?;
            cfk_learn::learn_filters(&*backend, patches, settings.filters, seed, job.progress)
        })?;
        let (pca, blocks, descriptors) = self.stage("PCA", |job| {
            let fit = |sample: Array2<f32>| -> Result<_> {
                let sample = DescriptorSet::new(sample)?;
                Ok((cfk_learn::fit_pca(&sample, settings.dimensions, job.progress)?, sample))
            };
            let first = host.describer(settings, &filters, &Pca::identity(settings.filters))?;
            let (pca, responses) = fit(sampler.responses(job, &*first)?)?;
            if !settings.blocks {
                let descriptors = cfk_learn::project(&pca, &responses)?;
                return Ok((pca, None, descriptors));
            }
            drop((first, responses));
            let second = host.describer(settings, &filters, &pca)?;
            let (blocks, means) = fit(sampler.blocks(job, &*second)?)?;
            let descriptors = cfk_learn::project(&blocks, &means)?;
            Ok((pca, Some(blocks), descriptors))
        })?;
        let (gmm, fit) = self.fit_mixture(&descriptors, settings.gaussians, settings.dimensions)?;
        let modalities = vec![ModalityModel { modality, filters, pca, blocks, gmm }];
        let model = CfkModel { settings: settings.clone(), modalities, depth_range: None };
        Ok(fit.record_in(Features::Cfk(model)))
    }
}

/// The bytes that the samples of `modalities` take at their peak, from `frames` training frames.
pub fn sample_memory(cfk: &CfkTraining, modalities: &[Modality], frames: usize) -> u64 {
    let settings = &cfk.settings;
    let available = frames.min(SAMPLED_ROWS) * settings.side().pow(2);
    let channels = modalities.iter().map(|modality| modality.channels()).max().unwrap_or(1);
    let patches = cfk.patches.min(available) * channels * settings.patch_size.pow(2);
    let widest = settings.filters.max(usize::from(settings.blocks) * SQUARES * settings.dimensions);
    let descriptors = descriptors(cfk).min(available) * (widest + settings.dimensions);
    let kept = KEPT_BYTES.min(frames.min(SAMPLED_ROWS) * plane_bytes(cfk, channels));
    (patches.max(descriptors) * size_of::<f32>() + kept) as u64
}

fn plane_bytes(cfk: &CfkTraining, channels: usize) -> usize {
    channels * cfk.settings.image_size.pow(2) * size_of::<f32>()
}

fn descriptors(cfk: &CfkTraining) -> usize {
    cfk.descriptors_per_gaussian.saturating_mul(cfk.settings.gaussians)
}

struct Sampler<'a> {
    trainer: &'a Trainer<'a>,
    cfk: &'a CfkTraining,
    modality: Modality,
    /// In ascending order.
    rows: Vec<usize>,
    /// The planes of the first of them, so that later passes need not read their files again.
    kept: Vec<OnceLock<Array3<f32>>>,
}

impl<'a> Sampler<'a> {
    fn new(trainer: &'a Trainer, cfk: &'a CfkTraining, modality: Modality) -> Self {
        let rows = trainer.sampled_rows();
        let kept = rows.len().min(KEPT_BYTES / plane_bytes(cfk, modality.channels()));
        Self { trainer, cfk, modality, rows, kept: vec![OnceLock::new(); kept] }
    }

    fn responses(&self, job: Job, describer: &dyn Describer) -> Result<Array2<f32>> {
        let shape = (descriptors(self.cfk), self.cfk.settings.filters);
        self.gather("descriptors", job, shape, self.cfk.settings.side(), |planes, places| {
            describer.describe_at(planes, places)
        })
    }

    fn blocks(&self, job: Job, describer: &dyn Describer) -> Result<Array2<f32>> {
        let shape = (descriptors(self.cfk), SQUARES * self.cfk.settings.dimensions);
        self.gather("blocks", job, shape, self.cfk.settings.lattice().side, |planes, places| {
            Ok(blocks::means(describer.describe(planes)?.view(), places))
        })
    }

    /// Stacks what `take` makes of random places among `side`², an equal quota from each frame.
    fn gather(
        &self,
        stage: &str,
        job: Job,
        (wanted, width): (usize, usize),
        side: usize,
        take: impl Fn(ArrayView3<f32>, &[usize]) -> Result<Array2<f32>> + Sync,
    ) -> Result<Array2<f32>> {
        let rows = &self.rows;
        let (frames, places) = (rows.len(), side * side);
        let total = wanted.min(frames * places);
        let quota = |row| {
            let position = rows.partition_point(|&earlier| earlier < row);
            (position, total * position / frames..total * (position + 1) / frames)
        };
        let (source, seed) = (self.trainer.session.source, self.trainer.training.seed);
        let (modality, settings, kept) = (self.modality, &self.cfk.settings, &self.kept);
        let load = |row| {
            let (position, quota) = quota(row);
            let mut random = Pcg64::new(u128::from(seed) << 64 | total as u128, position as u128);
            let mut chosen = index::sample(&mut random, places, quota.len()).into_vec();
            chosen.sort_unstable();
            let kept = kept.get(position);
            if let Some(planes) = kept.and_then(OnceLock::get) {
                return take(planes.view(), &chosen);
            }
            let frame = source.frame(row, Images::of(&[modality]))?;
            let planes = prepare::planes(&frame, settings, &[modality])?;
            let planes = planes.input(modality, settings.image_size)?;
            take(kept.map_or(planes, |kept| kept.get_or_init(|| planes.to_owned()).view()), &chosen)
        };
        let mut sample = Array2::zeros((total, width));
        self.trainer.session.pass(rows, stage, job).each(load, |row, taken| {
            sample.slice_mut(s![quota(row).1, ..]).assign(&taken);
            Ok(())
        })?;
        Ok(sample)
    }
}
