//! Changes that a plain server-side apply refuses, or accepts and does not make.

use becalm_apply::{Conflicts, Error, Outcome, Recreate};
use kube::api::PropagationPolicy::Background;
use serde_json::{Value, json};

use super::{Fixture, changed, remaining};
use crate::{install_kind, yaml};

fn workload(kind: &str, spec: &str, container: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: {kind}, spec: {{selector: {{matchLabels: {{a: b}}}}, {spec}
          template: {{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{name: a, {container}}}]}}}}}}}}"
    )
}

fn service(spec: &str) -> String {
    format!("{{apiVersion: v1, kind: Service, spec: {{selector: {{a: b}}, {spec}}}}}")
}

/// Applies with leave to recreate, and checks that the object is the same and then at rest.
async fn assert_in_place(
    fixture: &mut Fixture<'_>,
    desired: &Value,
    pointer: &str,
    expected: Value,
) {
    let uid = fixture.get(desired).await["metadata"]["uid"].take();
    let applied = fixture.start(desired).await.recreate(Recreate::new(Background)).await;
    let applied = applied.unwrap_or_else(|error| panic!("{desired}: {error}"));
    let live = fixture.get(desired).await;
    assert_eq!(live.pointer(pointer).unwrap_or_default(), &expected, "{desired}");
    assert_eq!((&live["metadata"]["uid"], remaining(&applied)), (&uid, vec![]), "{desired}");
    assert!(!live["metadata"]["managedFields"].to_string().contains(":replace"), "{live}");
    fixture.restart();
    fixture.applier = fixture.applier.clone().learn_from_server();
    fixture.requests().await;
    assert_eq!(fixture.apply(desired).await.unwrap(), Outcome::Unchanged);
    assert!(fixture.requests().await.iter().all(|it| it.starts_with("get")), "{desired}");
}

#[tokio::test]
async fn a_default_that_follows_from_another_field_follows_it_in_place() {
    let policy = |rules: &str| {
        format!(
            "{{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {{podSelector: {{}}, {rules}}}}}"
        )
    };
    let image = |image: &str| workload("Deployment", "", &format!("image: '{image}'"));
    let balancer =
        |more: &str| service(&format!("type: LoadBalancer, ports: [{{port: 1}}], {more}"));
    let pull_policy = "/spec/template/spec/containers/0/imagePullPolicy";
    #[rustfmt::skip]
    let cases = [
        (policy(""), policy("egress: [{}]"), "/spec/policyTypes", json!(["Ingress", "Egress"])),
        (policy("egress: [{}]"), policy(""), "/spec/policyTypes", json!(["Ingress"])),
        (image("a:1"), image("a:latest"), pull_policy, json!("Always")),
        (image("a"), image("a:1"), pull_policy, json!("IfNotPresent")),
        (workload("DaemonSet", "", "image: a"), workload("DaemonSet", "updateStrategy: {type: OnDelete},", "image: a"),
            "/spec/updateStrategy", json!({"type": "OnDelete"})),
        (balancer(""), balancer("allocateLoadBalancerNodePorts: false"), "/spec/ports/0/nodePort", Value::Null),
    ];
    for (old, new, pointer, expected) in cases {
        let mut fixture = Fixture::new().await;
        fixture.apply(&fixture.manifest(&old)).await.unwrap();
        let desired = fixture.manifest(&new);
        assert_in_place(&mut fixture, &desired, pointer, expected).await;
        assert_eq!(
            fixture.get(&fixture.manifest(&new)).await["metadata"]["generation"]
                .as_u64()
                .unwrap_or(2),
            2,
            "{new}"
        );
    }
}

