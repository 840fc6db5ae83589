//! Sets without a cache, against the faults that users of other tools meet.

use becalm_apply::{Children, Error, Pruned, Recreate, Target};
use becalm_testenv::Fault;
use k8s_openapi::api::{
    core::v1::{ConfigMap, Namespace, PersistentVolumeClaim, Pod, Secret, ServiceAccount},
    rbac::v1::ClusterRole,
};
use kube::{
    api::{ApiResource, GroupVersionKind, PropagationPolicy},
    discovery::Scope,
};
use serde_json::{Value, json};

use super::{Fixture, US, changed};
use crate::typed;

fn secret(fixture: &Fixture<'_>, name: &str) -> Value {
    fixture.object("v1", "Secret", name)
}

async fn fill(fixture: &Fixture<'_>, children: &Children<'_>, names: &[&str]) {
    for name in names {
        children.apply(&typed::<Secret>(secret(fixture, name))).await.unwrap();
    }
}

async fn pass(fixture: &Fixture<'_>, parent: &ConfigMap, names: &[&str]) -> Pruned {
    let children = fixture.applier.children(parent).kind::<Secret>();
    fill(fixture, &children, names).await;
    children.prune().await
}

fn names(targets: &[Target]) -> Vec<&str> {
    targets.iter().map(Target::name).collect()
}

async fn secrets(fixture: &Fixture<'_>) -> Vec<String> {
    fixture.list("secrets").await.iter().map(|it| typed(it["metadata"]["name"].clone())).collect()
}

#[tokio::test]
async fn a_dropped_child_goes_even_the_last_and_copies_of_its_labels_stay() {
    let mut fixture = Fixture::new().await;
    let parent = fixture.parent("parent").await;
    let other = fixture.parent("other").await;
    assert!(pass(&fixture, &parent, &["main", "spare", "kept", "taken"]).await.is_finished());
    let marks = fixture.get(&secret(&fixture, "spare")).await["metadata"].take();
    let copy = |name: &str, owners: &Value| {
        let metadata = json!({"labels": marks["labels"], "annotations": marks["annotations"], "ownerReferences": owners});
        changed(secret(&fixture, name), json!({"metadata": metadata}))
    };
    let others = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": other.metadata.uid, "controller": true}]);
    fixture.put(&copy("copy", &marks["ownerReferences"])).await;
    fixture.cluster.apply(&copy("others", &others), US).await.unwrap();
    fixture
        .patch(&secret(&fixture, "taken"), json!({"metadata": {"ownerReferences": others}}))
        .await;
    fixture
        .patch(
            &secret(&fixture, "kept"),
            json!({"metadata": {"annotations": {"becalm.rs/keep": ""}}}),
        )
        .await;

    fixture.restart();
    let pruned = pass(&fixture, &parent, &["main"]).await;
    assert_eq!((names(pruned.deleted()), names(pruned.spared())), (vec!["spare"], vec!["kept"]));
    assert_eq!(names(pass(&fixture, &parent, &[]).await.deleted()), ["main"]);
    assert_eq!(secrets(&fixture).await, ["copy", "kept", "others", "taken"]);
}

#[tokio::test]
async fn a_child_that_is_replaced_just_before_its_delete_survives() {
    let mut fixture = Fixture::new().await;
    let parent = fixture.parent("parent").await;
    let spare = secret(&fixture, "spare");
    assert!(pass(&fixture, &parent, &["spare"]).await.is_finished());
    fixture.interfere("DELETE", move |cluster, _| {
        let spare = spare.clone();
        Box::pin(async move {
            cluster.delete(&spare).await.unwrap();
            cluster.create(&spare, "stranger").await.unwrap();
        })
    });
    assert!(pass(&fixture, &parent, &[]).await.deleted().is_empty());
    assert_eq!(secrets(&fixture).await, ["spare"]);
}

#[tokio::test]
async fn sets_do_not_take_or_prune_what_is_not_theirs() {
    let fixture = Fixture::new().await;
    let first = fixture.parent("first").await;
    let second = fixture.parent("second").await;
    let set = |parent, name| fixture.applier.children(parent).named(name).kind::<Secret>();
    fill(&fixture, &set(&first, "a"), &["moving"]).await;
    assert!(set(&second, "a").prune().await.deleted().is_empty());
    assert!(set(&first, "b").prune().await.deleted().is_empty());

    let moving: Secret = typed(secret(&fixture, "moving"));
    let taken = set(&second, "a").apply(&moving).await;
    assert!(matches!(taken, Err(Error::OwnedByAnother { .. })), "{taken:?}");
    let uid = fixture.uid(&json!(moving)).await;
    let from = set(&first, "a");
    let to = set(&first, "b");
    fill(&fixture, &to, &["moving"]).await;
    assert!(from.prune().await.deleted().is_empty() && to.prune().await.deleted().is_empty());
    assert_eq!(fixture.uid(&json!(moving)).await, uid);

    let found: Secret = typed(secret(&fixture, "found"));
    fixture.put(&json!(found)).await;
    fixture.writes().await;
    assert!(set(&second, "a").apply(&found).await.is_err());
    assert!(set(&second, "a").prune().await.deleted().is_empty());
    assert_eq!(fixture.writes().await, [""; 0]);
    set(&second, "a").apply(&found).adopt().await.unwrap();
    assert_eq!(names(set(&second, "a").prune().await.deleted()), ["found"]);
}

