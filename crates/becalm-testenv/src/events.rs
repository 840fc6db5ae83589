//! An assertion against event storms.

use std::collections::BTreeMap;

use k8s_openapi::api::events::v1::Event;
use kube::{Api, api::ListParams};

use crate::TestServer;

impl TestServer {
    /// Asserts that no Event in the namespace happened more than `most` times. Events are the
    /// same if their object, reason and note are, and a series counts as its length. Events about
    /// cluster-scoped objects are in `default`.
    ///
    /// # Panics
    /// With the events that repeat too often, or if they cannot be listed.
    pub async fn assert_events_repeat_at_most(&self, namespace: &str, most: u32) {
        let events = Api::<Event>::namespaced(self.client(), namespace)
            .list(&ListParams::default())
            .await
            .unwrap_or_else(|error| panic!("cannot list the events in {namespace}: {error}"));
        let mut counts = BTreeMap::<String, i64>::new();
        for event in events {
            let object = event.regarding.unwrap_or_default();
            let [kind, name, reason, note] =
                [object.kind, object.name, event.reason, event.note].map(Option::unwrap_or_default);
            let count = event.series.map(|series| series.count).max(event.deprecated_count);
            *counts.entry(format!("{kind}/{name} {reason}: {note}")).or_default() +=
                i64::from(count.unwrap_or(1).max(1));
        }
        counts.retain(|_, count| *count > i64::from(most));
        assert!(counts.is_empty(), "events that happened more than {most} times: {counts:#?}");
    }
}
