//! Single cases that a random walk seldom meets.

use becalm_eq::{Comparer, Diff, Doubt, Error, Verdict};
use becalm_tests::{judge, manifests};
use serde_json::{Value, json};

use crate::{Fixture, server, typed, yaml};

fn object(fixture: &Fixture<'_>, api_version: &str, kind: &str, rest: &str) -> Value {
    let mut object = yaml(rest);
    json_patch::merge(&mut object, &fixture.object(api_version, kind, "it"));
    object
}

fn deployment(fixture: &Fixture<'_>, pod: &str) -> Value {
    let template = format!("{{metadata: {{labels: {{a: b}}}}, spec: {pod}}}");
    let spec = format!("spec: {{selector: {{matchLabels: {{a: b}}}}, template: {template}}}");
    object(fixture, "apps/v1", "Deployment", &spec)
}

async fn apply(fixture: &Fixture<'_>, object: &Value, manager: &str) -> Value {
    fixture.cluster.apply(object, manager).await.unwrap()
}

/// Our answer, once it is seen to be the server's.
async fn compare(fixture: &Fixture<'_>, desired: &Value) -> Diff {
    let ruling = judge::apply(&fixture.cluster, desired, "us").await.unwrap();
    let diff = becalm_eq::compare(desired, &ruling.live, "us").unwrap();
    assert_eq!(diff.verdict(), ruling.verdict, "{diff}\n{desired}\n{}", ruling.live);
    diff
}

#[tokio::test]
async fn a_duplicate_list_key_is_judged_as_the_server_does() {
    let fixture = Fixture::new().await;
    let valid = deployment(&fixture, "{containers: [{name: app, image: a}]}");
    let twice = deployment(
        &fixture,
        "{containers: [{name: app, image: a, env: [{name: MODE, value: a}, {name: MODE, value: b}]}]}",
    );
    apply(&fixture, &valid, "us").await;
    let live = fixture.cluster.replace(&twice, "us").await.unwrap();
    assert!(fixture.cluster.apply(&twice, "us").await.is_err());

    let error = becalm_eq::compare(&twice, &live, "us").unwrap_err();
    let Error::DuplicateKey { path, key, .. } = &error else { panic!("{error}") };
    assert_eq!(
        (path.as_str(), key.as_str()),
        ("spec.template.spec.containers[name=app].env", "[name=MODE]")
    );
    // The duplicates in live are no error: applying the key once replaces both.
    let once = deployment(
        &fixture,
        "{containers: [{name: app, image: a, env: [{name: MODE, value: a}]}]}",
    );
    assert_eq!(compare(&fixture, &once).await.verdict(), Verdict::Drift);
}

