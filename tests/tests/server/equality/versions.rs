//! A comparer that is told the server's version, gates and schemas.

use becalm_eq::{Comparer, Doubt, Kubernetes, Verdict, compare, equivalent};
use becalm_testenv::{Builder, TestServer};
use becalm_tests::{eventually, judge};
use serde_json::{Value, json};

use crate::{Fixture, deployment, server, typed, yaml};

/// Applies the object if the server takes it, and checks that a second apply is known to change nothing.
async fn rests(fixture: &Fixture<'_>, comparer: &Comparer, mut object: Value) -> bool {
    object["metadata"]["name"] = json!(format!("n{}", fastrand::u32(..)));
    object["metadata"]["namespace"] = json!(fixture.namespace);
    if fixture.cluster.apply(&object, "us").await.is_err() {
        return false;
    }
    let (live, verdict) = match judge::apply(&fixture.cluster, &object, "us").await {
        Ok(ruling) => (ruling.live, ruling.verdict),
        // Up to 1.31 a Job loses `managedBy` only on create, and refuses it afterwards.
        Err(error) if error.to_string().contains("field is immutable") => {
            (fixture.cluster.get(&object).await.unwrap(), Verdict::Same)
        }
        Err(error) => panic!("{error}"),
    };
    let diff = comparer.compare(&object, &live, "us").unwrap();
    assert_eq!((diff.verdict(), verdict), (Verdict::Same, Verdict::Same), "{diff}\n{object}");
    true
}

/// One object for each field that some version drops.
pub(crate) fn gated_objects() -> Vec<Value> {
    let pods = [
        "{resources: {limits: {cpu: '1'}}}",
        "{resourceClaims: [{name: a, resourceClaimName: a}], containers: [{name: a, image: a, resources: {claims: [{name: a}]}}]}",
        "{hostUsers: false, containers: [{name: a, image: a, securityContext: {procMount: Unmasked}}]}",
        "{containers: [{name: a, image: a, resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]}]}",
        "{securityContext: {supplementalGroupsPolicy: Strict}}",
        "{securityContext: {seLinuxChangePolicy: Recursive}}",
        "{volumes: [{name: v}], containers: [{name: a, image: a, volumeMounts: [{name: v, mountPath: /v, readOnly: true, recursiveReadOnly: Enabled}]}]}",
        "{affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a, labelSelector: {}, matchLabelKeys: [b]}]}}}",
        "{hostnameOverride: a}",
        "{volumes: [{name: v}], containers: [{name: a, image: a, env: [{name: A, valueFrom: {fileKeyRef: {volumeName: v, path: a, key: A}}}]}]}",
        "{volumes: [{name: v, image: {reference: a}}]}",
        "{containers: [{name: a, image: a, restartPolicy: Always}]}",
        "{volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeAttributesClassName: a}}}}]}",
    ];
    let job = "template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}";
    let claim = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeAttributesClassName: a";
    let set = "serviceName: a, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}";
    let target = "maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}";
    let others = [
        format!("batch/v1, kind: Job, spec: {{managedBy: a.example/b, {job}}}"),
        format!("batch/v1, kind: CronJob, spec: {{schedule: '@daily', jobTemplate: {{spec: {{managedBy: a.example/b, {job}}}}}}}"),
        format!("batch/v1, kind: Job, spec: {{completionMode: Indexed, completions: 2, successPolicy: {{rules: [{{succeededCount: 1}}]}}, {job}}}"),
        format!("v1, kind: PersistentVolumeClaim, spec: {{{claim}}}"),
        format!("apps/v1, kind: StatefulSet, spec: {{{set}, volumeClaimTemplates: [{{metadata: {{name: a}}, spec: {{{claim}}}}}]}}"),
        format!("apps/v1, kind: StatefulSet, spec: {{{set}, updateStrategy: {{rollingUpdate: {{maxUnavailable: 2}}}}}}"),
        format!("autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {{{target}, behavior: {{scaleUp: {{tolerance: '0.2'}}}}}}"),
        format!("autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {{annotations: {{a: b, autoscaling.alpha.kubernetes.io/metrics: '[]'}}}}, spec: {{{target}}}"),
        "v1, kind: Service, spec: {trafficDistribution: PreferClose, ports: [{port: 80}]}".into(),
        "discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [192.0.2.1], hints: {forNodes: [{name: a}]}}]".into(),
        "v1, kind: ServiceAccount".into(),
        "storage.k8s.io/v1, kind: CSIDriver, spec: {nodeAllocatableUpdatePeriodSeconds: 60}".into(),
        "resource.k8s.io/v1, kind: DeviceClass, spec: {extendedResourceName: a.example/b}".into(),
        "resource.k8s.io/v1, kind: ResourceSlice, spec: {driver: a.example, allNodes: true, pool: {name: a, resourceSliceCount: 1}, devices: [{name: a, allowMultipleAllocations: true, bindsToNode: true, taints: [{key: a, effect: NoSchedule}]}]}".into(),
    ];
    let mut respelled = deployment("", json!({}));
    respelled["metadata"]["annotations"] = json!({"deprecated.deployment.rollback.to": "02"});
    let pods = pods.into_iter().map(|pod| {
        deployment("", yaml(&format!("{{apiVersion: v1, kind: Pod, spec: {pod}}}"))["spec"].take())
    });
    pods.chain(others.iter().map(|rest| yaml(&format!("{{apiVersion: {rest}}}"))))
        .chain([respelled])
        .collect()
}