#[tokio::test]
async fn an_incomplete_pass_prunes_nothing_and_leaks_nothing() {
    let mut fixture = Fixture::new().await;
    let parent = fixture.parent("parent").await;
    assert!(pass(&fixture, &parent, &["old"]).await.is_finished());
    let uid = fixture.uid(&secret(&fixture, "old")).await;

    let children = fixture.applier.children(&parent).kind::<Secret>();
    let invalid =
        changed(secret(&fixture, "old"), json!({"metadata": {"labels": {"a": "no spaces"}}}));
    let recreate = Recreate::new(PropagationPolicy::Background);
    assert!(children.apply(&typed::<Secret>(invalid)).recreate(recreate).await.is_err());
    fill(&fixture, &children, &["new"]).await;
    assert!(children.prune().await.skipped().is_some());
    assert_eq!(fixture.uid(&secret(&fixture, "old")).await, uid);

    let children = fixture.applier.children(&parent).kind::<Secret>();
    drop(children.apply(&typed::<Secret>(secret(&fixture, "never-awaited"))));
    assert!(children.prune().await.skipped().is_some());

    let _proxy = fixture.restart_faulty(0, Fault::status(403)).await;
    let pruned = pass(&fixture, &parent, &[]).await;
    assert_eq!(
        (pruned.errors().len(), pruned.deleted().len(), pruned.is_finished()),
        (1, 1, false)
    );
    fixture.restart();
    assert!(pass(&fixture, &parent, &[]).await.is_finished());
    assert_eq!(secrets(&fixture).await, [""; 0]);
}

#[tokio::test]
async fn an_outdated_or_dying_parent_changes_nothing() {
    let mut fixture = Fixture::new().await;
    let old = fixture.parent("parent").await;
    let parent = fixture.object("v1", "ConfigMap", "parent");
    let edit =
        json!({"data": {"wants": "child"}, "metadata": {"finalizers": ["test.example/hold"]}});
    let new: ConfigMap = typed(fixture.patch(&parent, edit).await);
    assert!(pass(&fixture, &new, &["child"]).await.is_finished());
    fixture.restart();
    assert!(pass(&fixture, &old, &[]).await.skipped().is_some());

    fixture.cluster.delete(&parent).await.unwrap();
    assert!(
        pass(&fixture, &typed(fixture.get(&parent).await), &["late"]).await.skipped().is_some()
    );
    assert_eq!(secrets(&fixture).await, ["child"]);
}

#[tokio::test]
async fn data_is_spared_and_unowned_children_are_removed_on_request() {
    let fixture = Fixture::new().await;
    let parent = fixture.parent("parent").await;
    let named = json!({"metadata": {"name": format!("{}-own", fixture.namespace)}});
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim =
        changed(fixture.object("v1", "PersistentVolumeClaim", "data"), json!({"spec": spec}));
    let gone = ApiResource::from_gvk(&GroupVersionKind::gvk("gone.example", "v1", "Thing"));
    let set = || {
        let children = fixture.applier.children(&parent).kind::<Namespace>().kind::<ClusterRole>();
        children.kind::<PersistentVolumeClaim>().kind_dynamic(&gone, Scope::Namespaced)
    };
    let children = set();
    children.apply(&typed::<Namespace>(named.clone())).await.unwrap();
    children.apply(&typed::<ClusterRole>(named.clone())).await.unwrap();
    children.apply(&typed::<PersistentVolumeClaim>(claim)).await.unwrap();
    let unknown = children.apply(&typed::<Secret>(secret(&fixture, "lost"))).await;
    assert!(matches!(unknown, Err(Error::Misuse { .. })), "{unknown:?}");

    let kinds =
        |targets: &[Target]| targets.iter().map(|it| it.kind().to_owned()).collect::<Vec<_>>();
    let removed = set().remove_unowned().await;
    assert_eq!(
        [kinds(removed.deleted()), kinds(removed.spared())],
        [["ClusterRole"], ["Namespace"]]
    );
    let pruned = set().prune().await;
    assert!(pruned.is_finished() && pruned.deleted().is_empty(), "{pruned:?}");
    assert_eq!(pruned.spared().len(), 2);
    assert_eq!(set().allow_data_loss().prune().await.deleted().len(), 2);
}

#[tokio::test]
async fn a_child_may_need_an_earlier_one_and_a_waiting_one_is_kept() {
    let fixture = Fixture::with_controllers().await;
    let parent = fixture.parent("parent").await;
    let set = || {
        fixture.applier.children(&parent).kind::<ServiceAccount>().kind::<Pod>().kind::<Secret>()
    };
    let account: ServiceAccount = typed(fixture.object("v1", "ServiceAccount", "own"));
    let pod: Pod =
        typed(changed(fixture.pod("app"), json!({"spec": {"serviceAccountName": "own"}})));
    let children = set();
    fill(&fixture, &children, &["old"]).await;
    children.apply(&account).await.unwrap();
    children.apply(&pod).await.unwrap();

    fixture.writes().await;
    let children = set();
    children.keep(&account);
    let waiting = children.apply(&pod).when(|| false).await.unwrap();
    assert_eq!(waiting.skipped(), Some(becalm_apply::Skip::Waiting));
    assert_eq!(names(children.prune().await.deleted()), ["old"]);
    assert_eq!(fixture.writes().await, ["delete secrets"]);
}
