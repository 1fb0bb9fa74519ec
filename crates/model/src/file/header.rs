//! The JSON that describes a file's tensors.

use cfk_core::{GridSettings, Linear, Quantised, Result, ensure};
use half::f16;
use safetensors::Dtype;
use serde::{Deserialize, Serialize};

use super::stored::Stored;
use super::tensors::Tensors;
use crate::extractors::{cfk, cue, fisher};
use crate::{
    Calibration, ExemplarSettings, Exemplars, Features, Head, Model, Part, PartExemplars, View,
};

/// Each member copies its tensors, so a header must not name them without end.
const MOST_MEMBERS: usize = 32;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    format_version: u64,
    features: FeaturesHeader,
    classifier: Option<HeadHeader>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exemplars: Option<ExemplarsHeader>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    finds_object: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    mesh_samples: Option<usize>,
    training: serde_json::Value,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "lowercase", deny_unknown_fields)]
enum FeaturesHeader {
    Cfk(cfk::Header),
    Fisher(fisher::Header),
    #[serde(rename = "3dmfv")]
    Grid {
        settings: GridSettings,
    },
    Cue(cue::Header),
    Joined {
        members: Vec<FeaturesHeader>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct HeadHeader {
    labels: Vec<String>,
    scales: Vec<f32>,
    fusion_weights: Vec<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calibration: Option<Calibration>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ExemplarsHeader {
    settings: ExemplarSettings,
    views: Vec<View>,
}

/// The model of a file that has no header.
pub fn plain_mixture(stored: &Stored) -> Result<Model> {
    ensure!(
        stored.0.tensor("means").is_ok(),
        Model,
        "this is not a model: it has neither cfk-gpu's settings nor plain weights, means and variances"
    );
    ensure!(
        stored.0.names().iter().all(|name| !name.contains("classifier.")),
        Model,
        "the model's settings are missing"
    );
    let features = FeaturesHeader::Fisher(fisher::Header::default()).read(stored)?;
    features.validate().map(|()| features.into())
}

impl Header {
    pub fn write<'a>(model: &'a Model, format_version: u64, tensors: &mut Tensors<'a>) -> Self {
        Self {
            format_version,
            features: FeaturesHeader::write(&model.features, tensors),
            classifier: model
                .head
                .as_ref()
                .map(|head| HeadHeader::write(head, &model.parts(), tensors)),
            exemplars: (model.exemplars.as_ref())
                .map(|own| ExemplarsHeader::write(own, &model.parts(), tensors)),
            finds_object: model.finds_object,
            mesh_samples: model.mesh_samples,
            training: model.training.clone(),
        }
    }

    pub fn read(self, stored: &Stored) -> Result<Model> {
        let features = self.features.read(stored)?;
        features.validate()?;
        let head = self.classifier.map(|head| head.read(&features.parts(), stored)).transpose()?;
        let exemplars =
            self.exemplars.map(|own| own.read(&features.parts(), stored)).transpose()?;
        let Self { finds_object, mesh_samples, training, .. } = self;
        Ok(Model {
            features,
            head,
            exemplars: exemplars.map(Into::into),
            finds_object,
            mesh_samples,
            training,
        })
    }
}

impl FeaturesHeader {
    fn write<'a>(features: &'a Features, tensors: &mut Tensors<'a>) -> Self {
        match features {
            Features::Cfk(model) => Self::Cfk(cfk::Header::write(model, tensors)),
            Features::Fisher(model) => Self::Fisher(fisher::Header::write(model, "", tensors)),
            Features::Grid(settings) => Self::Grid { settings: settings.clone() },
            Features::Cue(model) => Self::Cue(cue::Header::write(model, tensors)),
            Features::Joined(_) => Self::Joined {
                members: features.members().iter().map(|own| Self::write(own, tensors)).collect(),
            },
        }
    }

    fn read(self, stored: &Stored) -> Result<Features> {
        match self {
            Self::Cfk(header) => header.read(stored).map(Features::Cfk),
            Self::Fisher(header) => header.read("", stored).map(Features::from),
            Self::Grid { settings } => Ok(Features::Grid(settings)),
            Self::Cue(header) => header.read(stored).map(Features::from),
            Self::Joined { members } => {
                let count = members.len();
                ensure!(count <= MOST_MEMBERS, Model, "the model joins {count} features");
                let flat = |member: &_| !matches!(member, Self::Joined { .. });
                ensure!(members.iter().all(flat), Model, "the model's features are nested");
                let members = members.into_iter().map(|member| member.read(stored));
                Features::join(members.collect::<Result<Vec<_>>>()?)
            }
        }
    }
}

impl HeadHeader {
    fn write<'a>(head: &'a Head, parts: &[Part], tensors: &mut Tensors<'a>) -> Self {
        for (scorer, part) in head.scorers.iter().zip(parts) {
            tensors.add::<f16, _>(&prefix(part), "weights", Dtype::F16, &scorer.weights);
            tensors.add(&prefix(part), "bias", Dtype::F32, &scorer.bias);
        }
        Self {
            labels: head.labels.clone(),
            scales: head.scorers.iter().map(|scorer| scorer.scale).collect(),
            fusion_weights: head.fusion_weights.clone(),
            calibration: head.calibration.clone(),
        }
    }

    fn read(self, parts: &[Part], stored: &Stored) -> Result<Head> {
        let Self { labels, scales, fusion_weights, calibration } = self;
        let scorer = |(part, scale)| {
            let weights = stored.array(&format!("{}weights", prefix(part)), Dtype::F16)?.into();
            Ok(Linear { weights, scale, bias: stored.floats(&prefix(part), "bias")? })
        };
        let scorers = parts.iter().zip(scales).map(scorer).collect::<Result<_>>()?;
        let head = Head { labels, scorers, fusion_weights, calibration };
        head.validate(parts).map(|()| head)
    }
}

impl ExemplarsHeader {
    fn write<'a>(exemplars: &'a Exemplars, parts: &[Part], tensors: &mut Tensors<'a>) -> Self {
        for (own, part) in exemplars.parts.iter().zip(parts) {
            let (prefix, (codes, scales)) = (&Self::prefix(part), own.vectors.arrays());
            tensors.add_flat(prefix, "codes", Dtype::U8, codes);
            tensors.add_flat(prefix, "scales", Dtype::BF16, scales);
            tensors.add_flat(prefix, "gram", Dtype::F32, &own.gram);
        }
        Self { settings: exemplars.settings, views: exemplars.views.clone() }
    }

    fn read(self, parts: &[Part], stored: &Stored) -> Result<Exemplars> {
        let read = |part: &Part| {
            let prefix = &Self::prefix(part);
            let codes = stored.flat(prefix, "codes", Dtype::U8)?;
            let scales = stored.flat(prefix, "scales", Dtype::BF16)?;
            let vectors = Quantised::from_arrays(part.columns.len(), codes, scales)?;
            Ok(PartExemplars { vectors, gram: stored.flat(prefix, "gram", Dtype::F32)? })
        };
        let Self { settings, views } = self;
        let exemplars =
            Exemplars { settings, views, parts: parts.iter().map(read).collect::<Result<_>>()? };
        exemplars.validate(parts).map(|()| exemplars)
    }

    fn prefix(part: &Part) -> String {
        format!("exemplars.{}.", part.name)
    }
}

fn prefix(part: &Part) -> String {
    format!("classifier.{}.", part.name)
}
