//! Causes, events, counters, and what they must not show.

use becalm_apply::{Applier, Conflicts, Metrics, Outcome, Recreate};
use becalm_testenv::TestServer;
use becalm_tests::eventually;
use k8s_openapi::api::{core::v1::ConfigMap, events::v1::Event};
use kube::{Api, api::PropagationPolicy};
use prometheus_client::{encoding::text::encode, registry::Registry};
use serde_json::json;

use super::{Fixture, US, changed};
use crate::log_of;
use crate::{typed, webhook};

/// The reasons and notes about objects of this name, oldest first.
async fn events(fixture: &Fixture<'_>, namespace: &str, name: &str) -> Vec<String> {
    let api = Api::<Event>::namespaced(fixture.server.client(), namespace);
    let mut events = api.list(&Default::default()).await.unwrap().items;
    events.retain(|event| event.regarding.as_ref().unwrap().name.as_deref() == Some(name));
    events.sort_by_key(|event| event.event_time.clone());
    events
        .into_iter()
        .map(|event| format!("{}: {}", event.reason.unwrap(), event.note.unwrap()))
        .collect()
}

#[tokio::test]
async fn an_outside_change_is_told_from_ours_when_both_come_at_once_or_across_a_restart() {
    let mut fixture = Fixture::new().await;
    let with = |data| changed(fixture.config_map("1"), json!({"data": data}));
    let first = with(json!({"b": "1"}));
    let second = with(json!({"b": "2"}));
    let third = with(json!({"b": "2", "c": "ours"}));
    fixture.cluster.apply(&fixture.config_map("theirs"), "installer").await.unwrap();
    fixture.apply(&first).await.unwrap();
    assert_eq!(fixture.causes(), [US], "adopting is our change");

    fixture.patch(&first, json!({"data": {"a": null}})).await;
    fixture.apply(&second).await.unwrap();
    assert_eq!(fixture.causes(), ["someone"]);

    fixture.patch(&first, json!({"data": {"c": "theirs"}})).await;
    fixture.apply(&third).await.unwrap();
    assert_eq!(fixture.causes(), [US], "so is starting to want their field");

    fixture.patch(&first, json!({"data": {"c": "theirs"}})).await;
    fixture.restart();
    fixture.apply(&third).await.unwrap();
    assert_eq!(fixture.causes(), ["editor"]);
}

#[tokio::test]
async fn events_are_published_only_for_real_changes() {
    let mut fixture = Fixture::new().await;
    fixture.applier = fixture.applier.with_events();
    let map = changed(fixture.config_map("1"), json!({"immutable": false}));
    for _ in 0..50 {
        fixture.apply(&map).await.unwrap();
    }
    fixture.patch(&map, json!({"data": {"a": "theirs"}})).await;
    fixture.apply(&map).await.unwrap();
    fixture.cluster.delete(&map).await.unwrap();
    fixture.apply(&map).await.unwrap();
    let frozen = changed(map, json!({"immutable": true, "data": {"b": "2"}}));
    fixture.apply(&frozen).await.unwrap();
    let recreate = Recreate::new(PropagationPolicy::Background);
    let frozen = changed(frozen, json!({"data": {"b": "3"}}));
    fixture.apply_with(&frozen, |apply| apply.recreate(recreate)).await.unwrap();
    let expected = [
        "Created: Created",
        "Repaired: Restored data.a, after a change by editor",
        "Repaired: Created again, after someone deleted it",
        "Updated: Changed data.b, immutable",
        "Recreated: Recreated to change data.b",
    ];
    assert_eq!(events(&fixture, &fixture.namespace, &fixture.namespace).await, expected);
    fixture.server.assert_events_repeat_at_most(&fixture.namespace, 1).await;
}

