//! The annotation that lets a new process know what an object was made from.

use becalm_eq::FieldPath;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::{digest::digest, stamped_fields};
use crate::model::Target;

pub(crate) const KEY: &str = "becalm.rs/stamp";
pub(crate) const PATH: &str = r#"metadata.annotations["becalm.rs/stamp"]"#;

/// What a stamp is a digest of.
pub(crate) struct Subject {
    /// The digest of desired without its ignored values, and of the ignored paths.
    whole: String,
    /// The digest of desired's immutable fields, unless they are secret.
    immutable: Option<String>,
}

/// What an object's stamp says about a subject.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Match {
    /// The stamp is missing, is in an unknown format, or is for another desired value.
    None,
    /// The stamp was sent in the create, before there was a uid. A copy or a backup could have it
    /// too.
    Unbound,
    /// The stamp includes this object's uid, so it was applied to this very object.
    Bound,
}

impl Subject {
    /// `desired` is without its ignored values. `named` are the paths that the caller calls immutable.
    pub(crate) fn of(
        target: &Target,
        mut desired: Value,
        ignored: &[String],
        named: &[FieldPath],
    ) -> Self {
        if !target.is_secret() {
            let paths = stamped_fields::of(target).iter().filter_map(|path| path.parse().ok());
            let immutable = values_at(paths.chain(named.iter().cloned()), &desired);
            return Self::new(desired, ignored, Some(immutable));
        }
        // Any digest of a Secret's values would let someone check a guess.
        for place in ["/data", "/stringData", "/metadata/annotations"] {
            if let Some(Value::Object(values)) = desired.pointer_mut(place) {
                values.values_mut().for_each(|value| *value = json!(""));
            }
        }
        Self::new(desired, ignored, None)
    }

    fn new(desired: Value, ignored: &[String], immutable: Option<Value>) -> Self {
        let mut ignored = ignored.to_vec();
        ignored.sort();
        Self {
            whole: digest(Value::Array(vec![desired, ignored.into()])),
            immutable: immutable.map(digest),
        }
    }

    /// The stamp for the object with this uid, or for one that is yet to be created.
    pub(crate) fn stamp(&self, uid: Option<&str>) -> String {
        let bind = |part: &String| digest(json!([uid.unwrap_or_default(), part]));
        format!(
            "v1:{}:{}",
            bind(&self.whole),
            self.immutable.as_ref().map(bind).unwrap_or_default()
        )
    }

    pub(crate) fn matches(&self, live: &ObjectMeta) -> Match {
        match stamp_of(live) {
            Some(stamp) if *stamp == self.stamp(None) => Match::Unbound,
            Some(stamp) if *stamp == self.stamp(live.uid.as_deref()) => Match::Bound,
            _ => Match::None,
        }
    }

    /// Whether the object was stamped for the same immutable part, whatever else has changed.
    pub(crate) fn has_same_origin(&self, live: &ObjectMeta) -> bool {
        let origin = |stamp: &str| Some(stamp.strip_prefix("v1:")?.split_once(':')?.1.to_owned());
        self.immutable.is_some()
            && stamp_of(live).and_then(|it| origin(it)) == origin(&self.stamp(live.uid.as_deref()))
    }
}

/// The list of an object's values at these paths, with null for each that it lacks.
pub(crate) fn values_at(paths: impl IntoIterator<Item = FieldPath>, object: &Value) -> Value {
    let value = |mut path: FieldPath| {
        // A path with `[*]` finds nothing, so the whole list stands in for it.
        while let (true, Some(parent)) = (path.to_string().contains("[*]"), path.parent()) {
            path = parent.clone();
        }
        path.get(object).cloned().unwrap_or_default()
    };
    paths.into_iter().map(value).collect()
}

fn stamp_of(live: &ObjectMeta) -> Option<&String> {
    live.annotations.as_ref()?.get(KEY)
}

pub(crate) fn remove(object: &mut Value) {
    super::remove_annotation(object, KEY);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_fixed() {
        let desired = json!({"kind": "ConfigMap", "data": {"é": "a\n", "b": 1.5}});
        let subject = Subject::new(desired, &["z".into(), "a".into()], Some(json!([null, true])));
        assert_eq!(
            subject.stamp(None),
            "v1:bc6b8d86a6e9b8a537d42bfa8726f9d5:1ed7147d0bb6cd29a1edff2c4667eb53"
        );
        assert_eq!(
            subject.stamp(Some("u")),
            "v1:80ad38caf1390d27a46be1ad6ca6fa4c:1f0439a246569bd74df7b90dc222df82"
        );
    }

    /// Each line has a kind, its part B, and the paths of an object whose values spell those paths.
    #[test]
    fn part_b_is_fixed_for_each_kind() {
        for line in include_str!("stamps.txt").lines() {
            let [kind, expected, paths @ ..] = &line.split(' ').collect::<Vec<_>>()[..] else {
                panic!()
            };
            let (group, kind) = kind.split_once('/').unwrap();
            let kind = kube::core::GroupVersionKind::gvk(group, "v1", kind);
            let resource = kube::core::ApiResource::from_gvk(&kind);
            let target = Target { resource, namespace: None, name: "a".into() };
            let mut desired = json!({});
            for path in paths {
                FieldPath::parse(path).unwrap().set(&mut desired, Some(json!(path)));
            }
            let stamp = Subject::of(&target, desired, &[], &[]).stamp(Some("u"));
            assert_eq!(stamp.rsplit(':').next(), Some(*expected), "{line}");
        }
    }
}
