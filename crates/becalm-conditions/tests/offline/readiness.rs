use becalm_conditions::{Conditions, Judge, Readiness, State, State::*, readiness};
use fastrand::Rng;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::{Value, json};

use crate::{at, row};

fn object(kind: &str, spec: Value, status: Value) -> Value {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "generation": 2}, "spec": spec, "status": status})
}

/// Conditions from words such as `Ready=False/Reason`.
fn with(words: &str) -> Value {
    let condition = |word: &str| {
        let (type_, rest) = word.split_once('=').unwrap();
        let (status, reason) = rest.split_once('/').unwrap_or((rest, ""));
        json!({"type": type_, "status": status, "reason": reason})
    };
    json!({"conditions": words.split_whitespace().map(condition).collect::<Value>()})
}

fn and(mut a: Value, b: Value) -> Value {
    a.as_object_mut().unwrap().extend(b.as_object().unwrap().clone());
    a
}

fn pods([existing, updated, available]: [i32; 3]) -> Value {
    json!({"observedGeneration": 2, "replicas": existing, "updatedReplicas": updated, "availableReplicas": available, "readyReplicas": existing})
}

fn cases() -> Vec<(Value, State)> {
    let (three, none) = (|| json!({"replicas": 3}), || json!({}));
    let web = |spec, status| object("apps/v1/Deployment", spec, status);
    let db = |strategy: Value, status| {
        object("apps/v1/StatefulSet", json!({"replicas": 3, "updateStrategy": strategy}), status)
    };
    let agent = |strategy: &str, [wanted, updated]: [i32; 2]| {
        object(
            "apps/v1/DaemonSet",
            json!({"updateStrategy": {"type": strategy}}),
            json!({
        "observedGeneration": 2, "desiredNumberScheduled": wanted, "currentNumberScheduled": wanted, "updatedNumberScheduled": updated, "numberAvailable": wanted}),
        )
    };
    let pod =
        |phase: &str, more: Value| object("v1/Pod", none(), and(json!({"phase": phase}), more));
    let waiting = |reason: &str| json!({"containerStatuses": [{"name": "a", "state": {"waiting": {"reason": reason}}}]});
    let claim = |asked: &str, status| {
        object(
            "v1/PersistentVolumeClaim",
            json!({"resources": {"requests": {"storage": asked}}}),
            status,
        )
    };
    let bound = || json!({"phase": "Bound", "capacity": {"storage": "1Gi"}});
    let (hpa, custom) = (
        |words| object("autoscaling/v2/HorizontalPodAutoscaler", none(), with(words)),
        |status| object("a.example/v1/Thing", none(), status),
    );
    let overdue = || {
        and(
            pods([4, 1, 3]),
            json!({"conditions": [{"type": "Progressing", "status": "False",
        "reason": "ProgressDeadlineExceeded", "lastUpdateTime": "2030-01-01T00:10:00Z"}]}),
        )
    };
    let written = |time: &str| {
        and(
            web(three(), overdue()),
            json!({"metadata": {"generation": 2,
        "managedFields": [{"time": time, "fieldsV1": {"f:spec": {"f:template": {}}}}]}}),
        )
    };
    let partition = || json!({"rollingUpdate": {"partition": 2}});
    let address = || json!({"loadBalancer": {"ingress": [{"hostname": "a.example"}]}});
    #[rustfmt::skip]
    let cases = vec![
        (web(three(), pods([3, 3, 3])), Ready),
        (web(three(), and(pods([3, 3, 3]), json!({"observedGeneration": 1}))), Progressing),
        (web(three(), and(pods([3, 3, 3]), json!({"terminatingReplicas": 1}))), Progressing),
        (web(three(), pods([3, 3, 0])), Progressing),
        (web(json!({"replicas": 0}), Value::Null), Progressing),
        (web(json!({"replicas": 3, "paused": true}), pods([2, 2, 2])), Suspended),
        (written("2030-01-01T00:00:00Z"), Failed),
        (written("2030-01-01T00:10:00Z"), Unknown),
        (db(none(), pods([3, 3, 0])), Progressing),
        (db(none(), pods([4, 4, 4])), Progressing),
        (db(json!({"type": "OnDelete"}), pods([3, 0, 3])), Progressing),
        (db(json!({"type": "OnDelete"}), and(pods([3, 3, 3]), json!({"currentRevision": "a", "updateRevision": "b"}))), Ready),
        (db(partition(), and(pods([3, 1, 3]), json!({"currentRevision": "a", "updateRevision": "b"}))), Ready),
        (db(partition(), and(pods([3, 2, 3]), json!({"currentRevision": "a", "updateRevision": "a"}))), Progressing),
        (agent("RollingUpdate", [2, 2]), Ready),
        (agent("RollingUpdate", [0, 0]), Unknown),
        (agent("OnDelete", [2, 0]), Progressing),
        (object("apps/v1/ReplicaSet", three(), pods([3, 0, 3])), Ready),
        (object("batch/v1/Job", none(), and(with("Suspended=False"), json!({"active": 1}))), Progressing),
        (object("batch/v1/Job", json!({"suspend": true}), none()), Suspended),
        (object("batch/v1/Job", none(), with("FailureTarget=True")), Failed),
        (object("batch/v1/CronJob", none(), Value::Null), Ready),
        (object("batch/v1/CronJob", none(), json!({"lastScheduleTime": "2030-01-01T00:00:00Z"})), Unknown),
        (pod("Running", with("Ready=True")), Ready),
        (pod("Failed", none()), Failed),
        (pod("Pending", waiting("ImagePullBackOff")), Failed),
        (pod("Pending", waiting("ContainerCreating")), Progressing),
        (pod("Pending", with("PodScheduled=False/Unschedulable")), Progressing),
        (pod("Unknown", none()), Unknown),
        (claim("1000M", bound()), Ready),
        (claim("1.5Gi", bound()), Progressing),
        (claim("1Gi", json!({"phase": "Pending"})), Progressing),
        (claim("2Gi", and(bound(), json!({"allocatedResourceStatuses": {"storage": "ControllerResizeInfeasible"}}))), Failed),
        (object("v1/PersistentVolume", none(), json!({"phase": "Available"})), Ready),
        (object("v1/Service", none(), none()), Ready),
        (object("v1/Service", json!({"type": "LoadBalancer"}), none()), Progressing),
        (object("networking.k8s.io/v1/Ingress", none(), none()), Unknown),
        (object("networking.k8s.io/v1/Ingress", none(), address()), Ready),
        (hpa("AbleToScale=True ScalingActive=True"), Ready),
        (hpa("AbleToScale=False/FailedGetScale"), Failed),
        (hpa("AbleToScale=True ScalingActive=False/FailedGetResourceMetric"), Progressing),
        (object("policy/v1/PodDisruptionBudget", none(), json!({"observedGeneration": 2, "currentHealthy": 1, "desiredHealthy": 2})), Progressing),
        (object("apiextensions.k8s.io/v1/CustomResourceDefinition", none(), with("NamesAccepted=False Established=True")), Failed),
        (object("apiregistration.k8s.io/v1/APIService", none(), with("Available=False")), Progressing),
        (object("v1/Namespace", none(), json!({"phase": "Active"})), Ready),
        (object("v1/Node", json!({"unschedulable": true}), with("Ready=True")), Suspended),
        (object("rbac.authorization.k8s.io/v1/Role", none(), Value::Null), Ready),
        (and(object("v1/ConfigMap", none(), none()), json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}})), Terminating),
        (and(web(three(), with("Available=True")), json!({"kind": null})), Unknown),
        (custom(Value::Null), Unknown),
        (custom(json!({"observedGeneration": 2})), Unknown),
        (custom(with("Ready=True")), Ready),
        (custom(and(with("Ready=True"), json!({"observedGeneration": "1"}))), Progressing),
        (custom(json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]})), Progressing),
        (custom(with("Ready=True Reconciling=True")), Progressing),
        (custom(with("Ready=True DatabaseReady=False")), Progressing),
        (custom(with("Ready=False/InstallFailed")), Failed),
        (custom(with("Ready=False/InstallFailed Reconciling=True")), Progressing),
        (custom(with("Available=True Degraded=True")), Failed),
        (custom(with("Available=True Progressing=True/NewReplicaSetAvailable")), Ready),
        (custom(with("Accepted=True Launched=False")), Unknown),
        (custom(json!({"phase": "NotReady"})), Progressing),
        (custom(json!({"state": "HEALTHY"})), Ready),
        (custom(json!({"phase": "Running"})), Unknown),
        (custom(and(with("Ready=True"), json!({"phase": "Upgrading"}))), Progressing),
        (custom(and(with("Ready=True"), json!({"shards": [{"state": "Failed"}]}))), Progressing),
        (custom(json!({"phase": "Ready", "replicas": 3, "readyReplicas": 1})), Progressing),
        (custom(json!({"parents": [with("Accepted=True ResolvedRefs=False")]})), Progressing),
    ];
    cases
}

