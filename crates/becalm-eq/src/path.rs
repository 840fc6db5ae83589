//! Field paths as text: `spec.containers[name=app].image`.

use std::fmt::{self, Write};

use crate::{error::Error, ownership::Step, value::Node};

const MAX_LENGTH: usize = 1024;

/// The way to the value that a walk has reached, kept on the stack.
#[derive(Clone, Copy)]
pub(crate) struct Trail<'t, 'a> {
    last: Option<(&'t Trail<'t, 'a>, Step<'a>)>,
    /// For a list item, its position.
    index: usize,
}

impl<'t, 'a> Trail<'t, 'a> {
    pub(crate) const ROOT: Self = Self { last: None, index: 0 };

    pub(crate) fn then(&'t self, step: Step<'a>) -> Self {
        self.item(step, if let Step::Index(index) = step { index } else { 0 })
    }

    pub(crate) fn field(&'t self, name: &'a str) -> Self {
        self.then(Step::Field(name))
    }

    pub(crate) fn item(&'t self, step: Step<'a>, index: usize) -> Self {
        Self { last: Some((self, step)), index }
    }

    /// The RFC 6901 form.
    pub(crate) fn pointer(&self) -> String {
        let Some((parent, step)) = self.last else { return String::with_capacity(64) };
        let mut pointer = parent.pointer();
        pointer.push('/');
        match step {
            Step::Field(name) if name.contains(['~', '/']) => {
                pointer += &name.replace('~', "~0").replace('/', "~1")
            }
            Step::Field(name) => pointer += name,
            _ => pointer += &self.index.to_string(),
        }
        pointer
    }
}

impl fmt::Display for Trail<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((parent, step)) = self.last else { return Ok(()) };
        parent.fmt(f)?;
        match step {
            Step::Field(name) if is_plain(name) && parent.last.is_none() => f.write_str(name),
            Step::Field(name) => f.write_str(&render_field(name)),
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Value(value) => write!(f, "[={}]", render_value(value)),
            Step::Key(key) => {
                f.write_char('[')?;
                for (index, (name, value)) in key.entries().iter().enumerate() {
                    write!(
                        f,
                        "{}{name}={}",
                        if index > 0 { "," } else { "" },
                        render_value(*value)
                    )?;
                }
                f.write_char(']')
            }
        }
    }
}

fn is_plain(name: &str) -> bool {
    !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-$".contains(&byte))
}

pub(crate) fn render_field(name: &str) -> String {
    if is_plain(name) {
        [".", name].concat()
    } else {
        format!("[{}]", serde_json::Value::from(name))
    }
}

fn render_value(value: Node<'_>) -> String {
    match value {
        Node::Str(text) if is_plain(&text.replace(['.', '/', ':'], "-")) => text.into(),
        _ => value.to_json().to_string(),
    }
}

/// Whether `path` is `ancestor` or lies below it.
pub(crate) fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// One step of a path that a user wrote.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Segment {
    Field(String),
    /// `[*]`: every item of a list, or every entry of a map.
    Every,
    Index(usize),
    /// `[name=app]`, or `[=value]` with an empty name.
    Where(Vec<(String, String)>),
}

impl Segment {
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
    let (mut rest, mut segments) = (path, Vec::new());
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
