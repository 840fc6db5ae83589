//! How a StatefulSet's claims follow from its templates.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::core::ApiResource;
use serde_json::Value;

use crate::{Target, model::object::items};

pub(crate) const SIZES: &str = "spec.volumeClaimTemplates[*].spec.resources.requests.storage";

/// The size that a claim or a template asks for.
pub(crate) fn size(claim: &Value) -> &Value {
    &claim["spec"]["resources"]["requests"]["storage"]
}

pub(crate) fn template_sizes(set: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let templates = items(&set["spec"]["volumeClaimTemplates"]);
    templates.filter_map(|template| Some((template["metadata"]["name"].as_str()?, size(template))))
}

/// The controller finds a pod's claim by this name alone, also after a scale-down.
pub(crate) fn is_made_from(claim: &str, template: &str, set: &str) -> bool {
    claim
        .strip_prefix(&format!("{template}-{set}-"))
        .is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
}

/// A claim beside the set.
pub(crate) fn target(set: &Target, name: &str) -> Target {
    let resource = ApiResource::erase::<PersistentVolumeClaim>(&());
    Target { resource, namespace: set.namespace.clone(), name: name.into() }
}
