//! An immutable JSON tree in an arena.
//!
//! Each step of a comparison returns the very nodes that it leaves alone. So later steps skip, by
//! address or by [`Origin`], whatever is still the live object's.

mod capture;
mod draft;
mod parse;

use std::{cmp::Ordering, ptr, sync::LazyLock};

use bumpalo::Bump;
pub(crate) use capture::{
    Capture, Failure, MAX_BYTES, MAX_DEPTH, MAX_OBJECT_BYTES, Place, Problem,
};
pub(crate) use draft::Draft;
pub(crate) use parse::parse;
use serde_json::Value;

/// It is told from a caller's text by its address, which a literal would not keep.
static ALLOCATED: LazyLock<String> = LazyLock::new(|| "<allocated>".into());

pub(crate) type Entry<'a> = (&'a str, Node<'a>);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// The server has already defaulted and normalised this.
    Stored,
    Fresh,
}

#[derive(Clone, Copy)]
pub(crate) enum Node<'a> {
    Null,
    Bool(bool),
    Int(i64),
    /// Never a whole number that fits `Int`: the server reads `2.0` as `2`.
    Float(f64),
    Str(&'a str),
    List(&'a [Node<'a>], Origin),
    /// Sorted by key, each key once.
    Map(&'a [Entry<'a>], Origin),
}

/// Orders names as `str` does. Most differ in their first bytes, which spares the call to `memcmp`.
#[inline(always)]
pub(crate) fn order(a: &str, b: &str) -> Ordering {
    match (a.as_bytes().first_chunk(), b.as_bytes().first_chunk()) {
        (Some(a), Some(b)) if a != b => u32::from_be_bytes(*a).cmp(&u32::from_be_bytes(*b)),
        _ if ptr::eq(a, b) => Ordering::Equal,
        _ => a.cmp(b),
    }
}

/// Up to this many names, comparing lengths beats a binary search.
const MOST_SCANNED: usize = 48;

/// Looks a name up among sorted ones.
#[inline]
pub(crate) fn find<'s, T>(sorted: &'s [T], name_of: fn(&T) -> &str, name: &str) -> Option<&'s T> {
    if sorted.len() > MOST_SCANNED {
        return sorted.get(sorted.binary_search_by(|item| order(name_of(item), name)).ok()?);
    }
    sorted.iter().find(|item| {
        let other = name_of(item);
        other.len() == name.len() && other.bytes().next() == name.bytes().next() && other == name
    })
}

/// As [`find`], for names that are looked up in their order. It leaves in `rest` what comes after the
/// one that it finds.
#[inline(always)]
pub(crate) fn seek<'s, T>(
    rest: &mut &'s [T],
    name_of: impl Fn(&T) -> &str,
    name: &str,
) -> Option<&'s T> {
    let index = if rest.len() > MOST_SCANNED && name_of(&rest[0]) != name {
        rest.binary_search_by(|item| order(name_of(item), name)).ok()?
    } else {
        rest.iter().position(|item| name_of(item) == name)?
    };
    let (found, after) = rest[index..].split_first()?;
    *rest = after;
    Some(found)
}

/// Of two members with one name, the later wins, as in serde_json.
#[inline]
fn sorted_entries<'s, 'a>(entries: &'s mut [Entry<'a>]) -> &'s [Entry<'a>] {
    let is_sorted = (1..entries.len()).all(|at| order(entries[at - 1].0, entries[at].0).is_lt());
    if is_sorted { entries } else { sort_entries(entries) }
}

#[inline(never)]
fn sort_entries<'s, 'a>(entries: &'s mut [Entry<'a>]) -> &'s [Entry<'a>] {
    entries.sort_by(|a, b| order(a.0, b.0));
    let mut last = 0;
    for index in 1..entries.len() {
        last += usize::from(entries[index].0 != entries[last].0);
        entries[last] = entries[index];
    }
    &entries[..=last]
}

impl<'a> Node<'a> {
    pub(crate) const EMPTY: Self = Self::map(&[]);

    /// Stands for the last item of a list, where the server picks that item during the write.
    pub(crate) fn allocated() -> Self {
        Self::Str(&ALLOCATED)
    }

