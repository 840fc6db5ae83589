//! Immutable fields, and when an object may be deleted for one.

use becalm_apply::{Error, Outcome, Recreate};
use becalm_testenv::TestServer;
use kube::api::PropagationPolicy::{Background, Orphan};
use serde_json::{Value, json};

use super::{Fixture, US, changed};
use crate::{install_kind, yaml};

const POD: &str = "{containers: [{name: a, image: app}], restartPolicy: Never}";
const WORKLOAD: &str = "selector: {matchLabels: {a: b}},
    template: {metadata: {labels: {a: b, c: d}}, spec: {containers: [{name: a, image: app}]}}";
const CLAIM: &str = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";

fn object(fixture: &Fixture<'_>, api_version: &str, kind: &str, rest: &str) -> Value {
    let rest = rest.replace("POD", POD).replace("WORKLOAD", WORKLOAD).replace("CLAIM", CLAIM);
    fixture.manifest(&format!("{{apiVersion: {api_version}, kind: {kind}, {rest}}}"))
}

async fn apply_recreating(fixture: &Fixture<'_>, object: &Value) -> Result<Outcome, Error> {
    fixture.apply_with(object, |apply| apply.recreate(Recreate::new(Background))).await
}

async fn count_deletes(fixture: &Fixture<'_>) -> usize {
    fixture.requests().await.iter().filter(|request| request.starts_with("delete")).count()
}

