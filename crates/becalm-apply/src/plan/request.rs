//! What the planner can ask for, and how a call can end.

use std::{sync::Arc, time::Duration};

use becalm_eq::FieldPath;
use kube::{api::DeleteParams, core::Status};
use serde_json::Value;

use super::Preview;
use crate::{
    memory::Agreement,
    model::{Deletion, Error, Fight, Skip, Target, object::Object},
};

pub(crate) enum Next {
    Send(Request),
    /// In a preview, this stands in for the answer to a write, and nothing is sent.
    Assume(Request, Box<Answer>),
    End(Result<Done, Error>),
}

/// One step of a decision. It gives its value, or says why the decision stops here for now.
pub(crate) type Step<T> = Result<T, Stop>;

/// Only `Fail` ends the call. After the others the planner starts again, and gets further.
pub(crate) enum Stop {
    Send(Request),
    Assume(Request, Box<Answer>),
    Fail(Error),
}

pub(super) fn send<T>(request: impl Into<Request>) -> Step<T> {
    Err(Stop::Send(request.into()))
}

pub(super) fn fail<T>(error: Error) -> Step<T> {
    Err(Stop::Fail(error))
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Fail(error)
    }
}

#[derive(PartialEq)]
pub(crate) enum Request {
    Read {
        /// This is set if the object is contended. The read then waits for a random part of this
        /// time.
        longest_pause: Option<Duration>,
    },
    Ask(Question),
    Write(Write),
}

/// A request that changes nothing. `round` tells a deliberate repeat from the first.
#[derive(PartialEq)]
pub(crate) enum Question {
    DryRunApply {
        body: Value,
        round: u8,
    },
    /// A replace by dry run, as the operations of a JSON patch.
    DryRunReplace(Value),
    DryRunCreate(Value),
    /// Reads another object.
    Get(Box<Target>),
    /// Reads another object as it was at this resource version, in a list of one.
    GetVersion(Box<Target>, u64),
    /// Lists the collection at this URL.
    List(String),
    ListMetadata(String),
    /// Lists a place by a label selector.
    ListLabelled(Box<Target>, String),
    /// Reads the discovery document at this URL.
    Discover(String),
    DryRunGrowth {
        claim: Box<Target>,
        patch: Value,
    },
}

/// Every request that changes the cluster.
#[derive(PartialEq)]
pub(crate) enum Write {
    Create(Value),
    Apply(Attempt),
    /// A JSON patch, for a change that the server's merge gets wrong.
    Replace(Value),
    /// The new managedFields, and the resource version that they were read at.
    EditManagers {
        entries: Value,
        version: Option<String>,
    },
    /// `fields` are the immutable ones that call for a recreate. Any other delete has none.
    Delete {
        params: Box<DeleteParams>,
        fields: Vec<String>,
    },
    /// Changes the size of one of a StatefulSet's claims.
    GrowClaim {
        claim: Box<Target>,
        patch: Value,
        before: Value,
    },
    /// Applies a Secret that belongs to a recreate.
    SaveSecret {
        place: Box<Target>,
        secret: Value,
    },
    RemoveCarried {
        place: Box<Target>,
    },
    /// A merge patch for our own bookkeeping, such as a record on the parent or an owner reference.
    Patch {
        object: Box<Target>,
        patch: Value,
    },
}

/// The body of an apply.
#[derive(Clone, PartialEq)]
pub(crate) struct Attempt {
    pub(crate) body: Value,
    /// The paths at which the body has what admission makes of desired, since they are immutable.
    pub(super) pinned: Vec<FieldPath>,
}

impl From<Question> for Request {
    fn from(question: Question) -> Self {
        Self::Ask(question)
    }
}

impl From<Write> for Request {
    fn from(write: Write) -> Self {
        Self::Write(write)
    }
}

pub(crate) struct Answer {
    pub(crate) result: kube::Result<Value>,
    /// Whether the client sent the request more than once, so that an earlier copy may have landed.
    pub(crate) was_resent: bool,
}

impl From<Result<Value, Box<Status>>> for Box<Answer> {
    fn from(result: Result<Value, Box<Status>>) -> Self {
        Self::new(Answer { result: result.map_err(kube::Error::Api), was_resent: false })
    }
}

pub(crate) enum Done {
    Applied {
        object: Arc<dyn Object>,
        ending: Ending,
    },
    Skipped {
        why: Skip,
        object: Option<Arc<dyn Object>>,
    },
    Previewed(Preview),
    Deleted(Deletion),
    /// The child has `becalm.rs/keep`, so the call has to be made without the owner reference.
    IsKept(Arc<dyn Object>),
}

pub(crate) enum Ending {
    /// The object is at the version that was judged last time.
    AsBefore,
    /// The object is being deleted.
    Terminating,
    /// No write is due. After an update, `kept` says where it is not what a create would give.
    Judged { agreement: Agreement, recheck: Recheck, kept: Vec<(FieldPath, u64)> },
    /// A write is due, and has to wait this long.
    BackingOff(Fight, Duration),
}

impl Ending {
    pub(super) fn judged(agreement: Agreement, recheck: Recheck) -> Self {
        Self::Judged { agreement, recheck, kept: Vec::new() }
    }
}

/// What becomes of the next check of an overruled object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Recheck {
    /// No apply could get further, whatever admission does.
    Never,
    Keep,
    /// The difference is new.
    Soon,
    /// A dry run has just shown that admission still overrules us.
    Later,
}
