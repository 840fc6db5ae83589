//! Decides whether a Lease may be taken, and what it then says.

use std::time::{Duration, Instant};

use k8s_openapi::{
    api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp,
};

/// The Lease's last spec, and when we first saw it by our own clock. The times in the spec are by
/// its holder's clock, and are not used.
#[derive(Default)]
pub(super) struct Observed(Option<(LeaseSpec, Instant)>);

impl Observed {
    /// Notes the Lease's present spec. A deletion is never noted, since the holder may not know of
    /// it yet and still write.
    pub(super) fn note(&mut self, spec: &LeaseSpec, now: Instant) {
        if self.0.as_ref().is_none_or(|(known, _)| known != spec) {
            self.0 = Some((spec.clone(), now));
        }
    }

    /// The other process that holds the Lease, if one does.
    pub(super) fn rival(&self, identity: &str, now: Instant) -> Option<&str> {
        let (spec, since) = self.0.as_ref()?;
        let holder =
            spec.holder_identity.as_deref().filter(|it| !it.is_empty() && *it != identity)?;
        let seconds =
            spec.lease_duration_seconds.unwrap_or_default().try_into().unwrap_or_default();
        (now.saturating_duration_since(*since) < Duration::from_secs(seconds)).then_some(holder)
    }
}

pub(super) fn claim(spec: &mut LeaseSpec, identity: &str, duration: Duration, now: Timestamp) {
    if spec.holder_identity.as_deref() != Some(identity) {
        spec.holder_identity = Some(identity.into());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |it| it.saturating_add(1)));
    }
    spec.renew_time = Some(MicroTime(now));
    spec.lease_duration_seconds = duration.as_secs().try_into().ok();
}

#[test]
fn a_lease_is_free_only_when_released_or_seen_unchanged_for_its_duration() {
    let start = Instant::now();
    let second = Duration::from_secs(1);
    let mut spec = LeaseSpec::default();
    let mut observed = Observed::default();
    assert_eq!(observed.rival("us", start), None);

    // The holder's clock is decades behind.
    claim(&mut spec, "them", second * 15, Timestamp::UNIX_EPOCH);
    observed.note(&spec, start);
    observed.note(&spec, start + second * 10);
    assert_eq!(observed.rival("us", start + second * 14), Some("them"));
    assert_eq!(observed.rival("them", start), None);
    assert_eq!(observed.rival("us", start + second * 15), None);

    claim(&mut spec, "them", second * 15, Timestamp::UNIX_EPOCH + second);
    observed.note(&spec, start + second * 14);
    assert_eq!(observed.rival("us", start + second * 15), Some("them"));
    assert_eq!(spec.lease_transitions, Some(0));

    spec.holder_identity = Some(String::new());
    observed.note(&spec, start + second * 15);
    assert_eq!(observed.rival("us", start + second * 15), None);
    claim(&mut spec, "us", second, Timestamp::UNIX_EPOCH);
    assert_eq!(spec.lease_transitions, Some(1));
}
