//! What the admission plugins of a default cluster add to a Pod when it is created.

use crate::{
    fieldpath::FieldPath,
    value::{Draft, Node},
};

const TOKEN_VOLUME: &str = "kube-api-access-";
const APP_ARMOR: &str = "container.apparmor.security.beta.kubernetes.io/";
const LIMIT_RANGER: &str = "kubernetes.io/limit-ranger";

/// Gives a desired Pod those additions of the stored one that can be told by their names.
pub(super) fn carry_into_pod<'a>(pod: &mut Draft<'a>, stored: Node<'a>) {
    let is_token = |item: &&Node<'_>| item.at("name").text().starts_with(TOKEN_VOLUME);
    let carry = |holder: &mut Draft<'a>, list: &'a str, old: Node<'a>| {
        let mut items = holder.get(list).items().to_vec();
        if let (false, Some(token)) =
            (items.iter().any(|it| is_token(&it)), old.at(list).items().iter().find(is_token))
        {
            items.push(*token);
            holder.set(list, holder.list(&items));
        }
    };
    if pod.get("spec.automountServiceAccountToken") != Node::Bool(false) {
        carry(pod, "spec.volumes", stored);
        for list in ["spec.containers", "spec.initContainers"] {
            let mut old = stored.at(list).items().iter().copied();
            pod.each(list, |container| {
                carry(container, "volumeMounts", old.next().unwrap_or(Node::Null))
            });
        }
    }
    for &(key, value) in stored.at("metadata.annotations").entries() {
        if (key == LIMIT_RANGER || key.starts_with(APP_ARMOR))
            && pod.get("metadata.annotations").member(key).is_none()
        {
            pod.set_key("metadata.annotations", key, value);
        }
    }
}

/// Whether a stored Pod may have this field from another object, which a comparison cannot see.
pub(super) fn may_be_added_to_pod(path: &FieldPath, stored: Node<'_>) -> bool {
    let is_within = |places: &[&str]| {
        places.iter().any(|place| FieldPath::parse(place).is_ok_and(|it| path.is_within(&it)))
    };
    let has_limit_range = stored.at("metadata.annotations").member(LIMIT_RANGER).is_some();
    let has_runtime_class = !stored.at("spec.runtimeClassName").is_null();
    is_within(&["spec.imagePullSecrets", "spec.priorityClassName"])
        || (has_limit_range
            && is_within(&["spec.containers[*].resources", "spec.initContainers[*].resources"]))
        || (has_runtime_class
            && is_within(&["spec.nodeSelector", "spec.overhead", "spec.tolerations"]))
}
