//! Dual coordinate ascent with shrinking.
//!
//! The weights are `Σ α y x` with each α in [0, C], and the dual objective `Σ α − ½ |w|²` bounds the
//! best primal one from below. A class is finished when the two nearly meet.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::minibatch::{Method, Subproblem, minibatch_rows};
use super::problem::Example;

/// The duality gap, as a part of the objective, at which a class is finished.
const GAP: f64 = 0.015;
/// The gap at which the examples passed over are first checked, before the rest are polished.
const ROUGH_GAP: f64 = 0.1;
/// Ends the work on rows so large that rounding keeps the gap open.
const MAX_PASSES: usize = 1000;
/// A minibatch is solved when a sweep moves no margin by more than this.
const SETTLED: f64 = 1e-4;
/// How far a margin is expected to drift in a pass, in root-mean-square violations.
const DRIFT: f64 = 0.5;

/// The solver's state.
pub struct Dual {
    classes: Vec<Class>,
    max_sweeps: usize,
    passes: usize,
    random: Pcg64,
}

impl Dual {
    pub fn new(examples: &[Example], classes: usize, cost: f64, seed: u64) -> Self {
        let variable =
            |own: &Example| Variable { cost: cost * f64::from(own.weight), ..Variable::default() };
        let class = Class {
            variables: examples.iter().map(variable).collect(),
            stage: Stage::Shrunk { until: ROUGH_GAP },
            squared_norm: 0.0,
            squared_violations: 0.0,
            violations: 0,
            scale: 1.0,
            gap: 1.0,
        };
        // Solving one of several minibatches exactly is wasted when the next moves its margins.
        let max_sweeps = if minibatch_rows(examples.len()) == examples.len() { 1000 } else { 4 };
        let random = Pcg64::seed_from_u64(!seed);
        Self { classes: vec![class; classes], max_sweeps, passes: 0, random }
    }
}

impl Method for Dual {
    fn wants(&self, example: usize, class: usize) -> bool {
        let class = &self.classes[class];
        match class.stage {
            Stage::Checking => true,
            Stage::Shrunk { .. } => class.variables[example].leeway <= 0.0,
            Stage::Waiting | Stage::Finished => false,
        }
    }

    fn improve(&mut self, problem: &mut Subproblem, rows: &mut [usize]) {
        let class = &mut self.classes[problem.class];
        for &row in &*rows {
            class.observe(problem.members[row], problem.margin(row));
        }
        for _ in 0..self.max_sweeps {
            rows.shuffle(&mut self.random);
            let moves = rows.iter().map(|&row| class.ascend(problem, row));
            if moves.fold(0.0, f64::max) < SETTLED {
                break;
            }
        }
    }

    fn finish_pass(&mut self) -> f64 {
        self.passes += 1;
        self.classes.iter_mut().for_each(Class::finish_pass);
        // Checking all classes in the same pass unpacks the rows once.
        if !self.classes.iter().any(|class| matches!(class.stage, Stage::Shrunk { .. })) {
            for class in self.classes.iter_mut().filter(|class| class.stage == Stage::Waiting) {
                class.stage = Stage::Checking;
            }
        }
        if self.passes == MAX_PASSES || self.converged() {
            return 1.0;
        }
        // The gap shrinks by about the same factor in each pass.
        let done = self.classes.iter().map(|class| class.gap.max(GAP).log(GAP).max(0.0));
        0.95 * done.sum::<f64>() / self.classes.len() as f64
    }

    fn scale(&self, class: usize) -> f64 {
        self.classes[class].scale
    }

    fn converged(&self) -> bool {
        self.classes.iter().all(|class| class.stage == Stage::Finished)
    }
}

/// What one class knows of one example.
#[derive(Clone, Copy, Default)]
pub struct Variable {
    alpha: f64,
    /// C times the example's weight, which bounds α.
    cost: f64,
    /// The margin when the example's minibatch was last reached.
    margin: f32,
    /// How much further the margin must drift before α can leave its bound. Until it may have,
    /// the example is passed over.
    leeway: f32,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Looks only at examples without leeway, until the gap is this small.
    Shrunk { until: f64 },
    /// Has closed its gap on those, and waits for the other classes.
    Waiting,
    /// Looks at every example.
    Checking,
    /// Has closed its gap on every example.
    Finished,
}

