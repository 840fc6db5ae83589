//! Serialises any value into a [`Node`], as serde_json would see it.

use std::fmt;

use bumpalo::Bump;
use serde::{Serialize, ser};

use super::{Entry, Node, Origin, order};
use crate::{
    error::{Error, Side},
    path::render_field,
};

const MAX_DEPTH: usize = 256;
/// What one comparison may allocate for its trees.
pub(crate) const MAX_BYTES: usize = 256 << 20;
/// The most JSON that one object may amount to; the server itself takes 3 MiB.
const MAX_OBJECT_BYTES: usize = 16 << 20;
/// What a value costs in JSON at the least.
const VALUE_BYTES: usize = 2;

#[derive(Debug)]
enum Problem {
    TooDeep,
    TooLarge,
    Custom(String),
}

/// A problem, and the path to it from the inside out.
#[derive(Debug)]
pub(crate) struct Failure(Box<(Problem, Vec<String>)>);

impl Failure {
    #[cold]
    fn new(problem: Problem) -> Self {
        Self(Box::new((problem, Vec::new())))
    }

    #[cold]
    fn inside(mut self, step: impl FnOnce() -> String) -> Self {
        self.0.1.push(step());
        self
    }

    pub(crate) fn into_error(self, side: Side) -> Error {
        let (problem, steps) = *self.0;
        let path = steps.into_iter().rev().collect::<String>().trim_start_matches('.').to_owned();
        match problem {
            Problem::TooDeep => Error::TooDeep { side, path, limit: MAX_DEPTH },
            Problem::TooLarge => Error::TooLarge { side, path, limit: MAX_OBJECT_BYTES },
            Problem::Custom(message) => Error::Serialize { side, path, message },
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0.0)
    }
}

impl std::error::Error for Failure {}

impl ser::Error for Failure {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(Problem::Custom(message.to_string()))
    }
}

type Captured<'a> = Result<Node<'a>, Failure>;

pub(crate) struct Capture<'a> {
    arena: &'a Bump,
    origin: Origin,
    skip_status: bool,
    depth: usize,
    budget: usize,
    /// The members of every container that is still open.
    pending: Vec<Entry<'a>>,
}

impl<'a> Capture<'a> {
    pub(crate) fn new(arena: &'a Bump, origin: Origin) -> Self {
        Self {
            arena,
            origin,
            skip_status: false,
            depth: 0,
            budget: MAX_OBJECT_BYTES,
            pending: Vec::with_capacity(64),
        }
    }

    pub(crate) fn skip_status(mut self, skip: bool) -> Self {
        self.skip_status = skip;
        self
    }

    pub(crate) fn run(mut self, value: &(impl Serialize + ?Sized)) -> Captured<'a> {
        value.serialize(&mut self)
    }

    #[inline]
    fn spend(&mut self, bytes: usize) -> Result<(), Failure> {
        self.budget =
            self.budget.checked_sub(bytes).ok_or_else(|| Failure::new(Problem::TooLarge))?;
        Ok(())
    }

    #[inline]
    fn open(&mut self, variant: Option<&'static str>) -> Result<Open<'_, 'a>, Failure> {
        let outer_depth = self.depth;
        self.depth += 1 + usize::from(variant.is_some());
        if self.depth > MAX_DEPTH {
            return Err(Failure::new(Problem::TooDeep));
        }
        Ok(Open { start: self.pending.len(), capture: self, outer_depth, key: "", variant })
    }
}

pub(crate) struct Open<'c, 'a> {
    capture: &'c mut Capture<'a>,
    start: usize,
    outer_depth: usize,
    key: &'a str,
    /// An enum's variant, whose name wraps the container.
    variant: Option<&'static str>,
}

impl<'a> Open<'_, 'a> {
    #[inline]
    fn push(&mut self, key: &'a str, value: &(impl Serialize + ?Sized)) -> Result<(), Failure> {
        self.capture.spend(VALUE_BYTES)?;
        let node = value.serialize(&mut *self.capture)?;
        self.capture.pending.push((key, node));
        Ok(())
    }

    #[inline]
    fn item(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), Failure> {
        let index = self.capture.pending.len() - self.start;
        self.push("", value).map_err(|failure| failure.inside(|| format!("[{index}]")))
    }

    #[inline]
    fn member(&mut self, key: &'a str, value: &(impl Serialize + ?Sized)) -> Result<(), Failure> {
        if self.outer_depth == 0 && self.capture.skip_status && key == "status" {
            return Ok(());
        }
        self.push(key, value).map_err(|failure| failure.inside(|| render_field(key)))
    }

    fn end_list(self) -> Captured<'a> {
        let Capture { arena, pending, origin, .. } = &*self.capture;
        let items = arena.alloc_slice_fill_iter(pending[self.start..].iter().map(|entry| entry.1));
        let node = Node::List(items, *origin);
        Ok(self.close(node))
    }

    fn end_map(self) -> Captured<'a> {
        let Capture { arena, pending, origin, .. } = &mut *self.capture;
        let entries = &mut pending[self.start..];
        let entries = if entries.is_sorted_by(|a, b| order(a.0, b.0).is_lt()) {
            arena.alloc_slice_copy(entries)
        } else {
            // Of two members with one name, the later wins, as in serde_json.
            entries.sort_by(|a, b| order(a.0, b.0));
            let mut unique = bumpalo::collections::Vec::with_capacity_in(entries.len(), arena);
            unique.extend(entries.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last));
            unique.into_bump_slice_mut()
        };
        let node = Node::Map(entries, *origin);
        Ok(self.close(node))
    }

    #[inline]
    fn close(self, node: Node<'a>) -> Node<'a> {
        self.capture.pending.truncate(self.start);
        self.capture.depth = self.outer_depth;
        self.variant.map_or(node, |name| Node::map(self.capture.arena.alloc([(name, node)])))
    }
}

