//! The marks by which a set knows its children.
//!
//! Format 1 has one label, a digest of the parent's uid. Format 2 goes by the parent's name, which a
//! restore keeps, and has a second label that all of a parent's sets share.

use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::{
    formats::digest::digest,
    model::{Error, Target, field_set, owner, owner::Owner},
};

pub(crate) const SET_LABEL: &str = "becalm.rs/set";
/// The key of a label and of an annotation. The annotation is the one that can be read back.
pub(crate) const PARENT: &str = "becalm.rs/parent";
/// An object with this annotation is never pruned, whatever its value.
const KEEP: &str = "becalm.rs/keep";

#[derive(Clone, Debug)]
pub(crate) struct Membership {
    pub(crate) set: String,
    pub(crate) set_label: String,
    parent_label: String,
    /// The annotation that names the parent.
    pub(crate) parent: String,
    parent_uid: String,
}

pub(crate) fn parent_name(parent: &Target) -> String {
    format!("v1:{}", parent.key().join("/"))
}

/// The namespace and the name in a [`parent_name`], if that is of this group and kind.
#[cfg(feature = "controller")]
pub(crate) fn split_parent_name<'n>(parent: &'n str, kind: &str) -> Option<(&'n str, &'n str)> {
    parent.strip_prefix("v1:")?.strip_prefix(kind)?.strip_prefix('/')?.split_once('/')
}

pub(crate) fn label_of(live: &ObjectMeta) -> Option<&String> {
    live.labels.as_ref()?.get(SET_LABEL)
}

pub(crate) fn parent_of(live: &ObjectMeta) -> Option<&String> {
    live.annotations.as_ref()?.get(PARENT)
}

pub(crate) fn is_kept(live: &ObjectMeta) -> bool {
    live.annotations.as_ref().is_some_and(|annotations| annotations.contains_key(KEEP))
}

pub(crate) fn asks_to_be_kept(desired: &Value) -> bool {
    desired["metadata"]["annotations"][KEEP].is_string()
}

pub(crate) fn keep(desired: &mut Value, target: &Target) -> Result<(), Error> {
    insert(desired, target, ("annotations", KEEP), "true")
}

pub(crate) fn has_format_1(live: &ObjectMeta) -> bool {
    label_of(live).is_some_and(|label| label.starts_with("v1-"))
}

fn insert(
    desired: &mut Value,
    target: &Target,
    (map, key): (&str, &str),
    value: &str,
) -> Result<(), Error> {
    let map = &mut desired["metadata"][map];
    if !map.is_null() && !map.is_object() {
        return Err(target.misuse("its labels or annotations are not a map"));
    }
    map[key] = json!(value);
    Ok(())
}

/// A label or an annotation, if this manager has applied it. Other controllers copy both, but a copy is
/// then theirs in managedFields.
fn applied_mark<'m>(
    live: &'m ObjectMeta,
    manager: &str,
    map: &str,
    key: &str,
) -> Option<&'m String> {
    field_set::applied(live, manager)?["f:metadata"][format!("f:{map}")].get(format!("f:{key}"))?;
    if map == "labels" { &live.labels } else { &live.annotations }.as_ref()?.get(key)
}

impl Membership {
    pub(crate) fn new(parent: &Owner, set: &str) -> Self {
        let identity = parent.target.identity();
        Self {
            set: set.into(),
            set_label: format!("v2-{}", digest(json!([identity, set]))),
            parent_label: format!("v2-{}", digest(identity)),
            parent: parent_name(&parent.target),
            parent_uid: parent.revision.uid.clone(),
        }
    }

    pub(crate) fn add_to(&self, desired: &mut Value, target: &Target) -> Result<(), Error> {
        insert(desired, target, ("labels", SET_LABEL), &self.set_label)?;
        insert(desired, target, ("labels", PARENT), &self.parent_label)?;
        insert(desired, target, ("annotations", PARENT), &self.parent)
    }

