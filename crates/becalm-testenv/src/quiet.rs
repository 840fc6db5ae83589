//! Assertions that an operator is quiet.

use std::collections::BTreeMap;

use k8s_openapi::api::events::v1::Event;
use kube::{Api, api::ListParams};

use crate::TestServer;

impl TestServer {
    /// Runs `code` twice, in different seconds of the clock, and asserts that nobody but the control
    /// plane sent a write meanwhile, through whichever client. Timestamps are stored in whole seconds,
    /// so a loop that stamps the time stays hidden within one. Dry runs are not writes; refused and
    /// no-op writes are.
    ///
    /// On a server that other tests share, use [`assert_no_writes_in`](Self::assert_no_writes_in).
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let server = becalm_testenv::TestServer::start().await?;
    /// server.assert_no_writes(|| async { /* Reconcile here. */ }).await;
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    /// With the list of writes, if there were any, or if the audit log cannot be read.
    pub async fn assert_no_writes<F: Future<Output = ()>>(&self, code: impl FnMut() -> F) {
        let writes = self.audit().writes_around(code).await.without_control_plane();
        assert!(writes.is_empty(), "expected no writes, but saw:\n{writes}");
    }

    /// As [`assert_no_writes`](Self::assert_no_writes), for the objects of one namespace.
    ///
    /// # Panics
    /// With the list of writes, if there were any, or if the audit log cannot be read.
    pub async fn assert_no_writes_in<F: Future<Output = ()>>(
        &self,
        namespace: &str,
        code: impl FnMut() -> F,
    ) {
        let writes = self.audit().writes_around(code).await;
        let writes = writes.without_control_plane().namespace(namespace);
        assert!(writes.is_empty(), "expected no writes in {namespace}, but saw:\n{writes}");
    }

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
