//! Keeps the values of Secrets, and control characters, out of what a user reads.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::Value;

use crate::state::{members, text};

/// The shortest value that is withheld. One such as `1` or `on` would blot out ordinary text, and
/// gives nothing away.
const SHORTEST: usize = 3;

/// Every value that a Secret has had in any run. An operator may copy one into another object, or
/// print it.
#[derive(Default)]
pub(crate) struct Secrets(Mutex<BTreeSet<String>>);

impl Secrets {
    pub(crate) fn learn(&self, object: &Value) {
        let mut known = self.0.lock();
        for (_, value) in values(object) {
            known.insert(BASE64_STANDARD.encode(&value));
            known.extend(value.lines().map(|line| line.trim().to_owned()));
        }
        known.extend(
            members(&object["data"]).filter(|_| is_secret(object)).map(|(_, it)| text(it).into()),
        );
    }

    /// The text without any known value, and with each control character but a line feed escaped.
    pub(crate) fn withhold(&self, text: &str) -> String {
        let known = self.0.lock();
        let mut found: Vec<&String> =
            known.iter().filter(|it| it.len() >= SHORTEST && text.contains(*it)).collect();
        // A value that contains another must go first, or the rest of it would stay.
        found.sort_by_key(|value| std::cmp::Reverse(value.len()));
        let text = found.iter().fold(text.to_owned(), |text, it| text.replace(*it, "(withheld)"));
        text.lines().map(printable).collect::<Vec<_>>().join("\n")
    }
}

fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

/// The keys and decoded values of a Secret. Any other object has none.
pub(crate) fn values(object: &Value) -> Vec<(&str, String)> {
    if !is_secret(object) {
        return Vec::new();
    }
    let decoded = members(&object["data"]).map(|(key, value)| {
        let bytes = BASE64_STANDARD.decode(text(value)).unwrap_or_default();
        (key.as_str(), String::from_utf8(bytes).unwrap_or_else(|_| text(value).into()))
    });
    let plain = members(&object["stringData"]).map(|(key, it)| (key.as_str(), text(it).into()));
    decoded.chain(plain).collect()
}

/// One line that cannot move a terminal's cursor.
pub(crate) fn printable(text: &str) -> String {
    let escape =
        |it: char| if it.is_control() { it.escape_default().to_string() } else { it.into() };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_withheld_in_plain_in_base64_and_line_by_line() {
        let secrets = Secrets::default();
        secrets.learn(&json!({"apiVersion": "v1", "kind": "Secret",
            "data": {"a": "aHVudGVyMg=="}, "stringData": {"b": "hunter2-more\nsecond"}}));
        secrets.learn(&json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "public"}}));
        assert_eq!(
            secrets.withhold("hunter2-more aHVudGVyMg== public\n\u{1b}[2J second"),
            "(withheld) (withheld) public\n\\u{1b}[2J (withheld)"
        );
    }
}
