//! Makes nodes ready, and places pods on them when no scheduler runs.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::world::{Kind, World, Write, condition, is_deleted, items, name, text};

const NOT_READY: &str = "node.kubernetes.io/not-ready";

pub(super) fn new_node(index: usize) -> Value {
    let name = node_name(index);
    json!({"metadata": {"name": name, "labels": {
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "topology.kubernetes.io/zone": format!("zone-{index}"),
    }}})
}

/// A node on which someone has set `Ready` to anything else is left as it is.
pub(super) fn next(node: &Value, version: &str, now: &str) -> Option<Write> {
    let ready = condition(node, "Ready");
    if ready.is_null() {
        let mut room =
            json!({"cpu": "1k", "memory": "10Ti", "ephemeral-storage": "1Pi", "pods": "10k"});
        for (resource, given) in node["status"]["allocatable"].as_object().into_iter().flatten() {
            room[resource] = given.clone();
        }
        let ready = json!({"type": "Ready", "status": "True", "reason": "KubeletReady",
            "lastHeartbeatTime": now, "lastTransitionTime": now});
        let mut status = json!({"conditions": [ready], "allocatable": room, "capacity": room});
        if text(&node["status"]["nodeInfo"]["kubeletVersion"]).is_empty() {
            status["nodeInfo"] = json!({"kubeletVersion": version, "operatingSystem": "linux", "architecture": "amd64"});
        }
        if node["status"]["addresses"].is_null() {
            status["addresses"] = json!([{"type": "InternalIP", "address": "127.0.0.1"}]);
        }
        return Some(Write::status(Kind::Node, node, status));
    }
    let taints: Vec<&Value> =
        items(&node["spec"]["taints"]).filter(|taint| taint["key"] != NOT_READY).collect();
    (ready["status"] == "True" && !is_untainted(node))
        .then(|| Write::patch(Kind::Node, node, json!({"spec": {"taints": taints}})))
}

/// Admission taints each new node as not ready.
pub(crate) fn is_untainted(node: &Value) -> bool {
    items(&node["spec"]["taints"]).all(|taint| taint["key"] != NOT_READY)
}

/// How many pods each node has.
pub(super) fn loads(world: &World) -> HashMap<&str, usize> {
    let mut loads = HashMap::new();
    for pod in world.all(Kind::Pod) {
        *loads.entry(text(&pod["spec"]["nodeName"])).or_default() += 1;
    }
    loads
}

pub(super) fn place<'w>(
    pod: &Value,
    world: &'w World,
    loads: &mut HashMap<&'w str, usize>,
) -> Option<Write> {
    let spec = &pod["spec"];
    if is_deleted(pod) || items(&spec["schedulingGates"]).next().is_some() {
        return None;
    }
    // This is how a DaemonSet names its pod's node.
    let required =
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let field = &required["nodeSelectorTerms"][0]["matchFields"][0];
    let pinned = field["values"][0].as_str().filter(|_| field["operator"] == "In");
    let fits = |node: &&Value| {
        let mut wanted = spec["nodeSelector"].as_object().into_iter().flatten();
        pinned.map_or(node["spec"]["unschedulable"] != true, |pinned| pinned == name(node))
            && wanted.all(|(key, value)| node["metadata"]["labels"][key] == *value)
    };
    let fitting = world.all(Kind::Node).filter(fits).map(name);
    let node = fitting.min_by_key(|node| loads.get(node).copied())?;
    *loads.entry(node).or_default() += 1;
    let metadata = json!({"name": name(pod), "uid": pod["metadata"]["uid"]});
    let binding = json!({"metadata": metadata, "target": {"kind": "Node", "name": node}});
    Some(Write::create(Kind::Pod.url(pod) + "/binding", binding))
}

pub(crate) fn node_name(index: usize) -> String {
    format!("node-{index}")
}
