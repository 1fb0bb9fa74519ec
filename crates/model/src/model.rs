//! What training learns.

use std::sync::Arc;

use cfk_core::Result;

use crate::{Exemplars, Features, Head, Part};

/// Named [parts](Self::parts) that turn an input into a vector and, if it was trained on labels, a
/// head that turns the vector into a class. `Model::from(features)` has no head.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Model {
    /// From inputs to vectors.
    pub features: Features,
    /// From vectors to classes.
    pub head: Option<Head>,
    /// What the head was fitted to, if the model can be taught more.
    pub exemplars: Option<Arc<Exemplars>>,
    /// Whether it was taught from whole frames of one object, and so classifies that object in them.
    pub finds_object: bool,
    /// The points that training drew from a mesh, or 0 for its vertices.
    pub mesh_samples: Option<usize>,
    /// The settings that training used, kept as a record.
    pub training: serde_json::Value,
}

impl From<Features> for Model {
    fn from(features: Features) -> Self {
        Self::new(features, None)
    }
}

impl Model {
    /// A model with no record of its training.
    pub fn new(features: Features, head: Option<Head>) -> Self {
        Self {
            features,
            head,
            exemplars: None,
            finds_object: false,
            mesh_samples: None,
            training: serde_json::Value::Null,
        }
    }

    /// The parts, in the order of their columns.
    pub fn parts(&self) -> Vec<Part<'_>> {
        self.features.parts()
    }

    /// The classes, in the order of their scores; none if there is no head.
    pub fn labels(&self) -> &[String] {
        self.head.as_ref().map_or(&[], |head| &head.labels)
    }

    /// Whether classes can be added and removed: it has exemplars, or no classes yet.
    pub fn can_be_taught(&self) -> bool {
        self.exemplars.is_some() || self.head.is_none()
    }

    /// Checks the settings, and every array against them.
    ///
    /// # Errors
    /// [`Error::Setting`](cfk_core::Error::Setting) for a setting out of range, and
    /// [`Error::Model`](cfk_core::Error::Model) for an array or a constant that does not fit.
    pub fn validate(&self) -> Result<()> {
        self.features.validate()?;
        self.exemplars.iter().try_for_each(|own| own.validate(&self.parts()))?;
        self.head.iter().try_for_each(|head| head.validate(&self.parts()))
    }
}
