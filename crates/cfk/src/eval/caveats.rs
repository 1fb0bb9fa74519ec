//! What a reader must know before trusting an evaluation's figures, or setting them beside the paper's.

use cfk_core::{FisherModel, GridSettings, Row};
use cfk_model::Features;

use super::accuracies::Accuracies;
use super::protocol::{self, Protocol, Trial};
use super::result::Paper;
use crate::train::settings::training::{Method, Training};

/// What a run covers.
pub struct Coverage<'a> {
    pub protocol: &'a Protocol,
    pub training: &'a Training,
    pub rows: &'a [Row],
    /// The number of rows that the protocol chose.
    pub selected: usize,
    /// Those of them that could be read.
    pub usable: &'a [usize],
    /// The number of trials in the protocol, and of those that have something to test.
    pub planned: usize,
    pub possible: usize,
    /// What is amiss between the sides of the trials.
    pub overlap: Vec<String>,
    /// The trials that are run.
    pub trials: &'a [Trial<'a>],
}

/// A benchmark as the paper describes it.
struct Benchmark {
    name: &'static str,
    /// Categories, instances and frames.
    size: [usize; 3],
    /// Categories that tell the real set from a generated one in its layout.
    includes: &'static [&'static str],
    /// The mean and the deviation for shape, colour and fused.
    figures: Option<[[f64; 2]; 3]>,
}

const WASHINGTON: Benchmark = Benchmark {
    name: "Washington",
    size: [51, 300, 41_877],
    includes: &["bell_pepper", "instant_noodles", "rubber_eraser"],
    figures: Some([[0.858, 0.023], [0.868, 0.022], [0.912, 0.015]]),
};

const TWO_D_THREE_D: Benchmark = Benchmark {
    name: "2D3D",
    size: [14, 156, 2808],
    includes: &[],
    figures: Some([[0.926, 0.016], [0.925, 0.013], [0.946, 0.020]]),
};

impl Coverage<'_> {
    pub fn assess(&self) -> (Option<Paper>, Vec<String>) {
        let benchmark = match self.protocol {
            Protocol::Washington(_) => Some(WASHINGTON),
            Protocol::WashingtonInstance => Some(Benchmark { figures: None, ..WASHINGTON }),
            Protocol::TwoDThreeD => Some(TWO_D_THREE_D),
            Protocol::Split | Protocol::Folds(_) => None,
        };
        let mut caveats = Vec::from_iter(benchmark.as_ref().and_then(|whole| self.missing(whole)));
        caveats.extend(self.left_out());
        caveats.extend_from_slice(&self.overlap);
        caveats.extend(self.leaks());
        let comparable = caveats.is_empty()
            && (self.trials.len() == 10 || *self.protocol == Protocol::WashingtonInstance);
        if benchmark.is_some() && !comparable {
            caveats.push("These figures are not comparable with the paper's or others'.".into());
        }
        let paper = benchmark.and_then(|benchmark| benchmark.figures).map(|figures| {
            let column = |column: usize| -> Accuracies {
                let names = [("colour", 1), ("shape", 0), ("fused", 2)];
                names.into_iter().map(|(name, at)| (name, figures[at][column])).collect()
            };
            Paper { accuracy: column(0), deviation: column(1), comparable }
        });
        (paper, caveats)
    }

    fn missing(&self, benchmark: &Benchmark) -> Option<String> {
        let objects = protocol::objects(self.usable.iter().map(|&row| &self.rows[row]));
        let found = [objects.len(), objects.iter().map(Vec::len).sum(), self.usable.len()];
        // The paper gives the number of frames only roughly.
        let sized =
            found.iter().zip(benchmark.size).all(|(&n, whole)| n.abs_diff(whole) <= whole / 400);
        let has = |label: &&str| objects.iter().any(|of_label| of_label[0].0 == *label);
        let Benchmark { name, size: [categories, instances, frames], .. } = benchmark;
        if !sized {
            return Some(format!(
                "This is not the whole {name} set: it has {} of {categories} categories, {} of \
                 {instances} instances and {} of {frames} frames.",
                found[0], found[1], found[2]
            ));
        }
        let named = benchmark.includes.iter().all(has);
        (!named).then(|| format!("This data has the size of the {name} set, and other categories."))
    }

    fn left_out(&self) -> impl Iterator<Item = String> {
        let Self { planned, possible, trials, .. } = *self;
        let unselected = self.rows.len() - self.selected;
        let unsplit = if *self.protocol == Protocol::Split { unselected } else { 0 };
        let reserved = if matches!(self.protocol, Protocol::Folds(_)) { unselected } else { 0 };
        let untrained: usize = trials.iter().map(|trial| trial.untrained).sum();
        let counted = [
            (self.selected - self.usable.len(), "Bad inputs that were skipped".to_owned()),
            (unsplit, "Rows that were left out because they are in neither split".into()),
            (reserved, "Rows of the `test` split, which cross-validation leaves alone".into()),
            (untrained, "Test rows that were left out because nothing trains their class".into()),
            (planned - possible, format!("Trials, of {planned}, that have nothing to test")),
            (possible - trials.len(), format!("Trials, of {planned}, that were not asked for")),
        ];
        let counted = counted.into_iter().filter(|&(count, _)| count > 0);
        counted.map(|(count, what)| format!("{what}: {count}.")).chain(self.untested())
    }

    fn untested(&self) -> Option<String> {
        let mut classes: Vec<_> = self.trials.iter().flat_map(|trial| &trial.untested).collect();
        classes.sort_unstable();
        let mut runs: Vec<_> = classes.chunk_by(|a, b| a == b).collect();
        let (why, each_trial_counts) = match self.protocol {
            Protocol::Washington(_) => ("their test instance is absent or is their only one", true),
            Protocol::Folds(_) => ("no fold can both train and test them", false),
            _ => ("they have no test rows", true),
        };
        // In cross-validation it is enough that some fold tests a class.
        runs.retain(|run| each_trial_counts || run.len() == self.trials.len());
        let name = |run: &&[&&str]| match self.trials.len() {
            all if all == run.len() => run[0].to_string(),
            all => format!("{} (in {} of {all} trials)", run[0], run.len()),
        };
        let (count, names) = (runs.len(), Vec::from_iter(runs.iter().map(name)).join(", "));
        (count > 0).then(|| format!("Classes not tested, because {why}: {count} ({names})."))
    }

    fn leaks(&self) -> impl Iterator<Item = String> {
        let mut rows = self.usable.iter().map(|&row| &self.rows[row]);
        let ungrouped = matches!(self.protocol, Protocol::Folds(_))
            && rows.any(|row| row.group.is_none() && row.instance.is_none());
        let borrowed = match &self.training.method {
            Method::Fixed(Features::Fisher(model)) => {
                let grid =
                    GridSettings { grid: (model.gmm.gaussians() as f64).cbrt().round() as usize };
                !FisherModel::on_grid(&grid).is_ok_and(|unlearned| unlearned.gmm == model.gmm)
            }
            Method::Fixed(Features::Cfk(_) | Features::Cue(_) | Features::Joined(_)) => true,
            Method::Fixed(Features::Grid(_)) | Method::Cfk(_) | Method::Fisher(_) => false,
        };
        let leaks = [
            (
                ungrouped,
                "Rows with no instance or group were dealt to the folds one by one, so views of \
                 one object may be on both sides.",
            ),
            (borrowed, "The features come from another model, which may have seen the test rows."),
        ];
        leaks.into_iter().filter(|&(applies, _)| applies).map(|(_, text)| text.to_owned())
    }
}
