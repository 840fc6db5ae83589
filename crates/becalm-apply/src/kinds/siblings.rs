//! Fields that the server fills in from each other, which plain server-side apply cannot remove or
//! send twice.

use base64::{Engine, engine::general_purpose::STANDARD};
use becalm_eq::FieldPath;
use serde_json::{Value, json};

use crate::Target;

/// Moves a Secret's `stringData` into its `data`. The server would record us as the owner of keys in
/// a field that it never stores, and so would never remove one.
pub(crate) fn fold_string_data(target: &Target, desired: &mut Value) {
    let Some(members) = desired.as_object_mut().filter(|_| target.is_secret()) else { return };
    let is_text = |value: &Value| value.is_string() || value.is_null();
    let plain = members.get("stringData").and_then(Value::as_object);
    // Anything else is left for the comparison to name.
    let is_sound = plain.is_some_and(|plain| plain.values().all(is_text))
        && members.get("data").is_none_or(|data| data.is_object() || data.is_null());
    if let Some(Value::Object(plain)) = is_sound.then(|| members.remove("stringData")).flatten() {
        for (key, text) in plain {
            desired["data"][key] = json!(STANDARD.encode(text.as_str().unwrap_or_default()));
        }
    }
}

/// The stored fields that stand for something that we own and no longer want, and that an apply
/// would leave in place. `claimed` are the paths that we own.
pub(crate) fn orphaned_by_drop(
    target: &Target,
    claimed: &[FieldPath],
    body: &Value,
    live: &Value,
) -> Vec<FieldPath> {
    let root = FieldPath::default();
    let mut twins: Vec<(FieldPath, FieldPath)> = Vec::new();
    if target.is_secret() {
        let keys = live["data"].as_object().into_iter().flat_map(|data| data.keys());
        twins.extend(
            keys.map(|key| (root.field("stringData").field(key), root.field("data").field(key))),
        );
    } else if super::is_built_in(target) {
        for pod in ["spec.template.spec", "spec.jobTemplate.spec.template.spec", "template.spec"] {
            let pod: FieldPath = pod.parse().unwrap_or_default();
            let (name, old_name) = (pod.field("serviceAccountName"), pod.field("serviceAccount"));
            twins.extend([(name.clone(), old_name.clone()), (old_name, name)]);
        }
    }
    let claimed: std::collections::HashSet<&FieldPath> = claimed.iter().collect();
    let is_orphaned = |(ours, twin): &(FieldPath, FieldPath)| {
        claimed.contains(ours)
            && !claimed.contains(twin)
            && twin.get(live).is_some()
            && [ours, twin].iter().all(|path| path.get(body).is_none())
    };
    twins.into_iter().filter(is_orphaned).map(|(_, twin)| twin).collect()
}

/// Spells out the second IP family that the server gave a dual-stack Service. It takes a list without
/// it for a request to release that family, and refuses.
pub(crate) fn keep_second_family(target: &Target, body: &mut Value, live: &Value) {
    let policy =
        body["spec"]["ipFamilyPolicy"].as_str().or(live["spec"]["ipFamilyPolicy"].as_str());
    if (target.group(), target.kind()) != ("", "Service")
        || policy.is_none_or(|it| it == "SingleStack")
    {
        return;
    }
    for list in ["ipFamilies", "clusterIPs"] {
        let stored = &live["spec"][list];
        if stored[1].is_string() && body["spec"][list] == json!([stored[0]]) {
            body["spec"][list] = stored.clone();
        }
    }
}

/// What a fresh create would not give, though the server keeps it through every kind of update.
pub(crate) fn kept_for_good(target: &Target, desired: &Value, live: &Value) -> Option<FieldPath> {
    let is_headless = |service: &Value| {
        service["spec"]["clusterIP"] == "None" || service["spec"]["clusterIPs"][0] == "None"
    };
    ((target.group(), target.kind()) == ("", "Service")
        && is_headless(live)
        && !is_headless(desired))
    .then(|| FieldPath::default().field("spec").field("clusterIP"))
}

/// Whether a field that nobody owns is content rather than a default.
pub(crate) fn is_content(target: &Target, path: &FieldPath) -> bool {
    target.is_secret() && path.is_within(&FieldPath::default().field("data"))
}

/// Whether a path meets what a Secret's stamp has to leave out.
pub(crate) fn is_secret_value(target: &Target, path: &FieldPath) -> bool {
    let root = FieldPath::default();
    target.is_secret()
        && [root.field("data"), root.field("metadata").field("annotations")]
            .iter()
            .any(|it| it.overlaps(path))
}
