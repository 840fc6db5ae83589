use becalm_eq::Doubt;

use crate::{Error, Outcome, Target};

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

/// What one call did.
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
    /// If this call deleted the object, the immutable fields for which it did.
    pub(crate) replaced_for: Vec<String>,
    #[cfg_attr(not(feature = "events"), allow(dead_code))]
    pub(crate) uid: Option<String>,
}

impl Observation {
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

    /// The paths that were updated, or for whose sake this call deleted the object.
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

/// Hears what an [`Applier`](crate::Applier) does. It is called before the apply returns, in order
/// for any one object, and should not block. A closure that takes an [`Observation`] is one.
///
/// ```
/// use becalm_apply::{Applier, Cause, Observation};
///
/// fn report_meddling(applier: Applier) -> Applier {
///     applier.observer(|seen: &Observation| {
///         if let Some(Cause::Outside { manager, .. }) = seen.cause() {
///             println!("{}: undid a change by {manager:?}", seen.target());
///         }
///     })
/// }
/// ```
pub trait Observer: Send + Sync + 'static {
    /// A call had an outcome. One that changed or deleted the object and then failed, or was dropped,
    /// is heard here too. A write whose answer was lost is heard once a read shows that it landed.
    fn applied(&self, observation: &Observation);

    /// A call failed.
    fn failed(&self, _target: &Target, _error: &Error) {}

    /// The object is [no longer managed](crate::Applier::forget).
    fn forgotten(&self, _target: &Target) {}
}

impl<F: Fn(&Observation) + Send + Sync + 'static> Observer for F {
    fn applied(&self, observation: &Observation) {
        self(observation);
    }
}
