//! Carries a change from the Rust type's view of an object to the whole object.
//!
//! `before` and `after` are that view; `stored` is what the server has.

mod items;
#[cfg(test)]
mod tests;

use items::{Matching, identity};
use serde_json::{Map, Value, json};

fn below(pointer: &str, name: &str) -> String {
    format!("{pointer}/{}", jsonptr::Token::new(name).encoded())
}

/// Whether `stored` holds something that `view` does not show.
fn hides(view: &Value, stored: &Value) -> bool {
    let is_blank = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
    match (view, stored) {
        (Value::Object(view), Value::Object(stored)) => stored.iter().any(|(name, stored)| {
            view.get(name).map_or(!is_blank(stored), |view| hides(view, stored))
        }),
        (Value::Array(view), Value::Array(stored)) => {
            view.iter().zip(stored).any(|(view, stored)| hides(view, stored))
        }
        _ => false,
    }
}

/// The stored object with the change made. The error points at an item that cannot be followed.
pub(crate) fn rebase(before: &Value, after: &Value, stored: &Value) -> Result<Value, String> {
    rebase_at("", before, after, stored)
}

fn rebase_at(at: &str, before: &Value, after: &Value, stored: &Value) -> Result<Value, String> {
    match (before, after, stored) {
        _ if before == after => Ok(stored.clone()),
        (_, Value::Object(new), Value::Object(whole)) => {
            let mut result: Map<String, Value> = whole.clone();
            result.retain(|name, _| new.contains_key(name) || before.get(name).is_none());
            for (name, value) in new {
                let value = match (before.get(name), whole.get(name)) {
                    (Some(old), _) if old == value => continue,
                    (old, Some(stored)) if !value.is_null() => {
                        rebase_at(&below(at, name), old.unwrap_or(&Value::Null), value, stored)?
                    }
                    _ => value.clone(),
                };
                result.insert(name.clone(), value);
            }
            Ok(result.into())
        }
        (Value::Array(old), Value::Array(new), Value::Array(whole)) if before != stored => {
            let Matching { origins, in_doubt } = Matching::of(old, new);
            // A type that holds its items in a set shows them in another order.
            let is_misaligned = |index: &usize| match (old.get(*index), whole.get(*index)) {
                (Some(item), Some(stored)) if !items::can_hide(item) => {
                    item != stored && whole.contains(item)
                }
                (Some(old), Some(whole)) => identity(old)
                    .is_some_and(|(key, value)| whole.get(key).is_some_and(|other| other != value)),
                _ => true,
            };
            let lost = (0..old.len().max(whole.len()))
                .find(is_misaligned)
                .or_else(|| in_doubt.into_iter().find(|&index| hides(&old[index], &whole[index])));
            if let Some(index) = lost {
                return if hides(before, stored) {
                    Err(format!("{at}/{index}"))
                } else {
                    Ok(after.clone())
                };
            }
            let rebase_item = |(item, origin): (&Value, Option<usize>)| match origin {
                Some(index) => {
                    rebase_at(&format!("{at}/{index}"), &old[index], item, &whole[index])
                }
                None => Ok(item.clone()),
            };
            new.iter().zip(origins).map(rebase_item).collect()
        }
        _ => Ok(after.clone()),
    }
}

/// The change as an RFC 6902 patch. Where its effect depends on what the view hides, it tests that
/// nothing is hidden.
pub(crate) fn operations(before: &Value, after: &Value) -> Vec<Value> {
    let mut patch = Vec::new();
    push_edits(&mut patch, "", before, after);
    patch
}

fn push_edits(patch: &mut Vec<Value>, at: &str, before: &Value, after: &Value) {
    match (before, after) {
        _ if before == after => {}
        (Value::Object(old), Value::Object(new)) => {
            for name in old.keys().filter(|name| !new.contains_key(*name)) {
                patch.push(json!({"op": "remove", "path": below(at, name)}));
            }
            for (name, value) in new {
                let path = below(at, name);
                match old.get(name) {
                    Some(old) if !old.is_null() || value.is_null() => {
                        push_edits(patch, &path, old, value);
                    }
                    _ => {
                        if value.is_object() {
                            // The server's `test` for null also succeeds if the member is missing.
                            patch.push(json!({"op": "test", "path": path, "value": null}));
                        }
                        patch.push(json!({"op": "add", "path": path, "value": value}));
                    }
                }
            }
        }
        (Value::Array(old), Value::Array(new)) if old.iter().any(items::can_hide) => {
            push_item_edits(patch, at, old, new);
        }
        // The view may have rounded a number or a time among the items that stay.
        (Value::Array(old), Value::Array(_)) if !old.is_empty() => {
            patch.push(json!({"op": "test", "path": at, "value": before}));
            patch.push(json!({"op": "add", "path": at, "value": after}));
        }
        // Two list items that differ here would both be maps. So this value is a map's member,
        // which `add` overwrites.
        _ => patch.push(json!({"op": "add", "path": at, "value": after})),
    }
}

fn push_item_edits(patch: &mut Vec<Value>, at: &str, old: &[Value], new: &[Value]) {
    let Matching { origins, in_doubt } = Matching::of(old, new);
    let path = |index: usize| format!("{at}/{index}");
    for index in in_doubt {
        patch.push(json!({"op": "test", "path": path(index), "value": old[index]}));
    }
    let mut is_kept = vec![false; old.len()];
    origins.iter().flatten().for_each(|&index| is_kept[index] = true);
    for (index, item) in old.iter().enumerate() {
        if let Some((key, value)) = identity(item) {
            patch.push(json!({"op": "test", "path": below(&path(index), key), "value": value}));
        }
    }
    for index in (0..old.len()).rev().filter(|&index| !is_kept[index]) {
        patch.push(json!({"op": "remove", "path": path(index)}));
    }
    // The kept items that are not yet in place follow those that are.
    let mut waiting: Vec<usize> = (0..old.len()).filter(|&index| is_kept[index]).collect();
    for (place, (item, origin)) in new.iter().zip(origins).enumerate() {
        let Some(offset) = waiting.iter().position(|&index| Some(index) == origin) else {
            patch.push(json!({"op": "add", "path": path(place), "value": item}));
            continue;
        };
        if offset > 0 {
            patch.push(json!({"op": "move", "from": path(place + offset), "path": path(place)}));
        }
        push_edits(patch, &path(place), &old[waiting.remove(offset)], item);
    }
}