    /// The label selectors that together find the children of all the parent's sets. The first finds
    /// every child in format 1, whoever its parent is.
    pub(crate) fn selectors(&self) -> [String; 2] {
        [format!("{SET_LABEL},!{PARENT}"), format!("{PARENT}={}", self.parent_label)]
    }

    /// Whether this manager has applied the object for a parent of this kind and name.
    pub(crate) fn was_applied_for_parent(&self, live: &ObjectMeta, manager: &str) -> bool {
        applied_mark(live, manager, "annotations", PARENT) == Some(&self.parent)
            || applied_mark(live, manager, "labels", PARENT) == Some(&self.parent_label)
            || self.has_set_label(live, manager)
    }

    /// Whether one of the parent's sets has the object, and no other owner controls it.
    pub(crate) fn is_child(&self, live: &ObjectMeta, manager: &str) -> bool {
        self.was_applied_for_parent(live, manager)
            && owner::controller(live).is_none_or(|controller| controller.uid == self.parent_uid)
    }

    /// Whether this is the set in which the object was last applied.
    pub(crate) fn has_set_label(&self, live: &ObjectMeta, manager: &str) -> bool {
        let Some(label) = applied_mark(live, manager, "labels", SET_LABEL) else { return false };
        let is_for = |uid: &str| *label == format!("v1-{}", digest(json!([uid, self.set])));
        // A restore drops the owner references, but managedFields still show the uid that one had.
        let mut earlier_uids = field_set::applied_owner_uids(live, manager);
        *label == self.set_label
            || (has_format_1(live)
                && (is_for(&self.parent_uid) || earlier_uids.any(|it| is_for(&it))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn membership(uid: &str, set: &str) -> (Membership, Target) {
        let parent = json!({"metadata": {"name": "db", "namespace": "n", "uid": uid}});
        let parent: k8s_openapi::api::apps::v1::Deployment =
            serde_json::from_value(parent).unwrap();
        let parent = Owner::new(&parent, &());
        (Membership::new(&parent, set), parent.target)
    }

    #[test]
    fn format_2_is_fixed() {
        let (membership, target) = membership("u", "blue");
        let mut child = json!({});
        membership.add_to(&mut child, &target).unwrap();
        assert_eq!(
            child["metadata"],
            json!({"labels": {"becalm.rs/set": "v2-bc0e0b23aca6f22fc8063128c5a5835f", "becalm.rs/parent": "v2-420ce4a5284fd4d35d307d342112eb2c"},
                "annotations": {"becalm.rs/parent": "v1:apps/Deployment/n/db"}})
        );
    }

    #[test]
    fn format_1_is_read_under_the_same_uid_and_after_a_restore() {
        let child = |references: Value| -> ObjectMeta {
            let fields = json!({"f:metadata": {"f:labels": {"f:becalm.rs/set": {}},
                "f:annotations": {"f:becalm.rs/parent": {}}, "f:ownerReferences": references}});
            let metadata = json!({"labels": {"becalm.rs/set": "v1-53dc662afda80a856897047e5d6d5c81"},
                "annotations": {"becalm.rs/parent": "v1:apps/Deployment/n/db"},
                "managedFields": [{"manager": "us", "operation": "Apply", "fieldsV1": fields}]});
            serde_json::from_value(metadata).unwrap()
        };
        let unowned = child(json!({}));
        let restored = child(json!({r#"k:{"uid":"u"}"#: {}}));
        for (uid, set, child, is_in_set) in [
            ("u", "blue", &unowned, true),
            ("u", "", &unowned, false),
            ("new", "blue", &restored, true),
            ("new", "", &restored, false),
            ("new", "blue", &unowned, false),
        ] {
            let (membership, _) = membership(uid, set);
            assert_eq!(membership.has_set_label(child, "us"), is_in_set, "{uid} {set}");
            assert!(membership.is_child(child, "us") && !membership.is_child(child, "them"));
        }
    }
}
