//! Removes what a manager applied before, no longer applies, and nobody else owns.
//!
//! The server does this in three passes. Their side effects (an emptied parent turns null, and
//! takes its unowned defaults along) are part of the answer, so these are the same three.

use bumpalo::{Bump, collections::Vec as ArenaVec};

use crate::{
    fieldpath::{Set, Step},
    schema::Type,
    value::Node,
};

/// A field set, with the type of the API version that it was recorded in.
pub(crate) type Versioned<'a> = (Set<'a>, &'a Type);

/// `last` is what the manager owned. `owned` is what everyone owns after this apply, by version, and
/// starts with the version of `last`.
pub(crate) fn prune<'a>(
    arena: &'a Bump,
    merged: Node<'a>,
    (last, last_ty): Versioned<'a>,
    owned: &[Versioned<'a>],
) -> Node<'a> {
    let paths = |value, ty| with_named_parents(arena, super::claim::claim(arena, value, ty), ty);
    let all = paths(merged, last_ty);
    let last = with_named_parents(arena, last, last_ty);
    let mut pruned = remove(arena, merged, last_ty, last);
    for &(set, ty) in owned {
        let wanted = [paths(pruned, ty), with_named_parents(arena, set, ty)];
        let all = if std::ptr::eq(ty, last_ty) { all } else { paths(merged, ty) };
        pruned =
            remove(arena, merged, ty, all.difference(arena, Set::union(arena, wanted.into_iter())));
    }
    let gone = all.difference(arena, paths(pruned, last_ty));
    remove(arena, merged, last_ty, gone.intersection(arena, last))
}

/// Adds the struct fields above each path to the set, as the server does before it prunes.
fn with_named_parents<'a>(arena: &'a Bump, set: Set<'a>, ty: &Type) -> Set<'a> {
    // A CRD can turn a type atomic after its parts were owned.
    if ty.is_atomic() {
        return Set::LEAF;
    }
    set.filter_map(arena, set.member, |step, child| {
        let field = ty.below(step);
        let inside = with_named_parents(arena, child, &field.ty);
        Set { member: inside.member || field.named, ..inside }
    })
}

fn remove<'a>(arena: &'a Bump, value: Node<'a>, ty: &'a Type, doomed: Set<'a>) -> Node<'a> {
    let ty = ty.of(value);
    if doomed.children.is_empty() || ty.is_atomic() {
        return value;
    }
    let rest = |step: Step<'a>, inside: Node<'a>| match doomed.child(step) {
        None => Some(inside),
        Some(set) if set.member => None,
        Some(set) => Some(remove(arena, inside, &ty.below(step).ty, set)),
    };
    let left = match (ty, value) {
        (Type::List(list), Node::List(items, _)) => {
            let kept = list
                .steps(arena, items)
                .iter()
                .zip(items)
                .filter_map(|(step, item)| rest(*step, *item));
            Node::list(ArenaVec::from_iter_in(kept, arena).into_bump_slice())
        }
        (_, Node::Map(entries, _)) => {
            let kept = entries
                .iter()
                .filter_map(|&(name, inside)| Some((name, rest(Step::Field(name), inside)?)));
            Node::map(ArenaVec::from_iter_in(kept, arena).into_bump_slice())
        }
        _ => return value,
    };
    if left.is_zero() { Node::Null } else { left }
}
