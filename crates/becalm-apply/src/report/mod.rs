//! Tells observers, the log and the cluster what a call did.

#[cfg(feature = "events")]
pub(crate) mod events;
#[cfg(feature = "prometheus")]
pub(crate) mod metrics;
pub(crate) mod observer;

use std::time::Instant;

use crate::{Applier, Cause, Observation, memory::Memory, plan::Wish};

/// Tells the observers and the log. It does not wait, so it also serves a call that is being dropped.
pub(crate) fn announce(
    applier: &Applier,
    wish: &Wish,
    memory: &mut Memory,
    observation: &Observation,
) {
    applier.observers.iter().for_each(|observer| observer.applied(observation));
    let Some(cause) = &observation.cause else { return };
    tracing::debug!(?cause, "{} {}", wish.target, observation.outcome);
    let generation = wish.options.owner.as_ref().and_then(|owner| owner.generation).unwrap_or(0);
    let is_rewrite = *cause != Cause::Ours || !observation.fields().is_empty();
    if is_rewrite && memory.history_mut().streak.extend(cause, generation, Instant::now()) {
        tracing::warn!("{}", crate::memory::streak::explain(observation, cause));
    }
}

/// Publishes an Event for each change, if the applier is to.
#[cfg_attr(not(feature = "events"), allow(unused_variables))]
pub(crate) async fn publish(applier: &Applier, wish: &Wish, observations: &[Observation]) {
    #[cfg(feature = "events")]
    if let Some(events) = &applier.events {
        for observation in observations {
            events.publish(&applier.client, observation, wish.options.owner.as_ref()).await;
        }
    }
}
