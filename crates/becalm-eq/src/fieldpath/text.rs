//! The steps of a path, and their text: `spec.containers[name=app].image`.

use std::fmt::{self, Write};

use serde_json::Value;

use crate::{error::Error, fieldpath::Step, value::Node};

const MAX_LENGTH: usize = 1024;

/// One step of a [`FieldPath`](crate::FieldPath).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Segment {
    Field(String),
    /// `[*]`: every item of a list, or every entry of a map.
    Every,
    Index(usize),
    /// `[name=app]`, or `[=value]` with an empty name.
    Where(Vec<(String, String)>),
}

impl From<Step<'_>> for Segment {
    fn from(step: Step<'_>) -> Self {
        let test = |(name, value): (&str, Node<'_>)| (name.to_owned(), spelling(&value.to_json()));
        match step {
            Step::Field(name) => Self::Field(name.into()),
            Step::Index(index) => Self::Index(index),
            Step::Value(value) => Self::Where(vec![test(("", value))]),
            Step::Key(key) => Self::Where(key.entries().iter().copied().map(test).collect()),
        }
    }
}

/// How a key's value is written in a path. The text `80` stands for the number and the string alike.
pub(super) fn spelling(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn is_plain(text: &str, also: &[u8]) -> bool {
    let is_allowed =
        |byte: u8| byte.is_ascii_alphanumeric() || b"_-$".contains(&byte) || also.contains(&byte);
    !text.is_empty() && text.bytes().all(is_allowed)
}

impl Segment {
    pub(crate) fn write(&self, out: &mut impl Write, is_first: bool) -> fmt::Result {
        match self {
            Self::Field(name) if !is_plain(name, b"") => write!(out, "[{}]", Value::from(&**name)),
            Self::Field(name) => write!(out, "{}{name}", if is_first { "" } else { "." }),
            Self::Every => out.write_str("[*]"),
            Self::Index(index) => write!(out, "[{index}]"),
            Self::Where(tests) => {
                out.write_char('[')?;
                for (index, (name, value)) in tests.iter().enumerate() {
                    write!(out, "{}{name}=", if index > 0 { "," } else { "" })?;
                    if is_plain(value, b"./:") {
                        out.write_str(value)?;
                    } else {
                        write!(out, "{}", Value::from(&**value))?;
                    }
                }
                out.write_char(']')
            }
        }
    }

    pub(crate) fn selects_item(&self, item: Node<'_>, index: usize, key: Step<'_>) -> bool {
        let spells = |value: Node<'_>, text: &str| match value {
            Node::Str(value) => value == text,
            value => serde_json::from_str::<serde_json::Value>(text)
                .is_ok_and(|parsed| parsed == value.to_json()),
        };
        match self {
            Self::Field(_) => false,
            Self::Every => true,
            Self::Index(wanted) => *wanted == index,
            Self::Where(tests) => tests.iter().all(|(name, text)| {
                // The key has the defaults that the item leaves out.
                let from_key = if let Step::Key(key) = key { key.member(name) } else { None };
                let value =
                    if name.is_empty() { Some(item) } else { from_key.or(item.member(name)) };
                value.is_some_and(|value| spells(value, text))
            }),
        }
    }
}

pub(crate) fn parse(path: &str) -> Result<Vec<Segment>, Error> {
    let invalid =
        |reason| Error::InvalidPath { path: path.chars().take(MAX_LENGTH).collect(), reason };
    if path.len() > MAX_LENGTH {
        return Err(invalid("it is longer than 1024 bytes"));
    }
    let mut rest = path;
    let mut segments = Vec::new();
    while !rest.is_empty() || segments.is_empty() {
        if let Some(inside) = rest.strip_prefix('[') {
            rest = inside;
            let segment = bracket(&mut rest).filter(|_| skip(&mut rest, ']'));
            segments.push(segment.ok_or_else(|| {
                invalid(r#"brackets must be like [*], [0], [name=app] or ["a.b/c"]"#)
            })?);
        } else if segments.is_empty() || skip(&mut rest, '.') {
            match take_until(&mut rest, &['.', '[', ']']) {
                "" => return Err(invalid("a field name is empty")),
                "*" => segments.push(Segment::Every),
                name => segments.push(Segment::Field(name.into())),
            }
        } else {
            return Err(invalid("a step must start with a dot or a bracket"));
        }
    }
    Ok(segments)
}

fn skip(rest: &mut &str, letter: char) -> bool {
    rest.strip_prefix(letter).inspect(|after| *rest = after).is_some()
}

fn take_until<'t>(rest: &mut &'t str, ends: &[char]) -> &'t str {
    let (taken, after) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
    *rest = after;
    taken
}

fn quoted(rest: &mut &str) -> Option<String> {
    let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
    let text = strings.next()?.ok()?;
    *rest = rest.get(strings.byte_offset()..)?;
    Some(text)
}

fn bracket(rest: &mut &str) -> Option<Segment> {
    if rest.starts_with('"') {
        return quoted(rest).map(Segment::Field);
    }
    let mut tests = Vec::new();
    loop {
        let name = take_until(rest, &['=', ',', ']']);
        if !skip(rest, '=') {
            let lone = if name == "*" {
                Some(Segment::Every)
            } else {
                name.parse().ok().map(Segment::Index)
            };
            return lone.filter(|_| tests.is_empty());
        }
        let value = if rest.starts_with('"') {
            quoted(rest)?
        } else {
            take_until(rest, &[',', ']']).into()
        };
        tests.push((name.into(), value));
        if !skip(rest, ',') {
            return Some(Segment::Where(tests));
        }
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, false)
    }
}
