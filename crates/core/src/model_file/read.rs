//! From a file's tensors to a model.

use std::sync::Arc;

use bytemuck::Pod;
use ndarray::{Array, ArrayD, Dimension};
use safetensors::{Dtype, SafeTensors};

use super::{ClassifierHeader, FeaturesHeader, Header};
use crate::{
    CfkModel, Classifier, CueModel, Error, Features, FilterBank, FisherModel, FisherSettings, Gmm,
    Head, Modality, ModalityModel, Model, Pca, Result, ensure,
};

/// The tensors of a file that is being read.
pub struct Stored<'a>(pub SafeTensors<'a>);

impl Stored<'_> {
    pub fn plain_mixture(&self) -> Result<Model> {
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

    pub fn model(&self, header: Header) -> Result<Model> {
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
