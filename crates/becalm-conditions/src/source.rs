//! The conditions of one object, as a fold reads them.

use k8s_openapi::jiff::Timestamp;

use crate::{ConditionLike, Status};

/// A condition as someone wrote it, valid or not.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    pub(crate) type_: String,
    pub(crate) status: Status,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) since: Option<Timestamp>,
}

impl Reading {
    pub(crate) fn new(type_: &str, status: Status, reason: &str, message: String) -> Self {
        Self { type_: type_.into(), status, reason: reason.into(), message, since: None }
    }

    pub(crate) fn missing(type_: &str) -> Self {
        Self::new(type_, Status::Unknown, "NotYetReported", "not yet reported".into())
    }

    pub(crate) fn stale(type_: &str, observed: i64, generation: i64) -> Self {
        let message = format!("last reported on generation {observed}, not on {generation}");
        Self::new(type_, Status::Unknown, "Stale", message)
    }
}

/// The conditions of another object, to fold or to mirror.
///
/// `Source::from` reads Available, Progressing and Degraded off a Deployment, StatefulSet,
/// DaemonSet or Job:
///
/// | Kind | Available | Progressing | Degraded |
/// |---|---|---|---|
/// | Deployment | its own condition | pods are old, surplus or unavailable, unless it is paused or past its deadline | past its deadline, or pods cannot be made |
/// | StatefulSet, DaemonSet | some pods are available, and no more than `maxUnavailable` are not | pods are due for an update, surplus or unavailable | never: they report no failures |
/// | Job | complete | not finished or suspended | failed |
///
/// Until its controller has seen the current generation, a workload is Progressing and the other
/// two are Unknown. One that is being deleted is not Available. Readings worked out from counts
/// have no time, so inertia applies to them only once they are mirrored.
#[derive(Clone, Debug)]
#[must_use]
pub struct Source {
    pub(crate) prefix: String,
    pub(crate) readings: Vec<Reading>,
}

impl Source {
    /// `generation` is that object's `metadata.generation`. A condition about an older one counts
    /// as Unknown.
    pub fn new<C: ConditionLike>(conditions: &[C], generation: Option<i64>) -> Self {
        let read = |condition: &C| match (condition.observed_generation(), generation) {
            (Some(observed), Some(generation)) if observed < generation => {
                Reading::stale(condition.type_(), observed, generation)
            }
            _ => Reading {
                type_: condition.type_().into(),
                status: condition.status(),
                reason: condition.reason().into(),
                message: condition.message().into(),
                since: condition.last_transition_time(),
            },
        };
        Self::of(conditions.iter().map(read).collect())
    }

    pub(crate) fn of(readings: Vec<Reading>) -> Self {
        Self { prefix: String::new(), readings }
    }

    /// Puts this before each type: under `ImagePruner`, `Available` is `ImagePrunerAvailable`.
    pub fn prefix(mut self, prefix: &str) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// The status of a type, named without the prefix; `Unknown` if it is missing or stale.
    pub fn status_of(&self, type_: &str) -> Status {
        self.get(type_).status
    }

    pub(crate) fn get(&self, type_: &str) -> Reading {
        let found = self.readings.iter().rfind(|reading| reading.type_ == type_);
        found.cloned().unwrap_or_else(|| Reading::missing(type_))
    }

    pub(crate) fn prefixed(&self) -> impl Iterator<Item = Reading> {
        self.readings.iter().map(|reading| Reading {
            type_: format!("{}{}", self.prefix, reading.type_),
            ..reading.clone()
        })
    }
}
