//! Lays desired over live, as server-side apply does.

use std::{cmp::Ordering, collections::BTreeMap};

use bumpalo::{Bump, collections::Vec as ArenaVec};

use crate::{
    engine::normalise::Normaliser,
    schema::{List, Object, Type},
    value::{Entry, Node, order},
};

pub(crate) struct Merger<'s, 'a> {
    pub(crate) arena: &'a Bump,
    pub(crate) normaliser: &'s mut Normaliser<'a>,
}

impl<'a> Merger<'_, 'a> {
    /// The merged value. It shares live's nodes wherever nothing changes.
    pub(crate) fn merge(&mut self, live: Node<'a>, desired: Node<'a>, ty: &'a Type) -> Node<'a> {
        let shape = ty.of(desired);
        let is_whole =
            !matches!(desired, Node::Map(..) | Node::List(..) | Node::Null) || shape.is_atomic();
        match shape {
            // A container that is not atomic is merged, so applying null, `{}` or `[]` leaves it
            // alone.
            Type::Object(object) if !is_whole && !live.entries().is_empty() => {
                self.object(live, desired, object)
            }
            Type::List(list) if !is_whole && !live.items().is_empty() => {
                self.list(live, desired, list)
            }
            _ if live == desired || self.normalises_to(desired, ty, live) => live,
            _ => desired,
        }
    }

    /// Whether the server would store desired as exactly what live has. If so, the merge keeps
    /// live's node, and the later steps skip every container above it. A zero value is not tested
    /// here, since only its field knows whether Go drops it.
    fn normalises_to(&mut self, desired: Node<'a>, ty: &'a Type, live: Node<'a>) -> bool {
        !desired.is_zero()
            && !live.is_zero()
            && self.normaliser.normalise(desired, ty).is_ok_and(|normalised| normalised == live)
    }

    fn object(&mut self, live: Node<'a>, desired: Node<'a>, object: &'a Object) -> Node<'a> {
        let mut changed = ArenaVec::new_in(self.arena);
        let mut rest = live.entries();
        for &(name, wanted) in desired.entries() {
            match seek(&mut rest, name) {
                Some(stored) if stored.is(wanted) => {}
                Some(&stored) => {
                    let value = self.merge(stored, wanted, &object.field(name).ty);
                    if !value.is(stored) {
                        changed.push((name, value));
                    }
                }
                None => changed.push((name, wanted)),
            }
        }
        if changed.is_empty() {
            return live;
        }
        live.overlaid(self.arena, Node::map(changed.into_bump_slice()))
    }

    fn list(&mut self, live: Node<'a>, desired: Node<'a>, list: &'a List) -> Node<'a> {
        let arena = self.arena;
        let stored = live.items();
        let wanted = desired.items();

        let mut merge_item =
            |stored: Node<'a>, wanted: Node<'a>| self.merge(stored, wanted, &list.item.ty);
        let merged = if list.lines_up(arena, stored, wanted) {
            arena.alloc_slice_fill_iter(
                stored.iter().zip(wanted).map(|(stored, wanted)| merge_item(*stored, *wanted)),
            )
        } else {
            let positions: BTreeMap<_, _> = list.steps(arena, wanted).iter().zip(0..).collect();
            let partners: Vec<Option<usize>> =
                list.steps(arena, stored).iter().map(|step| positions.get(step).copied()).collect();
            let mut bases = vec![None; wanted.len()];
            for (partner, item) in partners.iter().zip(stored) {
                if let Some(index) = *partner {
                    // Live items that share a key are all replaced, not merged into.
                    bases[index] = Some(if bases[index].is_none() { *item } else { Node::Null });
                }
            }
            let order = interleave(&partners, &bases);
            arena.alloc_slice_fill_iter(order.into_iter().map(|item| match item {
                ItemOf::Live(index) => stored[index],
                ItemOf::Desired(index) => {
                    merge_item(bases[index].unwrap_or(Node::Null), wanted[index])
                }
            }))
        };
        let unchanged =
            merged.len() == stored.len() && merged.iter().zip(stored).all(|(a, b)| a.is(*b));
        if unchanged { live } else { Node::list(merged) }
    }
}

/// Finds a member, and leaves in `rest` those that come after it.
#[inline]
fn seek<'a>(rest: &mut &'a [Entry<'a>], name: &str) -> Option<&'a Node<'a>> {
    loop {
        let ((key, value), after) = rest.split_first()?;
        match order(key, name) {
            Ordering::Less => *rest = after,
            Ordering::Equal => {
                *rest = after;
                return Some(value);
            }
            Ordering::Greater => return None,
        }
    }
}

/// An item, by its side and its position there.
enum ItemOf {
    Live(usize),
    Desired(usize),
}

/// The order of a merged list. Desired's items keep desired's order. An item that only live has
/// comes out as soon as the walk through live reaches it, and that walk waits only at the item
/// that desired will place next of those that both have.
fn interleave(partners: &[Option<usize>], bases: &[Option<Node<'_>>]) -> Vec<ItemOf> {
    let mut shared = (0..bases.len()).filter(|&index| bases[index].is_some()).peekable();
    let mut order = Vec::with_capacity(partners.len() + bases.len());
    let mut placed = 0;
    for (index, partner) in partners.iter().enumerate() {
        match *partner {
            None => order.push(ItemOf::Live(index)),
            Some(partner) if shared.next_if_eq(&partner).is_some() => {
                order.extend((placed..=partner).map(ItemOf::Desired));
                placed = partner + 1;
            }
            // A repeat of an item that is already placed lets one more new item through.
            Some(_) if shared.peek().is_none() && placed < bases.len() => {
                order.push(ItemOf::Desired(placed));
                placed += 1;
            }
            Some(_) => {}
        }
    }
    order.extend((placed..bases.len()).map(ItemOf::Desired));
    order
}
