//! A Fisher vector of any cue's descriptors.

use std::sync::Arc;

use cfk_core::{Backend, FisherModel, FisherSettings, Linear, Result, ensure};
use cfk_vision::check::{Check, Failure};
use serde::{Deserialize, Serialize};

use super::extractor::{Extractor, Kernel, Requirements, Span};
use super::fisher;
use crate::cues::{Cue, Reader};
use crate::file::stored::Stored;
use crate::file::tensors::Tensors;

/// The Fisher vector of a cue.
#[derive(Clone, Debug, PartialEq)]
pub struct CueModel {
    /// From an input to descriptors.
    pub cue: Cue,
    /// From those to a vector.
    pub fisher: FisherModel,
}

impl Extractor for CueModel {
    fn method(&self) -> &'static str {
        self.fisher.method()
    }

    fn spans(&self) -> Vec<Span> {
        vec![Span::of_cue(&self.cue, self.fisher.vector_len())]
    }

    fn requirements(&self) -> Requirements {
        match self.cue.reader() {
            Reader::Frames(cue) => Requirements::Frames {
                modalities: cue.modalities(),
                depth_range: None,
                camera: None,
            },
            Reader::Clouds(_) => Requirements::Clouds,
        }
    }

    fn validate(&self) -> Result<()> {
        let (name, found, wanted) =
            (self.cue.name(), self.fisher.input_dimensions(), self.cue.dimensions());
        ensure!(found == wanted, Model, "{name} has {found} dimensions, where {wanted} are wanted");
        self.cue.validate()?;
        self.fisher.validate()
    }

    fn kernel(&self, backend: &dyn Backend, host: &dyn Backend) -> Result<Kernel> {
        let place = match self.cue.reader() {
            Reader::Frames(_) => host,
            Reader::Clouds(_) => backend,
        };
        Ok(Kernel::Cue(self.cue.clone(), place.set_encoder(&self.fisher)?))
    }

    fn check(&self, check: Check, _: Option<&Arc<[Linear]>>) -> Result<(), Failure> {
        match self.cue.reader() {
            Reader::Frames(_) => Ok(()),
            Reader::Clouds(cue) => {
                check.neighbourhoods(&cue.radii()).and_then(|()| check.sets(&self.fisher))
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    settings: Cue,
    fisher: FisherSettings,
}

impl Header {
    pub fn write<'a>(model: &'a CueModel, tensors: &mut Tensors<'a>) -> Self {
        let fisher = fisher::Header::write(&model.fisher, &prefix(&model.cue), tensors).settings;
        Self { settings: model.cue.clone(), fisher }
    }

    pub fn read(self, stored: &Stored) -> Result<CueModel> {
        let fisher =
            fisher::Header { settings: self.fisher }.read(&prefix(&self.settings), stored)?;
        Ok(CueModel { cue: self.settings, fisher })
    }
}

fn prefix(cue: &Cue) -> String {
    format!("{}.", cue.name())
}
