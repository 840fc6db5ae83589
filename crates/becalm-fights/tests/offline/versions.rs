use std::time::Duration;

use becalm_fights::{Detector, Fight, FightKind::*};
use serde_json::{Value, json};

/// A version in which `manager` owns all that is outside the metadata.
fn version(number: u64, manager: &str, mut object: Value) -> Value {
    let whole = json!({"f:spec": {}, "f:status": {}, "f:data": {}});
    let entry = json!({"manager": manager, "operation": "Update", "fieldsV1": whole});
    let metadata = json!({"name": "a", "uid": "1", "resourceVersion": number.to_string(), "managedFields": [entry]});
    object["metadata"] = metadata;
    object
}

/// The fights just after the last of `count` versions that are so many milliseconds apart.
fn after(resource: &str, count: u64, gap: u64, next: impl Fn(u64) -> Value) -> Vec<Fight> {
    let mut detector = Detector::new();
    for number in 0..count {
        detector.changed(resource, &next(number), Duration::from_millis(number * gap));
    }
    detector.fights(Duration::from_millis(count * gap))
}

fn turn(number: u64) -> &'static str {
    if number.is_multiple_of(2) { "one" } else { "other" }
}

#[test]
fn a_loop_is_named_from_its_threshold_on_and_not_before() {
    let fight = |n: u64| version(n, turn(n), json!({"spec": {"size": n % 2}}));
    let count = |n: u64| version(n, "one", json!({"status": {"passes": n}}));
    let kind = |fights: Vec<Fight>| fights.first().map(Fight::kind);
    for (versions, gap, expected) in
        [(7, 59_000, Some(TwoWriters)), (6, 1000, None), (40, 61_000, None)]
    {
        assert_eq!(kind(after("widgets", versions, gap, fight)), expected, "{versions} {gap}");
    }
    for (versions, gap, expected) in [
        (9, 2000, Some(Counter)),
        (8, 1000, None),
        (12, 10, None),
        (22, 10, Some(Counter)),
        (12, 5000, None),
        (22, 5000, Some(Counter)),
        (99, 10_000, None),
    ] {
        assert_eq!(kind(after("widgets", versions, gap, count)), expected, "{versions} {gap}");
    }
}

#[test]
fn only_a_long_loop_is_reported_after_its_end_even_if_its_object_is_forgotten() {
    for (versions, expected) in [(12, 0), (35, 1)] {
        let mut detector = Detector::new();
        for n in 0..versions {
            let object = version(n, "one", json!({"status": {"passes": n}}));
            detector.changed("widgets", &object, Duration::from_secs(n));
        }
        assert_eq!(detector.fights(Duration::from_secs(600)).len(), expected);
        for n in 0..40 {
            let other = json!({"metadata": {"name": n.to_string()}, "data": "x".repeat(1 << 20)});
            detector.changed("widgets", &other, Duration::from_secs(versions));
        }
        assert_eq!(detector.fights(Duration::from_secs(versions)).len(), expected);
    }
}

