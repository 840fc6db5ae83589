//! What observers hear.

use becalm_eq::Doubt;

use super::{Outcome, Target};

/// Why an object had to be changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The desired value is new.
    Ours,
    /// Someone else had changed or deleted the object.
    #[non_exhaustive]
    Outside {
        /// Their field manager. A removal and a deletion leave none.
        manager: Option<String>,
    },
}

/// What one call did to one object.
///
/// ```
/// use becalm_apply::{Cause, Observation};
///
/// fn log_repairs(seen: &Observation) {
///     if let Some(Cause::Outside { .. }) = seen.cause() {
///         println!("repaired {}: {}", seen.target(), seen.outcome());
///     }
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Observation {
    pub(crate) target: Target,
    pub(crate) outcome: Outcome,
    pub(crate) cause: Option<Cause>,
    /// The immutable fields that made this call delete the object.
    pub(crate) replaced_for: Vec<String>,
    #[cfg_attr(not(feature = "events"), allow(dead_code))]
    pub(crate) uid: Option<String>,
    /// Whether this is a claim that a call about its StatefulSet has grown.
    pub(crate) is_claim: bool,
}

impl Observation {
    pub(crate) fn new(
        target: &Target,
        outcome: Outcome,
        cause: Option<Cause>,
        uid: Option<String>,
    ) -> Self {
        Self {
            target: target.clone(),
            outcome,
            cause,
            uid,
            replaced_for: Vec::new(),
            is_claim: false,
        }
    }

    /// The object.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// What became of it.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// Why this call changed it; `None` if it did not.
    pub fn cause(&self) -> Option<&Cause> {
        self.cause.as_ref()
    }

    /// The paths that were updated, or the immutable ones that made this call recreate the object.
    pub fn fields(&self) -> Vec<&str> {
        let Outcome::Updated(diff) = &self.outcome else {
            return self.replaced_for.iter().map(String::as_str).collect();
        };
        let unsure = diff.doubts().iter().filter_map(|doubt| match doubt {
            Doubt::NoSchema { path, .. } | Doubt::UnknownField { path, .. } => Some(path.as_str()),
            _ => None,
        });
        diff.changes().iter().map(|change| change.path()).chain(unsure).collect()
    }
}
