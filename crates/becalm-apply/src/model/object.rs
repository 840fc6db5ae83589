//! The caller's Rust type, erased, so that the planner and the loop are compiled once.

use std::{any::Any, sync::Arc};

use becalm_eq::{Comparer, Diff};
use kube::{Resource, core::ObjectMeta};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

/// An object as the caller's type shows it. Verdicts rest on this view, never on the server's raw
/// answer, so that a cached object and a fresh one get the same.
pub(crate) trait Object: Any + Send + Sync {
    fn metadata(&self) -> &ObjectMeta;

    fn to_json(&self) -> Value;

    fn compare(
        &self,
        comparer: &Comparer,
        desired: &Value,
        manager: &str,
    ) -> Result<Diff, becalm_eq::Error>;
}

impl<K: Resource + Serialize + Send + Sync + 'static> Object for K {
    fn metadata(&self) -> &ObjectMeta {
        self.meta()
    }

    fn to_json(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }

    fn compare(
        &self,
        comparer: &Comparer,
        desired: &Value,
        manager: &str,
    ) -> Result<Diff, becalm_eq::Error> {
        comparer.compare(desired, self, manager)
    }
}

/// Reads the server's answer into the caller's type.
pub(crate) type Parse = fn(&Value) -> serde_json::Result<Arc<dyn Object>>;

pub(crate) fn parse<K: Object + DeserializeOwned>(
    raw: &Value,
) -> serde_json::Result<Arc<dyn Object>> {
    Ok(Arc::new(K::deserialize(raw)?))
}

/// The items of a JSON list; none for any other value.
pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The object as the caller's type, which it has been read into.
pub(crate) fn downcast<K: Object>(object: Arc<dyn Object>) -> Option<Arc<K>> {
    (object as Arc<dyn Any + Send + Sync>).downcast().ok()
}

/// The object as the caller's type. A cache may have been made for another Rust type of the same kind.
pub(crate) fn convert<K: Object + DeserializeOwned>(
    object: Arc<dyn Object>,
) -> serde_json::Result<Arc<K>> {
    downcast(object.clone()).map_or_else(|| K::deserialize(object.to_json()).map(Arc::new), Ok)
}
