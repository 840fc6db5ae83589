//! The example operator. It watches the whole cluster, so each test has a server of its own.

use std::sync::Arc;

use becalm_testenv::TestServer;
use becalm_tests::{
    eventually,
    operator::{ExampleOperator, REPAIRS, classic_bugs, condition, object},
};
use serde_json::json;
use tokio::sync::{Notify, watch};

use crate::webhook;

async fn start(server: &TestServer) -> ExampleOperator<'_> {
    ExampleOperator::start(server, vec![env!("CARGO_BIN_EXE_run-operator").into()]).await.unwrap()
}

#[tokio::test]
async fn a_label_is_repaired_in_place_and_counted_once() {
    let server = TestServer::start().await.unwrap();
    let example = start(&server).await;
    classic_bugs::wrong_label(&example, 20).await.unwrap();
    let warnings = example.warnings().unwrap();
    assert!(
        matches!(&warnings[..], [only] if only.contains("\"kubectl-edit\" keeps changing")),
        "{warnings:?}"
    );
    server.assert_events_repeat_at_most("default", 20).await;

    let class = example.fixture.cluster.get(&object("PriorityClass")).await.unwrap();
    example.fixture.cluster.delete(&class).await.unwrap();
    example
        .until("PriorityClass", |new| new["metadata"]["uid"] != class["metadata"]["uid"])
        .await
        .unwrap();
    example.poke().await.unwrap();
    assert_eq!(example.metric(REPAIRS).await.unwrap(), Some(21));

    example.fixture.cluster.delete(&object("Registry")).await.unwrap();
    let released = async || Ok(example.metric(REPAIRS).await?.is_none().then_some(()));
    eventually("the series is released", released).await.unwrap();
}

#[tokio::test]
async fn a_failing_controller_shows_in_the_status_and_an_empty_list_is_no_selector() {
    let server = TestServer::start().await.unwrap();
    let example = start(&server).await;
    classic_bugs::empty_selector(&example).await.unwrap();
    classic_bugs::bad_schedule(&example, "foo").await.unwrap();
    classic_bugs::bad_schedule(&example, "* * *").await.unwrap();

    // No controller manager runs here, so the test plays its part.
    assert_eq!(condition(&example.settled().await.unwrap(), "Progressing")["status"], "True");
    let generation = &example.fixture.cluster.get(&object("Deployment")).await.unwrap()["metadata"]
        ["generation"];
    let status = json!({"status": {"observedGeneration": generation, "replicas": 1, "updatedReplicas": 1,
        "readyReplicas": 1, "availableReplicas": 1, "conditions": [{"type": "Available", "status": "True"}]}});
    let mut subresource = object("Deployment");
    subresource["metadata"]["name"] = json!("main/status");
    example.fixture.cluster.patch(&subresource, &status, "kube-controller-manager").await.unwrap();
    let is_healthy = |registry: &_| {
        ["Available", "Progressing", "Degraded"].map(|type_| &condition(registry, type_)["status"])
            == ["True", "False", "False"]
    };
    example.until("Registry", is_healthy).await.unwrap();
}

#[tokio::test]
async fn conflicts_are_absorbed_and_rest_is_silent() {
    let server = TestServer::start().await.unwrap();
    let mut example = start(&server).await;
    classic_bugs::at_rest(&mut example, 25).await.unwrap();
    server.assert_events_repeat_at_most("default", 1).await;
    println!("{}", classic_bugs::busy_neighbour(&example, 300).await.unwrap());
    classic_bugs::at_rest(&mut example, 3).await.unwrap();
}

#[tokio::test]
async fn killed_in_the_middle_of_a_recreate_it_converges() {
    let server = TestServer::builder().with_webhooks().start().await.unwrap();
    let mut example = start(&server).await;
    let creating = Arc::new(Notify::new());
    let (killed, has_been_killed) = watch::channel(false);
    let notify = creating.clone();
    webhook::serve(&example.fixture.cluster, &["priorityclasses"], move |request| {
        let notify = notify.clone();
        let mut killed = has_been_killed.clone();
        Box::pin(async move {
            if request["operation"] != "CREATE" || request["dryRun"] == true || *killed.borrow() {
                return Ok(json!([]));
            }
            notify.notify_one();
            killed.changed().await.unwrap();
            Err("too late".into())
        })
    })
    .await;

    example.edit("Registry", json!({"spec": {"priority": 7}})).await.unwrap();
    tokio::time::timeout(std::time::Duration::from_secs(60), creating.notified()).await.unwrap();
    example.kill();
    killed.send(true).unwrap();
    assert!(example.fixture.cluster.get(&object("PriorityClass")).await.is_err());

    example.restart().await.unwrap();
    example.until("PriorityClass", |class| class["value"] == 7).await.unwrap();
    assert_eq!(condition(&example.settled().await.unwrap(), "Degraded")["status"], "False");
    assert_eq!(example.metric(REPAIRS).await.unwrap(), Some(0));
}

#[tokio::test]
async fn a_mutating_webhook_causes_no_loop() {
    let server = TestServer::builder().with_webhooks().start().await.unwrap();
    let example = start(&server).await;
    webhook::serve(&example.fixture.cluster, &["deployments"], webhook::mirror_and_stamp).await;
    example.set(json!({"image": "registry:4"})).await.unwrap();
    let image = "/spec/template/spec/containers/0/image";
    example
        .until("Deployment", |found| found.pointer(image).unwrap() == "mirror/registry:4")
        .await
        .unwrap();
    example.poke().await.unwrap();
    example.fixture.user.assert_no_writes(|| async { example.poke().await.unwrap() }).await;
    assert_eq!(example.warnings().unwrap(), [""; 0]);
}
