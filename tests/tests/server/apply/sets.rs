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

use super::{US, changed, scene::Scene};
use crate::typed;

fn secret(scene: &Scene, name: &str) -> Value {
    scene.lab.object("v1", "Secret", name)
}

async fn fill(scene: &Scene, children: &Children<'_>, names: &[&str]) {
    for name in names {
        children.apply(&typed::<Secret>(secret(scene, name))).await.unwrap();
    }
}

async fn pass(scene: &Scene, parent: &ConfigMap, names: &[&str]) -> Pruned {
    let children = scene.applier.children(parent).kind::<Secret>();
    fill(scene, &children, names).await;
    children.prune().await
}

fn names(targets: &[Target]) -> Vec<&str> {
    targets.iter().map(Target::name).collect()
}

async fn secrets(scene: &Scene) -> Vec<String> {
    scene.lab.list("secrets").await.iter().map(|it| typed(it["metadata"]["name"].clone())).collect()
}

#[tokio::test]
async fn a_dropped_child_goes_even_the_last_and_copies_of_its_labels_stay() {
    let mut scene = Scene::bare().await;
    let parent = scene.parent("parent").await;
    let other = scene.parent("other").await;
    assert!(pass(&scene, &parent, &["main", "spare", "kept", "taken"]).await.is_finished());
    let marks = scene.live(&secret(&scene, "spare")).await["metadata"].take();
    let copy = |name: &str, owners: &Value| {
        let metadata = json!({"labels": marks["labels"], "annotations": marks["annotations"], "ownerReferences": owners});
        changed(secret(&scene, name), json!({"metadata": metadata}))
    };
    let others = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": other.metadata.uid, "controller": true}]);
    scene.lab.put(&copy("copy", &marks["ownerReferences"])).await;
    scene.cluster.apply(&copy("others", &others), US).await.unwrap();
    scene.edit(&secret(&scene, "taken"), json!({"metadata": {"ownerReferences": others}})).await;
    scene
        .edit(&secret(&scene, "kept"), json!({"metadata": {"annotations": {"becalm.rs/keep": ""}}}))
        .await;

    scene.restart();
    let pruned = pass(&scene, &parent, &["main"]).await;
    assert_eq!((names(pruned.deleted()), names(pruned.spared())), (vec!["spare"], vec!["kept"]));
    assert_eq!(names(pass(&scene, &parent, &[]).await.deleted()), ["main"]);
    assert_eq!(secrets(&scene).await, ["copy", "kept", "others", "taken"]);
}

#[tokio::test]
async fn a_child_that_is_replaced_just_before_its_delete_survives() {
    let mut scene = Scene::bare().await;
    let parent = scene.parent("parent").await;
    let spare = secret(&scene, "spare");
    assert!(pass(&scene, &parent, &["spare"]).await.is_finished());
    scene.interfere("DELETE", move |cluster, _| {
        let spare = spare.clone();
        Box::pin(async move {
            cluster.delete(&spare).await.unwrap();
            cluster.create(&spare, "stranger").await.unwrap();
        })
    });
    assert!(pass(&scene, &parent, &[]).await.deleted().is_empty());
    assert_eq!(secrets(&scene).await, ["spare"]);
}

#[tokio::test]
async fn sets_do_not_take_or_prune_what_is_not_theirs() {
    let scene = Scene::bare().await;
    let first = scene.parent("first").await;
    let second = scene.parent("second").await;
    let set = |parent, name| scene.applier.children(parent).named(name).kind::<Secret>();
    fill(&scene, &set(&first, "a"), &["moving"]).await;
    assert!(set(&second, "a").prune().await.deleted().is_empty());
    assert!(set(&first, "b").prune().await.deleted().is_empty());

    let moving: Secret = typed(secret(&scene, "moving"));
    let taken = set(&second, "a").apply(&moving).await;
    assert!(matches!(taken, Err(Error::OwnedByAnother { .. })), "{taken:?}");
    let uid = scene.uid(&json!(moving)).await;
    let from = set(&first, "a");
    let to = set(&first, "b");
    fill(&scene, &to, &["moving"]).await;
    assert!(from.prune().await.deleted().is_empty() && to.prune().await.deleted().is_empty());
    assert_eq!(scene.uid(&json!(moving)).await, uid);

    let found: Secret = typed(secret(&scene, "found"));
    scene.lab.put(&json!(found)).await;
    scene.writes().await;
    assert!(set(&second, "a").apply(&found).await.is_err());
    assert!(set(&second, "a").prune().await.deleted().is_empty());
    assert_eq!(scene.writes().await, [""; 0]);
    set(&second, "a").apply(&found).adopt().await.unwrap();
    assert_eq!(names(set(&second, "a").prune().await.deleted()), ["found"]);
}

