//! What is reported.

use std::{cmp::Reverse, fmt};

use serde::Serialize;

use crate::text::printable;

/// Names an object. A part that it lacks is empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    pub(crate) resource: String,
    pub(crate) group: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Key {
    pub(crate) fn bytes(&self) -> usize {
        // The allocator rounds each of the four strings up.
        96 + self.resource.len() + self.group.len() + self.namespace.len() + self.name.len()
    }

    /// Whether objects of this kind are meant to be written all the time.
    pub(crate) fn is_always_busy(resource: &str, group: &str) -> bool {
        matches!(
            (resource, group),
            ("events", "" | "events.k8s.io") | ("leases", "coordination.k8s.io")
        )
    }
}

/// The sort of loop that an object is in. JSON has these names in kebab case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FightKind {
    /// The object is deleted and made again.
    Recreated,
    /// Two writers undo each other, by setting or by removing a field.
    TwoWriters,
    /// The server, by a default or a webhook, changes what a writer sends.
    DefaultOrWebhook,
    /// One field manager goes back and forth between the same values.
    Flapping,
    /// A field gets a value that it never had, again and again.
    NewValues,
    /// Only the order of a list changes, or that of the words in a text.
    Order,
    /// Only a counter changes, and maybe a time.
    Counter,
    /// Only a time changes.
    Time,
    /// In an audit log: the writes change nothing.
    NoChange,
    /// In an audit log: the writes go on and on, and the log does not show what they change.
    RepeatedWrites,
    /// In an audit log: the writes are answered with 409.
    Conflicts,
    /// In an audit log: the requests are refused.
    Refusals,
}

impl FightKind {
    /// One sentence on the usual cure.
    pub fn cure(self) -> &'static str {
        match self {
            Self::Recreated => {
                "Update the object in place, and check that no prune or TTL removes what is still wanted."
            }
            Self::TwoWriters => {
                "Give the field one owner: the other leaves it out, and applies only its own fields."
            }
            Self::DefaultOrWebhook => {
                "Send what the server stores, or allow for defaults and webhooks when comparing."
            }
            Self::Flapping => {
                "Work the whole object out and write it once, and check that only one process has this manager's name."
            }
            Self::NewValues => {
                "Generate or append the value only if it is missing, and keep it after that."
            }
            Self::Order => {
                "Sort the items before writing; a hash map gives another order each time."
            }
            Self::Counter => {
                "Keep the count in a metric, since each write wakes its own writer again."
            }
            Self::Time => "Move the time only when something else has changed.",
            Self::NoChange | Self::RepeatedWrites => {
                "Compare with the stored object first, allowing for defaults, and write only what differs."
            }
            Self::Conflicts => "Read the object again before each retry, or use server-side apply.",
            Self::Refusals => "Mend the request or the rights, and wait ever longer between tries.",
        }
    }
}

/// An object that is in a loop. It prints as one line, and [`Detector`](crate::Detector) has an example.
///
/// None of its texts holds a Secret's value or a control character.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fight {
    name: String,
    namespace: Option<String>,
    resource: String,
    group: String,
    kind: FightKind,
    per_minute: u64,
    fields: Vec<String>,
    managers: Vec<String>,
    requesters: Vec<Requester>,
    message: String,
    cure: &'static str,
}

/// Who has sent requests, as an [audit log](crate::AuditLog) tells.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Requester {
    pub(crate) user: String,
    pub(crate) user_agent: String,
}

impl Requester {
    /// The user that the requests ran as.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// What the client calls itself.
    pub fn user_agent(&self) -> &str {
        &self.user_agent
    }
}

impl fmt::Display for Requester {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.user_agent.split(' ').next().unwrap_or_default() {
            "" => f.write_str(&self.user),
            program => write!(f, "{} with {program}", self.user),
        }
    }
}

impl Fight {
    pub(crate) fn new(key: &Key, kind: FightKind, per_minute: f64, message: &str) -> Self {
        Self {
            name: printable(&key.name),
            namespace: Some(printable(&key.namespace)).filter(|it| !it.is_empty()),
            resource: printable(&key.resource),
            group: printable(&key.group),
            kind,
            per_minute: per_minute.round() as u64,
            fields: Vec::new(),
            managers: Vec::new(),
            requesters: Vec::new(),
            message: printable(message),
            cure: kind.cure(),
        }
    }

    pub(crate) fn with_fields(mut self, fields: &[String], managers: &[String]) -> Self {
        self.fields = fields.iter().map(|it| printable(it)).collect();
        self.managers = managers.iter().map(|it| printable(it)).collect();
        self
    }

    pub(crate) fn with_message(self, message: &str) -> Self {
        Self { message: printable(message), ..self }
    }

    pub(crate) fn with_requesters<'r>(mut self, all: impl Iterator<Item = &'r Requester>) -> Self {
        let clean = |it: &Requester| Requester {
            user: printable(&it.user),
            user_agent: printable(&it.user_agent),
        };
        self.requesters = all.map(clean).collect();
        self
    }

    /// The object's name. It is `*` for a storm of requests over many objects.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The object's namespace, if it has one.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The plural of the object's kind, such as `deployments`.
    pub fn resource(&self) -> &str {
        &self.resource
    }

    /// The object's API group. That of the core kinds is empty.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The sort of loop.
    pub fn kind(&self) -> FightKind {
        self.kind
    }

    /// How many writes, recreations or requests a minute the loop makes.
    pub fn per_minute(&self) -> u64 {
        self.per_minute
    }

    /// The paths that keep changing.
    pub fn fields(&self) -> &[String] {
        &self.fields
    }

    /// The field managers that are known to take part.
    pub fn managers(&self) -> &[String] {
        &self.managers
    }

    /// Who has sent the requests. Only an audit log tells.
    pub fn requesters(&self) -> &[Requester] {
        &self.requesters
    }

    /// What happens, in a few words.
    pub fn message(&self) -> &str {
        &self.message
    }

    fn object(&self) -> String {
        let namespace = self.namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
        format!("{} {namespace}{}", self.resource, self.name)
    }
}

impl fmt::Display for Fight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}  {}/min  {}", self.object(), self.per_minute, self.message)
    }
}

/// The fights, with the fastest first, and what could not be seen. It prints as a table of the fights with
/// their cures, and [`AuditLog`](crate::AuditLog) has an example.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    fights: Vec<Fight>,
    warnings: Vec<String>,
}

impl Report {
    pub(crate) fn new(fights: Vec<Fight>, warnings: &[String]) -> Self {
        Self { fights: ranked(fights), warnings: warnings.iter().map(|it| printable(it)).collect() }
    }

    /// The objects that are in a loop.
    pub fn fights(&self) -> &[Fight] {
        &self.fights
    }

    /// What could not be watched or read, each named once.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

pub(crate) fn ranked(mut fights: Vec<Fight>) -> Vec<Fight> {
    fights.sort_by_cached_key(|it| (Reverse(it.per_minute), it.object(), it.kind));
    fights
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.fights.iter().map(|it| it.object().len()).max().unwrap_or(0).min(60);
        let digits = self.fights.first().map_or(0, |it| it.per_minute.to_string().len());
        for fight in &self.fights {
            let Fight { per_minute, message, cure, .. } = fight;
            writeln!(f, "{:width$}  {per_minute:digits$}/min  {message}", fight.object())?;
            writeln!(f, "  {cure}")?;
        }
        Ok(())
    }
}
