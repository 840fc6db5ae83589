//! Where two versions of an object differ, and whether another manager has a hand in that.
//!
//! becalm-eq predicts what the server would make of a write, and so passes over all that the server
//! keeps. This compares what the server has made, value by value. It needs no schema, since
//! managedFields tell the keys of every list that is merged.

use std::collections::HashMap;

use becalm_eq::FieldPath;
use kube::core::ObjectMeta;
use serde_json::{Map, Value, json};

use crate::{
    formats::stamp,
    kinds::allocated,
    model::field_set,
    plan::{Call, state::Live},
};

/// The highest place at which the two differ.
pub(in crate::plan) struct Difference<'v> {
    pub(in crate::plan) path: FieldPath,
    pub(in crate::plan) first: Option<&'v Value>,
    pub(in crate::plan) second: Option<&'v Value>,
    /// Whether we own some of it in the live object, and whether another manager does.
    pub(in crate::plan) is_ours: bool,
    pub(in crate::plan) is_anothers: bool,
}

/// The status, the ignored paths, and all metadata but labels and annotations are left out. Removing a
/// finalizer or an owner reference would let something be deleted.
pub(in crate::plan) fn find<'v>(
    call: &Call,
    live: &Live,
    first: &'v Value,
    second: &'v Value,
) -> Vec<Difference<'v>> {
    with_owners(call, live.metadata(), first, second)
}

/// As [`find`], with the managedFields of this metadata.
pub(in crate::plan) fn with_owners<'v>(
    call: &Call,
    owners: &ObjectMeta,
    first: &'v Value,
    second: &'v Value,
) -> Vec<Difference<'v>> {
    let sets = field_set::entries(owners).filter_map(|entry| {
        Some((field_set::is_apply_by(entry, call.manager()), &entry.fields_v1.as_ref()?.0))
    });
    let root = Place { keys: Vec::new(), sets: sets.collect(), is_within_anothers: false };
    let mut found = Vec::new();
    for name in names(first, second) {
        let place = root.below(format!("f:{name}"));
        match name {
            "apiVersion" | "kind" | "status" => {}
            "metadata" => {
                let first = &first[name];
                let second = &second[name];
                place.below("f:labels".into()).walk(
                    &first["labels"],
                    &second["labels"],
                    &mut found,
                );
                // The stamp is among the annotations, so they are never taken as a whole.
                let annotations = place.below("f:annotations".into());
                annotations.members(&first["annotations"], &second["annotations"], &mut found);
            }
            _ => place.walk(&first[name], &second[name], &mut found),
        }
    }
    let ignored = call.options.ignored.iter().map(String::as_str).chain([stamp::PATH]);
    let ignored: Vec<FieldPath> = ignored.filter_map(|path| path.parse().ok()).collect();
    found.retain(|it| {
        !ignored.iter().any(|path| path.overlaps(&it.path))
            && !allocated::are_alike(&call.target, &it.path, [it.first, it.second])
    });
    found
}

/// A place in an object, with what each manager owns there.
struct Place<'m> {
    /// The way here, as managedFields spell it.
    keys: Vec<String>,
    /// Each manager's field set from here down, with whether that manager is us.
    sets: Vec<(bool, &'m Value)>,
    /// Whether another manager owns an atomic value around this place.
    is_within_anothers: bool,
}

impl<'m> Place<'m> {
    fn below(&self, key: String) -> Self {
        let is_whole = |set: &Value| set.as_object().is_some_and(Map::is_empty);
        Self {
            sets: self
                .sets
                .iter()
                .filter_map(|(is_ours, set)| Some((*is_ours, set.get(&key)?)))
                .collect(),
            is_within_anothers: self.is_within_anothers
                || (!self.keys.is_empty()
                    && self.sets.iter().any(|(is_ours, set)| !is_ours && is_whole(set))),
            keys: [&self.keys[..], &[key]].concat(),
        }
    }

    fn is_ours(&self) -> bool {
        self.sets.iter().any(|(is_ours, _)| *is_ours)
    }

