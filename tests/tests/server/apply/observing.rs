//! Causes, events, counters, and what they must not show.

use becalm_apply::{Applier, Conflicts, Metrics, Outcome, Recreate};
use becalm_testenv::TestServer;
use becalm_tests::eventually;
use k8s_openapi::api::{core::v1::ConfigMap, events::v1::Event};
use kube::{Api, api::PropagationPolicy};
use prometheus_client::{encoding::text::encode, registry::Registry};
use serde_json::json;

use super::{Stage, US, changed};
use crate::log_of;
use crate::{typed, webhook};

/// The reasons and notes about objects of this name, oldest first.
async fn events(stage: &Stage<'_>, namespace: &str, name: &str) -> Vec<String> {
    let api = Api::<Event>::namespaced(stage.server.client(), namespace);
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
    let mut stage = Stage::new().await;
    let with = |data| changed(stage.map("1"), json!({"data": data}));
    let first = with(json!({"b": "1"}));
    let second = with(json!({"b": "2"}));
    let third = with(json!({"b": "2", "c": "ours"}));
    stage.cluster.apply(&stage.map("theirs"), "installer").await.unwrap();
    stage.apply(&first).await.unwrap();
    assert_eq!(stage.causes(), [US], "adopting is our change");

    stage.edit(&first, json!({"data": {"a": null}})).await;
    stage.apply(&second).await.unwrap();
    assert_eq!(stage.causes(), ["someone"]);

    stage.edit(&first, json!({"data": {"c": "theirs"}})).await;
    stage.apply(&third).await.unwrap();
    assert_eq!(stage.causes(), [US], "so is starting to want their field");

    stage.edit(&first, json!({"data": {"c": "theirs"}})).await;
    stage.restart();
    stage.apply(&third).await.unwrap();
    assert_eq!(stage.causes(), ["editor"]);
}

#[tokio::test]
async fn events_are_published_only_for_real_changes() {
    let mut stage = Stage::new().await;
    stage.applier = stage.applier.with_events();
    let map = changed(stage.map("1"), json!({"immutable": false}));
    for _ in 0..50 {
        stage.apply(&map).await.unwrap();
    }
    stage.edit(&map, json!({"data": {"a": "theirs"}})).await;
    stage.apply(&map).await.unwrap();
    stage.cluster.delete(&map).await.unwrap();
    stage.apply(&map).await.unwrap();
    let frozen = changed(map, json!({"immutable": true, "data": {"b": "2"}}));
    stage.apply(&frozen).await.unwrap();
    let recreate = Recreate::new(PropagationPolicy::Background);
    let frozen = changed(frozen, json!({"data": {"b": "3"}}));
    stage.apply_with(&frozen, |apply| apply.recreate(recreate)).await.unwrap();
    let expected = [
        "Created: Created",
        "Repaired: Restored data.a, after a change by editor",
        "Repaired: Created again, after someone deleted it",
        "Updated: Changed data.b, immutable",
        "Recreated: Recreated to change data.b",
    ];
    assert_eq!(events(&stage, &stage.namespace, &stage.namespace).await, expected);
    stage.server.assert_events_repeat_at_most(&stage.namespace, 1).await;
}

#[tokio::test]
async fn events_fit_the_servers_limits_and_never_fail_an_apply() {
    let mut stage = Stage::new().await;
    let manager = format!("My Operator: {}", "é".repeat(50));
    stage.applier = Applier::new(stage.user.client(), &manager, Conflicts::Force).with_events();
    let name = format!("system:Ünï {}:{}", stage.namespace, "x".repeat(250));
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": name, "labels": {"a": "b"}}});
    stage.apply(&role).await.unwrap();
    let labels: serde_json::Map<_, _> =
        (0..300).map(|i| (format!("label-{i:03}"), json!("x"))).collect();
    stage.apply(&changed(role, json!({"metadata": {"labels": labels}}))).await.unwrap();
    let notes = events(&stage, "default", &name).await;
    assert!(
        notes[1].contains("metadata.labels.label-000, ") && notes[1].ends_with(" more"),
        "{notes:?}"
    );

    let rules = "rules: [{apiGroups: [''], resources: [configmaps], verbs: [get, create, patch]}]";
    let binding = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: $NAMESPACE},
        subjects: [{kind: User, name: $NAMESPACE}]";
    for (kind, rest) in [("Role", rules), ("RoleBinding", binding)] {
        let text = format!("{{apiVersion: rbac.authorization.k8s.io/v1, kind: {kind}, {rest}}}");
        stage.cluster.apply(&stage.object(&text), "setup").await.unwrap();
    }
    let limited = stage.server.user(&stage.namespace).await.unwrap();
    stage.applier = Applier::new(limited.client(), US, Conflicts::Force).with_events();
    let log = log_of(async {
        eventually("the role is in force", async || Ok(stage.apply(&stage.map("1")).await.ok()))
            .await
            .unwrap();
        assert!(matches!(stage.apply(&stage.map("2")).await.unwrap(), Outcome::Updated(_)));
    });
    assert_eq!(log.await.lines().filter(|line| line.contains("WARN")).count(), 1);
}

#[tokio::test]
async fn a_series_starts_at_zero_even_on_failure_and_goes_only_when_forgotten() {
    let mut stage = Stage::new().await;
    let mut registry = Registry::default();
    stage.applier = stage.applier.observer(Metrics::register(&mut registry));
    let name = &stage.namespace;
    let series = format!(
        r#"becalm_out_of_band_modifications_total{{component_name="configmap/{name}",component_namespace="{name}"}} "#
    );
    let count = || {
        let mut page = String::new();
        encode(&mut page, &registry).unwrap();
        page.lines().find_map(|line| line.strip_prefix(&series)?.parse::<u32>().ok())
    };
    let map = stage.map("1");
    stage.apply(&changed(map.clone(), json!({"data": {"bad key": ""}}))).await.unwrap_err();
    assert_eq!(count(), Some(0));
    stage.apply(&map).await.unwrap();
    stage.cluster.delete(&map).await.unwrap();
    stage.apply(&map).await.unwrap();
    assert_eq!(count(), Some(1));

    stage.cluster.delete(&map).await.unwrap();
    stage.applier.forget::<ConfigMap>(Some(name), name);
    assert_eq!(count(), None);
    stage.applier.apply(&typed::<ConfigMap>(map)).await.unwrap();
    assert_eq!(count(), Some(0));
}

#[tokio::test]
async fn a_secrets_values_reach_no_outcome_event_log_or_error() {
    let server = TestServer::builder().with_webhooks().start().await.unwrap();
    let mut stage = Stage::on(&server).await;
    stage.applier = stage.applier.with_events();
    webhook::serve(&stage.cluster, &["secrets"], |request| {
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
    let secret = stage.object("{apiVersion: v1, kind: Secret, stringData: {a: swordfish}}");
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
            let apply = stage.start(&changed(secret.clone(), patch)).await;
            shown += &format!("{apply:?}");
            let result = apply.await;
            assert_eq!(result.is_ok(), succeeds, "{result:?}");
            shown += &format!("{result:?} {:?}\n", result.as_ref().map_err(ToString::to_string));
        }
    });
    let log = log.await;
    shown += &format!(
        "{log} {:?} {:?}",
        stage.heard,
        events(&stage, &stage.namespace, &stage.namespace).await
    );
    assert!(
        shown.contains("data[bad key]")
            && shown.contains("Updated: Changed data.a")
            && log.contains("data.a")
    );
    assert!(!shown.contains("swordfish") && !shown.contains("c3dvcmRmaXNo"), "{shown}");
}