#[test]
fn ordinary_life_is_not_reported() {
    let time = |n: u64| format!("2026-01-01T00:00:{n:02}Z");
    type Next<'a> = &'a dyn Fn(u64) -> Value;
    let lives: [(&str, &str, Next<'_>); 9] = [
        ("leases.coordination.k8s.io", "one", &|n| json!({"spec": {"at": time(n)}})),
        ("agents", "one", &|n| json!({"status": {"lastHeartbeatTime": time(n)}})),
        (
            "backups",
            "one",
            &|n| json!({"status": {"percentDone": n, "at": time(n), "file": turn(n)}}),
        ),
        ("backups", "one", &|n| json!({"status": {"message": format!("{n} of 99 files")}})),
        ("clusters", "one", &|n| json!({"status": {"readyReplicas": 2 + n % 2, "phase": turn(n)}})),
        ("clusters", "one", &|n| json!({"spec": {"image": format!("app:{n}")}})),
        (
            "clusters",
            "one",
            &|n| json!({"spec": {"replicas": n / 4}, "status": {"phase": turn(n)}}),
        ),
        (
            "workflows",
            "one",
            &|n| json!({"status": {"nodes": {n.to_string(): "Done"}, "at": time(n)}}),
        ),
        ("replicasets.apps", "kube-controller-manager", &|n| json!({"spec": {"replicas": n % 2}})),
    ];
    for (resource, manager, next) in lives {
        let fights = after(resource, 50, 1000, |n| version(n, manager, next(n)));
        assert!(fights.is_empty(), "{}", fights[0]);
    }
}

#[test]
fn what_resembles_ordinary_life_is_still_a_loop() {
    let beat =
        |n: u64| version(n, "one", json!({"status": {"lastHeartbeatTime": 1_790_000_000 + n}}));
    assert_eq!(after("agents", 50, 100, beat)[0].kind(), Time);
    assert!(after("nodes", 50, 100, beat).is_empty());

    let scale = |manager: fn(u64) -> &'static str| {
        after("deployments.apps", 20, 1000, |n| {
            version(n, manager(n), json!({"spec": {"replicas": n % 2}}))
        })
    };
    assert_eq!(scale(|_| "one")[0].message(), "spec.replicas: 0 (one) <-> 1 (one)");
    let autoscaled = scale(|n| if n % 2 == 0 { "argocd" } else { "kube-controller-manager" });
    assert_eq!(autoscaled[0].managers(), ["argocd", "kube-controller-manager"]);
}

#[test]
fn a_pod_that_is_made_again_for_a_new_revision_is_in_no_loop() {
    let pod = |n: u64, revision: u64| {
        let labels = json!({"controller-revision-hash": revision.to_string()});
        json!({"metadata": {"name": "db-0", "uid": n.to_string(), "labels": labels}})
    };
    assert!(after("pods", 10, 2000, |n| pod(n, n)).is_empty());
    assert_eq!(after("pods", 10, 2000, |n| pod(n, 0))[0].kind(), Recreated);
}

#[test]
fn no_secret_and_no_control_character_is_shown() {
    let next = |n: u64| {
        let mut object = version(
            n,
            &format!("\u{1b}[2J{}", turn(n)),
            json!({"data": {"\u{9b}key": format!("hunter\u{7f}\u{202e}{}", n % 2)}}),
        );
        object["metadata"]["annotations"] = json!({"copy": format!("hunter{}", n % 2)});
        object
    };
    for (resource, shows_values) in [("secrets", false), ("configmaps", true)] {
        let fight = &after(resource, 10, 1000, next)[0];
        for text in [fight.to_string(), json!(fight).to_string(), format!("{fight:?}")] {
            assert!(!text.contains(|it: char| it.is_control() || it == '\u{202e}'), "{text:?}");
            assert_eq!(text.contains("hunter"), shows_values, "{text}");
        }
    }
}

#[test]
fn no_object_makes_it_panic() {
    fn any(rng: &mut fastrand::Rng, depth: u8) -> Value {
        let words = [
            "metadata",
            "managedFields",
            "fieldsV1",
            "manager",
            "name",
            "uid",
            "resourceVersion",
            "f:spec",
            "spec",
            "status",
            "k:{\"name\":1}",
            "k:",
            "v:1",
            "é",
            "",
            "1790000000",
        ];
        let word = |rng: &mut fastrand::Rng| rng.choice(words).unwrap();
        match rng.u8(..if depth == 0 { 3 } else { 8 }) {
            0 => Value::Null,
            1 => json!(rng.i8(..)),
            2 => json!(word(rng)),
            3 | 4 => (0..rng.u8(..4)).map(|_| any(rng, depth - 1)).collect(),
            _ => (0..rng.u8(..8)).map(|_| (word(rng), any(rng, depth - 1))).collect(),
        }
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let mut detector = Detector::new();
    let mut fights = 0;
    for n in 0..3000 {
        let mut object = version(n, turn(n), json!({"spec": any(&mut rng, 3)}));
        object["metadata"]["managedFields"][0]["fieldsV1"] = any(&mut rng, 3);
        let object = if n % 50 == 0 { any(&mut rng, 4) } else { object };
        let at = if n % 999 == 0 { Duration::MAX } else { Duration::from_secs(n) };
        detector.changed("widgets", &object, at);
        fights += detector.fights(at).len();
    }
    assert!(fights > 0);
}
