//! A model as one safetensors file; `docs/model-file.md` describes the format.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use bytemuck::Pod;
use half::f16;
use ndarray::{Array, ArrayD, ArrayRef, Dimension};
use safetensors::{Dtype, SafeTensors, View};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::{
    AtomicFile, Calibration, CfkModel, CfkSettings, Classifier, CueModel, CueSettings, Error,
    Features, FilterBank, FisherModel, FisherSettings, Gmm, GridSettings, Head, Modality,
    ModalityModel, Model, Pca, Result, ensure,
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

/// The tensors of a file that is being read.
struct Stored<'a>(SafeTensors<'a>);

impl Stored<'_> {
    fn plain_mixture(&self) -> Result<Model> {
        ensure!(
            self.0.tensor("means").is_ok(),
            Model,
            "this is not a model: it has neither cfk-gpu's settings nor plain weights, means and variances"
        );
        ensure!(
            self.0.names().iter().all(|name| !name.contains("classifier.")),
            Model,
            "the model's settings are missing"
        );
        let model = Model::from(
            self.features(FeaturesHeader::Fisher { settings: FisherSettings::default() })?,
        );
        model.validate()?;
        Ok(model)
    }

    fn model(&self, header: Header) -> Result<Model> {
        let features = self.features(header.features)?;
        features.validate()?;
        let classifier =
            header.classifier.map(|header| self.classifier(header, &features)).transpose()?;
        Ok(Model {
            features,
            classifier: classifier.map(Arc::new),
            mesh_samples: header.mesh_samples,
            training: header.training,
        })
    }

    fn features(&self, header: FeaturesHeader) -> Result<Features> {
        Ok(match header {
            FeaturesHeader::Cfk { settings, modalities, depth_range } => {
                let modalities = modalities
                    .into_iter()
                    .map(|modality| self.modality(modality))
                    .collect::<Result<_>>()?;
                Features::Cfk(CfkModel { settings, modalities, depth_range })
            }
            FeaturesHeader::Fisher { settings } => self.fisher("", settings)?.into(),
            FeaturesHeader::Grid { settings } => Features::Grid(settings),
            FeaturesHeader::Cue { settings, fisher } => {
                let fisher = self.fisher(&format!("{}.", settings.cue.name()), fisher)?;
                Features::Cue(Box::new(CueModel { settings, fisher }))
            }
            FeaturesHeader::Joined { members } => {
                // Each member copies its tensors, so a header must not name them without end.
                ensure!(members.len() <= 8, Model, "the model joins {} features", members.len());
                let flat = |member: &_| !matches!(member, FeaturesHeader::Joined { .. });
                ensure!(members.iter().all(flat), Model, "the model's features are nested");
                let members = members.into_iter().map(|member| self.features(member));
                Features::Joined(members.collect::<Result<_>>()?)
            }
        })
    }

    fn fisher(&self, prefix: &str, settings: FisherSettings) -> Result<FisherModel> {
        Ok(FisherModel { settings, pca: self.optional_pca(prefix)?, gmm: self.gmm(prefix)? })
    }

    fn optional_pca(&self, prefix: &str) -> Result<Option<Pca>> {
        self.0.tensor(&format!("{prefix}pca_basis")).is_ok().then(|| self.pca(prefix)).transpose()
    }

    fn modality(&self, modality: Modality) -> Result<ModalityModel> {
        let prefix = &format!("{modality}.");
        let filters = FilterBank {
            patch_mean: self.floats(prefix, "patch_mean")?,
            zca: self.floats(prefix, "zca")?,
            centroids: self.floats(prefix, "centroids")?,
        };
        let blocks = self.optional_pca(&format!("{prefix}blocks."))?;
        Ok(ModalityModel {
            modality,
            filters,
            pca: self.pca(prefix)?,
            blocks,
            gmm: self.gmm(prefix)?,
        })
    }

    fn pca(&self, prefix: &str) -> Result<Pca> {
        Ok(Pca { mean: self.floats(prefix, "pca_mean")?, basis: self.floats(prefix, "pca_basis")? })
    }

    fn gmm(&self, prefix: &str) -> Result<Gmm> {
        Gmm::new(
            self.floats(prefix, "weights")?,
            self.floats(prefix, "means")?,
            self.floats(prefix, "variances")?,
        )
    }

    fn classifier(&self, header: ClassifierHeader, features: &Features) -> Result<Classifier> {
        let parts = features.parts();
        let mut heads = Vec::new();
        for ((part, _), (scale, share)) in
            parts.iter().zip(header.scales.into_iter().zip(header.shares))
        {
            let prefix = &format!("classifier.{part}.");
            let weights = self.array(&format!("{prefix}weights"), Dtype::F16)?.into();
            heads.push(Head { weights, scale, bias: self.floats(prefix, "bias")?, share });
        }
        let classifier =
            Classifier { labels: header.labels, heads, calibration: header.calibration };
        classifier.validate(&parts)?;
        Ok(classifier)
    }

    /// Float64 is accepted because that is what NumPy and scikit-learn save.
    fn floats<D: Dimension>(&self, prefix: &str, name: &str) -> Result<Array<f32, D>> {
        let name = &format!("{prefix}{name}");
        if self.0.tensor(name).is_ok_and(|tensor| tensor.dtype() == Dtype::F64) {
            return Ok(self.array::<f64, D>(name, Dtype::F64)?.mapv(|value| value as f32));
        }
        self.array(name, Dtype::F32)
    }

    fn array<T: Pod, D: Dimension>(&self, name: &str, dtype: Dtype) -> Result<Array<T, D>> {
        let tensor = self
            .0
            .tensor(name)
            .map_err(|_| Error::Model(format!("the tensor {name} is missing")))?;
        ensure!(
            tensor.dtype() == dtype,
            Model,
            "{name} is {}, where {dtype} is wanted",
            tensor.dtype()
        );
        ArrayD::from_shape_vec(tensor.shape(), bytemuck::pod_collect_to_vec(tensor.data()))
            .and_then(ArrayD::into_dimensionality)
            .map_err(|_| {
                let (shape, axes) = (tensor.shape(), D::NDIM.unwrap_or_default());
                Error::Model(format!("{name} is {shape:?}, where {axes} axes are wanted"))
            })
    }
}

