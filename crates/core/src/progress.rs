//! Progress reports and cancellation.

use std::ops::ControlFlow;

use crate::{Error, Result};

/// How far one stage of a long job has come.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    /// What is being done, such as `depth: filters`.
    pub stage: &'a str,
    /// Units finished.
    pub done: u64,
    /// Units in all. A stage that converges early ends below it.
    pub total: u64,
}

type Callback<'a> = &'a (dyn Fn(Step) -> ControlFlow<()> + Sync);

/// Where a long job reports to. The default reports nowhere.
#[derive(Clone, Copy, Default)]
pub struct Progress<'a>(Option<Callback<'a>>);

impl<'a> Progress<'a> {
    /// Reports to `callback`, which cancels the job by returning `Break`.
    pub fn new(callback: Callback<'a>) -> Self {
        Self(Some(callback))
    }

    /// Passes a step on, and fails with [`Error::Cancelled`] if the job is to stop.
    pub fn report(self, stage: &str, done: usize, total: usize) -> Result<()> {
        let step = Step { stage, done: done as u64, total: total as u64 };
        match self.0.map(|callback| callback(step)) {
            Some(ControlFlow::Break(())) => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }
}
