//! Fields that the server fills in from each other, which plain server-side apply cannot remove or
//! send twice.

use base64::{Engine, engine::general_purpose::STANDARD};
use becalm_eq::FieldPath;
use serde_json::{Value, json};

use super::{POD_TEMPLATES, is_service, pod_templates};
use crate::model::Target;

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

/// The fields that the server has filled in from one that we own and now drop. An apply would leave
/// them in place. `owned` are the paths that we own.
pub(crate) fn orphaned_by_drop(
    target: &Target,
    owned: &[FieldPath],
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
        for pod in pod_templates().map(|template| template.field("spec")) {
            let name = pod.field("serviceAccountName");
            let old_name = pod.field("serviceAccount");
            twins.extend([(name.clone(), old_name.clone()), (old_name, name)]);
        }
    }
    let owned: std::collections::HashSet<&FieldPath> = owned.iter().collect();
    let is_orphaned = |(ours, twin): &(FieldPath, FieldPath)| {
        owned.contains(ours)
            && !owned.contains(twin)
            && twin.get(live).is_some()
            && [ours, twin].iter().all(|path| path.get(body).is_none())
    };
    twins.into_iter().filter(is_orphaned).map(|(_, twin)| twin).collect()
}

/// A pod template has its account under two names, and the server fills either in from the other. So
/// an apply of the old name alone, or of an empty one, changes nothing. This gives both paths of such
/// an account if it is not yet the wanted one, with the value to send at each.
pub(crate) fn unmoved_account(
    target: &Target,
    desired: &Value,
    live: impl FnOnce() -> Value,
) -> Option<([FieldPath; 2], Value)> {
    let index = POD_TEMPLATES.iter().position(|keys| at(desired, keys)["spec"].is_object())?;
    let pod = &at(desired, POD_TEMPLATES[index])["spec"];
    let has_a_name = pod["serviceAccountName"].as_str().is_some_and(|it| !it.is_empty());
    let wanted = account(pod).filter(|_| !has_a_name && super::is_built_in(target))?;
    let live = live();
    let stored = at(&live, POD_TEMPLATES[index]).get("spec")?["serviceAccountName"].as_str();
    let path = pod_templates()[index].field("spec");
    (stored.unwrap_or_default() != wanted)
        .then(|| ([path.field("serviceAccountName"), path.field("serviceAccount")], wanted.into()))
}

/// The account that a pod's spec names under either field. It is `None` if the spec has neither.
fn account(pod: &Value) -> Option<&str> {
    let given = ["serviceAccountName", "serviceAccount"].map(|name| pod.get(name));
    let mut names = given.into_iter().flatten().map(|it| it.as_str().unwrap_or_default());
    names.clone().find(|name| !name.is_empty()).or_else(|| names.next())
}

/// Leaves out each port's empty protocol. The server would merge by that key before it fills `TCP` in,
/// and so add the port a second time.
pub(crate) fn drop_empty_protocols(target: &Target, desired: &mut Value) {
    let clean = |owner: &mut Value| {
        let ports = owner.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten();
        for port in ports.filter(|it| it["protocol"] == "").filter_map(Value::as_object_mut) {
            port.remove("protocol");
        }
    };
    if !super::is_built_in(target) {
        return;
    }
    // A Service has its ports in its spec, and a Pod its containers.
    for keys in POD_TEMPLATES.into_iter().chain([&[][..]]) {
        let mut keys = keys.iter().chain(&["spec"]);
        let Some(spec) = keys.try_fold(&mut *desired, |it, key| it.get_mut(key)) else { continue };
        clean(spec);
        for list in ["containers", "initContainers"] {
            spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().for_each(clean);
        }
    }
}

/// Adds the second IP family that the server gave a dual-stack Service to the body. The server
/// takes a list without it for a request to release that family, and refuses.
pub(crate) fn keep_second_family(target: &Target, body: &mut Value, live: &Value) {
    let policy =
        body["spec"]["ipFamilyPolicy"].as_str().or(live["spec"]["ipFamilyPolicy"].as_str());
    if !is_service(target) || policy.is_none_or(|it| it == "SingleStack") {
        return;
    }
    for list in ["ipFamilies", "clusterIPs"] {
        let stored = &live["spec"][list];
        if stored[1].is_string() && body["spec"][list] == json!([stored[0]]) {
            body["spec"][list] = stored.clone();
        }
    }
}

/// The values that the server keeps through every update, though a create of desired would give
/// others. They can differ while no write is due, so no dry run would show them.
pub(crate) fn kept_for_good<'v>(
    target: &Target,
    desired: &'v Value,
    live: &'v Value,
) -> Vec<FieldPath> {
    let desired = &desired["spec"];
    let live = &live["spec"];
    let is_headless = |spec: &Value| spec["clusterIP"] == "None" || spec["clusterIPs"][0] == "None";
    let kept = match (target.group(), target.kind()) {
        ("", "Service") => {
            // A headless Service without a selector is dual-stack by default.
            let has_a_policy =
                live["ipFamilyPolicy"].as_str().is_some_and(|it| it != "SingleStack");
            let drops_it = desired.get("ipFamilyPolicy").is_some_and(Value::is_null);
            vec![
                ("clusterIP", is_headless(live) && !is_headless(desired)),
                ("ipFamilyPolicy", has_a_policy && drops_it && !is_headless(desired)),
            ]
        }
        ("", "Pod") => {
            // Without either field, admission may choose another account than the default.
            let or_default = |name: &'v str| if name.is_empty() { "default" } else { name };
            let stored = or_default(account(live).unwrap_or_default());
            vec![(
                "serviceAccountName",
                account(desired).is_some_and(|it| or_default(it) != stored),
            )]
        }
        ("certificates.k8s.io", "CertificateSigningRequest") => {
            ["expirationSeconds", "request", "signerName", "usages"]
                .map(|it| (it, desired[it] != live[it]))
                .into()
        }
        _ => Vec::new(),
    };
    let spec = FieldPath::default().field("spec");
    kept.into_iter().filter(|(_, is_kept)| *is_kept).map(|(name, _)| spec.field(name)).collect()
}

/// Whether a field that nobody owns is content rather than a default.
pub(crate) fn is_content(target: &Target, path: &FieldPath) -> bool {
    target.is_secret() && path.is_within(&FieldPath::default().field("data"))
}

/// Whether the path overlaps a Secret's values, which its stamp has to leave out.
pub(crate) fn is_secret_value(target: &Target, path: &FieldPath) -> bool {
    let root = FieldPath::default();
    target.is_secret()
        && [root.field("data"), root.field("metadata").field("annotations")]
            .iter()
            .any(|it| it.overlaps(path))
}

/// The value below these keys, or null. `Value::pointer` would allocate for each key, which slows a
/// call that finds nothing to do.
fn at<'v>(value: &'v Value, keys: &[&str]) -> &'v Value {
    keys.iter().fold(value, |value, key| &value[key])
}

/// The path in desired that stands for the caller's, after [`fold_string_data`].
pub(crate) fn folded_path(target: &Target, path: &str) -> String {
    let key =
        path.strip_prefix("stringData").filter(|it| it.is_empty() || it.starts_with(['.', '[']));
    key.filter(|_| target.is_secret()).map_or_else(|| path.into(), |key| format!("data{key}"))
}
