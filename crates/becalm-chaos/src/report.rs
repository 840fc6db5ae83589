//! The result of a search.

use std::fmt;

use serde::Serialize;

use crate::{Finding, FindingKind};

/// What a search found, and how much it looked at. It prints as text, and serialises to what
/// `becalm chaos --json` prints.
///
/// ```
/// fn check(report: &becalm_chaos::Report) {
///     report.assert_clean();
///     assert_eq!(report.left_out(), 0, "this was only a sample");
/// }
/// ```
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use = "a search does not fail the test by itself; call `assert_clean`"]
pub struct Report {
    pub(crate) findings: Vec<Finding>,
    pub(crate) expected: Vec<Finding>,
    pub(crate) expected_but_not_found: Vec<Expected>,
    pub(crate) runs: usize,
    pub(crate) left_out: usize,
    pub(crate) not_reached: usize,
    pub(crate) unconfirmed: usize,
    pub(crate) seed: u64,
    /// Whether the operator fails undisturbed in a way that leaves nothing to compare with.
    pub(crate) stopped_early: bool,
}

/// A finding that a test knows of.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Expected {
    pub(crate) kind: FindingKind,
    pub(crate) object: String,
}

impl Report {
    /// The findings that were not [expected](crate::Chaos::expect).
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The findings that were [expected](crate::Chaos::expect).
    pub fn expected(&self) -> &[Finding] {
        &self.expected
    }

    /// How many disturbances were tried.
    pub fn runs(&self) -> usize {
        self.runs
    }

    /// How many disturbances the [budget](crate::Chaos::budget) or [`only`](crate::Chaos::only)
    /// left out.
    pub fn left_out(&self) -> usize {
        self.left_out
    }

    /// In how many of the [runs](Self::runs) the disturbance found nothing to strike, mostly because
    /// the operator does not send that write every time.
    pub fn not_reached(&self) -> usize {
        self.not_reached
    }

    /// In how many runs something looked wrong, and did not when the run was repeated with more
    /// patience. These are no findings.
    pub fn unconfirmed(&self) -> usize {
        self.unconfirmed
    }

    /// Whether the findings are just those that were expected.
    pub fn is_clean(&self) -> bool {
        self.findings.is_empty() && self.expected_but_not_found.is_empty()
    }

    /// Fails the test unless the report [is clean](Self::is_clean).
    ///
    /// # Panics
    /// With the whole report.
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.is_clean(), "\n{self}");
    }

    /// Moves the findings that a test knows of aside.
    pub(crate) fn set_aside(&mut self, known: &[Expected]) {
        let covers = |known: &Expected, finding: &Finding| {
            known.kind == finding.kind && finding.object.starts_with(&known.object)
        };
        let is_known = |finding: &mut Finding| known.iter().any(|it| covers(it, finding));
        self.expected = self.findings.extract_if(.., is_known).collect();
        // A sample may simply have missed it.
        if self.left_out == 0 {
            let is_missing = |it: &&Expected| !self.expected.iter().any(|found| covers(it, found));
            self.expected_but_not_found = known.iter().filter(is_missing).cloned().collect();
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings.iter().try_for_each(|finding| writeln!(f, "{finding}"))?;
        for Expected { kind, object } in &self.expected_but_not_found {
            writeln!(f, "expected, but not found: {kind}: {object}")?;
        }
        write!(f, "findings: {}", self.findings.len())?;
        if !self.expected.is_empty() {
            write!(f, ", and {} expected", self.expected.len())?;
        }
        if self.stopped_early {
            return write!(f, "; no disturbance was tried, since the undisturbed run fails");
        }
        let Self { runs, left_out, not_reached, unconfirmed, seed, .. } = self;
        write!(f, "; runs: {runs}, not reached: {not_reached}, unconfirmed: {unconfirmed}")?;
        write!(f, ", left out: {left_out}")?;
        if *left_out > 0 { write!(f, " (seed {seed})") } else { Ok(()) }
    }
}
