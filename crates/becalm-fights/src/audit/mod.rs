//! Finds loops in an audit log, and what no watch can show.

mod entry;
mod explain;
mod storms;
mod writes;

use std::{
    fmt,
    io::{self, BufRead, Read},
    time::Duration,
};

use entry::{Entry, Target};
use storms::{Sort, Storms};
use writes::{Effect, LastWrites};

use crate::{Detector, FightKind, Report, fight::Key, recent::Recent, text::shortened};

/// The server stores no object of more than 3 MB, and a line holds two at most.
const LONGEST_LINE: u64 = 8 << 20;
const LONGEST_MESSAGE: usize = 200;
const MOST_BYTES: usize = 8 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Reads an API server's audit log, in constant memory.
///
/// At the level `Metadata` it finds storms, and updates that change nothing. With `RequestResponse` it also
/// finds such patches, and all that a watch would.
///
/// ```
/// use becalm_fights::AuditLog;
///
/// let line = r#"{"stage": "ResponseComplete", "verb": "update", "user": {"username": "shop"},
///     "objectRef": {"resource": "services", "namespace": "shop", "name": "web"},
///     "responseStatus": {"code": 409}, "stageTimestamp": "2026-01-01T12:00:00Z"}"#;
/// let mut log = AuditLog::new().namespace("shop");
/// log.read((line.replace('\n', "") + "\n").repeat(12).as_bytes())?;
/// let report = log.report();
/// assert_eq!(report.fights()[0].message(), "12 conflicts (shop)");
/// assert_eq!(report.fights()[0].requesters()[0].user(), "shop");
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct AuditLog {
    namespace: Option<String>,
    kinds: Vec<String>,
    detector: Detector,
    storms: Storms,
    writes: Recent<Key, LastWrites>,
    latest: Duration,
    events: u64,
    broken_lines: u64,
}

impl Default for AuditLog {
    fn default() -> Self {
        Self {
            namespace: None,
            kinds: Vec::new(),
            detector: Detector::new(),
            storms: Storms::new(),
            writes: Recent::new(MOST_BYTES),
            latest: Duration::ZERO,
            events: 0,
            broken_lines: 0,
        }
    }
}

impl AuditLog {
    /// A reader that looks at all namespaces and kinds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Looks only at this namespace.
    #[must_use]
    pub fn namespace(mut self, name: &str) -> Self {
        self.namespace = Some(name.into());
        self
    }

    /// Looks only at these kinds. A log has only their plurals, such as `deployments` or `deployments.apps`.
    #[must_use]
    pub fn kinds(mut self, plurals: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.kinds = plurals.into_iter().map(|it| it.as_ref().to_lowercase()).collect();
        self
    }

