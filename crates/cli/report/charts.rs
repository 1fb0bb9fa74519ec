//! Tables and charts. They are HTML and SVG, so their text can be searched and read aloud.

use std::cmp::Reverse;

use cfk::eval::{Accuracies, Evaluation, Point, Series};
use maud::{Markup, html};

use crate::table::{self, Run};

/// The most classes in a page's confusion matrix.
pub const MATRIX_CLASSES: usize = 100;
/// The longest label that heads one of its columns.
const HEADING_LETTERS: usize = 16;

/// A row for each run, and a column for each of the scores in `columns`.
pub fn accuracy_table(runs: &[Run], columns: &Accuracies) -> Markup {
    html! {
        .scroll.scores tabindex="0" { table.figures {
            thead { tr {
                th { "% correct" }
                @for score in columns.names() { th scope="col" { (score) } }
            } }
            tbody { @for run in runs { tr.result[run.title == table::RESULT] {
                th scope="row" { (run.title) }
                @for score in columns.names() { td data-score=(score) { (run.figure(score)) } }
            } } }
        } }
    }
}

/// A bar for each name, fraction of the full length, and figure.
pub fn bars<'a>(bars: impl Iterator<Item = (&'a str, f64, String)>) -> Markup {
    html! {
        ul.bars { @for (name, fraction, figure) in bars { li {
            span.name { (name) }
            span.track { span style=(format!("width:{:.1}%", 100.0 * fraction)) {} }
            span.value { (figure) }
        } } }
    }
}

/// Each cell is its share of its row. Of too many classes, those in the most mistakes are shown.
pub fn confusion(evaluation: &Evaluation) -> Markup {
    let (classes, counts) = (evaluation.classes(), &evaluation.confusion);
    let mistakes = |&class: &usize| {
        let predicted: usize = counts.iter().map(|row| row[class]).sum();
        Reverse(predicted + classes[class].tested - 2 * classes[class].correct)
    };
    let mut shown = Vec::from_iter(0..classes.len());
    shown.sort_by_cached_key(mistakes);
    shown.truncate(MATRIX_CLASSES);
    shown.sort_unstable();
    let cell = |truth: usize, predicted: usize| {
        let (count, tested) = (counts[truth][predicted], classes[truth].tested);
        let share = count as f64 / tested as f64;
        let (label, taken_for) = (classes[truth].label, classes[predicted].label);
        html! {
            @if count == 0 { td.diagonal[truth == predicted] {} } @else {
                td.diagonal[truth == predicted] style=(format!("--share:{:.2}", share.sqrt()))
                    title=(format!("{label} as {taken_for}: {count} of {tested}")) {
                    @if share < 0.01 { "<1" } @else { (format!("{:.0}", 100.0 * share)) }
                }
            }
        }
    };
    let length = |class: usize| classes[class].label.chars().count();
    // A label that is too long to head a column is known by the number of its row.
    let are_numbered = shown.iter().any(|&class| length(class) > HEADING_LETTERS);
    html! {
        .scroll tabindex="0" { table.matrix.dense[shown.len() > 30] {
            thead { tr { th {} @for (number, &class) in (1..).zip(&shown) {
                th scope="col" title=(classes[class].label) {
                    @if are_numbered { (number) }
                    @else { span.turned[length(class) > 2] { (classes[class].label) } }
                }
            } } }
            tbody { @for (number, &truth) in (1..).zip(&shown) { tr {
                th scope="row" { div data-number=[are_numbered.then_some(number)] { span { (classes[truth].label) } } }
                @for &predicted in &shown { (cell(truth, predicted)) }
            } } }
        } }
    }
}

/// Accuracy against one setting, whose values are evenly spaced on its natural scale.
pub fn ablation(series: &Series) -> Markup {
    let points = &series.points;
    let scores = ["colour", "shape", "fused"].into_iter();
    let scores = Vec::from_iter(scores.filter(|&score| points[0].accuracy.get(score).is_some()));
    let span = |point: &Point, score: &str| {
        let deviation = point.deviation.get(score).unwrap_or(&0.0);
        [-1.0, 0.0, 1.0]
            .map(|side| (100.0 * (point.accuracy[score] + side * deviation)).clamp(0.0, 100.0))
    };
    let ticks = ticks(points.iter().flat_map(|point| scores.iter().flat_map(|s| span(point, s))));
    let (bottom, top) = (ticks[0], ticks[ticks.len() - 1]);
    let x = |index: usize| 36 + (2 * index + 1) * 160 / points.len();
    let y = |percent: f64| (200.0 - 190.0 * (percent - bottom) / (top - bottom)).round();
    let line = |score: &str| {
        let spans =
            Vec::from_iter(points.iter().map(|point| span(point, score).map(y)).enumerate());
        html! { g class=(score) {
            polyline points={ @for (index, [_, mean, _]) in &spans { (x(*index)) "," (mean) " " } } {}
            @for &(index, [low, mean, high]) in &spans {
                line x1=(x(index)) x2=(x(index)) y1=(low) y2=(high) {}
                circle cx=(x(index)) cy=(mean) r="3" {}
            }
        } }
    };
    html! {
        svg.plot viewBox="0 0 360 240" role="img" aria-label={ "Accuracy by " (series.setting) } {
            @for &tick in &ticks {
                line.rule x1="36" x2="356" y1=(y(tick)) y2=(y(tick)) {}
                text x="30" y=(y(tick) + 4.0) text-anchor="end" { (tick) }
            }
            @for (index, point) in points.iter().enumerate() {
                text x=(x(index)) y="217" text-anchor="middle" {
                    @if series.setting != "pyramid" { (point.value) }
                    @else if point.value == 0.0 { "without" } @else { "with" }
                }
            }
            text.axis x="196" y="235" text-anchor="middle" { (series.setting) }
            @for score in &scores { (line(score)) }
        }
        ul.legend { @for score in &scores { li class=(score) { (score) } } }
    }
}

/// At least two round percentages that enclose all of `values`.
fn ticks(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let (low, high) = values.fold((99.0, 1.0), |(low, high), at| (at.min(low), at.max(high)));
    let step = [1.0, 2.0, 5.0, 10.0].into_iter().find(|step| high - low <= 5.0 * step);
    let step = step.unwrap_or(20.0);
    let first = (low / step).floor() as u8;
    let last = ((high / step).ceil() as u8).max(first + 1);
    (first..=last).map(|tick| f64::from(tick) * step).collect()
}
