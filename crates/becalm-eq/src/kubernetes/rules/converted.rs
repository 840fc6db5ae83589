//! Annotations that the server drops or respells, since they stand for fields of another version.

use crate::value::{Draft, Node, parse};

const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";
/// Version 1 of an autoscaler keeps the newer parts of its spec in these, as JSON.
const AUTOSCALER_SPEC: [&str; 2] =
    ["autoscaling.alpha.kubernetes.io/behavior", "autoscaling.alpha.kubernetes.io/metrics"];
/// Version 1 of an autoscaler keeps the newer parts of its status in these annotations.
const AUTOSCALER_STATUS: [&str; 2] = [
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/current-metrics",
];
const INIT_CONTAINERS: [&str; 4] = [
    "pod.alpha.kubernetes.io/init-container-statuses",
    "pod.alpha.kubernetes.io/init-containers",
    "pod.beta.kubernetes.io/init-container-statuses",
    "pod.beta.kubernetes.io/init-containers",
];

fn annotation<'a>(object: Node<'a>, name: &str) -> Node<'a> {
    object.at("metadata.annotations").member(name).unwrap_or(Node::Null)
}

/// Sets an annotation, or removes it if the value is null.
fn annotate<'a>(object: &mut Draft<'a>, name: &'a str, value: Node<'a>) {
    if annotation(object.node, name) != value {
        object.set_key("metadata.annotations", name, value);
        if object.get("metadata.annotations").is_zero() {
            object.remove("metadata.annotations");
        }
    }
}

fn remove_all(object: &mut Draft<'_>, names: &[&'static str]) {
    if object.has("metadata.annotations") {
        names.iter().for_each(|name| annotate(object, name, Node::Null));
    }
}

pub(super) fn deployment(deployment: &mut Draft<'_>) {
    if let Ok(revision) = annotation(deployment.node, ROLLBACK_TO).text().parse::<i64>() {
        let text = deployment.arena.alloc_str(&revision.to_string());
        annotate(deployment, ROLLBACK_TO, Node::Str(text));
    }
}

pub(super) fn pod_or_template(pod: &mut Draft<'_>) {
    remove_all(pod, &INIT_CONTAINERS);
}

pub(super) fn autoscaler_v2(autoscaler: &mut Draft<'_>) {
    remove_all(autoscaler, &AUTOSCALER_SPEC);
    remove_all(autoscaler, &AUTOSCALER_STATUS);
}

pub(super) fn autoscaler_v1<'a>(autoscaler: &mut Draft<'a>, stored: Node<'a>) {
    for name in AUTOSCALER_STATUS {
        annotate(autoscaler, name, annotation(stored, name));
    }
    for name in AUTOSCALER_SPEC {
        let arena = autoscaler.arena;
        let read =
            |object| parse(arena, annotation(object, name).text()).filter(|it| !it.is_zero());
        match read(autoscaler.node) {
            None => annotate(autoscaler, name, Node::Null),
            wanted if wanted == read(stored) => {
                annotate(autoscaler, name, annotation(stored, name))
            }
            Some(_) => {}
        }
    }
}
