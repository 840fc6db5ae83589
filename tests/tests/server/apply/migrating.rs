//! Objects that were written under another name, or in another version.

use becalm_apply::Outcome;
use becalm_tests::eventually;
use serde_json::{Value, json};

use super::{Fixture, US, changed};
use crate::{deployment, typed};

#[tokio::test]
async fn a_former_applier_is_taken_over_and_named_in_the_diff() {
    let fixture = Fixture::new().await;
    let web = |env: Value, probe: Value| {
        deployment(
            &fixture.namespace,
            json!({"containers": [{"name": "app", "image": "app:1", "env": env, "livenessProbe": probe}]}),
        )
    };
    fixture
        .cluster
        .apply(
            &web(json!([{"name": "A"}, {"name": "DEBUG"}]), json!({"tcpSocket": {"port": 80}})),
            "op-v1",
        )
        .await
        .unwrap();
    let new = web(json!([{"name": "A"}]), json!({"httpGet": {"port": 80}}));
    let outcome =
        fixture.apply_with(&new, |apply| apply.take_over("op-v1")).await.unwrap().to_string();
    assert!(outcome.contains(r#"tcpSocket: {"port":80} -> (none) (set by op-v1)"#), "{outcome}");
    let live = fixture.get(&new).await.to_string();
    assert!(!live.contains("DEBUG") && !live.contains("op-v1"), "{live}");
    assert_eq!(fixture.causes(), [US]);
}

#[tokio::test]
async fn an_object_without_managed_fields_is_taken_over_in_one_call() {
    let fixture = Fixture::new().await;
    fixture.put(&changed(fixture.config_map("1"), json!({"data": {"retired": "x"}}))).await;
    fixture.patch(&fixture.config_map("1"), json!({"metadata": {"managedFields": [{}]}})).await;
    let outcome = fixture
        .apply_with(&fixture.config_map("1"), |apply| apply.take_over_once("before-first-apply"))
        .await;
    assert!(outcome.unwrap().to_string().starts_with("updated: data.retired"));
    assert_eq!(fixture.get(&fixture.config_map("1")).await["data"], json!({"a": "1"}));
}

#[tokio::test]
async fn a_common_name_can_be_taken_over_once() {
    let mut fixture = Fixture::new().await;
    let map = fixture.config_map("1");
    fixture
        .cluster
        .create(&changed(map.clone(), json!({"data": {"retired": "x"}})), "unknown")
        .await
        .unwrap();
    fixture.apply_with(&map, |apply| apply.take_over_once("unknown")).await.unwrap();
    let theirs =
        json!({"metadata": {"finalizers": ["test.example/hold"], "annotations": {"a": "b"}}});
    let edited = fixture.cluster.patch(&map, &theirs, "unknown").await.unwrap();
    for value in ["1", "2"] {
        fixture
            .apply_with(&fixture.config_map(value), |apply| apply.take_over_once("unknown"))
            .await
            .unwrap();
        fixture.restart();
    }
    let live = fixture.get(&map).await;
    assert_eq!(
        (&live["data"], &live["metadata"]["finalizers"]),
        (&json!({"a": "2"}), &edited["metadata"]["finalizers"])
    );
}

#[tokio::test]
async fn fields_that_another_version_names_differently_are_taken_over() {
    for has_applied_before in [false, true] {
        let fixture = Fixture::new().await;
        let new = fixture.manifest("{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler,
            spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}");
        let old = changed(
            new.clone(),
            json!({"apiVersion": "autoscaling/v1", "spec": {"targetCPUUtilizationPercentage": 50}}),
        );
        fixture.cluster.create(&old, "old").await.unwrap();
        if has_applied_before {
            fixture
                .apply(&changed(new.clone(), json!({"metadata": {"labels": {"dropped": "x"}}})))
                .await
                .unwrap();
        }
        assert!(matches!(
            fixture.apply_with(&new, |apply| apply.take_over("old")).await.unwrap(),
            Outcome::Updated(_)
        ));
        let live = fixture.get(&new).await;
        assert_eq!(
            live["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"], 80,
            "{live}"
        );
        assert_eq!(
            (
                live["metadata"]["managedFields"].as_array().unwrap().len(),
                &live["metadata"]["labels"]
            ),
            (1, &Value::Null)
        );
    }
}

#[tokio::test]
async fn a_retired_version_in_managed_fields_blocks_no_apply() {
    let fixture = Fixture::new().await;
    let crd = |versions: &[&str]| {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let last = versions[versions.len() - 1];
        let versions: Vec<_> = versions.iter().map(|name| json!({"name": name, "served": true, "storage": *name == last, "schema": schema})).collect();
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "relics.test.example"},
            "spec": {"group": "test.example", "scope": "Namespaced", "names": {"kind": "Relic", "plural": "relics"}, "versions": versions}})
    };
    let relic = |version: &str, name: &str, spec: Value| {
        changed(
            fixture.object(&format!("test.example/{version}"), "Relic", name),
            json!({"spec": spec}),
        )
    };
    let full = json!({"size": 1, "dropped": 1});
    fixture.server.install_crd(&typed(crd(&["v1alpha1", "v1"]))).await.unwrap();
    fixture.apply(&relic("v1alpha1", "moved", full.clone())).await.unwrap();
    assert_eq!(
        fixture.apply(&relic("v1", "moved", full.clone())).await.unwrap(),
        Outcome::Unchanged
    );
    assert_eq!(
        fixture.get(&relic("v1", "moved", json!({}))).await["metadata"]["managedFields"][0]["apiVersion"],
        "test.example/v1"
    );
    fixture.apply(&relic("v1alpha1", "stuck", full.clone())).await.unwrap();
    fixture.apply(&relic("v1", "shared", full)).await.unwrap();
    fixture
        .patch(&relic("v1alpha1", "shared", json!({})), json!({"spec": {"note": "theirs"}}))
        .await;

    fixture.server.install_crd(&typed(crd(&["v1"]))).await.unwrap();
    let probe = relic("v1", "stuck", json!({"size": 9}));
    eventually("the version is retired", async || {
        Ok(fixture.cluster.dry_run_apply(&probe, US).await.err())
    })
    .await
    .unwrap();
    for (name, spec) in [
        ("moved", json!({"size": 2})),
        ("stuck", json!({"size": 2})),
        ("shared", json!({"size": 2, "note": "theirs"})),
    ] {
        let desired = relic("v1", name, json!({"size": 2}));
        assert!(matches!(fixture.apply(&desired).await.unwrap(), Outcome::Updated(_)));
        assert_eq!(fixture.get(&desired).await["spec"], spec);
    }
}
