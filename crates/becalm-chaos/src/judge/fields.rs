//! Turns an object into the flat list of fields on which two runs should agree.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::state::{
    CLAIMS, CRDS, JOBS, Key, State, is_terminating, is_the_control_planes, items, members, text,
};

/// The steps from an object to one of its values. A step into a list is in brackets.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Path(pub(super) Vec<String>);

pub(super) type Fields = BTreeMap<Path, String>;

/// These annotations tell how an object got to its state, and not what the state is.
/// Each stands for all that begin so.
const HISTORY: [&str; 6] = [
    "becalm.rs/sets-",
    "becalm.rs/stamp",
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "kubernetes.io/service-account.uid",
];

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, step) in self.0.iter().enumerate() {
            let dot = if index == 0 || step.starts_with('[') { "" } else { "." };
            write!(f, "{dot}{step}")?;
        }
        Ok(())
    }
}

/// Whether the object is compared at all. Of what controllers make, users care for pods and claims.
pub(super) fn is_compared(key: &Key, object: &Value) -> bool {
    match key.resource.as_str() {
        CLAIMS => true,
        CRDS => false,
        // A Job's pods come and go with its retries, and a finished Job goes when its time is up.
        "pods" => object["metadata"]["labels"]["batch.kubernetes.io/job-name"].is_null(),
        JOBS if !object["spec"]["ttlSecondsAfterFinished"].is_null() => {
            !is_finished(object) && !is_the_control_planes(object)
        }
        _ => !is_the_control_planes(object),
    }
}

pub(crate) fn is_finished(job: &Value) -> bool {
    let is_final = |it: &Value| it["type"] == "Complete" || it["type"] == "Failed";
    items(&job["status"]["conditions"]).any(|it| is_final(it) && it["status"] == "True")
}

/// The fields of an object that do not depend on the way by which it came to rest.
pub(super) fn at_rest(key: &Key, object: &Value, state: &State) -> Fields {
    let metadata = &object["metadata"];
    let owners = || items(&metadata["ownerReferences"]);
    let mut view = if key.resource == "pods" && is_the_control_planes(object) {
        // The rest of such a pod is its workload's template, which is compared there.
        let images: Vec<&Value> =
            items(&object["spec"]["containers"]).map(|it| &it["image"]).collect();
        let owners: Vec<&Value> = owners().map(|owner| &owner["kind"]).collect();
        json!({"metadata": {"ownerReferences": owners}, "spec": {"images": images}})
    } else {
        let owners =
            owners().map(|owner| format!("{}/{}", text(&owner["kind"]), text(&owner["name"])));
        let is_state = |(name, _): &(&String, &Value)| {
            key.resource != CLAIMS && !HISTORY.iter().any(|start| name.starts_with(start))
        };
        let annotations: BTreeMap<&String, &Value> =
            members(&metadata["annotations"]).filter(is_state).collect();
        let mut view = object.clone();
        view["metadata"] = json!({"labels": metadata["labels"], "annotations": annotations,
            "finalizers": metadata["finalizers"], "ownerReferences": owners.collect::<Vec<String>>()});
        view
    };
    view["metadata"]["deletionTimestamp"] = json!(is_terminating(object).then_some("set"));
    view["status"] = match key.resource.as_str() {
        "pods" => json!({"phase": object["status"]["phase"]}),
        _ if state.is_custom(key) => status(&object["status"], &metadata["generation"]),
        _ => Value::Null,
    };
    let mut fields = flatten(&view);
    fields.retain(|path, value| path.0 != ["spec", "nodeName"] && !is_a_time(value));
    fields
}

