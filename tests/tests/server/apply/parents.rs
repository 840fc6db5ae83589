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

use super::{changed, scene::Scene};
use crate::{install_kind_on, typed};

pub(super) fn names(targets: &[Target]) -> Vec<&str> {
    targets.iter().map(Target::name).collect()
}

impl Scene {
    pub(super) fn secret(&self, name: &str) -> Secret {
        let password = json!({"stringData": {"password": fastrand::u64(..).to_string()}});
        typed(changed(self.lab.object("v1", "Secret", name), password))
    }

    pub(super) fn claim(&self, name: &str, size: &str) -> Value {
        let spec =
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
        changed(self.lab.object("v1", "PersistentVolumeClaim", name), json!({"spec": spec}))
    }

    fn secrets<'s>(&'s self, parent: &ConfigMap) -> Children<'s> {
        self.applier.children(parent).kind::<Secret>()
    }

    async fn stored(&self, name: &str) -> Option<Value> {
        self.cluster.get(&json!(self.secret(name))).await.ok()
    }

    /// A parent whose kind has a generation.
    async fn budget(&self) -> PodDisruptionBudget {
        let budget = self.lab.object("policy/v1", "PodDisruptionBudget", "parent");
        typed(self.lab.put(&changed(budget, json!({"spec": {"minAvailable": 1}}))).await)
    }
}

fn reference_to(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]});
    json!({"metadata": {"ownerReferences": [reference]}})
}

#[tokio::test]
async fn a_new_parent_of_the_name_takes_its_children_back_set_by_set() {
    let mut scene = Scene::new().await;
    let old = scene.parent("parent").await;
    for (set, name) in [("", "login"), ("", "spare"), ("other", "theirs")] {
        scene
            .secrets(&old)
            .named(set)
            .apply(&scene.secret(name))
            .fill("stringData.password")
            .await
            .unwrap();
    }
    let login = scene.stored("login").await.unwrap();
    scene.lab.until_collector_knows_of(&json!(scene.secret("login"))).await;
    scene.lab.delete(&json!(old), "Orphan").await;
    scene.lab.until_gone(&json!(old)).await;
    let new = scene.parent("parent").await;

    scene.restart();
    let children = scene.secrets(&new);
    let taken = children.apply(&scene.secret("login")).fill("stringData.password").await.unwrap();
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
    assert!(scene.secrets(&typed(dying)).take_down().await.skipped().is_some());
    assert!(scene.stored("theirs").await.is_some());
}

#[tokio::test]
async fn what_is_kept_or_spared_outlives_the_parent_and_the_rest_is_collected() {
    let scene = Scene::new().await;
    let parent = scene.parent("parent").await;
    let set = |parent| scene.secrets(parent).kind::<PersistentVolumeClaim>();
    let claim = scene.claim("data", "1Gi");
    let children = set(&parent);
    children.apply(&typed::<PersistentVolumeClaim>(claim.clone())).await.unwrap();
    for name in ["plain", "applied", "waiting", "dropped"] {
        children.apply(&scene.secret(name)).await.unwrap();
        let keep = (name != "plain").then_some("");
        scene
            .edit(
                &json!(scene.secret(name)),
                json!({"metadata": {"annotations": {"becalm.rs/keep": keep}}}),
            )
            .await;
    }
    let children = set(&parent);
    children.apply(&scene.secret("login")).fill("data.password").outlive_parent().await.unwrap();
    for name in ["plain", "applied", "waiting"] {
        children.apply(&scene.secret(name)).when(|| name != "waiting").await.unwrap();
    }
    assert_eq!(children.prune().await.spared().len(), 2);
    let password = scene.stored("login").await.unwrap()["data"].take();

    scene.lab.delete(&json!(parent), "Background").await;
    scene.lab.until_gone(&json!(scene.secret("plain"))).await;
    for object in ["login", "applied", "waiting", "dropped"]
        .map(|it| json!(scene.secret(it)))
        .iter()
        .chain([&claim])
    {
        assert_eq!(
            scene.live(object).await["metadata"]["ownerReferences"],
            Value::Null,
            "{object}"
        );
    }
    let login =
        scene.secrets(&scene.parent("stranger").await).apply(&scene.secret("login")).adopt().await;
    assert!(login.is_err_and(|error| error.is_owned_by_another()));
    let login = scene.secrets(&scene.parent("parent").await).apply(&scene.secret("login"));
    assert_eq!(
        json!(login.fill("data.password").outlive_parent().await.unwrap().object())["data"],
        password
    );
}

