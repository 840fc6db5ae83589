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
    /// Whether the condition itself says which generation it is about.
    pub(crate) has_generation: bool,
}

impl Reading {
    pub(crate) fn new(type_: &str, status: Status, reason: &str, message: String) -> Self {
        Self {
            type_: type_.into(),
            status,
            reason: reason.into(),
            message,
            since: None,
            has_generation: true,
        }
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
///
/// A workload can be Available on its old pods alone. To ask whether it is rolled out, make the source
/// from its [`readiness`](crate::readiness).
///
/// ```
/// use becalm_conditions::{Conditions, Report, Source, Status};
/// use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
///
/// # let mut theirs = Vec::<Condition>::new();
/// # Conditions::new(&mut theirs, None, Timestamp::now()).set(Report::new("Ready", true, "Up")?);
/// // The child is at generation 3, and its controller has seen 2.
/// let child = Source::new(&theirs, Some(3)).observed_generation(Some(2)).prefix("Db");
/// assert_eq!(child.status_of("Ready"), Status::Unknown);
///
/// let mut ours = Vec::<Condition>::new();
/// Conditions::new(&mut ours, Some(1), Timestamp::now()).mirror(&child, &["Ready"])?;
/// assert_eq!((&*ours[0].type_, &*ours[0].reason), ("DbReady", "Stale"));
/// # Ok::<(), becalm_conditions::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Source {
    pub(crate) prefix: String,
    pub(crate) readings: Vec<Reading>,
    generation: Option<i64>,
}

impl Source {
    /// The conditions of an object with this `metadata.generation`. A condition about an older
    /// generation counts as Unknown.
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
                has_generation: condition.observed_generation().is_some(),
            },
        };
        Self { generation, ..Self::of(conditions.iter().map(read).collect()) }
    }

    /// Gives the object's `status.observedGeneration`, for the conditions that have none of their own.
    /// If it lags or is not set yet, they count as Unknown.
    pub fn observed_generation(mut self, observed: Option<i64>) -> Self {
        let observed = observed.unwrap_or(0);
        if let Some(generation) = self.generation.filter(|generation| observed < *generation) {
            for reading in self.readings.iter_mut().filter(|reading| !reading.has_generation) {
                *reading = Reading::stale(&reading.type_, observed, generation);
            }
        }
        self
    }

    pub(crate) fn of(readings: Vec<Reading>) -> Self {
        Self { prefix: String::new(), readings, generation: None }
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
