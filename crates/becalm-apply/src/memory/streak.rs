//! Notices an object that keeps being rewritten.

use std::time::{Duration, Instant};

use crate::{Cause, Observation};

const REWRITES: u8 = 10;
const LONGEST_GAP: Duration = Duration::from_secs(15 * 60);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(60 * 60);
const FIELDS_SHOWN: usize = 5;

#[derive(Clone, Copy, Default)]
pub(crate) struct Streak {
    rewrites: u8,
    /// Only its changes matter, so the low bits do.
    owner_generation: u32,
    last_rewrite: Option<Instant>,
    last_warning: Option<Instant>,
}

impl Streak {
    /// Counts a rewrite, and says whether to warn.
    pub(crate) fn extend(&mut self, cause: &Cause, owner_generation: i64, now: Instant) -> bool {
        let within = |then: Option<Instant>, span| then.is_some_and(|then| now - then < span);
        let was_asked_for =
            *cause == Cause::Ours && owner_generation as u32 != self.owner_generation;
        let goes_on = !was_asked_for && within(self.last_rewrite, LONGEST_GAP);
        self.rewrites = if goes_on { self.rewrites.saturating_add(1) } else { 1 };
        self.owner_generation = owner_generation as u32;
        self.last_rewrite = Some(now);
        let warns = self.rewrites >= REWRITES && !within(self.last_warning, BETWEEN_WARNINGS);
        if warns {
            self.last_warning = Some(now);
        }
        warns
    }
}

pub(crate) fn explain(observation: &Observation, cause: &Cause) -> String {
    let mut fields = observation.fields();
    fields.truncate(FIELDS_SHOWN);
    let (target, fields) = (&observation.target, fields.join(", "));
    let why = match cause {
        _ if fields.is_empty() => "someone keeps deleting it".into(),
        Cause::Ours => format!("our own desired value for {fields} keeps changing"),
        Cause::Outside { manager: Some(rival) } => format!(
            "the manager {rival:?} keeps changing {fields}; ignore that path, or stop the other writer"
        ),
        Cause::Outside { manager: None } => format!("someone keeps changing or removing {fields}"),
    };
    format!("{target} keeps being rewritten: {why}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The minutes at which a warning comes.
    fn warnings(cause: &Cause, every: u64, generation: fn(u64) -> i64) -> Vec<u64> {
        let (start, mut streak) = (Instant::now(), Streak::default());
        let warns = |minute: &u64| {
            streak.extend(cause, generation(*minute), start + Duration::from_secs(minute * 60))
        };
        (0..150).map(|step| step * every).filter(warns).collect()
    }

    #[test]
    fn a_loop_warns_hourly_and_edits_of_the_owner_or_rare_ones_never() {
        let outside = Cause::Outside { manager: None };
        assert_eq!(warnings(&Cause::Ours, 1, |_| 1), [9, 69, 129]);
        assert_eq!(warnings(&outside, 1, |minute| minute as i64), [9, 69, 129]);
        assert_eq!(warnings(&Cause::Ours, 1, |minute| minute as i64), [0; 0]);
        assert_eq!(warnings(&outside, 20, |_| 1), [0; 0]);
    }
}
