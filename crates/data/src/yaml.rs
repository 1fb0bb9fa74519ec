//! YAML, within bounds on what a small file can expand to.

use cfk_core::{Result, ensure};
use yaml_rust2::parser::Parser;
use yaml_rust2::{Event, Yaml, YamlLoader};

use crate::content::invalid;

/// The YAML loader recurses into each level, and copies what an alias names: each may double a file.
const MOST_LEVELS: usize = 32;
const MOST_ALIASES: usize = 4;

pub fn load(text: &str) -> Result<Vec<Yaml>> {
    check_expansion(text)?;
    YamlLoader::load_from_str(text).map_err(invalid)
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
