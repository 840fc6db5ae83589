//! The words that the generated tables are written in.

pub(crate) use super::{Field, Go, Key, Type};
use super::{Fill, List, Merge, Object, Others, Part, Scalar, Unset};
pub(crate) use crate::value::Node::{self, Bool, Int, Null, Str};

pub(crate) static STRING: Type = Type::Scalar(Scalar::String);
pub(crate) static INTEGER: Type = Type::Scalar(Scalar::Integer);
pub(crate) static NUMBER: Type = Type::Scalar(Scalar::Number);
pub(crate) static BOOLEAN: Type = Type::Scalar(Scalar::Boolean);
pub(crate) static BYTES: Type = Type::Scalar(Scalar::Bytes);
pub(crate) static INT_OR_STRING: Type = Type::Scalar(Scalar::IntOrString);
pub(crate) static QUANTITY: Type = Type::Scalar(Scalar::Quantity);
pub(crate) static MILLI_QUANTITY: Type = Type::Scalar(Scalar::MilliQuantity);
pub(crate) static TIME: Type = Type::Scalar(Scalar::Time);
pub(crate) static MICRO_TIME: Type = Type::Scalar(Scalar::MicroTime);
pub(crate) static OPAQUE: Type = Type::Opaque;

/// Content without a schema: its maps merge by key, and its lists are atomic.
pub(crate) static FREE: Type = loose(&FREE_OBJECT);
static FREE_OBJECT: Type = entries(free_entry(), false);
pub(crate) static FREE_ENTRY: Field = free_entry();

pub(crate) const fn free_entry() -> Field {
    Field {
        name: Part::Static(""),
        ty: Part::Static(&FREE),
        unset: Unset::Nothing,
        fill: Fill::Nothing,
        named: false,
    }
}

const fn fill(value: Option<Node<'static>>) -> Fill {
    match value {
        Some(node) => Fill::Static(node),
        None => Fill::Nothing,
    }
}

const fn field(
    name: &'static str,
    ty: &'static Type,
    unset: Unset,
    default: Option<Node<'static>>,
) -> Field {
    Field {
        name: Part::Static(name),
        ty: Part::Static(ty),
        unset,
        fill: fill(default),
        named: true,
    }
}

pub(crate) const fn drops_zero(
    name: &'static str,
    ty: &'static Type,
    default: Option<Node<'static>>,
) -> Field {
    field(name, ty, Unset::NullAndZero, default)
}

pub(crate) const fn keeps_zero(
    name: &'static str,
    ty: &'static Type,
    default: Option<Node<'static>>,
) -> Field {
    field(name, ty, Unset::Null, default)
}

const fn element(ty: &'static Type) -> Field {
    Field {
        name: Part::Static(""),
        ty: Part::Static(ty),
        unset: Unset::Null,
        fill: Fill::Zero,
        named: false,
    }
}

const fn structure(go: Go, fields: &'static [Field], atomic: bool) -> Type {
    // An apply takes a struct without fields for free-form, and Go then drops what it holds.
    let others = if fields.is_empty() { Others::Pruned } else { Others::Undeclared };
    Type::Object(Object { go: Some(go), fields: Part::Static(fields), others, atomic })
}

pub(crate) const fn object(go: Go, fields: &'static [Field]) -> Type {
    structure(go, fields, false)
}

pub(crate) const fn atomic_object(go: Go, fields: &'static [Field]) -> Type {
    structure(go, fields, true)
}

const fn entries(entry: Field, atomic: bool) -> Type {
    Type::Object(Object {
        go: None,
        fields: Part::Static(&[]),
        others: Others::Entries(entry),
        atomic,
    })
}

pub(crate) const fn map(value: &'static Type) -> Type {
    entries(element(value), false)
}

pub(crate) const fn atomic_map(value: &'static Type) -> Type {
    entries(element(value), true)
}

pub(crate) const fn list(item: &'static Type) -> Type {
    Type::List(List { item: element(item), merge: Merge::Atomic })
}

pub(crate) const fn set(item: &'static Type) -> Type {
    Type::List(List { item: element(item), merge: Merge::Set })
}

pub(crate) const fn keyed(item: &'static Type, keys: &'static [Key]) -> Type {
    Type::List(List { item: element(item), merge: Merge::Keyed(Part::Static(keys)) })
}

pub(crate) const fn key(name: &'static str, default: Option<Node<'static>>) -> Key {
    Key { name: Part::Static(name), default: fill(default) }
}

pub(crate) const fn loose(object: &'static Type) -> Type {
    Type::Loose(Part::Static(object))
}

/// Gives the fields of a whole object, or of an embedded one, the types that the server gives them.
pub(super) fn add_resource_fields(fields: &mut Vec<Field>, metadata: &'static Type) {
    fields.retain(|field| !matches!(&*field.name, "apiVersion" | "kind" | "metadata"));
    fields.push(keeps_zero("apiVersion", &STRING, None));
    fields.push(keeps_zero("kind", &STRING, None));
    fields.push(keeps_zero("metadata", metadata, None));
    fields.sort_by(|a, b| a.name.cmp(&b.name));
}
