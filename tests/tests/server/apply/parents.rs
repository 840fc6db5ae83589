//! What becomes of children when their parent is restored, outdated or deleted, and what a prune holds back.

use becalm_apply::{Children, Error, Recreate, Skip, Target};
use becalm_testenv::{Behaviour, Fault, Pods};
use becalm_tests::eventually;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Event, PersistentVolumeClaim, Secret},
    policy::v1::PodDisruptionBudget,
    rbac::v1::ClusterRole,
};
use kube::{
    api::{ApiResource, GroupVersionKind, PropagationPolicy::Background},
    discovery::Scope,
};
use serde_json::{Value, json};

use super::{Fixture, changed};
use crate::{install_kind_on, typed};

pub(super) fn names(targets: &[Target]) -> Vec<&str> {
    targets.iter().map(Target::name).collect()
}

pub(super) fn typed_secret(fixture: &Fixture<'_>, name: &str) -> Secret {
    let password = json!({"stringData": {"password": fastrand::u64(..).to_string()}});
    typed(changed(fixture.object("v1", "Secret", name), password))
}

pub(super) fn volume_claim(fixture: &Fixture<'_>, name: &str, size: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    changed(fixture.object("v1", "PersistentVolumeClaim", name), json!({"spec": spec}))
}

fn secret_set<'s>(fixture: &'s Fixture<'_>, parent: &ConfigMap) -> Children<'s> {
    fixture.applier.children(parent).kind::<Secret>()
}

async fn stored_secret(fixture: &Fixture<'_>, name: &str) -> Option<Value> {
    fixture.cluster.get(&json!(typed_secret(fixture, name))).await.ok()
}

/// A parent whose kind has a generation.
async fn budget_parent(fixture: &Fixture<'_>) -> PodDisruptionBudget {
    let budget = fixture.object("policy/v1", "PodDisruptionBudget", "parent");
    typed(fixture.put(&changed(budget, json!({"spec": {"minAvailable": 1}}))).await)
}

fn reference_to(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]});
    json!({"metadata": {"ownerReferences": [reference]}})
}

#[tokio::test]
async fn a_new_parent_of_the_name_takes_its_children_back_set_by_set() {
    let mut fixture = Fixture::with_controllers().await;
    let old = fixture.parent("parent").await;
    for (set, name) in [("", "login"), ("", "spare"), ("other", "theirs")] {
        secret_set(&fixture, &old)
            .named(set)
            .apply(&typed_secret(&fixture, name))
            .fill("stringData.password")
            .await
            .unwrap();
    }
    let login = stored_secret(&fixture, "login").await.unwrap();
    fixture.until_collector_knows_of(&json!(typed_secret(&fixture, "login"))).await;
    fixture.delete(&json!(old), "Orphan").await;
    fixture.until_gone(&json!(old)).await;
    let new = fixture.parent("parent").await;

    fixture.restart();
    let children = secret_set(&fixture, &new);
    let taken =
        children.apply(&typed_secret(&fixture, "login")).fill("stringData.password").await.unwrap();
    let taken = json!(taken.object());
    assert_eq!(
        (&taken["data"], &taken["metadata"]["uid"]),
        (&login["data"], &login["metadata"]["uid"])
    );
    assert_eq!(taken["metadata"]["ownerReferences"][0]["uid"], json!(new.metadata.uid));
    assert_eq!(names(children.prune().await.deleted()), ["spare"]);

    // The finalizer of the old parent comes late.
    let dying =
        changed(json!(old), json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}));
    assert!(secret_set(&fixture, &typed(dying)).take_down().await.skipped().is_some());
    assert!(stored_secret(&fixture, "theirs").await.is_some());
}

