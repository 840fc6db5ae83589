//! The memories of all objects, each behind the lock on which its calls take turns.

use std::{
    collections::BTreeMap,
    hash::BuildHasher,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use foldhash::quality::RandomState;

use super::{Memory, checks::Pace};
use crate::Target;

const MOST_OBJECTS: usize = 100_000;

pub(crate) type Slot = Arc<tokio::sync::Mutex<Memory>>;

#[derive(Default)]
pub(crate) struct Table {
    /// With SipHash, hashing would be a fifth of a call that finds nothing to do.
    pub(crate) hasher: RandomState,
    pub(crate) pace: Pace,
    slots: Mutex<Slots>,
}

#[derive(Default)]
struct Slots {
    /// Each with the time of its last use. Unlike a hash map, this frees its memory as it empties.
    by_key: BTreeMap<u64, (Slot, u64)>,
    clock: u64,
}

impl Table {
    pub(crate) fn slot(&self, target: &Target) -> Slot {
        let key = self.key(target);
        self.slots().slot(key, MOST_OBJECTS)
    }

    pub(crate) fn forget(&self, target: &Target) {
        self.slots().by_key.remove(&self.key(target));
    }

    pub(crate) fn len(&self) -> usize {
        self.slots().by_key.len()
    }

    fn key(&self, target: &Target) -> u64 {
        self.hasher.hash_one(target.key())
    }

    fn slots(&self) -> MutexGuard<'_, Slots> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Slots {
    fn slot(&mut self, key: u64, most: usize) -> Slot {
        // An eighth more is let in between sweeps, so that each call's share of them is small.
        if self.by_key.len() > most + most / 8 {
            let mut times: Vec<u64> = self.by_key.values().map(|(_, time)| *time).collect();
            let oldest_kept = *times.select_nth_unstable(self.by_key.len() - most).1;
            self.by_key
                .retain(|_, (slot, time)| *time >= oldest_kept || Arc::strong_count(slot) > 1);
        }
        self.clock += 1;
        let (slot, time) = self.by_key.entry(key).or_default();
        *time = self.clock;
        slot.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_bounded_and_keeps_what_is_recent_or_in_use() {
        let mut table = Slots::default();
        let in_use = table.slot(0, 80);
        for key in 2..1000 {
            table.slot(1, 80);
            table.slot(key, 80);
            assert!(table.by_key.len() <= 92);
        }
        assert!([1, 930, 999].iter().all(|key| table.by_key.contains_key(key)));
        assert!(Arc::ptr_eq(&in_use, &table.slot(0, 80)));
    }
}
