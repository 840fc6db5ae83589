//! What a server drops while a feature gate is off, unless the stored object already uses it.

use std::collections::BTreeSet;

use super::version::{Gate, Kubernetes, MAX_UNAVAILABLE};
use crate::{
    schema::Go,
    value::{Draft, Node},
};

/// Stands for a gate that is off by default in every known version.
const LATER: u32 = u32::MAX;

const ATTRIBUTES: Gate = Gate("VolumeAttributesClass", 34);
const BINDING: Gate = Gate("DRADeviceBindingConditions", 36);
const CAPACITY: Gate = Gate("DRAConsumableCapacity", 36);
const CLAIMS: Gate = Gate("DynamicResourceAllocation", 34);
const ELECTION: Gate = Gate("CoordinatedLeaderElection", LATER);
const FILE_OWNERS: Gate = Gate("AtomicWriteVolumeUserFields", LATER);
pub(super) const H2C: Gate = Gate("H2CContainerProbe", LATER);
const LABEL_KEYS: Gate = Gate("MatchLabelKeysInPodAffinity", 31);
const PARTITIONS: Gate = Gate("DRAPartitionableDevices", 36);
const RESTARTS: Gate = Gate("ContainerRestartRules", 35);
const TAINTS: Gate = Gate("DRADeviceTaints", 36);
const WORKLOADS: Gate = Gate("GenericWorkload", LATER);

