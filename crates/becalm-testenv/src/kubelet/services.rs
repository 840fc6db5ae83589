//! Gives LoadBalancer Services an address, as a cloud's controller would.

use serde_json::{Value, json};

use super::world::{Kind, Write, is_deleted, text};

/// A Service with a `loadBalancerClass` is left to the controller of that class.
pub(super) fn next(service: &Value) -> Option<Write> {
    let spec = &service["spec"];
    let is_ours = spec["type"] == "LoadBalancer" && spec["loadBalancerClass"].is_null();
    if !is_ours || is_deleted(service) || !service["status"]["loadBalancer"]["ingress"].is_null() {
        return None;
    }
    // The cluster IPs are unique within 127.96.0.0/16, so these are unique on loopback too.
    let host = text(&spec["clusterIP"]).strip_prefix("127.96.").unwrap_or("0.1");
    let ingress = json!([{"ip": format!("127.97.{host}")}]);
    Some(Write::status(Kind::Service, service, json!({"loadBalancer": {"ingress": ingress}})))
}
