//! An evaluation as text.

use cfk::{Accuracies, SCORES, Summary};

use crate::terminal::plain;

/// The accuracies in percent, beside the paper's, and then the ablations and the caveats.
pub fn summary(summary: &Summary) -> String {
    let Summary { protocol, train, test, classes, accuracy, deviation, .. } = summary;
    let row = |title: &str, cell: &dyn Fn(&str) -> String| {
        let shown = SCORES.into_iter().filter(|name| accuracy.contains_key(*name));
        let width = if deviation.is_empty() && summary.paper.is_none() { 9 } else { 13 };
        let cells: String = shown.map(|name| format!("{:>width$}", cell(name))).collect();
        format!("{title:<14}{cells}")
    };
    let figures = |title: &str, accuracy: &Accuracies, deviation: &Accuracies| {
        row(title, &|name| match (accuracy.get(name), deviation.get(name)) {
            (Some(mean), Some(spread)) => format!("{:.1} ± {:.1}", 100.0 * mean, 100.0 * spread),
            (Some(mean), None) => format!("{:.1}", 100.0 * mean),
            (None, _) => "-".into(),
        })
    };
    let mut lines = vec![row("% correct", &str::to_owned)];
    if summary.trials.len() > 1 {
        let none = Accuracies::new();
        lines.extend(
            summary
                .trials
                .iter()
                .map(|trial| figures(&format!("trial {}", trial.number), &trial.accuracy, &none)),
        );
    }
    lines.push(figures("result", accuracy, deviation));
    lines.extend(
        summary.paper.iter().map(|paper| figures("the paper", &paper.accuracy, &paper.deviation)),
    );
    for series in &summary.ablations {
        lines.push(String::new());
        lines.extend(series.points.iter().map(|point| {
            let title = match (series.setting.as_str(), point.value) {
                ("pyramid", 0.0) => "no pyramid".into(),
                ("pyramid", _) => "pyramid".into(),
                (setting, value) => format!("{setting} {value}"),
            };
            figures(&title, &point.accuracy, &point.deviation)
        }));
    }
    let trials = match summary.trials.len() {
        1 => String::new(),
        trials => format!(", as the mean of {trials} trials"),
    };
    lines.push(format!(
        "\nProtocol {protocol}: {classes} classes, {train:.0} training and {test:.0} test rows{trials}."
    ));
    lines.extend(summary.caveats.iter().map(|caveat| plain(caveat)));
    lines.join("\n")
}
