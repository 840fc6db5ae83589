//! Sets of field paths, as managedFields holds them.

use std::cmp::Ordering;

use bumpalo::{Bump, collections::Vec as ArenaVec};

use crate::value::{Node, join, order};

/// One step of a field path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step<'a> {
    Field(&'a str),
    /// An item of a keyed list, by the map of its key fields.
    Key(Node<'a>),
    /// An item of a set.
    Value(Node<'a>),
    Index(usize),
}

impl Step<'_> {
    fn rank(self) -> u8 {
        match self {
            Self::Field(_) => 0,
            Self::Key(_) => 1,
            Self::Value(_) => 2,
            Self::Index(_) => 3,
        }
    }
}

impl Ord for Step<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Field(a), Self::Field(b)) => order(a, b),
            (Self::Key(a), Self::Key(b)) | (Self::Value(a), Self::Value(b)) => a.cmp(b),
            (Self::Index(a), Self::Index(b)) => a.cmp(b),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Step<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

type Child<'a> = (Step<'a>, Set<'a>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Set<'a> {
    /// Whether the path that leads here is itself in the set.
    pub(crate) member: bool,
    /// The children are sorted, each step occurs once, and no child is empty.
    pub(crate) children: &'a [Child<'a>],
}

impl<'a> Set<'a> {
    pub(crate) const EMPTY: Self = Self { member: false, children: &[] };
    pub(crate) const LEAF: Self = Self { member: true, children: &[] };

    /// Takes children in any order, and unites those with the same step.
    #[inline]
    pub(crate) fn from_children(
        arena: &'a Bump,
        member: bool,
        children: ArenaVec<'a, Child<'a>>,
    ) -> Self {
        let children = children.into_bump_slice_mut();
        let is_sorted = children.is_sorted_by(|a, b| a.0 < b.0);
        Self { member, children: if is_sorted { children } else { Self::unite(arena, children) } }
    }

    fn unite(arena: &'a Bump, children: &mut [Child<'a>]) -> &'a [Child<'a>] {
        // The stable sort makes use of sorted runs, which unions and numbered names are made of.
        children.sort_by(|a, b| a.0.cmp(&b.0));
        let mut united = ArenaVec::with_capacity_in(children.len(), arena);
        united.extend(children.chunk_by(|a, b| a.0 == b.0).map(|same| match same {
            [only] => *only,
            _ => (same[0].0, Self::union(arena, same.iter().map(|child| child.1))),
        }));
        united.into_bump_slice()
    }

    pub(crate) fn is_empty(self) -> bool {
        !self.member && self.children.is_empty()
    }

    pub(crate) fn is_leaf(self) -> bool {
        self.member && self.children.is_empty()
    }

    pub(crate) fn child(self, step: Step<'_>) -> Option<Self> {
        self.children
            .binary_search_by(|child| child.0.cmp(&step))
            .ok()
            .map(|index| self.children[index].1)
    }

    pub(crate) fn union(arena: &'a Bump, sets: impl Iterator<Item = Self>) -> Self {
        let mut member = false;
        let mut children = ArenaVec::new_in(arena);
        for set in sets {
            member |= set.member;
            children.extend_from_slice_copy(set.children);
        }
        Self::from_children(arena, member, children)
    }

    pub(crate) fn difference(self, arena: &'a Bump, other: Self) -> Self {
        self.filter_map(arena, self.member && !other.member, |step, ours| {
            other.child(step).map_or(ours, |theirs| ours.difference(arena, theirs))
        })
    }

    pub(crate) fn intersection(self, arena: &'a Bump, other: Self) -> Self {
        self.filter_map(arena, self.member && other.member, |step, ours| {
            other.child(step).map_or(Self::EMPTY, |theirs| ours.intersection(arena, theirs))
        })
    }

    pub(crate) fn is_subset(self, other: Self) -> bool {
        (other.member || !self.member)
            && join(self.children, other.children, |a, b| a.cmp(&b)).all(|pair| match pair {
                (_, Some(ours), Some(theirs)) => ours.is_subset(theirs),
                (_, ours, _) => ours.is_none(),
            })
    }

    /// Maps each child, and drops those that come out empty.
    pub(crate) fn filter_map(
        self,
        arena: &'a Bump,
        member: bool,
        mut map: impl FnMut(Step<'a>, Self) -> Self,
    ) -> Self {
        let mut children = ArenaVec::with_capacity_in(self.children.len(), arena);
        children.extend(
            self.children
                .iter()
                .map(|&(step, set)| (step, map(step, set)))
                .filter(|child| !child.1.is_empty()),
        );
        Self { member, children: children.into_bump_slice() }
    }
}
