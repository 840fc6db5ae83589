//! What an applier remembers of kinds.

use std::{collections::HashMap, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use crate::model::{Target, target::Served};

/// How long a kind that was not served is taken to be absent still.
const ABSENCE: Duration = Duration::from_secs(15);
/// How long no record is written on a kind of parent, after the server has refused one.
const REFUSAL: Duration = Duration::from_secs(600);

/// What is remembered of each kind, by its API version and its name.
#[derive(Default)]
pub(crate) struct Kinds(Mutex<HashMap<(String, String), Kind>>);

#[derive(Clone, Default)]
struct Kind {
    served: Option<Served>,
    absent_until: Option<Instant>,
    refuses_records_until: Option<Instant>,
}

fn key(target: &Target) -> (String, String) {
    (target.resource.api_version.clone(), target.kind().into())
}

fn time_left(until: Option<Instant>) -> Option<Duration> {
    until?.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())
}

impl Kinds {
    pub(crate) fn served(&self, target: &Target) -> Option<Served> {
        self.all().get(&key(target))?.served.clone()
    }

    pub(crate) fn note_served(&self, target: &Target, served: Served) {
        let mut all = self.all();
        let kind = all.entry(key(target)).or_default();
        kind.served = Some(served);
        kind.absent_until = None;
    }

    /// How much longer the kind counts as absent, if it does.
    pub(crate) fn absence(&self, target: &Target) -> Option<Duration> {
        time_left(self.all().get(&key(target))?.absent_until)
    }

    pub(crate) fn note_absent(&self, target: &Target) -> Duration {
        let absent = Kind { absent_until: Some(Instant::now() + ABSENCE), ..Kind::default() };
        self.all().insert(key(target), absent);
        ABSENCE
    }

    pub(crate) fn refuses_records(&self, parent: &Target) -> bool {
        self.all().get(&key(parent)).and_then(|it| time_left(it.refuses_records_until)).is_some()
    }

    /// Notes that the server has refused a record on this kind of parent, and returns whether that
    /// is new.
    pub(crate) fn note_refusal(&self, parent: &Target) -> bool {
        let mut all = self.all();
        let until = &mut all.entry(key(parent)).or_default().refuses_records_until;
        until.replace(Instant::now() + REFUSAL).is_none()
    }

    fn all(&self) -> MutexGuard<'_, HashMap<(String, String), Kind>> {
        self.0.lock()
    }
}
