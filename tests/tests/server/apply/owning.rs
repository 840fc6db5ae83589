//! Objects that another owner controls, or none, and owners that are going.

use becalm_apply::{Conflicts, Error, Outcome, Recreate};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PropagationPolicy::Background;
use serde_json::{Value, json};

use super::{US, changed, scene::Scene};
use crate::typed;

fn references(object: &Value) -> Vec<&str> {
    let listed = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    listed.map(|reference| reference["uid"].as_str().unwrap()).collect()
}

fn uid(owner: &ConfigMap) -> &str {
    owner.metadata.uid.as_deref().unwrap()
}

fn controlled_by(object: Value, owner: &ConfigMap) -> Value {
    let reference = kube::Resource::controller_owner_ref(owner, &());
    changed(object, json!({"metadata": {"ownerReferences": [reference]}}))
}

#[tokio::test]
async fn two_owners_do_not_take_one_child_in_turn_but_can_hand_it_over() {
    for conflicts in [Conflicts::Force, Conflicts::Fail] {
        let mut scene = Scene::new().await;
        scene.stage.restart_with(scene.user.client(), conflicts);
        let a = scene.parent("a").await;
        let b = scene.parent("b").await;
        let map = scene.map("1");
        scene.apply_with(&map, |apply| apply.owner(&a)).await.unwrap();
        scene.writes().await;
        let error = scene.apply_with(&map, |apply| apply.owner(&b)).await.unwrap_err();
        assert!(error.is_owned_by_another() && error.is_permanent());
        assert!(error.to_string().ends_with("is controlled by ConfigMap/a"), "{error}");
        assert!(
            scene.apply(&controlled_by(map.clone(), &b)).await.unwrap_err().is_owned_by_another()
        );
        assert_eq!(
            scene.apply_with(&map, |apply| apply.owner(&a)).await.unwrap(),
            Outcome::Unchanged
        );
        assert_eq!(scene.writes().await, [""; 0]);

        let theirs = scene.lab.object("v1", "Secret", "theirs");
        scene.cluster.create(&controlled_by(theirs.clone(), &a), "other-operator").await.unwrap();
        for child in [&map, &theirs] {
            scene.apply_with(child, |apply| apply.owner(&b).hand_over_from(&a)).await.unwrap();
            assert_eq!(references(&scene.live(child).await), [uid(&b)]);
        }
    }
}

#[tokio::test]
async fn what_another_controls_or_we_never_applied_is_not_deleted() {
    let mut scene = Scene::new().await;
    let a = scene.parent("a").await;
    let b = scene.parent("b").await;
    let web = scene.lab.workload("Deployment", "web");
    scene.cluster.apply(&controlled_by(web.clone(), &a), "other-operator").await.unwrap();
    let labels = json!({"app": "ours"});
    let ours = changed(
        web,
        json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}),
    );
    let recreate = || Recreate::new(Background);
    for result in [
        scene.apply_with(&ours, |apply| apply.owner(&b).recreate(recreate())).await,
        scene.apply_with(&ours, |apply| apply.recreate(recreate())).await,
    ] {
        assert!(result.as_ref().is_err_and(Error::is_owned_by_another), "{result:?}");
    }

    scene.stage.restart_with(scene.user.client(), Conflicts::Fail);
    let secret = scene.lab.object("v1", "Secret", "frozen");
    scene
        .lab
        .put(&changed(secret.clone(), json!({"immutable": true, "stringData": {"a": "1"}})))
        .await;
    let ours = changed(secret, json!({"stringData": {"b": "2"}}));
    let result = scene.apply_with(&ours, |apply| apply.owner(&b).recreate(recreate())).await;
    assert!(matches!(result, Err(Error::NotOurs { .. })), "{result:?}");
    assert_eq!(scene.writes().await, [""; 0]);
}

#[tokio::test]
async fn an_object_without_a_controller_is_adopted_unless_the_caller_forbids_it() {
    let scene = Scene::new().await;
    let owner = scene.parent("a").await;
    let map = scene.map("ours");
    scene.cluster.create(&scene.map("theirs"), "person").await.unwrap();
    for result in [
        scene.apply_with(&map, |apply| apply.owner(&owner).never_adopt()).await,
        scene.apply_with(&map, |apply| apply.never_adopt()).await,
    ] {
        assert!(matches!(result, Err(Error::NotOurs { .. })), "{result:?}");
    }
    assert_eq!(scene.writes().await, [""; 0]);
    scene.apply_with(&map, |apply| apply.owner(&owner)).await.unwrap();
    let again = scene.apply_with(&map, |apply| apply.owner(&owner).never_adopt()).await;
    assert_eq!(
        (again.unwrap(), references(&scene.live(&map).await)),
        (Outcome::Unchanged, vec![uid(&owner)])
    );
}

