//! The page where a point is dragged round Gaussians.
//!
//! The point moves on a lattice, and the library encodes every position of it beforehand, so the
//! page's script only looks values up.

use cfk::input::DescriptorSet;
use cfk::model::{Features, FisherModel, FisherSettings, Gmm};
use cfk::{Engine, Result};
use maud::{Markup, PreEscaped, html};
use ndarray::array;
use serde_json::json;

use super::html::{document, section};

/// The lattice has this many steps to each side of the origin.
const STEPS: i16 = 30;
const STEPS_PER_UNIT: f32 = 10.0;

pub fn page(engine: &Engine) -> Result<Vec<u8>> {
    let single = Gmm::new(array![1.0], array![[0.0, 0.0]], array![[1.0, 1.0]])?;
    let mixture = Gmm::new(
        array![0.4, 0.3, 0.3],
        array![[-1.4, 0.9], [1.4, 1.1], [0.2, -1.5]],
        array![[1.0, 1.0], [0.5, 1.0], [1.6, 0.5]],
    )?;
    let body = html! {
        (section("single", "One Gaussian",
            "The dashed line is one standard deviation from the mean. The mean terms tell on which \
             side the point lies, and how far. A variance term is negative within one deviation \
             along its axis and positive beyond. The weight term stays 0, since a lone Gaussian \
             owns every point.",
            scene(engine, single)?))
        (section("mixture", "Three Gaussians",
            "The Gaussians share the point by their posteriors. The one that owns it has a \
             positive weight term and describes it, while the mean and variance terms of the \
             others fade. The vector of a whole cloud is the mean of its points' terms.",
            scene(engine, mixture)?))
        script { (PreEscaped(include_str!("explanation.js"))) }
    };
    let summary = "A Fisher vector describes points by how they deviate from a mixture of \
                   Gaussians. Drag the point, or focus it and press the arrow keys. Every value \
                   was computed by the library's own encoder.";
    Ok(document("The Fisher vector of a point", summary, body))
}

fn scene(engine: &Engine, gmm: Gmm) -> Result<Markup> {
    let normalised = FisherSettings { weight_block: Some(true), ..FisherSettings::default() };
    let raw = FisherSettings { alpha: 1.0, l2: false, ..normalised.clone() };
    let lattice = json!({
        "steps": STEPS,
        "stepsPerUnit": STEPS_PER_UNIT,
        "raw": vectors(engine, &gmm, raw)?,
        "normalised": vectors(engine, &gmm, normalised)?,
    });
    let count = gmm.gaussians();
    let terms = |gaussian: usize| {
        let [mean, variance] = [count, 3 * count].map(|block| block + 2 * gaussian);
        let names = ["weight", "mean x", "mean y", "variance x", "variance y"];
        names.into_iter().zip([gaussian, mean, mean + 1, variance, variance + 1])
    };
    Ok(html! { .scene {
        script type="application/json" { (PreEscaped(lattice.to_string())) }
        (plane(&gmm))
        div {
            p.controls {
                output aria-live="polite" {}
                // A browser would restore the tick on going back, and tell no script.
                label { input type="checkbox" autocomplete="off"; " signed square root and unit length" }
            }
            @for gaussian in 0..count { ul.bars.terms.{ "gaussian-" (gaussian) } {
                @for (name, index) in terms(gaussian) { li data-term=(index) {
                    span.name { (name) } span.track { span {} } span.value {}
                } }
            } }
        }
    } })
}

/// The Gaussians and the point, with y up.
fn plane(gmm: &Gmm) -> Markup {
    let reach = f32::from(STEPS) / STEPS_PER_UNIT;
    let (means, deviations, edge) = (gmm.means(), gmm.variances().sqrt(), reach + 0.25);
    html! {
        svg.plane viewBox=(format!("-{edge} -{edge} {0} {0}", 2.0 * edge)) tabindex="0"
            role="application" aria-label="A point that the arrow keys move" {
            g transform="scale(1 -1)" {
                @for at in -(reach as i16)..=reach as i16 {
                    path.rule d=(format!("M-{edge} {at}H{edge}M{at} -{edge}V{edge}")) {}
                }
                @for gaussian in 0..gmm.gaussians() { g.{ "gaussian-" (gaussian) } {
                    @let (x, y) = (means[(gaussian, 0)], means[(gaussian, 1)]);
                    ellipse cx=(x) cy=(y) rx=(deviations[(gaussian, 0)]) ry=(deviations[(gaussian, 1)]) {}
                    circle.mean cx=(x) cy=(y) r="0.05" {}
                } }
                circle.point r="0.15" {}
            }
        }
    }
}

/// The vector of each position, row by row from the bottom, to the three decimals that are shown.
fn vectors(engine: &Engine, gmm: &Gmm, settings: FisherSettings) -> Result<Vec<Vec<f64>>> {
    let axis = (-STEPS..=STEPS).map(|step| f32::from(step) / STEPS_PER_UNIT);
    let points = axis.clone().flat_map(|y| axis.clone().map(move |x| array![[x, y]]));
    let points = points.map(DescriptorSet::new).collect::<Result<Vec<_>>>()?;
    let features = Features::from(FisherModel { settings, pca: None, gmm: gmm.clone() });
    let vectors = engine.encoder(&features.into())?.encode_batch(&points)?;
    let rounded = vectors.mapv(|value| (f64::from(value) * 1e3).round() / 1e3);
    Ok(rounded.rows().into_iter().map(|row| row.to_vec()).collect())
}