    pub(crate) const fn list(items: &'a [Node<'a>]) -> Self {
        Self::List(items, Origin::Fresh)
    }

    pub(crate) const fn map(sorted: &'a [Entry<'a>]) -> Self {
        Self::Map(sorted, Origin::Fresh)
    }

    pub(crate) fn number(value: f64) -> Self {
        match value {
            _ if !value.is_finite() => Self::Null,
            _ if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => Self::Int(value as i64),
            _ => Self::Float(value),
        }
    }

    pub(crate) fn entries(self) -> &'a [Entry<'a>] {
        if let Self::Map(entries, _) = self { entries } else { &[] }
    }

    pub(crate) fn items(self) -> &'a [Node<'a>] {
        if let Self::List(items, _) = self { items } else { &[] }
    }

    /// The string, or `""` for anything else, as Go reads an unset one.
    pub(crate) fn text(self) -> &'a str {
        if let Self::Str(text) = self { text } else { "" }
    }

    pub(crate) fn member(self, key: &str) -> Option<Self> {
        find(self.entries(), |entry| entry.0, key).map(|entry| entry.1)
    }

    /// The value at a dotted path, or null.
    pub(crate) fn at(self, path: &str) -> Self {
        // On paths this short, `split` takes longer than the lookups.
        match path.bytes().position(|byte| byte == b'.') {
            Some(dot) => self.member(&path[..dot]).unwrap_or(Self::Null).at(&path[dot + 1..]),
            None => self.member(path).unwrap_or(Self::Null),
        }
    }

    /// This map with one member set or removed. Anything but a map counts as an empty one.
    pub(crate) fn with(self, arena: &'a Bump, key: &'a str, value: Option<Self>) -> Self {
        let entries = self.entries();
        let position = entries.binary_search_by(|(name, _)| order(name, key));
        let (before, after) = match (position, value) {
            (Ok(index), Some(value)) if entries[index].1.is(value) => return self,
            (Err(_), None) => return self,
            (Ok(index), _) => (&entries[..index], &entries[index + 1..]),
            (Err(index), Some(_)) => entries.split_at(index),
        };
        let mut changed = bumpalo::collections::Vec::with_capacity_in(entries.len() + 1, arena);
        changed.extend_from_slice_copy(before);
        changed.extend(value.map(|value| (key, value)));
        changed.extend_from_slice_copy(after);
        Self::map(changed.into_bump_slice())
    }

    /// A map with the members of both; those of `over` win.
    pub(crate) fn overlaid(self, arena: &'a Bump, over: Self) -> Self {
        let most = self.entries().len() + over.entries().len();
        let mut both = bumpalo::collections::Vec::with_capacity_in(most, arena);
        both.extend(
            members(self, over).filter_map(|(key, under, over)| Some((key, over.or(under)?))),
        );
        Self::map(both.into_bump_slice())
    }

    /// Whether these are the same node, or equal scalars. It is quick, but false for equal copies
    /// of a container.
    #[inline]
    pub(crate) fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::List(a, _), Self::List(b, _)) => ptr::eq(a, b),
            (Self::Map(a, _), Self::Map(b, _)) => ptr::eq(a, b),
            (Self::Str(a), Self::Str(b)) => a == b,
            _ => self == other,
        }
    }

    /// Whether this is [`Self::allocated`] itself, and not a caller's text that reads the same.
    pub(crate) fn is_allocated(self) -> bool {
        ptr::eq(self.text(), ALLOCATED.as_str())
    }

    pub(crate) fn is_null(self) -> bool {
        matches!(self, Self::Null)
    }

    pub(crate) fn is_map(self) -> bool {
        matches!(self, Self::Map(..))
    }

    /// Null, or what Go's `omitempty` leaves out.
    pub(crate) fn is_zero(self) -> bool {
        matches!(
            self,
            Self::Null
                | Self::Bool(false)
                | Self::Int(0)
                | Self::Str("")
                | Self::List([], _)
                | Self::Map([], _)
        )
    }

    pub(crate) fn type_name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a number",
            Self::Str(_) => "a string",
            Self::List(..) => "a list",
            Self::Map(..) => "an object",
        }
    }

    pub(crate) fn to_json(self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => value.into(),
            Self::Int(value) => value.into(),
            Self::Float(value) => value.into(),
            Self::Str(value) => value.into(),
            Self::List(items, _) => items.iter().map(|item| item.to_json()).collect(),
            Self::Map(entries, _) => {
                entries.iter().map(|(key, value)| (*key, value.to_json())).collect()
            }
        }
    }
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b,
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::List(a, _), Self::List(b, _)) => ptr::eq(*a, *b) || a == b,
            (Self::Map(a, _), Self::Map(b, _)) => ptr::eq(*a, *b) || a == b,
            _ => false,
        }
    }
}

impl Eq for Node<'_> {}

impl Ord for Node<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => a.total_cmp(b),
            (Self::Str(a), Self::Str(b)) => order(a, b),
            (Self::List(a, _), Self::List(b, _)) => a.cmp(b),
            (Self::Map(a, _), Self::Map(b, _)) => a.cmp(b),
            _ => self.type_name().cmp(other.type_name()),
        }
    }
}

impl PartialOrd for Node<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Pairs up two sorted sequences, giving each key once.
pub(crate) fn join<K: Copy, A: Copy, B: Copy>(
    mut left: &[(K, A)],
    mut right: &[(K, B)],
    order: impl Fn(K, K) -> Ordering,
) -> impl Iterator<Item = (K, Option<A>, Option<B>)> {
    std::iter::from_fn(move || {
        let side = match (left.first(), right.first()) {
            (Some(a), Some(b)) => order(a.0, b.0),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let a = side.is_le().then(|| left.split_off_first()).flatten();
        let b = side.is_ge().then(|| right.split_off_first()).flatten();
        Some((a.map(|a| a.0).or(b.map(|b| b.0))?, a.map(|a| a.1), b.map(|b| b.1)))
    })
}

/// The members of two maps, side by side.
pub(crate) fn members<'a>(
    left: Node<'a>,
    right: Node<'a>,
) -> impl Iterator<Item = (&'a str, Option<Node<'a>>, Option<Node<'a>>)> {
    join(left.entries(), right.entries(), order)
}
