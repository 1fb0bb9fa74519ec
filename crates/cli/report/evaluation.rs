//! The page of an evaluation.

use std::path::Path;

use cfk::eval::{Evaluation, Outcome, Summary};
use cfk::input::{Kind, Source};
use maud::{Markup, html};
use serde_json::Value;

use super::html::{document, figure, section};
use super::picture::Picture;
use super::{charts, sheets};
use crate::table;

/// An evaluation's files, in the order that [`files`] gives their contents.
pub const EVALUATION_FILES: [&str; 6] =
    ["report.html", "report.json", "results.csv", "classes.csv", "confusion.csv", "outcomes.csv"];

/// The contents of [`EVALUATION_FILES`].
pub fn files(evaluation: &Evaluation, source: &dyn Source) -> [Vec<u8>; 6] {
    [
        page(evaluation, source),
        serde_json::to_vec(evaluation).expect("results have only string keys"),
        sheets::results(&evaluation.summary),
        sheets::classes(evaluation),
        sheets::confusion(evaluation),
        sheets::outcomes(evaluation),
    ]
}

/// The most pairs of classes whose confusion is illustrated.
const CONFUSIONS: usize = 12;

pub fn page(evaluation: &Evaluation, source: &dyn Source) -> Vec<u8> {
    let summary = &evaluation.summary;
    let body = html! {
        (results(summary))
        (confusion(evaluation))
        (classes(evaluation))
        (mistakes(evaluation, source))
        @if !evaluation.filters.is_empty() { (filters(evaluation)) }
        @if !summary.ablations.is_empty() { (ablations(summary)) }
        (times(summary))
        (settings(summary))
        footer { "Beside this page:" @for name in &EVALUATION_FILES[1..] { " " a href=(name) { (name) } } }
    };
    let title =
        format!("{:.1}% correct with {}", 100.0 * summary.accuracy["fused"], summary.method);
    document(&title, &table::counts(summary), body)
}

fn results(summary: &Summary) -> Markup {
    let mut note = "Accuracy on rows that training never saw.".to_owned();
    if !summary.deviation.is_empty() {
        note += " After ± stands the standard deviation over the trials.";
    }
    if summary.paper.is_some() {
        note += " Colour, shape and fused are the paper's RGB, Depth and Combine.";
    }
    let body = html! {
        (charts::accuracy_table(&table::runs(summary), &summary.accuracy))
        @if let Some(score) = &summary.detection { p { (table::detection(score)) } }
        @if !summary.caveats.is_empty() {
            ul.caveats { @for caveat in &summary.caveats { li { (caveat) } } }
        }
        dl.glossary { @for score in summary.accuracy.names() {
            div { dt { (score) } dd { (summary.explain(score)) } }
        } }
    };
    section("results", "Results", &note, body)
}

fn confusion(evaluation: &Evaluation) -> Markup {
    let mut note = "Each row is a true class, and shows the percentage of its test rows that the \
                    fused score took for each column's class. Columns are in the order of the rows; a \
                    wide matrix scrolls sideways."
        .to_owned();
    let most = charts::MATRIX_CLASSES;
    if evaluation.labels.len() > most {
        note += &format!(" These are the {most} most confused classes; confusion.csv has all.");
    }
    section("confusion", "Confusion matrix", &note, charts::confusion(evaluation))
}

fn classes(evaluation: &Evaluation) -> Markup {
    let mut classes = evaluation.classes();
    // The bits of positive floats are in their order.
    classes.sort_by_key(|class| class.accuracy().map_or(u64::MAX, f64::to_bits));
    let bars = classes.iter().map(|class| match class.accuracy() {
        Some(share) => (class.label, share, format!("{:.1}% of {}", 100.0 * share, class.tested)),
        None => (class.label, 0.0, "not tested".into()),
    });
    let note = "The fused score over all trials, with the hardest class first.";
    section("classes", "Accuracy by class", note, html! { .columns { (charts::bars(bars)) } })
}

