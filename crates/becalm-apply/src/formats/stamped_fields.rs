//! The fields whose values make up part B of a stamp in format 1, in their order.
//!
//! They were the immutable fields when the format was made. The list may never change: one more path
//! would void the stamp of every object of its kind.

use crate::model::Target;

pub(super) fn of(target: &Target) -> &'static [&'static str] {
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
