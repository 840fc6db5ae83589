//! becalm-affinity.

mod evaluator;
mod rollouts;
mod scheduler;

use std::collections::{BTreeMap, BTreeSet};

use becalm_affinity::{Error, Placement, Spread, label, tidy};
use becalm_tests::Cluster;
use evaluator::{PREFERRED, REQUIRED, admits, items, nodes, peers, score};
use fastrand::Rng;
use k8s_openapi::api::core::v1::{Affinity, PodSpec};
use serde_json::{Value, json};

use crate::{deployment, pipe, server, typed};

fn combine(inputs: &[Value], omit_empty: bool) -> Placement {
    let inputs: Vec<Affinity> = typed(json!(inputs));
    inputs.iter().fold(
        Placement::new(),
        if omit_empty { Placement::and_omitting_empty } else { Placement::and },
    )
}

fn inputs(rng: &mut Rng) -> Vec<Value> {
    (0..rng.usize(1..=3)).map(|_| evaluator::affinity(rng)).collect()
}

/// Whether anything is empty but a selector, where that means "all".
fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty() || items.iter().any(is_hollow),
        Value::Object(members) => {
            let is_all =
                |name: &str, member: &Value| name.ends_with("Selector") && *member == json!({});
            members.is_empty() || members.iter().any(|(name, m)| !is_all(name, m) && is_hollow(m))
        }
        _ => false,
    }
}

/// What the pod rules come to: for each kind and key, the sets of required peers, and the weights.
fn pod_rules(affinities: &[Value]) -> impl PartialEq + use<> {
    let mut required = BTreeSet::new();
    let mut weights = BTreeMap::<_, i64>::new();
    for (affinity, kind) in
        affinities.iter().flat_map(|a| [(a, "podAffinity"), (a, "podAntiAffinity")])
    {
        let meaning = |term: &Value| (kind, term["topologyKey"].to_string(), peers(term));
        required.extend(items(&affinity[kind][REQUIRED]).iter().map(meaning));
        for term in items(&affinity[kind][PREFERRED]) {
            *weights.entry(meaning(&term["podAffinityTerm"])).or_default() +=
                term["weight"].as_i64().unwrap();
        }
    }
    required.retain(|(kind, _, peers)| *kind == "podAffinity" || peers.contains(&true));
    weights.retain(|(.., peers), _| peers.contains(&true));
    (required, weights)
}

#[test]
fn tidying_and_combining_keep_the_meaning() {
    let nodes = nodes();
    let mut results = 0;
    for seed in 0..3000 {
        let inputs = inputs(&mut Rng::with_seed(seed));
        let omit_empty = seed % 3 == 0;
        let all_admit = |node| inputs.iter().all(|input| admits(input, node, omit_empty));
        let result = match combine(&inputs, omit_empty).affinity() {
            Ok(result) => result,
            Err(Error::EmptyList { rule, .. } | Error::MatchesNothing { rule, .. }) => {
                let near = inputs.iter().flat_map(|input| items(&input["podAffinity"][REQUIRED]));
                match rule {
                    "required node affinity" => {
                        assert!(!nodes.iter().any(all_admit), "seed {seed}")
                    }
                    _ => assert!(!evaluator::common_peers(near).contains(&true), "seed {seed}"),
                }
                continue;
            }
            Err(error) => panic!("seed {seed}: {error}"),
        };
        results += 1;
        assert_eq!(result.as_ref().and_then(|result| tidy(result).unwrap()), result, "seed {seed}");
        let result = json!(result);
        assert!(!is_hollow(&result), "seed {seed}: {result}");
        // Only the differences between scores count.
        let lost = |node| {
            inputs.iter().map(|i| score(i, node, omit_empty)).sum::<i64>()
                - score(&result, node, false)
        };
        for node in &nodes {
            assert_eq!(admits(&result, node, false), all_admit(node), "seed {seed}");
            assert_eq!(lost(node), lost(&nodes[0]), "seed {seed}");
        }
        assert!(omit_empty || pod_rules(&inputs) == pod_rules(&[result]), "seed {seed}");
    }
    assert!(results > 1200, "{results}");
}

#[tokio::test]
async fn the_server_accepts_a_thousand_random_results() {
    let server = server().await;
    let cluster = Cluster::new(server.client());
    let namespace = server.namespace().await.unwrap();
    let pods = (0..5000).filter_map(|seed| {
        let rng = &mut Rng::with_seed(seed);
        let spread = Spread::over("a", label("b").none_of(["x"])).max_skew(rng.i32(1..4));
        let spread = match rng.u8(..3) {
            0 => spread.required().min_domains(2).honor_taints(),
            1 => spread.match_label_keys(["c"]).ignore_node_affinity(),
            _ => spread,
        };
        let rules =
            combine(&inputs(rng), rng.bool()).spread(spread).spread_over_zones([("app", "web")]);
        let mut pod = PodSpec::default();
        rules.apply_to(&mut pod).ok()?;
        pod.affinity.is_some().then_some((seed, pod))
    });
    let mut accepted = 0;
    for (seed, pod) in pods.take(1000) {
        let answer = cluster.dry_run_create(&deployment(&namespace, json!(pod))).await;
        let stored = &answer.unwrap_or_else(|error| panic!("seed {seed}: {error}"))["spec"]["template"]
            ["spec"];
        // Up to 1.30 the server drops a term's label keys.
        let sent = json!(pod.affinity);
        if server.minor_version() > 30 || !sent.to_string().contains("atchLabelKeys") {
            assert_eq!(stored["affinity"], sent, "seed {seed}");
        }
        accepted += 1;
    }
    assert_eq!(accepted, 1000);
}

#[tokio::test]
async fn an_empty_list_of_unavailable_nodes_gives_a_valid_deployment() {
    let server = server().await;
    let cluster = Cluster::new(server.client());
    let namespace = server.namespace().await.unwrap();
    let test = json!({"key": "pair", "operator": "NotIn", "values": []});
    let by_hand = json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [test]}]}}}});
    let refusal = cluster.dry_run_create(&deployment(&namespace, by_hand)).await.unwrap_err();
    assert!(refusal.to_string().contains("must be specified when `operator` is"));

    let mut pod = PodSpec::default();
    Placement::new().require_nodes(label("pair").none_of([""; 0])).apply_to(&mut pod).unwrap();
    assert_eq!(pod.affinity, None);
    cluster.dry_run_create(&deployment(&namespace, json!(pod))).await.unwrap();
}

#[test]
fn the_combine_example_prints_the_and_or_the_error() {
    let requiring = |tests| json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": tests}]}}});
    let one_of = |key, values| json!({"key": key, "operator": "In", "values": values});
    let run =
        |flags, input: Value| pipe(env!("CARGO_BIN_EXE_run-combine"), flags, &input.to_string());
    let a = one_of("a", json!(["x"]));
    let b = one_of("b", json!(["y"]));
    let both = run(&[], json!([requiring(json!([b])), requiring(json!([a]))]));
    assert_eq!(both, Ok(requiring(json!([a, b]))));

    let empty = json!([requiring(json!([one_of("pair", json!([]))]))]);
    assert!(run(&[], empty.clone()).unwrap_err().contains("pair must be one of an empty list"));
    assert_eq!(run(&["--omit-empty"], empty), Ok(Value::Null));
}
