//! Asks the server what desired means, by a dry-run create under another name.
//!
//! The answer has today's defaults and all that admission does, and nothing of the live object's past.
//! It is asked for only when a write is due anyway.

use kube::core::Status;
use serde_json::{Value, json};

use crate::{
    formats::carried,
    kinds::{self, allocated},
    model::text,
    plan::{Call, Question, Request, State, Step, replace::recreate, state::Live},
};

/// Longer names keep their length, since some kinds allow only 52 characters.
const ROOM_FOR_A_SUFFIX: usize = 40;

/// What a create would store in place of `live`, or why the server refuses. It is `None` for a kind
/// whose content dictates its name. A second `round` shows what differs from create to create.
pub(in crate::plan) fn ask<'s>(
    call: &Call,
    state: &'s State,
    live: &Live,
    round: u8,
) -> Step<Option<Result<Value, &'s Status>>> {
    if kinds::has_dictated_name(&call.target) {
        return Ok(None);
    }
    let name = other_name(call, round);
    let mut body = recreate::replacement(call, live)?;
    carried::unmark(&mut body);
    body["metadata"]["name"] = json!(name);
    // The first answer is reused. The body may differ by now, since carried values and held ports
    // follow the live object.
    let earlier = state.answers.0.iter().find(|(request, _)| name_in(request) == Some(&name));
    let answer = match earlier {
        Some((_, answer)) => answer.as_ref().map_err(|status| &**status),
        None => {
            allocated::release_node_ports(&call.target, &mut body, &live.raw);
            state.answer(Question::DryRunCreate(body))?
        }
    };
    Ok(Some(answer.cloned().map(|mut created| {
        // The server and admission copy the name and the uid into other values.
        let uid = created["metadata"]["uid"].as_str().map(String::from);
        if let Some((uid, live_uid)) = uid.zip(live.metadata().uid.as_deref()) {
            replace_text(&mut created, &uid, live_uid);
        }
        replace_text(&mut created, &name, call.target.name());
        created
    })))
}

/// As [`ask`], for a caller that can do without the answer.
pub(in crate::plan) fn fresh(
    call: &Call,
    state: &State,
    live: &Live,
    round: u8,
) -> Step<Option<Value>> {
    Ok(ask(call, state, live, round)?.and_then(Result::ok))
}

/// Whether this call has asked already.
pub(in crate::plan) fn was_asked(call: &Call, state: &State) -> bool {
    state.answers.0.iter().any(|(request, _)| is_one(call, request))
}

/// Whether a request is this dry-run create, whose answer does not depend on the live object.
pub(in crate::plan) fn is_one(call: &Call, request: &Request) -> bool {
    name_in(request).is_some_and(|name| name != call.target.name())
}

fn name_in(request: &Request) -> Option<&str> {
    let Request::Ask(Question::DryRunCreate(body)) = request else { return None };
    body["metadata"]["name"].as_str()
}

/// A name that is free, and valid wherever the object's own is.
fn other_name(call: &Call, round: u8) -> String {
    let name = call.target.name();
    let letters = call.hash((name, round)).to_le_bytes().map(|byte| char::from(b'a' + byte % 26));
    let kept = name.len().min(ROOM_FOR_A_SUFFIX).max(name.len().saturating_sub(letters.len()));
    text::cut(name, kept).chars().chain(letters).collect()
}

fn replace_text(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::String(text) if text.contains(from) => *text = text.replace(from, to),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_text(item, from, to)),
        Value::Object(members) => members.values_mut().for_each(|it| replace_text(it, from, to)),
        _ => {}
    }
}
