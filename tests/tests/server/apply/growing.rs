//! Claims that grow, and the pods of a StatefulSet that is recreated or stuck.

use becalm_apply::{Error, Outcome, Reason, Recreate};
use becalm_testenv::{Behaviour, Pods, TestServer};
use becalm_tests::eventually;
use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::ConfigMap};
use kube::api::PropagationPolicy::Orphan;
use serde_json::{Value, json};

use super::{Fixture, changed, parents::volume_claim};
use crate::typed;

async fn grow(fixture: &Fixture<'_>, replicas: u32, size: &str) -> Result<(), Error> {
    let set = fixture.stateful_set("db", replicas, size);
    let call = async || {
        Ok(match fixture.applied(&set, |it| it.grow_claims()).await {
            Ok(it) if *it.outcome() == Outcome::Replacing || it.call_again_in().is_some() => None,
            result => Some(result.map(drop)),
        })
    };
    eventually("the growth has ended", call).await.unwrap()
}

async fn until_ready(fixture: &Fixture<'_>, replicas: u32) {
    fixture
        .until(&fixture.workload("StatefulSet", "db"), |it| {
            it["status"]["readyReplicas"] == replicas
        })
        .await;
}

async fn claim_sizes(fixture: &Fixture<'_>) -> Vec<Value> {
    let claims = fixture.list("persistentvolumeclaims").await;
    claims.iter().map(|it| it["spec"]["resources"]["requests"]["storage"].clone()).collect()
}

async fn pod_uids(fixture: &Fixture<'_>) -> Vec<Value> {
    fixture.list("pods").await.iter().map(|it| it["metadata"]["uid"].clone()).collect()
}

