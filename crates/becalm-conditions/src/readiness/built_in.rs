//! Finds the rule of a built-in kind, and holds the short ones.

use serde_json::{Value, json};

use super::{
    Readiness, State,
    json::{Condition, count, items, number, text_of},
    pods, progressing, ready, storage, suspended, unknown, unseen, workloads,
};
use crate::rollout;

/// Whether the kind works as soon as it is stored.
fn has_nothing_to_wait_for(group: &str, kind: &str) -> bool {
    match group.strip_suffix(".k8s.io").unwrap_or(group) {
        "" => matches!(
            kind,
            "ConfigMap"
                | "Endpoints"
                | "Event"
                | "LimitRange"
                | "PodTemplate"
                | "Secret"
                | "ServiceAccount"
        ),
        "apps" => kind == "ControllerRevision",
        "certificates" => kind == "ClusterTrustBundle",
        "networking" => matches!(kind, "IPAddress" | "IngressClass" | "NetworkPolicy"),
        "resource" => kind != "ResourceClaim",
        "storage" => kind != "VolumeAttachment",
        "admissionregistration"
        | "coordination"
        | "discovery"
        | "events"
        | "flowcontrol.apiserver"
        | "node"
        | "rbac.authorization"
        | "scheduling" => group.ends_with(".k8s.io"),
        _ => false,
    }
}

/// Whether a status that names an older generation is about this one all the same. The controller of a
/// disruption budget does not move the generation on when it fails.
pub(super) fn reports_without_a_generation(group: &str, kind: &str, object: &Value) -> bool {
    has_nothing_to_wait_for(group, kind)
        || ((group, kind) == ("policy", "PodDisruptionBudget")
            && Condition::of(object, "DisruptionAllowed").reason() == "SyncFailed")
}

pub(super) fn judge(group: &str, kind: &str, object: &Value) -> Option<Readiness> {
    let status = &object["status"];
    let once = |is_there: bool, reason: &str, what: &str| match is_there {
        true => ready(reason, format!("it is {what}")),
        false => progressing("Pending", format!("it is not {what} yet")),
    };
    Some(match (group, kind) {
        ("apps", "Deployment") => workloads::deployment(object),
        ("apps", "StatefulSet") => workloads::stateful_set(object),
        ("apps", "DaemonSet") => workloads::daemon_set(object),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => workloads::replica_set(object),
        ("batch", "Job") => workloads::job(object),
        ("batch", "CronJob") => workloads::cron_job(object),
        ("", "Pod") => pods::pod(object),
        ("", "PersistentVolumeClaim") => storage::claim(object),
        ("", "PersistentVolume") => storage::volume(object),
        ("", "Service") if object["spec"]["type"] != "LoadBalancer" => ready("Exists", "it exists"),
        ("", "Service") | ("networking.k8s.io", "Ingress") => address(object, kind),
        ("", "Namespace") if status["phase"] == "Terminating" => {
            Readiness::new(State::Terminating, "Terminating", "it is being deleted")
        }
        ("", "Namespace") => once(status["phase"] == "Active", "Active", "active"),
        ("", "Node") => node(object),
        ("", "ResourceQuota") => {
            once(status["hard"] == object["spec"]["hard"], "Enforced", "enforced")
        }
        ("autoscaling", "HorizontalPodAutoscaler") => autoscaler(object),
        ("policy", "PodDisruptionBudget") => budget(object),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(object),
        ("apiregistration.k8s.io", "APIService") => by_condition(object, "Available"),
        ("networking.k8s.io", "ServiceCIDR") => by_condition(object, "Ready"),
        ("certificates.k8s.io", "CertificateSigningRequest") => {
            let refusal = ["Denied", "Failed"]
                .map(|it| Condition::of(object, it))
                .into_iter()
                .find(|it| it.is(true));
            let issued = || once(status["certificate"].is_string(), "Issued", "issued");
            refusal.map_or_else(issued, |refusal| refusal.says(State::Failed, "it was refused"))
        }
        ("certificates.k8s.io", "PodCertificateRequest") => {
            let refusal = ["Denied", "Failed"].iter().find_map(|it| rollout::holding(object, it));
            refusal.map_or_else(
                || by_condition(object, "Issued"),
                |it| Condition(it).says(State::Failed, "it was refused"),
            )
        }
        ("resource.k8s.io", "ResourceClaim") => {
            once(status["allocation"].is_object(), "Allocated", "allocated")
        }
        ("storage.k8s.io", "VolumeAttachment") => {
            once(status["attached"] == true, "Attached", "attached")
        }
        _ if has_nothing_to_wait_for(group, kind) => ready("Exists", "it exists"),
        _ => return None,
    })
}

