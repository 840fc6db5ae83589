//! Label selectors, where `{}` is everything and a missing one is nothing.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use crate::{
    Error, Requirement,
    error::SOME_RULE,
    non_default, non_empty,
    requirement::{Meaning, Operator, Test},
    syntax,
};

/// A choice of pods or namespaces by their labels.
///
/// A [`Requirement`], a map of labels, an array of pairs and a `&LabelSelector` convert into one.
/// If they are empty, that is an error, never "everything".
///
/// ```
/// use becalm_affinity::Selector;
///
/// assert!(Selector::labels([("app", "web")]).build()?.unwrap().match_labels.is_some());
/// assert_eq!(Selector::all().build()?, Some(Default::default()));
/// assert!(Selector::labels([("", ""); 0]).build().is_err());
/// # Ok::<(), becalm_affinity::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Selector {
    tests: Tests,
    /// Whether the selector matches everything if it has no requirement.
    is_all: bool,
    /// Whether the rule is left out if the selector has no requirement.
    is_optional: bool,
    pub(crate) nothing: Option<Error>,
    pub(crate) invalid: Option<Error>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tests {
    labels: BTreeSet<(String, String)>,
    expressions: BTreeSet<Test>,
}

/// What a valid selector or pod term comes to.
pub(crate) enum Choice<T> {
    Of(T),
    LeftOut,
    Nothing(Error),
}

impl Selector {
    pub(crate) fn blank() -> Self {
        let tests = Tests::default();
        Self { tests, is_all: false, is_optional: false, nothing: None, invalid: None }
    }

    /// Everything: `{}`.
    pub fn all() -> Self {
        Self { is_all: true, ..Self::blank() }
    }

    /// Whatever has all of these labels.
    pub fn labels(labels: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let owned =
            labels.into_iter().map(|(key, value)| (key.as_ref().into(), value.as_ref().into()));
        let labels: BTreeSet<(String, String)> = owned.collect();
        let invalid = labels.iter().find_map(|(key, value)| {
            syntax::key("a key", key).and(syntax::value(key, value)).err()
        });
        Self { tests: Tests { labels, ..Tests::default() }, invalid, ..Self::blank() }
    }

    /// Whatever matches both.
    pub fn and(mut self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.tests.labels.extend(other.tests.labels);
        self.tests.expressions.extend(other.tests.expressions);
        Self {
            tests: self.tests,
            is_all: self.is_all || other.is_all,
            is_optional: self.is_optional || other.is_optional,
            nothing: self.nothing.or(other.nothing),
            invalid: self.invalid.or(other.invalid),
        }
    }

    /// The selector, for a PodDisruptionBudget say. It is `None` if all that it had was an empty
    /// [`one_of_if_any`](crate::Label::one_of_if_any).
    ///
    /// # Errors
    /// If it is invalid, can match nothing, or is empty without being [`all`](Self::all).
    pub fn build(&self) -> Result<Option<LabelSelector>, Error> {
        match self.clone().resolve() {
            Ok(Choice::Of(tests)) => Ok(Some(tests.build())),
            Ok(Choice::LeftOut) => Ok(None),
            Ok(Choice::Nothing(error)) | Err(error) => Err(error.in_rule("label selector")),
        }
    }

    /// Reads the selector as the API does: with no requirement it matches everything, unless a
    /// requirement was left out.
    pub(crate) fn or_all(self) -> Self {
        Self { is_all: !self.is_optional, ..self }
    }

    pub(crate) fn resolve(self) -> Result<Choice<Tests>, Error> {
        match self {
            Self { invalid: Some(error), .. } => Err(error),
            Self { nothing: Some(why), .. } => Ok(Choice::Nothing(why)),
            _ if self.is_all || self.tests != Tests::default() => Ok(Choice::Of(self.tests)),
            _ if self.is_optional => Ok(Choice::LeftOut),
            _ => Err(Error::EmptySelector { rule: SOME_RULE }),
        }
    }
}

impl Tests {
    /// Every test, with each label as one.
    pub(crate) fn all(&self) -> impl Iterator<Item = Test> {
        let labels = self.labels.iter().cloned();
        let labels =
            labels.map(|(key, value)| Test { key, operator: Operator::In, values: [value].into() });
        labels.chain(self.expressions.iter().cloned())
    }

    pub(crate) fn build(&self) -> LabelSelector {
        let mut labels = BTreeMap::new();
        let mut expressions = self.expressions.clone();
        for (key, value) in self.labels.iter().cloned() {
            // A map has room for one value per key.
            if let Some(other) = labels.insert(key.clone(), value) {
                expressions.insert(Test { key, operator: Operator::In, values: [other].into() });
            }
        }
        let expressions = expressions.iter().map(Test::fields);
        LabelSelector {
            match_labels: non_default(labels),
            match_expressions: non_empty(
                expressions.map(|(key, operator, values)| LabelSelectorRequirement {
                    key,
                    operator,
                    values,
                }),
            ),
        }
    }

    /// A workload may repeat a selector's key in `matchLabelKeys`, but its pods are then refused.
    pub(crate) fn check_label_keys(&self, keys: &BTreeSet<String>) -> Result<(), Error> {
        keys.iter().try_for_each(|key| syntax::key("a key in matchLabelKeys", key))?;
        let labels = self.labels.iter().map(|(key, _)| key);
        let mut used = labels.chain(self.expressions.iter().map(|test| &test.key));
        used.find(|key| keys.contains(*key)).map_or(Ok(()), |key| {
            Err(Error::invalid("a key in matchLabelKeys", key, "the selector has that key too"))
        })
    }
}

impl From<Requirement> for Selector {
    fn from(requirement: Requirement) -> Self {
        let mut selector = Self::blank();
        match requirement.meaning() {
            Ok(Meaning::Test(test)) => selector.tests.expressions = [test].into(),
            Ok(Meaning::Anything) => {}
            Ok(Meaning::LeftOut) => selector.is_optional = true,
            Ok(Meaning::Nothing(why)) => selector.nothing = Some(why),
            Err(error) => selector.invalid = Some(error),
        }
        selector
    }
}

impl From<&BTreeMap<String, String>> for Selector {
    fn from(labels: &BTreeMap<String, String>) -> Self {
        Self::labels(labels)
    }
}

impl<K: AsRef<str>, V: AsRef<str>, const N: usize> From<[(K, V); N]> for Selector {
    fn from(labels: [(K, V); N]) -> Self {
        Self::labels(labels)
    }
}
