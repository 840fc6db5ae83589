use becalm_conditions::Source;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::Job,
};
use serde_json::{Value, json};

/// Available, Progressing and Degraded by their first letters.
fn read<K: serde::de::DeserializeOwned>(spec: Value, mut status: Value) -> String
where
    for<'k> Source: From<&'k K>,
{
    if status["observedGeneration"].is_null() {
        status["observedGeneration"] = json!(5);
    }
    let object = json!({"metadata": {"generation": 5}, "spec": spec, "status": status});
    let source = Source::from(&serde_json::from_value::<K>(object).unwrap());
    ["Available", "Progressing", "Degraded"]
        .map(|type_| &source.status_of(type_).as_str()[..1])
        .concat()
}

#[test]
fn each_stage_of_a_deployments_rollout_gets_its_answer() {
    let read = |spec, status| read::<Deployment>(spec, status);
    let status = |[all, updated, available]: [i32; 3], extra: Value| {
        json!({"replicas": all, "updatedReplicas": updated, "availableReplicas": available,
               "conditions": [{"type": "Available", "status": "True"}, extra]})
    };
    let two = json!({"replicas": 2});
    let other = json!({"type": "Other", "status": "True"});
    let overdue =
        json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    assert_eq!(read(two.clone(), status([2, 2, 2], other.clone())), "TFF");
    assert_eq!(read(two.clone(), status([3, 2, 2], other.clone())), "TTF");
    assert_eq!(read(two.clone(), status([2, 1, 2], other.clone())), "TTF");
    assert_eq!(read(two.clone(), status([2, 1, 2], overdue)), "TFT");
    assert_eq!(
        read(two.clone(), status([1, 1, 1], json!({"type": "ReplicaFailure", "status": "True"}))),
        "TTT"
    );
    assert_eq!(read(json!({"paused": true}), status([1, 0, 1], other.clone())), "TFF");
    assert_eq!(read(json!({"replicas": 0}), json!({})), "TFF");
    let mut stale = status([2, 2, 2], other);
    stale["observedGeneration"] = json!(4);
    assert_eq!(read(two, stale), "UTU");
}

#[test]
fn each_strategy_of_a_stateful_set_gets_its_answer() {
    let read = |strategy: Value, updated: i32, available: i32| {
        let status =
            json!({"replicas": 3, "updatedReplicas": updated, "availableReplicas": available});
        read::<StatefulSet>(json!({"replicas": 3, "updateStrategy": strategy}), status)
    };
    assert_eq!(read(json!({}), 3, 3), "TFF");
    assert_eq!(read(json!({}), 1, 2), "TTF");
    assert_eq!(read(json!({}), 3, 1), "FTF");
    assert_eq!(read(json!({"rollingUpdate": {"partition": 2}}), 1, 3), "TFF");
    assert_eq!(read(json!({"type": "OnDelete"}), 0, 3), "TFF");
    for (percent, available, expected) in [("50%", 2, "TTF"), ("50%", 1, "FTF"), ("10%", 2, "TTF")]
    {
        assert_eq!(
            read(json!({"rollingUpdate": {"maxUnavailable": percent}}), 3, available),
            expected
        );
    }
}

#[test]
fn each_stage_of_a_daemon_sets_rollout_gets_its_answer() {
    let read = |spare: Value, wanted: i32, available: i32| {
        let status = json!({"desiredNumberScheduled": wanted, "currentNumberScheduled": wanted,
                            "updatedNumberScheduled": wanted, "numberAvailable": available});
        read::<DaemonSet>(
            json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": spare}}}),
            status,
        )
    };
    assert_eq!(read(json!(1), 10, 10), "TFF");
    assert_eq!(read(json!("25%"), 10, 7), "TTF");
    assert_eq!(read(json!("25%"), 10, 6), "FTF");
    assert_eq!(read(json!(1), 1, 0), "FTF");
    assert_eq!(read(json!(1), 0, 0), "TFF");
}

#[test]
fn each_stage_of_a_job_gets_its_answer() {
    let ended = |type_: &str| json!({"conditions": [{"type": type_, "status": "True"}]});
    assert_eq!(read::<Job>(json!({}), json!({"active": 1})), "FTF");
    assert_eq!(read::<Job>(json!({"suspend": true}), json!({})), "FFF");
    assert_eq!(read::<Job>(json!({}), ended("Complete")), "TFF");
    assert_eq!(read::<Job>(json!({}), ended("Failed")), "FFT");
}
