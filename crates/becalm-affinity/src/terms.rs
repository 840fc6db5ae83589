//! Node selector terms: alternatives, each a list of tests that must all pass.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm};

use crate::{Error, error::SOME_RULE, non_empty, requirement::Test};

const MOST_TERMS: usize = 1024;
/// What etcd takes for a whole object, so nothing that could be stored is refused.
const MOST_BYTES: usize = 3 << 19;

pub(crate) fn check_size(bytes: usize) -> Result<(), Error> {
    if bytes > MOST_BYTES {
        Err(Error::TooLarge { rule: SOME_RULE, limit: MOST_BYTES })
    } else {
        Ok(())
    }
}

fn too_many() -> Error {
    Error::TooManyTerms { rule: SOME_RULE, limit: MOST_TERMS }
}

/// One alternative. Without tests, every node passes; the API reads an empty term the other way.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Term {
    labels: BTreeSet<Test>,
    names: BTreeSet<Test>,
    /// About how many bytes the term takes when it is stored.
    bytes: usize,
}

impl Term {
    pub(crate) fn of_label(test: Test) -> Self {
        Self { bytes: test.bytes(), labels: [test].into(), ..Self::default() }
    }

    pub(crate) fn of_name(test: Test) -> Self {
        Self { bytes: test.bytes(), names: [test].into(), ..Self::default() }
    }

    fn and(mut self, other: &Self) -> Self {
        for (ours, theirs) in [(&mut self.labels, &other.labels), (&mut self.names, &other.names)] {
            self.bytes += theirs
                .iter()
                .filter(|test| ours.insert((*test).clone()))
                .map(Test::bytes)
                .sum::<usize>();
        }
        self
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

/// At least one term. The tests that all of them share are kept apart until the end, so that adding one
/// costs the same however many terms there are.
#[derive(Clone, Debug)]
pub(crate) struct Terms {
    shared: Term,
    /// What each term has besides `shared`. It is empty if `shared` is the only term.
    own: BTreeSet<Term>,
    own_bytes: usize,
}

impl From<Term> for Terms {
    fn from(shared: Term) -> Self {
        Self { shared, own: BTreeSet::new(), own_bytes: 0 }
    }
}

impl Terms {
    pub(crate) fn bytes(&self) -> usize {
        self.own_bytes + self.shared.bytes * self.own.len().max(1)
    }

    /// Pairs each term with each of the other's. The size is known before any pair is made.
    pub(crate) fn and(mut self, mut other: Self) -> Result<Self, Error> {
        self.shared = self.shared.and(&std::mem::take(&mut other.shared));
        if self.own.is_empty() {
            self.own = other.own;
            self.own_bytes = other.own_bytes;
        } else if !other.own.is_empty() {
            let ours = std::mem::take(&mut self.own);
            let theirs = other.own;
            let bytes =
                std::mem::take(&mut self.own_bytes) * theirs.len() + other.own_bytes * ours.len();
            check_size(bytes).map_err(|error| {
                if ours.len() * theirs.len() > MOST_TERMS { too_many() } else { error }
            })?;
            self.extend(ours.iter().flat_map(|a| theirs.iter().map(|b| a.clone().and(b))))?;
        }
        check_size(self.bytes()).map(|()| self)
    }

    pub(crate) fn or(self, other: Self) -> Result<Self, Error> {
        let mut both = self;
        if both.shared != Term::default() {
            let ours = std::mem::replace(&mut both, Term::default().into());
            both.extend(ours.spelled_out())?;
        }
        both.extend(other.spelled_out())?;
        Ok(both)
    }

    /// Each term with all of its tests.
    pub(crate) fn spelled_out(&self) -> BTreeSet<Term> {
        if self.own.is_empty() {
            return [self.shared.clone()].into();
        }
        self.own.iter().map(|term| term.clone().and(&self.shared)).collect()
    }

    fn extend(&mut self, more: impl IntoIterator<Item = Term>) -> Result<(), Error> {
        for term in more {
            let bytes = term.bytes;
            self.own_bytes += if self.own.insert(term) { bytes } else { 0 };
            if self.own.len() > MOST_TERMS {
                return Err(too_many());
            }
        }
        check_size(self.own_bytes)
    }
}
