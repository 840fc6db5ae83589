//! The record of what has run once. It is on the owner, since it has to outlive both the object that
//! ran and the process.

use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::digest::digest;
use crate::model::Target;

const RUN_FOR: &str = "becalm.rs/run-for";
const MOST_VALUES: usize = 64;

/// What is stored in place of a value.
pub(crate) fn digest_of(value: &str) -> String {
    digest(json!(value))
}

/// Makes an object say which value it runs for.
pub(crate) fn mark(desired: &mut Value, digest: &str) {
    desired["metadata"]["annotations"][RUN_FOR] = json!(format!("v1:{digest}"));
}

/// The digest of the value that an object runs for.
pub(crate) fn marked(live: &ObjectMeta) -> Option<&str> {
    live.annotations.as_ref()?.get(RUN_FOR)?.strip_prefix("v1:")
}

/// The owner's annotation for the objects of this name.
pub(crate) fn record_key(target: &Target) -> String {
    format!("becalm.rs/ran-{}", digest(target.identity()))
}

/// The digests in a record, or `None` if it is in a later format.
pub(crate) fn read_record(text: Option<&str>) -> Option<Vec<&str>> {
    text.map_or(Some(Vec::new()), |text| Some(text.strip_prefix("v1:")?.split(',').collect()))
}

pub(crate) fn write_record(digests: &[&str]) -> String {
    format!("v1:{}", digests[digests.len().saturating_sub(MOST_VALUES)..].join(","))
}

#[test]
fn format_1_is_fixed_and_a_later_one_is_not_read() {
    let resource = kube::core::ApiResource::erase::<k8s_openapi::api::batch::v1::Job>(&());
    let job = Target { resource, namespace: Some("n".into()), name: "migrate".into() };
    assert_eq!(record_key(&job), "becalm.rs/ran-b6bfcaef14b7bee72eafad90b8d93909");
    assert_eq!(digest_of("app:2"), "9262301e2ce55868ef0853c6e215c2dc");
    assert_eq!([Some("v1:a,b"), Some("v2:a")].map(read_record), [Some(vec!["a", "b"]), None]);
    assert_eq!(write_record(&["a", "b"]), "v1:a,b");
}