#[tokio::test]
async fn an_incomplete_pass_prunes_nothing_and_leaks_nothing() {
    let mut scene = Scene::bare().await;
    let parent = scene.parent("parent").await;
    assert!(pass(&scene, &parent, &["old"]).await.is_finished());
    let uid = scene.uid(&secret(&scene, "old")).await;

    let children = scene.applier.children(&parent).kind::<Secret>();
    let invalid =
        changed(secret(&scene, "old"), json!({"metadata": {"labels": {"a": "no spaces"}}}));
    let recreate = Recreate::new(PropagationPolicy::Background);
    assert!(children.apply(&typed::<Secret>(invalid)).recreate(recreate).await.is_err());
    fill(&scene, &children, &["new"]).await;
    assert!(children.prune().await.skipped().is_some());
    assert_eq!(scene.uid(&secret(&scene, "old")).await, uid);

    let children = scene.applier.children(&parent).kind::<Secret>();
    drop(children.apply(&typed::<Secret>(secret(&scene, "never-awaited"))));
    assert!(children.prune().await.skipped().is_some());

    let _proxy = scene.restart_faulty(0, Fault::status(403)).await;
    let pruned = pass(&scene, &parent, &[]).await;
    assert_eq!(
        (pruned.errors().len(), pruned.deleted().len(), pruned.is_finished()),
        (1, 1, false)
    );
    scene.restart();
    assert!(pass(&scene, &parent, &[]).await.is_finished());
    assert_eq!(secrets(&scene).await, [""; 0]);
}

#[tokio::test]
async fn an_outdated_or_dying_parent_changes_nothing() {
    let mut scene = Scene::bare().await;
    let old = scene.parent("parent").await;
    let parent = scene.lab.object("v1", "ConfigMap", "parent");
    let edit =
        json!({"data": {"wants": "child"}, "metadata": {"finalizers": ["test.example/hold"]}});
    let new: ConfigMap = typed(scene.edit(&parent, edit).await);
    assert!(pass(&scene, &new, &["child"]).await.is_finished());
    scene.restart();
    assert!(pass(&scene, &old, &[]).await.skipped().is_some());

    scene.cluster.delete(&parent).await.unwrap();
    assert!(pass(&scene, &typed(scene.live(&parent).await), &["late"]).await.skipped().is_some());
    assert_eq!(secrets(&scene).await, ["child"]);
}

#[tokio::test]
async fn data_is_spared_and_unowned_children_are_removed_on_request() {
    let scene = Scene::bare().await;
    let parent = scene.parent("parent").await;
    let named = json!({"metadata": {"name": format!("{}-own", scene.namespace)}});
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim =
        changed(scene.lab.object("v1", "PersistentVolumeClaim", "data"), json!({"spec": spec}));
    let gone = ApiResource::from_gvk(&GroupVersionKind::gvk("gone.example", "v1", "Thing"));
    let set = || {
        let children = scene.applier.children(&parent).kind::<Namespace>().kind::<ClusterRole>();
        children.kind::<PersistentVolumeClaim>().kind_dynamic(&gone, Scope::Namespaced)
    };
    let children = set();
    children.apply(&typed::<Namespace>(named.clone())).await.unwrap();
    children.apply(&typed::<ClusterRole>(named.clone())).await.unwrap();
    children.apply(&typed::<PersistentVolumeClaim>(claim)).await.unwrap();
    let unknown = children.apply(&typed::<Secret>(secret(&scene, "lost"))).await;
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
    let scene = Scene::new().await;
    let parent = scene.parent("parent").await;
    let set =
        || scene.applier.children(&parent).kind::<ServiceAccount>().kind::<Pod>().kind::<Secret>();
    let account: ServiceAccount = typed(scene.lab.object("v1", "ServiceAccount", "own"));
    let pod: Pod =
        typed(changed(scene.lab.pod("app"), json!({"spec": {"serviceAccountName": "own"}})));
    let children = set();
    fill(&scene, &children, &["old"]).await;
    children.apply(&account).await.unwrap();
    children.apply(&pod).await.unwrap();

    scene.writes().await;
    let children = set();
    children.keep(&account);
    let waiting = children.apply(&pod).when(|| false).await.unwrap();
    assert_eq!(waiting.skipped(), Some(becalm_apply::Skip::Waiting));
    assert_eq!(names(children.prune().await.deleted()), ["old"]);
    assert_eq!(scene.writes().await, ["delete secrets"]);
}
