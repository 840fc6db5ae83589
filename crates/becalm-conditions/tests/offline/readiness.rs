use becalm_conditions::{Conditions, Judge, Readiness, State, State::*, readiness};
use fastrand::Rng;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::{Value, json};

use crate::{at, row};

pub(crate) fn object(kind: &str, spec: Value, status: Value) -> Value {
    let (api_version, kind) = kind.rsplit_once('/').unwrap();
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "generation": 2}, "spec": spec, "status": status})
}

/// Conditions from words such as `Ready=False/Reason@1!Info`, with a generation and a severity.
pub(crate) fn with(words: &str) -> Value {
    let condition = |word: &str| {
        let (type_, rest) = word.split_once('=').unwrap();
        let (rest, severity) = rest.split_once('!').unwrap_or((rest, ""));
        let (rest, generation) = rest.split_once('@').unwrap_or((rest, ""));
        let (status, reason) = rest.split_once('/').unwrap_or((rest, ""));
        json!({"type": type_, "status": status, "reason": reason, "severity": severity,
            "observedGeneration": generation.parse::<u8>().ok()})
    };
    json!({"conditions": words.split_whitespace().map(condition).collect::<Value>()})
}

pub(crate) fn and(mut a: Value, b: Value) -> Value {
    a.as_object_mut().unwrap().extend(b.as_object().unwrap().clone());
    a
}

fn pods([existing, updated, available]: [i32; 3]) -> Value {
    json!({"observedGeneration": 2, "replicas": existing, "updatedReplicas": updated, "availableReplicas": available, "readyReplicas": existing})
}

