//! From a model to a file's tensors.

use std::borrow::Cow;

use bytemuck::Pod;
use half::f16;
use ndarray::{ArrayRef, Dimension};
use safetensors::{Dtype, View};

use super::{ClassifierHeader, FeaturesHeader};
use crate::{Classifier, CueModel, Features, Gmm, ModalityModel, Pca};

/// The tensors of a file that is being written.
#[derive(Default)]
pub struct Tensors<'a>(pub Vec<(String, Tensor<'a>)>);

impl<'a> Tensors<'a> {
    pub fn add_features(&mut self, features: &'a Features) -> FeaturesHeader {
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

    pub fn add_classifier(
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

pub struct Tensor<'a> {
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
