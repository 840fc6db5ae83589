//! What the caller wants: the one value that is compared, remembered and sent, and the options.

use std::{
    borrow::Cow,
    hash::{BuildHasher, Hash},
    sync::{Arc, OnceLock},
};

use becalm_eq::{Comparer, Diff, FieldPath};
use foldhash::quality::RandomState;
use kube::{Resource, core::ObjectMeta};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Cause, Conflicts, Error, Observation, Outcome, Recreate, Target,
    formats::{config, membership::Membership, stamp, stamp::Subject},
    kinds::siblings,
    model::{object::Object, owner::Owner},
};

/// What an exported manifest carries of the cluster that it came from.
const LEFT_OUT: [&str; 5] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];

/// serde_json reads 127 levels, and managedFields repeat the object five levels down.
const MOST_DEPTH: usize = 122;

#[derive(Default)]
pub(crate) struct Options {
    /// The parent of a set's child that cannot have it as its owner.
    pub(crate) parent: Option<Owner>,
    pub(crate) membership: Option<Membership>,
    pub(crate) has_cache: bool,
    /// Whether a kind that is not served is no failure.
    pub(crate) may_be_unserved: bool,
    /// These are among the ignored paths too.
    pub(crate) filled: Vec<String>,
    /// What is hashed of each ConfigMap and Secret that rolls the pods.
    pub(crate) configuration: Vec<Value>,
    pub(crate) grows_claims: bool,
    pub(crate) owner: Option<Owner>,
    pub(crate) former_owners: Vec<Owner>,
    pub(crate) never_adopts: bool,
    pub(crate) blocks_owner_deletion: bool,
    pub(crate) ignored: Vec<String>,
    pub(crate) old_managers: Vec<String>,
    pub(crate) old_managers_once: Vec<String>,
    pub(crate) recreate: Option<Recreate>,
}

/// What all calls of one applier have in common.
pub(crate) struct Settings {
    /// Changes whenever more is learned from the server. `None` if nothing ever is.
    pub(crate) knowledge: Option<u64>,
    pub(crate) manager: Arc<str>,
    pub(crate) conflicts: Conflicts,
    pub(crate) comparer: Comparer,
    pub(crate) hasher: RandomState,
    pub(crate) stamps: bool,
    /// Where to keep something for an object that has no namespace.
    pub(crate) home_namespace: Arc<str>,
}

pub(crate) struct Wish {
    pub(crate) target: Target,
    pub(crate) desired: Value,
    pub(crate) options: Options,
    pub(crate) manager: Arc<str>,
    pub(crate) conflicts: Conflicts,
    /// With the ignored paths.
    pub(crate) comparer: Comparer,
    /// Without them.
    pub(super) plain_comparer: Comparer,
    pub(super) home_namespace: Arc<str>,
    /// The paths of [`Recreate::immutable`] and [`Recreate::only`].
    pub(super) named_immutable: Vec<FieldPath>,
    pub(super) recreate_only: Vec<FieldPath>,
    /// Of desired, and of the options that bear on what is sent.
    pub(super) digest: u64,
    pub(super) filled: Vec<FieldPath>,
    pub(super) stamps: bool,
    pub(super) subject: OnceLock<Subject>,
    pub(super) knowledge: Option<u64>,
    hasher: RandomState,
}

pub(crate) fn serialise<K: Resource + Serialize>(
    desired: &K,
    target: &Target,
) -> Result<Value, Error> {
    target.check()?;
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
    siblings::fold_string_data(target, &mut value);
    Ok(value)
}

impl Wish {
    /// The error comes with the target, for the observers.
    pub(crate) fn new(
        settings: Settings,
        target: Target,
        desired: Result<Value, Error>,
        options: Options,
    ) -> Result<Self, Box<(Target, Error)>> {
        let Settings { manager, conflicts, comparer, hasher, home_namespace, stamps, knowledge } =
            settings;
        let mut wish = Self {
            target,
            desired: Value::Null,
            options,
            manager,
            conflicts,
            comparer: comparer.clone(),
            plain_comparer: comparer,
            home_namespace,
            named_immutable: Vec::new(),
            recreate_only: Vec::new(),
            digest: 0,
            filled: Vec::new(),
            stamps,
            subject: OnceLock::new(),
            knowledge,
            hasher,
        };
        match desired.and_then(|desired| wish.complete(desired)) {
            Ok(()) => Ok(wish),
            Err(error) => Err(Box::new((wish.target, error))),
        }
    }