#[tokio::test]
async fn what_is_kept_or_spared_outlives_the_parent_and_the_rest_is_collected() {
    let fixture = Fixture::with_controllers().await;
    let parent = fixture.parent("parent").await;
    let set = |parent| secret_set(&fixture, parent).kind::<PersistentVolumeClaim>();
    let claim = volume_claim(&fixture, "data", "1Gi");
    let children = set(&parent);
    children.apply(&typed::<PersistentVolumeClaim>(claim.clone())).await.unwrap();
    for name in ["plain", "applied", "waiting", "dropped"] {
        children.apply(&typed_secret(&fixture, name)).await.unwrap();
        let keep = (name != "plain").then_some("");
        fixture
            .patch(
                &json!(typed_secret(&fixture, name)),
                json!({"metadata": {"annotations": {"becalm.rs/keep": keep}}}),
            )
            .await;
    }
    let children = set(&parent);
    children
        .apply(&typed_secret(&fixture, "login"))
        .fill("data.password")
        .outlive_parent()
        .await
        .unwrap();
    for name in ["plain", "applied", "waiting"] {
        children.apply(&typed_secret(&fixture, name)).when(|| name != "waiting").await.unwrap();
    }
    assert_eq!(children.prune().await.spared().len(), 2);
    let password = stored_secret(&fixture, "login").await.unwrap()["data"].take();

    fixture.delete(&json!(parent), "Background").await;
    fixture.until_gone(&json!(typed_secret(&fixture, "plain"))).await;
    for object in ["login", "applied", "waiting", "dropped"]
        .map(|it| json!(typed_secret(&fixture, it)))
        .iter()
        .chain([&claim])
    {
        assert_eq!(
            fixture.get(object).await["metadata"]["ownerReferences"],
            Value::Null,
            "{object}"
        );
    }
    let login = secret_set(&fixture, &fixture.parent("stranger").await)
        .apply(&typed_secret(&fixture, "login"))
        .adopt()
        .await;
    assert!(login.is_err_and(|error| error.is_owned_by_another()));
    let login = secret_set(&fixture, &fixture.parent("parent").await)
        .apply(&typed_secret(&fixture, "login"));
    assert_eq!(
        json!(login.fill("data.password").outlive_parent().await.unwrap().object())["data"],
        password
    );
}

#[tokio::test]
async fn data_is_spared_at_any_depth_and_in_any_scope() {
    let fixture = Fixture::new().await;
    install_kind_on(fixture.server, "Link", json!({})).await;
    let parent = fixture.parent("parent").await;
    let set = || secret_set(&fixture, &parent).kind::<ClusterRole>();
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": fixture.namespace}});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("{}-tenant", fixture.namespace)}});
    let link = fixture.object("test.example/v1", "Link", "a");
    let map = fixture.object("v1", "ConfigMap", "a");
    for chain in [
        vec![
            json!(typed_secret(&fixture, "deep")),
            link,
            map,
            volume_claim(&fixture, "deep", "1Gi"),
        ],
        vec![role, namespace],
        vec![
            json!(typed_secret(&fixture, "ephemeral")),
            fixture.pod("a"),
            volume_claim(&fixture, "scratch", "1Gi"),
        ],
    ] {
        let mut owner = json!(set().apply_object(&typed(chain[0].clone())).await.unwrap().object());
        for dependant in &chain[1..] {
            owner = fixture.put(&changed(dependant.clone(), reference_to(&owner))).await;
        }
    }
    let pruned = set().prune().await;
    assert_eq!((names(pruned.deleted()), pruned.spared().len()), (vec!["ephemeral"], 2));
    assert_eq!(
        stored_secret(&fixture, "deep").await.unwrap()["metadata"]["ownerReferences"],
        Value::Null
    );
    assert_eq!(set().allow_data_loss().prune().await.deleted().len(), 2);
}

