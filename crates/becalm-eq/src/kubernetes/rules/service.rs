//! Services: defaults by type, and allocated values that survive an update.

use std::collections::{BTreeMap, BTreeSet};

use super::Rule;
use crate::{
    kubernetes::version::Kubernetes,
    schema::Go,
    value::{
        Draft,
        Node::{self, Bool, Int, Null, Str},
    },
};

const AFFINITY_SECONDS: i64 = 10800;

#[inline]
pub(super) fn rule(go: Go) -> Option<Rule> {
    Some(match go {
        Go::CoreServicePort => Rule::defaults(&["targetPort"], |port| {
            if port.get("targetPort").is_zero() {
                port.set("targetPort", port.get("port"));
            }
        }),
        Go::CoreServiceSpec => Rule::defaults(&["internalTrafficPolicy"], defaults),
        Go::CoreService => Rule { turn_dual_stack, ..Rule::update(update) },
        _ => return None,
    })
}

fn update<'a>(service: &mut Draft<'a>, stored: Node<'a>) {
    service.edit("spec", |spec| {
        let stored = stored.at("spec");
        keep_allocations(spec, stored);
        sync_cluster_ips(spec, stored);
        ip_families(spec, stored);
        drop_for_new_type(spec, stored);
    });
}

fn has_cluster_ip(spec: Node<'_>) -> bool {
    spec.at("type").text() != "ExternalName"
}

fn is_balancer(spec: Node<'_>) -> bool {
    spec.at("type").text() == "LoadBalancer"
}

fn has_node_ports(spec: Node<'_>) -> bool {
    spec.at("type").text() == "NodePort" || is_balancer(spec)
}

fn allocates_node_ports(spec: Node<'_>) -> bool {
    has_node_ports(spec)
        && !(is_balancer(spec) && spec.at("allocateLoadBalancerNodePorts") == Bool(false))
}

fn has_health_check(spec: Node<'_>) -> bool {
    is_balancer(spec) && spec.at("externalTrafficPolicy").text() == "Local"
}

fn is_external(spec: Node<'_>) -> bool {
    has_node_ports(spec) || (has_cluster_ip(spec) && !spec.at("externalIPs").is_zero())
}

fn node_ports(spec: Node<'_>) -> BTreeSet<Node<'_>> {
    spec.at("ports").items().iter().filter_map(|port| port.member("nodePort")).collect()
}

fn defaults(spec: &mut Draft<'_>) {
    match spec.text("sessionAffinity") {
        "None" => spec.remove("sessionAffinityConfig"),
        "ClientIP" => {
            spec.fill("sessionAffinityConfig.clientIP.timeoutSeconds", Int(AFFINITY_SECONDS))
        }
        _ => {}
    }
    if is_external(spec.node) {
        spec.fill("externalTrafficPolicy", Str("Cluster"));
    }
    if has_cluster_ip(spec.node) {
        spec.fill("internalTrafficPolicy", Str("Cluster"));
    } else {
        spec.remove("internalTrafficPolicy");
    }
    if is_balancer(spec.node) {
        spec.fill("allocateLoadBalancerNodePorts", Bool(true));
    }
}

fn keep_allocations<'a>(spec: &mut Draft<'a>, stored: Node<'a>) {
    if has_cluster_ip(stored) && has_cluster_ip(spec.node) {
        spec.fill("clusterIP", stored.at("clusterIP"));
        spec.fill("clusterIPs", stored.at("clusterIPs"));
    }
    if allocates_node_ports(stored) && allocates_node_ports(spec.node) {
        let taken = node_ports(spec.node);
        let by_name: BTreeMap<_, _> = stored
            .at("ports")
            .items()
            .iter()
            .map(|port| (port.at("name").text(), port.at("nodePort")))
            .collect();
        spec.each("ports", |port| {
            let free = by_name.get(port.text("name")).filter(|number| !taken.contains(number));
            port.fill("nodePort", free.copied().unwrap_or(Null));
        });
    }
    if has_health_check(stored) && has_health_check(spec.node) {
        spec.fill("healthCheckNodePort", stored.at("healthCheckNodePort"));
    }
}

