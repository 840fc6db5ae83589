//! What is remembered of each object: a few hashes, so no Secret and little room.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, Hash},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use foldhash::quality::RandomState;
use kube::core::ObjectMeta;

use crate::{Target, report::loops::Streak};

const MOST_OBJECTS: usize = 100_000;

#[derive(Clone, Copy, Default)]
pub(crate) struct Memory {
    /// How the last call that succeeded left the object.
    pub(crate) seen: Option<Seen>,
    /// If so and it is missing, someone else has deleted it.
    pub(crate) should_exist: bool,
    /// A cached version below this may be older than our last write.
    floor: u64,
    pub(crate) streak: Streak,
}

#[derive(Clone, Copy)]
pub(crate) struct Seen {
    pub(crate) uid: u64,
    pub(crate) version: u64,
    pub(crate) desired: u64,
    /// Our field set. Whoever changes or removes one of our fields takes it out of this.
    pub(crate) claim: u64,
    pub(crate) rest: Rest,
}

/// Why no further apply is needed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rest {
    /// The comparison says so.
    Agreed,
    /// The comparison finds the difference with this hash, but applying does not remove it.
    Overruled(u64),
    /// One may be.
    Open,
}

/// Servers count versions up. One that does not is never trusted after a write.
fn number(metadata: &ObjectMeta) -> Option<u64> {
    metadata.resource_version.as_deref()?.parse().ok()
}

impl Memory {
    pub(crate) fn may_lag(&self, cached: &ObjectMeta) -> bool {
        number(cached).unwrap_or(0) < self.floor
    }

    /// Until the server's next answer. A write whose answer is lost may still land.
    pub(crate) fn distrust_caches(&mut self) {
        self.floor = u64::MAX;
    }

    /// Takes note of an answer from the server.
    pub(crate) fn heard(&mut self, live: &ObjectMeta) {
        self.floor = self.floor.min(number(live).unwrap_or(u64::MAX));
    }
}

type Slot = Arc<tokio::sync::Mutex<Memory>>;

#[derive(Default)]
pub(crate) struct Memories {
    /// With SipHash, hashing would be a fifth of a call that finds nothing to do.
    hasher: RandomState,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// Each with the time of its last use. Unlike a hash map, this frees its memory as it empties.
    slots: BTreeMap<u64, (Slot, u64)>,
    clock: u64,
}

impl Memories {
    pub(crate) fn hash(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
    }

    pub(crate) fn slot(&self, target: &Target) -> Slot {
        let key = self.key(target);
        self.table().slot(key, MOST_OBJECTS)
    }

    pub(crate) fn forget(&self, target: &Target) {
        self.table().slots.remove(&self.key(target));
    }

    pub(crate) fn len(&self) -> usize {
        self.table().slots.len()
    }

    fn key(&self, target: &Target) -> u64 {
        self.hash((target.group(), target.kind(), target.namespace(), target.name()))
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Table {
    fn slot(&mut self, key: u64, most: usize) -> Slot {
        // An eighth more is let in between sweeps, so that each call's share of them is small.
        if self.slots.len() > most + most / 8 {
            let mut times: Vec<u64> = self.slots.values().map(|(_, time)| *time).collect();
            let oldest_kept = *times.select_nth_unstable(self.slots.len() - most).1;
            self.slots
                .retain(|_, (slot, time)| *time >= oldest_kept || Arc::strong_count(slot) > 1);
        }
        self.clock += 1;
        let (slot, time) = self.slots.entry(key).or_default();
        *time = self.clock;
        slot.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_bounded_and_keeps_what_is_recent_or_in_use() {
        let mut table = Table::default();
        let in_use = table.slot(0, 80);
        for key in 2..1000 {
            table.slot(1, 80);
            table.slot(key, 80);
            assert!(table.slots.len() <= 92);
        }
        assert!([1, 930, 999].iter().all(|key| table.slots.contains_key(key)));
        assert!(Arc::ptr_eq(&in_use, &table.slot(0, 80)));
    }
}
