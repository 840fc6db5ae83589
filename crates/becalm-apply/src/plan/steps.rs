//! What the planner can ask for, and what it is told.

use std::{sync::Arc, time::Duration};

use becalm_eq::FieldPath;
use kube::api::DeleteParams;
use serde_json::Value;

use crate::{Error, Target, memory::Standing, model::object::Object};

pub(crate) enum Next {
    Done(Done),
    Send(Request),
    Fail(Error),
}

/// A value that is known, or else what has to happen in its place.
pub(super) type Step<T> = Result<T, Next>;

impl From<Error> for Next {
    fn from(error: Error) -> Self {
        Self::Fail(error)
    }
}

pub(crate) enum Request {
    Read {
        /// If so, the object is contended, and the read waits for a random part of this time.
        longest_pause: Option<Duration>,
    },
    Create(Value),
    Apply {
        body: Value,
        /// The paths at which the body has what admission made of desired when the object was created.
        pinned: Vec<FieldPath>,
    },
    /// A merge patch of managedFields.
    EditManagers(Value),
    Delete {
        params: Box<DeleteParams>,
        /// The immutable fields for whose sake.
        fields: Vec<String>,
    },
    Ask(Question),
}

/// A request that leaves the object as it is. Its answer is kept for as long as the object's content
/// stays the same.
#[derive(PartialEq)]
pub(crate) enum Question {
    /// A dry-run apply. `round` tells a deliberate repeat from the first.
    TryApply {
        body: Value,
        round: u8,
    },
    /// A dry-run JSON patch.
    TryPatch(Value),
    /// A dry-run create.
    TryCreate(Value),
    /// These four are about another object.
    Get(Box<Target>),
    Put(Box<Target>, Value),
    Remove(Box<Target>),
    Merge {
        target: Box<Target>,
        patch: Value,
        is_dry_run: bool,
    },
    /// These two take the URL of a collection.
    List(String),
    ListMetadata(String),
}

/// An apply that is being tried.
pub(super) struct Attempt {
    pub(super) body: Value,
    /// The paths at which the body has what admission makes of desired.
    pub(super) pinned: Vec<FieldPath>,
}

pub(crate) struct Answer {
    pub(crate) result: kube::Result<Value>,
    /// Whether the client sent the request more than once, so that an earlier copy may have landed.
    pub(crate) was_resent: bool,
}

pub(crate) struct Done {
    pub(crate) object: Arc<dyn Object>,
    pub(super) ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ending {
    /// It is the version that was judged last time.
    AsBefore,
    /// It is being deleted.
    Terminating,
    Stands(Standing, Recheck),
}

/// What becomes of the next check of an overruled object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Recheck {
    /// No apply could get further, whatever admission does.
    Never,
    Keep,
    /// The difference is new.
    Soon,
    /// A check has just found no news.
    Later,
}
