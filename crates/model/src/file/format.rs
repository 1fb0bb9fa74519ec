//! A model as one safetensors file; `docs/model-file.md` describes the format.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use cfk_core::{Error, Result, ensure};
use safetensors::{SafeTensors, View};
use serde::Serialize;
use xxhash_rust::xxh3::Xxh3;

use super::atomic::AtomicFile;
use super::header::Header;
use super::stored::Stored;
use super::tensors::Tensors;
use super::upgrade;
use crate::Model;

/// The version of the model format that is written, and the newest that is read.
pub const FORMAT_VERSION: u64 = 3;

/// safetensors orders metadata keys at random, so a single key keeps the bytes repeatable.
const METADATA_KEY: &str = "cfk-gpu";
const CHECKSUM_KEY: &str = "checksum";

type Object = serde_json::Map<String, serde_json::Value>;

impl Model {
    /// Reads and checks a model file, of this release or any earlier one.
    ///
    /// # Errors
    /// [`Error::File`] if it cannot be read, or is damaged, altered or of a newer format.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|cause| Error::file(path, cause))?;
        if path.is_dir() {
            return Err(Error::file(path, "is a folder, not a model file"));
        }
        // SAFETY: the map is read-only and gone when this returns, and models are replaced by
        // renaming, never rewritten in place.
        let bytes =
            unsafe { memmap2::Mmap::map(&file) }.map_err(|cause| Error::file(path, cause))?;
        Self::from_bytes(&bytes).map_err(|error| Error::file(path, error.to_string()))
    }

    /// Writes the model, replacing any file at `path` only once it is whole.
    ///
    /// # Errors
    /// [`Error::File`] if it cannot be written, and those of [`validate`](Self::validate).
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        AtomicFile::create(path)?.finish_with(&self.to_bytes()?)
    }

    /// Reads and checks the contents of a model file.
    ///
    /// # Errors
    /// [`Error::Model`] or [`Error::Setting`] if they are damaged, altered or of a newer format.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let unreadable =
            |cause| Error::Model(format!("not a model, or a truncated or damaged one ({cause})"));
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(unreadable)?;
        let stored = Stored(SafeTensors::deserialize(bytes).map_err(unreadable)?);
        let Some(text) = metadata.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY))
        else {
            return super::header::plain_mixture(&stored);
        };
        let mut header: Object = serde_json::from_str(text).map_err(damaged_settings)?;
        // Whoever changes a model on purpose removes its checksum.
        let intact = header
            .remove(CHECKSUM_KEY)
            .is_none_or(|sum| sum == checksum(&header, &stored.0.tensors()));
        // A specific fault says more than a wrong checksum, so it is looked for first.
        let model = parse_header(header)?.read(&stored)?;
        ensure!(
            intact,
            Model,
            "the model was altered or damaged after it was saved: its checksum is wrong"
        );
        Ok(model)
    }

    /// The contents of the model's file.
    ///
    /// # Errors
    /// Those of [`validate`](Self::validate).
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.validate()?;
        let mut tensors = Tensors::default();
        let header = Header::write(self, FORMAT_VERSION, &mut tensors);
        // Going through text gives each float32 its shortest digits.
        let mut header: Object = serde_json::from_str(&json(&header)).map_err(damaged_settings)?;
        header.insert(CHECKSUM_KEY.to_owned(), checksum(&header, &tensors.0).into());
        let metadata = HashMap::from([(METADATA_KEY.to_owned(), json(&header))]);
        safetensors::serialize(tensors.0, Some(metadata))
            .map_err(|cause| Error::Model(cause.to_string()))
    }
}

fn json(header: &impl Serialize) -> String {
    serde_json::to_string(header).expect("a header has only string keys")
}

fn damaged_settings(cause: serde_json::Error) -> Error {
    Error::Model(format!("the model's settings are damaged: {cause}"))
}

fn parse_header(header: Object) -> Result<Header> {
    let mut value = serde_json::Value::Object(header);
    let version = value["format_version"].as_u64().unwrap_or_default();
    ensure!(
        version <= FORMAT_VERSION,
        Model,
        "the model has format version {version}, and this release reads up to version {FORMAT_VERSION}; \
         a newer cfk-gpu is needed"
    );
    if version < 2 {
        upgrade::from_format_1(&mut value);
    }
    serde_json::from_value(value).map_err(damaged_settings)
}

fn checksum(header: &Object, tensors: &[(String, impl View)]) -> String {
    let mut header = serde_json::Value::Object(header.clone());
    header.sort_all_objects();
    let mut sorted: Vec<_> = tensors.iter().collect();
    sorted.sort_by_key(|(name, _)| name);
    let mut hash = Xxh3::new();
    hash.update(json(&header).as_bytes());
    for (name, tensor) in sorted {
        hash.update(format!("{name} {} {:?}", tensor.dtype(), tensor.shape()).as_bytes());
        hash.update(&tensor.data());
    }
    format!("{:016x}", hash.digest())
}
