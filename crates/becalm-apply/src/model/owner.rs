//! An owner as the caller gave it, and the references by which objects name theirs.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    Resource,
    core::{ApiResource, ObjectMeta},
};
use serde_json::{Value, json};

use crate::model::{Error, Target, object::items};

/// How the keys of our own labels and annotations begin.
const OUR_PREFIX: &str = "becalm.rs/";

#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub(crate) target: Target,
    pub(crate) reference: Option<OwnerReference>,
    pub(crate) revision: Revision,
    /// Those of its annotations that becalm has written.
    pub(crate) records: BTreeMap<String, String>,
    pub(crate) is_terminating: bool,
    /// Whether the collector is deleting its dependants now.
    pub(crate) is_deleting_dependants: bool,
}

/// What identifies one version of an owner.
#[derive(Clone, Debug)]
pub(crate) struct Revision {
    pub(crate) uid: String,
    pub(crate) generation: Option<i64>,
    /// A hash of the labels and of the annotations other than ours. No generation covers those.
    pub(crate) labels: u64,
    /// The resource version, or zero if it is no number.
    pub(crate) version: u64,
}

impl Revision {
    pub(crate) fn of(metadata: &ObjectMeta) -> Self {
        let mut hasher = DefaultHasher::new();
        metadata.labels.iter().flatten().for_each(|label| (0, label).hash(&mut hasher));
        let annotations = metadata.annotations.iter().flatten();
        annotations
            .filter(|(key, _)| !key.starts_with(OUR_PREFIX))
            .for_each(|it| (1, it).hash(&mut hasher));
        Self {
            uid: metadata.uid.clone().unwrap_or_default(),
            generation: metadata.generation,
            labels: hasher.finish(),
            version: metadata
                .resource_version
                .as_deref()
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
        }
    }

    /// Whether the two versions are known to have the same spec, labels and annotations. For a kind
    /// without a generation, any write may have changed those.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let has_same_spec = self.generation.is_some() || self.version == 0;
        (&self.uid, self.generation) == (&other.uid, other.generation)
            && ((self.version == other.version && self.version != 0)
                || (has_same_spec && self.labels == other.labels))
    }

    pub(crate) fn is_older_than(&self, other: &Self) -> bool {
        self.uid == other.uid
            && !self.is_like(other)
            && (self.generation, self.version) < (other.generation, other.version)
    }
}

impl Owner {
    /// Whether an object from the server is this very owner.
    pub(crate) fn is(&self, fresh: &Value) -> bool {
        self.reference.as_ref().is_some_and(|it| fresh["metadata"]["uid"] == *it.uid)
    }

    pub(crate) fn is_named_by(&self, reference: &OwnerReference) -> bool {
        names(reference, &self.target.resource.api_version, self.target.kind(), self.target.name())
    }

    pub(crate) fn new<O: Resource>(owner: &O, kind: &O::DynamicType) -> Self {
        let metadata = owner.meta();
        let is_terminating = metadata.deletion_timestamp.is_some();
        let mut finalizers = metadata.finalizers.iter().flatten();
        Self {
            target: Target {
                resource: ApiResource::erase::<O>(kind),
                namespace: metadata.namespace.clone(),
                name: metadata.name.clone().unwrap_or_default(),
            },
            reference: owner.controller_owner_ref(kind),
            revision: Revision::of(metadata),
            records: (metadata
                .annotations
                .iter()
                .flatten()
                .filter(|(key, _)| key.starts_with(OUR_PREFIX)))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect(),
            is_terminating,
            is_deleting_dependants: is_terminating
                && finalizers.any(|it| it == "foregroundDeletion"),
        }
    }

    pub(crate) fn terminating(&self, dependant: &Target) -> Error {
        Error::OwnerTerminating { object: dependant.to_string(), owner: self.target.to_string() }
    }

    /// The owner reference for this child. It fails across namespaces or scopes: the server accepts
    /// such a reference, and the garbage collector then misreads it.
    pub(crate) fn reference_for(&self, target: &Target) -> Result<&OwnerReference, Error> {
        let reason = match (&self.reference, self.target.namespace(), target.namespace()) {
            (None, ..) => "it has no name or no uid; read it from the server",
            (_, Some(_), None) => "it is namespaced, and the object is not",
            (_, Some(theirs), Some(ours)) if theirs != ours => "it is in another namespace",
            (Some(reference), ..) => return Ok(reference),
        };
        Err(Error::InvalidOwner {
            object: target.to_string(),
            owner: self.target.to_string(),
            reason,
        })
    }

    pub(crate) fn add_to(
        &self,
        desired: &mut Value,
        target: &Target,
        blocks: bool,
    ) -> Result<(), Error> {
        let mut reference = self.reference_for(target)?.clone();
        let references = &mut desired["metadata"]["ownerReferences"];
        let is_ours = |listed: &&Value| listed["uid"] == reference.uid.as_str();
        let others: Vec<Value> =
            items(references).filter(|listed| !is_ours(listed)).cloned().collect();
        let given = items(references)
            .find(is_ours)
            .and_then(|listed| listed["blockOwnerDeletion"].as_bool());
        reference.block_owner_deletion = blocks.then_some(true).or(given);
        *references = others.into_iter().chain([json!(reference)]).collect();
        Ok(())
    }
}

pub(crate) fn controller(live: &ObjectMeta) -> Option<&OwnerReference> {
    live.owner_references.iter().flatten().find(|reference| reference.controller == Some(true))
}

/// Whether a reference names an owner of this kind and name, under whichever version and uid.
pub(crate) fn names(reference: &OwnerReference, api_version: &str, kind: &str, name: &str) -> bool {
    let group = |api_version: &str| api_version.rsplit_once('/').map(|(group, _)| group.to_owned());
    (group(&reference.api_version), &*reference.kind, &*reference.name)
        == (group(api_version), kind, name)
}

pub(crate) fn owned_by_another(target: &Target, controller: &OwnerReference) -> Error {
    let controller = format!("{}/{}", controller.kind, controller.name);
    Error::OwnedByAnother { object: target.to_string(), controller }
}
