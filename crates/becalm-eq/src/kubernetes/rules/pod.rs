//! Pods and pod templates.

use super::{Rule, admitted, converted, image::default_pull_policy};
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

#[inline]
pub(super) fn rule(go: Go) -> Option<Rule> {
    Some(match go {
        Go::CoreContainer | Go::CoreEphemeralContainer => {
            Rule::defaults(&["imagePullPolicy"], |container| {
                pull_policy(container, "image", "imagePullPolicy")
            })
        }
        Go::CoreImageVolumeSource => {
            Rule::defaults(&[], |source| pull_policy(source, "reference", "pullPolicy"))
        }
        Go::CoreVolume => Rule::defaults(&["emptyDir"], volume),
        Go::CorePodTemplateSpec => {
            Rule { is_template: true, ..Rule::defaults(&[], converted::pod_or_template) }
        }
        Go::CorePodSpec => Rule::defaults(&[], service_account),
        Go::CorePod => Rule {
            update: admit,
            assigned: &["spec.nodeName", "spec.serviceAccount", "spec.serviceAccountName"],
            generated: admitted::carry_into_pod,
            may_be_admitted: admitted::may_be_added_to_pod,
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

fn service_account(spec: &mut Draft<'_>) {
    spec.fill("serviceAccountName", spec.get("serviceAccount"));
    spec.set("serviceAccount", spec.get("serviceAccountName"));
}

/// The defaults that a Pod has and a template has not.
fn pod(pod: &mut Draft<'_>) {
    converted::pod_or_template(pod);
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
