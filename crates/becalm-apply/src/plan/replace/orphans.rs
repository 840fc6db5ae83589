//! Looks after the pods that an orphaning recreate leaves behind.
//!
//! Between the delete and the replacement, nothing would own them. So in a set they first get a second
//! owner, the *holder*: a Secret that is a child of the set. If the replacement never comes, the holder is
//! pruned or collected like any child, and takes the pods along.

use serde_json::{Value, json};

use super::carried;
use crate::{
    formats::steps,
    kinds::workloads,
    model::{Error, Target, object::items},
    plan::{Call, Question, Request, State, Step, Write, fail, state::Live},
};

/// The objects in one place that the workload controls. It is `None` without the right to list them.
fn dependants<'s>(
    call: &Call,
    state: &'s State,
    live: &Live,
    place: &Target,
) -> Step<Option<Vec<&'s Value>>> {
    let selector = workloads::selector(&live.raw).unwrap_or_default().to_string();
    let list = Question::ListLabelled(Box::new(place.clone()), selector);
    Ok(state.answers.if_allowed(list, &call.target)?.map(|list| {
        items(&list["items"]).filter(|it| workloads::is_controlled_by(it, &live.raw)).collect()
    }))
}

/// Fails if the replacement would not take up the pods that run now.
pub(super) fn check_adoption(
    call: &Call,
    state: &State,
    live: &Live,
    replacement: &Value,
    fields: Vec<String>,
) -> Step<()> {
    let places = workloads::dependants(&call.target);
    let keeps_selector = workloads::selector(replacement) == workloads::selector(&live.raw);
    let Some(place) = places.first().filter(|_| !keeps_selector && workloads::has_pods(&live.raw))
    else {
        return Ok(());
    };
    let is_adopted = |metadata: &Value| workloads::selects(replacement, metadata);
    let adopts_all = match dependants(call, state, live, place)? {
        Some(all) => all.iter().all(|it| !workloads::is_running(it) || is_adopted(&it["metadata"])),
        None => {
            workloads::is_up_to_date(&live.raw)
                && is_adopted(&live.raw["spec"]["template"]["metadata"])
        }
    };
    if adopts_all {
        Ok(())
    } else {
        fail(Error::WouldStrandPods { object: call.target.to_string(), fields })
    }
}

/// Gives the workload's dependants to a holder, as far as the operator has the rights for that.
pub(super) fn hand_over(call: &Call, state: &State, live: &Live) -> Step<()> {
    let mut orphans: Vec<(Target, &Value)> = Vec::new();
    for place in workloads::dependants(&call.target).iter().filter(|_| call.options.set.is_some()) {
        for it in dependants(call, state, live, place)?.unwrap_or_default() {
            let name = it["metadata"]["name"].as_str().unwrap_or_default().into();
            orphans.push((Target { name, ..place.clone() }, it));
        }
    }
    if orphans.is_empty() {
        return Ok(());
    }
    let place = steps::holder_place(&call.target);
    let secret = steps::holder(&place, live.metadata().uid.as_deref());
    let holder = match state.answer(carried::saving(call, &place, secret)?)? {
        Ok(holder) => &holder["metadata"],
        Err(status) if status.is_forbidden() => return Ok(()),
        Err(status) => return fail(place.refusal_error(status)),
    };
    let reference =
        json!({"apiVersion": "v1", "kind": "Secret", "name": holder["name"], "uid": holder["uid"]});
    orphans.retain(|(_, it)| !items(&it["metadata"]["ownerReferences"]).any(|it| *it == reference));

    // A workload can have thousands of pods, so only the last that was answered is looked at again.
    let is_hand_over = |request: &Request| matches!(request, Request::Write(Write::Patch { patch, .. }) if patch["metadata"]["ownerReferences"].is_array());
    let answered = state.answers.0.iter().filter(|(request, _)| is_hand_over(request)).count();
    for (target, orphan) in orphans.into_iter().skip(answered.saturating_sub(1)) {
        let metadata = &orphan["metadata"];
        let owners: Vec<&Value> = items(&metadata["ownerReferences"]).chain([&reference]).collect();
        let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "ownerReferences": owners}});
        if let Err(status) =
            state.answer(Write::Patch { object: Box::new(target.clone()), patch })?
            && !status.is_forbidden()
        {
            return fail(target.refusal_error(status));
        }
    }
    Ok(())
}

/// Whether a Secret that serves a recreate has to stay for now. `is_wanted` says whether the child
/// that it serves is wanted.
pub(in crate::plan) fn is_under_way(
    call: &Call,
    state: &State,
    record: &Live,
    is_wanted: bool,
) -> Step<bool> {
    let Some(child) = steps::child_of(record.metadata()) else { return Ok(false) };
    Ok(match state.answer(Question::Get(Box::new(child)))? {
        // While the old workload still owns the pods, the collector would only drop the holder's reference.
        Ok(child) if child["metadata"]["deletionTimestamp"].is_string() => true,
        Ok(child) => steps::is_holder(&record.raw) && !workloads::has_adopted(child),
        Err(status) if matches!(status.code, 403 | 404) => is_wanted,
        Err(status) => return fail(call.target.refusal_error(status)),
    })
}
