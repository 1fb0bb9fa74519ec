//! Convolutional Fisher kernels: a part for each modality of a frame.

use std::sync::Arc;

use cfk_core::{
    Backend, CfkModel, CfkSettings, FilterBank, Linear, Modality, ModalityModel, Result,
};
use cfk_vision::check::{Check, Failure};
use safetensors::Dtype;
use serde::{Deserialize, Serialize};

use super::extractor::{Extractor, Kernel, Requirements, Span};
use crate::file::stored::Stored;
use crate::file::tensors::Tensors;

impl Extractor for CfkModel {
    fn method(&self) -> &'static str {
        "cfk"
    }

    fn spans(&self) -> Vec<Span> {
        let len = self.settings.vector_len();
        self.modalities.iter().map(|part| Span::of_modality(part.modality, len)).collect()
    }

    fn requirements(&self) -> Requirements {
        Requirements::Frames {
            modalities: self.modality_list(),
            depth_range: self.depth_range,
            camera: Some(self.settings.intrinsics),
        }
    }

    fn validate(&self) -> Result<()> {
        Self::validate(self)
    }

    /// The caller masks the depth, so that the object is found once for this and for the cues.
    fn kernel(&self, backend: &dyn Backend, _: &dyn Backend) -> Result<Kernel> {
        let mut model = self.clone();
        let has_depth = model.modalities.iter().any(|part| part.modality.is_shape());
        let is_masked = std::mem::take(&mut model.settings.masked) && has_depth;
        let wall = is_masked.then_some(model.settings.intrinsics);
        Ok(Kernel::Frames { encoder: backend.frame_encoder(&model)?, wall })
    }

    fn check(&self, check: Check, scorers: Option<&Arc<[Linear]>>) -> Result<(), Failure> {
        check.frames(self, scorers)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    settings: CfkSettings,
    modalities: Vec<Modality>,
    depth_range: Option<[f32; 2]>,
}

impl Header {
    pub fn write<'a>(model: &'a CfkModel, tensors: &mut Tensors<'a>) -> Self {
        for ModalityModel { modality, filters, pca, blocks, gmm } in &model.modalities {
            let prefix = &format!("{modality}.");
            tensors.add(prefix, "patch_mean", Dtype::F32, &filters.patch_mean);
            tensors.add(prefix, "zca", Dtype::F32, &filters.zca);
            tensors.add(prefix, "centroids", Dtype::F32, &filters.centroids);
            tensors.add_mixture(prefix, Some(pca), gmm);
            tensors.add_pca(&format!("{prefix}blocks."), blocks.as_ref());
        }
        let (settings, depth_range) = (model.settings.clone(), model.depth_range);
        Self { settings, modalities: model.modality_list(), depth_range }
    }

    pub fn read(self, stored: &Stored) -> Result<CfkModel> {
        let read = |modality: Modality| {
            let prefix = &format!("{modality}.");
            let filters = FilterBank {
                patch_mean: stored.floats(prefix, "patch_mean")?,
                zca: stored.floats(prefix, "zca")?,
                centroids: stored.floats(prefix, "centroids")?,
            };
            let blocks = stored.optional_pca(&format!("{prefix}blocks."))?;
            Ok(ModalityModel {
                modality,
                filters,
                pca: stored.pca(prefix)?,
                blocks,
                gmm: stored.gmm(prefix)?,
            })
        };
        let modalities = self.modalities.into_iter().map(read).collect::<Result<_>>()?;
        Ok(CfkModel { settings: self.settings, modalities, depth_range: self.depth_range })
    }
}
