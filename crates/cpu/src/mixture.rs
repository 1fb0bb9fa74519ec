//! Posteriors and their weighted sums: the one kernel behind frames, descriptor sets, EM and k-means.
//!
//! Descriptors go through in blocks of 64, and a Gaussian's share of a block is a bit mask. The
//! [`Screen`] marks the pairs that may matter, those get an exact log term, and the pairs that do
//! matter are summed. Both steps work on x − mean, so no offset in the data costs precision.

use std::ops::Range;
use std::sync::OnceLock;

use cfk_core::fold::LogMixture;
use cfk_core::{Assignment, FisherSettings, Gmm};
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x4, f32x16};

use crate::CpuBackend;
use crate::parallel::{self, Loan, Pool};
use crate::screen::{Bounds, Screen};
use crate::simd::{LANES, Line, SimdLevel, exp, floats, floats_mut, padded_rows};
use crate::sums::Sums;

/// Descriptors in a block: the bits of a mask.
pub const BLOCK: usize = 64;
/// The most descriptors in one task. A task streams the screen's whole table once.
const TASK: usize = 2048;
/// Fewer descriptors than this do not pay for building a screen.
const WORTH_SCREENING: usize = 48;

/// One value for each descriptor of a block.
type PerDescriptor = [Line; BLOCK / LANES];

/// Descriptors that the kernel can read in any order.
pub trait Source: Sync {
    fn count(&self) -> usize;

    /// Writes the descriptors in `range` to `rows`, each padded with zeros to whole lines.
    fn read(&self, level: SimdLevel, range: Range<usize>, rows: &mut [Line]);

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
    means: Vec<Line>,
    inverse_sigmas: Vec<Line>,
    assignment: Assignment,
    screen: OnceLock<Screen>,
}

/// The kernel's buffers, which mixtures can share.
#[derive(Default)]
pub struct Buffers {
    tasks: Pool<(Vec<Line>, Bounds, Block)>,
    sums: Pool<Sums>,
}

#[derive(Default)]
struct Block {
    /// For each Gaussian, the descriptors that are still in question.
    masks: Vec<u64>,
    /// The Gaussians whose masks are not empty.
    active: Vec<u16>,
    /// For each active Gaussian: log terms, and then posteriors.
    terms: Vec<PerDescriptor>,
    /// The descriptors to evaluate, in fours that share a Gaussian.
    quads: Vec<[u8; 4]>,
    owners: Vec<u16>,
}

