//! The checks that every delete passes: a plain one, a prune, a recreate, and that of an earlier run.

pub(crate) mod prune;

use kube::api::{DeleteParams, Preconditions, PropagationPolicy};
use serde_json::Value;

use super::{Call, Done, Question, State, Step, Write, fail, ownership, send, state::Live};
use crate::{
    formats::membership,
    kinds::data,
    model::{Conflicts, Deletion, Error, field_set, owner},
};

/// The options of a call that is to delete.
pub(crate) struct Removal {
    pub(crate) propagation: PropagationPolicy,
    pub(crate) allows_data_loss: bool,
    /// For a prune, the uid of the child that was found to be unwanted.
    pub(crate) member_uid: Option<String>,
    /// Whether the delete rests on what the caller's copy of the parent wants.
    pub(crate) needs_current_parent: bool,
}

impl Default for Removal {
    fn default() -> Self {
        Self {
            propagation: PropagationPolicy::Background,
            allows_data_loss: false,
            member_uid: None,
            needs_current_parent: false,
        }
    }
}

pub(super) fn decide(call: &Call, state: &State, removal: &Removal) -> Step<Done> {
    let Some(live) = &state.live else { return Ok(Done::Deleted(Deletion::Absent)) };
    let metadata = live.metadata();
    if let Some(membership) = &call.options.membership {
        let is_member =
            metadata.uid == removal.member_uid && membership.includes(metadata, call.manager());
        if !is_member || membership::is_kept(metadata) {
            return fail(not_ours(call, "it has left the set"));
        }
    }
    check_controller(call, live)?;
    if field_set::applied(metadata, call.manager()).is_none() {
        return fail(not_ours(call, "managedFields show no apply of ours"));
    }
    if live.is_terminating() {
        return Ok(Done::Deleted(Deletion::Terminating));
    }
    if removal.needs_current_parent && !ownership::is_parent_current(call, state)? {
        return Ok(Done::ParentChanged);
    }
    if !removal.allows_data_loss && loses_data(call, state, live, &removal.propagation)? {
        return fail(Error::HoldsData { object: call.target.to_string() });
    }
    send(request(live, removal.propagation.clone(), Vec::new()))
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

/// Whether stored data would go with the object, as far as the operator's rights let that be seen.
pub(super) fn loses_data(
    call: &Call,
    state: &State,
    live: &Live,
    propagation: &PropagationPolicy,
) -> Step<bool> {
    let (target, live) = (&call.target, &live.raw);
    if data::is_data(target) {
        return Ok(true);
    }
    if *propagation == PropagationPolicy::Orphan {
        return Ok(false);
    }
    if data::takes_claims_along(target, live) {
        return Ok(true);
    }
    let mut lists = Vec::new();
    for url in data::lists_of_dependants(target, live) {
        lists.push(if_allowed(call, state, Question::ListMetadata(url))?);
    }
    Ok(data::owns_claims(live, &lists))
}

/// The answer to a question that the operator need not have the right to ask.
pub(super) fn if_allowed<'s>(
    call: &Call,
    state: &'s State,
    question: Question,
) -> Step<Option<&'s Value>> {
    match state.answer(question)? {
        Ok(found) => Ok(Some(found)),
        Err(status) if matches!(status.code, 403 | 404) => Ok(None),
        Err(status) => fail(call.target.refusal_error(status)),
    }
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
