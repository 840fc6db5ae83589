//! The Secret that holds an object while it is recreated, and the mark on its replacement.

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::digest::digest;
use crate::model::Target;

const TYPE: &str = "becalm.rs/carried-v1";
/// An annotation that says that the Secret is yet to be removed.
const MARK: &str = "becalm.rs/carried";

/// An object without a namespace has its Secret in `home_namespace`.
pub(crate) fn place(target: &Target, home_namespace: &str) -> Target {
    let namespace = Some(target.namespace().unwrap_or(home_namespace).into());
    let name = format!("becalm-carried-{}", digest(target.identity()));
    Target { namespace, ..target.beside::<Secret>(&name) }
}

pub(crate) fn write(place: &Target, old: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "type": TYPE,
        "metadata": {"name": place.name(), "namespace": place.namespace()},
        "data": {"object": STANDARD.encode(old.to_string())}})
}

/// The old object, or `None` if the Secret is in another format.
pub(crate) fn read(secret: &Value) -> Option<Value> {
    let bytes = STANDARD.decode(secret["data"]["object"].as_str()?).ok()?;
    let old: Value = serde_json::from_slice(&bytes).ok()?;
    (old.is_object() && secret["type"] == TYPE).then_some(old)
}

pub(crate) fn mark(replacement: &mut Value) {
    replacement["metadata"]["annotations"][MARK] = json!("v1");
}

pub(crate) fn unmark(object: &mut Value) {
    super::remove_annotation(object, MARK);
}

pub(crate) fn is_marked(live: &Value) -> bool {
    live["metadata"]["annotations"][MARK].is_string()
}

#[test]
fn format_1_is_fixed() {
    let resource = kube::core::ApiResource::erase::<Secret>(&());
    let login = Target { resource, namespace: Some("default".into()), name: "login".into() };
    let secret = write(&place(&login, "home"), &json!({"a": 1}));
    let expected = json!({"apiVersion": "v1", "kind": "Secret", "type": "becalm.rs/carried-v1",
        "metadata": {"name": "becalm-carried-8f65d0d9ab243f1fe17de7d84b9793a2", "namespace": "default"},
        "data": {"object": "eyJhIjoxfQ=="}});
    assert_eq!((read(&secret), secret), (Some(json!({"a": 1})), expected));
}