#[tokio::test]
async fn data_is_spared_at_any_depth_and_in_any_scope() {
    let scene = Scene::bare().await;
    install_kind_on(scene.server, "Link", json!({})).await;
    let parent = scene.parent("parent").await;
    let set = || scene.secrets(&parent).kind::<ClusterRole>();
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": scene.namespace}});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("{}-tenant", scene.namespace)}});
    let link = scene.lab.object("test.example/v1", "Link", "a");
    let map = scene.lab.object("v1", "ConfigMap", "a");
    for chain in [
        vec![json!(scene.secret("deep")), link, map, scene.claim("deep", "1Gi")],
        vec![role, namespace],
        vec![json!(scene.secret("ephemeral")), scene.lab.pod("a"), scene.claim("scratch", "1Gi")],
    ] {
        let mut owner = json!(set().apply_object(&typed(chain[0].clone())).await.unwrap().object());
        for dependant in &chain[1..] {
            owner = scene.lab.put(&changed(dependant.clone(), reference_to(&owner))).await;
        }
    }
    let pruned = set().prune().await;
    assert_eq!((names(pruned.deleted()), pruned.spared().len()), (vec!["ephemeral"], 2));
    assert_eq!(scene.stored("deep").await.unwrap()["metadata"]["ownerReferences"], Value::Null);
    assert_eq!(set().allow_data_loss().prune().await.deleted().len(), 2);
}

#[tokio::test]
async fn a_pass_for_an_older_copy_neither_creates_nor_updates_nor_recreates_nor_prunes() {
    let mut scene = Scene::bare().await;
    for edit in [
        json!({"spec": {"minAvailable": 2}}),
        json!({"metadata": {"labels": {"a": "b"}}}),
        json!({"metadata": {"annotations": {"a": "b"}}}),
    ] {
        let old = scene.budget().await;
        let new: PodDisruptionBudget = typed(scene.edit(&json!(old), edit.clone()).await);
        scene.applier.children(&new).kind::<Secret>().apply(&scene.secret("child")).await.unwrap();
        scene.restart();
        scene.writes().await;
        let set = || scene.applier.children(&old).kind::<Secret>();
        let retyped = Secret { type_: Some("other".into()), ..scene.secret("child") };
        for child in [scene.secret("new"), scene.secret("child"), retyped] {
            let result = set().apply(&child).recreate(Recreate::new(Background)).await.unwrap();
            assert_eq!(result.skipped(), Some(Skip::ParentChanged), "{edit}");
        }
        assert!(set().prune().await.call_again_in().is_some());
        assert_eq!(scene.writes().await, [""; 0], "{edit}");
        scene.cluster.delete(&json!(old)).await.unwrap();
        assert_eq!(
            scene
                .applier
                .children(&new)
                .kind::<Secret>()
                .apply(&scene.secret("new"))
                .await
                .unwrap()
                .skipped(),
            Some(Skip::ParentChanged)
        );
        scene.cluster.delete(&json!(scene.secret("child"))).await.unwrap();
    }
}

#[tokio::test]
async fn without_the_right_to_read_the_parent_a_newer_copy_is_remembered_and_a_namesake_is_respected()
 {
    let mut scene = Scene::bare().await;
    let old = scene.budget().await;
    let new: PodDisruptionBudget =
        typed(scene.edit(&json!(old), json!({"spec": {"minAvailable": 2}})).await);
    scene
        .restart_limited(json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]}]))
        .await;
    let set = |parent: &PodDisruptionBudget| scene.applier.children(parent).kind::<Secret>();
    let children = set(&new);
    children.apply(&scene.secret("child")).await.unwrap();
    assert!(children.prune().await.is_finished());
    assert_eq!(
        set(&old).apply(&scene.secret("child")).await.unwrap().skipped(),
        Some(Skip::ParentChanged)
    );
    assert!(set(&old).prune().await.skipped().is_some());
    let namesake = changed(json!(new), json!({"metadata": {"uid": "earlier"}}));
    assert!(set(&typed(namesake)).prune().await.deleted().is_empty());
    let unrecorded =
        scene.applier.children(&new).apply_object(&typed(json!(scene.secret("lost")))).await;
    assert!(unrecorded.is_err() && scene.stored("lost").await.is_none());
    assert_eq!(names(set(&new).prune().await.deleted()), ["child"]);
}