    fn is_anothers(&self) -> bool {
        self.is_within_anothers || self.sets.iter().any(|(is_ours, _)| !is_ours)
    }

    fn walk<'v>(&self, first: &'v Value, second: &'v Value, found: &mut Vec<Difference<'v>>) {
        match (first, second, self.list_key()) {
            _ if first == second => {}
            (Value::Object(_), Value::Object(_), _) => self.members(first, second, found),
            (Value::Array(first), Value::Array(second), Some(key)) => {
                self.items(first, second, &key, found)
            }
            _ => {
                let set = self.keys.iter().rfold(json!({}), |inside, key| json!({key: inside}));
                found.extend(FieldPath::all_in_fields_v1(&set).pop().map(|path| Difference {
                    path,
                    first: Some(first).filter(|it| !it.is_null()),
                    second: Some(second).filter(|it| !it.is_null()),
                    is_ours: self.is_ours(),
                    is_anothers: self.is_anothers(),
                }));
            }
        }
    }

    fn members<'v>(&self, first: &'v Value, second: &'v Value, found: &mut Vec<Difference<'v>>) {
        for name in names(first, second).filter(|name| first[name] != second[name]) {
            self.below(format!("f:{name}")).walk(&first[name], &second[name], found);
        }
    }

    fn items<'v>(
        &self,
        first: &'v [Value],
        second: &'v [Value],
        key: &ListKey,
        found: &mut Vec<Difference<'v>>,
    ) {
        let mut unmatched: HashMap<String, &Value> =
            first.iter().map(|it| (key.of(it), it)).collect();
        for item in second {
            // A manifest may leave out a key that has a default, such as a port's protocol. Of the
            // items that fit it then, it means the one that is not someone else's.
            let fitting = || first.iter().filter(|it| key.fits(item, it)).map(|it| key.of(it));
            let is_only_anothers = |text: &String| {
                let place = self.below(text.clone());
                place.is_anothers() && !place.is_ours()
            };
            let exact = Some(key.of(item)).filter(|text| unmatched.contains_key(text));
            let text = exact.or_else(|| {
                fitting().filter(|it| unmatched.contains_key(it)).min_by_key(is_only_anothers)
            });
            let text = text.unwrap_or_else(|| key.of(item));
            let counterpart = unmatched.remove(&text).unwrap_or(&Value::Null);
            self.below(text).walk(counterpart, item, found);
        }
        for item in first.iter().filter(|it| unmatched.contains_key(&key.of(it))) {
            self.below(key.of(item)).walk(item, &Value::Null, found);
        }
    }

    /// How the items of this list are told apart. An atomic list has no key.
    fn list_key(&self) -> Option<ListKey> {
        let mut keys = self.sets.iter().filter_map(|(_, set)| set.as_object()).flat_map(Map::keys);
        keys.find_map(|key| match key.split_at_checked(2)? {
            ("k:", item) => Some(ListKey::Members(
                serde_json::from_str::<Map<String, Value>>(item)
                    .ok()?
                    .into_iter()
                    .map(|it| it.0)
                    .collect(),
            )),
            ("v:", _) => Some(ListKey::Value),
            _ => None,
        })
    }
}

enum ListKey {
    Members(Vec<String>),
    Value,
}

impl ListKey {
    fn of(&self, item: &Value) -> String {
        let Self::Members(names) = self else { return format!("v:{item}") };
        let key = names.iter().filter_map(|name| Some((name.clone(), item.get(name)?.clone())));
        format!("k:{}", key.collect::<Value>())
    }

    /// Whether `other` has each key that `item` gives.
    fn fits(&self, item: &Value, other: &Value) -> bool {
        matches!(self, Self::Members(names) if names.iter().all(|it| item[it].is_null() || item[it] == other[it]))
    }
}

fn names<'v>(first: &'v Value, second: &'v Value) -> impl Iterator<Item = &'v str> {
    let of =
        |value: &'v Value| value.as_object().into_iter().flat_map(Map::keys).map(String::as_str);
    of(first).chain(of(second).filter(|name| first.get(name).is_none()))
}
