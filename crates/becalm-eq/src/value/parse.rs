//! Reads JSON text into a [`Node`], for the keys and values that managedFields spell out.

use std::fmt;

use bumpalo::{Bump, collections::Vec as ArenaVec};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Node, Origin, sorted_entries};

/// serde_json limits the nesting.
pub(crate) fn parse<'a>(arena: &'a Bump, text: &'a str) -> Option<Node<'a>> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let node = Parser(arena).deserialize(&mut reader).ok()?;
    reader.end().ok().map(|()| node)
}

#[derive(Clone, Copy)]
struct Parser<'a>(&'a Bump);

impl<'a> DeserializeSeed<'a> for Parser<'a> {
    type Value = Node<'a>;

    fn deserialize<D: Deserializer<'a>>(self, reader: D) -> Result<Node<'a>, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Parser<'a> {
    type Value = Node<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Node<'a>, E> {
        Ok(Node::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node<'a>, E> {
        Ok(Node::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node<'a>, E> {
        Ok(Node::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node<'a>, E> {
        Ok(i64::try_from(value).map_or(Node::Float(value as f64), Node::Int))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node<'a>, E> {
        Ok(Node::number(value))
    }

    fn visit_borrowed_str<E>(self, value: &'a str) -> Result<Node<'a>, E> {
        Ok(Node::Str(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Node<'a>, E> {
        Ok(Node::Str(self.0.alloc_str(value)))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Node<'a>, A::Error> {
        let mut items = ArenaVec::new_in(self.0);
        while let Some(item) = list.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Node::list(items.into_bump_slice()))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Node<'a>, A::Error> {
        let mut entries = ArenaVec::with_capacity_in(1, self.0);
        while let Some((name, value)) = map.next_entry_seed(self, self)? {
            entries.push((name.text(), value));
        }
        Ok(Node::Map(sorted_entries(entries.into_bump_slice_mut()), Origin::Fresh))
    }
}

#[test]
fn text_reads_as_serde_json_reads_it() {
    let arena = Bump::new();
    for text in [
        r#"{"port": 53, "protocol": "UDP"}"#,
        r#"{"b": 1, "a": [null, true, -1, 0.5, {}], "b": 2, "a\u0026": "\n", "b": 3}"#,
        "[2.0, 1e3, 18446744073709551615]",
    ] {
        let value: serde_json::Value = serde_json::from_str(text).unwrap();
        let captured = super::Capture::new(&arena, Origin::Fresh).run(&value).ok();
        assert!(captured.is_some() && parse(&arena, text) == captured, "{text}");
    }
    for bad in ["", "{", "{} {}", &"[".repeat(100_000)] {
        assert!(parse(&arena, bad).is_none());
    }
}
