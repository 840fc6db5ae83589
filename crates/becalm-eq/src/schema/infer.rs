//! Builds the schema of a kind without a CRD from what managedFields reveals.
//!
//! A field set shows where lists are keyed and by what, and where a value is owned whole. It shows
//! no defaults, so the caller doubts every removal.

use std::collections::BTreeMap;

use bumpalo::Bump;

use super::{Field, Fill, Key, List, Merge, Object, Others, Part, Type, notation};
use crate::{
    fieldpath::{Paths, Set, Step, Trail},
    ownership::Managers,
    value::Node,
};

/// One manager's view of one value.
#[derive(Clone, Copy)]
struct Witness<'a> {
    set: Set<'a>,
    /// An apply owns only what it spells out; an update also owns defaults and new parents.
    applied: bool,
}

pub(crate) fn infer(managers: &Managers<'_>, metadata: &'static Type) -> Type {
    let witnesses: Vec<_> = managers
        .iter()
        .map(|manager| Witness { set: manager.set, applied: manager.applied })
        .collect();
    let mut fields = fields(&witnesses);
    notation::add_resource_fields(&mut fields, metadata);
    object(fields)
}

fn object(fields: Vec<Field>) -> Type {
    let others = Others::Entries(notation::free_entry());
    Type::Object(Object { go: None, fields: Part::Owned(fields.into()), others, atomic: false })
}

fn children<'a>(witnesses: &[Witness<'a>]) -> impl Iterator<Item = (Step<'a>, Witness<'a>)> {
    witnesses.iter().flat_map(|parent| {
        parent.set.children.iter().map(|&(step, set)| (step, Witness { set, ..*parent }))
    })
}

fn fields(witnesses: &[Witness<'_>]) -> Vec<Field> {
    let mut by_name = BTreeMap::<&str, Vec<Witness<'_>>>::new();
    for (step, witness) in children(witnesses) {
        if let Step::Field(name) = step {
            by_name.entry(name).or_default().push(witness);
        }
    }
    let field = |(name, witnesses): (&str, Vec<Witness<'_>>)| Field {
        name: Part::Owned(name.into()),
        ty: Part::Owned(type_of(&witnesses).into()),
        named: !witnesses
            .iter()
            .any(|seen| seen.applied && seen.set.member && !seen.set.children.is_empty()),
        ..notation::free_entry()
    };
    by_name.into_iter().map(field).collect()
}

fn type_of(witnesses: &[Witness<'_>]) -> Type {
    let list = |item: Type, merge| {
        Type::List(List {
            item: Field { ty: Part::Owned(item.into()), ..notation::free_entry() },
            merge,
        })
    };
    match children(witnesses).next() {
        None | Some((Step::Index(_), _)) => Type::Opaque,
        Some((Step::Field(_), _)) => Type::Loose(Part::Owned(object(fields(witnesses)).into())),
        Some((Step::Value(_), _)) => list(Type::Opaque, Merge::Set),
        Some((Step::Key(_), _)) => {
            let items: Vec<_> = children(witnesses).map(|(_, item)| item).collect();
            list(object(fields(&items)), Merge::Keyed(Part::Owned(keys(witnesses))))
        }
    }
}

fn keys(witnesses: &[Witness<'_>]) -> Box<[Key]> {
    let mut defaults = BTreeMap::<&str, Fill>::new();
    for (step, item) in children(witnesses) {
        let Step::Key(key) = step else { continue };
        for &(name, value) in key.entries() {
            let default = defaults.entry(name).or_insert(Fill::Nothing);
            // The applier made this item without that key field, so the key holds its default.
            if item.applied && item.set.member && item.set.child(Step::Field(name)).is_none() {
                *default = Fill::Json(value.to_json().into());
            }
        }
    }
    defaults
        .into_iter()
        .map(|(name, default)| Key { name: Part::Owned(name.into()), default })
        .collect()
}

/// The paths of the lists in `desired` whose merge the inferred type cannot predict.
pub(crate) fn blind_spots<'a>(
    arena: &'a Bump,
    desired: Node<'a>,
    live: Node<'a>,
    ty: &'a Type,
    at: &Trail<'_, 'a>,
    found: &mut Paths<'a>,
) {
    match (ty, desired, live) {
        (Type::Loose(_), Node::List(wanted, _), Node::List(stored, _)) => {
            // Nobody owns this list, so managedFields do not show whether it is atomic. Either way,
            // an apply adds an item that the list lacks.
            if wanted.is_empty() || (wanted != stored && wanted.len() <= stored.len()) {
                found.add(at);
            }
        }
        (Type::List(list), Node::List(wanted, _), _) => {
            let Merge::Keyed(keys) = &list.merge else { return };
            let stored: BTreeMap<_, _> =
                list.steps(arena, live.items()).iter().zip(live.items()).collect();
            for (step, &item) in list.steps(arena, wanted).iter().zip(wanted) {
                if !matches!(step, Step::Key(key) if key.entries().len() == keys.len()) {
                    return found.add(at);
                }
                if let Some(&&stored) = stored.get(step) {
                    blind_spots(arena, item, stored, &list.item.ty, &at.then(*step), found);
                }
            }
        }
        _ => {
            let Some(object) = ty.as_object() else { return };
            for &(name, value) in desired.entries() {
                let stored = live.member(name).unwrap_or(Node::Null);
                blind_spots(arena, value, stored, &object.field(name).ty, &at.field(name), found);
            }
        }
    }
}
