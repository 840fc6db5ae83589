//! What one call has found out, and how far it has come.

use std::sync::Arc;

use becalm_eq::{Diff, FieldPath};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::core::{ObjectMeta, Status};
use serde_json::Value;
use tokio::time::Instant;

use super::{Answers, Done, Ending, Request, Step, Write, journal::Journal, send};
use crate::model::{Error, field_set, object::Object};

pub(super) const MOST_ATTEMPTS: u32 = 16;
/// How many attempts follow each other without a pause.
pub(super) const QUICK_ATTEMPTS: u32 = 4;

/// What the caller knows of the object.
pub(crate) enum Start {
    Unknown,
    /// A copy that may be out of date. It can show that nothing is to do, and is never written from.
    Cached(Arc<dyn Object>),
    /// A copy that a delete may be bound to, since the server then refuses if it is out of date.
    Listed(Value),
}

pub(crate) struct State {
    pub(super) began: Instant,
    pub(super) phase: Phase,
    pub(super) cached: Option<Arc<dyn Object>>,
    /// The last version that the server gave. It is out of date while `needs_read` is set.
    pub(super) live: Option<Live>,
    pub(super) needs_read: bool,
    /// Whether the object is taken to be missing, though the server has not been asked.
    pub(super) is_presumed_absent: bool,
    /// The error of a write that may have been stored all the same. It is returned unless a read
    /// shows that the write was stored.
    pub(super) doubtful_error: Option<Error>,
    /// How often the call has had to start again.
    pub(super) attempts: u32,
    /// The answers to questions and to writes of other objects, and the refusals of applies.
    pub(super) answers: Answers,
    /// managedFields from before this call changed them, so that it can still name the old owners.
    pub(super) first_managers: Option<Vec<ManagedFieldsEntry>>,
    pub(super) journal: Journal,
}

/// What this call has done to the object. Someone else's change of our fields leads back to `Start`.
pub(super) enum Phase {
    Start,
    /// The object is gone, unless finalizers or a grace period hold it.
    Deleted {
        is_held: bool,
    },
    /// The object has been created or applied. Some objects need a second apply.
    AppliedOnce(LastApply),
    /// The object has been applied twice. Whatever still differs is put down to admission.
    AppliedTwice(LastApply),
}

pub(super) struct LastApply {
    pub(super) changed_content: bool,
    /// The immutable paths at which the apply sent admission's value in place of desired's.
    pub(super) pinned: Vec<FieldPath>,
}

impl Phase {
    pub(super) fn last_apply(&self) -> Option<&LastApply> {
        match self {
            Self::AppliedOnce(last) | Self::AppliedTwice(last) => Some(last),
            Self::Start | Self::Deleted { .. } => None,
        }
    }

    pub(super) fn has_applied(&self) -> bool {
        self.last_apply().is_some()
    }
}

/// A version of the object, from the server.
pub(super) struct Live {
    pub(super) typed: Arc<dyn Object>,
    pub(super) raw: Value,
    /// What an apply is expected to do to it.
    pub(super) diff: Diff,
}

impl Live {
    pub(super) fn metadata(&self) -> &ObjectMeta {
        self.typed.metadata()
    }

    pub(super) fn is_terminating(&self) -> bool {
        self.metadata().deletion_timestamp.is_some()
    }

    pub(super) fn changed_paths(&self) -> impl Iterator<Item = &FieldPath> + Clone {
        self.diff.changes().iter().map(|change| change.field_path())
    }

    pub(super) fn done(&self, ending: Ending) -> Done {
        Done::Applied { object: self.typed.clone(), ending }
    }
}

impl State {
    pub(super) fn new(began: Instant) -> Self {
        Self {
            began,
            phase: Phase::Start,
            cached: None,
            live: None,
            needs_read: true,
            is_presumed_absent: false,
            doubtful_error: None,
            attempts: 0,
            answers: Answers::default(),
            first_managers: None,
            journal: Journal::default(),
        }
    }

    /// The server's answer to a request, which is sent first if need be.
    pub(super) fn answer(&self, request: impl Into<Request>) -> Step<Result<&Value, &Status>> {
        self.answers.to(request)
    }

    /// The server's refusal of a create or an apply, which is sent first if need be. One that succeeds
    /// gives a new version, and the planner starts again from that.
    pub(super) fn refusal(&self, write: Write) -> Step<&Status> {
        let request = write.into();
        self.answers.known(&request).and_then(Result::err).map_or_else(|| send(request), Ok)
    }

    /// Whether this manager had applied the object before this call.
    pub(super) fn was_applied(&self, live: &ObjectMeta, manager: &str) -> bool {
        let mut entries =
            self.first_managers.as_ref().or(live.managed_fields.as_ref()).into_iter().flatten();
        entries.any(|entry| field_set::is_apply_by(entry, manager))
    }

    pub(super) fn has_edited_managers(&self, live: &Live) -> bool {
        let now = live.metadata().managed_fields.as_deref().unwrap_or_default();
        self.first_managers.as_ref().is_some_and(|first| first != now)
    }

    /// `live` with the owners that its fields had before this call took any.
    pub(super) fn with_first_managers(&self, live: &Live) -> Value {
        let mut raw = live.raw.clone();
        if let Some(managers) = &self.first_managers {
            raw["metadata"]["managedFields"] = serde_json::json!(managers);
        }
        raw
    }
}