type Usage = fn(Node<'_>) -> bool;
type Removal = fn(&mut Draft<'_>);

pub(crate) struct Feature {
    pub(crate) gate: Gate,
    /// The field's path in its struct, unless the feature is irregular.
    pub(crate) name: &'static str,
    /// Whether the field lies in an atomic value, so that adding it changes no field set.
    pub(crate) is_unowned: bool,
    /// The first minor version that drops the field. Earlier ones store it whatever the gate.
    dropped_since: u32,
    irregular: Option<(Usage, Removal)>,
}

const fn field(name: &'static str, gate: Gate) -> Feature {
    Feature { gate, name, is_unowned: false, dropped_since: 0, irregular: None }
}

const fn unowned(name: &'static str, gate: Gate) -> Feature {
    Feature { is_unowned: true, ..field(name, gate) }
}

const fn irregular(name: &'static str, gate: Gate, is_used: Usage, drop: Removal) -> Feature {
    Feature { irregular: Some((is_used, drop)), ..field(name, gate) }
}

impl Feature {
    #[inline]
    pub(crate) fn is_kept_by(&self, kubernetes: &Kubernetes) -> Option<bool> {
        if kubernetes.minor() < self.dropped_since {
            Some(true)
        } else {
            kubernetes.is_on(self.gate)
        }
    }

    pub(crate) fn is_used(&self, value: Node<'_>) -> bool {
        self.irregular.map_or_else(|| !value.at(self.name).is_null(), |(is_used, _)| is_used(value))
    }

    pub(crate) fn drop_from(&self, draft: &mut Draft<'_>) {
        match self.irregular {
            Some((_, drop)) => drop(draft),
            None => draft.remove(self.name),
        }
    }
}

/// The gated fields of a Go type. A row for a whole kind does not apply to templates of that kind.
#[inline]
#[rustfmt::skip]
pub(crate) fn features(go: Go) -> &'static [Feature] {
    match go {
        Go::ApiextensionsCustomResourceDefinitionVersion => const { &[field("selectableFields", Gate("CustomResourceFieldSelectors", 31))] },
        Go::AppsRollingUpdateStatefulSetStrategy => const { &[field("maxUnavailable", MAX_UNAVAILABLE)] },
        Go::AutoscalingV2HPAScalingRules => const { &[field("tolerance", Gate("HPAConfigurableTolerance", 35))] },
        Go::BatchJob => const { &[
            field("spec.managedBy", Gate("JobManagedBy", 32)),
            field("spec.successPolicy", Gate("JobSuccessPolicy", 31)),
        ] },
        Go::CoordinationLeaseSpec => const { &[field("preferredHolder", ELECTION), field("strategy", ELECTION)] },
        Go::CoreClusterTrustBundleProjection | Go::CoreDownwardAPIVolumeFile | Go::CoreKeyToPath
        | Go::CorePodCertificateProjection | Go::CoreServiceAccountTokenProjection => const { &[unowned("user", FILE_OWNERS)] },
        Go::CoreConfigMapVolumeSource | Go::CoreDownwardAPIVolumeSource | Go::CoreProjectedVolumeSource
        | Go::CoreSecretVolumeSource => const { &[field("defaultUser", FILE_OWNERS)] },
        Go::CoreContainer | Go::CoreEphemeralContainer => const { &[
            field("resizePolicy", Gate("InPlacePodVerticalScaling", 33)),
            field("restartPolicyRules", RESTARTS),
            irregular("stopSignal", Gate("ContainerStopSignals", LATER), has_stop_signal, drop_stop_signal),
        ] },
        Go::CoreEmptyDirVolumeSource => const { &[field("mode", Gate("EmptyDirVolumeMode", LATER))] },
        Go::CoreEnvVarSource => const { &[field("fileKeyRef", Gate("EnvFiles", 35))] },
        Go::CoreGRPCAction => const { &[field("mode", Gate("GRPCContainerProbeTLS", LATER))] },
        Go::CoreHTTPGetAction => const { &[field("protocol", H2C)] },
        Go::CoreNodeSpec => const { &[field("configSource", Gate("DynamicKubeletConfig", LATER))] },
        Go::CorePersistentVolume => const { &[field("spec.volumeAttributesClassName", ATTRIBUTES)] },
        Go::CorePodAffinityTerm => const { &[unowned("matchLabelKeys", LABEL_KEYS), unowned("mismatchLabelKeys", LABEL_KEYS)] },
        Go::CorePodSecurityContext => const { &[
            field("seLinuxChangePolicy", Gate("SELinuxChangePolicy", 33)),
            field("supplementalGroupsPolicy", Gate("SupplementalGroupsPolicy", 33)),
        ] },
        Go::CorePodSpec => const { &[
            field("evictionResponders", Gate("EvictionRequestAPI", LATER)),
            field("hostUsers", Gate("UserNamespacesSupport", 33)),
            field("hostnameOverride", Gate("HostnameOverride", 35)),
            field("resourceClaims", CLAIMS),
            field("resources", Gate("PodLevelResources", 34)),
            field("schedulingGroup", WORKLOADS),
            field("workloadRef", WORKLOADS),
            irregular("containers[*].restartPolicy", RESTARTS, has_restart_policies, drop_restart_policies),
            irregular("volumes[*].image", Gate("ImageVolume", 35), has_image_volumes, drop_image_volumes),
        ] },
        Go::CoreResourceRequirements => const { &[field("claims", CLAIMS)] },
        Go::CoreSecurityContext => const { &[irregular("procMount", Gate("ProcMountType", 33), unmasks_proc, mask_proc)] },
        Go::CoreServiceSpec => const { &[field("trafficDistribution", Gate("ServiceTrafficDistribution", 31))] },
        Go::CoreVolumeMount => const { &[
            field("bindMountOptions", Gate("VolumeBindMountOptions", LATER)),
            field("recursiveReadOnly", Gate("RecursiveReadOnlyMounts", 31)),
        ] },
        Go::CoreVolumeProjection => const { &[
            unowned("clusterTrustBundle", Gate("ClusterTrustBundleProjection", 37)),
            unowned("podCertificate", Gate("PodCertificateRequest", 37)),
        ] },
        Go::DiscoveryEndpointHints => const { &[unowned("forNodes", Gate("PreferSameTrafficDistribution", 34))] },
        Go::ResourceDevice => const { &[
            unowned("allNodes", PARTITIONS), unowned("consumesCounters", PARTITIONS),
            unowned("nodeName", PARTITIONS), unowned("nodeSelector", PARTITIONS),
            unowned("bindingConditions", BINDING), unowned("bindingFailureConditions", BINDING),
            unowned("bindsToNode", BINDING),
            unowned("allowMultipleAllocations", CAPACITY),
            unowned("taints", TAINTS),
        ] },
        Go::ResourceDeviceCapacity => const { &[unowned("requestPolicy", CAPACITY)] },
        Go::ResourceDeviceClassSpec => const { &[field("extendedResourceName", Gate("DRAExtendedResource", 36))] },
        Go::ResourceDeviceConstraint => const { &[Feature { dropped_since: 35, ..unowned("distinctAttribute", CAPACITY) }] },
        Go::ResourceDeviceSubRequest | Go::ResourceExactDeviceRequest => const { &[
            unowned("capacity", CAPACITY),
            Feature { dropped_since: 35, ..unowned("tolerations", TAINTS) },
        ] },
        Go::ResourceResourceSliceSpec => const { &[field("perDeviceNodeSelection", PARTITIONS), field("sharedCounters", PARTITIONS)] },
        Go::StorageCSIDriverSpec => const { &[field("nodeAllocatableUpdatePeriodSeconds", Gate("MutableCSINodeAllocatableCount", 35))] },
        _ => &[],
    }
}

/// The gated fields that are dropped from an object and not from its template, where the two share
/// a Go type.
pub(crate) fn features_at_the_root(go: Go) -> &'static [Feature] {
    match go {
        Go::CorePersistentVolumeClaim => {
            const { &[field("spec.volumeAttributesClassName", ATTRIBUTES)] }
        }
        _ => &[],
    }
}

fn any_item_has(list: Node<'_>, field: &str) -> bool {
    list.items().iter().any(|item| item.member(field).is_some())
}

fn has_stop_signal(container: Node<'_>) -> bool {
    !container.at("lifecycle.stopSignal").is_null()
}

fn drop_stop_signal(container: &mut Draft<'_>) {
    let is_alone = container.get("lifecycle").entries().len() == 1;
    container.remove(if is_alone { "lifecycle" } else { "lifecycle.stopSignal" });
}

fn has_restart_policies(spec: Node<'_>) -> bool {
    any_item_has(spec.at("containers"), "restartPolicy")
}

fn drop_restart_policies(spec: &mut Draft<'_>) {
    spec.each("containers", |container| container.remove("restartPolicy"));
}

fn unmasks_proc(context: Node<'_>) -> bool {
    matches!(context.at("procMount"), Node::Str(mount) if mount != "Default")
}

fn mask_proc(context: &mut Draft<'_>) {
    context.set("procMount", Node::Str("Default"));
}

fn has_image_volumes(spec: Node<'_>) -> bool {
    any_item_has(spec.at("volumes"), "image")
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