fn by_condition(object: &Value, type_: &str) -> Readiness {
    let condition = Condition::of(object, type_);
    let word = type_.to_lowercase();
    match condition.is(true) {
        true => ready(type_, format!("it is {word}")),
        false => condition.says(State::Progressing, &format!("it is not {word} yet")),
    }
}

fn address(object: &Value, kind: &str) -> Readiness {
    let entries = items(&object["status"]["loadBalancer"]["ingress"]);
    let mut addresses =
        entries.flat_map(|entry| [text_of(&entry["hostname"]), text_of(&entry["ip"])]);
    match addresses.find(|address| !address.is_empty()) {
        Some(address) => ready("HasAddress", format!("it has the address {address}")),
        None if kind == "Ingress" => {
            unknown("NoAddress", "it has no address, and some controllers never write one")
        }
        None => progressing("NoAddress", "its load balancer has no address yet"),
    }
}

fn node(object: &Value) -> Readiness {
    let condition = Condition::of(object, "Ready");
    if condition.0["status"] == "Unknown" {
        condition.says(State::Unknown, "its kubelet is silent")
    } else if condition.is(true) && object["spec"]["unschedulable"] == true {
        suspended("Cordoned", "it takes no new pods")
    } else {
        by_condition(object, "Ready")
    }
}

fn autoscaler(object: &Value) -> Readiness {
    // autoscaling/v1 has its conditions in an annotation.
    let annotation =
        text_of(&object["metadata"]["annotations"]["autoscaling.alpha.kubernetes.io/conditions"]);
    let converted = serde_json::from_str(annotation)
        .ok()
        .map(|list: Value| json!({"status": {"conditions": list}}));
    let [able, active] = ["AbleToScale", "ScalingActive"]
        .map(|it| Condition::of(converted.as_ref().unwrap_or(object), it));
    match active.reason() {
        _ if able.is(false) && !able.reason().starts_with("Backoff") => {
            able.says(State::Failed, "it cannot scale")
        }
        _ if active.is(true) && (able.is(true) || able.is(false)) => {
            ready("Active", "it is scaling")
        }
        "ScalingDisabled" => active.says(State::Suspended, "its target has no replicas"),
        "AmbiguousSelector" | "InvalidMetricSourceType" | "InvalidSelector" => {
            active.says(State::Failed, "it cannot scale")
        }
        // New pods have no metrics for a while.
        _ => active.says(State::Progressing, "it has no metrics yet"),
    }
}

fn budget(object: &Value) -> Readiness {
    let status = &object["status"];
    let allowed = Condition::of(object, "DisruptionAllowed");
    let healthy = count(&status["currentHealthy"]);
    let needed = count(&status["desiredHealthy"]);
    let message = format!("{healthy} pods are healthy, and it needs {needed}");
    match number(&status["observedGeneration"]) {
        _ if allowed.reason() == "SyncFailed" => {
            allowed.says(State::Failed, "it cannot count its pods")
        }
        None => unseen(object),
        Some(_) if needed < 0 || healthy < needed => progressing("InsufficientPods", message),
        Some(_) => ready("SufficientPods", message),
    }
}

fn definition(object: &Value) -> Readiness {
    let names = Condition::of(object, "NamesAccepted");
    let schema = Condition::of(object, "NonStructuralSchema");
    if Condition::of(object, "Terminating").is(true) {
        Readiness::new(State::Terminating, "Terminating", "it is being deleted")
    } else if names.is(false) {
        names.says(State::Failed, "its names are taken")
    } else if schema.is(true) {
        schema.says(State::Failed, "its schema is not structural")
    } else {
        by_condition(object, "Established")
    }
}
