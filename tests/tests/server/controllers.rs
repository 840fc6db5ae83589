//! becalm-testenv's controllers and stand-in kubelet.

use std::time::Duration;

use becalm_testenv::{Behaviour, Error, Pods, TestServer};
use becalm_tests::operator::condition;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde_json::{Value, json};

use crate::{Fixture, cluster, deployment, panic_message, server, typed};

fn is_rolled_out(web: &Value) -> bool {
    let status = &web["status"];
    status["observedGeneration"] == web["metadata"]["generation"]
        && ["replicas", "updatedReplicas", "availableReplicas"]
            .iter()
            .all(|count| status[count] == 3)
}

fn web(fixture: &Fixture, image: &str) -> Value {
    let mut web =
        deployment(&fixture.namespace, json!({"containers": [{"name": "app", "image": image}]}));
    web["spec"]["replicas"] = json!(3);
    web
}

#[tokio::test]
async fn a_deployment_rolls_out_and_a_never_ready_image_stalls_it() {
    let fixture = Fixture::with_controllers().await;
    fixture.put(&web(&fixture, "app:1")).await;
    fixture.until(&web(&fixture, "app:1"), is_rolled_out).await;
    let second = fixture.put(&web(&fixture, "app:2")).await;
    fixture.until(&second, is_rolled_out).await;
    fixture
        .until_pods(|pods| pods.len() == 3 && pods.iter().all(|pod| image(pod) == "app:2"))
        .await;

    let bad = Pods::in_namespace(&fixture.namespace).image("app:3");
    fixture.server.kubelet().set(&bad, Behaviour::NeverReady);
    let mut third = web(&fixture, "app:3");
    third["spec"]["progressDeadlineSeconds"] = json!(2);
    fixture.put(&third).await;
    let has_timed_out = |web: &Value| condition(web, "Progressing")["status"] == "False";
    let stalled = fixture.until(&third, has_timed_out).await;
    assert_eq!(
        (&stalled["status"]["updatedReplicas"], &stalled["status"]["replicas"]),
        (&json!(1), &json!(4))
    );

    fixture.server.kubelet().set(&bad, Behaviour::Normal);
    fixture.until(&third, is_rolled_out).await;
}

fn image(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["image"]
}

#[tokio::test]
async fn a_stateful_set_gets_claims_that_grow_and_take_their_volumes_along() {
    let fixture = Fixture::with_controllers().await;
    let set = fixture.put(&fixture.stateful_set("db", 2, "1Gi")).await;
    fixture.until(&set, |set| set["status"]["availableReplicas"] == 2).await;
    let claim = fixture.get(&fixture.object("v1", "PersistentVolumeClaim", "data-db-1")).await;
    assert_eq!(claim["status"]["phase"], "Bound");

    fixture
        .patch(&claim, json!({"spec": {"resources": {"requests": {"storage": "2048Mi"}}}}))
        .await;
    fixture.until(&claim, |claim| claim["status"]["capacity"]["storage"] == "2Gi").await;

    let volume =
        fixture.object("v1", "PersistentVolume", claim["spec"]["volumeName"].as_str().unwrap());
    assert_eq!(fixture.get(&volume).await["spec"]["capacity"]["storage"], "2Gi");
    fixture.delete(&set, "Background").await;
    fixture.delete(&claim, "Background").await;
    fixture.until_gone(&volume).await;
}

#[tokio::test]
async fn a_job_completes_and_its_ttl_removes_it() {
    let fixture = Fixture::with_controllers().await;
    let job = fixture.put(&fixture.job("once", "task:1")).await;
    fixture.until(&job, |job| condition(job, "Complete")["status"] == "True").await;
    fixture.patch(&job, json!({"spec": {"ttlSecondsAfterFinished": 0}})).await;
    fixture.until_gone(&job).await;
    fixture.until_pods(<[_]>::is_empty).await;
}

