//! What the stand-in sees, and the writes that it can decide on. Objects are plain JSON, since the
//! fields of the typed ones change with the application's `k8s-openapi` feature.

use std::collections::BTreeMap;

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Class,
    Node,
    Volume,
    Claim,
    Pod,
    ConfigMap,
    Secret,
    Service,
}

impl Kind {
    /// The URL of the objects in a namespace, or of all if that is empty.
    pub(super) fn collection(self, namespace: &str) -> String {
        let (prefix, plural) = match self {
            Self::Class => ("/apis/storage.k8s.io/v1", "storageclasses"),
            Self::Node => ("/api/v1", "nodes"),
            Self::Volume => ("/api/v1", "persistentvolumes"),
            Self::Claim => ("/api/v1", "persistentvolumeclaims"),
            Self::Pod => ("/api/v1", "pods"),
            Self::ConfigMap => ("/api/v1", "configmaps"),
            Self::Secret => ("/api/v1", "secrets"),
            Self::Service => ("/api/v1", "services"),
        };
        match namespace {
            "" => format!("{prefix}/{plural}"),
            _ => format!("{prefix}/namespaces/{namespace}/{plural}"),
        }
    }

    pub(super) fn url(self, object: &Value) -> String {
        format!("{}/{}", self.collection(namespace(object)), name(object))
    }
}

/// The objects of each kind, by namespace and name.
#[derive(Default)]
pub(super) struct World(pub(super) BTreeMap<Kind, Objects>);

pub(super) type Objects = BTreeMap<(String, String), Value>;

impl World {
    pub(super) fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.0.get(&kind).into_iter().flat_map(BTreeMap::values)
    }

    pub(super) fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Value> {
        self.0.get(&kind)?.get(&(namespace.into(), name.into()))
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Write {
    pub(super) method: &'static str,
    pub(super) url: String,
    pub(super) body: Value,
}

impl Write {
    pub(super) fn create(url: String, body: Value) -> Self {
        Self { method: "POST", url, body }
    }

    /// A strategic merge patch, of the version that was seen.
    pub(super) fn patch(kind: Kind, object: &Value, mut body: Value) -> Self {
        body["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        Self { method: "PATCH", url: kind.url(object), body }
    }

    pub(super) fn status(kind: Kind, object: &Value, status: Value) -> Self {
        let patch = Self::patch(kind, object, json!({"status": status}));
        Self { url: patch.url + "/status", ..patch }
    }

    pub(super) fn delete(kind: Kind, object: &Value) -> Self {
        let uid = &object["metadata"]["uid"];
        let body = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
        Self { method: "DELETE", url: kind.url(object), body }
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(super) fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub(super) fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// An object's condition, or null.
pub(super) fn condition<'v>(object: &'v Value, type_: &str) -> &'v Value {
    let mut conditions = items(&object["status"]["conditions"]);
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}
