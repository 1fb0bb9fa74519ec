//! A model as one safetensors file; `docs/model-file.md` describes the format.

mod read;
mod write;

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use safetensors::{SafeTensors, View};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use self::read::Stored;
use self::write::Tensors;
use crate::{
    AtomicFile, Calibration, CfkSettings, CueSettings, Error, FisherSettings, GridSettings,
    Modality, Model, Result, ensure,
};

/// The version of the model format that is written, and the newest that is read.
pub const FORMAT_VERSION: u64 = 1;

/// safetensors orders metadata keys at random, so a single key keeps the bytes repeatable.
const METADATA_KEY: &str = "cfk-gpu";
const CHECKSUM_KEY: &str = "checksum";

type Object = serde_json::Map<String, serde_json::Value>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    format_version: u64,
    features: FeaturesHeader,
    classifier: Option<ClassifierHeader>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mesh_samples: Option<usize>,
    training: serde_json::Value,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "lowercase", deny_unknown_fields)]
enum FeaturesHeader {
    Cfk {
        settings: CfkSettings,
        modalities: Vec<Modality>,
        depth_range: Option<[f32; 2]>,
    },
    Fisher {
        settings: FisherSettings,
    },
    #[serde(rename = "3dmfv")]
    Grid {
        settings: GridSettings,
    },
    Cue {
        settings: CueSettings,
        fisher: FisherSettings,
    },
    Joined {
        members: Vec<FeaturesHeader>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ClassifierHeader {
    labels: Vec<String>,
    scales: Vec<f32>,
    shares: Vec<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calibration: Option<Calibration>,
}

impl Model {
    /// Reads and checks a model file.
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
        Self::from_bytes(&bytes).map_err(|error| Error::file(path, error))
    }

    /// Writes the model, replacing any file at `path` only once it is whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        AtomicFile::create(path)?.finish_with(&self.to_bytes()?)
    }

    /// Reads and checks the contents of a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let unreadable =
            |cause| Error::Model(format!("not a model, or a truncated or damaged one ({cause})"));
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(unreadable)?;
        let stored = Stored(SafeTensors::deserialize(bytes).map_err(unreadable)?);
        let Some(text) = metadata.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY))
        else {
            return stored.plain_mixture();
        };
        let mut header: Object = serde_json::from_str(text).map_err(damaged_settings)?;
        // Whoever changes a model on purpose removes its checksum.
        let intact = header
            .remove(CHECKSUM_KEY)
            .is_none_or(|sum| sum == checksum(&header, &stored.0.tensors()));
        // A specific fault says more than a wrong checksum, so it is looked for first.
        let model = stored.model(parse_header(header)?)?;
        ensure!(
            intact,
            Model,
            "the model was altered or damaged after it was saved: its checksum is wrong"
        );
        Ok(model)
    }

    /// The contents of the model's file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.validate()?;
        let mut tensors = Tensors::default();
        let header = Header {
            format_version: FORMAT_VERSION,
            features: tensors.add_features(&self.features),
            classifier: self
                .classifier
                .as_ref()
                .map(|classifier| tensors.add_classifier(classifier, &self.features)),
            mesh_samples: self.mesh_samples,
            training: self.training.clone(),
        };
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
    let value = serde_json::Value::Object(header);
    let version = value["format_version"].as_u64().unwrap_or_default();
    ensure!(
        version <= FORMAT_VERSION,
        Model,
        "the model has format version {version}, and this release reads up to version {FORMAT_VERSION}; \
         a newer cfk-gpu is needed"
    );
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