async fn count_at_rest(server: &TestServer, comparer: &Comparer) -> usize {
    let fixture = Fixture::on(server).await;
    let mut count = 0;
    for object in gated_objects() {
        count += usize::from(rests(&fixture, comparer, object).await);
    }
    count
}

#[tokio::test]
async fn what_this_version_drops_or_converts_is_no_drift() {
    let server = server().await;
    let comparer =
        Comparer::new().kubernetes(Kubernetes::from_git_version(server.version()).unwrap());
    let count = count_at_rest(server, &comparer).await;
    assert!(
        count >= if server.minor_version() < 34 { 15 } else { gated_objects().len() - 1 },
        "{count}"
    );
}

/// 1.34, with the gates that 1.35 to 1.37 turn on.
pub(crate) fn with_later_gates() -> Builder {
    let gates = [
        "ClusterTrustBundle",
        "ClusterTrustBundleProjection",
        "ContainerRestartRules",
        "DRAConsumableCapacity",
        "DRADeviceBindingConditions",
        "DRADeviceTaints",
        "DRAExtendedResource",
        "DRAPartitionableDevices",
        "EnvFiles",
        "HPAConfigurableTolerance",
        "HostnameOverride",
        "ImageVolume",
        "MaxUnavailableStatefulSet",
        "MutableCSINodeAllocatableCount",
        "MutatingAdmissionPolicy",
        "PodTopologyLabelsAdmission",
    ];
    let options = TestServer::builder()
        .kubernetes("1.34")
        .api_server_flag("--runtime-config=admissionregistration.k8s.io/v1beta1=true");
    gates.into_iter().fold(options, Builder::enable_gate)
}

#[tokio::test]
async fn later_versions_are_like_this_one_with_their_gates_on() {
    let server = with_later_gates().start().await.unwrap();
    let told = |version| Comparer::new().kubernetes(Kubernetes::from_git_version(version).unwrap());
    assert_eq!(count_at_rest(&server, &told("v1.37.0")).await, gated_objects().len());

    let fixture = Fixture::on(&server).await;
    let set = fixture.stateful_set("plain", 1, "1Gi");
    assert_eq!(
        told("v1.35.3").equivalent(&set, &fixture.put(&set).await).unwrap().verdict(),
        Verdict::Same
    );

    let labels = json!({"topology.kubernetes.io/zone": "a", "topology.kubernetes.io/region": "b"});
    fixture.put(
        &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": labels}}),
    )
    .await;
    let mut pod = fixture.pod("bound");
    pod["spec"]["nodeName"] = json!("n");
    let labelled = async || {
        let stored = fixture.cluster.dry_run_create(&pod).await?;
        Ok(stored
            .pointer("/metadata/labels/topology.kubernetes.io~1zone")
            .is_some()
            .then_some(stored))
    };
    let live = eventually("admission knows the node", labelled).await.unwrap();
    let verdicts = ["1.35", "1.34"].map(|it| told(it).equivalent(&pod, &live).unwrap().verdict());
    assert_eq!(verdicts, [Verdict::Same, Verdict::Drift]);

    // A beta kind merges exactly by its document, and its defaults are doubts.
    let path = "/openapi/v3/apis/admissionregistration.k8s.io/v1beta1";
    let comparer = Comparer::new().openapi(&fixture.cluster.get_path(path).await.unwrap()).unwrap();
    let binding = |spec: &str| {
        yaml(&format!(
            "{{apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicyBinding, metadata: {{name: a}}, spec: {{{spec}}}}}"
        ))
    };
    let live = fixture.cluster.apply(&binding("policyName: a"), "us").await.unwrap();
    for (spec, verdict) in [
        ("policyName: a", Verdict::Same),
        ("policyName: b", Verdict::Drift),
        ("policyName: a, matchResources: {}", Verdict::Unknown),
    ] {
        assert_eq!(
            comparer.compare(&binding(spec), &live, "us").unwrap().verdict(),
            verdict,
            "{spec}"
        );
    }
}

