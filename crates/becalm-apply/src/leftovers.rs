//! Finds the members that an apply leaves beside ours, though the two exclude each other.
//!
//! The schema does not say which members are alternatives, and the server's refusal reads like one
//! for an immutable field.

use kube::core::Status;
use serde_json::{Value, json};

use crate::{Target, refusal};

const HANDLERS: [&str; 5] = ["exec", "grpc", "httpGet", "sleep", "tcpSocket"];

pub(crate) struct Leftover {
    /// As managedFields spell it.
    pub(crate) steps: Vec<String>,
    /// For people.
    pub(crate) path: String,
}

/// The leftovers in the places that the server complains of.
pub(crate) fn find(
    target: &Target,
    desired: &Value,
    live: &Value,
    status: &Status,
) -> Vec<Leftover> {
    let group = target.group();
    let mut found = Vec::new();
    if !group.contains('.') || group.ends_with(".k8s.io") {
        let root = Leftover { steps: Vec::new(), path: String::new() };
        walk(target.kind(), desired, live, &root, status, &mut found);
    }
    found
}

/// Whether what is wanted in a place named `parent` rules out this other member there.
fn excludes(parent: &str, wanted: &Value, member: &str) -> bool {
    let has = |name: &str| !wanted[name].is_null();
    let one_of = |names: &[&str]| names.contains(&member) && names.iter().any(|name| has(name));
    let only_with =
        |name: &str, kind: &str| member == name && has("type") && wanted["type"] != kind;
    match parent {
        "strategy" | "updateStrategy" => only_with("rollingUpdate", "RollingUpdate"),
        "seccompProfile" | "appArmorProfile" => only_with("localhostProfile", "Localhost"),
        "livenessProbe" | "readinessProbe" | "startupProbe" | "postStart" | "preStop" => {
            one_of(&HANDLERS)
        }
        "env" => one_of(&["value", "valueFrom"]),
        "valueFrom" | "volumes" => true,
        "clientConfig" => one_of(&["service", "url"]),
        "defaultBackend" => one_of(&["resource", "service"]),
        "spec" => one_of(&["maxUnavailable", "minAvailable"]),
        _ => false,
    }
}

fn walk(
    parent: &str,
    desired: &Value,
    live: &Value,
    at: &Leftover,
    status: &Status,
    found: &mut Vec<Leftover>,
) {
    let then = |step: String, text: String| Leftover {
        steps: at.steps.iter().cloned().chain([step]).collect(),
        path: format!("{}{text}", at.path),
    };
    match (desired, live) {
        (Value::Object(_), Value::Object(members)) => {
            for (name, stored) in members {
                let below = then(format!("f:{name}"), format!(".{name}"));
                if !desired[name].is_null() {
                    walk(name, &desired[name], stored, &below, status, found);
                } else if excludes(parent, desired, name) && is_blamed(parent, status) {
                    found.push(below);
                }
            }
        }
        // Every list on the way to such a place is keyed by name.
        (Value::Array(wanted), Value::Array(stored)) => {
            for item in wanted {
                let Some(name) = item["name"].as_str() else { continue };
                if let Some(partner) = stored.iter().find(|other| other["name"] == name) {
                    let below =
                        then(format!("k:{}", json!({"name": name})), format!("[name={name:?}]"));
                    walk(parent, item, partner, &below, status, found);
                }
            }
        }
        _ => {}
    }
}

fn is_blamed(parent: &str, status: &Status) -> bool {
    refusal::causes(status).any(|cause| cause.field.split(['.', '[']).any(|step| step == parent))
}

/// The refused fields that are empty in desired and absent in live. The server drops them on
/// storing, but not before it checks that they have not changed.
pub(crate) fn refused_empties(desired: &Value, live: &Value, status: &Status) -> Vec<String> {
    let is_empty = |value: &Value| *value == json!({}) || *value == json!([]);
    refusal::unchangeable_fields(status)
        .map(|field| format!("/{}", field.replace('.', "/")))
        .filter(|at| desired.pointer(at).is_some_and(is_empty) && live.pointer(at).is_none())
        .collect()
}
