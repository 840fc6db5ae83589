//! All that becalm stores in a cluster. Every later release must read it, so each format has test
//! vectors and depends on no table that may be edited. `docs/stored-formats.md` describes them.

pub(crate) mod carried;
pub(crate) mod config;
mod digest;
pub(crate) mod membership;
pub(crate) mod runs;
pub(crate) mod sets;
pub(crate) mod stamp;
mod stamped_fields;
pub(crate) mod steps;

/// The field manager of a replace that stands in for an apply. Its entry in managedFields lasts only
/// until the next write. A manager's name may have 128 bytes.
pub(crate) fn replacing_manager(manager: &str) -> String {
    format!("{}:replace", crate::model::text::cut(manager, 120))
}

/// Takes an annotation out, and the map too if that leaves it empty.
fn remove_annotation(object: &mut serde_json::Value, key: &str) {
    if let Some(metadata) = object.get_mut("metadata").and_then(|it| it.as_object_mut())
        && let Some(annotations) = metadata.get_mut("annotations").and_then(|it| it.as_object_mut())
        && annotations.remove(key).is_some()
        && annotations.is_empty()
    {
        metadata.remove("annotations");
    }
}

#[test]
fn the_replacing_managers_name_is_fixed_and_fits() {
    assert_eq!(replacing_manager("us"), "us:replace");
    assert_eq!(replacing_manager(&"é".repeat(64)).len(), 128);
}
