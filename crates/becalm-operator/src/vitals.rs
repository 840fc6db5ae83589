//! What an operator tells about itself as it runs.

use std::time::Duration;

/// Hears how an operator is doing. Without a monitor, nobody listens.
pub(crate) trait Vitals: Send + Sync {
    fn set_phase(&self, _phase: Phase) {}

    fn set_synced(&self, _is_synced: bool) {}

    fn count_pass(&self, _has_failed: bool, _time: Duration) {}
}

impl Vitals for () {}

#[derive(Clone, Copy)]
pub(crate) enum Phase {
    Standby,
    Active,
    Stopped,
}
