//! The things that can happen to an operator, and their names.

use std::{collections::BTreeSet, fmt};

use crate::{Scenario, state::Key};

/// One thing that goes wrong in one run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Disturbance {
    /// The index of the step in which it begins.
    pub(crate) step: usize,
    pub(crate) what: What,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum What {
    /// The server has stored a write, and the operator has not heard so yet.
    AfterWrite(NthWrite, Then),
    Down {
        steps: usize,
    },
    Lag {
        resource: String,
        steps: usize,
    },
    Refuse {
        resource: String,
    },
    Relabel {
        child: Key,
        label: String,
    },
    Delete {
        child: Key,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Then {
    Kill,
    LoseAnswer,
    NextStep,
    KillAndNextStep,
}

/// A write as its URL tells it. A create has no name there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Request {
    pub(crate) verb: String,
    pub(crate) key: Key,
    pub(crate) subresource: Option<String>,
}

/// Finds a write again in another run. Writes to different objects may change their order, so each
/// request is counted by itself, from 1 in each step.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NthWrite {
    pub(crate) request: Request,
    pub(crate) number: usize,
}

/// The objects that have the same name in every undisturbed run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names(pub(crate) BTreeSet<Key>);

impl Names {
    /// The key under which an object can be found in another run.
    pub(crate) fn across_runs(&self, key: &Key) -> Key {
        if self.0.contains(key) { key.clone() } else { Key::any(&key.resource) }
    }

    pub(crate) fn request(&self, request: &Request) -> Request {
        Request { key: self.across_runs(&request.key), ..request.clone() }
    }
}

impl Disturbance {
    /// The step that gets no time to come to rest, since the next one follows too early.
    pub(crate) fn cuts_short(&self) -> Option<usize> {
        match self.what {
            What::AfterWrite(_, Then::NextStep | Then::KillAndNextStep)
            | What::Down { steps: 2 }
            | What::Lag { steps: 2, .. } => Some(self.step),
            _ => None,
        }
    }

    /// The first word of the run's name.
    pub(crate) fn sort(&self) -> &'static str {
        match self.what {
            What::AfterWrite(_, Then::Kill) => "kill",
            What::AfterWrite(_, Then::LoseAnswer) => "lost-answer",
            What::AfterWrite(_, Then::NextStep) => "next-step",
            What::AfterWrite(_, Then::KillAndNextStep) => "kill-and-next-step",
            What::Down { .. } => "down",
            What::Lag { .. } => "lag",
            What::Refuse { .. } => "refuse",
            What::Relabel { .. } => "relabel",
            What::Delete { .. } => "delete",
        }
    }

    /// Such as `kill/2/patch/statefulsets.apps/default/db/1`.
    pub(crate) fn name(&self) -> String {
        let path = |key: &Key| {
            format!("{}/{}/{}", key.resource, key.namespace, key.name).replace("//", "/")
        };
        let rest = match &self.what {
            What::AfterWrite(NthWrite { request, number }, _) => {
                let subresource = request.subresource.as_ref().map(|it| format!("/{it}"));
                format!(
                    "{}/{}{}/{number}",
                    request.verb,
                    path(&request.key),
                    subresource.unwrap_or_default()
                )
            }
            What::Down { steps } => steps.to_string(),
            What::Lag { resource, steps } => format!("{resource}/{steps}"),
            What::Refuse { resource } => resource.clone(),
            What::Relabel { child, label } => format!("{}/{label}", path(child)),
            What::Delete { child } => path(child),
        };
        format!("{}/{}/{rest}", self.sort(), self.step + 1)
    }

    pub(crate) fn describe(&self, scenario: &Scenario) -> String {
        let name = |index: usize| scenario.steps.get(index).map_or("", |step| &step.name);
        let step = name(self.step);
        let next = name(self.step + 1);
        let span =
            |steps: usize| if steps == 1 { step.into() } else { format!("{step} and {next}") };
        match &self.what {
            What::AfterWrite(write, Then::Kill) => {
                format!("in {step}, the operator was killed after its {write}, and restarted")
            }
            What::AfterWrite(write, Then::LoseAnswer) => {
                format!("in {step}, the server stored the {write}, and its answer was lost")
            }
            What::AfterWrite(write, Then::NextStep) => {
                format!("{next} came right after the {write} in {step}")
            }
            What::AfterWrite(write, Then::KillAndNextStep) => format!(
                "in {step}, the operator was killed after its {write}, and restarted after {next}"
            ),
            What::Down { steps } => format!("the operator was down during {}", span(*steps)),
            What::Lag { resource, steps } => {
                format!("the watches of {resource} lagged during {}", span(*steps))
            }
            What::Refuse { resource } => {
                format!("in {step}, writes to {resource} were refused for a while with 500")
            }
            What::Relabel { child, label } => {
                format!("after {step}, someone changed the label {label} of {child}")
            }
            What::Delete { child } => format!("after {step}, someone deleted {child}"),
        }
    }
}

impl fmt::Display for NthWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Request { verb, key, subresource } = &self.request;
        write!(f, "{verb} number {} of ", self.number)?;
        if let Some(subresource) = subresource {
            write!(f, "the {subresource} of ")?;
        }
        write!(f, "{key}")
    }
}