/// An old client knows only `clusterIP`, so the server lets a change of that field change
/// `clusterIPs` too.
fn sync_cluster_ips<'a>(spec: &mut Draft<'a>, stored: Node<'a>) {
    let address = spec.get("clusterIP");
    if address != stored.at("clusterIP")
        && (!spec.has("clusterIPs") || spec.get("clusterIPs") == stored.at("clusterIPs"))
    {
        spec.set("clusterIPs", if address.is_null() { Null } else { spec.list(&[address]) });
    }
}

fn ip_families<'a>(spec: &mut Draft<'a>, stored: Node<'a>) {
    if !has_cluster_ip(spec.node) {
        return;
    }
    let is_manual = spec.text("clusterIP") == "None" && !spec.has("selector");
    spec.fill("ipFamilyPolicy", stored.at("ipFamilyPolicy"));
    spec.fill("ipFamilyPolicy", Str(if is_manual { "RequireDualStack" } else { "SingleStack" }));
    let is_single = spec.text("ipFamilyPolicy") == "SingleStack";
    for list in ["clusterIPs", "ipFamilies"] {
        if let [first, _, ..] = spec.get(list).items()
            && is_single
            && spec.get(list) == stored.at(list)
        {
            spec.set(list, spec.list(&[*first]));
        }
    }

    let mut families = spec.get("ipFamilies").items().to_vec();
    let addresses =
        spec.get("clusterIPs").items().iter().skip(families.len()).map(|address| address.text());
    families.extend(
        addresses
            .filter(|address| *address != "None")
            .map(|address| Str(if address.contains(':') { "IPv6" } else { "IPv4" })),
    );
    if families.is_empty() {
        families.push(stored.at("ipFamilies").items().first().copied().unwrap_or(Str("IPv4")));
    }
    let can_have_both = is_manual
        || spec.text("ipFamilyPolicy") == "RequireDualStack"
        || stored.at("ipFamilies").items().len() == 2;
    if let [only] = families[..]
        && can_have_both
        && !is_single
    {
        families.push(other_family(only));
    }
    if families != spec.get("ipFamilies").items() {
        spec.set("ipFamilies", spec.list(&families));
    }
}

/// What the old type needed and the new one forbids is dropped, unless this update changes it.
fn drop_for_new_type<'a>(spec: &mut Draft<'a>, stored: Node<'a>) {
    type Needs = fn(Node<'_>) -> bool;
    let dependent: [(Needs, &[&str]); 4] = [
        (has_cluster_ip, &["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"]),
        (has_health_check, &["healthCheckNodePort"]),
        (is_balancer, &["allocateLoadBalancerNodePorts", "loadBalancerClass"]),
        (is_external, &["externalTrafficPolicy"]),
    ];
    for (needs, fields) in dependent {
        if needs(stored) && !needs(spec.node) {
            for field in fields {
                if spec.get(field) == stored.at(field) {
                    spec.remove(field);
                }
            }
        }
    }
    if has_node_ports(stored)
        && !has_node_ports(spec.node)
        && node_ports(spec.node).is_subset(&node_ports(stored))
    {
        spec.each("ports", |port| port.remove("nodePort"));
    }
}

/// Adds the second IP family and address, if this update asks for both families anew. It returns
/// whether something about them cannot be known.
fn turn_dual_stack<'a>(service: &mut Draft<'a>, stored: Node<'a>, kubernetes: &Kubernetes) -> bool {
    let spec = service.get("spec");
    let is_headless = spec.at("clusterIP").text() == "None";
    let policy = spec.at("ipFamilyPolicy").text();
    let is_asked_anew = policy.ends_with("DualStack")
        && ["ipFamilyPolicy", "type"].iter().any(|it| spec.at(it) != stored.at("spec").at(it));
    let lacks_one =
        spec.at(if is_headless { "ipFamilies" } else { "clusterIPs" }).items().len() < 2;
    if !is_asked_anew || !lacks_one {
        return false;
    }
    match spec.at("ipFamilies").items() {
        [only] if kubernetes.is_dual_stack() => {
            service.set("spec.ipFamilies", service.list(&[*only, other_family(*only)]));
        }
        // A single-stack cluster would refuse two families.
        [_, _] => {}
        _ => return true,
    }
    if let ([first], false) = (spec.at("clusterIPs").items(), is_headless) {
        service.set("spec.clusterIPs", service.list(&[*first, Node::allocated()]));
    }
    !is_headless
}

fn other_family(family: Node<'_>) -> Node<'static> {
    Str(if family.text() == "IPv4" { "IPv6" } else { "IPv4" })
}
