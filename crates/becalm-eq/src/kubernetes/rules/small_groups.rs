//! The groups that need only a rule or two each.

use super::Rule;
use crate::{
    schema::Go,
    value::{
        Draft,
        Node::{self, Int, Str},
    },
};

/// Version 1 keeps the newer fields of an autoscaler in these, so every conversion drops them.
const CONVERSION_ANNOTATIONS: [&str; 4] = [
    "autoscaling.alpha.kubernetes.io/behavior",
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/current-metrics",
    "autoscaling.alpha.kubernetes.io/metrics",
];

#[inline]
pub(super) fn rule(go: Go) -> Option<Rule> {
    Some(match go {
        Go::AutoscalingV2HorizontalPodAutoscaler => Rule::defaults(&[], |autoscaler| {
            for name in CONVERSION_ANNOTATIONS {
                remove_annotation(autoscaler, name);
            }
        }),
        Go::ResourceResourceSlice => Rule::update(keep_taint_times),
        Go::CertificatesCertificateSigningRequest => Rule {
            unowned: &["spec"],
            ..Rule::update(|request, stored| request.set("spec", stored.at("spec")))
        },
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
        Go::ResourceExactDeviceRequest | Go::ResourceDeviceSubRequest => {
            Rule::defaults(&["count"], |request| {
                if request.text("allocationMode") == "ExactCount" {
                    request.fill("count", Int(1));
                }
            })
        }
        _ => return None,
    })
}

fn remove_annotation<'a>(object: &mut Draft<'a>, name: &'a str) {
    match object.get("metadata.annotations").entries() {
        [(only, _)] if *only == name => object.remove("metadata.annotations"),
        all if all.iter().any(|(key, _)| *key == name) => {
            object.set_key("metadata.annotations", name, Node::Null)
        }
        _ => {}
    }
}

/// A taint's `timeAdded` defaults to the time of each write, which is no reason for another.
fn keep_taint_times<'a>(slice: &mut Draft<'a>, stored: Node<'a>) {
    let mut old_devices = stored.at("spec.devices").items().iter();
    slice.each("spec.devices", |device| {
        let mut old_taints =
            old_devices.next().map_or(&[][..], |old| old.at("taints").items()).iter();
        device.each("taints", |taint| {
            taint
                .fill("timeAdded", old_taints.next().map_or(Node::Null, |old| old.at("timeAdded")));
        });
    });
}
