//! The one value that is compared, remembered and sent.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Error, Target};

/// What an exported manifest carries of the cluster that it came from.
const LEFT_OUT: [&str; 5] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];

pub(crate) fn serialise<K: Resource + Serialize>(
    desired: &K,
    target: &Target,
) -> Result<Value, Error> {
    let is_label = |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    if target.name.is_empty() {
        return Err(target.misuse("metadata.name is missing"));
    }
    if target.namespace().is_some_and(|namespace| namespace.is_empty() || !is_label(namespace)) {
        return Err(target.misuse("metadata.namespace is missing, or is no namespace's name"));
    }
    if desired.meta().managed_fields.as_ref().is_some_and(|entries| !entries.is_empty()) {
        return Err(target.misuse(
            "it has metadata.managedFields; a copy of the live object would claim every field",
        ));
    }
    let mut value = serde_json::to_value(desired).map_err(|error| target.json_error(&error))?;
    let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) else {
        return Err(target.misuse("it does not serialise to an object with metadata"));
    };
    metadata.retain(|name, _| {
        !LEFT_OUT.contains(&name.as_str()) && (name != "namespace" || target.namespace.is_some())
    });
    let resource = &target.resource;
    for (name, wanted) in [("apiVersion", &resource.api_version), ("kind", &resource.kind)] {
        match value[name].as_str() {
            None => value[name] = json!(wanted),
            Some(found) if found == wanted => {}
            Some(_) => return Err(target.misuse("its apiVersion or kind is not the resource's")),
        }
    }
    Ok(value)
}

#[derive(Debug)]
pub(crate) struct Owner {
    label: String,
    pub(crate) reference: Option<OwnerReference>,
    pub(crate) namespace: Option<String>,
    pub(crate) generation: Option<i64>,
}

impl Owner {
    pub(crate) fn new<O: Resource>(owner: &O, kind: &O::DynamicType) -> Self {
        let metadata = owner.meta();
        let place = metadata.namespace.iter().chain(&metadata.name).cloned();
        Self {
            label: format!("{} {}", O::plural(kind), place.collect::<Vec<_>>().join("/")),
            reference: owner.controller_owner_ref(kind),
            namespace: metadata.namespace.clone(),
            generation: metadata.generation,
        }
    }

    /// The server accepts a reference across scopes, and its garbage collector then misreads it.
    pub(crate) fn add_to(&self, desired: &mut Value, target: &Target) -> Result<(), Error> {
        let invalid = |reason: &'static str| Error::InvalidOwner {
            object: target.to_string(),
            owner: self.label.clone(),
            reason,
        };
        let Some(reference) = &self.reference else {
            return Err(invalid("it has no name or no uid; read it from the server"));
        };
        match (self.namespace.as_deref(), target.namespace()) {
            (Some(_), None) => return Err(invalid("it is namespaced, and the object is not")),
            (Some(theirs), Some(ours)) if theirs != ours => {
                return Err(invalid("it is in another namespace"));
            }
            _ => {}
        }
        let references = &mut desired["metadata"]["ownerReferences"];
        let listed = references.as_array().into_iter().flatten();
        let others = listed.filter(|other| other["uid"] != reference.uid.as_str());
        *references = others.cloned().chain([json!(reference)]).collect();
        Ok(())
    }
}
