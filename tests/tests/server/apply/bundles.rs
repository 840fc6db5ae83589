//! A bundle of manifests under a cluster-scoped parent, from its install to its take-down.

use std::{sync::Arc, time::Duration};

use becalm_apply::{Applier, Conflicts, Error, WatchChildren};
use becalm_testenv::{Behaviour, Pods, TestServer};
use becalm_tests::{eventually, manifests};
use futures::StreamExt;
use k8s_openapi::api::{batch::v1::Job, core::v1::Secret, scheduling::v1::PriorityClass};
use kube::{
    Api, ResourceExt,
    api::DynamicObject,
    runtime::{Controller, controller::Action, watcher},
};
use serde_json::{Value, json};

use super::{Fixture, US, changed, parents::names, parents::typed_secret};
use crate::typed;

/// The second version has no ConfigMap, and a Secret at its end.
const BUNDLE: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: add-on}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.add-on.example}
spec:
  group: add-on.example
  scope: Namespaced
  names: {kind: Pool, plural: pools}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: add-on, namespace: ignored}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: add-on}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller, namespace: add-on}
spec:
  selector: {matchLabels: {app: a}}
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: 'a:1'}]}}
---
{apiVersion: add-on.example/v1, kind: Pool, metadata: {name: first, namespace: add-on}}
---
{apiVersion: add-on.example/v1, kind: Pool, metadata: {name: second, namespace: add-on}}
---
{apiVersion: v1, kind: Secret, metadata: {name: settings, namespace: add-on}}
";

fn bundle(parent: &PriorityClass) -> Vec<DynamicObject> {
    let left_out = if parent.labels()["version"] == "1" { "Secret" } else { "ConfigMap" };
    manifests::from_yaml(BUNDLE)
        .unwrap()
        .into_iter()
        .filter(|it| it["kind"] != left_out)
        .map(typed)
        .collect()
}

async fn reconcile(parent: Arc<PriorityClass>, applier: Arc<Applier>) -> Result<Action, Error> {
    let children = applier.children(&*parent).without_owner_references().allow_data_loss();
    let again = if parent.metadata.deletion_timestamp.is_some() {
        children.take_down().await.call_again_in()
    } else {
        for manifest in bundle(&parent) {
            children.apply_object(&manifest).await?;
        }
        children.finish().await.call_again_in()
    };
    Ok(again.map_or_else(Action::await_change, Action::requeue))
}