impl Mixture {
    pub fn new(backend: CpuBackend, gmm: &Gmm, settings: &FisherSettings) -> Self {
        let folded = LogMixture::new(gmm);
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
            means: padded_rows(gmm.means().view()),
            inverse_sigmas: padded_rows(folded.inverse_sigma.view()),
            assignment: settings.assignment,
            screen: OnceLock::new(),
        }
    }

    #[inline(always)]
    pub fn gaussians(&self) -> usize {
        self.weights.len()
    }

    #[inline(always)]
    pub fn mean(&self, gaussian: usize) -> &[Line] {
        &self.means[gaussian * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn inverse_sigma(&self, gaussian: usize) -> &[Line] {
        &self.inverse_sigmas[gaussian * self.width..][..self.width]
    }

    /// The sums over all of `source`.
    pub fn accumulate<'a>(&self, source: &dyn Source, buffers: &'a Buffers) -> Loan<'a, Sums> {
        let screen = (source.count() >= WORTH_SCREENING
            && Screen::suits(self.gaussians(), self.dimensions))
        .then(|| self.screen.get_or_init(|| dispatch!(self.level.level, _ => Screen::new(self))));
        let task = |range: Range<usize>| {
            let (mut sums, mut task) = (buffers.sums.lend(), buffers.tasks.lend());
            let (rows, bounds, block) = &mut *task;
            sums.reset(self);
            if range.is_empty() {
                return sums;
            }
            rows.resize(rows.len().max(range.len() * self.width), Line::default());
            let rows = &mut rows[..range.len() * self.width];
            source.read(self.level, range.clone(), rows);
            if let Some(screen) = screen {
                dispatch!(self.level.level, simd => screen.bound(simd, rows, bounds));
            }
            for (first, rows) in (0..).step_by(BLOCK).zip(rows.chunks(BLOCK * self.width)) {
                let count = rows.len() / self.width;
                block.reset(self.gaussians(), count);
                if let Some(screen) = screen {
                    dispatch!(self.level.level, simd => self.narrow(simd, screen, bounds, first, rows, block));
                }
                dispatch!(self.level.level, simd => self.evaluate(simd, rows, block));
                let mut weights = PerDescriptor::default();
                source.weights(range.start + first, &mut floats_mut(&mut weights)[..count]);
                let (best, totals) =
                    dispatch!(self.level.level, simd => self.share(simd, &weights, block));
                dispatch!(self.level.level, simd => self.gather(simd, rows, block, &mut sums));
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
            sums
        };
        parallel::reduce(0..source.count(), TASK, &task, &|sums, other| sums.add(other))
    }

    /// Σ z² of `COUNT` descriptors under one Gaussian, still spread over the lanes.
    #[inline(always)]
    fn distances<S: Simd, const COUNT: usize>(
        &self,
        simd: S,
        gaussian: usize,
        mut rows: [&[Line]; COUNT],
    ) -> [f32x16<S>; COUNT] {
        let (mean, inverse_sigma) = (self.mean(gaussian), self.inverse_sigma(gaussian));
        for row in &mut rows {
            *row = &row[..self.width];
        }
        let mut sums = [f32x16::splat(simd, 0.0); COUNT];
        for line in 0..self.width {
            for (sum, row) in sums.iter_mut().zip(rows) {
                let z =
                    (mean[line].load(simd) - row[line].load(simd)) * inverse_sigma[line].load(simd);
                *sum = z.mul_add(z, *sum);
            }
        }
        sums
    }

    /// Clears the pairs that cannot come near the exact term of each descriptor's likeliest Gaussian.
    #[inline(always)]
    fn narrow<S: Simd>(
        &self,
        simd: S,
        screen: &Screen,
        bounds: &Bounds,
        first: usize,
        rows: &[Line],
        block: &mut Block,
    ) {
        let count = rows.len() / self.width;
        let (mut likeliest, mut reached) = ([0; BLOCK], [0.0; BLOCK]);
        for (offset, likeliest) in likeliest[..count].iter_mut().enumerate() {
            *likeliest = bounds.likeliest(simd, first + offset);
        }
        for ((reached, gaussian), row) in
            reached.iter_mut().zip(likeliest).zip(rows.chunks_exact(self.width))
        {
            let [distance] = self.distances(simd, gaussian, [row]);
            *reached = self.log_peaks[gaussian] - 0.5 * distance.reduce_sum();
        }
        screen.candidates(simd, bounds, first, &reached[..count], &mut block.masks);
    }

    /// Gives each marked pair its exact log term, and the rest of its Gaussian's block −∞.
    #[inline(always)]
    fn evaluate<S: Simd>(&self, simd: S, rows: &[Line], block: &mut Block) {
        block.drop_empty();
        let mut count = 0;
        for &gaussian in &block.active {
            let mask = block.masks[usize::from(gaussian)];
            block.terms[usize::from(gaussian)] = [Line([f32::NEG_INFINITY; LANES]); BLOCK / LANES];
            block.owners[count..][..BLOCK / 4].fill(gaussian);
            let slots = block.quads[count..].as_flattened_mut();
            let members = list_bits(mask, slots).len();
            // Evaluating a member twice fills the last four harmlessly.
            slots[members..][..4].fill(mask.trailing_zeros() as u8);
            count += members.div_ceil(4);
        }
        for (&gaussian, quad) in block.owners.iter().zip(&block.quads[..count]) {
            let (gaussian, [a, b, c, d]) = (usize::from(gaussian), quad.map(usize::from));
            let row = |member: usize| &rows[member * self.width..];
            let distances =
                sum_each(self.distances(simd, gaussian, [row(a), row(b), row(c), row(d)]));
            // An overflow must reach the sums, where it is reported, rather than vanish as −∞.
            let terms = distances.min(f32::MAX).mul_add(-0.5, self.log_peaks[gaussian]);
            let slots = floats_mut(&mut block.terms[gaussian]);
            for (member, term) in [a, b, c, d].into_iter().zip(terms.to_array()) {
                slots[member % BLOCK] = term;
            }
        }
    }

    /// Turns log terms into weighted posteriors and clears the negligible pairs. Returns each
    /// descriptor's best log term, and the sum of its terms relative to that one.
    #[inline(always)]
    fn share<S: Simd>(
        &self,
        simd: S,
        weights: &PerDescriptor,
        block: &mut Block,
    ) -> (PerDescriptor, PerDescriptor) {
        let mut best = [f32x16::splat(simd, f32::MIN); BLOCK / LANES];
        for &gaussian in &block.active {
            for (best, terms) in best.iter_mut().zip(&block.terms[usize::from(gaussian)]) {
                *best = best.max(terms.load(simd));
            }
        }
        let mut taken = 0;
        for gaussian in block.active.iter().copied().map(usize::from) {
            let mut mask = 0;
            for (index, (terms, best)) in block.terms[gaussian].iter().zip(best).enumerate() {
                mask |= (best - terms.load(simd)).simd_le(self.gaps[gaussian]).to_bitmask()
                    << (index * LANES);
            }
            block.masks[gaussian] = mask & !taken;
            taken |= if self.assignment == Assignment::Hard { mask } else { 0 };
        }
        block.drop_empty();

        let mut totals = [f32x16::splat(simd, 0.0); BLOCK / LANES];
        for gaussian in block.active.iter().copied().map(usize::from) {
            for (index, terms) in block.terms[gaussian].iter_mut().enumerate() {
                let kept = fearless_simd::mask32x16::from_bitmask(
                    simd,
                    block.masks[gaussian] >> (index * LANES) & 0xffff,
                );
                let relative =
                    kept.select(exp(terms.load(simd) - best[index]), f32x16::splat(simd, 0.0));
                totals[index] += relative;
                terms.store(relative);
            }
        }
        let mut stored = (PerDescriptor::default(), PerDescriptor::default());
        for (index, weights) in weights.iter().enumerate() {
            stored.0[index].store(best[index]);
            stored.1[index].store(totals[index]);
            // The best term counts 1, so only the lanes past the last descriptor are raised.
            let scale = weights.load(simd) / totals[index].max(1.0);
            for &gaussian in &block.active {
                let terms = &mut block.terms[usize::from(gaussian)][index];
                terms.store(terms.load(simd) * scale);
            }
        }
        stored
    }

    #[inline(always)]
    fn gather<S: Simd>(&self, simd: S, rows: &[Line], block: &Block, sums: &mut Sums) {
        let mut slots = [0; BLOCK + 8];
        for gaussian in block.active.iter().copied().map(usize::from) {
            let members = list_bits(block.masks[gaussian], &mut slots);
            sums.gather(
                simd,
                gaussian,
                self.mean(gaussian),
                rows,
                members,
                bytemuck::cast_ref(&block.terms[gaussian]),
            );
        }
    }
}