#[tokio::test]
async fn events_fit_the_servers_limits_and_never_fail_an_apply() {
    let mut fixture = Fixture::new().await;
    let manager = format!("My Operator: {}", "é".repeat(50));
    fixture.applier = Applier::new(fixture.user.client(), &manager, Conflicts::Force).with_events();
    let name = format!("system:Ünï {}:{}", fixture.namespace, "x".repeat(250));
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": name, "labels": {"a": "b"}}});
    fixture.apply(&role).await.unwrap();
    let labels: serde_json::Map<_, _> =
        (0..300).map(|i| (format!("label-{i:03}"), json!("x"))).collect();
    fixture.apply(&changed(role, json!({"metadata": {"labels": labels}}))).await.unwrap();
    let notes = events(&fixture, "default", &name).await;
    assert!(
        notes[1].contains("metadata.labels.label-000, ") && notes[1].ends_with(" more"),
        "{notes:?}"
    );

    let rules = "rules: [{apiGroups: [''], resources: [configmaps], verbs: [get, create, patch]}]";
    let binding = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: $NAMESPACE},
        subjects: [{kind: User, name: $NAMESPACE}]";
    for (kind, rest) in [("Role", rules), ("RoleBinding", binding)] {
        let text = format!("{{apiVersion: rbac.authorization.k8s.io/v1, kind: {kind}, {rest}}}");
        fixture.cluster.apply(&fixture.manifest(&text), "setup").await.unwrap();
    }
    let limited = fixture.server.user(&fixture.namespace).await.unwrap();
    fixture.applier = Applier::new(limited.client(), US, Conflicts::Force).with_events();
    let log = log_of(async {
        eventually("the role is in force", async || {
            Ok(fixture.apply(&fixture.config_map("1")).await.ok())
        })
        .await
        .unwrap();
        assert!(matches!(
            fixture.apply(&fixture.config_map("2")).await.unwrap(),
            Outcome::Updated(_)
        ));
    });
    assert_eq!(log.await.lines().filter(|line| line.contains("WARN")).count(), 1);
}

#[tokio::test]
async fn a_series_starts_at_zero_even_on_failure_and_goes_only_when_forgotten() {
    let mut fixture = Fixture::new().await;
    let mut registry = Registry::default();
    fixture.applier = fixture.applier.observer(Metrics::register(&mut registry));
    let name = &fixture.namespace;
    let series = format!(
        r#"becalm_out_of_band_modifications_total{{component_name="configmap/{name}",component_namespace="{name}"}} "#
    );
    let count = || {
        let mut page = String::new();
        encode(&mut page, &registry).unwrap();
        page.lines().find_map(|line| line.strip_prefix(&series)?.parse::<u32>().ok())
    };
    let map = fixture.config_map("1");
    fixture.apply(&changed(map.clone(), json!({"data": {"bad key": ""}}))).await.unwrap_err();
    assert_eq!(count(), Some(0));
    fixture.apply(&map).await.unwrap();
    fixture.cluster.delete(&map).await.unwrap();
    fixture.apply(&map).await.unwrap();
    assert_eq!(count(), Some(1));

    fixture.cluster.delete(&map).await.unwrap();
    fixture.applier.forget::<ConfigMap>(Some(name), name);
    assert_eq!(count(), None);
    fixture.applier.apply(&typed::<ConfigMap>(map)).await.unwrap();
    assert_eq!(count(), Some(0));
}

#[tokio::test]
async fn a_secrets_values_reach_no_outcome_event_log_or_error() {
    let server = TestServer::builder().with_webhooks().start().await.unwrap();
    let mut fixture = Fixture::on(&server).await;
    fixture.applier = fixture.applier.with_events();
    webhook::serve(&fixture.cluster, &["secrets"], |request| {
        let object = request["object"].clone();
        Box::pin(async move {
            if object["data"]["deny"].is_null() {
                Ok(json!([]))
            } else {
                Err(format!("no: {object}"))
            }
        })
    })
    .await;
    let secret = fixture.manifest("{apiVersion: v1, kind: Secret, stringData: {a: swordfish}}");
    let mut shown = String::new();
    let log = log_of(async {
        for (patch, succeeds) in [
            (json!({}), true),
            (json!({"stringData": {"a": "swordfish-2"}}), true),
            (json!({"stringData": {"deny": "swordfish"}}), false),
            (json!({"stringData": {"bad key": "swordfish"}}), false),
            (json!({"stringData": {"a": ["swordfish"]}}), false),
            (json!({"data": {"b": "swordfish!"}}), false),
            (json!({"type": "other"}), false),
        ] {
            let apply = fixture.start(&changed(secret.clone(), patch)).await;
            shown += &format!("{apply:?}");
            let result = apply.await;
            assert_eq!(result.is_ok(), succeeds, "{result:?}");
            shown += &format!("{result:?} {:?}\n", result.as_ref().map_err(ToString::to_string));
        }
    });
    let log = log.await;
    shown += &format!(
        "{log} {:?} {:?}",
        fixture.heard,
        events(&fixture, &fixture.namespace, &fixture.namespace).await
    );
    assert!(
        shown.contains("data[bad key]")
            && shown.contains("Updated: Changed data.a")
            && log.contains("data.a")
    );
    assert!(!shown.contains("swordfish") && !shown.contains("c3dvcmRmaXNo"), "{shown}");
}
