//! What a recreate or a growth leaves in the cluster while it is under way.

use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::{digest::digest, sets};
use crate::model::Target;

/// On a set's Secret that belongs to the recreate of a child, this annotation names that child.
const REPLACES: &str = "becalm.rs/replaces";
const HOLDER_TYPE: &str = "becalm.rs/holder-v2";
/// On a StatefulSet, this annotation says that some of its claims are yet to grow.
const GROWING: &str = "becalm.rs/growing";

/// The Secret that owns a workload's pods while the workload is recreated.
pub(crate) fn holder_place(workload: &Target) -> Target {
    workload.beside::<Secret>(&format!("becalm-holder-{}", digest(workload.identity())))
}

/// With the old workload's uid in it, the holder of each recreate is a new version. So a delete that
/// was meant for the holder of an earlier one is refused.
pub(crate) fn holder(place: &Target, old_uid: Option<&str>) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "type": HOLDER_TYPE, "metadata": {
        "name": place.name(), "namespace": place.namespace(),
        "annotations": {"becalm.rs/replaces-uid": old_uid.unwrap_or_default()}}})
}

pub(crate) fn is_holder(secret: &Value) -> bool {
    secret["type"] == HOLDER_TYPE
}

pub(crate) fn name_child(secret: &mut Value, child: &Target) {
    secret["metadata"]["annotations"][REPLACES] =
        json!(format!("v2:{}", sets::write_target(child)));
}

/// The child whose recreate this object belongs to, if it does.
pub(crate) fn child_of(live: &ObjectMeta) -> Option<Target> {
    let text = live.annotations.as_ref()?.get(REPLACES)?.strip_prefix("v2:")?;
    sets::read_target(&serde_json::from_str(text).ok()?)
}

pub(crate) fn mark_growing(set: &mut Value) {
    set["metadata"]["annotations"][GROWING] = json!("v2");
}

pub(crate) fn is_growing(live: &Value) -> bool {
    live["metadata"]["annotations"][GROWING].is_string()
}

#[test]
fn format_2_is_fixed() {
    let resource = kube::core::ApiResource::erase::<k8s_openapi::api::batch::v1::Job>(&());
    let job = Target { resource, namespace: Some("n".into()), name: "migrate".into() };
    let mut secret = holder(&holder_place(&job), Some("u"));
    name_child(&mut secret, &job);
    let annotations = json!({"becalm.rs/replaces": r#"v2:["batch/v1","Job","jobs","n","migrate"]"#, "becalm.rs/replaces-uid": "u"});
    let metadata = json!({"name": "becalm-holder-b6bfcaef14b7bee72eafad90b8d93909", "namespace": "n", "annotations": annotations});
    assert_eq!(
        secret,
        json!({"apiVersion": "v1", "kind": "Secret", "type": "becalm.rs/holder-v2", "metadata": metadata})
    );
    assert_eq!(child_of(&serde_json::from_value(metadata).unwrap()), Some(job));
    assert!(is_growing(&json!({"metadata": {"annotations": {"becalm.rs/growing": "v2"}}})));
}
