//! A frame as it was read: its sizes, its depth in metres with the holes, and its mask.

use cfk::Frame;
use cfk::vision::Silhouette;
use maud::{Markup, html};
use ndarray::{Array2, ArrayRef2};

use super::html::figure;
use super::picture::Picture;

/// The longest side of a picture.
const SIDE: usize = 640;

/// `applies_masks` is `None` where there is no model.
pub fn frame(frame: &Frame, applies_masks: Option<bool>) -> Markup {
    let silhouette = Silhouette::of(frame);
    let found = silhouette.as_ref().filter(|own| own.is_given || applies_masks != Some(false));
    let mask = found.map(|own| &own.mask).or(frame.mask.as_ref());
    let outlined = |picture: Picture| match mask {
        Some(mask) => picture.outlined(mask.view()),
        None => picture,
    };
    html! {
        .reading {
            @if let Some(color) = &frame.color {
                @let caption = format!("colour, {}×{}", color.dim().1, color.dim().0);
                (figure(outlined(Picture::color(color.view(), SIDE)).image(&caption), &caption))
            }
            @if let Some(depth) = &frame.depth {
                @let (picture, range) = Picture::depth(depth.view(), SIDE);
                (depth_figure(depth, &if frame.color.is_some() { picture } else { outlined(picture) }, range))
            }
        }
        p.mask { (mask_note(frame, found, applies_masks)) }
    }
}

fn depth_figure(depth: &Array2<f32>, picture: &Picture, [near, far]: [f32; 2]) -> Markup {
    let (height, width) = depth.dim();
    let distances = || depth.iter().copied().filter(|&z| Frame::is_distance(z));
    let holes = depth.len() - distances().count();
    let [nearest, farthest] =
        [f32::min, f32::max].map(|end| metres(distances().reduce(end).unwrap_or(0.0)));
    html! { figure.depth {
        (picture.image("depth"))
        .scale {
            span { (metres(near)) }
            (Picture::depth_scale().image("the colours from near to far"))
            span { (metres(far)) }
        }
        figcaption {
            "depth, " (width) "×" (height) ", from " (nearest) " to " (farthest) ". "
            span.hole {} " Holes: " (holes) " of " (depth.len()) " pixels ("
            (percent(holes, depth.len())) "), which the encoder fills."
        }
    } }
}

fn mask_note(frame: &Frame, found: Option<&Silhouette>, applies_masks: Option<bool>) -> String {
    let count = |mask: &ArrayRef2<bool>| mask.iter().filter(|&&on| on).count();
    let outline = |mask| {
        format!(
            "Its outline is yellow, and holds {} of the image.",
            percent(count(mask), mask.len())
        )
    };
    let own = match frame.mask.as_deref() {
        Some(mask) if count(mask) > 0 => format!("The mask was given. {}", outline(mask)),
        Some(_) => "The given mask is empty, so it is ignored.".into(),
        None => "There is no mask file.".into(),
    };
    let guess = match found.filter(|own| !own.is_given) {
        Some(own) if count(&own.mask) == own.mask.len() => {
            " None can be guessed, so the whole image is the object.".into()
        }
        Some(own) => format!(" A mask was guessed from the depth. {}", outline(&own.mask)),
        None => String::new(),
    };
    let fate = match applies_masks {
        _ if frame.depth.is_none() => "Without depth, masks are ignored.",
        Some(true) => "This model applies it.",
        Some(false) => "Masks are ignored by this model.",
        None => "The tuned preset applies it; the paper preset and the planes below do not.",
    };
    format!("{own}{guess} {fate}")
}

/// To the millimetre, or finer where a wrong unit leaves less.
fn metres(millimetres: f32) -> String {
    format!("{:.*} m", if millimetres < 10.0 { 6 } else { 3 }, millimetres / 1000.0)
}

fn percent(part: usize, whole: usize) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole as f64)
}
