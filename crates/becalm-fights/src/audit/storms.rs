//! Counts each user's similar requests, and finds those that keep coming.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    FightKind,
    detector::MOST_FIGHTS,
    fight::{Key, Requester},
    history::per_minute,
    recent::Recent,
};

const MOST_BYTES: usize = 16 << 20;
/// Kubernetes' own controllers meet conflicts and repeat writes in any rollout, so their thresholds
/// are this many times as high.
const CONTROL_PLANE_FACTOR: usize = 10;

/// What makes requests alike.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Sort {
    pub(super) key: Key,
    pub(super) kind: FightKind,
    pub(super) requester: Requester,
    /// Repeated writes of a status are counted apart, since each step of a rollout rightly brings one.
    pub(super) is_of_status: bool,
}

/// Similar requests with no long gap between them.
#[derive(Clone, Default)]
pub(super) struct Storm {
    pub(super) count: usize,
    first: Duration,
    last: Duration,
    /// The last of the requests, or the server's answer to it.
    pub(super) detail: String,
}

impl Storm {
    pub(super) fn per_minute(&self) -> f64 {
        per_minute(self.count, self.last.saturating_sub(self.first))
    }
}

impl Sort {
    pub(super) fn new(key: &Key, kind: FightKind, requester: &Requester) -> Self {
        Self { key: key.clone(), kind, requester: requester.clone(), is_of_status: false }
    }

    /// How many such requests are a storm, and the longest gap in seconds between two of them.
    fn threshold(&self) -> (usize, u64) {
        match self.kind {
            _ if self.key.name == "*" && self.kind == FightKind::Conflicts => (100, 2),
            _ if self.key.name == "*" => (30, 6),
            FightKind::RepeatedWrites if self.is_of_status => (100, 3),
            FightKind::RepeatedWrites => (20, 3),
            FightKind::Conflicts | FightKind::Recreated => (10, 30),
            _ => (10, 60),
        }
    }
}

pub(super) struct Storms {
    counting: Recent<Sort, Storm>,
    /// The largest storm of each sort.
    pub(super) found: BTreeMap<Sort, Storm>,
}

impl Storms {
    pub(super) fn new() -> Self {
        Self { counting: Recent::new(MOST_BYTES), found: BTreeMap::new() }
    }

    pub(super) fn start_anew(&mut self, sort: &Sort) {
        self.counting.take(sort);
    }

    pub(super) fn count(&mut self, sort: Sort, at: Duration, detail: &str, is_control_plane: bool) {
        let (mut least, longest_gap) = sort.threshold();
        if is_control_plane && (sort.kind != FightKind::Refusals || sort.key.name == "*") {
            least *= CONTROL_PLANE_FACTOR;
        }
        // A log is only roughly in order, and those of several servers may follow each other.
        let goes_on = |it: &Storm| at.abs_diff(it.last) <= Duration::from_secs(longest_gap);
        let known = self.counting.take(&sort).filter(goes_on);
        let mut storm = known.unwrap_or(Storm { first: at, ..Storm::default() });
        storm.count += 1;
        storm.last = at;
        detail.clone_into(&mut storm.detail);
        if storm.count >= least {
            let has_room = self.found.len() < MOST_FIGHTS;
            match self.found.get_mut(&sort) {
                Some(found) if found.count < storm.count => found.clone_from(&storm),
                None if has_room => drop(self.found.insert(sort.clone(), storm.clone())),
                _ => {}
            }
        }
        let Requester { user, user_agent } = &sort.requester;
        let bytes = sort.key.bytes() + user.len() + user_agent.len() + storm.detail.capacity();
        self.counting.put(sort, storm, bytes + 64);
    }
}
