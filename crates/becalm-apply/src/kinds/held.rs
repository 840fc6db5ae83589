//! What a dry-run create cannot check.

use std::net::IpAddr;

use serde_json::Value;

use crate::model::{Target, object::items};

/// What etcd takes in one request unless it is told otherwise, less some room for the server's own
/// fields. A dry run never reaches etcd.
pub(crate) const MOST_BYTES: usize = (3 << 19) - 2048;

/// About how many bytes an object takes when it is stored. Built-in kinds are stored without the
/// names of their fields and without JSON's escapes, apart from their managedFields.
pub(crate) fn stored_size(target: &Target, value: &Value) -> usize {
    fn size(value: &Value) -> usize {
        match value {
            Value::String(text) => text.len() + 2,
            Value::Array(items) => items.iter().map(size).sum::<usize>() + 2,
            Value::Object(members) => members.values().map(size).sum::<usize>() + 2,
            _ => 2,
        }
    }
    let managers = &value["metadata"]["managedFields"];
    match super::is_built_in(target) {
        true => size(value) - size(managers) + managers.to_string().len(),
        false => value.to_string().len(),
    }
}

/// A Service's fixed addresses, which a dry run takes to be free.
pub(crate) fn cluster_ips(target: &Target, service: &Value) -> Vec<IpAddr> {
    if !super::is_service(target) {
        return Vec::new();
    }
    let listed = items(&service["spec"]["clusterIPs"]).chain([&service["spec"]["clusterIP"]]);
    listed.filter_map(|text| text.as_str()?.parse().ok()).collect()
}
