//! Each convention through a whole life, as its specification describes that. Objects are at generation 2.

use becalm_conditions::{State, State::*, readiness};
use serde_json::{Value, json};

use crate::readiness::{and, object, with};

type Life = Vec<(Value, State)>;

fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"] = json!({key: value});
    object
}

fn deleted(mut object: Value) -> (Value, State) {
    object["metadata"]["deletionTimestamp"] = json!("2030-01-01T00:00:00Z");
    (object, Terminating)
}

#[rustfmt::skip]
fn flux() -> Life {
    let release = |words| object("helm.toolkit.fluxcd.io/v2/HelmRelease", json!({}), with(words));
    let other = |words| object("a.example/v1/Thing", json!({}), with(words));
    vec![
        (and(release(""), json!({"status": {"observedGeneration": -1}})), Progressing),
        (release("Ready=Unknown/Progressing@2 Reconciling=True/Progressing@2"), Progressing),
        (release("Ready=False/DependencyNotReady@2"), Progressing),
        (release("Ready=True/InstallSucceeded@2 Released=True/InstallSucceeded@2"), Ready),
        (release("Ready=True@1 Released=True@1"), Progressing),
        (release("Ready=True@2 Released=True@1"), Ready),
        (release("Ready=True@2 Released=True@2 Remediated=True/RollbackSucceeded@1 TestSuccess=False/TestFailed@2"), Ready),
        (release("Ready=False/UpgradeFailed@2 Reconciling=True/ProgressingWithRetry@2"), Progressing),
        (release("Ready=False/UpgradeFailed@2"), Failed),
        (release("Ready=False/RollbackSucceeded@2 Stalled=True/RetriesExceeded@2"), Failed),
        (and(release("Ready=True@2"), json!({"spec": {"suspend": true}})), Suspended),
        deleted(release("Ready=True@2")),
        (other("Ready=True@2 Released=True@1"), Ready),
        (other("Ready=True@2 Stalled=True@1"), Ready),
        (other("Ready=True@2 StorageReady=False@1"), Progressing),
        (other("Ready=True Released=True@1"), Progressing),
        (other("Ready=False@2 Stalled=True@2 Reconciling=True@1"), Failed),
    ]
}

#[rustfmt::skip]
fn gateway() -> Life {
    let entry = |section: &str, words| and(with(words), json!({"parentRef": {"kind": "Gateway", "name": "edge", "sectionName": section}}));
    let route = |sections: &[&str], entries: Vec<Value>| {
        let references: Value = sections.iter().map(|it| json!({"name": "edge", "sectionName": it})).collect();
        object("gateway.networking.k8s.io/v1/HTTPRoute", json!({"parentRefs": references}), json!({"parents": entries}))
    };
    let good = || entry("web", "Accepted=True@2 ResolvedRefs=True@2");
    let old = || entry("gone", "Accepted=False/NoMatchingParent@1");
    let gateway = |words, listener: &str, of_listener| {
        let status = and(with(words), json!({"listeners": [and(with(of_listener), json!({"name": listener}))]}));
        object("gateway.networking.k8s.io/v1/Gateway", json!({"listeners": [{"name": "web"}]}), status)
    };
    let up = "Accepted=True@2 Programmed=True@2";
    let fine = "Accepted=True@2 Programmed=True@2 ResolvedRefs=True@2 Conflicted=False@2";
    let policy = |words| object("a.example/v1/Policy", json!({}), json!({"ancestors": [and(with(words), json!({"ancestorRef": {"name": "edge"}}))]}));
    vec![
        (route(&["web"], vec![]), Progressing),
        (route(&["web"], vec![entry("web", "Accepted=Unknown/Pending@2")]), Progressing),
        (route(&["web"], vec![good()]), Ready),
        (route(&["web"], vec![old(), good()]), Ready),
        (route(&["web"], vec![entry("gone", "Accepted=True@2")]), Progressing),
        (route(&["web"], vec![entry("web", "Accepted=False/NotAllowedByListeners@1"), good()]), Ready),
        (route(&["web"], vec![entry("web", "Accepted=True@1")]), Progressing),
        (route(&["web", "api"], vec![good()]), Progressing),
        (route(&["web"], vec![entry("web", "ResolvedRefs=True@2")]), Progressing),
        (route(&["web"], vec![entry("web", "Accepted=True@2 ResolvedRefs=False/BackendNotFound@2")]), Failed),
        (route(&["web"], vec![entry("web", "Accepted=True@2 PartiallyInvalid=True/UnsupportedValue@2")]), Failed),
        deleted(route(&["web"], vec![good()])),
        (gateway("Accepted=Unknown/Pending Programmed=Unknown/Pending", "web", ""), Progressing),
        (gateway("Accepted=True@2 Programmed=False/AddressNotAssigned@2", "web", fine), Progressing),
        (gateway("Accepted=True@2", "web", fine), Progressing),
        (gateway(up, "web", fine), Ready),
        (gateway(up, "renamed", fine), Progressing),
        (gateway(up, "web", "Accepted=True@2 Conflicted=True/HostnameConflict@2"), Failed),
        (gateway("Accepted=True/ListenersNotValid@2 Programmed=True@2", "web", fine), Failed),
        (object("gateway.networking.k8s.io/v1/GatewayClass", json!({}), with("Accepted=False/InvalidParameters@2")), Failed),
        (object("gateway.networking.k8s.io/v1/ReferenceGrant", json!({}), Value::Null), Ready),
        (policy("Accepted=True@2"), Ready),
        (policy("Accepted=False/Conflicted@2"), Failed),
    ]
}

