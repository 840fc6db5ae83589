//! Lets the tasks that write one object take turns, and hand on the server's last answer.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};

use crate::wire::Answer;

type Slot = Arc<tokio::sync::Mutex<Turn>>;

/// What passes from one turn to the next.
#[derive(Default)]
pub(crate) struct Turn {
    /// The server's last answer. It is taken out during a turn, so that a cancelled turn leaves
    /// nothing stale behind.
    pub(crate) last: Option<Answer>,
    /// A moving average of how long a write takes.
    usual_time: Duration,
}

impl Turn {
    pub(crate) fn took(&mut self, time: Duration) {
        self.usual_time =
            if self.usual_time.is_zero() { time } else { (self.usual_time * 3 + time) / 4 };
    }

    /// The time for a read and a write that are somewhat slower than usual.
    pub(crate) fn time_needed(&self) -> Duration {
        self.usual_time * 3
    }
}

/// Per object in use, its slot and how many tasks hold or await it. Unlike a hash map, this one
/// frees its memory as it empties.
#[derive(Default)]
pub(crate) struct Turns(Mutex<BTreeMap<String, (Slot, usize)>>);

/// A place in an object's queue. The last one to be dropped removes the queue.
pub(crate) struct PlaceInQueue<'t> {
    turns: &'t Turns,
    url: String,
    slot: Slot,
}

impl Turns {
    pub(crate) fn join(&self, url: String) -> PlaceInQueue<'_> {
        let mut queues = self.queues();
        let (slot, users) = queues.entry(url.clone()).or_default();
        *users += 1;
        PlaceInQueue { turns: self, url, slot: slot.clone() }
    }

    pub(crate) fn objects_in_use(&self) -> usize {
        self.queues().len()
    }

    fn queues(&self) -> MutexGuard<'_, BTreeMap<String, (Slot, usize)>> {
        self.0.lock()
    }
}

impl PlaceInQueue<'_> {
    pub(crate) async fn turn(&self) -> tokio::sync::MutexGuard<'_, Turn> {
        self.slot.lock().await
    }
}

impl Drop for PlaceInQueue<'_> {
    fn drop(&mut self) {
        let mut queues = self.turns.queues();
        match queues.get_mut(&self.url) {
            Some((_, users)) if *users > 1 => *users -= 1,
            _ => drop(queues.remove(&self.url)),
        }
    }
}

#[test]
fn a_queue_goes_with_its_last_ticket() {
    let turns = Turns::default();
    let mut tickets = Vec::from(["a", "a", "b"].map(|url| turns.join(url.into())));
    for in_use in [1, 1, 0] {
        tickets.pop();
        assert_eq!(turns.objects_in_use(), in_use);
    }
}
