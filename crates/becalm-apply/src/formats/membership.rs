//! The marks by which a set knows its children.

use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::{
    formats::digest::digest,
    model::{Error, Target, field_set, owner, owner::Owner},
};

pub(crate) const SET_LABEL: &str = "becalm.rs/set";
/// An object with this annotation is never pruned, whatever its value.
const KEEP: &str = "becalm.rs/keep";
pub(crate) const PARENT_ANNOTATION: &str = "becalm.rs/parent";

#[derive(Clone, Debug)]
pub(crate) struct Membership {
    /// Names the parent's uid and the set.
    pub(crate) label: String,
    /// Names the parent, for those children that cannot refer to it.
    pub(crate) parent: String,
    parent_uid: String,
}

pub(crate) fn parent_name(parent: &Target) -> String {
    format!(
        "v1:{}/{}/{}/{}",
        parent.group(),
        parent.kind(),
        parent.namespace().unwrap_or(""),
        parent.name()
    )
}

pub(crate) fn label_of(live: &ObjectMeta) -> Option<&String> {
    live.labels.as_ref()?.get(SET_LABEL)
}

pub(crate) fn parent_of(live: &ObjectMeta) -> Option<&String> {
    live.annotations.as_ref()?.get(PARENT_ANNOTATION)
}

pub(crate) fn is_kept(live: &ObjectMeta) -> bool {
    live.annotations.as_ref().is_some_and(|annotations| annotations.contains_key(KEEP))
}

impl Membership {
    pub(crate) fn new(parent: &Owner, set: &str) -> Self {
        let parent_uid = parent.reference.as_ref().map(|it| it.uid.clone()).unwrap_or_default();
        Self {
            label: format!("v1-{}", digest(json!([parent_uid, set]))),
            parent: parent_name(&parent.target),
            parent_uid,
        }
    }

    pub(crate) fn add_to(&self, desired: &mut Value, target: &Target) -> Result<(), Error> {
        for (map, key, value) in
            [("labels", SET_LABEL, &self.label), ("annotations", PARENT_ANNOTATION, &self.parent)]
        {
            let map = &mut desired["metadata"][map];
            if !map.is_null() && !map.is_object() {
                return Err(target.misuse("its labels or annotations are not a map"));
            }
            map[key] = json!(value);
        }
        Ok(())
    }

    /// Whether this set has applied the object, and still has it. Other controllers copy labels, but a
    /// copy is then theirs in managedFields.
    pub(crate) fn includes(&self, live: &ObjectMeta, manager: &str) -> bool {
        let applied = field_set::applied(live, manager);
        label_of(live) == Some(&self.label)
            && applied.is_some_and(|fields| {
                fields["f:metadata"]["f:labels"].get(format!("f:{SET_LABEL}")).is_some()
            })
            && owner::controller(live).is_none_or(|controller| controller.uid == self.parent_uid)
    }
}

#[test]
fn format_1_is_fixed() {
    let parent = json!({"metadata": {"name": "db", "namespace": "n", "uid": "u"}});
    let parent: k8s_openapi::api::apps::v1::Deployment = serde_json::from_value(parent).unwrap();
    let (parent, mut child) = (Owner::new(&parent, &()), json!({}));
    Membership::new(&parent, "blue").add_to(&mut child, &parent.target).unwrap();
    assert_eq!(
        child["metadata"],
        json!({"labels": {"becalm.rs/set": "v1-53dc662afda80a856897047e5d6d5c81"},
            "annotations": {"becalm.rs/parent": "v1:apps/Deployment/n/db"}})
    );
}
