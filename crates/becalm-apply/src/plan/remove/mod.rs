//! The checks that every delete passes: a plain one, a prune, a recreate, and that of an earlier run.

pub(super) mod data;

use kube::api::{DeleteParams, Preconditions, PropagationPolicy};
use serde_json::{Value, json};

use super::{Call, Done, State, Step, Write, fail, ownership, replace::orphans, send, state::Live};
use crate::{
    formats::{membership, steps},
    model::{Conflicts, Deletion, Error, Skip, field_set, object::items, owner},
};

/// The options of a call that is to delete.
#[derive(Clone)]
pub(crate) struct Removal {
    pub(crate) propagation: PropagationPolicy,
    pub(crate) allows_data_loss: bool,
    pub(crate) subject: Subject,
}

/// What the object is taken to be. One that is something else by now is not deleted.
#[derive(Clone)]
pub(crate) enum Subject {
    /// An object that this manager has applied.
    Applied,
    /// A child that a prune has found.
    Child {
        uid: Option<String>,
        /// Whether the child may be in any of the parent's sets, and not only in the call's.
        is_in_any_set: bool,
        /// Whether the object is a wanted child, or a Secret that serves the recreate of one.
        is_wanted: bool,
    },
    /// A workload's pod, in this very version.
    Pod { version: Option<String> },
}

impl Default for Removal {
    fn default() -> Self {
        Self {
            propagation: PropagationPolicy::Background,
            allows_data_loss: false,
            subject: Subject::Applied,
        }
    }
}

pub(super) fn decide(call: &Call, state: &State, removal: &Removal) -> Step<Done> {
    let Some(live) = &state.live else { return Ok(Done::Deleted(Deletion::Absent)) };
    check_subject(call, live, &removal.subject)?;
    if live.is_terminating() {
        return Ok(Done::Deleted(Deletion::Terminating));
    }
    let holds_data = || fail(Error::HoldsData { object: call.target.to_string() });
    if let Subject::Child { is_wanted, .. } = removal.subject {
        if membership::is_kept(live.metadata()) {
            return release(call, state, live).and_then(|()| holds_data());
        }
        let is_a_record = steps::child_of(live.metadata()).is_some();
        if (is_wanted && !is_a_record) || orphans::is_under_way(call, state, live, is_wanted)? {
            return Ok(Done::Skipped { why: Skip::Waiting, object: None });
        }
    }
    if !removal.allows_data_loss && data::is_lost_with(call, state, live, &removal.propagation)? {
        return release(call, state, live).and_then(|()| holds_data());
    }
    send(request(live, removal.propagation.clone(), Vec::new()))
}

fn check_subject(call: &Call, live: &Live, subject: &Subject) -> Result<(), Error> {
    let metadata = live.metadata();
    let manager = call.manager();
    let (is_it, reason) = match (subject, &call.options.set) {
        (Subject::Pod { version }, _) => (metadata.resource_version == *version, "it has changed"),
        (Subject::Child { uid, is_in_any_set, .. }, Some(set)) => {
            let is_in_set = *is_in_any_set || set.membership.has_set_label(metadata, manager);
            let is_child = metadata.uid == *uid && set.membership.is_child(metadata, manager);
            (is_child && is_in_set, "it has left the set")
        }
        _ => {
            check_controller(call, live)?;
            (field_set::applied(metadata, manager).is_some(), "managedFields show no apply of ours")
        }
    };
    if is_it { Ok(()) } else { Err(not_ours(call, reason)) }
}

/// Takes the parent's reference off a child that a set spares, so that the collector spares it too.
fn release(call: &Call, state: &State, live: &Live) -> Step<()> {
    let Some(set) = &call.options.set else { return Ok(()) };
    let metadata = &live.raw["metadata"];
    let (ours, others): (Vec<&Value>, Vec<&Value>) =
        items(&metadata["ownerReferences"]).partition(|it| it["uid"] == *set.parent.revision.uid);
    if !ours.is_empty() {
        let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "ownerReferences": others}});
        let released =
            state.answer(Write::Patch { object: Box::new(call.target.clone()), patch })?;
        released.map_err(|status| call.target.refusal_error(status))?;
    }
    Ok(())
}

/// The end of a call whose delete has landed.
pub(super) fn done(is_held: bool) -> Done {
    Done::Deleted(if is_held { Deletion::Terminating } else { Deletion::Deleted })
}

/// Whether the answer to a delete shows an object that stays for now. A pod that needs no grace period
/// is answered with a `deletionTimestamp` too, and is gone all the same.
pub(super) fn is_held(answer: &Value) -> bool {
    let metadata = &answer["metadata"];
    let has_finalizers =
        [metadata, &answer["spec"]].iter().any(|it| it["finalizers"][0].is_string());
    metadata["deletionTimestamp"].is_string()
        && (has_finalizers || metadata["deletionGracePeriodSeconds"] != 0)
}

fn not_ours(call: &Call, reason: &'static str) -> Error {
    Error::NotOurs { object: call.target.to_string(), reason }
}

fn check_controller(call: &Call, live: &Live) -> Result<(), Error> {
    match owner::controller(live.metadata())
        .filter(|found| !ownership::is_our_controller(call, found))
    {
        Some(other) => Err(owner::owned_by_another(&call.target, other)),
        None => Ok(()),
    }
}

/// Fails unless an apply may delete this object, and then create its own in its place.
pub(super) fn check_may_replace(call: &Call, live: &Live) -> Result<(), Error> {
    check_controller(call, live)?;
    if call.settings.conflicts != Conflicts::Force
        && field_set::applied(live.metadata(), call.manager()).is_none()
    {
        return Err(not_ours(
            call,
            "we have never applied it, so only `Conflicts::Force` may delete it",
        ));
    }
    ownership::check_may_create(call)
}

/// A delete that is bound to the version which passed the checks.
pub(super) fn request(live: &Live, propagation: PropagationPolicy, fields: Vec<String>) -> Write {
    let metadata = live.metadata();
    let preconditions = Preconditions {
        uid: metadata.uid.clone(),
        resource_version: metadata.resource_version.clone(),
    };
    let params = DeleteParams {
        preconditions: Some(preconditions),
        propagation_policy: Some(propagation),
        ..Default::default()
    };
    Write::Delete { params: Box::new(params), fields }
}
