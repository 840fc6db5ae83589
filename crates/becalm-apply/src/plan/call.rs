//! What the caller has asked for. It does not change during the call.

use std::{
    borrow::Cow,
    hash::{BuildHasher, Hash},
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
    time::Duration,
};

use becalm_eq::{Comparer, Diff, FieldPath};
use foldhash::quality::RandomState;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::{desired::is_deeper_than, nulls, remove::Removal};
use crate::{
    formats::{
        config,
        membership::{self, Membership},
        runs, stamp,
    },
    kinds::{claims, siblings, workloads},
    model::{
        Conflicts, Error, Recreate, Target,
        object::{Object, Parse, items},
        owner::Owner,
    },
};

/// serde_json reads 127 levels, and managedFields repeat the object five levels down.
const MOST_DEPTH: usize = 122;

#[derive(Clone)]
pub(crate) enum Goal {
    Apply,
    /// Only works out what an apply would do.
    Look,
    Delete(Removal),
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) owner: Option<Arc<Owner>>,
    pub(crate) former_owners: Vec<Owner>,
    pub(crate) never_adopts: bool,
    pub(crate) blocks_owner_deletion: bool,

    pub(crate) ignored: Vec<String>,
    /// The paths that are set only when absent. They are among the ignored paths too.
    pub(crate) filled: Vec<String>,
    /// What is hashed of each ConfigMap and Secret that rolls the pods.
    pub(crate) configuration: Vec<Value>,
    pub(crate) old_managers: Vec<String>,
    pub(crate) old_managers_once: Vec<String>,
    pub(crate) recreate: Option<Recreate>,
    pub(crate) grows_claims: bool,

    /// Whether the condition of `when` does not hold.
    pub(crate) is_waiting: bool,
    pub(crate) once: Option<Box<Once>>,
    pub(crate) repeats_failed_after: Option<Duration>,
    pub(crate) skips_if_not_served: bool,

    pub(crate) set: Option<Box<InSet>>,
    /// Whether the object would be in a cache if it existed.
    pub(crate) has_cache: bool,
    /// Whether only discovery can tell the plural and the scope of the target's kind.
    pub(crate) needs_discovery: bool,
    pub(crate) was_discovered: bool,
}

/// What a call for a child needs to know of its set.
#[derive(Clone)]
pub(crate) struct InSet {
    pub(crate) parent: Arc<Owner>,
    pub(crate) membership: Arc<Membership>,
    /// Whether this process has seen a newer version of the parent.
    pub(crate) is_outdated: bool,
    /// Whether a create may be sent without reading the parent again, since this pass has checked
    /// it.
    pub(crate) creates_unchecked: bool,
    /// Whether the parent has had no child yet, and a running watch lacks this one.
    pub(crate) is_likely_absent: bool,
    /// The kinds and namespaces to record on the parent before the write. The child's own comes
    /// first. It is empty if the record has that already.
    pub(crate) to_record: Vec<Target>,
    /// Whether only the record could lead a later pass to the child.
    pub(crate) must_record: bool,
}

#[derive(Clone)]
pub(crate) struct Once {
    pub(crate) digest: String,
    /// The caller's test of success. A result holds the call and may cross `catch_unwind`, but
    /// never runs this test.
    pub(crate) has_finished: Arc<AssertUnwindSafe<Box<Test>>>,
    /// The Unix time.
    pub(crate) now: u64,
    /// The TTL that was taken out of desired.
    pub(crate) ttl: Option<Value>,
}

type Test = dyn Fn(&dyn Object) -> bool + Send + Sync;

/// What all calls of one applier have in common.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) manager: Arc<str>,
    pub(crate) conflicts: Conflicts,
    pub(crate) comparer: Comparer,
    /// A number that changes whenever more is learned from the server. It is `None` without
    /// `learn_from_server`.
    pub(crate) schema_edition: Option<u64>,
    pub(crate) hasher: RandomState,
    pub(crate) stamps: bool,
    /// The longest that a write waits in a fight. With zero, none does.
    pub(crate) longest_pause: Duration,
    /// Where to keep something for an object that has no namespace.
    pub(crate) home_namespace: Arc<str>,
}

