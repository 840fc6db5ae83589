//! What a recreate would lose, and the changes that only a recreate can make.

use becalm_apply::{Apply, Error, Outcome, Recreate};
use becalm_testenv::Fault;
use becalm_tests::eventually;
use kube::api::{
    DynamicObject,
    PropagationPolicy::{Background, Foreground, Orphan},
};
use serde_json::{Value, json};

use super::{Fixture, changed};
use crate::{install_kind_on, yaml};

fn with_policy(set: Value, when: &str) -> Value {
    changed(set, json!({"spec": {"persistentVolumeClaimRetentionPolicy": {when: "Delete"}}}))
}

async fn uids(fixture: &Fixture<'_>, plural: &str) -> Vec<Value> {
    let living = fixture
        .list(plural)
        .await
        .into_iter()
        .filter(|it| it["metadata"]["deletionTimestamp"].is_null());
    living.map(|mut object| object["metadata"]["uid"].take()).collect()
}

#[tokio::test]
async fn a_recreate_that_would_take_claims_along_needs_leave_to_lose_data() {
    let fixture = Fixture::with_controllers().await;
    let set = with_policy(fixture.stateful_set("db", 2, "1Gi"), "whenDeleted");
    fixture.apply(&set).await.unwrap();
    fixture.until(&set, |set| set["status"]["availableReplicas"] == 2).await;
    let claims = uids(&fixture, "persistentvolumeclaims").await;
    // It is the live object's policy that counts, though desired has none.
    let grown = fixture.stateful_set("db", 2, "2Gi");
    for propagation in [Background, Foreground] {
        let result =
            fixture.apply_with(&grown, |apply| apply.recreate(Recreate::new(propagation))).await;
        assert!(matches!(result, Err(Error::WouldLoseData { .. })), "{result:?}");
    }
    until_created(&fixture, &grown, |apply| apply.recreate(Recreate::new(Orphan))).await;
    fixture.until(&set, |set| set["status"]["availableReplicas"] == 2).await;
    assert_eq!(uids(&fixture, "persistentvolumeclaims").await, claims);
}

#[tokio::test]
async fn so_does_that_of_any_kind_that_owns_a_claim() {
    let fixture = Fixture::with_controllers().await;
    let id = json!({"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf"}]});
    install_kind_on(
        fixture.server,
        "Vault",
        json!({"spec": {"type": "object", "properties": {"id": id}}}),
    )
    .await;
    let vault =
        |id| changed(fixture.object("test.example/v1", "Vault", "v"), json!({"spec": {"id": id}}));
    fixture.apply(&vault("a")).await.unwrap();
    let reference = json!({"apiVersion": "test.example/v1", "kind": "Vault", "name": "v", "uid": fixture.uid(&vault("a")).await});
    let set = with_policy(fixture.stateful_set("db", 1, "1Gi"), "whenDeleted");
    fixture.put(&changed(set, json!({"metadata": {"ownerReferences": [reference]}}))).await;
    let claim = fixture.object("v1", "PersistentVolumeClaim", "data-db-0");
    fixture
        .until(&claim, |claim| claim["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet")
        .await;

    let recreate = Recreate::new(Background).immutable("spec.id");
    let result = fixture.apply_with(&vault("b"), |apply| apply.recreate(recreate.clone())).await;
    assert!(matches!(result, Err(Error::WouldLoseData { .. })), "{result:?}");
    fixture
        .apply_with(&vault("b"), |apply| apply.recreate(recreate.allow_data_loss()))
        .await
        .unwrap();
    fixture.until_gone(&claim).await;
}

