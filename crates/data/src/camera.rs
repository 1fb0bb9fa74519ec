//! Camera files from ROS and Open3D.

use std::path::Path;

use cfk_core::{Intrinsics, Result, ensure};
use serde_json::Value;
use yaml_rust2::parser::Parser;
use yaml_rust2::{Event, Yaml, YamlLoader};

use crate::content::{invalid, parse_file, text};

/// The YAML loader recurses into each level, and copies what an alias names: each may double a file.
const MOST_LEVELS: usize = 32;
const MOST_ALIASES: usize = 4;

/// Reads a ROS calibration or `CameraInfo` file (YAML), or an Open3D camera file (JSON).
pub fn read_intrinsics(path: &Path) -> Result<Intrinsics> {
    parse_file(path, |bytes| {
        let text = text(bytes);
        let matrix = if text.trim_start().starts_with('{') { json(&text)? } else { yaml(&text)? };
        // Open3D lists the matrix by columns and ROS by rows; the zeros tell which this is.
        let [fx, fy, cx, cy] = match matrix.as_deref() {
            Some(
                &[fx, _, cx, 0.0, fy, cy, 0.0, 0.0, 1.0] | &[fx, 0.0, 0.0, _, fy, 0.0, cx, cy, 1.0],
            ) => [fx, fy, cx, cy].map(|value| value as f32),
            Some(other) => refuse!("{other:?} is not a 3×3 pinhole camera matrix"),
            None => refuse!("it has no camera_matrix, K or intrinsic_matrix that lists numbers"),
        };
        let camera = Intrinsics { fx, fy, cx, cy };
        camera.validate().map_err(invalid)?;
        Ok(camera)
    })
}

fn json(text: &str) -> Result<Option<Vec<f64>>> {
    let root: Value = serde_json::from_str(text).map_err(invalid)?;
    let places = ["/intrinsic_matrix", "/intrinsic/intrinsic_matrix", "/K", "/k"];
    let matrix = places.into_iter().find_map(|place| root.pointer(place)?.as_array());
    Ok(matrix.and_then(|values| values.iter().map(Value::as_f64).collect()))
}

fn yaml(text: &str) -> Result<Option<Vec<f64>>> {
    check_expansion(text)?;
    let documents = YamlLoader::load_from_str(text).map_err(invalid)?;
    let mut places =
        documents.iter().flat_map(|root| [&root["camera_matrix"]["data"], &root["K"], &root["k"]]);
    let number = |value: &Yaml| value.as_f64().or(value.as_i64().map(|whole| whole as f64));
    Ok(places.find_map(Yaml::as_vec).and_then(|values| values.iter().map(number).collect()))
}

fn check_expansion(text: &str) -> Result<()> {
    let (mut parser, mut levels, mut aliases) = (Parser::new_from_str(text), 0, 0);
    loop {
        match parser.next_token().map_err(invalid)?.0 {
            Event::StreamEnd => return Ok(()),
            Event::SequenceStart(..) | Event::MappingStart(..) => levels += 1,
            Event::SequenceEnd | Event::MappingEnd => levels -= 1,
            Event::Alias(_) => aliases += 1,
            _ => {}
        }
        ensure!(levels <= MOST_LEVELS, Input, "it is nested more than {MOST_LEVELS} levels deep");
        ensure!(aliases <= MOST_ALIASES, Input, "it has more than {MOST_ALIASES} YAML aliases");
    }
}