macro_rules! widen {
    ($to:ident: $($method:ident $type:ty),*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Captured<'a> {
            self.$to(value.into())
        }
    )*};
}

impl<'c, 'a> ser::Serializer for &'c mut Capture<'a> {
    type Ok = Node<'a>;
    type Error = Failure;
    type SerializeSeq = Open<'c, 'a>;
    type SerializeTuple = Open<'c, 'a>;
    type SerializeTupleStruct = Open<'c, 'a>;
    type SerializeTupleVariant = Open<'c, 'a>;
    type SerializeMap = Open<'c, 'a>;
    type SerializeStruct = Open<'c, 'a>;
    type SerializeStructVariant = Open<'c, 'a>;

    widen!(serialize_i64: serialize_i8 i8, serialize_i16 i16, serialize_i32 i32);
    widen!(serialize_i64: serialize_u8 u8, serialize_u16 u16, serialize_u32 u32);
    widen!(serialize_i128: serialize_u64 u64);

    #[inline]
    fn serialize_bool(self, value: bool) -> Captured<'a> {
        Ok(Node::Bool(value))
    }

    #[inline]
    fn serialize_i64(self, value: i64) -> Captured<'a> {
        Ok(Node::Int(value))
    }

    fn serialize_i128(self, value: i128) -> Captured<'a> {
        Ok(i64::try_from(value).map_or(Node::Float(value as f64), Node::Int))
    }

    fn serialize_u128(self, value: u128) -> Captured<'a> {
        Ok(i64::try_from(value).map_or(Node::Float(value as f64), Node::Int))
    }

    fn serialize_f32(self, value: f32) -> Captured<'a> {
        // The server reads the shortest decimal, which widening alone would lengthen.
        self.serialize_f64(value.to_string().parse().unwrap_or(f64::NAN))
    }

    fn serialize_f64(self, value: f64) -> Captured<'a> {
        Ok(match value {
            _ if !value.is_finite() => Node::Null,
            _ if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => Node::Int(value as i64),
            _ => Node::Float(value),
        })
    }

    fn serialize_char(self, value: char) -> Captured<'a> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Captured<'a> {
        self.spend(value.len())?;
        Ok(Node::Str(self.arena.alloc_str(value)))
    }

    fn serialize_bytes(self, value: &[u8]) -> Captured<'a> {
        self.collect_seq(value)
    }

    fn serialize_none(self) -> Captured<'a> {
        Ok(Node::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Captured<'a> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Captured<'a> {
        Ok(Node::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Captured<'a> {
        Ok(Node::Null)
    }

    fn serialize_unit_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
    ) -> Captured<'a> {
        Ok(Node::Str(variant))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Captured<'a> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Captured<'a> {
        let mut map = self.open(None)?;
        map.member(variant, value)?;
        map.end_map()
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Open<'c, 'a>, Failure> {
        self.open(None)
    }

    fn serialize_tuple(self, _: usize) -> Result<Open<'c, 'a>, Failure> {
        self.open(None)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Open<'c, 'a>, Failure> {
        self.open(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Open<'c, 'a>, Failure> {
        self.open(Some(variant))
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Open<'c, 'a>, Failure> {
        self.open(None)
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Open<'c, 'a>, Failure> {
        self.open(None)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Open<'c, 'a>, Failure> {
        self.open(Some(variant))
    }
}

macro_rules! container {
    ($($trait:ident $method:ident($($key:ident)?) $add:ident $end:ident;)*) => {$(
        impl<'a> ser::$trait for Open<'_, 'a> {
            type Ok = Node<'a>;
            type Error = Failure;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Result<(), Failure> {
                self.$add($($key,)? value)
            }

            #[inline]
            fn end(self) -> Captured<'a> {
                self.$end()
            }
        }
    )*};
}

container! {
    SerializeSeq serialize_element() item end_list;
    SerializeTuple serialize_element() item end_list;
    SerializeTupleStruct serialize_field() item end_list;
    SerializeTupleVariant serialize_field() item end_list;
    SerializeStruct serialize_field(key) member end_map;
    SerializeStructVariant serialize_field(key) member end_map;
}

impl<'a> ser::SerializeMap for Open<'_, 'a> {
    type Ok = Node<'a>;
    type Error = Failure;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Failure> {
        self.key = match key.serialize(&mut *self.capture)? {
            Node::Str(key) => key,
            key @ (Node::Bool(_) | Node::Int(_) | Node::Float(_)) => {
                self.capture.arena.alloc_str(&key.to_json().to_string())
            }
            key => {
                return Err(ser::Error::custom(format_args!("a map key is {}", key.type_name())));
            }
        };
        Ok(())
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Failure> {
        self.member(self.key, value)
    }

    #[inline]
    fn end(self) -> Captured<'a> {
        self.end_map()
    }
}
