//! Leader election by a Lease, under the rules of Go's client.

mod claim;
mod fence;
mod leader;

use std::time::Duration;

use kube::Client;
use leader::{Candidate, Leader};

const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(86_400);

/// The Lease that an operator's processes compete for. A Go process can compete for it too.
///
/// The leader renews it every 2/15 of its duration. It stops writing when 2/3 of the duration have passed
/// since it sent the last renewal that succeeded. The others take over when they have seen no renewal for
/// the whole duration. Each goes by its own clock, so the clocks need not agree.
///
/// ```
/// use becalm_operator::{Election, Operator};
/// use k8s_openapi::api::core::v1::Service;
/// use std::time::Duration;
///
/// fn patient(operator: Operator<Service>) -> Operator<Service> {
///     operator.election(Election::new("operators", "shop").duration(Duration::from_secs(60)))
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Election {
    namespace: String,
    name: String,
    duration: Duration,
}

impl Election {
    /// An election by the Lease of this name. It needs `get`, `create` and `update` on leases in
    /// the namespace.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), duration: Duration::from_secs(15) }
    }

    /// How long a leader that has died holds the others up: whole seconds, from one to a day's. The default
    /// is 15.
    pub fn duration(mut self, duration: Duration) -> Self {
        self.duration = duration;
        self
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        if self.namespace.is_empty() || self.name.is_empty() {
            Err("its lease has no namespace or no name")
        } else if !(SHORTEST..=LONGEST).contains(&self.duration) || self.duration.subsec_nanos() > 0
        {
            Err("the duration of its lease must be whole seconds, from one to a day's")
        } else {
            Ok(())
        }
    }

    pub(crate) async fn win(&self, client: &Client) -> Leader {
        Candidate::new(client, self).campaign().await
    }

    fn between_tries(&self) -> Duration {
        self.duration * 2 / 15
    }

    /// How long a renewal lets the leader write. The rest of the duration is for its last writes to land.
    fn term(&self) -> Duration {
        self.duration * 2 / 3
    }
}
