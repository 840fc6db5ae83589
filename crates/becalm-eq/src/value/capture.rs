//! Serialises any value into a [`Node`], as serde_json would see it.

use std::fmt;

use bumpalo::Bump;
use serde::{Serialize, ser};

use super::{Entry, Node, Origin, sorted_entries};

pub(crate) const MAX_DEPTH: usize = 256;
/// What one comparison may allocate for its trees.
pub(crate) const MAX_BYTES: usize = 256 << 20;
/// The most JSON that one object may amount to; the server itself takes 3 MiB.
pub(crate) const MAX_OBJECT_BYTES: usize = 16 << 20;
/// What each value counts for besides its text. It keeps a tree to two million values, which is more
/// than fit into what the server takes.
const VALUE_BYTES: usize = 8;

#[derive(Debug)]
pub(crate) enum Problem {
    TooDeep,
    TooLarge,
    Custom(String),
}

/// Where in its container a value is.
#[derive(Debug)]
pub(crate) enum Place {
    Member(String),
    Item(usize),
}

/// A problem, and the path to it from the inside out.
#[derive(Debug)]
pub(crate) struct Failure(pub(crate) Box<(Problem, Vec<Place>)>);

impl Failure {
    #[cold]
    fn new(problem: Problem) -> Self {
        Self(Box::new((problem, Vec::new())))
    }

    #[cold]
    fn inside(mut self, step: impl FnOnce() -> Place) -> Self {
        self.0.1.push(step());
        self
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

/// A value is left on the stack, which is quicker than returning it through every layer.
type Captured = Result<(), Failure>;

pub(crate) struct Capture<'a> {
    arena: &'a Bump,
    origin: Origin,
    skip_status: bool,
    depth: usize,
    budget: usize,
    /// The name of the value that comes next.
    key: &'a str,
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
            key: "",
            pending: Vec::with_capacity(64),
        }
    }

    pub(crate) fn skip_status(mut self, skip: bool) -> Self {
        self.skip_status = skip;
        self
    }

    pub(crate) fn run(mut self, value: &(impl Serialize + ?Sized)) -> Result<Node<'a>, Failure> {
        self.take(value)
    }

    #[inline]
    fn take(&mut self, value: &(impl Serialize + ?Sized)) -> Result<Node<'a>, Failure> {
        value.serialize(&mut *self)?;
        Ok(self.pending.pop().map_or(Node::Null, |entry| entry.1))
    }

    #[inline]
    fn put(&mut self, node: Node<'a>) -> Captured {
        self.pending.push((self.key, node));
        Ok(())
    }

    #[inline]
    fn spend(&mut self, bytes: usize) -> Captured {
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
        let start = self.pending.len();
        let name = self.key;
        Ok(Open { capture: self, start, outer_depth, name, variant })
    }
}

pub(crate) struct Open<'c, 'a> {
    capture: &'c mut Capture<'a>,
    start: usize,
    outer_depth: usize,
    /// The name of this container in the one around it.
    name: &'a str,
    /// An enum's variant, whose name wraps the container.
    variant: Option<&'static str>,
}

impl<'a> Open<'_, 'a> {
    #[inline]
    fn push(&mut self, key: &'a str, value: &(impl Serialize + ?Sized)) -> Captured {
        self.capture.spend(VALUE_BYTES)?;
        self.capture.key = key;
        value.serialize(&mut *self.capture)
    }

    #[inline]
    fn item(&mut self, value: &(impl Serialize + ?Sized)) -> Captured {
        let index = self.capture.pending.len() - self.start;
        self.push("", value).map_err(|failure| failure.inside(|| Place::Item(index)))
    }

    #[inline]
    fn member(&mut self, key: &'a str, value: &(impl Serialize + ?Sized)) -> Captured {
        if self.outer_depth == 0 && self.capture.skip_status && key == "status" {
            return Ok(());
        }
        self.push(key, value).map_err(|failure| failure.inside(|| Place::Member(key.into())))
    }

    fn end_list(self) -> Captured {
        let Capture { arena, pending, origin, .. } = &*self.capture;
        let items = arena.alloc_slice_fill_iter(pending[self.start..].iter().map(|entry| entry.1));
        let node = Node::List(items, *origin);
        self.close(node)
    }

    #[inline(always)]
    fn end_map(self) -> Captured {
        // Half of all maps are the empty leaves of managedFields, so those are ended without a call.
        if self.capture.pending.len() == self.start {
            let node = Node::Map(&[], self.capture.origin);
            return self.close(node);
        }
        self.end_map_with_members()
    }

    fn end_map_with_members(self) -> Captured {
        let Capture { arena, pending, origin, .. } = &*self.capture;
        let entries = arena.alloc_slice_copy(&pending[self.start..]);
        let node = Node::Map(sorted_entries(entries), *origin);
        self.close(node)
    }

    #[inline(always)]
    fn close(self, node: Node<'a>) -> Captured {
        self.capture.pending.truncate(self.start);
        self.capture.depth = self.outer_depth;
        self.capture.key = self.name;
        match self.variant {
            None => self.capture.put(node),
            Some(name) => self.capture.put(Node::map(self.capture.arena.alloc([(name, node)]))),
        }
    }
}

macro_rules! widen {
    ($to:ident: $($method:ident $type:ty),*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Captured {
            self.$to(value.into())
        }
    )*};
}

impl<'c, 'a> ser::Serializer for &'c mut Capture<'a> {
    type Ok = ();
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
    fn serialize_bool(self, value: bool) -> Captured {
        self.put(Node::Bool(value))
    }

    #[inline]
    fn serialize_i64(self, value: i64) -> Captured {
        self.put(Node::Int(value))
    }

    fn serialize_i128(self, value: i128) -> Captured {
        self.put(i64::try_from(value).map_or(Node::Float(value as f64), Node::Int))
    }

    fn serialize_u128(self, value: u128) -> Captured {
        self.put(i64::try_from(value).map_or(Node::Float(value as f64), Node::Int))
    }

    fn serialize_f32(self, value: f32) -> Captured {
        // The server reads the shortest decimal, which widening alone would lengthen.
        self.serialize_f64(value.to_string().parse().unwrap_or(f64::NAN))
    }

    fn serialize_f64(self, value: f64) -> Captured {
        self.put(Node::number(value))
    }

    fn serialize_char(self, value: char) -> Captured {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Captured {
        self.spend(value.len())?;
        self.put(Node::Str(self.arena.alloc_str(value)))
    }

    fn serialize_bytes(self, value: &[u8]) -> Captured {
        self.collect_seq(value)
    }

    fn serialize_none(self) -> Captured {
        self.put(Node::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Captured {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Captured {
        self.put(Node::Null)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Captured {
        self.put(Node::Null)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Captured {
        self.put(Node::Str(variant))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Captured {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Captured {
        let mut map = self.open(None)?;
        map.member(variant, value)?;
        map.end_map()
    }

    #[inline]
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
            type Ok = ();
            type Error = Failure;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Captured {
                self.$add($($key,)? value)
            }

            #[inline]
            fn end(self) -> Captured {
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
    type Ok = ();
    type Error = Failure;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Captured {
        self.capture.key = match self.capture.take(key)? {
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
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Captured {
        self.member(self.capture.key, value)
    }

    #[inline(always)]
    fn end(self) -> Captured {
        self.end_map()
    }
}
