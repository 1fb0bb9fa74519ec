//! A Fisher vector of a user's descriptors, or of a cloud's points.

use std::sync::Arc;

use cfk_core::{Backend, FisherModel, FisherSettings, Linear, Result};
use cfk_vision::check::{Check, Failure};
use serde::{Deserialize, Serialize};

use super::extractor::{Emphasis, Extractor, Kernel, Requirements, Span};
use crate::Group;
use crate::file::stored::Stored;
use crate::file::tensors::Tensors;

impl Extractor for FisherModel {
    fn method(&self) -> &'static str {
        "fisher"
    }

    fn spans(&self) -> Vec<Span> {
        let group = if self.settings.clouds { Group::Shape } else { Group::Descriptors };
        vec![Span { name: self.method(), group, len: self.vector_len(), emphasis: Emphasis::USUAL }]
    }

    fn requirements(&self) -> Requirements {
        match self.settings.clouds {
            true => Requirements::Clouds,
            false => Requirements::Sets { dimensions: self.input_dimensions() },
        }
    }

    fn validate(&self) -> Result<()> {
        Self::validate(self)
    }

    fn kernel(&self, backend: &dyn Backend, _: &dyn Backend) -> Result<Kernel> {
        backend.set_encoder(self).map(Kernel::Sets)
    }

    fn check(&self, check: Check, _: Option<&Arc<[Linear]>>) -> Result<(), Failure> {
        check.sets(self)
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    pub settings: FisherSettings,
}

impl Header {
    pub fn write<'a>(model: &'a FisherModel, prefix: &str, tensors: &mut Tensors<'a>) -> Self {
        tensors.add_mixture(prefix, model.pca.as_ref(), &model.gmm);
        Self { settings: model.settings.clone() }
    }

    pub fn read(self, prefix: &str, stored: &Stored) -> Result<FisherModel> {
        Ok(FisherModel {
            settings: self.settings,
            pca: stored.optional_pca(prefix)?,
            gmm: stored.gmm(prefix)?,
        })
    }
}
