//! Lets the tasks that write one object take turns, and hand on the server's last answer.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::wire::Answer;

type Slot = Arc<tokio::sync::Mutex<Option<Answer>>>;

/// Per object in use, its slot and how many tasks hold or await it. Unlike a hash map, this one
/// frees its memory as it empties.
#[derive(Default)]
pub(crate) struct Turns(Mutex<BTreeMap<String, (Slot, usize)>>);

/// A place in an object's queue. The last one to be dropped removes the queue.
pub(crate) struct Ticket<'t> {
    turns: &'t Turns,
    url: String,
    slot: Slot,
}

impl Turns {
    pub(crate) fn join(&self, url: String) -> Ticket<'_> {
        let mut queues = self.queues();
        let (slot, users) = queues.entry(url.clone()).or_default();
        *users += 1;
        Ticket { turns: self, url, slot: slot.clone() }
    }

    pub(crate) fn objects_in_use(&self) -> usize {
        self.queues().len()
    }

    fn queues(&self) -> MutexGuard<'_, BTreeMap<String, (Slot, usize)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ticket<'_> {
    pub(crate) async fn turn(&self) -> tokio::sync::MutexGuard<'_, Option<Answer>> {
        self.slot.lock().await
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut queues = self.turns.queues();
        match queues.get_mut(&self.url) {
            Some((_, users)) if *users > 1 => *users -= 1,
            _ => drop(queues.remove(&self.url)),
        }
    }
}