#[tokio::test]
async fn the_oldest_version_is_known_with_its_own_shapes() {
    let server = TestServer::builder().kubernetes("1.30").start().await.unwrap();
    let comparer =
        Comparer::new().kubernetes(Kubernetes::from_git_version(server.version()).unwrap());
    let fixture = Fixture::on(&server).await;
    for object in [
        "networking.k8s.io/v1, kind: Ingress, spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}",
        "v1, kind: Pod, spec: {resourceClaims: [{name: a, source: {resourceClaimName: a}}], containers: [{name: a, image: a, securityContext: {procMount: ''}}]}",
        "flowcontrol.apiserver.k8s.io/v1beta3, kind: PriorityLevelConfiguration, spec: {type: Limited, limited: {nominalConcurrencyShares: 0, limitResponse: {type: Reject}}}",
    ] {
        assert!(
            rests(&fixture, &comparer, yaml(&format!("{{apiVersion: {object}}}"))).await,
            "{object}"
        );
    }
}

#[tokio::test]
async fn the_storage_version_prunes_and_defaults_too() {
    let fixture = Fixture::on(server().await).await;
    let version = |name: &str, properties: Value| {
        json!({"name": name, "served": true, "storage": name == "v1", "schema":
        {"openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}}}})
    };
    let text = json!({"type": "string"});
    let defaulted = json!({"type": "string", "default": "d"});
    let crd = json!({"metadata": {"name": "silos.storage.test.example"}, "spec": {"group": "storage.test.example",
        "scope": "Namespaced", "names": {"kind": "Silo", "plural": "silos"}, "versions": [
            version("v1", json!({"both": defaulted, "old": defaulted})), version("v2", json!({"both": text, "new": text}))]}});
    fixture.server.install_crd(&typed(crd.clone())).await.unwrap();
    let silo =
        json!({"apiVersion": "storage.test.example/v2", "kind": "Silo", "spec": {"new": "lost"}});
    assert!(rests(&fixture, &Comparer::new().crd(&crd).unwrap(), silo).await);
}

#[tokio::test]
async fn an_object_from_before_a_new_version_gains_its_defaults_and_is_pruned_by_the_old_keys() {
    let fixture = Fixture::on(server().await).await;
    let version = |name: &str, is_stored: bool, keys: &[&str]| {
        let mut item = json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}});
        if keys.contains(&"side") {
            item["properties"]["side"] = json!({"type": "string", "default": "left"});
        }
        let list = json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": keys});
        json!({"name": name, "served": true, "storage": is_stored, "schema": {"openAPIV3Schema": {"type": "object", "properties": {"stalls": list}}}})
    };
    let crd = |versions: Value| {
        json!({"metadata": {"name": "barns.promoted.test.example"}, "spec": {"group": "promoted.test.example",
        "scope": "Namespaced", "names": {"kind": "Barn", "plural": "barns"}, "versions": versions}})
    };
    let barn = |version: &str, stalls: &[&str]| {
        let mut barn = fixture.object(&format!("promoted.test.example/{version}"), "Barn", "red");
        barn["stalls"] = stalls.iter().map(|name| json!({"name": name})).collect();
        barn
    };
    fixture.server.install_crd(&typed(crd(json!([version("v1", true, &["name"])])))).await.unwrap();
    fixture.cluster.apply(&barn("v1", &["a", "b"]), "us").await.unwrap();
    let promoted =
        crd(json!([version("v1", false, &["name"]), version("v2", true, &["name", "side"])]));
    fixture.server.install_crd(&typed(promoted.clone())).await.unwrap();

    for desired in [barn("v2", &["a", "b"]), barn("v2", &["a"])] {
        let ruling = judge::apply(&fixture.cluster, &desired, "us").await.unwrap();
        let diff =
            Comparer::new().crd(&promoted).unwrap().compare(&desired, &ruling.live, "us").unwrap();
        let mut patched = ruling.live;
        json_patch::patch(&mut patched, &typed::<json_patch::Patch>(diff.to_json_patch())).unwrap();
        assert_eq!(
            (diff.verdict(), &patched["stalls"]),
            (Verdict::Drift, &ruling.result["stalls"])
        );
    }
}