#[tokio::test]
async fn a_delete_that_meets_a_newer_write_looks_at_the_child_and_the_parent_again() {
    for changes_parent in [true, false] {
        let mut scene = Scene::bare().await;
        let parent = scene.parent("parent").await;
        scene.secrets(&parent).apply(&scene.secret("child")).await.unwrap();
        let first = scene.applier.clone();
        let proxy = scene.restart_faulty(0, Fault::hold()).await;
        let newer_pass = async {
            let held = proxy.held().await;
            let data = json!({"data": changes_parent.then(|| json!({"wants": "child"}))});
            let parent: ConfigMap = typed(scene.edit(&json!(parent), data).await);
            let set = first.children(&parent).kind::<Secret>().named(if changes_parent {
                ""
            } else {
                "other"
            });
            set.apply(&scene.secret("child")).await.unwrap();
            held.resume();
        };
        let (pruned, ()) = tokio::join!(scene.secrets(&parent).prune(), newer_pass);
        assert!(pruned.deleted().is_empty() && scene.stored("child").await.is_some(), "{pruned:?}");
    }
}

#[tokio::test]
async fn a_child_stays_while_its_successor_waits_or_another_set_wants_it() {
    let scene = Scene::bare().await;
    let parent = scene.parent("parent").await;
    scene.secrets(&parent).apply(&scene.secret("old")).await.unwrap();
    for (set, name, waits_for) in
        [("", "new", vec!["old"]), ("other", "new", vec!["old"]), ("other", "old", vec![])]
    {
        let from = scene.secrets(&parent);
        let to = scene.secrets(&parent).named(set);
        let waiting = if set.is_empty() { &from } else { &to };
        waiting.apply(&scene.secret(name)).when(|| false).await.unwrap();
        let pruned = from.prune().await;
        assert_eq!((names(pruned.deleted()), names(pruned.waiting_for())), (vec![], waits_for));
    }
    let children = scene.secrets(&parent);
    children.keep(&typed::<Secret>(json!({"metadata": {"name": "old"}})));
    assert!(
        children.finish().await.errors().any(|it| it.to_string().contains("namespace is missing"))
    );

    let children = scene.secrets(&parent);
    assert!(scene.secrets(&parent).named("other").prune().await.is_finished());
    children.apply(&scene.secret("new")).await.unwrap();
    assert_eq!(names(children.prune().await.deleted()), ["old"]);
}

#[tokio::test]
async fn a_prune_can_wait_for_the_rollout() {
    let scene = Scene::new().await;
    let parent = scene.parent("parent").await;
    let broken = Pods::in_namespace(&scene.namespace).image("app:2");
    scene.server.kubelet().set(&broken, Behaviour::NeverReady);
    let pass = async |number: u8| {
        let children = scene.secrets(&parent).kind::<Deployment>().prune_after_rollout();
        let mut web = scene.lab.workload("Deployment", "web");
        web["spec"]["template"]["spec"]["containers"][0]["image"] = json!(format!("app:{number}"));
        children
            .apply(&scene.secret(&format!("settings-{number}")))
            .fill("data.password")
            .await
            .unwrap();
        children.apply(&typed::<Deployment>(web)).await.unwrap();
        children.prune().await
    };
    assert!(pass(1).await.is_finished());
    scene
        .lab
        .until(&scene.lab.workload("Deployment", "web"), |it| {
            it["status"]["availableReplicas"] == 1
        })
        .await;
    assert_eq!(names(pass(2).await.waiting_for()), ["settings-1"]);
    scene
        .lab
        .until(&scene.lab.workload("Deployment", "web"), |it| it["status"]["replicas"] == 2)
        .await;
    assert_eq!(names(pass(2).await.waiting_for()), ["settings-1"]);
    scene.server.kubelet().set(&broken, Behaviour::Normal);
    eventually("it is pruned", async || Ok(pass(2).await.is_finished().then_some(())))
        .await
        .unwrap();
    assert!(scene.stored("settings-1").await.is_none());
}