#[tokio::test]
async fn a_changed_immutable_field_is_named_in_the_error() {
    let selector = "{spec: {selector: {matchLabels: {c: d}}}}";
    let role = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: a}";
    let storage = "provisioner: test.example/p, parameters: {a: b}";
    #[rustfmt::skip]
    let cases = [
        ("apps/v1", "StatefulSet", "spec: {WORKLOAD, volumeClaimTemplates: [{metadata: {name: v}, spec: CLAIM}]}",
            "{spec: {volumeClaimTemplates: [{metadata: {name: v}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}]}}",
            "spec.volumeClaimTemplates[0].spec.resources.requests.storage"),
        ("apps/v1", "StatefulSet", "spec: {WORKLOAD, serviceName: a}", "{spec: {serviceName: b, replicas: 2}}", "spec.serviceName"),
        ("apps/v1", "StatefulSet", "spec: {WORKLOAD}", "{spec: {podManagementPolicy: Parallel}}", "spec.podManagementPolicy"),
        ("apps/v1", "Deployment", "spec: {WORKLOAD}", selector, "spec.selector.matchLabels.c"),
        ("apps/v1", "DaemonSet", "spec: {WORKLOAD}", selector, "spec.selector.matchLabels.c"),
        ("apps/v1", "ReplicaSet", "spec: {WORKLOAD}", selector, "spec.selector.matchLabels.c"),
        ("apps/v1", "ControllerRevision", "revision: 1, data: {a: 1}", "{data: {a: 2}}", "data.a"),
        ("batch/v1", "Job", "spec: {template: {spec: POD}}", "{spec: {template: {spec: {hostname: h}}}}", "spec.template.spec.hostname"),
        ("batch/v1", "Job", "spec: {completions: 1, template: {spec: POD}}", "{spec: {completions: 2}}", "spec.completions"),
        ("v1", "Pod", "spec: POD", "{spec: {containers: [{name: a, image: new, args: [x]}]}}", "spec.containers[name=a].args"),
        ("v1", "ConfigMap", "immutable: true, data: {a: b}", "{data: {a: c}}", "data.a"),
        ("v1", "ConfigMap", "immutable: true", "{immutable: false}", "immutable"),
        ("v1", "Secret", "immutable: true, stringData: {a: b}", "{stringData: {a: c}}", "data.a"),
        ("v1", "Secret", "type: a", "{type: b}", "type"),
        ("v1", "Service", "spec: {ports: [{port: 1}]}", "{spec: {clusterIP: None}}", "spec.clusterIP"),
        ("v1", "Service", "spec: {type: LoadBalancer, loadBalancerClass: a, ports: [{port: 1}]}", "{spec: {loadBalancerClass: b}}", "spec.loadBalancerClass"),
        ("v1", "ResourceQuota", "spec: {scopes: [BestEffort]}", "{spec: {scopes: [Terminating]}}", "spec.scopes[0]"),
        ("v1", "Node", "spec: {providerID: a}", "{spec: {providerID: b}}", "spec.providerID"),
        ("discovery.k8s.io/v1", "EndpointSlice", "addressType: IPv4", "{addressType: IPv6}", "addressType"),
        ("networking.k8s.io/v1", "IngressClass", "spec: {controller: a.example/a}", "{spec: {controller: a.example/b}}", "spec.controller"),
        ("node.k8s.io/v1", "RuntimeClass", "handler: a", "{handler: b}", "handler"),
        ("rbac.authorization.k8s.io/v1", "RoleBinding", role, "{roleRef: {name: b}}", "roleRef.name"),
        ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", role, "{roleRef: {name: b}}", "roleRef.name"),
        ("scheduling.k8s.io/v1", "PriorityClass", "value: 1", "{value: 2}", "value"),
        ("scheduling.k8s.io/v1", "PriorityClass", "value: 1", "{preemptionPolicy: Never}", "preemptionPolicy"),
        ("storage.k8s.io/v1", "CSIDriver", "spec: {attachRequired: true}", "{spec: {attachRequired: false}}", "spec.attachRequired"),
        ("storage.k8s.io/v1", "CSIStorageCapacity", "storageClassName: a", "{storageClassName: b}", "storageClassName"),
        ("storage.k8s.io/v1", "StorageClass", storage, "{parameters: {a: c}}", "parameters.a"),
        ("storage.k8s.io/v1", "StorageClass", storage, "{reclaimPolicy: Retain}", "reclaimPolicy"),
        ("storage.k8s.io/v1", "StorageClass", storage, "{volumeBindingMode: WaitForFirstConsumer}", "volumeBindingMode"),
    ];
    for (api_version, kind, rest, patch, field) in cases {
        let fixture = Fixture::new().await;
        let old = object(&fixture, api_version, kind, rest);
        let new = changed(old.clone(), yaml(patch));
        fixture.apply(&old).await.unwrap();
        match fixture.apply(&new).await {
            Err(Error::Immutable { fields, .. }) if fields[0] == field => {
                assert!(fields.iter().all(|other| other.starts_with(field)), "{fields:?}");
            }
            other => panic!("{kind} {field}: {other:?}"),
        }
        assert_eq!(count_deletes(&fixture,).await, 0);

        let uid = fixture.get(&old).await["metadata"]["uid"].clone();
        assert_eq!(
            apply_recreating(&fixture, &new).await.unwrap(),
            Outcome::Created,
            "{kind} {field}"
        );
        assert_ne!(fixture.get(&new).await["metadata"]["uid"], uid);
        assert_eq!(apply_recreating(&fixture, &new).await.unwrap(), Outcome::Unchanged);
        assert_eq!((count_deletes(&fixture,).await, fixture.causes()), (1, vec![US.into(); 2]));
    }
}

#[tokio::test]
async fn an_invalid_object_is_never_deleted() {
    for (api_version, kind, rest, patch) in [
        ("apps/v1", "Deployment", "spec: {WORKLOAD}", "{spec: {selector: {matchLabels: {x: z}}}}"),
        ("apps/v1", "Deployment", "spec: {WORKLOAD}", "{spec: {replicas: -1}}"),
        ("v1", "ConfigMap", "data: {a: b}", "{data: {'bad key': c}}"),
    ] {
        let fixture = Fixture::new().await;
        let old = object(&fixture, api_version, kind, rest);
        fixture.apply(&old).await.unwrap();
        let result = apply_recreating(&fixture, &changed(old, yaml(patch))).await;
        assert!(
            matches!(&result, Err(Error::Invalid { fields, .. }) if !fields.is_empty()),
            "{result:?}"
        );
        assert_eq!(count_deletes(&fixture,).await, 0);
    }
}