/// The tensors of a file that is being written.
#[derive(Default)]
struct Tensors<'a>(Vec<(String, Tensor<'a>)>);

impl<'a> Tensors<'a> {
    fn add_features(&mut self, features: &'a Features) -> FeaturesHeader {
        match features {
            Features::Cfk(model) => {
                for ModalityModel { modality, filters, pca, blocks, gmm } in &model.modalities {
                    let prefix = &format!("{modality}.");
                    self.add(prefix, "patch_mean", Dtype::F32, &filters.patch_mean);
                    self.add(prefix, "zca", Dtype::F32, &filters.zca);
                    self.add(prefix, "centroids", Dtype::F32, &filters.centroids);
                    self.add_mixture(prefix, Some(pca), gmm);
                    self.add_pca(&format!("{prefix}blocks."), blocks.as_ref());
                }
                let (settings, depth_range) = (model.settings.clone(), model.depth_range);
                FeaturesHeader::Cfk { settings, modalities: model.modality_list(), depth_range }
            }
            Features::Fisher(model) => {
                self.add_mixture("", model.pca.as_ref(), &model.gmm);
                FeaturesHeader::Fisher { settings: model.settings.clone() }
            }
            Features::Grid(settings) => FeaturesHeader::Grid { settings: settings.clone() },
            Features::Cue(model) => {
                let CueModel { settings, fisher } = &**model;
                let prefix = &format!("{}.", settings.cue.name());
                self.add_mixture(prefix, fisher.pca.as_ref(), &fisher.gmm);
                FeaturesHeader::Cue { settings: *settings, fisher: fisher.settings.clone() }
            }
            Features::Joined(members) => FeaturesHeader::Joined {
                members: members.iter().map(|member| self.add_features(member)).collect(),
            },
        }
    }

    fn add_pca(&mut self, prefix: &str, pca: Option<&'a Pca>) {
        if let Some(pca) = pca {
            self.add(prefix, "pca_mean", Dtype::F32, &pca.mean);
            self.add(prefix, "pca_basis", Dtype::F32, &pca.basis);
        }
    }

    fn add_mixture(&mut self, prefix: &str, pca: Option<&'a Pca>, gmm: &'a Gmm) {
        self.add_pca(prefix, pca);
        self.add(prefix, "weights", Dtype::F32, gmm.weights());
        self.add(prefix, "means", Dtype::F32, gmm.means());
        self.add(prefix, "variances", Dtype::F32, gmm.variances());
    }

    fn add_classifier(
        &mut self,
        classifier: &'a Classifier,
        features: &Features,
    ) -> ClassifierHeader {
        for (head, (part, _)) in classifier.heads.iter().zip(features.parts()) {
            let prefix = &format!("classifier.{part}.");
            self.add::<f16, _>(prefix, "weights", Dtype::F16, &head.weights);
            self.add(prefix, "bias", Dtype::F32, &head.bias);
        }
        ClassifierHeader {
            labels: classifier.labels.clone(),
            scales: classifier.heads.iter().map(|head| head.scale).collect(),
            shares: classifier.heads.iter().map(|head| head.share).collect(),
            calibration: classifier.calibration.clone(),
        }
    }

    fn add<T: Pod, D: Dimension>(
        &mut self,
        prefix: &str,
        name: &str,
        dtype: Dtype,
        array: &'a ArrayRef<T, D>,
    ) {
        let bytes = match array.as_slice() {
            Some(values) => Cow::Borrowed(bytemuck::cast_slice(values)),
            None => array.iter().flat_map(bytemuck::bytes_of).copied().collect(),
        };
        self.0.push((format!("{prefix}{name}"), Tensor { dtype, shape: array.shape(), bytes }));
    }
}

struct Tensor<'a> {
    dtype: Dtype,
    shape: &'a [usize],
    bytes: Cow<'a, [u8]>,
}

impl View for Tensor<'_> {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.bytes)
    }

    fn data_len(&self) -> usize {
        self.bytes.len()
    }
}
