//! Who owns each place, for a walk down an object.

use bumpalo::{Bump, collections::Vec as ArenaVec};

use super::Managers;
use crate::fieldpath::{Set, Step};

/// Each manager that owns something at one place, with the step there and its set from there down.
#[derive(Clone, Copy)]
pub(crate) struct Owners<'a>(&'a [(Step<'a>, &'a str, Set<'a>)]);

/// The owners of every member or item of a container, sorted by step. Asking each manager about
/// each step instead would take quadratic time.
#[derive(Clone, Copy)]
pub(crate) struct OwnersBelow<'a>(Owners<'a>);

impl<'a> Owners<'a> {
    /// The owners of the whole object, sorted by name, with `us` last.
    pub(crate) fn of_root(arena: &'a Bump, managers: &Managers<'a>, us: &str) -> Self {
        let owners = managers.iter().map(|manager| (Step::Index(0), manager.name, manager.set));
        let mut owners = ArenaVec::from_iter_in(owners, arena);
        owners.sort_by_key(|(_, name, _)| (*name == us, *name));
        Self(owners.into_bump_slice())
    }

    pub(crate) fn below(self, arena: &'a Bump) -> OwnersBelow<'a> {
        let count = self.0.iter().map(|(.., set)| set.children.len()).sum();
        let mut below = ArenaVec::with_capacity_in(count, arena);
        for &(_, name, set) in self.0 {
            below.extend(set.children.iter().map(|&(step, inside)| (step, name, inside)));
        }
        // The sort is stable, so the owners of one step keep their order.
        below.sort_by(|a, b| a.0.cmp(&b.0));
        OwnersBelow(Self(below.into_bump_slice()))
    }

    pub(crate) fn names(self) -> impl Iterator<Item = &'a str> {
        self.0.chunk_by(|a, b| a.1 == b.1).map(|same| same[0].1)
    }
}

impl<'a> OwnersBelow<'a> {
    pub(crate) fn at(self, step: Step<'_>) -> Owners<'a> {
        let all = self.0.0;
        let rest = &all[all.partition_point(|owner| owner.0 < step)..];
        Owners(&rest[..rest.iter().take_while(|owner| owner.0 == step).count()])
    }
}