#[tokio::test]
async fn a_pass_for_an_older_copy_neither_creates_nor_updates_nor_recreates_nor_prunes() {
    let mut fixture = Fixture::new().await;
    for edit in [
        json!({"spec": {"minAvailable": 2}}),
        json!({"metadata": {"labels": {"a": "b"}}}),
        json!({"metadata": {"annotations": {"a": "b"}}}),
    ] {
        let old = budget_parent(&fixture).await;
        let new: PodDisruptionBudget = typed(fixture.patch(&json!(old), edit.clone()).await);
        fixture
            .applier
            .children(&new)
            .kind::<Secret>()
            .apply(&typed_secret(&fixture, "child"))
            .await
            .unwrap();
        fixture.restart();
        fixture.writes().await;
        let set = || fixture.applier.children(&old).kind::<Secret>();
        let retyped = Secret { type_: Some("other".into()), ..typed_secret(&fixture, "child") };
        for child in [typed_secret(&fixture, "new"), typed_secret(&fixture, "child"), retyped] {
            let result = set().apply(&child).recreate(Recreate::new(Background)).await.unwrap();
            assert_eq!(result.skipped(), Some(Skip::ParentChanged), "{edit}");
        }
        assert!(set().prune().await.call_again_in().is_some());
        assert_eq!(fixture.writes().await, [""; 0], "{edit}");
        fixture.cluster.delete(&json!(old)).await.unwrap();
        assert_eq!(
            fixture
                .applier
                .children(&new)
                .kind::<Secret>()
                .apply(&typed_secret(&fixture, "new"))
                .await
                .unwrap()
                .skipped(),
            Some(Skip::ParentChanged)
        );
        fixture.cluster.delete(&json!(typed_secret(&fixture, "child"))).await.unwrap();
    }
}

#[tokio::test]
async fn without_the_right_to_read_the_parent_a_newer_copy_is_remembered_and_a_namesake_is_respected()
 {
    let mut fixture = Fixture::new().await;
    let old = budget_parent(&fixture).await;
    let new: PodDisruptionBudget =
        typed(fixture.patch(&json!(old), json!({"spec": {"minAvailable": 2}})).await);
    fixture
        .restart_limited(json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]}]))
        .await;
    let set = |parent: &PodDisruptionBudget| fixture.applier.children(parent).kind::<Secret>();
    let children = set(&new);
    children.apply(&typed_secret(&fixture, "child")).await.unwrap();
    assert!(children.prune().await.is_finished());
    assert_eq!(
        set(&old).apply(&typed_secret(&fixture, "child")).await.unwrap().skipped(),
        Some(Skip::ParentChanged)
    );
    assert!(set(&old).prune().await.skipped().is_some());
    let namesake = changed(json!(new), json!({"metadata": {"uid": "earlier"}}));
    assert!(set(&typed(namesake)).prune().await.deleted().is_empty());
    let unrecorded = fixture
        .applier
        .children(&new)
        .apply_object(&typed(json!(typed_secret(&fixture, "lost"))))
        .await;
    assert!(unrecorded.is_err() && stored_secret(&fixture, "lost").await.is_none());
    assert_eq!(names(set(&new).prune().await.deleted()), ["child"]);
}

#[tokio::test]
async fn a_delete_that_meets_a_newer_write_looks_at_the_child_and_the_parent_again() {
    for changes_parent in [true, false] {
        let mut fixture = Fixture::new().await;
        let parent = fixture.parent("parent").await;
        secret_set(&fixture, &parent).apply(&typed_secret(&fixture, "child")).await.unwrap();
        let first = fixture.applier.clone();
        let proxy = fixture.restart_faulty(0, Fault::hold()).await;
        let newer_pass = async {
            let held = proxy.held().await;
            let data = json!({"data": changes_parent.then(|| json!({"wants": "child"}))});
            let parent: ConfigMap = typed(fixture.patch(&json!(parent), data).await);
            let set = first.children(&parent).kind::<Secret>().named(if changes_parent {
                ""
            } else {
                "other"
            });
            set.apply(&typed_secret(&fixture, "child")).await.unwrap();
            held.resume();
        };
        let (pruned, ()) = tokio::join!(secret_set(&fixture, &parent).prune(), newer_pass);
        assert!(
            pruned.deleted().is_empty() && stored_secret(&fixture, "child").await.is_some(),
            "{pruned:?}"
        );
    }
}