#[tokio::test]
async fn a_kind_is_recorded_before_its_first_child_and_pruned_in_whichever_version_is_served() {
    let mut scene = Scene::bare().await;
    let parent = scene.parent("parent").await;
    let proxy = scene.restart_faulty(1, Fault::hold().after_commit()).await;
    assert!(
        proxy.unless_held(scene.secrets(&parent).apply(&scene.secret("child"))).await.is_none()
    );
    scene.restart();
    assert_eq!(names(scene.applier.children(&parent).prune().await.deleted()), ["child"]);

    let retired =
        ApiResource::from_gvk(&GroupVersionKind::gvk("policy", "v1beta1", "PodDisruptionBudget"));
    let set = || scene.applier.children(&parent).kind_dynamic(&retired, Scope::Namespaced);
    let budget =
        typed::<PodDisruptionBudget>(scene.lab.object("policy/v1", "PodDisruptionBudget", "a"));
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
    let scene = Scene::bare().await;
    install_kind_on(scene.server, "Veiled", json!({})).await;
    let parent = scene.parent("parent").await;
    let child = scene.lab.object("test.example/v1", "Veiled", "a");
    scene.applier.children(&parent).apply_object(&typed(child.clone())).await.unwrap();
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "veileds.test.example"}});
    let serve = async |is_served: bool| {
        scene
            .edit(
                &crd,
                json!([{"op": "replace", "path": "/spec/versions/0/served", "value": is_served}]),
            )
            .await;
        let has_come =
            async || Ok((scene.cluster.get(&child).await.is_ok() == is_served).then_some(()));
        eventually("the change is in force", has_come).await.unwrap();
    };
    serve(false).await;
    let pruned = scene.applier.children(&parent).prune().await;
    assert!(pruned.errors()[0].to_string().starts_with("cannot list veileds in"), "{pruned:?}");
    serve(true).await;
    assert_eq!(names(scene.applier.children(&parent).prune().await.deleted()), ["a"]);
}

#[tokio::test]
async fn an_unowned_child_is_ours_by_any_of_its_marks_and_goes_with_whichever_set_it_is_in() {
    let scene = Scene::bare().await;
    let parent = scene.parent("parent").await;
    let role: ClusterRole = typed(json!({"metadata": {"name": scene.namespace}}));
    let set = || scene.applier.children(&parent).kind::<ClusterRole>();
    for removed in [json!({}), json!({"annotations": null}), json!({"labels": null})] {
        drop(scene.cluster.patch(&json!(role), &json!({"metadata": removed}), "editor").await);
        set().named("access").apply(&role).await.unwrap();
    }
    assert!(set().named("other").remove_unowned().await.deleted().is_empty());
    assert_eq!(set().remove_unowned().await.deleted().len(), 1);
}

#[tokio::test]
async fn one_object_twice_is_an_error_and_one_in_two_groups_is_not_pruned() {
    let scene = Scene::bare().await;
    let parent = scene.parent("parent").await;
    let children = scene.secrets(&parent);
    children.apply(&scene.secret("a")).look_only().await.unwrap();
    let both = tokio::join!(
        children.apply(&scene.secret("a")).into_future(),
        children.apply_object(&typed(json!(scene.secret("a")))).into_future()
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

    let children = scene
        .applier
        .children(&parent)
        .named("events")
        .kind::<Event>()
        .kind::<k8s_openapi::api::events::v1::Event>();
    let event = changed(
        scene.lab.object("v1", "Event", "a"),
        json!({"involvedObject": {"namespace": scene.namespace}}),
    );
    children.apply(&typed::<Event>(event)).await.unwrap();
    assert!(children.prune().await.deleted().is_empty());
}

#[tokio::test]
async fn rolling_under_an_ignored_path_is_refused() {
    let scene = Scene::bare().await;
    let web = scene.lab.workload("Deployment", "web");
    let settings = scene.parent("settings").await;
    for (path, is_refused) in [
        ("spec.template.metadata.annotations", true),
        ("spec.template", true),
        ("spec.replicas", false),
    ] {
        let result = scene.apply_with(&web, |it| it.roll_with(&settings).ignore(path)).await;
        assert_eq!(matches!(result, Err(Error::Misuse { .. })), is_refused, "{result:?}");
    }
}

#[tokio::test]
async fn an_apply_that_is_awaited_after_its_pass_has_finished_still_works() {
    let scene = Scene::bare().await;
    let children = scene.secrets(&scene.parent("parent").await);
    let late = children.apply(&scene.secret("late"));
    assert!(children.finish().await.children()[0].error().is_some());
    assert!(late.await.unwrap().applied().is_some());
}
