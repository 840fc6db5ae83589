//! A status that is written through a `Pass` and becalm-retry.

use std::time::Duration;

use becalm_conditions::{Pass, Report};
use becalm_retry::Retry;
use k8s_openapi::{api::policy::v1::PodDisruptionBudget, jiff::Timestamp};
use kube::Api;
use serde_json::{Value, json};

use crate::{Fixture, server, typed};

async fn parent() -> (Fixture<'static>, Api<PodDisruptionBudget>, Value) {
    let fixture = Fixture::on(server().await).await;
    let budget = fixture.put(&fixture.object("policy/v1", "PodDisruptionBudget", "b")).await;
    let api = Api::namespaced(fixture.server.client(), &fixture.namespace);
    (fixture, api, budget)
}

/// Reports as a reconciler that was given `acted_on` would. Returns whether that wrote, and the status.
async fn report(
    api: &Api<PodDisruptionBudget>,
    acted_on: &Value,
    reports: &[Report],
) -> (bool, Value) {
    let acted_on: PodDisruptionBudget = typed(acted_on.clone());
    let pass =
        Pass::new(&acted_on.metadata, Timestamp::now()).keep_messages(Duration::from_secs(600));
    let change = |latest: &mut PodDisruptionBudget| {
        let status = latest.status.get_or_insert_default();
        let list = status.conditions.get_or_insert_default();
        let stamp = &mut status.observed_generation;
        if let Some(mut conditions) = pass.conditions(&latest.metadata, list, stamp) {
            reports
                .iter()
                .fold(&mut conditions, |conditions, report| conditions.set(report.clone()));
        }
    };
    let updated = Retry::new().update_status(api, &acted_on, change).await.unwrap();
    (updated.was_written(), json!(updated.object().status))
}

#[tokio::test]
async fn the_status_names_the_generation_that_was_acted_on() {
    let (fixture, api, first) = parent().await;
    let ready = [Report::new("Ready", true, "Synced").unwrap()];
    let second = fixture.patch(&first, json!({"spec": {"minAvailable": 1}})).await;
    for (acted_on, is_written, generation) in
        [(&first, true, 1), (&second, true, 2), (&first, false, 2)]
    {
        let (was_written, status) = report(&api, acted_on, &ready).await;
        let stamps =
            [&status["observedGeneration"], &status["conditions"][0]["observedGeneration"]];
        assert_eq!((was_written, stamps), (is_written, [&json!(generation); 2]));
    }
}

#[tokio::test]
async fn a_message_that_differs_each_time_is_written_once_and_has_only_the_servers_sentence() {
    let (fixture, api, budget) = parent().await;
    for request in 0..5 {
        let failure = api.get(&format!("missing-{request}")).await;
        let degraded = [Report::degraded("Degraded", "SyncError", &failure).unwrap()];
        let (was_written, status) = report(&api, &fixture.get(&budget).await, &degraded).await;
        let message = status["conditions"][0]["message"].as_str().unwrap();
        assert!(
            message.contains(r#""missing-0" not found"#) && !message.contains("Status {"),
            "{message}"
        );
        assert_eq!(was_written, request == 0);
    }
}

#[tokio::test]
async fn fifty_conditions_with_full_messages_can_be_stored() {
    let (_, api, budget) = parent().await;
    let long = |index: u8| {
        Report::new(&format!("T{index}"), true, "Long").unwrap().message("x".repeat(32_768))
    };
    assert!(report(&api, &budget, &(0..50).map(long).collect::<Vec<_>>()).await.0);
}