#[tokio::test]
async fn a_bundle_is_installed_repaired_upgraded_and_taken_down_in_reverse() {
    let server =
        TestServer::builder().with_controllers().with_fake_kubelet().start().await.unwrap();
    let fixture = Fixture::on(&server).await;
    let user = server.superuser("operator").await.unwrap();
    let start = || {
        let applier =
            Arc::new(Applier::new(user.client(), US, Conflicts::Force).learn_from_server());
        let controller =
            Controller::new(Api::all(user.client()), watcher::Config::default().labels("version"));
        let again = |_, _: &_, _| Action::requeue(Duration::from_millis(200));
        (
            tokio::spawn(
                controller.watch_children(&applier).run(reconcile, again, applier.clone()).count(),
            ),
            applier,
        )
    };
    let parent = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1,
        "metadata": {"name": "tenant", "labels": {"version": "1"}, "finalizers": ["test.example/add-on"]}});
    let [_, crd, _, map, deployment, first, second, secret] =
        &manifests::from_yaml(BUNDLE).unwrap()[..]
    else {
        panic!()
    };
    let until = async |object: &Value, exists: bool| {
        let probe =
            async || Ok((fixture.cluster.get(object).await.is_ok() == exists).then_some(()));
        eventually(&format!("{object} exists: {exists}"), probe).await.unwrap();
    };
    let until_at_rest = async |applier: &Arc<Applier>| {
        let is_silent = async || {
            let parent = typed(fixture.get(&parent).await);
            let audit = server.audit();
            let action = reconcile(Arc::new(parent), applier.clone()).await.ok();
            let is_silent = audit.requests().await?.user(user.name()).is_empty();
            Ok((is_silent && action == Some(Action::await_change())).then_some(()))
        };
        eventually("a pass sends nothing", is_silent).await.unwrap();
    };

    let (running, applier) = start();
    fixture.put(&parent).await;
    until(second, true).await;
    until_at_rest(&applier).await;
    fixture.delete(deployment, "Background").await;
    until(deployment, true).await;

    running.abort();
    drop(running.await);
    fixture.patch(&parent, json!({"metadata": {"labels": {"version": "2"}}})).await;
    let (_running, applier) = start();
    until(secret, true).await;
    until(map, false).await;
    until_at_rest(&applier).await;
    assert!(
        !fixture.get(&parent).await["metadata"]["annotations"].to_string().contains("configmaps")
    );

    fixture.patch(first, json!({"metadata": {"finalizers": ["add-on.example/release"]}})).await;
    let audit = server.audit();
    let dying: PriorityClass = typed(fixture.delete(&parent, "Foreground").await);
    until(second, false).await;
    let onlooker = Applier::new(server.client(), US, Conflicts::Force);
    let is_held =
        async || Ok(fixture.get(first).await["metadata"].get("deletionTimestamp").cloned());
    eventually("the pool is being deleted", is_held).await.unwrap();
    assert_eq!(names(onlooker.children(&dying).take_down().await.waiting_for()), ["first"]);
    until(deployment, true).await;
    fixture.patch(first, json!({"metadata": {"finalizers": null}})).await;
    until(crd, false).await;
    until(&manifests::from_yaml(BUNDLE).unwrap()[0], false).await;
    let deletes = audit.requests().await.unwrap().user(user.name()).verb("delete");
    let landed = deletes.iter().filter(|it| it.code() < Some(300));
    let order: Vec<String> =
        landed.map(|it| format!("{} {}", it.resource().unwrap(), it.name().unwrap())).collect();
    assert_eq!(
        order,
        [
            "secrets settings",
            "pools second",
            "pools first",
            "deployments controller",
            "clusterroles add-on",
            "customresourcedefinitions pools.add-on.example",
            "namespaces add-on"
        ]
    );
    assert!(onlooker.children(&dying).take_down().await.is_finished());
}

#[tokio::test]
async fn a_take_down_waits_for_its_clean_up_and_then_goes_through_all_sets_in_reverse() {
    for ending in ["succeeds", "fails", "cannot run"] {
        let mut fixture = Fixture::with_controllers().await;
        let parent = changed(
            fixture.object("v1", "ConfigMap", "parent"),
            json!({"metadata": {"finalizers": ["test.example/hold"]}}),
        );
        let copy = typed::<k8s_openapi::api::core::v1::ConfigMap>(fixture.put(&parent).await);
        let sets =
            ["x", "y"].map(|name| fixture.applier.children(&copy).named(name).kind::<Secret>());
        for (set, name) in [(1, "c"), (0, "a"), (1, "b")] {
            sets[set].apply(&typed_secret(&fixture, name)).await.unwrap();
        }
        sets[0].apply(&typed_secret(&fixture, "login")).outlive_parent().await.unwrap();
        for set in sets {
            assert!(set.prune().await.is_finished());
        }
        fixture.restart();
        let dying = typed::<k8s_openapi::api::core::v1::ConfigMap>(
            fixture.delete(&parent, "Background").await,
        );
        let mut job =
            changed(fixture.job("backup", "backup:1"), json!({"spec": {"backoffLimit": 0}}));
        match ending {
            "fails" => fixture
                .server
                .kubelet()
                .set(&Pods::in_namespace(&fixture.namespace), Behaviour::Fail),
            "cannot run" => job["metadata"]["namespace"] = json!("long-gone"),
            _ => {}
        }
        let job: Job = typed(job);
        let has_ended = async || {
            let left = fixture.applier.children(&dying).take_down_after(&job).await;
            assert!(
                left.is_finished()
                    || (names(left.waiting_for()) == ["backup"] && left.call_again_in().is_some())
            );
            Ok((left.is_finished() || !left.errors().is_empty()).then_some(left))
        };
        let left = eventually("the clean-up has ended", has_ended).await.unwrap();
        match ending {
            "fails" => assert!(
                matches!(left.errors(), [Error::CleanUpFailed { .. }]) && left.deleted().is_empty()
            ),
            "succeeds" => assert_eq!(
                (names(left.deleted()), names(left.spared())),
                (vec!["backup", "b", "a", "c"], vec!["login"])
            ),
            _ => assert_eq!(names(left.deleted()), ["b", "a", "c"]),
        }
    }
}