    fn complete(&mut self, mut desired: Value) -> Result<(), Error> {
        let (target, options) = (&self.target, &self.options);
        if let Some(owner) = &options.owner {
            owner.add_to(&mut desired, target, options.blocks_owner_deletion)?;
        }
        if let Some(membership) = &options.membership {
            membership.add_to(&mut desired, target)?;
        }
        if !options.configuration.is_empty() {
            config::annotate(target, &mut desired, &options.configuration)?;
        }
        let bad_path = |error| target.compare_error(error);
        // The stamp is no part of what is compared, so that it shows in no diff.
        for path in
            options.ignored.iter().map(String::as_str).chain(self.stamps.then_some(stamp::PATH))
        {
            self.comparer = std::mem::take(&mut self.comparer).ignore(path).map_err(bad_path)?;
        }
        let parse =
            |paths: &[String]| paths.iter().map(|path| path.parse()).collect::<Result<_, _>>();
        self.filled = parse(&options.filled).map_err(bad_path)?;
        if let Some(recreate) = &options.recreate {
            self.named_immutable = parse(&recreate.immutable).map_err(bad_path)?;
            self.recreate_only = parse(&recreate.only).map_err(bad_path)?;
        }
        self.desired = desired;
        // A generated value differs on every pass, and is no change of what is wanted.
        let wanted = if self.filled.is_empty() {
            Cow::Borrowed(&self.desired)
        } else {
            self.without_ignored()
        };
        self.digest = self.hash((wanted, &options.ignored, &options.old_managers, self.stamps));
        Ok(())
    }

    /// Desired, without the values that only a create would use.
    pub(super) fn without_ignored(&self) -> Cow<'_, Value> {
        let stripped = (!self.options.ignored.is_empty()).then(|| self.body(Some(&json!({}))));
        stripped.and_then(Result::ok).map_or(Cow::Borrowed(&self.desired), Cow::Owned)
    }

    /// The paths to fill that desired has, and `live` lacks.
    pub(super) fn unfilled(&self, live: &Value) -> Vec<FieldPath> {
        let is_unfilled =
            |path: &&FieldPath| path.get(live).is_none() && path.get(&self.desired).is_some();
        self.filled.iter().filter(is_unfilled).cloned().collect()
    }

    /// The checks that are too slow for a call that finds nothing to do.
    pub(super) fn check_before_writing(&self) -> Result<(), Error> {
        if is_deeper_than(&self.desired, MOST_DEPTH) {
            return Err(self
                .target
                .misuse("it nests deeper than 122 levels, so no answer could be read"));
        }
        let recreate = self.options.recreate.iter();
        for path in recreate.flat_map(|recreate| recreate.immutable.iter().chain(&recreate.only)) {
            // Ignoring a path makes the comparer look it up in the kind's schema.
            let comparer = self.plain_comparer.clone().ignore(path);
            let checked =
                comparer.and_then(|it| it.to_apply(&self.desired, None::<&Value>, &self.manager));
            checked.map_err(|error| self.target.compare_error(error))?;
        }
        Ok(())
    }

    pub(crate) fn compare(&self, live: &dyn Object) -> Result<Diff, Error> {
        let diff = live.compare(&self.comparer, &self.desired, &self.manager);
        diff.map_err(|error| self.target.compare_error(error))
    }

    /// What to send so that the ignored paths keep the values that they have in `live`.
    pub(super) fn body(&self, live: Option<&Value>) -> Result<Value, Error> {
        let body = self.comparer.to_apply(&self.desired, live, &self.manager);
        body.map_err(|error| self.target.compare_error(error))
    }

    /// A version that was judged by other schemas counts as another.
    pub(super) fn version_hash(&self, live: &ObjectMeta) -> u64 {
        self.hash((&live.resource_version, self.knowledge))
    }

    pub(super) fn hash(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
    }

    pub(crate) fn observation(
        &self,
        outcome: Outcome,
        cause: Option<Cause>,
        uid: Option<String>,
    ) -> Observation {
        Observation { target: self.target.clone(), outcome, cause, replaced_for: Vec::new(), uid }
    }
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    let is_deeper = |inside: &Value| is_deeper_than(inside, levels - 1);
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(is_deeper),
        Value::Object(members) => levels == 0 || members.values().any(is_deeper),
        _ => false,
    }
}