async fn until_created(
    fixture: &Fixture<'_>,
    object: &Value,
    options: impl Fn(Apply<'_, DynamicObject>) -> Apply<'_, DynamicObject>,
) {
    let is_created = async || {
        Ok((fixture.apply_with(object, &options).await? != Outcome::Replacing).then_some(()))
    };
    eventually("the replacement exists", is_created).await.unwrap();
}

fn carrying(apply: Apply<'_, DynamicObject>) -> Apply<'_, DynamicObject> {
    apply
        .ignore("spec.replicas")
        .recreate(Recreate::new(Orphan).only("spec.volumeClaimTemplates").keep_ignored())
}

#[tokio::test]
async fn ignored_replicas_are_carried_over_a_recreate_and_a_restart() {
    let mut fixture = Fixture::with_controllers().await;
    let set = |fixture: &Fixture<'_>, size| {
        with_policy(fixture.stateful_set("db", 2, size), "whenScaled")
    };
    let small = set(&fixture, "1Gi");
    let large = set(&fixture, "2Gi");
    fixture.apply_with(&small, carrying).await.unwrap();
    fixture.patch(&small, json!({"spec": {"replicas": 5}})).await;
    fixture.until(&small, |set| set["status"]["availableReplicas"] == 5).await;
    let pods = uids(&fixture, "pods").await;
    let claims = uids(&fixture, "persistentvolumeclaims").await;

    let result = fixture
        .apply_with(&large, |apply| apply.ignore("spec.replicas").recreate(Recreate::new(Orphan)))
        .await;
    assert!(matches!(result, Err(Error::WouldLoseData { .. })), "{result:?}");
    let labels = json!({"app": "other"});
    let moved = changed(
        large.clone(),
        json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}}),
    );
    let result = fixture.apply_with(&moved, carrying).await;
    assert!(
        matches!(&result, Err(Error::Immutable { fields, .. }) if *fields == ["spec.selector.matchLabels.app"]),
        "{result:?}"
    );

    fixture.apply_with(&large, carrying).await.unwrap();
    fixture.restart();
    until_created(&fixture, &large, carrying).await;
    let live = fixture.until(&large, |set| set["status"]["availableReplicas"] == 5).await;
    assert_eq!(
        live["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"],
        "2Gi"
    );
    assert_eq!(
        (uids(&fixture, "pods").await, uids(&fixture, "persistentvolumeclaims").await),
        (pods, claims)
    );
    fixture.apply_with(&large, carrying).await.unwrap();
    assert_eq!(fixture.list("secrets").await, [Value::Null; 0]);
}

