//! Sets of nodes.

use crate::{
    Error, Label, Requirement, non_empty,
    requirement::{Meaning, Operator, Test},
    strings, syntax,
    terms::{Term, Terms},
};

pub(crate) const NAME_FIELD: &str = "metadata.name";

#[derive(Clone, Debug)]
pub(crate) enum NodeSet {
    All,
    Some(Terms),
    None(Error),
    Invalid(Error),
}

/// A choice of nodes. A [`Requirement`] converts into one.
///
/// ```
/// use becalm_affinity::{Nodes, Placement, label};
///
/// let fast = Nodes::any_of([label("disk").is("ssd"), label("disk").is("nvme")]);
/// let roomy = label("example.com/cores").greater_than(8).or(Nodes::named(["big-1"]));
/// let nodes = Nodes::all_of([fast, roomy]).and(Nodes::not_named(["broken-3"]));
///
/// let affinity = Placement::new().require_nodes(nodes).affinity()?.unwrap().node_affinity.unwrap();
/// let required = affinity.required_during_scheduling_ignored_during_execution.unwrap();
/// assert_eq!(required.node_selector_terms.len(), 4);
/// # Ok::<(), becalm_affinity::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Nodes(pub(crate) NodeSet);

impl Nodes {
    /// The nodes that meet every part. With no parts, that is all nodes.
    pub fn all_of(parts: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        parts.into_iter().fold(Self(NodeSet::All), Self::and)
    }

    /// The nodes that meet some alternative. With no alternatives, that is none.
    pub fn any_of(alternatives: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        let any = alternatives.into_iter().map(Into::into).reduce(Self::or);
        any.unwrap_or(Self(NodeSet::None(Error::matches_nothing("it has no alternatives"))))
    }

    /// The nodes with these names. With no names, that is none.
    pub fn named(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let each = strings(names).into_iter().map(|name| Self::by_name(Operator::In, name));
        each.reduce(Self::or).unwrap_or(Self(NodeSet::None(Error::empty_list(NAME_FIELD))))
    }

    /// The nodes with these names, if there are any; otherwise all nodes.
    pub fn named_if_any(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        non_empty(names).map_or(Self(NodeSet::All), Self::named)
    }

    /// All nodes but those with these names.
    pub fn not_named(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::all_of(strings(names).into_iter().map(|name| Self::by_name(Operator::NotIn, name)))
    }

    /// The nodes that are in both. Each alternative of one is paired with each of the other.
    pub fn and(self, other: impl Into<Self>) -> Self {
        use NodeSet::{All, Invalid, None, Some};
        Self(match (self.0, other.into().0) {
            (Invalid(error), _) | (_, Invalid(error)) => Invalid(error),
            (None(why), _) | (_, None(why)) => None(why),
            (All, set) | (set, All) => set,
            (Some(left), Some(right)) => left.and(right).map_or_else(Invalid, Some),
        })
    }

    /// The nodes that are in either.
    pub fn or(self, other: impl Into<Self>) -> Self {
        use NodeSet::{All, Invalid, None, Some};
        Self(match (self.0, other.into().0) {
            (Invalid(error), _) | (_, Invalid(error)) => Invalid(error),
            (All, _) | (_, All) => All,
            // If both sides match nothing, the error that names a key is the more useful one.
            (None(Error::MatchesNothing { .. }), set) | (set, None(_)) | (None(_), set) => set,
            (Some(left), Some(right)) => left.or(right).map_or_else(Invalid, Some),
        })
    }

    /// The API takes one name per requirement.
    fn by_name(operator: Operator, name: String) -> Self {
        if let Err(error) = syntax::node_name(&name) {
            return Self(NodeSet::Invalid(error));
        }
        let test = Test { key: NAME_FIELD.into(), operator, values: [name].into() };
        Self(NodeSet::Some(Term::of_name(test).into()))
    }
}

impl Label {
    /// The label is a number above this one, which may not be negative. Only nodes can be chosen
    /// so.
    pub fn greater_than(self, number: i64) -> Nodes {
        self.test(Operator::Gt, [number.to_string()].into()).into()
    }

    /// The label is a number below this one, which may not be negative. Only nodes can be chosen
    /// so.
    pub fn less_than(self, number: i64) -> Nodes {
        self.test(Operator::Lt, [number.to_string()].into()).into()
    }
}

impl From<Requirement> for Nodes {
    fn from(requirement: Requirement) -> Self {
        Self(match requirement.meaning() {
            Ok(Meaning::Test(test)) => NodeSet::Some(Term::of_label(test).into()),
            Ok(Meaning::Anything | Meaning::LeftOut) => NodeSet::All,
            Ok(Meaning::Nothing(why)) => NodeSet::None(why),
            Err(error) => NodeSet::Invalid(error),
        })
    }
}
