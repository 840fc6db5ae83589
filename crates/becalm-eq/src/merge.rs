//! Lays desired over live, as server-side apply does.

use std::collections::BTreeMap;

use bumpalo::{Bump, collections::Vec as ArenaVec};

use crate::{
    schema::{List, Object, Type},
    value::{Node, members},
};

/// Returns `live` itself wherever nothing changes.
pub(crate) fn merge<'a>(
    arena: &'a Bump,
    live: Node<'a>,
    desired: Node<'a>,
    ty: &'a Type,
) -> Node<'a> {
    let ty = ty.of(desired);
    match ty {
        // So null, `{}` and `[]` leave a container alone that is not atomic.
        Type::Object(object) if !object.atomic && !live.entries().is_empty() => {
            merge_object(arena, live, desired, object)
        }
        Type::List(list) if !ty.is_atomic() && !live.items().is_empty() => {
            merge_list(arena, live, desired, list)
        }
        _ if live == desired => live,
        _ => desired,
    }
}

fn merge_object<'a>(
    arena: &'a Bump,
    live: Node<'a>,
    desired: Node<'a>,
    object: &'a Object,
) -> Node<'a> {
    let mut changed = false;
    let mut merged =
        ArenaVec::with_capacity_in(live.entries().len() + desired.entries().len(), arena);
    for (name, stored, wanted) in members(live, desired) {
        let value = match (stored, wanted) {
            (Some(stored), Some(wanted @ (Node::Map(..) | Node::List(..) | Node::Null))) => {
                let value = merge(arena, stored, wanted, &object.field(name).ty);
                changed |= !value.is(stored);
                value
            }
            (_, Some(wanted)) => {
                changed |= stored != Some(wanted);
                wanted
            }
            (Some(stored), None) => stored,
            (None, None) => continue,
        };
        merged.push((name, value));
    }
    if changed { Node::map(merged.into_bump_slice()) } else { live }
}

fn merge_list<'a>(arena: &'a Bump, live: Node<'a>, desired: Node<'a>, list: &'a List) -> Node<'a> {
    let (stored, wanted) = (live.items(), desired.items());
    let (stored_steps, wanted_steps) = (list.steps(arena, stored), list.steps(arena, wanted));
    let merge_item =
        |stored: Node<'a>, wanted: Node<'a>| merge(arena, stored, wanted, &list.item.ty);
    let merged = if stored_steps == wanted_steps {
        arena.alloc_slice_fill_iter(
            stored.iter().zip(wanted).map(|(stored, wanted)| merge_item(*stored, *wanted)),
        )
    } else {
        let positions: BTreeMap<_, _> = wanted_steps.iter().zip(0..).collect();
        let partners: Vec<Option<usize>> =
            stored_steps.iter().map(|step| positions.get(step).copied()).collect();
        let mut bases = vec![None; wanted.len()];
        for (partner, item) in partners.iter().zip(stored) {
            if let Some(index) = *partner {
                // Live items that share a key are all replaced, not merged into.
                bases[index] = Some(if bases[index].is_none() { *item } else { Node::Null });
            }
        }
        let order = interleave(&partners, &bases);
        arena.alloc_slice_fill_iter(order.into_iter().map(|source| match source {
            Source::Live(index) => stored[index],
            Source::Desired(index) => merge_item(bases[index].unwrap_or(Node::Null), wanted[index]),
        }))
    };
    let unchanged =
        merged.len() == stored.len() && merged.iter().zip(stored).all(|(a, b)| a.is(*b));
    if unchanged { live } else { Node::list(merged) }
}

enum Source {
    Live(usize),
    Desired(usize),
}

/// The order of a merged list. Desired's items keep desired's order. An item that only live has
/// comes out as soon as the walk through live reaches it, and that walk waits only at the item
/// that desired will place next of those that both have.
fn interleave(partners: &[Option<usize>], bases: &[Option<Node<'_>>]) -> Vec<Source> {
    let mut shared = (0..bases.len()).filter(|&index| bases[index].is_some()).peekable();
    let mut order = Vec::with_capacity(partners.len() + bases.len());
    let mut placed = 0;
    for (index, partner) in partners.iter().enumerate() {
        match *partner {
            None => order.push(Source::Live(index)),
            Some(partner) if shared.next_if_eq(&partner).is_some() => {
                order.extend((placed..=partner).map(Source::Desired));
                placed = partner + 1;
            }
            // A repeat of an item that is already placed lets one more new item through.
            Some(_) if shared.peek().is_none() && placed < bases.len() => {
                order.push(Source::Desired(placed));
                placed += 1;
            }
            Some(_) => {}
        }
    }
    order.extend((placed..bases.len()).map(Source::Desired));
    order
}
