//! How a StatefulSet's claims follow from its templates.

use serde_json::Value;

use crate::model::object::items;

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

/// As much of a claim's spec as asks for this size.
pub(crate) fn spec_with(size: &Value) -> Value {
    serde_json::json!({"resources": {"requests": {"storage": size}}})
}
