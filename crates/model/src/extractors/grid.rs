//! 3DmFV, which learns nothing and so has no tensors.

use std::sync::Arc;

use cfk_core::{Backend, GridSettings, Linear, Result};
use cfk_vision::check::{Check, Failure};

use super::extractor::{Emphasis, Extractor, Kernel, Requirements, Span};
use crate::Group;

impl Extractor for GridSettings {
    fn method(&self) -> &'static str {
        "3dmfv"
    }

    fn spans(&self) -> Vec<Span> {
        vec![Span {
            name: self.method(),
            group: Group::Shape,
            len: self.vector_len(),
            emphasis: Emphasis::USUAL,
        }]
    }

    fn requirements(&self) -> Requirements {
        Requirements::Clouds
    }

    fn validate(&self) -> Result<()> {
        Self::validate(self)
    }

    fn kernel(&self, backend: &dyn Backend, _: &dyn Backend) -> Result<Kernel> {
        backend.cloud_encoder(self).map(Kernel::Clouds)
    }

    fn check(&self, check: Check, _: Option<&Arc<[Linear]>>) -> Result<(), Failure> {
        check.clouds(self)
    }
}
