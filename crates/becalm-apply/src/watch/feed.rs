//! What one watch feeds, and whether that can be believed.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::item::Item;
use crate::model::Target;

/// How long a pass waits for the first list, before it asks the server itself.
const PATIENCE: Duration = Duration::from_secs(60);
/// The most parents that are remembered as having run while the watch was down. Past that, all are
/// woken when it runs again.
const MOST_BYPASSES: usize = 1024;

pub(crate) enum Event<'t> {
    /// What is listed from here on replaces all that was known, once the list has ended.
    ListBegins,
    Listed(Item<'t>),
    ListEnds,
    Changed(Item<'t>),
    Deleted(Item<'t>),
}

pub(crate) trait Feed: Send + Sync + 'static {
    fn watch(&self) -> &Watch;

    /// The label selector of the watch. Without one, it gets only the objects' metadata.
    fn selector(&self) -> Option<&'static str>;

    /// Takes in an event, and returns the parents to wake.
    fn absorb(&self, event: Event<'_>) -> Vec<String>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Health {
    Starting,
    /// The first list has ended, and the watch is open.
    Running,
    /// The server has the kind in no version.
    NotServed,
    /// The server has the kind only in other versions.
    OtherVersion,
    /// The watch has failed or ended, so the cache may be out of date for good.
    Down,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Wake {
    All,
    These(Vec<String>),
}

pub(crate) struct Watch {
    pub(crate) place: Target,
    /// Whether the watch waits for a kind that is not served. Otherwise it ends, until the kind is
    /// next used.
    pub(crate) awaits_kind: AtomicBool,
    health: watch::Sender<Health>,
    /// The parents that have read from the server while the watch was down. The watch may never get
    /// an event for what they saw, so they are woken when it resumes.
    bypasses: Mutex<BTreeSet<String>>,
    was_absent: AtomicBool,
}

impl Watch {
    pub(crate) fn new(place: Target) -> Self {
        Self {
            place,
            awaits_kind: AtomicBool::new(false),
            health: watch::Sender::new(Health::Starting),
            bypasses: Mutex::default(),
            was_absent: AtomicBool::new(false),
        }
    }

    pub(crate) fn health(&self) -> Health {
        *self.health.borrow()
    }

    /// The health of the watch, for a pass of this parent. It waits while the watch is starting.
    pub(crate) async fn health_for(&self, parent: &str) -> Health {
        if self.health() == Health::Starting {
            let mut changes = self.health.subscribe();
            let started = changes.wait_for(|health| *health != Health::Starting);
            if tokio::time::timeout(PATIENCE, started).await.is_err() {
                self.give_up_starting();
            }
        }
        let mut bypasses = self.bypasses.lock();
        let health = self.health();
        if health == Health::Down && bypasses.len() <= MOST_BYPASSES {
            bypasses.insert(parent.into());
        }
        health
    }

    /// Lets the passes that wait for the first list go on without it.
    pub(crate) fn give_up_starting(&self) {
        self.health.send_if_modified(|health| {
            let is_starting = *health == Health::Starting;
            *health = if is_starting { Health::Down } else { *health };
            is_starting
        });
    }

    /// Changes the health, and returns the parents to wake for that.
    pub(crate) fn set_health(&self, health: Health) -> Wake {
        let mut bypasses = self.bypasses.lock();
        self.health.send_replace(health);
        if matches!(health, Health::NotServed | Health::OtherVersion) {
            self.was_absent.store(true, Ordering::Relaxed);
        }
        if health != Health::Running {
            return Wake::These(Vec::new());
        }
        match std::mem::take(&mut *bypasses) {
            _ if self.was_absent.swap(false, Ordering::Relaxed) => Wake::All,
            parents if parents.len() > MOST_BYPASSES => Wake::All,
            parents => Wake::These(parents.into_iter().collect()),
        }
    }
}
