//! An evaluation as text, and the rows that its other forms share.

use cfk::detect::DetectionScore;
use cfk::eval::{Accuracies, Series, Summary};

use crate::terminal::plain;

/// The title of the run that is the mean of the trials.
pub const RESULT: &str = "result";

/// The accuracies in percent, beside the paper's, and then the ablations and the caveats.
pub fn summary(summary: &Summary) -> String {
    let row = |title: &str, cell: &dyn Fn(&str) -> String| {
        let width = if summary.deviation.is_empty() && summary.paper.is_none() { 9 } else { 13 };
        let cells = summary.accuracy.names().map(|score| format!("{:>width$}", cell(score)));
        format!("{title:<14}{}", String::from_iter(cells))
    };
    let figures = |run: &Run| row(&run.title, &|score| run.figure(score));
    let mut lines = vec![row("% correct", &str::to_owned)];
    lines.extend(runs(summary).iter().map(figures));
    for series in &summary.ablations {
        lines.push(String::new());
        lines.extend(ablation_runs(series).iter().map(figures));
    }
    lines.push(format!("\n{}", counts(summary)));
    lines.extend(summary.detection.as_ref().map(detection));
    lines.extend(summary.caveats.iter().map(|caveat| plain(caveat)));
    lines.join("\n")
}

/// Precision and recall, as a sentence.
pub fn detection(score: &DetectionScore) -> String {
    let [precision, recall, f1] = [score.precision, score.recall, score.f1].map(|of| 100.0 * of);
    format!(
        "Detecting {} taught objects in {} whole frames: precision {precision:.1}%, recall {recall:.1}%, F1 {f1:.1}%.",
        score.objects, score.frames
    )
}

/// One row of a table.
pub struct Run<'a> {
    pub title: String,
    pub accuracy: &'a Accuracies,
    pub deviation: &'a Accuracies,
}

impl Run<'_> {
    /// One score in percent.
    pub fn figure(&self, score: &str) -> String {
        match (self.accuracy.get(score), self.deviation.get(score)) {
            (Some(mean), Some(spread)) => format!("{:.1} ± {:.1}", 100.0 * mean, 100.0 * spread),
            (Some(mean), None) => format!("{:.1}", 100.0 * mean),
            (None, _) => "-".into(),
        }
    }
}

/// The trials if there are several, their mean, and the paper's figures.
pub fn runs(summary: &Summary) -> Vec<Run<'_>> {
    const NONE: &Accuracies = &Accuracies::new();
    let Summary { trials, accuracy, deviation, paper, .. } = summary;
    let run = |title, accuracy, deviation| Run { title, accuracy, deviation };
    let trials = trials.iter().filter(|_| trials.len() > 1);
    let trials = trials.map(|trial| run(format!("trial {}", trial.number), &trial.accuracy, NONE));
    let paper =
        paper.iter().map(|paper| run("the paper".into(), &paper.accuracy, &paper.deviation));
    trials.chain([run(RESULT.into(), accuracy, deviation)]).chain(paper).collect()
}

pub fn ablation_runs(series: &Series) -> Vec<Run<'_>> {
    let runs = series.points.iter().map(|point| {
        let title = match (series.setting.as_str(), point.value) {
            ("pyramid", 0.0) => "no pyramid".into(),
            ("pyramid", _) => "pyramid".into(),
            (setting, value) => format!("{setting} {value}"),
        };
        Run { title, accuracy: &point.accuracy, deviation: &point.deviation }
    });
    runs.collect()
}

pub fn counts(Summary { protocol, train, test, classes, trials, .. }: &Summary) -> String {
    let trials = match trials.len() {
        1 => String::new(),
        trials => format!(", as the mean of {trials} trials"),
    };
    format!(
        "Protocol {protocol}: {classes} classes, {train:.0} training and {test:.0} test rows{trials}."
    )
}
