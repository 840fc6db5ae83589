//! Whether a server-side apply of a status would change anything, by what managedFields show.

use serde_json::{Map, Value, json};

/// Leaves out the members that are null, as serde writes a `None`. An apply would own them.
pub(crate) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The manager's part of the field set of the status, or null.
fn owned<'l>(live: &'l Value, manager: &str) -> &'l Value {
    let mut entries = items(&live["metadata"]["managedFields"]);
    let ours = entries.find(|it| {
        it["manager"] == manager && it["operation"] == "Apply" && it["subresource"] == "status"
    });
    ours.map_or(&Value::Null, |it| &it["fieldsV1"]["f:status"])
}

/// Whether this manager's last apply of the status had these values, and nobody has changed them
/// since.
pub(crate) fn is_in_place(status: &Value, live: &Value, manager: &str) -> bool {
    live["metadata"]["managedFields"][0].is_object()
        && matches(status, &live["status"], owned(live, manager))
}

/// Whether the stored status has been written for a generation after this one, in a part that the apply
/// would change or remove. A status from a backup can name a generation that the object has never had.
pub(crate) fn is_overtaken(
    status: &Value,
    live: &Value,
    manager: &str,
    generation: Option<i64>,
) -> bool {
    let stored = &live["status"];
    let owned = owned(live, manager);
    let owns_whole_list = owned["f:conditions"].as_object().is_some_and(Map::is_empty);
    let is_ours = |it: &&Value| {
        owns_whole_list
            || owned["f:conditions"][format!("k:{}", json!({"type": it["type"]}))].is_object()
            || items(&status["conditions"]).any(|ours| ours["type"] == it["type"])
    };
    let whole =
        status.get("observedGeneration").or(owned.get("f:observedGeneration")).map(|_| stored);
    items(&stored["conditions"]).filter(is_ours).chain(whole).any(|it| {
        let observed = it["observedGeneration"].as_i64();
        observed > generation && observed <= live["metadata"]["generation"].as_i64()
    })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Whether an apply of `wanted` would leave `stored` as it is. `owned` is our part of the field set
/// at this place, or null if we own nothing here.
fn matches(wanted: &Value, stored: &Value, owned: &Value) -> bool {
    let mut inside =
        owned.as_object().into_iter().flat_map(Map::iter).filter(|(key, _)| *key != ".").peekable();
    match (wanted, inside.peek().is_some()) {
        // An empty keyed list or map leaves no trace in managedFields.
        _ if owned.is_null() => is_hollow(wanted),
        (_, false) => {
            is_equal(wanted, stored)
                || (wanted.as_object().is_some_and(Map::is_empty) && stored.is_object())
        }
        (Value::Object(members), true) => {
            inside.all(|(key, _)| {
                key.strip_prefix("f:").is_some_and(|name| members.contains_key(name))
            }) && members
                .iter()
                .all(|(name, it)| matches(it, &stored[name], &owned[format!("f:{name}")]))
        }
        (Value::Array(all), true) => {
            inside.clone().count() == all.len()
                && inside.all(|(key, owned)| has_item(key, wanted, stored, owned))
        }
        _ => false,
    }
}

/// Whether both lists have the item of this key, and it matches.
fn has_item(key: &str, wanted: &Value, stored: &Value, owned: &Value) -> bool {
    let Some(Ok(key_value)) = key.get(2..).map(serde_json::from_str::<Value>) else { return false };
    let has_key = |item: &&Value| match key_value.as_object().filter(|_| key.starts_with("k:")) {
        Some(members) => members.iter().all(|(name, value)| item[name] == *value),
        None => **item == key_value,
    };
    let found = items(wanted).find(has_key).zip(items(stored).find(has_key));
    found.is_some_and(|(wanted, stored)| matches(wanted, stored, owned))
}

fn is_hollow(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|it| it.values().all(is_hollow))
}

/// A built-in kind stores nothing for an empty value, and a number may be spelled otherwise.
fn is_equal(wanted: &Value, stored: &Value) -> bool {
    match (wanted, stored) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
            one.as_f64() == other.as_f64()
        }
        (_, Value::Null) => {
            wanted.is_null()
                || is_hollow(wanted)
                || *wanted == ""
                || *wanted == 0
                || *wanted == false
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| is_equal(a, b))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.keys().chain(other.keys()).all(|name| is_equal(&wanted[name], &stored[name]))
        }
        _ => wanted == stored,
    }
}
