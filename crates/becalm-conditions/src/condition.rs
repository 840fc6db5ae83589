//! One stored condition, of any struct.

use std::fmt;

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    /// The condition holds.
    True,
    /// The condition does not hold.
    False,
    /// There is no telling.
    Unknown,
}

impl Status {
    /// Reads a stored status. Anything but exactly `True` or `False` is `Unknown`.
    pub fn read(text: &str) -> Self {
        match text {
            "True" => Self::True,
            "False" => Self::False,
            _ => Self::Unknown,
        }
    }

    /// The spelling that Kubernetes uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::True => "True",
            Self::False => "False",
            Self::Unknown => "Unknown",
        }
    }
}

impl From<bool> for Status {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The values to store, for [`ConditionLike::from_entry`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The condition's type.
    pub type_: String,
    /// Whether it holds.
    pub status: Status,
    /// Why, in one word.
    pub reason: String,
    /// Why, for people.
    pub message: String,
    /// When the status last changed.
    pub last_transition_time: Timestamp,
    /// The generation that this is about.
    pub observed_generation: Option<i64>,
}

/// A condition struct. meta/v1 `Condition` is one; implement this for a struct of your own.
///
/// ```
/// use becalm_conditions::{ConditionLike, Conditions, Entry, Report, Status};
/// use k8s_openapi::jiff::Timestamp;
///
/// #[derive(Clone, PartialEq)]
/// struct Check { name: String, state: Status, cause: String, since: Timestamp, severity: u8 }
///
/// impl ConditionLike for Check {
///     fn type_(&self) -> &str { &self.name }
///     fn status(&self) -> Status { self.state }
///     fn reason(&self) -> &str { &self.cause }
///     fn last_transition_time(&self) -> Option<Timestamp> { Some(self.since) }
///     fn from_entry(entry: Entry, previous: Option<&Self>) -> Self {
///         let severity = previous.map_or(0, |check| check.severity);
///         let since = entry.last_transition_time;
///         Self { name: entry.type_, state: entry.status, cause: entry.reason, since, severity }
///     }
/// }
///
/// let mut checks = Vec::<Check>::new();
/// let ready = Report::new("Ready", Status::True, "Synced")?;
/// assert!(Conditions::new(&mut checks, Some(1), Timestamp::now()).set(ready.clone()).changed());
/// assert!(!Conditions::new(&mut checks, Some(1), Timestamp::now()).set(ready).changed());
/// # Ok::<(), becalm_conditions::Error>(())
/// ```
pub trait ConditionLike: Clone + PartialEq {
    /// The condition's type.
    fn type_(&self) -> &str;

    /// Whether it holds.
    fn status(&self) -> Status;

    /// Why, in one word; empty if the struct has no reason.
    fn reason(&self) -> &str {
        ""
    }

    /// Why, for people; empty if the struct has no message.
    fn message(&self) -> &str {
        ""
    }

    /// When the status last changed.
    fn last_transition_time(&self) -> Option<Timestamp>;

    /// The generation that this is about. Without one, a condition is never stale.
    fn observed_generation(&self) -> Option<i64> {
        None
    }

    /// Builds the struct. Take any further fields from `previous`, the condition that it replaces.
    fn from_entry(entry: Entry, previous: Option<&Self>) -> Self;
}

impl ConditionLike for Condition {
    fn type_(&self) -> &str {
        &self.type_
    }

    fn status(&self) -> Status {
        Status::read(&self.status)
    }

    fn reason(&self) -> &str {
        &self.reason
    }

    fn message(&self) -> &str {
        &self.message
    }

    fn last_transition_time(&self) -> Option<Timestamp> {
        Some(self.last_transition_time.0)
    }

    fn observed_generation(&self) -> Option<i64> {
        self.observed_generation
    }

    fn from_entry(entry: Entry, _: Option<&Self>) -> Self {
        Self {
            type_: entry.type_,
            status: entry.status.as_str().into(),
            reason: entry.reason,
            message: entry.message,
            last_transition_time: Time(entry.last_transition_time),
            observed_generation: entry.observed_generation,
        }
    }
}

/// The condition of this type. Of duplicates it gives the last, which was appended latest.
pub fn get<'l, C: ConditionLike>(list: &'l [C], type_: &str) -> Option<&'l C> {
    list.iter().rfind(|condition| condition.type_() == type_)
}

/// The status of this type; `Unknown` if the list lacks it.
pub fn status_of<C: ConditionLike>(list: &[C], type_: &str) -> Status {
    get(list, type_).map_or(Status::Unknown, C::status)
}
