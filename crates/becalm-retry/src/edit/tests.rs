use serde_json::{Value, json};

use super::{operations, rebase};

/// What a Rust type without the field `hidden` shows.
fn view(stored: &Value) -> Value {
    match stored {
        Value::Object(members) => {
            let known = members.iter().filter(|(name, _)| *name != "hidden");
            known.map(|(name, value)| (name.clone(), view(value))).collect()
        }
        Value::Array(items) => items.iter().map(view).collect(),
        other => other.clone(),
    }
}

/// Both ways of writing must agree, on the result or on refusing.
fn write(stored: &Value, after: &Value) -> Result<Value, String> {
    let rebased = rebase(&view(stored), after, stored);
    let patch: json_patch::Patch =
        serde_json::from_value(operations(&view(stored), after).into()).unwrap();
    let mut patched = stored.clone();
    let patched = json_patch::patch(&mut patched, &patch).ok().map(|()| patched);
    assert_eq!(patched, rebased.clone().ok(), "{stored} to {after}");
    rebased
}

#[test]
fn hidden_fields_follow_their_items_through_random_edits() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..2000 {
        let item = |n: u32| json!({"name": format!("i{n}"), "a/b": 0, "hidden": n});
        let mut items: Vec<Value> = (0..random.u32(..6)).map(item).collect();
        let stored = json!({"hidden": true, "list": items});
        if random.bool() {
            items.retain(|_| random.bool());
        } else {
            items.extend((0..random.u32(..3)).map(|n| json!({"name": format!("new{n}")})));
        }
        items.iter_mut().for_each(|item| item["a/b"] = random.u8(..2).into());
        random.shuffle(&mut items);
        let expected = json!({"hidden": true, "list": items});
        assert_eq!(write(&stored, &view(&expected)), Ok(expected));
    }
}

#[test]
fn an_item_that_cannot_be_followed_is_an_error_only_if_it_hides_something() {
    let cases = [
        (json!([{"name": "a", "hidden": 1}]), json!([{"name": "renamed"}])),
        (json!([{"effect": "a", "hidden": 1}]), json!([{"effect": "b"}])),
        (json!([{"effect": "a", "hidden": 1}, {"effect": "a"}]), json!([{"effect": "a"}])),
        (
            json!([{"name": "a", "v": 1, "hidden": 1}, {"name": "a", "v": 2}]),
            json!([{"name": "a", "v": 3}, {"name": "a", "v": 2}]),
        ),
    ];
    for (stored, after) in cases {
        let stored = json!({"list": stored});
        let after = json!({"list": after});
        assert_eq!(write(&stored, &after), Err("/list/0".into()));
        assert_eq!(write(&view(&stored), &after), Ok(after));
    }
}

#[test]
fn items_without_keys_keep_their_hidden_fields_beside_an_edited_one() {
    let stored = json!({"list": [{"v": 1}, {"v": 2, "hidden": 1}]});
    let written = write(&stored, &json!({"list": [{"v": 2}, {"v": 3}]}));
    assert_eq!(written, Ok(json!({"list": [{"v": 2, "hidden": 1}, {"v": 3}]})));
}

#[test]
fn what_the_type_fills_in_is_not_written() {
    let before = json!({"a": 1, "required": ""});
    let after = json!({"a": 2, "required": ""});
    assert_eq!(rebase(&before, &after, &json!({"a": 1})), Ok(json!({"a": 2})));
}

#[test]
fn a_type_that_sorts_its_items_is_not_trusted_by_position() {
    let stored = json!([{"name": "b", "hidden": 1}, {"name": "a"}]);
    let before = json!([{"name": "a"}, {"name": "b"}]);
    assert_eq!(rebase(&before, &json!([{"name": "b"}]), &stored), Err("/0".into()));
}

#[test]
fn items_that_the_type_rounds_are_stored_as_they_were() {
    let stored = json!([0.1, {"a": 0.1}]);
    let before = json!([0.1f32, {"a": 0.1f32}]);
    let after = json!([0.1f32, {"a": 0.1f32}, 2]);
    assert_eq!(rebase(&before, &after, &stored), Ok(json!([0.1, {"a": 0.1}, 2])));
    let patch = operations(&json!({"a": [0.1f32]}), &json!({"a": [0.1f32, 2]}));
    let patch: json_patch::Patch = serde_json::from_value(patch.into()).unwrap();
    assert!(json_patch::patch(&mut json!({"a": [0.1]}), &patch).is_err());
}
