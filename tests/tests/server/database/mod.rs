//! The example database. It watches the whole cluster, so each test has a server of its own.

mod processes;
mod role;

use std::{process::Stdio, sync::Arc};

use becalm_testenv::{Fault, Requests, TestServer};
use becalm_tests::{
    database::{ExampleDatabase, has_ready, object},
    eventually,
    operator::condition,
};
use futures::StreamExt;
use kube::runtime::controller::Action;
use serde_json::{Value, json};

use crate::typed;

const CLAIM: &str = "PersistentVolumeClaim";

async fn server() -> TestServer {
    TestServer::builder().with_controllers().with_fake_kubelet().start().await.unwrap()
}

async fn install_monitors(server: &TestServer) {
    let monitors = json!({"metadata": {"name": "servicemonitors.monitoring.coreos.com"}, "spec": {
        "group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
        "versions": [{"name": "v1", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}});
    server.install_crd(&typed(monitors)).await.unwrap();
}

async fn names(example: &ExampleDatabase<'_>, kind: &str, prefix: &str) -> Vec<String> {
    let items = example.list(kind, prefix).await.unwrap();
    items.iter().map(|item| typed(item["metadata"]["name"].clone())).collect()
}

async fn sizes(example: &ExampleDatabase<'_>, prefix: &str) -> Vec<Value> {
    let claims = example.list(CLAIM, prefix).await.unwrap();
    claims.iter().map(|claim| claim["spec"]["resources"]["requests"]["storage"].clone()).collect()
}

/// All but discovery, and the lists and watches that fill the caches.
fn own(requests: &Requests) -> Vec<String> {
    let is_own =
        |it: &&becalm_testenv::Request| it.resource().is_some() && it.namespace().is_some();
    let show = |it: &becalm_testenv::Request| {
        format!("{} {}/{}", it.verb(), it.resource().unwrap(), it.subresource().unwrap_or_default())
    };
    requests.iter().filter(is_own).map(show).collect()
}

/// What one more pass sends.
async fn pass(example: &ExampleDatabase<'_>, name: &str) -> Vec<String> {
    own(&example.requests_of(example.pass(name)).await.unwrap())
}

async fn until_silent(example: &ExampleDatabase<'_>, name: &str) {
    let probe = async || Ok(pass(example, name).await.is_empty().then_some(()));
    eventually("a pass sends nothing", probe).await.unwrap();
}

#[tokio::test]
async fn children_come_and_go_while_decoys_and_claims_stay() {
    let server = server().await;
    let program = env!("CARGO_BIN_EXE_run-database");
    assert_eq!(
        crate::pipe(program, &["--print-crd"], "").unwrap()["spec"]["names"]["kind"],
        "Database"
    );
    let example = ExampleDatabase::install(&server).await.unwrap();
    let mut command = tokio::process::Command::new(program);
    command.env("KUBECONFIG", example.fixture.user.kubeconfig()).stderr(Stdio::null());
    let _operator = command.kill_on_drop(true).spawn().unwrap();

    example.create("db", json!({"main": {"replicas": 2}, "spare": {"replicas": 1}})).await.unwrap();
    example.set("db", json!({"ui": true})).await.unwrap();
    example.ready("db").await.unwrap();
    assert_eq!(names(&example, "Deployment", "db").await, ["db-ui"]);
    let claims = example.uids(CLAIM, "").await.unwrap();
    assert_eq!(claims.len(), 3);

    let spare = example.fixture.cluster.get(&object("Service", "db-spare")).await.unwrap();
    let mut decoy = object("Service", "db-decoy");
    decoy["spec"] = json!({"clusterIP": "None"});
    for copied in ["labels", "annotations", "ownerReferences"] {
        decoy["metadata"][copied] = spare["metadata"][copied].clone();
    }
    example.fixture.cluster.apply(&decoy, "copier").await.unwrap();

    let pods = example.uids("Pod", "db-main").await.unwrap();
    example.set("db", json!({"ui": false, "groups": {"spare": null}})).await.unwrap();
    example.ready("db").await.unwrap();
    assert_eq!(names(&example, "Service", "db").await, ["db-decoy", "db-main"]);
    assert_eq!(names(&example, "StatefulSet", "db").await, ["db-main"]);
    assert_eq!(names(&example, "PodDisruptionBudget", "db").await, ["db-main"]);
    assert_eq!(names(&example, "Deployment", "db").await, [""; 0]);
    assert_eq!(example.uids("Pod", "db-main").await.unwrap(), pods);

    example.set("db", json!({"config": {"MODE": "fast"}})).await.unwrap();
    example.ready("db").await.unwrap();
    let rolled = example.uids("Pod", "db-main").await.unwrap();
    assert!(rolled.len() == 2 && rolled.iter().all(|uid| !pods.contains(uid)));

    install_monitors(&server).await;
    example.until("ServiceMonitor", "db", |_| true).await.unwrap();

    example.set("db", json!({"groups": null})).await.unwrap();
    example
        .until("Database", "db", |it| {
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
        })
        .await
        .unwrap();
    assert_eq!(names(&example, "StatefulSet", "db").await, [""; 0]);
    assert_eq!(example.uids(CLAIM, "").await.unwrap(), claims);
}

#[tokio::test]
async fn storage_grows_under_running_pods_and_rest_is_silent() {
    let server = server().await;
    let mut example = ExampleDatabase::install(&server).await.unwrap();
    example.restart().await;
    example.create("db", json!({"auto": {}, "main": {"replicas": 1}})).await.unwrap();
    example.ready("db").await.unwrap();
    let scale = json!({"spec": {"replicas": 5}});
    example
        .fixture
        .cluster
        .patch(&object("StatefulSet", "db-auto/scale"), &scale, "autoscaler")
        .await
        .unwrap();
    example
        .until("StatefulSet", "db-auto", |set| set["status"]["readyReplicas"] == 5)
        .await
        .unwrap();
    let things = async |example: &ExampleDatabase<'_>| {
        let pods = [
            example.uids("Pod", "db-auto").await.unwrap(),
            example.uids("Pod", "db-main").await.unwrap(),
        ];
        (pods.concat(), example.uids(CLAIM, "").await.unwrap())
    };
    let before = things(&example).await;
    assert_eq!((before.0.len(), before.1.len()), (6, 6));

    example.set("db", json!({"storage": "2Gi"})).await.unwrap();
    example.ready("db").await.unwrap();
    assert_eq!(sizes(&example, "").await, ["2Gi"; 6]);
    let set = example.fixture.cluster.get(&object("StatefulSet", "db-auto")).await.unwrap();
    assert_eq!(set["spec"]["replicas"], 5);
    assert_eq!(
        set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"],
        "2Gi"
    );
    assert_eq!(things(&example).await, before);

    let sets = example.uids("StatefulSet", "").await.unwrap();
    example.set("db", json!({"storage": "1Gi"})).await.unwrap();
    let refused = example.until("Database", "db", |it| has_ready(it, "False")).await.unwrap();
    let message = condition(&refused, "Ready")["message"].as_str().unwrap();
    assert!(message.contains("cannot shrink"), "{message}");
    example.set("db", json!({"storage": "2048Mi"})).await.unwrap();
    example.ready("db").await.unwrap();
    assert_eq!(
        (things(&example).await, example.uids("StatefulSet", "").await.unwrap()),
        (before, sets)
    );

    // This stands for the Job's TTL.
    let background = json!({"propagationPolicy": "Background"});
    example.fixture.cluster.delete_with(&object("Job", "db-migrate"), &background).await.unwrap();
    until_silent(&example, "db").await;
    let audit = server.audit();
    example.restart().await;
    assert_eq!(pass(&example, "db").await, [""; 0]);
    assert_eq!(own(&audit.requests().await.unwrap().user(example.fixture.user.name())), [""; 0]);
    assert_eq!(names(&example, "Job", "").await, [""; 0]);

    let audit = server.audit();
    let edit = json!({"paused": true, "image": "database:2", "ui": true, "groups": {"main": null}});
    example.set("db", edit).await.unwrap();
    example.until("Database", "db", |it| has_ready(it, "False")).await.unwrap();
    pass(&example, "db").await;
    let mut writes =
        own(&audit.requests().await.unwrap().user(example.fixture.user.name()).writes());
    writes.retain(|write| !write.ends_with(" databases/status"));
    assert_eq!(writes, [""; 0]);

    example.set("db", json!({"paused": false})).await.unwrap();
    example.ready("db").await.unwrap();
    let job = example.fixture.cluster.get(&object("Job", "db-migrate")).await.unwrap();
    assert_eq!(job["spec"]["template"]["spec"]["containers"][0]["image"], "database:2");
}

/// Lets an operator work until its write of this number has landed, and a new one until the Database is
/// ready. Returns whether the first got so far.
async fn kill_at(example: &mut ExampleDatabase<'_>, number: usize, name: &str) -> bool {
    let proxy = example.fixture.server.proxy(&example.fixture.user).await.unwrap();
    proxy.intercept_write(number, Fault::hold().after_commit());
    example.restart_with(proxy.client()).await;
    // The answer is held until the operator is dead, so that it cannot react to it.
    let held = tokio::select! {
        ready = example.ready(name) => ready.map(|_| None).unwrap(),
        held = proxy.held() => Some(held),
    };
    example.kill().await;
    // The first write is the parent's record, and there is no Secret yet.
    let before = example.fixture.cluster.get(&object("Secret", name)).await.ok();
    example.restart().await;
    example.ready(name).await.unwrap();
    example.kill().await;
    let after = example.fixture.cluster.get(&object("Secret", name)).await.unwrap();
    assert!(before.map_or(number == 0, |before| before["data"] == after["data"]), "{number}");
    held.is_some()
}

#[tokio::test]
async fn killed_at_any_write_of_a_create_a_prune_or_a_growth_it_converges() {
    let server = server().await;
    let mut example = ExampleDatabase::install(&server).await.unwrap();
    let mut kills = [0; 3];
    for number in 0..60 {
        let name = &format!("db{number:02}");
        let audit = server.audit();
        let before = kills;
        example.create(name, json!({"main": {}, "spare": {"replicas": 1}})).await.unwrap();
        kills[0] += usize::from(kill_at(&mut example, number, name).await);
        let main = &format!("{name}-main");
        let claim = &format!("data-{name}");
        let pods = example.uids("Pod", main).await.unwrap();
        let claims = example.uids(CLAIM, claim).await.unwrap();
        let background = json!({"propagationPolicy": "Background"});
        example
            .fixture
            .cluster
            .delete_with(&object("Job", &format!("{name}-migrate")), &background)
            .await
            .unwrap();

        // A step that was last seen through to its end has no later write to be killed at.
        if kills[1] == number || kills[2] == number {
            example.set(name, json!({"groups": {"spare": null}})).await.unwrap();
            kills[1] += usize::from(kill_at(&mut example, number, name).await);
            for kind in ["StatefulSet", "Service", "PodDisruptionBudget"] {
                assert_eq!(names(&example, kind, name).await, [main.as_str()], "write {number}");
            }
            example.set(name, json!({"storage": "2Gi"})).await.unwrap();
            kills[2] += usize::from(kill_at(&mut example, number, name).await);
            assert_eq!(sizes(&example, claim).await, ["2Gi", "1Gi"], "write {number}");
            assert_eq!(names(&example, "Job", name).await, [""; 0], "write {number}");
        }
        assert_eq!(example.uids("Pod", main).await.unwrap(), pods, "write {number}");
        assert_eq!((example.uids(CLAIM, claim).await.unwrap(), claims.len()), (claims, 2));
        let jobs = audit
            .requests()
            .await
            .unwrap()
            .user(example.fixture.user.name())
            .resource("jobs")
            .writes();
        assert_eq!(jobs.iter().filter(|write| write.code() == Some(201)).count(), 1, "{jobs}");
        example.fixture.cluster.delete_with(&object("Database", name), &background).await.unwrap();
        if kills == before {
            println!("{kills:?} kills in a create, a prune and a growth");
            assert!(kills[0] >= 10 && kills[1] >= 3 && kills[2] >= 3, "{kills:?}");
            return;
        }
    }
    panic!("it never stops writing: {kills:?}");
}

#[tokio::test]
async fn the_password_outlives_its_database_as_the_claims_do() {
    let server = server().await;
    let mut example = ExampleDatabase::install(&server).await.unwrap();
    example.restart().await;
    let mut lives = Vec::new();
    for _ in 0..2 {
        let database = example.create("db", json!({"main": {"replicas": 1}})).await.unwrap();
        example.ready("db").await.unwrap();
        let password =
            example.fixture.cluster.get(&object("Secret", "db")).await.unwrap()["data"].take();
        lives.push((password, example.uids(CLAIM, "").await.unwrap()));
        example.fixture.cluster.delete(&database).await.unwrap();
        for kind in ["ConfigMap", "StatefulSet", "Job"] {
            let are_gone = async || Ok(example.list(kind, "db").await?.is_empty().then_some(()));
            eventually("the collector has taken the children", are_gone).await.unwrap();
        }
    }
    assert_eq!(lives[0], lives[1]);
}

#[tokio::test]
async fn the_wiring_by_hand_reports_success_and_failure() {
    let server = server().await;
    let example = ExampleDatabase::install(&server).await.unwrap();
    let (controller, operator) = example_database::controller(example.fixture.user.client());
    let pass = async |database, operator: Arc<_>| {
        example_database::reconcile(database, operator).await.map_err(std::io::Error::other)
    };
    let again = |_, _: &_, _| Action::requeue(std::time::Duration::from_secs(1));
    tokio::spawn(controller.run(pass, again, operator).count());
    example.create("db", json!({"main": {"replicas": 1}})).await.unwrap();
    example.ready("db").await.unwrap();
    example.set("db", json!({"storage": "1Mi"})).await.unwrap();
    let refused = example.until("Database", "db", |it| has_ready(it, "False")).await.unwrap();
    assert!(condition(&refused, "Ready")["message"].to_string().contains("cannot shrink"));
}

/// What the released example has stored, today's goes on with.
#[tokio::test]
#[ignore = "it needs the released program, which `cargo xtask compat` builds"]
async fn an_upgrade_from_the_released_program_rolls_no_pod_and_runs_no_job() {
    let server = server().await;
    let program = std::env::var("BECALM_RELEASED_DATABASE").unwrap();
    let mut example = ExampleDatabase::install(&server).await.unwrap();
    let mut command = tokio::process::Command::new(program);
    command.arg("--kubeconfig").arg(example.fixture.user.kubeconfig()).stderr(Stdio::null());
    let mut released = command.kill_on_drop(true).spawn().unwrap();
    for name in ["kept", "restored"] {
        example.create(name, json!({"main": {"replicas": 2}, "spare": {}})).await.unwrap();
        example.ready(name).await.unwrap();
    }
    released.kill().await.unwrap();
    let service = example.fixture.cluster.get(&object("Service", "kept-spare")).await.unwrap();
    assert!(service["metadata"]["labels"]["becalm.rs/set"].as_str().unwrap().starts_with("v1-"));

    // A restore gives the parent a new uid, and leaves the children's managedFields as they were.
    let mut backup = example.fixture.cluster.get(&object("Database", "restored")).await.unwrap();
    for kind in ["Secret", "ConfigMap", "Service", "StatefulSet", "PodDisruptionBudget", "Job"] {
        for child in example.list(kind, "restored").await.unwrap() {
            let named = object(kind, child["metadata"]["name"].as_str().unwrap());
            for metadata in [
                json!({"ownerReferences": null}),
                json!({"managedFields": child["metadata"]["managedFields"]}),
            ] {
                drop(
                    example
                        .fixture
                        .cluster
                        .patch(&named, &json!({"metadata": metadata}), "restore")
                        .await,
                );
            }
        }
    }
    example.fixture.cluster.delete(&backup).await.unwrap();
    json_patch::merge(&mut backup, &json!({"metadata": {"uid": null, "resourceVersion": null}}));
    example.fixture.cluster.create(&backup, "restore").await.unwrap();

    let stored = async |example: &ExampleDatabase<'_>| {
        let pods = [
            example.uids("Pod", "kept-main").await.unwrap(),
            example.uids("Pod", "restored-main").await.unwrap(),
        ];
        let secrets = example.list("Secret", "").await.unwrap();
        (pods, secrets.iter().map(|it| it["data"].clone()).collect::<Vec<_>>())
    };
    let before = stored(&example).await;
    let audit = server.audit();
    drop(example.fixture.cluster.delete(&object("Job", "kept-migrate")).await);
    for name in ["kept", "restored"] {
        example.set(name, json!({"groups": {"spare": null}})).await.unwrap();
    }
    example.restart().await;
    for name in ["kept", "restored"] {
        example.ready(name).await.unwrap();
        until_silent(&example, name).await;
    }
    assert_eq!(stored(&example).await, before);
    assert_eq!(names(&example, "StatefulSet", "").await, ["kept-main", "restored-main"]);
    let writes =
        audit.requests().await.unwrap().user(example.fixture.user.name()).resource("jobs").writes();
    assert!(writes.iter().all(|write| write.code() != Some(201)), "{writes}");
}
