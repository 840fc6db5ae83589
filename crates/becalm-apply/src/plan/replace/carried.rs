//! Keeps ignored values safe while an object is recreated.
//!
//! The old object is saved in a Secret before it is deleted. The replacement is created with a mark
//! that says that this Secret exists. Whichever call sees the mark removes the Secret, and then the
//! mark, so a restart at any point neither loses the values nor leaves them behind.

use kube::core::Status;
use serde_json::{Value, json};

use crate::{
    formats::{carried as format, steps},
    model::{Error, Target, refusal},
    plan::{Call, Phase, Question, State, Step, Write, fail, state::Live},
};

pub(super) fn is_wanted(call: &Call) -> bool {
    let options = &call.options;
    let keeps =
        options.recreate.as_ref().is_some_and(|it| it.keeps_ignored || options.set.is_some());
    keeps && !options.ignored.is_empty()
}

fn place(call: &Call) -> Box<Target> {
    Box::new(format::place(&call.target, &call.settings.home_namespace))
}

fn not_carried<T>(call: &Call, source: Error) -> Step<T> {
    fail(Error::NotCarried { object: call.target.to_string(), source: Box::new(source) })
}

fn refused<T>(call: &Call, status: &Status) -> Step<T> {
    not_carried(call, place(call).refusal_error(status))
}

/// The old object as it is saved. It has no managedFields, so every ignored value is carried over,
/// whoever had set it.
pub(super) fn snapshot(live: &Live) -> Value {
    let mut old = live.raw.clone();
    old.as_object_mut().map(|members| members.remove("status"));
    if let Some(Value::Object(metadata)) = old.get_mut("metadata") {
        metadata.retain(|name, _| !matches!(name.as_str(), "managedFields" | "resourceVersion"));
    }
    old
}

/// Desired, with the ignored values of the old object, and the mark.
pub(in crate::plan) fn replacement(call: &Call, old: &Value) -> Result<Value, Error> {
    let mut old = old.clone();
    // The operator that reads it may apply another version than the one that saved it.
    old["apiVersion"] = call.desired["apiVersion"].clone();
    let mut body = call.body(Some(&old))?;
    format::mark(&mut body);
    Ok(body)
}

pub(super) fn save(call: &Call, state: &State, live: &Live) -> Step<()> {
    // Values that could be written and not read back would be lost.
    if let Err(status) = state.answer(Question::Get(place(call)))?
        && !refusal::is_gone(status)
    {
        return refused(call, status);
    }
    let secret = format::write(&place(call), &snapshot(live));
    state
        .answer(saving(call, &place(call), secret)?)?
        .map_or_else(|it| refused(call, it), |_| Ok(()))
}

/// The write of a Secret that belongs to the recreate. It has the object's owner, and is a child of the
/// object's set, so that it goes if the object is no longer wanted.
pub(super) fn saving(call: &Call, place: &Target, mut secret: Value) -> Result<Write, Error> {
    if let Some(owner) = call.options.owner.as_ref().and_then(|owner| owner.reference.as_ref()) {
        let reference = json!({"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid});
        secret["metadata"]["ownerReferences"] = json!([reference]);
    }
    if let Some(set) = &call.options.set {
        set.membership.add_to(&mut secret, place)?;
        steps::name_child(&mut secret, &call.target);
    }
    Ok(Write::SaveSecret { place: Box::new(place.clone()), secret })
}

/// The old object, if one was saved.
pub(in crate::plan) fn read(call: &Call, state: &State) -> Step<Option<Value>> {
    if !is_wanted(call) {
        return Ok(None);
    }
    let has_deleted = matches!(state.phase, Phase::Deleted { .. });
    match state.answer(Question::Get(place(call)))?.map(format::read) {
        Ok(Some(old)) => Ok(Some(old)),
        Ok(None) => {
            not_carried(call, place(call).misuse("it is not in a format that is known here"))
        }
        // Saving checks the right to read the Secret. So without that right, nothing can have been
        // saved.
        Err(status) if refusal::is_gone(status) || (status.is_forbidden() && !has_deleted) => {
            Ok(None)
        }
        Err(status) => refused(call, status),
    }
}

/// Removes the Secret, if the object has the mark. The apply that follows removes the mark.
pub(in crate::plan) fn clean_up(call: &Call, state: &State, live: &Live) -> Step<()> {
    if format::is_marked(&live.raw)
        && let Err(status) = state.answer(Write::RemoveCarried { place: place(call) })?
        && !refusal::is_gone(status)
    {
        return refused(call, status);
    }
    Ok(())
}
