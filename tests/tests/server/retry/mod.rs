//! becalm-retry.

mod applying;
mod contention;
mod finalizers;
mod once;
mod refusals;
mod unknown_fields;

use std::{sync::Arc, thread};

use becalm_retry::{Error, Retry};
use becalm_testenv::{Audit, Proxy, User};
use becalm_tests::Cluster;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use serde_json::{Value, json};

use crate::{server, typed};

/// A namespace with the ConfigMap `c`, and a user of its own.
struct Stage {
    namespace: String,
    user: User,
    proxy: Proxy,
    maps: Api<ConfigMap>,
    cluster: Cluster,
    map: Value,
    audit: Audit,
}

impl Stage {
    async fn new() -> Self {
        let server = server().await;
        let namespace = server.namespace().await.unwrap();
        let user = server.superuser(&namespace).await.unwrap();
        let cluster = Cluster::new(server.client());
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": "c", "namespace": namespace}, "data": {"count": "0"}});
        let map = cluster.apply(&map, "setup").await.unwrap();
        let maps = Api::namespaced(user.client(), &namespace);
        let proxy = server.proxy(&user).await.unwrap();
        Self { namespace, user, proxy, maps, cluster, map, audit: server.audit() }
    }

    fn cached(&self) -> Arc<ConfigMap> {
        Arc::new(typed(self.map.clone()))
    }

    /// The user's requests so far, such as `get 200`.
    async fn requests(&self) -> Vec<String> {
        let requests = self.audit.requests().await.unwrap().user(self.user.name());
        requests.iter().map(|r| format!("{} {}", r.verb(), r.code().unwrap())).collect()
    }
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
    let stage = Stage::new().await;
    let retry = Retry::new().manager("counter");
    let written = retry.update(&stage.maps, &stage.cached(), increment).await.unwrap();
    assert!(written.was_written() && count(written.object()) == "1");
    assert!(json!(written.object().metadata.managed_fields).to_string().contains("\"counter\""));
    assert!(!retry.update(&stage.maps, written.object(), |_| {}).await.unwrap().was_written());
    assert_eq!(stage.requests().await, ["patch 200"]);

    assert!(!retry.update(&stage.maps, "c", |_| {}).await.unwrap().was_written());
    assert_eq!(stage.requests().await, ["patch 200", "get 200"]);
}

#[tokio::test]
async fn a_stale_cache_loses_no_update() {
    let stage = Stage::new().await;
    let set = |count| json!({"data": {"count": count}});
    stage.cluster.patch(&stage.map, &set("10"), "other").await.unwrap();
    let mut seen = Vec::new();
    let change = |map: &mut ConfigMap| {
        seen.push(count(map).to_owned());
        if seen.len() == 2 {
            meanwhile(async |other| {
                drop(other.patch(&stage.map, &set("20"), "other").await.unwrap())
            });
        }
        increment(map);
    };
    let updated = Retry::new().update(&stage.maps, &stage.cached(), change).await.unwrap();
    assert_eq!(count(updated.object()), "21");
    assert_eq!(seen, ["0", "10", "20"]);
    let expected = ["patch 409", "get 200", "update 409", "get 200", "update 200"];
    assert_eq!(stage.requests().await, expected);
}

#[tokio::test]
async fn the_callers_error_and_misuse_come_back_before_any_write() {
    let stage = Stage::new().await;
    let retry = Retry::new();
    let failed = retry.update(&stage.maps, "c", |_| Err(anyhow::anyhow!("mine"))).await;
    assert_eq!(failed.unwrap_err().flatten().to_string(), "mine");

    let rename = |map: &mut ConfigMap| map.metadata.name = Some("d".into());
    let everywhere = Api::<ConfigMap>::all(stage.user.client());
    for misuse in [
        retry.update(&stage.maps, "c", rename).await,
        retry.update_status(&stage.maps, "c", increment).await,
        retry.update(&everywhere, &stage.cached(), increment).await,
    ] {
        assert!(matches!(misuse, Err(Error::Misuse { .. })), "{misuse:?}");
    }
    assert_eq!(stage.requests().await, ["get 200"; 3]);
}
