//! Tells whether a write whose answer was lost has been stored.
//!
//! A write that is bound to one version can only have made the very next one. So if someone else has made
//! that, ours was not stored, and no longer can be.

use serde_json::Value;

/// The server's name for a writer that sends neither a field manager nor a user agent. kube sends
/// neither by default.
const NAMELESS: &str = "unknown";
/// The server adds these entries of managedFields by itself, during anyone's write.
const MADE_UP: [&str; 2] = ["ancient-changes", "before-first-apply"];

/// A write that was sent, as the object before and after our change.
pub(crate) struct Sent {
    pub(crate) base: Value,
    pub(crate) changed: Value,
}

impl Sent {
    pub(crate) fn version(&self) -> Option<&str> {
        self.base["metadata"]["resourceVersion"].as_str()
    }

    /// Whether the version after the base is sure to be another's. It has to lack our change, and since
    /// admission can rewrite a change, its managedFields have to show another writer too.
    pub(crate) fn was_overtaken_by(&self, next: &Value, manager: Option<&str>) -> bool {
        let is_ours = |entry: &Value| entry["manager"] == manager.unwrap_or(NAMELESS);
        let is_made_up = |entry: &&Value| MADE_UP.iter().any(|name| entry["manager"] == *name);
        let is_as_before = |entry: &&Value| {
            let parts = ["manager", "operation", "subresource", "time"];
            entries(&self.base).any(|old| parts.iter().all(|part| old[part] == entry[part]))
        };
        let writers: Vec<&Value> =
            entries(next).filter(|it| !is_as_before(it) && !is_made_up(it)).collect();
        entries(&self.base).next().is_some()
            && !writers.is_empty()
            && !writers.into_iter().any(is_ours)
            && lacks_change(&self.base, &self.changed, next)
    }
}

fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["managedFields"].as_array().into_iter().flatten()
}

fn lacks_change(before: &Value, after: &Value, next: &Value) -> bool {
    match (before, after) {
        _ if before == after => false,
        (Value::Object(old), Value::Object(new)) => old
            .keys()
            .chain(new.keys())
            .any(|name| lacks_change(&before[name], &after[name], &next[name])),
        _ => next != after,
    }
}

#[test]
fn only_another_managers_write_of_something_else_rules_ours_out() {
    use serde_json::json;

    let object = |count: u8, managers: &[(&str, u8)]| {
        let entries: Value =
            managers.iter().map(|(name, time)| json!({"manager": name, "time": time})).collect();
        json!({"metadata": {"managedFields": entries}, "count": count})
    };
    let sent = Sent { base: object(0, &[("them", 1)]), changed: object(1, &[("them", 1)]) };
    for (next, is_overtaken) in [
        (object(0, &[("them", 2)]), true),
        (object(9, &[("them", 1), ("others", 2)]), true),
        (object(1, &[("them", 2)]), false),
        (object(9, &[("them", 1)]), false),
        (object(9, &[("them", 1), ("us", 2)]), false),
        (object(9, &[("ancient-changes", 1)]), false),
    ] {
        assert_eq!(sent.was_overtaken_by(&next, Some("us")), is_overtaken, "{next}");
    }
}
