//! Gateway API. A route has conditions for each parent, a policy for each ancestor, and a Gateway for
//! each listener. Controllers leave entries behind, so only those that the spec asks for have a vote.

use serde_json::Value;

use super::{is_within, required, worst};
use crate::readiness::{
    Readiness, State,
    json::{Condition, items, lags, text_of},
    progressing, ready, words,
};

const GROUP: &str = "gateway.networking.k8s.io";
/// The reasons for a false condition that go away without anyone's help.
const PASSING: [&str; 5] = ["AddressNotAssigned", "NotReconciled", "Pending", "Unknown", "Waiting"];

pub(super) fn judge(group: &str, object: &Value) -> Option<Readiness> {
    let spec = &object["spec"];
    let status = &object["status"];
    let is_its_own = is_within(group, GROUP) || is_within(group, "gateway.networking.x-k8s.io");
    if status["parents"][0]["parentRef"].is_object()
        || (is_its_own && spec["parentRefs"].is_array())
    {
        Some(route(object))
    } else if status["ancestors"][0]["ancestorRef"].is_object() {
        of_entries(object, items(&status["ancestors"]).collect(), &["Accepted"])
    } else if !is_its_own {
        None
    } else if spec["listeners"].is_array() || status["listeners"].is_array() {
        gateway(object)
    } else if object["kind"] == "ReferenceGrant" {
        Some(ready("Exists", "it exists"))
    } else {
        status["conditions"].is_array().then(|| of_entry(object, status, &["Accepted"])).flatten()
    }
}

fn route(object: &Value) -> Readiness {
    let entries = || items(&object["status"]["parents"]);
    let of_reference = |wanted: &Value| {
        let is_for_it =
            |entry: &&Value| identity(object, &entry["parentRef"]) == identity(object, wanted);
        of_entries(object, entries().filter(is_for_it).collect(), &["Accepted"]).unwrap_or_else(
            || {
                progressing(
                    "NotYetReported",
                    format!("its parent {} has not answered yet", text_of(&wanted["name"])),
                )
            },
        )
    };
    let answer = match object["spec"]["parentRefs"].as_array() {
        Some(references) => worst(references.iter().map(of_reference)),
        None => of_entries(object, entries().collect(), &["Accepted"]),
    };
    answer.unwrap_or_else(|| progressing("NoParents", "it names no parent"))
}

/// A reference with its defaults filled in.
fn identity<'v>(route: &'v Value, reference: &'v Value) -> ([&'v str; 5], &'v Value) {
    let namespace = text_of(&route["metadata"]["namespace"]);
    let parts = [
        ("group", GROUP),
        ("kind", "Gateway"),
        ("namespace", namespace),
        ("name", ""),
        ("sectionName", ""),
    ];
    (parts.map(|(name, default)| reference[name].as_str().unwrap_or(default)), &reference["port"])
}

fn gateway(object: &Value) -> Option<Readiness> {
    const NEEDED: [&str; 2] = ["Accepted", "Programmed"];
    let entries = || items(&object["status"]["listeners"]);
    let of_listener = |wanted: &Value| {
        let entries = entries().filter(|entry| entry["name"] == wanted["name"]).collect();
        of_entries(object, entries, &[]).unwrap_or_else(|| {
            progressing(
                "NotYetReported",
                format!("its listener {} has no status yet", text_of(&wanted["name"])),
            )
        })
    };
    let listeners: Vec<Readiness> = match object["spec"]["listeners"].as_array() {
        Some(wanted) => wanted.iter().map(of_listener).collect(),
        None => of_entries(object, entries().collect(), &[]).into_iter().collect(),
    };
    worst(of_entry(object, &object["status"], &NEEDED).into_iter().chain(listeners))
}

/// An entry from an earlier generation has been superseded, if there is one from this.
fn of_entries(object: &Value, mut entries: Vec<&Value>, needed: &[&str]) -> Option<Readiness> {
    let is_current = |entry: &&Value| items(&entry["conditions"]).any(|it| !lags(object, it));
    if entries.iter().any(is_current) {
        entries.retain(is_current);
    }
    worst(entries.into_iter().filter_map(|entry| of_entry(object, entry, needed)))
}

fn of_entry(object: &Value, entry: &Value, needed: &[&str]) -> Option<Readiness> {
    let all = || items(&entry["conditions"]).map(Condition);
    let missing = needed.iter().filter(|type_| !all().any(|it| it.type_() == **type_));
    let missing =
        missing.map(|type_| required(object, Condition(&Value::Null), type_, State::Failed));
    let of_condition = |it: Condition<'_>| {
        let if_false =
            if PASSING.contains(&it.reason()) { State::Progressing } else { State::Failed };
        match it.type_() {
            // The Gateway works, without the listeners that are not valid.
            "Accepted" if it.reason() == "ListenersNotValid" && !lags(object, it.0) => {
                Some(it.tells(State::Failed))
            }
            "Accepted" | "Programmed" | "ResolvedRefs" => {
                Some(required(object, it, it.type_(), if_false))
            }
            _ if lags(object, it.0) => None,
            "Conflicted" | "PartiallyInvalid" => it.is(true).then(|| it.tells(State::Failed)),
            _ => words::objection_of(it),
        }
    };
    worst(all().filter_map(of_condition).chain(missing))
}