#[tokio::test]
async fn a_derived_default_stays_if_someone_else_has_set_it_or_the_pods_would_roll_for_it_alone() {
    let fixture = Fixture::new().await;
    let web = |image: &str, spec: &str| {
        fixture.manifest(&workload("Deployment", spec, &format!("image: '{image}'")))
    };
    let pointer = "/spec/template/spec/containers/0/imagePullPolicy";
    fixture.apply(&web("a:1", "")).await.unwrap();
    fixture.cluster.apply(&web("a:latest", ""), super::US).await.unwrap();
    let scaled = fixture.start(&web("a:latest", "replicas: 3,")).await.await.unwrap();
    assert_eq!(json!(**scaled.object()).pointer(pointer).unwrap(), "IfNotPresent");
    assert!(remaining(&scaled)[0].contains("imagePullPolicy"), "{scaled:?}");

    fixture.patch(&web("", ""), json!([{"op": "add", "path": pointer, "value": "Never"}])).await;
    fixture.apply(&web("b:latest", "")).await.unwrap();
    assert_eq!(fixture.get(&web("", "")).await.pointer(pointer).unwrap(), "Never");
}

#[tokio::test]
async fn a_list_item_whose_key_someone_edited_is_repaired_in_place() {
    let ports = "image: a, ports: [{name: web, containerPort: 80}]";
    let in_pod = "/spec/template/spec/containers/0/ports/0";
    for (object, port) in [
        (workload("DaemonSet", "", ports), in_pod),
        (workload("StatefulSet", "serviceName: a,", ports), in_pod),
        (service("ports: [{name: web, port: 80}]"), "/spec/ports/0"),
    ] {
        let mut fixture = Fixture::new().await;
        let object = fixture.manifest(&object);
        fixture.apply(&object).await.unwrap();
        let protocol = format!("{port}/protocol");
        fixture.patch(&object, json!([{"op": "add", "path": protocol, "value": "UDP"}])).await;
        fixture.restart_with(fixture.user.client(), Conflicts::Fail);
        assert!(matches!(fixture.apply(&object).await, Err(Error::FieldManagerConflict { .. })));
        fixture.restart();
        assert_in_place(&mut fixture, &object, &protocol, json!("TCP")).await;
    }
}

#[tokio::test]
async fn values_that_the_server_fills_in_from_each_other_or_after_the_merge_are_had_in_place() {
    let with = |pod: &str, container: &str| {
        workload("Deployment", "", &format!("image: a, {container}"))
            .replace("{containers", &format!("{{{pod} containers"))
    };
    let account = "/spec/template/spec/serviceAccountName";
    let ports = "/spec/template/spec/containers/0/ports";
    #[rustfmt::skip]
    let cases = [
        (with("serviceAccount: a,", ""), with("serviceAccount: b,", ""), account, json!("b")),
        (with("serviceAccountName: a,", ""), with("serviceAccountName: '',", ""), account, Value::Null),
        (with("volumes: [{name: a, downwardAPI: {defaultMode: 1}}],", ""), with("volumes: [{name: a, downwardAPI: {}}],", ""),
            "/spec/template/spec/volumes/0", json!({"name": "a", "downwardAPI": {"defaultMode": 420}})),
        (with("affinity: {},", ""), with("affinity: null, securityContext: null,", ""), "/spec/template/spec/affinity", Value::Null),
        (with("affinity: {},", ""), with("affinity: null,", ""), "/spec/template/spec/affinity", Value::Null),
        (with("serviceAccount: a,", ""), with("serviceAccount: null,", ""), account, Value::Null),
        (with("", "ports: [{containerPort: 1}]"), with("", "ports: [{containerPort: 1, protocol: ''}]"),
            ports, json!([{"containerPort": 1, "protocol": "TCP"}])),
    ];
    for (old, new, pointer, expected) in cases {
        let mut fixture = Fixture::new().await;
        fixture.apply(&fixture.manifest(&old)).await.unwrap();
        let desired = fixture.manifest(&new);
        assert_in_place(&mut fixture, &desired, pointer, expected).await;
    }
}