#[rustfmt::skip]
fn cluster_api() -> Life {
    let cluster = |status| object("cluster.x-k8s.io/v1beta2/Cluster", json!({}), status);
    let at_rest = "Available=True@2 RollingOut=False@2 ScalingUp=False@2 ScalingDown=False@2 Remediating=False@2 WorkerMachinesUpToDate=True@2 Paused=False@2 Deleting=False@2";
    let plane = |count: u8| {
        let status = and(with("Available=True@2"), json!({"replicas": 3, "upToDateReplicas": count}));
        object("a.example/v1/ControlPlane", json!({"replicas": 3}), status)
    };
    vec![
        (cluster(and(with("Available=False/NotAvailable@2"), json!({"phase": "Provisioning"}))), Progressing),
        (cluster(and(with(at_rest), json!({"phase": "Provisioned"}))), Ready),
        (cluster(with("Available=True@1")), Progressing),
        (cluster(with("Available=True@2 RollingOut=True@2")), Progressing),
        (cluster(with("Available=True@2 ScalingDown=True@2")), Progressing),
        (cluster(with("Available=True@2 ControlPlaneMachinesUpToDate=False@2")), Progressing),
        (cluster(and(with(at_rest), json!({"workers": {"desiredReplicas": 3, "upToDateReplicas": 0}}))), Progressing),
        (cluster(and(with("Ready=True"), json!({"v1beta2": with("Available=True@2 RollingOut=True@2")}))), Progressing),
        (cluster(with("Ready=False/WaitingForInfrastructure!Info")), Progressing),
        (cluster(with("Ready=False/CloneFailed!Error")), Failed),
        (cluster(and(with("Ready=True"), json!({"failureReason": "InvalidConfiguration"}))), Failed),
        (cluster(with("Available=True@2 Paused=True@2")), Suspended),
        (annotated(cluster(with(at_rest)), "cluster.x-k8s.io/paused", ""), Suspended),
        (cluster(with("Available=True@2 Deleting=True@2")), Terminating),
        deleted(cluster(with(at_rest))),
        (plane(0), Progressing),
        (plane(3), Ready),
    ]
}

#[rustfmt::skip]
fn knative() -> Life {
    let service = |status| object("serving.knative.dev/v1/Service", json!({}), status);
    let revisions = |ready: &str| and(with("Ready=True"), json!({"latestCreatedRevisionName": "b", "latestReadyRevisionName": ready}));
    let run = |words| object("a.example/v1/TaskRun", json!({}), with(words));
    vec![
        (service(with("Ready=Unknown/RevisionMissing RoutesReady=Unknown")), Progressing),
        (service(revisions("a")), Progressing),
        (service(revisions("b")), Ready),
        (service(and(with("Ready=True"), json!({"observedGeneration": 1}))), Progressing),
        (service(with("Ready=True Active=False/NoTraffic!Info")), Ready),
        (service(with("Ready=False/RevisionMissing")), Failed),
        deleted(service(revisions("b"))),
        (object("a.example/v1/Source", json!({}), with("Ready=True DeadLetterSinkResolved=False!Warning")), Ready),
        (run("Succeeded=Unknown/Running"), Progressing),
        (run("Succeeded=True"), Ready),
        (run("Succeeded=False/TaskRunTimeout"), Failed),
        (run("Succeeded=False/CouldntGetTask"), Failed),
    ]
}

#[rustfmt::skip]
fn crossplane() -> Life {
    let bucket = |words| object("a.example/v1/Bucket", json!({"forProvider": {}}), and(with(words), json!({"atProvider": {"state": "backing-up"}})));
    let claim = |words| object("a.example/v1/Database", json!({}), with(words));
    vec![
        (bucket(""), Progressing),
        (bucket("Synced=True/ReconcileSuccess"), Progressing),
        (bucket("Synced=True/ReconcileSuccess Ready=False/Creating"), Progressing),
        (bucket("Synced=True/ReconcileSuccess@2 Ready=True/Available@2"), Ready),
        (bucket("Synced=True/ReconcileSuccess@1 Ready=True/Available@1"), Progressing),
        (bucket("Synced=True Ready=True AsyncOperation=False/Ongoing"), Progressing),
        (bucket("Synced=True Ready=True LastAsyncOperation=False/AsyncUpdateFailure"), Failed),
        (bucket("Synced=False/ReconcileError Ready=True/Available"), Failed),
        (bucket("Synced=False/ReconcilePaused Ready=True/Available"), Suspended),
        (annotated(bucket("Synced=True Ready=True"), "crossplane.io/paused", "true"), Suspended),
        (bucket("Synced=True Ready=False/Deleting"), Terminating),
        deleted(bucket("Synced=True Ready=True")),
        (claim("Synced=True/ReconcileSuccess Ready=True/Available"), Ready),
        (claim("Synced=False/ReconcilePaused Ready=True/Available"), Suspended),
    ]
}

pub(crate) fn cases() -> Life {
    [flux(), gateway(), cluster_api(), knative(), crossplane()].concat()
}

#[test]
fn each_convention_is_read_through_a_whole_life() {
    for (object, expected) in cases() {
        assert_eq!(readiness(&object).state(), expected, "{}: {object}", readiness(&object));
    }
}
