use std::{any::TypeId, fmt};

use kube::core::{
    ApiResource, DynamicObject, GroupVersion, NamespaceResourceScope, ObjectMeta, Resource,
};

/// Which object a call is about. It prints as `deployments default/web`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub(crate) resource: ApiResource,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

/// A kind as discovery has it.
#[derive(Clone)]
pub(crate) struct Served {
    pub(crate) resource: ApiResource,
    pub(crate) is_namespaced: bool,
}

pub(crate) fn is_namespaced<K: Resource + 'static>() -> bool {
    TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>()
}

impl Target {
    pub(crate) fn of(metadata: &ObjectMeta, resource: ApiResource, is_namespaced: bool) -> Self {
        let namespace = is_namespaced.then(|| metadata.namespace.clone().unwrap_or_default());
        Self { resource, namespace, name: metadata.name.clone().unwrap_or_default() }
    }

    /// A kind alone. Its plural is a guess, until discovery has been asked.
    pub(crate) fn of_kind(api_version: &str, kind: &str) -> Option<Self> {
        let resource =
            ApiResource::from_gvk(&api_version.parse::<GroupVersion>().ok()?.with_kind(kind));
        let target = Self { resource, namespace: None, name: String::new() };
        (!kind.is_empty() && target.has_plain_url()).then_some(target)
    }

    /// Whether no part of the target could turn its URL into another object's. The name needs no
    /// check, since it is escaped.
    pub(crate) fn has_plain_url(&self) -> bool {
        let is_plain = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
        };
        let group = Some(self.group()).filter(|group| !group.is_empty());
        [group, Some(&self.resource.version), Some(&self.resource.plural), self.namespace()]
            .into_iter()
            .flatten()
            .all(is_plain)
    }

    /// The target without its name, which stands for all objects of its kind in its namespace.
    pub(crate) fn place(&self) -> Self {
        Self {
            resource: self.resource.clone(),
            namespace: self.namespace.clone(),
            name: String::new(),
        }
    }

    /// Whether this target includes the other. An empty name stands for all names, and no namespace
    /// for all namespaces. The code calls such a target a *place*. API versions do not matter.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.is_of_kind(other)
            && (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.name.is_empty() || self.name == other.name)
    }

    pub(crate) fn is_of_kind(&self, other: &Self) -> bool {
        (self.kind(), self.group()) == (other.kind(), other.group())
    }

    /// As [`key`](Self::key), for a map.
    pub(crate) fn id(&self) -> String {
        self.key().join("/")
    }

    /// The group, kind, namespace and name, which identify the object in every API version.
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
