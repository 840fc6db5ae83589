//! The default delays. Under contention, more tries with longer delays help; jitter alone does not.

use std::{iter, time::Duration};

const FIRST: Duration = Duration::from_millis(25);
const LONGEST: Duration = Duration::from_secs(1);
const GROWTH: f64 = 2.0;
const JITTER: f64 = 0.8;

#[cfg(feature = "backoff")]
pub(crate) fn default_delays() -> impl Iterator<Item = Duration> {
    use backoff::backoff::Backoff;

    let mut backoff = backoff::ExponentialBackoffBuilder::new()
        .with_initial_interval(FIRST)
        .with_multiplier(GROWTH)
        .with_max_interval(LONGEST)
        .with_randomization_factor(JITTER)
        .with_max_elapsed_time(None)
        .build();
    iter::from_fn(move || backoff.next_backoff())
}

#[cfg(not(feature = "backoff"))]
pub(crate) fn default_delays() -> impl Iterator<Item = Duration> {
    iter::successors(Some(FIRST), |delay| Some(delay.mul_f64(GROWTH).min(LONGEST)))
        .map(|delay| delay.mul_f64(1.0 + JITTER * (2.0 * fastrand::f64() - 1.0)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn delays_double_up_to_a_second_and_are_jittered() {
        let delays: Vec<f64> = super::default_delays().take(50).map(|d| d.as_secs_f64()).collect();
        for (index, delay) in delays.iter().enumerate() {
            let middle = (0.025 * 2f64.powi(index as i32)).min(1.0);
            assert!((0.19..1.81).contains(&(delay / middle)), "{index}: {delay}");
        }
        assert!(delays[10..].iter().any(|delay| *delay != delays[10]));
    }
}