pub(crate) struct Call {
    pub(crate) target: Target,
    pub(crate) goal: Goal,
    pub(crate) options: Options,
    pub(crate) settings: Settings,
    pub(super) parse: Parse,
    /// Desired, with our labels, annotations and owner reference. It is null for a delete.
    pub(super) desired: Value,
    /// A hash of desired, and of the options that change what is sent.
    pub(super) digest: u64,
    /// The settings' comparer, with the ignored paths.
    pub(super) comparer: Comparer,
    pub(super) paths: Paths,
    /// The digests for the stamp. They are worked out only if the memory cannot answer.
    pub(super) stamp_subject: OnceLock<stamp::Subject>,
}

/// The paths of the options, parsed.
#[derive(Clone, Default)]
pub(super) struct Paths {
    pub(super) filled: Vec<FieldPath>,
    pub(super) named_immutable: Vec<FieldPath>,
    pub(super) recreate_only: Vec<FieldPath>,
}

impl Call {
    pub(crate) fn new(
        target: Target,
        goal: Goal,
        options: Options,
        settings: Settings,
        parse: Parse,
    ) -> Self {
        Self {
            target,
            goal,
            options,
            comparer: settings.comparer.clone(),
            settings,
            parse,
            desired: Value::Null,
            digest: 0,
            paths: Paths::default(),
            stamp_subject: OnceLock::new(),
        }
    }

    /// Completes desired by the options, and checks those.
    pub(crate) fn set_desired(&mut self, mut desired: Value) -> Result<(), Error> {
        if let Some(once) = &mut self.options.once {
            once.ttl = workloads::take_ttl(&self.target, &mut desired);
        }
        let target = &self.target;
        let options = &self.options;
        if let Some(owner) = &options.owner {
            owner.add_to(&mut desired, target, options.blocks_owner_deletion)?;
        }
        if let Some(set) = &options.set {
            set.membership.add_to(&mut desired, target)?;
        }
        if !options.configuration.is_empty() {
            let digest = config::annotate(target, &mut desired, &options.configuration)?;
            if options.ignored.iter().any(|path| path.parse().is_ok_and(|it| digest.is_within(&it)))
            {
                return Err(target.misuse(
                    "`roll_with` sets an annotation of the pod template, and that is ignored",
                ));
            }
        }
        if let Some(once) = &options.once {
            self.owner_or_parent()
                .ok_or_else(|| target.misuse("`once` needs an owner to keep its record"))?;
            runs::mark(&mut desired, &once.digest);
        }
        self.desired = desired;

        let bad_path = |error| target.compare_error(error);
        // The stamp is no part of what is compared, so that it shows in no diff.
        let stamp = self.settings.stamps.then_some(stamp::PATH);
        for path in options.ignored.iter().map(String::as_str).chain(stamp) {
            self.comparer = std::mem::take(&mut self.comparer).ignore(path).map_err(bad_path)?;
        }
        let parse =
            |paths: &[String]| paths.iter().map(|path| path.parse()).collect::<Result<_, _>>();
        self.paths.filled = parse(&options.filled).map_err(bad_path)?;
        if let Some(recreate) = &options.recreate {
            self.paths.named_immutable = parse(&recreate.immutable).map_err(bad_path)?;
            self.paths.recreate_only = parse(&recreate.only).map_err(bad_path)?;
        }

        self.set_digest();
        Ok(())
    }

    fn set_digest(&mut self) {
        let options = &self.options;
        // A generated value differs on every pass, and is no change of what is wanted.
        let wanted = match options.filled.is_empty() {
            true => Cow::Borrowed(&self.desired),
            false => self.without_ignored(),
        };
        self.digest =
            self.hash((wanted, &options.ignored, &options.old_managers, self.settings.stamps));
    }

    /// Whether the call would give an owner reference to a child that has `becalm.rs/keep`.
    pub(super) fn must_not_refer(&self, live: &ObjectMeta) -> bool {
        self.options.set.is_some() && self.options.owner.is_some() && membership::is_kept(live)
    }