/// A status without what tells of the past: the reasons of conditions, and the number of a
/// generation. Operators add some conditions only when they first turn true, so false is as absent.
fn status(value: &Value, generation: &Value) -> Value {
    let member = |(name, value): (&String, &Value)| {
        let value = match name.as_str() {
            "observedGeneration" => json!(if value == generation { "current" } else { "stale" }),
            "conditions" if value.is_array() => {
                let set = items(value).filter(|it| it["status"] != "False");
                set.map(|it| json!({"type": it["type"], "status": it["status"]})).collect()
            }
            _ => status(value, generation),
        };
        (name.clone(), value)
    };
    match value {
        Value::Object(object) => object.iter().map(member).collect(),
        Value::Array(list) => list.iter().map(|item| status(item, generation)).collect(),
        _ => value.clone(),
    }
}

/// A time may be there in one run only, such as that of the last error. Python leaves the zone out.
fn is_a_time(value: &str) -> bool {
    value.get(..19).is_some_and(|start| format!("{start}Z").parse::<Timestamp>().is_ok())
}

/// The order of a list does not count, since an operator may fill it from a hash map.
pub(super) fn flatten(value: &Value) -> Fields {
    let below = |step: String, fields: Fields| {
        fields
            .into_iter()
            .map(move |(path, value)| (Path([vec![step.clone()], path.0].concat()), value))
    };
    match value {
        Value::Null => Fields::new(),
        Value::Object(object) => {
            object.iter().flat_map(|(name, it)| below(name.clone(), flatten(it))).collect()
        }
        Value::Array(list) if list.iter().all(Value::is_object) => {
            let mut entries: Vec<(Fields, &Value)> =
                list.iter().map(|it| (flatten(it), it)).collect();
            entries.sort_by(|one, other| one.0.cmp(&other.0));
            let key = list_key(list);
            let entry = |(index, (fields, item)): (usize, (Fields, &Value))| match key {
                Some(key) => below(format!("[{key}={}]", text(&item[key])), fields),
                None => below(format!("[{index}]"), fields),
            };
            entries.into_iter().enumerate().flat_map(entry).collect()
        }
        Value::Array(list) => {
            let mut texts: Vec<String> = list.iter().map(scalar).collect();
            texts.sort();
            Fields::from([(Path::default(), texts.join(", "))])
        }
        _ => Fields::from([(Path::default(), scalar(value))]),
    }
}

/// The member that tells the items of a list apart, if there is one.
fn list_key(list: &[Value]) -> Option<&'static str> {
    ["name", "type"].into_iter().find(|key| {
        let values: std::collections::BTreeSet<&str> =
            list.iter().filter_map(|it| it[key].as_str()).collect();
        values.len() == list.len()
    })
}

fn scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(generation: u32, status: Value) -> Fields {
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "sites.example.com"}});
        let object =
            json!({"metadata": {"generation": generation, "uid": generation}, "status": status});
        at_rest(&Key::new("sites.example.com", "", "a"), &object, &State::of([crd]))
    }

    #[test]
    fn the_way_to_a_status_does_not_count() {
        let ready = |reason: &str| json!({"type": "Ready", "status": "True", "reason": reason});
        let plain = site(1, json!({"observedGeneration": 1, "conditions": [ready("Created")]}));
        let recovered = json!({"observedGeneration": 4, "failedAt": "2026-01-02 03:04:05.678",
            "conditions": [{"type": "Degraded", "status": "False"}, ready("Repaired")]});
        assert_eq!(site(4, recovered), plain);
        assert_ne!(site(2, json!({"observedGeneration": 1, "conditions": [ready("")]})), plain);
        assert_ne!(site(1, json!({"observedGeneration": 1, "conditions": []})), plain);
    }

    #[test]
    fn a_list_is_compared_by_its_items_in_any_order() {
        let one = json!({"env": [{"name": "A", "value": "1"}, {"name": "B"}], "to": [{"x": 1}, {"x": 2}]});
        let other = json!({"env": [{"name": "B"}, {"name": "A", "value": "2"}], "to": [{"x": 2}, {"x": 1}]});
        let one = flatten(&one);
        let other = flatten(&other);
        let differing = one.keys().chain(other.keys()).filter(|it| one.get(it) != other.get(it));
        assert_eq!(differing.map(Path::to_string).collect::<Vec<_>>(), ["env[name=A].value"; 2]);
    }
}
