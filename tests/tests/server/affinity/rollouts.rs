//! The manual's recipes, rolled out by the real scheduler on as many nodes as there are replicas.

use becalm_affinity::{Nodes, Peers, Placement, Spread, label, tidy};
use becalm_testenv::TestServer;
use becalm_tests::operator::condition;
use k8s_openapi::api::core::v1::{Affinity, PodSpec};
use serde_json::{Value, json};

use super::evaluator::REQUIRED;
use crate::{Fixture, typed};

const WEB: [(&str, &str); 1] = [("app", "web")];
const ZONE: &str = "topology.kubernetes.io/zone";

async fn with_scheduler() -> Fixture<'static> {
    let options = TestServer::builder().with_controllers().with_scheduler().with_fake_nodes(3);
    Fixture::on(options.shared().await.unwrap()).await
}

fn workload(fixture: &Fixture<'_>, kind: &str, rules: &Placement, image: &str) -> Value {
    let mut pod: PodSpec = typed(json!({"containers": [{"name": "app", "image": image}]}));
    rules.apply_to(&mut pod).unwrap();
    let mut web = fixture.workload(kind, "web");
    web["spec"]["replicas"] = json!(3);
    web["spec"]["template"]["spec"] = json!(pod);
    web
}

async fn roll_out(fixture: &Fixture<'_>, web: &Value) {
    fixture.put(web).await;
    let is_done = |web: &Value| {
        web["status"]["observedGeneration"] == web["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "availableReplicas"]
                .iter()
                .all(|count| web["status"][count] == 3)
    };
    fixture.until(web, is_done).await;
}

fn is_unschedulable(pod: &Value) -> bool {
    condition(pod, "PodScheduled")["reason"] == "Unschedulable"
}

async fn put_on(fixture: &Fixture<'_>, node: &str, name: &str, labels: Value) {
    let mut pod = fixture.pod(name);
    pod["metadata"]["labels"] = labels;
    pod["spec"]["nodeName"] = json!(node);
    fixture.put(&pod).await;
}

#[tokio::test]
async fn each_recipe_that_has_no_warning_finishes_and_puts_the_pods_where_it_says() {
    let new = Placement::new;
    let zone = |n: u8| label(ZONE).is(format!("zone-{n}"));
    let db = || Peers::on_node([("app", "db")]);
    let users = new().require_nodes(zone(2)).affinity().unwrap();
    let leading = new()
        .require_nodes(label("example.com/pair").none_of([""; 0]))
        .prefer_apart(100, Peers::on_node(WEB));
    let recipes = [
        (leading.spread_over_zones(WEB), "012"),
        (new().require_nodes(zone(1)).require_nodes(label("kubernetes.io/os").is("linux")), "1"),
        (new().require_nodes(Nodes::any_of([zone(0), zone(2)])), "02"),
        (
            new().require_nodes(
                Nodes::named(["node-0", "node-1"]).and(Nodes::not_named(["node-1"])),
            ),
            "0",
        ),
        (new().prefer_nodes(50, label("disk").is("ssd")), "012"),
        (new().require_near(db()).prefer_near(50, Peers::on_node([("app", "cache")])), "1"),
        (new().require_apart(db()), "02"),
        (new().spread(Spread::over(ZONE, WEB).required()), "012"),
        (new().spread_over_zones(WEB).and(&users), "2"),
    ];
    let judge = async |(rules, allowed): &(Placement, &str)| {
        let fixture = with_scheduler().await;
        put_on(&fixture, "node-1", "db", json!({"app": "db"})).await;
        for image in ["app:1", "app:2"] {
            roll_out(&fixture, &workload(&fixture, "Deployment", rules, image)).await;
        }
        for pod in fixture.list("pods").await.iter().filter(|pod| image(pod) == "app:2") {
            assert!(allowed.contains(&pod["spec"]["nodeName"].as_str().unwrap()[5..]), "{rules:?}");
        }
    };
    futures::future::join_all(recipes.iter().map(judge)).await;
}

fn image(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["image"]
}

#[tokio::test]
async fn one_per_node_stalls_a_deployment_and_each_cure_finishes_it() {
    let fixture = with_scheduler().await;
    let apart = Placement::new().one_per_node(WEB);
    roll_out(&fixture, &workload(&fixture, "Deployment", &apart, "app:1")).await;
    let mut stalled = workload(&fixture, "Deployment", &apart, "app:2");
    fixture.put(&stalled).await;
    fixture.until_pods(|pods| pods.len() == 4 && pods.iter().any(is_unschedulable)).await;
    stalled["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
    roll_out(&fixture, &stalled).await;

    let by_rollout =
        Placement::new().require_apart(Peers::on_node(WEB).match_label_keys(["pod-template-hash"]));
    let cures = [("StatefulSet", &apart), ("Deployment", &by_rollout)];
    for (kind, rules) in &cures[..if fixture.server.minor_version() > 30 { 2 } else { 1 }] {
        let fixture = Fixture::on(fixture.server).await;
        for image in ["app:1", "app:2"] {
            roll_out(&fixture, &workload(&fixture, kind, rules, image)).await;
        }
        // The server has resolved the label key in a stored pod, whose tidied affinity fits a new one.
        let stored: Affinity = typed(fixture.list("pods").await[0]["spec"]["affinity"].take());
        let mut pod = fixture.pod("copy");
        pod["metadata"]["labels"] = json!({"pod-template-hash": "x"});
        pod["spec"]["affinity"] = json!(tidy(&stored).unwrap());
        fixture.cluster.dry_run_create(&pod).await.unwrap();
    }
}

#[tokio::test]
async fn the_scheduler_wants_one_pod_that_matches_every_required_term() {
    let fixture = with_scheduler().await;
    put_on(&fixture, "node-0", "db", json!({"app": "db"})).await;
    put_on(&fixture, "node-0", "cache", json!({"tier": "cache"})).await;
    let both = Placement::new()
        .require_near(Peers::on_node([("app", "db")]))
        .require_near(Peers::on_node([("tier", "cache")]));
    let mut pod = fixture.pod("web");
    pod["spec"]["affinity"] = json!(both.affinity().unwrap());
    assert_eq!(pod["spec"]["affinity"]["podAffinity"][REQUIRED].as_array().unwrap().len(), 2);
    fixture.until(&fixture.put(&pod).await, is_unschedulable).await;

    put_on(&fixture, "node-2", "both", json!({"app": "db", "tier": "cache"})).await;
    fixture.until(&pod, |pod| pod["spec"]["nodeName"] == "node-2").await;
}