#[tokio::test]
async fn dropping_a_shared_field_changes_only_ownership() {
    let fixture = Fixture::new().await;
    let both = object(&fixture, "v1", "ConfigMap", "data: {a: '1', b: '2'}");
    let one = object(&fixture, "v1", "ConfigMap", "data: {a: '1'}");
    apply(&fixture, &both, "us").await;
    assert_eq!(compare(&fixture, &one).await.to_string(), r#"data.b: "2" -> (none) (set by us)"#);
    apply(&fixture, &both, "peer").await;
    assert_eq!(compare(&fixture, &one).await.verdict(), Verdict::OwnershipOnly);

    let other =
        compare(&fixture, &object(&fixture, "v1", "ConfigMap", "data: {a: '1', b: '3'}")).await;
    assert_eq!(other.changes()[0].owners().collect::<Vec<_>>(), ["peer", "us"]);
}

#[tokio::test]
async fn quantities_are_spelled_as_the_server_spells_them() {
    let fixture = Fixture::new().await;
    let mut rng = fastrand::Rng::with_seed(7);
    let mut quantities: Vec<Value> = vec![
        json!(0.5),
        json!(1e-7),
        json!(12),
        json!(1e22),
        json!("9Ei"),
        json!(".5"),
        json!("5."),
    ];
    for _ in 0..600 {
        let sign = rng.choice(["", "", "", "+"]).unwrap();
        let mut digits = |most| {
            (0..rng.usize(1..=most))
                .map(|_| char::from(*rng.choice(b"00001245").unwrap()))
                .collect::<String>()
        };
        let number = [
            digits(4),
            digits(22),
            format!("{}.{}", digits(4), digits(3)),
            format!("{}.{}", digits(2), digits(12)),
        ];
        let suffix = rng
            .choice([
                "", "n", "u", "m", "k", "M", "G", "E", "Ki", "Mi", "Gi", "Pi", "e3", "E-2", "e+1",
                "e-12",
            ])
            .unwrap();
        quantities.push(format!("{sign}{}{suffix}", rng.choice(number).unwrap()).into());
    }
    let mut desired = deployment(&fixture, "{containers: [{name: app, image: a}]}");
    let pod = &mut desired["spec"]["template"]["spec"];
    // Resource lists round to thousandths, and other quantities to billionths.
    pod["volumes"] = quantities
        .iter()
        .zip(0..)
        .map(|(size, n)| json!({"name": format!("v{n}"), "emptyDir": {"sizeLimit": size}}))
        .collect();
    pod["containers"] = quantities.iter().zip(0..).map(|(cpu, n)| json!({"name": format!("c{n}"), "image": "a", "resources": {"limits": {"cpu": cpu}}})).collect();
    apply(&fixture, &desired, "us").await;
    assert_eq!(compare(&fixture, &desired).await.verdict(), Verdict::Same);
}

#[tokio::test]
async fn pull_policies_follow_the_image_reference() {
    let fixture = Fixture::new().await;
    let digest = format!("sha256:{}", "ab".repeat(32));
    let images = [
        "a",
        "a:latest",
        "a:1",
        "host:5000/a",
        "host:5000/a:latest",
        "Host.example/a",
        "Host/a",
        "a/B",
        "A",
        "<image>",
        "${IMAGE}",
        "a__b/c--d.e",
        "a___b",
        "a..b",
        "-a",
        "a/",
        "a:",
        "[::1]:5000/a",
        "a_b.c/d",
        &format!("a@{digest}"),
        &format!("a:latest@{digest}"),
        "a:latest@sha256:ab",
        &"ab".repeat(32),
        &"a".repeat(247),
        &"a".repeat(248),
    ];
    let mut desired = deployment(&fixture, "{}");
    // Up to 1.31 the limit on a name's length counts the default registry too.
    let counts_registry = server().await.minor_version() <= 31;
    desired["spec"]["template"]["spec"]["containers"] = images
        .iter()
        .filter(|image| !counts_registry || image.len() != 247)
        .zip(0..)
        .map(|(image, n)| json!({"name": format!("c{n}"), "image": image}))
        .collect();
    let live = apply(&fixture, &desired, "us").await;
    let diff = becalm_eq::equivalent_pod_templates(
        &desired["spec"]["template"],
        &live["spec"]["template"],
    )
    .unwrap();
    assert_eq!(diff.verdict(), Verdict::Same, "{diff}");
}

#[tokio::test]
async fn a_service_can_change_between_any_two_types() {
    let fixture = Fixture::new().await;
    let specs = [
        "{ports: [{port: 80}]}",
        "{ports: [{port: 80}], externalIPs: [192.0.2.4]}",
        "{type: NodePort, ports: [{port: 80}]}",
        "{type: NodePort, ports: [{port: 81}], externalTrafficPolicy: Local}",
        "{type: LoadBalancer, ports: [{port: 80}], externalTrafficPolicy: Local}",
        "{type: LoadBalancer, ports: [{port: 81}], allocateLoadBalancerNodePorts: false}",
        "{type: ExternalName, externalName: elsewhere.invalid}",
    ]
    .map(|spec| object(&fixture, "v1", "Service", &format!("spec: {spec}")));
    for from in &specs {
        for to in &specs {
            apply(&fixture, from, "us").await;
            let diff = compare(&fixture, to).await;
            let mut ruling = judge::apply(&fixture.cluster, to, "us").await.unwrap();
            json_patch::patch(&mut ruling.live, &typed::<json_patch::Patch>(diff.to_json_patch()))
                .unwrap();
            for left in json_patch::diff(&ruling.live["spec"], &ruling.result["spec"]).0 {
                let is_allocation = left.path().as_str().ends_with("odePort")
                    || left.path().as_str().starts_with("/clusterIP");
                assert!(
                    matches!(left, json_patch::PatchOperation::Add(_)) && is_allocation,
                    "{left} from {from} to {to}"
                );
            }
        }
    }
}

#[tokio::test]
async fn fields_behind_a_closed_gate_do_not_drift() {
    // Older servers do not know these fields at all.
    let server = becalm_testenv::TestServer::builder().kubernetes("1.34").shared().await.unwrap();
    let fixture = Fixture::on(server).await;
    let desired = deployment(&fixture,
        "{containers: [{name: app, image: a, lifecycle: {stopSignal: SIGINT}, volumeMounts: [{name: v, mountPath: /v}]}],
          volumes: [{name: v, image: {reference: b}}]}",
    );
    let live = apply(&fixture, &desired, "us").await;
    assert_eq!(compare(&fixture, &desired).await.verdict(), Verdict::Same);
    assert!(matches!(
        becalm_eq::equivalent(&desired, &live).unwrap().doubts(),
        [Doubt::FeatureGate { .. }, ..]
    ));
}

