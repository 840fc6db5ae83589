//! The memories of all objects, each behind the lock on which its calls take turns.

use std::{collections::BTreeMap, hash::BuildHasher, sync::Arc};

use foldhash::quality::RandomState;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::OwnedMutexGuard;

use super::{Memory, checks::Pace};
use crate::model::Target;

const MOST_OBJECTS: usize = 100_000;

/// The time of a slot that was forgotten during a call. It is the first to be evicted.
const FORGOTTEN: u64 = 0;

type Slot = Arc<tokio::sync::Mutex<Memory>>;

#[derive(Default)]
pub(crate) struct Table {
    /// With SipHash, hashing would be a fifth of a call that finds nothing to do.
    pub(crate) hasher: RandomState,
    pub(crate) pace: Pace,
    slots: Mutex<Slots>,
}

#[derive(Default)]
struct Slots {
    /// Each object's slot, with the time of its last use. Unlike a hash map, this frees its memory
    /// as it empties.
    by_key: BTreeMap<u64, (Slot, u64)>,
    clock: u64,
}

impl Table {
    /// Waits for the object's turn, and returns its memory.
    pub(crate) async fn lock(&self, target: &Target) -> OwnedMutexGuard<Memory> {
        let (slot, was_forgotten) = self.slots().slot(self.key(target), MOST_OBJECTS);
        let mut memory = slot.lock_owned().await;
        if was_forgotten {
            *memory = Memory::default();
        }
        memory
    }

    /// A copy of the object's memory, which leaves the table as it is.
    pub(crate) async fn scratch_copy(&self, target: &Target) -> Memory {
        let known = self.slots().by_key.get(&self.key(target)).cloned();
        match known.filter(|(_, time)| *time != FORGOTTEN) {
            Some((slot, _)) => slot.lock().await.scratch_copy(),
            None => Memory::default(),
        }
    }

    pub(crate) fn forget(&self, target: &Target) {
        self.slots().forget(self.key(target));
    }

    pub(crate) fn len(&self) -> usize {
        self.slots().by_key.len()
    }

    fn key(&self, target: &Target) -> u64 {
        self.hasher.hash_one(target.key())
    }

    fn slots(&self) -> MutexGuard<'_, Slots> {
        self.slots.lock()
    }
}

impl Slots {
    /// Removes a slot. One that is in use is only marked, or the next call would not wait for the
    /// call that holds it.
    fn forget(&mut self, key: u64) {
        match self.by_key.get_mut(&key) {
            Some((slot, time)) if Arc::strong_count(slot) > 1 => *time = FORGOTTEN,
            _ => drop(self.by_key.remove(&key)),
        }
    }

    /// The slot, and whether it has been forgotten since its last use.
    fn slot(&mut self, key: u64, most: usize) -> (Slot, bool) {
        // Evicting takes a walk over the whole table, so it waits until there are an eighth too
        // many. An LRU crate would also evict a slot whose lock is held.
        if self.by_key.len() > most + most / 8 {
            let mut times: Vec<u64> = self.by_key.values().map(|(_, time)| *time).collect();
            let oldest_kept = *times.select_nth_unstable(self.by_key.len() - most).1;
            self.by_key
                .retain(|_, (slot, time)| *time >= oldest_kept || Arc::strong_count(slot) > 1);
        }
        self.clock += 1;
        let (slot, time) = self.by_key.entry(key).or_insert_with(|| (Slot::default(), self.clock));
        (slot.clone(), std::mem::replace(time, self.clock) == FORGOTTEN)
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
        assert!(Arc::ptr_eq(&in_use.0, &table.slot(0, 80).0));
    }

    #[test]
    fn calls_still_take_turns_when_their_object_is_forgotten() {
        let mut table = Slots::default();
        let (in_use, _) = table.slot(7, 80);
        table.forget(7);
        let (next, was_forgotten) = table.slot(7, 80);
        assert!(Arc::ptr_eq(&in_use, &next) && was_forgotten);
        drop((in_use, next));
        table.forget(7);
        assert!(table.by_key.is_empty());
    }
}
