//! Objects that another owner controls, or none, and owners that are going.

use becalm_apply::{Conflicts, Error, Outcome, Recreate};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PropagationPolicy::Background;
use serde_json::{Value, json};

use super::{Fixture, US, changed};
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
        let mut fixture = Fixture::with_controllers().await;
        fixture.restart_with(fixture.user.client(), conflicts);
        let a = fixture.parent("a").await;
        let b = fixture.parent("b").await;
        let map = fixture.config_map("1");
        fixture.apply_with(&map, |apply| apply.owner(&a)).await.unwrap();
        fixture.writes().await;
        let error = fixture.apply_with(&map, |apply| apply.owner(&b)).await.unwrap_err();
        assert!(error.is_owned_by_another() && error.is_permanent());
        assert!(error.to_string().ends_with("is controlled by ConfigMap/a"), "{error}");
        assert!(
            fixture.apply(&controlled_by(map.clone(), &b)).await.unwrap_err().is_owned_by_another()
        );
        assert_eq!(
            fixture.apply_with(&map, |apply| apply.owner(&a)).await.unwrap(),
            Outcome::Unchanged
        );
        assert_eq!(fixture.writes().await, [""; 0]);

        let theirs = fixture.object("v1", "Secret", "theirs");
        fixture.cluster.create(&controlled_by(theirs.clone(), &a), "other-operator").await.unwrap();
        for child in [&map, &theirs] {
            fixture.apply_with(child, |apply| apply.owner(&b).hand_over_from(&a)).await.unwrap();
            assert_eq!(references(&fixture.get(child).await), [uid(&b)]);
        }
    }
}

#[tokio::test]
async fn what_another_controls_or_we_never_applied_is_not_deleted() {
    let mut fixture = Fixture::with_controllers().await;
    let a = fixture.parent("a").await;
    let b = fixture.parent("b").await;
    let web = fixture.workload("Deployment", "web");
    fixture.cluster.apply(&controlled_by(web.clone(), &a), "other-operator").await.unwrap();
    let labels = json!({"app": "ours"});
    let ours = changed(
        web,
        json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}),
    );
    let recreate = || Recreate::new(Background);
    for result in [
        fixture.apply_with(&ours, |apply| apply.owner(&b).recreate(recreate())).await,
        fixture.apply_with(&ours, |apply| apply.recreate(recreate())).await,
    ] {
        assert!(result.as_ref().is_err_and(Error::is_owned_by_another), "{result:?}");
    }

    fixture.restart_with(fixture.user.client(), Conflicts::Fail);
    let secret = fixture.object("v1", "Secret", "frozen");
    fixture
        .put(&changed(secret.clone(), json!({"immutable": true, "stringData": {"a": "1"}})))
        .await;
    let ours = changed(secret, json!({"stringData": {"b": "2"}}));
    let result = fixture.apply_with(&ours, |apply| apply.owner(&b).recreate(recreate())).await;
    assert!(matches!(result, Err(Error::NotOurs { .. })), "{result:?}");
    assert_eq!(fixture.writes().await, [""; 0]);
}

#[tokio::test]
async fn an_object_without_a_controller_is_adopted_unless_the_caller_forbids_it() {
    let fixture = Fixture::with_controllers().await;
    let owner = fixture.parent("a").await;
    let map = fixture.config_map("ours");
    fixture.cluster.create(&fixture.config_map("theirs"), "person").await.unwrap();
    for result in [
        fixture.apply_with(&map, |apply| apply.owner(&owner).never_adopt()).await,
        fixture.apply_with(&map, |apply| apply.never_adopt()).await,
    ] {
        assert!(matches!(result, Err(Error::NotOurs { .. })), "{result:?}");
    }
    assert_eq!(fixture.writes().await, [""; 0]);
    fixture.apply_with(&map, |apply| apply.owner(&owner)).await.unwrap();
    let again = fixture.apply_with(&map, |apply| apply.owner(&owner).never_adopt()).await;
    assert_eq!(
        (again.unwrap(), references(&fixture.get(&map).await)),
        (Outcome::Unchanged, vec![uid(&owner)])
    );
}