fn sized(size: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

#[tokio::test]
async fn claims_that_an_earlier_set_has_left_grow_after_a_create_and_an_autoscalers_stay() {
    let fixture = Fixture::with_controllers().await;
    grow(&fixture, 2, "1Gi").await.unwrap();
    until_ready(&fixture, 2).await;
    fixture.patch(&volume_claim(&fixture, "data-db-1", ""), sized("5Gi")).await;
    fixture.delete(&fixture.workload("StatefulSet", "db"), "Background").await;
    for size in ["2Gi", "3Gi"] {
        grow(&fixture, 2, size).await.unwrap();
        assert_eq!(claim_sizes(&fixture,).await, [size, "5Gi"]);
        assert_eq!(
            fixture.get(&fixture.workload("StatefulSet", "db")).await["metadata"]["annotations"],
            Value::Null
        );
    }
}

/// No kubelet runs here, so the test says what becomes of the volume.
async fn bound_by_hand(fixture: &Fixture<'_>, names: &[&str]) {
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
        "metadata": {"name": fixture.namespace}, "provisioner": "test.example/any", "allowVolumeExpansion": true});
    fixture.put(&class).await;
    for name in names {
        fixture
            .put(&changed(
                volume_claim(fixture, name, "1Gi"),
                json!({"spec": {"storageClassName": fixture.namespace}}),
            ))
            .await;
        let bound = json!({"status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}});
        fixture.patch(&volume_claim(fixture, &format!("{name}/status"), ""), bound).await;
    }
}

#[tokio::test]
async fn a_size_that_was_never_met_is_taken_back_and_a_quota_is_held_against_the_sum() {
    let server = TestServer::builder()
        .with_only_controllers(["garbage-collector-controller"])
        .shared()
        .await
        .unwrap();
    let fixture = Fixture::on(server).await;
    bound_by_hand(&fixture, &["data-db-0", "data-db-1"]).await;
    grow(&fixture, 2, "1Gi").await.unwrap();
    grow(&fixture, 2, "500Ti").await.unwrap();
    let below_capacity = grow(&fixture, 2, "512Mi").await.unwrap_err();
    assert!(below_capacity.is_permanent() && below_capacity.to_string().contains("cannot shrink"));
    // Before 1.32 the server lets no request go down.
    if fixture.server.minor_version() < 32 {
        return assert!(matches!(grow(&fixture, 2, "5Gi").await, Err(Error::CannotGrow { .. })));
    }
    grow(&fixture, 2, "5Gi").await.unwrap();
    assert_eq!(claim_sizes(&fixture,).await, ["5Gi"; 2]);

    let quota = fixture.object("v1", "ResourceQuota", "room");
    let hard = json!({"requests.storage": "13Gi"});
    fixture.put(&changed(quota, json!({"spec": {"hard": hard}}))).await;
    let status = json!({"status": {"hard": hard, "used": {"requests.storage": "10Gi"}}});
    fixture.patch(&fixture.object("v1", "ResourceQuota", "room/status"), status).await;
    let too_much = grow(&fixture, 2, "7Gi").await.unwrap_err();
    assert!(!too_much.is_permanent() && too_much.to_string().contains("quota"), "{too_much}");
    assert_eq!(claim_sizes(&fixture,).await, ["5Gi"; 2]);
    grow(&fixture, 2, "6Gi").await.unwrap();
}

#[tokio::test]
async fn an_unbound_claim_that_is_too_small_holds_up_neither_a_create_nor_another_change() {
    let fixture = Fixture::new().await;
    fixture.put(&volume_claim(&fixture, "data-db-0", "1Gi")).await;
    for replicas in [1, 2] {
        let error = grow(&fixture, replicas, "2Gi").await.unwrap_err();
        assert!(error.to_string().contains("is not bound"), "{error}");
        assert_eq!(
            fixture.get(&fixture.workload("StatefulSet", "db")).await["spec"]["replicas"],
            replicas
        );
    }
}

#[tokio::test]
async fn a_claim_that_someone_has_grown_is_left_so_until_more_is_wanted() {
    let mut fixture = Fixture::with_controllers().await;
    let claim = volume_claim(&fixture, "data", "1Gi");
    fixture.apply(&claim).await.unwrap();
    fixture.until(&claim, |it| it["status"]["phase"] == "Bound").await;
    fixture.patch(&claim, sized("3Gi")).await;
    let labelled = changed(claim.clone(), json!({"metadata": {"labels": {"a": "b"}}}));
    for is_first in [true, false] {
        let applied = fixture.applied(&labelled, |it| it).await.unwrap();
        assert_eq!(*applied.outcome() != Outcome::Unchanged, is_first);
        assert_eq!(
            applied.remaining().iter().map(|it| it.reason().clone()).collect::<Vec<_>>(),
            [Reason::Outgrown]
        );
        fixture.restart();
    }
    fixture.apply(&changed(labelled.clone(), sized("5Gi"))).await.unwrap();
    assert_eq!(claim_sizes(&fixture,).await, ["5Gi"]);
    assert!(fixture.apply(&labelled).await.is_err());
}

#[tokio::test]
async fn an_orphaning_recreate_is_refused_if_its_selector_misses_the_pods() {
    for kind in ["StatefulSet", "Deployment"] {
        let fixture = Fixture::with_controllers().await;
        let old = fixture.workload(kind, "db");
        let team = json!({"team": "a"});
        let labelled =
            changed(old.clone(), json!({"spec": {"template": {"metadata": {"labels": team}}}}));
        let new = changed(labelled.clone(), json!({"spec": {"selector": {"matchLabels": team}}}));
        let recreate =
            async || fixture.apply_with(&new, |it| it.recreate(Recreate::new(Orphan))).await;
        fixture.apply(&old).await.unwrap();
        fixture.until(&old, |it| it["status"]["readyReplicas"] == 1).await;
        assert!(matches!(recreate().await, Err(Error::WouldStrandPods { .. })), "{kind}");

        fixture.apply(&labelled).await.unwrap();
        let is_rolled_out = |it: &Value| {
            it["observedGeneration"] == 2
                && ["replicas", "updatedReplicas", "readyReplicas"]
                    .iter()
                    .all(|count| it[count] == 1)
        };
        fixture.until(&old, |it| is_rolled_out(&it["status"])).await;
        let is_created = async || Ok(recreate().await.ok().filter(|it| *it == Outcome::Created));
        eventually("it is recreated", is_created).await.unwrap();
    }
}

#[tokio::test]
async fn the_pods_of_an_interrupted_growth_go_or_stay_with_their_set() {
    for ending in ["is wanted", "is pruned", "is taken down", "loses its parent"] {
        let mut fixture = Fixture::with_controllers().await;
        let parent = fixture.parent("parent").await;
        let mut set = fixture.stateful_set("db", 1, "1Gi");
        set["spec"]["replicas"].take();
        let pass = async |fixture: &Fixture<'_>, size: &str| {
            let mut set = set.clone();
            set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] =
                json!(size);
            let children = fixture.applier.children(&parent).kind::<StatefulSet>();
            let result = children.apply(&typed::<StatefulSet>(set)).grow_claims().await.unwrap();
            (result.applied().unwrap().outcome().clone(), children.prune().await)
        };
        drop(pass(&fixture, "1Gi").await);
        until_ready(&fixture, 1).await;
        let pods = pod_uids(&fixture).await;
        // A finalizer keeps the replacement from being made in the same call.
        fixture.patch(&set, json!({"metadata": {"finalizers": ["test.example/hold"]}})).await;
        assert_eq!(pass(&fixture, "2Gi").await.0, Outcome::Replacing);
        fixture
            .until(&set, |it| it["metadata"]["finalizers"] == json!(["test.example/hold"]))
            .await;
        fixture.patch(&set, json!({"metadata": {"finalizers": null}})).await;

        fixture.restart();
        match ending {
            "is wanted" => drop(pass(&fixture, "2Gi").await),
            "is pruned" => assert!(fixture.applier.children(&parent).prune().await.is_finished()),
            "is taken down" => {
                assert!(fixture.applier.children(&parent).take_down().await.is_finished())
            }
            _ => drop(fixture.delete(&json!(parent), "Background").await),
        }
        let has_ended = async || {
            if ending == "is wanted" {
                drop(pass(&fixture, "2Gi").await);
            }
            Ok(fixture.list("secrets").await.is_empty().then_some(()))
        };
        eventually("the growth has left no record", has_ended).await.unwrap();
        if ending == "is wanted" {
            fixture.until_pods(|pods| pods[0]["metadata"]["ownerReferences"][1].is_null()).await;
            assert_eq!(pod_uids(&fixture,).await, pods);
        } else {
            fixture.until_pods(<[Value]>::is_empty).await;
        }
        assert_eq!(claim_sizes(&fixture,).await, ["2Gi"], "{ending}");
    }
}

