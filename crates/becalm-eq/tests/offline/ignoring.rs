use becalm_eq::{Comparer, Error, Verdict};
use serde_json::{Value, json};

use crate::{config_map, object, paths, pod, stored};

fn ignoring(path: &str) -> Comparer {
    Comparer::new().ignore(path).unwrap()
}

#[test]
fn each_form_of_path_matches_just_its_fields() {
    let side = |tag: &str| {
        let container = |name| json!({"name": name, "image": format!("i:{tag}"), "args": [tag]});
        let mut pod = pod(json!([container("a"), container("b")]));
        pod["metadata"]["labels"] = json!({"x.example/y": tag});
        pod
    };
    let desired = side("1");
    let live = side("2");
    let all = becalm_eq::equivalent(&desired, &live).unwrap();
    assert_eq!(all.changes().len(), 5);
    for path in paths(&all) {
        let left = ignoring(path).equivalent(&desired, &live).unwrap();
        assert_eq!(
            paths(&left),
            paths(&all).into_iter().filter(|other| *other != path).collect::<Vec<_>>()
        );
    }
    for (path, left) in [
        ("template.spec.containers[*].image", 3),
        ("template.spec.containers[1]", 3),
        ("metadata.labels[*]", 4),
        ("template", 1),
    ] {
        assert_eq!(
            ignoring(path).equivalent(&desired, &live).unwrap().changes().len(),
            left,
            "{path}"
        );
    }
}

#[test]
fn an_ignored_field_is_the_same_whoever_owns_it() {
    let desired = config_map(json!({"ours": "1", "theirs": "1"}));
    let live = config_map(json!({"ours": "1", "theirs": "2"}));
    let ours = json!({"f:data": {"f:ours": {}}});
    let theirs = json!({"f:data": {"f:theirs": {}}});
    let both = json!({"f:data": {"f:ours": {}, "f:theirs": {}}});
    for (owners, sent) in [
        (vec![("us", both.clone())], json!("2")),
        (vec![("us", both), ("them", theirs.clone())], Value::Null),
        (vec![("us", ours), ("them", theirs)], Value::Null),
    ] {
        let live = stored(live.clone(), &owners);
        let comparer = ignoring("data.theirs");
        assert_eq!(comparer.compare(&desired, &live, "us").unwrap().verdict(), Verdict::Same);
        assert_eq!(comparer.to_apply(&desired, Some(&live), "us").unwrap()["data"]["theirs"], sent);
    }
}

#[test]
fn ignoring_a_secrets_key_covers_both_spellings() {
    let desired = object("v1", "Secret", json!({"stringData": {"generated": "anew"}}));
    let live = object("v1", "Secret", json!({"type": "Opaque", "data": {"generated": "b2xk"}}));
    let live = stored(live, &[("us", json!({"f:stringData": {"f:generated": {}}}))]);
    for path in ["data.generated", "stringData.generated", "data"] {
        assert_eq!(
            ignoring(path).compare(&desired, &live, "us").unwrap().verdict(),
            Verdict::Same,
            "{path}"
        );
        assert_eq!(
            ignoring(path).equivalent(&desired, &live).unwrap().verdict(),
            Verdict::Same,
            "{path}"
        );
    }
}

#[test]
fn a_path_that_cannot_match_is_an_error() {
    let desired = pod(json!([]));
    for path in [
        "template.spec.replicas",
        "template.spec.containers.image",
        "template.spec.containers[nam=a]",
        "metadata.labels.a.b",
        "template[0]",
        "template[*]",
    ] {
        assert!(
            matches!(
                ignoring(path).compare(&desired, &desired, "us"),
                Err(Error::UnknownPath { .. })
            ),
            "{path}"
        );
        assert!(
            matches!(
                ignoring(path).to_apply(&desired, None::<&Value>, "us"),
                Err(Error::UnknownPath { .. })
            ),
            "{path}"
        );
    }
    for path in ["", "a..b", "a.", "a[", "a[]", "a[0]b", "a[\"b]", "a]", &"a.".repeat(600)] {
        assert!(matches!(Comparer::new().ignore(path), Err(Error::InvalidPath { .. })), "{path}");
    }
}

#[test]
fn a_field_that_is_newer_than_the_tables_can_be_ignored_and_a_typo_of_it_cannot() {
    let with = |value: u8| pod(json!([{"name": "a", "ofALaterVersion": {"speed": value}}]));
    let ignored = ignoring("template.spec.containers[*].ofALaterVersion.speed");
    let body = ignored.to_apply(&with(1), Some(&with(2)), "us").unwrap();
    assert_eq!(body, with(2));
    let typo = ignoring("template.spec.containers[*].ofALaterVerison");
    assert!(matches!(typo.compare(&with(1), &with(2), "us"), Err(Error::UnknownPath { .. })));
}
