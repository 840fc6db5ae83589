//! Seeded property tests: whatever the input, there is an answer or a typed error, and no panic.
//! `BECALM_CASES` gives a longer run.

use becalm_eq::{Comparer, Diff, Error, Verdict, compare, equivalent};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{gadget, gadget_crd, pod, stored};

const WORDS: [&str; 34] = [
    "",
    ".",
    "a",
    "b",
    "é",
    "name",
    "f:a",
    "f:b",
    "f:name",
    "f:",
    "k:{\"name\":\"a\"}",
    "k:{}",
    "k:[",
    "v:1",
    "v:{\"a\":[]}",
    "i:0",
    "i:-1",
    "type",
    "object",
    "array",
    "string",
    "items",
    "properties",
    "additionalProperties",
    "default",
    "nullable",
    "map",
    "set",
    "atomic",
    "x-kubernetes-list-type",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-map-type",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-preserve-unknown-fields",
];

/// Runs a property on many seeds. It must see both answers and errors, or it tests too little.
fn for_all(property: impl Fn(&mut Rng) -> Result<Diff, Error>) {
    let cases = std::env::var("BECALM_CASES").map_or(3000, |cases| cases.parse().unwrap());
    let answered =
        (0..cases).map(|seed| property(&mut Rng::with_seed(seed))).filter(
            |outcome| match outcome {
                Ok(diff) => !diff.to_string().is_empty() && diff.to_json_patch().is_array(),
                Err(error) => error.to_string().is_empty(),
            },
        );
    let answered = answered.count() as u64;
    assert!(answered > cases / 50 && answered < cases, "{answered} of {cases} were answered");
}

fn anything(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 8 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.choice([json!(0), json!(1), json!(-0.5), json!(u64::MAX)]).unwrap(),
        3 => rng.choice(WORDS).into(),
        4 => json!({}),
        5 => (0..rng.u8(..3)).map(|_| anything(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..4))
            .map(|_| (rng.choice(WORDS).unwrap(), anything(rng, depth - 1)))
            .collect(),
    }
}

/// Replaces or adds one random part.
fn damage(rng: &mut Rng, value: &mut Value) {
    let count = value
        .as_object()
        .map(|members| members.len())
        .or(value.as_array().map(Vec::len))
        .unwrap_or(0);
    let index = rng.usize(..count.max(1));
    match (rng.u8(..8), value) {
        (2.., Value::Object(members)) if count > 0 => {
            damage(rng, members.values_mut().nth(index).unwrap())
        }
        (2.., Value::Array(items)) if count > 0 => damage(rng, &mut items[index]),
        (1, Value::Object(members)) => {
            drop(members.insert(rng.choice(WORDS).unwrap().into(), anything(rng, 2)))
        }
        (_, value) => *value = anything(rng, 2),
    }
}

fn damaged(rng: &mut Rng, mut value: Value) -> Value {
    (0..rng.u8(..3)).for_each(|_| damage(rng, &mut value));
    value
}

fn sides(rng: &mut Rng) -> (Value, Value) {
    let spec = json!({"a": [{"name": "a", "b": 1}, {"name": "b"}], "b": {"a": ["a"]}});
    let fields = json!({"f:spec": {"f:a": {"k:{\"name\":\"a\"}": {".": {}, "f:b": {}, "f:name": {}}}, "f:b": {"f:a": {"v:\"a\"": {}}}}});
    let owners = [("us", damaged(rng, fields.clone())), ("them", damaged(rng, fields))];
    (gadget(damaged(rng, spec.clone())), stored(gadget(damaged(rng, spec)), &owners))
}

#[test]
fn random_managed_fields_cause_no_panic() {
    for_all(|rng| {
        let (desired, live) = sides(rng);
        compare(&desired, &damaged(rng, live), "us")
    });
}

#[test]
fn random_crd_schemas_cause_no_panic() {
    let item = json!({"type": "object", "properties": {"name": {"type": "string", "default": "a"}, "b": {"type": "integer"}}});
    let set =
        json!({"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "string"}});
    let schema = json!({"type": "object", "properties": {
        "a": {"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"], "items": item},
        "b": {"type": "object", "additionalProperties": set, "default": {}},
    }});
    for_all(|rng| {
        let comparer = Comparer::new().crd(&gadget_crd(damaged(rng, schema.clone())))?;
        let (desired, live) = sides(rng);
        comparer.equivalent(&desired, &live).and(comparer.compare(&desired, &live, "us"))
    });
}

#[test]
fn random_paths_cause_no_panic() {
    let pieces = [
        ".a", ".a", ".b", ".b", ".name", "[*]", "[0]", "[name=a]", "[=a]", "[\"a\"]", "[", "]",
        "\"", "\\", "=", ",", "é", ".",
    ];
    for_all(|rng| {
        let path: String = (0..rng.u8(..4)).filter_map(|_| rng.choice(pieces)).collect();
        let comparer = Comparer::new().ignore(&format!("spec{path}"))?;
        let (desired, live) = sides(rng);
        comparer
            .to_apply(&desired, Some(&live), "us")
            .and(comparer.equivalent(&desired, &live))
            .and(comparer.compare(&desired, &live, "us"))
    });
}

#[test]
fn random_quantities_cause_no_panic() {
    let pieces = [
        "0",
        "1",
        "5",
        "9",
        "000",
        "1024",
        "99999999999999999999",
        ".",
        "-",
        "+",
        "e",
        "E",
        "m",
        "k",
        "Ki",
        "Ei",
        "i",
        " ",
        "é",
    ];
    let with_cpu = |cpu: &Value| pod(json!([{"name": "a", "resources": {"limits": {"cpu": cpu}}}]));
    for_all(|rng| {
        let text: String = (0..rng.u8(..6)).filter_map(|_| rng.choice(pieces)).collect();
        let diff = equivalent(&with_cpu(&text.clone().into()), &with_cpu(&json!("777")))?;
        // The stored spelling is a spelling of the same.
        let respelled = with_cpu(diff.changes()[0].wanted().unwrap());
        if let Ok(again) = equivalent(&with_cpu(&text.clone().into()), &respelled) {
            assert_eq!(again.verdict(), Verdict::Same, "{text}: {again}");
        }
        Ok(diff)
    });
}

#[test]
fn random_built_in_objects_cause_no_panic() {
    let container = json!({"name": "a", "image": "a", "ports": [{"containerPort": 1}], "resources": {"limits": {"cpu": 1}}});
    let objects = [
        crate::object(
            "v1",
            "Pod",
            json!({"spec": {"hostNetwork": true, "containers": [container], "volumes": [{"name": "v"}]}}),
        ),
        crate::object(
            "v1",
            "Service",
            json!({"spec": {"type": "NodePort", "clusterIPs": ["::1"], "ports": [{"port": 1, "nodePort": 2}]}}),
        ),
        crate::object("v1", "Secret", json!({"data": {"a": "YQ=="}, "stringData": {"b": "b"}})),
    ];
    for_all(|rng| {
        let object = rng.choice(&objects).unwrap();
        let desired = damaged(rng, object.clone());
        let live = damaged(rng, object.clone());
        equivalent(&desired, &live).and(compare(&desired, &live, "us"))
    });
}
