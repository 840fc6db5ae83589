//! The result of a comparison.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use serde_json::{Value, json};

use super::doubt::{Doubt, Doubts};
use crate::fieldpath::FieldPath;

const SHOWN_CHARACTERS: usize = 120;

/// What a write would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// Nothing would change.
    Same,
    /// The content would stay, but the manager would own other fields. Apply it, though there is no
    /// change to report. Otherwise a later apply could not remove those fields.
    OwnershipOnly,
    /// Content would change; see [`Diff::changes`].
    Drift,
    /// There is no telling; see [`Diff::doubts`].
    Unknown,
}

/// How a field would change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    /// Live lacks the field.
    Added,
    /// The field would be removed.
    Removed,
    /// The field would have another value.
    Changed,
    /// The items of this list would be in another order. The values are the lists of their keys.
    Reordered,
}

/// One field that would change.
///
/// ```
/// use serde_json::json;
///
/// let map = |value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": value}});
/// let diff = becalm_eq::equivalent(&map("2"), &map("1"))?;
/// let change = &diff.changes()[0];
/// assert_eq!((change.path(), change.wanted()), ("data.a", Some(&json!("2"))));
/// # Ok::<(), becalm_eq::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Change {
    pub(crate) kind: ChangeKind,
    pub(crate) path: FieldPath,
    pub(crate) texts: Texts,
    pub(crate) live: Option<Value>,
    pub(crate) wanted: Option<Value>,
    /// The value for the JSON patch, if that differs from `wanted`, as a Secret's does.
    pub(crate) patch_value: Option<Value>,
    pub(crate) owners: Arc<[String]>,
}

/// A path's two spellings. They are made on request, since each repeats the keys above it.
#[derive(Clone, Default)]
pub(crate) struct Texts {
    path: OnceLock<String>,
    pointer: OnceLock<String>,
}

/// Both texts follow from the path, so they play no part in a comparison of changes.
impl PartialEq for Texts {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Change {
    /// How the field would change.
    pub fn kind(&self) -> ChangeKind {
        self.kind
    }

    /// The path with list items by key, such as `spec.containers[name=app].image`.
    pub fn path(&self) -> &str {
        self.texts.path.get_or_init(|| self.path.to_string())
    }

    /// As [`path`](Self::path), to test against other paths or to follow through an object.
    pub fn field_path(&self) -> &FieldPath {
        &self.path
    }

    /// The JSON pointer: into live, or into the result for an added list item.
    pub fn pointer(&self) -> &str {
        self.texts.pointer.get_or_init(|| self.path.pointer())
    }

    /// The value now. A Secret's values read `"<redacted>"`.
    pub fn live(&self) -> Option<&Value> {
        self.live.as_ref()
    }

    /// The value after the write, defaults included. A Secret's values read `"<redacted>"`, and a
    /// Service's second address, which the server has yet to pick, reads `"<allocated>"`.
    pub fn wanted(&self) -> Option<&Value> {
        self.wanted.as_ref()
    }

    /// The manager that owns the field now; of several, one that is not you. A default has none, and
    /// neither has a field that someone removed.
    pub fn owner(&self) -> Option<&str> {
        self.owners().next()
    }

    /// Every manager that owns the field, or a part of it.
    pub fn owners(&self) -> impl Iterator<Item = &str> {
        self.owners.iter().map(String::as_str)
    }

    fn operation(&self) -> Value {
        let op = match self.kind {
            ChangeKind::Removed => return json!({"op": "remove", "path": self.path.pointer()}),
            ChangeKind::Added => "add",
            ChangeKind::Changed | ChangeKind::Reordered => "replace",
        };
        json!({"op": op, "path": self.path.pointer(), "value": self.patch_value.as_ref().or(self.wanted())})
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [live, wanted] = [self.live(), self.wanted()]
            .map(|value| value.map_or("(none)".into(), Value::to_string));
        // Long values are shown from shortly before the place where they part.
        let common = live.chars().zip(wanted.chars()).take_while(|(a, b)| a == b).count();
        let skip =
            if common > SHOWN_CHARACTERS * 3 / 4 { common - SHOWN_CHARACTERS / 4 } else { 0 };
        let label = if self.kind == ChangeKind::Reordered { "order " } else { "" };
        write!(f, "{}: {label}{} -> {}", self.path, excerpt(&live, skip), excerpt(&wanted, skip))?;
        self.owner().map_or(Ok(()), |owner| write!(f, " (set by {owner})"))
    }
}

fn excerpt(text: &str, skip: usize) -> String {
    let mut rest = text.chars().skip(skip);
    let shown: String = rest.by_ref().take(SHOWN_CHARACTERS).collect();
    let dots = |cut: bool| if cut { "..." } else { "" };
    [dots(skip > 0), &shown, dots(rest.next().is_some())].concat()
}

impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Change")
            .field("kind", &self.kind)
            .field("path", &self.path)
            .field("live", &self.live)
            .field("wanted", &self.wanted)
            .field("owners", &self.owners)
            .finish_non_exhaustive()
    }
}

/// What a write would change. It prints one line for each change and each doubt.
///
/// ```
/// use serde_json::json;
///
/// let map = |value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": value}});
/// let diff = becalm_eq::equivalent(&map("2"), &map("1"))?;
/// assert_eq!(diff.to_string(), r#"data.a: "1" -> "2""#);
/// assert_eq!(diff.to_json_patch(), json!([{"op": "replace", "path": "/data/a", "value": "2"}]));
/// # Ok::<(), becalm_eq::Error>(())
/// ```
///
/// The default is a diff without a change.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Diff {
    pub(crate) changes: Vec<Change>,
    pub(crate) doubts: Doubts,
    pub(crate) ownership_changes: bool,
    pub(crate) closed_gates: Vec<&'static str>,
}

impl Diff {
    /// The answer in one word. A certain change makes it `Drift`, even beside doubts.
    pub fn verdict(&self) -> Verdict {
        if !self.changes.is_empty() {
            Verdict::Drift
        } else if !self.doubts.is_empty() {
            Verdict::Unknown
        } else if self.ownership_changes {
            Verdict::OwnershipOnly
        } else {
            Verdict::Same
        }
    }

    /// Whether to write: true unless the verdict is [`Verdict::Same`].
    pub fn needs_apply(&self) -> bool {
        self.verdict() != Verdict::Same
    }

    /// The fields that would change.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Whether the manager would own other fields than it does, whatever else changes. That is so when
    /// desired has gained or lost a field, and when someone has changed or removed one of yours.
    pub fn changes_ownership(&self) -> bool {
        self.ownership_changes
    }

    /// Why there may be more changes than those listed.
    pub fn doubts(&self) -> &[Doubt] {
        self.doubts.as_slice()
    }

    /// The feature gates that are taken to be off, and so to drop a field of desired.
    pub fn closed_gates(&self) -> &[&str] {
        &self.closed_gates
    }

    /// The changes as an RFC 6902 patch to live. **This holds a Secret's values.**
    pub fn to_json_patch(&self) -> Value {
        self.changes.iter().map(Change::operation).collect()
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.verdict() {
            Verdict::Same => f.write_str("no change"),
            Verdict::OwnershipOnly => f.write_str("only the ownership of fields changes"),
            Verdict::Drift | Verdict::Unknown => {
                let doubts = self.doubts().iter().map(|doubt| format!("cannot tell: {doubt}"));
                f.write_str(
                    &self
                        .changes
                        .iter()
                        .map(Change::to_string)
                        .chain(doubts)
                        .collect::<Vec<_>>()
                        .join("\n"),
                )
            }
        }
    }
}
