//! What is remembered of a parent from one pass to the next.

use std::{
    collections::{HashMap, VecDeque},
    hash::{DefaultHasher, Hash, Hasher},
    time::{Duration, Instant},
};

use kube::core::ObjectMeta;
use parking_lot::{Mutex, MutexGuard};

/// How long the watch may take to bring our own write, before the server is asked.
pub(crate) const WATCH_LAG: Duration = Duration::from_secs(2);
const BETWEEN_REPEATS: Duration = Duration::from_secs(600);
const MOST_NOTICES: usize = 16;

/// The memory of each parent, by its uid.
#[derive(Default)]
pub(crate) struct Memories(Mutex<HashMap<String, Memory>>);

#[derive(Default)]
pub(crate) struct Memory {
    /// The resource version that our last write gave the parent, and when.
    written: Option<(u64, Instant)>,
    /// The generation whose passes have failed, and how many of them in a row.
    failed: (Option<i64>, u32),
    /// A hash of each of the latest Events, with its time.
    published: VecDeque<(u64, Instant)>,
}

/// Whether a cached parent includes our last write to it.
#[derive(Debug, PartialEq)]
pub(crate) enum Freshness {
    Current,
    /// The watch event of the write is on its way, and will bring a pass.
    Behind,
    Overdue,
}

impl Memories {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Memory>> {
        self.0.lock()
    }

    pub(crate) fn take(&self, parent: &ObjectMeta) -> Memory {
        parent.uid.as_ref().and_then(|uid| self.lock().remove(uid)).unwrap_or_default()
    }

    pub(crate) fn put(&self, parent: &ObjectMeta, memory: Memory) {
        self.lock().extend(parent.uid.clone().map(|uid| (uid, memory)));
    }
}

fn version(parent: &ObjectMeta) -> Option<u64> {
    parent.resource_version.as_ref()?.parse().ok()
}

impl Memory {
    pub(crate) fn note_version(&mut self, parent: &ObjectMeta, now: Instant) {
        self.written = version(parent).map(|version| (version, now));
    }

    pub(crate) fn freshness(&self, cached: &ObjectMeta, now: Instant) -> Freshness {
        match self.written.filter(|(written, _)| version(cached) < Some(*written)) {
            None => Freshness::Current,
            Some((_, time)) if now < time + WATCH_LAG => Freshness::Behind,
            Some(_) => Freshness::Overdue,
        }
    }

    /// Counts a pass, and returns how many passes for this generation had failed in a row before
    /// it.
    pub(crate) fn count_pass(&mut self, generation: Option<i64>, has_failed: bool) -> u32 {
        let before = if self.failed.0 == generation { self.failed.1 } else { 0 };
        self.failed = (generation, if has_failed { before.saturating_add(1) } else { 0 });
        before
    }

    /// Whether this Event has not been published of late. It counts as published from now on.
    pub(crate) fn is_news(&mut self, notice: impl Hash, now: Instant) -> bool {
        let mut hasher = DefaultHasher::new();
        notice.hash(&mut hasher);
        let digest = hasher.finish();
        self.published.retain(|(_, time)| now < *time + BETWEEN_REPEATS);
        let is_news = self.published.iter().all(|(published, _)| *published != digest);
        if is_news {
            self.published.truncate(MOST_NOTICES - 1);
            self.published.push_front((digest, now));
        }
        is_news
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_from_before_our_write_is_waited_out_and_then_read() {
        let at = |it: &str| ObjectMeta { resource_version: Some(it.into()), ..Default::default() };
        let mut memory = Memory::default();
        let now = Instant::now();
        assert_eq!(memory.freshness(&at("9"), now), Freshness::Current);
        memory.note_version(&at("10"), now);
        assert_eq!(memory.freshness(&at("9"), now), Freshness::Behind);
        assert_eq!(memory.freshness(&at("9"), now + WATCH_LAG), Freshness::Overdue);
        assert_eq!(memory.freshness(&at("10"), now), Freshness::Current);
    }

    #[test]
    fn a_success_or_a_new_generation_ends_a_run_of_failures() {
        let mut memory = Memory::default();
        let passes = [(1, true), (1, true), (2, true), (2, false), (2, true)];
        assert_eq!(passes.map(|it| memory.count_pass(Some(it.0), it.1)), [0, 1, 0, 1, 0]);
    }

    #[test]
    fn a_notice_is_repeated_only_after_a_while() {
        let mut memory = Memory::default();
        let now = Instant::now();
        let notices = [("a", now), ("b", now), ("a", now), ("a", now + BETWEEN_REPEATS)];
        assert_eq!(notices.map(|it| memory.is_news(it.0, it.1)), [true, true, false, true]);
    }
}
