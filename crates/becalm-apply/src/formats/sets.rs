//! The record of a parent's sets: where each has had children, and in which order those came. It is on
//! the parent, since a later version of the operator may no longer know of a kind.

use std::collections::BTreeMap;

use kube::core::{ApiResource, GroupVersion};
use serde_json::{Value, json};

use super::digest::digest;
use crate::model::Target;

/// The order of more children would take too much of the room for the parent's annotations.
pub(crate) const MOST_ORDERED: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Record {
    /// The kinds and namespaces in which each set has had children, by the set's name. See
    /// [`Target::covers`].
    pub(crate) places: BTreeMap<String, Vec<Target>>,
    /// Each child's [`child_id`] and its set, from the first that was applied to the last.
    pub(crate) order: Vec<(String, String)>,
}

/// Each field manager has an annotation of its own, since it has sets and rights of its own.
pub(crate) fn key(manager: &str) -> String {
    format!("becalm.rs/sets-{}", digest(json!(manager)))
}

pub(crate) fn child_id(child: &Target) -> String {
    digest(child.identity())[..12].into()
}

pub(super) fn write_target(it: &Target) -> Value {
    json!([it.resource.api_version, it.kind(), it.resource.plural, it.namespace, it.name])
}

/// Reads a target from an annotation. Whoever may edit the parent can edit that too, so a target
/// that would lead to another URL is refused.
pub(super) fn read_target(value: &Value) -> Option<Target> {
    let (api_version, kind, plural, namespace, name): (String, String, String, _, String) =
        serde_json::from_value(value.clone()).ok()?;
    let version: GroupVersion = api_version.parse().ok()?;
    let resource = ApiResource::from_gvk_with_plural(&version.with_kind(&kind), &plural);
    let target = Target { resource, namespace, name };
    target.has_plain_url().then_some(target)
}

impl Record {
    /// Reads the record from its annotation. It is `None` if the text is in another format.
    pub(crate) fn read(text: Option<&str>) -> Option<Self> {
        let Some(text) = text else { return Some(Self::default()) };
        let value: Value = serde_json::from_str(text.strip_prefix("v2:")?).ok()?;
        let mut record = Self::default();
        for (set, places) in value["kinds"].as_object()? {
            let places = places.as_array()?.iter().map(read_target).collect::<Option<_>>()?;
            record.places.insert(set.clone(), places);
        }
        for entry in value["order"].as_array()? {
            let entry = entry.as_str()?;
            let (id, set) = entry.split_once('/').unwrap_or((entry, ""));
            record.order.push((id.into(), set.into()));
        }
        Some(record)
    }

    pub(crate) fn write(&self) -> String {
        let sets = self.places.iter().filter(|(_, places)| !places.is_empty());
        let kinds: BTreeMap<&String, Vec<Value>> =
            sets.map(|(set, places)| (set, places.iter().map(write_target).collect())).collect();
        let entry = |(id, set): &(String, String)| match set.as_str() {
            "" => id.clone(),
            set => format!("{id}/{set}"),
        };
        let order: Vec<String> = self.order.iter().map(entry).collect();
        format!("v2:{}", json!({"kinds": kinds, "order": order}))
    }

    pub(crate) fn places_of(&self, set: &str) -> &[Target] {
        self.places.get(set).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn covers(&self, set: &str, place: &Target) -> bool {
        self.places_of(set).iter().any(|known| known.covers(place))
    }

    pub(crate) fn add_place(&mut self, set: &str, place: &Target) {
        if !self.covers(set, place) {
            let places = self.places.entry(set.into()).or_default();
            places.retain(|known| !place.covers(known));
            places.push(place.clone());
        }
    }
}

#[test]
fn format_2_is_fixed_and_neither_a_later_one_nor_a_forged_url_is_read() {
    let resource = ApiResource::erase::<k8s_openapi::api::batch::v1::Job>(&());
    let job = Target { resource, namespace: Some("n".into()), name: "migrate".into() };
    let mut record = Record::default();
    record.add_place("blue", &job.place());
    record.order = vec![(child_id(&job), "blue".into()), ("0123456789ab".into(), String::new())];
    let text = r#"v2:{"kinds":{"blue":[["batch/v1","Job","jobs","n",""]]},"order":["b6bfcaef14b7/blue","0123456789ab"]}"#;
    assert_eq!((record.write().as_str(), Record::read(Some(text))), (text, Some(record)));
    assert_eq!(key("us"), "becalm.rs/sets-07c3c9f013fa991e9daddcd3fec98666");
    for (from, to) in [("v2:", "v3:"), ("jobs", "../pods"), ("\"n\"", "\"n?watch=1\"")] {
        assert_eq!(Record::read(Some(&text.replace(from, to))), None, "{to}");
    }
}
