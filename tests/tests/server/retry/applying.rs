//! A status by server-side apply, and the 404s that mean no deletion.

use becalm_retry::{Error, Retry};
use becalm_testenv::Fault;
use becalm_tests::eventually;
use k8s_openapi::api::{core::v1::ConfigMap, policy::v1::PodDisruptionBudget};
use kube::{Api, api::DynamicObject};
use serde_json::{Value, json};

use super::{Fixture, counter, increment, store_counter};
use crate::{install_kind, server, typed};

async fn object_of(fixture: &Fixture<'_>, kind: &str) -> (Api<DynamicObject>, Value) {
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let condition = json!({"type": "object", "required": ["type"], "properties": {
        "type": {"type": "string"}, "message": {"type": "string"}, "observedGeneration": {"type": "integer"}}});
    let properties = json!({
        "conditions": {"type": "array", "items": condition, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
        "tags": {"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"},
        "hosts": {"type": "array", "items": {"type": "string"}}, "observedGeneration": {"type": "integer"}, "more": open});
    let resource = install_kind(
        kind,
        json!({"spec": open, "status": {"type": "object", "properties": properties}}),
    )
    .await;
    let object = json!({"apiVersion": "test.example/v1", "kind": kind, "spec": {"size": 1},
        "metadata": {"name": "a", "namespace": fixture.namespace, "finalizers": ["test.example/hold"]}});
    let api = Api::namespaced_with(fixture.user.client(), &fixture.namespace, &resource);
    (api, fixture.cluster.apply(&object, "setup").await.unwrap())
}

#[tokio::test]
async fn a_status_is_applied_only_when_it_differs_and_only_our_entries_go() {
    let fixture = Fixture::new().await;
    let (api, object) = object_of(&fixture, "Beacon").await;
    let us = Retry::new().manager("us");
    let them = Retry::new().manager("them");
    let theirs = json!({"conditions": [{"type": "Theirs"}], "tags": ["theirs"]});
    let mut latest =
        them.apply_status(&api, &typed(object), |_| &theirs).await.unwrap().into_object();
    for status in [
        json!({"conditions": [{"type": "A", "message": "1"}, {"type": "B"}], "hosts": ["a", "b"], "tags": ["x"], "more": {"n": 1.0}}),
        json!({"conditions": [{"type": "A", "message": "2"}, {"type": "B"}], "hosts": ["a", "b"], "tags": ["x"], "more": {"n": 1.0}}),
        json!({"conditions": [{"type": "A"}, {"type": "B"}], "hosts": ["a", "b"], "tags": ["x"], "more": {"n": 1.0}}),
        json!({"conditions": [{"type": "A"}, {"type": "B"}], "hosts": ["b", "a"], "tags": ["x"], "more": {"n": 1.0}}),
        json!({"conditions": [{"type": "A"}, {"type": "B"}], "hosts": ["b", "a"], "tags": ["y"], "more": {"n": 1.0}}),
        json!({"conditions": [{"type": "B"}], "hosts": ["b", "a"], "tags": ["y"], "more": {"n": 1.0}}),
        json!({"conditions": [], "hosts": [], "more": null}),
        json!({}),
    ] {
        for is_first in [true, false] {
            fixture.requests().await;
            latest = us.apply_status(&api, &latest, |_| &status).await.unwrap().into_object();
            assert_eq!(fixture.requests().await.len(), usize::from(is_first), "{status}");
        }
    }
    assert_eq!(latest.data["status"], theirs);
    assert!(matches!(
        Retry::new().apply_status(&api, &latest, |_| &theirs).await,
        Err(Error::Misuse { .. })
    ));
}

#[tokio::test]
async fn an_applied_status_never_undoes_that_of_a_newer_generation() {
    let fixture = Fixture::new().await;
    let (api, first) = object_of(&fixture, "Buoy").await;
    let retry = || Retry::new().manager("us");
    for (size, is_in_a_condition) in [(2, false), (3, true)] {
        let status = |object: &Value| {
            let stamp = json!({"observedGeneration": object["metadata"]["generation"]});
            if is_in_a_condition {
                json!({"conditions": [{"type": "A", "observedGeneration": stamp["observedGeneration"]}]})
            } else {
                stamp
            }
        };
        let newer =
            fixture.cluster.patch(&first, &json!({"spec": {"size": size}}), "user").await.unwrap();
        for (copy, is_written) in [(&first, size == 2), (&newer, true), (&first, false)] {
            let result = retry().apply_status(&api, &typed(copy.clone()), |_| status(copy)).await;
            assert_eq!(result.unwrap().was_written(), is_written);
        }
        retry()
            .apply_status(&api, &typed(first.clone()), |_| json!({"hosts": ["late"]}))
            .await
            .unwrap();
        assert_eq!(api.get("a").await.unwrap().data["status"], status(&newer));
    }
}

#[tokio::test]
async fn a_built_in_status_rests_too_and_a_lost_answer_is_no_error() {
    let fixture = Fixture::new().await;
    let api =
        Api::<PodDisruptionBudget>::namespaced(fixture.proxy().await.client(), &fixture.namespace);
    let budget =
        api.create(&Default::default(), &typed(json!({"metadata": {"name": "a"}}))).await.unwrap();
    let retry = Retry::new().manager("us");
    let status = json!({"observedGeneration": 0, "expectedPods": 2});
    fixture.proxy().await.intercept_write(0, Fault::status(503).after_commit());
    let budget = retry.apply_status(&api, &budget, |_| &status).await.unwrap().into_object();
    assert_eq!(json!(budget.status)["expectedPods"], 2);
    assert!(!retry.apply_status(&api, &budget, |_| &status).await.unwrap().was_written());
}

#[tokio::test]
async fn a_404_that_names_no_object_is_no_deletion() {
    let fixture = Fixture::new().await;
    let stored = store_counter(&fixture).await;
    let (api, object) = object_of(&fixture, "Retiree").await;
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "retirees.test.example"}});
    let retire = json!([{"op": "replace", "path": "/spec/versions/0/served", "value": false}]);
    fixture.cluster.patch(&crd, &retire, "setup").await.unwrap();
    eventually("it is not served", async || Ok(api.get("a").await.err())).await.unwrap();
    let retry = Retry::new().manager("us");
    let cached = typed::<DynamicObject>(object);
    for error in [
        retry.remove_finalizer(&api, &cached, "test.example/hold").await.unwrap_err(),
        retry.add_finalizer(&api, &cached, "test.example/more").await.unwrap_err(),
        retry.apply_status(&api, &cached, |_| json!({"observedGeneration": 1})).await.unwrap_err(),
    ] {
        assert!(error.is_kind_not_served() && !error.is_permanent(), "{error}");
    }

    fixture.proxy().await.intercept(|_| Some(Fault::status(404)));
    let maps = Api::<ConfigMap>::namespaced(fixture.proxy().await.client(), &fixture.namespace);
    assert!(matches!(retry.update(&maps, &stored, increment).await, Err(Error::NotFound { .. })));
    becalm_tests::Cluster::new(server().await.client()).delete(&counter(&fixture)).await.unwrap();
    assert!(matches!(
        retry.update(&fixture.maps, &stored, increment).await,
        Err(Error::Deleted { .. })
    ));
}
