//! Decides what becomes of each of a parent's children, as far as a cache or a list can tell. So a set
//! at rest sends no request. Each delete then makes its own checks, against the server.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use crate::{
    formats::{
        membership::{self, Membership},
        sets::{self, Record},
        steps,
    },
    kinds::data,
    model::{Target, object::Object, owner},
};

/// A child of one of the parent's sets.
pub(crate) struct Member {
    pub(crate) target: Target,
    pub(crate) object: Arc<dyn Object>,
}

/// What the parent's sets want. Children are known by [`Target::id`].
#[derive(Default)]
pub(crate) struct Wants {
    /// All that this pass has applied, and the uids of those objects. Some kinds are served in two
    /// groups, and only the uid shows that two of them are one object.
    pub(crate) applied: HashSet<String>,
    pub(crate) applied_uids: HashSet<String>,
    /// What any set wants and has not applied.
    pub(crate) pending: HashSet<String>,
    /// The pending children that wait for a condition, and may not exist yet.
    pub(crate) waiting: Vec<Target>,
}

/// Which children are to go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sweep {
    /// Those of this set that no set wants.
    Unwanted,
    /// Those that have no reference to the parent. The default set stands for all sets.
    Unowned,
    All,
}

pub(crate) struct Prune<'p> {
    pub(crate) sweep: Sweep,
    pub(crate) membership: &'p Membership,
    pub(crate) manager: &'p str,
    pub(crate) allows_data_loss: bool,
    pub(crate) wants: &'p Wants,
    pub(crate) members: &'p [Member],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    Stays,
    /// The child is wanted and has `becalm.rs/keep`, so its reference to the parent has to go.
    Release,
    /// The child is unwanted and stays. If it `is_owned`, its reference to the parent has to go.
    Spare {
        is_owned: bool,
    },
    IsTerminating,
    /// The child stays for now, since another of its kind is yet to be created.
    AwaitsSuccessor,
    Delete,
    /// The object is a Secret that serves the recreate of a wanted child. It goes once that
    /// recreate has ended.
    EndStep,
}

impl Wants {
    pub(crate) fn includes(&self, id: &str) -> bool {
        self.applied.contains(id) || self.pending.contains(id)
    }
}

impl Prune<'_> {
    pub(crate) fn spans_all_sets(&self) -> bool {
        self.sweep == Sweep::All || (self.sweep == Sweep::Unowned && self.membership.set.is_empty())
    }

    pub(crate) fn verdict(&self, Member { target, object }: &Member) -> Verdict {
        let metadata = object.metadata();
        let id = target.id();
        let is_applied = self.wants.applied.contains(&id)
            || metadata.uid.as_ref().is_some_and(|uid| self.wants.applied_uids.contains(uid));
        let is_owned = owner::controller(metadata).is_some();
        if is_applied || (self.sweep == Sweep::Unowned && is_owned) {
            return Verdict::Stays;
        }
        let is_pending = self.wants.pending.contains(&id);
        if !self.spans_all_sets() && !self.membership.has_set_label(metadata, self.manager) {
            // Under a new uid, a label in format 1 may no longer tell whose child this is.
            let is_in_doubt = membership::has_format_1(metadata) && !is_owned && !is_pending;
            return if is_in_doubt { Verdict::Spare { is_owned } } else { Verdict::Stays };
        }
        let is_kept = membership::is_kept(metadata);
        if is_pending {
            return if is_kept && is_owned { Verdict::Release } else { Verdict::Stays };
        }
        if metadata.deletion_timestamp.is_some() {
            return Verdict::IsTerminating;
        }
        if let Some(child) = steps::child_of(metadata).map(|child| child.id()) {
            return match (self.wants.pending.contains(&child), self.wants.applied.contains(&child))
            {
                (true, _) => Verdict::Stays,
                (false, true) => Verdict::EndStep,
                (false, false) => Verdict::Delete,
            };
        }
        if is_kept || (!self.allows_data_loss && data::shows_data(target, &**object)) {
            Verdict::Spare { is_owned }
        } else if self.may_get_a_successor(target) {
            Verdict::AwaitsSuccessor
        } else {
            Verdict::Delete
        }
    }

    fn may_get_a_successor(&self, unwanted: &Target) -> bool {
        let exists = |wanted: &Target| {
            let found = self.members.iter().find(|member| member.target.key() == wanted.key());
            found.is_some_and(|it| it.object.metadata().deletion_timestamp.is_none())
        };
        self.wants.waiting.iter().any(|wanted| wanted.is_of_kind(unwanted) && !exists(wanted))
    }
}

/// Sorts the children into the reverse of the order in which they were first applied. One that the
/// record lacks counts as the newest. A Secret that serves a recreate goes last, since it has to
/// outlast its child.
pub(crate) fn sort_for_deleting<T>(members: &mut [(&Member, T)], record: &Record) {
    let ranks: HashMap<&String, usize> =
        record.order.iter().enumerate().map(|(rank, (id, _))| (id, rank)).collect();
    members.sort_by_cached_key(|(Member { target, object }, _)| {
        let rank = ranks.get(&sets::child_id(target)).copied().unwrap_or(usize::MAX);
        let metadata = object.metadata();
        (steps::child_of(metadata).is_some(), Reverse((rank, metadata.creation_timestamp.clone())))
    });
}