#[tokio::test]
async fn a_service_cidr_stores_the_status_that_is_applied() {
    let server = TestServer::builder().kubernetes("1.34").shared().await.unwrap();
    let fixture = Fixture::on(server).await;
    let range = |reason: &str| {
        yaml(&format!(
            "{{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {{name: status}}, spec: {{cidrs: [127.99.0.0/24]}},
               status: {{conditions: [{{type: Checked, status: 'True', reason: {reason}, message: '', lastTransitionTime: '2031-01-01T01:00:00+01:00'}}]}}}}"
        ))
    };
    for _ in 0..2 {
        fixture.cluster.apply(&range("First"), "us").await.unwrap();
    }
    for (reason, verdict) in [("First", Verdict::Same), ("Second", Verdict::Drift)] {
        let ruling = judge::apply(&fixture.cluster, &range(reason), "us").await.unwrap();
        let diff = compare(&range(reason), &ruling.live, "us").unwrap();
        assert_eq!((diff.verdict(), ruling.verdict), (verdict, verdict), "{diff}");
    }
}

#[tokio::test]
async fn a_second_ip_family_is_kept_or_doubted() {
    let fixture = Fixture::with_controllers().await;
    let service = |name: &str, address: &str, policy: &str| {
        let mut service = fixture.object("v1", "Service", name);
        service["spec"] = json!({"selector": {"a": "b"}, "ports": [{"port": 80}], "clusterIP": address, "ipFamilyPolicy": policy});
        service
    };
    let headless = service("headless", "None", "PreferDualStack");
    let live = fixture.put(&headless).await;
    assert_eq!(live["spec"]["ipFamilies"], json!(["IPv4", "IPv6"]));
    assert_eq!(equivalent(&headless, &live).unwrap().verdict(), Verdict::Same);

    let live = fixture.cluster.apply(&service("plain", "", "SingleStack"), "us").await.unwrap();
    let diff = compare(&service("plain", "", "PreferDualStack"), &live, "us").unwrap();
    assert_eq!((diff.verdict(), diff.doubts()), (Verdict::Drift, &[Doubt::DualStack][..]));
}

