//! Fields that other managers own, or that are in the way.

use becalm_apply::{Conflicts, Error, Outcome, Recreate};
use kube::api::PropagationPolicy;
use serde_json::{Value, json};

use super::{Fixture, US, changed};
use crate::deployment;

fn web(fixture: &Fixture<'_>, spec: Value) -> Value {
    changed(deployment(&fixture.namespace, json!({})), json!({"spec": spec}))
}

#[tokio::test]
async fn without_force_a_conflict_names_the_field_and_its_owner() {
    let mut fixture = Fixture::new().await;
    fixture.restart_with(fixture.user.client(), Conflicts::Fail);
    let map = fixture.config_map("1");
    fixture.apply(&map).await.unwrap();
    fixture.patch(&map, json!({"data": {"a": "theirs"}})).await;
    fixture.requests().await;
    let error = fixture.apply(&map).await.unwrap_err();
    assert!(matches!(error, Error::FieldManagerConflict { .. }));
    assert!(error.to_string().contains(r#".data.a (conflict with "editor""#), "{error}");
    assert_eq!(fixture.requests().await, ["get 200", "patch 409"]);
}

#[tokio::test]
async fn an_ignored_path_is_left_to_its_other_writer() {
    let fixture = Fixture::new().await;
    let apply = async |spec| {
        let desired = web(&fixture, spec);
        let outcome =
            fixture.apply_with(&desired, |apply| apply.ignore("spec.replicas")).await.unwrap();
        (outcome != Outcome::Unchanged, fixture.get(&desired).await["spec"]["replicas"].clone())
    };
    fixture.apply(&web(&fixture, json!({"replicas": 5}))).await.unwrap();
    assert_eq!(apply(json!({"replicas": 2})).await, (false, json!(5)));
    assert_eq!(apply(json!({"minReadySeconds": 1})).await, (true, json!(5)));
    fixture.patch(&web(&fixture, json!({})), json!({"spec": {"replicas": 9}})).await;
    assert_eq!(apply(json!({"minReadySeconds": 1})).await, (false, json!(9)));
    assert_eq!(apply(json!({"replicas": 2, "minReadySeconds": 2})).await, (true, json!(9)));
    assert_eq!(fixture.causes(), [US; 3]);
}

#[tokio::test]
async fn fields_written_by_update_are_removed_only_after_a_takeover() {
    for old_manager in [US, "old"] {
        let mut fixture = Fixture::new().await;
        let env = |env| json!({"containers": [{"name": "app", "image": "app:1", "env": env}]});
        let old =
            deployment(&fixture.namespace, env(json!([{"name": "KEPT"}, {"name": "DROPPED"}])));
        let old = changed(
            old,
            json!({"metadata": {"labels": {"dropped": "x"}}, "spec": {"replicas": 4}}),
        );
        fixture.cluster.create(&old, old_manager).await.unwrap();
        fixture.patch(&old, json!({"metadata": {"labels": {"theirs": "y"}}})).await;

        let new = deployment(&fixture.namespace, env(json!([{"name": "KEPT"}])));
        assert_eq!(fixture.apply(&new).await.unwrap(), Outcome::Unchanged);
        fixture.restart_with(fixture.user.client(), Conflicts::Fail);
        let take_over = async || {
            let outcome = fixture
                .apply_with(&new, |apply| apply.take_over(old_manager).ignore("spec.replicas"));
            outcome.await.unwrap()
        };
        assert!(matches!(take_over().await, Outcome::Updated(diff) if diff.changes().len() == 2));
        let live = fixture.get(&new).await;
        assert_eq!(live["metadata"]["labels"], json!({"theirs": "y"}));
        assert_eq!(
            live["spec"]["template"]["spec"]["containers"][0]["env"],
            json!([{"name": "KEPT"}])
        );
        assert_eq!(live["spec"]["replicas"], 4);
        fixture.user.assert_no_writes(|| async { drop(take_over().await) }).await;
        assert_eq!(fixture.causes(), [US]);
    }
}

#[tokio::test]
async fn the_strategy_switches_to_recreate_in_place() {
    for strategy in
        [json!(null), json!({"rollingUpdate": {"maxSurge": 1}}), json!({"type": "RollingUpdate"})]
    {
        let mut fixture = Fixture::new().await;
        fixture.restart_with(fixture.user.client(), Conflicts::Fail);
        let rolling = web(&fixture, json!({"strategy": strategy}));
        let recreate = web(&fixture, json!({"strategy": {"type": "Recreate"}}));
        fixture.apply(&rolling).await.unwrap();
        let uid = fixture.get(&rolling).await["metadata"]["uid"].clone();
        for (desired, kind) in
            [(&recreate, "Recreate"), (&rolling, "RollingUpdate"), (&recreate, "Recreate")]
        {
            let may_delete = Recreate::new(PropagationPolicy::Background);
            let outcome =
                fixture.apply_with(desired, |apply| apply.recreate(may_delete)).await.unwrap();
            assert!(matches!(outcome, Outcome::Updated(_)));
            let live = fixture.get(desired).await;
            assert_eq!(
                (&live["spec"]["strategy"]["type"], &live["metadata"]["uid"]),
                (&json!(kind), &uid)
            );
        }
        assert_eq!(fixture.causes(), [US; 4]);
    }
}

#[tokio::test]
async fn an_alternative_that_someone_chose_instead_of_ours_is_removed_by_force() {
    let pod = json!({"volumes": [{"name": "v", "emptyDir": {}}], "containers": [{"name": "app", "image": "app:1",
        "env": [{"name": "A", "value": "1"}], "livenessProbe": {"exec": {"command": ["true"]}}}]});
    for (at, ours, theirs, value) in [
        ("containers/0/livenessProbe", "exec", "tcpSocket", json!({"port": 1})),
        (
            "containers/0/env/0",
            "value",
            "valueFrom",
            json!({"fieldRef": {"fieldPath": "metadata.name"}}),
        ),
        ("volumes/0", "emptyDir", "configMap", json!({"name": "c"})),
    ] {
        let mut fixture = Fixture::new().await;
        let web = deployment(&fixture.namespace, pod.clone());
        fixture.apply(&web).await.unwrap();
        let spec = fixture.get(&web).await["spec"].clone();
        let switch = json!([
            {"op": "remove", "path": format!("/spec/template/spec/{at}/{ours}")},
            {"op": "add", "path": format!("/spec/template/spec/{at}/{theirs}"), "value": value},
        ]);
        fixture.patch(&web, switch.clone()).await;
        assert!(matches!(fixture.apply(&web).await.unwrap(), Outcome::Updated(_)));
        assert_eq!(fixture.get(&web).await["spec"], spec);
        assert_eq!(fixture.causes(), [US, "editor"]);

        fixture.patch(&web, switch).await;
        fixture.restart_with(fixture.user.client(), Conflicts::Fail);
        let error = fixture.apply(&web).await.unwrap_err();
        assert!(
            matches!(error, Error::FieldManagerConflict { .. })
                && error.to_string().contains(theirs)
        );
    }
}

#[tokio::test]
async fn other_kinds_switch_between_alternatives_in_place() {
    let fixture = Fixture::new().await;
    let set = changed(web(&fixture, json!({})), json!({"kind": "StatefulSet"}));
    fixture.apply(&set).await.unwrap();
    let set = changed(set, json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}));
    fixture.apply(&set).await.unwrap();
    assert_eq!(fixture.get(&set).await["spec"]["updateStrategy"], json!({"type": "OnDelete"}));

    let budget = fixture
        .manifest("{apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 1}}");
    fixture.apply(&budget).await.unwrap();
    fixture.patch(&budget, json!({"spec": {"minAvailable": null, "maxUnavailable": 2}})).await;
    fixture.apply(&budget).await.unwrap();
    assert_eq!(fixture.get(&budget).await["spec"], budget["spec"]);
}
