//! Measuring accuracy on rows that training never saw: [`Engine::evaluate`](crate::Engine::evaluate).

pub(crate) mod ablation;
pub(crate) mod accuracies;
pub(crate) mod caveats;
pub(crate) mod glossary;
pub(crate) mod mistakes;
pub(crate) mod model;
pub(crate) mod overlap;
pub(crate) mod protocol;
pub(crate) mod result;
pub(crate) mod run;
pub(crate) mod scores;

pub use ablation::Ablation;
pub use accuracies::Accuracies;
pub use mistakes::ClassResult;
pub use protocol::Protocol;
pub use result::{Evaluation, Filters, Outcome, Paper, Point, Series, Summary, TrialResult};
pub use run::Experiment;
