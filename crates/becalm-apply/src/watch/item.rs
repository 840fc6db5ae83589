//! An object as a list or a watch gives it.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

/// Only what a cache is indexed by is decoded.
pub(crate) struct Item<'t> {
    pub(crate) text: &'t str,
    /// The items of a list of a built-in kind do not say their type.
    pub(crate) has_type: bool,
    pub(crate) metadata: Metadata,
}

#[derive(Deserialize)]
struct Head<'t> {
    #[serde(borrow)]
    kind: Option<Cow<'t, str>>,
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
    pub(crate) resource_version: Option<String>,
    pub(crate) labels: Option<Marks>,
    pub(crate) annotations: Option<Marks>,
}

/// The labels and annotations of a set. serde's attributes take no constants, so a test checks
/// these keys against the format's.
#[derive(Deserialize)]
pub(crate) struct Marks {
    #[serde(rename = "becalm.rs/set")]
    pub(crate) set: Option<String>,
    #[serde(rename = "becalm.rs/parent")]
    pub(crate) parent: Option<String>,
}

impl<'t> Item<'t> {
    pub(crate) fn read(raw: &'t RawValue) -> Option<Self> {
        let Head { kind, metadata } = serde_json::from_str(raw.get()).ok()?;
        Some(Self { text: raw.get(), has_type: kind.is_some(), metadata })
    }
}

#[test]
fn the_marks_are_those_of_the_format() {
    use crate::formats::membership::{PARENT, SET_LABEL};

    let marks: Marks =
        serde_json::from_value(serde_json::json!({SET_LABEL: "s", PARENT: "p"})).unwrap();
    assert_eq!([marks.set, marks.parent], [Some("s".into()), Some("p".into())]);
}
