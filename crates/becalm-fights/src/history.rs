//! What is remembered of one object: its last version, and the latest changes of each field.

use std::{
    collections::{BTreeMap, VecDeque},
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use serde_json::Value;

use crate::{
    diff::{self, Change},
    fight::Key,
    nature::Nature,
    owners::{self, Writer},
    text,
};

/// Changes that are further apart have nothing to do with each other.
pub(crate) const LONGEST_GAP: Duration = Duration::from_secs(60);
const MOST_STEPS: usize = 32;
const MOST_FIELDS: usize = 64;
/// A value counts as an earlier one if it was among so many before it.
const LOOK_BACK: usize = 6;
const REDACTED: &str = "<redacted>";

#[derive(Default)]
pub(crate) struct History {
    /// The last version of the object. It is kept as text, which takes a tenth of the room.
    last_version: Box<str>,
    is_deleted: bool,
    pub(crate) fields: BTreeMap<String, Series>,
    pub(crate) recreations: Series,
    /// The writes that changed only the server's bookkeeping. Each step's value names the field.
    pub(crate) empty_writes: Series,
    /// When the spec last changed. The status rightly keeps changing for a while afterwards.
    pub(crate) spec_changed_at: Option<Duration>,
    pub(crate) writes: usize,
}

/// Changes with no long gap between them.
#[derive(Default)]
pub(crate) struct Series {
    /// The latest of them.
    pub(crate) steps: VecDeque<Step>,
    count: usize,
    began: Duration,
}

pub(crate) struct Step {
    pub(crate) at: Duration,
    pub(crate) writer: Writer,
    /// Who has sent the write, which for a value from the server is someone else.
    pub(crate) author: Writer,
    pub(crate) nature: Nature,
    /// The new value as it may be shown. It is `None` after a removal.
    pub(crate) value: Option<String>,
    digest: u64,
    /// Whether the field has had this value of late.
    pub(crate) is_return: bool,
    /// Whether some field of the same write shows progress, and whether all are idle.
    pub(crate) write_has_progress: bool,
    pub(crate) write_is_idle: bool,
}

impl Step {
    fn new(at: Duration, writer: Writer) -> Self {
        Self {
            at,
            author: writer.clone(),
            writer,
            nature: Nature::Replaced,
            value: None,
            digest: 0,
            is_return: false,
            write_has_progress: false,
            write_is_idle: false,
        }
    }
}

impl Series {
    fn push(&mut self, mut step: Step) {
        if self.steps.back().is_none_or(|last| step.at.saturating_sub(last.at) > LONGEST_GAP) {
            *self = Self { began: step.at, ..Self::default() };
        }
        step.is_return = self.steps.iter().rev().take(LOOK_BACK).any(|it| it.digest == step.digest);
        if self.steps.len() == MOST_STEPS {
            self.steps.pop_front();
        }
        self.steps.push_back(step);
        self.count += 1;
    }

    fn last_at(&self) -> Duration {
        self.steps.back().map_or(self.began, |step| step.at)
    }

    pub(crate) fn per_minute(&self) -> f64 {
        per_minute(self.count, self.last_at().saturating_sub(self.began))
    }

    fn bytes(&self) -> usize {
        // Each step also holds a short value and a manager's name.
        self.steps.capacity() * size_of::<Step>() + self.steps.len() * 128
    }
}

/// The rate of events, of which the first and the last are `span` apart.
pub(crate) fn per_minute(count: usize, span: Duration) -> f64 {
    count.saturating_sub(1) as f64 * 60.0 / span.as_secs_f64().max(1.0)
}

pub(crate) fn is_in_status(path: &str) -> bool {
    path.strip_prefix("status").is_some_and(|it| it.is_empty() || it.starts_with(['.', '[']))
}

impl History {
    pub(crate) fn last_version(&self) -> Option<Value> {
        serde_json::from_str(&self.last_version).ok()
    }

    pub(crate) fn bytes(&self) -> usize {
        let fields = self.fields.iter().map(|(path, series)| 128 + path.len() + series.bytes());
        self.last_version.len()
            + self.recreations.bytes()
            + self.empty_writes.bytes()
            + fields.sum::<usize>()
    }

    pub(crate) fn note_deletion(&mut self, last: Option<&Value>) {
        self.is_deleted = true;
        if let Some(last) = last.filter(|_| self.last_version.is_empty()) {
            self.last_version = last.to_string().into();
        }
    }

    /// Takes in a version of the object. `sender` is the manager of the request, if an audit log
    /// tells that.
    pub(crate) fn note_version(&mut self, key: &Key, object: &Value, sender: Writer, at: Duration) {
        let before = self.last_version();
        let differs = |part: &str| {
            before.as_ref().is_some_and(|it| it["metadata"][part] != object["metadata"][part])
        };
        let was_deleted = std::mem::take(&mut self.is_deleted);
        match &before {
            Some(before) if differs("uid") => self.note_recreation(before, object, sender, at),
            None if was_deleted => self.note_recreation(object, object, sender, at),
            Some(before) if differs("resourceVersion") => {
                self.note_update(key, [before, object], sender, at);
            }
            _ => {}
        }
        self.last_version = object.to_string().into();
    }

    fn note_recreation(&mut self, before: &Value, after: &Value, sender: Writer, at: Duration) {
        // A StatefulSet's pod, or a Job, is rightly made again for a new version.
        let is_new_version =
            |it: &Change<'_>| it.nature == Nature::Progress && !is_in_status(&it.path);
        if diff::changes(before, after).iter().any(is_new_version) {
            self.recreations = Series::default();
        } else {
            let known = [owners::creator(after), sender].into_iter().find(|it| it.name().is_some());
            self.recreations.push(Step::new(at, known.unwrap_or(Writer::Unknown)));
        }
        self.fields.clear();
        self.writes += 1;
    }

    fn note_update(
        &mut self,
        key: &Key,
        [before, after]: [&Value; 2],
        sender: Writer,
        at: Duration,
    ) {
        let mut changes = diff::changes(before, after);
        // All changes of one write have one author, so any that is traced stands for those that are not.
        let traced = changes.iter().map(|change| change.writer.clone());
        let known = [sender].into_iter().chain(traced).find(|it| it.name().is_some());
        let author = known.unwrap_or_else(|| owners::last_writer(before, after));
        self.writes += 1;
        if changes.is_empty() {
            let moved = ["generation", "managedFields", "resourceVersion"].into_iter();
            let mut moved = moved.filter(|it| before["metadata"][it] != after["metadata"][it]);
            let value = moved.next().map(|name| format!("metadata.{name}"));
            return self.empty_writes.push(Step { value, ..Step::new(at, author) });
        }
        changes.retain(|change| !only_follows(&change.path));
        if changes.iter().any(|it| !is_in_status(&it.path) && !it.path.starts_with("metadata.")) {
            self.spec_changed_at = Some(at);
        }
        let write_has_progress = changes.iter().any(|it| it.nature == Nature::Progress);
        let write_is_idle = changes.iter().all(|it| it.nature.is_idle());
        for Change { path, before, after, nature, writer } in changes {
            let mut hasher = DefaultHasher::new();
            after.hash(&mut hasher);
            let show = |it| {
                if is_secret(key, &path) { REDACTED.into() } else { text::excerpt(it, before) }
            };
            let writer = if writer == Writer::Unknown { author.clone() } else { writer };
            let step = Step {
                author: author.clone(),
                nature,
                value: after.map(show),
                digest: hasher.finish(),
                write_has_progress,
                write_is_idle,
                ..Step::new(at, writer)
            };
            self.series_of(path).push(step);
        }
    }

    fn series_of(&mut self, path: String) -> &mut Series {
        if self.fields.len() >= MOST_FIELDS && !self.fields.contains_key(&path) {
            let least = self.fields.iter().min_by_key(|(_, it)| (it.count > 1, it.last_at()));
            least.map(|(path, _)| path.clone()).and_then(|path| self.fields.remove(&path));
        }
        self.fields.entry(path).or_default()
    }
}

/// Whether a field changes only as a result of another, so that its change tells nothing new.
fn only_follows(path: &str) -> bool {
    path.ends_with(".observedGeneration") || path.contains("/last-applied-configuration")
}

/// A Secret's annotations often hold a copy of its data.
fn is_secret(key: &Key, path: &str) -> bool {
    key.resource == "secrets" && !path.starts_with("metadata.labels")
}