#[tokio::test]
async fn a_custom_resource_can_be_applied_in_another_version() {
    let fixture = Fixture::new().await;
    let objects = manifests::from_yaml(include_str!("../../../manifests/kinds.yaml")).unwrap();
    let crd =
        objects.into_iter().find(|object| object["kind"] == "CustomResourceDefinition").unwrap();
    server().await.install_crd(&typed(crd.clone())).await.unwrap();
    apply(
        &fixture,
        &object(&fixture, "becalm.example/v1", "Orchard", "spec: {acres: 1, gate: 2}"),
        "us",
    )
    .await;

    let desired = object(&fixture, "becalm.example/v2", "Orchard", "spec: {acres: 1}");
    let ruling = judge::apply(&fixture.cluster, &desired, "us").await.unwrap();
    let diff = Comparer::new().crd(&crd).unwrap().compare(&desired, &ruling.live, "us").unwrap();
    assert_eq!(
        (ruling.verdict, diff.to_string().as_str()),
        (Verdict::Drift, "spec.gate: 2 -> (none) (set by us)")
    );
}

#[tokio::test]
async fn fields_owned_under_another_built_in_version_are_doubted() {
    let fixture = Fixture::new().await;
    let spec =
        "spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}";
    let mut old = object(&fixture, "autoscaling/v1", "HorizontalPodAutoscaler", spec);
    old["spec"]["targetCPUUtilizationPercentage"] = 30.into();
    apply(&fixture, &old, "us").await;
    let desired = object(&fixture, "autoscaling/v2", "HorizontalPodAutoscaler", spec);
    let diff =
        becalm_eq::compare(&desired, &fixture.cluster.get(&desired).await.unwrap(), "us").unwrap();
    assert!(matches!(diff.doubts(), [Doubt::OtherVersion { .. }]), "{diff}");
}

