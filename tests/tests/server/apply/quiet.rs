//! What would be written forever, and is not.

use becalm_apply::Outcome;
use becalm_testenv::TestServer;
use becalm_tests::manifests;
use serde_json::{Value, json};

use super::{Fixture, US, changed};
use crate::{deployment, install_kind, log_of, webhook};

/// Creates the object, and checks that it rests, that a wrong label is repaired, and that it rests.
async fn rests_and_repairs(fixture: &Fixture<'_>, object: Value) {
    let object = changed(object, json!({"metadata": {"labels": {"ours": "right"}}}));
    assert_eq!(fixture.apply(&object).await.unwrap(), Outcome::Created, "{object}");
    for drift in [json!({"ours": "wrong"}), json!({"ours": null})] {
        rests(fixture, &object).await;
        let drifted = fixture.patch(&object, json!({"metadata": {"labels": drift}})).await;
        let Outcome::Updated(diff) = fixture.apply_cached(&object, &drifted).await else {
            panic!("{object}")
        };
        assert!(diff.changes()[0].path().starts_with("metadata.labels"), "{diff} of {object}");
    }
    rests(fixture, &object).await;
    assert_eq!(fixture.causes(), [US, "editor", "someone"], "{object}");
}

pub(super) async fn rests(fixture: &Fixture<'_>, object: &Value) {
    let live = fixture.get(object).await;
    let touched = json!({"metadata": {"annotations": {"theirs": fastrand::u64(..).to_string()}}});
    fixture.requests().await;
    assert_eq!(fixture.apply_cached(object, &live).await, Outcome::Unchanged, "{object}");
    assert_eq!(fixture.requests().await, [""; 0], "{object}");
    let live = fixture.patch(object, touched).await;
    assert_eq!(fixture.apply_cached(object, &live).await, Outcome::Unchanged, "{object}");
    assert_eq!(fixture.apply(object).await.unwrap(), Outcome::Unchanged, "{object}");
    assert_eq!(fixture.requests().await, ["get 200"], "{object}");
}

async fn own_server(with_webhooks: bool) -> TestServer {
    let builder = TestServer::builder();
    if with_webhooks { builder.with_webhooks() } else { builder }.start().await.unwrap()
}

#[tokio::test]
async fn every_kind_rests_and_is_repaired() {
    let server = own_server(false).await;
    let text = [
        include_str!("../../../manifests/demo.yaml"),
        include_str!("../../../manifests/kinds.yaml"),
    ];
    for mut object in manifests::from_yaml(&text.join("---\n")).unwrap() {
        let fixture = Fixture::on(&server).await;
        if object["kind"] == "CustomResourceDefinition" {
            server.install_crd(&crate::typed(object)).await.unwrap();
            continue;
        }
        object["metadata"]["namespace"] = json!(fixture.namespace);
        rests_and_repairs(&fixture, object).await;
    }
}

#[tokio::test]
async fn so_do_the_manifests_that_an_identical_apply_changes_or_breaks() {
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let embedded = changed(open.clone(), json!({"x-kubernetes-embedded-resource": true}));
    install_kind("Restless", json!({"spec": open, "inner": embedded})).await;
    for text in [
        "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {matchLabels: {}}, ingress: []}}",
        "{apiVersion: test.example/v1, kind: Restless, metadata: {finalizers: []}}",
        "{apiVersion: test.example/v1, kind: Restless, inner: {apiVersion: v1, kind: Pod, metadata: {labels: {}}}}",
        "{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: test.example/p, parameters: {}}",
        "{apiVersion: v1, kind: Secret, stringData: {password: swordfish}}",
    ] {
        let fixture = Fixture::new().await;
        rests_and_repairs(&fixture, fixture.manifest(text)).await;
    }
}

#[tokio::test]
async fn one_call_is_enough_where_the_server_needs_two_applies() {
    let tags =
        json!({"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "string"}});
    let spec = json!({"type": "object", "properties": {"tags": tags, "size": {"type": "integer"}}});
    install_kind("Tagged", json!({"spec": spec})).await;
    for knows_crd in [true, false] {
        let mut fixture = Fixture::new().await;
        if knows_crd {
            let path =
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/taggeds.test.example";
            fixture.applier =
                fixture.applier.crd(&fixture.cluster.get_path(path).await.unwrap()).unwrap();
        }
        let full = fixture
            .manifest("{apiVersion: test.example/v1, kind: Tagged, spec: {size: 1, tags: [a]}}");
        let empty = changed(full.clone(), json!({"spec": {"tags": []}}));
        fixture.apply(&full).await.unwrap();
        assert!(matches!(fixture.apply(&empty).await.unwrap(), Outcome::Updated(_)));
        assert_eq!(fixture.get(&empty).await["spec"], empty["spec"]);
        fixture
            .user
            .assert_no_writes(|| async { drop(fixture.apply(&empty).await.unwrap()) })
            .await;
        assert_eq!(fixture.causes(), [US, US]);
    }
}

#[tokio::test]
async fn a_webhook_that_rewrites_and_stamps_causes_no_loop_and_hides_no_drift() {
    let server = own_server(true).await;
    let fixture = Fixture::on(&server).await;
    webhook::serve(&fixture.cluster, &["deployments", "jobs"], webhook::mirror_and_stamp).await;
    let web = deployment(&fixture.namespace, json!({}));
    rests_and_repairs(&fixture, web.clone()).await;

    let web = changed(web, json!({"metadata": {"labels": {"ours": "right"}}}));
    let image = "/spec/template/spec/containers/0/image";
    let drifted =
        fixture.patch(&web, json!([{"op": "add", "path": image, "value": "other:1"}])).await;
    assert!(matches!(fixture.apply_cached(&web, &drifted).await, Outcome::Updated(_)));
    assert_eq!(fixture.get(&web).await.pointer(image).unwrap(), "mirror/app:1");
    assert_eq!(fixture.causes(), ["editor"]);
    rests(&fixture, &web).await;

    // The second apply is refused here, since the template is immutable.
    let job = fixture.manifest(
        "{apiVersion: batch/v1, kind: Job, spec: {template: {metadata: {labels: {a: b}},
            spec: {restartPolicy: Never, containers: [{name: a, image: app}]}}}}",
    );
    assert_eq!(fixture.apply(&job).await.unwrap(), Outcome::Created);
    fixture.user.assert_no_writes(|| async { drop(fixture.apply(&job).await.unwrap()) }).await;
}

#[tokio::test]
async fn a_loop_gets_one_warning_that_explains_it() {
    for (has_rival, explanation) in [
        (true, r#"the manager "editor" keeps changing data.a"#),
        (false, "our own desired value for data.a keeps changing"),
    ] {
        let fixture = Fixture::new().await;
        let fight = async {
            for round in 0..30 {
                let map = fixture.config_map(&if has_rival { 0 } else { round }.to_string());
                fixture.apply(&map).await.unwrap();
                if has_rival {
                    fixture.patch(&map, json!({"data": {"a": "theirs"}})).await;
                }
            }
        };
        let log = log_of(fight).await;
        let warnings: Vec<_> = log.lines().filter(|line| line.contains("WARN")).collect();
        assert!(matches!(warnings[..], [only] if only.contains(explanation)), "{warnings:?}");
    }
}
