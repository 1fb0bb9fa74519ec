//! A camera file's text as a tree of names and numbers, whatever its syntax.

use cfk_core::{Result, ensure};
use serde_json::{Map, Value, json};
use yaml_rust2::Yaml;

use crate::content::{invalid, lines, quote};

/// JSON, a bare matrix, lines of `name = numbers`, or YAML.
pub fn parse(text: &str) -> Result<Value> {
    let content = || lines(text).map(|(_, line)| line).filter(|line| !line.starts_with('#'));
    if text.trim_start().starts_with('{') {
        serde_json::from_str(text).map_err(invalid)
    } else if let Some(rows) = content().map(numbers).collect::<Option<Vec<_>>>() {
        Ok(json!({ "K": rows }))
    } else if content().all(|line| line.contains('=') || line.starts_with('[')) {
        assignments(content())
    } else {
        yaml(text)
    }
}

fn numbers(line: &str) -> Option<Vec<f64>> {
    let words = line.split([' ', '\t', ',', ';', '[', ']']).filter(|word| !word.is_empty());
    words.map(|word| word.parse().ok()).collect()
}

fn assignments<'a>(lines: impl Iterator<Item = &'a str>) -> Result<Value> {
    let mut values = Map::new();
    for (name, value) in lines.filter_map(|line| line.split_once('=')) {
        let value = match numbers(value).as_deref() {
            Some([number]) => json!(number),
            list => json!(list),
        };
        let is_new = values.insert(name.trim().into(), value).is_none();
        ensure!(is_new, Input, "it gives {} twice, as for several cameras", quote(name.trim()));
    }
    Ok(values.into())
}

/// The first document, as a saved ROS topic has one for each message.
fn yaml(text: &str) -> Result<Value> {
    // OpenCV's first line is not YAML.
    let text = text.trim_start().strip_prefix("%YAML:1.0").unwrap_or(text);
    let documents = crate::yaml::load(text)?;
    Ok(documents.iter().map(to_json).find(Value::is_object).unwrap_or_default())
}

fn to_json(value: &Yaml) -> Value {
    match value {
        Yaml::Array(values) => values.iter().map(to_json).collect(),
        Yaml::Hash(members) => {
            let name = |name: &Yaml| {
                name.as_str().map(str::to_owned).or(name.as_i64().map(|number| number.to_string()))
            };
            members.iter().filter_map(|(key, value)| Some((name(key)?, to_json(value)))).collect()
        }
        Yaml::Integer(number) => json!(number),
        Yaml::String(text) => json!(text),
        other => json!(other.as_f64()),
    }
}
