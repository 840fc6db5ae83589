//! Keeps a Secret's values out of everything that can be printed.

use serde_json::Value;

use crate::value::Node;

const REDACTED: &str = "<redacted>";

/// Where a walk is, relative to a Secret, which may also be embedded in another object.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Secrecy {
    Public,
    Secret,
    Metadata,
    Hidden,
}

impl Secrecy {
    /// The secrecy of `value`, which stands in a place of this secrecy.
    pub(crate) fn of(self, value: Node<'_>) -> Self {
        let is_secret = || {
            value.member("kind") == Some(Node::Str("Secret"))
                && value.at("apiVersion").text() == "v1"
        };
        if self == Self::Public && is_secret() { Self::Secret } else { self }
    }

    pub(crate) fn below(self, name: &str) -> Self {
        match (self, name) {
            (Self::Secret, "metadata") => Self::Metadata,
            (Self::Secret, "apiVersion" | "immutable" | "kind" | "type") => Self::Public,
            // A misspelt `stringData` is as secret, and tools keep copies of it in annotations.
            (Self::Secret | Self::Hidden, _) | (Self::Metadata, "annotations") => Self::Hidden,
            _ => Self::Public,
        }
    }

    /// The value with its keys, and without what is hidden. `redacted` is set if anything was.
    pub(crate) fn show(self, value: Node<'_>, redacted: &mut bool) -> Value {
        let here = self.of(value);
        match value {
            Node::Map(entries, _) => entries
                .iter()
                .map(|&(name, member)| (name, here.below(name).show(member, redacted)))
                .collect(),
            _ if here == Self::Hidden => {
                *redacted = true;
                REDACTED.into()
            }
            Node::List(items, _) => {
                items.iter().map(|item| Self::Public.show(*item, redacted)).collect()
            }
            _ => value.to_json(),
        }
    }
}