#[tokio::test]
async fn a_custom_resource_is_deleted_only_for_a_field_that_the_caller_names() {
    let fixed =
        json!({"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf"}]});
    let rule = json!({"rule": "self.zone == oldSelf.zone", "message": "pick one and stay"});
    let spec = json!({"type": "object", "x-kubernetes-validations": [rule],
        "properties": {"id": fixed, "zone": {"type": "string"}}});
    install_kind("Fixed", json!({"spec": spec})).await;
    let fixture = Fixture::new().await;
    let fixed = |id, zone| {
        object(&fixture, "test.example/v1", "Fixed", &format!("spec: {{id: {id}, zone: {zone}}}"))
    };
    let naming = async |path, desired: Value| {
        fixture
            .apply_with(&desired, |apply| apply.recreate(Recreate::new(Background).immutable(path)))
            .await
    };
    fixture.apply(&fixed("a", "a")).await.unwrap();
    let result = naming("spec.zone", fixed("b", "a")).await;
    assert!(
        matches!(&result, Err(Error::Immutable { fields, .. }) if *fields == ["spec.id"]),
        "{result:?}"
    );
    assert!(matches!(naming("spec.id", fixed("a", "b")).await, Err(Error::Immutable { .. })));
    assert_eq!(count_deletes(&fixture,).await, 0);
    assert_eq!(naming("spec.id", fixed("b", "a")).await.unwrap(), Outcome::Created);
    assert_eq!(naming("spec.zone", fixed("b", "b")).await.unwrap(), Outcome::Created);
}

#[tokio::test]
async fn what_the_old_object_holds_stops_a_recreate() {
    // A default PriorityClass would reach other tests' pods.
    let server = TestServer::start().await.unwrap();
    let fixture = Fixture::on(&server).await;
    let quota = object(&fixture, "v1", "ResourceQuota", "spec: {hard: {count/jobs.batch: 1}}");
    fixture.apply(&quota).await.unwrap();
    let used =
        json!({"status": {"hard": {"count/jobs.batch": "1"}, "used": {"count/jobs.batch": "0"}}});
    let name = format!("{}/status", fixture.namespace);
    fixture.patch(&changed(quota, json!({"metadata": {"name": name}})), used).await;

    let balancer = |more| format!("spec: {{type: LoadBalancer, loadBalancerClass: a, {more}}}");
    let class = "{spec: {loadBalancerClass: b}}";
    for (api_version, kind, rest, patch) in [
        ("v1", "Service", balancer("ports: [{port: 1, nodePort: 30001}]"), class),
        ("v1", "Service", balancer("clusterIP: 127.96.0.9, ports: [{port: 1}]"), class),
        (
            "scheduling.k8s.io/v1",
            "PriorityClass",
            "value: 1, globalDefault: true".into(),
            "{value: 2}",
        ),
        (
            "batch/v1",
            "Job",
            "spec: {completions: 1, template: {spec: POD}}".into(),
            "{spec: {completions: 2}}",
        ),
    ] {
        let old = object(&fixture, api_version, kind, &rest);
        fixture.apply(&old).await.unwrap();
        let new = changed(old.clone(), yaml(patch));
        // Admission learns of the old object through a cache.
        let is_held = async || {
            let answer = fixture.cluster.dry_run_create(&new).await;
            Ok(answer.err().filter(|error| !error.to_string().contains("already exists")))
        };
        if kind != "Service" {
            becalm_tests::eventually(&format!("{old} is in the way"), is_held).await.unwrap();
        }
        let result = apply_recreating(&fixture, &new).await;
        assert!(matches!(result, Err(Error::HeldByOldObject { .. })), "{kind}: {result:?}");
        assert_eq!(count_deletes(&fixture,).await, 0);
        fixture.cluster.delete(&old).await.unwrap();
    }
}

