//! Objects that were written under another name, or in another version.

use becalm_apply::Outcome;
use becalm_tests::eventually;
use serde_json::{Value, json};

use super::{US, changed, scene::Scene};
use crate::{deployment, typed};

#[tokio::test]
async fn a_former_applier_is_taken_over_and_named_in_the_diff() {
    let scene = Scene::bare().await;
    let web = |env: Value, probe: Value| {
        deployment(
            &scene.namespace,
            json!({"containers": [{"name": "app", "image": "app:1", "env": env, "livenessProbe": probe}]}),
        )
    };
    scene
        .cluster
        .apply(
            &web(json!([{"name": "A"}, {"name": "DEBUG"}]), json!({"tcpSocket": {"port": 80}})),
            "op-v1",
        )
        .await
        .unwrap();
    let new = web(json!([{"name": "A"}]), json!({"httpGet": {"port": 80}}));
    let outcome =
        scene.apply_with(&new, |apply| apply.take_over("op-v1")).await.unwrap().to_string();
    assert!(outcome.contains(r#"tcpSocket: {"port":80} -> (none) (set by op-v1)"#), "{outcome}");
    let live = scene.live(&new).await.to_string();
    assert!(!live.contains("DEBUG") && !live.contains("op-v1"), "{live}");
    assert_eq!(scene.causes(), [US]);
}

#[tokio::test]
async fn an_object_without_managed_fields_is_taken_over_in_one_call() {
    let scene = Scene::bare().await;
    scene.lab.put(&changed(scene.map("1"), json!({"data": {"retired": "x"}}))).await;
    scene.edit(&scene.map("1"), json!({"metadata": {"managedFields": [{}]}})).await;
    let outcome =
        scene.apply_with(&scene.map("1"), |apply| apply.take_over_once("before-first-apply")).await;
    assert!(outcome.unwrap().to_string().starts_with("updated: data.retired"));
    assert_eq!(scene.live(&scene.map("1")).await["data"], json!({"a": "1"}));
}

#[tokio::test]
async fn a_common_name_can_be_taken_over_once() {
    let mut scene = Scene::bare().await;
    let map = scene.map("1");
    scene
        .cluster
        .create(&changed(map.clone(), json!({"data": {"retired": "x"}})), "unknown")
        .await
        .unwrap();
    scene.apply_with(&map, |apply| apply.take_over_once("unknown")).await.unwrap();
    let theirs =
        json!({"metadata": {"finalizers": ["test.example/hold"], "annotations": {"a": "b"}}});
    let edited = scene.cluster.patch(&map, &theirs, "unknown").await.unwrap();
    for value in ["1", "2"] {
        scene.apply_with(&scene.map(value), |apply| apply.take_over_once("unknown")).await.unwrap();
        scene.restart();
    }
    let live = scene.live(&map).await;
    assert_eq!(
        (&live["data"], &live["metadata"]["finalizers"]),
        (&json!({"a": "2"}), &edited["metadata"]["finalizers"])
    );
}

#[tokio::test]
async fn fields_that_another_version_names_differently_are_taken_over() {
    for has_applied_before in [false, true] {
        let scene = Scene::bare().await;
        let new = scene.object("{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler,
            spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}");
        let old = changed(
            new.clone(),
            json!({"apiVersion": "autoscaling/v1", "spec": {"targetCPUUtilizationPercentage": 50}}),
        );
        scene.cluster.create(&old, "old").await.unwrap();
        if has_applied_before {
            scene
                .apply(&changed(new.clone(), json!({"metadata": {"labels": {"dropped": "x"}}})))
                .await
                .unwrap();
        }
        assert!(matches!(
            scene.apply_with(&new, |apply| apply.take_over("old")).await.unwrap(),
            Outcome::Updated(_)
        ));
        let live = scene.live(&new).await;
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
    let scene = Scene::bare().await;
    let crd = |versions: &[&str]| {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let last = versions[versions.len() - 1];
        let versions: Vec<_> = versions.iter().map(|name| json!({"name": name, "served": true, "storage": *name == last, "schema": schema})).collect();
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "relics.test.example"},
            "spec": {"group": "test.example", "scope": "Namespaced", "names": {"kind": "Relic", "plural": "relics"}, "versions": versions}})
    };
    let relic = |version: &str, name: &str, spec: Value| {
        changed(
            scene.lab.object(&format!("test.example/{version}"), "Relic", name),
            json!({"spec": spec}),
        )
    };
    let full = json!({"size": 1, "dropped": 1});
    scene.server.install_crd(&typed(crd(&["v1alpha1", "v1"]))).await.unwrap();
    scene.apply(&relic("v1alpha1", "moved", full.clone())).await.unwrap();
    assert_eq!(scene.apply(&relic("v1", "moved", full.clone())).await.unwrap(), Outcome::Unchanged);
    assert_eq!(
        scene.live(&relic("v1", "moved", json!({}))).await["metadata"]["managedFields"][0]["apiVersion"],
        "test.example/v1"
    );
    scene.apply(&relic("v1alpha1", "stuck", full.clone())).await.unwrap();
    scene.apply(&relic("v1", "shared", full)).await.unwrap();
    scene.edit(&relic("v1alpha1", "shared", json!({})), json!({"spec": {"note": "theirs"}})).await;

    scene.server.install_crd(&typed(crd(&["v1"]))).await.unwrap();
    let probe = relic("v1", "stuck", json!({"size": 9}));
    eventually("the version is retired", async || {
        Ok(scene.cluster.dry_run_apply(&probe, US).await.err())
    })
    .await
    .unwrap();
    for (name, spec) in [
        ("moved", json!({"size": 2})),
        ("stuck", json!({"size": 2})),
        ("shared", json!({"size": 2, "note": "theirs"})),
    ] {
        let desired = relic("v1", name, json!({"size": 2}));
        assert!(matches!(scene.apply(&desired).await.unwrap(), Outcome::Updated(_)));
        assert_eq!(scene.live(&desired).await["spec"], spec);
    }
}
