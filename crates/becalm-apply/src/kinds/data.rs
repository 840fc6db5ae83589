//! Which deletions lose stored data, directly or through the garbage collector.

use serde_json::Value;

use crate::model::{Target, object::items};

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
    let (old, new) = (ordinals(live), ordinals(replacement));
    is_stateful_set(target)
        && has_claim_templates(live)
        && [live, replacement].iter().any(|set| deletes_claims(set, "whenScaled"))
        && old.0 < old.1
        && (new.0 > old.0 || new.1 < old.1)
}

/// The URLs of the lists through which the object may own claims: first the owners in between, last
/// the claims. A Pod's claims are ephemeral, and a StatefulSet has only those of its templates.
pub(crate) fn lists_of_dependants(target: &Target, live: &Value) -> Vec<String> {
    let scope = target.namespace().map(|namespace| format!("/namespaces/{namespace}"));
    let list =
        |prefix: &str, plural: &str| format!("{prefix}{}/{plural}", scope.as_deref().unwrap_or(""));
    let claims = list("/api/v1", "persistentvolumeclaims");
    if !super::is_built_in(target) {
        vec![list("/apis/apps/v1", "statefulsets"), claims]
    } else if scope.is_none()
        || target.kind() == "Pod"
        || (is_stateful_set(target) && !has_claim_templates(live))
    {
        Vec::new()
    } else {
        vec![claims]
    }
}

/// Whether the collector would get from `live` to a claim. `lists` are those of
/// [`lists_of_dependants`], where they could be read.
pub(crate) fn owns_claims(live: &Value, lists: &[Option<&Value>]) -> bool {
    let (mut owners, mut has_found) = (vec![&live["metadata"]["uid"]], false);
    for list in lists {
        let all = list.iter().flat_map(|list| items(&list["items"])).map(|item| &item["metadata"]);
        let is_owned = |it: &&Value| {
            items(&it["ownerReferences"]).any(|owner| owners.contains(&&owner["uid"]))
        };
        let owned: Vec<&Value> = all.filter(is_owned).map(|metadata| &metadata["uid"]).collect();
        has_found = !owned.is_empty();
        owners.extend(owned);
    }
    has_found
}