#[tokio::test]
async fn a_service_is_not_deleted_for_an_address_that_another_has() {
    let fixture = Fixture::new().await;
    let other = Fixture::new().await;
    let service = |fixture, ip: &str| {
        object(
            fixture,
            "v1",
            "Service",
            &format!("spec: {{clusterIP: {ip}, ports: [{{port: 1}}]}}"),
        )
    };
    fixture.apply(&service(&fixture, "127.96.0.21")).await.unwrap();
    other.apply(&service(&other, "127.96.0.22")).await.unwrap();
    let result = apply_recreating(&fixture, &service(&fixture, "127.96.0.22")).await;
    assert!(matches!(result, Err(Error::Invalid { .. })), "{result:?}");
    assert_eq!(count_deletes(&fixture,).await, 0);
    assert_eq!(
        apply_recreating(&fixture, &service(&fixture, "127.96.0.23")).await.unwrap(),
        Outcome::Created
    );
}

#[tokio::test]
async fn a_recreate_does_not_wait_for_finalizers() {
    let fixture = Fixture::new().await;
    let old = object(&fixture, "v1", "PersistentVolumeClaim", "spec: CLAIM");
    let new =
        changed(old.clone(), json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}));
    fixture.apply(&old).await.unwrap();
    assert!(matches!(apply_recreating(&fixture, &new).await, Err(Error::WouldLoseData { .. })));
    assert_eq!(count_deletes(&fixture,).await, 0);

    let recreate = async || {
        let recreate = Recreate::new(Background).allow_data_loss();
        fixture.apply_with(&new, |apply| apply.recreate(recreate)).await.unwrap()
    };
    for _ in 0..3 {
        assert_eq!(recreate().await, Outcome::Replacing);
    }
    fixture.patch(&old, json!({"metadata": {"finalizers": null}})).await;
    assert_eq!(recreate().await, Outcome::Created);
    assert_eq!((count_deletes(&fixture,).await, fixture.causes()), (1, vec![US.into(); 3]));
}

#[tokio::test]
async fn volumes_and_crds_need_the_second_opt_in_too() {
    let volume =
        "spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /a}}";
    let fixture = Fixture::new().await;
    let volume = object(&fixture, "v1", "PersistentVolume", volume);
    fixture.apply(&volume).await.unwrap();
    install_kind("Scoped", json!({})).await;
    let mut crd = fixture.get(&yaml(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: scopeds.test.example}}",
    )).await;
    crd = changed(crd, json!({"status": null, "metadata": {"managedFields": null}}));
    for (old, patch) in
        [(volume, "{spec: {hostPath: {path: /b}}}"), (crd, "{spec: {scope: Cluster}}")]
    {
        let result = apply_recreating(&fixture, &changed(old, yaml(patch))).await;
        assert!(matches!(result, Err(Error::WouldLoseData { .. })), "{result:?}");
    }
    assert_eq!(count_deletes(&fixture,).await, 0);
}

#[tokio::test]
async fn a_recreate_can_orphan_the_dependants() {
    let mut fixture = Fixture::new().await;
    let old = object(&fixture, "apps/v1", "StatefulSet", "spec: {WORKLOAD}");
    let new = changed(old.clone(), json!({"spec": {"selector": {"matchLabels": {"c": "d"}}}}));
    fixture.apply(&old).await.unwrap();
    let outcome = fixture.apply_with(&new, |apply| apply.recreate(Recreate::new(Orphan))).await;
    assert_eq!(outcome.unwrap(), Outcome::Replacing);
    assert_eq!(fixture.get(&old).await["metadata"]["finalizers"], json!(["orphan"]));
    fixture.patch(&old, json!({"metadata": {"finalizers": null}})).await;

    // Someone puts a good object in the old one's place, just before our delete.
    fixture.apply(&old).await.unwrap();
    let good = new.clone();
    fixture.interfere("DELETE", move |cluster, _| {
        let good = good.clone();
        Box::pin(async move {
            cluster.delete(&good).await.unwrap();
            cluster.apply(&good, US).await.unwrap();
        })
    });
    fixture.requests().await;
    assert_eq!(apply_recreating(&fixture, &new).await.unwrap(), Outcome::Unchanged);
    assert_eq!(
        fixture.requests().await,
        ["get 200", "patch 422", "create 409", "delete 409", "get 200"]
    );
}