    /// Reads lines of JSON to their end. One that is no audit event, or has over 8 MB, is counted and skipped.
    ///
    /// If reading fails. What came before the error is kept.
    pub fn read(&mut self, mut lines: impl BufRead) -> io::Result<()> {
        let mut line = Vec::new();
        while (&mut lines).take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
            if line.len() as u64 == LONGEST_LINE && !line.ends_with(b"\n") {
                lines.skip_until(b'\n')?;
            }
            let text = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line).trim_ascii();
            let entry = serde_json::from_slice::<Entry<'_>>(text).ok();
            match entry.as_ref().and_then(|entry| Some((entry, entry.time()?))) {
                Some((entry, at)) => self.take_in(entry, at),
                None => self.broken_lines += u64::from(!text.is_empty()),
            }
            line.clear();
        }
        Ok(())
    }

    /// How many events it has read of the chosen namespace and kinds. Without any, a calm report says nothing.
    pub fn events(&self) -> u64 {
        self.events
    }

    /// What it has found so far.
    pub fn report(&self) -> Report {
        let mut loops = self.detector.fights_by_key(self.latest);
        for (key, writes) in self.writes.iter() {
            if let Some(fight) = loops.remove(key) {
                let fight = explain::with_users(fight, writes);
                loops.insert(key.clone(), fight);
            }
        }
        let mut fights = explain::storms(&self.storms.found, |key| loops.contains_key(key));
        fights.extend(loops.into_values());
        let skipped = match self.broken_lines {
            0 => None,
            1 => Some("skipped 1 line that is no audit event".into()),
            count => Some(format!("skipped {count} lines that are no audit events")),
        };
        Report::new(fights, skipped.as_slice())
    }

    fn is_chosen(&self, Target { resource, api_group, namespace, .. }: &Target<'_>) -> bool {
        let names_it = |kind: &String| match kind.split_once('.') {
            Some((plural, group)) => plural == resource && group == api_group,
            None => kind == resource,
        };
        self.namespace.as_ref().is_none_or(|it| it == namespace)
            && (self.kinds.is_empty() || self.kinds.iter().any(names_it))
    }

    fn take_in(&mut self, entry: &Entry<'_>, at: Duration) {
        let target = &entry.object_ref;
        self.latest = self.latest.max(at);
        if !self.is_chosen(target) {
            return;
        }
        self.events += 1;
        if entry.stage != "ResponseComplete" || target.resource.is_empty() {
            return;
        }
        let is_busy = Key::is_always_busy(&target.resource, &target.api_group);
        // A review, a token or an eviction is posted, and is no write of the object that it names.
        let is_stored =
            !target.name.is_empty() && (entry.verb != "create" || target.subresource.is_empty());
        match entry.response_status.code {
            200..300 if entry.is_write() && is_stored && !is_busy && !entry.is_dry_run() => {
                self.note_write(entry, at);
            }
            409 if !is_busy => self.note_failure(entry, FightKind::Conflicts, at),
            // A 410 is no refusal, since every watch expires at some time.
            ..400 | 409 | 410 => {}
            // A client may ask whether an object exists, and controllers race each other to deleted pods.
            404 if !entry.is_write() || entry.is_by_the_control_plane() => {}
            // A disruption budget answers an eviction with 429 until the pod may go.
            429 if target.subresource == "eviction" => {}
            _ => self.note_failure(entry, FightKind::Refusals, at),
        }
    }

    fn note_failure(&mut self, entry: &Entry<'_>, kind: FightKind, at: Duration) {
        let key = entry.key();
        let status = &entry.response_status;
        let mut detail = format!("{} gets {}", shortened(&entry.verb, 16), status.code);
        // The server, a webhook or a policy may quote what it refuses.
        if key.resource != "secrets" && !status.message.is_empty() {
            detail = format!("{detail}: {}", shortened(&status.message, LONGEST_MESSAGE));
        }
        let of_any = (key.name != "*").then(|| Key {
            namespace: String::new(),
            name: "*".into(),
            ..key.clone()
        });
        for key in of_any.into_iter().chain([key]) {
            let sort = Sort::new(&key, kind, &entry.requester());
            self.storms.count(sort, at, &detail, entry.is_by_the_control_plane());
        }
    }

    fn note_write(&mut self, entry: &Entry<'_>, at: Duration) {
        let key = entry.key();
        let mut writes = self.writes.take(&key).unwrap_or_default();
        if entry.object_ref.subresource.is_empty() {
            for writer in &writes.writers {
                let sort = Sort::new(&key, FightKind::RepeatedWrites, writer);
                self.storms.start_anew(&Sort { is_of_status: true, ..sort });
            }
        }
        match writes.take_in(entry) {
            Effect::Deleted => self.detector.note_deletion(key.clone(), None),
            Effect::Stored(object) => {
                self.detector.note_version(key.clone(), &object, entry.manager(), at);
            }
            Effect::Suspect { kind, sender: (requester, is_control_plane) } => {
                let is_of_status =
                    kind == FightKind::RepeatedWrites && entry.object_ref.subresource == "status";
                let sort = Sort { is_of_status, ..Sort::new(&key, kind, &requester) };
                self.storms.count(sort, at, &writes.deleter(), is_control_plane);
            }
            Effect::Unseen => {}
        }
        let bytes = key.bytes() + writes.bytes();
        self.writes.put(key, writes, bytes);
    }
}

impl fmt::Debug for AuditLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AuditLog").field("events", &self.events).finish_non_exhaustive()
    }
}
