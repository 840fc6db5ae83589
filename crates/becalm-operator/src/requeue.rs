//! Decides when a parent's next pass comes if nothing wakes it.

use std::time::Duration;

use crate::Failure;

const FIRST_DELAY: Duration = Duration::from_millis(500);
const LONGEST_DELAY: Duration = Duration::from_secs(300);
const AFTER_PERMANENT_FAILURE: Duration = Duration::from_secs(600);

/// The time until the next pass. `failed_before` counts the passes that have failed in a row before
/// this one. `chance` is between 0 and 1, and keeps parents that failed together from coming back
/// together.
pub(crate) fn delay(
    failures: &[Failure],
    failed_before: u32,
    asked: Option<Duration>,
    chance: f64,
) -> Option<Duration> {
    let growing = FIRST_DELAY.saturating_mul(2u32.saturating_pow(failed_before)).min(LONGEST_DELAY);
    let of_failure =
        |it: &Failure| if it.is_permanent() { AFTER_PERMANENT_FAILURE } else { growing };
    let retry = failures.iter().map(of_failure).min().map(|it| it.mul_f64(0.75 + chance / 2.0));
    retry.into_iter().chain(asked).min()
}

#[test]
fn the_earliest_time_wins_and_failures_wait_ever_longer() {
    let down = Failure::from("down");
    let wrong = Failure::permanent("wrong");
    for (failures, before, asked, chance, expected) in [
        (vec![], 9, None, 0.5, None),
        (vec![], 0, Some(7.0), 0.0, Some(7.0)),
        (vec![down.clone()], 0, None, 0.5, Some(0.5)),
        (vec![down.clone()], 3, None, 0.0, Some(3.0)),
        (vec![down.clone()], 3, None, 1.0, Some(5.0)),
        (vec![down.clone()], u32::MAX, None, 0.5, Some(300.0)),
        (vec![down.clone()], 9, Some(2.0), 0.5, Some(2.0)),
        (vec![wrong.clone()], 0, None, 0.5, Some(600.0)),
        (vec![wrong, down], 1, None, 0.5, Some(1.0)),
    ] {
        let delay = delay(&failures, before, asked.map(Duration::from_secs_f64), chance);
        assert_eq!(delay.map(|it| it.as_secs_f64()), expected, "{failures:?} {before}");
    }
}
