//! Memory grows with the input. This is a program of its own with one test, since it counts every
//! allocation of the process.

use std::alloc::System;

use becalm_eq::{Comparer, Diff};
use serde_json::{Map, Value, json};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// At scale 10, it has 2,000 members below a key of 20 kB.
fn gadget(scale: usize, value: &Value) -> Value {
    let members = (0..200 * scale).filter(|_| !value.is_null());
    let mut members: Map<_, _> = members.map(|n| (format!("f{n}"), value.clone())).collect();
    members.insert("kept".into(), json!(1));
    json!({"apiVersion": "a.example/v1", "kind": "Gadget", "spec": {"k".repeat(2000 * scale): members}})
}

#[test]
fn many_differences_below_one_long_key_hold_that_key_once() {
    let entry = json!({"type": "object", "properties": {"kept": {"type": "integer"}}});
    let spec = json!({"type": "object", "additionalProperties": entry});
    let version =
        json!({"name": "v1", "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}});
    let crd =
        json!({"spec": {"group": "a.example", "names": {"kind": "Gadget"}, "versions": [version]}});
    let plain = Comparer::new();
    let with_crd = Comparer::new().crd(&crd).unwrap();

    type Way<'c> = &'c dyn Fn(&Value, &Value) -> Diff;
    let compare: Way = &|desired, live| plain.compare(desired, live, "us").unwrap();
    let equivalent: Way = &|desired, live| plain.equivalent(desired, live).unwrap();
    let by_crd: Way = &|desired, live| with_crd.compare(desired, live, "us").unwrap();
    let mut too_much = Vec::new();
    for (case, way, desired, live, changes, doubts) in [
        ("changed", compare, json!(1), json!(2), 2000, 1),
        ("lists of unknown type", compare, json!([1]), json!([2]), 0, 2001),
        ("removed", equivalent, Value::Null, json!(2), 0, 2000),
        ("not in the CRD", by_crd, json!(1), Value::Null, 0, 2001),
    ] {
        let run = |scale| {
            let sides = [&desired, &live].map(|value| gadget(scale, value));
            let region = Region::new(ALLOCATOR);
            let diff = way(&sides[0], &sides[1]);
            (region.change().bytes_allocated, diff)
        };
        let (small, _) = run(1);
        let (large, diff) = run(10);
        assert_eq!((diff.changes().len(), diff.doubts().len()), (changes, doubts), "{case}");
        if large > 20 * small {
            too_much.push((case, small, large));
        }
    }
    assert_eq!(too_much, []);
}
