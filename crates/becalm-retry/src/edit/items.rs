//! Finds out which item of a list became which.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::Value;

/// The members by which Kubernetes lists are keyed. The first that an item has identifies it.
const KEYS: [&str; 10] =
    ["uid", "mountPath", "name", "id", "key", "containerPort", "port", "ip", "topologyKey", "type"];

pub(super) fn identity(item: &Value) -> Option<(&'static str, &Value)> {
    let is_key = |value: &&Value| value.is_string() || value.is_number();
    KEYS.into_iter().find_map(|key| Some((key, item.get(key).filter(is_key)?)))
}

/// Whether the stored value can have fields that its Rust type does not show.
pub(super) fn can_hide(value: &Value) -> bool {
    value.is_object() || value.is_array()
}

pub(super) struct Matching {
    /// For each new item, the old one that it is.
    pub(super) origins: Vec<Option<usize>>,
    /// The old items that cannot be matched to a new one for certain. That is harmless unless they
    /// have fields that the Rust type lacks.
    pub(super) in_doubt: Vec<usize>,
}

impl Matching {
    pub(super) fn of(old: &[Value], new: &[Value]) -> Self {
        let mut unclaimed = HashMap::<&Value, VecDeque<usize>>::new();
        for (index, item) in old.iter().enumerate() {
            unclaimed.entry(item).or_default().push_back(index);
        }
        let mut origins: Vec<Option<usize>> =
            new.iter().map(|item| unclaimed.get_mut(item)?.pop_front()).collect();

        let old_keys = unique_identities(old);
        let new_keys = unique_identities(new);
        for (key, place) in new_keys {
            if let (Some(place), Some(&Some(index))) = (place, old_keys.get(&key)) {
                origins[place] = Some(index);
                unclaimed.remove(&old[index]);
            }
        }

        // An item that is gone may have been edited into one that looks new. Of several equal
        // items, any may be the one that was removed.
        let has_strangers =
            new.iter().zip(&origins).any(|(item, origin)| origin.is_none() && can_hide(item));
        let survivors: HashSet<&Value> = new.iter().collect();
        let in_doubt = (0..old.len()).filter(|&index| {
            let one_is_gone = unclaimed.get(&old[index]).is_some_and(|gone| !gone.is_empty());
            one_is_gone && (has_strangers || survivors.contains(&old[index]))
        });
        Self { in_doubt: in_doubt.collect(), origins }
    }
}

/// Each identity with its item's index, or with `None` if several items have it.
fn unique_identities(items: &[Value]) -> HashMap<(&'static str, &Value), Option<usize>> {
    let mut found = HashMap::new();
    for (index, key) in items.iter().map(identity).enumerate() {
        if let Some(key) = key {
            found.entry(key).and_modify(|only| *only = None).or_insert(Some(index));
        }
    }
    found
}