fn mistakes(evaluation: &Evaluation, source: &dyn Source) -> Markup {
    let groups = evaluation.mistakes();
    let folders = || source.rows().iter().filter_map(|row| Path::new(&row.name).parent());
    let holds_all = |folder: &&Path| folders().all(|own| own.starts_with(folder));
    let common = folders().next().and_then(|first| first.ancestors().find(holds_all));
    let common = common.unwrap_or(Path::new(""));
    // A file that has gone since it was tested must not cost a long run its report.
    let example = |row: usize| {
        let name = &source.rows()[row].name;
        let file = Path::new(name).strip_prefix(common).unwrap_or(Path::new(name)).display();
        let picture = match Picture::thumbnail(source, row) {
            Ok(picture) => picture.image(name),
            Err(error) => html! { p.note { (error) } },
        };
        html! { figure.set[source.kind() == Kind::Sets] title=(name) { (picture) figcaption { (file) } } }
    };
    let card = |group: &[&Outcome]| {
        let (truth, predicted) = (group[0].truth, group[0].predicted);
        let mut rows = Vec::from_iter(group.iter().map(|outcome| outcome.row));
        rows.dedup();
        html! { article {
            div.wrong {
                h3 { (group.len()) " × " b { (evaluation.labels[truth]) } }
                @for &row in rows.iter().take(2) { (example(row)) }
            }
            div {
                h3 { "taken for " b { (evaluation.labels[predicted]) } }
                @for &row in &evaluation.examples[predicted] { (example(row)) }
            }
        } }
    };
    let note = match groups.iter().map(Vec::len).sum::<usize>() {
        0 => "No test row was misclassified.".into(),
        wrong => format!(
            "Misclassified: {wrong} of {}. These are the commonest confusions, each with its most \
             confident mistakes above, and examples of the other class below.",
            evaluation.outcomes.len()
        ),
    };
    let body = html! { .cards { @for group in groups.iter().take(CONFUSIONS) { (card(group)) } } };
    section("mistakes", "Mistakes", &note, body)
}

fn filters(evaluation: &Evaluation) -> Markup {
    let body = html! { .gallery.wide { @for filters in &evaluation.filters {
        @let [count, _, side, _] = filters.shape;
        @let caption = format!("{}: {count} filters of {side}×{side}", filters.modality);
        (figure(Picture::filters(filters).image(&caption), &caption))
    } } };
    let note = "The k-means centroids of whitened patches in the first trial, each stretched to \
                full contrast.";
    section("filters", "Learned filters", note, body)
}

fn ablations(summary: &Summary) -> Markup {
    let body = html! { .cards { @for series in &summary.ablations { div {
        (charts::ablation(series))
        details {
            summary { "Figures" }
            (charts::accuracy_table(&table::ablation_runs(series), &summary.accuracy))
        }
    } } } };
    let note = "Percent correct as one setting varies. With several trials, each upright line \
                reaches one standard deviation to either side.";
    section("ablations", "Ablations", note, body)
}

fn times(Summary { seconds, backend, .. }: &Summary) -> Markup {
    let total: f64 = seconds.iter().map(|(_, seconds)| seconds).sum();
    let bars = seconds
        .iter()
        .map(|(stage, seconds)| (stage.as_str(), seconds / total, format!("{seconds:.2} s")));
    let note = format!("{total:.1} s in all, on {backend}. Resumed work takes no time.");
    section("time", "Time by stage", &note, charts::bars(bars))
}

fn settings(summary: &Summary) -> Markup {
    let body = html! {
        .scroll tabindex="0" { table.figures.counts {
            thead { tr { @for title in ["trial", "training rows", "test rows", "classes not tested"] {
                th scope="col" { (title) }
            } } }
            tbody { @for trial in &summary.trials { tr {
                th scope="row" { (trial.number) }
                td { (trial.train) } td { (trial.test) } td { (trial.untested.len()) }
            } } }
        } }
        dl.columns { (entries("", &summary.settings)) (chosen(summary)) }
    };
    section("settings", "Settings and counts", &table::counts(summary), body)
}

/// What the classifiers used: one value, or each trial's where they differ.
fn chosen(Summary { trials, .. }: &Summary) -> Markup {
    let values = |name: &String| {
        let own = trials.iter().flat_map(|trial| &trial.chosen).filter(|(own, _)| own == name);
        // Three significant digits.
        let rounded = own.flat_map(|(_, value)| format!("{value:.2e}").parse::<f64>());
        let mut values = Vec::from_iter(rounded);
        if values.iter().all(|&value| value == values[0]) {
            values.truncate(1);
        }
        Vec::from_iter(values.iter().map(f64::to_string)).join(", ")
    };
    html! { @for (name, _) in &trials[0].chosen { div { dt { (name) } dd { (values(name)) } } } }
}

/// The leaves of nested settings.
fn entries(name: &str, value: &Value) -> Markup {
    let text = match value {
        Value::Object(fields) => {
            return html! { @for (name, value) in fields { (entries(name, value)) } };
        }
        Value::Null => return html! {},
        Value::Array(items) if items.is_empty() => "none".into(),
        other => other.to_string().replace(['"', '[', ']'], "").replace(',', ", "),
    };
    html! { div { dt { (name.replace('_', " ")) } dd { (text) } } }
}
