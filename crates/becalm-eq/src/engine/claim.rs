//! Works out the entry of managedFields that an apply would get.

use bumpalo::{Bump, collections::Vec as ArenaVec};

use crate::{
    fieldpath::{Set, Step},
    schema::Type,
    value::Node,
};

/// The fields that a manager owns after it has applied this value.
pub(crate) fn claim<'a>(arena: &'a Bump, value: Node<'a>, ty: &'a Type) -> Set<'a> {
    let ty = ty.of(value);
    match ty {
        _ if ty.is_atomic() => Set::LEAF,
        Type::List(list) => {
            let mut children = ArenaVec::with_capacity_in(value.items().len(), arena);
            // An item that pruning has emptied is null, and no longer has even its default key.
            for (index, &item) in value.items().iter().enumerate().filter(|it| !it.1.is_null()) {
                let inside = claim(arena, item, &list.item.ty);
                children.push((list.step(arena, item, index), Set { member: true, ..inside }));
            }
            Set::from_children(arena, false, children)
        }
        Type::Object(object) => {
            let mut children = ArenaVec::with_capacity_in(value.entries().len(), arena);
            for &(name, value) in value.entries() {
                let field = object.field(name);
                let inside = match *field.ty {
                    Type::Scalar(_) => Set::LEAF,
                    _ => claim(arena, value, &field.ty),
                };
                let member =
                    inside.member || !field.named || matches!(value, Node::Null | Node::Map([], _));
                if member || !inside.children.is_empty() {
                    children.push((Step::Field(name), Set { member, ..inside }));
                }
            }
            Set { member: false, children: children.into_bump_slice() }
        }
        _ => Set::LEAF,
    }
}
