//! Where the stand-in kubelet must act as a real one does, and a CRD that is still being deleted.

use becalm_conditions::readiness;
use becalm_testenv::TestServer;
use becalm_tests::{eventually, operator::condition};
use serde_json::{Value, json};

use crate::{Fixture, install_kind, server};

fn is_ready(pod: &Value) -> bool {
    condition(pod, "Ready")["status"] == "True"
}

fn waits_for(pod: &Value, reason: &str) -> bool {
    pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == reason
}

#[tokio::test]
async fn a_pod_waits_for_its_config_map_and_for_a_key_of_its_secret() {
    let fixture = Fixture::with_controllers().await;
    let mut pod = fixture.pod("a");
    pod["spec"]["volumes"] = json!([{"name": "settings", "configMap": {"name": "settings"}}]);
    let container = &mut pod["spec"]["containers"][0];
    container["volumeMounts"] = json!([{"name": "settings", "mountPath": "/settings"}]);
    container["env"] =
        json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}]);
    let secret = fixture.put(&fixture.object("v1", "Secret", "login")).await;
    let held =
        fixture.until(&fixture.put(&pod).await, |pod| waits_for(pod, "ContainerCreating")).await;
    assert_eq!(condition(&held, "Ready")["reason"], "ContainersNotReady");

    fixture.put(&fixture.object("v1", "ConfigMap", "settings")).await;
    fixture.until(&pod, |pod| waits_for(pod, "CreateContainerConfigError")).await;
    fixture.patch(&secret, json!({"stringData": {"password": "a"}})).await;
    assert!(condition(&fixture.until(&pod, is_ready).await, "Ready")["reason"].is_null());
}

#[tokio::test]
async fn a_pod_fails_at_its_deadline_on_a_node_that_describes_itself() {
    let fixture = Fixture::with_controllers().await;
    let mut pod = fixture.pod("a");
    pod["spec"]["activeDeadlineSeconds"] = json!(1);
    let pod =
        fixture.until(&fixture.put(&pod).await, |pod| pod["status"]["phase"] == "Failed").await;
    assert_eq!(pod["status"]["reason"], "DeadlineExceeded");

    let node =
        fixture.get(&fixture.object("v1", "Node", pod["spec"]["nodeName"].as_str().unwrap())).await;
    assert_eq!(node["status"]["nodeInfo"]["kubeletVersion"], fixture.server.version());
    assert_eq!(node["status"]["addresses"][0]["address"], "127.0.0.1");
}

#[tokio::test]
async fn pods_are_resized_claims_get_their_attributes_and_load_balancers_an_address() {
    let mut options = TestServer::builder().with_load_balancers();
    if server().await.minor_version() < 34 {
        options =
            options.enable_gate("InPlacePodVerticalScaling").enable_gate("VolumeAttributesClass");
    }
    let server = options.start().await.unwrap();
    let fixture = Fixture::on(&server).await;

    let mut pod = fixture.pod("a");
    pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "1"}});
    fixture.until(&fixture.put(&pod).await, is_ready).await;
    // Before 1.32 a resize is an update of the pod itself.
    let name = if server.minor_version() < 32 { "a" } else { "a/resize" };
    let more =
        json!([{"op": "add", "path": "/spec/containers/0/resources/requests/cpu", "value": "2"}]);
    fixture.patch(&fixture.pod(name), more).await;
    let cpu =
        |pod: &Value| pod["status"]["containerStatuses"][0]["resources"]["requests"]["cpu"] == "2";
    fixture.until(&pod, cpu).await;

    let mut claim = fixture.object("v1", "PersistentVolumeClaim", "a");
    claim["spec"] =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    for class in ["silver", "gold"] {
        claim["spec"]["volumeAttributesClassName"] = json!(class);
        let has_it = |claim: &Value| claim["status"]["currentVolumeAttributesClassName"] == class;
        assert!(readiness(&fixture.until(&fixture.put(&claim).await, has_it).await).is_ready());
    }

    let mut service = fixture.object("v1", "Service", "a");
    service["spec"] = json!({"type": "LoadBalancer", "ports": [{"port": 80}]});
    let has_address = |service: &Value| service["status"]["loadBalancer"]["ingress"].is_array();
    let served = fixture.until(&fixture.put(&service).await, has_address).await;
    assert!(readiness(&served).is_ready());
    let address = served["status"]["loadBalancer"]["ingress"][0]["ip"].as_str().unwrap();
    assert!(address.parse::<std::net::IpAddr>().unwrap().is_loopback());
}

#[tokio::test]
async fn installing_a_crd_that_is_being_deleted_waits_and_installs_it_anew() {
    let fixture = Fixture::on(server().await).await;
    install_kind("Leaver", json!({})).await;
    let mut object = fixture.object("test.example/v1", "Leaver", "a");
    object["metadata"]["finalizers"] = json!(["test.example/hold"]);
    fixture.put(&object).await;
    let crd = fixture.object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "leavers.test.example",
    );
    let old = fixture.delete(&crd, "Background").await;

    let audit = fixture.server.audit();
    let let_go = async {
        let has_looked = async || {
            let requests = audit.requests().await?.user("admin");
            Ok(requests
                .object("customresourcedefinitions", "leavers.test.example")
                .iter()
                .next()
                .cloned())
        };
        eventually("the install has begun", has_looked).await.unwrap();
        fixture.patch(&object, json!({"metadata": {"finalizers": null}})).await;
    };
    tokio::join!(install_kind("Leaver", json!({})), let_go);
    assert_ne!(fixture.get(&crd).await["metadata"]["uid"], old["metadata"]["uid"]);
    fixture.cluster.create(&fixture.object("test.example/v1", "Leaver", "b"), "us").await.unwrap();
}