#[derive(Clone)]
struct Class {
    variables: Vec<Variable>,
    stage: Stage,
    /// |w|², the bias included.
    squared_norm: f64,
    /// Over this pass's examples whose α was not optimal, the squares of the margins' errors.
    squared_violations: f64,
    violations: usize,
    scale: f64,
    gap: f64,
}

impl Class {
    fn observe(&mut self, example: usize, margin: f64) {
        let variable = &mut self.variables[example];
        variable.margin = margin as f32;
        let may_move =
            if margin < 1.0 { variable.alpha < variable.cost } else { variable.alpha > 0.0 };
        variable.leeway = if may_move { 0.0 } else { (margin - 1.0).abs() as f32 };
        if may_move {
            self.squared_violations += (1.0 - margin).powi(2);
            self.violations += 1;
        }
    }

    /// Sets one α to its best value, and tells how far that moved its margin.
    fn ascend(&mut self, problem: &mut Subproblem, row: usize) -> f64 {
        let Variable { alpha, cost, leeway, .. } = &mut self.variables[problem.members[row]];
        let (margin, curvature) = (problem.margin(row), problem.squared_norm(row));
        let best = (*alpha + (1.0 - margin) / curvature).clamp(0.0, *cost);
        let change = best - std::mem::replace(alpha, best);
        if change != 0.0 {
            *leeway = 0.0;
            problem.step(row, change);
            self.squared_norm += change * (2.0 * margin + change * curvature);
        }
        change.abs() * curvature
    }

    fn finish_pass(&mut self) {
        if matches!(self.stage, Stage::Waiting | Stage::Finished) {
            return;
        }
        let drift = DRIFT * (self.squared_violations / self.violations.max(1) as f64).sqrt();
        (self.squared_violations, self.violations) = (0.0, 0);
        self.variables.iter_mut().for_each(|variable| variable.leeway -= drift as f32);

        self.scale = self.best_scale();
        // Written example by example, the gap owes nothing to the stale margins of those passed over.
        let mut gap = 0.5 * (self.scale - 1.0).powi(2) * self.squared_norm;
        let mut dual = -0.5 * self.squared_norm;
        for &Variable { alpha, cost, margin, .. } in &self.variables {
            let shortfall = 1.0 - self.scale * f64::from(margin);
            gap += cost * shortfall.max(0.0) - alpha * shortfall;
            dual += alpha;
        }
        self.gap = gap / dual;
        self.stage = match self.stage {
            Stage::Checking if self.gap > GAP => Stage::Shrunk { until: GAP },
            Stage::Checking => Stage::Finished,
            Stage::Shrunk { until } if self.gap <= until => Stage::Waiting,
            stage => stage,
        };
    }

    /// The factor on the weights, from 1 to 2, with the least primal objective. Ascent leaves half
    /// of the support vectors just inside the margin, and a slight stretch clears them cheaply.
    fn best_scale(&self) -> f64 {
        let margin = |variable: &Variable| f64::from(variable.margin);
        let support: f64 =
            self.variables.iter().map(|variable| variable.alpha * margin(variable)).sum();
        let inside = Vec::from_iter(self.variables.iter().filter(|own| margin(own) < 1.0));
        let (mut low, mut high) = (1.0, 2.0);
        while high - low > 1e-5 {
            let scale = f64::midpoint(low, high);
            let pulling = inside.iter().filter(|own| scale * margin(own) < 1.0);
            let pull: f64 = pulling.map(|own| own.cost * margin(own)).sum();
            let slope = (scale - 1.0) * self.squared_norm + support - pull;
            *(if slope > 0.0 { &mut high } else { &mut low }) = scale;
        }
        low
    }
}
