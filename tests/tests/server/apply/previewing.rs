//! A preview shows what the apply then does, and observers hear of every write.

use becalm_apply::{Apply, Deletion, Error, Metrics, Outcome, Recreate};
use becalm_testenv::Fault;
use k8s_openapi::api::{
    core::v1::{ConfigMap, Pod},
    rbac::v1::ClusterRole,
};
use kube::api::{DynamicObject, PropagationPolicy::Background};
use serde_json::{Value, json};

use super::{changed, scene::Scene};
use crate::typed;

type Options = fn(Apply<'_, DynamicObject>) -> Apply<'_, DynamicObject>;

#[tokio::test]
async fn a_preview_has_the_diff_of_the_apply_and_writes_nothing() {
    let scene = Scene::bare().await;
    let lab = &scene.lab;
    let map = changed(lab.object("v1", "ConfigMap", "taken"), json!({"data": {"a": "1"}}));
    let secret = lab.object("v1", "Secret", "filled");
    let web = lab.workload("Deployment", "web");
    let probed = lab.workload("Deployment", "probed");
    let with_probe = |probe: Value| {
        let mut object = probed.clone();
        object["spec"]["template"]["spec"]["containers"][0]["livenessProbe"] = probe;
        object
    };
    // Each has what an editor made, what we apply, our options, and a path that the diff must have.
    #[rustfmt::skip]
    let cases: [(Value, Value, Options, &str); 4] = [
        (changed(map.clone(), json!({"data": {"old": "x"}})), map, |it| it.take_over_once("editor"), "data.old"),
        (secret.clone(), changed(secret, json!({"stringData": {"key": "hunter2"}})), |it| it.fill("data.key"), "data"),
        (web.clone(), changed(web, json!({"spec": {"strategy": {"type": "Recreate"}}})), |it| it, "rollingUpdate"),
        (with_probe(json!({"exec": {"command": ["a"]}})), with_probe(json!({"tcpSocket": {"port": 1}})), |it| it, "exec"),
    ];
    for (old, new, options, path) in cases {
        scene.cluster.create(&old, "editor").await.unwrap();
        let looked = options(scene.start(&new).await).look_only().await.unwrap();
        assert_eq!((scene.writes().await, scene.causes()), (vec![], vec![]));
        let shown = looked.diff().unwrap().to_string();
        assert!(shown.contains(path) && !format!("{looked:?}").contains("hunter2"), "{shown}");
        assert_eq!(
            scene.apply_with(&new, options).await.unwrap().to_string(),
            format!("updated: {shown}")
        );
        drop((scene.writes().await, scene.causes()));
    }
}

#[tokio::test]
async fn a_preview_tells_of_a_recreate_or_a_failure_and_deletes_nothing() {
    let scene = Scene::bare().await;
    let secret = |kind: &str| changed(scene.lab.object("v1", "Secret", "a"), json!({"type": kind}));
    scene.apply(&secret("a")).await.unwrap();
    scene.edit(&secret("a"), json!({"metadata": {"labels": {"theirs": "x"}}})).await;
    let parent = scene.parent("parent").await;
    let children = || scene.applier.children(&parent).kind::<ClusterRole>();
    children()
        .apply(&typed::<ClusterRole>(json!({"metadata": {"name": scene.namespace}})))
        .await
        .unwrap();
    scene.writes().await;

    let refused = scene.start(&secret("b")).await.look_only().await.unwrap();
    assert!(
        matches!(refused.would_fail(), Some(Error::Immutable { .. })) && !refused.would_recreate()
    );
    let allowed = scene
        .start(&secret("b"))
        .await
        .recreate(Recreate::new(Background))
        .look_only()
        .await
        .unwrap();
    let paths: Vec<&str> = allowed.diff().unwrap().changes().iter().map(|it| it.path()).collect();
    assert_eq!((allowed.would_recreate(), paths), (true, vec!["metadata.labels", "type"]));
    assert!(!children().look_only().remove_unowned().await.is_finished());
    assert_eq!(scene.writes().await, [""; 0]);
}

#[tokio::test]
async fn a_delete_and_a_prune_are_heard_once_whatever_becomes_of_the_answer() {
    let after_commit =
        [Fault::reset(), Fault::status(500), Fault::status(504)].map(Fault::after_commit);
    for (fault, is_prune) in after_commit.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let mut scene = Scene::bare().await;
        let parent = scene.parent("parent").await;
        let child: ConfigMap = typed(scene.map("1"));
        scene.applier.children(&parent).kind::<ConfigMap>().apply(&child).await.unwrap();
        let _proxy = scene.restart_faulty(0, fault).await;
        let mut registry = prometheus_client::registry::Registry::default();
        scene.applier =
            scene.applier.clone().with_events().observer(Metrics::register(&mut registry));
        if is_prune {
            assert_eq!(
                scene.applier.children(&parent).kind::<ConfigMap>().prune().await.deleted().len(),
                1
            );
        } else {
            assert_eq!(
                scene.applier.delete(&child).owner(&parent).await.unwrap(),
                Deletion::Deleted
            );
        }
        assert_eq!(scene.applier.delete(&child).await.unwrap(), Deletion::Absent);
        let mut metrics = String::new();
        prometheus_client::encoding::text::encode(&mut metrics, &registry).unwrap();
        assert!(metrics.contains(r#"{outcome="deleted"} 1"#), "{fault:?}: {metrics}");
        let reasons: Vec<Value> =
            scene.lab.list("events").await.iter().map(|it| it["reason"].clone()).collect();
        assert_eq!(reasons, ["Deleted"], "{fault:?}");
    }
}

#[tokio::test]
async fn a_prune_that_was_dropped_after_its_delete_is_heard_in_the_next_pass() {
    let mut scene = Scene::bare().await;
    let parent = scene.parent("parent").await;
    let child: ConfigMap = typed(scene.map("1"));
    scene.applier.children(&parent).kind::<ConfigMap>().apply(&child).await.unwrap();
    let proxy = scene.restart_faulty(0, Fault::hold().after_commit()).await;
    scene.applier = scene.applier.clone().with_events();
    let prune = || scene.applier.children(&parent).kind::<ConfigMap>().prune();
    assert!(proxy.unless_held(prune()).await.is_none());
    for deleted in [1, 0] {
        assert_eq!(
            (prune().await.deleted().len(), scene.lab.list("events").await.len()),
            (deleted, 1)
        );
    }
}

#[tokio::test]
async fn a_grown_claim_is_heard_once_though_its_answer_is_lost() {
    let mut scene = Scene::new().await;
    let set = |size| scene.lab.stateful_set("db", 1, size);
    let small = set("1Gi");
    let large = set("2Gi");
    scene.apply(&small).await.unwrap();
    let claim = scene.lab.object("v1", "PersistentVolumeClaim", "data-db-0");
    scene.lab.until(&claim, |it| it["status"]["phase"] == "Bound").await;
    let proxy = scene.restart_faulty(0, Fault::hold()).await;
    proxy.intercept(|call| {
        (call.is_write() && call.resource() == Some("persistentvolumeclaims"))
            .then_some(Fault::reset().after_commit())
    });
    let grow = async || {
        Ok(Some(scene.apply_with(&large, |it| it.grow_claims()).await?)
            .filter(|it| *it == Outcome::Created))
    };
    becalm_tests::eventually("the set is made anew", grow).await.unwrap();
    let heard = scene.heard.lock().unwrap();
    let of_claims: Vec<_> =
        heard.iter().filter(|it| it.target().name() == "data-db-0").map(|it| it.fields()).collect();
    assert_eq!(of_claims, [["spec.resources.requests.storage"]]);
}

#[tokio::test]
async fn a_pod_that_needs_no_grace_period_is_deleted_and_not_terminating() {
    let scene = Scene::bare().await;
    let pod: Pod = typed(scene.lab.pod("a"));
    scene.applier.apply(&pod).await.unwrap();
    assert_eq!(scene.applier.delete(&pod).await.unwrap(), Deletion::Deleted);
}
