//! One test of one label.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Error, non_empty, strings, syntax};

/// Starts a requirement on the label with this key.
pub fn label(key: impl Into<String>) -> Label {
    Label(key.into())
}

/// A label's key, waiting for its test; see [`label`].
///
/// ```
/// use becalm_affinity::{Selector, label};
///
/// let live_shops = Selector::from(label("app").one_of(["shop", "cart"])).and(label("canary").does_not_exist());
/// assert_eq!(live_shops.build()?.unwrap().match_expressions.unwrap().len(), 2);
/// # Ok::<(), becalm_affinity::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Label(String);

impl Label {
    /// The label has this value.
    pub fn is(self, value: impl AsRef<str>) -> Requirement {
        self.one_of([value])
    }

    /// The label has one of these values. With none, nothing matches.
    pub fn one_of(self, values: impl IntoIterator<Item = impl AsRef<str>>) -> Requirement {
        self.test(Operator::In, strings(values))
    }

    /// The label has one of these values, if there are any. With none, the requirement is left out.
    pub fn one_of_if_any(self, values: impl IntoIterator<Item = impl AsRef<str>>) -> Requirement {
        Requirement { if_any: true, ..self.one_of(values) }
    }

    /// The label is missing, or has none of these values. With none, the requirement is left out.
    pub fn none_of(self, values: impl IntoIterator<Item = impl AsRef<str>>) -> Requirement {
        self.test(Operator::NotIn, strings(values))
    }

    /// The label exists.
    pub fn exists(self) -> Requirement {
        self.test(Operator::Exists, BTreeSet::new())
    }

    /// The label does not exist.
    pub fn does_not_exist(self) -> Requirement {
        self.test(Operator::DoesNotExist, BTreeSet::new())
    }

    pub(crate) fn test(self, operator: Operator, values: BTreeSet<String>) -> Requirement {
        Requirement { test: Test { key: self.0, operator, values }, if_any: false }
    }
}

/// One test of one label. It converts into [`Nodes`](crate::Nodes) and into a [`Selector`](crate::Selector).
#[derive(Clone, Debug)]
#[must_use]
pub struct Requirement {
    pub(crate) test: Test,
    pub(crate) if_any: bool,
}

/// What a valid requirement comes to.
pub(crate) enum Meaning {
    Test(Test),
    /// Everything matches, as for `none_of([])`.
    Anything,
    /// The requirement is left out, as for `one_of_if_any([])`.
    LeftOut,
    /// Nothing matches, as for `one_of([])`.
    Nothing(Error),
}

impl Requirement {
    pub(crate) fn meaning(self) -> Result<Meaning, Error> {
        let Test { key, operator, values } = &self.test;
        syntax::key("a key", key)?;
        let check = if operator.is_numeric() { syntax::bound } else { syntax::value };
        values.iter().try_for_each(|value| check(key, value))?;
        Ok(match (operator, values.is_empty()) {
            (Operator::In, true) if self.if_any => Meaning::LeftOut,
            (Operator::In, true) => Meaning::Nothing(Error::empty_list(key)),
            (Operator::NotIn, true) => Meaning::Anything,
            _ => Meaning::Test(self.test),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Test {
    pub(crate) key: String,
    pub(crate) operator: Operator,
    pub(crate) values: BTreeSet<String>,
}

impl Test {
    /// About how many bytes the requirement takes when it is stored.
    pub(crate) fn bytes(&self) -> usize {
        let values = self.values.iter().map(|value| value.len() + 2);
        self.key.len() + self.operator.name().len() + values.sum::<usize>() + 6
    }

    /// The key, operator and values, as both of the API's requirement types have them.
    pub(crate) fn fields(&self) -> (String, String, Option<Vec<String>>) {
        (self.key.clone(), self.operator.name().into(), non_empty(self.values.iter().cloned()))
    }
}

/// Whether some set of labels passes all of these tests of a label selector.
pub(crate) fn can_all_pass<'t>(tests: impl Iterator<Item = &'t Test>) -> bool {
    let mut by_key = BTreeMap::<&str, Vec<&Test>>::new();
    tests.for_each(|test| by_key.entry(&test.key).or_default().push(test));
    by_key.values().all(|tests| {
        let with = |operator: Operator| tests.iter().filter(move |test| test.operator == operator);
        let is_allowed = |value: &String| {
            with(Operator::In).all(|test| test.values.contains(value))
                && with(Operator::NotIn).all(|test| !test.values.contains(value))
        };
        let needs_key = with(Operator::In).chain(with(Operator::Exists)).next().is_some();
        let has_value =
            with(Operator::In).next().is_none_or(|test| test.values.iter().any(is_allowed));
        has_value && !(needs_key && with(Operator::DoesNotExist).next().is_some())
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

impl Operator {
    pub(crate) const ALL: [Self; 6] =
        [Self::In, Self::NotIn, Self::Exists, Self::DoesNotExist, Self::Gt, Self::Lt];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::In => "In",
            Self::NotIn => "NotIn",
            Self::Exists => "Exists",
            Self::DoesNotExist => "DoesNotExist",
            Self::Gt => "Gt",
            Self::Lt => "Lt",
        }
    }

    pub(crate) fn is_numeric(self) -> bool {
        matches!(self, Self::Gt | Self::Lt)
    }
}
