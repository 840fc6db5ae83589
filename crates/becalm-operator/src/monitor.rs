//! Metrics and health, for the application to serve.

use std::{sync::Arc, time::Duration};

use prometheus_client::{
    metrics::{
        counter::Counter,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::vitals::{Phase, Vitals};

/// Counts the passes of one operator, and knows its health. Clones share their state.
///
/// | Metric | Is |
/// |---|---|
/// | `becalm_pass_seconds` | a histogram of the passes' times |
/// | `becalm_failed_passes_total` | how many of them have failed |
/// | `becalm_active` | 1 while this process runs passes |
/// | `becalm_synced` | 1 while it has listed all parents, and their watches work |
///
/// ```
/// use becalm_operator::{Monitor, Operator};
/// use k8s_openapi::api::core::v1::Service;
/// use prometheus_client::registry::Registry;
///
/// fn watched(client: kube::Client, registry: &mut Registry) -> (Operator<Service>, impl Fn() -> bool) {
///     let monitor = Monitor::register(registry);
///     (Operator::new(client, "shop").monitor(&monitor), move || monitor.is_healthy())
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Monitor(pub(crate) Arc<Meters>);

#[derive(Debug)]
pub(crate) struct Meters {
    times: Histogram,
    failures: Counter,
    active: Gauge,
    synced: Gauge,
    stopped: Gauge,
}

impl Monitor {
    /// Adds the metrics to a registry. For several operators, give each a sub-registry with a label.
    pub fn register(registry: &mut Registry) -> Self {
        let meters = Meters {
            times: Histogram::new(exponential_buckets(0.001, 4.0, 10)),
            failures: Counter::default(),
            active: Gauge::default(),
            synced: Gauge::default(),
            stopped: Gauge::default(),
        };
        let registry = registry.sub_registry_with_prefix("becalm");
        registry.register("pass_seconds", "The time of each pass", meters.times.clone());
        registry.register("failed_passes", "The passes that failed", meters.failures.clone());
        registry.register("active", "Whether this process runs passes", meters.active.clone());
        registry.register("synced", "Whether the parents are watched", meters.synced.clone());
        Self(Arc::new(meters))
    }

    /// For a liveness probe: whether the operator has not stopped. One that waits for the lease is healthy.
    pub fn is_healthy(&self) -> bool {
        self.0.stopped.get() == 0
    }

    /// Whether this process runs passes. With a lease, that is whether it is the leader.
    pub fn is_active(&self) -> bool {
        self.0.active.get() == 1
    }

    /// Whether it is active, has listed all parents, and their watches work. The children's caches do not
    /// count, since a set asks the server while one of those is not synced.
    pub fn is_synced(&self) -> bool {
        self.0.synced.get() == 1
    }
}

impl Vitals for Meters {
    fn set_phase(&self, phase: Phase) {
        self.active.set(matches!(phase, Phase::Active).into());
        self.stopped.set(matches!(phase, Phase::Stopped).into());
        self.set_synced(false);
    }

    fn set_synced(&self, is_synced: bool) {
        self.synced.set(is_synced.into());
    }

    fn count_pass(&self, has_failed: bool, time: Duration) {
        self.times.observe(time.as_secs_f64());
        self.failures.inc_by(has_failed.into());
    }
}
