//! Follows the operator's requests at the proxy, and strikes the chosen ones.

use std::{
    collections::{BTreeSet, HashMap},
    time::Instant,
};

use becalm_testenv::{Call, Fault};

use crate::{
    disturbance::{Names, NthWrite, Request},
    state::{Key, resource_name},
};

pub(super) enum Trap {
    /// Strikes one write, when `write.number` has counted down to 0.
    Write {
        write: NthWrite,
        names: Names,
        fault: Fault,
    },
    Refuse {
        resource: String,
    },
}

#[derive(Default)]
pub(super) struct Traffic {
    pub(super) trap: Option<Trap>,
    pub(super) first_strike: Option<Instant>,
    /// The writes of this stage, without Events.
    pub(super) requests: Vec<Request>,
    /// When each write of this stage was sent, Events too.
    pub(super) write_times: Vec<Instant>,
    pub(super) writes_under_way: usize,
    /// The writes of this stage that failed, and have not succeeded since.
    pub(super) failed: BTreeSet<Request>,
    /// The end of the last write, or the last time that a URL was read for the first time.
    pub(super) last_activity: Option<Instant>,
    pub(super) watched: BTreeSet<String>,
    /// How many resources the operator was watching at its first write.
    pub(super) first_watches: Option<usize>,
    pub(super) watches_of_this_start: usize,
    pub(super) uses_leases: bool,
    /// The last three times that each URL was read since the operator started.
    pub(super) reads: HashMap<String, [Option<Instant>; 3]>,
}

/// Whether writes to this API group count. A leader renews its Lease at rest, and a review changes
/// nothing although it is posted.
pub(super) fn counts(group: &str) -> bool {
    !["coordination.k8s.io", "authentication.k8s.io", "authorization.k8s.io"].contains(&group)
}

impl Traffic {
    /// Starts afresh for a new process, which has read nothing and waits for no retry.
    pub(super) fn restart(&mut self) {
        self.reads.clear();
        self.failed.clear();
        self.watches_of_this_start = 0;
    }

    pub(super) fn on_request(&mut self, call: &Call) -> Option<Fault> {
        let now = Instant::now();
        self.uses_leases |= call.resource() == Some("leases");
        if !call.is_write() || !counts(call.group()) {
            if call.verb() == "watch" && counts(call.group()) {
                self.watched.insert(request(call).key.resource);
                self.watches_of_this_start += 1;
            }
            let times = self.reads.entry(call.to_string()).or_default();
            if times[0].is_none() {
                self.last_activity = Some(now);
            }
            *times = [Some(now), times[0], times[1]];
            return None;
        }
        self.first_watches.get_or_insert(self.watched.len());
        self.write_times.push(now);
        self.writes_under_way += 1;
        if call.resource() == Some("events") {
            return None;
        }
        let request = request(call);
        let fault = self.spring(&request);
        if fault.is_some() {
            self.first_strike.get_or_insert(now);
        }
        self.requests.push(request);
        fault
    }

    fn spring(&mut self, request: &Request) -> Option<Fault> {
        match self.trap.as_mut()? {
            Trap::Refuse { resource } => {
                (*resource == request.key.resource).then_some(Fault::status(500))
            }
            Trap::Write { write, names, fault } => {
                if names.request(request) != write.request {
                    return None;
                }
                write.number = write.number.checked_sub(1)?;
                (write.number == 0).then_some(*fault)
            }
        }
    }

    pub(super) fn on_answer(&mut self, call: &Call, code: Option<u16>) {
        if !call.is_write() || !counts(call.group()) {
            return;
        }
        self.writes_under_way = self.writes_under_way.saturating_sub(1);
        self.last_activity = Some(Instant::now());
        match (call.verb(), code) {
            // Many operators create and delete without looking first, and expect these two answers.
            (_, Some(..400)) | ("create", Some(409)) | ("delete", Some(404)) => {
                self.failed.remove(&request(call))
            }
            _ => self.failed.insert(request(call)),
        };
    }

    /// How often an operator without watches has read one URL since `start`.
    pub(super) fn polls_since(&self, start: Instant) -> Option<usize> {
        let count =
            |times: &[Option<Instant>; 3]| times.iter().filter(|it| **it >= Some(start)).count();
        let polls = self.reads.iter().filter(|(url, _)| !url.contains("/leases"));
        self.watched.is_empty().then(|| polls.map(|(_, times)| count(times)).max().unwrap_or(0))
    }
}

fn request(call: &Call) -> Request {
    let resource = resource_name(call.resource().unwrap_or_default(), call.group());
    Request {
        verb: call.verb().into(),
        key: key(&resource, call.namespace(), call.name()),
        subresource: call.subresource().map(String::from),
    }
}

/// The server says of a request to a Namespace that it is inside that namespace.
pub(super) fn key(resource: &str, namespace: Option<&str>, name: Option<&str>) -> Key {
    let namespace = namespace.filter(|_| resource != "namespaces");
    Key::new(resource, namespace.unwrap_or_default(), name.unwrap_or_default())
}