#[tokio::test]
async fn chosen_pods_crash_fail_or_cannot_pull() {
    let fixture = Fixture::with_controllers().await;
    let waiting = "/status/containerStatuses/0/state/waiting/reason";
    for (name, behaviour, pointer, value) in [
        ("a", Behaviour::Crash, waiting, "CrashLoopBackOff"),
        ("b", Behaviour::CannotPull, waiting, "ImagePullBackOff"),
        ("c", Behaviour::Fail, "/status/phase", "Failed"),
        ("d", Behaviour::Succeed, "/status/phase", "Succeeded"),
    ] {
        fixture.server.kubelet().set(&Pods::in_namespace(&fixture.namespace).name(name), behaviour);
        let pod = fixture.put(&fixture.pod(name)).await;
        let pod = fixture
            .until(&pod, |pod| pod.pointer(pointer).is_some_and(|found| found == value))
            .await;
        assert_eq!(condition(&pod, "Ready")["status"], "False");
    }

    let pods = Pods::in_namespace(&fixture.namespace).label("job-name", "doomed");
    fixture.server.kubelet().set(&pods, Behaviour::Crash);
    let mut job = fixture.job("doomed", "task:1");
    job["spec"]["backoffLimit"] = json!(0);
    fixture
        .until(&fixture.put(&job).await, |job| condition(job, "Failed")["status"] == "True")
        .await;
}

#[tokio::test]
async fn a_deleted_pod_terminates_first_and_can_linger() {
    let fixture = Fixture::with_controllers().await;
    let slow = Pods::in_namespace(&fixture.namespace).name("slow");
    fixture.server.kubelet().set(&slow, Behaviour::Linger);
    for name in ["slow", "quick"] {
        let pod = fixture.put(&fixture.pod(name)).await;
        fixture.until(&pod, |pod| condition(pod, "Ready")["status"] == "True").await;
        assert_eq!(
            fixture.delete(&pod, "Background").await["metadata"]["deletionGracePeriodSeconds"],
            30
        );
    }
    fixture.until_gone(&fixture.pod("quick")).await;
    assert_eq!(fixture.get(&fixture.pod("slow")).await["status"]["phase"], "Running");
    fixture.server.kubelet().set(&slow, Behaviour::Normal);
    fixture.until_gone(&fixture.pod("slow")).await;
}

#[tokio::test]
async fn deleting_an_owner_collects_its_children_unless_it_orphans_them() {
    let fixture = Fixture::with_controllers().await;
    crate::install_kind_on(fixture.server, "Keeper", json!({})).await;
    for (api_version, kind) in [("v1", "ConfigMap"), ("test.example/v1", "Keeper")] {
        for policy in ["Background", "Foreground", "Orphan"] {
            let name = format!("{kind}-{policy}").to_lowercase();
            let owner = fixture.put(&fixture.object(api_version, kind, &name)).await;
            let mut child = fixture.object("v1", "Secret", &name);
            child["metadata"]["ownerReferences"] = json!([{"apiVersion": api_version, "kind": kind,
                "name": name, "uid": owner["metadata"]["uid"], "blockOwnerDeletion": true}]);
            fixture.put(&child).await;
            // The collector hears of owners and children through different watches.
            fixture.until_collector_knows_of(&child).await;
            fixture.delete(&owner, policy).await;
            // Left to its own discovery, the collector would need up to 30 seconds for the new kind.
            fixture.wait(&owner).await.within(Duration::from_secs(15)).until_gone().await.unwrap();
            if policy == "Orphan" {
                assert_eq!(fixture.get(&child).await["metadata"]["ownerReferences"], Value::Null);
            } else {
                fixture.until_gone(&child).await;
            }
        }
    }
}

