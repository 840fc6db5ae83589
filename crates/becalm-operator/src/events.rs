//! Tells a parent's user what a pass has done, in Events on the parent.

use std::time::Duration;

use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{Api, Client, core::ObjectMeta};

use crate::{names, results::Results};

const PATIENCE: Duration = Duration::from_secs(2);
const NOTE_BYTES: usize = 1024;
const FAILED: &str = "ReconciliationFailed";

pub(crate) struct Notice {
    reason: &'static str,
    pub(crate) note: String,
}

/// The Events of a pass: one for each kind of change, and one for all failures.
pub(crate) fn notices(results: &Results) -> Vec<Notice> {
    let of_changes = ["Created", "Updated", "Replacing", "Pruned"].map(|reason| {
        let changes = results.changes.iter().filter(|(it, _)| *it == reason);
        (reason, changes.map(|(_, child)| child.to_string()).collect::<Vec<_>>().join(", "))
    });
    let failures: Vec<String> = results.failures.iter().map(ToString::to_string).collect();
    let all = of_changes.into_iter().chain([(FAILED, failures.join("; "))]);
    all.filter(|(_, note)| !note.is_empty()).map(|(reason, note)| Notice { reason, note }).collect()
}

impl Notice {
    pub(crate) fn is_failure(&self) -> bool {
        self.reason == FAILED
    }

    /// What two Events must share to count as repeats. Words with digits are left out of a failure,
    /// since they are often a time or a request's id.
    pub(crate) fn gist(&self) -> (&str, Vec<&str>) {
        let counts = |word: &&str| !self.is_failure() || !word.contains(char::is_numeric);
        (self.reason, self.note.split_whitespace().filter(counts).collect())
    }

    fn event(&self, manager: &str, parent: ObjectReference) -> Event {
        let name = names::label(parent.name.as_deref().unwrap_or_default());
        let name = Some(format!("{name}.{:016x}", fastrand::u64(..)));
        Event {
            metadata: ObjectMeta { name, ..Default::default() },
            action: Some("Reconcile".into()),
            event_time: Some(MicroTime(Timestamp::now())),
            note: (0..=NOTE_BYTES).rev().find_map(|end| self.note.get(..end)).map(Into::into),
            reason: Some(self.reason.into()),
            regarding: Some(parent),
            reporting_controller: Some(names::label(manager)),
            reporting_instance: Some(names::label(&std::env::var("HOSTNAME").unwrap_or_default())),
            type_: Some(if self.is_failure() { "Warning" } else { "Normal" }.into()),
            ..Default::default()
        }
    }

    /// Publishes one Event on the parent. The error is the reason why that failed.
    pub(crate) async fn publish(
        &self,
        client: &Client,
        manager: &str,
        parent: ObjectReference,
    ) -> Result<(), String> {
        let api = Api::namespaced(client.clone(), parent.namespace.as_deref().unwrap_or("default"));
        let event = self.event(manager, parent);
        let params = Default::default();
        let answer = tokio::time::timeout(PATIENCE, api.create(&params, &event)).await;
        answer.map_err(|it| it.to_string())?.map(drop).map_err(|it| it.to_string())
    }
}

#[test]
fn failures_that_differ_only_in_an_id_are_one_notice() {
    let notice = |text: &str| notices(&Results::failed(text)).remove(0);
    assert_eq!(notice("request 7f3a timed out").gist(), notice("request 91bc timed out").gist());
    assert_ne!(notice("request 7f3a timed out").gist(), notice("request 7f3a was refused").gist());
    assert!(notices(&Results::default()).is_empty());
}