fn keeping_password(apply: Apply<'_, DynamicObject>) -> Apply<'_, DynamicObject> {
    apply.ignore("data.password").recreate(Recreate::new(Background).keep_ignored())
}

fn login(fixture: &Fixture<'_>, type_: &str, password: &str) -> Value {
    changed(
        fixture.object("v1", "Secret", "login"),
        json!({"type": type_, "stringData": {"password": password}}),
    )
}

#[tokio::test]
async fn a_password_survives_a_recreate_whichever_write_the_operator_dies_at() {
    // The refused apply, saving, the delete, the create, removing what was saved, and the mark.
    for (write, fault) in
        (0..6).flat_map(|write| [(write, Fault::hold()), (write, Fault::hold().after_commit())])
    {
        let mut fixture = Fixture::new().await;
        fixture.apply_with(&login(&fixture, "a", "first"), keeping_password).await.unwrap();
        let faulty = fixture.restart_faulty(write, fault).await;
        let new = login(&fixture, "b", "second");
        assert!(
            faulty.unless_held(fixture.apply_with(&new, keeping_password)).await.is_none(),
            "write {write}"
        );
        fixture.restart();
        fixture.apply_with(&new, keeping_password).await.unwrap();
        let [only] = &fixture.list("secrets").await[..] else { panic!("write {write} {fault:?}") };
        assert_eq!((&only["type"], &only["data"]), (&json!("b"), &json!({"password": "Zmlyc3Q="})));
        assert_eq!(only["metadata"]["annotations"], Value::Null);
    }
}

#[tokio::test]
async fn what_was_carried_in_format_1_is_read() {
    let fixture = Fixture::new().await;
    let old = r#"{"apiVersion":"v1","data":{"password":"b2xk"},"kind":"Secret","metadata":{"name":"vector"}}"#;
    let saved = json!({"apiVersion": "v1", "kind": "Secret", "type": "becalm.rs/carried-v1",
        "metadata": {"name": "becalm-carried-369f639e2c93f086de23df639f828f7d"}, "stringData": {"object": old}});
    fixture.put(&saved).await;
    let mut new = login(&fixture, "b", "new");
    new["metadata"] = json!({"name": "vector", "namespace": "default"});
    fixture.apply_with(&new, keeping_password).await.unwrap();
    assert_eq!(fixture.get(&new).await["data"]["password"], "b2xk");
    assert!(fixture.cluster.get(&saved).await.is_err());
}

#[tokio::test]
async fn without_a_safe_place_for_ignored_values_nothing_is_deleted() {
    let mut fixture = Fixture::new().await;
    fixture
        .restart_limited(json!([{"apiGroups": ["apps"], "resources": ["*"], "verbs": ["*"]}]))
        .await;
    fixture.apply_with(&fixture.stateful_set("db", 2, "1Gi"), carrying).await.unwrap();
    let error =
        fixture.apply_with(&fixture.stateful_set("db", 2, "2Gi"), carrying).await.unwrap_err();
    assert!(matches!(error, Error::NotCarried { .. }) && error.is_forbidden(), "{error}");
    assert_eq!(fixture.writes().await, ["patch statefulsets"]);
}

#[tokio::test]
async fn a_replacement_that_etcd_would_refuse_is_refused_first_and_a_later_failure_says_what_is_gone()
 {
    let mut fixture = Fixture::new().await;
    let job = fixture.job("task", "task:1");
    fixture.apply(&job).await.unwrap();
    let mut huge = job.clone();
    huge["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["x".repeat(1_580_000)]);
    let result = fixture.apply_with(&huge, |apply| apply.recreate(Recreate::new(Background))).await;
    assert!(matches!(result, Err(Error::TooLarge { .. })), "{:.300}", format!("{result:?}"));
    huge["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["x".repeat(1_500_000)]);
    assert_eq!(
        fixture.apply_with(&huge, |apply| apply.recreate(Recreate::new(Background))).await.unwrap(),
        Outcome::Created
    );

    // The binding that gives us our rights gets a role that gives none.
    fixture.restart_limited(json!([{"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["*"], "verbs": ["*"]}])).await;
    let mut binding = fixture
        .get(&fixture.object("rbac.authorization.k8s.io/v1", "RoleBinding", fixture.user.name()))
        .await;
    binding = changed(
        binding,
        json!({"metadata": {"managedFields": null}, "roleRef": {"name": "other"}}),
    );
    let error =
        fixture.apply_with(&binding, |apply| apply.recreate(Recreate::new(Background))).await;
    // RBAC hears of the delete through a watch, so the create may still get through.
    assert!(matches!(error, Err(Error::NotReplaced { .. }) | Ok(Outcome::Created)), "{error:?}");

    let mut fixture = Fixture::new().await;
    fixture.apply(&login(&fixture, "a", "x")).await.unwrap();
    let _proxy = fixture.restart_faulty(2, Fault::status(403)).await;
    let error = fixture
        .apply_with(&login(&fixture, "b", "x"), |apply| apply.recreate(Recreate::new(Background)))
        .await
        .unwrap_err();
    assert!(
        error.is_forbidden() && error.to_string().contains("the old object is gone"),
        "{error}"
    );
}

#[tokio::test]
async fn a_change_that_only_a_create_accepts_is_immutable_whatever_the_servers_words() {
    let two = "[{name: a, image: app}, {name: b, image: app}]";
    let pod = |more: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, spec: {{containers: [{{name: a, image: app}}], {more}}}}}"
        )
    };
    let volume = "{apiVersion: v1, kind: PersistentVolume, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
        csi: {driver: a.example, volumeHandle: a}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}}";
    let class = "volume.beta.kubernetes.io/storage-class";
    let claim = format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{annotations: {{{class}: a}}}},
        spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}}}"
    );
    let job = "{apiVersion: batch/v1, kind: Job, spec: {completionMode: Indexed, completions: 2, parallelism: 1,
        template: {spec: {restartPolicy: Never, containers: [{name: a, image: app}]}}}}";
    let headless = |more: &str| {
        format!(
            "{{apiVersion: v1, kind: Service, spec: {{clusterIP: None, ports: [{{port: 1}}], {more}}}}}"
        )
    };
    let drivers = "{apiVersion: storage.k8s.io/v1, kind: CSINode, spec: {drivers: [{name: a.example, nodeID: a}]}}";
    #[rustfmt::skip]
    let cases = [
        (pod(""), format!("{{spec: {{containers: {two}}}}}"), "spec.containers"),
        (pod(&format!("initContainers: {}", two.replace("name: ", "name: i"))), "{spec: {initContainers: [{name: ia, image: app}]}}".into(), "spec.initContainers"),
        (pod("tolerations: [{key: a, operator: Exists}]"), "{spec: {tolerations: null}}".into(), "spec.tolerations"),
        (pod("activeDeadlineSeconds: 5"), "{spec: {activeDeadlineSeconds: 9}}".into(), "spec.activeDeadlineSeconds"),
        (pod("activeDeadlineSeconds: 5"), "{spec: {activeDeadlineSeconds: null}}".into(), "spec.activeDeadlineSeconds"),
        (pod(""), "{spec: {schedulingGates: [{name: a}]}}".into(), "spec.schedulingGates"),
        (pod("schedulingGates: [{name: a}], nodeSelector: {a: b}"), "{spec: {nodeSelector: {a: c}}}".into(), "spec.nodeSelector"),
        (pod(""), "{metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/a: unconfined}}}".into(), "metadata.annotations"),
        (volume.into(), "{spec: {volumeMode: Block}}".into(), "spec.volumeMode"),
        (volume.into(), "{spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: b, operator: Exists}]}]}}}}".into(), "spec.nodeAffinity"),
        (claim, format!("{{metadata: {{annotations: {{{class}: b}}}}}}"), "metadata.annotations"),
        (job.into(), "{spec: {completions: 3}}".into(), "spec.completions"),
        (headless("selector: {a: b}"), "{spec: {clusterIP: null, type: NodePort}}".into(), "spec.type"),
        (headless("selector: {a: b}"), "{spec: {clusterIP: null, type: LoadBalancer}}".into(), "spec.type"),
        (headless(""), "{spec: {selector: {a: b}}}".into(), "spec.selector"),
        ("{apiVersion: v1, kind: Node, spec: {externalID: a}}".into(), "{spec: {externalID: b}}".into(), "spec.externalID"),
        (drivers.into(), "{spec: {drivers: [{name: a.example, nodeID: b}]}}".into(), "spec.drivers"),
    ];
    let mut wrong = Vec::new();
    for (old, patch, field) in cases {
        let fixture = Fixture::new().await;
        let old = fixture.manifest(&old);
        let new = changed(old.clone(), yaml(&patch));
        fixture.apply(&old).await.unwrap();
        let plain = fixture.apply(&new).await;
        let recreated = fixture
            .apply_with(&new, |apply| apply.recreate(Recreate::new(Background).allow_data_loss()))
            .await;
        let is_named = matches!(&plain, Err(Error::Immutable { fields, .. }) if fields.iter().any(|it| it.starts_with(field)));
        if !is_named || !matches!(recreated, Ok(Outcome::Created | Outcome::Replacing)) {
            wrong.push(format!("{patch}: {plain:?}, then {recreated:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));

    // Up to 1.32 this field is immutable too, and from then on it is not.
    let fixture = Fixture::new().await;
    let set = fixture.workload("StatefulSet", "db");
    fixture.apply(&set).await.unwrap();
    let new = changed(set, json!({"spec": {"revisionHistoryLimit": 3}}));
    let outcome =
        fixture.apply_with(&new, |apply| apply.recreate(Recreate::new(Background))).await.unwrap();
    assert_eq!(outcome == Outcome::Created, fixture.server.minor_version() < 33);
}

#[tokio::test]
async fn a_policy_that_forbids_an_update_is_no_reason_to_delete() {
    let fixture = Fixture::with_controllers().await;
    crate::webhook::serve_in(&fixture.cluster, &fixture.namespace, &["configmaps"], |request| {
        if request["operation"] == "UPDATE" {
            Err("422 data.a: field is immutable".into())
        } else {
            Ok(json!([]))
        }
    })
    .await;
    fixture.apply(&fixture.config_map("1")).await.unwrap();
    let result = fixture
        .apply_with(&fixture.config_map("2"), |apply| apply.recreate(Recreate::new(Background)))
        .await;
    assert!(result.is_err());
    assert_eq!(fixture.writes().await, ["patch configmaps"]);
}