#[tokio::test]
async fn a_second_ip_family_is_named_where_it_is_certain() {
    let dual = Fixture::with_controllers().await;
    let single = TestServer::start().await.unwrap();
    let single = Fixture::on(&single).await;
    let plain = Comparer::new();
    let told = Comparer::new().kubernetes(Kubernetes::default().dual_stack());
    let prefer = "PreferDualStack";
    let require = "RequireDualStack";
    let cases = [
        (&dual, &plain, "", json!({"ipFamilyPolicy": require}), true),
        (
            &dual,
            &plain,
            "",
            json!({"ipFamilyPolicy": prefer, "ipFamilies": ["IPv4", "IPv6"]}),
            true,
        ),
        (&dual, &told, "", json!({"ipFamilyPolicy": prefer}), true),
        (&dual, &told, "None", json!({"ipFamilyPolicy": prefer}), false),
        (&single, &plain, "", json!({"ipFamilyPolicy": prefer}), true),
    ];
    for (number, (fixture, comparer, address, edit, is_doubted)) in cases.into_iter().enumerate() {
        let mut service = fixture.object("v1", "Service", &format!("s{number}"));
        service["spec"] =
            json!({"selector": {"a": "b"}, "ports": [{"port": 80}], "clusterIP": address});
        fixture.cluster.apply(&service, "us").await.unwrap();
        json_patch::merge(&mut service["spec"], &edit);
        let ruling = judge::apply(&fixture.cluster, &service, "us").await.unwrap();
        let diff = comparer.compare(&service, &ruling.live, "us").unwrap();

        let changed = ["clusterIPs", "ipFamilies", "ipFamilyPolicy"]
            .into_iter()
            .filter(|field| ruling.live["spec"][field] != ruling.result["spec"][field])
            .map(|field| format!("spec.{field}"));
        let named: Vec<_> = diff.changes().iter().map(|change| change.path()).collect();
        assert_eq!(named, changed.collect::<Vec<_>>(), "{edit}");
        assert_eq!(diff.doubts() == [Doubt::DualStack], is_doubted, "{edit}");

        // The server takes the patch, and picks the address.
        let mut patched = ruling.live;
        json_patch::patch(&mut patched, &typed::<json_patch::Patch>(diff.to_json_patch())).unwrap();
        patched["metadata"].as_object_mut().unwrap().remove("managedFields");
        let stored = fixture.cluster.apply(&patched, "us").await.unwrap();
        assert_eq!(stored["spec"]["ipFamilies"], ruling.result["spec"]["ipFamilies"], "{edit}");
    }
}

#[tokio::test]
async fn what_admission_adds_to_a_pod_is_left_aside_or_doubted() {
    let fixture = Fixture::with_controllers().await;
    let pod = fixture.pod("plain");
    let live = fixture.put(&pod).await;
    assert!(live["spec"]["volumes"].is_array());
    let diff = equivalent(&pod, &live).unwrap();
    assert_eq!(diff.verdict(), Verdict::Same, "{diff}");

    let mut range = fixture.object("v1", "LimitRange", "defaults");
    range["spec"] = json!({"limits": [{"type": "Container", "default": {"cpu": "1"}}]});
    fixture.put(&range).await;
    let limited = async || {
        Ok(Some(fixture.cluster.dry_run_create(&fixture.pod("limited")).await?)
            .filter(|pod| pod["metadata"]["annotations"].is_object()))
    };
    let diff = equivalent(
        &fixture.pod("limited"),
        &eventually("the range counts", limited).await.unwrap(),
    )
    .unwrap();
    assert!(
        diff.changes().is_empty() && matches!(diff.doubts(), [Doubt::Admission { .. }, ..]),
        "{diff}"
    );
}

#[test]
fn a_version_that_is_not_known_leaves_doubts() {
    let desired = deployment(
        "a",
        json!({"containers": [{"name": "a", "lifecycle": {"stopSignal": "SIGINT"}}]}),
    );
    let doubts = |version: &str| {
        let comparer = Comparer::new().kubernetes(Kubernetes::from_git_version(version).unwrap());
        comparer
            .equivalent(&desired, &deployment("a", json!({"containers": [{"name": "a"}]})))
            .unwrap()
            .doubts()
            .len()
    };
    assert_eq!(
        ["v1.30.4+k3s1", "1.32+", "v1.37.1-gke.100", "v1.38.0", "v1.29.9"].map(doubts),
        [0, 0, 0, 1, 1]
    );
    assert!(
        ["", "v2.1", "latest", "1"].iter().all(|text| Kubernetes::from_git_version(text).is_err())
    );

    let driver = |spec: Value| json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": "a"}, "spec": spec});
    let newer = equivalent(&driver(json!({})), &driver(json!({"ofALaterVersion": false}))).unwrap();
    assert_eq!(newer.verdict(), Verdict::Unknown);

    let slice = |device: Value| json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": "a"}, "spec": {"devices": [device]}});
    let tainted = slice(json!({"name": "a", "taints": [{"key": "a", "effect": "NoSchedule"}]}));
    let diff = compare(&tainted, &slice(json!({"name": "a"})), "us").unwrap();
    assert!(diff.doubts().iter().any(|doubt| matches!(doubt, Doubt::FeatureGate { .. })), "{diff}");
}
