//! The objects of a cluster at one moment, and the changes between two moments.

use std::{collections::BTreeMap, fmt, sync::Arc};

use kube::Resource;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";
pub(crate) const CLAIMS: &str = "persistentvolumeclaims";
pub(crate) const JOBS: &str = "jobs.batch";

/// The field managers of the programs that make up the test's cluster.
const CONTROL_PLANE: [&str; 5] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "clusterrole-aggregation-controller",
];

/// Names an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    /// As kubectl names it: `pods`, or `deployments.apps`.
    pub(crate) resource: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Key {
    /// Stands for a name that differs from run to run. No shell treats it specially.
    pub(crate) const ANY: &str = "_";

    pub(crate) fn new(resource: &str, namespace: &str, name: &str) -> Self {
        Self { resource: resource.into(), namespace: namespace.into(), name: name.into() }
    }

    /// Stands for all objects of a resource whose names differ from run to run.
    pub(crate) fn any(resource: &str) -> Self {
        Self::new(resource, "", Self::ANY)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource, namespace, name } = self;
        match (namespace.as_str(), name.as_str()) {
            (_, Self::ANY | "") => write!(f, "{resource}"),
            ("", _) => write!(f, "{resource} {name}"),
            _ => write!(f, "{resource} {namespace}/{name}"),
        }
    }
}

pub(crate) fn resource_name(plural: &str, group: &str) -> String {
    if group.is_empty() { plural.into() } else { format!("{plural}.{group}") }
}

/// One event of a watch.
#[derive(Clone)]
pub(crate) struct Change {
    pub(crate) key: Key,
    pub(crate) before: Option<Arc<Value>>,
    pub(crate) after: Option<Arc<Value>>,
}

/// All objects of the cluster once a step has come to rest, for an
/// [invariant](crate::Chaos::invariant) to look at. Events and Leases are left out.
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
///
/// fn orphans(state: &becalm_chaos::State) -> usize {
///     state.all::<Pod>().filter(|pod| pod.metadata.owner_references.is_none()).count()
/// }
/// ```
#[derive(Clone, Default)]
pub struct State {
    pub(crate) objects: BTreeMap<Key, Arc<Value>>,
}

impl State {
    /// The objects of one kind, in all namespaces. One that `K` cannot hold is left out.
    pub fn all<K>(&self) -> impl Iterator<Item = K>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned,
    {
        let resource = resource_name(&K::plural(&()), &K::group(&()));
        let objects = self.objects.iter().filter(move |(key, _)| key.resource == resource);
        objects.filter_map(|(_, object)| K::deserialize(&**object).ok())
    }

    /// The objects of all kinds, as JSON.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.objects.values().map(|object| &**object)
    }

    pub(crate) fn is_custom(&self, key: &Key) -> bool {
        self.objects.contains_key(&Key::new(CRDS, "", &key.resource))
    }
}

/// Only the names are shown, since an object may be a Secret.
impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.objects.keys().map(Key::to_string)).finish()
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(crate) fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub(crate) fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// The entries of managedFields that the operator or the scenario caused.
pub(crate) fn outside_managers(object: &Value) -> impl Iterator<Item = &Value> {
    let entries = items(&object["metadata"]["managedFields"]);
    entries.filter(|entry| !CONTROL_PLANE.contains(&text(&entry["manager"])))
}

/// Whether the control plane made the object, and nobody else has written to it.
pub(crate) fn is_the_control_planes(object: &Value) -> bool {
    if object["metadata"]["managedFields"][0].is_null() {
        // An object without fields has no managedFields, so the default ServiceAccount is known by
        // its name.
        return object["kind"] == "ServiceAccount" && object["metadata"]["name"] == "default";
    }
    outside_managers(object).next().is_none()
}

#[cfg(test)]
impl State {
    /// Each object's resource is its kind in lower case, with an `s`.
    pub(crate) fn of(objects: impl IntoIterator<Item = Value>) -> Self {
        let entry = |object: Value| {
            let plural = format!("{}s", text(&object["kind"]).to_lowercase());
            let resource = resource_name(&plural, crate::scenario::group_of(&object));
            (Key::new(&resource, "", text(&object["metadata"]["name"])), Arc::new(object))
        };
        Self { objects: objects.into_iter().map(entry).collect() }
    }
}
