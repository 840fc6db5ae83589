//! What the applies of one pass share with their set.

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::Child;
use crate::{
    api::applier::Applier,
    formats::{membership::Membership, sets::Record},
    memory::families::Pending,
    model::{Error, Outcome, Skip, Target, owner::Owner},
    plan::{InSet, Options, set::record},
    watch::registry::kind_name,
};

/// A pass as its caller has set it up. Clones share its progress.
#[derive(Clone)]
pub(super) struct Pass {
    pub(super) parent: Arc<Owner>,
    pub(super) parent_kind: String,
    pub(super) membership: Arc<Membership>,
    /// The kinds and namespaces that controllers have named, followed by those that the caller has
    /// named.
    pub(super) named: Vec<Target>,
    named_by_controllers: usize,
    pub(super) takes_any_kind: bool,
    /// Whether the parent is in the store of a running controller.
    pub(super) is_watched: bool,
    pub(super) has_references: bool,
    pub(super) requires_references: bool,
    pub(super) data_outlives_parent: bool,
    pub(super) only_looks: bool,
    /// Whether another pass had already seen a newer version of the parent when this one began.
    pub(super) is_outdated: bool,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// The record in the caller's copy of the parent. It is `None` if that is in an unknown format.
    record: OnceLock<Option<Record>>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
pub(super) struct Progress {
    has_begun: bool,
    /// One for each apply, in the order of the calls.
    pub(super) children: Vec<Child>,
    /// The ids of the children that are being applied, or have been.
    taken: HashSet<String>,
    /// The children that the pass keeps or waits for. One that it applies later stays in this list.
    pub(super) wanted: Vec<(Target, Pending)>,
    /// The failures that belong to no apply.
    pub(super) errors: Vec<Error>,
    pub(super) call_again_in: Option<Duration>,
    /// Whether a write of this pass has checked that the parent is current.
    has_written: bool,
    recorded: Vec<Target>,
    /// The parent as the server gave it, after the pass last recorded something on it.
    pub(super) patched_parent: Option<Arc<Value>>,
}

impl Pass {
    pub(super) fn new(applier: &Applier, parent: Owner) -> Self {
        let membership = Membership::new(&parent, "");
        let parent_kind = kind_name(&parent.target);
        let is_watched = applier.watches.has_parent(&parent_kind, &membership.parent);
        let (is_outdated, evicted) =
            applier.families.meet(&membership.parent, &parent.revision, is_watched);
        evicted.iter().for_each(|child| applier.engine.listeners.tell_forgotten(child));
        let (named, takes_any_kind) = applier.watches.named(&parent_kind);
        Self {
            parent: Arc::new(parent),
            parent_kind,
            membership: Arc::new(membership),
            named_by_controllers: named.len(),
            named,
            takes_any_kind,
            is_watched,
            has_references: true,
            requires_references: false,
            data_outlives_parent: false,
            only_looks: false,
            is_outdated,
            shared: Arc::default(),
        }
    }

    pub(super) fn progress(&self) -> MutexGuard<'_, Progress> {
        self.shared.progress.lock()
    }

    /// A parent that is being deleted gets no more children.
    pub(super) fn is_read_only(&self) -> bool {
        self.only_looks || self.parent.is_terminating
    }

    pub(super) fn record_in_copy(&self, applier: &Applier) -> Option<&Record> {
        let manager = &applier.engine.settings.manager;
        self.shared.record.get_or_init(|| record::of_copy(&self.parent, manager)).as_ref()
    }

    pub(super) fn is_named(&self, target: &Target) -> bool {
        self.named.iter().any(|place| place.covers(target))
    }

    /// The kind and namespace under which a later pass should look for this child.
    pub(super) fn place_of(&self, target: &Target) -> Target {
        let named = self.named.iter().find(|place| place.covers(target));
        Target { namespace: named.unwrap_or(target).namespace.clone(), ..target.place() }
    }

    /// Tells the applier's memory that this pass has begun. That waits for its first action, since
    /// `named` may change the set until then.
    pub(super) fn begin(&self, applier: &Applier) {
        if !std::mem::replace(&mut self.progress().has_begun, true) && !self.is_outdated {
            applier.families.begin_pass(&self.membership.parent, &self.membership.set);
        }
    }

