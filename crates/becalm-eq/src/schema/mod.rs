//! What the engine knows about a kind: generated for built-ins, read from a CRD, or inferred.

mod crd;
pub(crate) mod document;
mod go;
mod infer;
pub(crate) mod notation;
mod openapi;
pub(crate) mod scalar;

use std::ops::Deref;

use bumpalo::Bump;
pub(crate) use crd::{Crd, Version};
pub(crate) use document::Scalar;
pub(crate) use go::Go;
pub(crate) use infer::{blind_spots, infer};
pub(crate) use openapi::{Shapes, TooLarge};
use serde_json::Value;

use crate::{
    fieldpath::Step,
    value::{Capture, Node, Origin, find},
};

/// A part of the static tables, or of a schema that was built at run time.
pub(crate) enum Part<T: ?Sized + 'static> {
    Static(&'static T),
    Owned(Box<T>),
}

impl<T> Part<T> {
    /// The new part if there is one, and else the old.
    pub(crate) fn or(new: Option<T>, old: &'static T) -> Self {
        new.map_or(Self::Static(old), |new| Self::Owned(new.into()))
    }
}

impl<T: ?Sized> Deref for Part<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match self {
            Self::Static(part) => part,
            Self::Owned(part) => part,
        }
    }
}

pub(crate) enum Type {
    Scalar(Scalar),
    /// Any JSON, replaced whole and stored as written.
    Opaque,
    List(List),
    Object(Object),
    /// The inner type if the value is an object, and opaque if not.
    Loose(Part<Type>),
}

pub(crate) struct List {
    pub(crate) item: Field,
    pub(crate) merge: Merge,
}

pub(crate) enum Merge {
    Atomic,
    Set,
    /// Sorted by name.
    Keyed(Part<[Key]>),
}

pub(crate) struct Key {
    pub(crate) name: Part<str>,
    pub(crate) default: Fill,
}

/// A struct or a map.
pub(crate) struct Object {
    pub(crate) go: Option<Go>,
    /// Sorted by name.
    pub(crate) fields: Part<[Field]>,
    pub(crate) others: Others,
    pub(crate) atomic: bool,
}

/// What becomes of the members that are not among an object's fields.
pub(crate) enum Others {
    /// An apply is refused, unless the server is newer than the schema.
    Undeclared,
    /// An apply is accepted and owns them, but they are not stored.
    Pruned,
    Entries(Field),
}

/// A place for a value: a struct's field, a map's entry or a list's item.
pub(crate) struct Field {
    pub(crate) name: Part<str>,
    pub(crate) ty: Part<Type>,
    pub(crate) unset: Unset,
    pub(crate) fill: Fill,
    /// Whether this is a struct's field. An apply owns a map's entry itself, and a struct's field
    /// only through what is in it.
    pub(crate) named: bool,
}

/// Which values mean the same as no value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unset {
    NullAndZero,
    Null,
    Nothing,
}

/// What takes the place of an unset value.
#[derive(Clone)]
pub(crate) enum Fill {
    Nothing,
    /// The Go type's zero value.
    Zero,
    Static(Node<'static>),
    Json(Box<Value>),
}

impl Type {
    /// The type that applies to this value. It is never `Loose`.
    #[inline]
    pub(crate) fn of(&self, value: Node<'_>) -> &Self {
        match self {
            Self::Loose(inner) if value.is_map() || value.is_null() => inner,
            Self::Loose(_) => &Self::Opaque,
            _ => self,
        }
    }

    /// Whether an apply replaces the value whole, and one owner has all of it.
    #[inline]
    pub(crate) fn is_atomic(&self) -> bool {
        match self {
            Self::Scalar(_) | Self::Opaque => true,
            Self::List(list) => matches!(list.merge, Merge::Atomic),
            Self::Object(object) => object.atomic,
            Self::Loose(inner) => inner.is_atomic(),
        }
    }

    pub(crate) fn as_object(&self) -> Option<&Object> {
        if let Self::Object(object) = self.of(Node::EMPTY) { Some(object) } else { None }
    }

    /// Whether the server reads the value with a decoder of its own, which an apply's checks do not
    /// reach and which drops unknown members. A CRD's `items` and `additionalProperties` are such.
    #[inline]
    pub(crate) fn is_unchecked(&self) -> bool {
        matches!(self, Self::Loose(inner) if inner.go().is_some())
    }

    pub(crate) fn go(&self) -> Option<Go> {
        self.as_object()?.go
    }

    /// The place that a step leads to.
    pub(crate) fn below(&self, step: Step<'_>) -> &Field {
        match (self.of(Node::EMPTY), step) {
            (Self::Object(object), Step::Field(name)) => object.field(name),
            (Self::List(list), _) => &list.item,
            _ => &notation::FREE_ENTRY,
        }
    }
}

impl Object {
    #[inline]
    pub(crate) fn named(&self, name: &str) -> Option<&Field> {
        find(&self.fields, |field| &field.name, name)
    }

