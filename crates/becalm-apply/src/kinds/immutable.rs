//! Which fields no update can change. Wording alone cannot tell: a stale uid is "immutable" too.

use becalm_eq::Diff;
use kube::core::Status;

use crate::{Target, refusal};

fn immutable_paths(target: &Target) -> &'static [&'static str] {
    match (target.group(), target.kind()) {
        ("", "ConfigMap") => &["binaryData", "data", "immutable"],
        ("", "Node") => &["spec.podCIDR", "spec.podCIDRs", "spec.providerID"],
        ("", "PersistentVolume" | "PersistentVolumeClaim" | "Pod") => &["spec"],
        ("", "ResourceQuota") => &["spec.scopes"],
        ("", "Secret") => &["data", "immutable", "type"],
        ("", "Service") => &[
            "spec.clusterIP",
            "spec.clusterIPs",
            "spec.healthCheckNodePort",
            "spec.ipFamilies",
            "spec.loadBalancerClass",
        ],
        ("apiextensions.k8s.io", "CustomResourceDefinition") => &["spec.names.kind", "spec.scope"],
        ("apps", "ControllerRevision") => &["data"],
        ("apps", "DaemonSet" | "Deployment" | "ReplicaSet") => &["spec.selector"],
        ("apps", "StatefulSet") => &[
            "spec.podManagementPolicy",
            "spec.selector",
            "spec.serviceName",
            "spec.volumeClaimTemplates",
        ],
        ("batch", "Job") => &[
            "spec.backoffLimitPerIndex",
            "spec.completionMode",
            "spec.completions",
            "spec.managedBy",
            "spec.podFailurePolicy",
            "spec.selector",
            "spec.successPolicy",
            "spec.template",
        ],
        ("discovery.k8s.io", "EndpointSlice") => &["addressType"],
        ("networking.k8s.io", "IPAddress") => &["spec.parentRef"],
        ("networking.k8s.io", "IngressClass") => &["spec.controller"],
        ("networking.k8s.io", "ServiceCIDR") => &["spec.cidrs"],
        ("node.k8s.io", "RuntimeClass") => &["handler"],
        ("rbac.authorization.k8s.io", "ClusterRoleBinding" | "RoleBinding") => &["roleRef"],
        ("resource.k8s.io", "ResourceClaim" | "ResourceClaimTemplate") => &["spec"],
        ("resource.k8s.io", "ResourceSlice") => &["spec.driver", "spec.nodeName", "spec.pool.name"],
        ("scheduling.k8s.io", "PriorityClass") => &["preemptionPolicy", "value"],
        ("storage.k8s.io", "CSIDriver") => &["spec.attachRequired", "spec.volumeLifecycleModes"],
        ("storage.k8s.io", "CSIStorageCapacity") => &["nodeTopology", "storageClassName"],
        ("storage.k8s.io", "StorageClass") => {
            &["parameters", "provisioner", "reclaimPolicy", "volumeBindingMode"]
        }
        ("storage.k8s.io", "VolumeAttachment") => &["spec"],
        ("storage.k8s.io", "VolumeAttributesClass") => &["driverName", "parameters"],
        _ => &[],
    }
}

/// The parts of a mostly immutable `spec` that an update can change.
fn is_exception(target: &Target, path: &str) -> bool {
    let is_any = |paths: &[&str]| paths.iter().any(|mutable| is_within(path, mutable));
    match (target.group(), target.kind()) {
        ("", "Pod") => path.ends_with("].image"),
        ("", "PersistentVolume") => is_any(&[
            "spec.accessModes",
            "spec.capacity",
            "spec.claimRef",
            "spec.mountOptions",
            "spec.persistentVolumeReclaimPolicy",
            "spec.storageClassName",
        ]),
        _ => false,
    }
}

/// The changes that are immutable by the table or by the caller's word, and that the server refused.
pub(crate) fn refused_changes(
    target: &Target,
    named: &[String],
    diff: &Diff,
    status: &Status,
) -> Vec<String> {
    let known = immutable_paths(target);
    let is_known_refused = refusal::unchangeable_fields(status)
        .any(|field| known.iter().any(|path| overlap(field, path)));
    // A CRD's rule may give any message, and may sit on any parent of the field.
    let is_refused = |path: &&String| {
        let mut fields = refusal::causes(status).map(|cause| cause.field.as_str());
        fields.any(|field| refusal::is_whole_object(field) || overlap(field, path))
    };
    let paths: Vec<&str> = (known.iter().copied().filter(|_| is_known_refused))
        .chain(named.iter().filter(is_refused).map(String::as_str))
        .collect();
    let changed = diff.changes().iter().map(|change| change.path());
    changed
        .filter(|changed| paths.iter().any(|path| overlap(changed, path)))
        .filter(|changed| !is_exception(target, changed))
        .map(Into::into)
        .collect()
}

/// Whether one path is the other, or leads to it.
pub(crate) fn overlap(a: &str, b: &str) -> bool {
    is_within(a, b) || is_within(b, a)
}

fn is_within(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
