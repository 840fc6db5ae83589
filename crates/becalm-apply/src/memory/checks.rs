//! When to ask again whether admission still overrules an object.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const FIRST: Duration = Duration::from_secs(30);
const LONGEST: Duration = Duration::from_secs(600);
/// With the burst below, an applier makes at most 20 checks a second.
const BETWEEN_CHECKS: Duration = Duration::from_millis(50);
const BURST: u32 = 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Check {
    pub(crate) due: Instant,
    round: u8,
}

impl Check {
    /// The check that follows `last`. The wait doubles with each round, and `spread` shortens it by
    /// up to half, so that objects do not all come due together.
    pub(crate) fn after(last: Option<Self>, spread: u64, now: Instant) -> Self {
        let round = last.map_or(0, |last| last.round.saturating_add(1));
        let longest = FIRST.saturating_mul(1 << round.min(8)).min(LONGEST);
        // The share stays below 95%, so that the first wait is safely within half a minute.
        let share = 500 + (spread % 450) as u32;
        Self { due: now + longest * share / 1000, round }
    }
}

/// Spaces out the checks of one applier, for a caller that comes to many due objects at once.
#[derive(Default)]
pub(crate) struct Pace(Mutex<Option<Marks>>);

#[derive(Clone, Copy)]
struct Marks {
    /// The time up to which the checks so far have used the allowed rate.
    admitted_until: Instant,
    /// The last time that was given to a check that has to wait.
    promised_until: Instant,
}

impl Pace {
    /// Lets a check through, or else gives it a later time of its own.
    pub(crate) fn postpone(&self, now: Instant) -> Option<Instant> {
        let mut marks = self.0.lock();
        let marks = marks.get_or_insert(Marks { admitted_until: now, promised_until: now });
        if marks.admitted_until < now + BETWEEN_CHECKS * BURST {
            marks.admitted_until = marks.admitted_until.max(now) + BETWEEN_CHECKS;
            return None;
        }
        marks.promised_until = marks.promised_until.max(marks.admitted_until) + BETWEEN_CHECKS;
        Some(marks.promised_until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_start_within_half_a_minute_and_double_up_to_ten() {
        for (spread, expected) in
            [(0, [15, 30, 60, 120, 240, 300, 300]), (449, [28, 56, 113, 227, 455, 569, 569])]
        {
            let now = Instant::now();
            let mut last = None;
            let waits = [(); 7]
                .map(|()| (last.insert(Check::after(last, spread, now)).due - now).as_secs());
            assert_eq!(waits, expected);
        }
    }

    #[test]
    fn ten_thousand_due_checks_are_spread_and_each_keeps_the_time_that_it_was_given() {
        let pace = Pace::default();
        let now = Instant::now();
        let later: Vec<Instant> = (0..10_000).filter_map(|_| pace.postpone(now)).collect();
        assert_eq!(later.len(), 9_980);
        assert!(later.windows(2).all(|pair| pair[1] - pair[0] == BETWEEN_CHECKS));
        assert!(later.iter().all(|time| pace.postpone(*time).is_none()));
    }
}
