//! Tells observers, the log and the cluster what a call did.

#[cfg(feature = "events")]
pub(crate) mod events;
#[cfg(feature = "prometheus")]
pub(crate) mod metrics;
pub(crate) mod observer;

use std::sync::Arc;

use kube::Client;
use observer::Observer;

use crate::{
    model::{Error, Outcome, Target},
    plan::{Call, Finished, Goal, Report},
};

#[derive(Clone, Default)]
pub(crate) struct Listeners {
    pub(crate) observers: Vec<Arc<dyn Observer>>,
    #[cfg(feature = "events")]
    pub(crate) events: Option<Arc<events::Events>>,
}

impl Listeners {
    /// Tells the observers and the log what a call did. It does not await, so it also serves a call
    /// that is being dropped.
    pub(crate) fn announce(&self, call: &Call, report: &Report) {
        for observation in &report.observations {
            for observer in &self.observers {
                match observation.outcome {
                    Outcome::Deleted => observer.deleted(observation),
                    _ => observer.applied(observation),
                }
            }
            if let Some(cause) = &observation.cause {
                tracing::debug!(?cause, "{} {}", observation.target, observation.outcome);
            }
        }
        if let Some(fight) = &report.warning {
            tracing::warn!("{} keeps being rewritten: {fight}", call.target);
        }
    }

    /// Publishes an Event for each change, if the applier is to.
    #[cfg_attr(not(feature = "events"), allow(unused_variables))]
    pub(crate) async fn publish(&self, client: &Client, call: &Call, report: &Report) {
        #[cfg(feature = "events")]
        if let Some(events) = &self.events {
            for observation in &report.observations {
                events.publish(client, observation, call.owner_or_parent()).await;
            }
        }
    }

    /// Tells the observers of an apply that has failed.
    pub(crate) fn tell_of_result(&self, call: &Call, result: &Result<Finished, Error>) {
        if let (Goal::Apply, Err(error)) = (&call.goal, result)
            && !(call.options.skips_if_not_served && error.is_kind_not_served())
        {
            self.observers.iter().for_each(|observer| observer.failed(&call.target, error));
        }
    }

    pub(crate) fn tell_forgotten(&self, target: &Target) {
        self.observers.iter().for_each(|observer| observer.forgotten(target));
    }
}
