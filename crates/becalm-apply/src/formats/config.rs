//! The digest that rolls pods when their configuration changes.

use becalm_eq::FieldPath;
use serde_json::{Value, json};

use crate::{
    formats::digest::digest,
    model::{Error, Target},
};

const KEY: &str = "becalm.rs/config";

/// What is hashed of a ConfigMap or a Secret.
pub(crate) fn part(config: &Value) -> Result<Value, &'static str> {
    let metadata = &config["metadata"];
    let map =
        |name: &str| config.get(name).filter(|it| it.is_object()).cloned().unwrap_or(json!({}));
    match config["kind"].as_str() {
        Some("ConfigMap") => {
            Ok(json!(["ConfigMap", metadata["name"], map("data"), map("binaryData")]))
        }
        // Those who can read a pod cannot read the Secret's uid, so they cannot check a guess.
        Some("Secret") if metadata["uid"].is_string() => {
            Ok(json!(["Secret", metadata["uid"], map("data")]))
        }
        Some("Secret") => {
            Err("a Secret that rolls its pods must be the one from the server, with its uid")
        }
        _ => Err("only a ConfigMap or a Secret can roll its pods"),
    }
}

/// Puts the digest of these parts on the pod template, and returns its path.
pub(crate) fn annotate(
    target: &Target,
    desired: &mut Value,
    parts: &[Value],
) -> Result<FieldPath, Error> {
    let templates = ["spec.template", "spec.jobTemplate.spec.template"].map(FieldPath::parse);
    let template = templates
        .into_iter()
        .flatten()
        .find(|path| path.get(desired).is_some_and(Value::is_object));
    let mut digests: Vec<String> = parts.iter().cloned().map(digest).collect();
    digests.sort();
    let value = json!(format!("v1:{}", digest(digests.into())));
    let path = template.map(|it| it.field("metadata").field("annotations").field(KEY));
    path.filter(|it| it.set(desired, Some(value)))
        .ok_or_else(|| target.misuse("it has no pod template to roll"))
}

#[test]
fn format_1_is_fixed() {
    let map = json!({"kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"a": "1"}});
    let secret = json!({"kind": "Secret", "metadata": {"uid": "u"}, "data": {"p": "cQ=="}});
    let resource = kube::core::ApiResource::erase::<k8s_openapi::api::apps::v1::Deployment>(&());
    let target = Target { resource, namespace: None, name: "web".into() };
    let mut desired = json!({"spec": {"template": {}}});
    annotate(&target, &mut desired, &[part(&secret).unwrap(), part(&map).unwrap()]).unwrap();
    assert_eq!(
        desired["spec"]["template"]["metadata"]["annotations"],
        json!({"becalm.rs/config": "v1:f4c20c7963487736e2d59d80651005ee"})
    );
}
