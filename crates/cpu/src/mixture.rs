//! Posteriors and their weighted sums: the one kernel behind frames, descriptor sets, EM and k-means.

use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::Zeroable;
use cfk_core::fold::LogMixture;
use cfk_core::{Assignment, FisherSettings, Gmm};
use fearless_simd::dispatch;

use crate::CpuBackend;
use crate::block::{BLOCK, Block, PerDescriptor, Shelf};
use crate::parallel::{self, Loan, Pool};
use crate::screen::{Bounds, Screen};
use crate::simd::{LANES, Line, SimdLevel, floats, floats_mut, padded_rows};
use crate::sums::Sums;

/// The most descriptors in one task. A task streams the screen's whole table once.
const TASK: usize = 2048;
/// Fewer descriptors than this do not pay for building a screen.
const WORTH_SCREENING: usize = 48;

/// Descriptors that the kernel can read in any order.
pub trait Source: Sync {
    fn count(&self) -> usize;

    /// Writes one block of descriptors, padded with zeros to whole lines.
    fn read(&self, level: SimdLevel, range: Range<usize>, shelves: &mut [Shelf]);

    /// Writes the weights of the descriptors from `first`.
    fn weights(&self, _first: usize, weights: &mut [f32]) {
        weights.fill(1.0);
    }

    fn wants_likelihood(&self) -> bool {
        false
    }
}

/// A mixture laid out for the kernel.
pub struct Mixture {
    pub level: SimdLevel,
    pub dimensions: usize,
    /// Lines in a descriptor.
    pub width: usize,
    pub weights: Vec<f32>,
    pub log_peaks: Vec<f32>,
    /// How far below the best log term each Gaussian's is negligible.
    pub gaps: Vec<f32>,
    /// `[M, lines]`: the mean and 1/σ.
    parameters: Vec<[Line; 2]>,
    /// A descriptor whose best log term is below this needs float64.
    pub far_term: f32,
    pub assignment: Assignment,
    screen: OnceLock<Screen>,
}

/// The kernel's buffers, which mixtures can share.
#[derive(Default)]
pub struct Buffers {
    rooms: Pool<Room>,
    sums: Pool<Sums>,
}

/// What one task works in.
#[derive(Default)]
struct Room {
    shelves: Vec<Shelf>,
    bounds: Bounds,
    block: Block,
}

impl Mixture {
    pub fn new(backend: CpuBackend, gmm: &Gmm, settings: &FisherSettings) -> Self {
        let (folded, means) = (LogMixture::new(gmm), padded_rows(gmm.means().view()));
        let narrow =
            |values: &ndarray::Array1<f64>| values.iter().map(|&value| value as f32).collect();
        Self {
            level: backend.level,
            dimensions: gmm.dimensions(),
            width: gmm.dimensions().div_ceil(LANES),
            weights: gmm.weights().to_vec(),
            log_peaks: narrow(&folded.log_peak),
            gaps: match settings.assignment {
                Assignment::Soft => {
                    narrow(&folded.negligible_gaps(backend.precision, settings.alpha))
                }
                Assignment::Hard => vec![0.0; gmm.gaussians()],
            },
            parameters: means
                .into_iter()
                .zip(padded_rows(folded.inverse_sigma.view()))
                .map(Into::into)
                .collect(),
            far_term: folded.far_term() as f32,
            assignment: settings.assignment,
            screen: OnceLock::new(),
        }
    }

    #[inline(always)]
    pub fn gaussians(&self) -> usize {
        self.weights.len()
    }

    /// One Gaussian's mean and 1/σ, line by line.
    #[inline(always)]
    pub fn parameters(&self, gaussian: usize) -> &[[Line; 2]] {
        &self.parameters[gaussian * self.width..][..self.width]
    }

    /// One Gaussian's mean and 1/σ in one dimension.
    #[inline(always)]
    pub fn parameter(&self, gaussian: usize, dimension: usize) -> (f32, f32) {
        let [mean, inverse_sigma] = &self.parameters(gaussian)[dimension / LANES];
        (mean.0[dimension % LANES], inverse_sigma.0[dimension % LANES])
    }

    /// The sums over all of `source`.
    pub fn accumulate<'a>(&self, source: &dyn Source, buffers: &'a Buffers) -> Loan<'a, Sums> {
        let screen = (source.count() >= WORTH_SCREENING
            && Screen::suits(self.gaussians(), self.dimensions))
        .then(|| self.screen.get_or_init(|| dispatch!(self.level.level, _ => Screen::new(self))));
        let task = |range: Range<usize>| {
            let mut sums = buffers.sums.lend();
            sums.reset(self);
            let screen = screen.filter(|screen| screen.is_promising());
            // Without a screen, a block is used as soon as it is read, while it is in cache.
            let step = if screen.is_some() { TASK } else { BLOCK };
            let mut room = buffers.rooms.lend();
            for first in range.clone().step_by(step) {
                self.add_run(
                    source,
                    first..range.end.min(first + step),
                    screen,
                    &mut room,
                    &mut sums,
                );
            }
            sums
        };
        parallel::reduce(0..source.count(), TASK, &task, &|sums, other| sums.add(other))
    }

    fn add_run(
        &self,
        source: &dyn Source,
        run: Range<usize>,
        screen: Option<&Screen>,
        room: &mut Room,
        sums: &mut Sums,
    ) {
        let (Room { shelves, bounds, block }, level) = (room, self.level.level);
        let needed = run.len().div_ceil(BLOCK) * self.width;
        shelves.resize_with(shelves.len().max(needed), Shelf::zeroed);
        let blocks = run.clone().step_by(BLOCK).map(|first| first..run.end.min(first + BLOCK));
        for (members, shelves) in blocks.clone().zip(shelves.chunks_mut(self.width)) {
            source.read(self.level, members, shelves);
        }
        if let Some(screen) = screen {
            dispatch!(level, simd => screen.bound(simd, shelves, run.len(), bounds));
        }
        let mut evaluated = 0;
        for (members, rows) in blocks.zip(shelves.chunks(self.width)) {
            let count = members.len();
            block.reset(self.gaussians(), count);
            if let Some(screen) = screen {
                let members = members.start - run.start..members.end - run.start;
                dispatch!(level, simd => self.narrow(simd, screen, bounds, members, rows, block));
            }
            evaluated += dispatch!(level, simd => self.evaluate(simd, rows, block));
            let mut weights = PerDescriptor::default();
            source.weights(members.start, &mut floats_mut(&mut weights)[..count]);
            let (best, totals) = dispatch!(level, simd => self.share(simd, rows, &weights, block));
            dispatch!(level, simd => self.gather(simd, rows, block, sums));
            sums.count += f64::from(floats(&weights).iter().sum::<f32>());
            if source.wants_likelihood() {
                let terms =
                    floats(&weights)[..count].iter().zip(floats(&best)).zip(floats(&totals));
                let logs = terms.map(|((&weight, &best), total)| {
                    f64::from(weight) * f64::from(best + total.ln())
                });
                sums.log_likelihood += logs.sum::<f64>();
            }
        }
        if let Some(screen) = screen {
            screen.review((run.len() * self.gaussians()).saturating_sub(evaluated), run.len());
        }
    }
}
