//! Notices an object that keeps being rewritten.

use std::time::Duration;

use tokio::time::Instant;

use crate::model::Cause;

const REWRITES_TO_WARN: u8 = 10;
const LONGEST_GAP: Duration = Duration::from_secs(15 * 60);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(60 * 60);

const REWRITES_TO_FIGHT: u8 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A rewrite that follows the last pause within this time continues a fight.
const QUICK: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
pub(crate) struct Streak {
    rewrites: u8,
    quick_rewrites: u8,
    /// The low bits of the owner's generation, which are enough to notice a change.
    owner_generation: u32,
    last_rewrite: Option<Instant>,
    last_warning: Option<Instant>,
}

impl Streak {
    /// Counts a rewrite, and says whether to warn.
    pub(crate) fn extend(
        &mut self,
        cause: &Cause,
        owner_generation: i64,
        longest_pause: Duration,
        now: Instant,
    ) -> bool {
        let within = |then: Option<Instant>, span| then.is_some_and(|then| now - then < span);
        let was_asked_for = *cause == Cause::Ours && self.is_new(owner_generation);
        let next = |count: u8, gap: Duration| {
            if !was_asked_for && within(self.last_rewrite, gap) {
                count.saturating_add(1)
            } else {
                1
            }
        };
        let quick_gap = self.pause(longest_pause).saturating_add(QUICK);
        self.rewrites = next(self.rewrites, LONGEST_GAP);
        self.quick_rewrites = next(self.quick_rewrites, quick_gap);
        self.owner_generation = owner_generation as u32;
        self.last_rewrite = Some(now);
        let warns =
            self.rewrites >= REWRITES_TO_WARN && !within(self.last_warning, BETWEEN_WARNINGS);
        if warns {
            self.last_warning = Some(now);
        }
        warns
    }

    /// Whether the owner has been edited since the last rewrite.
    pub(crate) fn is_new(&self, owner_generation: i64) -> bool {
        owner_generation as u32 != self.owner_generation
    }

    pub(crate) fn is_a_fight(&self) -> bool {
        self.quick_rewrites >= REWRITES_TO_FIGHT
    }

    /// How much longer the next rewrite has to wait, if at all.
    pub(crate) fn wait(&self, longest_pause: Duration, now: Instant) -> Option<Duration> {
        self.pause(longest_pause).checked_sub(now - self.last_rewrite?).filter(|it| !it.is_zero())
    }

    fn pause(&self, longest: Duration) -> Duration {
        let doublings = self.quick_rewrites.checked_sub(REWRITES_TO_FIGHT);
        doublings.map_or(Duration::ZERO, |count| (FIRST_PAUSE * (1 << count.min(20))).min(longest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The minutes at which a warning comes.
    fn warnings(cause: &Cause, every: u64, generation: fn(u64) -> i64) -> Vec<u64> {
        let start = Instant::now();
        let mut streak = Streak::default();
        let warns = |minute: &u64| {
            streak.extend(
                cause,
                generation(*minute),
                Duration::ZERO,
                start + Duration::from_secs(minute * 60),
            )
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

    #[test]
    fn the_pauses_of_a_fight_double_up_to_the_limit_and_end_with_it() {
        let mut now = Instant::now();
        let mut streak = Streak::default();
        let longest = Duration::from_secs(3);
        let mut rewrite = |idle: u64| {
            now += Duration::from_secs(idle);
            streak.extend(&Cause::Outside { manager: None }, 1, longest, now);
            let wait = streak.wait(longest, now).unwrap_or_default();
            now += wait;
            wait.as_millis()
        };
        assert_eq!([0; 10].map(&mut rewrite), [0, 0, 0, 0, 0, 500, 1000, 2000, 3000, 3000]);
        assert_eq!([9, 10].map(rewrite), [3000, 0]);
    }
}
