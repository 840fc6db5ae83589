//! The sizes of claims, and how a StatefulSet's follow from its templates.

use becalm_eq::{FieldPath, compare_quantities};
use serde_json::Value;

use crate::model::{
    Target,
    object::{Object, items},
};

pub(crate) const SIZES: &str = "spec.volumeClaimTemplates[*].spec.resources.requests.storage";

/// The size that a claim or a template asks for.
pub(crate) fn size(claim: &Value) -> &Value {
    &claim["spec"]["resources"]["requests"]["storage"]
}

pub(crate) fn template_sizes(set: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let templates = items(&set["spec"]["volumeClaimTemplates"]);
    templates.filter_map(|template| Some((template["metadata"]["name"].as_str()?, size(template))))
}

/// Whether a claim has the name that a StatefulSet gives to those of this template. The controller
/// finds a pod's claim by that name alone, also after a scale-down.
pub(crate) fn is_made_from(claim: &str, template: &str, set: &str) -> bool {
    claim
        .strip_prefix(&format!("{template}-{set}-"))
        .is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
}

/// As much of a claim's spec as asks for this size.
pub(crate) fn spec_with(size: &Value) -> Value {
    serde_json::json!({"resources": {"requests": {"storage": size}}})
}

pub(crate) fn capacity(claim: &Value) -> &Value {
    &claim["status"]["capacity"]["storage"]
}

pub(crate) fn is_less(one: &Value, other: &Value) -> bool {
    compare_quantities(one, other).is_some_and(|order| order.is_lt())
}

/// Whether managedFields show that this manager has set the claim's size.
pub(crate) fn is_sized_by(claim: &Value, manager: &str) -> bool {
    items(&claim["metadata"]["managedFields"]).any(|entry| {
        entry["manager"] == manager
            && entry["fieldsV1"]["f:spec"]["f:resources"]["f:requests"]["f:storage"].is_object()
    })
}

/// The path of a claim's size, if someone else has raised that above the desired one. A claim cannot
/// shrink, so an apply leaves such a size out.
pub(crate) fn outgrown(
    target: &Target,
    desired: &Value,
    live: &dyn Object,
    manager: &str,
) -> Option<FieldPath> {
    let is_claim = (target.group(), target.kind()) == ("", "PersistentVolumeClaim");
    let live = is_claim.then(|| live.to_json())?;
    let has_managers = live["metadata"]["managedFields"][0].is_object();
    (is_less(size(desired), size(&live)) && has_managers && !is_sized_by(&live, manager)).then(
        || FieldPath::default().field("spec").field("resources").field("requests").field("storage"),
    )
}

/// A quantity as a number. It is exact for whole bytes up to 8 PiB.
fn bytes(quantity: &Value) -> Option<f64> {
    let Some(text) = quantity.as_str() else { return quantity.as_f64() };
    if let Ok(plain) = text.parse() {
        return Some(plain);
    }
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic)?);
    let (letter, base) = suffix.strip_suffix('i').map_or((suffix, 1000_f64), |it| (it, 1024.0));
    let exponent = match letter {
        "m" => -1,
        "k" | "K" => 1,
        _ => {
            2 + i32::try_from(["M", "G", "T", "P", "E"].iter().position(|it| *it == letter)?)
                .ok()?
        }
    };
    Some(number.parse::<f64>().ok()? * base.powi(exponent))
}

/// Why a ResourceQuota has no room for these claims to get these sizes, if it has none.
pub(crate) fn exceeds(quota: &Value, growths: &[(&Value, &Value)]) -> Option<String> {
    // A quota with scopes counts only some claims, and the server will tell which.
    let has_scopes = ["scopes", "scopeSelector"].iter().any(|it| !quota["spec"][it].is_null());
    let mut limits = quota["status"]["hard"].as_object().filter(|_| !has_scopes)?.iter();
    limits.find_map(|(name, hard)| {
        let class = name.strip_suffix("requests.storage")?;
        let class = class.strip_suffix(".storageclass.storage.k8s.io/");
        let counted = growths
            .iter()
            .filter(|(it, _)| class.is_none_or(|class| it["spec"]["storageClassName"] == class));
        let more: f64 = counted
            .filter_map(|(it, wanted)| Some((bytes(wanted)? - bytes(size(it))?).max(0.0)))
            .sum();
        (more > 0.0 && bytes(&quota["status"]["used"][name])? + more > bytes(hard)?).then(|| {
            let quota = &quota["metadata"]["name"];
            format!("together they would exceed the quota {quota}, which limits {name} to {hard}")
        })
    })
}

#[test]
fn the_sum_of_the_growths_is_held_against_each_limit_that_counts_them() {
    use serde_json::json;

    let mut claim = json!({"spec": spec_with(&json!("1Gi"))});
    claim["spec"]["storageClassName"] = json!("fast");
    let of_class = |class: &str| format!("{class}.storageclass.storage.k8s.io/requests.storage");
    for (name, hard, wanted, is_exceeded) in [
        ("requests.storage".into(), "4Gi", "2Gi", false),
        ("requests.storage".into(), "4095Mi", "2Gi", true),
        ("requests.storage".into(), "4G", "2e9", false),
        ("requests.storage".into(), "3Gi", "1.6Gi", true),
        (of_class("fast"), "3Gi", "2Gi", true),
        (of_class("slow"), "3Gi", "2Gi", false),
        ("requests.memory".into(), "3Gi", "2Gi", false),
    ] {
        let quota = json!({"status": {"hard": {&name: hard}, "used": {&name: "2Gi"}}});
        let wanted = json!(wanted);
        assert_eq!(
            exceeds(&quota, &[(&claim, &wanted); 2]).is_some(),
            is_exceeded,
            "{name} {hard}"
        );
    }
}
