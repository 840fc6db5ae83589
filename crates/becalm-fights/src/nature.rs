//! Tells what sort of change one field has had.

use serde_json::Value;

/// A number under a name that holds one of these tells how far some work has come.
const MEASURES: [&str; 12] = [
    "active",
    "available",
    "completed",
    "done",
    "pending",
    "percent",
    "processed",
    "progress",
    "ready",
    "remaining",
    "replicas",
    "succeeded",
];
const VERSIONS: [&str; 2] = ["image", "controller-revision-hash"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Nature {
    Time,
    Counter,
    /// The same items, or the same words of a text, in another order.
    Order,
    /// A step of a rollout, a scaling or some other work.
    Progress,
    /// Any other value has replaced the old one.
    Replaced,
    AddedOrRemoved,
}

impl Nature {
    /// Whether such a change leaves the meaning of its object as it was.
    pub(crate) fn is_idle(self) -> bool {
        matches!(self, Self::Time | Self::Counter | Self::Order)
    }

    /// `name` is that of the field, or of the list that it is an item of.
    pub(crate) fn of(name: &str, before: Option<&Value>, after: Option<&Value>) -> Self {
        let is_measure = || {
            let name = name.to_lowercase();
            MEASURES.iter().any(|it| name.contains(it)) && !name.ends_with("seconds")
        };
        let (before, after) = match (before, after) {
            (Some(before), Some(after)) => (before, after),
            _ if before.or(after).is_some_and(Value::is_number) && is_measure() => {
                return Self::Progress;
            }
            _ => return Self::AddedOrRemoved,
        };
        if VERSIONS.contains(&name) {
            return Self::Progress;
        }
        let (Some(old), Some(new)) = (scalar(before), scalar(after)) else { return Self::Replaced };
        if has_a_time(&old) && has_a_time(&new) && is_alike_but_for_digits(&old, &new) {
            Self::Time
        } else if words(&old) == words(&new) && !is_a_fraction(&new) {
            Self::Order
        } else if !is_alike_but_for_digits(&old, &new) {
            Self::Replaced
        } else if is_measure() || is_a_fraction(&new) {
            Self::Progress
        } else {
            Self::Counter
        }
    }
}

fn scalar(value: &Value) -> Option<String> {
    value.as_str().map(String::from).or_else(|| value.as_number().map(ToString::to_string))
}

/// The text with `0` for each number, its decimals included.
fn shape(text: &str) -> String {
    let mut shape = String::new();
    for letter in text.chars() {
        if !letter.is_ascii_digit() {
            shape.push(letter);
        } else if shape.ends_with("0.") {
            shape.pop();
        } else if !shape.ends_with('0') {
            shape.push('0');
        }
    }
    shape
}

fn is_alike_but_for_digits(one: &str, other: &str) -> bool {
    shape(one) == shape(other)
}

/// Whether the text has a time of day, or a Unix time of these decades in seconds or a smaller
/// unit.
fn has_a_time(text: &str) -> bool {
    let is_unix_time = |digits: &str| {
        matches!(digits.len(), 10 | 13 | 16 | 19) && ("15".."22").contains(&&digits[..2])
    };
    shape(text).contains("0:0:0") || text.split(|it: char| !it.is_ascii_digit()).any(is_unix_time)
}

fn is_a_fraction(text: &str) -> bool {
    let shape = shape(text);
    ["0/0", "0 of 0", "0 out of 0", "0%"].iter().any(|it| shape.contains(it))
}

fn words(text: &str) -> Vec<&str> {
    let is_between = |it: char| it.is_whitespace() || ",;[]{}\"".contains(it);
    let mut words: Vec<&str> = text.split(is_between).filter(|it| !it.is_empty()).collect();
    words.sort_unstable();
    words
}

#[test]
fn times_counters_orders_and_progress_are_told_apart() {
    use Nature::*;
    use serde_json::json;

    for (name, before, after, expected) in [
        ("at", json!("2026-01-01T00:00:01Z"), json!("2026-01-01T00:00:01.5Z"), Time),
        ("at", json!("2026-01-01 00:01:02"), json!("2026-01-01 00:02:01"), Time),
        ("readyAt", json!(1_790_000_000), json!(1_790_000_000.25), Time),
        ("message", json!("synced at 12:00:01"), json!("synced at 12:00:02"), Time),
        ("message", json!("synced at 12:00:01"), json!("failed at 12:00:02"), Replaced),
        ("passes", json!(12), json!(21), Counter),
        ("message", json!("attempt 9"), json!("attempt 10"), Counter),
        ("hosts", json!("a,b,c"), json!("c,a,b"), Order),
        ("config", json!(r#"{"a":1,"b":2}"#), json!(r#"{"b":2,"a":1}"#), Order),
        ("minReadySeconds", json!(1), json!(2), Counter),
        ("readyReplicas", json!(1), json!(2), Progress),
        ("message", json!("2 of 3 pods"), json!("3 of 2 pods"), Progress),
        ("image", json!("a"), json!("b"), Progress),
        ("ready", json!(true), json!(false), Replaced),
        ("token", json!("k3Fz"), json!("Qp7a"), Replaced),
    ] {
        assert_eq!(Nature::of(name, Some(&before), Some(&after)), expected, "{before} {after}");
    }
}
