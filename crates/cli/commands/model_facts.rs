//! What `cfk-gpu inspect` shows of a model.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use cfk::{Model, Preset};
use serde_json::{Value, json};

/// Whether it is named as a model, or begins as one does: with the length of its JSON, and then that.
pub fn is_model(path: &Path) -> bool {
    let mut start = [0; 10];
    let is_read =
        path.is_file() && File::open(path).and_then(|mut own| own.read_exact(&mut start)).is_ok();
    path.extension().is_some_and(|end| end == "safetensors")
        || is_read && start.ends_with(b"\0\0\0\0{\"")
}

pub fn facts(model: &Model) -> Value {
    let parts = model.parts().into_iter().enumerate().map(|(index, part)| {
        let weight = model.head.as_ref().map(|head| head.fusion_weights[index]);
        let weight = weight.map(|own| (f64::from(own) * 1e4).round() / 1e4);
        json!({ "name": part.name, "values": part.columns.len(), "fusion_weight": weight })
    });
    let views = model.exemplars.as_ref().map(|own| own.views_by_label());
    // One taught class is no classifier yet.
    let labels =
        views.as_ref().map_or(json!(model.labels()), |own| json!(Vec::from_iter(own.keys())));
    json!({
        "labels": labels,
        "views": views,
        "clutter_views": model.exemplars.as_ref().map(|all| all.views.iter().filter(|own| own.label.is_none()).count()),
        "teachable": model.can_be_taught(),
        "method": model.features.method(),
        "preset": Preset::of(model).name(),
        "parts": Vec::from_iter(parts),
        "settings": model.training["settings"],
    })
}