    #[inline]
    pub(crate) fn declared(&self, name: &str) -> Option<&Field> {
        self.named(name).or(self.other())
    }

    /// The place of the members that are not among the fields, if there may be any.
    #[inline]
    pub(crate) fn other(&self) -> Option<&Field> {
        match &self.others {
            Others::Entries(entry) => Some(entry),
            Others::Pruned => Some(&notation::FREE_ENTRY),
            Others::Undeclared => None,
        }
    }

    /// An undeclared member is treated as free-form.
    #[inline]
    pub(crate) fn field(&self, name: &str) -> &Field {
        self.declared(name).unwrap_or(&notation::FREE_ENTRY)
    }
}

impl List {
    /// What identifies an item.
    pub(crate) fn step<'a>(&'a self, arena: &'a Bump, item: Node<'a>, index: usize) -> Step<'a> {
        match &self.merge {
            Merge::Atomic => Step::Index(index),
            Merge::Set => Step::Value(item),
            Merge::Keyed(keys) => {
                let mut fields = bumpalo::collections::Vec::with_capacity_in(keys.len(), arena);
                for key in keys.iter() {
                    if let Some(value) = key.of(arena, item) {
                        fields.push((&*key.name, value));
                    }
                }
                Step::Key(Node::map(fields.into_bump_slice()))
            }
        }
    }

    /// Whether two lists have the same steps, without making them.
    pub(crate) fn lines_up<'a>(&self, arena: &'a Bump, a: &[Node<'a>], b: &[Node<'a>]) -> bool {
        a.len() == b.len()
            && a.iter().zip(b).all(|(&a, &b)| match &self.merge {
                Merge::Atomic => true,
                Merge::Set => a == b,
                Merge::Keyed(keys) => keys.iter().all(|key| key.of(arena, a) == key.of(arena, b)),
            })
    }

    pub(crate) fn steps<'a>(&'a self, arena: &'a Bump, items: &[Node<'a>]) -> &'a [Step<'a>] {
        arena.alloc_slice_fill_iter(
            items.iter().enumerate().map(|(index, item)| self.step(arena, *item, index)),
        )
    }
}

impl Merge {
    /// A copy that shares the keys.
    pub(crate) fn shared(&'static self) -> Self {
        match self {
            Self::Atomic => Self::Atomic,
            Self::Set => Self::Set,
            Self::Keyed(keys) => Self::Keyed(Part::Static(keys)),
        }
    }
}

impl Key {
    #[inline]
    fn of<'a>(&self, arena: &'a Bump, item: Node<'a>) -> Option<Node<'a>> {
        item.member(&self.name).or_else(|| self.default.node(arena))
    }
}

impl Field {
    /// A copy with another type.
    pub(crate) fn retyped(&'static self, ty: Part<Type>) -> Self {
        let name = Part::Static(&*self.name);
        let fill = self.fill.clone();
        Self { name, ty, fill, unset: self.unset, named: self.named }
    }

    #[inline]
    pub(crate) fn is_unset(&self, value: Node<'_>) -> bool {
        match self.unset {
            Unset::NullAndZero => value.is_zero(),
            Unset::Null => value.is_null(),
            Unset::Nothing => false,
        }
    }

    /// Whether Go's zero time reads as null here, while no time reads as absent. That is so for a
    /// pointer, which each optional time but the time of creation is.
    pub(crate) fn shows_zero_time(&self) -> bool {
        matches!(*self.ty, Type::Scalar(Scalar::Time | Scalar::MicroTime))
            && matches!(self.fill, Fill::Nothing)
            && *self.name != *"creationTimestamp"
    }

    #[inline]
    pub(crate) fn filling<'a>(&self, arena: &'a Bump) -> Option<Node<'a>> {
        let Fill::Zero = self.fill else { return self.fill.node(arena) };
        match &*self.ty {
            Type::Scalar(Scalar::String | Scalar::Bytes) => Some(Node::Str("")),
            Type::Scalar(Scalar::Quantity | Scalar::MilliQuantity) => Some(Node::Str("0")),
            Type::Scalar(Scalar::Integer) => Some(Node::Int(0)),
            Type::Object(_) => Some(Node::EMPTY),
            _ => Some(Node::Null),
        }
    }
}

impl Fill {
    #[inline]
    pub(crate) fn node<'a>(&self, arena: &'a Bump) -> Option<Node<'a>> {
        match self {
            Self::Nothing | Self::Zero => None,
            Self::Static(node) => Some(*node),
            // The default has been captured within the limits before, as part of its CRD, so this
            // cannot fail.
            Self::Json(value) => Capture::new(arena, Origin::Fresh).run(value).ok(),
        }
    }
}