    /// Notes that the child is wanted, so that none of the parent's sets prunes it. `pending` is
    /// `None` once it has been applied.
    pub(super) fn want(&self, applier: &Applier, target: &Target, pending: Option<Pending>) {
        self.begin(applier);
        self.progress().wanted.extend(pending.map(|pending| (target.clone(), pending)));
        if !self.is_outdated {
            applier.families.want(&self.membership.parent, &self.membership.set, target, pending);
        }
    }

    /// Fails for a child that this pass applies already. Two desired values would undo each other for ever.
    pub(super) fn take(&self, target: &Target) -> Result<(), Error> {
        match self.progress().taken.insert(target.id()) {
            true => Ok(()),
            false => Err(target.misuse("this pass has applied it already")),
        }
    }

    pub(super) fn in_set(&self, applier: &Applier) -> InSet {
        let parent = self.parent.clone();
        let membership = self.membership.clone();
        let is_outdated = applier.families.is_outdated(&membership.parent, &parent.revision);
        InSet {
            parent,
            membership,
            is_outdated,
            creates_unchecked: false,
            is_likely_absent: false,
            to_record: Vec::new(),
            must_record: false,
        }
    }

    /// Completes the options of a child's apply. `is_watched` says that a watch runs for the child.
    pub(super) fn complete(
        &self,
        applier: &Applier,
        target: &Target,
        options: &mut Options,
        is_watched: bool,
    ) {
        let mut set = self.in_set(applier);
        let progress = self.progress();
        let record = self.record_in_copy(applier);
        let is_recorded = record.is_some_and(|it| it.covers(&self.membership.set, target))
            || progress.recorded.iter().any(|place| place.covers(target));
        // A program that names its kinds to a `Controller` may count on its first write being a child's.
        let is_first_child = !progress.has_written
            && record.is_some_and(|it| it.places.is_empty())
            && self.named[..self.named_by_controllers].iter().any(|place| place.covers(target));
        set.must_record = !is_recorded && !self.is_named(target);
        let may_record =
            !is_recorded && !is_first_child && !applier.kinds.refuses_records(&self.parent.target);
        if set.must_record || may_record {
            // One write records all the kinds that the pass is likely to use.
            let namespace = target.namespace().or(self.parent.target.namespace());
            let others = applier.watches.watched(&self.parent_kind, namespace);
            set.to_record = [vec![self.place_of(target)], self.named.clone(), others].concat();
        }
        // The event of a create wakes the parent, whose next pass prunes the child if it is unwanted by then.
        set.creates_unchecked =
            is_watched && progress.has_written && !set.is_outdated && set.to_record.is_empty();
        set.is_likely_absent = is_watched
            && self.takes_any_kind
            && options.has_cache
            && record.is_some_and(|it| it.places.is_empty());
        options.set = Some(Box::new(set));
    }

    /// Notes how an apply has ended. `recorded` is what was to be recorded before its first write.
    pub(super) fn settle(
        &self,
        applier: &Applier,
        index: usize,
        mut child: Child,
        recorded: Vec<Target>,
    ) {
        let has_written = child.has_sent_object
            && matches!(child.outcome, Some(Outcome::Created | Outcome::Updated(_)));
        let pending = match (&child.outcome, child.skipped) {
            (Some(Outcome::Replacing), _) | (_, Some(Skip::Waiting)) => Some(Pending::Waiting),
            (Some(_), _) => None,
            (None, _) => Some(Pending::Unapplied),
        };
        self.want(applier, &child.target, pending);
        let mut progress = self.progress();
        progress.patched_parent = child.patched_parent.take().or(progress.patched_parent.take());
        if has_written {
            progress.has_written = true;
            progress.recorded.extend(recorded);
        }
        // The pass may have been finished before this apply was awaited.
        if let Some(slot) = progress.children.get_mut(index) {
            *slot = child;
        }
    }

    /// Lets the pass apply the child again, after a call that failed, was skipped or is still
    /// replacing it.
    pub(super) fn give_back(&self, target: &Target) {
        self.progress().taken.remove(&target.id());
    }
}
