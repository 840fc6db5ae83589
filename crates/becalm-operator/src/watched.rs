//! A parent as it comes from the server, whether or not it fits its Rust type.

use std::{borrow::Cow, fmt};

use kube::{
    Api, Client, Resource,
    core::{DynamicResourceScope, ObjectMeta},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};
use serde_json::{Value, json};

/// A kind that an [`Operator`](crate::Operator) can reconcile. Each that derives `CustomResource` is one.
pub trait Parent:
    Resource<DynamicType = ()> + Clone + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Parent for K where
    K: Resource<DynamicType = ()> + Clone + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

/// A parent in the store of an operator's [controller](crate::Operator::controller). It always has its
/// metadata, so one that cannot be decoded does not stop the watch of the others.
///
/// ```
/// use becalm_operator::Watched;
/// use k8s_openapi::api::core::v1::Service;
/// use kube::ResourceExt;
///
/// let odd: Watched<Service> = serde_json::from_str(r#"{"metadata": {"name": "odd"}, "spec": 7}"#)?;
/// assert!(odd.object().is_none() && odd.name_any() == "odd");
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone)]
pub struct Watched<K>(pub(crate) Result<K, Box<Undecoded>>);

#[derive(Clone)]
pub(crate) struct Undecoded {
    metadata: ObjectMeta,
    object: serde_json::Map<String, Value>,
    pub(crate) reason: String,
}

impl<K> Watched<K> {
    /// The parent, if it could be decoded.
    pub fn object(&self) -> Option<&K> {
        self.0.as_ref().ok()
    }
}

impl<K: Parent> Watched<K> {
    pub(crate) fn api(client: &Client, namespace: Option<&str>) -> Api<Self> {
        match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &()),
            None => Api::all(client.clone()),
        }
    }
}

impl<K: Parent> Resource for Watched<K> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind(kind: &()) -> Cow<'_, str> {
        K::kind(kind)
    }

    fn group(kind: &()) -> Cow<'_, str> {
        K::group(kind)
    }

    fn version(kind: &()) -> Cow<'_, str> {
        K::version(kind)
    }

    fn plural(kind: &()) -> Cow<'_, str> {
        K::plural(kind)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.as_ref().map_or_else(|it| &it.metadata, K::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.as_mut().map_or_else(|it| &mut it.metadata, K::meta_mut)
    }
}

impl<'de, K: Parent> Deserialize<'de> for Watched<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = serde_json::Map::deserialize(deserializer)?;
        let reason = match K::deserialize(&object) {
            Ok(parent) => return Ok(Self(Ok(parent))),
            Err(error) => error.to_string(),
        };
        let metadata = ObjectMeta::deserialize(object.get("metadata").unwrap_or(&Value::Null));
        let metadata = metadata.map_err(serde::de::Error::custom)?;
        Ok(Self(Err(Box::new(Undecoded { metadata, object, reason }))))
    }
}

impl<K: Parent> Serialize for Watched<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Ok(parent) => parent.serialize(serializer),
            Err(undecoded) => {
                let mut object = undecoded.object.clone();
                object.insert("metadata".into(), json!(undecoded.metadata));
                object.serialize(serializer)
            }
        }
    }
}

/// Leaves the content out, since the parent may be a Secret.
impl<K: Parent> fmt::Debug for Watched<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watched").field("name", &self.meta().name).finish_non_exhaustive()
    }
}
