//! What is remembered of each object between calls. At rest that is a few hashes, so it holds no
//! Secret and takes little room.

pub(crate) mod checks;
pub(crate) mod families;
pub(crate) mod kinds;
pub(crate) mod streak;
mod table;
pub(crate) mod unconfirmed;

use becalm_eq::FieldPath;
use checks::Check;
use kube::core::ObjectMeta;
use streak::Streak;
pub(crate) use table::Table;
use unconfirmed::Unconfirmed;

#[derive(Default)]
pub(crate) struct Memory {
    /// The state in which the last successful call left the object.
    pub(crate) seen: Option<Seen>,
    /// If this is set and the object is missing, someone else has deleted it.
    pub(crate) should_exist: bool,
    /// A hash of the uid of the owner that the object was given. Zero stands for none.
    pub(crate) owner: u32,
    /// A cached version below this may be older than our last write.
    floor: u64,
    /// What is remembered of writes. It is boxed, since most objects are never written.
    history: Option<Box<History>>,
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) streak: Streak,
    /// A write that was sent and not answered, so that it may have landed.
    pub(crate) unconfirmed: Option<Box<Unconfirmed>>,
    /// When to ask whether admission still overrules us.
    pub(crate) check: Option<Check>,
    /// A hash of the object's uid, and of the immutable fields of the desired value that it was
    /// created from. It is kept only if admission has changed one of those fields.
    pub(crate) origin: Option<u64>,
    /// Where the last update left the object other than a create would, with a hash of each value.
    pub(crate) kept: Vec<(FieldPath, u64)>,
    /// The owner's uid and the value of a run that a call which only looked has seen to succeed.
    pub(crate) unrecorded_run: Option<Box<(String, String)>>,
}

/// Hashes of an object, and of the desired value that it was judged by.
#[derive(Clone, Copy)]
pub(crate) struct Seen {
    pub(crate) uid: u64,
    pub(crate) version: u64,
    pub(crate) desired: u64,
    /// A hash of our field set. Whoever changes or removes one of our fields takes it out of that
    /// set.
    pub(crate) fields: u64,
    pub(crate) agreement: Agreement,
}

/// How far an object agrees with the desired value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Agreement {
    /// The comparison finds no difference.
    Full,
    /// The comparison finds the difference with this hash, and applying does not remove it.
    Overruled(u64),
    /// A difference remains, and another apply may yet remove it.
    Unfinished,
}

/// The resource version as a number. Servers count it up, and a cache of one that does not is never
/// trusted after a write.
fn number(metadata: &ObjectMeta) -> Option<u64> {
    metadata.resource_version.as_deref()?.parse().ok()
}

impl Memory {
    /// A copy for a call that only looks, and so may change nothing.
    pub(crate) fn scratch_copy(&self) -> Self {
        let copy = |it: &History| {
            let unrecorded_run = it.unrecorded_run.clone();
            Box::new(History {
                check: it.check,
                origin: it.origin,
                unrecorded_run,
                ..History::default()
            })
        };
        Self { history: self.history().map(copy), ..*self }
    }

    /// Whether this process has neither seen nor tried to write the object.
    pub(crate) fn is_blank(&self) -> bool {
        self.seen.is_none() && self.history.is_none() && self.floor == 0
    }

    pub(crate) fn may_lag(&self, cached: &ObjectMeta) -> bool {
        number(cached).unwrap_or(0) < self.floor
    }

    /// Makes every cache count as lagging until the server's next answer.
    pub(crate) fn distrust_caches(&mut self) {
        self.floor = u64::MAX;
    }

    /// Takes note of an answer from the server.
    pub(crate) fn heard(&mut self, live: &ObjectMeta) {
        self.floor = self.floor.min(number(live).unwrap_or(u64::MAX));
    }

    pub(crate) fn history(&self) -> Option<&History> {
        self.history.as_deref()
    }

    pub(crate) fn history_mut(&mut self) -> &mut History {
        self.history.get_or_insert_default()
    }

    pub(crate) fn check(&self) -> Option<Check> {
        self.history()?.check
    }

    pub(crate) fn set_check(&mut self, check: Option<Check>) {
        if check.is_some() || self.history.is_some() {
            self.history_mut().check = check;
        }
    }

    pub(crate) fn unconfirmed(&self) -> Option<&Unconfirmed> {
        self.history()?.unconfirmed.as_deref()
    }

    pub(crate) fn take_unconfirmed(&mut self) -> Option<Box<Unconfirmed>> {
        self.history.as_mut()?.unconfirmed.take()
    }
}
