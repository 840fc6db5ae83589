//! What Kubernetes does differently for each kind. No other module tests for a kind, apart from
//! keeping a Secret's values out of sight.

pub(crate) mod allocated;
pub(crate) mod claims;
pub(crate) mod data;
pub(crate) mod held;
pub(crate) mod immutable;
pub(crate) mod siblings;
pub(crate) mod workloads;

use becalm_eq::FieldPath;

use crate::model::Target;

/// Whether Kubernetes' own code validates the kind. A custom one's rules can say anything.
pub(crate) fn is_built_in(target: &Target) -> bool {
    const GROUPS: [&str; 17] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "authentication",
        "authorization",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
        "storagemigration",
    ];
    let group = target.group();
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| GROUPS.contains(&name))
}

/// Whether the object's content dictates its name, so that it is invalid under any other.
pub(crate) fn has_dictated_name(target: &Target) -> bool {
    matches!(
        (target.group(), target.kind()),
        ("apiextensions.k8s.io", "CustomResourceDefinition")
            | ("apiregistration.k8s.io", "APIService")
            | ("networking.k8s.io", "IPAddress")
    )
}

/// Whether the API version is a stable one of a group that neither a CRD nor another server can have.
pub(crate) fn is_in_a_stable_core_group(target: &Target) -> bool {
    let is_reserved =
        !target.group().contains('.') || target.group() == "rbac.authorization.k8s.io";
    is_reserved && !target.resource.version.contains(['a', 'b'])
}

/// Whether the server derives nothing in such an object from its other fields.
pub(crate) fn is_plain_data(target: &Target) -> bool {
    matches!((target.group(), target.kind()), ("", "ConfigMap" | "Secret"))
}

/// The keys that lead to a pod template: in a workload, in a CronJob, and in a PodTemplate.
const POD_TEMPLATES: [&[&str]; 3] =
    [&["spec", "template"], &["spec", "jobTemplate", "spec", "template"], &["template"]];

pub(crate) fn pod_templates() -> [FieldPath; 3] {
    POD_TEMPLATES.map(|keys| keys.iter().fold(FieldPath::default(), |path, key| path.field(key)))
}

fn is_service(target: &Target) -> bool {
    (target.group(), target.kind()) == ("", "Service")
}

/// Whether the cluster adds to such an object in ways that managedFields do not record, and that a
/// create does not show. A Pod gets its node, and that node's labels, when it is bound.
pub(crate) fn is_added_to_later(target: &Target) -> bool {
    (target.group(), target.kind()) == ("", "Pod")
}
