/// A rule that the server would refuse, that the scheduler would fail on, or that can never be met.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A key, value, weight, number or operator is not allowed.
    #[error("{rule}: {field} is {value:?}, but {reason}")]
    #[non_exhaustive]
    Invalid {
        /// Such as `required node affinity`.
        rule: &'static str,
        /// Which part of the rule.
        field: String,
        /// The value, cut if it is far too long.
        value: String,
        /// What it must be.
        reason: &'static str,
    },
    /// "One of []" matches nothing, and no alternative is left.
    #[error(
        "{rule}: {key} must be one of an empty list, which nothing is; for \"one of these, if \
         there are any\", use `one_of_if_any`, `named_if_any` or `and_omitting_empty`"
    )]
    #[non_exhaustive]
    EmptyList {
        /// Such as `required node affinity`.
        rule: &'static str,
        /// The label's key, `metadata.name` or `namespaces`.
        key: String,
    },
    /// The rule can match nothing for another reason.
    #[error("{rule} matches nothing: {reason}")]
    #[non_exhaustive]
    MatchesNothing {
        /// Such as `required node affinity`.
        rule: &'static str,
        /// Why.
        reason: &'static str,
    },
    /// A selector without requirements would match everything.
    #[error("{rule}: the selector has no labels; to match everything, use `Selector::all()`")]
    #[non_exhaustive]
    EmptySelector {
        /// Such as `required pod anti-affinity`.
        rule: &'static str,
    },
    /// The alternatives have multiplied past the limit.
    #[error("{rule} would have more than {limit} terms")]
    #[non_exhaustive]
    TooManyTerms {
        /// Such as `required node affinity`.
        rule: &'static str,
        /// The most terms.
        limit: usize,
    },
    /// The node terms would be larger than any object that can be stored.
    #[error("{rule} would take more than {limit} bytes")]
    #[non_exhaustive]
    TooLarge {
        /// Such as `required node affinity`.
        rule: &'static str,
        /// The most bytes.
        limit: usize,
    },
}

/// The parts of a rule do not know which rule they will be used in; `in_rule` fills that in.
pub(crate) const SOME_RULE: &str = "";

impl Error {
    pub(crate) fn invalid(field: impl Into<String>, value: &str, reason: &'static str) -> Self {
        let value = value.chars().take(320).collect();
        Self::Invalid { rule: SOME_RULE, field: field.into(), value, reason }
    }

    pub(crate) fn empty_list(key: &str) -> Self {
        Self::EmptyList { rule: SOME_RULE, key: key.into() }
    }

    pub(crate) fn matches_nothing(reason: &'static str) -> Self {
        Self::MatchesNothing { rule: SOME_RULE, reason }
    }

    pub(crate) fn in_rule(mut self, name: &'static str) -> Self {
        let (Self::Invalid { rule, .. }
        | Self::EmptyList { rule, .. }
        | Self::MatchesNothing { rule, .. }
        | Self::EmptySelector { rule }
        | Self::TooManyTerms { rule, .. }
        | Self::TooLarge { rule, .. }) = &mut self;
        *rule = name;
        self
    }
}
