//! A preview shows what the apply then does, and observers hear of every write.

use becalm_apply::{Apply, Deletion, Error, Metrics, Outcome, Recreate};
use becalm_testenv::Fault;
use k8s_openapi::api::{
    core::v1::{ConfigMap, Pod},
    rbac::v1::ClusterRole,
};
use kube::api::{DynamicObject, PropagationPolicy::Background};
use serde_json::{Value, json};

use super::{Fixture, changed};
use crate::typed;

type Options = fn(Apply<'_, DynamicObject>) -> Apply<'_, DynamicObject>;

#[tokio::test]
async fn a_preview_has_the_diff_of_the_apply_and_writes_nothing() {
    let fixture = Fixture::new().await;
    let fixture = &fixture;
    let map = changed(fixture.object("v1", "ConfigMap", "taken"), json!({"data": {"a": "1"}}));
    let secret = fixture.object("v1", "Secret", "filled");
    let web = fixture.workload("Deployment", "web");
    let probed = fixture.workload("Deployment", "probed");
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
        fixture.cluster.create(&old, "editor").await.unwrap();
        let looked = options(fixture.start(&new).await).look_only().await.unwrap();
        assert_eq!((fixture.writes().await, fixture.causes()), (vec![], vec![]));
        let shown = looked.diff().unwrap().to_string();
        assert!(shown.contains(path) && !format!("{looked:?}").contains("hunter2"), "{shown}");
        assert_eq!(
            fixture.apply_with(&new, options).await.unwrap().to_string(),
            format!("updated: {shown}")
        );
        drop((fixture.writes().await, fixture.causes()));
    }
}

#[tokio::test]
async fn a_preview_tells_of_a_recreate_or_a_failure_and_deletes_nothing() {
    let fixture = Fixture::new().await;
    let secret = |kind: &str| changed(fixture.object("v1", "Secret", "a"), json!({"type": kind}));
    fixture.apply(&secret("a")).await.unwrap();
    fixture.patch(&secret("a"), json!({"metadata": {"labels": {"theirs": "x"}}})).await;
    let parent = fixture.parent("parent").await;
    let children = || fixture.applier.children(&parent).kind::<ClusterRole>();
    children()
        .apply(&typed::<ClusterRole>(json!({"metadata": {"name": fixture.namespace}})))
        .await
        .unwrap();
    fixture.writes().await;

    let refused = fixture.start(&secret("b")).await.look_only().await.unwrap();
    assert!(
        matches!(refused.would_fail(), Some(Error::Immutable { .. })) && !refused.would_recreate()
    );
    let allowed = fixture
        .start(&secret("b"))
        .await
        .recreate(Recreate::new(Background))
        .look_only()
        .await
        .unwrap();
    let paths: Vec<&str> = allowed.diff().unwrap().changes().iter().map(|it| it.path()).collect();
    assert_eq!((allowed.would_recreate(), paths), (true, vec!["metadata.labels", "type"]));
    assert!(!children().look_only().remove_unowned().await.is_finished());
    assert_eq!(fixture.writes().await, [""; 0]);
}

#[tokio::test]
async fn a_delete_and_a_prune_are_heard_once_whatever_becomes_of_the_answer() {
    let after_commit =
        [Fault::reset(), Fault::status(500), Fault::status(504)].map(Fault::after_commit);
    for (fault, is_prune) in after_commit.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let mut fixture = Fixture::new().await;
        let parent = fixture.parent("parent").await;
        let child: ConfigMap = typed(fixture.config_map("1"));
        fixture.applier.children(&parent).kind::<ConfigMap>().apply(&child).await.unwrap();
        let _proxy = fixture.restart_faulty(0, fault).await;
        let mut registry = prometheus_client::registry::Registry::default();
        fixture.applier =
            fixture.applier.clone().with_events().observer(Metrics::register(&mut registry));
        if is_prune {
            assert_eq!(
                fixture.applier.children(&parent).kind::<ConfigMap>().prune().await.deleted().len(),
                1
            );
        } else {
            assert_eq!(
                fixture.applier.delete(&child).owner(&parent).await.unwrap(),
                Deletion::Deleted
            );
        }
        assert_eq!(fixture.applier.delete(&child).await.unwrap(), Deletion::Absent);
        let mut metrics = String::new();
        prometheus_client::encoding::text::encode(&mut metrics, &registry).unwrap();
        assert!(metrics.contains(r#"{outcome="deleted"} 1"#), "{fault:?}: {metrics}");
        let reasons: Vec<Value> =
            fixture.list("events").await.iter().map(|it| it["reason"].clone()).collect();
        assert_eq!(reasons, ["Deleted"], "{fault:?}");
    }
}

#[tokio::test]
async fn a_prune_that_was_dropped_after_its_delete_is_heard_in_the_next_pass() {
    let mut fixture = Fixture::new().await;
    let parent = fixture.parent("parent").await;
    let child: ConfigMap = typed(fixture.config_map("1"));
    fixture.applier.children(&parent).kind::<ConfigMap>().apply(&child).await.unwrap();
    let proxy = fixture.restart_faulty(0, Fault::hold().after_commit()).await;
    fixture.applier = fixture.applier.clone().with_events();
    let prune = || fixture.applier.children(&parent).kind::<ConfigMap>().prune();
    assert!(proxy.unless_held(prune()).await.is_none());
    for deleted in [1, 0] {
        assert_eq!(
            (prune().await.deleted().len(), fixture.list("events").await.len()),
            (deleted, 1)
        );
    }
}

#[tokio::test]
async fn a_grown_claim_is_heard_once_though_its_answer_is_lost() {
    let mut fixture = Fixture::with_controllers().await;
    let set = |size| fixture.stateful_set("db", 1, size);
    let small = set("1Gi");
    let large = set("2Gi");
    fixture.apply(&small).await.unwrap();
    let claim = fixture.object("v1", "PersistentVolumeClaim", "data-db-0");
    fixture.until(&claim, |it| it["status"]["phase"] == "Bound").await;
    let proxy = fixture.restart_faulty(0, Fault::hold()).await;
    proxy.intercept(|call| {
        (call.is_write() && call.resource() == Some("persistentvolumeclaims"))
            .then_some(Fault::reset().after_commit())
    });
    let grow = async || {
        Ok(Some(fixture.apply_with(&large, |it| it.grow_claims()).await?)
            .filter(|it| *it == Outcome::Created))
    };
    becalm_tests::eventually("the set is made anew", grow).await.unwrap();
    let heard = fixture.heard.lock().unwrap();
    let of_claims: Vec<_> =
        heard.iter().filter(|it| it.target().name() == "data-db-0").map(|it| it.fields()).collect();
    assert_eq!(of_claims, [["spec.resources.requests.storage"]]);
}

#[tokio::test]
async fn a_pod_that_needs_no_grace_period_is_deleted_and_not_terminating() {
    let fixture = Fixture::new().await;
    let pod: Pod = typed(fixture.pod("a"));
    fixture.applier.apply(&pod).await.unwrap();
    assert_eq!(fixture.applier.delete(&pod).await.unwrap(), Deletion::Deleted);
}
