//! One run: the scenario, the operator and at most one disturbance, and the record of what happened.

mod pace;
mod player;
mod session;
mod traffic;

use std::{collections::BTreeSet, fmt, time::Duration};

pub(crate) use pace::{Habits, Pace};
pub(crate) use player::{Player, Script};

use crate::{
    disturbance::Request,
    state::{Change, Key, State},
};

#[derive(Default)]
pub(crate) struct Run {
    /// A run ends with its first stage that looks wrong.
    pub(crate) stages: Vec<Stage>,
    /// Whether the disturbance found something to strike.
    pub(crate) has_struck: bool,
    /// The resources that the operator watches.
    pub(crate) watched: BTreeSet<String>,
    pub(crate) habits: Habits,
    pub(crate) output: String,
}

/// The time from one rest to the next. It spans two steps if the first was cut short.
#[derive(Default)]
pub(crate) struct Stage {
    pub(crate) first_step: usize,
    pub(crate) step: usize,
    pub(crate) state: State,
    pub(crate) is_restless: bool,
    /// How long the operator had been silent when the stage ended.
    pub(crate) silence: Duration,
    pub(crate) changes: Vec<Change>,
    /// The operator's writes as they passed the proxy, without Events.
    pub(crate) requests: Vec<Request>,
    /// The operator's writes as the audit log has them.
    pub(crate) writes: Vec<Write>,
    /// The states of the last moments in which the proxy refused the operator's writes.
    pub(crate) while_refused: Vec<State>,
}

#[derive(Clone, Default)]
pub(crate) struct Write {
    pub(crate) verb: String,
    pub(crate) key: Key,
    pub(crate) subresource: Option<String>,
    pub(crate) code: u16,
    /// Why the server refused it, unless it is to a Secret.
    pub(crate) refusal: Option<String>,
}

impl Run {
    pub(crate) fn changes(&self) -> impl Iterator<Item = &Change> {
        self.stages.iter().flat_map(|stage| &stage.changes)
    }

    pub(crate) fn writes(&self) -> impl Iterator<Item = &Write> {
        self.stages.iter().flat_map(|stage| &stage.writes)
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.key)?;
        if let Some(subresource) = &self.subresource {
            write!(f, " ({subresource})")?;
        }
        write!(f, " -> {}", self.code)
    }
}
