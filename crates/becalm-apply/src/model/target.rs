use std::{any::TypeId, fmt};

use kube::core::{ApiResource, DynamicObject, NamespaceResourceScope, ObjectMeta, Resource};

/// Which object a call is about. It prints as `deployments default/web`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub(crate) resource: ApiResource,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

pub(crate) fn is_namespaced<K: Resource + 'static>() -> bool {
    TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>()
}

impl Target {
    pub(crate) fn of(metadata: &ObjectMeta, resource: ApiResource, is_namespaced: bool) -> Self {
        let namespace = is_namespaced.then(|| metadata.namespace.clone().unwrap_or_default());
        Self { resource, namespace, name: metadata.name.clone().unwrap_or_default() }
    }

    /// What tells it from every other object, in whichever version.
    pub(crate) fn key(&self) -> [&str; 4] {
        [self.group(), self.kind(), self.namespace().unwrap_or(""), self.name()]
    }

    /// As [`key`](Self::key), for the digests that are stored.
    pub(crate) fn identity(&self) -> serde_json::Value {
        self.key().into()
    }

    /// Another object in the same namespace.
    pub(crate) fn beside<K: Resource<DynamicType = ()>>(&self, name: &str) -> Self {
        Self {
            resource: ApiResource::erase::<K>(&()),
            namespace: self.namespace.clone(),
            name: name.into(),
        }
    }

    /// The API group; empty for the core one.
    pub fn group(&self) -> &str {
        &self.resource.group
    }

    /// The kind.
    pub fn kind(&self) -> &str {
        &self.resource.kind
    }

    /// The namespace, unless the kind is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The URL of the objects of its kind in its namespace.
    pub(crate) fn collection(&self) -> String {
        DynamicObject::url_path(&self.resource, self.namespace())
    }

    pub(crate) fn is_secret(&self) -> bool {
        (self.group(), self.kind()) == ("", "Secret")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.resource.plural)?;
        if self.name.is_empty() {
            return self.namespace().map_or(Ok(()), |namespace| write!(f, " in {namespace}"));
        }
        f.write_str(" ")?;
        self.namespace().map_or(Ok(()), |namespace| write!(f, "{namespace}/"))?;
        f.write_str(&self.name)
    }
}
