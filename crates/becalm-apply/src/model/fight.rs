use std::fmt;

use super::{Cause, Observation};

const SHOWN_FIELDS: usize = 5;

/// Says that an object keeps being rewritten, and why. It prints as a sentence.
///
/// ```
/// fn complaint<K>(applied: &becalm_apply::Applied<K>) -> Option<String> {
///     let fight = applied.fight()?;
///     Some(format!("{:?} keeps changing {:?}", fight.rival(), fight.fields()))
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fight {
    pub(crate) cause: Cause,
    pub(crate) fields: Vec<String>,
}

impl Fight {
    pub(crate) fn of(change: &Observation) -> Option<Self> {
        let fields = change.fields().into_iter().map(String::from).collect();
        Some(Self { cause: change.cause.clone()?, fields })
    }

    /// The other field manager. There is none if the fields are removed, since that leaves no
    /// trace, or if it is the desired value that keeps changing.
    pub fn rival(&self) -> Option<&str> {
        if let Cause::Outside { manager } = &self.cause { manager.as_deref() } else { None }
    }

    /// The paths that keep changing. There are none if the whole object keeps being deleted.
    pub fn fields(&self) -> &[String] {
        &self.fields
    }
}

impl fmt::Display for Fight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self.fields[..self.fields.len().min(SHOWN_FIELDS)].join(", ");
        match &self.cause {
            Cause::Ours if fields.is_empty() => {
                f.write_str("we keep deleting it, and someone keeps creating it")
            }
            Cause::Ours => write!(f, "our own desired value for {fields} keeps changing"),
            _ if fields.is_empty() => f.write_str("someone keeps deleting it"),
            Cause::Outside { manager: Some(rival) } => write!(
                f,
                "the manager {rival:?} keeps changing {fields}; ignore that path, or stop the other writer"
            ),
            Cause::Outside { manager: None } => {
                write!(f, "someone keeps changing or removing {fields}")
            }
        }
    }
}
