//! The modes, on single objects.

use becalm_apply::{Deletion, Error, Outcome, Skip};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    batch::v1::Job,
    core::v1::{ConfigMap, Secret},
};
use kube::{
    api::{ApiResource, GroupVersionKind, PropagationPolicy},
    discovery::Scope,
};
use serde_json::json;

use super::{Fixture, changed};
use crate::typed;

#[tokio::test]
async fn a_delete_takes_only_what_is_ours_and_holds_no_data() {
    let fixture = Fixture::new().await;
    let (applier, map): (_, ConfigMap) = (&fixture.applier, typed(fixture.config_map("1")));
    let refused = applier.delete(&fixture.parent("anothers").await).await;
    assert!(matches!(refused, Err(Error::NotOurs { .. })), "{refused:?}");
    applier.apply(&map).await.unwrap();
    assert_eq!(applier.delete(&map).await.unwrap(), Deletion::Deleted);
    assert_eq!(applier.delete(&map).await.unwrap(), Deletion::Absent);
    applier.apply(&map).await.unwrap();
    assert_eq!(fixture.causes(), ["us", "us"]);

    let policy =
        json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    let set: StatefulSet = typed(changed(fixture.stateful_set("db", 1, "1Gi"), policy));
    applier.apply(&set).await.unwrap();
    assert!(matches!(applier.delete(&set).await, Err(Error::HoldsData { .. })));
    let orphaned = applier.delete(&set).propagation(PropagationPolicy::Orphan).await;
    assert_eq!(orphaned.unwrap(), Deletion::Terminating);
}

#[tokio::test]
async fn a_look_gives_the_diff_and_writes_and_counts_nothing() {
    let fixture = Fixture::new().await;
    let absent = fixture.start(&fixture.config_map("1")).await.look_only().await.unwrap();
    assert!(absent.object().is_none() && absent.skipped() == Some(Skip::OnlyLooked));
    fixture.put(&fixture.config_map("1")).await;
    let looked = fixture.start(&fixture.config_map("2")).await.look_only().await.unwrap();
    assert_eq!(looked.diff().unwrap().changes()[0].path(), "data.a");
    assert_eq!(looked.object().unwrap().data["data"]["a"], "1");
    assert_eq!(fixture.requests().await, ["get 404", "get 200"]);
    assert_eq!(fixture.causes(), [""; 0]);
}

#[tokio::test]
async fn a_filled_path_is_set_only_while_it_is_absent() {
    let mut fixture = Fixture::new().await;
    let secret = fixture.object("v1", "Secret", "login");
    let fill = async |fixture: &Fixture<'_>, user: &str, password: &str| {
        let data = json!({"stringData": {"user": user, "password": password}});
        let desired: Secret = typed(changed(secret.clone(), data));
        let applied = fixture.applier.apply(&desired).fill("data.password").await.unwrap();
        let stored = applied.object().data.as_ref().unwrap()["password"].0.clone();
        (String::from_utf8(stored).unwrap(), applied.filled().len())
    };
    assert_eq!(fill(&fixture, "a", "first").await, ("first".into(), 1));
    fixture.restart();
    assert_eq!(fill(&fixture, "a", "second").await, ("first".into(), 0));
    assert_eq!(fill(&fixture, "b", "third").await, ("first".into(), 0));
    fixture.patch(&secret, json!({"data": {"password": null}})).await;
    assert_eq!(fill(&fixture, "b", "fourth").await, ("fourth".into(), 1));
    assert_eq!(fixture.writes().await, ["patch secrets"; 3]);
}

#[tokio::test]
async fn a_kind_that_is_not_served_is_skipped_and_asked_for_seldom() {
    let fixture = Fixture::new().await;
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("absent.example", "v1", "Thing"));
    let thing = typed(fixture.object("absent.example/v1", "Thing", "a"));
    let apply = || fixture.applier.apply_dynamic(&thing, &kind, Scope::Namespaced);
    assert_eq!(apply().if_served().await.unwrap().skipped(), Some(Skip::NotServed));
    fixture.requests().await;
    assert!(apply().if_served().await.unwrap().call_again_in().is_some());
    assert_eq!(fixture.requests().await, [""; 0]);
    assert!(apply().await.is_err());
}

#[tokio::test]
async fn a_job_that_was_seen_to_finish_is_not_run_again_even_for_a_stale_owner() {
    let mut fixture = Fixture::with_controllers().await;
    let owner = fixture.parent("owner").await;
    let job = fixture.job("migrate", "task:1");
    let run = async |fixture: &Fixture<'_>, value: &str| {
        let has_finished = |job: &Job| !json!(job.status)["completionTime"].is_null();
        let apply = fixture.applier.apply(&typed::<Job>(job.clone())).owner(&owner);
        let result = apply.once(value, has_finished).await.unwrap();
        result.applied().is_some_and(|applied| *applied.outcome() == Outcome::Created)
    };
    assert!(run(&fixture, "1").await);
    fixture.until(&job, |job| job["status"]["completionTime"].is_string()).await;
    assert!(!run(&fixture, "1").await);
    fixture.delete(&job, "Background").await;
    fixture.restart();
    assert!(!run(&fixture, "1").await);
    assert!(run(&fixture, "2").await);
}

#[tokio::test]
async fn claims_that_cannot_grow_are_refused_before_anything_changes() {
    let fixture = Fixture::with_controllers().await;
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
        "metadata": {"name": fixture.namespace}, "provisioner": "test.example/fixed"});
    fixture.put(&class).await;
    let set = |size: &str| {
        let mut set = fixture.stateful_set("db", 1, size);
        set["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] =
            json!(fixture.namespace);
        set
    };
    fixture.apply(&set("1Gi")).await.unwrap();
    fixture.until(&set("1Gi"), |set| set["status"]["readyReplicas"] == 1).await;
    fixture.writes().await;
    for size in ["2Gi", "512Mi"] {
        let result = fixture.apply_with(&set(size), |apply| apply.grow_claims()).await;
        assert!(matches!(result, Err(Error::CannotGrow { .. })), "{result:?}");
    }
    assert_eq!(fixture.writes().await, [""; 0]);
}