#[tokio::test]
async fn a_child_stays_while_its_successor_waits_or_another_set_wants_it() {
    let fixture = Fixture::new().await;
    let parent = fixture.parent("parent").await;
    secret_set(&fixture, &parent).apply(&typed_secret(&fixture, "old")).await.unwrap();
    for (set, name, waits_for) in
        [("", "new", vec!["old"]), ("other", "new", vec!["old"]), ("other", "old", vec![])]
    {
        let from = secret_set(&fixture, &parent);
        let to = secret_set(&fixture, &parent).named(set);
        let waiting = if set.is_empty() { &from } else { &to };
        waiting.apply(&typed_secret(&fixture, name)).when(|| false).await.unwrap();
        let pruned = from.prune().await;
        assert_eq!((names(pruned.deleted()), names(pruned.waiting_for())), (vec![], waits_for));
    }
    let children = secret_set(&fixture, &parent);
    children.keep(&typed::<Secret>(json!({"metadata": {"name": "old"}})));
    assert!(
        children.finish().await.errors().any(|it| it.to_string().contains("namespace is missing"))
    );

    let children = secret_set(&fixture, &parent);
    assert!(secret_set(&fixture, &parent).named("other").prune().await.is_finished());
    children.apply(&typed_secret(&fixture, "new")).await.unwrap();
    assert_eq!(names(children.prune().await.deleted()), ["old"]);
}

#[tokio::test]
async fn a_prune_can_wait_for_the_rollout() {
    let fixture = Fixture::with_controllers().await;
    let parent = fixture.parent("parent").await;
    let broken = Pods::in_namespace(&fixture.namespace).image("app:2");
    fixture.server.kubelet().set(&broken, Behaviour::NeverReady);
    let pass = async |number: u8| {
        let children = secret_set(&fixture, &parent).kind::<Deployment>().prune_after_rollout();
        let mut web = fixture.workload("Deployment", "web");
        web["spec"]["template"]["spec"]["containers"][0]["image"] = json!(format!("app:{number}"));
        children
            .apply(&typed_secret(&fixture, &format!("settings-{number}")))
            .fill("data.password")
            .await
            .unwrap();
        children.apply(&typed::<Deployment>(web)).await.unwrap();
        children.prune().await
    };
    assert!(pass(1).await.is_finished());
    fixture
        .until(&fixture.workload("Deployment", "web"), |it| it["status"]["availableReplicas"] == 1)
        .await;
    assert_eq!(names(pass(2).await.waiting_for()), ["settings-1"]);
    fixture.until(&fixture.workload("Deployment", "web"), |it| it["status"]["replicas"] == 2).await;
    assert_eq!(names(pass(2).await.waiting_for()), ["settings-1"]);
    fixture.server.kubelet().set(&broken, Behaviour::Normal);
    eventually("it is pruned", async || Ok(pass(2).await.is_finished().then_some(())))
        .await
        .unwrap();
    assert!(stored_secret(&fixture, "settings-1").await.is_none());
}

#[tokio::test]
async fn a_kind_is_recorded_before_its_first_child_and_pruned_in_whichever_version_is_served() {
    let mut fixture = Fixture::new().await;
    let parent = fixture.parent("parent").await;
    let proxy = fixture.restart_faulty(1, Fault::hold().after_commit()).await;
    assert!(
        proxy
            .unless_held(secret_set(&fixture, &parent).apply(&typed_secret(&fixture, "child")))
            .await
            .is_none()
    );
    fixture.restart();
    assert_eq!(names(fixture.applier.children(&parent).prune().await.deleted()), ["child"]);

    let retired =
        ApiResource::from_gvk(&GroupVersionKind::gvk("policy", "v1beta1", "PodDisruptionBudget"));
    let set = || fixture.applier.children(&parent).kind_dynamic(&retired, Scope::Namespaced);
    let budget =
        typed::<PodDisruptionBudget>(fixture.object("policy/v1", "PodDisruptionBudget", "a"));
    set()
        .kind::<PodDisruptionBudget>()
        .apply(&budget)
        .if_served()
        .await
        .unwrap()
        .applied()
        .unwrap();
    assert_eq!(names(set().prune().await.deleted()), ["a"]);
}

