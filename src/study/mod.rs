//! Experiments that set variants of one run side by side: `compare` and `variance`.

pub mod compare;
pub mod correlation;
mod flops;
mod setup;
mod statistics;
mod stepper;
pub mod variance;
mod variant;

use anyhow::{Result, ensure};
use serde::Serialize;

pub use flops::flops_of_epoch;
pub use setup::{Request, Setup, StudyFront};
pub use statistics::Moments;
pub use variant::{Axis, Proposal, Variant};

use crate::machine::DoesNotFit;
use crate::train::Diverged;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    #[default]
    Ok,
    DoesNotFit,
    Diverged,
}

/// How every record of a variant starts. The keys are a promise to scripts: add, never change.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Label {
    pub variant: String,
    /// Those that the variant names.
    pub settings: String,
    pub status: Status,
    /// The cause and the remedy, unless the status is `Ok`.
    pub problem: Option<String>,
}

pub fn ensure_any_ran<'a>(mut labels: impl Iterator<Item = &'a Label>) -> Result<()> {
    ensure!(
        labels.any(|label| label.status == Status::Ok),
        "every variant failed; the warnings above say why"
    );
    Ok(())
}

impl Label {
    /// Why the variant is left out, if it is.
    pub fn warning(&self) -> Option<String> {
        let problem = self.problem.as_ref()?;
        Some(format!("warning: {} is left out: {problem}", self.variant))
    }

    /// Sets aside the failures that are the variant's own, which leave the others to go on.
    fn of<T>(variant: &Variant, result: Result<T>) -> Result<(Self, Option<T>)> {
        let (status, problem, value) = match result {
            Ok(value) => (Status::Ok, None, Some(value)),
            Err(error) if error.is::<DoesNotFit>() => (Status::DoesNotFit, Some(error), None),
            Err(error) if error.is::<Diverged>() => (Status::Diverged, Some(error), None),
            Err(error) => return Err(error.context(variant.to_string())),
        };
        let label = Label {
            variant: variant.name.clone(),
            settings: variant.settings.clone(),
            status,
            problem: problem.map(|error| format!("{error:#}")),
        };
        Ok((label, value))
    }
}