#[test]
fn each_kind_gets_its_answer() {
    for (object, expected) in cases() {
        assert_eq!(readiness(&object).state(), expected, "{object}");
    }
}

/// Replaces one value somewhere inside.
fn damage(value: &mut Value, rng: &mut Rng) {
    let inside: Vec<&mut Value> = match value {
        Value::Object(members) => members.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    match rng.choice(inside).filter(|_| rng.u8(..8) > 0) {
        Some(inside) => damage(inside, rng),
        None => {
            *value = rng
                .choice([
                    json!(null),
                    json!("é3"),
                    json!([null]),
                    json!({}),
                    json!(i64::MIN),
                    json!(u64::MAX),
                    json!(1e300),
                    json!(true),
                ])
                .unwrap()
        }
    }
}

#[test]
fn an_odd_status_gives_an_answer_that_fits_a_condition() {
    let mut rng = Rng::with_seed(1);
    for (mut object, _) in cases().into_iter().cycle().take(20_000) {
        (0..3).for_each(|_| damage(&mut object, &mut rng));
        let answer = readiness(&object);
        assert!(
            becalm_conditions::Report::new("Ready", true, answer.reason()).is_ok()
                && !answer.message().is_empty(),
            "{object}"
        );
    }
}

#[test]
fn ready_names_the_children_that_are_not_and_a_caller_can_add_a_rule() {
    let monitor = object("a.example/v1/Monitor", json!({}), Value::Null);
    let web = object("apps/v1/Deployment", json!({"replicas": 3}), pods([4, 1, 3]));
    let judge = Judge::new()
        .rule("a.example", "Monitor", |_| Some(Readiness::new(Ready, "it exists!", "")));
    let fold = |children: &[Readiness]| {
        let mut list = Vec::<Condition>::new();
        Conditions::new(&mut list, None, at(0)).ready_when(children);
        row(&list, "Ready").map(String::from)
    };
    assert_eq!(fold(&[judge.readiness(&monitor)]), ["True", "AsExpected", ""]);
    assert_eq!(fold(&[readiness(&monitor)])[..2], ["Unknown", "NoStatus"]);
    assert_eq!(
        fold(&[judge.readiness(&monitor), judge.readiness(&web)]),
        ["False", "RollingOut", "Deployment/a: 1 of 3 pods run the new template"]
    );
}
