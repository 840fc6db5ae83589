//! The groups that need only a rule or two each.

use super::Rule;
use crate::{
    schema::Go,
    value::Node::{self, Int, Str},
};

#[inline]
pub(super) fn rule(go: Go) -> Option<Rule> {
    Some(match go {
        Go::AutoscalingV2HPAScalingRules => Rule::gated(&["tolerance"]),
        Go::CertificatesCertificateSigningRequest => Rule {
            unowned: &["spec"],
            ..Rule::update(|request, stored| request.set("spec", stored.at("spec")))
        },
        Go::CoordinationLeaseSpec => Rule::gated(&["preferredHolder", "strategy"]),
        Go::DiscoveryEndpoint => {
            Rule::defaults(&[], |endpoint| endpoint.remove("deprecatedTopology"))
        }
        Go::NetworkingNetworkPolicySpec => Rule::defaults(&["policyTypes"], |spec| {
            const BOTH: &[Node<'static>] = &[Str("Ingress"), Str("Egress")];
            spec.fill(
                "policyTypes",
                Node::list(if spec.has("egress") { BOTH } else { &BOTH[..1] }),
            );
        }),
        Go::RbacSubject => Rule::defaults(&[], |subject| {
            if matches!(subject.text("kind"), "User" | "Group") {
                subject.fill("apiGroup", Str("rbac.authorization.k8s.io"));
            }
        }),
        Go::ResourceExactDeviceRequest | Go::ResourceDeviceSubRequest => Rule {
            gated: &["capacity", "tolerations"],
            ..Rule::defaults(&["count"], |request| {
                if request.text("allocationMode") == "ExactCount" {
                    request.fill("count", Int(1));
                }
            })
        },
        Go::ResourceDeviceConstraint => Rule::gated(&["distinctAttribute"]),
        Go::ResourceDeviceClassSpec => Rule::gated(&["extendedResourceName"]),
        Go::ResourceResourceSliceSpec => Rule::gated(&["perDeviceNodeSelection", "sharedCounters"]),
        Go::ResourceDeviceCapacity => Rule::gated(&["requestPolicy"]),
        Go::ResourceDevice => Rule::gated(&[
            "allNodes",
            "allowMultipleAllocations",
            "bindingConditions",
            "bindingFailureConditions",
            "bindsToNode",
            "consumesCounters",
            "nodeName",
            "nodeSelector",
            "taints",
        ]),
        Go::StorageCSIDriverSpec => Rule::gated(&["nodeAllocatableUpdatePeriodSeconds"]),
        _ => return None,
    })
}
