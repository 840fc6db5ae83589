use becalm_eq::{ChangeKind, Comparer, compare, equivalent};
use serde_json::json;

use crate::{config_map, gadget, gadget_crd, object, pod, stored};

#[test]
fn a_change_has_its_path_pointer_values_and_owner() {
    let live = stored(
        config_map(json!({"a.b/c": "old"})),
        &[
            ("us", json!({"f:data": {"f:gone": {}}})),
            ("kubectl-edit", json!({"f:data": {"f:a.b/c": {}}})),
        ],
    );
    let diff = compare(&config_map(json!({"a.b/c": "new"})), &live, "us").unwrap();
    assert_eq!(diff.to_string(), r#"data["a.b/c"]: "old" -> "new" (set by kubectl-edit)"#);
    assert_eq!(
        diff.to_json_patch(),
        json!([{"op": "replace", "path": "/data/a.b~1c", "value": "new"}])
    );
}

#[test]
fn list_items_are_told_by_key_and_the_patch_applies_in_order() {
    let env = |names: &str| {
        pod(
            json!([{"name": "app", "env": names.chars().map(|name| json!({"name": name})).collect::<Vec<_>>()}]),
        )
    };
    let mut live = env("ABCD");
    let diff = equivalent(&env("XDBY"), &live).unwrap();
    let at = "template.spec.containers[name=app].env";
    let told: Vec<_> = diff
        .changes()
        .iter()
        .map(|change| (change.kind(), change.path().strip_prefix(at).unwrap()))
        .collect();
    use ChangeKind::{Added, Removed, Reordered};
    assert_eq!(
        told,
        [
            (Removed, "[name=C]"),
            (Removed, "[name=A]"),
            (Added, "[name=X]"),
            (Added, "[name=Y]"),
            (Reordered, "")
        ]
    );
    assert!(
        diff.to_string().ends_with(r#"env: order ["A","B","C","D"] -> ["X","D","B","Y"]"#),
        "{diff}"
    );

    json_patch::patch(
        &mut live,
        &serde_json::from_value::<json_patch::Patch>(diff.to_json_patch()).unwrap(),
    )
    .unwrap();
    assert_eq!(live, env("XDBY"));
}

#[test]
fn a_long_value_is_shown_where_it_differs() {
    let text = |word: &str| config_map(json!({"a": format!("{0} {word} {0}", "é".repeat(5000))}));
    let line = equivalent(&text("new"), &text("old")).unwrap().to_string();
    assert!(
        line.contains(" old ") && line.contains(" new ") && line.chars().count() < 300,
        "{line}"
    );
}

#[test]
fn only_the_patch_holds_a_secrets_values() {
    let secret = |rest| object("v1", "Secret", rest);
    let old = secret(
        json!({"data": {"key": "b2xkLXdvcmQ="}, "metadata": {"annotations": {"copy": "old-word"}}}),
    );
    let new = secret(
        json!({"stringData": {"key": "new-word"}, "metadata": {"annotations": {"copy": "new-word"}}}),
    );
    let embedding = Comparer::new()
        .crd(&gadget_crd(json!({"x-kubernetes-preserve-unknown-fields": true})))
        .unwrap();
    for diff in [
        compare(&new, &old, "us"),
        equivalent(&new, &secret(json!({}))),
        equivalent(&secret(json!({})), &old),
        embedding.compare(&gadget(json!([new])), &gadget(json!([old])), "us"),
        embedding.compare(&gadget(json!([new])), &gadget(json!([])), "us"),
    ] {
        let diff = diff.unwrap();
        let values: Vec<_> =
            diff.changes().iter().map(|change| (change.live(), change.wanted())).collect();
        let shown = format!("{diff} {diff:#?} {values:?}");
        assert!(shown.contains("<redacted>") && shown.contains("key"), "{shown}");
        assert!(
            !["-word", "b2xkLXdvcmQ", "bmV3LXdvcmQ"].iter().any(|value| shown.contains(value)),
            "{shown}"
        );
        assert!(!diff.to_json_patch().to_string().contains("<redacted>"));
    }
    assert_eq!(compare(&new, &old, "us").unwrap().to_json_patch()[0]["value"], "bmV3LXdvcmQ=");

    let error = compare(&secret(json!({"data": {"key": "plain-word"}})), &old, "us").unwrap_err();
    assert!(error.to_string().starts_with("data.key") && !format!("{error:?}").contains("-word"));
}

#[test]
fn a_misspelt_field_of_a_secret_is_withheld_too() {
    let secret = |more: &str| serde_json::json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, more: {"a": "swordfish"}});
    for (desired, live) in [("stringdata", "stringData"), ("stringData", "stringdata")] {
        let diff = becalm_eq::equivalent(&secret(desired), &secret(live)).unwrap();
        assert!(diff.needs_apply() && !format!("{diff} {diff:?}").contains("swordfish"), "{diff}");
    }
}