fn cases() -> Vec<(Value, State)> {
    let three = || json!({"replicas": 3});
    let none = || json!({});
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
    let hpa = |words| object("autoscaling/v2/HorizontalPodAutoscaler", none(), with(words));
    let custom = |status| object("a.example/v1/Thing", none(), status);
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
    let crashed = |state: Value, at: &str| {
        let last = json!({"exitCode": 1, "startedAt": "2030-01-01T00:00:00Z", "finishedAt": format!("2030-01-01T{at}Z")});
        json!({"containerStatuses": [{"name": "a", "restartCount": 3, "state": state, "lastState": {"terminated": last}}]})
    };
    let on_volume = |name: &str, status| {
        let spec = json!({"volumeName": name, "resources": {"requests": {"storage": "2Gi"}}});
        object("v1/PersistentVolumeClaim", spec, status)
    };
    let partition = || json!({"rollingUpdate": {"partition": 2}});
    let address = || json!({"loadBalancer": {"ingress": [{"hostname": "a.example"}]}});
    #[rustfmt::skip]
    let cases = vec![
        (web(three(), pods([3, 3, 3])), Ready),
        (web(three(), and(pods([3, 3, 3]), json!({"observedGeneration": 1}))), Progressing),
        (web(three(), and(pods([3, 3, 3]), json!({"terminatingReplicas": 1}))), Ready),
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
        (custom(with("Finished=True/Failed")), Failed),
        (custom(with("Complete=True/BackoffLimitExceeded")), Failed),
        (custom(with("Completed=True/FinishedWithoutErrors")), Ready),
        (custom(with("UpgradeAvailable=True")), Unknown),
        (custom(with("Ready=True UpdateAvailable=False")), Ready),
        (custom(json!({"state": "ROLLBACK_COMPLETE"})), Failed),
        (custom(json!({"state": "PartiallyFailed"})), Failed),
        (custom(and(with("Synced=True"), json!({"phase": "Offline"}))), Failed),
        (custom(and(with("Ready=True"), json!({"phase": "Quiesced"}))), Unknown),
        (custom(and(with("Reconciled=True"), json!({"replicas": 3, "unavailableReplicas": 3}))), Progressing),
        (custom(with("Available=True RollingOut=True")), Progressing),
        (custom(with("Available=True NodesUpToDate=False")), Progressing),
        (custom(with("Accepted=True PartiallyInvalid=True")), Failed),
        (custom(and(with("Ready=True"), json!({"desiredVersion": "2", "currentVersion": "1"}))), Progressing),
        (custom(and(with("Ready=True"), json!({"zones": [{"nodes": [{"phase": "Pending"}]}]}))), Progressing),
        (custom(and(with("Ready=True"), json!({"history": [{"phase": "Failed"}]}))), Ready),
        (custom(json!({"thingState": "Running", "nodes": 3})), Ready),
        (object("a.example/v1/ThingBackup", three(), json!({"phase": "Running"})), Unknown),
        (custom(json!({"phase": "Running", "startTime": "2030-01-01T00:00:00Z"})), Unknown),
        (pod("Running", crashed(json!({"running": {}}), "00:00:05")), Failed),
        (pod("Running", crashed(json!({"terminated": {"exitCode": 1}}), "00:00:05")), Failed),
        (pod("Running", crashed(json!({"running": {}}), "01:00:00")), Progressing),
        (pod("Running", with("Ready=True PodResizePending=True/Infeasible")), Failed),
        (pod("Running", with("Ready=True PodResizePending=True/Deferred")), Progressing),
        (pod("Running", and(with("Ready=True"), json!({"resize": "InProgress"}))), Progressing),
        (on_volume("static", bound()), Ready),
        (on_volume("static", and(bound(), json!({"allocatedResources": {"storage": "2Gi"}}))), Progressing),
        (on_volume("pvc-1", bound()), Progressing),
        (object("policy/v1/PodDisruptionBudget", none(), and(with("DisruptionAllowed=False/SyncFailed"), json!({"observedGeneration": 1}))), Failed),
        (object("certificates.k8s.io/v1/PodCertificateRequest", none(), with("Issued=True")), Ready),
        (object("certificates.k8s.io/v1/PodCertificateRequest", none(), with("Denied=True")), Failed),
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
    for (mut object, _) in
        [cases(), crate::conventions::cases()].concat().into_iter().cycle().take(20_000)
    {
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

#[test]
fn a_stricter_judge_wants_a_generation_and_waits_for_terminating_pods() {
    let judge = Judge::new().strict().wait_for_terminating_pods();
    let custom = |status| object("a.example/v1/Thing", json!({}), status);
    let web = |count: u8| {
        object(
            "apps/v1/Deployment",
            json!({"replicas": 3}),
            and(pods([3, 3, 3]), json!({"terminatingReplicas": count})),
        )
    };
    for (object, expected) in [
        (custom(with("Ready=True")), Unknown),
        (custom(with("Ready=False")), Progressing),
        (custom(with("Ready=True@2")), Ready),
        (custom(json!({"phase": "Ready", "observedGeneration": 2})), Ready),
        (object("v1/Service", json!({}), json!({})), Ready),
        (web(0), Ready),
        (web(1), Progressing),
    ] {
        assert_eq!(judge.readiness(&object).state(), expected, "{object}");
    }
}

#[test]
fn a_crd_tells_whether_a_status_will_come_and_where_to_look() {
    let list = json!({"type": "array"});
    let text = json!({"type": "string"});
    let shows = |type_: &str| json!([{"name": "A", "jsonPath": format!(".status.conditions[?(@.type == '{type_}')].status")}]);
    let phase = json!([{"name": "Status", "jsonPath": ".status.sync.outcome"}]);
    let none = Value::Null;
    let conditions = json!({"properties": {"conditions": list}});
    for (schema, columns, status, expected) in [
        (&none, &none, Value::Null, Ready),
        (&json!({"properties": {"users": list}}), &none, Value::Null, Ready),
        (
            &json!({"properties": {"users": list}}),
            &none,
            json!({"users": [with("Accepted=False")]}),
            Progressing,
        ),
        (
            &json!({"properties": {"users": list}, "required": ["users"]}),
            &none,
            Value::Null,
            Unknown,
        ),
        (&json!({"properties": {"phase": text}}), &none, Value::Null, Unknown),
        (&json!({"x-kubernetes-preserve-unknown-fields": true}), &none, Value::Null, Unknown),
        (&conditions, &none, Value::Null, Unknown),
        (&conditions, &shows("Discoverable"), with("Discoverable=True"), Ready),
        (&conditions, &shows("Discoverable"), with("Discoverable=False Synced=True"), Progressing),
        (&conditions, &shows("Available"), with("Reconciled=True"), Progressing),
        (&conditions, &shows("Degraded"), with("Ready=True"), Ready),
        (&conditions, &phase, json!({"sync": {"outcome": "Succeeded"}}), Ready),
        (
            &conditions,
            &phase,
            and(with("Ready=True"), json!({"sync": {"outcome": "Failed"}})),
            Failed,
        ),
    ] {
        let properties = if schema.is_null() { json!({}) } else { json!({"status": schema}) };
        let version = json!({"name": "v1", "additionalPrinterColumns": columns, "schema": {"openAPIV3Schema": {"properties": properties}}});
        let crd = json!({"spec": {"group": "a.example", "names": {"kind": "Thing"}, "versions": [version]}});
        let thing = object("a.example/v1/Thing", json!({}), status);
        assert_eq!(
            Judge::new().crd(&crd).unwrap().readiness(&thing).state(),
            expected,
            "{crd} {thing}"
        );
    }
    assert!(
        Judge::new()
            .crd(&json!({"metadata": {"name": "a"}}))
            .unwrap_err()
            .to_string()
            .contains("lacks spec.group")
    );
}

#[test]
fn a_pass_is_summed_up_as_kstatus_reads_it() {
    use becalm_conditions::Failure;

    let child = |state| Readiness::new(state, "Why", "it is\n\tso").of("Job/a");
    let retry = || Failure::transient("no\r\nanswer");
    let stop = || Failure::permanent("invalid");
    let mut list = Vec::<Condition>::new();
    for (children, failures, expected, message) in [
        (vec![], vec![], "Ready=True", ""),
        (vec![Ready, Progressing], vec![], "Ready=False Reconciling=True", "Job/a: it is so"),
        (
            vec![Progressing],
            vec![retry()],
            "Ready=False Reconciling=True",
            "no answer; Job/a: it is so",
        ),
        (vec![Failed], vec![retry()], "Ready=False Stalled=True", "Job/a: it is so; no answer"),
        (
            vec![Ready],
            vec![stop(); 5],
            "Ready=False Stalled=True",
            "invalid; invalid; invalid; and 2 more",
        ),
        (vec![Suspended], vec![], "Ready=False", "Job/a: it is so"),
        (vec![Unknown], vec![], "Ready=Unknown Reconciling=True", "Job/a: it is so"),
        (vec![Ready], vec![], "Ready=True", ""),
    ] {
        let children: Vec<Readiness> = children.into_iter().map(child).collect();
        assert!(
            Conditions::new(&mut list, Some(2), at(0))
                .sum_up(&children, failures.clone())
                .changed()
        );
        assert!(!Conditions::new(&mut list, Some(2), at(9)).sum_up(&children, failures).changed());
        let shown: Vec<String> =
            list.iter().map(|it| format!("{}={}", it.type_, it.status)).collect();
        assert_eq!((shown.join(" ").as_str(), row(&list, "Ready")[2]), (expected, message));
    }
}
