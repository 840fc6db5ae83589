//! What an affinity means, read straight off its JSON, and random ones to try that on.

use fastrand::Rng;
use serde_json::{Value, json};

pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(super) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Every mix of the labels `a` and `b`, each missing, a word or a number.
pub(super) fn label_sets() -> Vec<Value> {
    let values = [None, Some("x"), Some("1"), Some("3")];
    let pairs = values.into_iter().flat_map(|a| values.map(|b| [("a", a), ("b", b)]));
    pairs
        .map(|pair| pair.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
        .collect()
}

/// The metadata of a node for each label set.
pub(super) fn nodes() -> Vec<Value> {
    let node = |(labels, n): (Value, u32)| json!({"name": format!("n{n}"), "labels": labels});
    label_sets().into_iter().zip(0..).map(node).collect()
}

fn passes(test: &Value, labels: &Value, omit_empty: bool) -> bool {
    let value = &labels[test["key"].as_str().unwrap()];
    let values = items(&test["values"]);
    let numbers =
        || Some((value.as_str()?.parse::<i64>().ok()?, values[0].as_str()?.parse().ok()?));
    match test["operator"].as_str().unwrap() {
        "In" => values.contains(value) || (omit_empty && values.is_empty()),
        "NotIn" => !values.contains(value),
        "Exists" => !value.is_null(),
        "DoesNotExist" => value.is_null(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        other => panic!("{other}"),
    }
}

fn meets(term: &Value, node: &Value, omit_empty: bool) -> bool {
    let expressions = items(&term["matchExpressions"]);
    let fields = items(&term["matchFields"]);
    expressions.len() + fields.len() > 0
        && expressions.iter().all(|test| passes(test, &node["labels"], omit_empty))
        && fields
            .iter()
            .all(|test| passes(test, &json!({"metadata.name": node["name"]}), omit_empty))
}

pub(super) fn admits(affinity: &Value, node: &Value, omit_empty: bool) -> bool {
    let terms = items(&affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]);
    terms.is_empty() || terms.iter().any(|term| meets(term, node, omit_empty))
}

pub(super) fn score(affinity: &Value, node: &Value, omit_empty: bool) -> i64 {
    let terms = items(&affinity["nodeAffinity"][PREFERRED]).iter();
    let met = terms.filter(|term| meets(&term["preference"], node, omit_empty));
    met.map(|term| term["weight"].as_i64().unwrap()).sum()
}

fn selects(selector: &Value, labels: &Value) -> bool {
    let mut wanted = selector["matchLabels"].as_object().into_iter().flatten();
    !selector.is_null()
        && wanted.all(|(key, value)| labels[key] == *value)
        && items(&selector["matchExpressions"]).iter().all(|test| passes(test, labels, false))
}

/// For each pod of each namespace, whether the term counts it. The term's own namespace is `n0`.
pub(super) fn peers(term: &Value) -> Vec<bool> {
    let listed = items(&term["namespaces"]);
    let selector = &term["namespaceSelector"];
    let pods: Vec<bool> =
        label_sets().iter().map(|pod| selects(&term["labelSelector"], pod)).collect();
    let looks_in = |namespace: Value| match (listed, selector) {
        ([], Value::Null) => namespace["name"] == "n0",
        _ => listed.contains(&namespace["name"]) || selects(selector, &namespace["labels"]),
    };
    nodes()
        .into_iter()
        .map(looks_in)
        .flat_map(|is_in| pods.iter().map(move |pod| is_in && *pod))
        .collect()
}

/// The pods that count for required affinity: those that match every term.
pub(super) fn common_peers<'t>(terms: impl Iterator<Item = &'t Value>) -> Vec<bool> {
    let both = |a: Vec<bool>, b: Vec<bool>| a.into_iter().zip(b).map(|(a, b)| a && b).collect();
    terms.map(peers).reduce(both).unwrap_or(vec![true])
}

fn some(rng: &mut Rng, most: usize, mut make: impl FnMut(&mut Rng) -> Value) -> Value {
    (0..rng.usize(..=most)).map(|_| make(rng)).collect()
}

fn test(rng: &mut Rng, operators: usize) -> Value {
    let operator = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"][rng.usize(..operators)];
    let values = match operator {
        "In" | "NotIn" => some(rng, 3, |rng| json!(rng.choice(["x", "1", "3", ""]))),
        "Gt" | "Lt" => json!([rng.u8(..4).to_string()]),
        _ => json!([]),
    };
    json!({"key": rng.choice(["a", "b"]), "operator": operator, "values": values})
}

fn name(rng: &mut Rng) -> Value {
    json!(format!("n{}", rng.u8(..16)))
}

fn node_term(rng: &mut Rng) -> Value {
    let field = |rng: &mut Rng| {
        let operator = rng.choice(["In", "NotIn"]);
        json!({"key": "metadata.name", "operator": operator, "values": some(rng, 3, name)})
    };
    let most_fields = rng.usize(..2);
    json!({"matchExpressions": some(rng, 2, |rng| test(rng, 6)), "matchFields": some(rng, most_fields, field)})
}

fn selector(rng: &mut Rng) -> Value {
    let labels = rng.choice([json!(null), json!({}), json!({"a": "x"})]);
    json!({"matchLabels": labels, "matchExpressions": some(rng, 2, |rng| test(rng, 4))})
}

fn pod_term(rng: &mut Rng) -> Value {
    json!({
        "topologyKey": rng.choice(["a", "b"]),
        "labelSelector": (rng.u8(..12) > 0).then(|| selector(rng)),
        "namespaces": some(rng, 2, name),
        "namespaceSelector": rng.bool().then(|| selector(rng)),
        "matchLabelKeys": some(rng, 2, |rng| json!(rng.choice(["c", "d"]))),
        "mismatchLabelKeys": some(rng, 1, |rng| json!(rng.choice(["a", "e"]))),
    })
}

/// An affinity with valid keys and values, and empty lists at every level.
pub(super) fn affinity(rng: &mut Rng) -> Value {
    let preference =
        |rng: &mut Rng| json!({"weight": rng.i32(1..=100), "preference": node_term(rng)});
    let weighted =
        |rng: &mut Rng| json!({"weight": rng.i32(1..=100), "podAffinityTerm": pod_term(rng)});
    let pods = |rng: &mut Rng| {
        rng.bool()
            .then(|| json!({REQUIRED: some(rng, 1, pod_term), PREFERRED: some(rng, 2, weighted)}))
    };
    json!({
        "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": some(rng, 3, node_term)}, PREFERRED: some(rng, 2, preference)},
        "podAffinity": pods(rng),
        "podAntiAffinity": pods(rng),
    })
}
