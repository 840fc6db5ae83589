//! The real scheduler as the judge of the evaluator, and of the builders.

use becalm_affinity::{Peers, Placement, Spread};
use becalm_testenv::TestServer;
use becalm_tests::eventually;
use fastrand::Rng;
use k8s_openapi::api::core::v1::{Node, Pod, PodSpec};
use kube::Api;
use serde_json::{Value, json};

use super::{
    combine,
    evaluator::{admits, nodes},
    inputs,
};
use crate::typed;

const HOSTNAME: &str = "kubernetes.io/hostname";

/// Creates a pod, held to these nodes, and returns its node; `None` if it is unschedulable.
async fn place(pods: &Api<Pod>, app: &str, rules: &Placement, within: Value) -> Option<String> {
    let mut spec: PodSpec = typed(json!({
        "containers": [{"name": "app", "image": "app:1"}],
        "tolerations": [{"operator": "Exists"}],
        "nodeSelector": within,
    }));
    rules.apply_to(&mut spec).unwrap();
    let pod = json!({"metadata": {"generateName": "p-", "labels": {"app": app}}, "spec": spec});
    let name = pods.create(&Default::default(), &typed(pod)).await.unwrap().metadata.name.unwrap();
    let decided = async || {
        let pod = json!(pods.get(&name).await?);
        let verdict = &pod["status"]["conditions"][0];
        assert_ne!(verdict["reason"], "SchedulerError", "{verdict}");
        Ok((verdict["type"] == "PodScheduled")
            .then(|| pod["spec"]["nodeName"].as_str().map(String::from)))
    };
    eventually("the scheduler has decided", decided).await.unwrap()
}

#[tokio::test]
async fn pods_land_where_the_evaluator_says() {
    let server = TestServer::builder().with_scheduler().start().await.unwrap();
    let nodes = nodes();
    let api = Api::<Node>::all(server.client());
    for mut metadata in nodes.clone() {
        metadata["labels"][HOSTNAME] = metadata["name"].clone();
        let node = json!({"metadata": metadata, "status": {"allocatable": {"pods": "500"}}});
        api.create(&Default::default(), &typed(node)).await.unwrap();
    }
    let pods = &Api::<Pod>::namespaced(server.client(), "default");
    // The scheduler hears of nodes in order, so it knows them all once it knows the last.
    let anywhere = Placement::new();
    let knows_all = async || Ok(place(pods, "first", &anywhere, json!({HOSTNAME: "n15"})).await);
    eventually("the scheduler knows the nodes", knows_all).await.unwrap();

    let mut placed = 0;
    let mut pending = 0;
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let inputs: Vec<_> =
            inputs(rng).iter().map(|a| json!({"nodeAffinity": a["nodeAffinity"]})).collect();
        let rules = combine(&inputs, false);
        if rules.affinity().is_err() {
            continue;
        }
        // Held to one node, a pod also shows where the rules do not let it run.
        let held = rng.bool().then(|| rng.choice(&nodes).unwrap());
        let allowed: Vec<_> = (nodes.iter().filter(|node| held.is_none_or(|held| held == *node)))
            .filter(|node| inputs.iter().all(|input| admits(input, node, false)))
            .map(|node| node["name"].as_str().unwrap())
            .collect();
        let within = json!(held.map(|node| json!({HOSTNAME: node["name"]})));
        match place(pods, "any", &rules, within).await {
            Some(node) => {
                assert!(allowed.contains(&&*node), "seed {seed}: {node}");
                placed += 1;
            }
            None => {
                assert!(allowed.is_empty(), "seed {seed}: {allowed:?}");
                pending += 1;
            }
        }
    }
    assert!(placed > 20 && pending > 20, "{placed} placed, {pending} pending");

    // Four nodes have a=x. Each has another value of b, and one has none.
    let web = [("app", "web")];
    let apart = Placement::new().one_per_node(web);
    let mut taken = Vec::new();
    for _ in 0..5 {
        taken.push(place(pods, "web", &apart, json!({"a": "x"})).await);
    }
    taken.sort();
    assert_eq!(json!(taken), json!([null, "n4", "n5", "n6", "n7"]));

    let near = Placement::new().require_near(Peers::on_node([("app", "first")]));
    assert_eq!(place(pods, "cache", &near, Value::Null).await.as_deref(), Some("n15"));

    let even = Placement::new().spread(Spread::over("b", [("app", "db")]).required());
    taken.clear();
    for _ in 0..6 {
        taken.push(place(pods, "db", &even, json!({"a": "x"})).await);
    }
    taken.sort();
    assert_eq!(json!(taken), json!(["n5", "n5", "n6", "n6", "n7", "n7"]));
}
