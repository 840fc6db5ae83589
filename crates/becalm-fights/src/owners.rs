//! Reads from managedFields who has made a change.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use crate::text;

/// The field managers and user agents of Kubernetes' own components, in its usual distributions.
const CONTROL_PLANE: [&str; 7] = [
    "hyperkube",
    "k3s",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "kubelite",
];
/// The server allows no longer name of a manager.
const LONGEST_NAME: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Writer {
    Manager(Arc<str>),
    /// Nobody owns the value, so a default or a webhook has put it there.
    Server,
    /// managedFields do not record who removes a field, and some objects have none.
    Unknown,
}

pub(crate) fn is_control_plane(name: &str) -> bool {
    CONTROL_PLANE.contains(&name)
}

impl Writer {
    pub(crate) fn named(name: &str) -> Self {
        Self::Manager(text::shortened(name, LONGEST_NAME).into())
    }

    pub(crate) fn name(&self) -> Option<&str> {
        if let Self::Manager(name) = self { Some(name) } else { None }
    }
}

fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["managedFields"].as_array().into_iter().flatten()
}

fn writer_of(entry: &Value) -> Writer {
    entry["manager"].as_str().map_or(Writer::Unknown, Writer::named)
}

/// The one manager whose entry has a new time. Times are in seconds, so a quick write may leave no trace.
pub(crate) fn last_writer(before: &Value, after: &Value) -> Writer {
    let parts = ["manager", "operation", "subresource", "time"];
    let is_old = |new: &Value| entries(before).any(|old| parts.iter().all(|it| old[it] == new[it]));
    match entries(after).filter(|entry| !is_old(entry)).collect::<Vec<&Value>>()[..] {
        [entry] => writer_of(entry),
        _ => Writer::Unknown,
    }
}

/// The managers of an object, apart from Kubernetes' own.
pub(crate) fn managers(object: &Value) -> Vec<String> {
    let names = entries(object).filter_map(|entry| entry["manager"].as_str());
    let names: BTreeSet<&str> = names.filter(|name| !is_control_plane(name)).collect();
    names.into_iter().map(|name| text::shortened(name, LONGEST_NAME)).collect()
}

/// The manager of a new object.
pub(crate) fn creator(object: &Value) -> Writer {
    entries(object).find(|it| it["subresource"].is_null()).map_or(Writer::Unknown, writer_of)
}

/// Who owns what, at one place in an object.
pub(crate) struct Owners<'o> {
    /// Each entry of managedFields that reaches this place, with its field set from here on.
    sets: Vec<(&'o Value, &'o Value)>,
    /// Whether the place is inside a value that is owned as a whole, such as an atomic list.
    pub(crate) is_inside_atomic: bool,
    has_managed_fields: bool,
}

impl<'o> Owners<'o> {
    pub(crate) fn of(object: &'o Value) -> Self {
        let sets: Vec<_> = entries(object).map(|entry| (entry, &entry["fieldsV1"])).collect();
        Self { has_managed_fields: !sets.is_empty(), sets, is_inside_atomic: false }
    }

    /// `key` is a step as managedFields spell it, such as `f:spec`.
    pub(crate) fn below(&self, key: &str) -> Self {
        let sets = self.sets.iter();
        let mut sets: Vec<_> = sets.filter_map(|(it, set)| Some((*it, set.get(key)?))).collect();
        let is_unlisted = sets.is_empty();
        if is_unlisted {
            let is_leaf = |set: &Value| set.as_object().is_some_and(|it| it.is_empty());
            sets.extend(self.sets.iter().filter(|(_, set)| is_leaf(set)));
        }
        let is_inside_atomic = is_unlisted && !sets.is_empty();
        Self { sets, is_inside_atomic, has_managed_fields: self.has_managed_fields }
    }

    /// The steps from here that begin so, without that beginning.
    pub(crate) fn steps(&self, prefix: &str) -> impl Iterator<Item = &'o str> {
        let keys = self.sets.iter().filter_map(|(_, set)| set.as_object()).flat_map(|it| it.keys());
        keys.filter_map(move |key| key.strip_prefix(prefix))
    }

    /// Who has set the value here. A change takes a field from all its other owners.
    pub(crate) fn setter(&self) -> Writer {
        match self.sets.iter().max_by_key(|(entry, _)| entry["time"].as_str()) {
            Some((entry, _)) => writer_of(entry),
            None if self.has_managed_fields => Writer::Server,
            None => Writer::Unknown,
        }
    }
}