#[tokio::test]
async fn a_deleted_namespace_goes_with_what_is_in_it() {
    let fixture = Fixture::with_controllers().await;
    let map = fixture.put(&fixture.object("v1", "ConfigMap", "a")).await;
    let namespace = fixture.object("v1", "Namespace", &fixture.namespace);
    fixture.delete(&namespace, "Background").await;
    fixture.until_gone(&namespace).await;
    assert!(fixture.cluster.get(&map).await.is_err());
}

#[tokio::test]
async fn admission_gives_a_pod_its_account_and_token_and_services_can_be_dual_stack() {
    let fixture = Fixture::with_controllers().await;
    let pod = fixture.put(&fixture.pod("a")).await;
    assert_eq!(pod["spec"]["serviceAccountName"], "default");
    assert!(pod["spec"]["volumes"][0]["name"].as_str().unwrap().starts_with("kube-api-access-"));

    let mut service = fixture.object("v1", "Service", "a");
    service["spec"] = json!({"ipFamilyPolicy": "RequireDualStack", "ports": [{"port": 80}]});
    assert_eq!(fixture.put(&service).await["spec"]["ipFamilies"], json!(["IPv4", "IPv6"]));
    assert!(
        std::ptr::eq(fixture.server, cluster().await)
            && !std::ptr::eq(fixture.server, server().await)
    );
}

#[tokio::test]
async fn only_the_named_controllers_run_and_their_writes_are_left_aside() {
    let options = TestServer::builder().with_only_controllers(["deployment-controller"]);
    let server =
        options.with_fake_nodes(1).disable_gate("APIResponseCompression").start().await.unwrap();
    let fixture = Fixture::on(&server).await;
    let audit = server.audit();
    let web = fixture.put(&web(&fixture, "app:1")).await;
    fixture.until(&web, |web| web["status"]["observedGeneration"] == 1).await;
    server.assert_no_writes(|| async {}).await;

    let writes = audit.requests().await.unwrap().writes();
    assert!(!writes.user("system:kube-controller-manager").resource("replicasets").is_empty());
    assert!(writes.resource("pods").is_empty(), "{writes}");
    assert_eq!(writes.without_control_plane().len(), 1, "{writes}");

    let write = || async { drop(fixture.put(&fixture.object("v1", "ConfigMap", "a")).await) };
    let message = panic_message(server.assert_no_writes(write)).await;
    assert!(message.contains("admin patch"), "{message}");
    server.assert_no_writes_in("default", write).await;
    panic_message(server.assert_no_writes_in(&fixture.namespace, write)).await;
}

#[tokio::test]
async fn a_wait_that_times_out_shows_the_object_and_its_events_but_no_secret() {
    let fixture = Fixture::on(server().await).await;
    let mut secret = fixture.object("v1", "Secret", "login");
    secret["stringData"] = json!({"password": "hunter2"});
    secret["metadata"]["annotations"] = json!({"copy": "hunter2"});
    let secret = fixture.put(&secret).await;
    let mut event = fixture.object("v1", "Event", "seen");
    event["involvedObject"] =
        json!({"namespace": fixture.namespace, "uid": secret["metadata"]["uid"]});
    event["reason"] = json!("Rotated");
    fixture.put(&event).await;

    let api = Api::<Secret>::namespaced(fixture.server.client(), &fixture.namespace);
    let limit = Duration::from_secs(3);
    let found = fixture.server.wait(&api, "login").until(|_| true).await.unwrap();
    assert_eq!(found, typed(secret));
    let (present, absent) = tokio::join!(
        fixture.server.wait(&api, "login").within(limit).until_gone(),
        fixture.server.wait(&api, "other").within(limit).until(|_| true),
    );
    let error = present.unwrap_err();
    let text = format!("{error} {error:?}");
    assert!(
        matches!(error, Error::Timeout { .. })
            && text.contains("password")
            && text.contains("Rotated"),
        "{text}"
    );
    assert!(!text.contains("hunter2") && !text.contains("aHVudGVyMg"), "{text}");
    assert!(absent.unwrap_err().to_string().contains("It does not exist"));
}
