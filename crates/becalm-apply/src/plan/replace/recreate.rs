//! The checks between a change that cannot be had in place and the delete.

use becalm_eq::FieldPath;
use k8s_openapi::api::networking::v1::IPAddress;
use kube::{api::PropagationPolicy, core::Status};
use serde_json::Value;

use super::{carried, growth, orphans};
use crate::{
    kinds::{data, held},
    model::{Error, Target, object::items, refusal},
    plan::{Call, Question, State, Step, fail, remove, send, state::Live, write::rehearsal},
};

/// The object that would be created in place of `live`.
pub(in crate::plan) fn replacement(call: &Call, live: &Live) -> Result<Value, Error> {
    if carried::is_wanted(call) {
        carried::replacement(call, &carried::snapshot(live))
    } else {
        call.body(None)
    }
}

/// Deletes the object to change these `fields`, or says why not. `is_sure` says that their difference
/// is known not to be admission's doing.
pub(in crate::plan) fn decide<T>(
    call: &Call,
    state: &State,
    live: &Live,
    fields: &[FieldPath],
    is_sure: bool,
) -> Step<T> {
    let texts = |paths: &[FieldPath]| paths.iter().map(FieldPath::to_string).collect::<Vec<_>>();
    let immutable = |paths: &[FieldPath]| {
        fail(Error::Immutable { object: call.target.to_string(), fields: texts(paths) })
    };
    let Some(recreate) = call.options.recreate.as_ref().filter(|_| !state.journal.has_deleted())
    else {
        return immutable(fields);
    };
    let unnamed = outside_only(call, fields);
    if !unnamed.is_empty() {
        return immutable(&unnamed);
    }
    remove::check_may_replace(call, live)?;
    if !recreate.allows_data_loss
        && (data::scales_claims_away(&call.target, &live.raw, &replacement(call, live)?)
            || remove::data::is_lost_with(call, state, live, &recreate.propagation)?)
    {
        return fail(Error::WouldLoseData {
            object: call.target.to_string(),
            fields: texts(fields),
        });
    }
    check_replacement(call, state, live, &texts(fields))?;
    if !is_sure {
        return immutable(fields);
    }
    let is_orphaning = recreate.propagation == PropagationPolicy::Orphan;
    if is_orphaning {
        orphans::check_adoption(call, state, live, &replacement(call, live)?, texts(fields))?;
    }
    if call.options.grows_claims {
        growth::grow_claims(call, state, live)?;
    }
    if carried::is_wanted(call) {
        carried::save(call, state, live)?;
    }
    if is_orphaning {
        orphans::hand_over(call, state, live)?;
    }
    send(remove::request(live, recreate.propagation.clone(), texts(fields)))
}

/// Those of the fields that [`Recreate::only`](crate::Recreate::only) does not allow a delete for.
pub(in crate::plan) fn outside_only(call: &Call, fields: &[FieldPath]) -> Vec<FieldPath> {
    let allowed = &call.paths.recreate_only;
    let is_outside =
        |field: &&FieldPath| !allowed.is_empty() && !allowed.iter().any(|it| field.is_within(it));
    fields.iter().filter(is_outside).cloned().collect()
}

/// Why the server would refuse to create the replacement, if it would. It checks the name last, so
/// "already exists" says that all else is in order.
fn refusal_of_create<'s>(call: &Call, state: &'s State, live: &Live) -> Step<Option<&'s Status>> {
    let answer = state.answer(Question::DryRunCreate(replacement(call, live)?))?;
    Ok(answer.err().filter(|status| !status.is_already_exists()))
}

/// Whether a create would accept desired.
pub(in crate::plan) fn is_valid(call: &Call, state: &State, live: &Live) -> Step<bool> {
    Ok(rehearsal::fresh(call, state, live, 0)?.is_some()
        || refusal_of_create(call, state, live)?.is_none())
}

/// Fails unless the replacement can be expected to be created, once the live object has gone.
pub(in crate::plan) fn check_replacement(
    call: &Call,
    state: &State,
    live: &Live,
    fields: &[String],
) -> Step<()> {
    let object = call.target.to_string();
    let body = replacement(call, live)?;
    match refusal_of_create(call, state, live)? {
        Some(status) if refusal::is_held(&status.message) => {
            return fail(Error::HeldByOldObject {
                object,
                fields: fields.into(),
                message: status.message.clone(),
            });
        }
        Some(status) => return fail(call.target.refusal_error(status)),
        None => {}
    }
    check_cluster_ips(call, state, live, &body, fields)?;
    // What is stored has defaults and managedFields too, which can be several times the rest.
    if body.to_string().len() < held::MOST_BYTES / 8 {
        return Ok(());
    }
    let stored = rehearsal::fresh(call, state, live, 0)?.unwrap_or(body);
    match held::stored_size(&call.target, &stored) {
        bytes if bytes > held::MOST_BYTES => {
            fail(Error::TooLarge { object, bytes, limit: held::MOST_BYTES })
        }
        _ => Ok(()),
    }
}

/// Checks that no other Service has a fixed address of the replacement. A dry run takes the address
/// to be free, where the real create would fail.
fn check_cluster_ips(
    call: &Call,
    state: &State,
    live: &Live,
    body: &Value,
    fields: &[String],
) -> Step<()> {
    let target = &call.target;
    for address in held::cluster_ips(target, body) {
        let object = target.to_string();
        let message = format!("the clusterIP {address} is already allocated");
        let holds_it = |service: &Value| held::cluster_ips(target, service).contains(&address);
        if holds_it(&live.raw) {
            return fail(Error::HeldByOldObject { object, fields: fields.into(), message });
        }
        let entry = Target { namespace: None, ..target.beside::<IPAddress>(&address.to_string()) };
        let is_taken = match state.answer(Question::Get(Box::new(entry)))? {
            Ok(_) => true,
            Err(status) if refusal::is_gone(status) => false,
            // Up to 1.32 only the Services themselves tell.
            Err(_) => state
                .answers
                .if_allowed(Question::List("/api/v1/services".into()), target)?
                .is_some_and(|list| items(&list["items"]).any(holds_it)),
        };
        if is_taken {
            return fail(Error::Invalid { object, fields: vec!["spec.clusterIP".into()], message });
        }
    }
    Ok(())
}