#[tokio::test]
async fn the_body_to_apply_keeps_ignored_values_whoever_owns_them() {
    let fixture = Fixture::new().await;
    let pod = |image: &str| {
        format!(
            "{{containers: [{{name: app, image: '{image}', resources: {{limits: {{cpu: 1}}}}}}]}}"
        )
    };
    let comparer = ["spec.replicas", "spec.paused", "spec.template.spec.containers[*].resources"]
        .into_iter()
        .fold(Comparer::new(), |comparer, path| comparer.ignore(path).unwrap());
    let mut first = deployment(&fixture, &pod("a:1"));
    first["spec"]["replicas"] = 5.into();
    first["spec"]["paused"] = false.into();
    let live = apply(&fixture, &first, "us").await;
    assert_eq!(
        comparer.compare(&deployment(&fixture, &pod("a:1")), &live, "us").unwrap().verdict(),
        Verdict::Same
    );

    let live = apply(
        &fixture,
        &comparer.to_apply(&deployment(&fixture, &pod("a:2")), Some(&live), "us").unwrap(),
        "us",
    )
    .await;
    assert_eq!(live["spec"]["replicas"], 5);

    let resize = json!([
        {"op": "replace", "path": "/spec/replicas", "value": 8},
        {"op": "add", "path": "/spec/template/spec/containers/0/resources/limits", "value": {"cpu": "2", "memory": "1Gi"}},
    ]);
    let resized = fixture.cluster.patch(&live, &resize, "scaler").await.unwrap();
    let body = comparer.to_apply(&first, Some(&resized), "us").unwrap();
    assert_eq!(
        body["spec"]["template"]["spec"]["containers"],
        json!([{"name": "app", "image": "a:1"}])
    );
    let live = apply(&fixture, &body, "us").await;
    assert_eq!(live["spec"]["replicas"], 8);
    assert_eq!(
        live["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"],
        resize[1]["value"]
    );
    assert_eq!(comparer.compare(&first, &live, "us").unwrap().verdict(), Verdict::Same);
}

#[tokio::test]
async fn the_zero_time_is_stored_as_null() {
    let fixture = Fixture::new().await;
    let lease =
        |spec: &str| object(&fixture, "coordination.k8s.io/v1", "Lease", &format!("spec: {spec}"));
    let plain = lease("{}");
    let zero = lease("{renewTime: '0001-01-01T00:00:00.000000Z'}");
    apply(&fixture, &plain, "us").await;
    assert_eq!(compare(&fixture, &zero).await.verdict(), Verdict::Drift);
    let live: k8s_openapi::api::coordination::v1::Lease = typed(apply(&fixture, &zero, "us").await);
    assert_eq!(compare(&fixture, &zero).await.verdict(), Verdict::Same);
    assert_eq!(becalm_eq::compare(&zero, &live, "us").unwrap().verdict(), Verdict::Same);
    assert_eq!(compare(&fixture, &plain).await.verdict(), Verdict::Drift);

    let mut deployment = deployment(&fixture, "{containers: [{name: a, image: a}]}");
    deployment["spec"]["template"]["metadata"]["managedFields"] = json!([{"manager": "a"}]);
    apply(&fixture, &deployment, "us").await;
    deployment["spec"]["template"]["metadata"]["managedFields"][0]["time"] =
        json!("0001-01-01T00:00:00Z");
    assert_eq!(compare(&fixture, &deployment).await.verdict(), Verdict::Drift);
}

#[tokio::test]
async fn what_conversion_drops_or_respells_is_no_drift() {
    let fixture = Fixture::new().await;
    let annotated = |version: &str, kind: &str, name: &str, value: &str, rest: &str| {
        let mut object = object(&fixture, version, kind, rest);
        object["metadata"]["annotations"] = json!({name: value});
        object
    };
    let scaler = |name: &str, value: &str| {
        let spec = "spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}";
        let name = format!("autoscaling.alpha.kubernetes.io/{name}");
        annotated("autoscaling/v1", "HorizontalPodAutoscaler", &name, value, spec)
    };
    let old = "pod.beta.kubernetes.io/init-containers";
    let pod = "{containers: [{name: a, image: a}]}";
    let mut deployment = deployment(&fixture, pod);
    deployment["spec"]["template"]["metadata"]["annotations"] = json!({old: "[]"});
    let mut crd = yaml(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: nets.conversion.test.example},
          spec: {group: conversion.test.example, scope: Cluster, names: {kind: Net, plural: nets},
          versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}",
    );
    crd["spec"]["conversion"] = json!({"strategy": "None", "webhook": {}});
    for object in [
        crd,
        deployment,
        annotated("v1", "Pod", old, "[]", &format!("spec: {pod}")),
        scaler("conditions", r#"[{"type": "AbleToScale", "status": "True"}]"#),
        scaler("metrics", "[]"),
        scaler(
            "metrics",
            r#"[{"resource": {"name": "memory", "targetAverageUtilization": 50}, "type": "Resource"}]"#,
        ),
    ] {
        apply(&fixture, &object, "us").await;
        assert_eq!(compare(&fixture, &object).await.verdict(), Verdict::Same, "{object}");
    }
}

