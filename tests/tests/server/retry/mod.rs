//! becalm-retry.

mod applying;
mod contention;
mod finalizers;
mod once;
mod refusals;
mod unknown_fields;

use std::{sync::Arc, thread};

use becalm_retry::{Error, Retry};
use becalm_tests::{Cluster, manifests::changed};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use serde_json::{Value, json};

use crate::{Fixture, server, typed};

/// Stores the ConfigMap `c`, and returns it as a cache would have it.
async fn store_counter(fixture: &Fixture<'_>) -> Arc<ConfigMap> {
    let map = changed(counter(fixture), json!({"data": {"count": "0"}}));
    Arc::new(typed(fixture.put(&map).await))
}

/// Names the ConfigMap `c`.
fn counter(fixture: &Fixture<'_>) -> Value {
    fixture.object("v1", "ConfigMap", "c")
}

/// Does something to the cluster from inside a closure, that is, between its read and its write.
fn meanwhile(act: impl AsyncFnOnce(Cluster) + Send) {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { act(Cluster::new(server().await.client())).await });
    };
    thread::scope(|scope| scope.spawn(run).join().unwrap());
}

fn increment(map: &mut ConfigMap) {
    let count = map.data.as_mut().unwrap().get_mut("count").unwrap();
    *count = (count.parse::<u32>().unwrap() + 1).to_string();
}

fn count(map: &ConfigMap) -> &str {
    &map.data.as_ref().unwrap()["count"]
}

#[tokio::test]
async fn a_fresh_cache_costs_one_request_and_no_change_costs_no_write() {
    let fixture = Fixture::new().await;
    let stored = store_counter(&fixture).await;
    let retry = Retry::new().manager("counter");
    let written = retry.update(&fixture.maps, &stored, increment).await.unwrap();
    assert!(written.was_written() && count(written.object()) == "1");
    assert!(json!(written.object().metadata.managed_fields).to_string().contains("\"counter\""));
    assert!(!retry.update(&fixture.maps, written.object(), |_| {}).await.unwrap().was_written());
    assert_eq!(fixture.requests().await, ["patch 200"]);

    assert!(!retry.update(&fixture.maps, "c", |_| {}).await.unwrap().was_written());
    assert_eq!(fixture.requests().await, ["get 200"]);
}

#[tokio::test]
async fn a_stale_cache_loses_no_update() {
    let fixture = Fixture::new().await;
    let stored = store_counter(&fixture).await;
    let set = |count| json!({"data": {"count": count}});
    fixture.cluster.patch(&counter(&fixture), &set("10"), "other").await.unwrap();
    let mut seen = Vec::new();
    let change = |map: &mut ConfigMap| {
        seen.push(count(map).to_owned());
        if seen.len() == 2 {
            meanwhile(async |other| {
                drop(other.patch(&counter(&fixture), &set("20"), "other").await.unwrap())
            });
        }
        increment(map);
    };
    let updated = Retry::new().update(&fixture.maps, &stored, change).await.unwrap();
    assert_eq!(count(updated.object()), "21");
    assert_eq!(seen, ["0", "10", "20"]);
    let expected = ["patch 409", "get 200", "update 409", "get 200", "update 200"];
    assert_eq!(fixture.requests().await, expected);
}

#[tokio::test]
async fn the_callers_error_and_misuse_come_back_before_any_write() {
    let fixture = Fixture::new().await;
    let stored = store_counter(&fixture).await;
    let retry = Retry::new();
    let failed = retry.update(&fixture.maps, "c", |_| Err(anyhow::anyhow!("mine"))).await;
    assert_eq!(failed.unwrap_err().flatten().to_string(), "mine");

    let rename = |map: &mut ConfigMap| map.metadata.name = Some("d".into());
    let everywhere = Api::<ConfigMap>::all(fixture.user.client());
    for misuse in [
        retry.update(&fixture.maps, "c", rename).await,
        retry.update_status(&fixture.maps, "c", increment).await,
        retry.update(&everywhere, &stored, increment).await,
    ] {
        assert!(matches!(misuse, Err(Error::Misuse { .. })), "{misuse:?}");
    }
    assert_eq!(fixture.requests().await, ["get 200"; 3]);
}
