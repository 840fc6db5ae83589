//! What a server adds to an object while a feature gate is on.

use super::{
    gates::H2C,
    version::{Gate, Kubernetes, MAX_UNAVAILABLE},
};
use crate::{
    schema::Go,
    value::{Draft, Node},
};

#[inline]
pub(crate) fn add(go: Go, kubernetes: &Kubernetes, draft: &mut Draft<'_>) {
    if go == Go::AppsStatefulSetUpdateStrategy
        && kubernetes.is_on(MAX_UNAVAILABLE) == Some(true)
        && draft.text("type") == "RollingUpdate"
    {
        draft.edit("rollingUpdate", |rolling| rolling.fill("maxUnavailable", Node::Int(1)));
    }
    if go == Go::CorePod && kubernetes.is_on(H2C) == Some(true) {
        add_http_protocols(draft);
    }
}

/// Gives a desired Pod what a gate has added to the stored one, on create or when it was bound.
pub(crate) fn carry<'a>(go: Go, kubernetes: &Kubernetes, pod: &mut Draft<'a>, stored: Node<'a>) {
    let is_on = |gate: Gate| go == Go::CorePod && kubernetes.is_on(gate) == Some(true);
    if is_on(Gate("PodTopologyLabelsAdmission", 35)) && !stored.at("spec.nodeName").is_null() {
        for key in ["topology.kubernetes.io/region", "topology.kubernetes.io/zone"] {
            carry_member(pod, stored, "metadata.labels", key);
        }
    }
    let has_resources = pod.get("spec.resources").entries().iter().any(|it| !it.1.is_zero());
    if is_on(Gate("PodLevelResourcesFixDefaulting", 37)) && has_resources {
        pod.fill_members("spec.resources.requests", stored.at("spec.resources.requests"));
        // A pod-level limit is defaulted where every container has one, and for any huge pages.
        let containers = ["spec.containers", "spec.initContainers"].map(|it| pod.get(it).items());
        for &(key, _) in stored.at("spec.resources.limits").entries() {
            let mut containers = containers.into_iter().flatten();
            let has_limit = |it: &Node<'_>| it.at("resources.limits").member(key).is_some();
            let is_defaulted = if key.starts_with("hugepages-") {
                containers.any(has_limit)
            } else {
                containers.all(has_limit)
            };
            if is_defaulted {
                carry_member(pod, stored, "spec.resources.limits", key);
            }
        }
    }
}

fn carry_member<'a>(draft: &mut Draft<'a>, stored: Node<'a>, map: &'a str, key: &'a str) {
    if let (None, Some(value)) = (draft.get(map).member(key), stored.at(map).member(key)) {
        draft.set_key(map, key, value);
    }
}

/// A Pod gets this default, and a template does not.
fn add_http_protocols(pod: &mut Draft<'_>) {
    const ACTIONS: [&str; 5] = [
        "lifecycle.postStart.httpGet",
        "lifecycle.preStop.httpGet",
        "livenessProbe.httpGet",
        "readinessProbe.httpGet",
        "startupProbe.httpGet",
    ];
    for containers in ["spec.containers", "spec.initContainers"] {
        pod.each(containers, |container| {
            for action in ACTIONS {
                container.edit(action, |action| action.fill("protocol", Node::Str("HTTP1")));
            }
        });
    }
}
