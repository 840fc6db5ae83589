//! Which deletions lose stored data, directly or through the garbage collector.

use serde_json::Value;

use crate::model::{
    Target,
    object::{Object, items},
};

/// Whether the object is itself the data, or takes it along whatever the propagation policy.
pub(crate) fn is_data(target: &Target) -> bool {
    matches!(
        (target.group(), target.kind()),
        ("", "PersistentVolumeClaim" | "PersistentVolume" | "Namespace")
            | ("apiextensions.k8s.io", "CustomResourceDefinition")
            | ("snapshot.storage.k8s.io", "VolumeSnapshot" | "VolumeSnapshotContent")
    )
}

pub(crate) fn is_stateful_set(target: &Target) -> bool {
    (target.group(), target.kind()) == ("apps", "StatefulSet")
}

fn has_claim_templates(set: &Value) -> bool {
    items(&set["spec"]["volumeClaimTemplates"]).next().is_some()
}

fn deletes_claims(set: &Value, when: &str) -> bool {
    set["spec"]["persistentVolumeClaimRetentionPolicy"][when] == "Delete"
}

/// Whether the object's own policy hands its claims to the collector.
pub(crate) fn takes_claims_along(target: &Target, live: &Value) -> bool {
    is_stateful_set(target) && has_claim_templates(live) && deletes_claims(live, "whenDeleted")
}

/// Whether the replacement would scale away pods whose claims are then deleted.
pub(crate) fn scales_claims_away(target: &Target, live: &Value, replacement: &Value) -> bool {
    let ordinals = |set: &Value| {
        let start = set["spec"]["ordinals"]["start"].as_i64().unwrap_or(0);
        (start, start.saturating_add(set["spec"]["replicas"].as_i64().unwrap_or(1)))
    };
    let old = ordinals(live);
    let new = ordinals(replacement);
    is_stateful_set(target)
        && has_claim_templates(live)
        && [live, replacement].iter().any(|set| deletes_claims(set, "whenScaled"))
        && old.0 < old.1
        && (new.0 > old.0 || new.1 < old.1)
}

/// Whether the object alone shows that data would go with it.
pub(crate) fn shows_data(target: &Target, object: &dyn Object) -> bool {
    is_data(target) || (is_stateful_set(target) && takes_claims_along(target, &object.to_json()))
}

/// The URLs of the lists of all the data that the object could own. A Pod's claims are ephemeral, and a
/// StatefulSet has only those of its templates.
pub(crate) fn lists_of_ownable_data(target: &Target, live: &Value) -> Vec<String> {
    const SNAPSHOTS: &str = "/apis/snapshot.storage.k8s.io/v1";
    match target.namespace() {
        _ if (target.group(), target.kind()) == ("", "Pod") => Vec::new(),
        _ if is_stateful_set(target) && !has_claim_templates(live) => Vec::new(),
        Some(namespace) => vec![
            format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims"),
            format!("{SNAPSHOTS}/namespaces/{namespace}/volumesnapshots"),
        ],
        None => vec![
            "/api/v1/namespaces".into(),
            "/api/v1/persistentvolumeclaims".into(),
            "/api/v1/persistentvolumes".into(),
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions".into(),
            format!("{SNAPSHOTS}/volumesnapshots"),
            format!("{SNAPSHOTS}/volumesnapshotcontents"),
        ],
    }
}

/// Whether this owner reference is to a Pod, whose claims are meant to go with it.
pub(crate) fn is_ephemeral_owner(reference: &Value) -> bool {
    reference["apiVersion"] == "v1" && reference["kind"] == "Pod"
}