#[tokio::test]
async fn a_new_owner_of_the_same_name_is_not_another_and_raises_no_alarm() {
    let scene = Scene::new().await;
    let first = scene.parent("a").await;
    let map = scene.map("1");
    scene.apply_with(&map, |apply| apply.owner(&first)).await.unwrap();
    scene.lab.delete(&json!(first), "Background").await;
    scene.lab.until_gone(&map).await;
    let second = scene.parent("a").await;
    assert_eq!(
        scene.apply_with(&map, |apply| apply.owner(&second)).await.unwrap(),
        Outcome::Created
    );
    assert_eq!(scene.causes(), [US; 2]);

    // Without a collector the child outlives its first owner, and its reference is another manager's.
    let scene = Scene::bare().await;
    let first = scene.parent("a").await;
    let map = scene.map("1");
    scene.cluster.create(&controlled_by(map.clone(), &first), "old-release").await.unwrap();
    scene.cluster.delete(&json!(first)).await.unwrap();
    let second = scene.parent("a").await;
    scene.apply_with(&map, |apply| apply.owner(&second)).await.unwrap();
    assert_eq!(references(&scene.live(&map).await), [uid(&second)]);
    let stale = scene.apply_with(&map, |apply| apply.owner(&first)).await;
    assert!(matches!(stale, Err(Error::OwnerTerminating { .. })), "{stale:?}");
}

/// An owner with a finalizer of its own and a child, as it was and once it has been deleted.
async fn deleted_owner(scene: &Scene, policy: &str) -> [ConfigMap; 2] {
    let owner = json!(scene.parent("a").await);
    let owner: ConfigMap = typed(
        scene.lab.patch(&owner, json!({"metadata": {"finalizers": ["test.example/hold"]}})).await,
    );
    // Otherwise the collector may end the foreground deletion before it has come to the child.
    scene
        .apply_with(&scene.map("1"), |apply| apply.owner(&owner).block_owner_deletion())
        .await
        .unwrap();
    scene.lab.until_collector_knows_of(&scene.map("1")).await;
    let deleted = typed(scene.lab.delete(&json!(owner), policy).await);
    [owner, deleted]
}

#[tokio::test]
async fn an_orphaned_child_is_not_given_back_even_by_a_stale_copy_of_its_owner() {
    let scene = Scene::new().await;
    let map = scene.map("1");
    let [stale, deleted] = deleted_owner(&scene, "Orphan").await;
    scene.lab.until(&map, |map| references(map).is_empty()).await;
    let is_refused = async |owner: &ConfigMap| {
        matches!(
            scene.apply_with(&map, |apply| apply.owner(owner)).await,
            Err(Error::OwnerTerminating { .. })
        )
    };
    assert!(is_refused(&deleted).await && is_refused(&stale).await);

    let clean_up = scene.lab.job("clean-up", "task:1");
    assert_eq!(
        scene.apply_with(&clean_up, |apply| apply.owner(&deleted)).await.unwrap(),
        Outcome::Created
    );

    scene
        .lab
        .until(&json!(stale), |owner| {
            owner["metadata"]["finalizers"] == json!(["test.example/hold"])
        })
        .await;
    scene.lab.patch(&json!(stale), json!({"metadata": {"finalizers": null}})).await;
    assert!(is_refused(&stale).await);
    assert_eq!(references(&scene.live(&map).await), [""; 0]);
}

#[tokio::test]
async fn an_owner_gets_no_new_child_during_a_foreground_deletion() {
    let scene = Scene::new().await;
    let [_, deleted] = deleted_owner(&scene, "Foreground").await;
    scene.lab.until_gone(&scene.map("1")).await;
    let result = scene.apply_with(&scene.map("1"), |apply| apply.owner(&deleted)).await;
    assert!(matches!(result, Err(Error::OwnerTerminating { .. })), "{result:?}");
}

#[tokio::test]
async fn a_foreground_deletion_can_be_made_to_wait_and_desireds_own_flag_is_kept() {
    let scene = Scene::new().await;
    let owner = scene.parent("a").await;
    let held = changed(scene.map("1"), json!({"metadata": {"finalizers": ["test.example/hold"]}}));
    scene.apply_with(&held, |apply| apply.owner(&owner).block_owner_deletion()).await.unwrap();
    let mut flagged = controlled_by(held.clone(), &owner);
    flagged["metadata"]["ownerReferences"][0]["blockOwnerDeletion"] = json!(true);
    assert_eq!(
        scene.apply_with(&flagged, |apply| apply.owner(&owner)).await.unwrap(),
        Outcome::Unchanged
    );

    scene.lab.until_collector_knows_of(&held).await;
    scene.lab.delete(&json!(owner), "Foreground").await;
    scene.lab.until(&held, |child| child["metadata"]["deletionTimestamp"].is_string()).await;
    assert_eq!(
        scene.live(&json!(owner)).await["metadata"]["finalizers"],
        json!(["foregroundDeletion"])
    );
    scene.lab.patch(&held, json!({"metadata": {"finalizers": null}})).await;
    scene.lab.until_gone(&json!(owner)).await;
}
