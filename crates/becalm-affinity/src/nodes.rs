//! Sets of nodes, kept as the API has them: alternatives, each a list of tests that must all pass.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm};

use crate::{
    Error, Requirement,
    error::SOME_RULE,
    non_empty,
    requirement::{Meaning, Operator, Test},
    strings, syntax,
};

const MOST_TERMS: usize = 1024;
pub(crate) const NAME_FIELD: &str = "metadata.name";

/// One alternative. Without tests, every node passes; the API reads an empty term the other way.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Term {
    labels: BTreeSet<Test>,
    names: BTreeSet<Test>,
}

impl Term {
    fn and(&self, other: &Self) -> Self {
        Self { labels: &self.labels | &other.labels, names: &self.names | &other.names }
    }

    pub(crate) fn build(&self) -> NodeSelectorTerm {
        let build = |tests: &BTreeSet<Test>| {
            let fields = tests.iter().map(Test::fields);
            non_empty(fields.map(|(key, operator, values)| NodeSelectorRequirement {
                key,
                operator,
                values,
            }))
        };
        NodeSelectorTerm {
            match_expressions: build(&self.labels),
            match_fields: build(&self.names),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum NodeSet {
    All,
    /// At least one term, none of them empty.
    Some(BTreeSet<Term>),
    None(Error),
    Invalid(Error),
}

/// A choice of nodes. A [`Requirement`] converts into one.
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
            // Adding to one term in place keeps a long list of requirements linear.
            (Some(mut left), Some(right)) if left.len() == 1 && right.len() == 1 => {
                let mut term = left.pop_first().unwrap_or_default();
                for Term { labels, names } in right {
                    term.labels.extend(labels);
                    term.names.extend(names);
                }
                Some([term].into())
            }
            (Some(left), Some(right)) => {
                let pairs = left.iter().flat_map(|a| right.iter().map(move |b| a.and(b)));
                extend_within_limit(BTreeSet::new(), pairs)
            }
        })
    }

    /// The nodes that are in either.
    pub fn or(self, other: impl Into<Self>) -> Self {
        use NodeSet::{All, Invalid, None, Some};
        Self(match (self.0, other.into().0) {
            (Invalid(error), _) | (_, Invalid(error)) => Invalid(error),
            (All, _) | (_, All) => All,
            // Of two reasons, keep the one that names a key.
            (None(Error::MatchesNothing { .. }), set) | (set, None(_)) | (None(_), set) => set,
            (Some(left), Some(right)) => extend_within_limit(left, right),
        })
    }

    /// The API takes one name per requirement.
    fn by_name(operator: Operator, name: String) -> Self {
        if let Err(error) = syntax::node_name(&name) {
            return Self(NodeSet::Invalid(error));
        }
        let test = Test { key: NAME_FIELD.into(), operator, values: [name].into() };
        Self(NodeSet::Some([Term { names: [test].into(), ..Term::default() }].into()))
    }
}

fn extend_within_limit(mut terms: BTreeSet<Term>, more: impl IntoIterator<Item = Term>) -> NodeSet {
    for term in more {
        terms.insert(term);
        if terms.len() > MOST_TERMS {
            return NodeSet::Invalid(Error::TooManyTerms { rule: SOME_RULE, limit: MOST_TERMS });
        }
    }
    NodeSet::Some(terms)
}

impl From<Requirement> for Nodes {
    fn from(requirement: Requirement) -> Self {
        Self(match requirement.meaning() {
            Ok(Meaning::Test(test)) => {
                NodeSet::Some([Term { labels: [test].into(), ..Term::default() }].into())
            }
            Ok(Meaning::Anything | Meaning::LeftOut) => NodeSet::All,
            Ok(Meaning::Nothing(why)) => NodeSet::None(why),
            Err(error) => NodeSet::Invalid(error),
        })
    }
}