#[tokio::test]
async fn a_crd_drops_a_conversion_webhook_that_someone_else_gave_a_ca() {
    let mut fixture = Fixture::new().await;
    let plain = fixture.manifest(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: as.$NAMESPACE.example},
          spec: {group: $NAMESPACE.example, scope: Cluster, names: {plural: as, kind: A},
            versions: [{name: v1, served: false, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}",
    );
    let webhook =
        json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1"}});
    fixture
        .apply(&changed(
            plain.clone(),
            json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}),
        ))
        .await
        .unwrap();
    let ca = k8s_openapi::ByteString(
        std::fs::read(fixture.server.kubeconfig().with_file_name("apiserver.crt")).unwrap(),
    );
    fixture
        .patch(
            &plain,
            json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": ca}}}}}),
        )
        .await;
    assert_in_place(&mut fixture, &plain, "/spec/conversion", json!({"strategy": "None"})).await;
}

#[tokio::test]
async fn a_custom_resource_is_stored_as_a_create_would_store_it() {
    let text = json!({"type": "string"});
    let item =
        json!({"type": "object", "required": ["name"], "properties": {"name": text, "note": text}});
    let spec = json!({"type": "object", "properties": {
        "note": text,
        "maybe": {"type": "string", "nullable": true},
        "sync": {"type": "object", "properties": {"prune": {"type": "boolean"}}},
        "retry": {"type": "object", "properties": {"limit": {"type": "integer", "default": 3}}},
        "requests": {"type": "object", "additionalProperties": text},
        "steps": {"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    }});
    install_kind("Shelf", json!({"spec": spec})).await;
    let published = Fixture::new().await;
    let has_it = async || {
        Ok(published
            .cluster
            .get_path("/openapi/v3/apis/test.example/v1")
            .await
            .ok()
            .filter(|it| it.to_string().contains("Shelf")))
    };
    becalm_tests::eventually("its schema is published", has_it).await.unwrap();
    #[rustfmt::skip]
    let cases = [
        ("{sync: {prune: true}}", "{sync: {}}", "{sync: {}}"),
        ("{requests: {memory: a}, note: a}", "{requests: {}, note: b}", "{requests: {}, note: b}"),
        ("{steps: [], note: a}", "{note: b}", "{note: b}"),
        ("{retry: {limit: 5}}", "{retry: {}}", "{retry: {limit: 3}}"),
        ("{note: a, maybe: a}", "{note: null, maybe: null}", "{maybe: null}"),
        ("{note: null, sync: {prune: null}}", "{note: null, sync: {prune: true}}", "{sync: {prune: true}}"),
        ("{steps: [{name: a, note: a}]}", "{steps: [{name: a, note: null}, {name: b, note: b}]}", "{steps: [{name: a}, {name: b, note: b}]}"),
    ];
    for (old, new, stored) in cases {
        let mut fixture = Fixture::new().await;
        let shelf = |spec: &str| {
            fixture.manifest(&format!("{{apiVersion: test.example/v1, kind: Shelf, spec: {spec}}}"))
        };
        let old = shelf(old);
        let new = shelf(new);
        fixture.apply(&old).await.unwrap();
        assert_in_place(&mut fixture, &new, "/spec", yaml(stored)).await;
        assert_eq!(fixture.causes(), ["us"; 2], "{new}");
        fixture.apply(&changed(new, json!({"spec": {"note": null}}))).await.unwrap();
        assert_eq!(fixture.get(&old).await["spec"]["note"], Value::Null);
    }
}

#[tokio::test]
async fn what_only_a_create_would_take_is_immutable() {
    let rule = json!([{"rule": "self >= oldSelf", "message": "levels only rise"}]);
    install_kind("Ladder", json!({"level": {"type": "integer", "x-kubernetes-validations": rule}}))
        .await;
    let job = "{apiVersion: batch/v1, kind: Job, spec: {template: {spec:
        {serviceAccountName: a, restartPolicy: Never, containers: [{name: a, image: a}]}}}}";
    let event = "{apiVersion: events.k8s.io/v1, kind: Event, eventTime: '2030-01-01T00:00:00.000000Z', type: Normal, action: A,
        reason: A, reportingController: a.example/a, reportingInstance: a, regarding: {namespace: $NAMESPACE}, note: a}";
    for (old, change, is_recreated) in [
        (
            "{apiVersion: test.example/v1, kind: Ladder, level: 2}".to_owned(),
            json!({"level": 1}),
            false,
        ),
        (event.into(), json!({"note": "b"}), false),
        (job.into(), json!({"spec": {"template": {"spec": {"serviceAccountName": ""}}}}), false),
        (
            service("clusterIP: None, ports: [{port: 1}]"),
            json!({"spec": {"clusterIP": null}}),
            true,
        ),
    ] {
        let fixture = Fixture::new().await;
        let old = fixture.manifest(&old);
        let new = changed(old.clone(), change);
        fixture.apply(&old).await.unwrap();
        for _ in 0..2 {
            let result = fixture.apply(&new).await;
            assert!(matches!(result, Err(Error::Immutable { .. })), "{new}: {result:?}");
        }
        let with_leave =
            fixture.apply_with(&new, |it| it.recreate(Recreate::new(Background))).await;
        assert_eq!(with_leave.ok(), is_recreated.then_some(Outcome::Created), "{new}");
    }
}

