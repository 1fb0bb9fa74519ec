//! From a data set to a model: [`Engine::train`](crate::Engine::train) and its settings.
//!
//! [`Overrides`] resolves a [`Preset`] and what a user gave into a whole [`Training`].

pub(crate) mod extractors;
pub(crate) mod head;
pub(crate) mod learner;
pub(crate) mod part;
pub(crate) mod plan;
pub(crate) mod run;
pub(crate) mod scenes;
pub(crate) mod session;
pub(crate) mod settings;
pub(crate) mod teach;
pub(crate) mod trainer;

pub use cfk_learn::Solver;
pub use run::Trained;
#[doc(hidden)]
pub use session::store::{FeatureStore, StoredRows};
pub use settings::overrides::{Addition, MethodName, Overrides};
pub use settings::preset::Preset;
pub use settings::training::{CfkTraining, Extras, FisherTraining, Method, Training};
pub use teach::forget;
pub use trainer::MixtureFit;
