//! The addresses and ports that the server allocates for a Service. A dry run gets placeholders for
//! them, and is refused those that the live Service holds.

use becalm_eq::FieldPath;
use serde_json::Value;

use super::is_service;
use crate::model::{Target, object::items};

const PATHS: [&str; 4] =
    ["spec.clusterIP", "spec.clusterIPs", "spec.healthCheckNodePort", "spec.ports[*].nodePort"];

/// Whether two values at this path differ only in what was allocated. `None` is no address, but makes
/// the Service headless.
pub(crate) fn are_alike(target: &Target, path: &FieldPath, values: [Option<&Value>; 2]) -> bool {
    let is_allocated =
        |value: &Option<&Value>| value.is_some_and(|it| it != "None" && it[0] != "None");
    is_service(target)
        && values.iter().all(is_allocated)
        && PATHS.iter().any(|it| it.parse().is_ok_and(|it| path.is_within(&it)))
}

/// Leaves the node ports that `live` holds out of a body, so that a dry-run create can pass.
pub(crate) fn release_node_ports(target: &Target, body: &mut Value, live: &Value) {
    let Some(spec) = body.get_mut("spec").filter(|_| is_service(target)) else { return };
    let held = items(&live["spec"]["ports"]).map(|port| &port["nodePort"]);
    let held: Vec<&Value> = held.chain([&live["spec"]["healthCheckNodePort"]]).collect();
    let release = |place: &mut Value, name: &str| {
        if let Some(members) = place.as_object_mut() {
            members.retain(|it, port| it != name || !held.contains(&&*port));
        }
    };
    release(spec, "healthCheckNodePort");
    let ports = spec.get_mut("ports").and_then(Value::as_array_mut);
    ports.into_iter().flatten().for_each(|port| release(port, "nodePort"));
}

/// Whether this is a node port that desired names, and that a dry-run create therefore went without.
pub(crate) fn was_released(target: &Target, path: &FieldPath, desired: &Value) -> bool {
    are_alike(target, path, [path.get(desired); 2])
}
