//! Is an object rolled out, and does it work?

mod built_in;
mod conventions;
mod custom;
mod json;
mod judge;
mod kinds;
mod parts;
mod pods;
mod storage;
mod words;
mod workloads;

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::{Source, Status, source::Reading, text};
pub use judge::Judge;

/// Where an object stands. [`readiness`] has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// Its controller has seen this generation, and what was asked for is there and works.
    Ready,
    /// It is not ready yet, and waiting may help.
    Progressing,
    /// Waiting is unlikely to help.
    Failed,
    /// Someone has paused it.
    Suspended,
    /// It is being deleted.
    Terminating,
    /// The object alone does not tell.
    Unknown,
}

impl State {
    /// The rank of a state. If an object's status suggests several, the lowest rank decides.
    fn urgency(self) -> u8 {
        match self {
            Self::Terminating => 0,
            Self::Failed => 1,
            Self::Suspended => 2,
            Self::Progressing => 3,
            Self::Unknown => 4,
            Self::Ready => 5,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ready => "ready",
            Self::Progressing => "progressing",
            Self::Failed => "failed",
            Self::Suspended => "suspended",
            Self::Terminating => "terminating",
            Self::Unknown => "unknown",
        })
    }
}

/// An object's [`State`], and why. It prints as `progressing: 2 of 3 pods run the new template`.
///
/// ```
/// use becalm_conditions::{Readiness, State};
///
/// let waiting = Readiness::new(State::Progressing, "NotCreated", "it waits for the database").of("Job/migrate");
/// assert_eq!((waiting.state(), waiting.reason()), (State::Progressing, "NotCreated"));
/// assert_eq!(waiting.to_string(), "progressing: it waits for the database");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Readiness {
    state: State,
    reason: String,
    message: String,
    pub(crate) object: String,
}

/// The longest message. A controller's own can be far longer.
const MOST_MESSAGE: usize = 1024;

impl Readiness {
    /// An answer of your own. The reason is made fit for a condition: `not ready!` becomes `NotReady`.
    pub fn new(state: State, reason: &str, message: impl AsRef<str>) -> Self {
        let reason = Some(text::to_reason(reason, text::MAX_REASON)).filter(|it| !it.is_empty());
        let message = text::cut(message.as_ref(), MOST_MESSAGE);
        Self { state, reason: reason.unwrap_or("NoReason".into()), message, object: String::new() }
    }

    /// Names the object, for a fold. [`readiness`] names it `Kind/name`.
    pub fn of(mut self, object: &str) -> Self {
        self.object = object.into();
        self
    }

    /// The answer.
    pub fn state(&self) -> State {
        self.state
    }

    /// Whether the state is [`State::Ready`].
    pub fn is_ready(&self) -> bool {
        self.state == State::Ready
    }

    /// Why, in one word that is valid as a condition's reason.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Why, for people.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.state, self.message)
    }
}

/// Turns a readiness into the conditions Ready, Progressing and Degraded.
impl From<&Readiness> for Source {
    fn from(readiness: &Readiness) -> Self {
        let Readiness { state, reason, message, .. } = readiness;
        let reading = |type_: &str, when: State| match *state {
            State::Unknown => Reading::new(type_, Status::Unknown, reason, message.clone()),
            State::Ready => {
                Reading::new(type_, (*state == when).into(), text::AS_EXPECTED, String::new())
            }
            _ if *state == when || when == State::Ready => {
                Reading::new(type_, (*state == when).into(), reason, message.clone())
            }
            _ => Reading::new(type_, Status::False, text::AS_EXPECTED, String::new()),
        };
        Self::of(vec![
            reading("Ready", State::Ready),
            reading("Progressing", State::Progressing),
            reading("Degraded", State::Failed),
        ])
    }
}

/// Judges any object, typed or dynamic, by what it says of itself. Doubt is never ready.
///
/// ```
/// use becalm_conditions::{State, readiness};
/// use serde_json::json;
///
/// let web = json!({
///     "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "generation": 2},
///     "spec": {"replicas": 3},
///     "status": {"observedGeneration": 2, "replicas": 4, "updatedReplicas": 2, "availableReplicas": 3},
/// });
/// assert_eq!(readiness(&web).state(), State::Progressing);
/// assert_eq!(readiness(&web).message(), "2 of 3 pods run the new template");
/// ```
///
/// Judge the answer to your write, not a cached copy from before it. The object must have its
/// `apiVersion` and `kind`, which a `DynamicObject` from a list of a built-in kind lacks.
///
#[doc = include_str!("rules.md")]
pub fn readiness(object: &(impl Serialize + ?Sized)) -> Readiness {
    Judge::new().readiness(object)
}

fn ready(reason: &str, message: impl AsRef<str>) -> Readiness {
    Readiness::new(State::Ready, reason, message)
}

fn progressing(reason: &str, message: impl AsRef<str>) -> Readiness {
    Readiness::new(State::Progressing, reason, message)
}

fn failed(reason: &str, message: impl AsRef<str>) -> Readiness {
    Readiness::new(State::Failed, reason, message)
}

fn suspended(reason: &str, message: impl AsRef<str>) -> Readiness {
    Readiness::new(State::Suspended, reason, message)
}

fn unknown(reason: &str, message: impl AsRef<str>) -> Readiness {
    Readiness::new(State::Unknown, reason, message)
}

fn unseen(object: &Value) -> Readiness {
    let generation = json::number(&object["metadata"]["generation"]);
    let what = generation.map_or("it".into(), |number| format!("generation {number}"));
    progressing("NotObserved", format!("its controller has not seen {what} yet"))
}
