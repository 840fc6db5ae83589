//! Decides when an operator is at rest, and when it never will be.

use std::time::Duration;

/// The bounds of the silence after which a run goes on, if its state looks right.
const SHORTEST_GLANCE: Duration = Duration::from_millis(400);
const LONGEST_GLANCE: Duration = Duration::from_secs(3);
/// The namespace controller waits five seconds before it empties a namespace, and again after.
const FOR_A_NAMESPACE: Duration = Duration::from_secs(12);
/// This many writes that achieve nothing show a loop sooner than a few do.
const HOT_LOOP: usize = 100;
/// An operator that makes new objects without end would fill the server before the time is up.
const MOST_WRITES: usize = 5000;

/// How quick the operator was in the first runs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Habits {
    /// The longest time from a step to its first write.
    pub(crate) reaction: Duration,
    /// The longest silence after which something more happened.
    pub(crate) pause: Duration,
    /// How many resources it watches before its first write. Until then it is still starting.
    pub(crate) first_watches: usize,
}

impl Habits {
    pub(crate) fn slower(self, other: Self) -> Self {
        Self {
            reaction: self.reaction.max(other.reaction),
            pause: self.pause.max(other.pause),
            first_watches: self.first_watches.max(other.first_watches),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    /// After this much silence the operator is at rest, if the state looks right.
    pub(crate) glance: Duration,
    /// After this much silence the operator is at rest, whatever the state.
    pub(crate) quiet: Duration,
    /// As `quiet`, after a write that failed. It is longer, since operators wait before they try
    /// again.
    quiet_after_failure: Duration,
    /// An operator that polls has until then to show that it has looked again.
    longest_poll: Duration,
    /// Writes that achieve nothing for this long are a loop.
    stall: Duration,
    /// No step may take longer.
    pub(crate) limit: Duration,
    pub(super) first_watches: usize,
}

/// What has happened in the step so far.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Signs {
    pub(super) elapsed: Duration,
    /// The time since the last write, change in the cluster, or first read of a URL.
    pub(super) silence: Duration,
    /// How often an operator without watches has read the same URL during the silence.
    pub(super) polls: Option<usize>,
    pub(super) has_failed: bool,
    pub(super) is_deleting_a_namespace: bool,
    pub(super) writes: usize,
    /// The writes since the cluster last got further, and the time from then to the last of them.
    pub(super) idle_writes: usize,
    pub(super) idle_time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Busy,
    /// The operator has paused, and is at rest if the state looks right.
    Paused,
    AtRest,
    Restless,
}

impl Pace {
    /// The pace of undisturbed runs, when nothing is known about the operator.
    pub(crate) fn survey(patience: Duration) -> Self {
        let quiet = patience * 2 / 5;
        Self {
            glance: LONGEST_GLANCE.min(quiet) / 2,
            quiet,
            quiet_after_failure: patience,
            longest_poll: quiet,
            stall: patience / 2,
            limit: patience * 2,
            first_watches: 0,
        }
    }

    /// The pace for repeating first runs that failed, to see if the operator only needed more time.
    pub(crate) fn second_survey(patience: Duration) -> Self {
        Self { stall: patience, limit: patience * 4, ..Self::survey(patience) }
    }

    /// The pace of most runs. What looks wrong at this pace is only a suspicion.
    pub(crate) fn brisk(patience: Duration, habits: Habits) -> Self {
        let quiet = (habits.pause * 2 + Duration::from_secs(1)).max(LONGEST_GLANCE).min(patience);
        Self {
            glance: (habits.reaction * 3 / 2).clamp(SHORTEST_GLANCE, LONGEST_GLANCE),
            quiet,
            quiet_after_failure: quiet.max(patience / 2),
            stall: quiet * 2,
            first_watches: habits.first_watches,
            ..Self::survey(patience)
        }
    }

    /// The pace for confirming a suspicion.
    pub(crate) fn patient(patience: Duration, habits: Habits) -> Self {
        Self {
            quiet: patience,
            quiet_after_failure: patience * 5 / 2,
            stall: patience,
            limit: patience * 6,
            ..Self::brisk(patience, habits)
        }
    }

    pub(super) fn judge(&self, signs: &Signs) -> Verdict {
        let stall = if signs.idle_writes >= HOT_LOOP { self.stall / 3 } else { self.stall };
        if (signs.idle_writes >= 3 && signs.idle_time >= stall) || signs.writes >= MOST_WRITES {
            return Verdict::Restless;
        }
        let mut quiet = if signs.has_failed { self.quiet_after_failure } else { self.quiet };
        if signs.is_deleting_a_namespace {
            quiet = quiet.max(FOR_A_NAMESPACE);
        }
        let has_polled = |times: usize| {
            signs.polls.is_none_or(|polls| polls >= times) || signs.silence >= self.longest_poll
        };
        if signs.silence >= quiet && has_polled(3) {
            Verdict::AtRest
        } else if signs.elapsed >= self.limit && signs.silence < self.quiet {
            // The control plane alone may never rest either, as with a CronJob.
            if signs.writes >= HOT_LOOP || signs.idle_writes >= 3 {
                Verdict::Restless
            } else {
                Verdict::AtRest
            }
        } else if signs.silence >= self.glance && has_polled(2) {
            Verdict::Paused
        } else {
            Verdict::Busy
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Verdict::*, *};

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    #[test]
    fn rest_is_judged_by_what_the_operator_does() {
        let pace = Pace::brisk(seconds(30), Habits::default());
        let silent =
            |time| Signs { elapsed: seconds(time), silence: seconds(time), ..Signs::default() };
        let idle =
            |writes, time| Signs { idle_writes: writes, idle_time: seconds(time), ..silent(0) };
        for (signs, expected) in [
            (silent(0), Busy),
            (silent(1), Paused),
            (silent(3), AtRest),
            (Signs { has_failed: true, ..silent(14) }, Paused),
            (Signs { has_failed: true, ..silent(15) }, AtRest),
            (Signs { is_deleting_a_namespace: true, ..silent(6) }, Paused),
            (Signs { polls: Some(1), ..silent(5) }, Busy),
            (Signs { polls: Some(2), ..silent(5) }, Paused),
            (Signs { polls: Some(3), ..silent(5) }, AtRest),
            (Signs { polls: Some(0), ..silent(12) }, AtRest),
            (idle(2, 20), Busy),
            (idle(3, 6), Restless),
            (idle(99, 2), Busy),
            (idle(100, 2), Restless),
            (Signs { elapsed: seconds(60), writes: 5, ..silent(0) }, AtRest),
            (Signs { elapsed: seconds(60), writes: 500, ..silent(0) }, Restless),
        ] {
            assert_eq!(pace.judge(&signs), expected, "{signs:?}");
        }
    }
}