#[tokio::test]
async fn an_empty_value_is_doubted_while_others_own_fields_in_another_version() {
    let fixture = Fixture::new().await;
    let spec =
        "spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}";
    fixture
        .cluster
        .create(&object(&fixture, "autoscaling/v1", "HorizontalPodAutoscaler", spec), "other")
        .await
        .unwrap();
    let mut desired = object(&fixture, "autoscaling/v2", "HorizontalPodAutoscaler", spec);
    apply(&fixture, &desired, "us").await;
    assert_eq!(compare(&fixture, &desired).await.verdict(), Verdict::Same);
    desired["spec"]["behavior"] = json!({});
    let diff = becalm_eq::compare(&desired, &apply(&fixture, &desired, "us").await, "us").unwrap();
    assert!(matches!(diff.doubts(), [Doubt::OtherVersion { .. }]), "{diff}");
}

#[tokio::test]
async fn an_item_goes_whole_when_only_its_default_key_is_left() {
    let fixture = Fixture::new().await;
    let item =
        json!({"type": "object", "properties": {"side": {"type": "string", "default": "left"}}});
    let list = json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["side"]});
    crate::install_kind(
        "Pier",
        json!({"spec": {"type": "object", "properties": {"berths": list}}}),
    )
    .await;
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/piers.test.example";
    let comparer = Comparer::new().crd(&fixture.cluster.get_path(crd).await.unwrap()).unwrap();
    let pier = |berth: &str| {
        object(
            &fixture,
            "test.example/v1",
            "Pier",
            &format!("spec: {{berths: [{berth}, {{side: right}}]}}"),
        )
    };
    apply(&fixture, &pier("{side: left}"), "us").await;
    let ruling = judge::apply(&fixture.cluster, &pier("{}"), "us").await.unwrap();
    let diff = comparer.compare(&pier("{}"), &ruling.live, "us").unwrap();
    assert_eq!((diff.verdict(), ruling.verdict), (Verdict::Drift, Verdict::Drift), "{diff}");
}

/// To follow the server here would make an operator remove and restore the item for ever.
#[tokio::test]
async fn an_item_with_only_a_defaulted_key_is_same_though_every_second_apply_removes_it() {
    let fixture = Fixture::new().await;
    let crd = yaml(
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: lists.keyless.example.com}
spec:
  group: keyless.example.com
  names: {kind: Listing, plural: lists}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          entries:
            type: array
            x-kubernetes-list-type: map
            x-kubernetes-list-map-keys: [name]
            items: {type: object, properties: {name: {type: string, default: main}}}",
    );
    fixture.server.install_crd(&typed(crd.clone())).await.unwrap();
    let comparer = Comparer::new().crd(&crd).unwrap();
    let desired = object(&fixture, "keyless.example.com/v1", "Listing", "entries: [{}, {name: z}]");
    for _ in 0..2 {
        let whole = apply(&fixture, &desired, "us").await;
        assert_eq!(whole["entries"], json!([{"name": "main"}, {"name": "z"}]));
        assert_eq!(comparer.compare(&desired, &whole, "us").unwrap().verdict(), Verdict::Same);

        let without = apply(&fixture, &desired, "us").await;
        assert_eq!(without["entries"], json!([{"name": "z"}]));
        assert_eq!(comparer.compare(&desired, &without, "us").unwrap().verdict(), Verdict::Drift);
    }
}
