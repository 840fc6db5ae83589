//! Pods and pod templates.

use std::collections::BTreeSet;

use super::{Feature, Rule, image::default_pull_policy};
use crate::{
    schema::Go,
    value::{
        Draft,
        Node::{self, Bool, Int, Str},
    },
};

const CONTAINER_LISTS: [&str; 2] = ["spec.containers", "spec.initContainers"];
const AUTOMATIC_TOLERATIONS: [&str; 2] =
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

const STOP_SIGNAL: Feature = Feature {
    name: "stopSignal",
    is_used: |container| !container.at("lifecycle.stopSignal").is_null(),
    drop: |container| {
        let is_alone = container.get("lifecycle").entries().len() == 1;
        container.remove(if is_alone { "lifecycle" } else { "lifecycle.stopSignal" });
    },
};
const POD_FEATURES: [Feature; 2] = [
    Feature {
        name: "containers[*].restartPolicy",
        is_used: |spec| any_item_has(spec.at("containers"), "restartPolicy"),
        drop: |spec| spec.each("containers", |container| container.remove("restartPolicy")),
    },
    Feature {
        name: "volumes[*].image",
        is_used: |spec| any_item_has(spec.at("volumes"), "image"),
        drop: drop_image_volumes,
    },
];

#[inline]
pub(super) fn rule(go: Go) -> Option<Rule> {
    Some(match go {
        Go::CoreContainer | Go::CoreEphemeralContainer => Rule {
            gated: &["restartPolicyRules"],
            features: &[STOP_SIGNAL],
            ..Rule::defaults(&["imagePullPolicy"], |container| {
                pull_policy(container, "image", "imagePullPolicy")
            })
        },
        Go::CoreImageVolumeSource => {
            Rule::defaults(&[], |source| pull_policy(source, "reference", "pullPolicy"))
        }
        Go::CoreVolume => Rule::defaults(&["emptyDir"], volume),

        Go::CoreEnvVarSource => Rule::gated(&["fileKeyRef"]),
        Go::CoreVolumeProjection => Rule::gated(&["clusterTrustBundle", "podCertificate"]),
        Go::CorePodSpec => Rule {
            gated: &["hostnameOverride"],
            features: &POD_FEATURES,
            ..Rule::defaults(&[], service_account)
        },
        Go::CorePod => Rule {
            update: admit,
            assigned: &["spec.nodeName", "spec.serviceAccount", "spec.serviceAccountName"],
            ..Rule::defaults(&[], pod)
        },
        _ => return None,
    })
}

fn pull_policy(draft: &mut Draft<'_>, image: &str, policy: &'static str) {
    if !draft.has(policy) {
        draft.set(policy, Str(default_pull_policy(draft.text(image))));
    }
}

fn volume(volume: &mut Draft<'_>) {
    if volume.node.entries().iter().all(|(name, _)| *name == "name") {
        volume.set("emptyDir", Node::EMPTY);
    }
}

fn any_item_has(list: Node<'_>, field: &str) -> bool {
    list.items().iter().any(|item| item.member(field).is_some())
}

fn drop_image_volumes(spec: &mut Draft<'_>) {
    let volumes = spec.get("volumes").items().iter();
    let dropped: BTreeSet<&str> = volumes
        .filter(|volume| volume.member("image").is_some())
        .map(|volume| volume.at("name").text())
        .collect();
    let is_kept = |item: &Node<'_>| !dropped.contains(item.at("name").text());
    spec.retain("volumes", is_kept);
    for containers in ["containers", "initContainers", "ephemeralContainers"] {
        spec.each(containers, |container| container.retain("volumeMounts", is_kept));
    }
}

fn service_account(spec: &mut Draft<'_>) {
    spec.fill("serviceAccountName", spec.get("serviceAccount"));
    spec.set("serviceAccount", spec.get("serviceAccountName"));
}

/// The defaults that a Pod has and a template has not.
fn pod(pod: &mut Draft<'_>) {
    let host_network = pod.get("spec.hostNetwork") == Bool(true);
    for containers in CONTAINER_LISTS {
        pod.each(containers, |container| {
            container.fill_members("resources.requests", container.get("resources.limits"));
            if host_network {
                container.each("ports", |port| port.fill("hostPort", port.get("containerPort")));
            }
        });
    }
    if matches!(pod.get("spec.terminationGracePeriodSeconds"), Int(..0)) {
        pod.set("spec.terminationGracePeriodSeconds", Int(1));
    }
}

/// The admission plugins that also run on an update.
fn admit<'a>(pod: &mut Draft<'a>, stored: Node<'a>) {
    for path in ["spec.priority", "spec.preemptionPolicy"] {
        pod.fill(path, stored.at(path));
    }
    // Pod-level requests default to sums over the containers, and cannot change afterwards.
    if pod.has("spec.resources.limits") {
        pod.fill_members("spec.resources.requests", stored.at("spec.resources.requests"));
    }
    for key in AUTOMATIC_TOLERATIONS {
        let mut tolerations = pod.get("spec.tolerations").items().to_vec();
        let covers = |toleration: &Node<'_>| {
            ["", key].contains(&toleration.at("key").text())
                && ["", "NoExecute"].contains(&toleration.at("effect").text())
        };
        if !tolerations.iter().any(covers) {
            let added = [
                ("effect", Str("NoExecute")),
                ("key", Str(key)),
                ("operator", Str("Exists")),
                ("tolerationSeconds", Int(300)),
            ];
            tolerations.push(Node::map(pod.arena.alloc(added)));
            pod.set("spec.tolerations", pod.list(&tolerations));
        }
    }
}