#[tokio::test]
async fn what_the_server_silently_keeps_is_reported_on_each_call() {
    let pod = "{apiVersion: v1, kind: Pod, spec: {serviceAccountName: a, containers: [{name: a, image: a}]}}";
    let job = "{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}";
    for (old, change, path) in [
        (
            service("ipFamilyPolicy: PreferDualStack, ports: [{port: 1}]"),
            json!({"spec": {"ipFamilyPolicy": null}}),
            "spec.ipFamilyPolicy",
        ),
        (job.into(), json!({"spec": {"parallelism": 2}}), "spec.completions"),
        (pod.into(), json!({"spec": {"serviceAccountName": ""}}), "spec.serviceAccountName"),
    ] {
        let fixture = Fixture::new().await;
        let old = fixture.manifest(&old);
        fixture.apply(&old).await.unwrap();
        for _ in 0..2 {
            let applied =
                fixture.applied(&changed(old.clone(), change.clone()), |it| it).await.unwrap();
            let paths: Vec<String> =
                applied.remaining().iter().map(|it| it.path().to_string()).collect();
            assert_eq!(paths, [path]);
        }
    }
}

#[tokio::test]
async fn a_value_that_is_refused_as_a_change_and_stored_as_nothing_is_no_change() {
    let fixture = Fixture::new().await;
    let mut job = fixture.job("a", "task:1");
    fixture.apply(&job).await.unwrap();
    job["spec"]["template"]["metadata"]["deletionTimestamp"] = json!("0001-01-01T00:00:00Z");
    assert_eq!(fixture.apply(&job).await.unwrap(), Outcome::Unchanged);
}

#[tokio::test]
async fn what_the_cluster_has_added_to_a_pod_is_neither_removed_nor_reported() {
    let fixture = Fixture::with_controllers().await;
    let mut pod = fixture.pod("a");
    fixture.apply(&pod).await.unwrap();
    fixture.until(&pod, |pod| pod["spec"]["nodeName"].is_string()).await;
    pod["spec"]["containers"][0]["image"] = json!("app:2");
    let applied = fixture.applied(&pod, |it| it).await.unwrap();
    assert_eq!(
        (matches!(applied.outcome(), Outcome::Updated(_)), remaining(&applied)),
        (true, vec![])
    );
}

#[tokio::test]
async fn a_replacement_that_only_its_managed_fields_make_too_large_is_refused_before_the_delete() {
    let fixture = Fixture::new().await;
    let mut job = fixture.job("large", "task:1");
    fixture.apply(&job).await.unwrap();
    let uid = fixture.uid(&job).await;
    let variable = |index| json!({"name": format!("V{index}"), "value": "x".repeat(290)});
    job["spec"]["template"]["spec"]["containers"][0]["env"] = (0..5000).map(variable).collect();
    let result = fixture.apply_with(&job, |it| it.recreate(Recreate::new(Background))).await;
    assert!(matches!(result, Err(Error::TooLarge { .. })), "{:.300}", format!("{result:?}"));
    assert_eq!(fixture.uid(&job).await, uid);
}