#[tokio::test]
async fn a_prune_that_cannot_see_a_kind_is_not_finished() {
    let fixture = Fixture::new().await;
    install_kind_on(fixture.server, "Veiled", json!({})).await;
    let parent = fixture.parent("parent").await;
    let child = fixture.object("test.example/v1", "Veiled", "a");
    fixture.applier.children(&parent).apply_object(&typed(child.clone())).await.unwrap();
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "veileds.test.example"}});
    let serve = async |is_served: bool| {
        fixture
            .patch(
                &crd,
                json!([{"op": "replace", "path": "/spec/versions/0/served", "value": is_served}]),
            )
            .await;
        let has_come =
            async || Ok((fixture.cluster.get(&child).await.is_ok() == is_served).then_some(()));
        eventually("the change is in force", has_come).await.unwrap();
    };
    serve(false).await;
    let pruned = fixture.applier.children(&parent).prune().await;
    assert!(pruned.errors()[0].to_string().starts_with("cannot list veileds in"), "{pruned:?}");
    serve(true).await;
    assert_eq!(names(fixture.applier.children(&parent).prune().await.deleted()), ["a"]);
}

#[tokio::test]
async fn an_unowned_child_is_ours_by_any_of_its_marks_and_goes_with_whichever_set_it_is_in() {
    let fixture = Fixture::new().await;
    let parent = fixture.parent("parent").await;
    let role: ClusterRole = typed(json!({"metadata": {"name": fixture.namespace}}));
    let set = || fixture.applier.children(&parent).kind::<ClusterRole>();
    for removed in [json!({}), json!({"annotations": null}), json!({"labels": null})] {
        drop(fixture.cluster.patch(&json!(role), &json!({"metadata": removed}), "editor").await);
        set().named("access").apply(&role).await.unwrap();
    }
    assert!(set().named("other").remove_unowned().await.deleted().is_empty());
    assert_eq!(set().remove_unowned().await.deleted().len(), 1);
}

#[tokio::test]
async fn one_object_twice_is_an_error_and_one_in_two_groups_is_not_pruned() {
    let fixture = Fixture::new().await;
    let parent = fixture.parent("parent").await;
    let children = secret_set(&fixture, &parent);
    children.apply(&typed_secret(&fixture, "a")).look_only().await.unwrap();
    let both = tokio::join!(
        children.apply(&typed_secret(&fixture, "a")).into_future(),
        children.apply_object(&typed(json!(typed_secret(&fixture, "a")))).into_future()
    );
    assert!(both.0.is_ok() && matches!(both.1, Err(Error::Misuse { .. })), "{both:?}");
    let summary = children.finish().await;
    let results: Vec<_> = summary
        .children()
        .iter()
        .map(|it| (it.outcome().is_some(), it.skipped(), it.error().is_some()))
        .collect();
    assert_eq!(
        results,
        [(false, Some(Skip::OnlyLooked), false), (true, None, false), (false, None, true)]
    );
    assert!(summary.pruned().skipped().is_some() && summary.errors().count() == 1);
    let password = summary.children()[1].object().unwrap()["data"]["password"].to_string();
    assert!(!format!("{summary:?}").contains(password.trim_matches('"')));

    let children = fixture
        .applier
        .children(&parent)
        .named("events")
        .kind::<Event>()
        .kind::<k8s_openapi::api::events::v1::Event>();
    let event = changed(
        fixture.object("v1", "Event", "a"),
        json!({"involvedObject": {"namespace": fixture.namespace}}),
    );
    children.apply(&typed::<Event>(event)).await.unwrap();
    assert!(children.prune().await.deleted().is_empty());
}

#[tokio::test]
async fn rolling_under_an_ignored_path_is_refused() {
    let fixture = Fixture::new().await;
    let web = fixture.workload("Deployment", "web");
    let settings = fixture.parent("settings").await;
    for (path, is_refused) in [
        ("spec.template.metadata.annotations", true),
        ("spec.template", true),
        ("spec.replicas", false),
    ] {
        let result = fixture.apply_with(&web, |it| it.roll_with(&settings).ignore(path)).await;
        assert_eq!(matches!(result, Err(Error::Misuse { .. })), is_refused, "{result:?}");
    }
}

#[tokio::test]
async fn an_apply_that_is_awaited_after_its_pass_has_finished_still_works() {
    let fixture = Fixture::new().await;
    let children = secret_set(&fixture, &fixture.parent("parent").await);
    let late = children.apply(&typed_secret(&fixture, "late"));
    assert!(children.finish().await.children()[0].error().is_some());
    assert!(late.await.unwrap().applied().is_some());
}