#[tokio::test]
async fn a_new_owner_of_the_same_name_is_not_another_and_raises_no_alarm() {
    let fixture = Fixture::with_controllers().await;
    let first = fixture.parent("a").await;
    let map = fixture.config_map("1");
    fixture.apply_with(&map, |apply| apply.owner(&first)).await.unwrap();
    fixture.delete(&json!(first), "Background").await;
    fixture.until_gone(&map).await;
    let second = fixture.parent("a").await;
    assert_eq!(
        fixture.apply_with(&map, |apply| apply.owner(&second)).await.unwrap(),
        Outcome::Created
    );
    assert_eq!(fixture.causes(), [US; 2]);

    // Without a collector the child outlives its first owner, and its reference is another manager's.
    let fixture = Fixture::new().await;
    let first = fixture.parent("a").await;
    let map = fixture.config_map("1");
    fixture.cluster.create(&controlled_by(map.clone(), &first), "old-release").await.unwrap();
    fixture.cluster.delete(&json!(first)).await.unwrap();
    let second = fixture.parent("a").await;
    fixture.apply_with(&map, |apply| apply.owner(&second)).await.unwrap();
    assert_eq!(references(&fixture.get(&map).await), [uid(&second)]);
    let stale = fixture.apply_with(&map, |apply| apply.owner(&first)).await;
    assert!(matches!(stale, Err(Error::OwnerTerminating { .. })), "{stale:?}");
}

/// An owner with a finalizer of its own and a child, as it was and once it has been deleted.
async fn deleted_owner(fixture: &Fixture<'_>, policy: &str) -> [ConfigMap; 2] {
    let owner = json!(fixture.parent("a").await);
    let owner: ConfigMap = typed(
        fixture.patch(&owner, json!({"metadata": {"finalizers": ["test.example/hold"]}})).await,
    );
    // Otherwise the collector may end the foreground deletion before it has come to the child.
    fixture
        .apply_with(&fixture.config_map("1"), |apply| apply.owner(&owner).block_owner_deletion())
        .await
        .unwrap();
    fixture.until_collector_knows_of(&fixture.config_map("1")).await;
    let deleted = typed(fixture.delete(&json!(owner), policy).await);
    [owner, deleted]
}

#[tokio::test]
async fn an_orphaned_child_is_not_given_back_even_by_a_stale_copy_of_its_owner() {
    let fixture = Fixture::with_controllers().await;
    let map = fixture.config_map("1");
    let [stale, deleted] = deleted_owner(&fixture, "Orphan").await;
    fixture.until(&map, |map| references(map).is_empty()).await;
    let is_refused = async |owner: &ConfigMap| {
        matches!(
            fixture.apply_with(&map, |apply| apply.owner(owner)).await,
            Err(Error::OwnerTerminating { .. })
        )
    };
    assert!(is_refused(&deleted).await && is_refused(&stale).await);

    let clean_up = fixture.job("clean-up", "task:1");
    assert_eq!(
        fixture.apply_with(&clean_up, |apply| apply.owner(&deleted)).await.unwrap(),
        Outcome::Created
    );

    fixture
        .until(&json!(stale), |owner| {
            owner["metadata"]["finalizers"] == json!(["test.example/hold"])
        })
        .await;
    fixture.patch(&json!(stale), json!({"metadata": {"finalizers": null}})).await;
    assert!(is_refused(&stale).await);
    assert_eq!(references(&fixture.get(&map).await), [""; 0]);
}

#[tokio::test]
async fn an_owner_gets_no_new_child_during_a_foreground_deletion() {
    let fixture = Fixture::with_controllers().await;
    let [_, deleted] = deleted_owner(&fixture, "Foreground").await;
    fixture.until_gone(&fixture.config_map("1")).await;
    let result = fixture.apply_with(&fixture.config_map("1"), |apply| apply.owner(&deleted)).await;
    assert!(matches!(result, Err(Error::OwnerTerminating { .. })), "{result:?}");
}

#[tokio::test]
async fn a_foreground_deletion_can_be_made_to_wait_and_desireds_own_flag_is_kept() {
    let fixture = Fixture::with_controllers().await;
    let owner = fixture.parent("a").await;
    let held = changed(
        fixture.config_map("1"),
        json!({"metadata": {"finalizers": ["test.example/hold"]}}),
    );
    fixture.apply_with(&held, |apply| apply.owner(&owner).block_owner_deletion()).await.unwrap();
    let mut flagged = controlled_by(held.clone(), &owner);
    flagged["metadata"]["ownerReferences"][0]["blockOwnerDeletion"] = json!(true);
    assert_eq!(
        fixture.apply_with(&flagged, |apply| apply.owner(&owner)).await.unwrap(),
        Outcome::Unchanged
    );

    fixture.until_collector_knows_of(&held).await;
    fixture.delete(&json!(owner), "Foreground").await;
    fixture.until(&held, |child| child["metadata"]["deletionTimestamp"].is_string()).await;
    assert_eq!(
        fixture.get(&json!(owner)).await["metadata"]["finalizers"],
        json!(["foregroundDeletion"])
    );
    fixture.patch(&held, json!({"metadata": {"finalizers": null}})).await;
    fixture.until_gone(&json!(owner)).await;
}
