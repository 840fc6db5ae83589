//! What a search found.

use std::fmt;

use serde::{Serialize, Serializer};

/// The kinds of bug that a search tells apart.
///
/// ```
/// assert_eq!(becalm_chaos::FindingKind::EmptySelector.to_string(), "empty-selector");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// The state at rest is not that of an undisturbed run: an object is missing, left over, doubled
    /// or different.
    Diverged,
    /// The operator never stops writing, even if its writes change nothing.
    Restless,
    /// It deleted an object that an undisturbed run keeps, and that nobody had deleted.
    Recreated,
    /// It changed a generated value in a Secret whose values nobody had touched.
    Overwritten,
    /// Its writes are refused, and the status of its resource stays healthy.
    Hidden,
    /// Undisturbed, the server refuses one of its writes again and again.
    Refused,
    /// Write conflicts fill its output.
    Noisy,
    /// It wrote an affinity or topology spread term whose selector is empty.
    EmptySelector,
    /// An [invariant](crate::Chaos::invariant) of the test does not hold.
    Invariant,
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Diverged => "diverged",
            Self::Restless => "restless",
            Self::Recreated => "recreated",
            Self::Overwritten => "overwritten",
            Self::Hidden => "hidden",
            Self::Refused => "refused",
            Self::Noisy => "noisy",
            Self::EmptySelector => "empty-selector",
            Self::Invariant => "invariant",
        })
    }
}

impl Serialize for FindingKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// One bug, which has shown twice under the same disturbance. It prints as a paragraph, and never
/// holds the value of a Secret.
///
/// ```
/// fn headline(finding: &becalm_chaos::Finding) -> String {
///     format!("{} {} in the run {}", finding.kind(), finding.object(), finding.run())
/// }
/// ```
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub(crate) kind: FindingKind,
    pub(crate) object: String,
    pub(crate) fields: Vec<String>,
    pub(crate) message: String,
    pub(crate) step: String,
    pub(crate) disturbance: String,
    pub(crate) last_writes: Vec<String>,
    pub(crate) run: String,
    pub(crate) replay: String,
}

impl Finding {
    /// What sort of bug it is.
    pub fn kind(&self) -> FindingKind {
        self.kind
    }

    /// The object, as in `statefulsets.apps default/db`. For an invariant, this is its name.
    pub fn object(&self) -> &str {
        &self.object
    }

    /// The fields concerned, as in `spec.template.spec.containers[name=db].image`.
    pub fn fields(&self) -> &[String] {
        &self.fields
    }

    /// What was seen.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The step after which it was seen.
    pub fn step(&self) -> &str {
        &self.step
    }

    /// What was done to the operator, in a sentence.
    pub fn disturbance(&self) -> &str {
        &self.disturbance
    }

    /// The operator's last writes, oldest first, each with the server's answer.
    pub fn last_writes(&self) -> &[String] {
        &self.last_writes
    }

    /// The name of the run. [`Chaos::only`](crate::Chaos::only) replays it.
    pub fn run(&self) -> &str {
        &self.run
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", self.kind, self.object)?;
        writeln!(f, "  after {}, {}", self.step, self.message)?;
        if !self.fields.is_empty() {
            writeln!(f, "  fields: {}", self.fields.join(", "))?;
        }
        writeln!(f, "  disturbance: {}", self.disturbance)?;
        if !self.last_writes.is_empty() {
            writeln!(f, "  last writes:\n    {}", self.last_writes.join("\n    "))?;
        }
        writeln!(f, "  replay: {}", self.replay)
    }
}
