//! Which fields no update can change. Wording alone cannot tell: a stale uid is "immutable" too.

use becalm_eq::{Change, ChangeKind, FieldPath};

use crate::model::Target;

fn table(target: &Target) -> &'static [&'static str] {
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

/// The parts that an update can change, of a `spec` that the server refuses as a whole.
fn exceptions(target: &Target) -> &'static [&'static str] {
    match (target.group(), target.kind()) {
        ("", "Pod") => &["spec.containers[*].image", "spec.initContainers[*].image"],
        ("", "PersistentVolume") => &[
            "spec.accessModes",
            "spec.capacity",
            "spec.claimRef",
            "spec.mountOptions",
            "spec.persistentVolumeReclaimPolicy",
            "spec.storageClassName",
        ],
        ("apps", "StatefulSet") => &[
            "spec.minReadySeconds",
            "spec.ordinals",
            "spec.persistentVolumeClaimRetentionPolicy",
            "spec.replicas",
            "spec.template",
            "spec.updateStrategy",
        ],
        _ => &[],
    }
}

/// Fields that the server blames when another one has changed, or that it names wrongly.
fn aliases(target: &Target) -> &'static [(&'static str, &'static str)] {
    match (target.group(), target.kind()) {
        ("", "PersistentVolume") => {
            &[("nodeAffinity", "spec.nodeAffinity"), ("volumeMode", "spec.volumeMode")]
        }
        ("", "Service") => {
            &[("spec.clusterIPs", "spec.type"), ("spec.ipFamilyPolicy", "spec.selector")]
        }
        // The server writes the key of an annotation without brackets.
        ("", "PersistentVolumeClaim") => &[("metadata.annotations", "metadata.annotations")],
        ("storage.k8s.io", "CSIDriver") => &[("spec.attachedRequired", "spec.attachRequired")],
        ("storage.k8s.io", "CSINode") => &[("CSINodeDriver", "spec.drivers")],
        _ => &[],
    }
}

fn parse(paths: &[&str]) -> Vec<FieldPath> {
    paths.iter().filter_map(|path| path.parse().ok()).collect()
}

/// The fields that are known to be immutable.
pub(crate) fn paths(target: &Target) -> Vec<FieldPath> {
    parse(table(target))
}

pub(crate) fn mutable_paths(target: &Target) -> Vec<FieldPath> {
    parse(exceptions(target))
}

/// The fields that the server may mean when it blames this one.
pub(crate) fn meanings(target: &Target, blamed: FieldPath) -> Vec<FieldPath> {
    let is_meant = |named: &str| named.parse().is_ok_and(|named| blamed.is_within(&named));
    let others = aliases(target).iter().filter(|(named, _)| is_meant(named));
    let mut paths: Vec<FieldPath> = others.filter_map(|(_, meant)| meant.parse().ok()).collect();
    paths.push(blamed);
    paths
}

/// Whether a change cannot be admission's doing. Admission may add a label to a workload's
/// selector. It would not take one out, since the workload would then adopt other pods.
pub(crate) fn is_never_admissions(target: &Target, change: &Change) -> bool {
    let labels = FieldPath::default().field("spec").field("selector").field("matchLabels");
    target.group() == "apps"
        && change.kind() == ChangeKind::Added
        && change.field_path().is_within(&labels)
}

/// Whether the path is in a workload's selector. That is immutable whatever the rest of the object
/// says.
pub(crate) fn is_selector(target: &Target, path: &FieldPath) -> bool {
    target.group() == "apps"
        && path.is_within(&FieldPath::default().field("spec").field("selector"))
}

/// The paths of the table that an update of this object can change after all.
pub(crate) fn usually_mutable(target: &Target, desired: &serde_json::Value) -> Vec<FieldPath> {
    parse(match (target.group(), target.kind()) {
        ("", "ConfigMap" | "Secret") if desired["immutable"] != true => &["binaryData", "data"],
        ("", "PersistentVolumeClaim") => &["spec.resources"],
        _ => &[],
    })
}