    /// The same call, without the reference to its owner.
    pub(crate) fn without_owner(&self) -> Self {
        let options = Options { owner: None, ..self.options.clone() };
        let mut call = Self::new(
            self.target.clone(),
            self.goal.clone(),
            options,
            self.settings.clone(),
            self.parse,
        );
        let uid = self.options.owner.as_ref().map_or("", |owner| &owner.revision.uid);
        let others =
            items(&self.desired["metadata"]["ownerReferences"]).filter(|it| it["uid"] != uid);
        let others: Vec<Value> = others.cloned().collect();
        call.desired = self.desired.clone();
        let references = FieldPath::default().field("metadata").field("ownerReferences");
        references.set(&mut call.desired, (!others.is_empty()).then(|| others.into()));
        call.comparer = self.comparer.clone();
        call.paths = self.paths.clone();
        call.set_digest();
        call
    }

    pub(crate) fn manager(&self) -> &str {
        &self.settings.manager
    }

    pub(crate) fn owner_or_parent(&self) -> Option<&Owner> {
        self.options.owner.as_deref().or(self.options.set.as_ref().map(|set| &*set.parent))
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
        self.paths.filled.iter().filter(is_unfilled).cloned().collect()
    }

    /// See [`siblings::unmoved_account`]. An account that is ignored stays where it is.
    pub(super) fn unmoved_account(
        &self,
        live: impl FnOnce() -> Value,
    ) -> Option<([FieldPath; 2], Value)> {
        let (paths, account) = siblings::unmoved_account(&self.target, &self.desired, live)?;
        let mut ignored =
            self.options.ignored.iter().filter_map(|path| FieldPath::parse(path).ok());
        (!ignored.any(|it| paths.iter().any(|path| path.overlaps(&it)))).then_some((paths, account))
    }

    /// See [`claims::outgrown`]. A size that is ignored is not sent anyway.
    pub(super) fn outgrown(&self, live: &dyn Object) -> Option<FieldPath> {
        let size = claims::outgrown(&self.target, &self.desired, live, self.manager())?;
        let mut ignored = self.options.ignored.iter();
        (!ignored.any(|path| path.parse().is_ok_and(|it| size.is_within(&it)))).then_some(size)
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
            let comparer = self.settings.comparer.clone().ignore(path);
            let checked =
                comparer.and_then(|it| it.to_apply(&self.desired, None::<&Value>, self.manager()));
            checked.map_err(|error| self.target.compare_error(error))?;
        }
        Ok(())
    }

    /// What an apply is expected to do to `live`.
    pub(super) fn compare(&self, live: &dyn Object) -> Result<Diff, Error> {
        if let Goal::Delete(_) = self.goal {
            return Ok(Diff::default());
        }
        let compare = |desired: &Value| {
            live.compare(&self.comparer, desired, self.manager())
                .map_err(|error| self.target.compare_error(error))
        };
        let diff = compare(&self.desired)?;
        let without_size = || {
            let size = self.outgrown(live)?;
            let mut desired = self.desired.clone();
            size.set(&mut desired, None).then_some(desired)
        };
        let as_stored = diff
            .needs_apply()
            .then(|| nulls::as_stored(self, live).or_else(without_size))
            .flatten();
        as_stored.map_or(Ok(diff), |desired| compare(&desired))
    }

    /// What to send so that the ignored paths keep the values that they have in `live`.
    pub(super) fn body(&self, live: Option<&Value>) -> Result<Value, Error> {
        let body = self.comparer.to_apply(&self.desired, live, self.manager());
        body.map_err(|error| self.target.compare_error(error))
    }

    /// A hash of the resource version and of the schemas in use, so that an object is judged again
    /// after more is learned.
    pub(super) fn version_hash(&self, live: &ObjectMeta) -> u64 {
        self.hash((&live.resource_version, self.settings.schema_edition))
    }

    pub(super) fn hash(&self, value: impl Hash) -> u64 {
        self.settings.hasher.hash_one(value)
    }
}