impl Block {
    /// Puts every pair of `gaussians` and `count` descriptors in question.
    fn reset(&mut self, gaussians: usize, count: usize) {
        self.masks.clear();
        self.masks.resize(gaussians, u64::MAX >> (BLOCK - count));
        self.active.clear();
        self.active.extend(0..gaussians as u16);
        self.terms.resize(gaussians, PerDescriptor::default());
        self.quads.resize(gaussians * BLOCK / 4 + 2, [0; 4]);
        self.owners.resize(gaussians * BLOCK / 4, 0);
    }

    /// Has no branch to mispredict, unlike `retain`.
    #[inline(always)]
    fn drop_empty(&mut self) {
        let mut kept = 0;
        for index in 0..self.active.len() {
            let gaussian = self.active[index];
            self.active[kept] = gaussian;
            kept += usize::from(self.masks[usize::from(gaussian)] != 0);
        }
        self.active.truncate(kept);
    }
}

/// Lists the positions of the set bits, without branching. `slots` has room for 72.
#[inline(always)]
fn list_bits(mask: u64, slots: &mut [u8]) -> &[u8] {
    const POSITIONS: [u64; 256] = {
        let mut table = [0; 256];
        let mut byte = 1_usize;
        while byte < 256 {
            table[byte] = table[byte & (byte - 1)] << 8 | byte.trailing_zeros() as u64;
            byte += 1;
        }
        table
    };
    let slots = &mut slots[..BLOCK + 8];
    let mut count = 0;
    for (index, byte) in (0..).zip(mask.to_le_bytes()) {
        let positions = POSITIONS[usize::from(byte)] + index * 0x0808_0808_0808_0808;
        slots[count..count + 8].copy_from_slice(&positions.to_le_bytes());
        count += byte.count_ones() as usize;
    }
    &slots[..count]
}

/// The sums of four vectors' lanes.
#[inline(always)]
fn sum_each<S: Simd>([a, b, c, d]: [f32x16<S>; 4]) -> f32x4<S> {
    #[inline(always)]
    fn quarter<S: Simd>(vector: f32x16<S>) -> f32x4<S> {
        let (low, high) = vector.split();
        let (low, high) = (low + high).split();
        low + high
    }
    #[inline(always)]
    fn pair<S: Simd>(left: f32x4<S>, right: f32x4<S>) -> f32x4<S> {
        left.unzip_low(right) + left.unzip_high(right)
    }
    pair(pair(quarter(a), quarter(b)), pair(quarter(c), quarter(d)))
}
