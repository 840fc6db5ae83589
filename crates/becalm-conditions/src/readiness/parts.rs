//! Finds the phases in a custom resource's status: its own, and those of its parts and operations.

use serde_json::{Map, Value};

use super::{Readiness, State, json::items, progressing, words};

const PHASE_WORDS: [&str; 4] = ["phase", "state", "status", "health"];
const MOST_DEPTH: usize = 6;
/// The first word of each pair names what is to be, and the second what is.
const WANTED_AND_PRESENT: [(&str, &str); 5] = [
    ("desired", "current"),
    ("desired", "actual"),
    ("target", "current"),
    ("update", "current"),
    ("proposed", "active"),
];

fn is_a_phase(field: &str) -> bool {
    words::split(field).last().is_some_and(|word| PHASE_WORDS.contains(&word.as_str()))
}

pub(super) fn is_about_the_past(field: &str) -> bool {
    words::split(field)
        .iter()
        .any(|word| matches!(word.as_str(), "history" | "previous" | "events"))
}

/// The phases that speak of the whole object, each with its field.
pub(super) fn own_phases(object: &Value) -> Vec<(&str, &str)> {
    let status = &object["status"];
    let mut phases: Vec<(&str, &str)> =
        status.as_str().map(|it| ("status", it)).into_iter().collect();
    phases.extend(PHASE_WORDS.iter().filter_map(|field| Some((*field, status[field].as_str()?))));
    if !phases.is_empty() {
        return phases;
    }
    // The phase may be named after the kind, as in `clusterState`, or stand in an object that is so named.
    let kind = words::split(object["kind"].as_str().unwrap_or_default());
    let is_of_the_whole = |field: &str| {
        let is_known = |word: &String| {
            ["cluster", "current", "overall", "result"].contains(&word.as_str())
                || PHASE_WORDS.contains(&word.as_str())
                || kind.iter().any(|it| it.starts_with(word.as_str()))
        };
        words::split(field).iter().all(is_known)
    };
    for (field, value) in
        status.as_object().into_iter().flatten().filter(|(field, _)| is_of_the_whole(field))
    {
        phases.extend(value.as_str().filter(|_| is_a_phase(field)).map(|it| (field.as_str(), it)));
        phases
            .extend(PHASE_WORDS.iter().filter_map(|inner| Some((*inner, value[inner].as_str()?))));
    }
    phases
}

/// Whether the status has the marks of something that runs to an end.
pub(super) fn has_begun_a_task(object: &Value) -> bool {
    let mut fields = object["status"]
        .as_object()
        .into_iter()
        .flatten()
        .flat_map(|(field, _)| words::split(field));
    fields.any(|word| {
        matches!(word.as_str(), "start" | "started" | "progress" | "attempts" | "finished")
    })
}

/// Finds a part that is not done, or a value that is asked for and not reached. The result is at
/// most "progressing": a finished part does not make the whole ready, and a failed one may be tried
/// again.
pub(super) fn unfinished(status: &Value) -> Option<Readiness> {
    find(status.as_object()?, 0)
}

fn find(members: &Map<String, Value>, depth: usize) -> Option<Readiness> {
    let mut current =
        members.iter().filter(|(field, _)| *field != "conditions" && !is_about_the_past(field));
    current.find_map(|(field, value)| match value {
        // The object's own phase is judged apart.
        Value::String(_) if depth == 0 && PHASE_WORDS.contains(&field.as_str()) => None,
        Value::String(phase) if is_a_phase(field) => {
            let is_unfinished =
                matches!(words::state_of_phase(phase), Some(State::Failed | State::Progressing));
            is_unfinished
                .then(|| progressing(phase, format!("a part of it has the {field} {phase}")))
        }
        _ => not_reached(members, field, value).or_else(|| {
            let mut parts = items(value).chain([value]).filter_map(Value::as_object);
            parts.find_map(|part| (depth < MOST_DEPTH).then(|| find(part, depth + 1))?)
        }),
    })
}

/// Compares a field such as `desiredVersion` with its `currentVersion`. Of two objects, the members that
/// only one has tell nothing, unless the present one is empty.
fn not_reached(members: &Map<String, Value>, field: &str, wanted: &Value) -> Option<Readiness> {
    let present = WANTED_AND_PRESENT.iter().find_map(|(to_be, is)| {
        let name = format!("{is}{}", field.strip_prefix(to_be)?);
        members.get_key_value(&name)
    });
    // Such a pair may also hold the time at which each was set, and those times always differ.
    let is_a_time = || {
        words::split(field).iter().any(|word| matches!(word.as_str(), "at" | "time" | "timestamp"))
    };
    let (name, _) = present.filter(|(_, present)| differ(wanted, present, 0) && !is_a_time())?;
    Some(progressing("NotReached", format!("its {name} is not its {field} yet")))
}

fn differ(wanted: &Value, present: &Value, depth: usize) -> bool {
    match (wanted, present) {
        (Value::Object(wanted), Value::Object(present)) if depth < MOST_DEPTH => {
            wanted.is_empty() != present.is_empty()
                || wanted.iter().any(|(name, it)| {
                    present.get(name).is_some_and(|other| differ(it, other, depth + 1))
                })
        }
        (Value::String(wanted), Value::String(present)) => !wanted.is_empty() && wanted != present,
        (Value::Number(wanted), Value::Number(present)) => wanted != present,
        _ => false,
    }
}