#[tokio::test]
async fn with_leave_a_pod_that_is_stuck_on_bad_settings_is_replaced() {
    let fixture = Fixture::with_controllers().await;
    let pods = Pods::in_namespace(&fixture.namespace).label("settings", "bad");
    fixture.server.kubelet().set(&pods, Behaviour::Crash);
    let apply = |settings: &str| {
        let template = json!({"metadata": {"labels": {"settings": settings}}});
        let set =
            changed(fixture.stateful_set("db", 2, "1Gi"), json!({"spec": {"template": template}}));
        let settings: ConfigMap = typed(fixture.config_map(settings));
        fixture.applier.apply(&typed::<StatefulSet>(set)).roll_with(&settings)
    };
    apply("first").await.unwrap();
    until_ready(&fixture, 2).await;
    apply("bad").await.unwrap();
    fixture.until(&fixture.pod("db-1"), |it| it["metadata"]["labels"]["settings"] == "bad").await;
    fixture.writes().await;
    apply("bad").replace_stuck_pods().await.unwrap();
    assert_eq!(fixture.writes().await, [""; 0]);
    let is_rolled_out = async || {
        apply("good").replace_stuck_pods().await?;
        let pods = fixture.list("pods").await;
        Ok((pods.iter().filter(|it| it["metadata"]["labels"]["settings"] == "good").count() == 2)
            .then_some(()))
    };
    eventually("the rollout has ended", is_rolled_out).await.unwrap();
    assert!(fixture.writes().await.contains(&"delete pods".into()));
}
